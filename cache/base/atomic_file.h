/* Writes a file that appears at its path complete or not at all. For any thread.
 *
 *     g_auto(AtomicFile) file = atomic_file_open(directory, ATOMIC_FILE_DURABLE);
 *     return file.fd >= 0 && write_all(file.fd, bytes, size) && atomic_file_commit(&file, path);
 *
 * Failures set errno. An uncommitted file is deleted when it is cleared. */
#pragma once

#include <glib.h>

typedef enum {
    /* Syncs the content before the rename. A durable name also requires a directory sync. */
    ATOMIC_FILE_DURABLE = 1 << 0,
    /* The commit fails with EEXIST if its path exists. */
    ATOMIC_FILE_NO_REPLACE = 1 << 1,
    /* Uses O_TMPFILE where it is supported, so that a crash leaves no temporary file. Requires
     * ATOMIC_FILE_NO_REPLACE. */
    ATOMIC_FILE_UNNAMED = 1 << 2
} AtomicFileFlags;

typedef struct {
    int fd;               /* read-write, created with mode 0600; -1 if opening failed */
    char *temporary_path; /* nullptr if the file is unnamed or committed */
    AtomicFileFlags flags;
} AtomicFile;

/* Creates .derivefs-XXXXXX in `directory`, which must be on the destination's filesystem. */
[[nodiscard]] AtomicFile atomic_file_open(const char *directory, AtomicFileFlags flags);

/* Creates `temporary_path`, replacing the file that an interrupted attempt left there. */
[[nodiscard]] AtomicFile atomic_file_open_named(const char *temporary_path, AtomicFileFlags flags);

/* Closes the file and moves it to `path`. After EEXIST or EXDEV the call may be repeated. */
[[nodiscard]] bool atomic_file_commit(AtomicFile *file, const char *path);

/* The first half of a commit, for a caller that moves the file itself and then frees and resets
 * `temporary_path`. Reports delayed write errors. */
[[nodiscard]] bool atomic_file_close(AtomicFile *file);

/* Preserves errno. */
void atomic_file_clear(AtomicFile *file);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(AtomicFile, atomic_file_clear)
