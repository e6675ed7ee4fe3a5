#include "fs/mount/private.h"

void inode_table_free(InodeTable *inodes, void (*destroy_callback)(Mount *, Inode *), Mount *mount)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, inodes);
    for (void *value = nullptr; g_hash_table_iter_next(&iterator, nullptr, &value);) {
        InodeChain *chain = value;
        while (chain->newest) {
            Inode *inode = chain->newest;
            chain->newest = inode->older;
            destroy_callback(mount, inode);
            g_free(inode);
        }
    }
    g_hash_table_unref(inodes);
}

uint64_t compute_inode_number(const char *path)
{
    /* Nonzero, because 0 marks a deleted entry, and positive when read as signed. */
    return MAX(digest_bytes(path, strlen(path)).low >> 1, 1);
}

bool build_child_path(const Inode *directory, const char *child_name, char path[PATH_MAX])
{
    const char *parent_path = directory->chain->path;
    if (strlen(parent_path) + 1 + strlen(child_name) >= PATH_MAX)
        return false;
    char *end = stpcpy(path, parent_path);
    if (end > path)
        *end++ = '/';
    stpcpy(end, child_name);
    return true;
}

static InodeChain *intern_chain(InodeTable *inodes, const char *path)
{
    InodeChain *chain = g_hash_table_lookup(inodes, path);
    if (!chain) {
        const size_t size = strlen(path) + 1;
        chain = g_malloc(sizeof *chain + size);
        *chain = (InodeChain){.inode_number = compute_inode_number(path)};
        memcpy(chain->path, path, size);
        g_hash_table_insert(inodes, chain->path, chain);
    }
    return chain;
}

static Inode *add_inode(InodeChain *chain, InodeKind kind)
{
    Inode *inode = g_new(Inode, 1);
    *inode = (Inode){.chain = chain,
                     .older = chain->newest,
                     .fd = -1,
                     .kind = kind,
                     .had_placeholder = kind == INODE_UNBOUND};
    chain->newest = inode;
    return inode_ref(inode);
}

static Inode *find_or_add_inode(InodeChain *chain, InodeKind kind, mode_t type)
{
    for (Inode *inode = chain->newest; inode; inode = inode->older)
        if (inode->kind == kind && inode->content.blob.mode == type && !inode->is_retired)
            return inode_ref(inode);
    Inode *inode = add_inode(chain, kind);
    inode->content.blob.mode = type;
    return inode;
}

Inode *inode_get_directory(InodeTable *inodes, const char *path)
{
    return find_or_add_inode(intern_chain(inodes, path), INODE_DIRECTORY, S_IFDIR);
}

Inode *inode_find_bound(InodeTable *inodes, const char *path, Digest digest, uint32_t mode)
{
    const InodeChain *chain = g_hash_table_lookup(inodes, path);
    for (Inode *inode = chain ? chain->newest : nullptr; inode; inode = inode->older)
        if (inode->kind == INODE_BOUND && !inode->is_retired && inode->content.blob.mode == mode &&
            digest_equal(inode->content.blob.digest, digest))
            return inode_ref(inode);
    return nullptr;
}

Inode *inode_get_bound(InodeTable *inodes, const char *path, const Content *content)
{
    Inode *inode = inode_find_bound(inodes, path, content->blob.digest, content->blob.mode);
    if (!inode) {
        inode = add_inode(intern_chain(inodes, path), INODE_BOUND);
        inode->content = *content;
    }
    return inode;
}

Inode *inode_get_unbound(InodeTable *inodes, const char *path, mode_t type, bool retire_pending)
{
    InodeChain *chain = intern_chain(inodes, path);
    /* An inode with waiters will be bound to the result of their outdated read request. */
    for (Inode *inode = chain->newest; inode && retire_pending; inode = inode->older)
        if (inode->kind == INODE_UNBOUND && inode->waiter_count > 0)
            inode->is_retired = true;
    return find_or_add_inode(chain, INODE_UNBOUND, type);
}

Inode *inode_ref(Inode *inode)
{
    inode->reference_count++;
    return inode;
}

void inode_unref(InodeTable *inodes, Inode *inode, uint64_t count)
{
    inode->reference_count -= count;
    if (inode->reference_count > 0)
        return;
    InodeChain *chain = inode->chain;
    Inode **link = &chain->newest;
    while (*link != inode)
        link = &(*link)->older;
    *link = inode->older;
    g_free(inode);
    if (!chain->newest)
        g_hash_table_remove(inodes, chain->path);
}

bool inode_is_smaller_than_placeholder(const Inode *inode)
{
    return inode->had_placeholder && inode->content.blob.size < PLACEHOLDER_SIZE;
}

void inode_bind(Inode *inode, const Content *content)
{
    inode->kind = INODE_BOUND;
    inode->content = *content;
    inode->is_retired = inode_is_smaller_than_placeholder(inode);
}
