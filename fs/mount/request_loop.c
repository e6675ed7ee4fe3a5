/* Receives FUSE requests. A reader's next request follows a reply within microseconds, which is
 * less than the wakeup latency of a thread, so the loop busy-polls briefly. */
#include "fs/mount/private.h"

#include <errno.h>
#include <linux/fuse.h>

static constexpr Time POLL_DURATION = 50;        /* microseconds */
static constexpr Time MAX_BATCH_DURATION = 1000; /* microseconds before yielding to the loop */
static constexpr unsigned MAX_POLL_MISSES = 8;
static constexpr uint32_t OPCODE_STATX = 52; /* missing from older headers */

/* Exponential backoff: each consecutive miss doubles `poll_skip_count`. Polling then costs little
 * with a slow reader, or with one that runs on the same core. */
static bool should_poll(Mount *mount)
{
    if (mount->poll_skip_count > 0) {
        mount->poll_skip_count--;
        return false;
    }
    return g_queue_is_empty(&mount->deferred_replies); /* leave the core to running jobs */
}

static int poll_for_request(Mount *mount)
{
    int size = fuse_session_receive_buf(mount->session, &mount->buffer);
    if (size != -EAGAIN || !should_poll(mount))
        return size;
    const Time deadline = g_get_monotonic_time() + POLL_DURATION;
    while (size == -EAGAIN && g_get_monotonic_time() < deadline)
        size = fuse_session_receive_buf(mount->session, &mount->buffer);

    mount->poll_miss_count = size == -EAGAIN ? MIN(mount->poll_miss_count + 1, MAX_POLL_MISSES) : 0;
    mount->poll_skip_count = (1U << mount->poll_miss_count) / 2;
    return size;
}

void receive_requests(void *data)
{
    Mount *mount = data;
    const Time deadline = g_get_monotonic_time() + MAX_BATCH_DURATION;
    int size = fuse_session_receive_buf(mount->session, &mount->buffer);
    while (size > 0) {
        /* libfuse 3.18 built without statx never replies to that request. It replies ENOSYS to an
         * unknown opcode, after which the kernel uses GETATTR. */
        struct fuse_in_header *header = mount->buffer.mem;
        if (header->opcode == OPCODE_STATX)
            header->opcode = 0;
        fuse_session_process_buf(mount->session, &mount->buffer);
        if (fuse_session_exited(mount->session))
            break;
        if (mount->is_initialized && mount->on_ready)
            ((Callback *)g_steal_pointer(&mount->on_ready))(mount->data);
        if (g_get_monotonic_time() >= deadline)
            return;
        size = poll_for_request(mount);
    }
    if (size != -EAGAIN && size != -EINTR) {
        loop_unwatch_fd(mount->loop, fuse_session_fd(mount->session));
        mount->on_unmounted(mount->data);
    }
}
