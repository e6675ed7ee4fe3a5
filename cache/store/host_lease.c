#include "cache/store/host_lease.h"

#include "cache/base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <semaphore.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static constexpr char LEASE_LINK[] = "owner";
/* An empty file that never changes. In a copy of the store, its inode number and its ctime both
 * differ. Either alone is unreliable: sshfs numbers inodes per mount, and chmod sets the ctime. */
static constexpr char IDENTITY_FILE[] = "identity";
static constexpr int HEARTBEAT_SECONDS = 60;
static constexpr int LEASE_TIMEOUT_SECONDS = 5 * HEARTBEAT_SECONDS;
static constexpr gulong TAKEOVER_DELAY_US = G_USEC_PER_SEC;

/* The fields of the link's target, which are separated by colons. */
enum {
    FIELD_PID,
    FIELD_INODE,
    FIELD_CTIME,
    FIELD_MACHINE_ID,
    FIELD_HOST,
    FIELD_COUNT
};

struct HostLease {
    int store_fd;
    const char *store_path;
    char *record;
    GThread *heartbeat_thread; /* not a timer, because a busy loop must not lose the lease */
    sem_t stop_request;
};

static char *format_record(int store_fd)
{
    struct stat identity = {};
    close_scoped_fd(&(int){openat(store_fd, IDENTITY_FILE, O_RDONLY | O_CREAT | O_CLOEXEC, 0600)});
    fstatat(store_fd, IDENTITY_FILE, &identity, 0);
    g_autofree char *machine_id = nullptr;
    g_file_get_contents("/etc/machine-id", &machine_id, nullptr, nullptr);
    /* machine-id(5) asks applications not to expose the ID itself. */
    return g_strdup_printf("%d:%ju:%jd.%09ld:%08x:%s", getpid(), (uintmax_t)identity.st_ino,
                           (intmax_t)identity.st_ctim.tv_sec, identity.st_ctim.tv_nsec,
                           g_str_hash(machine_id ? machine_id : ""), g_get_host_name());
}

static bool read_record(const HostLease *lease, char record[PATH_MAX])
{
    const ssize_t length = readlinkat(lease->store_fd, LEASE_LINK, record, PATH_MAX - 1);
    record[MAX(length, 0)] = '\0';
    return length >= 0;
}

static bool is_lease_held(const HostLease *lease)
{
    char record[PATH_MAX];
    return read_record(lease, record) && g_str_equal(record, lease->record);
}

/* Removes the existing link if its owner has crashed, or it came with a copy of the store. */
static bool remove_obsolete_link(const HostLease *lease, bool *has_expired, GError **error)
{
    char record[PATH_MAX];
    struct statx status;
    if (statx(lease->store_fd, LEASE_LINK, AT_SYMLINK_NOFOLLOW | AT_STATX_FORCE_SYNC, STATX_MTIME,
              &status) != 0 ||
        (!read_record(lease, record) && errno != EINVAL))
        return errno == ENOENT ||
               fail_with_errno(error, "cannot read %s/%s", lease->store_path, LEASE_LINK);
    g_auto(GStrv) own = g_strsplit(lease->record, ":", FIELD_COUNT);
    g_auto(GStrv) other = g_strsplit(record, ":", FIELD_COUNT);
    const int64_t age = time(nullptr) - status.stx_mtime.tv_sec;
    *has_expired = age >= LEASE_TIMEOUT_SECONDS;
    if (!*has_expired && g_strv_length(other) == FIELD_COUNT) {
        const bool is_same_store = g_str_equal(own[FIELD_INODE], other[FIELD_INODE]) ||
                                   g_str_equal(own[FIELD_CTIME], other[FIELD_CTIME]);
        const bool is_same_host = g_str_equal(own[FIELD_HOST], other[FIELD_HOST]) &&
                                  g_str_equal(own[FIELD_MACHINE_ID], other[FIELD_MACHINE_ID]);
        if (is_same_store && !is_same_host)
            return fail_with_code(error, EUSERS,
                                  "the store %s is in use on the host %s (process %s); run the "
                                  "command there. If that process has died, wait %jd s or delete "
                                  "%s/%s",
                                  lease->store_path, other[FIELD_HOST], other[FIELD_PID],
                                  (intmax_t)(LEASE_TIMEOUT_SECONDS - age), lease->store_path,
                                  LEASE_LINK);
    }
    return unlinkat(lease->store_fd, LEASE_LINK, 0) == 0 || errno == ENOENT ||
           fail_with_errno(error, "cannot remove %s/%s", lease->store_path, LEASE_LINK);
}

static bool create_link(const HostLease *lease, GError **error)
{
    if (symlinkat(lease->record, lease->store_fd, LEASE_LINK) == 0)
        return true;
    if (errno != EEXIST) {
        /* Not fatal, because `gc` must run on a full disk. Each heartbeat retries. */
        g_message("cannot create %s/%s, so other hosts are not excluded: %s", lease->store_path,
                  LEASE_LINK, g_strerror(errno));
        return true;
    }
    bool has_expired = false;
    if (!remove_obsolete_link(lease, &has_expired, error))
        return false;
    const bool is_created = symlinkat(lease->record, lease->store_fd, LEASE_LINK) == 0;
    /* Another host that also saw the expired link may be about to remove the new one. */
    if (is_created && has_expired)
        g_usleep(TAKEOVER_DELAY_US);
    return (is_created && is_lease_held(lease)) ||
           fail_with_code(error, EBUSY, "another derivefs is opening the store %s",
                          lease->store_path);
}

static void renew_lease(const HostLease *lease)
{
    char record[PATH_MAX];
    if (!read_record(lease, record)) {
        (void)!symlinkat(lease->record, lease->store_fd, LEASE_LINK);
    } else if (g_str_equal(record, lease->record)) {
        utimensat(lease->store_fd, LEASE_LINK, nullptr, AT_SYMLINK_NOFOLLOW);
    } else {
        g_warning("the store %s has a new owner, %s; exiting without writing to it",
                  lease->store_path, record);
        _exit(EXIT_FAILURE);
    }
}

static void *run_heartbeat(void *data)
{
    HostLease *lease = data;
    for (;;) {
        struct timespec deadline;
        clock_gettime(CLOCK_MONOTONIC, &deadline);
        deadline.tv_sec += HEARTBEAT_SECONDS;
        if (sem_clockwait(&lease->stop_request, CLOCK_MONOTONIC, &deadline) == 0)
            return nullptr;
        renew_lease(lease);
    }
}

HostLease *host_lease_acquire(int store_fd, const char *store_path, GError **error)
{
    HostLease *lease = g_new(HostLease, 1);
    *lease = (HostLease){
        .store_fd = store_fd, .store_path = store_path, .record = format_record(store_fd)};
    if (!create_link(lease, error)) {
        g_free(lease->record);
        g_free(lease);
        return nullptr;
    }
    sem_init(&lease->stop_request, false, 0);
    lease->heartbeat_thread = g_thread_new("heartbeat", run_heartbeat, lease);
    return lease;
}

void host_lease_release(HostLease *lease)
{
    sem_post(&lease->stop_request);
    g_thread_join(lease->heartbeat_thread);
    sem_destroy(&lease->stop_request);
    if (is_lease_held(lease))
        unlinkat(lease->store_fd, LEASE_LINK, 0);
    g_free(lease->record);
    g_free(lease);
}
