#include "tests/property/random.h"

#include "tests/support/scenario.h"

#include <stdio.h>

bool is_long_mode(void)
{
    return g_strcmp0(g_getenv("DERIVEFS_LONG"), "1") == 0;
}

void begin_trial(unsigned trial_index)
{
    const char *first_seed = g_getenv("DERIVEFS_SEED");
    const guint32 seed = (first_seed ? g_ascii_strtoull(first_seed, nullptr, 10) : 1) + trial_index;
    g_random_set_seed(seed);
    run_checked("find . -mindepth 1 -delete; : > $SANDBOX/log/daemon; : > $SANDBOX/log/runs");
    log_step("DERIVEFS_SEED=%u starts with this trial", seed);
}

int random_below(int bound)
{
    return g_random_int_range(0, bound);
}

bool random_one_in(int bound)
{
    return random_below(bound) == 0;
}

/* Appends to the daemon's log, which is printed after any failure, including a timeout. */
void log_step(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *line = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *path = g_build_filename(g_getenv("SANDBOX"), "log", "daemon", nullptr);
    FILE *log = fopen(path, "ae");
    ck_assert(log && fprintf(log, "%s\n", line) >= 0 && fclose(log) == 0);
    begin_step(line);
}
