/* A preallocated file, whose deletion makes room for the last commit on a full disk. */
#include "cache/base/error.h"
#include "cache/store/private.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

static constexpr char RESERVE_FILE[] = "reserve";
static constexpr uint64_t MAX_RESERVE_SIZE = 4 << 20;
static constexpr uint64_t FREE_SPACE_DIVISOR = 16;

void space_reserve_allocate(int store_fd)
{
    struct stat status = {};
    struct statvfs disk;
    fstatat(store_fd, RESERVE_FILE, &status, 0);
    /* A copy of the store may have a sparse file. */
    const uint64_t current_size = status.st_blocks > 0 ? status.st_size : 0;
    if (current_size >= MAX_RESERVE_SIZE || fstatvfs(store_fd, &disk) != 0)
        return;
    const uint64_t size =
        MIN(MAX_RESERVE_SIZE, (uint64_t)disk.f_bavail * disk.f_frsize / FREE_SPACE_DIVISOR);
    if (size <= current_size)
        return;
    scoped_fd const int fd = openat(store_fd, RESERVE_FILE, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd >= 0)
        posix_fallocate(fd, 0, (off_t)size);
}

bool space_reserve_commit(Index *index, GError **error)
{
    g_autoptr(GError) first_error = nullptr;
    if (database_commit(index->database, &first_error))
        return true;
    /* Some filesystems reuse freed blocks only after a sync. */
    if (first_error->code == ENOSPC && unlinkat(index->store_fd, RESERVE_FILE, 0) == 0)
        syncfs(index->store_fd);
    return database_commit(index->database, error);
}
