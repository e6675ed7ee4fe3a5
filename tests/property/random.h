/* Seeded random numbers, and the log of steps that is printed if a trial fails. */
#pragma once

#include <glib.h>

bool is_long_mode(void);

/* Empties the project, and seeds the generator with DERIVEFS_SEED (default 1) + `trial_index`. */
void begin_trial(unsigned trial_index);

/* Returns a number from 0 to `bound` - 1. */
int random_below(int bound);
bool random_one_in(int bound);

G_GNUC_PRINTF(1, 2) void log_step(const char *format, ...);
