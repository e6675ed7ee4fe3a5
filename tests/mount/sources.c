/* The first read after any kind of source change reflects that change. */
#include "tests/mount/mount_fixture.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

/* After each `change`, in/a contains "two". */
static const struct {
    const char *setup, *change;
} SOURCE_CHANGES[] = {
    {"printf two > old; touch -d 1999-01-01 old", "cp -p old in/a"},
    {"printf two > old; touch -d 1999-01-01 old", "mv old in/a"},
    {"touch -d 2099-01-01 in/a", "printf two > in/a"},
    {"touch -r in/a time", "printf two 1<> in/a; touch -r time in/a"},
    {"mv in/a first; printf two > second; ln -s ../first in/a", "ln -sf ../second in/a"},
    {"mkdir far; mv in/a far; ln -s ../far/a in/a", "printf two > far/a"},
    {"mkdir far; mv in/a far; ln -s ../far/a in/a", "printf two > far/new; mv far/new far/a"},
    {"mkdir v1 v2; mv in/a v1; printf two > v2/a; ln -s v1 now; ln -s ../now/a in/a",
     "ln -sfn v2 now"},
    {"mv in v1; mkdir v2; printf two > v2/a; ln -s v1 in", "ln -sfn v2 in"},
    {"mkdir far; ln in/a far/link", "printf two > far/link"},
    {"mkdir far", "ln in/a far/link; printf two > far/link; rm far/link"},
    {"mkdir next; printf two > next/a", "mv in previous; mv next in"},
    {"true", "rm -r in; mkdir in; printf two > in/a"},
};

SCENARIO_EACH(source_change_is_detected_immediately, SOURCE_CHANGES)
{
    write_sample(COPY_RULE);
    run_checked(SOURCE_CHANGES[row].setup);
    mount_project();
    expect_output("cat mnt/out/a", "one");
    expect_output("cat mnt/out/a", "one");
    expect_output(format_string("%s; cat mnt/out/a", SOURCE_CHANGES[row].change), "two");
    expect_output("printf six > in/a; cat mnt/out/a", "six");
    expect_runs("copy-a copy-a copy-a");
}

SCENARIO(write_through_mmap_is_detected)
{
    mount_and_read_copy();
    const int fd = open("in/a", O_RDWR);
    char *content = mmap(nullptr, 3, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    ck_assert_ptr_ne(content, MAP_FAILED);
    content[0] = 'O';
    munmap(content, 3);
    close(fd);
    expect_output("cat mnt/out/a", "One");
}

SCENARIO(source_directories_may_be_created_and_renamed)
{
    mount_rules("out/YEAR-MONTH;far/away/YEAR/MONTH;cat DEPEND > OBJECT;\n");
    expect_output("ls mnt/out", "");
    write_file("far/away/2024/05", "one");
    expect_output("ls mnt/out; cat mnt/out/2024-05", "2024-05\none");

    write_file("far/away/2024/06", "never read");
    expect_output("ls mnt/out | xargs", "2024-05 2024-06");
    run_checked("mv far gone");
    expect_output("ls mnt/out", "2024-05");
    write_file("far/away/2024/05", "two");
    expect_output("cat mnt/out/2024-05", "two");
}

SCENARIO(changes_are_detected_after_inotify_overflow)
{
    mount_and_read_copy();
    const gint64 capacity =
        g_ascii_strtoll(read_file("/proc/sys/fs/inotify/max_queued_events"), nullptr, 10);
    write_file("in/.x", "");
    kill(get_daemon_pid(), SIGSTOP);
    for (gint64 event_count = 0; event_count <= capacity; event_count += 4)
        ck_assert(rename("in/.x", "in/.y") == 0 && rename("in/.y", "in/.x") == 0);
    write_file("in/a", "two");
    write_file("in/b", "new");
    kill(get_daemon_pid(), SIGCONT);
    expect_output("cat mnt/out/a mnt/out/b", "twonew");
}

static void expect_changes_detected(const char *directory)
{
    expect_output("cat mnt/out/a", "one");
    expect_output(format_string("printf two > %s/a; cat mnt/out/a", directory), "two");
    expect_absent("mnt/out/b");
    expect_output(format_string("printf new > %s/b; ls mnt/out | xargs; cat mnt/out/b", directory),
                  "a b\nnew");
    expect_output("cat mnt/out/a", "two");
    expect_runs("copy-a copy-a copy-b");
}

static const char *const INOTIFY_LIMITS[] = {
    "echo 0 > /proc/sys/user/max_inotify_watches",
    "echo 5 > /proc/sys/user/max_inotify_watches",
    "echo 0 > /proc/sys/user/max_inotify_instances",
};

SCENARIO_EACH(changes_are_detected_when_inotify_is_exhausted, INOTIFY_LIMITS)
{
    enter_user_namespace();
    run_checked(INOTIFY_LIMITS[row]);
    mount_sample(COPY_RULE);
    expect_changes_detected("in");
}

SCENARIO(changes_behind_another_fuse_mount_are_detected)
{
    require_fuse();
    run_checked("mkdir real in; bindfs --no-allow-other -o attr_timeout=0,entry_timeout=0 real in");
    mount_sample("Option;settle;0;\n" COPY_RULE);
    expect_changes_detected("real");
}

SCENARIO(changes_to_bind_mounted_fuse_file_are_detected)
{
    require_fuse();
    run_checked("mkdir real far in mnt; echo old > real/a; touch in/a; bindfs --no-allow-other -o "
                "attr_timeout=0 real far");
    write_rules("Option;settle;0;\n" COPY_RULE);
    if (run_shell("unshare --map-root-user --mount true").status != 0)
        skip_test("it needs user namespaces");
    expect_output("unshare --map-root-user --mount bash -ec 'mount --bind far/a in/a\n"
                  "derivefs mount dependencies.dat mnt; cat mnt/out/a\n"
                  "echo newer > real/a; cat mnt/out/a; derivefs unmount mnt'",
                  "old\nnewer");
}

SCENARIO(source_change_during_build_reruns_command)
{
    mount_sample(SLOW_RULE);
    const ShellProcess reader = start_until_barrier("cat mnt/slow/a", "slow");
    write_file("in/a", "two");
    const ShellProcess later_reader = start_process("cat mnt/slow/a");
    release_barrier("slow");
    expect_process_output(reader, "two");
    expect_process_output(later_reader, "two");
    expect_runs("slow-a slow-a");
}

static int begin_upload(const char *path)
{
    const int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    ck_assert_int_eq(write(fd, "half", 4), 4);
    return fd;
}

static const char *const UPLOAD_NAMES[] = {"a", "new"};

SCENARIO_EACH(reader_waits_for_upload, UPLOAD_NAMES)
{
    mount_and_read_copy();
    const int upload_fd = begin_upload(format_string("in/%s", UPLOAD_NAMES[row]));
    const ShellProcess reader = start_process(format_string("cat mnt/out/%s", UPLOAD_NAMES[row]));
    expect_reader_blocked(reader, 0);
    ck_assert_int_eq(write(upload_fd, " and half", 9), 9);
    close(upload_fd);
    expect_process_output(reader, "half and half");
    expect_runs(format_string("copy-%s", UPLOAD_NAMES[row]));
}

SCENARIO(stalled_upload_opened_before_mount_returns_eagain)
{
    write_rules(COPY_RULE);
    run_checked("mkdir in");
    const int upload_fd = begin_upload("in/a");
    mount_project();
    expect_exit("cat mnt/out/a", 1, EAGAIN_MESSAGE);
    expect_runs("");
    close(upload_fd);
    expect_output("cat mnt/out/a", "half");
}

SCENARIO(growing_accepts_source_open_for_writing)
{
    mount_sample("Option;growing;yes;\n" COPY_RULE);
    const int log_fd = begin_upload("in/a");
    expect_output("cat mnt/out/a", "half");
    ck_assert_int_eq(write(log_fd, " more", 5), 5);
    expect_output("cat mnt/out/a", "half more");
}

SCENARIO(settle_waits_for_source_to_stop_changing)
{
    mount_sample("Option;settle;2s;\n" COPY_RULE);
    write_file("in/a", "half");
    const ShellProcess reader = start_process("cat mnt/out/a");
    expect_reader_blocked(reader, 0);
    write_file("in/a", "whole");
    expect_process_output(reader, "whole");
    expect_runs("copy-a");
}

SCENARIO(data_appended_during_run_is_not_served_after_rotation)
{
    write_file("log", "");
    mount_sample("Option;growing;yes;\nseen;log;wait_barrier read; cat DEPEND > OBJECT;");
    const ShellProcess reader = start_until_barrier("cat mnt/seen", "read");
    run_checked("echo monday >> log");
    release_barrier("read");
    expect_process_output(reader, "monday");
    expect_output(": > log; cat mnt/seen", "");
}

SCENARIO(failure_caused_by_log_rotation_is_not_cached)
{
    write_file("log", "");
    mount_sample("Option;growing;yes;\nseen;log;wait_barrier read; wc -c < DEPEND > OBJECT;");
    const ShellProcess reader = start_until_barrier("cat mnt/seen", "read");
    run_checked("mv log log.1");
    release_barrier("read");
    ck_assert_int_ne(wait_for_process(reader).status, 0);
    expect_output("touch log; cat mnt/seen", "0");
}
