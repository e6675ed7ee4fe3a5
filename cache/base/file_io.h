/* Operations on files and directory trees. For any thread. Failures set errno. */
#pragma once

#include "cache/base/error.h"

#include <dirent.h>
#include <sys/types.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(DIR, closedir)

/* Does not follow a symbolic link in the last component of `path`. */
DIR *open_directory(int parent_fd, const char *path);

/* Skips "." and "..". Returns nullptr at the end, or if `directory` is nullptr. */
const char *read_entry_name(DIR *directory);

/* Opens read-only, following links. Other file types fail with EINVAL, so a FIFO cannot block. */
int open_regular_file(const char *path);

/* Creates a read-write file with mode 0600, and its parent directories. Fails if `path` exists. */
int create_file(const char *path);

bool write_all(int fd, const void *bytes, size_t size);

/* Copies the whole file, regardless of the offset of `source_fd`, by reflink where supported. */
bool copy_content(int source_fd, int target_fd);

/* Copies the content, mode and timestamps of the regular file `source_path`. */
bool copy_file_to_fd(const char *source_path, int target_fd);

/* Reports the delayed write errors that NFS and FUSE return from close. `fd` stays open. */
[[nodiscard]] bool flush_file(int fd);

[[nodiscard]] bool sync_file(const char *path);
bool make_parent_directories(const char *path);

/* Makes the directory entries of `path` and of its ancestors durable. */
[[nodiscard]] bool sync_parent_directories(const char *path);

/* Fails with EEXIST if `target_path` exists. On a filesystem with neither RENAME_NOREPLACE nor a
 * hard link between the paths, that test is atomic only among the threads of this process. */
[[nodiscard]] bool rename_no_replace(int source_directory_fd, const char *source_path,
                                     int target_directory_fd, const char *target_path);

/* Removes a file, link or tree, even if write-protected. Succeeds if `path` does not exist. */
bool remove_tree(int parent_fd, const char *path);

/* Returns a new relative path that cannot escape its base directory: a leading "/" in `path`
 * becomes ".root/", and ".." becomes ".up". */
char *confine_path(const char *path);

/* Like g_path_get_dirname, but returns "" for a path without a slash. */
char *path_get_directory(const char *path);
