/* A reader's wait for one object. */
#include "cache/freshness/version.h"
#include "cache/runtime/operation.h"
#include "cache/vfs/private.h"

#include <errno.h>

static constexpr unsigned MAX_ATTEMPTS = 4;
static constexpr Time POLL_DELAY = SECOND / 50;

struct ReadRequest {
    Operation operation;
    Vfs *vfs;
    char *path;
    Node *node;
    const char *sidecar_name; /* see VfsFile */
    const char *program;      /* interned */
    pid_t pid;
    ActiveJob *job;  /* whose command is the caller, while it waits; otherwise nullptr */
    bool has_joined; /* it waits for a build that began before it, and will then recheck */
    unsigned attempt_count;
    bool has_rechecked;
    ChangeCount change_count; /* after the first recheck: the reply must reflect that many */
    Time start_time;
    Time claim_wait_start; /* 0 unless it has waited for a claim to end */
    ReadCallback *done;
    void *data;
    ReadRequest **handle; /* cleared if it ends before vfs_request_content returns */
};

ContentStatus get_file_content(Graph *graph, VfsFile file, Content *content)
{
    Version version;
    if (!node_has_content(file.node))
        return CONTENT_PENDING;
    if (!node_get_fresh_version(graph, file.node, &version) || !version.is_stored) {
        graph_invalidate(graph, file.node);
        return CONTENT_PENDING;
    }
    *content = (Content){.changed = node_is_real_file(file.node) ? version.build_time
                                                                 : version.change_time};
    return get_file_blob(graph, file, &version.blob, &content->blob);
}

static void detach_from_job(ReadRequest *request)
{
    if (request->job) {
        request->job->blocked_reads--;
        g_queue_remove(&request->vfs->command_requests, request);
    }
    request->job = nullptr;
}

void detach_read_requests(ActiveJob *active, void *vfs)
{
    for (const GList *item = ((Vfs *)vfs)->command_requests.head; item;) {
        ReadRequest *request = item->data;
        item = item->next;
        if (request->job == active)
            detach_from_job(request);
    }
}

void read_request_cancel(ReadRequest *request)
{
    if (request->handle)
        *request->handle = nullptr;
    detach_from_job(request);
    operation_finish(&request->operation, false);
    g_free(request->path);
    g_free(request);
}

static void send_reply(ReadRequest *request, const Content *content, int error)
{
    ReadCallback *done = request->done;
    void *data = request->data;
    const bool is_reliable = operation_check_index(&request->operation, nullptr);
    read_request_cancel(request);
    done(is_reliable ? content : nullptr, is_reliable ? error : EIO, data);
}

static bool depends_on_job(Graph *graph, Node *node, const ActiveJob *active)
{
    for (size_t i = 0; i < job_count_reserved(&active->job); i++)
        if (node_descends_from(node,
                               graph_get_node(graph, job_get_reserved(&active->job, i)->path)))
            return true;
    return false;
}

/* Returns whether `node` needs the result of `job`, perhaps through other blocked commands. */
static bool would_deadlock(const Vfs *vfs, Node *node, const ActiveJob *job)
{
    Graph *graph = runtime_get_graph(vfs->runtime);
    if (depends_on_job(graph, node, job))
        return true;
    for (const GList *item = vfs->command_requests.head; item; item = item->next) {
        const ReadRequest *blocked = item->data;
        if (operation_is_blocked(&blocked->operation) &&
            depends_on_job(graph, node, blocked->job) && would_deadlock(vfs, blocked->node, job))
            return true;
    }
    return false;
}

static Callback on_build_ended, try_reply;

static void await_build(ReadRequest *request)
{
    Vfs *vfs = request->vfs;
    ActiveJob *job = job_table_find_by_process(runtime_get_jobs(vfs->runtime), request->pid);
    if (job && would_deadlock(vfs, request->node, job)) {
        send_reply(request, nullptr, EDEADLK);
        return;
    }
    request->job = job;
    if (job) {
        job->blocked_reads++;
        g_queue_push_tail(&vfs->command_requests, request);
    } else if (vfs->read_ahead) {
        read_ahead_record_access(vfs->read_ahead, request->node, true);
    }
    GPtrArray *goals = g_ptr_array_sized_new(1);
    g_ptr_array_add(goals, request->node);
    operation_await_goals(
        &request->operation, goals,
        (GoalOptions){REQUIRE_CONTENT, job ? PRIORITY_COMMAND : PRIORITY_READER, request->program,
                      .since = request->has_joined ? 0 : request->operation.since},
        on_build_ended);
}

/* A shadowed file becomes visible when the claim ends. A command must not wait for that, because
 * the claim may be waiting for the command. Returns false if there is nothing to wait for. */
static bool await_shadowed_source(ReadRequest *request)
{
    const Runtime *runtime = request->vfs->runtime;
    if (!node_has_content(request->node) ||
        !graph_has_shadowed_ancestor(runtime_get_graph(runtime), request->node) ||
        job_table_find_by_process(runtime_get_jobs(runtime), request->pid))
        return false;
    const Time now = runtime_get_time(runtime);
    if (request->claim_wait_start == 0)
        request->claim_wait_start = now;
    if (now < request->claim_wait_start + SOURCE_WAIT_TIMEOUT)
        operation_sleep(&request->operation, now + POLL_DELAY, try_reply);
    else
        send_reply(request, nullptr, EAGAIN);
    return true;
}

/* Waits while a change from before the request is deferred for an earlier reader. The reader of
 * another object waits only for a limited time, and a command not at all, because the earlier
 * reader may be waiting for it. Returns false if there is nothing to wait for. */
static bool await_deferred_changes(ReadRequest *request)
{
    const Runtime *runtime = request->vfs->runtime;
    Graph *graph = runtime_get_graph(runtime);
    if (!request->has_rechecked)
        request->change_count = graph->deferred_change_count;
    request->has_rechecked = true;
    const Node *changed = graph_find_deferred_ancestor(graph, request->node, request->change_count);
    if (!changed)
        return false;
    const Time now = runtime_get_time(runtime);
    if (job_table_find_by_process(runtime_get_jobs(runtime), request->pid) ||
        (!graph_is_frozen(graph, request->node) && now > request->start_time + SOURCE_WAIT_TIMEOUT))
        graph_unfreeze(graph, changed);
    operation_sleep(&request->operation, now + POLL_DELAY, try_reply);
    return true;
}

static void try_reply(void *data)
{
    ReadRequest *request = data;
    const Runtime *runtime = request->vfs->runtime;
    Content content;
    request->has_joined = false;
    recheck_node(runtime_get_resolver(runtime), request->node, request->operation.since);
    if (await_deferred_changes(request) || await_shadowed_source(request))
        return;
    const VfsFile file = {request->node, request->sidecar_name};
    const ContentStatus status = node_exists(file.node)
                                     ? get_file_content(runtime_get_graph(runtime), file, &content)
                                     : CONTENT_ABSENT;
    if (status == CONTENT_ABSENT)
        send_reply(request, nullptr, ENOENT);
    else if (status == CONTENT_READY)
        send_reply(request, &content, 0);
    else if (request->attempt_count++ == MAX_ATTEMPTS)
        send_reply(request, nullptr, EAGAIN);
    else
        await_build(request);
}

static void start_request(void *data)
{
    ReadRequest *request = data;
    const Runtime *runtime = request->vfs->runtime;
    const char *subpath = problems_get_subpath(runtime, request->path);
    Content content;
    detach_from_job(request);
    request->attempt_count = 0;
    request->has_rechecked = false;
    request->start_time = runtime_get_time(runtime);
    const VfsFile file = subpath ? (VfsFile){} : find_file(runtime, request->path);
    request->node = file.node;
    request->sidecar_name = file.sidecar_name;
    request->has_joined = request->node && has_unwatched_build(request->node);
    if (subpath && problems_get_content(runtime, subpath, &content))
        send_reply(request, &content, 0);
    else if (!request->node)
        send_reply(request, nullptr, ENOENT);
    else if (request->has_joined)
        await_build(request);
    else
        try_reply(request);
}

static bool may_serve_stale(const Graph *graph, const Node *node, const BuildError *error)
{
    return (error->is_limit || error->is_outdated) &&
           (node_get_rule(graph, node)->options.serve_stale ||
            node_get_rule(graph, error->cause)->options.serve_stale);
}

static void on_build_ended(void *data)
{
    ReadRequest *request = data;
    const Runtime *runtime = request->vfs->runtime;
    Graph *graph = runtime_get_graph(runtime);
    const BuildError *error = goal_set_get_error(request->operation.goal_set, request->node);
    detach_from_job(request);
    if (!error || node_has_content(request->node) || error->code == ENOENT ||
        (request->has_joined && error->code != EAGAIN)) {
        try_reply(request);
        return;
    }
    deferred_jobs_add(runtime_get_deferred_jobs(runtime), error, request->program);
    const int error_code = error->code;
    Version version;
    Blob blob;
    if (may_serve_stale(graph, request->node, error) &&
        node_get_current_version(graph, request->node, &version) && version.is_stored &&
        get_file_blob(graph, (VfsFile){request->node, request->sidecar_name}, &version.blob,
                      &blob) == CONTENT_READY)
        send_reply(request, &(Content){blob, .changed = version.change_time}, 0);
    else
        send_reply(request, nullptr, error_code);
}

static void abort_request(void *request, const GError *)
{
    send_reply(request, nullptr, EIO);
}

ReadRequest *vfs_request_content(Vfs *vfs, const char *path, const Caller *caller,
                                 ReadCallback *done, void *data)
{
    static const OperationType TYPE = {start_request, abort_request};
    ReadRequest *request = g_new(ReadRequest, 1);
    *request =
        (ReadRequest){.vfs = vfs,
                      .path = g_strdup(path),
                      .program = g_intern_string(caller->program ? caller->program : "a reader"),
                      .pid = caller->pid,
                      .done = done,
                      .data = data,
                      .handle = &request};
    operation_start(&request->operation, vfs->runtime, &TYPE);
    if (request)
        request->handle = nullptr;
    return request;
}
