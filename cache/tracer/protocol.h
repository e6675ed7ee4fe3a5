/* The trace file, through which derivefs and the tracer communicate. derivefs writes the request,
 * and the tracer appends each event before it lets the system call proceed.
 *
 * Usage: derivefs-tracer PROGRAM_PATH ARGV0 [ARGUMENT...], with the trace file as TRACE_FD. The
 * process becomes the program, and the tracer runs as its sibling. */
#pragma once

#include <stdint.h>
#include <sys/stat.h>

constexpr int TRACE_FD = 3;

/* The exit status without arguments, which shows that a host can run the executable. */
constexpr int TRACER_USAGE_STATUS = 64;

typedef enum : uint32_t {
    /* The request. Paths are absolute. */
    RECORD_PROJECT,
    RECORD_STORE,
    RECORD_MOUNT,
    RECORD_LOCK_FILE,
    RECORD_TRACK_SOFTWARE,
    RECORD_LOCK_EXCLUSIVELY,
    RECORD_OBJECT,
    RECORD_PARENT,
    RECORD_SOURCE,            /* a parent that the command could delete */
    RECORD_HOLDING_DIRECTORY, /* holds a parent or an object */
    RECORD_ANCESTOR, /* such a directory or one above it, which may exist only for the job */

    /* Accesses: the path as the command spelled it, then with its links resolved. `state` is from
     * before the access. */
    RECORD_READ,
    RECORD_STAT,
    RECORD_LIST,    /* the entry names follow the paths */
    RECORD_UPDATE,  /* opened for reading and writing, which may leave it unchanged */
    RECORD_WRITE,   /* created, truncated, appended to, renamed or deleted */
    RECORD_PROGRAM, /* installed software was executed */
    RECORD_EDIT,    /* a source was opened for writing, or another file took its name */
    RECORD_LINK,    /* a symbolic link was read; its content takes the place of the second path */

    RECORD_TRACER_PID, /* in `state.size`; the parent of the command must reap it */
    RECORD_ATTACHED,
    RECORD_INCOMPLETE, /* some accesses were not seen; the text gives the reason */
    RECORD_OBSTRUCTED, /* tracing may have made the command fail */
    RECORD_WAITED,     /* for another job's scratch path */
    RECORD_CONFLICT    /* another job may have changed a scratch path of this one */
} RecordKind;

/* Has no device number, which differs between hosts. All zeros if the path does not exist. */
typedef struct {
    int64_t type; /* S_IFREG and so on */
    int64_t size, mtime_ns, ctime_ns;
    uint64_t inode;
} FileState;

/* Followed by `text_size` bytes: one or more NUL-terminated strings. */
typedef struct {
    RecordKind kind;
    uint32_t text_size;
    FileState state;
} RecordHeader;

static inline int64_t timespec_to_nanoseconds(struct timespec time)
{
    return (int64_t)((uint64_t)time.tv_sec * 1'000'000'000 + (uint64_t)time.tv_nsec);
}

static inline FileState get_file_state(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return (FileState){};
    return (FileState){status.st_mode & S_IFMT, status.st_size,
                       timespec_to_nanoseconds(status.st_mtim),
                       timespec_to_nanoseconds(status.st_ctim), status.st_ino};
}

/* Disregards ctime, which a command's own `chmod` or `ln` changes. */
static inline bool file_state_equal(FileState left, FileState right)
{
    return left.type == right.type && left.size == right.size && left.mtime_ns == right.mtime_ns &&
           left.inode == right.inode;
}
