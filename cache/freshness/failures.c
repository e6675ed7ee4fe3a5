#include "cache/freshness/failures.h"

#include "cache/base/collections.h"

static const char FAILURE_TOPIC[] = "failure";
static const char LOG_TOPIC[] = "log";

struct FailureTable {
    Index *index;
    GHashTable *by_path;
};

static void load_failure(const char *path, const void *value, size_t size, void *by_path)
{
    if (size > sizeof(Failure) && ((const char *)value)[size - 1] == '\0')
        g_hash_table_insert(by_path, g_strdup(path), g_memdup2(value, size));
}

FailureTable *failure_table_new(Index *index)
{
    FailureTable *table = g_new(FailureTable, 1);
    *table = (FailureTable){index, string_map_new(g_free)};
    index_foreach_metadata(index, FAILURE_TOPIC, "", load_failure, table->by_path);
    return table;
}

void failure_table_free(FailureTable *table)
{
    g_hash_table_unref(table->by_path);
    g_free(table);
}

const Failure *failure_table_find(const FailureTable *table, const char *path)
{
    return g_hash_table_size(table->by_path) > 0 ? g_hash_table_lookup(table->by_path, path)
                                                 : nullptr;
}

void failure_table_add(FailureTable *table, const char *path, const Failure *failure,
                       const char *message)
{
    const size_t size = sizeof(Failure) + strlen(message) + 1;
    Failure *copy = g_malloc0(size);
    memcpy(copy, failure, offsetof(Failure, message));
    memcpy(copy->message, message, strlen(message) + 1);
    g_hash_table_insert(table->by_path, g_strdup(path), copy);
    index_set_metadata(table->index, FAILURE_TOPIC, path, copy, size);
}

void failure_table_remove(FailureTable *table, const char *path)
{
    if (!g_hash_table_remove(table->by_path, path))
        return;
    index_set_metadata(table->index, FAILURE_TOPIC, path, nullptr, 0);
    index_set_metadata(table->index, FAILED_INPUTS_TOPIC, path, nullptr, 0);
}

void set_job_log(Index *index, const char *path, GBytes *log)
{
    size_t size = 0;
    const void *text = log ? g_bytes_get_data(log, &size) : nullptr;
    index_set_metadata(index, LOG_TOPIC, path, text, size);
}

GBytes *get_job_log(Index *index, const char *path)
{
    return index_get_metadata(index, LOG_TOPIC, path);
}
