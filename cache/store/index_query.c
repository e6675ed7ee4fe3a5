#include "cache/store/index_query.h"

#include "cache/base/collections.h"
#include "cache/store/private.h"

static void clear_record(void *record)
{
    g_free((char *)((VersionRecord *)record)->path);
}

static GArray *record_array_new(void)
{
    GArray *records = g_array_new(false, false, sizeof(VersionRecord));
    g_array_set_clear_func(records, clear_record);
    return records;
}

typedef struct {
    GArray *records;
    const Digest *digest; /* nullptr matches every version */
} VersionCollector;

static void collect_version(const VersionRecord *record, void *data)
{
    const VersionCollector *collector = data;
    if (collector->digest && !digest_equal(*collector->digest, record->version.blob.digest))
        return;
    VersionRecord copy = *record;
    copy.path = g_strdup(record->path);
    g_array_append_val(collector->records, copy);
}

GArray *index_list_versions(Index *index, const char *path)
{
    GArray *records = record_array_new();
    index_foreach_version(index, path, collect_version, &(VersionCollector){records, nullptr});
    return records;
}

static void append_blob_versions(Index *index, Digest digest, GArray *records)
{
    g_autoptr(GPtrArray) paths = index_list_blob_paths(index, digest);
    for (guint i = 0; i < paths->len; i++)
        index_foreach_version(index, paths->pdata[i], collect_version,
                              &(VersionCollector){records, &digest});
}

static GArray *read_blob_versions(Index *index, Digest digest)
{
    const unsigned epoch = database_get_epoch(index->database);
    g_autoptr(GArray) records = record_array_new();
    append_blob_versions(index, digest, records);
    g_autoptr(GArray) manifests = manifest_table_list_manifests(index, digest);
    for (guint i = 0; i < manifests->len; i++)
        append_blob_versions(index, g_array_index(manifests, Digest, i), records);
    return epoch == database_get_epoch(index->database) ? g_steal_pointer(&records) : nullptr;
}

GArray *index_list_blob_versions(Index *index, Digest digest)
{
    /* The epoch also changes harmlessly, at the first statement after a checkpoint. */
    GArray *records = read_blob_versions(index, digest);
    return records ? records : read_blob_versions(index, digest);
}

GPtrArray *index_list_paths(Index *index, const char *prefix, const char *after_path,
                            unsigned limit)
{
    g_autofree char *upper_bound = get_prefix_upper_bound(prefix);
    /* `after_path` including its NUL is the least string greater than `after_path`. */
    const SqlValue start =
        strcmp(after_path, prefix) >= 0 ? BYTES(after_path, strlen(after_path) + 1) : TEXT(prefix);
    return database_query_strings(
        index->database,
        "SELECT DISTINCT path FROM version WHERE path >= ? AND path < ? ORDER BY path LIMIT ?",
        VALUES(start, TEXT(upper_bound), INTEGER(limit)));
}

bool index_list_next_blobs(Index *index, GArray *records, unsigned limit)
{
    const guint old_length = records->len;
    const Digest last_digest =
        old_length ? g_array_index(records, BlobRecord, old_length - 1).digest : (Digest){};
    g_auto(Cursor) cursor = database_query(
        index->database,
        "SELECT digest, size + (SELECT ifnull(sum(listed.size), 0) FROM entry JOIN blob AS listed"
        " USING(digest) WHERE manifest = blob.digest), last_read"
        " FROM blob WHERE digest > ? ORDER BY digest LIMIT ?",
        VALUES(RECORD(last_digest), INTEGER(limit)));
    for (BlobRecord blob; cursor_step(&cursor);) {
        if (!cursor_get_record(&cursor, 0, &blob.digest, sizeof blob.digest))
            continue;
        blob.size = cursor_get_integer(&cursor, 1);
        blob.last_read_time =
            blob_table_get_read_time(index, blob.digest, cursor_get_integer(&cursor, 2));
        g_array_append_val(records, blob);
    }
    return records->len > old_length;
}

void index_evict_unreferenced_blobs(Index *index)
{
    g_autoptr(GArray) digests =
        database_query_digests(index->database,
                               "SELECT digest FROM blob EXCEPT SELECT digest FROM version"
                               " EXCEPT SELECT digest FROM entry ORDER BY 1",
                               NO_VALUES);
    for (guint i = 0; i < digests->len; i++)
        (void)index_evict_blob(index, g_array_index(digests, Digest, i));
}

typedef struct {
    Index *index;
    GArray *digests;
} DigestCollector;

static void collect_digests(const VersionRecord *record, void *data)
{
    const DigestCollector *collector = data;
    const Artifact *artifact = &record->version.blob;
    g_array_append_val(collector->digests, artifact->digest);
    if (artifact->kind != ARTIFACT_MANIFEST)
        return;
    g_autoptr(GArray) listed = manifest_table_list_blobs(collector->index, artifact->digest);
    g_array_append_vals(collector->digests, listed->data, listed->len);
}

GArray *index_list_digests(Index *index, const char *path)
{
    GArray *digests = g_array_new(false, false, sizeof(Digest));
    index_foreach_version(index, path, collect_digests, &(DigestCollector){index, digests});
    return digests;
}

GHashTable *index_list_paths_with_history(Index *index)
{
    GHashTable *paths = string_set_new();
    g_auto(Cursor) cursor = database_query(
        index->database, "SELECT path FROM version GROUP BY path HAVING count(*) > 1", NO_VALUES);
    while (cursor_step(&cursor))
        g_hash_table_add(paths, g_strdup(cursor_get_text(&cursor, 0)));
    return paths;
}
