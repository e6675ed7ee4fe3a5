/* Files that hold one compressed stream. For any thread. Descriptors are read from offset 0, and
 * stay open. libarchive is loaded on first use. */
#pragma once

#include "cache/base/digest.h"

/* If a source exists in several formats, the first of these is used. */
typedef enum : uint8_t {
    COMPRESSION_NONE,
    COMPRESSION_GZIP,
    COMPRESSION_BZIP2,
    COMPRESSION_XZ,
    COMPRESSION_ZSTD,
    COMPRESSION_COUNT
} Compression;

/* Returns the suffix with its dot, or "" for COMPRESSION_NONE. */
const char *compression_get_suffix(Compression format);

/* Returns the format that the suffix of `path` names. */
Compression compression_from_path(const char *path);

/* Accepts a suffix without its dot, or the name of the format's tool. */
Compression compression_from_name(const char *name);

/* Hashes the decompressed content, and writes it to `output_fd` unless that is negative. Fails with
 * EIO if `input_fd` is not a complete file of `format`. */
bool decompress_file(Compression format, int input_fd, int output_fd, Digest *digest,
                     GError **error);

bool compress_file(Compression format, int input_fd, int output_fd, GError **error);
