/* Scoped locking. GMutex is not used, because ThreadSanitizer cannot observe it. */
#pragma once

#include <pthread.h>

static inline void unlock_scoped_mutex(pthread_mutex_t *const *mutex)
{
    pthread_mutex_unlock(*mutex);
}

/* Holds `mutex` until the end of the enclosing block. */
#define LOCK_SCOPE(mutex)                                                                          \
    [[gnu::cleanup(unlock_scoped_mutex), maybe_unused]] pthread_mutex_t *const scoped_mutex =      \
        (mutex);                                                                                   \
    pthread_mutex_lock(scoped_mutex)
