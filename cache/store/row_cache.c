#include "cache/store/private.h"

static constexpr int RANGE_COUNT = 8;
static constexpr unsigned MIN_ROWS = 2;
static constexpr unsigned MAX_ROWS = 256;

/* All of the table's rows from `start_path` to the last cached one, or to the end of the table. */
typedef struct {
    GString *start_path;
    GString *buffer; /* for each row: the record, the path and a NUL */
    size_t offsets[MAX_ROWS];
    unsigned row_count;
    unsigned next_row; /* the row after the last lookup */
    unsigned hit_count;
    bool is_valid, reaches_end;
    uint64_t last_access;
} RowRange;

struct RowCache {
    const char *sql;
    size_t record_size;
    unsigned epoch;
    uint64_t access_count;
    RowRange *last_range;
    RowRange ranges[RANGE_COUNT];
};

RowCache *row_cache_new(const char *sql, size_t record_size)
{
    RowCache *cache = g_new0(RowCache, 1);
    cache->sql = sql;
    cache->record_size = record_size;
    cache->last_range = cache->ranges;
    for (int i = 0; i < RANGE_COUNT; i++) {
        cache->ranges[i].start_path = g_string_new(nullptr);
        cache->ranges[i].buffer = g_string_new(nullptr);
    }
    return cache;
}

void row_cache_free(RowCache *cache)
{
    for (int i = 0; i < RANGE_COUNT; i++) {
        g_string_free(cache->ranges[i].start_path, true);
        g_string_free(cache->ranges[i].buffer, true);
    }
    g_free(cache);
}

static char *get_record(const RowRange *range, unsigned row)
{
    return range->buffer->str + range->offsets[row];
}

static const char *get_path(const RowCache *cache, const RowRange *range, unsigned row)
{
    return get_record(range, row) + cache->record_size;
}

static bool ends_before(const RowCache *cache, const RowRange *range, const char *path)
{
    return !range->reaches_end && strcmp(get_path(cache, range, range->row_count - 1), path) < 0;
}

static bool covers_path(const RowCache *cache, const RowRange *range, const char *path)
{
    return range->is_valid && strcmp(range->start_path->str, path) <= 0 &&
           !ends_before(cache, range, path);
}

static bool has_path_at(const RowCache *cache, const RowRange *range, unsigned row,
                        const char *path)
{
    return row < range->row_count && strcmp(get_path(cache, range, row), path) == 0;
}

/* Returns the first row whose path is not less than `path`. */
static unsigned find_lower_bound(const RowCache *cache, const RowRange *range, const char *path)
{
    unsigned low = 0;
    for (unsigned high = range->row_count; low < high;) {
        const unsigned middle = (low + high) / 2;
        if (strcmp(get_path(cache, range, middle), path) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void fill_range(RowCache *cache, Database *database, RowRange *range, const char *path,
                       unsigned row_limit)
{
    g_string_assign(range->start_path, path);
    g_string_truncate(range->buffer, 0);
    range->row_count = range->next_row = range->hit_count = 0;
    g_auto(Cursor) cursor = database_query(database, cache->sql, VALUES(TEXT(path)));
    while (range->row_count < row_limit && cursor_step(&cursor)) {
        size_t length = 0;
        const void *row_path = cursor_get_bytes(&cursor, 0, &length);
        const size_t offset = range->buffer->len;
        g_string_set_size(range->buffer, offset + cache->record_size + length + 1);
        char *record = range->buffer->str + offset;
        *(char *)mempcpy(record + cache->record_size, row_path, length) = '\0';
        if (cursor_get_record(&cursor, 1, record, cache->record_size))
            range->offsets[range->row_count++] = offset;
    }
    range->reaches_end = range->row_count < row_limit;
    range->is_valid = true;
}

/* Returns a range that covers `path`. On a miss, replaces the range that `path` continues
 * sequentially, or else the least recently used one. */
static RowRange *get_range(RowCache *cache, Database *database, const char *path)
{
    for (RowRange *range = cache->ranges; range < cache->ranges + RANGE_COUNT; range++)
        if (covers_path(cache, range, path))
            return range;
    RowRange *oldest = cache->ranges;
    RowRange *preceding = nullptr;
    for (RowRange *range = cache->ranges; range < cache->ranges + RANGE_COUNT; range++) {
        if (range->last_access < oldest->last_access)
            oldest = range;
        if (range->is_valid && ends_before(cache, range, path) &&
            (!preceding || strcmp(preceding->start_path->str, range->start_path->str) < 0))
            preceding = range;
    }
    const bool is_sequential = preceding && preceding->next_row == preceding->row_count;
    RowRange *range = is_sequential ? preceding : oldest;
    fill_range(cache, database, range, path,
               is_sequential ? CLAMP(2 * preceding->hit_count, MIN_ROWS, MAX_ROWS) : MIN_ROWS);
    return range;
}

bool row_cache_find(RowCache *cache, Database *database, const char *path, void *record)
{
    if (cache->epoch != database_get_epoch(database)) {
        cache->epoch = database_get_epoch(database);
        for (int i = 0; i < RANGE_COUNT; i++)
            cache->ranges[i].is_valid = false;
    }
    RowRange *range = cache->last_range;
    if (!range->is_valid || !has_path_at(cache, range, range->next_row, path)) {
        range = cache->last_range = get_range(cache, database, path);
        range->next_row = find_lower_bound(cache, range, path);
    }
    range->last_access = ++cache->access_count;
    if (!has_path_at(cache, range, range->next_row, path))
        return false;
    range->hit_count++;
    memcpy(record, get_record(range, range->next_row++), cache->record_size);
    return true;
}

void row_cache_update(RowCache *cache, const char *path, const void *record)
{
    for (RowRange *range = cache->ranges; range < cache->ranges + RANGE_COUNT; range++) {
        if (!covers_path(cache, range, path))
            continue;
        const unsigned row = find_lower_bound(cache, range, path);
        if (record && has_path_at(cache, range, row, path)) {
            memcpy(get_record(range, row), record, cache->record_size);
        } else {
            range->is_valid = false;
            range->last_access = 0;
        }
    }
}
