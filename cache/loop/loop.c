#include "cache/loop/loop.h"

#include "cache/loop/thread_pool.h"

#include <errno.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

static constexpr int MAX_EVENTS = 16;
/* Timers follow the wall clock, which may be adjusted during epoll_wait. */
static constexpr int MAX_TIMEOUT_MS = 60 * 1000;

typedef struct {
    Callback *callback;
    void *data;
} LoopClosure;

struct Loop {
    const Clock *clock;
    int epoll_fd, wakeup_fd;
    GArray *watches; /* LoopClosure, indexed by descriptor */
    GSequence *timers;
    ThreadPool *pools[POOL_KIND_COUNT];
    pthread_mutex_t mutex; /* guards `posted` */
    GArray *posted;        /* LoopClosure */
};

static GArray *closure_array_new(void)
{
    return g_array_new(false, true, sizeof(LoopClosure));
}

static guint run_posted_closures(Loop *loop)
{
    eventfd_t count = 0;
    eventfd_read(loop->wakeup_fd, &count);
    pthread_mutex_lock(&loop->mutex);
    g_autoptr(GArray) closures = loop->posted;
    loop->posted = closure_array_new();
    pthread_mutex_unlock(&loop->mutex);
    for (guint i = 0; i < closures->len; i++) {
        const LoopClosure *closure = &g_array_index(closures, LoopClosure, i);
        closure->callback(closure->data);
    }
    return closures->len;
}

static void on_wakeup(void *data)
{
    run_posted_closures(data);
}

Loop *loop_new(const Clock *clock)
{
    Loop *loop = g_new0(Loop, 1);
    loop->clock = clock;
    loop->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    loop->wakeup_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (loop->epoll_fd < 0 || loop->wakeup_fd < 0)
        g_error("cannot create an event loop: %s", g_strerror(errno));
    loop->watches = closure_array_new();
    loop->posted = closure_array_new();
    loop->timers = g_sequence_new(nullptr);
    pthread_mutex_init(&loop->mutex, nullptr);
    loop->pools[POOL_BOUNDED] = thread_pool_new(loop, MAX(4, g_get_num_processors()));
    loop->pools[POOL_BLOCKING] = thread_pool_new(loop, G_MAXUINT);
    loop->pools[POOL_AUXILIARY] = thread_pool_new(loop, MAX(2, g_get_num_processors()) - 1);
    loop_watch_fd(loop, loop->wakeup_fd, EPOLLIN, on_wakeup, loop);
    return loop;
}

void loop_free(Loop *loop)
{
    do {
        for (PoolKind kind = 0; kind < POOL_KIND_COUNT; kind++)
            thread_pool_wait_idle(loop->pools[kind]);
    } while (run_posted_closures(loop) > 0);
    for (PoolKind kind = 0; kind < POOL_KIND_COUNT; kind++)
        thread_pool_free(loop->pools[kind]);
    close(loop->epoll_fd);
    close(loop->wakeup_fd);
    g_array_unref(loop->watches);
    g_array_unref(loop->posted);
    g_sequence_free(loop->timers);
    pthread_mutex_destroy(&loop->mutex);
    g_free(loop);
}

Time loop_get_time(const Loop *loop)
{
    return loop->clock ? loop->clock->get_wall_time(loop->clock) : g_get_real_time();
}

Time loop_get_monotonic_time(const Loop *loop)
{
    const Clock *clock = loop->clock;
    return clock && clock->get_monotonic_time ? clock->get_monotonic_time(clock)
                                              : g_get_monotonic_time();
}

static Timer *get_next_timer(const Loop *loop)
{
    GSequenceIter *first = g_sequence_get_begin_iter(loop->timers);
    return g_sequence_iter_is_end(first) ? nullptr : g_sequence_get(first);
}

static int get_timeout_ms(const Loop *loop)
{
    const Timer *timer = get_next_timer(loop);
    if (!timer)
        return -1;
    const Time timeout_ms = (timer->deadline - loop_get_time(loop) + 999) / 1000;
    return (int)CLAMP(timeout_ms, 0, MAX_TIMEOUT_MS);
}

/* Bounded, so that a timer that rearms itself cannot starve the descriptors. */
static void fire_timers(Loop *loop)
{
    const Time now = loop_get_time(loop);
    for (int remaining = g_sequence_get_length(loop->timers); remaining > 0; remaining--) {
        Timer *timer = get_next_timer(loop);
        if (!timer || timer->deadline > now)
            return;
        timer_cancel(timer);
        timer->callback(timer->data);
    }
}

void loop_iterate(Loop *loop, bool may_block)
{
    struct epoll_event events[MAX_EVENTS];
    const int count =
        epoll_wait(loop->epoll_fd, events, MAX_EVENTS, may_block ? get_timeout_ms(loop) : 0);
    /* Timers run first, so that no request is answered from expired state. */
    fire_timers(loop);
    for (int i = 0; i < count; i++) {
        const LoopClosure watch = g_array_index(loop->watches, LoopClosure, events[i].data.fd);
        if (watch.callback)
            watch.callback(watch.data);
    }
}

void loop_watch_fd(Loop *loop, int fd, uint32_t events, Callback *on_ready, void *data)
{
    if ((guint)fd >= loop->watches->len)
        g_array_set_size(loop->watches, fd + 1);
    LoopClosure *watch = &g_array_index(loop->watches, LoopClosure, fd);
    struct epoll_event event = {.events = events, .data.fd = fd};
    if (epoll_ctl(loop->epoll_fd, watch->callback ? EPOLL_CTL_MOD : EPOLL_CTL_ADD, fd, &event) != 0)
        g_warning("cannot wait on descriptor %d: %s", fd, g_strerror(errno));
    *watch = (LoopClosure){on_ready, data};
}

void loop_unwatch_fd(Loop *loop, int fd)
{
    epoll_ctl(loop->epoll_fd, EPOLL_CTL_DEL, fd, nullptr);
    if ((guint)fd < loop->watches->len)
        g_array_index(loop->watches, LoopClosure, fd) = (LoopClosure){};
}

static int compare_timers(const void *left, const void *right, void *)
{
    const Time left_deadline = ((const Timer *)left)->deadline;
    const Time right_deadline = ((const Timer *)right)->deadline;
    return (left_deadline > right_deadline) - (left_deadline < right_deadline);
}

void timer_set(Loop *loop, Timer *timer, Time deadline)
{
    timer_cancel(timer);
    timer->deadline = deadline;
    timer->position = g_sequence_insert_sorted(loop->timers, timer, compare_timers, nullptr);
}

void timer_set_earliest(Loop *loop, Timer *timer, Time deadline)
{
    if (!timer->position || deadline < timer->deadline)
        timer_set(loop, timer, deadline);
}

void timer_cancel(Timer *timer)
{
    g_clear_pointer(&timer->position, g_sequence_remove);
}

void loop_post(Loop *loop, Callback *callback, void *data)
{
    const LoopClosure posted = {callback, data};
    pthread_mutex_lock(&loop->mutex);
    g_array_append_val(loop->posted, posted);
    const bool was_empty = loop->posted->len == 1;
    pthread_mutex_unlock(&loop->mutex);
    if (was_empty)
        eventfd_write(loop->wakeup_fd, 1);
}

void loop_offload(Loop *loop, PoolKind kind, Callback *work, Callback *on_done, void *data)
{
    thread_pool_submit(loop->pools[kind], work, on_done, data);
}
