/* A GQueue of callbacks that wait for the outcome of one operation. */
#pragma once

#include <glib.h>

typedef struct {
    void (*callback)(const GError *error, void *data);
    void *data;
} OutcomeWaiter;

static inline void waiters_add(GQueue *waiters, OutcomeWaiter waiter)
{
    g_queue_push_tail(waiters, g_memdup2(&waiter, sizeof waiter));
}

/* Calls and removes each waiter in order. Those that the callbacks add remain in `waiters`. */
static inline void waiters_notify(GQueue *waiters, const GError *error)
{
    GQueue current = *waiters;
    g_queue_init(waiters);
    for (OutcomeWaiter *waiter; (waiter = g_queue_pop_head(&current)); g_free(waiter))
        waiter->callback(error, waiter->data);
}
