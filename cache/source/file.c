/* Stats one source file, and revalidates the cached result. */
#include "cache/source/private.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

typedef struct {
    int error; /* 0 if it exists */
    Compression compression;
    bool is_symlink;
    struct statx status;
    char disk_path[PATH_MAX];
} SourceStat;

static void resolve_alias(const SourceTree *tree, const SourceFile *file, char disk_path[PATH_MAX])
{
    file_get_path(file, disk_path);
    if (!source_aliases_has_reservations(tree->options.aliases))
        return;
    const char *claimed_path = source_aliases_lookup(tree->options.aliases, disk_path);
    if (claimed_path)
        g_strlcpy(disk_path, claimed_path, PATH_MAX);
    else if (source_aliases_is_reserved(tree->options.aliases, disk_path))
        disk_path[0] = '\0';
}

void tree_get_disk_path(const SourceTree *tree, const SourceFile *file, char disk_path[PATH_MAX])
{
    resolve_alias(tree, file, disk_path);
    if (file->compression)
        g_strlcat(disk_path, compression_get_suffix(file->compression), PATH_MAX);
}

static int stat_disk_path(const SourceTree *tree, SourceStat *result)
{
    if (tree_is_excluded(tree, result->disk_path))
        return ENOENT;
    const int error = stat_nofollow(result->disk_path, &result->status);
    if (error != 0 || !S_ISLNK(result->status.stx_mode))
        return error;
    result->is_symlink = true;
    if (tree_is_link_into_mount(tree, result->disk_path))
        return ENOENT;
    return stat_uncached(AT_FDCWD, result->disk_path, &result->status) ? 0 : errno;
}

static bool is_absence_error(int error)
{
    return error == ENOENT || error == ENOTDIR || error == ENAMETOOLONG || error == ELOOP;
}

/* Replaces `result` if a compressed file stands for its absent path. */
static void stat_compressed_file(const SourceTree *tree, SourceStat *result)
{
    SourceStat candidate;
    const size_t length = g_strlcpy(candidate.disk_path, result->disk_path, PATH_MAX);
    for (Compression format = COMPRESSION_GZIP; format < COMPRESSION_COUNT; format++) {
        candidate.compression = format;
        candidate.is_symlink = result->is_symlink;
        if (g_strlcpy(candidate.disk_path + length, compression_get_suffix(format),
                      PATH_MAX - length) >= PATH_MAX - length ||
            !tree_may_be_compressed(tree, result->disk_path, candidate.disk_path) ||
            source_aliases_is_reserved(tree->options.aliases, candidate.disk_path))
            continue;
        candidate.error = stat_disk_path(tree, &candidate);
        result->is_symlink = candidate.is_symlink;
        if (candidate.error == 0 ? S_ISREG(candidate.status.stx_mode)
                                 : !is_absence_error(candidate.error)) {
            *result = candidate;
            return;
        }
    }
}

static void stat_source(const SourceTree *tree, const SourceFile *file, SourceStat *result)
{
    result->compression = COMPRESSION_NONE;
    result->is_symlink = false;
    resolve_alias(tree, file, result->disk_path);
    const bool is_hidden = file->dir->state->is_excluded || !result->disk_path[0];
    result->error = is_hidden ? ENOENT : stat_disk_path(tree, result);
    if (result->error == ENOENT && !is_hidden)
        stat_compressed_file(tree, result);
}

/* For a `file` that was not found: returns a new message if it may exist nevertheless. */
static char *describe_unavailable(SourceTree *tree, const SourceFile *file,
                                  const SourceStat *result)
{
    if (tree_is_excluded(tree, result->disk_path) ||
        (result->is_symlink && tree_is_link_into_mount(tree, result->disk_path)))
        return nullptr;
    g_autofree char *reason = result->is_symlink ? tree_describe_unmounted(tree, result->disk_path)
                                                 : g_strdup(tree_check_available(tree, file->dir));
    return reason ? g_strdup_printf("cannot read %s: %s", result->disk_path, reason) : nullptr;
}

static char *format_read_error(const char *disk_path, int error)
{
    return g_strdup_printf("cannot read %s: %s", disk_path, g_strerror(error));
}

char *tree_describe_outage(SourceTree *tree, const SourceFile *file)
{
    if (!file->unreadable || file->dir->is_remote)
        return nullptr;
    char *cause = nullptr;
    for (const SourceDirectory *dir = file->dir; dir; dir = dir->parent) {
        const int error = access(dir_get_disk_path(dir), X_OK) == 0 ? 0 : errno;
        if (error == 0 || is_absence_error(error))
            break;
        g_free(cause);
        cause = g_strdup_printf("cannot list %s: %s", dir_get_disk_path(dir), g_strerror(error));
    }
    if (cause)
        return cause;
    char disk_path[PATH_MAX];
    tree_get_disk_path(tree, file, disk_path);
    return file->is_symlink ? tree_describe_unmounted(tree, disk_path)
                            : g_strdup(tree_check_available(tree, file->dir));
}

char *tree_check_readable(const SourceTree *tree, const SourceFile *file)
{
    if (file->unreadable)
        return g_strdup(tree_get_error(tree, file));
    if (!file->present || file->hashed || file->dir->is_remote)
        return nullptr;
    char disk_path[PATH_MAX];
    tree_get_disk_path(tree, file, disk_path);
    return access(disk_path, R_OK) != 0 && errno == EACCES ? format_read_error(disk_path, EACCES)
                                                           : nullptr;
}

/* The directory's watch misses writes through other hard links, so `file` needs its own. */
static bool watch_file(SourceTree *tree, SourceFile *file, SourceStat *result)
{
    if (!file->dir->state->is_watched || result->is_symlink || file->growing)
        return false;
    if (result->error != 0 || !S_ISREG(result->status.stx_mode))
        return true;
    /* A bind-mounted file may be on a filesystem that other hosts write to. */
    if ((result->status.stx_attributes & STATX_ATTR_MOUNT_ROOT) ||
        !watcher_add_file(tree->watcher, file, result->disk_path))
        return false;
    /* Stat again: a change before the watch was added produced no event. */
    stat_source(tree, file, result);
    return !result->is_symlink;
}

static bool is_shadowed(const SourceTree *tree, const SourceFile *file)
{
    char path[PATH_MAX];
    struct statx status;
    return !source_aliases_is_empty(tree->options.aliases) && file_get_path(file, path) > 0 &&
           source_aliases_lookup(tree->options.aliases, path) && stat_nofollow(path, &status) == 0;
}

bool tree_has_shadowed_files(const SourceTree *tree)
{
    return tree->shadowed_count > 0;
}

static void stat_local_file(SourceTree *tree, SourceFile *file)
{
    SourceStat result;
    tree_watch_dir(tree, file->dir, true);
    stat_source(tree, file, &result);
    file->unwatched = !watch_file(tree, file, &result);
    file->shadowed = is_shadowed(tree, file);
    tree->shadowed_count += file->shadowed;
    file->is_symlink = result.is_symlink;
    file->compression = result.compression;
    if (is_absence_error(result.error)) {
        char *message = describe_unavailable(tree, file, &result);
        file->present = message != nullptr;
        if (message)
            tree_set_error(tree, file, message);
        return;
    }
    file->present = true;
    if (result.error != 0) {
        /* An inaccessible file must not count as purged. */
        tree_set_error(tree, file, format_read_error(result.disk_path, result.error));
        return;
    }
    file->stamp = stamp_compute(&result.status);
    file->is_racy = stamp_is_racy(&result.status);
    file->is_large = result.status.stx_size >= LARGE_FILE_SIZE;
    file->is_directory = S_ISDIR(result.status.stx_mode);
    if (S_ISREG(result.status.stx_mode))
        tree_apply_upload_hint(tree, file, get_upload_hint(&result.status));
    else if (!file->is_directory)
        tree_set_error(tree, file, g_strdup_printf("%s is not a regular file", result.disk_path));
}

void tree_stat_file(SourceTree *tree, SourceFile *file)
{
    if (file->prefetching)
        stat_prefetch_apply(tree);
    if (file->stat_valid)
        return;
    if (file->unreadable)
        g_hash_table_remove(tree->error_messages, file);
    file->stat_valid = true;
    file->stat_epoch = tree->epoch;
    file->stamp = STAMP_NONE;
    file->is_directory = file->is_racy = file->hashed = file->has_writer = file->unreadable = false;
    file->may_be_uploading = false;
    if (!file->dir->is_remote) {
        stat_local_file(tree, file);
        return;
    }
    char url[PATH_MAX];
    file_get_path(file, url);
    file->stamp = remote_get_stamp(tree->options.remote, url);
    file->present = file->stamp != STAMP_NONE;
}

static bool may_have_changed(SourceTree *tree, const SourceFile *file)
{
    if (file->is_racy || file->has_writer || file->unreadable ||
        file->shadowed != is_shadowed(tree, file))
        return true;
    SourceStat result;
    stat_source(tree, file, &result);
    if (result.error == 0)
        return stamp_compute(&result.status) != file->stamp;
    if (file->present || !is_absence_error(result.error))
        return true;
    g_autofree char *message = describe_unavailable(tree, file, &result);
    return message != nullptr;
}

void tree_revalidate_file(SourceTree *tree, SourceFile *file, RequestEpoch min_epoch)
{
    if (!file->stat_valid || !file->unwatched || file->stat_epoch >= min_epoch)
        return;
    file->stat_epoch = tree->epoch;
    if (may_have_changed(tree, file))
        tree_invalidate_file(tree, file);
}

void file_mark_growing(SourceFile *file)
{
    if (!file->dir->is_remote)
        file->growing = file->unwatched = true;
}
