/* Opens and releases files. An inode holds its blob while `open_count` is nonzero. */
#include "fs/mount/private.h"

#include <errno.h>
#include <unistd.h>

static constexpr int OPEN_FLAG_EXEC = 0x20; /* the kernel's __FMODE_EXEC, set by execve */
/* Files up to this size are stored in the page cache on open, which avoids read requests. */
static constexpr size_t MAX_PRELOAD_SIZE = 32 << 10;

#ifdef FUSE_CAP_PASSTHROUGH
static void begin_passthrough(fuse_req_t request, Inode *inode)
{
    Mount *mount = get_mount(request);
    if (mount->use_passthrough && inode->content.blob.size > MAX_PRELOAD_SIZE) {
        const int id = fuse_passthrough_open(request, inode->fd);
        inode->backing_id = MAX(id, 0);
        mount->use_passthrough = id > 0;
    }
}

static void end_passthrough(fuse_req_t request, Inode *inode)
{
    if (inode->backing_id)
        fuse_passthrough_close(request, inode->backing_id);
    inode->backing_id = 0;
}

static void apply_passthrough(const Inode *inode, struct fuse_file_info *file)
{
    file->backing_id = inode->backing_id;
    file->keep_cache = !inode->backing_id;
}
#else
#define begin_passthrough(request, inode) ((void)0)
#define end_passthrough(request, inode) ((void)0)
#define apply_passthrough(inode, file) ((void)0)
#endif

/* Storing the tail of a file in the page cache also updates the cached size, which sendfile and
 * mmap never refresh. `inode` must not be open: a concurrent read would deadlock on the page. */
static int prime_page_cache(Mount *mount, Inode *inode)
{
    const uint64_t size = inode->content.blob.size;
    const size_t count = size <= MAX_PRELOAD_SIZE ? size : inode->had_placeholder;
    if (inode->is_primed || count == 0)
        return 0;
    char bytes[MAX_PRELOAD_SIZE];
    const off_t start = (off_t)(size - count);
    if (pread(inode->fd, bytes, count, start) != (ssize_t)count)
        return EIO;
    struct fuse_bufvec tail = FUSE_BUFVEC_INIT(count);
    tail.buf[0].mem = bytes;
    const int error = -fuse_lowlevel_notify_store(mount->session, get_node_id(inode), start, &tail,
                                                  FUSE_BUF_NO_SPLICE);
    inode->is_primed = !error;
    return error;
}

void close_blob(Mount *mount, Inode *inode)
{
    const int fd = inode->fd;
    inode->fd = -1;
    if (fd >= 0)
        vfs_close_blob(mount->vfs, inode->content.blob.digest, fd);
}

static int open_blob(fuse_req_t request, Inode *inode)
{
    Mount *mount = get_mount(request);
    const Blob *blob = &inode->content.blob;
    if (inode->fd >= 0 || blob->size == 0)
        return 0;
    const int fd = vfs_open_blob(mount->vfs, inode->chain->path, blob->digest);
    if (fd < 0)
        return -fd;
    if (inode->fd >= 0) { /* vfs_open_blob completed a deferred open of `inode` */
        vfs_close_blob(mount->vfs, blob->digest, fd);
        return 0;
    }
    inode->fd = fd;
    if (inode->content.blob.mode & S_IFMT)
        return 0;
    const int error = prime_page_cache(mount, inode);
    if (error)
        close_blob(mount, inode);
    else
        begin_passthrough(request, inode);
    return error;
}

int inode_open(fuse_req_t request, Inode *inode)
{
    const int error = open_blob(request, inode);
    if (error)
        return error;
    inode_ref(inode)->open_count++;
    vfs_record_open(get_mount(request)->vfs, inode->chain->path, inode->content.blob.digest,
                    get_caller_tid(request));
    return 0;
}

void inode_close(Mount *mount, Inode *inode)
{
    if (--inode->open_count == 0)
        close_blob(mount, inode);
    inode_unref(mount->inodes, inode, 1);
}

static void reply_open(fuse_req_t request, Inode *inode, ReplyArguments arguments)
{
    Mount *mount = get_mount(request);
    const pid_t tid = get_caller_tid(request);
    const bool is_retry = retry_remove(mount, tid);
    if (!is_permitted(request, inode, arguments.flags & OPEN_FLAG_EXEC ? X_OK : R_OK)) {
        fuse_reply_err(request, EACCES);
        return;
    }

    /* After ESTALE the retry finds an inode that never had the placeholder size. If no retry is
     * possible, direct I/O makes reads ignore the cached size. */
    const bool has_wrong_size = inode_is_smaller_than_placeholder(inode);
    if (has_wrong_size && !is_retry && tid != 0) {
        retry_register(mount, tid,
                       inode_get_bound(mount->inodes, inode->chain->path, &inode->content));
        fuse_reply_err(request, ESTALE);
        return;
    }

    const int error = inode_open(request, inode);
    if (error == ESTALE && !is_retry)
        retry_register(mount, tid, nullptr);
    if (error) {
        fuse_reply_err(request, error);
        return;
    }

    struct fuse_file_info file = {.keep_cache = true, .direct_io = has_wrong_size};
    apply_passthrough(inode, &file);
    if (fuse_reply_open(request, &file) != 0)
        inode_close(mount, inode);
}

void serve_open(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *file)
{
    Mount *mount = get_mount(request);
    Inode *inode = get_inode(mount, id);
    if ((file->flags & O_ACCMODE) != O_RDONLY) { /* root may have remounted read-write */
        fuse_reply_err(request, EROFS);
    } else if (inode->kind == INODE_BOUND) {
        reply_open(request, inode, (ReplyArguments){.flags = file->flags});
    } else {
        const CallerInfo caller_info = classify_caller(&mount->classifier, get_caller_tid(request));
        if (caller_info.kind == CALLER_INDEXER)
            fuse_reply_err(request, EAGAIN);
        else
            reply_when_bound(request, inode, &caller_info, reply_open,
                             (ReplyArguments){.flags = file->flags});
    }
}

void serve_release(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *)
{
    Mount *mount = get_mount(request);
    Inode *inode = get_inode(mount, id);
    if (inode->open_count == 1)
        end_passthrough(request, inode);
    fuse_reply_err(request, 0);
    inode_close(mount, inode);
}

void serve_readlink(fuse_req_t request, fuse_ino_t id)
{
    Mount *mount = get_mount(request);
    Inode *inode = get_inode(mount, id);
    const int error = inode_open(request, inode);
    char target[PATH_MAX] = {};
    if (!error && pread(inode->fd, target, sizeof target - 1, 0) > 0)
        fuse_reply_readlink(request, target);
    else
        fuse_reply_err(request, error ? error : EIO);
    if (!error)
        inode_close(mount, inode);
}
