/* Content digests (XXH3-128), and stamps, which detect changes from metadata. For any thread. */
#pragma once

#include "cache/base/error.h"

#include <stdint.h>
#include <sys/stat.h>

typedef struct {
    uint64_t high, low;
} Digest;

constexpr int DIGEST_TEXT_SIZE = 33;

static inline bool digest_equal(Digest left, Digest right)
{
    return left.high == right.high && left.low == right.low;
}

Digest digest_bytes(const void *bytes, size_t size);

/* Hashes the whole file, regardless of the offset of `fd`. `size` may be nullptr. */
bool digest_fd(int fd, Digest *digest, uint64_t *size, GError **error);
void digest_format(Digest digest, char text[DIGEST_TEXT_SIZE]);
bool digest_parse(const char *text, Digest *digest);

/* For a GHashTable whose keys point to digests. */
guint digest_key_hash(const void *digest);
gboolean digest_key_equal(const void *left, const void *right);

/* The set frees its elements, each of which starts with a Digest. */
GHashTable *digest_set_new(void);

/* A hash of inode, size, mtime and ctime. Never STAMP_NONE. */
typedef uint64_t Stamp;
constexpr Stamp STAMP_NONE = 0;

/* A statx that follows symbolic links and bypasses the attribute cache of NFS and FUSE. An empty
 * `path` selects `directory_fd` itself, which may be any open file. Sets errno. */
bool stat_uncached(int directory_fd, const char *path, struct statx *status);

/* Omits the device number, which a remount may change, unless the timestamps are too coarse to
 * tell the files of two filesystems apart. */
Stamp stamp_compute(const struct statx *status);
Stamp stamp_compute_with_device(const struct statx *status);

/* Returns whether ctime is so recent that another write might leave the stamp unchanged. */
static inline int64_t timestamp_to_microseconds(struct statx_timestamp timestamp)
{
    return timestamp.tv_sec * G_USEC_PER_SEC + timestamp.tv_nsec / 1000;
}

bool stamp_is_racy(const struct statx *status);
