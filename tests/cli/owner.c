/* Tests store ownership: one process owns the store, and the others are its clients. */
#include "tests/support/scenario.h"

#include <signal.h>

static void set_up_project(void)
{
    write_rules("Define;unit;mm;\n"
                "out/{n};in/{n};record_run {n} && wait_barrier {n} && cp DEPEND OBJECT;\n");
    write_file("in/a", "A");
    write_file("in/b", "B");
}

SCENARIO(build_serves_clients_until_they_finish)
{
    set_up_project();
    const ShellProcess first = start_until_barrier("exec derivefs build -j 2 out/a", "a");
    const ShellProcess second = start_until_barrier("exec derivefs build", "b");
    expect_message("derivefs jobs", "running\tout/a\tbuild\t");
    release_barrier("a");
    wait_until("derivefs ls out/a | grep fresh");
    ck_assert(is_process_running(first));
    release_barrier("b");
    ck_assert_int_eq(wait_for_process(second).status, 0);
    ck_assert_int_eq(wait_for_process(first).status, 0);
    expect_runs("a b");
}

SCENARIO(concurrent_builds_run_each_command_once)
{
    set_up_project();
    release_barrier("a");
    release_barrier("b");
    run_checked("seq 24 | xargs -P 24 -I {} derivefs build");
    expect_runs("a b");
}

static const int SIGNALS[] = {SIGINT, SIGTERM, SIGHUP, SIGKILL};

SCENARIO_EACH(client_becomes_owner_after_owner_terminates, SIGNALS)
{
    set_up_project();
    const ShellProcess first = start_until_barrier("exec derivefs build -j 2 out/a", "a");
    const ShellProcess second = start_until_barrier("exec derivefs build out/b", "b");
    kill(first.pid, SIGNALS[row]);
    ck_assert_int_eq(wait_for_process(first).status, 128 + SIGNALS[row]);
    release_barrier("b");
    ck_assert_int_eq(wait_for_process(second).status, 0);
    expect_output("derivefs ls", "unbuilt\tout/a\nfresh\tout/b");
}

SCENARIO(sigint_on_client_cancels_its_build)
{
    set_up_project();
    mount_with_options("-j 1");
    const ShellProcess build = start_until_barrier("exec derivefs build", "a");
    kill(build.pid, SIGINT);
    wait_for_process(build);
    wait_until("! derivefs jobs | grep waiting");
    release_barrier("a");
    wait_until("derivefs ls out/a | grep fresh");
    expect_output("derivefs ls out/b", "unbuilt\tout/b");
    expect_runs("a");
}

SCENARIO(mount_waits_for_build_but_not_for_watch)
{
    require_fuse();
    set_up_project();
    run_checked("mkdir mnt");
    const ShellProcess build = start_until_barrier("exec derivefs build out/a", "a");
    const ShellProcess mount = start_process("derivefs mount dependencies.dat mnt 2> stderr.log");
    wait_until("grep 'held by `derivefs build`.*waiting' stderr.log");
    release_barrier("a");
    ck_assert_int_eq(wait_for_process(build).status, 0);
    ck_assert_int_eq(wait_for_process(mount).status, 0);
    expect_output("cat mnt/out/a", "A");
    expect_exit("derivefs watch", 1, "held by `derivefs mount` at /");
    run_checked("derivefs unmount mnt");

    const ShellProcess watch = start_process("exec derivefs watch");
    wait_until("test -S .derivefs/control");
    expect_exit("derivefs mount dependencies.dat mnt", 1,
                format_string("`derivefs watch` (process %d)", watch.pid));
    kill(watch.pid, SIGTERM);
    ck_assert_int_eq(wait_for_process(watch).status, 0);
}

SCENARIO(settings_that_conflict_with_owner_are_rejected)
{
    set_up_project();
    mount_with_options("-D unit=cm --years 2020-2024");
    run_checked(
        "derivefs ls; derivefs build -n -D unit=cm --years 2020-2024 --root . --executor local");
    run_checked("unit=feet derivefs ls");
    expect_exit("derivefs ls -D unit=mm", 2, "runs with unit=cm");
    expect_exit("derivefs ls --years 2020-2023", 2, "another year range");
    expect_exit("derivefs ls --root in", 2, "--root is refused");
    expect_exit("derivefs build --executor slurm", 2, "--executor is refused");
    expect_exit("cp dependencies.dat other.dat; derivefs ls -r other.dat", 2,
                "needs a --store of its own");
}

SCENARIO(drakefile_environment_variable_must_match_owner)
{
    write_drakefile("NUM:=5\ntop-$[NUM] <- in\n\thead -n $[NUM] $INPUT > $OUTPUT\n");
    write_file("in", "rain\n");
    mount_with_command("NUM=7 exec derivefs mount -f Drakefile mnt");
    expect_output("derivefs ls; NUM=7 derivefs ls", "unbuilt\ttop-7\nunbuilt\ttop-7");
    expect_exit("NUM=10 derivefs build", 2, "runs with NUM=7");
}

SCENARIO(invalid_rules_fail_check_but_not_status)
{
    set_up_project();
    mount_project();
    write_rules("out/a;$nowhere$;cp DEPEND OBJECT;");
    expect_exit("derivefs check", 2, "dependencies.dat:1:");
    const char *status = run_checked("derivefs status");
    ck_assert_ptr_nonnull(strstr(status, "2 failed"));
    ck_assert_ptr_nonnull(strstr(status, "nowhere"));
}

SCENARIO(path_inside_mount_selects_project_without_building)
{
    set_up_project();
    mount_project();
    run_checked("ln -s project/mnt/out $SANDBOX/link");
    expect_output("derivefs ls mnt/out/a", "unbuilt\tout/a");
    expect_output("cd /; derivefs ls $SANDBOX/link/b", "unbuilt\tout/b");
    expect_output("cd mnt/out; derivefs ls a ../out/b", "unbuilt\tout/a\nunbuilt\tout/b");
    expect_output("cd mnt/out; derivefs check", "out/{n}: 2 members, staged");
    expect_runs("");
    crash_daemon();
    expect_exit("cd /; derivefs ls $SANDBOX/link/b", 1, "mount it again");
}

SCENARIO(control_socket_supports_long_path_with_spaces)
{
    require_fuse();
    set_up_project();
    g_setenv("P", format_string("a project\\ %0200d", 0), true);
    run_checked("mkdir -p \"$P/mnt\"; mv in dependencies.dat \"$P\"\n"
                "derivefs mount \"$P/dependencies.dat\" \"$P/mnt\"");
    expect_output("derivefs ls \"$P/mnt/out/a\"", "unbuilt\tout/a");
    expect_output("stat -c %a \"$P/.derivefs/control\"", "600");
    run_checked("derivefs unmount \"$P/mnt/\"");
}

SCENARIO(stalled_client_does_not_block_others)
{
    write_rules("out/YEAR-MONTH-MDAY;;echo > OBJECT;\nDefine;startYear;1980;\n");
    mount_project();
    const ShellProcess idle_client =
        start_process("exec python3 -c 'import socket, time\n"
                      "s = socket.socket(socket.AF_UNIX)\n"
                      "s.connect(\".derivefs/control\"); s.send(b\"\\0\")\n"
                      "open(\"connected\", \"w\"); time.sleep(60)'");
    wait_until("test -e connected");
    start_process("derivefs ls | { read -r; touch paging; sleep 60; }");
    wait_until("test -e paging");
    expect_output("derivefs ls | head -1", "unbuilt\tout/1980-01-01");
    unmount_project();
    ck_assert(is_process_running(idle_client));

    start_process("derivefs ls | { read -r; touch paging-again; sleep 60; }");
    wait_until("test -e paging-again");
    mount_project();
}

ROOT_SCENARIO(client_of_another_user_is_rejected)
{
    set_up_project();
    start_process("exec derivefs watch");
    wait_until("test -S .derivefs/control");
    ck_assert_ptr_nonnull(strstr(run_shell_as(OTHER_USER, "derivefs ls").err, "another user"));
    ck_assert_ptr_nonnull(strstr(run_shell_as(ROOT_USER, "derivefs ls").err, "another user"));
}
