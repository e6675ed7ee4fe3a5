/* The programs, variables and scratch files of one run. Calling order: exec_plan_new, optionally
 * exec_plan_try_direct, then exec_plan_finalize. */
#pragma once

#include "cache/run/expansion.h"
#include "cache/run/spawn.h"

typedef struct {
    Expansion *expansion;
    const char *scratch;
    GPtrArray *variables; /* NAME=VALUE; later entries override earlier ones */
    GPtrArray *unexported;
    GArray *programs;   /* ProgramSpec */
    GPtrArray *files;   /* paths written in `scratch` */
    bool waits_for_eof; /* bash does not wait for a >(...), which may be writing an object */
} ExecPlan;

ExecPlan *exec_plan_new(const CommandRun *run);

/* Also removes the scratch directory. */
void exec_plan_free(ExecPlan *plan);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ExecPlan, exec_plan_free)

/* Returns `environ` merged with `plan->variables`. The caller frees only the array. */
char **exec_plan_build_environment(const ExecPlan *plan);

/* Sets `plan->programs` if the command needs no shell in `environment`. */
void exec_plan_try_direct(ExecPlan *plan, char **environment);

/* Writes the scratch files, and sets `plan->programs` to the interpreter if it is unset. */
[[nodiscard]] bool exec_plan_finalize(ExecPlan *plan, GError **error);
