#include "rules/pattern/path.h"

#include <glib.h>
#include <string.h>

size_t path_get_scheme_length(const char *path)
{
    size_t length = 0;
    while (g_ascii_isalnum(path[length]))
        length++;
    return length > 0 && g_str_has_prefix(path + length, "://") ? length + 3 : 0;
}

const char *path_strip_directory(const char *path, const char *directory)
{
    const size_t length = strcmp(directory, "/") == 0 ? 0 : strlen(directory);
    if (strncmp(path, directory, length) != 0 || (path[length] && path[length] != '/'))
        return nullptr;
    return path + length + (path[length] == '/');
}

static char *make_absolute(const char *path, const char *directory)
{
    /* POSIX, and therefore GLib, preserves exactly two leading slashes. */
    while (g_str_has_prefix(path, "//"))
        path++;
    return g_canonicalize_filename(path, directory);
}

char *path_canonicalize(const char *path, const char *directory)
{
    const size_t scheme_length = path_get_scheme_length(path);
    if (scheme_length) {
        const size_t origin_length = scheme_length + strcspn(path + scheme_length, "/");
        g_autofree char *url_path = make_absolute(path + origin_length, "/");
        return g_strdup_printf("%.*s%s", (int)origin_length, path, url_path[1] ? url_path : "");
    }
    g_autofree char *expanded = g_str_has_prefix(path, "~/")
                                    ? g_build_filename(g_get_home_dir(), path + 2, nullptr)
                                    : nullptr;
    g_autofree char *absolute = make_absolute(expanded ? expanded : path, directory);
    const char *relative = path_strip_directory(absolute, directory);
    return g_strdup(relative ? relative : absolute);
}
