/* Remembers the digests of discovered inputs, so that a file that many jobs read is hashed once.
 * For any thread. */
#pragma once

#include "cache/base/digest.h"

typedef struct DigestCache DigestCache;

DigestCache *digest_cache_new(void);
void digest_cache_free(DigestCache *cache);

/* Returns false if `path` is unreadable or not a regular file. */
bool digest_cache_hash_file(DigestCache *cache, const char *path, Digest *digest);
