#include "cache/base/atomic_file.h"

#include "cache/base/file_io.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define FD_DIRECTORY "/proc/self/fd"

AtomicFile atomic_file_open(const char *directory, AtomicFileFlags flags)
{
    if (flags & ATOMIC_FILE_UNNAMED && access(FD_DIRECTORY, X_OK) == 0) {
        const int fd = open(directory, O_TMPFILE | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR);
        if (fd >= 0)
            return (AtomicFile){.fd = fd, .flags = flags};
    }
    g_autofree char *path = g_build_filename(directory, ".derivefs-XXXXXX", nullptr);
    const int fd = mkostemp(path, O_CLOEXEC);
    return (AtomicFile){fd, fd < 0 ? nullptr : g_steal_pointer(&path), flags};
}

AtomicFile atomic_file_open_named(const char *temporary_path, AtomicFileFlags flags)
{
    unlink(temporary_path);
    const int fd = create_file(temporary_path);
    return (AtomicFile){fd, fd < 0 ? nullptr : g_strdup(temporary_path), flags};
}

/* NFS and FUSE report delayed write errors from close. Closing an unnamed file would delete it. */
bool atomic_file_close(AtomicFile *file)
{
    if (file->flags & ATOMIC_FILE_DURABLE && fsync(file->fd) != 0)
        return false;
    return file->temporary_path ? close(g_steal_fd(&file->fd)) == 0 : flush_file(file->fd);
}

bool atomic_file_commit(AtomicFile *file, const char *path)
{
    if (file->fd >= 0 && !atomic_file_close(file)) {
        atomic_file_clear(file);
        return false;
    }
    if (!file->temporary_path) {
        g_autofree char *fd_path = g_strdup_printf(FD_DIRECTORY "/%d", file->fd);
        return linkat(AT_FDCWD, fd_path, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0;
    }
    const bool is_renamed = file->flags & ATOMIC_FILE_NO_REPLACE
                                ? rename_no_replace(AT_FDCWD, file->temporary_path, AT_FDCWD, path)
                                : rename(file->temporary_path, path) == 0;
    if (is_renamed)
        g_clear_pointer(&file->temporary_path, g_free);
    return is_renamed;
}

void atomic_file_clear(AtomicFile *file)
{
    const int saved_errno = errno;
    close_scoped_fd(&file->fd);
    if (file->temporary_path)
        unlink(file->temporary_path);
    g_clear_pointer(&file->temporary_path, g_free);
    file->fd = -1;
    errno = saved_errno;
}
