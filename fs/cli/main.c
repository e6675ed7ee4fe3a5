#include "fs/cli/private.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

static constexpr Time INITIAL_RETRY_DELAY = SECOND / 500;
static constexpr Time MAX_RETRY_DELAY = SECOND / 4;
static constexpr Time WAIT_WARNING_DELAY = 2 * SECOND;

/* Sends `request` to the store's owner, or becomes it. Retries while one starts or exits. */
static CliStatus execute_request(const CliRequest *request)
{
    Time elapsed = 0;
    for (Time delay = INITIAL_RETRY_DELAY;; delay = MIN(2 * delay, MAX_RETRY_DELAY)) {
        CliStatus status = client_send_request(request);
        if (status != STATUS_NO_OWNER)
            return status;
        if (!request->rules) {
            console_report("nothing is serving the store %s; mount it again, or name its rule "
                           "file with -r",
                           request->store);
            return STATUS_FAILED;
        }
        status = owner_run(request);
        if (status != STATUS_BUSY)
            return status;
        if (elapsed < WAIT_WARNING_DELAY && elapsed + delay >= WAIT_WARNING_DELAY)
            console_report("waiting for the store %s, whose owner does not answer; it may be "
                           "on another host",
                           request->store);
        g_usleep(delay);
        elapsed += delay;
    }
}

/* The store is unlocked while the prompt waits for input. */
static CliStatus confirm_and_build(CliRequest *request)
{
    request->settings.dry_run = true;
    const CliStatus status = execute_request(request);
    if (status != STATUS_DONE && status != STATUS_EMPTY_PLAN)
        return status;
    if (status == STATUS_DONE && !console_confirm("Run these steps?")) {
        console_report("nothing was run");
        return STATUS_FAILED;
    }
    request->settings.dry_run = false;
    return status == STATUS_DONE ? execute_request(request) : STATUS_DONE;
}

static CliStatus dispatch_request(CliRequest *request)
{
    CliSettings *settings = &request->settings;
    const SubcommandRole role = get_subcommand(request)->role;
    g_autoptr(GError) error = nullptr;
    if (!resolve_project_paths(request, &error))
        return console_report_error(error);
    /* `mount -a` cannot detect an existing mount, whose listed source is the store. */
    if (settings->is_fstab_helper && mount_point_is_served(request))
        return STATUS_DONE;
    if (role == ROLE_MOUNT && !mount_point_prepare(request, &error))
        return console_report_error(error);
    if (role == ROLE_UNMOUNT)
        return mount_point_unmount(request);
    CliStatus status = STATUS_DONE;
    if (role == ROLE_MOUNT && !settings->foreground && !daemon_fork(&status))
        return status;
    settings->confirm &= !settings->dry_run;
    return settings->confirm ? confirm_and_build(request) : execute_request(request);
}

static void capture_environment(CliRequest *request)
{
    CliSettings *settings = &request->settings;
    const char *no_colour = g_getenv("NO_COLOR");
    const bool is_dumb_terminal = g_strcmp0(g_getenv("TERM"), "dumb") == 0;
    settings->stdout_is_terminal = isatty(STDOUT_FILENO);
    settings->stderr_is_terminal = isatty(STDERR_FILENO) && !is_dumb_terminal;
    settings->colour =
        settings->stdout_is_terminal && !is_dumb_terminal && !(no_colour && *no_colour);
    for (char **variable = environ; *variable; variable++)
        list_add(request->environment, g_strdup(*variable));
}

static void ignore_signal(int)
{
}

static void prepare_process(void)
{
    /* If one of these were closed, messages could be written to the next file opened. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            _exit(STATUS_FAILED);
    /* Not SIG_IGN, which the pipelines in commands would inherit. */
    signal(SIGPIPE, ignore_signal);
    signal(SIGIO, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    console_set_log_handler(false);
}

int main(int argc, char **argv)
{
    prepare_process();
    g_autoptr(GError) error = nullptr;
    g_autoptr(CliRequest) request = parse_arguments(argc, argv, &error);
    if (!request)
        return console_report_error(error);
    if (request->settings.help || request->settings.version) {
        g_autoptr(GString) text = request->settings.help
                                      ? format_help(request->settings.command)
                                      : g_string_new("derivefs " DERIVEFS_VERSION "\n");
        return console_write_output(text->str, text->len, STATUS_DONE);
    }
    if (request->settings.is_fstab_helper && !assume_fstab_user(&error))
        return console_report_error(error);
    capture_environment(request);
    return dispatch_request(request);
}
