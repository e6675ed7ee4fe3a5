/* Splices cached data on the loop thread, and offloads reads that would block it. */
#include "fs/mount/private.h"

#include <errno.h>
#include <sys/uio.h>
#include <unistd.h>

/* The kernel releases a file only after its reads, so `fd` stays open. */
typedef struct {
    Mount *mount;
    fuse_req_t request;
    int fd;
    off_t offset;
    size_t size;
} AsyncRead;

static bool is_in_page_cache(int fd, off_t offset)
{
    char byte = 0;
    return preadv2(fd, &(struct iovec){&byte, 1}, 1, offset, RWF_NOWAIT) == 1;
}

static void run_async_read(void *data)
{
    g_autofree AsyncRead *async_read = data;
    g_autofree char *bytes = g_malloc(async_read->size);
    /* The kernel would interpret a short reply as end of file. */
    if (pread(async_read->fd, bytes, async_read->size, async_read->offset) ==
        (ssize_t)async_read->size)
        fuse_reply_buf(async_read->request, bytes, async_read->size);
    else
        fuse_reply_err(async_read->request, EIO);

    Mount *mount = async_read->mount;
    pthread_mutex_lock(&mount->lock);
    mount->async_read_count--;
    pthread_cond_signal(&mount->async_read_done);
    pthread_mutex_unlock(&mount->lock);
}

void wait_for_async_reads(Mount *mount)
{
    pthread_mutex_lock(&mount->lock);
    while (mount->async_read_count > 0)
        pthread_cond_wait(&mount->async_read_done, &mount->lock);
    pthread_mutex_unlock(&mount->lock);
}

void serve_read(fuse_req_t request, fuse_ino_t id, size_t size, off_t offset,
                struct fuse_file_info *)
{
    Mount *mount = get_mount(request);
    const Inode *inode = get_inode(mount, id);
    const uint64_t end = inode->content.blob.size;
    size = (uint64_t)offset < end ? MIN(size, end - offset) : 0;
    if (size == 0) {
        fuse_reply_buf(request, nullptr, 0);
    } else if (is_in_page_cache(inode->fd, offset + (off_t)size - 1)) {
        struct fuse_bufvec range = FUSE_BUFVEC_INIT(size);
        range.buf[0].flags = FUSE_BUF_IS_FD | FUSE_BUF_FD_SEEK | FUSE_BUF_FD_RETRY;
        range.buf[0].fd = inode->fd;
        range.buf[0].pos = offset;
        fuse_reply_data(request, &range, 0);
    } else {
        AsyncRead *async_read = g_new(AsyncRead, 1);
        *async_read = (AsyncRead){mount, request, inode->fd, offset, size};
        pthread_mutex_lock(&mount->lock);
        mount->async_read_count++;
        pthread_mutex_unlock(&mount->lock);
        loop_offload(mount->loop, POOL_BLOCKING, run_async_read, nullptr, async_read);
    }
}
