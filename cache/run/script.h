/* Generates the interpreter's script for a command, so that no placeholder value is evaluated. */
#pragma once

#include "cache/run/expansion.h"
#include "cache/run/quoting.h"

#include <signal.h>

/* Larger arguments may exceed the limit of `bash -c`, or a small stack limit. */
constexpr size_t LARGE_ARGUMENT_BYTES = 100 * 1000;

/* A failed pipeline stage terminates the job's shell with SIGVTALRM, which nothing else sends. */
constexpr int STATUS_PIPELINE_FAILED = 128 + SIGVTALRM;

/* Takes the 1-based stage number and its status. Both C and bash format it. */
#define PIPELINE_FAILED_FORMAT "derivefs: stage %d of a pipeline exited with status %d\n"

/* Returns a new string. `unexported` holds NAME=VALUE. Fails if a value would be evaluated. */
char *script_generate(const Expansion *expansion, const GPtrArray *unexported, GError **error);
