#include "fs/cli/private.h"
#include "rules/pattern/path.h"

#include <limits.h>
#include <unistd.h>

static constexpr int MOUNT_POINT_FIELD = 4;
static constexpr int MAX_SYMLINKS = 40;

static void mount_entry_free(void *data)
{
    MountEntry *mount = data;
    g_free(mount->directory);
    g_free(mount->store);
    g_free(mount);
}

GPtrArray *read_mount_table(void)
{
    static const char type[] = " - fuse.derivefs ";
    GPtrArray *mounts = g_ptr_array_new_with_free_func(mount_entry_free);
    g_autofree char *table = nullptr;
    if (!g_file_get_contents("/proc/self/mountinfo", &table, nullptr, nullptr))
        return mounts;
    char *cursor = table;
    for (char *line; (line = strsep(&cursor, "\n"));) {
        char *source = strstr(line, type);
        if (!source)
            continue;
        source += strlen(type);
        for (int field = 0; field < MOUNT_POINT_FIELD; field++)
            strsep(&line, " ");
        /* mountinfo escapes whitespace and backslashes in octal. */
        const MountEntry mount = {g_strcompress(strsep(&line, " ")),
                                  g_strcompress(strsep(&source, " "))};
        g_ptr_array_add(mounts, g_memdup2(&mount, sizeof mount));
    }
    return mounts;
}

static const MountEntry *find_containing_mount(const GPtrArray *mounts, const char *path)
{
    for (guint i = mounts->len; i-- > 0;) {
        const MountEntry *mount = mounts->pdata[i];
        if (path_strip_directory(path, mount->directory))
            return mount;
    }
    return nullptr;
}

/* Moves the first component of `remaining` to `resolved`, expanding it if it is a symlink. */
static void resolve_component(const GPtrArray *mounts, GString *resolved, GString *remaining,
                              int *symlink_count)
{
    const size_t length = strcspn(remaining->str, "/");
    const size_t parent_length = resolved->len;
    g_autofree char *name = g_strndup(remaining->str, length);
    g_string_erase(remaining, 0, (gssize)MIN(length + 1, remaining->len));
    if (g_str_equal(name, "..") && parent_length > 0)
        g_string_truncate(resolved, strrchr(resolved->str, '/') - resolved->str);
    if (!*name || g_str_equal(name, ".") || g_str_equal(name, ".."))
        return;
    g_string_append(g_string_append_c(resolved, '/'), name);
    if (find_containing_mount(mounts, resolved->str))
        return;
    char target[PATH_MAX];
    const ssize_t size = readlink(resolved->str, target, sizeof target);
    if (size <= 0 || ++*symlink_count > MAX_SYMLINKS)
        return;
    g_string_truncate(resolved, target[0] == '/' ? 0 : parent_length);
    g_string_prepend_len(g_string_prepend_c(remaining, '/'), target, size);
}

char *resolve_outside_mounts(const GPtrArray *mounts, const char *path,
                             const MountEntry **containing_mount)
{
    /* g_get_current_dir would stat the directory. */
    g_autofree char *cwd = path[0] == '/' ? nullptr : getcwd(nullptr, 0);
    GString *resolved = g_string_new(g_strcmp0(cwd, "/") == 0 ? nullptr : cwd);
    g_autoptr(GString) remaining = g_string_new(path);
    for (int symlink_count = 0; remaining->len > 0;)
        resolve_component(mounts, resolved, remaining, &symlink_count);
    if (resolved->len == 0)
        g_string_append_c(resolved, '/');
    if (containing_mount)
        *containing_mount = find_containing_mount(mounts, resolved->str);
    return g_string_free(resolved, false);
}
