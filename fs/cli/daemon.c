#include "fs/cli/private.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* The child's end of the readiness pipe: its only inherited descriptor above standard error. */
static constexpr int PARENT_FD = STDERR_FILENO + 1;
static constexpr off_t MAX_LOG_SIZE = 4 << 20;

static CliStatus wait_for_child(pid_t child, int ready_fd)
{
    char byte = 0;
    int wait_status = 0;
    if (read(ready_fd, &byte, 1) == 1)
        return STATUS_DONE;
    if (waitpid(child, &wait_status, 0) == child && WIFEXITED(wait_status))
        return WEXITSTATUS(wait_status);
    console_report("the daemon was ended by signal %d before it was ready", WTERMSIG(wait_status));
    return STATUS_FAILED;
}

bool daemon_fork(CliStatus *status)
{
    int pipe_fds[2];
    const pid_t child = pipe(pipe_fds) == 0 ? fork() : -1;
    if (child < 0) {
        console_report("cannot start the daemon: %s", g_strerror(errno));
        *status = STATUS_FAILED;
        return false;
    }
    if (child == 0) {
        dup2(pipe_fds[1], PARENT_FD);
        fcntl(PARENT_FD, F_SETFD, FD_CLOEXEC);
        closefrom(PARENT_FD + 1);
        return true;
    }
    close(pipe_fds[1]);
    const scoped_fd int ready_fd = pipe_fds[0];
    *status = wait_for_child(child, ready_fd);
    return false;
}

static int open_log(const char *store)
{
    g_autofree char *path = g_build_filename(store, "daemon.log", nullptr);
    g_autofree char *rotated_path = g_strconcat(path, ".old", nullptr);
    struct stat status;
    if (stat(path, &status) == 0 && status.st_size > MAX_LOG_SIZE)
        rename(path, rotated_path);
    const int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (fd < 0)
        console_report("continuing without the log %s: %s", path, g_strerror(errno));
    return fd;
}

void daemon_detach(const char *store)
{
    const scoped_fd int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    const scoped_fd int log_fd = open_log(store);
    setsid();
    dup2(null_fd, STDIN_FILENO);
    dup2(null_fd, STDOUT_FILENO);
    dup2(log_fd >= 0 ? log_fd : null_fd, STDERR_FILENO);
    if (write(PARENT_FD, "", 1) != 1)
        g_message("`derivefs mount` did not wait for the mount");
    close(PARENT_FD);
}
