#include "cache/base/file_snapshot.h"

#include "cache/base/file_io.h"

#include <errno.h>
#include <fcntl.h>

bool file_snapshot_take(const char *path, FileSnapshot *snapshot)
{
    struct statx status;
    if (!stat_uncached(AT_FDCWD, path, &status))
        return false;
    snapshot->stamp = stamp_compute(&status);
    snapshot->is_racy = stamp_is_racy(&status);
    snapshot->mtime = timestamp_to_microseconds(status.stx_mtime);
    snapshot->is_empty = status.stx_size == 0;
    status.stx_ctime = (struct statx_timestamp){};
    snapshot->content_stamp = stamp_compute_with_device(&status);
    /* A new file may reuse the inode number of a deleted one, but has a different birth time. */
    status.stx_size = 0;
    status.stx_mtime = status.stx_mask & STATX_BTIME ? status.stx_btime : status.stx_ctime;
    snapshot->identity_stamp = stamp_compute_with_device(&status);
    return true;
}

bool file_compute_digest(const char *path, Digest *digest)
{
    scoped_fd const int fd = open_regular_file(path);
    return fd >= 0 && digest_fd(fd, digest, nullptr, nullptr);
}

bool file_has_digest(const char *path, Digest digest)
{
    Digest actual_digest;
    return file_compute_digest(path, &actual_digest) && digest_equal(actual_digest, digest);
}

FileChange detect_file_change(const FileSnapshot *snapshot, const char *path,
                              const Digest *expected_digest)
{
    FileSnapshot current;
    if (!file_snapshot_take(path, &current))
        return errno == ENOENT || errno == ENOTDIR ? FILE_DELETED : FILE_REPLACED;
    if (current.identity_stamp != snapshot->identity_stamp)
        return FILE_REPLACED;
    if (current.content_stamp != snapshot->content_stamp)
        return current.is_empty && !snapshot->is_empty ? FILE_TRUNCATED : FILE_MODIFIED;
    const bool is_conclusive = current.stamp == snapshot->stamp && !snapshot->is_racy;
    return is_conclusive || !expected_digest || file_has_digest(path, *expected_digest)
               ? FILE_UNCHANGED
               : FILE_MODIFIED;
}
