#include "cache/job/private.h"

#include "cache/base/crash_point.h"
#include "cache/base/file_io.h"
#include "cache/base/filesystem.h"
#include "cache/base/mutex.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

static constexpr unsigned MAX_IDLE_TREES = 64;

/* An output directory that contains only `subdirectory` and its ancestors. */
typedef struct {
    char *path, *subdirectory;
} IdleTree;

struct OutputPool {
    Store *store;
    char *root_path;
    bool reuses_trees;     /* not if another host may have cached the names of renamed ones */
    pthread_mutex_t mutex; /* guards the fields below */
    GQueue idle_trees;     /* IdleTree, the most recent first */
    size_t serial;
};

/* The name in salvage/ omits the job's directory. */
static bool salvage_output(const OutputPool *pool, const char *path)
{
    const char *name = path + strlen(pool->root_path);
    name = *name ? name + 1 : "out";
    const size_t length = strspn(name, "0123456789abcdef");
    if (length == DIGEST_TEXT_SIZE - 1 && name[length] == '/')
        name += length + 1;
    g_autoptr(GError) error = nullptr;
    g_autofree char *new_path = store_salvage_path(pool->store, path, name, &error);
    if (new_path)
        g_message("%s may be an only copy, left by a command that did not finish", new_path);
    else
        g_message("%s", error->message);
    return new_path;
}

static void salvage_tree(const OutputPool *pool, const char *path)
{
    g_autoptr(DIR) stream = open_directory(AT_FDCWD, path);
    if (!stream && errno != ENOENT)
        salvage_output(pool, path);
    for (const char *name = nullptr; (name = read_entry_name(stream));) {
        g_autofree char *child = g_build_filename(path, name, nullptr);
        salvage_tree(pool, child);
    }
    rmdir(path);
}

static void idle_tree_free(void *data)
{
    IdleTree *tree = data;
    g_free(tree->path);
    g_free(tree->subdirectory);
    g_free(tree);
}

OutputPool *output_pool_new(Store *store, const char *root_path)
{
    OutputPool *pool = g_new0(OutputPool, 1);
    pool->store = store;
    pool->root_path = g_strdup(root_path);
    pool->reuses_trees = filesystem_is_local(store_get_state_directory(store));
    pthread_mutex_init(&pool->mutex, nullptr);
    salvage_tree(pool, root_path);
    return pool;
}

void output_pool_free(OutputPool *pool)
{
    salvage_tree(pool, pool->root_path);
    pthread_mutex_destroy(&pool->mutex);
    g_queue_clear_full(&pool->idle_trees, idle_tree_free);
    g_free(pool->root_path);
    g_free(pool);
}

static IdleTree *take_idle_tree(OutputPool *pool, const char *subdirectory)
{
    LOCK_SCOPE(&pool->mutex);
    for (GList *link = pool->idle_trees.head; link; link = link->next) {
        IdleTree *tree = link->data;
        if (g_str_equal(tree->subdirectory, subdirectory)) {
            g_queue_delete_link(&pool->idle_trees, link);
            return tree;
        }
    }
    return nullptr;
}

bool output_pool_acquire(OutputPool *pool, const char *path, const char *subdirectory,
                         GError **error)
{
    IdleTree *tree = take_idle_tree(pool, subdirectory);
    const bool is_reused = tree && rename(tree->path, path) == 0;
    if (tree && !is_reused)
        remove_tree(AT_FDCWD, tree->path);
    g_clear_pointer(&tree, idle_tree_free);
    if (is_reused)
        return true;
    salvage_tree(pool, path);
    g_autofree char *placeholder = g_build_filename(path, subdirectory, "file", nullptr);
    return (make_parent_directories(path) && mkdir(path, ACCESSPERMS) == 0 &&
            make_parent_directories(placeholder)) ||
           fail_with_errno(error, "cannot make the output directory %s", path);
}

/* Returns whether `name` contains `subdirectory` and nothing else, and is writable throughout. */
static bool is_reusable(int parent_fd, const char *name, const char *subdirectory)
{
    const size_t length = strcspn(subdirectory, "/");
    const char *remaining = subdirectory + length + (subdirectory[length] == '/');
    g_autoptr(DIR) stream = open_directory(parent_fd, name);
    struct stat status;
    if (!stream || fstat(dirfd(stream), &status) != 0 || (status.st_mode & S_IRWXU) != S_IRWXU)
        return false;
    const char *child = read_entry_name(stream);
    if (length == 0 || !child)
        return length == 0 && !child;
    return strncmp(child, subdirectory, length) == 0 && !child[length] &&
           is_reusable(dirfd(stream), child, remaining) && !read_entry_name(stream);
}

static char *create_idle_path(OutputPool *pool)
{
    LOCK_SCOPE(&pool->mutex);
    return g_strdup_printf("%s/idle-%zu", pool->root_path, ++pool->serial);
}

static bool add_idle_tree(OutputPool *pool, const char *path, const char *subdirectory)
{
    g_autofree char *idle_path = create_idle_path(pool);
    if (rename(path, idle_path) != 0)
        return false;
    IdleTree *tree = g_new(IdleTree, 1);
    *tree = (IdleTree){g_steal_pointer(&idle_path), g_strdup(subdirectory)};
    pthread_mutex_lock(&pool->mutex);
    g_queue_push_head(&pool->idle_trees, tree);
    IdleTree *oldest =
        pool->idle_trees.length > MAX_IDLE_TREES ? g_queue_pop_tail(&pool->idle_trees) : nullptr;
    pthread_mutex_unlock(&pool->mutex);
    if (oldest) {
        remove_tree(AT_FDCWD, oldest->path);
        idle_tree_free(oldest);
    }
    return true;
}

void output_pool_release(OutputPool *pool, const char *path, const char *subdirectory,
                         bool needs_salvage)
{
    if (pool->reuses_trees && is_reusable(AT_FDCWD, path, subdirectory) &&
        add_idle_tree(pool, path, subdirectory))
        return;
    check_crash_point("sweep");
    if (needs_salvage)
        salvage_tree(pool, path);
    else
        remove_tree(AT_FDCWD, path);
}
