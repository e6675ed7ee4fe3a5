/* An open directory holds its listing in the kernel's dirent format, with byte offsets. */
#include "fs/mount/private.h"

#include <errno.h>

typedef struct {
    fuse_req_t request;
    const Inode *directory;
    GByteArray *listing;
} ReaddirContext;

bool is_directory_result(LookupResult result)
{
    return result.kind == LOOKUP_DIRECTORY || result.kind == LOOKUP_FIXED_DIRECTORY;
}

int check_directory(Mount *mount, const Inode *inode)
{
    if (inode->kind != INODE_DIRECTORY || inode == mount->root)
        return 0;
    const LookupResult result = vfs_lookup_path(mount->vfs, inode->chain->path);
    if (result.kind == LOOKUP_ABSENT)
        return ENOENT;
    if (result.kind == LOOKUP_FAILED)
        return EIO;
    return is_directory_result(result) ? 0 : ESTALE;
}

static GByteArray *get_listing(const struct fuse_file_info *file)
{
    return (GByteArray *)(uintptr_t)file->fh;
}

static void close_listing(Mount *mount, Inode *inode, GByteArray *listing)
{
    g_hash_table_remove(mount->listings, listing);
    if (inode->kind == INODE_BOUND)
        inode_close(mount, inode);
}

/* An open directory object holds its manifest, so that its version is not evicted. */
static void reply_opendir(fuse_req_t request, Inode *inode, ReplyArguments)
{
    Mount *mount = get_mount(request);
    int error = is_permitted(request, inode, R_OK) ? check_directory(mount, inode) : EACCES;
    if (!error && inode->kind == INODE_BOUND)
        error = inode_open(request, inode);
    if (error) {
        fuse_reply_err(request, error);
        return;
    }
    GByteArray *listing = g_byte_array_new();
    g_hash_table_add(mount->listings, listing);
    if (fuse_reply_open(request, &(struct fuse_file_info){.fh = (uintptr_t)listing}) != 0)
        close_listing(mount, inode, listing);
}

void serve_opendir(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *)
{
    Mount *mount = get_mount(request);
    Inode *inode = get_inode(mount, id);
    if (inode->kind != INODE_UNBOUND) {
        reply_opendir(request, inode, (ReplyArguments){});
        return;
    }
    const CallerInfo caller_info = classify_caller(&mount->classifier, get_caller_tid(request));
    if (caller_info.lists_only_built)
        fuse_reply_err(request, EAGAIN);
    else
        reply_when_bound(request, inode, &caller_info, reply_opendir, (ReplyArguments){});
}

static void append_entry(const ReaddirContext *context, const char *name, const char *path,
                         mode_t type)
{
    const struct stat attributes = {.st_ino = compute_inode_number(path), .st_mode = type};
    const size_t start = context->listing->len;
    const size_t size = fuse_add_direntry(context->request, nullptr, 0, name, nullptr, 0);
    g_byte_array_set_size(context->listing, start + size);
    fuse_add_direntry(context->request, (char *)context->listing->data + start, size, name,
                      &attributes, (off_t)(start + size));
}

static void append_child(const char *name, mode_t type, void *data)
{
    const ReaddirContext *context = data;
    char path[PATH_MAX];
    if (build_child_path(context->directory, name, path))
        append_entry(context, name, path, type ? type : S_IFREG);
}

static int load_listing(ReaddirContext *context)
{
    const char *path = context->directory->chain->path;
    const char *slash = strrchr(path, '/');
    g_autofree char *parent_path = g_strndup(path, slash ? slash - path : 0);
    g_byte_array_set_size(context->listing, 0);
    append_entry(context, ".", path, S_IFDIR);
    append_entry(context, "..", parent_path, S_IFDIR);
    Vfs *vfs = get_mount(context->request)->vfs;
    const int error =
        context->directory->kind == INODE_BOUND
            ? vfs_list_members(vfs, path, &context->directory->content, append_child, context)
            : vfs_list_directory(vfs, path, append_child, context);
    if (error)
        g_byte_array_set_size(context->listing, 0);
    return error;
}

void serve_readdir(fuse_req_t request, fuse_ino_t id, size_t size, off_t offset,
                   struct fuse_file_info *file)
{
    GByteArray *listing = get_listing(file);
    ReaddirContext context = {request, get_inode(get_mount(request), id), listing};
    const int error = offset == 0 || listing->len == 0 ? load_listing(&context) : 0;
    if (error) {
        fuse_reply_err(request, error);
        return;
    }
    /* The kernel ignores a truncated last entry, and requests it again. */
    const size_t start = MIN((size_t)offset, listing->len);
    fuse_reply_buf(request, (const char *)listing->data + start, MIN(size, listing->len - start));
}

void serve_releasedir(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *file)
{
    Mount *mount = get_mount(request);
    close_listing(mount, get_inode(mount, id), get_listing(file));
    fuse_reply_err(request, 0);
}
