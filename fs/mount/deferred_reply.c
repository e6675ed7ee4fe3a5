#include "fs/mount/private.h"

#include <errno.h>

static constexpr Time SIGNAL_CHECK_INTERVAL = SECOND / 10;

/* Each has its own `read_request`, because the engine must detect callers that are its own jobs. */
typedef struct {
    Mount *mount;
    fuse_req_t request;
    Inode *inode;
    ReplyCallback *callback;
    int flags;
    char *name;
    ReadRequest *read_request;
    Timer signal_timer;
    GList link;
} DeferredReply;

static void complete_reply(DeferredReply *reply, int error)
{
    Mount *mount = reply->mount;
    Inode *inode = reply->inode;
    g_queue_unlink(&mount->deferred_replies, &reply->link);
    timer_cancel(&reply->signal_timer);
    inode->waiter_count--;
    if (inode->kind == INODE_BOUND) {
        reply->callback(reply->request, inode, (ReplyArguments){reply->flags, reply->name});
    } else {
        retry_remove(mount, get_caller_tid(reply->request));
        fuse_reply_err(reply->request, error);
    }
    inode_unref(mount->inodes, inode, 1);
    g_free(reply->name);
    g_free(reply);
}

static void on_read_done(const Content *content, int error, void *data)
{
    DeferredReply *reply = data;
    Inode *inode = reply->inode;
    /* The kernel cannot change the type of an inode, so it must look the path up again. */
    if (content && (content->blob.mode & S_IFMT) != (inode->content.blob.mode & S_IFMT))
        error = ESTALE;
    else if (content && inode->kind == INODE_UNBOUND)
        inode_bind(inode, content);
    complete_reply(reply, error);
}

static void cancel_reply(DeferredReply *reply, int error)
{
    read_request_cancel(reply->read_request);
    complete_reply(reply, error);
}

/* The kernel sends one interrupt per request, so poll after a non-interrupting signal. */
static void check_signals(void *data)
{
    DeferredReply *reply = data;
    Loop *loop = reply->mount->loop;
    if (caller_has_pending_signal(get_caller_tid(reply->request)))
        cancel_reply(reply, EINTR);
    else
        timer_set(loop, &reply->signal_timer, loop_get_time(loop) + SIGNAL_CHECK_INTERVAL);
}

/* libfuse holds the request's lock during this callback, so reply from a timer. */
static void on_interrupt(fuse_req_t, void *data)
{
    DeferredReply *reply = data;
    timer_set(reply->mount->loop, &reply->signal_timer, loop_get_time(reply->mount->loop));
}

void reply_when_bound(fuse_req_t request, Inode *inode, const CallerInfo *caller_info,
                      ReplyCallback *callback, ReplyArguments arguments)
{
    Mount *mount = get_mount(request);
    DeferredReply *reply = g_new(DeferredReply, 1);
    *reply = (DeferredReply){.mount = mount,
                             .request = request,
                             .inode = inode_ref(inode),
                             .callback = callback,
                             .flags = arguments.flags,
                             .name = g_strdup(arguments.name),
                             .signal_timer = {.callback = check_signals, .data = reply},
                             .link = {.data = reply}};
    g_queue_push_tail_link(&mount->deferred_replies, &reply->link);
    inode->waiter_count++;

    const Caller caller = {get_caller_tid(request), caller_info->name};
    ReadRequest *read_request =
        vfs_request_content(mount->vfs, inode->chain->path, &caller, on_read_done, reply);
    if (read_request) {
        reply->read_request = read_request;
        fuse_req_interrupt_func(request, on_interrupt, reply);
    }
}

void cancel_deferred_replies(Mount *mount)
{
    while (!g_queue_is_empty(&mount->deferred_replies))
        cancel_reply(g_queue_peek_head(&mount->deferred_replies), EIO);
}
