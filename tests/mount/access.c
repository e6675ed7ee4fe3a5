/* Access by other users. */
#include "tests/mount/mount_fixture.h"

static void expect_denied(const char *command)
{
    const ShellResult result = run_shell_as(OTHER_USER, command);
    ck_assert_msg(result.status != 0 && strstr(result.err, "Permission denied"),
                  "expected EACCES for OTHER_USER: %s\n%s\n%s", command, result.out, result.err);
}

ROOT_SCENARIO(other_user_cannot_access_mount_store_or_socket)
{
    mount_and_read_copy();
    write_file("in/b", "unbuilt");
    expect_output("stat -c %a .derivefs", "700");
    ck_assert_str_eq(run_shell_as(OTHER_USER, "cat in/a").out, "one");

    expect_denied("cat mnt/out/a");
    expect_denied("ls mnt");
    expect_denied("ls .derivefs");
    expect_denied(format_string("cat %s", run_checked("grep -rlx one .derivefs")));
    const ShellResult build = run_shell_as(OTHER_USER, "derivefs build out/b");
    ck_assert_msg(build.status != 0 && strstr(build.err, "belongs to another user"), "%s",
                  build.err);
    expect_denied(
        format_string("python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect(\"%s\")'",
                      run_checked("find .derivefs -type s | grep .")));
    expect_runs("");
}

ROOT_SCENARIO(allow_other_shares_the_mount_but_not_the_store)
{
    require_fuse();
    write_sample(COPY_RULE "secret;in/a;cat DEPEND > OBJECT; chmod 600 OBJECT;\n");
    run_checked("mkdir mnt; cp /bin/cat ls");
    const ShellResult mount_result =
        run_shell_as(ROOT_USER, "derivefs mount -o allow_other dependencies.dat mnt");
    ck_assert_msg(mount_result.status == 0, "%s", mount_result.err);

    ck_assert_str_eq(run_shell_as(OTHER_USER, "cat mnt/out/a").out, "one");
    expect_denied("cat mnt/secret");
    ck_assert_int_eq(run_shell_as(OTHER_USER, "test -r mnt/secret").status, 1);

    /* When the open of a lister arrives, the kernel has checked only the placeholder's mode. */
    write_file("in/a", "two");
    expect_denied("./ls mnt/secret");
    expect_denied("ls .derivefs");
    ck_assert_int_eq(run_shell_as(ROOT_USER, "derivefs unmount mnt").status, 0);
}

/* Writers are detected with a lease, which only the file's owner can take. */
ROOT_SCENARIO(reader_waits_for_upload_by_other_user)
{
    mount_and_read_copy();
    run_checked("chmod 777 in $SANDBOX/log");
    run_shell_as(OTHER_USER, "{ printf half; wait_barrier upload; printf ' and half'; } > in/b &");
    wait_for_barrier("upload");
    const ShellProcess reader = start_process("cat mnt/out/b");
    expect_reader_blocked(reader, 0);
    release_barrier("upload");
    expect_process_output(reader, "half and half");
}
