/* The `source`, `version`, `current` and `inputs` tables. */
#include "cache/base/crash_point.h"
#include "cache/store/manifest_cache.h"
#include "cache/store/manifest_table.h"
#include "cache/store/private.h"

/* Both records are stored in their memory layout, so they must have no padding. */
typedef struct {
    Stamp stamp;
    Digest digest;
} PackedSource;

typedef struct {
    Digest key, digest;
    uint64_t size, pattern_hash, command_hash;
    Time build_time, change_time;
    uint16_t mode;
    RulePosition rule_position;
    uint8_t flags;
    uint8_t is_stored; /* consistent with the `blob` table only in `current` */
} PackedVersion;

static_assert(sizeof(PackedSource) == 24 && sizeof(PackedVersion) == 80);

/* An input is serialized as its digest, its flags, its kind and its mtime if flagged, its path and
 * a NUL. */
static constexpr uint8_t INPUT_HAS_KIND = 1 << 6;
static constexpr uint8_t INPUT_HAS_MTIME = 1 << 7;

/* Flags in PackedVersion.mode. */
static constexpr uint16_t MODE_IS_MANIFEST = 1 << 15;
static constexpr uint16_t MODE_HAS_EMPTY_OBJECT = 1 << 14;
static constexpr uint16_t MODE_IS_DIRECTORY = 1 << 13;

#define WHERE_VERSION " WHERE path = ?1 AND key = ?2 AND digest = ?3"
#define VERSION_KEY(path, record) TEXT(path), RECORD((record).key), RECORD((record).digest)

static uint16_t pack_mode(const Artifact *artifact)
{
    return artifact->mode | (artifact->kind == ARTIFACT_MANIFEST ? MODE_IS_MANIFEST : 0) |
           (artifact->has_empty_object ? MODE_HAS_EMPTY_OBJECT : 0) |
           (artifact->is_directory ? MODE_IS_DIRECTORY : 0);
}

static Artifact unpack_artifact(const PackedVersion *record)
{
    return (Artifact){record->digest,
                      record->size,
                      record->mode & ALLPERMS,
                      record->mode & MODE_IS_MANIFEST ? ARTIFACT_MANIFEST : ARTIFACT_BLOB,
                      record->mode & MODE_HAS_EMPTY_OBJECT,
                      record->mode & MODE_IS_DIRECTORY};
}

static PackedVersion pack_version(const Version *version)
{
    return (PackedVersion){.key = version->key,
                           .digest = version->blob.digest,
                           .size = version->blob.size,
                           .pattern_hash = version->pattern_hash,
                           .command_hash = version->command_hash,
                           .build_time = version->build_time,
                           .change_time = version->change_time,
                           .mode = pack_mode(&version->blob),
                           .rule_position = version->rule_position,
                           .flags = version->flags,
                           .is_stored = version->is_stored};
}

static Version unpack_version(const PackedVersion *record)
{
    return (Version){.key = record->key,
                     .blob = unpack_artifact(record),
                     .pattern_hash = record->pattern_hash,
                     .command_hash = record->command_hash,
                     .build_time = record->build_time,
                     .change_time = record->change_time,
                     .rule_position = record->rule_position,
                     .flags = record->flags,
                     .is_stored = record->is_stored != 0};
}

bool index_has_failed_read(Index *index)
{
    return database_has_failed_read(index->database);
}

void index_clear_failed_read(Index *index)
{
    database_clear_failed_read(index->database);
}

void index_set_recording_job(Index *index, bool is_recording_job)
{
    index->is_recording_job = is_recording_job;
}

static bool can_write_versions(Index *index)
{
    return index->is_recording_job || !index_has_failed_read(index);
}

void index_create_caches(Index *index)
{
    index->manifest_cache = manifest_cache_new();
    index->source_cache = row_cache_new(
        "SELECT path, record FROM source WHERE path >= ? ORDER BY path", sizeof(PackedSource));
    index->current_cache = row_cache_new(
        "SELECT path, record FROM current WHERE path >= ? ORDER BY path", sizeof(PackedVersion));
}

bool index_get_source_digest(Index *index, const char *path, Stamp stamp, Digest *digest)
{
    PackedSource record;
    if (!row_cache_find(index->source_cache, index->database, path, &record) ||
        record.stamp != stamp)
        return false;
    *digest = record.digest;
    return true;
}

void index_set_source_digest(Index *index, const char *path, Stamp stamp, Digest digest)
{
    const PackedSource record = {stamp, digest};
    if (stamp == STAMP_NONE)
        database_write(index->database, "DELETE FROM source WHERE path = ?", VALUES(TEXT(path)));
    else
        database_write(index->database, "REPLACE INTO source VALUES(?, ?)",
                       VALUES(TEXT(path), RECORD(record)));
    row_cache_update(index->source_cache, path, stamp == STAMP_NONE ? nullptr : &record);
    database_end_change(index->database);
}

static void write_current(Index *index, const char *path, const PackedVersion *record)
{
    if (record)
        database_write(index->database, "REPLACE INTO current VALUES(?, ?)",
                       VALUES(TEXT(path), RECORD(*record)));
    else
        database_write(index->database, "DELETE FROM current WHERE path = ?", VALUES(TEXT(path)));
    row_cache_update(index->current_cache, path, record);
}

static bool is_same_version(const PackedVersion *left, const PackedVersion *right)
{
    return digest_equal(left->key, right->key) && digest_equal(left->digest, right->digest);
}

static bool is_current(Index *index, const char *path, const PackedVersion *record,
                       PackedVersion *current)
{
    return row_cache_find(index->current_cache, index->database, path, current) &&
           is_same_version(current, record);
}

/* Overwrites `record` with the stored version that has the same key and digest. */
static bool read_version(Index *index, const char *path, PackedVersion *record)
{
    const PackedVersion lookup_key = *record;
    g_auto(Cursor) cursor =
        database_query(index->database, "SELECT record FROM version" WHERE_VERSION,
                       VALUES(VERSION_KEY(path, lookup_key)));
    return cursor_step(&cursor) && cursor_get_record(&cursor, 0, record, sizeof *record);
}

static void delete_inputs(Index *index, const char *path, const PackedVersion *record)
{
    database_write(index->database,
                   "DELETE FROM inputs WHERE id = (SELECT inputs FROM version" WHERE_VERSION ")",
                   VALUES(VERSION_KEY(path, *record)));
}

bool index_get_current_version(Index *index, const char *path, Version *version)
{
    PackedVersion record;
    if (!row_cache_find(index->current_cache, index->database, path, &record))
        return false;
    *version = unpack_version(&record);
    return true;
}

bool index_find_version(Index *index, const char *path, Digest key, Version *version)
{
    bool is_found = false;
    g_auto(Cursor) cursor =
        database_query(index->database, "SELECT record FROM version WHERE path = ? AND key = ?",
                       VALUES(TEXT(path), RECORD(key)));
    for (PackedVersion record; cursor_step(&cursor);) {
        if (cursor_get_record(&cursor, 0, &record, sizeof record) &&
            (!is_found || record.build_time > version->build_time)) {
            *version = unpack_version(&record);
            is_found = true;
        }
    }
    if (is_found)
        version->is_stored = blob_table_contains(index, version->blob.digest);
    return is_found;
}

static void insert_inputs(Index *index, const VersionInput *inputs, size_t count)
{
    g_autoptr(GString) list = g_string_new(nullptr);
    for (const VersionInput *input = inputs; count > 0; input++, count--) {
        g_string_append_len(list, (const char *)&input->digest, sizeof input->digest);
        g_string_append_c(list, (char)(input->flags | (input->mtime != 0 ? INPUT_HAS_MTIME : 0) |
                                       (input->kind != OBSERVED_CONTENT ? INPUT_HAS_KIND : 0)));
        if (input->kind != OBSERVED_CONTENT)
            g_string_append_c(list, (char)input->kind);
        if (input->mtime != 0)
            g_string_append_len(list, (const char *)&input->mtime, sizeof input->mtime);
        g_string_append_len(list, input->path, (gssize)strlen(input->path) + 1);
    }
    database_write(index->database, "INSERT INTO inputs(list) VALUES(?)",
                   VALUES(BYTES(list->str, list->len)));
}

GPtrArray *index_list_blob_paths(Index *index, Digest digest)
{
    return database_query_strings(index->database,
                                  "SELECT DISTINCT path FROM version WHERE digest = ?",
                                  VALUES(RECORD(digest)));
}

static void update_stored_flags(Index *index, Digest digest, bool is_stored)
{
    g_autoptr(GPtrArray) paths = index_list_blob_paths(index, digest);
    for (guint i = 0; i < paths->len; i++) {
        PackedVersion current;
        if (row_cache_find(index->current_cache, index->database, paths->pdata[i], &current) &&
            digest_equal(current.digest, digest)) {
            current.is_stored = is_stored;
            write_current(index, paths->pdata[i], &current);
        }
    }
}

static void delete_blob_row(Index *index, Digest digest)
{
    blob_track_removal(index->blobs, digest);
    syncer_schedule_sync(index);
    database_write(index->database, "DELETE FROM blob WHERE digest = ?", VALUES(RECORD(digest)));
    update_stored_flags(index, digest, false);
}

void index_mark_blob_missing(Index *index, Digest digest)
{
    g_autoptr(GArray) manifests = manifest_table_list_manifests(index, digest);
    for (guint i = 0; i < manifests->len; i++)
        delete_blob_row(index, g_array_index(manifests, Digest, i));
    delete_blob_row(index, digest);
    database_end_change(index->database);
}

static bool is_unreferenced(Index *index, Digest digest)
{
    /* A failed query returns 0, so NOT EXISTS makes a failure delete nothing. */
    return database_query_integer(index->database,
                                  "SELECT NOT EXISTS (SELECT 1 FROM version WHERE digest = ?)",
                                  VALUES(RECORD(digest)));
}

/* Evicts the blobs that only `manifest` refers to. */
static void release_entries(Index *index, Digest manifest)
{
    g_autoptr(GArray) digests = manifest_table_list_blobs(index, manifest);
    if (digests->len > 0)
        database_write(index->database, "DELETE FROM entry WHERE manifest = ?",
                       VALUES(RECORD(manifest)));
    for (guint i = 0; i < digests->len; i++)
        if (is_unreferenced(index, g_array_index(digests, Digest, i)))
            (void)index_evict_blob(index, g_array_index(digests, Digest, i));
}

bool index_evict_blob(Index *index, Digest digest)
{
    /* Deleting the file first needs no free space, and a missing blob is detected when opened. */
    if (!database_query_integer(index->database, "SELECT NOT inherited FROM blob WHERE digest = ?",
                                VALUES(RECORD(digest))) ||
        index_is_manifest_entry(index, digest) || index_has_failed_read(index) ||
        !blob_delete_unless_pinned(index->blobs, digest))
        return false;
    check_crash_point("evicted");
    delete_blob_row(index, digest);
    release_entries(index, digest);
    database_end_change(index->database);
    return true;
}

void index_record_blob(Index *index, const Blob *blob)
{
    if (!blob_table_contains(index, blob->digest)) {
        blob_table_insert(index, blob->digest, blob->size, false);
        update_stored_flags(index, blob->digest, true);
        if (index->on_growth)
            index->on_growth(index->growth_data);
    }
    /* Even a known blob may be a new file that has replaced a corrupt one. */
    syncer_add_blob(index, blob->digest);
    blob_mark_recorded(index->blobs, blob->digest);
}

void index_add_version(Index *index, const char *path, const Version *version,
                       const VersionInput *inputs, size_t input_count)
{
    index_record_blob(index, &version->blob);
    Version stored_version = *version;
    stored_version.is_stored = true;
    index_update_version(index, path, &stored_version, inputs, input_count);
}

void index_update_version(Index *index, const char *path, const Version *version,
                          const VersionInput *inputs, size_t input_count)
{
    PackedVersion record = pack_version(version);
    PackedVersion existing = record;
    const bool exists = read_version(index, path, &existing);
    PackedVersion current;
    const bool updates_current = exists && is_current(index, path, &record, &current);
    if (!can_write_versions(index))
        return;
    const uint8_t consumed_flag = exists ? existing.flags & VERSION_CONSUMED : 0;
    if (!exists || (record.flags & VERSION_CONSUMED) != consumed_flag)
        manifest_format_line(index->manifest_buffer, path, record.digest,
                             record.flags & VERSION_CONSUMED);
    record.flags |= consumed_flag;
    if (exists)
        delete_inputs(index, path, &record);
    if (updates_current) {
        record.change_time = current.change_time;
        write_current(index, path, &record);
    }
    insert_inputs(index, inputs, input_count);
    database_write(index->database,
                   "REPLACE INTO version VALUES(?, ?, ?, ?, ?, last_insert_rowid())",
                   VALUES(VERSION_KEY(path, record), RECORD(record), INTEGER(record.build_time)));
    database_end_change(index->database);
}

void index_set_current_version(Index *index, const char *path, Version *version)
{
    const Time now = loop_get_time(index->loop);
    PackedVersion record = pack_version(version);
    PackedVersion previous;
    const bool has_previous =
        row_cache_find(index->current_cache, index->database, path, &previous);
    PackedVersion existing = record;
    if (read_version(index, path, &existing))
        record.flags |= existing.flags & VERSION_CONSUMED;
    record.is_stored = index->is_recording_job || blob_table_contains(index, record.digest);
    if (!can_write_versions(index))
        return;
    if (has_previous && !is_same_version(&previous, &record))
        database_write(index->database,
                       "UPDATE version SET record = ?4, superseded = ?5" WHERE_VERSION,
                       VALUES(VERSION_KEY(path, previous), RECORD(previous), INTEGER(now)));
    /* Tools that compare mtimes must see every change, even within one clock tick. */
    if (has_previous && digest_equal(previous.digest, record.digest))
        record.change_time = previous.change_time;
    else
        record.change_time = has_previous && previous.change_time == now ? now + 1 : now;
    write_current(index, path, &record);
    *version = unpack_version(&record);
    database_end_change(index->database);
}

void index_mark_consumed(Index *index, const char *path, const Version *version)
{
    PackedVersion record = pack_version(version);
    if (!read_version(index, path, &record) || record.flags & VERSION_CONSUMED)
        return;
    record.flags |= VERSION_CONSUMED;
    database_write(index->database, "UPDATE version SET record = ?4" WHERE_VERSION,
                   VALUES(VERSION_KEY(path, record), RECORD(record)));
    PackedVersion current;
    if (is_current(index, path, &record, &current)) {
        current.flags |= VERSION_CONSUMED;
        write_current(index, path, &current);
    }
    manifest_format_line(index->manifest_buffer, path, record.digest, true);
    database_end_change(index->database);
}

static size_t get_input_header_size(const char *input)
{
    const char flags = input[sizeof(Digest)];
    return sizeof(Digest) + 1 + (flags & INPUT_HAS_KIND ? 1 : 0) +
           (flags & INPUT_HAS_MTIME ? sizeof(Time) : 0);
}

/* Returns the end offset of the input at `offset`, or 0 if it is incomplete. */
static size_t find_input_end(const char *list, size_t size, size_t offset)
{
    const size_t path =
        offset + sizeof(Digest) < size ? offset + get_input_header_size(list + offset) : size;
    const char *end = path < size ? memchr(list + path, '\0', size - path) : nullptr;
    return end ? (size_t)(end - list) + 1 : 0;
}

VersionInput *index_get_inputs(Index *index, const char *path, const Version *version,
                               size_t *count)
{
    *count = 0;
    const PackedVersion record = pack_version(version);
    g_auto(Cursor) cursor =
        database_query(index->database,
                       "SELECT list FROM version JOIN inputs ON id = version.inputs" WHERE_VERSION,
                       VALUES(VERSION_KEY(path, record)));
    if (!cursor_step(&cursor))
        return nullptr;
    size_t size = 0;
    const char *list = cursor_get_bytes(&cursor, 0, &size);
    for (size_t offset = 0; (offset = find_input_end(list, size, offset));)
        ++*count;
    VersionInput *inputs = g_malloc(*count * sizeof(VersionInput) + size + 1);
    const char *copy = memcpy(inputs + *count, list, size);
    for (size_t i = 0, offset = 0; i < *count; i++, offset = find_input_end(copy, size, offset)) {
        const char *input = copy + offset;
        inputs[i] =
            (VersionInput){.path = input + get_input_header_size(input),
                           .flags = input[sizeof(Digest)] & ~(INPUT_HAS_KIND | INPUT_HAS_MTIME)};
        memcpy(&inputs[i].digest, input, sizeof(Digest));
        if (input[sizeof(Digest)] & INPUT_HAS_KIND)
            inputs[i].kind = MIN((uint8_t)input[sizeof(Digest) + 1], OBSERVED_PROGRAM);
        if (input[sizeof(Digest)] & INPUT_HAS_MTIME)
            memcpy(&inputs[i].mtime, inputs[i].path - sizeof(Time), sizeof(Time));
    }
    return inputs;
}

bool index_has_source(Index *index, const char *path)
{
    return row_cache_find(index->source_cache, index->database, path, &(PackedSource){});
}

bool index_has_source_with_prefix(Index *index, const char *prefix)
{
    g_autofree char *upper_bound = get_prefix_upper_bound(prefix);
    return database_query_integer(
               index->database, "SELECT EXISTS(SELECT 1 FROM source WHERE path >= ? AND path < ?)",
               VALUES(TEXT(prefix), TEXT(upper_bound))) == 1;
}

void index_foreach_path(Index *index, const char *prefix, PathVisitor *visit, void *data)
{
    g_autofree char *upper_bound = get_prefix_upper_bound(prefix);
    g_auto(Cursor) cursor = database_query(
        index->database, "SELECT path FROM current WHERE path >= ? AND path < ? ORDER BY path",
        VALUES(TEXT(prefix), TEXT(upper_bound)));
    while (cursor_step(&cursor) && visit(cursor_get_text(&cursor, 0), data))
        ;
}

#define VERSIONS_WITH_BLOBS                                                                        \
    "SELECT path, record, superseded, blob.digest NOT NULL, last_read"                             \
    " FROM version LEFT JOIN blob USING(digest)"

void index_foreach_version(Index *index, const char *path, VersionVisitor *visit, void *data)
{
    g_auto(Cursor) cursor =
        path ? database_query(index->database, VERSIONS_WITH_BLOBS " WHERE path = ?",
                              VALUES(TEXT(path)))
             : database_query(index->database, VERSIONS_WITH_BLOBS " ORDER BY path", NO_VALUES);
    while (cursor_step(&cursor)) {
        PackedVersion record;
        PackedVersion current;
        if (!cursor_get_record(&cursor, 1, &record, sizeof record))
            continue;
        VersionRecord result = {.path = cursor_get_text(&cursor, 0)};
        const bool is_superseded = !is_current(index, result.path, &record, &current);
        result.version = unpack_version(is_superseded ? &record : &current);
        result.version.is_stored = cursor_get_integer(&cursor, 3);
        result.superseded_time = is_superseded ? MAX(cursor_get_integer(&cursor, 2), 1) : 0;
        result.last_read_time =
            blob_table_get_read_time(index, record.digest, cursor_get_integer(&cursor, 4));
        visit(&result, data);
    }
}

void index_delete_version(Index *index, const char *path, const Version *version)
{
    const PackedVersion record = pack_version(version);
    PackedVersion current;
    const bool deletes_current = is_current(index, path, &record, &current);
    if (index_has_failed_read(index))
        return;
    if (deletes_current)
        write_current(index, path, nullptr);
    delete_inputs(index, path, &record);
    database_write(index->database, "DELETE FROM version" WHERE_VERSION,
                   VALUES(VERSION_KEY(path, record)));
    index->has_deleted_version = true;
    const bool is_manifest = version->blob.kind == ARTIFACT_MANIFEST;
    if (is_manifest)
        database_write(index->database,
                       "DELETE FROM sidecar WHERE object = ?1 AND manifest = ?2 AND NOT EXISTS"
                       " (SELECT 1 FROM version WHERE path = ?1 AND digest = ?2)",
                       VALUES(TEXT(path), RECORD(record.digest)));
    /* A manifest that has lost a blob is not in the `blob` table, but still holds the others. */
    if (is_unreferenced(index, record.digest) && !index_evict_blob(index, record.digest) &&
        is_manifest && !blob_table_contains(index, record.digest) &&
        blob_delete_unless_pinned(index->blobs, record.digest))
        release_entries(index, record.digest);
    database_end_change(index->database);
}
