/* The bash code that detects a failed stage of a pipeline. The failure becomes the pipeline's
 * status if the command tests that, and otherwise terminates the job. */
#pragma once

#include "cache/run/expansion.h"

typedef struct {
    size_t offset; /* in the command's text */
    const char *text;
} Insertion;

void pipeline_check_append_prelude(const Expansion *expansion, GString *prelude);

/* Returns a new array of the Insertions that the command needs, by offset. */
GArray *pipeline_check_list_insertions(const Expansion *expansion);

/* Returns whether `arguments` start Python, which reports a closed pipe by status 1 or 120 instead
 * of SIGPIPE. */
bool is_python_command(const Expansion *expansion, const GPtrArray *arguments);
