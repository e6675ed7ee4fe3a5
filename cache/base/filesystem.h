/* Queries whose reliability depends on the filesystem type. */
#pragma once

/* Returns whether every change passes through this kernel, and is thus reported by inotify. */
bool filesystem_is_local(const char *path);

typedef enum {
    WRITERS_NONE,
    WRITERS_PRESENT,
    WRITERS_UNKNOWN /* the file has another owner, or is on a network or FUSE filesystem */
} WriterStatus;

/* Tests with a read lease whether the file is open for writing. SIGIO must be ignored. */
WriterStatus detect_file_writers(int fd);
