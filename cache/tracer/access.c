/* Decides what an access to a path means for the job, and records it once. */
#include "cache/tracer/private.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* The longest tick of the clock that timestamps files. */
static constexpr int64_t TIMESTAMP_GRANULARITY_NS = 10'000'000;

static constexpr unsigned MAX_OWN_LINKS = 40;

typedef struct {
    Tracee *tracee;
    PathEntry *spelled, *resolved; /* the same entry, unless the path has links */
} Access;

/* Removes empty and "." components. Fails on "..", which only the filesystem can resolve. */
static bool normalize_path(const char *path, char normalized[PATH_MAX])
{
    char *end = normalized;
    for (size_t length = 0; *(path += strspn(path, "/")); path += length) {
        length = strcspn(path, "/");
        if (length == 2 && strncmp(path, "..", 2) == 0)
            return false;
        if (length > 1 || *path != '.') {
            *end++ = '/';
            end = mempcpy(end, path, length);
        }
    }
    *end = '\0';
    return end > normalized;
}

static bool has_kind(const Access *access, RecordKind kind)
{
    return entry_has_kind(access->spelled, kind) || entry_has_kind(access->resolved, kind);
}

/* Waits out the tick of a recent change, so that any later change gives another state. */
static FileState get_settled_state(const char *path)
{
    const FileState state = get_file_state(path);
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    const int64_t age = timespec_to_nanoseconds(now) - state.ctime_ns;
    if (state.type != S_IFREG || age > 0 || age < -TIMESTAMP_GRANULARITY_NS)
        return state;
    nanosleep(&(struct timespec){.tv_nsec = TIMESTAMP_GRANULARITY_NS}, nullptr);
    return get_file_state(path);
}

static void write_entry_names(FILE *text, const char *path)
{
    DIR *directory = opendir(path);
    if (!directory)
        return;
    for (const struct dirent *entry; (entry = readdir(directory));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            fprintf(text, "%s%c", entry->d_name, '\0');
    closedir(directory);
}

static void write_access(const Access *access, RecordKind kind)
{
    if (entry_has_kind(access->spelled, kind) ||
        (kind != RECORD_LIST && entry_has_kind(access->spelled, RECORD_ANCESTOR)))
        return;
    access->spelled->kinds |= 1U << kind;
    const char *path = access->resolved->path;
    const FileState state = kind == RECORD_WRITE || has_kind(access, RECORD_WRITE)
                                ? get_file_state(path)
                                : get_settled_state(path);
    char *text = nullptr;
    size_t size = 0;
    FILE *stream = require_memory(open_memstream(&text, &size));
    fprintf(stream, "%s%c%s%c", access->spelled->path, '\0', path, '\0');
    if (kind == RECORD_LIST)
        write_entry_names(stream, path);
    fclose(stream);
    write_record(kind, state, text, size);
    free(text);
}

static void sync_path(const char *path)
{
    const int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd >= 0) {
        fsync(fd);
        close(fd);
    }
}

/* What remains of a source may be in an object, or in a scratch file that is yet to become one. */
static void sync_outputs(void)
{
    for (const PathEntry *entry = path_entries; entry; entry = entry->next) {
        if (!entry_has_kind(entry, RECORD_OBJECT) && !entry_has_kind(entry, RECORD_WRITE) &&
            !entry_has_kind(entry, RECORD_UPDATE))
            continue;
        char path[PATH_MAX];
        if (classify_path(&path_scope, entry->path, true, path) == PATH_IN_MOUNT ||
            snprintf(path, sizeof path, "%s", entry->path) >= PATH_MAX ||
            get_file_state(path).type != S_IFREG)
            continue;
        for (char *end = strchr(path, '\0'); end && end > path; end = strrchr(path, '/')) {
            *end = '\0';
            sync_path(path);
        }
    }
}

static bool has_python_modules(const char *path)
{
    DIR *directory = opendir(path);
    if (!directory)
        return false;
    const struct dirent *entry;
    while ((entry = readdir(directory)) && fnmatch("*.py", entry->d_name, 0) != 0)
        continue;
    closedir(directory);
    return entry != nullptr;
}

static bool is_in_python_path(const char *path)
{
    const char *variable = getenv("PYTHONPATH");
    return variable && strstr(variable, path);
}

/* Python stats a directory of its import path twice before it first lists it, and once before each
 * later listing. `os.listdir` and `glob` do not. */
static bool is_import_listing(const Access *access)
{
    const Tracee *tracee = access->tracee;
    PathEntry *entry = access->resolved;
    char path[PATH_MAX];
    if (tracee->statted_entry != entry || entry->is_import_directory)
        return tracee->statted_entry == entry;
    if (tracee->stat_count < 2 || !read_process_link(tracee->pid, "exe", path) ||
        fnmatch("py*", strrchr(path, '/') + 1, 0) != 0)
        return false;
    entry->is_import_directory =
        (read_process_link(tracee->pid, "cwd", path) && strcmp(path, entry->path) == 0) ||
        is_in_python_path(entry->path) || has_python_modules(entry->path);
    return entry->is_import_directory;
}

/* GDAL lists the directory of each file that it opens, where other jobs' scratch files may be. */
static bool is_sibling_scan(const Access *access)
{
    const PathEntry *scratch = access->tracee->scratch_entry;
    return scratch && is_path_within(scratch->path, access->resolved->path) &&
           strrchr(scratch->path, '/') == scratch->path + strlen(access->resolved->path);
}

static void record_listing(Access *access)
{
    if (access->resolved->spelling)
        access->spelled = get_path_entry(access->resolved->spelling);
    if (!has_kind(access, RECORD_HOLDING_DIRECTORY) && !is_import_listing(access) &&
        !is_sibling_scan(access))
        write_access(access, RECORD_LIST);
}

/* SQLite guards these with its own locks. */
static bool is_database_journal(const char *path)
{
    const char *suffix = strrchr(path, '-');
    return suffix && (strcmp(suffix, "-journal") == 0 || strcmp(suffix, "-wal") == 0 ||
                      strcmp(suffix, "-shm") == 0);
}

static void record_write(const Access *access, AccessKind kind)
{
    PathEntry *entry = access->resolved;
    const int64_t type = get_file_state(entry->path).type;
    const bool is_update = kind == ACCESS_UPDATE && type == S_IFREG;
    entry->was_read |= kind == ACCESS_UPDATE || kind == ACCESS_MOVE;
    if (kind != ACCESS_MAKE_DIRECTORY && (type == 0 || type == S_IFREG) &&
        !is_database_journal(entry->path))
        lock_scratch_path(access->tracee, entry,
                          (is_update || kind == ACCESS_APPEND) && !locks_exclusively
                              ? LOCK_SHARED
                              : LOCK_EXCLUSIVE);
    write_access(access, is_update ? RECORD_UPDATE : RECORD_WRITE);
}

static bool is_database(const char *path)
{
    static constexpr char MAGIC[] = "SQLite format 3";
    char header[sizeof MAGIC] = {};
    const int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return false;
    const bool is_read = read(fd, header, sizeof header) == sizeof header;
    close(fd);
    return is_read && memcmp(header, MAGIC, sizeof MAGIC) == 0;
}

/* SQLite opens a database for update even to query it, while another process may write to it. */
static bool is_edit(const PathEntry *source, AccessKind kind)
{
    return kind == ACCESS_APPEND || kind == ACCESS_TRUNCATE || kind == ACCESS_REPLACE ||
           (kind == ACCESS_UPDATE && !is_database(source->path));
}

static void write_edit(const Access *access)
{
    PathEntry *entry =
        entry_has_kind(access->spelled, RECORD_SOURCE) ? access->spelled : access->resolved;
    write_access(&(Access){access->tracee, entry, access->resolved}, RECORD_EDIT);
}

static void count_stat(Tracee *tracee, const PathEntry *entry, AccessKind kind)
{
    if (tracee->statted_entry != entry) {
        tracee->statted_entry = kind == ACCESS_STAT ? entry : nullptr;
        tracee->stat_count = 0;
    }
    tracee->stat_count += kind == ACCESS_STAT;
}

static void record_ordinary_access(Access *access, AccessKind kind)
{
    PathEntry *entry = access->resolved;
    count_stat(access->tracee, entry, kind);
    check_borrowed_lock(entry);
    if ((kind == ACCESS_READ || kind == ACCESS_UPDATE) && !is_sibling_scan(access))
        access->tracee->scratch_entry = entry_has_kind(entry, RECORD_WRITE) ? entry : nullptr;
    if ((kind == ACCESS_UNLINK || kind == ACCESS_REPLACE || kind == ACCESS_TRUNCATE) &&
        has_kind(access, RECORD_SOURCE))
        sync_outputs();
    if (has_kind(access, RECORD_SOURCE) && is_edit(entry, kind))
        write_edit(access);
    entry->was_replaced |= kind == ACCESS_REPLACE;
    if (has_kind(access, RECORD_OBJECT) || has_kind(access, RECORD_PARENT) ||
        has_kind(access, RECORD_SOURCE))
        return;
    if (kind == ACCESS_LIST) {
        record_listing(access);
    } else if (kind == ACCESS_LOCK) {
        entry->has_own_locking = true;
    } else if (kind == ACCESS_READ || kind == ACCESS_EXECUTE) {
        entry->was_read |= entry->lock_mode != LOCK_NONE;
        entry->spelling = access->spelled->path;
        write_access(access, RECORD_READ);
    } else if (kind == ACCESS_STAT) {
        write_access(access, RECORD_STAT);
    } else {
        record_write(access, kind);
    }
}

static bool is_own_link(const char *path)
{
    char resolved[PATH_MAX];
    return classify_path(&path_scope, path, false, resolved) == PATH_ORDINARY &&
           get_path_entry(resolved)->was_replaced;
}

/* Replaces the first component of `spelled` that is a link of the job's own by its target. */
static bool expand_own_link(char spelled[PATH_MAX], const char *resolved, bool follows_link)
{
    char link[PATH_MAX], target[PATH_MAX];
    for (const char *end = spelled; *end;) {
        const int directory_length = (int)(end - spelled);
        end = strchrnul(end + 1, '/');
        *(char *)mempcpy(link, spelled, end - spelled) = '\0';
        const ssize_t length = readlink(link, target, sizeof target - 1);
        if (length <= 0 || (!*end && !follows_link) || !is_own_link(link))
            continue;
        target[length] = '\0';
        if (snprintf(link, sizeof link, "%.*s/%s%s", *target == '/' ? 0 : directory_length, spelled,
                     target, end) >= PATH_MAX ||
            !normalize_path(link, spelled))
            stpcpy(spelled, resolved);
        return true;
    }
    return false;
}

/* Returns the entry of `path` without the links that the job has made, which are no inputs. */
static PathEntry *get_spelled_entry(const char *path, PathEntry *resolved, bool follows_link)
{
    char spelled[PATH_MAX];
    if (!normalize_path(path, spelled))
        return resolved;
    for (unsigned count = 0; strcmp(spelled, resolved->path) != 0 &&
                             expand_own_link(spelled, resolved->path, follows_link);
         count++)
        if (count == MAX_OWN_LINKS)
            return resolved;
    return get_path_entry(spelled);
}

/* After `realpath`, a command uses only the target's path, so the link itself must be an input. A
 * link that leads to the job's parents or objects may follow them to another disk. */
static void record_link(const char *path, const PathEntry *target)
{
    char link[PATH_MAX], text[2 * PATH_MAX];
    if (entry_has_kind(target, RECORD_ANCESTOR) || entry_has_kind(target, RECORD_SOURCE) ||
        entry_has_kind(target, RECORD_PARENT) || entry_has_kind(target, RECORD_OBJECT) ||
        classify_path(&path_scope, path, false, link) != PATH_ORDINARY ||
        strcmp(link, target->path) == 0)
        return;
    PathEntry *entry = get_path_entry(link);
    char *content = stpcpy(text, link) + 1;
    const ssize_t length = readlink(link, content, PATH_MAX - 1);
    if (length <= 0 || entry->was_replaced || entry_has_kind(entry, RECORD_LINK))
        return;
    content[length] = '\0';
    entry->kinds |= 1U << RECORD_LINK;
    write_record(RECORD_LINK, get_file_state(link), text, content + length + 1 - text);
}

void record_access(Tracee *tracee, AccessKind kind, const char *path)
{
    char resolved[PATH_MAX];
    const bool follows_link =
        kind != ACCESS_UNLINK && kind != ACCESS_REPLACE && kind != ACCESS_MOVE;
    const PathClass class = classify_path(&path_scope, path, follows_link, resolved);
    if (class == PATH_ORDINARY) {
        PathEntry *entry = get_path_entry(resolved);
        Access access = {tracee, get_spelled_entry(path, entry, follows_link), entry};
        if (kind == ACCESS_READ_LINK)
            record_link(path, entry);
        record_ordinary_access(&access, kind == ACCESS_READ_LINK ? ACCESS_STAT : kind);
        return;
    }
    tracee->statted_entry = nullptr;
    if (class == PATH_IN_MOUNT && !tracee->is_in_mount_call && kind != ACCESS_EXECUTE) {
        tracee->is_in_mount_call = true;
        count_mount_call(1);
    } else if (class == PATH_SOFTWARE && kind == ACCESS_EXECUTE) {
        PathEntry *entry = get_path_entry(path);
        write_access(&(Access){tracee, entry, entry}, RECORD_PROGRAM);
    }
}
