#include "cache/base/file_io.h"

#include "cache/base/mutex.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static constexpr size_t CHUNK_SIZE = 64 * 1024;
static constexpr size_t COPY_RANGE_SIZE = 1 << 30;

DIR *open_directory(int parent_fd, const char *path)
{
    const int fd = openat(parent_fd, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return fd < 0 ? nullptr : fdopendir(fd);
}

const char *read_entry_name(DIR *directory)
{
    for (const struct dirent *entry = nullptr; directory && (entry = readdir(directory));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            return entry->d_name;
    return nullptr;
}

int open_regular_file(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return -1;
    if (!S_ISREG(status.st_mode)) {
        errno = EINVAL;
        return -1;
    }
    return open(path, O_RDONLY | O_CLOEXEC);
}

int create_file(const char *path)
{
    const int flags = O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC;
    const int fd = open(path, flags, S_IRUSR | S_IWUSR);
    return fd < 0 && errno == ENOENT && make_parent_directories(path)
               ? open(path, flags, S_IRUSR | S_IWUSR)
               : fd;
}

bool write_all(int fd, const void *bytes, size_t size)
{
    for (size_t offset = 0; offset < size;) {
        const ssize_t count =
            TEMP_FAILURE_RETRY(write(fd, (const char *)bytes + offset, size - offset));
        if (count < 0)
            return false;
        offset += count;
    }
    return true;
}

bool copy_content(int source_fd, int target_fd)
{
    off_t offset = 0;
    while (copy_file_range(source_fd, &offset, target_fd, nullptr, COPY_RANGE_SIZE, 0) > 0)
        ;
    /* copy_file_range stops early between filesystems. pread also distinguishes errors from EOF. */
    char chunk[CHUNK_SIZE];
    ssize_t count = 0;
    while ((count = TEMP_FAILURE_RETRY(pread(source_fd, chunk, sizeof chunk, offset))) > 0) {
        if (!write_all(target_fd, chunk, count))
            return false;
        offset += count;
    }
    return count == 0;
}

bool copy_file_to_fd(const char *source_path, int target_fd)
{
    struct stat status;
    scoped_fd const int source_fd = open_regular_file(source_path);
    if (source_fd < 0 || fstat(source_fd, &status) != 0)
        return false;
    const struct timespec times[] = {status.st_atim, status.st_mtim};
    return copy_content(source_fd, target_fd) &&
           fchmod(target_fd, (status.st_mode & ACCESSPERMS) | S_IRUSR) == 0 &&
           futimens(target_fd, times) == 0;
}

bool flush_file(int fd)
{
    const int duplicate_fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    return duplicate_fd >= 0 && close(duplicate_fd) == 0;
}

bool sync_file(const char *path)
{
    scoped_fd const int fd = open_regular_file(path);
    return fd >= 0 && fsync(fd) == 0;
}

bool make_parent_directories(const char *path)
{
    g_autofree char *parent = g_path_get_dirname(path);
    if (mkdir(parent, 0777) == 0 || errno == EEXIST)
        return true;
    return errno == ENOENT && strcmp(parent, path) != 0 && make_parent_directories(parent) &&
           (mkdir(parent, 0777) == 0 || errno == EEXIST);
}

bool sync_parent_directories(const char *path)
{
    g_autofree char *parent = g_path_get_dirname(path);
    /* A directory without read and write permission was not created by this process. */
    if (strcmp(parent, path) == 0 || access(parent, R_OK | W_OK) != 0)
        return true;
    scoped_fd const int fd = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd >= 0 && (fsync(fd) == 0 || errno == EINVAL) && sync_parent_directories(parent);
}

bool rename_no_replace(int source_directory_fd, const char *source_path, int target_directory_fd,
                       const char *target_path)
{
    if (renameat2(source_directory_fd, source_path, target_directory_fd, target_path,
                  RENAME_NOREPLACE) == 0)
        return true;
    /* NFS does not support RENAME_NOREPLACE. */
    if (errno != EINVAL)
        return false;
    if (linkat(source_directory_fd, source_path, target_directory_fd, target_path, 0) == 0)
        return unlinkat(source_directory_fd, source_path, 0) == 0;
    /* BeeGFS and AFS have no hard links across directories, and some filesystems have none. */
    if (errno != EPERM && errno != EXDEV && errno != EOPNOTSUPP && errno != ENOSYS)
        return false;
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    LOCK_SCOPE(&mutex);
    struct stat status;
    if (fstatat(target_directory_fd, target_path, &status, AT_SYMLINK_NOFOLLOW) == 0) {
        errno = EEXIST;
        return false;
    }
    return errno == ENOENT &&
           renameat(source_directory_fd, source_path, target_directory_fd, target_path) == 0;
}

bool remove_tree(int parent_fd, const char *path)
{
    if (unlinkat(parent_fd, path, 0) == 0 || errno == ENOENT)
        return true;
    if (errno != EISDIR)
        return false;
    fchmodat(parent_fd, path, S_IRWXU, 0);
    g_autoptr(DIR) directory = open_directory(parent_fd, path);
    for (const char *name = nullptr; (name = read_entry_name(directory));)
        remove_tree(dirfd(directory), name);
    return unlinkat(parent_fd, path, AT_REMOVEDIR) == 0;
}

char *confine_path(const char *path)
{
    GString *confined = g_string_new(*path == '/' ? ".root" : "");
    for (const char *component = path; *component; component += strspn(component, "/")) {
        const size_t length = strcspn(component, "/");
        if (length > 0 && confined->len > 0)
            g_string_append_c(confined, '/');
        if (length == 2 && strncmp(component, "..", 2) == 0)
            g_string_append(confined, ".up");
        else
            g_string_append_len(confined, component, (gssize)length);
        component += length;
    }
    return g_string_free(confined, false);
}

char *path_get_directory(const char *path)
{
    return strchr(path, '/') ? g_path_get_dirname(path) : g_strdup("");
}
