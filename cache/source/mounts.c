/* Tells a source that is absent from one whose filesystem is not mounted. The index records each
 * mount point under which a source was found, so the distinction holds between runs too. */
#include "cache/base/collections.h"
#include "cache/base/filesystem.h"
#include "cache/source/private.h"
#include "rules/pattern/path.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

/* Real path of a mount point -> MountRecord. */
static const char TOPIC[] = "source mounts";

/* A user creates this file in a former mount point whose filesystem will not return. */
#define RETIRED_MARKER ".derivefs-no-mount"

static constexpr int MAX_SYMLINKS = 40;

/* Stored as is. The sample is a source on the filesystem. If it exists although nothing is mounted,
 * the data was moved to the plain directory, or the mount was a bind mount in a container. */
typedef struct {
    int64_t sample_mtime; /* in seconds */
    char sample_path[];
} MountRecord;

typedef struct {
    uint64_t id;
    bool is_local;
} KnownMount;

static void load_record(const char *mount_point, const void *value, size_t size, void *records)
{
    if (size > sizeof(MountRecord) && ((const char *)value)[size - 1] == '\0')
        g_hash_table_insert(records, g_strdup(mount_point), g_memdup2(value, size));
}

void mounts_load(SourceTree *tree)
{
    tree->mount_records = string_map_new(g_free);
    tree->known_mounts = g_array_new(false, false, sizeof(KnownMount));
    index_foreach_metadata(store_get_index(tree->options.store), TOPIC, "", load_record,
                           tree->mount_records);
}

/* Like realpath, but `path` and the targets of its links need not exist. */
static char *resolve_links(const char *path, int *link_count)
{
    char real_path[PATH_MAX];
    if (realpath(path, real_path))
        return g_strdup(real_path);
    g_autofree char *directory = g_path_get_dirname(path);
    if (g_str_equal(directory, path))
        return g_strdup("/");
    g_autofree char *real_directory = resolve_links(directory, link_count);
    g_autofree char *name = g_path_get_basename(path);
    g_autofree char *result = g_canonicalize_filename(name, real_directory);
    g_autofree char *target = g_file_read_link(result, nullptr);
    if (!target || ++*link_count > MAX_SYMLINKS)
        return g_steal_pointer(&result);
    g_autofree char *target_path = g_canonicalize_filename(target, real_directory);
    return resolve_links(target_path, link_count);
}

static bool is_mount_point(const char *path)
{
    struct statx status;
    return statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, 0, &status) == 0 &&
           ((status.stx_attributes & STATX_ATTR_MOUNT_ROOT) ||
            !(status.stx_attributes_mask & STATX_ATTR_MOUNT_ROOT));
}

static void record_mount(SourceTree *tree, const char *disk_path)
{
    struct statx status;
    char mount_point[PATH_MAX];
    if (!realpath(disk_path, mount_point) || !stat_uncached(AT_FDCWD, disk_path, &status))
        return;
    do
        mount_point[get_dirname_length(mount_point, strlen(mount_point))] = '\0';
    while (mount_point[1] && !is_mount_point(mount_point));
    /* Without the filesystem of the rule file, nothing runs. */
    const char *project = tree->options.rules->directory;
    if (!mount_point[1] || g_str_equal(project, mount_point) ||
        path_strip_directory(project, mount_point))
        return;
    const size_t size = sizeof(MountRecord) + strlen(disk_path) + 1;
    MountRecord *record = g_malloc(size);
    record->sample_mtime = status.stx_mtime.tv_sec;
    memcpy(record->sample_path, disk_path, size - sizeof *record);
    const MountRecord *previous = g_hash_table_lookup(tree->mount_records, mount_point);
    if (!previous || previous->sample_mtime != record->sample_mtime ||
        !g_str_equal(previous->sample_path, disk_path))
        index_set_metadata(store_get_index(tree->options.store), TOPIC, mount_point, record, size);
    g_hash_table_insert(tree->mount_records, g_strdup(mount_point), record);
}

bool tree_register_mount(SourceTree *tree, const SourceFile *file, uint64_t mount_id)
{
    for (guint i = 0; i < tree->known_mounts->len; i++)
        if (g_array_index(tree->known_mounts, KnownMount, i).id == mount_id)
            return g_array_index(tree->known_mounts, KnownMount, i).is_local;
    char disk_path[PATH_MAX];
    tree_get_disk_path(tree, file, disk_path);
    const KnownMount mount = {mount_id, filesystem_is_local(disk_path)};
    g_array_append_val(tree->known_mounts, mount);
    record_mount(tree, disk_path);
    return mount.is_local;
}

static bool is_unmounted(const SourceTree *tree, const char *mount_point, const MountRecord *record)
{
    if (is_mount_point(mount_point))
        return false;
    struct statx status;
    g_autofree char *marker = g_build_filename(mount_point, RETIRED_MARKER, nullptr);
    if (access(marker, F_OK) != 0 && !(stat_uncached(AT_FDCWD, record->sample_path, &status) &&
                                       status.stx_mtime.tv_sec == record->sample_mtime))
        return true;
    index_set_metadata(store_get_index(tree->options.store), TOPIC, mount_point, nullptr, 0);
    return false;
}

char *tree_describe_unmounted(SourceTree *tree, const char *path)
{
    if (g_hash_table_size(tree->mount_records) == 0)
        return nullptr;
    g_autofree char *mount_point = resolve_links(path, &(int){});
    for (size_t length = strlen(mount_point); length > 1;) {
        const MountRecord *record = g_hash_table_lookup(tree->mount_records, mount_point);
        if (record && is_unmounted(tree, mount_point, record))
            return g_strdup_printf("%s is not mounted; if that is permanent, create %s/%s",
                                   mount_point, mount_point, RETIRED_MARKER);
        if (record && !is_mount_point(mount_point))
            g_hash_table_remove(tree->mount_records, mount_point);
        length = get_dirname_length(mount_point, length);
        mount_point[length] = '\0';
    }
    return nullptr;
}

/* A wildcard also reaches links that have nothing to do with sources, such as editors' locks. */
static bool is_source_directory(const SourceTree *tree, const SourceDirectory *dir)
{
    const RuleSet *rules = tree->options.rules;
    g_autofree char *prefix = g_strconcat(dir->path, "/", nullptr);
    for (size_t i = 0; i < rules->rule_count; i++)
        for (size_t j = 0; j < rules->rules[i]->parent_count; j++)
            if (!rules->rules[i]->parents[j].is_script &&
                g_str_has_prefix(pattern_get_prefix(rules->rules[i]->parents[j].pattern), prefix))
                return true;
    return index_has_source_with_prefix(store_get_index(tree->options.store), prefix);
}

static char *describe_dangling_link(const SourceTree *tree, const SourceDirectory *dir)
{
    for (; dir->parent && access(dir->path, F_OK) != 0 && errno == ENOENT; dir = dir->parent) {
        g_autofree char *target = g_file_read_link(dir->path, nullptr);
        if (target && is_source_directory(tree, dir))
            return g_strdup_printf("%s is a link to %s, which does not exist", dir->path, target);
    }
    return nullptr;
}

const char *tree_check_available(SourceTree *tree, SourceDirectory *dir)
{
    SourceDirectoryState *state = dir->state;
    if (state->availability_epoch != tree->epoch && !state->is_excluded) {
        state->availability_epoch = tree->epoch;
        g_free(state->unavailable_reason);
        state->unavailable_reason = tree_describe_unmounted(tree, dir_get_disk_path(dir));
        if (!state->unavailable_reason)
            state->unavailable_reason = describe_dangling_link(tree, dir);
    }
    return state->is_excluded ? nullptr : state->unavailable_reason;
}

GPtrArray *tree_list_mounted_dirs(SourceTree *tree)
{
    GPtrArray *dirs = g_ptr_array_new();
    g_autoptr(GList) records = g_hash_table_get_values(tree->mount_records);
    for (const GList *item = records; item; item = item->next) {
        const char *path = ((const MountRecord *)item->data)->sample_path;
        g_ptr_array_add(dirs,
                        tree_get_dir(tree, path, get_dirname_length(path, strlen(path)), true));
    }
    return dirs;
}
