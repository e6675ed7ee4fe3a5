#include "rules/model/symlinks.h"

#include "rules/pattern/path.h"

static constexpr unsigned MAX_SYMLINK_DEPTH = 40;

struct SymlinkTable {
    const char *directory;
    LinkReader *read_link;
    GHashTable *real_paths; /* absolute path -> the same without links */
    GPtrArray *links;       /* keys of `real_paths`; those of the objects come first */
    guint object_link_count;
};

/* `path` is absolute, and need not exist. `table` owns the result. */
static const char *resolve_links(SymlinkTable *table, const char *path, unsigned depth)
{
    const char *known_path = g_hash_table_lookup(table->real_paths, path);
    if (known_path)
        return known_path;
    g_autofree char *parent = g_path_get_dirname(path);
    const char *real_parent = resolve_links(table, parent, depth);
    char *real_path = g_build_filename(real_parent, strrchr(path, '/') + 1, nullptr);
    g_autofree char *target = depth < MAX_SYMLINK_DEPTH ? table->read_link(real_path) : nullptr;
    if (target) {
        g_autofree char *absolute_target = g_canonicalize_filename(target, real_parent);
        g_free(real_path);
        real_path = g_strdup(resolve_links(table, absolute_target, depth + 1));
    }
    /* A loop of links has already inserted `path`. */
    known_path = g_hash_table_lookup(table->real_paths, path);
    if (known_path) {
        g_free(real_path);
        return known_path;
    }
    char *key = g_strdup(path);
    g_hash_table_insert(table->real_paths, key, real_path);
    if (target)
        g_ptr_array_add(table->links, key);
    return real_path;
}

/* Resolves the first `length` bytes of the canonical `prefix`. */
static const char *resolve_prefix(SymlinkTable *table, const char *prefix, size_t length)
{
    g_autofree char *path = g_strndup(prefix, length);
    g_autofree char *absolute = g_canonicalize_filename(path, table->directory);
    return resolve_links(table, absolute, 0);
}

/* Includes the last slash. */
static size_t get_directory_length(const char *prefix)
{
    const char *slash = strrchr(prefix, '/');
    return slash ? (size_t)(slash + 1 - prefix) : 0;
}

SymlinkTable *symlink_table_new(const RuleSet *rules, LinkReader *read_link)
{
    SymlinkTable *table = g_new(SymlinkTable, 1);
    *table = (SymlinkTable){rules->directory, read_link,
                            g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
                            .links = g_ptr_array_new()};
    const char *const link_free_paths[] = {"/", "//", rules->directory};
    for (size_t i = 0; i < G_N_ELEMENTS(link_free_paths); i++)
        g_hash_table_insert(table->real_paths, g_strdup(link_free_paths[i]),
                            g_strdup(link_free_paths[i]));
    for (size_t i = 0; i < rules->rule_count; i++) {
        for (size_t j = 0; j < rules->rules[i]->object_count; j++) {
            const char *prefix = pattern_get_prefix(rules->rules[i]->objects[j]);
            resolve_prefix(table, prefix, get_directory_length(prefix));
        }
    }
    table->object_link_count = table->links->len;
    return table;
}

void symlink_table_free(SymlinkTable *table)
{
    g_ptr_array_unref(table->links);
    g_hash_table_unref(table->real_paths);
    g_free(table);
}

GPtrArray *symlink_table_list_prefixes(SymlinkTable *table, const Pattern *pattern)
{
    GPtrArray *prefixes = g_ptr_array_new_with_free_func(g_free);
    const char *prefix = pattern_get_prefix(pattern);
    const bool is_literal = pattern_is_literal(pattern);
    if (pattern_is_url(pattern) || !*prefix)
        return prefixes;
    const size_t length = is_literal ? strlen(prefix) : get_directory_length(prefix);
    const char *real_path = resolve_prefix(table, prefix, length);
    for (guint i = 0; i <= table->object_link_count; i++) {
        const char *link = i < table->object_link_count ? table->links->pdata[i] : "/";
        const char *rest =
            path_strip_directory(real_path, g_hash_table_lookup(table->real_paths, link));
        if (!rest)
            continue;
        g_autofree char *absolute = g_build_filename(link, rest, nullptr);
        g_autofree char *canonical = path_canonicalize(absolute, table->directory);
        const bool needs_slash = !is_literal && *canonical && !g_str_has_suffix(canonical, "/");
        g_autofree char *other =
            g_strconcat(canonical, needs_slash ? "/" : "", prefix + length, nullptr);
        if (!g_str_equal(other, prefix) && (*other || !is_literal) && strlen(other) < PATH_MAX)
            g_ptr_array_add(prefixes, g_steal_pointer(&other));
    }
    return prefixes;
}

GStrv symlink_table_list_links(const SymlinkTable *table)
{
    GStrv links = g_new0(char *, table->links->len + 1);
    for (guint i = 0; i < table->links->len; i++)
        links[i] = path_canonicalize(table->links->pdata[i], table->directory);
    return links;
}
