#include "fs/cli/private.h"
#include "fs/cli/protocol.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

/* An idle client is disconnected after this timeout, and resends its request when it resumes. */
static constexpr Time CLIENT_TIMEOUT = 10 * SECOND;
static constexpr Time ACCEPT_RETRY_DELAY = SECOND / 10;

struct ControlServer {
    const ServerContext *context;
    int listen_fd;
    Timer accept_timer; /* resumes accepting after an error such as EMFILE */
    GQueue connections;
    Callback *unmount;
    void *data;
};

typedef enum {
    PHASE_RECEIVING,
    PHASE_EXECUTING,
    PHASE_RESPONDING,
    PHASE_AWAITING_EXIT /* the client waits for the store to close */
} ConnectionPhase;

typedef struct {
    OutputSink sink; /* must be the first field */
    ControlServer *server;
    GList link;
    int fd;
    ConnectionPhase phase;
    GString *input, *output;
    size_t sent_bytes; /* of `output` */
    CommandContext *command;
    Timer idle_timer;
} ClientConnection;

static void on_socket_ready(void *data);

static void close_connection(void *data)
{
    ClientConnection *connection = data;
    if (connection->command)
        command_cancel(connection->command);
    timer_cancel(&connection->idle_timer);
    loop_unwatch_fd(connection->server->context->loop, connection->fd);
    close(connection->fd);
    g_queue_unlink(&connection->server->connections, &connection->link);
    g_string_free(connection->input, true);
    g_string_free(connection->output, true);
    g_free(connection);
}

static void update_watch(ClientConnection *connection)
{
    Loop *loop = connection->server->context->loop;
    loop_watch_fd(loop, connection->fd, connection->output->len > 0 ? EPOLLIN | EPOLLOUT : EPOLLIN,
                  on_socket_ready, connection);
    if (connection->phase == PHASE_RECEIVING || connection->phase == PHASE_RESPONDING)
        timer_set(loop, &connection->idle_timer, loop_get_time(loop) + CLIENT_TIMEOUT);
    else
        timer_cancel(&connection->idle_timer);
}

static void send_text(ClientConnection *connection, FrameKind kind, const char *text)
{
    frame_append(connection->output, kind, text, strlen(text) + 1);
    update_watch(connection);
}

static void send_errors(OutputSink *sink, const char *lines)
{
    send_text((ClientConnection *)sink, FRAME_DIAGNOSTIC, lines);
}

static void send_progress(OutputSink *sink, const char *line)
{
    ClientConnection *connection = (ClientConnection *)sink;
    if (connection->output->len == 0)
        send_text(connection, FRAME_PROGRESS, line);
}

static void send_status(ClientConnection *connection, CliStatus status)
{
    const uint8_t byte = status;
    frame_append(connection->output, FRAME_STATUS, &byte, 1);
    connection->phase = PHASE_RESPONDING;
    update_watch(connection);
}

static void send_result(OutputSink *sink, CliStatus status, GString *output)
{
    ClientConnection *connection = (ClientConnection *)sink;
    connection->command = nullptr;
    frame_append(connection->output, FRAME_OUTPUT, output->str, output->len);
    g_string_free(output, true);
    send_status(connection, status);
}

/* Sends a diagnostic that identifies the store's owner, followed by `detail`. */
static void send_owner_info(ClientConnection *connection, const char *detail)
{
    const CliRequest *owner_request = connection->server->context->request;
    g_autofree char *message = g_strdup_printf(
        "the store %s is held by `derivefs %s`%s%s (process %d); %s", owner_request->store,
        get_subcommand(owner_request)->name, owner_request->mount_point ? " at " : "",
        owner_request->mount_point ? owner_request->mount_point : "", getpid(), detail);
    g_autofree char *lines = format_diagnostic(message);
    send_text(connection, FRAME_DIAGNOSTIC, lines);
}

static void reject_request(ClientConnection *connection, CliStatus status, const char *reason)
{
    send_owner_info(connection, reason);
    send_status(connection, status);
}

/* The mount stays while its records exist only in memory. */
static void handle_unmount(ClientConnection *connection)
{
    ControlServer *server = connection->server;
    g_autoptr(GError) error = nullptr;
    Store *store = engine_get_store(server->context->engine);
    if (!store_is_deleted(store) && !store_commit_before_close(store, &error)) {
        g_autofree char *reason = g_strdup_printf(
            "unmounting would lose its latest records: %s; repair that and repeat the command, or "
            "send it SIGTERM",
            error->message);
        reject_request(connection, STATUS_FAILED, reason);
        return;
    }
    connection->phase = PHASE_AWAITING_EXIT;
    server->unmount(server->data);
}

static void handle_request(ClientConnection *connection, GBytes *encoded)
{
    ControlServer *server = connection->server;
    const CliRequest *owner_request = server->context->request;
    g_autoptr(CliRequest) request = request_decode(encoded);
    if (!request || request->settings.command >= COMMAND_COUNT) {
        reject_request(connection, STATUS_FAILED, "it is another version, " DERIVEFS_VERSION);
        return;
    }
    const SubcommandRole role = get_subcommand(request)->role;
    const RuleSet *rules = engine_get_rules(server->context->engine);
    g_autoptr(GError) error = nullptr;
    if (role == ROLE_ONE_SHOT && !request_check_compatible(request, owner_request, rules, &error)) {
        reject_request(connection, STATUS_USAGE, error->message);
    } else if (role == ROLE_ONE_SHOT) {
        connection->phase = PHASE_EXECUTING;
        command_run(server->context, g_steal_pointer(&request), &connection->sink,
                    &connection->command);
    } else if (role == ROLE_UNMOUNT &&
               g_strcmp0(request->mount_point, owner_request->mount_point) == 0) {
        handle_unmount(connection);
    } else if (role != ROLE_UNMOUNT && get_subcommand(owner_request)->role == ROLE_ONE_SHOT) {
        connection->phase = PHASE_AWAITING_EXIT;
        send_owner_info(connection, "waiting for it to end");
    } else {
        reject_request(connection, STATUS_FAILED, "end that first");
    }
}

static bool flush_output(ClientConnection *connection)
{
    GString *output = connection->output;
    if (output->len == 0)
        return true;
    const ssize_t size = write(connection->fd, output->str + connection->sent_bytes,
                               output->len - connection->sent_bytes);
    if (size < 0)
        return errno == EAGAIN;
    connection->sent_bytes += size;
    if (connection->sent_bytes < output->len)
        return true;
    g_string_truncate(output, 0);
    connection->sent_bytes = 0;
    return connection->phase != PHASE_RESPONDING;
}

static void on_socket_ready(void *data)
{
    ClientConnection *connection = data;
    if (!socket_receive(connection->fd, connection->input)) {
        close_connection(connection);
        return;
    }
    FrameKind kind = FRAME_REQUEST;
    g_autoptr(GBytes) frame = frame_pop(connection->input, &kind);
    if (frame && connection->phase == PHASE_RECEIVING)
        handle_request(connection, frame);
    if (flush_output(connection))
        update_watch(connection);
    else
        close_connection(connection);
}

static void accept_connection(void *data)
{
    ControlServer *server = data;
    Loop *loop = server->context->loop;
    const int fd = accept4(server->listen_fd, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd < 0) {
        loop_unwatch_fd(loop, server->listen_fd);
        timer_set(loop, &server->accept_timer, loop_get_time(loop) + ACCEPT_RETRY_DELAY);
        return;
    }
    if (!socket_peer_is_same_user(fd)) {
        close(fd);
        return;
    }
    ClientConnection *connection = g_new(ClientConnection, 1);
    *connection =
        (ClientConnection){.sink = {send_errors, send_progress, send_result, .is_client = true},
                           .server = server,
                           .link = {.data = connection},
                           .fd = fd,
                           .input = g_string_new(nullptr),
                           .output = g_string_new(nullptr),
                           .idle_timer = {.callback = close_connection, .data = connection}};
    g_queue_push_tail_link(&server->connections, &connection->link);
    update_watch(connection);
}

static void on_accept_timer(void *server)
{
    control_server_start(server);
}

ControlServer *control_server_new(const ServerContext *context, Callback *unmount, void *data)
{
    const bool is_read_only = store_is_read_only(engine_get_store(context->engine));
    ControlServer *server = g_new(ControlServer, 1);
    *server =
        (ControlServer){.context = context,
                        .listen_fd = is_read_only ? -1 : socket_listen(context->request->store),
                        .accept_timer = {.callback = on_accept_timer, .data = server},
                        .unmount = unmount,
                        .data = data};
    /* Not fatal, because `gc` must run on a full disk. */
    if (server->listen_fd < 0 && !is_read_only)
        g_warning("cannot make a socket in %s, so other commands will wait for this one: %s",
                  context->request->store, g_strerror(errno));
    return server;
}

void control_server_start(ControlServer *server)
{
    if (server->listen_fd >= 0)
        loop_watch_fd(server->context->loop, server->listen_fd, EPOLLIN, accept_connection, server);
}

bool control_server_is_busy(const ControlServer *server)
{
    for (const GList *link = server->connections.head; link; link = link->next)
        if (((const ClientConnection *)link->data)->phase != PHASE_AWAITING_EXIT)
            return true;
    return false;
}

void control_server_stop(ControlServer *server)
{
    Loop *loop = server->context->loop;
    timer_cancel(&server->accept_timer);
    if (server->listen_fd >= 0)
        loop_unwatch_fd(loop, server->listen_fd);
    /* After the store's deletion, the socket at its path belongs to the next owner. */
    if (server->listen_fd >= 0 && !store_is_deleted(engine_get_store(server->context->engine)))
        socket_unlink(server->context->request->store);
    for (const GList *link = server->connections.head; link; link = link->next) {
        ClientConnection *connection = link->data;
        g_clear_pointer(&connection->command, command_cancel);
        flush_output(connection);
        timer_cancel(&connection->idle_timer);
        loop_unwatch_fd(loop, connection->fd);
    }
}

void control_server_free(ControlServer *server)
{
    while (server->connections.head)
        close_connection(server->connections.head->data);
    close_scoped_fd(&server->listen_fd);
    g_free(server);
}
