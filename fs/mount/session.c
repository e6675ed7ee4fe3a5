/* Mounts, negotiates capabilities with the kernel, and unmounts. */
#include "fs/mount/private.h"

#include <errno.h>
#include <glib-unix.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

/* Outstanding read-ahead and release requests at which the kernel throttles readers. */
static constexpr unsigned MAX_BACKGROUND_REQUESTS = 64;

static void negotiate_capabilities(void *data, struct fuse_conn_info *connection)
{
    Mount *mount = data;
    /* Requests are small, and an inode's content is immutable. */
    connection->want &= ~(FUSE_CAP_SPLICE_READ | FUSE_CAP_AUTO_INVAL_DATA);
    connection->want |=
        connection->capable & (FUSE_CAP_SPLICE_WRITE | FUSE_CAP_EXPLICIT_INVAL_DATA);
    connection->max_background = MAX_BACKGROUND_REQUESTS;
#ifdef FUSE_CAP_OVER_IO_URING
    /* libfuse would call the operations from its own threads. */
    connection->want &= ~FUSE_CAP_OVER_IO_URING;
#endif
#ifdef FUSE_CAP_PASSTHROUGH
    mount->use_passthrough = mount->uid == 0 && (connection->capable & FUSE_CAP_PASSTHROUGH);
    if (mount->use_passthrough)
        connection->want |= FUSE_CAP_PASSTHROUGH;
#endif
    mount->is_initialized = true;
}

/* The kernel sends an unimplemented operation, such as flush or listxattr, only once, and
 * implements file locks locally. */
static const struct fuse_lowlevel_ops OPERATIONS = {
    .init = negotiate_capabilities,
    .lookup = serve_lookup,
    .forget = serve_forget,
    .getattr = serve_getattr,
    .access = serve_access,
    .getxattr = serve_getxattr,
    .statfs = serve_statfs,
    .opendir = serve_opendir,
    .readdir = serve_readdir,
    .releasedir = serve_releasedir,
    .readlink = serve_readlink,
    .open = serve_open,
    .read = serve_read,
    .release = serve_release,
};

/* Collects libfuse's messages during mounting. Global, as its log callback has no user data. */
static GString *fuse_log_buffer;

G_GNUC_PRINTF(2, 0)
static void capture_fuse_log(enum fuse_log_level level, const char *format, va_list arguments)
{
    if (level <= FUSE_LOG_WARNING)
        g_string_append_vprintf(fuse_log_buffer, format, arguments);
}

static struct fuse_session *create_session(Mount *mount, char *const *user_options)
{
    struct fuse_args arguments = FUSE_ARGS_INIT(0, nullptr);
    fuse_opt_add_arg(&arguments, "derivefs");
    for (; user_options && *user_options; user_options++) {
        fuse_opt_add_arg(&arguments, "-o");
        fuse_opt_add_arg(&arguments, *user_options);
    }
    /* Later options take precedence over `user_options`. */
    g_autofree char *source =
        g_strconcat("fsname=", engine_get_store_directory(mount->engine), nullptr);
    char *fixed_options = nullptr;
    fuse_opt_add_opt(&fixed_options, "ro,subtype=derivefs");
    fuse_opt_add_opt_escaped(&fixed_options, source);
    fuse_opt_add_arg(&arguments, "-o");
    fuse_opt_add_arg(&arguments, fixed_options);
    free(fixed_options);

    struct fuse_session *session =
        fuse_session_new(&arguments, &OPERATIONS, sizeof OPERATIONS, mount);
    fuse_opt_free_args(&arguments);
    return session;
}

static bool mount_session(Mount *mount, const MountOptions *options, GError **error)
{
    g_autoptr(GString) messages = g_string_new(nullptr);
    fuse_log_buffer = messages;
    fuse_set_log_func(capture_fuse_log);
    mount->session = create_session(mount, options->fuse_options);
    const bool mounted =
        mount->session && fuse_session_mount(mount->session, options->directory) == 0;
    fuse_set_log_func(nullptr);
    fuse_log_buffer = nullptr;
    if (mounted)
        return g_unix_set_fd_nonblocking(fuse_session_fd(mount->session), true, error);

    const char *reason = messages->len > 0 ? g_strchomp(messages->str) : "fusermount3 refused";
    return fail_with_code(error, mount->session ? EIO : EINVAL, "cannot mount at %s: %s",
                          options->directory, reason);
}

Mount *mount_start(Loop *loop, Engine *engine, const MountOptions *options, GError **error)
{
    Mount *mount = g_new(Mount, 1);
    *mount = (Mount){.loop = loop,
                     .engine = engine,
                     .vfs = engine_get_vfs(engine),
                     .on_ready = options->on_ready,
                     .on_unmounted = options->on_unmounted,
                     .data = options->data,
                     .uid = geteuid(),
                     .gid = getegid(),
                     .start_time = loop_get_time(loop),
                     .inodes = g_hash_table_new_full(g_str_hash, g_str_equal, nullptr, g_free),
                     .classifier = {.policy = options->stat_policy,
                                    .extra_listers = g_strdupv((char **)options->listers)},
                     .retries = retry_table_new(),
                     .listings = g_hash_table_new_full(nullptr, nullptr,
                                                       (GDestroyNotify)g_byte_array_unref, nullptr),
                     .lock = PTHREAD_MUTEX_INITIALIZER,
                     .async_read_done = PTHREAD_COND_INITIALIZER};
    mount->root = inode_get_directory(mount->inodes, "");
    if (!mount_session(mount, options, error)) {
        mount_stop(mount);
        return nullptr;
    }
    loop_watch_fd(loop, fuse_session_fd(mount->session), EPOLLIN, receive_requests, mount);
    return mount;
}

void mount_stop(Mount *mount)
{
    cancel_deferred_replies(mount);
    wait_for_async_reads(mount);
    if (mount->session) {
        loop_unwatch_fd(mount->loop, fuse_session_fd(mount->session));
        fuse_session_unmount(mount->session); /* lazy, so it succeeds on a busy mount */
        fuse_session_destroy(mount->session);
    }
    free(mount->buffer.mem);
    g_hash_table_unref(mount->listings);
    g_hash_table_unref(mount->retries);
    inode_table_free(mount->inodes, close_blob, mount);
    g_strfreev(mount->classifier.extra_listers);
    g_free(mount);
}
