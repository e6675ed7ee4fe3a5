#include "tests/support/shell.h"

#include "tests/support/scenario.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static constexpr int POLL_INTERVAL_US = 10 * 1000;
static constexpr int WAIT_TIMEOUT_SECONDS = 30;

const char *format_string(const char *format, ...)
{
    static GPtrArray *strings;
    if (!strings)
        strings = g_ptr_array_new();
    va_list arguments;
    va_start(arguments, format);
    char *result = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_ptr_array_add(strings, result);
    return result;
}

/* Not a pipe, because a daemon that outlives the command would hold its write end open. */
static int create_capture_file(void)
{
    const int fd = memfd_create("output", MFD_CLOEXEC);
    ck_assert_int_ge(fd, 0);
    ck_assert_int_eq(fcntl(fd, F_SETFL, O_APPEND), 0);
    return fd;
}

static const char *read_and_close_capture(int fd)
{
    off_t size = lseek(fd, 0, SEEK_END);
    g_autofree char *content = g_malloc0(size + 1);
    ck_assert_int_eq(pread(fd, content, size, 0), size);
    close(fd);
    while (size > 0 && content[size - 1] == '\n')
        content[--size] = '\0';
    return format_string("%s", content);
}

static ShellProcess start_process_as(uid_t user, const char *command)
{
    ShellProcess process = {
        .out = create_capture_file(), .err = create_capture_file(), .command = command};
    process.pid = fork();
    if (process.pid == 0) {
        const int null_fd = open("/dev/null", O_RDONLY);
        if (null_fd < 0 || dup2(null_fd, STDIN_FILENO) < 0)
            _exit(127);
        dup2(process.out, STDOUT_FILENO);
        dup2(process.err, STDERR_FILENO);
        closefrom(STDERR_FILENO + 1);
        if (sandbox_switch_user(user))
            execl("/bin/bash", "bash", "-e", "-o", "pipefail", "-c", command, nullptr);
        _exit(127);
    }
    ck_assert_int_gt(process.pid, 0);
    return process;
}

ShellProcess start_process(const char *command)
{
    return start_process_as(geteuid(), command);
}

bool is_process_running(ShellProcess process)
{
    siginfo_t exit_info = {};
    ck_assert_int_eq(waitid(P_PID, process.pid, &exit_info, WEXITED | WNOHANG | WNOWAIT), 0);
    return exit_info.si_pid == 0;
}

ShellResult wait_for_process(ShellProcess process)
{
    begin_step(process.command);
    int status = 0;
    ck_assert_int_eq(TEMP_FAILURE_RETRY(waitpid(process.pid, &status, 0)), process.pid);
    return (ShellResult){
        .status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
        .out = read_and_close_capture(process.out),
        .err = read_and_close_capture(process.err),
    };
}

ShellResult run_shell_as(uid_t user, const char *command)
{
    return wait_for_process(start_process_as(user, command));
}

ShellResult run_shell(const char *command)
{
    return wait_for_process(start_process(command));
}

static void assert_result(bool condition, const char *command, ShellResult result,
                          const char *expectation)
{
    if (!condition)
        ck_abort_msg("\n$ %.1500s\nexpected %.1500s\nstatus: %d\nstdout: %.2000s\nstderr: %.2000s",
                     command, expectation, result.status, result.out, result.err);
}

static bool has_message(ShellResult result, const char *fragment)
{
    return strstr(result.out, fragment) || strstr(result.err, fragment);
}

const char *run_checked(const char *command)
{
    const ShellResult result = run_shell(command);
    assert_result(result.status == 0, command, result, "success");
    return result.out;
}

void expect_output(const char *command, const char *output)
{
    const ShellResult result = run_shell(command);
    assert_result(result.status == 0 && g_str_equal(result.out, output), command, result,
                  format_string("output: %s", output));
}

void expect_message(const char *command, const char *fragment)
{
    const ShellResult result = run_shell(command);
    assert_result(has_message(result, fragment), command, result,
                  format_string("output containing: %s", fragment));
}

void expect_exit(const char *command, int status, const char *fragment)
{
    const ShellResult result = run_shell(command);
    const bool failed = status == ANY_FAILURE ? result.status != 0 : result.status == status;
    assert_result(failed && has_message(result, fragment), command, result,
                  format_string("exit status %d and output containing: %s", status, fragment));
}

void wait_until(const char *command)
{
    const gint64 deadline = g_get_monotonic_time() + WAIT_TIMEOUT_SECONDS * G_TIME_SPAN_SECOND;
    for (ShellResult result; (result = run_shell(command)).status != 0; g_usleep(POLL_INTERVAL_US))
        assert_result(g_get_monotonic_time() < deadline, command, result,
                      "success before the timeout");
}
