/* The `blob` table: which blobs are stored, their sizes and their last read times. */
#include "cache/base/collections.h"
#include "cache/store/private.h"

static constexpr Time ACCESS_FLUSH_DELAY = 60 * SECOND;
static constexpr unsigned MAX_ACCESS_RECORDS = 32768;

typedef struct {
    Digest digest; /* first, as the hash key */
    Time read_time;
} AccessRecord;

bool blob_table_contains(Index *index, Digest digest)
{
    return database_query_integer(index->database, "SELECT 1 FROM blob WHERE digest = ?",
                                  VALUES(RECORD(digest)));
}

void blob_table_insert(Index *index, Digest digest, uint64_t size, bool is_inherited)
{
    database_write(index->database, "INSERT OR IGNORE INTO blob VALUES(?, ?, ?, ?)",
                   VALUES(RECORD(digest), INTEGER(size), INTEGER(loop_get_time(index->loop)),
                          INTEGER(is_inherited)));
}

void blob_table_flush_read_times(void *data)
{
    Index *index = data;
    for (TableCursor cursor = {.table = index->access_records}; table_cursor_next(&cursor);) {
        const AccessRecord *record = cursor.key;
        database_write(index->database, "UPDATE blob SET last_read = ? WHERE digest = ?",
                       VALUES(INTEGER(record->read_time), RECORD(record->digest)));
    }
    g_hash_table_remove_all(index->access_records);
    timer_cancel(&index->access_timer);
}

void index_touch_blob(Index *index, Digest digest)
{
    const Time now = loop_get_time(index->loop);
    AccessRecord *record = g_hash_table_lookup(index->access_records, &digest);
    if (!record) {
        record = g_new(AccessRecord, 1);
        record->digest = digest;
        g_hash_table_add(index->access_records, record);
        const bool is_full = g_hash_table_size(index->access_records) >= MAX_ACCESS_RECORDS;
        timer_set_earliest(index->loop, &index->access_timer,
                           is_full ? now : now + ACCESS_FLUSH_DELAY);
    }
    record->read_time = now;
}

Time blob_table_get_read_time(const Index *index, Digest digest, Time stored_time)
{
    const AccessRecord *record = g_hash_table_lookup(index->access_records, &digest);
    return record ? record->read_time : stored_time;
}
