/* Replaces the sync calls. The test simulates durability, so nothing is flushed to disk. */
#include "tests/property/sync_log.h"

#include <ftw.h>
#include <stdlib.h>
#include <unistd.h>

static int log_sync(int directory_fd, const char *path)
{
    const char *log_path = getenv("SYNC_LOG");
    SyncRecord record;
    if (!log_path || !read_sync_record(directory_fd, path, &record))
        return 0;
    const int log_fd = open(log_path, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (log_fd < 0 || write(log_fd, &record, sizeof record) != sizeof record)
        abort();
    return close(log_fd);
}

int fsync(int fd)
{
    return log_sync(fd, "");
}

int fdatasync(int fildes)
{
    return log_sync(fildes, "");
}

static int log_tree_entry(const char *path, const struct stat *, int kind)
{
    return kind == FTW_F ? log_sync(AT_FDCWD, path) : 0;
}

int syncfs([[maybe_unused]] int fd)
{
    const char *root = getenv("SYNC_ROOT");
    /* ftw fails if a directory is removed concurrently. */
    for (int attempt = 0; root && attempt < 10; attempt++)
        if (ftw(root, log_tree_entry, 16) == 0)
            return 0;
    abort();
}
