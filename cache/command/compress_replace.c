#include "cache/command/compress_replace.h"

#include "cache/base/atomic_file.h"
#include "cache/base/crash_point.h"
#include "cache/base/file_io.h"
#include "cache/base/filesystem.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define BUSY "it is in use, or has changed"

static char *get_compressed_path(const CompressedReplacement *replacement)
{
    return g_strconcat(replacement->path, compression_get_suffix(replacement->format), nullptr);
}

static bool copy_attributes(int fd, const struct stat *status)
{
    /* If the group cannot be preserved, its permission bits are dropped. */
    const bool has_group = fchown(fd, status->st_uid, status->st_gid) == 0 ||
                           fchown(fd, (uid_t)-1, status->st_gid) == 0;
    const struct timespec times[] = {status->st_atim, status->st_mtim};
    return fchmod(fd, status->st_mode & (has_group ? ACCESSPERMS : S_IRWXU | S_IRWXO)) == 0 &&
           futimens(fd, times) == 0;
}

/* The file is unnamed until complete, so that a crash leaves nothing that a pattern could match. */
static bool write_new(CompressedReplacement *replacement, int source_fd, const struct stat *status,
                      const char *target)
{
    g_autofree char *directory = g_path_get_dirname(target);
    g_auto(AtomicFile) file = atomic_file_open(
        directory, ATOMIC_FILE_DURABLE | ATOMIC_FILE_NO_REPLACE | ATOMIC_FILE_UNNAMED);
    Digest digest;
    if (file.fd < 0)
        return fail_with_errno(&replacement->error, "cannot write in %s", directory);
    if (!compress_file(replacement->format, source_fd, file.fd, &replacement->error) ||
        !decompress_file(replacement->format, file.fd, -1, &digest, &replacement->error))
        return false;
    if (!digest_equal(digest, replacement->digest))
        return fail_with_code(&replacement->error, EAGAIN, BUSY);
    check_crash_point("compress-written");
    replacement->is_new = (copy_attributes(file.fd, status) && atomic_file_commit(&file, target)) ||
                          fail_with_errno(&replacement->error, "cannot write %s", target);
    check_crash_point("compress-named");
    return replacement->is_new;
}

static bool accept_existing(CompressedReplacement *replacement, int source_fd, const char *target)
{
    scoped_fd const int fd = open(target, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    Digest source_digest;
    Digest target_digest;
    if (!digest_fd(source_fd, &source_digest, nullptr, &replacement->error))
        return false;
    if (!digest_equal(source_digest, replacement->digest))
        return fail_with_code(&replacement->error, EAGAIN, BUSY);
    if (fd < 0 || !decompress_file(replacement->format, fd, -1, &target_digest, nullptr) ||
        !digest_equal(source_digest, target_digest))
        return fail_with_code(&replacement->error, EEXIST, "%s holds something else, so both stay",
                              target);
    return fsync(fd) == 0 || fail_with_errno(&replacement->error, "cannot sync %s", target);
}

static bool sync_directory(CompressedReplacement *replacement)
{
    g_autofree char *directory = g_path_get_dirname(replacement->path);
    scoped_fd const int fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return (fd >= 0 && (fsync(fd) == 0 || errno == EINVAL)) ||
           fail_with_errno(&replacement->error, "cannot sync %s", directory);
}

/* An existing compressed file is the only target: a second one might never be read. */
static void select_existing_format(CompressedReplacement *replacement)
{
    struct stat status;
    for (Compression format = COMPRESSION_GZIP; format < COMPRESSION_COUNT; format++) {
        g_autofree char *path =
            g_strconcat(replacement->path, compression_get_suffix(format), nullptr);
        if (lstat(path, &status) == 0) {
            replacement->format = format;
            return;
        }
    }
}

void compressed_replacement_write(CompressedReplacement *replacement)
{
    select_existing_format(replacement);
    g_autofree char *target = get_compressed_path(replacement);
    struct stat status;
    struct stat existing;
    scoped_fd const int source_fd = file_snapshot_take(replacement->path, &replacement->snapshot)
                                        ? open_regular_file(replacement->path)
                                        : -1;
    if (source_fd < 0 || fstat(source_fd, &status) != 0)
        fail_with_errno(&replacement->error, "cannot read it");
    else if (status.st_nlink > 1)
        fail_with_code(&replacement->error, EAGAIN,
                       "it has other links, so no space would be saved");
    else
        replacement->is_compressed =
            (lstat(target, &existing) == 0 ? accept_existing(replacement, source_fd, target)
                                           : write_new(replacement, source_fd, &status, target)) &&
            sync_directory(replacement);
}

static bool is_file_unchanged(const CompressedReplacement *replacement)
{
    scoped_fd const int fd = open_regular_file(replacement->path);
    return fd >= 0 && detect_file_writers(fd) != WRITERS_PRESENT &&
           detect_file_change(&replacement->snapshot, replacement->path, &replacement->digest) ==
               FILE_UNCHANGED;
}

bool compressed_replacement_finish(CompressedReplacement *replacement, bool is_in_use)
{
    if (replacement->is_compressed && (is_in_use || !is_file_unchanged(replacement)))
        fail_with_code(&replacement->error, EAGAIN, BUSY);
    else if (replacement->is_compressed && unlink(replacement->path) != 0)
        fail_with_errno(&replacement->error, "cannot delete it");
    g_autofree char *target = get_compressed_path(replacement);
    if (replacement->error && replacement->is_new)
        unlink(target);
    check_crash_point("compress-finished");
    return replacement->is_compressed && !replacement->error;
}
