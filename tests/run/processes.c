#include "tests/run/run_fixture.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define GRANDCHILD "sh -c 'echo $$ > pid.new; mv pid.new pid; exec sleep 600'"

static void expect_grandchild_dead(void)
{
    wait_until("test -s pid; ! grep -s '^State:.[^Z]' /proc/$(cat pid)/status");
}

SCENARIO(a_command_inherits_nothing_of_the_daemons_state)
{
    ck_assert_int_ge(open("/dev/null", O_RDONLY), 3);
    ck_assert(signal(SIGPIPE, SIG_IGN) != SIG_ERR);
    expect_log("out;;cat && ls /proc/self/fd && grep -e SigBlk -e SigIgn /proc/self/status;", "out",
               NO_PATHS, "0\n1\n2\n3\nSigBlk:\t0000000000000000\nSigIgn:\t0000000000000000\n");
}

SCENARIO(a_command_gets_the_initial_open_file_limit)
{
    ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){200, 900}), 0);
    Executor *executor = local_executor_new();
    ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){900, 900}), 0);
    g_autoptr(RunFixture) fixture = run_fixture_new("out;;ulimit -Sn;", "out", NO_PATHS);
    run_fixture_start(fixture, executor);
    run_fixture_wait(fixture);
    executor->free(executor);
    ck_assert_str_eq(run_fixture_get_log(fixture), "200\n");
}

SCENARIO(programs_share_the_published_process_group)
{
    write_script("group", "cut -d' ' -f5 /proc/self/stat >> groups");
    g_autoptr(RunFixture) fixture =
        run_fixture_new("out;;./group && ./group | ./group && wait_barrier end;", "out", NO_PATHS);
    run_fixture_start(fixture, nullptr);
    wait_for_barrier("end");
    expect_output("uniq groups", format_string("%d", fixture->run.process_group));
    ck_assert_int_ne(fixture->run.process_group, getpgrp());
    release_barrier("end");
    run_fixture_wait(fixture);
    expect_success(fixture);
    ck_assert_int_eq(fixture->run.process_group, 0);
}

static const char *const reasons[][2] = {
    {"exit 3", "the command exited with status 3"},
    {"./dependencies.dat", "chmod +x"},
    {"no-such-program a", "not found"},
    {"sh -c 'kill -9 $$'", "status 137 (Killed)"},
};

SCENARIO_EACH(a_failure_has_a_reason, reasons)
{
    g_autoptr(RunFixture) fixture =
        run_fixture_execute(format_string("out;;%s;", reasons[row][0]), "out", NO_PATHS);
    expect_failure(fixture, RUN_FAILED, reasons[row][1]);
}

SCENARIO(a_long_log_keeps_its_head_and_tail)
{
    g_autoptr(RunFixture) fixture =
        run_fixture_execute("out;;seq 2000000; echo last >&2;", "out", NO_PATHS);
    const char *log = run_fixture_get_log(fixture);
    ck_assert(g_str_has_prefix(log, "1\n2\n") && g_str_has_suffix(log, "\n2000000\nlast\n"));
    ck_assert_ptr_nonnull(strstr(log, "\n[14757829 bytes left out]\n"));
    ck_assert_uint_lt(strlen(log), 132000);
}

SCENARIO(a_timeout_kills_grandchildren)
{
    g_autoptr(RunFixture) fixture = run_fixture_execute(
        "Option;timeout;1s;\nout;;echo begun; trap '' TERM; " GRANDCHILD " & wait;", "out",
        NO_PATHS);
    expect_failure(fixture, RUN_TIMED_OUT, "timeout of 1 s");
    ck_assert_str_eq(run_fixture_get_log(fixture), "begun\n");
    expect_grandchild_dead();
}

static const char *const nonterminating_commands[] = {
    GRANDCHILD " | cat && touch later",
    "(" GRANDCHILD " &); yes",
    "timeout 600 " GRANDCHILD "; touch later",
    "setsid -w " GRANDCHILD " | cat",
};

SCENARIO_EACH(cancellation_kills_grandchildren, nonterminating_commands)
{
    g_autoptr(RunFixture) fixture =
        run_fixture_new(format_string("out;;%s;", nonterminating_commands[row]), "out", NO_PATHS);
    run_fixture_start(fixture, nullptr);
    wait_until("test -s pid");
    fixture->executor->cancel(fixture->executor, &fixture->run);
    run_fixture_wait(fixture);
    expect_failure(fixture, RUN_CANCELLED, "cancelled");
    expect_grandchild_dead();
    run_checked("test ! -e later");
}

SCENARIO(a_run_cancelled_before_start_does_not_execute)
{
    Executor *executor = local_executor_new();
    g_autoptr(RunFixture) fixture = run_fixture_new("out;;touch OBJECT;", "out", NO_PATHS);
    executor->cancel(executor, &fixture->run);
    run_fixture_start(fixture, executor);
    run_fixture_wait(fixture);
    executor->cancel(executor, &fixture->run);
    executor->free(executor);
    expect_failure(fixture, RUN_CANCELLED, "cancelled");
    run_checked("test ! -e out");
}

SCENARIO(background_processes_are_killed_on_exit)
{
    expect_log("out;;" GRANDCHILD " & until test -s pid; do sleep 0.01; done;", "out", NO_PATHS,
               "");
    expect_grandchild_dead();
}

SCENARIO(commands_die_with_a_killed_daemon)
{
    g_autoptr(RunFixture) fixture = run_fixture_new("out;;" GRANDCHILD " & wait;", "out", NO_PATHS);
    const pid_t daemon = fork();
    if (daemon == 0) {
        Executor *executor = local_executor_new();
        executor->start(executor, &fixture->run);
        _exit(1);
    }
    wait_until("test -s pid");
    kill(daemon, SIGKILL);
    waitpid(daemon, nullptr, 0);
    expect_grandchild_dead();
}

SCENARIO(descriptor_exhaustion_fails_the_run_without_leaks)
{
    Executor *executor = local_executor_new();
    const char *count_command = format_string("ls /proc/%d/fd | wc -l", getpid());
    const char *initial_count = run_checked(count_command);
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    for (rlim_t fd_limit = 3;; fd_limit++) {
        g_autoptr(RunFixture) fixture =
            run_fixture_new("out;;seq 3 | cat | wc -l;", "out", NO_PATHS);
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){fd_limit, limit.rlim_max});
        executor->start(executor, &fixture->run);
        setrlimit(RLIMIT_NOFILE, &limit);
        if (fixture->run.status == RUN_SUCCEEDED)
            break;
        expect_failure(fixture, RUN_NOT_STARTED, "Too many open files");
    }
    expect_output(count_command, initial_count);
    executor->free(executor);
}
