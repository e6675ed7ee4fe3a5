#include "cache/job/path_leak.h"

#include "cache/base/file_io.h"

#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

static constexpr size_t BUFFER_SIZE = 64 * 1024;
static constexpr size_t TEXT_PROBE_SIZE = 4096;

typedef enum {
    FORMAT_TEXT,
    FORMAT_ARCHIVE,
    FORMAT_OPAQUE,
    FORMAT_BINARY
} ContentFormat;

/* Single NUL bytes separate the names that `md5sum -z` or `find -print0` writes. */
static bool is_text(const char *bytes, size_t size)
{
    for (size_t i = 0; i < MIN(size, TEXT_PROBE_SIZE); i++)
        if (bytes[i] ? (guchar)bytes[i] < '\a' : i == 0 || !bytes[i - 1])
            return false;
    return true;
}

static ContentFormat detect_format(const char *bytes, size_t size)
{
    static const struct {
        size_t offset;
        const char *magic;
        ContentFormat format;
    } signatures[] = {
        {257, "ustar", FORMAT_ARCHIVE},
        {0, "PK\x03\x04", FORMAT_ARCHIVE},
        {0, "07070", FORMAT_ARCHIVE},
        {0, "\xc7\x71", FORMAT_ARCHIVE}, /* cpio */
        {1, "7zXZ", FORMAT_OPAQUE},
        {0, "BZh", FORMAT_OPAQUE},
        {0, "\x28\xb5\x2f\xfd", FORMAT_OPAQUE}, /* zstd */
        {0, "\x04\x22\x4d\x18", FORMAT_OPAQUE}, /* lz4 */
        {0, "7z\xbc\xaf", FORMAT_OPAQUE},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(signatures); i++) {
        const size_t length = strlen(signatures[i].magic);
        if (size >= signatures[i].offset + length &&
            memcmp(bytes + signatures[i].offset, signatures[i].magic, length) == 0)
            return signatures[i].format;
    }
    return is_text(bytes, size) ? FORMAT_TEXT : FORMAT_BINARY;
}

static bool contains_marker(const char *bytes, size_t size, const char *const *markers)
{
    for (; *markers; markers++)
        if (memmem(bytes, size, *markers, strlen(*markers)))
            return true;
    return false;
}

static PathLeak search_stream(gzFile stream, const char *const *markers)
{
    g_autofree char *buffer = g_malloc(BUFFER_SIZE);
    size_t size = gzfread(buffer, 1, BUFFER_SIZE, stream);
    const ContentFormat format = detect_format(buffer, size);
    if (format == FORMAT_OPAQUE || format == FORMAT_BINARY)
        return format == FORMAT_OPAQUE ? PATH_LEAK_POSSIBLE : PATH_LEAK_NONE;
    /* GDAL writes each source's path relative to the VRT file where it can. */
    const bool is_relative =
        size >= strlen("<VRTDataset") && !memcmp(buffer, "<VRTDataset", strlen("<VRTDataset"));
    while (!contains_marker(buffer, size, markers)) {
        if (size < BUFFER_SIZE)
            return is_relative ? PATH_LEAK_POSSIBLE : PATH_LEAK_NONE;
        memmove(buffer, buffer + BUFFER_SIZE - PATH_MAX, PATH_MAX);
        size = PATH_MAX + gzfread(buffer + PATH_MAX, 1, BUFFER_SIZE - PATH_MAX, stream);
    }
    return format == FORMAT_TEXT && gzdirect(stream) ? PATH_LEAK_IN_TEXT : PATH_LEAK_IN_ARCHIVE;
}

PathLeak path_leak_find(const char *path, const char *const *markers)
{
    const int fd = open_regular_file(path);
    gzFile stream = fd < 0 ? nullptr : gzdopen(fd, "rb");
    if (!stream)
        return PATH_LEAK_NONE;
    const PathLeak leak = search_stream(stream, markers);
    gzclose(stream);
    return leak;
}

/* The inverse of confine_path. Returns the end of the part of `confined` that it has consumed. */
static const char *append_real_prefix(GString *text, const char *confined)
{
    if (g_str_has_prefix(confined, ".root/"))
        return confined + strlen(".root");
    for (; g_str_has_prefix(confined, ".up/"); confined += strlen(".up/"))
        g_string_append(text, "../");
    return confined;
}

bool path_leak_rewrite(const char *path, const char *directory, GError **error)
{
    g_autofree char *content = nullptr;
    size_t size = 0;
    struct stat status;
    if (stat(path, &status) != 0 || !g_file_get_contents(path, &content, &size, nullptr))
        return fail_with_errno(error, "cannot read %s", path);
    g_autofree char *prefix = g_strconcat(directory, "/", nullptr);
    g_autoptr(GString) text = g_string_sized_new(size);
    const char *cursor = content, *end = content + size;
    for (const char *match; (match = memmem(cursor, end - cursor, prefix, strlen(prefix)));) {
        g_string_append_len(text, cursor, match - cursor);
        cursor = append_real_prefix(text, match + strlen(prefix));
    }
    g_string_append_len(text, cursor, end - cursor);
    return g_file_set_contents_full(path, text->str, (gssize)text->len,
                                    G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_DURABLE,
                                    (int)(status.st_mode & ACCESSPERMS), nullptr) ||
           fail_with_errno(error, "cannot write %s", path);
}
