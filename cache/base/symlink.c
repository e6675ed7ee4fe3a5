#include "cache/base/symlink.h"

#include "rules/pattern/path.h"

#include <glib.h>
#include <string.h>

static constexpr unsigned MAX_SYMLINKS = 40;

bool path_resolves_into(const char *base, const char *path, const char *directory)
{
    g_autofree char *resolved = g_strdup(path[0] == '/' ? "/" : base);
    g_autoptr(GString) remaining = g_string_new(path);
    for (unsigned link_count = 0; remaining->len > 0 && link_count < MAX_SYMLINKS;) {
        const size_t length = strcspn(remaining->str, "/");
        g_autofree char *name = g_strndup(remaining->str, length);
        g_string_erase(remaining, 0, (gssize)MIN(length + 1, remaining->len));
        g_autofree char *next_path = g_canonicalize_filename(name, resolved);
        if (path_strip_directory(next_path, directory))
            return true;
        g_autofree char *target = g_file_read_link(next_path, nullptr);
        if (!target) {
            g_free(resolved);
            resolved = g_steal_pointer(&next_path);
            continue;
        }
        link_count++;
        g_string_prepend(g_string_prepend_c(remaining, '/'), target);
        if (target[0] == '/')
            resolved[1] = '\0';
    }
    return false;
}
