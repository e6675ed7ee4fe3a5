/* Keeps jobs from mixing their scratch files, with POSIX locks on a file in the store. Each path
 * hashes to one byte, which a job holds from its first write until it ends.
 *
 * A job that creates, truncates, renames or deletes a path locks it exclusively, so a second job
 * waits. One that appends to it, or opens an existing file for update, shares the lock: that is how
 * logs and lookup tables are used. Sharing is a conflict only for a job that reads the file, and
 * only if the file changed. A job that joins others writes a new token for the path into the lock
 * file, so that they learn of it even if it ends first. */
#include "cache/tracer/private.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/time.h>
#include <unistd.h>

static constexpr off_t TOKEN_COUNT = 1 << 16;
static constexpr off_t MOUNT_CALL_OFFSET = (off_t)1 << 32; /* plus the tracer's pid */
static constexpr off_t PATH_OFFSET = (off_t)1 << 33;
static constexpr unsigned MAX_LOCK_COUNT = 4096; /* the kernel searches a file's locks linearly */
static constexpr suseconds_t POLL_INTERVAL_US = 50'000;
static constexpr unsigned BORROW_POLL_COUNT = 10;

static int lock_fd = -1;
static unsigned lock_count;
static bool is_released;
static volatile sig_atomic_t has_lent_lock;

static void on_signal(int signal_number)
{
    if (signal_number == SIGUSR1)
        has_lent_lock = true;
}

static bool open_lock_file(void)
{
    if (lock_fd < 0 && !is_released) {
        lock_fd = open(lock_file_path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
        sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_signal}, nullptr);
        sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART},
                  nullptr);
    }
    return lock_fd >= 0;
}

/* FNV-1a, reduced to a file offset. */
static off_t get_lock_offset(const PathEntry *entry)
{
    uint64_t hash = 0xcbf29ce484222325;
    for (const char *c = entry->path; *c; c++)
        hash = (hash ^ (unsigned char)*c) * 0x100000001b3;
    return PATH_OFFSET + (off_t)(hash >> 2);
}

static bool set_lock(int command, short type, off_t offset)
{
    return fcntl(lock_fd, command,
                 &(struct flock){.l_type = type, .l_start = offset, .l_len = 1}) == 0;
}

/* Returns whether another process holds the byte at `offset`, and sets `holder`. */
static bool find_holder(off_t offset, pid_t *holder)
{
    struct flock lock = {.l_type = F_WRLCK, .l_start = offset, .l_len = 1};
    const bool is_held = fcntl(lock_fd, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
    *holder = lock.l_pid;
    return is_held;
}

static bool is_blocked_on_mount(pid_t tracer_pid)
{
    pid_t holder;
    return tracer_pid > 0 && find_holder(MOUNT_CALL_OFFSET + tracer_pid, &holder) &&
           holder == tracer_pid;
}

void count_mount_call(int delta)
{
    static int call_count;
    call_count += delta;
    if (open_lock_file())
        set_lock(F_SETLK, call_count > 0 ? F_WRLCK : F_UNLCK, MOUNT_CALL_OFFSET + getpid());
}

static off_t get_token_offset(const PathEntry *entry)
{
    return get_lock_offset(entry) % TOKEN_COUNT * (off_t)sizeof entry->token;
}

static uint32_t read_token(const PathEntry *entry)
{
    uint32_t token = 0;
    return pread(lock_fd, &token, sizeof token, get_token_offset(entry)) > 0 ? token : 0;
}

static void announce_sharing(PathEntry *entry)
{
    const uint32_t token = read_token(entry) + 1;
    entry->was_shared = true;
    if (pwrite(lock_fd, &token, sizeof token, get_token_offset(entry)) < 0)
        write_event(RECORD_INCOMPLETE, "the lock file cannot be written");
}

/* The holder may be waiting, through the mount, for the very object that this job builds. It then
 * lends the path, and runs again afterwards. */
static bool try_borrowing(PathEntry *entry, unsigned *blocked_count)
{
    pid_t holder;
    const bool is_blocked = path_scope.mount && find_holder(get_lock_offset(entry), &holder) &&
                            is_blocked_on_mount(holder);
    *blocked_count = is_blocked ? *blocked_count + 1 : 0;
    if (*blocked_count < BORROW_POLL_COUNT || kill(holder, SIGUSR1) != 0)
        return false;
    entry->lender = holder;
    entry->lock_mode = LOCK_BORROWED;
    return true;
}

void check_borrowed_lock(const PathEntry *entry)
{
    if (entry->lock_mode == LOCK_BORROWED && !is_released && !is_blocked_on_mount(entry->lender))
        write_event(RECORD_CONFLICT, entry->path);
}

static bool wait_for_lock(const Tracee *tracee, PathEntry *entry, short type)
{
    const struct timeval interval = {.tv_usec = POLL_INTERVAL_US};
    unsigned blocked_count = 0;
    unsigned long message;
    bool is_locked = false;
    write_event(RECORD_WAITED, entry->path);
    setitimer(ITIMER_REAL, &(struct itimerval){interval, interval}, nullptr);
    while (!(is_locked = set_lock(F_SETLKW, type, get_lock_offset(entry)))) {
        if (errno == EDEADLK) {
            /* Proceeding would corrupt the other job's file, so this job has to start again. */
            write_event(RECORD_CONFLICT, entry->path);
            kill(-getpgid(tracee->pid), SIGKILL);
            break;
        }
        if (errno != EINTR || ptrace(PTRACE_GETEVENTMSG, tracee->pid, 0, &message) != 0 ||
            try_borrowing(entry, &blocked_count))
            break;
    }
    setitimer(ITIMER_REAL, &(struct itimerval){}, nullptr);
    return is_locked;
}

void lock_scratch_path(const Tracee *tracee, PathEntry *entry, LockMode mode)
{
    if (entry->lock_mode >= mode || lock_count == MAX_LOCK_COUNT || !open_lock_file())
        return;
    const off_t offset = get_lock_offset(entry);
    const short type = mode == LOCK_SHARED ? F_RDLCK : F_WRLCK;
    if (entry->lock_mode == LOCK_NONE)
        entry->token = read_token(entry);
    bool is_locked = set_lock(F_SETLK, type, offset);
    const bool is_contended = !is_locked && (errno == EAGAIN || errno == EACCES);
    /* Two jobs that both wait to upgrade would deadlock, as when each rotates a shared log. */
    if (is_contended && entry->lock_mode == LOCK_SHARED)
        announce_sharing(entry);
    else if (is_contended)
        is_locked = wait_for_lock(tracee, entry, type);
    if (!is_locked)
        return;
    if (entry->lock_mode == LOCK_NONE && mode == LOCK_SHARED) {
        entry->locked_state = get_file_state(entry->path);
        if (find_holder(offset, &(pid_t){}))
            announce_sharing(entry);
    } else if (entry->lock_mode == LOCK_SHARED) {
        entry->was_shared |= read_token(entry) != entry->token;
    }
    lock_count++;
    entry->lock_mode = mode;
}

static bool has_conflict(const PathEntry *entry)
{
    if (entry->lock_mode == LOCK_NONE || !entry->was_read || entry->has_own_locking)
        return false;
    const bool was_shared =
        entry->was_shared || (entry->lock_mode == LOCK_SHARED && read_token(entry) != entry->token);
    const FileState state = get_file_state(entry->path);
    return has_lent_lock ||
           (was_shared && (state.type == 0 || !file_state_equal(state, entry->locked_state)));
}

bool may_hold_scratch_locks(void)
{
    return lock_fd >= 0;
}

void release_scratch_locks(void)
{
    for (const PathEntry *entry = path_entries; entry && lock_fd >= 0; entry = entry->next)
        if (has_conflict(entry))
            write_event(RECORD_CONFLICT, entry->path);
    if (lock_fd >= 0)
        close(lock_fd);
    lock_fd = -1;
    is_released = true;
}
