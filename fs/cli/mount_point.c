
#include "cache/base/file_io.h"
#include "fs/cli/private.h"
#include "rules/pattern/path.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mount.h>
#include <sys/vfs.h>
#include <unistd.h>

#define EXPORT_HINT "; or use `derivefs export`, which writes plain files"

/* Returns the store mounted exactly at `directory`, or nullptr. The caller frees it. */
static char *find_mounted_store(const char *directory)
{
    g_autoptr(GPtrArray) mounts = read_mount_table();
    const MountEntry *mount = nullptr;
    g_autofree char *resolved = resolve_outside_mounts(mounts, directory, &mount);
    return mount && g_str_equal(mount->directory, resolved) ? g_strdup(mount->store) : nullptr;
}

static bool is_disconnected(const char *directory)
{
    struct statfs status;
    return statfs(directory, &status) != 0 && (errno == ENOTCONN || errno == ECONNABORTED);
}

static bool detach_mount(const char *directory, GError **error)
{
    if (umount2(directory, MNT_DETACH | UMOUNT_NOFOLLOW) == 0)
        return true;
    const char *command[] = {"fusermount3", "-u", "-z", "--", directory, nullptr};
    int wait_status = 0;
    if (g_spawn_sync("/", (char **)command, nullptr, G_SPAWN_SEARCH_PATH, nullptr, nullptr, nullptr,
                     nullptr, &wait_status, error) &&
        (wait_status == 0 || fail_with_code(error, EIO, "fusermount3 failed")))
        return true;
    g_prefix_error(error, "cannot unmount %s: ", directory);
    return false;
}

static bool check_fuse_available(GError **error)
{
    const scoped_fd int device = open("/dev/fuse", O_RDWR | O_CLOEXEC);
    if (device < 0 && errno == EACCES)
        return fail_with_code(
            error, errno, "you may not use /dev/fuse: ask for it to have mode 0666" EXPORT_HINT);
    if (device < 0)
        return fail_with_code(error, errno,
                              "cannot open /dev/fuse (%s): install fuse3 and run `modprobe fuse`, "
                              "or give this container the device" EXPORT_HINT,
                              g_strerror(errno));
    g_autofree char *helper = g_find_program_in_path("fusermount3");
    return helper || geteuid() == 0 ||
           fail_with_code(error, ENOENT, "fusermount3 is not on PATH: install fuse3" EXPORT_HINT);
}

bool mount_point_is_served(const CliRequest *request)
{
    g_autofree char *mounted_store = find_mounted_store(request->mount_point);
    return g_strcmp0(mounted_store, request->store) == 0 && !is_disconnected(request->mount_point);
}

bool mount_point_prepare(const CliRequest *request, GError **error)
{
    const char *directory = request->mount_point;
    g_autofree char *mounted_store = find_mounted_store(directory);
    if (mounted_store && !is_disconnected(directory))
        return fail_with_code(error, EEXIST, "%s is already mounted, from the store %s", directory,
                              mounted_store);
    if (mounted_store && !detach_mount(directory, error))
        return false;
    const char *hidden =
        path_strip_directory(request->rules, directory) ? request->rules : request->store;
    if (path_strip_directory(hidden, directory))
        return fail_with_code(error, EINVAL,
                              "the mount point %s holds %s, which the mount would hide", directory,
                              hidden);
    g_autoptr(DIR) listing = opendir(directory);
    if (!listing)
        return fail_with_errno(error, "cannot mount at %s", directory);
    const char *name = read_entry_name(listing);
    if (name)
        return fail_with_code(error, ENOTEMPTY, "the mount point %s is not empty: it holds %s",
                              directory, name);
    return check_fuse_available(error);
}

CliStatus mount_point_unmount(CliRequest *request)
{
    const char *directory = request->mount_point;
    request->store = find_mounted_store(directory);
    if (!request->store) {
        console_report("%s is not a derivefs mount", directory);
        return STATUS_FAILED;
    }
    g_autoptr(GError) error = nullptr;
    const bool is_connected = !is_disconnected(directory);
    if (is_connected && !switch_to_store_user(request->store, &error))
        return console_report_error(error);
    /* The owner responds by disconnecting after it has closed the store. */
    const CliStatus status = is_connected ? client_send_request(request) : STATUS_NO_OWNER;
    if (status != STATUS_NO_OWNER)
        return status;
    g_autofree char *remaining_store = find_mounted_store(directory);
    if (g_strcmp0(remaining_store, request->store) == 0)
        detach_mount(directory, &error);
    return console_report_error(error);
}
