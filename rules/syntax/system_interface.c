#include "rules/syntax/system_interface.h"

#include "rules/pattern/error.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define TIMEOUT_SECONDS "300"
static constexpr int STATUS_TIMED_OUT = 124;

static GString *set_file_error(GError **error, int error_number)
{
    g_set_error_literal(error, G_FILE_ERROR, g_file_error_from_errno(error_number),
                        g_strerror(error_number));
    return nullptr;
}

/* Closes `descriptor`. */
static GString *read_all(int descriptor, GError **error)
{
    g_autoptr(GString) text = g_string_new(nullptr);
    char buffer[16384];
    ssize_t length = 1;
    while (text->len <= MAX_FILE_BYTES && length > 0) {
        length = TEMP_FAILURE_RETRY(read(descriptor, buffer, sizeof buffer));
        g_string_append_len(text, buffer, MAX(length, 0));
    }
    const int read_errno = errno;
    close(descriptor);
    if (length < 0)
        return set_file_error(error, read_errno);
    if (text->len > MAX_FILE_BYTES) {
        rules_set_error(error, "it gives more than the limit of %d MiB", MAX_FILE_BYTES >> 20);
        return nullptr;
    }
    return g_steal_pointer(&text);
}

static GString *read_file(const char *path, GError **error)
{
    /* O_NONBLOCK: opening a FIFO without a writer must not block the mount. */
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    return descriptor < 0 ? set_file_error(error, errno) : read_all(descriptor, error);
}

static void restore_signals(void *)
{
    sigset_t empty_mask;
    sigemptyset(&empty_mask);
    sigprocmask(SIG_SETMASK, &empty_mask, nullptr);
    (void)signal(SIGPIPE, SIG_DFL);
}

static bool check_status(int status, GError **error)
{
    if (!WIFEXITED(status))
        return rules_set_error(error, "it was ended by signal %d", WTERMSIG(status));
    if (WEXITSTATUS(status) == STATUS_TIMED_OUT)
        return rules_set_error(error, "it ran past the limit of " TIMEOUT_SECONDS " seconds");
    return WEXITSTATUS(status) == 0 ||
           rules_set_error(error, "it exited with status %d", WEXITSTATUS(status));
}

static GString *run_command(const char *command, const char *directory, char **environment,
                            GError **error)
{
    const char *arguments[] = {"timeout", "-k", "5",     TIMEOUT_SECONDS,
                               "bash",    "-c", command, nullptr};
    GPid child;
    int output, status = 0;
    if (!g_spawn_async_with_pipes(directory, (char **)arguments, environment,
                                  G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD, restore_signals,
                                  nullptr, &child, nullptr, &output, nullptr, error))
        return nullptr;
    g_autoptr(GString) text = read_all(output, error);
    if (!text)
        kill(child, SIGTERM);
    if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0 && text)
        return set_file_error(error, errno);
    return text && check_status(status, error) ? g_steal_pointer(&text) : nullptr;
}

static mode_t get_file_mode(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? status.st_mode : 0;
}

static char *read_link(const char *path)
{
    return g_file_read_link(path, nullptr);
}

const SystemInterface LOCAL_SYSTEM = {read_file, run_command, get_file_mode, read_link};
