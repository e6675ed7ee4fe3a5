/* The contents of the mount, valid mount points, and the daemon lifecycle. */
#include "tests/mount/mount_fixture.h"

#include <signal.h>

SCENARIO(mount_and_unmount_are_synchronous)
{
    require_fuse();
    write_sample(COPY_RULE);
    expect_output("mkdir mnt; derivefs mount dependencies.dat mnt | cat > /dev/null; cat mnt/out/a",
                  "one");
    expect_output("derivefs unmount mnt; ls -A mnt", "");
    expect_output("derivefs mount dependencies.dat mnt; cat mnt/out/a; derivefs unmount mnt",
                  "one");
    expect_runs("copy-a");
}

static const char *const WRITE_COMMANDS[] = {
    "echo x >> mnt/out/a", "touch mnt/out/new",   "rm -f mnt/out/a",
    "mkdir mnt/new",       "chmod 600 mnt/out/a",
};

SCENARIO(mount_is_read_only)
{
    mount_and_read_copy();
    for (size_t i = 0; i < G_N_ELEMENTS(WRITE_COMMANDS); i++)
        expect_exit(WRITE_COMMANDS[i], 1, "Read-only file system");
}

SCENARIO(mount_lists_objects_and_literal_directories)
{
    mount_sample(COPY_RULE "empty/so/far/YEAR.txt;later/YEAR.txt;cat DEPEND > OBJECT;\n");
    run_checked("touch in/c in/b in/Z");
    expect_output("find mnt -mindepth 1 -printf '%P\\n' | xargs",
                  "empty empty/so empty/so/far out out/Z out/a out/b out/c");
    expect_absent("mnt/in/a");
    expect_absent("mnt/out/d");
}

SCENARIO(object_outside_root_appears_at_absolute_path)
{
    mount_sample(format_string("%s/a;in/a;cat DEPEND > OBJECT;\n", sandbox_get_path("elsewhere")));
    expect_output("cat mnt$SANDBOX/elsewhere/a", "one");
}

SCENARIO(root_option_sets_mount_root)
{
    write_sample(COPY_RULE);
    mount_with_options("--root out");
    expect_output("cat mnt/a", "one");
}

SCENARIO(mtime_follows_content_and_inode_number_is_stable)
{
    mount_command("head -c 2 DEPEND > OBJECT");
    const char *original_mtime = run_checked("stat -c %y mnt/out/a");
    const char *inode = run_checked("stat -c %i mnt/out/a");
    write_file("in/a", "only the tail differs");
    expect_output("stat -c %y mnt/out/a", original_mtime);
    remount_project();
    expect_output("stat -c %y mnt/out/a", original_mtime);

    write_file("in/a", "two");
    ck_assert_str_ne(run_checked("stat -c %y mnt/out/a"), original_mtime);
    expect_output("stat -c %i mnt/out/a", inode);
}

SCENARIO(invalid_mount_point_is_rejected)
{
    require_fuse();
    write_rules(COPY_RULE);
    run_checked("mkdir in full store; touch full/file");
    expect_exit("derivefs mount dependencies.dat full", ANY_FAILURE, "empty");
    expect_exit("derivefs mount dependencies.dat in", ANY_FAILURE, "source");
    expect_exit("derivefs mount --store store/s dependencies.dat store", ANY_FAILURE, "store");
    expect_exit("derivefs mount dependencies.dat nowhere", ANY_FAILURE, "nowhere");
    expect_output("grep -c $SANDBOX /proc/self/mounts || true", "0");
}

SCENARIO(disconnected_mount_is_cleared_by_next_mount)
{
    mount_and_read_copy();
    crash_daemon();
    expect_exit("cat mnt/out/a", 1, "not connected");
    mount_project();
    expect_output("cat mnt/out/a", "one");
    expect_output("grep -c $SANDBOX /proc/self/mounts", "1");
}

SCENARIO(sigterm_kills_jobs_and_unmounts)
{
    mount_command("echo $$ > job.pid; wait_barrier never; cat DEPEND > OBJECT");
    const ShellProcess reader = start_until_barrier("cat mnt/out/a", "never");
    kill(get_daemon_pid(), SIGTERM);
    ck_assert_int_eq(wait_for_process(reader).status, 1);
    wait_until("! kill -0 $(cat job.pid) && ! grep $SANDBOX /proc/self/mounts");
    crash_daemon();
}

SCENARIO(sigterm_detaches_busy_mount)
{
    mount_and_read_copy();
    const ShellProcess mount_user =
        start_until_barrier("cd mnt/out; exec 3< a; wait_barrier busy", "busy");
    kill(get_daemon_pid(), SIGTERM);
    wait_until("! grep $SANDBOX /proc/self/mounts");
    ck_assert(is_process_running(mount_user));
    crash_daemon();
}

SCENARIO(unknown_mount_option_is_reported)
{
    require_fuse();
    write_rules(COPY_RULE);
    expect_exit("mkdir mnt; derivefs mount -o noexec,bogus dependencies.dat mnt", ANY_FAILURE,
                "bogus");
}

SCENARIO(store_with_special_name_is_located_from_mount)
{
    write_sample(COPY_RULE);
    mount_with_options("-o rw,fsname=other --store 'a,b\\c d'");
    expect_output("cd /; derivefs ls $OLDPWD/mnt/out/a", "unbuilt\tout/a");
    expect_exit("touch mnt/new", 1, "Read-only file system");
    expect_output("stat -f -c %b mnt", run_checked("stat -f -c %b ."));
}

SCENARIO(directories_follow_rule_edits_immediately)
{
    mount_and_read_copy();
    write_rules("out;in/a;cat DEPEND > OBJECT;\n");
    expect_output("cat mnt/out", "one");
    write_rules(COPY_RULE);
    expect_output("ls mnt/out", "a");
    write_rules("other;in/a;cat DEPEND > OBJECT;\n");
    expect_absent("mnt/out");
}

SCENARIO(listing_is_complete_despite_concurrent_removal)
{
    mount_sample(COPY_RULE);
    run_checked("touch in/{1000..3999}");
    expect_output(
        "python3 -c 'import os; names = os.scandir(\"mnt/out\"); first = next(names).name;"
        "os.remove(\"in/\" + first); print(len({first, *(each.name for each in names)}))'",
        "3001");
    expect_output("ls mnt/out | wc -l", "3000");
}
