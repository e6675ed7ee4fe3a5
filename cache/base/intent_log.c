/* Each record is the target of a symbolic link, which is created atomically without an fsync. */
#include "cache/base/intent_log.h"

#include "cache/base/digest.h"
#include "cache/base/file_io.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

typedef struct {
    int64_t creation_time_us;
    char name[DIGEST_TEXT_SIZE];
} IntentLink;

static char *get_link_path(const char *directory, const char *record)
{
    char name[DIGEST_TEXT_SIZE];
    digest_format(digest_bytes(record, strlen(record)), name);
    return g_build_filename(directory, name, nullptr);
}

bool intent_log_begin(const char *directory, const char *record, GError **error)
{
    g_autofree char *link_path = get_link_path(directory, record);
    return (make_parent_directories(link_path) &&
            (symlink(record, link_path) == 0 || errno == EEXIST)) ||
           fail_with_errno(error, "cannot write in %s", directory);
}

void intent_log_end(const char *directory, const char *record)
{
    g_autofree char *link_path = get_link_path(directory, record);
    unlink(link_path);
}

static int compare_newest_first(const void *left, const void *right)
{
    const int64_t left_time = ((const IntentLink *)left)->creation_time_us;
    const int64_t right_time = ((const IntentLink *)right)->creation_time_us;
    return (left_time < right_time) - (left_time > right_time);
}

bool intent_log_recover(const char *directory, IntentRecoveryCallback *recover, void *data,
                        GError **error)
{
    g_autoptr(GArray) links = g_array_new(false, false, sizeof(IntentLink));
    g_autoptr(DIR) stream = open_directory(AT_FDCWD, directory);
    for (const char *name = nullptr; (name = read_entry_name(stream));) {
        struct stat status = {};
        fstatat(dirfd(stream), name, &status, AT_SYMLINK_NOFOLLOW);
        IntentLink link = {.creation_time_us = status.st_mtim.tv_sec * G_USEC_PER_SEC +
                                               status.st_mtim.tv_nsec / 1000};
        g_strlcpy(link.name, name, sizeof link.name);
        g_array_append_val(links, link);
    }
    g_array_sort(links, compare_newest_first);
    for (guint i = 0; i < links->len; i++) {
        g_autofree char *link_path =
            g_build_filename(directory, g_array_index(links, IntentLink, i).name, nullptr);
        g_autofree char *record = g_file_read_link(link_path, nullptr);
        const IntentStatus status = record ? recover(record, data, error) : INTENT_RESOLVED;
        if (status == INTENT_FAILED)
            return false;
        if (status == INTENT_RESOLVED)
            unlink(link_path);
    }
    return true;
}
