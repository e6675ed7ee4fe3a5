/* A FUSE filesystem that passes operations through to a directory, and injects faults.
 *
 *     fault_filesystem BACKING_DIRECTORY FAULT_DIRECTORY MOUNT_POINT
 *
 * The first two paths are absolute. A fault is active while FAULT_DIRECTORY has a file of its name:
 *
 *     read-error     reads of index.db fail with EIO
 *     read-garbage   reads of index.db return wrong bytes
 *     write-error    writes to paths that contain the file's text fail with ENOSPC
 *     quota          writes to paths that contain the file's text are discarded; close and fsync
 *                    then fail with EDQUOT, as on NFS
 *
 * A read fault's file holds "SKIP COUNT": SKIP reads succeed, the next COUNT fail, and then the
 * file is deleted. Like BeeGFS, the filesystem has no RENAME_NOREPLACE and no hard links across
 * directories, and its locks are local to each mount. */
#define FUSE_USE_VERSION 35

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fuse.h>
#include <glib.h>
#include <stdio.h>
#include <sys/statvfs.h>
#include <unistd.h>

static int backing_fd;
static const char *fault_directory;

static int to_status(ssize_t result)
{
    return result < 0 ? -errno : (int)result;
}

static const char *to_relative(const char *path)
{
    return path[1] ? path + 1 : ".";
}

static char *read_fault(const char *name)
{
    g_autofree char *path = g_build_filename(fault_directory, name, nullptr);
    char *text = nullptr;
    return g_file_get_contents(path, &text, nullptr, nullptr) ? g_strstrip(text) : nullptr;
}

static bool consume_read_fault(const char *name, const char *path)
{
    g_autofree char *text = g_str_has_suffix(path, "/index.db") ? read_fault(name) : nullptr;
    if (!text)
        return false;
    char *end = nullptr;
    const long skip_count = strtol(text, &end, 10);
    const long fault_count = strtol(end, nullptr, 10) - (skip_count == 0);
    g_autofree char *fault_path = g_build_filename(fault_directory, name, nullptr);
    g_autofree char *remainder = g_strdup_printf("%ld %ld", MAX(skip_count - 1, 0), fault_count);
    if (fault_count == 0)
        unlink(fault_path);
    else
        g_file_set_contents_full(fault_path, remainder, -1, G_FILE_SET_CONTENTS_NONE, 0644,
                                 nullptr);
    return skip_count == 0;
}

static bool has_path_fault(const char *name, const char *path)
{
    g_autofree char *fragment = read_fault(name);
    return fragment && strstr(path, fragment);
}

static void *initialize_filesystem(struct fuse_conn_info *, struct fuse_config *config)
{
    config->direct_io = true;
    config->entry_timeout = config->attr_timeout = config->negative_timeout = 0;
    return nullptr;
}

static int get_attributes(const char *path, struct stat *status, struct fuse_file_info *)
{
    return to_status(fstatat(backing_fd, to_relative(path), status, AT_SYMLINK_NOFOLLOW));
}

static int read_link(const char *path, char *target, size_t size)
{
    const int length = to_status(readlinkat(backing_fd, to_relative(path), target, size - 1));
    target[MAX(length, 0)] = '\0';
    return MIN(length, 0);
}

static int make_node(const char *path, mode_t mode, dev_t device)
{
    return to_status(mknodat(backing_fd, to_relative(path), mode, device));
}

static int make_directory(const char *path, mode_t mode)
{
    return to_status(mkdirat(backing_fd, to_relative(path), mode));
}

static int remove_file(const char *path)
{
    return to_status(unlinkat(backing_fd, to_relative(path), 0));
}

static int remove_directory(const char *path)
{
    return to_status(unlinkat(backing_fd, to_relative(path), AT_REMOVEDIR));
}

static int make_symlink(const char *target, const char *path)
{
    return to_status(symlinkat(target, backing_fd, to_relative(path)));
}

static int rename_path(const char *source, const char *target, unsigned flags)
{
    if (flags)
        return -EINVAL;
    return to_status(renameat(backing_fd, to_relative(source), backing_fd, to_relative(target)));
}

static int make_link(const char *source, const char *target)
{
    g_autofree char *source_directory = g_path_get_dirname(source);
    g_autofree char *target_directory = g_path_get_dirname(target);
    if (!g_str_equal(source_directory, target_directory))
        return -EPERM;
    return to_status(linkat(backing_fd, to_relative(source), backing_fd, to_relative(target), 0));
}

static int set_mode(const char *path, mode_t mode, struct fuse_file_info *)
{
    return to_status(fchmodat(backing_fd, to_relative(path), mode, 0));
}

static int set_times(const char *path, const struct timespec times[2], struct fuse_file_info *)
{
    return to_status(utimensat(backing_fd, to_relative(path), times, AT_SYMLINK_NOFOLLOW));
}

static int truncate_file(const char *, off_t size, struct fuse_file_info *file)
{
    return file ? to_status(ftruncate((int)file->fh, size)) : -EOPNOTSUPP;
}

static int create_file(const char *path, mode_t mode, struct fuse_file_info *file)
{
    const int fd = to_status(openat(backing_fd, to_relative(path), file->flags, mode));
    file->fh = fd;
    return MIN(fd, 0);
}

static int open_file(const char *path, struct fuse_file_info *file)
{
    return create_file(path, 0, file);
}

static int read_file(const char *path, char *buffer, size_t size, off_t offset,
                     struct fuse_file_info *file)
{
    if (consume_read_fault("read-error", path))
        return -EIO;
    const int result = to_status(pread((int)file->fh, buffer, size, offset));
    if (consume_read_fault("read-garbage", path))
        memset(buffer, 0xff, size);
    return result;
}

static int write_file(const char *path, const char *buffer, size_t size, off_t offset,
                      struct fuse_file_info *file)
{
    if (has_path_fault("write-error", path))
        return -ENOSPC;
    return has_path_fault("quota", path) ? (int)size
                                         : to_status(pwrite((int)file->fh, buffer, size, offset));
}

static int flush_file(const char *path, struct fuse_file_info *file)
{
    const bool is_writer = (fcntl((int)file->fh, F_GETFL) & O_ACCMODE) != O_RDONLY;
    return is_writer && has_path_fault("quota", path) ? -EDQUOT : 0;
}

static int sync_file(const char *path, int, struct fuse_file_info *)
{
    return has_path_fault("quota", path) ? -EDQUOT : 0;
}

static int release_file(const char *, struct fuse_file_info *file)
{
    return to_status(close((int)file->fh));
}

static int get_usage(const char *, struct statvfs *usage)
{
    return to_status(fstatvfs(backing_fd, usage));
}

static int list_directory(const char *path, void *buffer, fuse_fill_dir_t add_entry, off_t,
                          struct fuse_file_info *, enum fuse_readdir_flags)
{
    DIR *directory = fdopendir(openat(backing_fd, to_relative(path), O_RDONLY | O_DIRECTORY));
    if (!directory)
        return -errno;
    for (const struct dirent *entry = nullptr; (entry = readdir(directory));)
        add_entry(buffer, entry->d_name, nullptr, 0, 0);
    return to_status(closedir(directory));
}

int main(int argc, char **argv)
{
    static const struct fuse_operations operations = {
        .init = initialize_filesystem,
        .getattr = get_attributes,
        .readlink = read_link,
        .mknod = make_node,
        .mkdir = make_directory,
        .unlink = remove_file,
        .rmdir = remove_directory,
        .symlink = make_symlink,
        .rename = rename_path,
        .link = make_link,
        .chmod = set_mode,
        .utimens = set_times,
        .truncate = truncate_file,
        .create = create_file,
        .open = open_file,
        .read = read_file,
        .write = write_file,
        .flush = flush_file,
        .fsync = sync_file,
        .release = release_file,
        .statfs = get_usage,
        .readdir = list_directory,
    };
    if (argc != 4 || (backing_fd = open(argv[1], O_RDONLY | O_DIRECTORY)) < 0) {
        g_printerr("usage: %s BACKING_DIRECTORY FAULT_DIRECTORY MOUNT_POINT\n", argv[0]);
        return 2;
    }
    fault_directory = argv[2];
    char *arguments[] = {argv[0], (char[]){"-s"}, argv[3], nullptr};
    return fuse_main(3, arguments, &operations, nullptr);
}
