#include "cache/remote/private.h"

/* A key is a URL with a newline after its last slash, so that one key prefix selects the direct
 * children of a directory, and another its deeper descendants. */
static char *format_key(const char *url)
{
    const char *name = strrchr(url, '/');
    name = name ? name + 1 : url;
    return g_strdup_printf("%.*s\n%s", (int)(name - url), url, name);
}

bool record_table_get(const RecordTable *table, const char *url, void *record)
{
    g_autofree char *key = format_key(url);
    g_autoptr(GBytes) value = index_get_metadata(store_get_index(table->store), table->topic, key);
    if (!value || g_bytes_get_size(value) > table->record_size)
        return false;
    memset(record, 0, table->record_size);
    memcpy(record, g_bytes_get_data(value, nullptr), g_bytes_get_size(value));
    return true;
}

void record_table_put(const RecordTable *table, const char *url, const void *record)
{
    g_autofree char *key = format_key(url);
    index_set_metadata(store_get_index(table->store), table->topic, key, record,
                       record ? table->record_size : 0);
}

typedef struct {
    const RecordTable *table;
    GHashTable *records;
} RecordSelection;

static void collect_record(const char *key, const void *value, size_t size, void *data)
{
    const RecordSelection *selection = data;
    const char *separator = strrchr(key, '\n');
    if (separator && size <= selection->table->record_size)
        g_hash_table_insert(selection->records,
                            g_strdup_printf("%.*s%s", (int)(separator - key), key, separator + 1),
                            memcpy(g_malloc0(selection->table->record_size), value, size));
}

GHashTable *record_table_select(const RecordTable *table, const char *prefix, bool recursive)
{
    RecordSelection selection = {table, string_map_new(g_free)};
    Index *index = store_get_index(table->store);
    g_autofree char *key = format_key(prefix);
    index_foreach_metadata(index, table->topic, key, collect_record, &selection);
    if (recursive)
        index_foreach_metadata(index, table->topic, prefix, collect_record, &selection);
    return selection.records;
}
