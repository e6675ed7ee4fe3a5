/* Locates the pipelines of a shell command, and determines how their statuses are used. */
#pragma once

#include "rules/shell/lexer.h"

typedef enum {
    PIPELINE_PLAIN,
    PIPELINE_TESTED,     /* its status decides an `if`, `while`, `until` or || */
    PIPELINE_BACKGROUND, /* & follows it */
    PIPELINE_STAGE       /* a simple command before a pipe, from its program name */
} ShellPipelineRole;

typedef struct {
    ShellPipelineRole role;
    size_t start, end; /* without a leading ! */
} ShellPipeline;

/* Returns a new array of ShellPipeline for the pipelines of `text` that have several stages. None
 * is tested or in the background if the compound commands in `text` are unbalanced. */
GArray *shell_list_pipelines(const GString *text);
