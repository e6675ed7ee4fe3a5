#include "tests/support/project.h"

#include "tests/support/scenario.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <time.h>
#include <unistd.h>

static constexpr int SECONDS_PER_DAY = 24 * 60 * 60;
static constexpr int POLL_INTERVAL_US = 2000;

static ShellProcess daemon_process;

void write_file(const char *path, const char *content)
{
    g_autofree char *directory = g_path_get_dirname(path);
    ck_assert_int_eq(g_mkdir_with_parents(directory, 0755), 0);
    FILE *file = fopen(path, "we");
    ck_assert_msg(file && fputs(content, file) >= 0 && fclose(file) == 0, "cannot write %s", path);
}

void write_script(const char *path, const char *body)
{
    write_file(path, format_string("#!/bin/bash -e\n%s\n", body));
    ck_assert_int_eq(chmod(path, 0755), 0);
}

void write_rules(const char *content)
{
    write_file("dependencies.dat", content);
}

void write_drakefile(const char *content)
{
    write_file("Drakefile", content);
}

const char *read_file(const char *path)
{
    g_autofree char *content = nullptr;
    ck_assert_msg(g_file_get_contents(path, &content, nullptr, nullptr), "cannot read %s", path);
    return format_string("%s", content);
}

static time_t parse_day(const char *day)
{
    struct tm fields = {};
    ck_assert_ptr_nonnull(strptime(day, "%F", &fields));
    return timegm(&fields);
}

void write_days(const char *path, const char *first, const char *last, const char *content)
{
    for (time_t day = parse_day(first), end = parse_day(last); day <= end; day += SECONDS_PER_DAY) {
        g_autoptr(GDateTime) date = g_date_time_new_from_unix_utc(day);
        g_autofree char *name = g_date_time_format(date, path);
        g_autofree char *line = g_date_time_format(date, content);
        write_file(name, format_string("%s\n", line));
    }
}

void copy_example(const char *name)
{
    run_checked(format_string("cp -r $SANDBOX/examples/%s/. .", name));
}

void require_fuse(void)
{
    g_autofree char *helper = g_find_program_in_path("fusermount3");
    if (!helper || access("/dev/fuse", R_OK | W_OK) != 0)
        skip_test_unless_ci("FUSE is missing: it needs fusermount3 and a usable /dev/fuse");
}

/* Queries the mount itself, because the mount table also lists disconnected mounts. */
static bool is_mounted(void)
{
    struct stat project;
    struct statx mount_root;
    if (statx(AT_FDCWD, "mnt", AT_STATX_FORCE_SYNC, STATX_MODE, &mount_root) != 0)
        return errno == EACCES; /* FUSE denies a process whose saved user ID is root */
    return stat(".", &project) == 0 &&
           project.st_dev != makedev(mount_root.stx_dev_major, mount_root.stx_dev_minor);
}

void mount_with_command(const char *command)
{
    require_fuse();
    ck_assert_int_eq(get_daemon_pid(), 0);
    mkdir("mnt", 0755);
    daemon_process = start_process(format_string("exec >> $SANDBOX/log/daemon 2>&1; %s", command));
    begin_step(command);
    while (!is_mounted()) {
        if (!is_process_running(daemon_process))
            ck_abort_msg("cannot mount: %s", sandbox_read_daemon_log());
        g_usleep(POLL_INTERVAL_US);
    }
}

void mount_with_options(const char *options)
{
    const char *rules = access("dependencies.dat", F_OK) == 0 ? "dependencies.dat" : "Drakefile";
    mount_with_command(format_string("exec derivefs mount -f %s %s mnt", options, rules));
}

void mount_project(void)
{
    mount_with_options("");
}

void mount_rules(const char *rules)
{
    write_rules(rules);
    mount_project();
}

void unmount_project(void)
{
    run_checked("derivefs unmount mnt");
    const int status = wait_for_process(daemon_process).status;
    daemon_process.pid = 0;
    ck_assert_msg(status == 0, "the daemon exited with status %d", status);
}

void crash_daemon(void)
{
    ck_assert_int_gt(get_daemon_pid(), 0);
    kill(get_daemon_pid(), SIGKILL);
    wait_for_process(daemon_process);
    daemon_process.pid = 0;
}

pid_t get_daemon_pid(void)
{
    return daemon_process.pid;
}

const char *take_recorded_runs(void)
{
    return run_checked("sort $SANDBOX/log/runs | paste -sd ' '; : > $SANDBOX/log/runs");
}

void expect_runs(const char *names)
{
    const char *actual = take_recorded_runs();
    ck_assert_msg(g_str_equal(actual, names), "expected runs '%s', got '%.2000s'", names, actual);
}

void wait_for_barrier(const char *name)
{
    wait_until(format_string("test -e $SANDBOX/log/%s.reached", name));
}

ShellProcess start_until_barrier(const char *command, const char *name)
{
    const ShellProcess process = start_process(command);
    wait_for_barrier(name);
    return process;
}

void release_barrier(const char *name)
{
    write_file(sandbox_get_path(format_string("log/%s.open", name)), "");
}

void wait_for_empty_queue(void)
{
    wait_until("jobs=$(derivefs jobs); ! grep -qE '^(waiting|running)' <<< $jobs");
}

void expect_reader_blocked(ShellProcess reader, int running_job_count)
{
    wait_until(format_string("sample() { grep -E '^State|ctxt_switches' /proc/%d/status; }\n"
                             "before=$(sample); [[ $before != *zombie* ]] || exit 0\n"
                             "[ $(derivefs jobs | grep -c ^running) = %d ]\n"
                             "[[ $before = *sleep* && $before = \"$(sample)\" ]]",
                             reader.pid, running_job_count));
    ck_assert_msg(is_process_running(reader), "the reader did not block: %s", reader.command);
}

void enter_user_namespace(void)
{
    if (run_shell("unshare --map-root-user --mount true").status != 0)
        skip_test("user namespaces are not allowed");
    const char *user = format_string("0 %u 1", geteuid());
    const char *group = format_string("0 %u 1", getegid());
    ck_assert_int_eq(unshare(CLONE_NEWUSER | CLONE_NEWNS), 0);
    write_file("/proc/self/setgroups", "deny");
    write_file("/proc/self/uid_map", user);
    write_file("/proc/self/gid_map", group);
}
