/* Lists one directory of a bucket, page by page, under the name prefixes that can match. */
#include "cache/remote/private.h"
#include "rules/pattern/name_prefix.h"

/* A directory with more names than one page holds is usually listed only from a recent date. */
static constexpr unsigned KEYS_PER_PAGE = 1000;

/* Written after a complete listing of such a directory. */
typedef struct {
    uint64_t signature; /* of the poll target */
    EpochMinutes latest_date;
    int64_t partial_count; /* partial listings since then */
} LargeDirectory;

typedef struct {
    const PollTarget *target;
    char *url;
    RecordTable table; /* LargeDirectory; owns its topic */
    GArray *ranges;    /* NameRange */
    guint range_index;
    bool is_partial;
    GHashTable *page_tokens; /* received for the current range */
    RemoteListing *entries;
    DirectoryCallback *done;
    void *data;
} S3Listing;

bool name_range_contains(const NameRange *range, const char *name)
{
    return g_str_has_prefix(name, range->prefix) &&
           (!range->start_after || strcmp(name, range->start_after) > 0);
}

static void clear_range(void *data)
{
    NameRange *range = data;
    g_free(range->prefix);
    g_free(range->start_after);
}

static bool covers_range(const NameRange *outer, const NameRange *inner)
{
    return g_str_has_prefix(inner->prefix, outer->prefix) &&
           g_strcmp0(outer->start_after, inner->start_after) <= 0;
}

/* `start_date` is nullptr for a complete listing. */
static void add_range(S3Listing *listing, const Pattern *pattern, const Date *start_date)
{
    NameRange range = {.prefix = pattern_format_name_prefix(pattern, listing->url, nullptr)};
    if (!range.prefix)
        return;
    g_autofree char *first_name =
        start_date ? pattern_format_name_prefix(pattern, listing->url, start_date) : nullptr;
    /* start-after is exclusive, so it omits the last character of `first_name`. */
    if (first_name && !g_str_equal(first_name, range.prefix))
        range.start_after =
            g_strndup(first_name, g_utf8_prev_char(first_name + strlen(first_name)) - first_name);
    for (guint i = listing->ranges->len; i-- > 0;) {
        const NameRange *other = &g_array_index(listing->ranges, NameRange, i);
        if (covers_range(other, &range)) {
            clear_range(&range);
            return;
        }
        if (covers_range(&range, other))
            g_array_remove_index(listing->ranges, i);
    }
    g_array_append_val(listing->ranges, range);
}

/* Sets `latest_date` to the minimum, over the patterns, of the date of their latest file. Returns
 * false if no file has a date, or if a pattern matches a subdirectory. */
static bool find_latest_date(const S3Listing *listing, EpochMinutes *latest_date)
{
    const GPtrArray *patterns = listing->target->patterns;
    bool has_date = false;
    for (guint i = 0; i < patterns->len; i++) {
        Period latest = {};
        for (TableCursor cursor = {.table = listing->entries}; table_cursor_next(&cursor);) {
            g_autofree char *url = g_strconcat(listing->url, "/", cursor.key, nullptr);
            Binding binding;
            Period period;
            if (pattern_match_directory(patterns->pdata[i], url, nullptr))
                return false;
            if (pattern_match(patterns->pdata[i], url, &binding) &&
                pattern_get_period(patterns->pdata[i], &binding.date, &period) &&
                (latest.start == latest.end || period.start > latest.start))
                latest = period;
        }
        const bool has_file = latest.start != latest.end;
        latest = period_convert(latest, CALENDAR_GREGORIAN);
        if (has_file && (!has_date || latest.start < *latest_date)) {
            *latest_date = latest.start;
            has_date = true;
        }
    }
    return has_date;
}

static void update_record(const S3Listing *listing)
{
    LargeDirectory record = {};
    const bool exists = record_table_get(&listing->table, listing->url, &record);
    if (listing->is_partial) {
        record.partial_count++;
        record_table_put(&listing->table, listing->url, &record);
    } else if (g_hash_table_size(listing->entries) > KEYS_PER_PAGE &&
               find_latest_date(listing, &record.latest_date)) {
        record.signature = listing->target->signature;
        record.partial_count = 0;
        record_table_put(&listing->table, listing->url, &record);
    } else if (exists) {
        record_table_put(&listing->table, listing->url, nullptr);
    }
}

static void finish_listing(S3Listing *listing, const GError *error)
{
    listing->done(
        &(DirectoryListing){listing->entries, listing->is_partial ? listing->ranges : nullptr},
        error, listing->data);
    g_hash_table_unref(listing->entries);
    g_hash_table_unref(listing->page_tokens);
    g_array_unref(listing->ranges);
    g_free((char *)listing->table.topic);
    g_free(listing->url);
    g_free(listing);
}

static TransferCallback on_page;

static void request_page(S3Listing *listing, const char *page_token)
{
    TransferRequest request =
        poll_target_create_request(listing->target, TRANSFER_LISTING, listing->url);
    request.range = &g_array_index(listing->ranges, NameRange, listing->range_index);
    request.page_token = page_token;
    server_submit(listing->target->server, request, on_page, listing);
}

static void on_page(const TransferResult *result, void *data)
{
    S3Listing *listing = data;
    if (result->error || listing->target->is_obsolete) {
        finish_listing(listing, result->error);
        return;
    }
    for (TableCursor cursor = {.table = result->listing}; table_cursor_next(&cursor);)
        listing_merge_entry(listing->entries, cursor.key, *(const ListingEntry *)cursor.value);
    char *page_token = g_strdup(result->page_token);
    if (page_token && !g_hash_table_add(listing->page_tokens, page_token)) {
        g_autoptr(GError) error =
            g_error_new(CACHE_ERROR, EIO, "the server repeats a continuation token");
        finish_listing(listing, error);
    } else if (page_token) {
        request_page(listing, page_token);
    } else if (++listing->range_index < listing->ranges->len) {
        g_hash_table_remove_all(listing->page_tokens);
        request_page(listing, nullptr);
    } else {
        update_record(listing);
        finish_listing(listing, nullptr);
    }
}

void list_s3_directory(const PollTarget *target, const char *url, DirectoryCallback *done,
                       void *data)
{
    S3Listing *listing = g_new(S3Listing, 1);
    *listing = (S3Listing){
        .target = target,
        .url = g_strdup(url),
        .table = {target->catalog->files.store,
                  g_strconcat("large directories under ", target->root, nullptr),
                  sizeof(LargeDirectory)},
        .ranges = g_array_new(false, false, sizeof(NameRange)),
        .page_tokens = string_set_new(),
        .entries = listing_new(),
        .done = done,
        .data = data,
    };
    g_array_set_clear_func(listing->ranges, clear_range);
    LargeDirectory record = {};
    listing->is_partial = record_table_get(&listing->table, url, &record) &&
                          record.signature == target->signature &&
                          record.partial_count + 1 < POLLS_PER_CYCLE;
    const EpochMinutes now = loop_get_time(target->loop) / MINUTE_SPAN;
    const Date start_date =
        epoch_minutes_to_date((listing->is_partial ? MIN(record.latest_date, now) : now) -
                              RECENT_DAYS * DAY_SPAN / MINUTE_SPAN);
    for (guint i = 0; i < target->patterns->len; i++)
        add_range(listing, target->patterns->pdata[i], listing->is_partial ? &start_date : nullptr);
    if (listing->ranges->len == 0)
        g_array_append_vals(listing->ranges, &(NameRange){.prefix = g_strdup("")}, 1);
    request_page(listing, nullptr);
}
