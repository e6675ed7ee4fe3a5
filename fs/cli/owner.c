
#include "fs/cli/private.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

typedef struct {
    OutputSink sink; /* for `command`; must be the first field */
    ServerContext context;
    ControlServer *server;
    Mount *mount;
    CommandContext *command;
    GString *output; /* of `command`; print_output owns this and `status` until loop_free */
    CliStatus status;
    bool is_finished; /* `command` has finished */
    bool was_mounted;
    bool is_stopping;
    bool has_store_failed;
} StoreOwner;

/* Child processes inherit blocked and ignored signals, but not handlers. */
static const int STOP_SIGNALS[] = {SIGINT, SIGTERM, SIGHUP};
static atomic_int stop_signal;
static atomic_int stop_event_fd;

static void on_stop_signal(int number)
{
    const int saved_errno = errno;
    stop_signal = number;
    eventfd_write(stop_event_fd, 1);
    errno = saved_errno;
}

static void handle_stop_signals(void (*handler)(int))
{
    for (size_t i = 0; i < G_N_ELEMENTS(STOP_SIGNALS); i++) {
        const bool is_nohup =
            signal(STOP_SIGNALS[i], handler) == SIG_IGN && STOP_SIGNALS[i] == SIGHUP;
        if (is_nohup)
            signal(SIGHUP, SIG_IGN);
    }
}

static void request_stop(void *data)
{
    ((StoreOwner *)data)->is_stopping = true;
}

static void stop_with_error(StoreOwner *owner, const GError *error)
{
    owner->status = console_report_error(error);
    request_stop(owner);
}

static void write_errors(OutputSink *, const char *lines)
{
    console_write_errors(lines);
}

static void show_progress(OutputSink *, const char *line)
{
    console_show_progress(line);
}

static void print_output(void *data)
{
    StoreOwner *owner = data;
    owner->status = console_write_output(owner->output->str, owner->output->len, owner->status);
}

/* Prints on a worker thread, so that a pager blocks neither clients nor closing the store. */
static void on_command_finished(OutputSink *sink, CliStatus status, GString *output)
{
    StoreOwner *owner = (StoreOwner *)sink;
    owner->command = nullptr;
    owner->is_finished = true;
    owner->status = status;
    owner->output = output;
    console_show_progress("");
    if (output->len > 0)
        loop_offload(owner->context.loop, POOL_BLOCKING, print_output, nullptr, owner);
}

static void on_mounted(void *data)
{
    StoreOwner *owner = data;
    const CliRequest *request = owner->context.request;
    owner->was_mounted = true;
    if (!request->settings.foreground)
        daemon_detach(request->store);
    console_set_log_handler(true);
    control_server_start(owner->server);
}

static void on_unmounted(void *data)
{
    StoreOwner *owner = data;
    g_autoptr(GError) error = nullptr;
    if (!owner->was_mounted) {
        fail_with_code(&error, EINVAL, "libfuse aborted the mount; check the options after -o");
        stop_with_error(owner, error);
    }
    request_stop(owner);
}

static void start_mount(StoreOwner *owner)
{
    const CliRequest *request = owner->context.request;
    const MountOptions options = {.directory = request->mount_point,
                                  .fuse_options = list_get_strv(request->fuse_options),
                                  .listers = list_get_strv(request->listers),
                                  .stat_policy = request->settings.stat_policy,
                                  .on_ready = on_mounted,
                                  .on_unmounted = on_unmounted,
                                  .data = owner};
    g_autoptr(GError) error = nullptr;
    owner->mount = mount_start(owner->context.loop, owner->context.engine, &options, &error);
    if (!owner->mount)
        stop_with_error(owner, error);
}

static void on_started(const GError *error, void *data)
{
    StoreOwner *owner = data;
    const SubcommandRole role = get_subcommand(owner->context.request)->role;
    if (owner->is_stopping)
        return;
    const Store *store = engine_get_store(owner->context.engine);
    g_autoptr(GError) store_error = nullptr;
    if (error) {
        stop_with_error(owner, error);
    } else if (!store_check_reads(store, &store_error) ||
               (get_subcommand(owner->context.request)->needs_writable_store &&
                !store_check_writable(store, &store_error))) {
        stop_with_error(owner, store_error);
    } else if (role == ROLE_MOUNT) {
        start_mount(owner);
    } else if (role == ROLE_WATCH) {
        control_server_start(owner->server);
        console_set_log_handler(true);
    } else {
        control_server_start(owner->server);
        g_autoptr(GBytes) encoded = request_encode(owner->context.request);
        command_run(&owner->context, request_decode(encoded), &owner->sink, &owner->command);
    }
}

static void run_event_loop(StoreOwner *owner)
{
    Loop *loop = owner->context.loop;
    const scoped_fd int event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    stop_event_fd = event_fd;
    loop_watch_fd(loop, event_fd, EPOLLIN, request_stop, owner);
    handle_stop_signals(on_stop_signal);
    owner->server = control_server_new(&owner->context, request_stop, owner);

    engine_start(owner->context.engine, on_started, owner);
    while (!owner->is_stopping && !(owner->is_finished && !control_server_is_busy(owner->server)))
        loop_iterate(loop, true);

    owner->is_stopping = true;
    loop_unwatch_fd(loop, event_fd);
    g_clear_pointer(&owner->command, command_cancel);
    g_clear_pointer(&owner->mount, mount_stop);
    control_server_stop(owner->server);
    g_autoptr(GError) error = nullptr;
    Store *store = engine_get_store(owner->context.engine);
    owner->has_store_failed = !store_commit_before_close(store, &error);
    console_report_error(error);
    engine_close(owner->context.engine);
    control_server_free(owner->server);
    handle_stop_signals(SIG_DFL);
}

static Engine *open_engine(Loop *loop, const CliRequest *request, GError **error)
{
    const CliSettings *settings = &request->settings;
    const SubcommandRole role = get_subcommand(request)->role;
    const EngineOptions options = {.rules = request_get_rules(request),
                                   .store = request->store,
                                   .root = request->root,
                                   .mount_point = request->mount_point,
                                   .jobs = settings->jobs,
                                   .max_size = settings->max_size,
                                   .executor = settings->executor,
                                   .resident = role != ROLE_ONE_SHOT,
                                   .read_ahead = role == ROLE_MOUNT && !settings->no_read_ahead};
    return engine_open(loop, &options, error);
}

CliStatus owner_run(const CliRequest *request)
{
    g_autoptr(GError) error = nullptr;
    if (!switch_to_store_user(request->store, &error))
        return console_report_error(error);
    Loop *loop = loop_new(nullptr);
    StoreOwner owner = {
        .sink = {write_errors, show_progress, on_command_finished, .is_client = false},
        .context = {loop, open_engine(loop, request, &error), request}};
    if (!owner.context.engine) {
        loop_free(loop);
        return g_error_matches(error, CACHE_ERROR, EBUSY) ? STATUS_BUSY
                                                          : console_report_error(error);
    }
    const bool is_resident = get_subcommand(request)->role != ROLE_ONE_SHOT;
    for (char **warning = engine_get_rules(owner.context.engine)->warnings; is_resident && *warning;
         warning++)
        console_report("%s", *warning);
    run_event_loop(&owner);
    if (stop_signal && !is_resident) {
        console_show_progress("");
        raise(stop_signal);
    }
    loop_free(loop);
    if (owner.output)
        g_string_free(owner.output, true);
    return owner.has_store_failed ? STATUS_FAILED : owner.status;
}
