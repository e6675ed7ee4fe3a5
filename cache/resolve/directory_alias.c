#include "cache/resolve/directory_alias.h"

static constexpr char TOPIC[] = "directory-alias";

typedef struct {
    Digest filtered;
    Digest unfiltered;
} DirectoryAlias;

static bool get_alias(const Graph *graph, const Node *directory, DirectoryAlias *alias)
{
    char path[PATH_MAX];
    return index_get_metadata_record(graph->index, TOPIC, node_get_path(directory, path), alias,
                                     sizeof *alias);
}

bool is_directory_alias_pending(const Graph *graph, const Node *directory)
{
    g_autoptr(GBytes) marker = index_get_metadata(graph->index, "migrated-from", "1");
    return marker && !get_alias(graph, directory, &(DirectoryAlias){});
}

Digest record_directory_alias(const Graph *graph, const Node *directory, Digest filtered,
                              Digest unfiltered)
{
    char path[PATH_MAX];
    const DirectoryAlias alias = {filtered, unfiltered};
    index_set_metadata(graph->index, TOPIC, node_get_path(directory, path), &alias, sizeof alias);
    return unfiltered;
}

Digest apply_directory_alias(const Graph *graph, const Node *directory, Digest filtered)
{
    DirectoryAlias alias;
    return get_alias(graph, directory, &alias) && digest_equal(alias.filtered, filtered)
               ? alias.unfiltered
               : filtered;
}
