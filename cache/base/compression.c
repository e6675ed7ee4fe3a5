#include "cache/base/compression.h"

#include "cache/base/file_io.h"

#include <archive.h>
#include <archive_entry.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>
#include <xxhash.h>
#include <zlib.h>

static constexpr size_t CHUNK_SIZE = 64 * 1024;

static const struct {
    const char *suffix, *name;
    int filter_code;
} FORMATS[COMPRESSION_COUNT] = {
    [COMPRESSION_NONE] = {"", "none", ARCHIVE_FILTER_NONE},
    [COMPRESSION_GZIP] = {".gz", "gzip", ARCHIVE_FILTER_GZIP},
    [COMPRESSION_BZIP2] = {".bz2", "bzip2", ARCHIVE_FILTER_BZIP2},
    [COMPRESSION_XZ] = {".xz", "xz", ARCHIVE_FILTER_XZ},
    [COMPRESSION_ZSTD] = {".zst", "zstd", ARCHIVE_FILTER_ZSTD},
};

/* clang-format off */
#define FOR_EACH_LIBARCHIVE_FUNCTION(X)                                                            \
    X(entry_free) X(entry_new) X(entry_set_filetype) X(error_string)                               \
    X(filter_count) X(read_data) X(read_free) X(read_new) X(read_next_header) X(read_open_fd)      \
    X(read_support_filter_by_code) X(read_support_format_empty) X(read_support_format_raw)         \
    X(write_add_filter) X(write_close) X(write_data) X(write_free) X(write_header) X(write_new)    \
    X(write_open_fd) X(write_set_bytes_in_last_block) X(write_set_format_raw)
/* clang-format on */

#define DECLARE_FUNCTION(name) typeof(&archive_##name) name;
#define LOAD_FUNCTION(name) libarchive.name = dlsym(library, "archive_" #name);

static struct {
    FOR_EACH_LIBARCHIVE_FUNCTION(DECLARE_FUNCTION)
    typeof(&archive_errno) get_errno;
    char *load_error;
} libarchive;

static void load_library(void)
{
    void *library = dlopen("libarchive.so.13", RTLD_NOW);
    if (!library) {
        libarchive.load_error = g_strdup(dlerror());
        return;
    }
    FOR_EACH_LIBARCHIVE_FUNCTION(LOAD_FUNCTION)
    libarchive.get_errno = dlsym(library, "archive_errno");
}

static bool require_libarchive(GError **error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_library);
    return !libarchive.load_error ||
           fail_with_code(error, ELIBACC,
                          "compression needs libarchive; install the package libarchive13 (%s)",
                          libarchive.load_error);
}

const char *compression_get_suffix(Compression format)
{
    return FORMATS[format].suffix;
}

Compression compression_from_path(const char *path)
{
    const char *suffix = strrchr(path, '.');
    for (Compression format = COMPRESSION_GZIP; suffix && format < COMPRESSION_COUNT; format++)
        if (g_str_equal(suffix, FORMATS[format].suffix))
            return format;
    return COMPRESSION_NONE;
}

Compression compression_from_name(const char *name)
{
    for (Compression format = COMPRESSION_GZIP; format < COMPRESSION_COUNT; format++)
        if (g_str_equal(name, FORMATS[format].suffix + 1) ||
            g_str_equal(name, FORMATS[format].name))
            return format;
    return COMPRESSION_NONE;
}

/* Receives decompressed content. */
typedef struct {
    int fd; /* negative to hash only */
    XXH3_state_t *hash_state;
} ContentSink;

static bool write_chunk(const ContentSink *sink, const char *chunk, size_t size, GError **error)
{
    XXH3_128bits_update(sink->hash_state, chunk, size);
    return sink->fd < 0 || write_all(sink->fd, chunk, size) ||
           fail_with_errno(error, "cannot decompress it");
}

static bool fail_incomplete(GError **error, Compression format)
{
    return fail_with_code(error, EIO, "it is not a whole %s file", FORMATS[format].name);
}

/* Uses zlib, because libarchive does not verify the CRC of a gzip file. */
static bool read_gzip_stream(int fd, const ContentSink *sink, GError **error)
{
    const int stream_fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    gzFile stream = stream_fd < 0 ? nullptr : gzdopen(stream_fd, "rb");
    if (!stream) {
        close_scoped_fd(&stream_fd);
        return fail_with_errno(error, "cannot decompress it");
    }
    char chunk[CHUNK_SIZE];
    int size = gzread(stream, chunk, sizeof chunk);
    while (size > 0 && write_chunk(sink, chunk, size, error))
        size = gzread(stream, chunk, sizeof chunk);
    const bool is_gzip = !gzdirect(stream);
    return (gzclose_r(stream) == Z_OK && size == 0 && is_gzip) ||
           (size <= 0 && fail_incomplete(error, COMPRESSION_GZIP));
}

static bool read_archive_stream(Compression format, int fd, const ContentSink *sink, GError **error)
{
    if (!require_libarchive(error))
        return false;
    struct archive *reader = libarchive.read_new();
    libarchive.read_support_filter_by_code(reader, FORMATS[format].filter_code);
    libarchive.read_support_format_raw(reader);
    libarchive.read_support_format_empty(reader);
    /* The descriptor counts as one filter, so a file that is not compressed has only that. */
    const bool is_open = libarchive.read_open_fd(reader, fd, CHUNK_SIZE) == ARCHIVE_OK &&
                         libarchive.filter_count(reader) == 2;
    struct archive_entry *entry = nullptr;
    const int status = is_open ? libarchive.read_next_header(reader, &entry) : ARCHIVE_FATAL;
    char chunk[CHUNK_SIZE];
    la_ssize_t size = status == ARCHIVE_EOF ? 0 : -1;
    if (status == ARCHIVE_OK)
        size = libarchive.read_data(reader, chunk, sizeof chunk);
    while (size > 0 && write_chunk(sink, chunk, size, error))
        size = libarchive.read_data(reader, chunk, sizeof chunk);
    libarchive.read_free(reader);
    return size == 0 || (size < 0 && fail_incomplete(error, format));
}

bool decompress_file(Compression format, int input_fd, int output_fd, Digest *digest,
                     GError **error)
{
    if (lseek(input_fd, 0, SEEK_SET) != 0)
        return fail_with_errno(error, "cannot decompress it");
    const ContentSink sink = {output_fd, XXH3_createState()};
    XXH3_128bits_reset(sink.hash_state);
    const bool is_complete = format == COMPRESSION_GZIP
                                 ? read_gzip_stream(input_fd, &sink, error)
                                 : read_archive_stream(format, input_fd, &sink, error);
    const XXH128_hash_t hash = XXH3_128bits_digest(sink.hash_state);
    XXH3_freeState(sink.hash_state);
    *digest = (Digest){.high = hash.high64, .low = hash.low64};
    return is_complete;
}

static bool fail_with_writer_error(GError **error, struct archive *writer)
{
    const int code = libarchive.get_errno(writer);
    return fail_with_code(error, code > 0 ? code : EIO, "cannot compress it: %s",
                          code > 0 ? g_strerror(code) : libarchive.error_string(writer));
}

static bool write_archive_stream(struct archive *writer, int input_fd, GError **error)
{
    char chunk[CHUNK_SIZE];
    ssize_t size = 0;
    for (off_t offset = 0; (size = pread(input_fd, chunk, sizeof chunk, offset)) > 0;
         offset += size)
        if (libarchive.write_data(writer, chunk, size) != size)
            return fail_with_writer_error(error, writer);
    if (size < 0)
        return fail_with_errno(error, "cannot read it");
    return libarchive.write_close(writer) == ARCHIVE_OK || fail_with_writer_error(error, writer);
}

bool compress_file(Compression format, int input_fd, int output_fd, GError **error)
{
    if (!require_libarchive(error))
        return false;
    struct archive *writer = libarchive.write_new();
    struct archive_entry *entry = libarchive.entry_new();
    libarchive.entry_set_filetype(entry, AE_IFREG);
    libarchive.write_set_format_raw(writer);
    libarchive.write_set_bytes_in_last_block(writer, 1);
    const bool is_open =
        libarchive.write_add_filter(writer, FORMATS[format].filter_code) == ARCHIVE_OK &&
        libarchive.write_open_fd(writer, output_fd) == ARCHIVE_OK &&
        libarchive.write_header(writer, entry) == ARCHIVE_OK;
    const bool is_written = is_open ? write_archive_stream(writer, input_fd, error)
                                    : fail_with_writer_error(error, writer);
    libarchive.entry_free(entry);
    libarchive.write_free(writer);
    return is_written;
}
