#include "cache/base/digest.h"

#include <fcntl.h>
#include <unistd.h>

#define XXH_STATIC_LINKING_ONLY
#include <xxhash.h>
#ifdef HAVE_XXH_DISPATCH
#include <xxh_x86dispatch.h>
#endif

static constexpr size_t CHUNK_SIZE = 64 * 1024;
/* Two ticks of the slowest kernel clock. */
static constexpr int FINE_TICK_US = 20 * 1000;
/* FAT's resolution, assumed for timestamps without a fractional part. */
static constexpr int COARSE_TICK_US = 2 * G_USEC_PER_SEC;

#ifdef HAVE_XXH_DISPATCH
/* libxxhash selects its SIMD implementation on first use, without a lock. */
__attribute__((constructor)) static void initialize_simd_dispatch(void)
{
    static const char long_input[1024];
    volatile XXH64_hash_t hash = XXH3_64bits(long_input, sizeof long_input);
    (void)hash;
}
#endif

static Digest convert_hash(XXH128_hash_t hash)
{
    return (Digest){hash.high64, hash.low64};
}

Digest digest_bytes(const void *bytes, size_t size)
{
    return convert_hash(XXH3_128bits(bytes, size));
}

bool digest_fd(int fd, Digest *digest, uint64_t *size, GError **error)
{
    char chunk[CHUNK_SIZE];
    XXH3_state_t state;
    XXH3_INITSTATE(&state);
    XXH3_128bits_reset(&state);
    off_t offset = 0;
    ssize_t read_size = 0;
    while ((read_size = TEMP_FAILURE_RETRY(pread(fd, chunk, sizeof chunk, offset))) > 0) {
        XXH3_128bits_update(&state, chunk, read_size);
        offset += read_size;
    }
    if (read_size < 0)
        return fail_with_errno(error, "cannot read");
    *digest = convert_hash(XXH3_128bits_digest(&state));
    if (size)
        *size = offset;
    return true;
}

void digest_format(Digest digest, char text[DIGEST_TEXT_SIZE])
{
    for (int i = 0; i < DIGEST_TEXT_SIZE - 1; i++) {
        const uint64_t word = i < 16 ? digest.high : digest.low;
        text[i] = "0123456789abcdef"[(word >> (60 - 4 * (i % 16))) & 15];
    }
    text[DIGEST_TEXT_SIZE - 1] = '\0';
}

bool digest_parse(const char *text, Digest *digest)
{
    *digest = (Digest){};
    for (int i = 0; i < DIGEST_TEXT_SIZE - 1; i++) {
        const int value = g_ascii_xdigit_value(text[i]);
        if (value < 0)
            return false;
        uint64_t *word = i < 16 ? &digest->high : &digest->low;
        *word = *word << 4 | (unsigned)value;
    }
    return text[DIGEST_TEXT_SIZE - 1] == '\0';
}

guint digest_key_hash(const void *digest)
{
    return (guint)((const Digest *)digest)->low;
}

gboolean digest_key_equal(const void *left, const void *right)
{
    return digest_equal(*(const Digest *)left, *(const Digest *)right);
}

bool stat_uncached(int directory_fd, const char *path, struct statx *status)
{
    const int flags = AT_STATX_FORCE_SYNC | (*path ? 0 : AT_EMPTY_PATH);
    return statx(directory_fd, path, flags, STATX_BASIC_STATS | STATX_BTIME, status) == 0;
}

static Stamp hash_status(const struct statx *status, bool includes_device)
{
    const uint64_t fields[] = {
        includes_device ? (uint64_t)status->stx_dev_major << 32 | status->stx_dev_minor : 0,
        status->stx_ino,
        status->stx_size,
        status->stx_mtime.tv_sec,
        status->stx_ctime.tv_sec,
        (uint64_t)status->stx_mtime.tv_nsec << 32 | status->stx_ctime.tv_nsec,
    };
    const Stamp stamp = XXH3_64bits(fields, sizeof fields);
    return stamp == STAMP_NONE ? 1 : stamp;
}

Stamp stamp_compute(const struct statx *status)
{
    /* Images such as squashfs have no ctime of their own, and often one mtime for all files. */
    return hash_status(status, status->stx_ctime.tv_nsec == 0 &&
                                   status->stx_ctime.tv_sec == status->stx_mtime.tv_sec);
}

Stamp stamp_compute_with_device(const struct statx *status)
{
    return hash_status(status, true);
}

bool stamp_is_racy(const struct statx *status)
{
    /* A write updates ctime, which changes the stamp unless both are in the same clock tick. */
    const struct statx_timestamp change_time = status->stx_ctime;
    const double age_us = (double)g_get_real_time() - ((double)change_time.tv_sec * G_USEC_PER_SEC +
                                                       change_time.tv_nsec / 1000.0);
    const int tick_us = change_time.tv_nsec ? FINE_TICK_US : COARSE_TICK_US;
    /* A ctime up to an hour ahead is a file server's clock skew; a later one is not a real time. */
    return age_us < tick_us && age_us > -(double)G_TIME_SPAN_HOUR;
}

GHashTable *digest_set_new(void)
{
    return g_hash_table_new_full(digest_key_hash, digest_key_equal, g_free, nullptr);
}
