/* Writes the scenario's project, mounts it at mnt/, and observes the commands that its rules run.
 *
 * Rules have two tools on PATH:
 *     record_run NAME     appends NAME to the log that take_recorded_runs reads
 *     wait_barrier NAME   blocks until release_barrier(NAME), so that a test can act during a build
 */
#pragma once

#include "tests/support/shell.h"

/* These create missing parent directories, and overwrite an existing file in place. */
void write_file(const char *path, const char *content);
void write_script(const char *path, const char *body); /* executable, for bash */
void write_rules(const char *content);                 /* dependencies.dat */
void write_drakefile(const char *content);
const char *read_file(const char *path);

/* Writes one file for each day from `first` to `last`, both YYYY-MM-DD. `path` and `content` are
 * strftime formats, as in write_days("in/%F", "2024-02-01", "2024-02-29", "%d"). */
void write_days(const char *path, const char *first, const char *last, const char *content);

/* Copies examples/NAME into the project. */
void copy_example(const char *name);

/* Skips the test if FUSE is unavailable. The mount functions call this. */
void require_fuse(void);

/* Mounts dependencies.dat, else Drakefile, and waits until the mount responds. The daemon logs to
 * $SANDBOX/log/daemon. A mount that remains when the scenario ends must unmount cleanly. */
void mount_project(void);
void mount_rules(const char *rules); /* calls write_rules first */
void mount_with_options(const char *options);

/* `command` must end in `exec derivefs mount -f ... mnt`. */
void mount_with_command(const char *command);
void unmount_project(void);

/* Sends SIGKILL and reaps the daemon. The disconnected mount remains until the next mount. */
void crash_daemon(void);

/* Returns 0 if nothing is mounted. */
pid_t get_daemon_pid(void);

/* Returns the names passed to `record_run` since the last call, sorted and separated by spaces. */
const char *take_recorded_runs(void);
void expect_runs(const char *names);

/* These return once a command has reached the barrier `name`. */
void wait_for_barrier(const char *name);
ShellProcess start_until_barrier(const char *command, const char *name);
void release_barrier(const char *name);

/* Waits until the daemon has no waiting or running job. */
void wait_for_empty_queue(void);

/* Asserts that the daemon defers the request of `reader`: waits until `reader` sleeps throughout a
 * `derivefs jobs` call that lists `running_job_count` running jobs. */
void expect_reader_blocked(ShellProcess reader, int running_job_count);

/* Makes the scenario root in new user and mount namespaces, where it may mount a tmpfs and set the
 * limits in /proc/sys/user. Skips the test if that is not permitted. */
void enter_user_namespace(void);
