/* Runs shell commands and asserts on their results. Each runs under `bash -e -o pipefail` with an
 * empty standard input. Returned strings are valid until the test ends. Not thread-safe. */
#pragma once

#include "tests/support/sandbox.h"

#include <glib.h>
#include <signal.h>

typedef struct {
    int status;            /* 128 + the signal number, if it was killed */
    const char *out, *err; /* without trailing newlines */
} ShellResult;

/* A background command. If `command` starts with `exec`, `pid` is that of the program. */
typedef struct {
    pid_t pid;
    int out, err;
    const char *command;
} ShellProcess;

constexpr int ANY_FAILURE = -1;
constexpr int SIGKILL_STATUS = 128 + SIGKILL;

G_GNUC_PRINTF(1, 2) const char *format_string(const char *format, ...);

ShellResult run_shell(const char *command);

/* Only in a ROOT_SCENARIO, whose other commands run as TEST_USER. */
ShellResult run_shell_as(uid_t user, const char *command);

ShellProcess start_process(const char *command);
bool is_process_running(ShellProcess process);
ShellResult wait_for_process(ShellProcess process);

/* Asserts that `command` succeeds, and returns its standard output. */
const char *run_checked(const char *command);

/* Asserts that `command` succeeds and that its standard output equals `output`. */
void expect_output(const char *command, const char *output);

/* Asserts that standard output or standard error contains `fragment`. Ignores the exit status. */
void expect_message(const char *command, const char *fragment);

/* Asserts the same, and that `command` exits with `status`, which may be ANY_FAILURE. */
void expect_exit(const char *command, int status, const char *fragment);

/* Repeats `command` until it succeeds. Fails the test after 30 seconds. */
void wait_until(const char *command);
