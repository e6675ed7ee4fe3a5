#include "cache/ingest/claim_rename.h"

#include "cache/base/atomic_file.h"
#include "cache/base/crash_point.h"
#include "cache/base/file_io.h"
#include "cache/base/intent_log.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

static char *get_log_directory(const Store *store)
{
    return g_build_filename(store_get_directory(store), "claims", nullptr);
}

static const char *get_basename(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static char *format_sibling(const char *path, const char *prefix, const char *name)
{
    return g_strdup_printf("%.*s%s%s", (int)(get_basename(path) - path), path, prefix, name);
}

/* Returns a sibling of `path` whose name is `prefix` and the hash of `key`. */
static char *format_hashed_sibling(const char *path, const char *prefix, const char *key)
{
    char name[DIGEST_TEXT_SIZE];
    digest_format(digest_bytes(key, strlen(key)), name);
    return format_sibling(path, prefix, name);
}

static char *format_numbered(const char *stem, unsigned number, const char *suffix)
{
    return number == 0 ? g_strconcat(stem, suffix, nullptr)
                       : g_strdup_printf("%s.%u%s", stem, number, suffix);
}

/* The last slash separates the two parts, since a name cannot contain one. */
static char *format_record(const char *path, const char *claimed_path)
{
    return g_strconcat(claimed_path, "/", get_basename(path), nullptr);
}

static bool path_exists(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0;
}

char *rename_to_claimed_path(const Store *store, const char *path, const char *style,
                             const SourceAliases *aliases, GError **error)
{
    g_autofree char *log_directory = get_log_directory(store);
    g_autofree char *stem = style
                                ? format_sibling(path, *style == '.' ? "" : ".", get_basename(path))
                                : format_hashed_sibling(path, ".derivefs-spent-", path);
    for (unsigned number = 0;; number++) {
        g_autofree char *claimed_path =
            format_numbered(stem, number, style && *style == '.' ? style : "");
        /* Checked before logging, or a crash could leave a record that names an unrelated file. */
        if (source_aliases_is_reserved(aliases, claimed_path) || path_exists(claimed_path))
            continue;
        g_autofree char *record = format_record(path, claimed_path);
        if (!intent_log_begin(log_directory, record, error))
            return nullptr;
        check_crash_point("claimed-path-recorded");
        if (rename_no_replace(AT_FDCWD, path, AT_FDCWD, claimed_path)) {
            check_crash_point("claimed-path-entered");
            return g_steal_pointer(&claimed_path);
        }
        const int code = errno;
        intent_log_end(log_directory, record);
        if (code != EEXIST) {
            fail_with_code(error, code, "cannot rename %s: %s", path, g_strerror(code));
            return nullptr;
        }
    }
}

void remove_claim_record(const Store *store, const char *path, const char *claimed_path)
{
    g_autofree char *log_directory = get_log_directory(store);
    g_autofree char *record = format_record(path, claimed_path);
    check_crash_point("claimed-path-left");
    intent_log_end(log_directory, record);
}

typedef struct {
    ClaimVisitor *visit;
    void *data;
} ClaimRecovery;

static IntentStatus recover_record(const char *record, void *data, GError **)
{
    const ClaimRecovery *recovery = data;
    g_autofree char *claimed_path = g_path_get_dirname(record);
    g_autofree char *directory = g_path_get_dirname(claimed_path);
    g_autofree char *path = format_sibling(claimed_path, "", get_basename(record));
    /* If the directory is missing too, its filesystem may not be mounted yet. */
    if (!path_exists(claimed_path))
        return errno == ENOENT && path_exists(directory) ? INTENT_RESOLVED : INTENT_PENDING;
    recovery->visit(path, claimed_path, recovery->data);
    return INTENT_PENDING;
}

void recover_claim_records(const Store *store, ClaimVisitor *visit, void *data)
{
    if (store_is_read_only(store))
        return;
    g_autofree char *log_directory = get_log_directory(store);
    intent_log_recover(log_directory, recover_record, &(ClaimRecovery){visit, data}, nullptr);
}

static bool rename_to_free_name(const char *from, const char *stem, const char *suffix)
{
    for (unsigned number = 0;; number++) {
        g_autofree char *to = format_numbered(stem, number, suffix);
        if (rename_no_replace(AT_FDCWD, from, AT_FDCWD, to))
            return true;
        if (errno != EEXIST)
            return false;
    }
}

static bool move_across_filesystems(const char *from, const char *stem, const char *suffix)
{
    g_autofree char *temporary_path = format_hashed_sibling(stem, ".derivefs-", from);
    scoped_fd const int source = open_regular_file(from);
    struct stat status;
    if (source < 0 || fstat(source, &status) != 0)
        return false;
    g_auto(AtomicFile) copy =
        atomic_file_open_named(temporary_path, ATOMIC_FILE_DURABLE | ATOMIC_FILE_NO_REPLACE);
    if (copy.fd < 0 || !copy_content(source, copy.fd) ||
        fchmod(copy.fd, (status.st_mode & ACCESSPERMS) | S_IRUSR) != 0 ||
        futimens(copy.fd, (const struct timespec[]){status.st_atim, status.st_mtim}) != 0)
        return false;
    for (unsigned number = 0;; number++) {
        g_autofree char *to = format_numbered(stem, number, suffix);
        if (atomic_file_commit(&copy, to))
            break;
        if (errno != EEXIST)
            return false;
    }
    check_crash_point("moved-across");
    return sync_parent_directories(stem) && unlink(from) == 0;
}

bool move_to_free_name(const char *from, const char *stem, const char *suffix, GError **error)
{
    return (make_parent_directories(stem) &&
            (rename_to_free_name(from, stem, suffix) ||
             (errno == EXDEV && move_across_filesystems(from, stem, suffix)))) ||
           fail_with_errno(error, "cannot move it to %s%s", stem, suffix);
}
