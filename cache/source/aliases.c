#include "cache/source/aliases.h"

struct SourceAliases {
    GHashTable *claimed_paths;  /* path -> claimed path */
    GHashTable *reserved_paths; /* set of claimed paths */
};

SourceAliases *source_aliases_new(void)
{
    SourceAliases *aliases = g_new(SourceAliases, 1);
    aliases->claimed_paths = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    aliases->reserved_paths = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    return aliases;
}

void source_aliases_free(SourceAliases *aliases)
{
    g_hash_table_unref(aliases->claimed_paths);
    g_hash_table_unref(aliases->reserved_paths);
    g_free(aliases);
}

void source_aliases_add(SourceAliases *aliases, const char *path, const char *claimed_path)
{
    source_aliases_reserve(aliases, claimed_path);
    g_hash_table_insert(aliases->claimed_paths, g_strdup(path), g_strdup(claimed_path));
}

void source_aliases_remove(SourceAliases *aliases, const char *path)
{
    g_hash_table_remove(aliases->claimed_paths, path);
}

const char *source_aliases_lookup(const SourceAliases *aliases, const char *path)
{
    return g_hash_table_lookup(aliases->claimed_paths, path);
}

bool source_aliases_is_empty(const SourceAliases *aliases)
{
    return g_hash_table_size(aliases->claimed_paths) == 0;
}

bool source_aliases_has_reservations(const SourceAliases *aliases)
{
    return g_hash_table_size(aliases->reserved_paths) > 0;
}

GStrv source_aliases_list_paths(const SourceAliases *aliases)
{
    g_autofree void **paths = g_hash_table_get_keys_as_array(aliases->claimed_paths, nullptr);
    return g_strdupv((GStrv)paths);
}

void source_aliases_reserve(SourceAliases *aliases, const char *claimed_path)
{
    g_hash_table_add(aliases->reserved_paths, g_strdup(claimed_path));
}

void source_aliases_release(SourceAliases *aliases, const char *claimed_path)
{
    g_hash_table_remove(aliases->reserved_paths, claimed_path);
}

bool source_aliases_is_reserved(const SourceAliases *aliases, const char *claimed_path)
{
    return g_hash_table_contains(aliases->reserved_paths, claimed_path);
}
