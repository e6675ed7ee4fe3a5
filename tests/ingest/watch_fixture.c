#include "tests/ingest/watch_fixture.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static ShellProcess watch;

void start_watch(const char *options)
{
    ck_assert_int_eq(atexit(stop_watch), 0);
    unlink(".derivefs/control");
    watch =
        start_process(format_string("exec derivefs watch %s >> $SANDBOX/log/daemon 2>&1", options));
    wait_until("test -S .derivefs/control");
}

void watch_rules(const char *rules)
{
    write_rules(rules);
    start_watch("");
}

pid_t get_watch_pid(void)
{
    return watch.pid;
}

void stop_watch(void)
{
    if (watch.pid == 0)
        return;
    kill(watch.pid, SIGTERM);
    ck_assert_int_eq(wait_for_process(watch).status, 0);
    watch.pid = 0;
}

void crash_watch(void)
{
    kill(watch.pid, SIGKILL);
    wait_for_process(watch);
    watch.pid = 0;
}

void wait_for_jobs(const char *state, int job_count)
{
    wait_until(format_string("[ $(derivefs jobs | grep -c ^%s) = %d ]", state, job_count));
}

static const char *format_list_command(const char *directory)
{
    return format_string("LC_ALL=C ls -A %s | xargs", directory);
}

void wait_for_entries(const char *directory, const char *names)
{
    wait_until(format_string("[ \"$(%s)\" = '%s' ]", format_list_command(directory), names));
}

void expect_entries(const char *directory, const char *names)
{
    expect_output(format_list_command(directory), names);
}

void upload_file(const char *path, const char *line)
{
    g_autofree char *directory = g_path_get_dirname(path);
    ck_assert_int_eq(g_mkdir_with_parents(directory, 0755), 0);
    write_file("upload", format_string("%s\n", line));
    ck_assert_int_eq(rename("upload", path), 0);
}
