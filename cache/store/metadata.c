#include "cache/store/private.h"

char *get_prefix_upper_bound(const char *prefix)
{
    size_t length = strlen(prefix);
    while (length > 0 && prefix[length - 1] == '\xff')
        length--;
    if (length == 0)
        return g_strnfill(PATH_MAX, '\xff');
    char *upper_bound = g_strndup(prefix, length);
    ((unsigned char *)upper_bound)[length - 1]++;
    return upper_bound;
}

void index_set_metadata(Index *index, const char *topic, const char *name, const void *value,
                        size_t size)
{
    if (value)
        database_write(index->database, "REPLACE INTO note VALUES(?, ?, ?)",
                       VALUES(TEXT(topic), TEXT(name), BYTES(value, size)));
    else
        database_write(index->database, "DELETE FROM note WHERE topic = ? AND name = ?",
                       VALUES(TEXT(topic), TEXT(name)));
    database_end_change(index->database);
}

GBytes *index_get_metadata(Index *index, const char *topic, const char *name)
{
    g_auto(Cursor) cursor =
        database_query(index->database, "SELECT value FROM note WHERE topic = ? AND name = ?",
                       VALUES(TEXT(topic), TEXT(name)));
    if (!cursor_step(&cursor))
        return nullptr;
    size_t size = 0;
    const void *value = cursor_get_bytes(&cursor, 0, &size);
    return g_bytes_new(value, size);
}

void index_foreach_metadata(Index *index, const char *topic, const char *prefix,
                            MetadataVisitor *visit, void *data)
{
    g_autofree char *upper_bound = get_prefix_upper_bound(prefix);
    g_auto(Cursor) cursor = database_query(
        index->database,
        "SELECT name, value FROM note WHERE topic = ? AND name >= ? AND name < ? ORDER BY name",
        VALUES(TEXT(topic), TEXT(prefix), TEXT(upper_bound)));
    while (cursor_step(&cursor)) {
        size_t size = 0;
        const void *value = cursor_get_bytes(&cursor, 1, &size);
        visit(cursor_get_text(&cursor, 0), value, size, data);
    }
}

bool index_get_metadata_record(Index *index, const char *topic, const char *name, void *record,
                               size_t size)
{
    g_autoptr(GBytes) value = index_get_metadata(index, topic, name);
    if (!value || g_bytes_get_size(value) != size)
        return false;
    memcpy(record, g_bytes_get_data(value, nullptr), size);
    return true;
}
