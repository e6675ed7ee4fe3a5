/* Rules, setup functions and assertions that the mount scenarios share. */
#pragma once

#include "tests/support/scenario.h"

#define COPY_RULE "out/{name};in/{name};record_run copy-{name} && cat DEPEND > OBJECT;\n"
#define UPPER_RULE "up/{name};out/{name};record_run up-{name} && tr a-z A-Z < DEPEND > OBJECT;\n"

/* Blocks at the barrier `slow` after reading its parent. */
#define SLOW_RULE                                                                                  \
    "slow/{name};in/{name};record_run slow-{name} && cat DEPEND > OBJECT && wait_barrier slow;\n"

constexpr char EIO_MESSAGE[] = "Input/output error";
constexpr char EAGAIN_MESSAGE[] = "Resource temporarily unavailable";
constexpr char ENOENT_MESSAGE[] = "No such file or directory";
constexpr bool IS_MOUNTED[] = {false, true};

/* The sample project is `rules` and one source, in/a, containing "one". build_sample discards
 * the recorded runs. */
void write_sample(const char *rules);
void build_sample(const char *rules);
void mount_sample(const char *rules);

/* Mounts one rule, whose `command` builds out/a from in/a. */
void mount_command(const char *command);

/* Mounts COPY_RULE and reads out/a, so that the daemon caches it as fresh. */
void mount_and_read_copy(void);

void remount_project(void);
void expect_state(const char *path, const char *state);
void expect_absent(const char *path);

/* Waits for `process`, and asserts that it succeeded with standard output `output`. */
void expect_process_output(ShellProcess process, const char *output);
