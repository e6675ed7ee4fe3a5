/* The `entry` and `sidecar` tables. */
#include "cache/store/manifest_table.h"

#include "cache/base/file_io.h"
#include "cache/store/private.h"

#include <errno.h>

void index_add_manifest(Index *index, const char *path, Digest manifest, const GArray *entries)
{
    g_autofree char *directory = path_get_directory(path);
    const Digest object_digest = manifest_entries_find(entries, nullptr)->blob.digest;
    FOR_EACH_ENTRY (entry, entries) {
        index_record_blob(index, &entry->blob);
        database_write(index->database, "INSERT OR IGNORE INTO entry VALUES(?, ?)",
                       VALUES(RECORD(manifest), RECORD(entry->blob.digest)));
        if (entry->role == ENTRY_SIDECAR)
            database_write(index->database, "INSERT OR IGNORE INTO sidecar VALUES(?, ?, ?, ?, ?)",
                           VALUES(TEXT(directory), TEXT(entry->name), TEXT(path), RECORD(manifest),
                                  RECORD(object_digest)));
    }
}

bool index_is_manifest_entry(Index *index, Digest digest)
{
    /* A failed query returns 0, so NOT EXISTS makes a failure protect the blob. */
    return !database_query_integer(index->database,
                                   "SELECT NOT EXISTS (SELECT 1 FROM entry WHERE digest = ?)",
                                   VALUES(RECORD(digest)));
}

Digest index_get_object_digest(Index *index, const char *path, const Artifact *artifact)
{
    if (artifact->kind == ARTIFACT_BLOB || artifact->is_directory)
        return artifact->digest;
    g_auto(Cursor) cursor = database_query(
        index->database, "SELECT object_digest FROM sidecar WHERE object = ? AND manifest = ?",
        VALUES(TEXT(path), RECORD(artifact->digest)));
    Digest digest;
    return cursor_step(&cursor) && cursor_get_record(&cursor, 0, &digest, sizeof digest)
               ? digest
               : (Digest){};
}

GArray *index_list_entries(Index *index, const Artifact *artifact)
{
    g_autoptr(GError) error = nullptr;
    GArray *entries = artifact_list_entries(index->blobs, artifact, &error);
    if (!entries && error->code == ENOENT && blob_table_contains(index, artifact->digest))
        index_mark_blob_missing(index, artifact->digest);
    return entries;
}

GArray *manifest_table_list_manifests(Index *index, Digest digest)
{
    return database_query_digests(index->database, "SELECT manifest FROM entry WHERE digest = ?",
                                  VALUES(RECORD(digest)));
}

GArray *manifest_table_list_blobs(Index *index, Digest manifest)
{
    return database_query_digests(index->database, "SELECT digest FROM entry WHERE manifest = ?",
                                  VALUES(RECORD(manifest)));
}

static void clear_sidecar(void *data)
{
    SidecarRecord *record = data;
    g_free(record->name);
    g_free(record->object_path);
}

#define SELECT_SIDECARS "SELECT name, object, manifest FROM sidecar WHERE directory = ?"

GArray *index_list_sidecars(Index *index, const char *directory, const char *name)
{
    GArray *records = g_array_new(false, false, sizeof(SidecarRecord));
    g_array_set_clear_func(records, clear_sidecar);
    g_auto(Cursor) cursor =
        name ? database_query(index->database, SELECT_SIDECARS " AND name = ?",
                              VALUES(TEXT(directory), TEXT(name)))
             : database_query(index->database, SELECT_SIDECARS, VALUES(TEXT(directory)));
    for (Digest manifest; cursor_step(&cursor);) {
        Version current;
        if (!cursor_get_record(&cursor, 2, &manifest, sizeof manifest) ||
            !index_get_current_version(index, cursor_get_text(&cursor, 1), &current) ||
            !digest_equal(current.blob.digest, manifest))
            continue;
        const SidecarRecord record = {g_strdup(cursor_get_text(&cursor, 0)),
                                      g_strdup(cursor_get_text(&cursor, 1))};
        g_array_append_val(records, record);
    }
    return records;
}
