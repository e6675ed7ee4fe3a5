#include "cache/runtime/rule_loader.h"

#include "cache/base/file_io.h"
#include "cache/base/filesystem.h"
#include "cache/base/symlink.h"
#include "cache/runtime/runtime.h"
#include "rules/pattern/path.h"

/* Editors and deployments rename the old file away before they put the new one in place. */
static constexpr Time MISSING_FILE_TIMEOUT = SECOND;

typedef struct {
    char *path;
    Digest digest; /* zero if it could not be read */
    Node *node;
} RuleFile;

struct RuleLoader {
    RuleRequest request;
    const char *mount_point;
    GArray *files; /* RuleFile */
    bool is_invalidated;
    Time missing_since; /* monotonic; 0 unless the main rule file has just disappeared */
};

/* The functions of the system interface take no data pointer. */
static thread_local const RuleLoader *active_loader;

static Digest hash_text(const GString *text)
{
    return text ? digest_bytes(text->str, text->len) : (Digest){};
}

/* Accessing such a path during a reload would deadlock on our own FUSE request. */
static bool is_in_mount(const char *path)
{
    return active_loader->mount_point && path_resolves_into("/", path, active_loader->mount_point);
}

static mode_t get_file_mode(const char *path)
{
    return is_in_mount(path) ? 0 : LOCAL_SYSTEM.get_mode(path);
}

static char *read_link(const char *path)
{
    return is_in_mount(path) ? nullptr : LOCAL_SYSTEM.read_link(path);
}

static GString *read_rule_file(const char *path, GError **error)
{
    if (is_in_mount(path)) {
        g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_NOENT, "it lies under the mount point");
        return nullptr;
    }
    GString *text = LOCAL_SYSTEM.read_file(path, error);
    g_array_append_vals(active_loader->files,
                        &(RuleFile){g_strdup(path), .digest = hash_text(text)}, 1);
    return text;
}

static void rule_file_clear(void *file)
{
    g_free(((RuleFile *)file)->path);
}

RuleLoader *rule_loader_new(const RuleRequest *request, const char *mount_point)
{
    RuleLoader *loader = g_new(RuleLoader, 1);
    *loader =
        (RuleLoader){*request, mount_point, .files = g_array_new(false, false, sizeof(RuleFile))};
    loader->request.file = g_canonicalize_filename(request->file, nullptr);
    loader->request.overrides = g_strdupv((char **)request->overrides);
    g_array_set_clear_func(loader->files, rule_file_clear);
    return loader;
}

void rule_loader_free(RuleLoader *loader)
{
    g_free((char *)loader->request.file);
    g_strfreev((char **)loader->request.overrides);
    g_array_unref(loader->files);
    g_free(loader);
}

RuleSet *rule_loader_load(RuleLoader *loader, GError **error)
{
    RuleRequest request = loader->request;
    request.system =
        &(SystemInterface){read_rule_file, LOCAL_SYSTEM.run_command, get_file_mode, read_link};
    active_loader = loader;
    loader->missing_since = 0;
    g_array_set_size(loader->files, 0);
    RuleSet *rules = rules_load_valid(&request, error);
    /* Its directory is missing. */
    if (loader->files->len == 0)
        g_array_append_vals(loader->files, &(RuleFile){.path = g_strdup(request.file)}, 1);
    return rules;
}

void rule_loader_watch(RuleLoader *loader, Graph *graph)
{
    for (guint i = 0; i < loader->files->len; i++) {
        RuleFile *file = &g_array_index(loader->files, RuleFile, i);
        g_autofree char *path = path_canonicalize(file->path, graph->rules->directory);
        file->node = graph_get_node(graph, path);
        file->node->client_flags |= NODE_IS_RULE_FILE;
    }
    for (char **link = graph->rules->links; link && *link; link++)
        tree_watch_link(graph->tree, *link);
    loader->is_invalidated = true;
}

static bool may_reappear(RuleLoader *loader, const Graph *graph)
{
    const Time now = loop_get_monotonic_time(graph->loop);
    if (loader->missing_since == 0)
        loader->missing_since = now;
    return now < loader->missing_since + MISSING_FILE_TIMEOUT;
}

static bool is_being_written(const char *path)
{
    scoped_fd const int fd = open_regular_file(path);
    return fd >= 0 && detect_file_writers(fd) == WRITERS_PRESENT;
}

bool rule_loader_has_changed(RuleLoader *loader, Graph *graph, RequestEpoch since)
{
    const RuleFile *first = (const RuleFile *)loader->files->data;
    const RuleFile *end = first + loader->files->len;
    for (const RuleFile *file = first; file < end; file++)
        tree_revalidate_file(graph->tree, &file->node->file, since);
    if (!loader->is_invalidated)
        return false;
    bool has_changed = false;
    for (const RuleFile *file = first; file < end; file++) {
        tree_stat_file(graph->tree, &file->node->file);
        g_autoptr(GString) text = LOCAL_SYSTEM.read_file(file->path, nullptr);
        if (digest_equal(hash_text(text), file->digest))
            continue;
        if (text ? is_being_written(file->path) : file == first && may_reappear(loader, graph))
            return false;
        has_changed = true;
    }
    loader->is_invalidated = false;
    loader->missing_since = 0;
    return has_changed;
}

void rule_loader_invalidate(RuleLoader *loader)
{
    loader->is_invalidated = true;
}

bool rule_loader_is_invalidated(const RuleLoader *loader)
{
    return loader->is_invalidated;
}
