/* Common forms of GLib's containers. */
#pragma once

#include <glib.h>
#include <string.h>

/* Owns its string keys, and frees each value with `free_value` unless that is nullptr. */
static inline GHashTable *string_map_new(GDestroyNotify free_value)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_value);
}

static inline GHashTable *string_set_new(void)
{
    return string_map_new(nullptr);
}

static inline GHashTable *pointer_set_new(void)
{
    return g_hash_table_new(nullptr, nullptr);
}

static inline GPtrArray *string_array_new(void)
{
    return g_ptr_array_new_with_free_func(g_free);
}

/* Iterates over a hash table. Initialize it with {.table = table}. */
typedef struct {
    GHashTable *table;
    GHashTableIter iterator;
    void *key, *value;
} TableCursor;

static inline bool table_cursor_next(TableCursor *cursor)
{
    if (cursor->table)
        g_hash_table_iter_init(&cursor->iterator, g_steal_pointer(&cursor->table));
    return g_hash_table_iter_next(&cursor->iterator, &cursor->key, &cursor->value);
}

/* For g_ptr_array_sort. */
static inline int compare_string_pointers(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

/* Adds `delta` to the count of `key` in a string set, which contains only positive counts. */
static inline void counter_add(GHashTable *counts, const char *key, int delta)
{
    const int count = GPOINTER_TO_INT(g_hash_table_lookup(counts, key)) + delta;
    if (count > 0)
        g_hash_table_insert(counts, g_strdup(key), GINT_TO_POINTER(count));
    else
        g_hash_table_remove(counts, key);
}
