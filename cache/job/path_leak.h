/* Finds the paths of the work directory in a staged command's output. For any thread. */
#pragma once

#include <glib.h>

/* In order of increasing certainty. */
typedef enum {
    PATH_LEAK_NONE,
    PATH_LEAK_POSSIBLE, /* the format hides its file names, or has them relative to the output */
    PATH_LEAK_IN_TEXT,
    PATH_LEAK_IN_ARCHIVE /* or in compressed text */
} PathLeak;

/* Searches text, archives and gzip files for `markers`, a nullptr-terminated array of strings
 * shorter than PATH_MAX. Other binary formats have names only as metadata, and are not searched. */
PathLeak path_leak_find(const char *path, const char *const *markers);

/* In the text file at `path`, replaces each confined path under `directory` with the real path. */
[[nodiscard]] bool path_leak_rewrite(const char *path, const char *directory, GError **error);
