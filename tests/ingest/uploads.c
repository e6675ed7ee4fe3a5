/* Sources whose writers a lease cannot detect: those of another user, or on a FUSE filesystem. */
#include "tests/support/scenario.h"

#define RULE "out/{n};in/{n}.dat;cat DEPEND > OBJECT;\n"

static void create_project(const char *rules)
{
    write_rules(rules);
    run_checked("mkdir in; chmod 777 in $SANDBOX/log");
}

static void upload(const char *command)
{
    const ShellResult result = run_shell_as(OTHER_USER, command);
    ck_assert_msg(result.status == 0, "%s", result.err);
}

static void start_stalled_upload(void)
{
    upload("{ printf half; wait_barrier upload; printf ' and half'; } > in/a.dat &");
    wait_for_barrier("upload");
}

/* One scenario covers every action, because each build waits 10 s. */
ROOT_SCENARIO(stalled_upload_is_built_late_and_is_not_destroyed)
{
    require_fuse();
    create_project("packed/{n};in/{n}.log;cat DEPEND > OBJECT;\n"
                   "Option;after;move:done;\nnear/{n};in/{n}.near;cat DEPEND > OBJECT;\n"
                   "Option;after;move:far/done;\nmoved/{n};in/{n}.far;cat DEPEND > OBJECT;\n"
                   "Option;after;delete;\n" RULE);
    write_file("compress.dat", "in/{n}.log;\n");
    run_checked("mkdir real far; bindfs --no-allow-other real far");
    const gint64 start_time = g_get_monotonic_time();
    upload("echo x | tee in/b.log in/b.near in/b.far");
    start_stalled_upload();
    run_checked("derivefs build");
    ck_assert_int_ge(g_get_monotonic_time() - start_time, 9 * G_USEC_PER_SEC);
    expect_message("derivefs compress", "left 1 that changed too recently");
    expect_output("echo in/* done/*", "in/a.dat in/b.far in/b.log done/b.near");
    release_barrier("upload");
    wait_until("grep -qx 'half and half' in/a.dat");
}

ROOT_SCENARIO(close_or_rename_ends_the_wait)
{
    create_project("Option;claim;hide;\nOption;after;delete;\n" RULE);
    mount_project();
    run_checked("ls mnt");
    const gint64 start_time = g_get_monotonic_time();
    upload("printf closed > in/a.dat; printf renamed > in/part; mv in/part in/b.dat");
    wait_until("[ -z \"$(ls -A in)\" ]");
    ck_assert_int_lt(g_get_monotonic_time() - start_time, 9 * G_USEC_PER_SEC);
    expect_output("cat out/*", "closedrenamed");
}

ROOT_SCENARIO(claim_is_not_taken_for_the_end_of_an_upload)
{
    create_project("Option;claim;hide;\nOption;after;delete;\n" RULE);
    start_stalled_upload();
    mount_project();
    wait_until("derivefs status | grep 'in/a.dat stays: its writers cannot be detected'");
    wait_until("[ -e in/a.dat ]");
    expect_output("cat mnt/out/a; derivefs build; cat in/a.dat", "halfhalf");
    release_barrier("upload");
    wait_until("[ -z \"$(ls -A in)\" ]");
    expect_output("cat out/a", "half and half");
}

ROOT_SCENARIO(settle_overrides_both_delays)
{
    create_project("Option;settle;1s;\nOption;claim;hide;\nOption;after;delete;\n" RULE);
    upload("printf whole > in/a.dat");
    expect_output("timeout 9 derivefs build; ls -A in; cat out/a", "whole");
}

SCENARIO(own_file_on_a_fuse_filesystem_may_have_a_remote_writer)
{
    require_fuse();
    write_rules(RULE);
    run_checked("mkdir real in; bindfs --no-allow-other real in; echo half > real/a.dat");
    expect_exit("timeout 2 derivefs build", 124, "");
    write_rules("Option;settle;0;\n" RULE);
    expect_output("timeout 5 derivefs export; cat out/a", "half");
}

/* While `after` removes a source, the name that it has is reserved, but is no alias. */
SCENARIO(source_being_removed_is_not_visible_under_its_temporary_name)
{
    require_fuse();
    run_checked("mkdir in real far; bindfs --no-allow-other --write-rate=1k real far");
    mount_rules("any/{n};in/{n}.busy;cat DEPEND > OBJECT;\n"
                "Option;claim;.busy;\nOption;after;move:far;\n" RULE);
    run_checked("head -c 3000 /dev/zero > a.dat; mv a.dat in");
    wait_until("[ -n \"$(ls -A real)\" ]");
    expect_exit("cat mnt/any/a.dat", 1, "No such file");
    wait_until("[ -e real/a.dat ]");
}
