/* The format of $SYNC_LOG. sync_log.c, preloaded into derivefs, appends a record for each file
 * that fsync, fdatasync or syncfs makes durable. syncfs covers the tree $SYNC_ROOT. */
#pragma once

#include <fcntl.h>
#include <stdint.h>
#include <sys/stat.h>

typedef struct {
    uint64_t inode, birth_time; /* both, because inode numbers are reused */
    uint64_t size;
} SyncRecord;

/* Returns false if `path` is not a regular file. */
static inline bool read_sync_record(int directory_fd, const char *path, SyncRecord *record)
{
    struct statx status;
    if (statx(directory_fd, path, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW,
              STATX_BASIC_STATS | STATX_BTIME, &status) != 0)
        return false;
    *record = (SyncRecord){
        status.stx_ino, status.stx_btime.tv_sec * UINT64_C(1000000000) + status.stx_btime.tv_nsec,
        status.stx_size};
    return S_ISREG(status.stx_mode);
}
