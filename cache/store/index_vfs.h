/* The SQLite VFS of the index. It wraps unix-excl, which lets the connections of one process share
 * a WAL without shared memory, as NFS requires. It retries a failed read, and reports a persistent
 * failure as an I/O error, where SQLite would report EIO as corruption. */
#pragma once

/* Registers the VFS on first use. For any thread. */
const char *index_vfs_get_name(void);

/* Counts the calling thread's failed reads, which an integrity check reports as damaged pages. */
unsigned index_vfs_get_failure_count(void);
