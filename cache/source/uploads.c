/* Decides whether a source is complete when a lease cannot show that it has no writer. The evidence
 * is a close or a rename that inotify reported, or else the time since its last change. */
#include "cache/base/collections.h"
#include "cache/base/file_io.h"
#include "cache/base/filesystem.h"
#include "cache/source/private.h"

#include <fcntl.h>
#include <unistd.h>

static constexpr guint MIN_PRUNE_SIZE = 1024;

/* A ctime further ahead is not a file server's clock skew, and is ignored. */
static constexpr Time MAX_CLOCK_SKEW = 3600 * SECOND;

UploadHint get_upload_hint(const struct statx *status)
{
    return (UploadHint){
        .mount_id = status->stx_mask & STATX_MNT_ID
                        ? status->stx_mnt_id
                        : (uint64_t)status->stx_dev_major << 32 | status->stx_dev_minor,
        .owner = status->stx_uid,
        .is_recent = timestamp_to_microseconds(status->stx_ctime) + UPLOAD_DISPOSAL_DELAY >
                     g_get_real_time()};
}

void tree_apply_upload_hint(SourceTree *tree, SourceFile *file, UploadHint hint)
{
    const bool is_local = tree_register_mount(tree, file, hint.mount_id);
    file->may_be_uploading = hint.is_recent && (!is_local || hint.owner != tree->user);
}

static gboolean is_expired(void *, void *activity, void *now)
{
    return ((const WriteActivity *)activity)->event_time + UPLOAD_DISPOSAL_DELAY < *(Time *)now;
}

static void set_activity(SourceTree *tree, const char *path, WriteActivity activity)
{
    if (g_hash_table_size(tree->write_activity) >= MAX(tree->prune_size, MIN_PRUNE_SIZE)) {
        g_hash_table_foreach_remove(tree->write_activity, is_expired,
                                    &(Time){loop_get_time(tree->options.loop)});
        tree->prune_size = 2 * g_hash_table_size(tree->write_activity);
    }
    g_hash_table_insert(tree->write_activity, g_strdup(path),
                        g_memdup2(&activity, sizeof activity));
}

static bool is_own_rename(const WriteActivity *activity, const struct statx *status)
{
    return activity && activity->renamed_stamp == stamp_compute(status);
}

void tree_record_write_event(SourceTree *tree, const char *path, uint32_t mask)
{
    const WriteActivity *previous = g_hash_table_lookup(tree->write_activity, path);
    struct statx status;
    /* tree_import_upload_state runs before the events of its rename are read. */
    if (previous && previous->renamed_stamp != STAMP_NONE &&
        (mask & (IN_MOVED_TO | IN_MOVED_FROM)) && stat_uncached(AT_FDCWD, path, &status) &&
        is_own_rename(previous, &status))
        return;
    const WriteEvent event = mask & IN_MODIFY                        ? WRITE_EVENT_MODIFIED
                             : mask & IN_CREATE                      ? WRITE_EVENT_CREATED
                             : mask & (IN_CLOSE_WRITE | IN_MOVED_TO) ? WRITE_EVENT_COMPLETED
                                                                     : WRITE_EVENT_NONE;
    if (event == WRITE_EVENT_NONE || (mask & IN_ISDIR))
        g_hash_table_remove(tree->write_activity, path);
    else
        set_activity(tree, path,
                     (WriteActivity){event, .event_time = loop_get_time(tree->options.loop)});
}

UploadState tree_get_upload_state(const SourceTree *tree, const char *disk_path)
{
    struct statx status;
    if (!stat_uncached(AT_FDCWD, disk_path, &status))
        return (UploadState){};
    const WriteActivity *activity = g_hash_table_lookup(tree->write_activity, disk_path);
    const Time mtime = timestamp_to_microseconds(status.stx_mtime);
    if (is_own_rename(activity, &status))
        return activity->renamed_state;
    /* A later mtime is a write that produced no event, as from another host. */
    return (UploadState){timestamp_to_microseconds(status.stx_ctime), mtime, status.stx_size,
                         .is_complete = activity && activity->event == WRITE_EVENT_COMPLETED &&
                                        mtime <= activity->event_time + SECOND};
}

void tree_import_upload_state(SourceTree *tree, const char *disk_path, const UploadState *state)
{
    struct statx status;
    if (!stat_uncached(AT_FDCWD, disk_path, &status))
        return;
    UploadState current = {timestamp_to_microseconds(status.stx_ctime),
                           timestamp_to_microseconds(status.stx_mtime), status.stx_size, false};
    if (current.mtime == state->mtime && current.size == state->size)
        current = *state;
    set_activity(tree, disk_path,
                 (WriteActivity){WRITE_EVENT_NONE, loop_get_time(tree->options.loop),
                                 stamp_compute(&status), current});
}

static bool can_detect_writers(const char *disk_path)
{
    scoped_fd const int fd = open_regular_file(disk_path);
    return fd >= 0 && detect_file_writers(fd) != WRITERS_UNKNOWN;
}

Time tree_get_settle_time(const SourceTree *tree, SourceFile *file, const RuleOptions *options,
                          Time upload_delay)
{
    if (options->has_settle ? options->settle == 0 : !file->may_be_uploading)
        return 0;
    char disk_path[PATH_MAX];
    tree_get_disk_path(tree, file, disk_path);
    const UploadState state = tree_get_upload_state(tree, disk_path);
    const Time now = loop_get_time(tree->options.loop);
    const Time settle_time =
        state.change_time + (options->has_settle ? options->settle * SECOND : upload_delay);
    if (settle_time <= now || state.change_time > now + MAX_CLOCK_SKEW)
        return 0;
    if (options->has_settle)
        return settle_time;
    file->may_be_uploading = !state.is_complete && !can_detect_writers(disk_path);
    return file->may_be_uploading ? settle_time : 0;
}
