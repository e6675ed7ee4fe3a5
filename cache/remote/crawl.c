#include "cache/remote/private.h"

static constexpr int MIN_REVISITS = 4;

typedef enum : uint64_t {
    DIRECTORY_NO_FLAGS = 0,
    DIRECTORY_UNFINISHED = 1 << 0,
    DIRECTORY_IS_BRANCH = 1 << 1, /* it has matching subdirectories */
    DIRECTORY_UNLISTED = 1 << 2   /* missing from its parent's listing; may be removed */
} DirectoryRecordFlags;

typedef struct {
    RemoteMetadata entry; /* in its parent's listing */
    Time first_list_time; /* when `entry` was first seen */
    Time visit_time;
    uint64_t signature; /* of the poll target at `visit_time` */
    DirectoryRecordFlags flags;
} DirectoryRecord;

typedef struct {
    PollTarget *target;
    RecordTable directories; /* owns its topic */
    Date recent_date;
    GHashTable *visited; /* URLs */
    unsigned pending_count;
    bool is_revisiting;
    GError *error;
    RemotePollCallback *done;
    void *data;
} Crawl;

typedef enum {
    VISIT_LATEST = 1 << 0, /* on the path to the latest date */
    VISIT_MAYBE_FILE = 1 << 1
} DirectoryVisitFlags;

typedef struct {
    Crawl *crawl;
    char *url;
    DirectoryVisitFlags flags;
    DirectoryRecord record;
} DirectoryVisit;

static void visit_directory(Crawl *crawl, const char *url, const DirectoryRecord *record,
                            DirectoryVisitFlags flags);

/* Compares only the fields that are set in both dates. */
static int compare_dates(const Date *left, const Date *right)
{
    for (DateField field = 0; field < FIELD_COUNT; field++)
        if (left->field[field] != FIELD_UNSET && right->field[field] != FIELD_UNSET &&
            left->field[field] != right->field[field])
            return left->field[field] - right->field[field];
    return 0;
}

static bool is_unfinished(const Crawl *crawl, const DirectoryRecord *record)
{
    return (record->flags & DIRECTORY_UNFINISHED) || record->signature != crawl->target->signature;
}

typedef struct {
    const char *url;
    const DirectoryRecord *record;
} RevisitCandidate;

static int compare_visit_times(const void *left, const void *right)
{
    const RevisitCandidate *first = left;
    const RevisitCandidate *second = right;
    if (first->record->visit_time != second->record->visit_time)
        return first->record->visit_time < second->record->visit_time ? -1 : 1;
    return strcmp(second->url, first->url);
}

static void visit_least_recent(Crawl *crawl, GArray *candidates)
{
    const guint count = MAX(MIN_REVISITS, candidates->len / POLLS_PER_CYCLE + 1);
    g_array_sort(candidates, compare_visit_times);
    for (guint i = 0; i < MIN(count, candidates->len); i++) {
        const RevisitCandidate *candidate = &g_array_index(candidates, RevisitCandidate, i);
        visit_directory(crawl, candidate->url, candidate->record, 0);
    }
}

/* Branches have a separate quota: they are few, and each reveals changes in many leaves. */
static void revisit_old_directories(Crawl *crawl)
{
    g_autoptr(GHashTable) records =
        record_table_select(&crawl->directories, crawl->target->root, true);
    g_autoptr(GArray) branches = g_array_new(false, false, sizeof(RevisitCandidate));
    g_autoptr(GArray) leaves = g_array_new(false, false, sizeof(RevisitCandidate));
    for (TableCursor cursor = {.table = records}; table_cursor_next(&cursor);) {
        const RevisitCandidate candidate = {cursor.key, cursor.value};
        Date date;
        if (g_hash_table_contains(crawl->visited, candidate.url) ||
            !target_matches_directory(crawl->target, candidate.url, &date))
            continue;
        if (is_unfinished(crawl, candidate.record))
            visit_directory(crawl, candidate.url, candidate.record, 0);
        else
            g_array_append_val(candidate.record->flags & DIRECTORY_IS_BRANCH ? branches : leaves,
                               candidate);
    }
    visit_least_recent(crawl, branches);
    visit_least_recent(crawl, leaves);
}

static void crawl_unref(Crawl *crawl)
{
    const PollTarget *target = crawl->target;
    if (crawl->pending_count == 1 && !crawl->is_revisiting && !target->is_literal &&
        !target->is_obsolete && !server_get_error(target->server)) {
        crawl->is_revisiting = true;
        revisit_old_directories(crawl);
    }
    if (--crawl->pending_count > 0)
        return;
    crawl->done(crawl->error, crawl->data);
    g_clear_error(&crawl->error);
    g_hash_table_unref(crawl->visited);
    g_free((char *)crawl->directories.topic);
    g_free(crawl);
}

static void end_visit(DirectoryVisit *visit)
{
    crawl_unref(visit->crawl);
    g_free(visit->url);
    g_free(visit);
}

static void remove_subtree(const Crawl *crawl, const char *directory)
{
    g_autofree char *prefix = g_strconcat(directory, "/", nullptr);
    g_autoptr(GHashTable) files = record_table_select(&crawl->target->catalog->files, prefix, true);
    g_autoptr(GHashTable) directories = record_table_select(&crawl->directories, prefix, true);
    for (TableCursor cursor = {.table = files}; table_cursor_next(&cursor);)
        if (target_matches_file(crawl->target, cursor.key))
            catalog_remove(crawl->target->catalog, cursor.key);
    for (TableCursor cursor = {.table = directories}; table_cursor_next(&cursor);)
        record_table_put(&crawl->directories, cursor.key, nullptr);
    record_table_put(&crawl->directories, directory, nullptr);
}

typedef struct {
    char *url;
    const ListingEntry *entry;
    Date date;
} Subdirectory;

static void clear_subdirectory(void *data)
{
    g_free(((Subdirectory *)data)->url);
}

static GArray *list_subdirectories(const DirectoryVisit *visit, RemoteListing *listing,
                                   Date *latest)
{
    GArray *children = g_array_new(false, false, sizeof(Subdirectory));
    g_array_set_clear_func(children, clear_subdirectory);
    for (TableCursor cursor = {.table = listing}; table_cursor_next(&cursor);) {
        Subdirectory child = {g_strconcat(visit->url, "/", cursor.key, nullptr), cursor.value,
                              DATE_UNSET};
        if (!(child.entry->kind & LISTED_DIRECTORY) ||
            !target_matches_directory(visit->crawl->target, child.url, &child.date)) {
            clear_subdirectory(&child);
            continue;
        }
        if (latest->field[FIELD_YEAR] == FIELD_UNSET || compare_dates(&child.date, latest) > 0)
            *latest = child.date;
        g_array_append_val(children, child);
    }
    return children;
}

static void update_subdirectory(Crawl *crawl, const Subdirectory *child,
                                const DirectoryRecord *stored, bool latest)
{
    DirectoryRecord record = stored ? *stored : (DirectoryRecord){};
    if (!stored || (stored->flags & DIRECTORY_UNLISTED) ||
        metadata_differs(&stored->entry, &child->entry->metadata)) {
        record.entry = child->entry->metadata;
        record.first_list_time = loop_get_time(crawl->target->loop);
        record.flags = DIRECTORY_UNFINISHED;
        /* Written immediately, so that DIRECTORY_UNFINISHED survives a crash. */
        record_table_put(&crawl->directories, child->url, &record);
    }
    if (latest || is_unfinished(crawl, &record) || child->date.field[FIELD_YEAR] == FIELD_UNSET ||
        compare_dates(&child->date, &crawl->recent_date) >= 0)
        visit_directory(crawl, child->url, &record,
                        (latest ? VISIT_LATEST : 0) |
                            (child->entry->kind == LISTED_EITHER ? VISIT_MAYBE_FILE : 0));
}

/* If the directory still exists, it is revisited like any old directory from then on. */
static void verify_unlisted(Crawl *crawl, const char *url, DirectoryRecord *record)
{
    Date date;
    if ((record->flags & DIRECTORY_UNLISTED) ||
        !target_matches_directory(crawl->target, url, &date))
        return;
    record->flags |= DIRECTORY_UNLISTED;
    g_hash_table_remove(crawl->visited, url);
    visit_directory(crawl, url, record, 0);
}

static void visit_subdirectories(DirectoryVisit *visit, RemoteListing *listing)
{
    Crawl *crawl = visit->crawl;
    Date latest = DATE_UNSET;
    g_autoptr(GArray) children = list_subdirectories(visit, listing, &latest);
    g_autofree char *prefix = g_strconcat(visit->url, "/", nullptr);
    g_autoptr(GHashTable) records = record_table_select(&crawl->directories, prefix, false);
    visit->record.flags =
        (visit->record.flags & DIRECTORY_UNLISTED) | (children->len > 0 ? DIRECTORY_IS_BRANCH : 0);
    for (guint i = 0; i < children->len; i++) {
        const Subdirectory *child = &g_array_index(children, Subdirectory, i);
        update_subdirectory(crawl, child, g_hash_table_lookup(records, child->url),
                            (visit->flags & VISIT_LATEST) &&
                                compare_dates(&child->date, &latest) == 0);
        g_hash_table_remove(records, child->url);
    }
    for (TableCursor cursor = {.table = records}; table_cursor_next(&cursor);)
        verify_unlisted(crawl, cursor.key, cursor.value);
}

static void record_error(Crawl *crawl, const GError *error)
{
    if (error && !crawl->error)
        crawl->error = g_error_copy(error);
}

static void on_reconciled(const GError *error, bool complete, void *data)
{
    DirectoryVisit *visit = data;
    Crawl *crawl = visit->crawl;
    DirectoryRecord *record = &visit->record;
    record_error(crawl, error);
    record->signature = crawl->target->signature;
    if (!complete || is_listing_racy(&record->entry, record->first_list_time, record->visit_time))
        record->flags |= DIRECTORY_UNFINISHED;
    /* Skips a record removed during the visit. The root has none, since every poll lists it. */
    DirectoryRecord stored;
    if (!crawl->target->is_obsolete && record_table_get(&crawl->directories, visit->url, &stored))
        record_table_put(&crawl->directories, visit->url, record);
    end_visit(visit);
}

/* A missing old directory has probably been removed, which its parent's listing can confirm. */
static bool visit_parent(const DirectoryVisit *visit)
{
    Crawl *crawl = visit->crawl;
    g_autofree char *parent = g_path_get_dirname(visit->url);
    DirectoryRecord record;
    if (g_hash_table_contains(crawl->visited, parent) ||
        !record_table_get(&crawl->directories, parent, &record))
        return false;
    visit_directory(crawl, parent, &record, 0);
    return true;
}

/* On S3, a directory exists only while it has keys. */
static bool is_empty_s3_prefix(const char *url, const DirectoryListing *listing)
{
    return url_get_scheme(url) == SCHEME_S3 && !listing->ranges &&
           g_hash_table_size(listing->entries) == 0;
}

static void on_listed(const DirectoryListing *listing, const GError *error, void *data)
{
    DirectoryVisit *visit = data;
    Crawl *crawl = visit->crawl;
    const bool is_missing = confirms_removal(error);
    if (crawl->target->is_obsolete) {
        end_visit(visit);
    } else if ((visit->record.flags & DIRECTORY_UNLISTED) &&
               (error ? is_missing : is_empty_s3_prefix(visit->url, listing))) {
        remove_subtree(crawl, visit->url);
        end_visit(visit);
    } else if (!error) {
        visit_subdirectories(visit, listing->entries);
        reconcile_listing(crawl->target, visit->url, listing, on_reconciled, visit);
    } else if (is_missing && ((visit->flags & VISIT_MAYBE_FILE) || visit_parent(visit))) {
        on_reconciled(nullptr, false, visit);
    } else {
        g_autoptr(GError) listing_error = g_error_new(
            CACHE_ERROR, error->code, "cannot list %s/: %s", visit->url, error->message);
        on_reconciled(listing_error, false, visit);
    }
}

static void visit_directory(Crawl *crawl, const char *url, const DirectoryRecord *record,
                            DirectoryVisitFlags flags)
{
    if (!g_hash_table_add(crawl->visited, g_strdup(url)))
        return;
    DirectoryVisit *visit = g_new(DirectoryVisit, 1);
    *visit = (DirectoryVisit){crawl, g_strdup(url), flags, *record};
    visit->record.visit_time = loop_get_time(crawl->target->loop);
    crawl->pending_count++;
    list_directory(crawl->target, url, on_listed, visit);
}

static void on_literal_reconciled(const GError *error, bool, void *data)
{
    record_error(data, error);
    crawl_unref(data);
}

void crawl_target(PollTarget *target, RemotePollCallback *done, void *data)
{
    Crawl *crawl = g_new(Crawl, 1);
    char *topic = g_strconcat("remote directories under ", target->root, nullptr);
    const Time recent_time = loop_get_time(target->loop) - RECENT_DAYS * DAY_SPAN;
    *crawl = (Crawl){
        .target = target,
        .directories = {target->catalog->files.store, topic, sizeof(DirectoryRecord)},
        .recent_date = epoch_minutes_to_date(recent_time / MINUTE_SPAN),
        .visited = string_set_new(),
        .done = done,
        .data = data,
    };
    if (target->is_literal) {
        crawl->pending_count++;
        reconcile_file(target, target->root, on_literal_reconciled, crawl);
    } else {
        visit_directory(crawl, target->root, &(DirectoryRecord){}, VISIT_LATEST);
    }
}
