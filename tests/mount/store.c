/* The store with a full disk, corruption, and concurrent processes. */
#include "tests/mount/mount_fixture.h"

#include <unistd.h>

#define FIND_BLOB "blob=$(grep -rlx one .derivefs/blobs); chmod u+w $blob;"

SCENARIO(full_disk_returns_enospc_and_recovers)
{
    enter_user_namespace();
    run_checked("mkdir .derivefs; mount -t tmpfs -o size=16m,mode=700 small .derivefs");
    /* Without `keep`, the low free space would cause out/a to be evicted. */
    mount_sample("Option;keep;yes;\n" COPY_RULE);
    expect_output("cat mnt/out/a", "one");
    run_checked("head -c 4000000 /dev/urandom > in/big; ! cat /dev/zero > .derivefs/filler");
    expect_exit("cat mnt/out/big", 1, "No space left on device");
    expect_output("cat mnt/out/a", "one");
    run_checked("rm .derivefs/filler");
    wait_until("cmp in/big mnt/out/big");
    run_checked("derivefs verify");
}

SCENARIO(corrupt_blob_is_detected_and_rebuilt)
{
    mount_and_read_copy();
    run_checked("derivefs verify");
    run_checked(FIND_BLOB "printf X 1<> $blob");
    expect_exit("derivefs verify", 1, "damaged");
    expect_output("cat mnt/out/a", "one");
    run_checked("derivefs verify");
}

SCENARIO(verify_reports_corrupt_only_copy)
{
    mount_and_read_copy();
    unmount_project();
    run_checked(FIND_BLOB "printf X 1<> $blob; rm in/a");
    expect_exit("derivefs verify", 1, "out/a");
    run_checked("grep -rx Xne .derivefs");
}

static const char *const BLOB_CORRUPTIONS[] = {"truncate -s 1 $blob", "rm $blob"};

SCENARIO_EACH(truncated_or_missing_blob_is_rebuilt, BLOB_CORRUPTIONS)
{
    mount_sample(COPY_RULE UPPER_RULE);
    expect_output("cat mnt/out/a", "one");
    unmount_project();
    run_checked(format_string(FIND_BLOB "%s", BLOB_CORRUPTIONS[row]));
    mount_project();
    expect_output("cat mnt/up/a mnt/out/a", "ONEone");
}

static const char *const INDEX_CORRUPTIONS[] = {
    "rm $index",
    "head -c 8192 /dev/urandom 1<> $index",
    "truncate -s 5000 $index",
    ": > $index",
};

SCENARIO_EACH(corrupt_index_loses_no_blob, INDEX_CORRUPTIONS)
{
    mount_and_read_copy();
    expect_output("printf 'only copy' > in/b; cat mnt/out/b; rm in/b", "only copy");
    unmount_project();
    run_checked(format_string("index=$(grep -l '^SQLite format' .derivefs/index*); %s",
                              INDEX_CORRUPTIONS[row]));
    mount_project();
    expect_output("cat mnt/out/a", "one");
    run_checked("derivefs gc --max-size 1; grep -rx 'only copy' .derivefs");
}

SCENARIO(eviction_leaves_descendants_fresh)
{
    mount_sample(COPY_RULE
                 "Option;keep;yes;\ntop;out/a;record_run upper; tr a-z A-Z < DEPEND > OBJECT;\n");
    expect_output("cat mnt/top", "ONE");
    expect_runs("copy-a upper");
    expect_output("derivefs gc --max-size 1 > /dev/null; cat mnt/top", "ONE");
    expect_runs("");
    expect_output("cat mnt/out/a", "one");
    expect_runs("copy-a");
}

SCENARIO_EACH(two_builds_and_a_mount_run_each_command_once, IS_MOUNTED)
{
    require_fuse();
    write_rules(SLOW_RULE);
    run_checked("mkdir in; for n in 1 2 3 4 5; do echo $n > in/$n; done");
    if (IS_MOUNTED[row])
        mount_project();
    const ShellProcess first = start_process("derivefs build > /dev/null");
    const ShellProcess second = start_until_barrier("derivefs build > /dev/null", "slow");
    start_process("sleep 0.3; touch $SANDBOX/log/slow.open");
    if (!IS_MOUNTED[row])
        mount_project();
    expect_output("cat mnt/slow/* | xargs", "1 2 3 4 5");
    expect_process_output(first, "");
    expect_process_output(second, "");
    expect_runs("slow-1 slow-2 slow-3 slow-4 slow-5");
}

SCENARIO(project_path_may_exceed_socket_address_length)
{
    const char *directory = format_string("it's a $long path/%0200d", 0);
    ck_assert(g_mkdir_with_parents(directory, 0755) == 0 && chdir(directory) == 0);
    mount_sample(SLOW_RULE);
    const ShellProcess reader = start_until_barrier("cat mnt/slow/a", "slow");
    expect_state("slow/a", "running");
    expect_message("mount=$PWD/mnt; cd /; derivefs ls \"$mount/slow/a\"", "running");
    release_barrier("slow");
    expect_process_output(reader, "one");
}
