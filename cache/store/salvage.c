/* salvage/TIME-XXXXXX/NAME holds files that may be only copies and have no other location. */
#include "cache/base/collections.h"
#include "cache/base/crash_point.h"
#include "cache/base/file_io.h"
#include "cache/store/blob_private.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define SALVAGE_DIRECTORY "salvage"

static bool copy_tree(const char *source_path, const char *target_path)
{
    struct stat status;
    if (lstat(source_path, &status) != 0)
        return false;
    if (S_ISLNK(status.st_mode)) {
        g_autofree char *target = g_file_read_link(source_path, nullptr);
        return target && symlink(target, target_path) == 0;
    }
    if (!S_ISDIR(status.st_mode)) {
        scoped_fd const int fd = create_file(target_path);
        return fd >= 0 && copy_file_to_fd(source_path, fd) && fsync(fd) == 0 && flush_file(fd);
    }
    g_autoptr(DIR) directory = open_directory(AT_FDCWD, source_path);
    if (!directory || mkdir(target_path, S_IRWXU) != 0)
        return false;
    for (const char *name = nullptr; (name = read_entry_name(directory));) {
        g_autofree char *child = g_build_filename(source_path, name, nullptr);
        g_autofree char *copy = g_build_filename(target_path, name, nullptr);
        if (!copy_tree(child, copy) || !sync_parent_directories(copy))
            return false;
    }
    return true;
}

static bool move_tree(const char *source_path, const char *target_path)
{
    if (rename(source_path, target_path) == 0)
        return true;
    if (errno != EXDEV)
        return false;
    if (!copy_tree(source_path, target_path) || !sync_parent_directories(target_path)) {
        const int saved_errno = errno;
        remove_tree(AT_FDCWD, target_path);
        errno = saved_errno;
        return false;
    }
    check_crash_point("salvage-copied");
    return remove_tree(AT_FDCWD, source_path);
}

/* A unique directory prevents collisions between equal names, also across threads. */
static char *create_unique_directory(const char *store_path)
{
    char timestamp[32];
    struct tm fields;
    const time_t now = time(nullptr);
    (void)strftime(timestamp, sizeof timestamp, "%Y%m%d-%H%M%S", localtime_r(&now, &fields));
    g_autofree char *path =
        g_strdup_printf("%s/" SALVAGE_DIRECTORY "/%s-XXXXXX", store_path, timestamp);
    return make_parent_directories(path) && mkdtemp(path) ? g_steal_pointer(&path) : nullptr;
}

char *salvage_move_path(const char *store_path, const char *path, const char *name, GError **error)
{
    g_autofree char *directory = create_unique_directory(store_path);
    g_autofree char *relative_path = confine_path(name);
    g_autofree char *target =
        directory ? g_build_filename(directory, relative_path, nullptr) : nullptr;
    check_crash_point("salvage");
    if (target && make_parent_directories(target) && move_tree(path, target))
        return g_steal_pointer(&target);
    fail_with_errno(error, "cannot move %s to %s/" SALVAGE_DIRECTORY, path, store_path);
    if (directory)
        rmdir(directory);
    return nullptr;
}

bool store_restore_salvaged_path(const char *salvaged_path, const char *path)
{
    struct stat status;
    if (path ? lstat(path, &status) == 0 || !move_tree(salvaged_path, path)
             : unlink(salvaged_path) != 0)
        return false;
    g_autofree char *directory = g_strdup(salvaged_path);
    do
        *strrchr(directory, '/') = '\0';
    while (!g_str_has_suffix(directory, "/" SALVAGE_DIRECTORY) && rmdir(directory) == 0);
    return true;
}

static void list_files(const char *path, GPtrArray *files)
{
    g_autoptr(DIR) directory = open_directory(AT_FDCWD, path);
    if (!directory && errno != ENOENT)
        g_ptr_array_add(files, g_strdup(path));
    for (const char *name = nullptr; (name = read_entry_name(directory));) {
        g_autofree char *child = g_build_filename(path, name, nullptr);
        list_files(child, files);
    }
}

GPtrArray *salvage_list_files(const char *store_path)
{
    GPtrArray *files = string_array_new();
    g_autofree char *root = g_build_filename(store_path, SALVAGE_DIRECTORY, nullptr);
    list_files(root, files);
    g_ptr_array_sort(files, compare_string_pointers);
    return files;
}
