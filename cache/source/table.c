/* The tables of directories and files, and the helpers that every other file here uses. */
#include "cache/base/symlink.h"
#include "cache/source/private.h"
#include "rules/pattern/path.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

size_t get_dirname_length(const char *path, size_t length)
{
    const char *slash = memrchr(path, '/', length);
    return slash ? MAX((size_t)(slash - path), 1) : 0;
}

static SourceDirectory *dir_new(SourceTree *tree, const char *path, size_t length)
{
    SourceDirectory *dir = g_new0(SourceDirectory, 1);
    dir->path = g_strndup(path, length);
    dir->path_length = length;
    dir->state = g_new0(SourceDirectoryState, 1);
    dir->is_remote = strstr(dir->path, "://") != nullptr;
    g_hash_table_insert(tree->dirs, dir->path, dir);
    if (!dir->is_remote && length > 0 && strcmp(dir->path, "/") != 0) {
        dir->parent = tree_get_dir(tree, path, get_dirname_length(path, length), true);
        dir->next_sibling = dir->parent->first_child;
        dir->parent->first_child = dir;
    }
    return dir;
}

SourceDirectory *tree_get_dir(SourceTree *tree, const char *path, size_t length, bool create)
{
    SourceDirectory *dir = tree->last_dir;
    if (dir && dir->path_length == length && memcmp(dir->path, path, length) == 0)
        return dir;
    char key[PATH_MAX];
    g_strlcpy(key, path, MIN(length + 1, sizeof key));
    dir = g_hash_table_lookup(tree->dirs, key);
    if (!dir && create)
        dir = dir_new(tree, path, length);
    tree->last_dir = dir;
    return dir;
}

SourceDirectory *tree_get_pattern_root(SourceTree *tree, const Pattern *pattern)
{
    const char *prefix = pattern_get_prefix(pattern);
    return tree_get_dir(tree, prefix, get_dirname_length(prefix, strlen(prefix)), true);
}

static SourceFile *get_file_from_name(const char *name)
{
    return (SourceFile *)(name - offsetof(SourceFile, name));
}

SourceFile *dir_find_file(const SourceDirectory *dir, const char *name)
{
    const char *stored_name = dir->files ? g_hash_table_lookup(dir->files, name) : nullptr;
    return stored_name ? get_file_from_name(stored_name) : nullptr;
}

static SourceFile *file_new(SourceTree *tree, SourceDirectory *dir, const char *name)
{
    const size_t name_size = strlen(name) + 1;
    const size_t unaligned_size = tree->options.client_data_size +
                                  MAX(offsetof(SourceFile, name) + name_size, sizeof(SourceFile));
    const size_t size = (unaligned_size + 7) & ~(size_t)7;
    if (tree->arena_free_bytes < size) {
        g_ptr_array_add(tree->arena, g_malloc0(ARENA_BLOCK_SIZE));
        tree->arena_free_bytes = ARENA_BLOCK_SIZE;
    }
    char *block = tree->arena->pdata[tree->arena->len - 1];
    SourceFile *file = (SourceFile *)(block + ARENA_BLOCK_SIZE - tree->arena_free_bytes +
                                      tree->options.client_data_size);
    tree->arena_free_bytes -= size;
    file->dir = dir;
    memcpy(file->name, name, name_size);
    if (!dir->files)
        dir->files = g_hash_table_new(g_str_hash, g_str_equal);
    g_hash_table_add(dir->files, file->name);
    return file;
}

SourceFile *tree_get_file(SourceTree *tree, const char *path, bool create)
{
    const size_t length = get_dirname_length(path, strlen(path));
    SourceDirectory *dir = tree_get_dir(tree, path, length, create);
    if (!dir)
        return nullptr;
    const char *name = path + length + (path[length] == '/');
    SourceFile *file = dir_find_file(dir, name);
    return file || !create ? file : file_new(tree, dir, name);
}

const char *dir_get_name(const SourceDirectory *dir)
{
    const char *slash = strrchr(dir->path, '/');
    return slash ? slash + 1 : dir->path;
}

const char *dir_get_disk_path(const SourceDirectory *dir)
{
    return dir->path_length > 0 ? dir->path : ".";
}

size_t dir_join_path(const SourceDirectory *dir, const char *name, char path[PATH_MAX])
{
    const size_t name_length = strlen(name);
    size_t length = dir->path_length;
    if (length + name_length + 2 > PATH_MAX) {
        path[0] = '\0';
        return 0;
    }
    memcpy(path, dir->path, length);
    if (length > 0 && path[length - 1] != '/')
        path[length++] = '/';
    memcpy(path + length, name, name_length + 1);
    return length + name_length;
}

size_t file_get_path(const SourceFile *file, char path[PATH_MAX])
{
    return dir_join_path(file->dir, file->name, path);
}

int file_compare_paths(const SourceFile *left, const SourceFile *right)
{
    if (left->dir == right->dir)
        return strcmp(left->name, right->name);
    char left_path[PATH_MAX];
    char right_path[PATH_MAX];
    file_get_path(left, left_path);
    file_get_path(right, right_path);
    return strcmp(left_path, right_path);
}

void dir_for_each_file(const SourceDirectory *dir, SourceFileVisitor *visit, void *data)
{
    if (!dir->files)
        return;
    /* Iterates over a copy, because `visit` may add files. */
    guint count = 0;
    g_autofree void **names = g_hash_table_get_keys_as_array(dir->files, &count);
    for (guint i = 0; i < count; i++)
        visit(get_file_from_name(names[i]), data);
}

void tree_for_each_file(const SourceTree *tree, SourceFileVisitor *visit, void *data)
{
    g_autoptr(GList) dirs = g_hash_table_get_values(tree->dirs);
    for (const GList *item = dirs; item; item = item->next)
        dir_for_each_file(item->data, visit, data);
}

bool tree_is_excluded(const SourceTree *tree, const char *path)
{
    return strcmp(path, tree->store_path) == 0 || g_strcmp0(path, tree->mount_path) == 0;
}

bool tree_is_under_mount(const SourceTree *tree, const char *path)
{
    return tree->mount_path && path_strip_directory(path, tree->mount_path);
}

bool tree_is_link_into_mount(const SourceTree *tree, const char *link)
{
    /* Following such a link would deadlock on our own FUSE request. */
    return tree->options.mount_point &&
           path_resolves_into(tree->options.rules->directory, link, tree->options.mount_point);
}

int stat_nofollow(const char *path, struct statx *status)
{
    const int flags = AT_SYMLINK_NOFOLLOW | AT_STATX_FORCE_SYNC;
    return statx(AT_FDCWD, path, flags, STATX_BASIC_STATS, status) == 0 ? 0 : errno;
}

void tree_invalidate_file(SourceTree *tree, SourceFile *file)
{
    if (!file->stat_valid)
        return;
    tree->shadowed_count -= file->shadowed;
    file->stat_valid = file->shadowed = false;
    file->invalidated = true;
    tree->options.observer.file_invalidated(file, tree->options.observer.data);
}

void tree_set_error(SourceTree *tree, SourceFile *file, char *message)
{
    file->unreadable = file->unwatched = true;
    g_hash_table_insert(tree->error_messages, file, message);
}

const char *tree_get_error(const SourceTree *tree, const SourceFile *file)
{
    return g_hash_table_lookup(tree->error_messages, file);
}
