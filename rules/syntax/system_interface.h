/* The parser's access to files and processes, which callers can replace. Paths are absolute. */
#pragma once

#include <glib.h>
#include <sys/types.h>

constexpr int MAX_FILE_BYTES = 16 << 20; /* also limits a command's output */

typedef struct {
    /* Fails with G_FILE_ERROR_NOENT if `path` does not exist. */
    GString *(*read_file)(const char *path, GError **error);
    /* Returns the standard output of the shell command `command`. */
    GString *(*run_command)(const char *command, const char *directory, char **environment,
                            GError **error);
    /* Returns 0 if `path` does not exist. */
    mode_t (*get_mode)(const char *path);
    /* Returns nullptr unless `path` is a symbolic link. */
    char *(*read_link)(const char *path);
} SystemInterface;

extern const SystemInterface LOCAL_SYSTEM;
