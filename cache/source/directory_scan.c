/* Finds the paths that match a pattern, initially and as directories change. */
#include "cache/base/collections.h"
#include "cache/base/file_io.h"
#include "cache/source/private.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

struct DirectoryScan {
    SourceTree *tree;
    const Pattern *pattern;
    SourceFileVisitor *on_match;
    void *data;
    const SourceDirectory *failed_dir;
    char *error_message;
};

void scan_free(DirectoryScan *scan)
{
    g_free(scan->error_message);
    g_free(scan);
}

const char *scan_get_error(const DirectoryScan *scan)
{
    return scan->error_message;
}

void scans_clear_name_cache(SourceTree *tree)
{
    if (tree->cached_dirs->len == 0)
        return;
    for (guint i = 0; i < tree->cached_dirs->len; i++)
        g_clear_pointer(&((SourceDirectory *)tree->cached_dirs->pdata[i])->state->names,
                        g_ptr_array_unref);
    g_ptr_array_set_size(tree->cached_dirs, 0);
    g_string_chunk_clear(tree->name_pool);
}

static Stamp read_dir_stamp(const SourceDirectory *dir, bool *is_racy)
{
    struct statx status;
    if (dir->state->is_excluded || !stat_uncached(AT_FDCWD, dir_get_disk_path(dir), &status))
        return STAMP_NONE;
    *is_racy = stamp_is_racy(&status);
    return stamp_compute(&status);
}

/* Returns a new error message, or nullptr. A directory that does not exist is empty. */
static char *read_names(SourceTree *tree, SourceDirectory *dir, GPtrArray *names)
{
    g_ptr_array_add(tree->cached_dirs, dir);
    if (dir->state->is_excluded)
        return nullptr;
    g_autoptr(DIR) stream = opendir(dir_get_disk_path(dir));
    if (stream || errno == ENOENT || errno == ENOTDIR || errno == ELOOP)
        errno = 0;
    for (const char *name = nullptr; (name = read_entry_name(stream)); errno = 0)
        if (strcmp(name, "lost+found") != 0)
            g_ptr_array_add(names, g_string_chunk_insert(tree->name_pool, name));
    const char *reason = errno != 0 ? g_strerror(errno) : tree_check_available(tree, dir);
    g_ptr_array_sort(names, compare_string_pointers);
    return reason ? g_strdup_printf("cannot list %s: %s", dir_get_disk_path(dir), reason) : nullptr;
}

/* Returns the sorted entry names of `dir`, or nullptr with a new `error_message`. */
static const GPtrArray *get_dir_names(SourceTree *tree, SourceDirectory *dir, bool is_rescan,
                                      char **error_message)
{
    SourceDirectoryState *state = dir->state;
    if (state->names)
        return state->names;
    tree_watch_dir(tree, dir, true);
    /* A new scan keeps the old stamp, or earlier scans would miss a change. */
    if (is_rescan || state->list_epoch == 0) {
        state->list_epoch = tree->epoch;
        state->is_racy = false;
        state->stamp = read_dir_stamp(dir, &state->is_racy);
    }
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    *error_message = read_names(tree, dir, names);
    if (*error_message) {
        state->is_racy = true;
        return nullptr;
    }
    state->names = g_steal_pointer(&names);
    return state->names;
}

/* Returns the file at `path` if the pattern of `scan` matches it, or nullptr. */
static SourceFile *report_if_matching(const DirectoryScan *scan, const char *path)
{
    Binding binding;
    if (strlen(path) >= PATH_MAX || !pattern_match(scan->pattern, path, &binding))
        return nullptr;
    SourceFile *file = tree_get_file(scan->tree, path, true);
    if (!file->present)
        tree_invalidate_file(scan->tree, file);
    scan->on_match(file, scan->data);
    return file;
}

static bool match_path(const char *path, void *scan)
{
    report_if_matching(scan, path);
    return true;
}

static void attach_scan(DirectoryScan *scan, SourceDirectory *dir);

static void match_entry(DirectoryScan *scan, const SourceDirectory *dir, const char *name)
{
    char path[PATH_MAX];
    const size_t length = dir_join_path(dir, name, path);
    if (length == 0)
        return;
    char uncompressed_path[PATH_MAX];
    const bool is_compressed =
        tree_find_uncompressed_name(scan->tree, scan->pattern, path, uncompressed_path);
    SourceFile *file = report_if_matching(scan, is_compressed ? uncompressed_path : path);
    if (file && !is_compressed)
        file->was_listed = true;
    if (pattern_match_directory(scan->pattern, path, nullptr))
        attach_scan(scan, tree_get_dir(scan->tree, path, length, true));
}

static guint find_lower_bound(const GPtrArray *names, const char *name)
{
    guint low = 0;
    for (guint high = names->len; low < high;) {
        const guint middle = low + (high - low) / 2;
        if (strcmp(names->pdata[middle], name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void scan_dir(DirectoryScan *scan, SourceDirectory *dir, bool is_rescan)
{
    SourceTree *tree = scan->tree;
    g_autofree char *error_message = nullptr;
    const GPtrArray *names = get_dir_names(tree, dir, is_rescan, &error_message);
    if (!names && !scan->failed_dir) {
        scan->error_message = g_steal_pointer(&error_message);
        scan->failed_dir = dir;
        tree->needs_reset |= is_rescan;
    } else if (names && scan->failed_dir == dir) {
        tree->needs_reset = true;
    }
    if ((!names || !dir->state->is_watched) && !dir->state->is_polled) {
        dir->state->is_polled = true;
        g_ptr_array_add(tree->polled_dirs, dir);
        if (tree->polled_dirs->len == 1)
            tree->options.observer.polling_started(tree->options.observer.data);
    }
    if (!names)
        return;
    const char *prefix = pattern_get_prefix(scan->pattern);
    const char *name_prefix = strlen(prefix) > dir->path_length ? prefix + dir->path_length : "";
    name_prefix += *name_prefix == '/';
    for (guint i = find_lower_bound(names, name_prefix);
         i < names->len && g_str_has_prefix(names->pdata[i], name_prefix); i++)
        match_entry(scan, dir, names->pdata[i]);
}

static void attach_scan(DirectoryScan *scan, SourceDirectory *dir)
{
    SourceDirectoryState *state = dir->state;
    if (!state->scans)
        state->scans = g_ptr_array_new();
    if (g_ptr_array_find(state->scans, scan, nullptr))
        return;
    g_ptr_array_add(state->scans, scan);
    scan_dir(scan, dir, false);
}

/* An automounter removes the mount point, so that no listing leads to its directories. */
static void attach_unmounted_dirs(DirectoryScan *scan)
{
    g_autoptr(GPtrArray) dirs = tree_list_mounted_dirs(scan->tree);
    const SourceDirectory *root = tree_get_pattern_root(scan->tree, scan->pattern);
    for (guint i = 0; i < dirs->len; i++) {
        SourceDirectory *dir = dirs->pdata[i];
        while (dir && !pattern_match_directory(scan->pattern, dir->path, nullptr))
            dir = dir->parent;
        if (!dir || dir->path_length <= root->path_length)
            continue;
        tree_watch_dir(scan->tree, dir, false);
        if (tree_check_available(scan->tree, dir))
            attach_scan(scan, dir);
    }
}

DirectoryScan *tree_scan_pattern(SourceTree *tree, const Pattern *pattern,
                                 SourceFileVisitor *on_match, void *data)
{
    DirectoryScan *scan = g_new(DirectoryScan, 1);
    *scan = (DirectoryScan){.tree = tree, .pattern = pattern, .on_match = on_match, .data = data};
    g_ptr_array_add(tree->scans, scan);
    if (pattern_is_url(pattern)) {
        remote_for_each_url(tree->options.remote, pattern_get_prefix(pattern), match_path, scan);
        return scan;
    }
    attach_scan(scan, tree_get_pattern_root(tree, pattern));
    attach_unmounted_dirs(scan);
    g_auto(GStrv) claimed_sources = source_aliases_list_paths(tree->options.aliases);
    for (char **path = claimed_sources; *path; path++)
        match_path(*path, scan);
    return scan;
}

void tree_invalidate_url(SourceTree *tree, const char *url)
{
    SourceFile *file = tree_get_file(tree, url, false);
    if (file)
        tree_invalidate_file(tree, file);
    for (guint i = 0; i < tree->scans->len; i++)
        match_path(url, tree->scans->pdata[i]);
}

void scans_match_entry(const SourceDirectory *dir, const char *name)
{
    for (guint i = 0; dir->state->scans && i < dir->state->scans->len; i++)
        match_entry(dir->state->scans->pdata[i], dir, name);
}

void scans_queue_rescan(SourceTree *tree, SourceDirectory *dir)
{
    if (dir->state->scans && !dir->state->needs_rescan) {
        dir->state->needs_rescan = true;
        g_ptr_array_add(tree->rescan_dirs, dir);
    }
}

void scans_run_rescans(SourceTree *tree)
{
    for (GPtrArray *dirs = tree->rescan_dirs; dirs->len > 0;) {
        SourceDirectory *dir = g_ptr_array_steal_index(dirs, dirs->len - 1);
        dir->state->needs_rescan = false;
        g_clear_pointer(&dir->state->names, g_ptr_array_unref);
        for (guint i = 0; i < dir->state->scans->len; i++)
            scan_dir(dir->state->scans->pdata[i], dir, true);
    }
}

bool tree_is_polling(const SourceTree *tree)
{
    return tree->polled_dirs->len > 0;
}

void tree_revalidate_listings(SourceTree *tree, RequestEpoch min_epoch)
{
    for (guint i = 0; tree->listing_epoch < min_epoch && i < tree->polled_dirs->len; i++) {
        SourceDirectory *dir = tree->polled_dirs->pdata[i];
        bool is_racy = false;
        if (dir->state->list_epoch < min_epoch &&
            (dir->state->is_racy || read_dir_stamp(dir, &is_racy) != dir->state->stamp))
            scans_queue_rescan(tree, dir);
    }
    tree->listing_epoch = MAX(tree->listing_epoch, min_epoch);
    scans_run_rescans(tree);
}

/* Marks `directory` unreadable if an entry of its `dir` is missing because it is not mounted. */
static void check_removed_mount_points(SourceTree *tree, SourceFile *directory,
                                       const SourceDirectory *dir)
{
    g_autoptr(GPtrArray) dirs = tree_list_mounted_dirs(tree);
    for (guint i = 0; i < dirs->len; i++) {
        SourceDirectory *child = dirs->pdata[i];
        while (child && child->parent != dir)
            child = child->parent;
        struct statx status;
        const char *reason = child && stat_nofollow(child->path, &status) == ENOENT
                                 ? tree_check_available(tree, child)
                                 : nullptr;
        if (reason)
            tree_set_error(tree, directory,
                           g_strdup_printf("cannot list %s: %s", child->path, reason));
    }
}

void tree_list_directory(SourceTree *tree, SourceFile *directory, SourceFileVisitor *visit,
                         void *data)
{
    char path[PATH_MAX];
    const size_t length = file_get_path(directory, path);
    SourceDirectory *dir = tree_get_dir(tree, path, length, true);
    dir->state->listed_file = directory;
    tree_watch_dir(tree, dir, true);
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    char *error_message = read_names(tree, dir, names);
    if (error_message) {
        tree_set_error(tree, directory, error_message);
        return;
    }
    directory->unwatched |= !dir->state->is_watched;
    for (guint i = 0; i < names->len; i++)
        if (dir_join_path(dir, names->pdata[i], path) > 0)
            visit(tree_get_file(tree, path, true), data);
    check_removed_mount_points(tree, directory, dir);
}
