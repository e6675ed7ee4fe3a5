/* Decides which paths can be inputs. Uses only libc, because the tracer shares it. */
#pragma once

#include <limits.h>

typedef enum {
    PATH_ORDINARY,
    PATH_SOFTWARE,
    PATH_IGNORED,
    PATH_IN_MOUNT
} PathClass;

/* Absolute directories without symbolic links. `mount` and `home` may be nullptr. */
typedef struct {
    const char *project, *store, *mount, *home;
    bool tracks_software; /* nothing is PATH_SOFTWARE */
} PathScope;

/* Classifies the absolute, normalized or unnormalized `path`, without accessing the mount. For
 * PATH_ORDINARY, sets `resolved` to the path without links; a link in the last component is
 * followed only with `follows_link`. */
PathClass classify_path(const PathScope *scope, const char *path, bool follows_link,
                        char resolved[PATH_MAX]);

/* Returns whether `path` is in a directory of the operating system's packages. */
bool is_system_path(const char *path);

/* Matches .git, __pycache__ and editors' temporary files. */
bool is_ignored_name(const char *name);

/* Returns whether `path` equals `directory` or lies beneath it. `directory` may be nullptr. */
bool is_path_within(const char *path, const char *directory);
