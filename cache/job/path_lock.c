#include "cache/base/mutex.h"
#include "cache/job/private.h"

#include <unistd.h>

typedef struct {
    Digest digest;
    bool is_exclusive, was_shared, has_writer, is_temporary;
    FileSnapshot snapshot; /* if `is_temporary` */
    unsigned holder_count;
} LockState;

struct PathLockTable {
    pthread_mutex_t mutex; /* guards the fields below */
    pthread_cond_t state_changed;
    GHashTable *states; /* LockState, by path */
    GHashTable *input_mutators;
    GHashTable *temporary_directories;
};

PathLockTable *path_lock_table_new(void)
{
    PathLockTable *table = g_new0(PathLockTable, 1);
    pthread_mutex_init(&table->mutex, nullptr);
    pthread_cond_init(&table->state_changed, nullptr);
    table->states = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    table->input_mutators = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, nullptr);
    table->temporary_directories = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    return table;
}

void path_lock_table_free(PathLockTable *table)
{
    g_hash_table_unref(table->temporary_directories);
    g_hash_table_unref(table->input_mutators);
    g_hash_table_unref(table->states);
    pthread_cond_destroy(&table->state_changed);
    pthread_mutex_destroy(&table->mutex);
    g_free(table);
}

static LockState *get_lock_state(const PathLockTable *table, const char *path)
{
    return g_hash_table_lookup(table->states, path);
}

static bool are_locks_available(const PathLockTable *table, const GArray *locks)
{
    for (guint i = 0; i < locks->len; i++) {
        const PathLock *lock = &g_array_index(locks, PathLock, i);
        const LockState *state = get_lock_state(table, lock->path);
        if (state && (lock->is_exclusive || state->is_exclusive ||
                      !digest_equal(lock->digest, state->digest)))
            return false;
    }
    return true;
}

bool path_locks_acquire(PathLockTable *table, const GArray *locks, const atomic_bool *is_cancelled)
{
    LOCK_SCOPE(&table->mutex);
    bool can_acquire = false;
    while (!(can_acquire = are_locks_available(table, locks)) && !*is_cancelled)
        pthread_cond_wait(&table->state_changed, &table->mutex);
    for (guint i = 0; can_acquire && i < locks->len; i++) {
        const PathLock *lock = &g_array_index(locks, PathLock, i);
        LockState *state = get_lock_state(table, lock->path);
        if (!state) {
            state = g_memdup2(&(LockState){lock->digest, .is_exclusive = lock->is_exclusive},
                              sizeof *state);
            g_hash_table_insert(table->states, g_strdup(lock->path), state);
        }
        state->was_shared |= ++state->holder_count > 1;
    }
    return can_acquire;
}

static int compare_paths_descending(const void *left, const void *right)
{
    return strcmp(right, left);
}

static void remove_temporary_directories(PathLockTable *table)
{
    g_autoptr(GList) paths =
        g_list_sort(g_hash_table_get_keys(table->temporary_directories), compare_paths_descending);
    for (const GList *path = paths; path; path = path->next)
        rmdir(path->data);
    g_hash_table_remove_all(table->temporary_directories);
}

void path_locks_release(PathLockTable *table, const GArray *locks)
{
    LOCK_SCOPE(&table->mutex);
    for (guint i = 0; i < locks->len; i++) {
        const char *path = g_array_index(locks, PathLock, i).path;
        LockState *state = get_lock_state(table, path);
        if (--state->holder_count > 0)
            continue;
        if (state->is_temporary &&
            detect_file_change(&state->snapshot, path, &state->digest) == FILE_UNCHANGED)
            unlink(path);
        g_hash_table_remove(table->states, path);
    }
    if (g_hash_table_size(table->states) == 0)
        remove_temporary_directories(table);
    pthread_cond_broadcast(&table->state_changed);
}

void path_locks_wake_waiters(PathLockTable *table)
{
    LOCK_SCOPE(&table->mutex);
    pthread_cond_broadcast(&table->state_changed);
}

void path_lock_begin_write(PathLockTable *table, const char *path)
{
    LOCK_SCOPE(&table->mutex);
    LockState *state = get_lock_state(table, path);
    while (state->has_writer)
        pthread_cond_wait(&table->state_changed, &table->mutex);
    state->has_writer = true;
}

void path_lock_end_write(PathLockTable *table, const char *path)
{
    LOCK_SCOPE(&table->mutex);
    get_lock_state(table, path)->has_writer = false;
    pthread_cond_broadcast(&table->state_changed);
}

bool path_lock_was_shared(PathLockTable *table, const char *path)
{
    LOCK_SCOPE(&table->mutex);
    return get_lock_state(table, path)->was_shared;
}

void path_lock_set_temporary(PathLockTable *table, const char *path, const FileSnapshot *snapshot)
{
    LOCK_SCOPE(&table->mutex);
    LockState *state = get_lock_state(table, path);
    state->is_temporary = true;
    state->snapshot = *snapshot;
}

void path_locks_add_temporary_directory(PathLockTable *table, const char *path)
{
    LOCK_SCOPE(&table->mutex);
    g_hash_table_add(table->temporary_directories, g_strdup(path));
}

void path_locks_add_input_mutator(PathLockTable *table, uint64_t command_hash)
{
    LOCK_SCOPE(&table->mutex);
    g_hash_table_add(table->input_mutators, g_memdup2(&command_hash, sizeof command_hash));
}

bool path_locks_is_input_mutator(PathLockTable *table, uint64_t command_hash)
{
    LOCK_SCOPE(&table->mutex);
    return g_hash_table_contains(table->input_mutators, &command_hash);
}
