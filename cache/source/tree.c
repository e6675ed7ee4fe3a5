/* The lifetime of a source tree, and its inotify barrier: the kernel queues an event before the
 * writer's system call returns, so draining the queue observes every completed change. */
#include "cache/base/collections.h"
#include "cache/source/private.h"
#include "rules/pattern/path.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

static constexpr size_t EVENT_BUFFER_SIZE = 64 * 1024;

static void dir_free(void *data)
{
    SourceDirectory *dir = data;
    g_clear_pointer(&dir->files, g_hash_table_unref);
    g_clear_pointer(&dir->state->scans, g_ptr_array_unref);
    g_slist_free(dir->state->symlinks);
    g_free(dir->state->unavailable_reason);
    g_free(dir->state);
    g_free(dir->path);
    g_free(dir);
}

SourceTree *tree_new(const SourceTreeOptions *options)
{
    SourceTree *tree = g_new0(SourceTree, 1);
    const char *base = options->rules->directory;
    tree->options = *options;
    tree->epoch = 1;
    tree->dirs = g_hash_table_new_full(g_str_hash, g_str_equal, nullptr, dir_free);
    tree->arena = g_ptr_array_new_with_free_func(g_free);
    tree->store_path = path_canonicalize(store_get_directory(options->store), base);
    if (options->mount_point)
        tree->mount_path = path_canonicalize(options->mount_point, base);
    tree->error_messages = g_hash_table_new_full(nullptr, nullptr, nullptr, g_free);
    tree->scans = g_ptr_array_new_with_free_func((GDestroyNotify)scan_free);
    tree->polled_dirs = g_ptr_array_new();
    tree->rescan_dirs = g_ptr_array_new();
    tree->cached_dirs = g_ptr_array_new();
    tree->name_pool = g_string_chunk_new(ARENA_BLOCK_SIZE);
    tree->user = geteuid();
    tree->write_activity = string_map_new(g_free);
    mounts_load(tree);
    if (options->use_inotify)
        tree->watcher = watcher_new(tree);
    return tree;
}

void tree_free(SourceTree *tree)
{
    stat_prefetch_cancel(tree);
    hash_batches_detach(tree);
    g_clear_pointer(&tree->watcher, watcher_free);
    scans_clear_name_cache(tree);
    g_string_chunk_free(tree->name_pool);
    g_ptr_array_unref(tree->cached_dirs);
    g_ptr_array_unref(tree->rescan_dirs);
    g_ptr_array_unref(tree->polled_dirs);
    g_ptr_array_unref(tree->scans);
    g_hash_table_unref(tree->error_messages);
    g_hash_table_unref(tree->write_activity);
    g_hash_table_unref(tree->mount_records);
    g_array_unref(tree->known_mounts);
    g_hash_table_unref(tree->dirs);
    g_ptr_array_unref(tree->arena);
    g_free(tree->store_path);
    g_free(tree->mount_path);
    g_free(tree);
}

static void invalidate_file(SourceFile *file, void *tree)
{
    tree_invalidate_file(tree, file);
}

/* For a `dir` whose path now resolves to another directory, or to none. */
static void invalidate_dir(SourceTree *tree, SourceDirectory *dir)
{
    if (!dir->state->watch_resolved)
        return;
    dir->state->watch_resolved = false;
    watcher_remove_dir(tree->watcher, dir);
    dir_for_each_file(dir, invalidate_file, tree);
    scans_queue_rescan(tree, dir);
    if (dir->state->listed_file)
        tree_invalidate_file(tree, dir->state->listed_file);
    for (SourceDirectory *child = dir->first_child; child; child = child->next_sibling)
        invalidate_dir(tree, child);
    for (const GSList *symlink = dir->state->symlinks; symlink; symlink = symlink->next)
        invalidate_dir(tree, symlink->data);
}

static void on_file_event(SourceTree *tree, SourceFile *file, uint32_t mask)
{
    if (!file || (file->growing && (mask & WRITE_EVENTS)))
        return;
    if ((mask & IN_OPEN) && (!file->stat_valid || !file->hashed || file->unwatched ||
                             watcher_renew_opens(tree->watcher, file)))
        return;
    /* A write through mmap may leave the stamp unchanged. */
    file->needs_rehash |= (mask & (WRITE_EVENTS | IN_OPEN)) != 0;
    tree_invalidate_file(tree, file);
}

static void on_name_event(SourceWatcher *watcher, SourceDirectory *dir,
                          const struct inotify_event *event)
{
    SourceTree *tree = watcher->tree;
    char path[PATH_MAX];
    const size_t length = dir_join_path(dir, event->name, path);
    if (length == 0)
        return;
    if (dir->state->reports_writes)
        tree_record_write_event(tree, path, event->mask);
    on_file_event(tree, dir_find_file(dir, event->name), event->mask);
    if (event->mask & NAME_EVENTS) {
        SourceDirectory *child = tree_get_dir(tree, path, length, false);
        if (child) {
            invalidate_dir(tree, child);
            tree->have_links_changed |= !(event->mask & IN_ISDIR);
        }
        if (dir->state->listed_file)
            tree_invalidate_file(tree, dir->state->listed_file);
    }
    if (strip_compression_suffix(path) != COMPRESSION_NONE)
        on_file_event(tree, tree_get_file(tree, path, false), event->mask);
    if (event->mask & CREATE_EVENTS)
        scans_match_entry(dir, event->name);
}

static void on_event(SourceWatcher *watcher, const struct inotify_event *event)
{
    const void *watch_id = GINT_TO_POINTER(event->wd);
    void *file = nullptr;
    if ((event->mask & (IN_Q_OVERFLOW | IN_UNMOUNT)) ||
        ((event->mask & (IN_MOVE_SELF | IN_DELETE_SELF)) &&
         g_hash_table_contains(watcher->project_watches, watch_id)))
        watcher->tree->needs_reset = true;
    else if (g_hash_table_steal_extended(watcher->files, watch_id, nullptr, &file))
        on_file_event(watcher->tree, file, event->mask);
    /* Iterates over a copy, because an event may remove the watch. */
    g_autoptr(GSList) dirs = g_slist_copy(g_hash_table_lookup(watcher->dirs, watch_id));
    for (const GSList *dir = dirs; dir; dir = dir->next) {
        if (event->len > 0)
            on_name_event(watcher, dir->data, event);
        else
            invalidate_dir(watcher->tree, dir->data);
    }
}

static void drain_inotify(SourceWatcher *watcher)
{
    struct pollfd poll_fds[] = {{.fd = watcher->inotify_fd, .events = POLLIN},
                                {.fd = watcher->mountinfo_fd, .events = POLLPRI}};
    if (poll(poll_fds, G_N_ELEMENTS(poll_fds), 0) == 0)
        return;
    /* Reads only the events queued so far, so that a busy writer cannot starve the loop. */
    int queued_bytes = 0;
    if (poll_fds[1].revents != 0 || ioctl(watcher->inotify_fd, FIONREAD, &queued_bytes) != 0)
        watcher->tree->needs_reset = true;
    alignas(struct inotify_event) char buffer[EVENT_BUFFER_SIZE];
    while (queued_bytes > 0 && !watcher->tree->needs_reset) {
        const ssize_t size = read(watcher->inotify_fd, buffer, sizeof buffer);
        if (size <= 0)
            watcher->tree->needs_reset = true;
        for (ssize_t offset = 0; offset < size;) {
            const struct inotify_event *event = (const struct inotify_event *)(buffer + offset);
            on_event(watcher, event);
            offset += (ssize_t)(sizeof *event + event->len);
        }
        queued_bytes -= (int)size;
    }
}

bool tree_drain_events(SourceTree *tree)
{
    scans_clear_name_cache(tree);
    if (tree->watcher)
        drain_inotify(tree->watcher);
    scans_run_rescans(tree);
    scans_clear_name_cache(tree);
    return !tree->needs_reset;
}

RequestEpoch tree_advance_epoch(SourceTree *tree)
{
    /* Replacing the tree is simpler than comparing epochs that wrap around. */
    if (tree->epoch > G_MAXINT32)
        tree->needs_reset = true;
    return ++tree->epoch;
}
