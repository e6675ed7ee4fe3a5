#include "cache/base/filesystem.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdint.h>
#include <sys/vfs.h>

static constexpr uint32_t FUSE_MAGIC = 0x65735546;
static constexpr uint32_t ZFS_MAGIC = 0x2fc12fc1;
static constexpr uint32_t BCACHEFS_MAGIC = 0xca451a4e;

static bool is_local_type(uint32_t type)
{
    switch (type) {
    case EXT4_SUPER_MAGIC:
    case XFS_SUPER_MAGIC:
    case BTRFS_SUPER_MAGIC:
    case F2FS_SUPER_MAGIC:
    case TMPFS_MAGIC:
    case RAMFS_MAGIC:
    case OVERLAYFS_SUPER_MAGIC:
    case SQUASHFS_MAGIC:
    case ZFS_MAGIC:
    case BCACHEFS_MAGIC:
        return true;
    default:
        return false;
    }
}

bool filesystem_is_local(const char *path)
{
    struct statfs status;
    return statfs(path, &status) == 0 && is_local_type((uint32_t)status.f_type);
}

WriterStatus detect_file_writers(int fd)
{
    const int error = fcntl(fd, F_SETLEASE, F_RDLCK) == 0 ? 0 : errno;
    if (error == 0)
        fcntl(fd, F_SETLEASE, F_UNLCK);
    struct statfs status;
    if (fstatfs(fd, &status) != 0)
        return WRITERS_UNKNOWN;
    /* A lease covers the writers on this host only. */
    const bool is_local = is_local_type((uint32_t)status.f_type);
    if (error == 0 && is_local)
        return WRITERS_NONE;
    /* Network filesystems return EAGAIN whether or not there is a writer. */
    const bool has_writer = error == EAGAIN && (is_local || status.f_type == FUSE_MAGIC);
    return has_writer ? WRITERS_PRESENT : WRITERS_UNKNOWN;
}
