/* Path lookup, attributes and permission checks. */
#include "fs/mount/private.h"

#include <errno.h>
#include <unistd.h>

/* Kernel cache timeouts, in seconds. A cached entry for a removed directory is harmless, because
 * every operation beneath it queries the engine. */
static constexpr double INFINITE_TIMEOUT = 1e9;
static constexpr double DIRECTORY_ENTRY_TIMEOUT = 1.0;

static constexpr mode_t DIRECTORY_MODE = 0755;
/* Executable, because a shell would otherwise refuse to run an unbuilt script. */
static constexpr mode_t PLACEHOLDER_MODE = S_ISVTX | 0755;

static mode_t get_mode(const Inode *inode)
{
    if (inode->kind == INODE_DIRECTORY)
        return S_IFDIR | DIRECTORY_MODE;
    const mode_t type = inode->content.blob.mode & S_IFMT;
    return (type ? type : S_IFREG) |
           (inode->kind == INODE_BOUND ? inode->content.blob.mode & ACCESSPERMS : PLACEHOLDER_MODE);
}

static struct stat get_attributes(const Mount *mount, const Inode *inode)
{
    struct stat attributes = {.st_ino = inode->chain->inode_number,
                              .st_mode = get_mode(inode),
                              .st_nlink = 1,
                              .st_uid = mount->uid,
                              .st_gid = mount->gid};
    Time mtime = mount->start_time;
    if (inode->kind == INODE_BOUND) {
        attributes.st_size = S_ISDIR(attributes.st_mode) ? 0 : (off_t)inode->content.blob.size;
        attributes.st_blocks = (attributes.st_size + S_BLKSIZE - 1) / S_BLKSIZE;
        mtime = inode->content.changed;
    } else if (inode->kind == INODE_UNBOUND) {
        attributes.st_size = PLACEHOLDER_SIZE;
        mtime = loop_get_time(mount->loop);
    }
    attributes.st_mtim = (struct timespec){mtime / SECOND, mtime % SECOND * 1000};
    attributes.st_atim = attributes.st_ctim = attributes.st_mtim;
    return attributes;
}

static double get_attribute_timeout(const Inode *inode)
{
    return inode->kind == INODE_BOUND ? INFINITE_TIMEOUT : 0;
}

static Inode *find_inode(Mount *mount, const char *path, LookupResult result, pid_t tid)
{
    if (result.kind == LOOKUP_ABSENT || result.kind == LOOKUP_FAILED)
        return nullptr;
    if (is_directory_result(result))
        return inode_get_directory(mount->inodes, path);
    if (result.kind == LOOKUP_READY) {
        Inode *existing = inode_find_bound(mount->inodes, path, result.digest, result.mode);
        if (existing)
            return existing;
        Content content;
        if (vfs_get_content(mount->vfs, path, &content))
            return inode_get_bound(mount->inodes, path, &content);
    }
    Inode *pinned = retry_get_pinned_inode(mount, tid, path);
    return pinned ? pinned
                  : inode_get_unbound(mount->inodes, path, result.mode & S_IFMT,
                                      result.needs_new_request);
}

/* Takes the reference to `inode`. */
static void reply_entry(fuse_req_t request, Inode *inode, double entry_timeout)
{
    Mount *mount = get_mount(request);
    const struct fuse_entry_param entry = {.ino = get_node_id(inode),
                                           .attr = get_attributes(mount, inode),
                                           .attr_timeout = get_attribute_timeout(inode),
                                           .entry_timeout = entry_timeout};
    if (fuse_reply_entry(request, &entry) != 0)
        inode_unref(mount->inodes, inode, 1);
}

/* A bound directory never changes, so the kernel may cache its entries if anyone may search it. */
static void reply_member(fuse_req_t request, Inode *directory, ReplyArguments arguments)
{
    Mount *mount = get_mount(request);
    char path[PATH_MAX];
    Content content;
    int error = build_child_path(directory, arguments.name, path) ? 0 : ENAMETOOLONG;
    if (!error && !is_permitted(request, directory, X_OK))
        error = EACCES;
    if (!error)
        error = vfs_lookup_member(mount->vfs, directory->chain->path, &directory->content,
                                  arguments.name, &content);
    if (error)
        fuse_reply_err(request, error);
    else
        reply_entry(request, inode_get_bound(mount->inodes, path, &content),
                    get_mode(directory) & S_IXOTH ? INFINITE_TIMEOUT : 0);
}

static void lookup_member(fuse_req_t request, Inode *directory, const char *name)
{
    const ReplyArguments arguments = {.name = name};
    if (directory->kind == INODE_BOUND) {
        reply_member(request, directory, arguments);
        return;
    }
    const CallerInfo caller_info =
        classify_caller(&get_mount(request)->classifier, get_caller_tid(request));
    if (caller_info.kind == CALLER_INDEXER)
        fuse_reply_err(request, EAGAIN);
    else
        reply_when_bound(request, directory, &caller_info, reply_member, arguments);
}

/* Defers its reply only inside a pending directory object, because the kernel holds the lock of
 * `parent` until then. */
void serve_lookup(fuse_req_t request, fuse_ino_t parent, const char *name)
{
    Mount *mount = get_mount(request);
    Inode *directory = get_inode(mount, parent);
    if (directory->kind != INODE_DIRECTORY) {
        lookup_member(request, directory, name);
        return;
    }
    char path[PATH_MAX];
    if (!build_child_path(directory, name, path)) {
        fuse_reply_err(request, ENAMETOOLONG);
        return;
    }
    const LookupResult result = vfs_lookup_path(mount->vfs, path);
    Inode *inode = find_inode(mount, path, result, get_caller_tid(request));
    if (!inode) {
        retry_remove(mount, get_caller_tid(request));
        fuse_reply_err(request, result.kind == LOOKUP_FAILED ? EIO : ENOENT);
        return;
    }
    reply_entry(request, inode, inode->kind == INODE_DIRECTORY ? DIRECTORY_ENTRY_TIMEOUT : 0);
}

void serve_forget(fuse_req_t request, fuse_ino_t id, uint64_t count)
{
    Mount *mount = get_mount(request);
    if (id != FUSE_ROOT_ID) {
        Inode *inode = get_inode(mount, id);
        inode->is_primed = false; /* a concurrent lookup may restore the placeholder size */
        inode_unref(mount->inodes, inode, count);
    }
    fuse_reply_none(request);
}

static void reply_getattr(fuse_req_t request, Inode *inode, ReplyArguments)
{
    const struct stat attributes = get_attributes(get_mount(request), inode);
    fuse_reply_attr(request, &attributes, get_attribute_timeout(inode));
}

/* Calls `callback` once `inode` is bound, or immediately for a caller that accepts placeholders. */
static void reply_for_caller(fuse_req_t request, Inode *inode, ReplyCallback *callback,
                             ReplyArguments arguments)
{
    if (inode->kind == INODE_UNBOUND) {
        const CallerInfo caller_info =
            classify_caller(&get_mount(request)->classifier, get_caller_tid(request));
        if (caller_info.kind == CALLER_READER) {
            reply_when_bound(request, inode, &caller_info, callback, arguments);
            return;
        }
    }
    callback(request, inode, arguments);
}

void serve_getattr(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *)
{
    Mount *mount = get_mount(request);
    Inode *inode = get_inode(mount, id);
    const int error = check_directory(mount, inode);
    if (error)
        fuse_reply_err(request, error);
    else
        reply_for_caller(request, inode, reply_getattr, (ReplyArguments){});
}

static bool is_in_group(fuse_req_t request, gid_t group)
{
    if (fuse_req_ctx(request)->gid == group)
        return true;
    g_autofree gid_t *groups = g_new(gid_t, NGROUPS_MAX);
    const int count = fuse_req_getgroups(request, NGROUPS_MAX, groups);
    for (int i = 0; i < count; i++)
        if (groups[i] == group)
            return true;
    return false;
}

/* Replaces default_permissions, which would grant access based on the placeholder's mode. */
bool is_permitted(fuse_req_t request, const Inode *inode, int mask)
{
    const Mount *mount = get_mount(request);
    const uid_t uid = fuse_req_ctx(request)->uid;
    const mode_t mode = get_mode(inode);
    if (uid == 0)
        return !(mask & X_OK) || S_ISDIR(mode) || (mode & (S_IXUSR | S_IXGRP | S_IXOTH));
    const bool owner_allowed = ((mode >> 6) & mask) == (mode_t)mask;
    const bool group_allowed = ((mode >> 3) & mask) == (mode_t)mask;
    const bool others_allowed = (mode & mask) == (mode_t)mask;
    if (uid == mount->uid)
        return owner_allowed;
    return group_allowed != others_allowed && is_in_group(request, mount->gid) ? group_allowed
                                                                               : others_allowed;
}

static void reply_access(fuse_req_t request, Inode *inode, ReplyArguments arguments)
{
    fuse_reply_err(request, is_permitted(request, inode, arguments.flags) ? 0 : EACCES);
}

void serve_access(fuse_req_t request, fuse_ino_t id, int mask)
{
    Mount *mount = get_mount(request);
    Inode *inode = get_inode(mount, id);
    const int error = check_directory(mount, inode);
    const bool needs_no_mode =
        mask == F_OK || (mask == R_OK && fuse_req_ctx(request)->uid == mount->uid);
    if (error)
        fuse_reply_err(request, error);
    else if (needs_no_mode)
        reply_access(request, inode, (ReplyArguments){.flags = mask});
    else
        reply_for_caller(request, inode, reply_access, (ReplyArguments){.flags = mask});
}

/* After ENOSYS the kernel would report "no ACL" instead of "ACLs unsupported", and `ls -l` would
 * query every file, at the cost of a second lookup each. */
void serve_getxattr(fuse_req_t request, fuse_ino_t, const char *, size_t)
{
    fuse_reply_err(request, EOPNOTSUPP);
}

void serve_statfs(fuse_req_t request, fuse_ino_t)
{
    struct statvfs usage;
    if (statvfs(engine_get_store_directory(get_mount(request)->engine), &usage) == 0)
        fuse_reply_statfs(request, &usage);
    else
        fuse_reply_err(request, errno);
}
