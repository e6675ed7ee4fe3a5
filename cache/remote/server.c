#include "cache/remote/transport_private.h"

static constexpr int MAX_ATTEMPTS = 3;
static constexpr Time RETRY_DELAY = SECOND;

/* After a timeout, requests fail immediately for this long instead of each timing out. */
static constexpr Time FAIL_FAST_DURATION = 30 * SECOND;

/* Requests wait for a pause up to this long, and fail during a longer one. */
static constexpr Time MAX_PAUSE_WAIT = 15 * SECOND;
static constexpr Time MAX_PAUSE_BACKOFF = 600 * SECOND;

typedef struct {
    RemoteServer *server;
    TransferRequest transfer;
    unsigned attempt_count;
    TransferCallback *done;
    void *data;
} QueuedTransfer;

struct RemoteServer {
    Loop *loop;
    UrlOrigin origin;
    ConnectionPool *pool;
    GPtrArray *credentials;
    unsigned credentials_index;
    bool explicit_tls;
    bool may_prompt, has_logged_in;
    unsigned login_error_count, max_login_errors; /* consecutive */
    GError *last_error;
    Time retry_time, fail_fast_end_time;
    Time pause_end_time;
    Time pause_backoff;   /* the latest; 0 after a success */
    unsigned pause_count; /* since the latest success */
    Timer timer;
    GQueue waiting, running; /* QueuedTransfer */
};

static void finish_request(QueuedTransfer *request, const TransferResult *result)
{
    request->done(result, request->data);
    g_free(request->transfer.encoded_path);
    g_free(request);
}

/* Requests that the callbacks submit remain in `queue`. */
static void fail_requests(GQueue *queue, const GError *error)
{
    GQueue requests = *queue;
    g_queue_init(queue);
    TransferResult failure = {.error = g_error_copy(error)};
    for (QueuedTransfer *request = nullptr; (request = g_queue_pop_head(&requests));)
        finish_request(request, &failure);
    transfer_result_clear(&failure);
}

static bool is_disabled(const RemoteServer *server)
{
    return server->login_error_count > server->max_login_errors;
}

static void record_error(RemoteServer *server, GError *error)
{
    if (error->code == ETIMEDOUT)
        server->fail_fast_end_time = loop_get_time(server->loop) + FAIL_FAST_DURATION;
    if (error->code == EACCES) {
        server->login_error_count++;
        if (server->has_logged_in)
            error->code = EKEYREVOKED;
        if (is_disabled(server))
            g_prefix_error(&error,
                           "left alone after %u refused logins, until derivefs restarts "
                           "or the rules change: ",
                           server->login_error_count);
    }
    g_clear_error(&server->last_error);
    server->last_error = g_error_copy(error);
}

/* Until a login has succeeded, tries the next credentials or the other FTPS mode. */
static bool select_next_endpoint(RemoteServer *server, const QueuedTransfer *request, int code)
{
    if (server->has_logged_in)
        return false;
    if (code == EACCES) {
        if (server->credentials_index + 1 == server->credentials->len && server->may_prompt) {
            server->may_prompt = false;
            prompt_for_credentials(server->credentials, &server->origin);
        }
        server->credentials_index = (server->credentials_index + 1) % server->credentials->len;
        return server->credentials_index != 0;
    }
    if (server->origin.scheme != SCHEME_FTPS || request->attempt_count > 1 ||
        (code != EHOSTUNREACH && code != ETIMEDOUT))
        return false;
    server->explicit_tls = !server->explicit_tls;
    return true;
}

static bool should_retry(RemoteServer *server, QueuedTransfer *request, int code)
{
    request->attempt_count++;
    if (select_next_endpoint(server, request, code))
        return true;
    /* A server that is known to be failing gets no retries. */
    if (request->attempt_count >= MAX_ATTEMPTS ||
        (server->last_error && server->last_error->code != EBUSY) ||
        (code != EAGAIN && code != EHOSTUNREACH))
        return false;
    server->retry_time = loop_get_time(server->loop) + (request->attempt_count - 1) * RETRY_DELAY;
    return true;
}

Time server_get_pause_end(const RemoteServer *server)
{
    return server->pause_end_time > loop_get_time(server->loop) ? server->pause_end_time : 0;
}

static bool is_pause_long(const RemoteServer *server)
{
    return server->pause_end_time > loop_get_time(server->loop) + MAX_PAUSE_WAIT;
}

static void schedule_dispatch(RemoteServer *server)
{
    timer_set(server->loop, &server->timer,
              is_pause_long(server) ? 0 : MAX(server->retry_time, server->pause_end_time));
}

/* The transfers that were running when a pause began do not count as further attempts. */
static void pause_server(RemoteServer *server, QueuedTransfer *request, TransferResult *result)
{
    if (!server_get_pause_end(server)) {
        server->pause_backoff = CLAMP(2 * server->pause_backoff, RETRY_DELAY, MAX_PAUSE_BACKOFF);
        server->pause_count++;
        request->attempt_count++;
    }
    const Time duration = result->retry_after ? result->retry_after : server->pause_backoff;
    server->pause_end_time = MAX(server->pause_end_time, loop_get_time(server->loop) + duration);
    record_error(server, result->error);
    if (server->pause_count >= MAX_ATTEMPTS) {
        g_queue_push_head(&server->waiting, request);
        fail_requests(&server->waiting, result->error);
    } else if (request->attempt_count >= MAX_ATTEMPTS) {
        finish_request(request, result);
    } else {
        g_queue_push_head(&server->waiting, request);
    }
}

static void on_transfer_done(TransferResult *result, bool over_limit, void *data)
{
    QueuedTransfer *request = data;
    RemoteServer *server = request->server;
    GError *error = result->error;
    g_queue_remove(&server->running, request);
    if (error && error->code == EBUSY) {
        pause_server(server, request, result);
    } else if (over_limit || (error && should_retry(server, request, error->code))) {
        g_queue_push_head(&server->waiting, request);
    } else if (error && is_server_wide_error(error)) {
        record_error(server, error);
        g_queue_push_head(&server->waiting, request);
        fail_requests(&server->waiting, error);
    } else {
        /* Other errors may have occurred before the login. */
        const bool is_served = !error || error->code == ENOENT || error->code == EPERM;
        if (is_served) {
            server->pause_backoff = 0;
            server->pause_count = 0;
            server->has_logged_in = true;
            server->login_error_count = 0;
        }
        if (is_served && !server_get_pause_end(server))
            g_clear_error(&server->last_error);
        finish_request(request, result);
    }
    transfer_result_clear(result);
    schedule_dispatch(server);
}

static void dispatch_requests(void *data)
{
    RemoteServer *server = data;
    if (server->last_error && (is_disabled(server) || is_pause_long(server) ||
                               loop_get_time(server->loop) < server->fail_fast_end_time))
        fail_requests(&server->waiting, server->last_error);
    else if (server_get_pause_end(server))
        timer_set(server->loop, &server->timer, server->pause_end_time);
    else
        while (server->waiting.length > 0 && pool_has_capacity(server->pool)) {
            QueuedTransfer *request = g_queue_pop_head(&server->waiting);
            const Endpoint endpoint = {&server->origin,
                                       server->credentials->pdata[server->credentials_index],
                                       server->explicit_tls};
            g_queue_push_tail(&server->running, request);
            pool_start_transfer(server->pool, endpoint, &request->transfer, on_transfer_done,
                                request);
        }
}

void server_submit(RemoteServer *server, TransferRequest transfer, TransferCallback *done,
                   void *data)
{
    const QueuedTransfer request = {server, transfer, .done = done, .data = data};
    g_queue_push_tail(&server->waiting, g_memdup2(&request, sizeof request));
    schedule_dispatch(server);
}

RemoteServer *server_new(Loop *loop, const char *origin)
{
    RemoteServer *server = g_new0(RemoteServer, 1);
    server->loop = loop;
    server->origin = url_parse_origin(origin);
    server->pool = pool_new(loop);
    server->credentials = list_credentials(&server->origin);
    server->may_prompt = true;
    server->timer = (Timer){.callback = dispatch_requests, .data = server};
    return server;
}

void server_free(RemoteServer *server)
{
    g_autoptr(GError) shutdown_error = g_error_new(CACHE_ERROR, ECANCELED, "derivefs is stopping");
    pool_free(server->pool);
    fail_requests(&server->running, shutdown_error);
    while (server->waiting.length > 0)
        fail_requests(&server->waiting, shutdown_error);
    timer_cancel(&server->timer);
    g_clear_error(&server->last_error);
    g_ptr_array_unref(server->credentials);
    g_free(server->origin.user);
    g_free(server->origin.host);
    g_free(server);
}

void server_configure(RemoteServer *server, unsigned max_login_errors)
{
    if (is_disabled(server))
        g_clear_error(&server->last_error);
    server->login_error_count = 0;
    server->max_login_errors = max_login_errors;
}

void server_disable_prompt(RemoteServer *server)
{
    server->may_prompt = false;
}

const char *server_get_error(const RemoteServer *server)
{
    return server->last_error ? server->last_error->message : nullptr;
}
