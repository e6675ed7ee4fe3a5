#include "tests/support/scenario.h"

#include "tests/support/sandbox.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static constexpr int DEFAULT_STEP_TIMEOUT_SECONDS = 60;
static constexpr int TIMED_OUT = -1;

/* Shared with the supervising process, because a process blocked on a mount cannot time out. */
typedef struct {
    _Atomic gint64 deadline;
    char description[1024];
} ScenarioStep;

static Suite *suite;
static const char *test_name;
static ScenarioStep *step;
static int step_timeout_seconds = DEFAULT_STEP_TIMEOUT_SECONDS;

void skip_test(const char *reason)
{
    printf("SKIPPED %s: %s\n", test_name, reason);
    fflush(stdout);
    _exit(EXIT_SUCCESS);
}

void skip_test_unless_ci(const char *reason)
{
    ck_assert_msg(g_strcmp0(g_getenv("CI"), "true") != 0, "CI may not skip this: %s", reason);
    skip_test(reason);
}

void begin_step(const char *description)
{
    if (!step)
        return;
    g_strlcpy(step->description, description, sizeof step->description);
    step->deadline = g_get_monotonic_time() + step_timeout_seconds * G_TIME_SPAN_SECOND;
}

void set_step_timeout(int seconds)
{
    step_timeout_seconds = seconds;
    begin_step("the test body");
}

/* Returns the scenario's wait status, or TIMED_OUT. Reaps orphaned daemons meanwhile. */
static int wait_for_scenario(pid_t scenario_pid, const sigset_t *signals)
{
    while (g_get_monotonic_time() < step->deadline) {
        int status = 0;
        for (pid_t exited_pid; (exited_pid = waitpid(-1, &status, WNOHANG)) > 0;)
            if (exited_pid == scenario_pid)
                return status;
        const int received = sigtimedwait(signals, nullptr, &(struct timespec){.tv_sec = 1});
        if (received == SIGINT || received == SIGTERM)
            return W_EXITCODE(0, received);
    }
    return TIMED_OUT;
}

static void finish_scenario(int status)
{
    const char *last_step = format_string("%s", step->description);
    sandbox_stop();
    const char *reports = sandbox_read_sanitizer_reports();
    const char *log = sandbox_read_daemon_log();
    if (*reports || (status != 0 && *log))
        fprintf(stderr, "--- %s: daemon log and sanitizer reports\n%s%s---\n", test_name, log,
                reports);
    sandbox_remove();
    ck_assert_msg(status != TIMED_OUT, "timed out in: %s", last_step);
    ck_assert_msg(!WIFSIGNALED(status), "killed by signal %d", WTERMSIG(status));
    if (status != 0)
        _exit(WEXITSTATUS(status));
    ck_assert_msg(!*reports, "a sanitizer reported an error");
}

void test_run(TestKind kind, const char *name, TestBody *body, int row)
{
    test_name = name;
    if (kind == TEST_PLAIN) {
        body(row);
        return;
    }
    if (kind == TEST_AS_ROOT && geteuid() != 0)
        skip_test("it needs root");

    step = mmap(nullptr, sizeof *step, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    ck_assert_ptr_ne(step, MAP_FAILED);
    sandbox_create();
    begin_step("the test body");

    sigset_t signals;
    sigset_t previous_mask;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &signals, &previous_mask);
    prctl(PR_SET_CHILD_SUBREAPER, 1);

    const pid_t scenario_pid = fork();
    ck_assert_int_ge(scenario_pid, 0);
    if (scenario_pid == 0) {
        sigprocmask(SIG_SETMASK, &previous_mask, nullptr);
        sandbox_enter(kind == TEST_AS_ROOT);
        body(row);
        if (get_daemon_pid())
            unmount_project();
        if (kind == TEST_AS_ROOT) /* or LeakSanitizer may not trace this process */
            sandbox_drop_root();
        exit(EXIT_SUCCESS);
    }
    finish_scenario(wait_for_scenario(scenario_pid, &signals));
}

void test_register(const TTest *test, int row_count)
{
    if (!suite)
        suite = suite_create(program_invocation_short_name);
    TCase *test_case = tcase_create(test->name);
    /* Check's own timeout would kill the supervisor before it could clean up. */
    tcase_set_timeout(test_case, 0);
    tcase_add_loop_test(test_case, test, 0, row_count);
    suite_add_tcase(suite, test_case);
}

int test_run_all(void)
{
    check_set_max_msg_size(1 << 16);
    SRunner *runner = srunner_create(suite);
    srunner_set_fork_status(runner, CK_FORK);
    srunner_run_all(runner, CK_ENV);
    const bool passed = srunner_ntests_run(runner) > 0 && srunner_ntests_failed(runner) == 0;
    srunner_free(runner);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
