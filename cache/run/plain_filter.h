/* Recognizes the commands that need no tracer, because their operands are all that they access. */
#pragma once

#include "cache/run/exec_plan.h"

/* These are for a `plan` that needs no shell. */

/* Returns whether every program is a known filter of the system's, and is given no existing path
 * but the parents and objects. */
bool is_plain_filter(const ExecPlan *plan);

/* Returns whether the redirections, which no tracer would see, name only parents and objects. */
bool has_declared_redirections(const ExecPlan *plan);
