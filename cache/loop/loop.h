/* The event loop, with timers and thread pools. Only loop_post and loop_offload may be called from
 * other threads than the loop's. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* A duration, or a time since the Unix epoch, in microseconds. */
typedef int64_t Time;
constexpr Time SECOND = G_USEC_PER_SEC;

typedef struct Clock Clock;
struct Clock {
    Time (*get_wall_time)(const Clock *clock);
    Time (*get_monotonic_time)(const Clock *clock); /* nullptr selects the system clock */
};

typedef struct Loop Loop;
typedef void Callback(void *data);

/* `clock` must outlive the loop; nullptr selects the system clock. */
Loop *loop_new(const Clock *clock);

/* Waits for all offloaded work, and runs the callbacks that are still posted. */
void loop_free(Loop *loop);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Loop, loop_free)

Time loop_get_time(const Loop *loop);

/* For measuring durations: it has an arbitrary origin and never decreases. */
Time loop_get_monotonic_time(const Loop *loop);

/* Runs due timers and the callbacks of ready descriptors. With `may_block`, waits for one first. */
void loop_iterate(Loop *loop, bool may_block);

/* `events` are epoll's, level-triggered. Watching a descriptor again replaces its watch. */
void loop_watch_fd(Loop *loop, int fd, uint32_t events, Callback *on_ready, void *data);
void loop_unwatch_fd(Loop *loop, int fd);

/* Embedded in its owner. Initialize the first two fields, and zero the others. */
typedef struct {
    Callback *callback;
    void *data;
    Time deadline;
    GSequenceIter *position; /* nullptr unless set */
} Timer;

void timer_set(Loop *loop, Timer *timer, Time deadline);

/* Like timer_set, but keeps an earlier deadline. */
void timer_set_earliest(Loop *loop, Timer *timer, Time deadline);
void timer_cancel(Timer *timer);

/* Queues `callback` for the loop's thread, in FIFO order. */
void loop_post(Loop *loop, Callback *callback, void *data);

typedef enum {
    POOL_BOUNDED,   /* hashing and copying; a bounded number of threads */
    POOL_BLOCKING,  /* may block for hours; an unbounded number of threads, so it never queues */
    POOL_AUXILIARY, /* takes work off the loop; one thread for each other processor */
    POOL_KIND_COUNT
} PoolKind;

/* Calls `work` on a pool thread with all signals blocked, then posts `on_done` unless nullptr. */
void loop_offload(Loop *loop, PoolKind kind, Callback *work, Callback *on_done, void *data);
