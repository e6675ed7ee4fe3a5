/* Reads the request, appends events, and keeps the table of paths. */
#include "cache/tracer/private.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

PathScope path_scope;
const char *lock_file_path;
bool locks_exclusively;
PathEntry *path_entries;

void *require_memory(void *pointer)
{
    if (!pointer)
        _exit(EXIT_FAILURE);
    return pointer;
}

static int compare_entries(const void *left, const void *right)
{
    return strcmp(((const PathEntry *)left)->path, ((const PathEntry *)right)->path);
}

PathEntry *get_path_entry(const char *path)
{
    static void *tree;
    PathEntry *const *found = tfind(&(PathEntry){.path = path}, &tree, compare_entries);
    if (found)
        return *found;
    PathEntry *entry = require_memory(malloc(sizeof *entry));
    *entry = (PathEntry){.path = require_memory(strdup(path)), .next = path_entries};
    require_memory(tsearch(entry, &tree, compare_entries));
    return path_entries = entry;
}

static void apply_request_record(RecordKind kind, const char *text)
{
    PathEntry *entry = get_path_entry(text);
    entry->kinds |= 1U << kind;
    if (kind == RECORD_PROJECT)
        path_scope.project = entry->path;
    else if (kind == RECORD_STORE)
        path_scope.store = entry->path;
    else if (kind == RECORD_MOUNT)
        path_scope.mount = entry->path;
    else if (kind == RECORD_LOCK_FILE)
        lock_file_path = entry->path;
    else if (kind == RECORD_TRACK_SOFTWARE)
        path_scope.tracks_software = true;
    else if (kind == RECORD_LOCK_EXCLUSIVELY)
        locks_exclusively = true;
}

bool read_request(void)
{
    const off_t size = lseek(TRACE_FD, 0, SEEK_END);
    if (size <= 0)
        return false;
    char *request = require_memory(calloc((size_t)size + 1, 1));
    const bool is_read = pread(TRACE_FD, request, (size_t)size, 0) == size;
    RecordHeader header;
    for (size_t offset = 0; is_read && offset + sizeof header < (size_t)size;
         offset += sizeof header + header.text_size) {
        memcpy(&header, request + offset, sizeof header);
        apply_request_record(header.kind, request + offset + sizeof header);
    }
    free(request);
    const char *home = getenv("HOME");
    path_scope.home = home && *home == '/' ? realpath(home, nullptr) : nullptr;
    return path_scope.project && lock_file_path;
}

void write_record(RecordKind kind, FileState state, const char *text, size_t text_size)
{
    RecordHeader header = {kind, (uint32_t)text_size, state};
    const struct iovec parts[] = {{&header, sizeof header}, {(char *)text, text_size}};
    /* A trace with a gap must not pass as complete. An empty one counts as no trace. */
    if (writev(TRACE_FD, parts, 2) != (ssize_t)(sizeof header + text_size) &&
        ftruncate(TRACE_FD, 0) == 0)
        lseek(TRACE_FD, 0, SEEK_SET);
}

void write_event(RecordKind kind, const char *text)
{
    static uint32_t written_kinds;
    if (!(written_kinds & 1U << kind))
        write_record(kind, (FileState){}, text, strlen(text) + 1);
    written_kinds |= 1U << kind;
}
