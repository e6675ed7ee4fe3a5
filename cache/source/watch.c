/* Adds and removes inotify watches. A directory counts as watched only if every directory and
 * symlink on its path is watched too. A change to the mount table invalidates the whole tree. */
#include "cache/base/file_io.h"
#include "cache/base/filesystem.h"
#include "cache/source/private.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

static constexpr guint64 MAX_FILE_WATCHES = 128 * 1024;
static constexpr uint32_t FILE_WATCH_MASK =
    WRITE_EVENTS | IN_ATTRIB | IN_MOVE_SELF | IN_ONESHOT | IN_DONT_FOLLOW | IN_MASK_ADD;

/* Returns half of the per-user limit; the rest is for directories and other programs. */
static guint get_file_watch_limit(void)
{
    guint64 user_limit = MAX_FILE_WATCHES * 2;
    const char *const limit_paths[] = {"/proc/sys/fs/inotify/max_user_watches",
                                       "/proc/sys/user/max_inotify_watches"};
    for (size_t i = 0; i < G_N_ELEMENTS(limit_paths); i++) {
        g_autofree char *text = nullptr;
        if (g_file_get_contents(limit_paths[i], &text, nullptr, nullptr))
            user_limit = MIN(user_limit, g_ascii_strtoull(text, nullptr, 10));
    }
    return (guint)(user_limit / 2);
}

static bool watch_project(SourceWatcher *watcher)
{
    g_autofree char *path = g_strdup(watcher->tree->options.rules->directory);
    for (char *end = path + strlen(path); end > path; end = strrchr(path, '/')) {
        *end = '\0';
        const int watch_id =
            inotify_add_watch(watcher->inotify_fd, path, IN_MOVE_SELF | IN_DELETE_SELF);
        if (watch_id < 0)
            return false;
        g_hash_table_add(watcher->project_watches, GINT_TO_POINTER(watch_id));
    }
    return filesystem_is_local(".");
}

SourceWatcher *watcher_new(SourceTree *tree)
{
    const int inotify_fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    if (inotify_fd < 0)
        return nullptr;
    SourceWatcher *watcher = g_new0(SourceWatcher, 1);
    watcher->tree = tree;
    watcher->inotify_fd = inotify_fd;
    watcher->mountinfo_fd = open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC);
    watcher->mountinfo_loop_fd = open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC);
    watcher->file_watch_limit = get_file_watch_limit();
    watcher->dirs = g_hash_table_new_full(nullptr, nullptr, nullptr, (GDestroyNotify)g_slist_free);
    watcher->files = g_hash_table_new(nullptr, nullptr);
    watcher->project_watches = g_hash_table_new(nullptr, nullptr);
    watcher->is_project_watched = watch_project(watcher);
    Loop *loop = tree->options.loop;
    const SourceTreeObserver *observer = &tree->options.observer;
    loop_watch_fd(loop, inotify_fd, EPOLLIN, observer->events_pending, observer->data);
    loop_watch_fd(loop, watcher->mountinfo_loop_fd, EPOLLPRI, observer->events_pending,
                  observer->data);
    return watcher;
}

void watcher_free(SourceWatcher *watcher)
{
    loop_unwatch_fd(watcher->tree->options.loop, watcher->inotify_fd);
    loop_unwatch_fd(watcher->tree->options.loop, watcher->mountinfo_loop_fd);
    close(watcher->inotify_fd);
    close(watcher->mountinfo_fd);
    close(watcher->mountinfo_loop_fd);
    g_hash_table_unref(watcher->dirs);
    g_hash_table_unref(watcher->files);
    g_hash_table_unref(watcher->project_watches);
    g_free(watcher);
}

static bool add_file_watch(SourceWatcher *watcher, SourceFile *file, const char *disk_path,
                           uint32_t extra_events)
{
    const int watch_id =
        inotify_add_watch(watcher->inotify_fd, disk_path, FILE_WATCH_MASK | extra_events);
    if (watch_id < 0)
        return false;
    const SourceFile *watched_file = g_hash_table_lookup(watcher->files, GINT_TO_POINTER(watch_id));
    if (!watched_file)
        g_hash_table_insert(watcher->files, GINT_TO_POINTER(watch_id), file);
    return !watched_file || watched_file == file;
}

bool watcher_add_file(SourceWatcher *watcher, SourceFile *file, const char *disk_path)
{
    return g_hash_table_size(watcher->files) < watcher->file_watch_limit &&
           add_file_watch(watcher, file, disk_path, 0);
}

bool watcher_add_opens(SourceWatcher *watcher, SourceFile *file)
{
    char disk_path[PATH_MAX];
    struct statx status;
    tree_get_disk_path(watcher->tree, file, disk_path);
    /* Opens first, so that this open is not reported. */
    scoped_fd const int fd = open(disk_path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    return fd >= 0 && add_file_watch(watcher, file, disk_path, IN_OPEN) &&
           detect_file_writers(fd) != WRITERS_PRESENT &&
           statx(fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS, &status) == 0 &&
           stamp_compute(&status) == file->stamp;
}

int inotify_watch_opens(int inotify_fd, const char *disk_path)
{
    return inotify_add_watch(inotify_fd, disk_path, FILE_WATCH_MASK | IN_OPEN);
}

bool watcher_has_watch(const SourceWatcher *watcher, const SourceFile *file, int watch_id)
{
    return g_hash_table_lookup(watcher->files, GINT_TO_POINTER(watch_id)) == file;
}

/* If the file already has a later watch, the check that came with it covers this open. Opening the
 * file again would trigger that watch, and so on without end. */
bool watcher_renew_opens(SourceWatcher *watcher, SourceFile *file)
{
    char disk_path[PATH_MAX];
    tree_get_disk_path(watcher->tree, file, disk_path);
    struct statx status;
    if (!stat_uncached(AT_FDCWD, disk_path, &status) || stamp_compute(&status) != file->stamp)
        return false;
    const int watch_id = inotify_add_watch(watcher->inotify_fd, disk_path, FILE_WATCH_MASK);
    if (watcher_has_watch(watcher, file, watch_id) || watcher_add_opens(watcher, file))
        return true;
    /* The file is hashed next, and that open must not use the watch up. */
    if (watcher_has_watch(watcher, file, watch_id)) {
        g_hash_table_remove(watcher->files, GINT_TO_POINTER(watch_id));
        inotify_rm_watch(watcher->inotify_fd, watch_id);
    }
    return false;
}

static GSList *steal_dirs(SourceWatcher *watcher, int watch_id)
{
    void *dirs = nullptr;
    g_hash_table_steal_extended(watcher->dirs, GINT_TO_POINTER(watch_id), nullptr, &dirs);
    return dirs;
}

/* Sets errno on failure. */
static bool add_dir_watch(SourceWatcher *watcher, SourceDirectory *dir, uint32_t events)
{
    const int watch_id = inotify_add_watch(watcher->inotify_fd, dir_get_disk_path(dir),
                                           events | IN_ONLYDIR | IN_MASK_ADD | IN_EXCL_UNLINK);
    if (watch_id < 0)
        return false;
    if (dir->state->watch_id == 0) {
        dir->state->watch_id = watch_id;
        g_hash_table_insert(watcher->dirs, GINT_TO_POINTER(watch_id),
                            g_slist_prepend(steal_dirs(watcher, watch_id), dir));
    }
    return true;
}

void watcher_remove_dir(SourceWatcher *watcher, SourceDirectory *dir)
{
    const int watch_id = dir->state->watch_id;
    if (watch_id == 0)
        return;
    dir->state->watch_id = 0;
    GSList *remaining_dirs = g_slist_remove(steal_dirs(watcher, watch_id), dir);
    if (remaining_dirs)
        g_hash_table_insert(watcher->dirs, GINT_TO_POINTER(watch_id), remaining_dirs);
    else if (!g_hash_table_contains(watcher->project_watches, GINT_TO_POINTER(watch_id)))
        inotify_rm_watch(watcher->inotify_fd, watch_id);
}

/* Returns whether the whole path from `link` to `target` is watched. */
static bool watch_link_target(SourceTree *tree, SourceDirectory *link, char *target)
{
    char path[PATH_MAX];
    if (access(link->path, F_OK) != 0 && errno == ELOOP)
        return false;
    for (size_t length = strlen(target); length > 1 && target[length - 1] == '/'; length--)
        target[length - 1] = '\0';
    if (strstr(target, "//"))
        return false;
    const size_t length = target[0] == '/' ? g_strlcpy(path, target, PATH_MAX)
                                           : dir_join_path(link->parent, target, path);
    if (length == 0)
        return false;
    SourceDirectory *target_dir = tree_get_dir(tree, path, length, true);
    tree_watch_dir(tree, target_dir, false);
    if (!g_slist_find(target_dir->state->symlinks, link))
        target_dir->state->symlinks = g_slist_prepend(target_dir->state->symlinks, link);
    return target_dir->state->is_watched;
}

static void resolve_watch(SourceTree *tree, SourceDirectory *dir)
{
    SourceDirectoryState *state = dir->state;
    state->watch_resolved = true;
    state->is_watched = state->reports_writes = false;
    state->availability_epoch = 0;
    if (dir->parent)
        tree_watch_dir(tree, dir->parent, false);
    state->is_excluded =
        tree_is_excluded(tree, dir->path) || (dir->parent && dir->parent->state->is_excluded);
    if (!tree->options.use_inotify || state->is_excluded) {
        state->is_watched = state->is_excluded && tree->watcher;
        return;
    }
    g_autofree char *target = dir->parent ? g_file_read_link(dir->path, nullptr) : nullptr;
    state->is_excluded = target && tree_is_link_into_mount(tree, dir->path);
    if (state->is_excluded || !tree->watcher || (dir->parent && !dir->parent->state->is_watched) ||
        (target && !watch_link_target(tree, dir, target)))
        return;
    if (add_dir_watch(tree->watcher, dir, NAME_EVENTS))
        state->is_watched = filesystem_is_local(dir_get_disk_path(dir));
    else
        state->is_watched = errno == ENOENT || errno == ENOTDIR;
}

void tree_watch_dir(SourceTree *tree, SourceDirectory *dir, bool report_writes)
{
    SourceDirectoryState *state = dir->state;
    if (!state->watch_resolved)
        resolve_watch(tree, dir);
    if (report_writes && state->watch_id != 0 && !state->reports_writes) {
        state->reports_writes = true;
        add_dir_watch(tree->watcher, dir, WRITE_EVENTS);
    }
}

void tree_watch_pattern(SourceTree *tree, const Pattern *pattern)
{
    if (tree->watcher && !pattern_is_url(pattern))
        tree_watch_dir(tree, tree_get_pattern_root(tree, pattern), true);
}

void tree_watch_link(SourceTree *tree, const char *path)
{
    tree_watch_dir(tree, tree_get_dir(tree, path, strlen(path), true)->parent, false);
}

bool tree_have_links_changed(const SourceTree *tree)
{
    return tree->have_links_changed;
}

bool tree_is_project_watched(const SourceTree *tree)
{
    return tree->watcher && tree->watcher->is_project_watched;
}
