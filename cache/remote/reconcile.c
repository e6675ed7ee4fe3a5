#include "cache/remote/private.h"

/* Metadata requests per listing for files with REVALIDATE_SAMPLED. */
static constexpr int SAMPLE_SIZE = 8;

typedef struct {
    PollTarget *target;
    Time start_time;
    unsigned pending_count;
    bool is_complete;
    GError *error;
    ReconcileCallback *done;
    void *data;
} Reconciliation;

typedef struct {
    Reconciliation *state;
    char *url;
    ListingEntry entry;
    bool is_unlisted;
    Time last_request_time;
} MetadataRequest;

bool confirms_removal(const GError *error)
{
    return error && (error->code == ENOENT || error->code == EPERM);
}

static Reconciliation *reconciliation_new(PollTarget *target, ReconcileCallback *done, void *data)
{
    const Reconciliation state = {target, loop_get_time(target->loop), 1, true, nullptr, done,
                                  data};
    return g_memdup2(&state, sizeof state);
}

static void reconciliation_unref(Reconciliation *state)
{
    if (--state->pending_count > 0)
        return;
    state->done(state->error, state->is_complete, state->data);
    g_clear_error(&state->error);
    g_free(state);
}

static void apply_metadata(const MetadataRequest *request, const RemoteMetadata *exact)
{
    Reconciliation *state = request->state;
    const PollTarget *target = state->target;
    /* The reply may be a maintenance page served for every URL, so it must not change the stamp. */
    if (request->is_unlisted) {
        catalog_mark_unlisted(target->catalog, request->url, state->start_time);
        return;
    }
    /* The file may still be uploading. */
    if (exact->precision && ABS(state->start_time - exact->time) < target->settle_time) {
        state->is_complete = false;
        return;
    }
    /* A literal URL has only the entry that some pattern once saw, which may be outdated. */
    const ListingEntry entry =
        target->is_literal && !entry_allows_size(&request->entry, exact->size)
            ? get_listing_entry(&FILE_UNKNOWN)
            : request->entry;
    RemoteFile file;
    if (!catalog_update(target->catalog, request->url, strlen(target->root), &entry, exact,
                        state->start_time) ||
        (record_table_get(&target->catalog->files, request->url, &file) &&
         is_listing_racy(&file.listed, file.first_list_time, file.request_time)))
        state->is_complete = false;
}

static void apply_error(const MetadataRequest *request, const GError *error)
{
    Reconciliation *state = request->state;
    if (request->is_unlisted && error->code == EBADMSG) {
        catalog_mark_unlisted(state->target->catalog, request->url, state->start_time);
        return;
    }
    if (error->code == ENOENT || (request->is_unlisted && confirms_removal(error))) {
        catalog_remove(state->target->catalog, request->url);
        return;
    }
    state->is_complete = false;
    if (!state->error)
        fail_with_code(&state->error, error->code, "cannot get the metadata of %s: %s",
                       request->url, error->message);
}

static void on_metadata(const TransferResult *result, void *data)
{
    g_autofree MetadataRequest *request = data;
    Reconciliation *state = request->state;
    if (state->target->is_obsolete)
        state->is_complete = false;
    else if (result->error)
        apply_error(request, result->error);
    else
        apply_metadata(request, &result->metadata);
    g_free(request->url);
    reconciliation_unref(state);
}

static void submit_request(MetadataRequest request)
{
    request.state->pending_count++;
    request.url = g_strdup(request.url);
    const PollTarget *target = request.state->target;
    RemoteFile file = FILE_UNKNOWN;
    record_table_get(&target->catalog->files, request.url, &file);
    file.literal_length = strlen(target->root);
    if (request.entry.kind)
        file.listed = request.entry.metadata;
    TransferRequest transfer = poll_target_create_request(target, TRANSFER_METADATA, request.url);
    transfer.expected = get_expected_content(request.url, &file);
    server_submit(target->server, transfer, on_metadata, g_memdup2(&request, sizeof request));
}

static int compare_request_times(const void *left, const void *right)
{
    const Time left_time = ((const MetadataRequest *)left)->last_request_time;
    const Time right_time = ((const MetadataRequest *)right)->last_request_time;
    return (left_time > right_time) - (left_time < right_time);
}

static void schedule_request(RevalidationNeed need, MetadataRequest request, GArray *candidates)
{
    if (need == REVALIDATE_NOW) {
        submit_request(request);
    } else if (need == REVALIDATE_SAMPLED) {
        request.url = g_strdup(request.url);
        g_array_append_val(candidates, request);
    }
}

/* Removes `url` from `records`. */
static void reconcile_entry(Reconciliation *state, char *url, const ListingEntry *entry,
                            GHashTable *records, GArray *candidates)
{
    const PollTarget *target = state->target;
    const RemoteFile *file = g_hash_table_lookup(records, url);
    const RevalidationNeed need = get_revalidation_need(file, entry, state->start_time);
    const MetadataRequest request = {state, url, *entry, false, file ? file->request_time : 0};
    /* A listing with ETags is as exact as a metadata request. */
    if (entry->metadata.etag && (!file || need == REVALIDATE_NOW))
        apply_metadata(&request, &entry->metadata);
    else if (need == REVALIDATE_NEVER && (!file || file->listed_range.max != entry->size_range.max))
        catalog_update(target->catalog, url, strlen(target->root), entry, nullptr,
                       state->start_time);
    else
        schedule_request(need, request, candidates);
    g_hash_table_remove(records, url);
}

static void request_sample(GArray *requests)
{
    g_array_sort(requests, compare_request_times);
    for (guint i = 0; i < requests->len; i++) {
        const MetadataRequest *request = &g_array_index(requests, MetadataRequest, i);
        if (i < SAMPLE_SIZE)
            submit_request(*request);
        g_free(request->url);
    }
}

static bool is_in_listed_range(const DirectoryListing *listing, const char *name)
{
    for (guint i = 0; listing->ranges && i < listing->ranges->len; i++)
        if (name_range_contains(&g_array_index(listing->ranges, NameRange, i), name))
            return true;
    return !listing->ranges;
}

void reconcile_listing(PollTarget *target, const char *directory, const DirectoryListing *listing,
                       ReconcileCallback *done, void *data)
{
    Reconciliation *state = reconciliation_new(target, done, data);
    g_autofree char *prefix = g_strconcat(directory, "/", nullptr);
    g_autoptr(GHashTable) records = record_table_select(&target->catalog->files, prefix, false);
    g_autoptr(GArray) candidates = g_array_new(false, false, sizeof(MetadataRequest));
    for (TableCursor cursor = {.table = listing->entries}; table_cursor_next(&cursor);) {
        const ListingEntry *entry = cursor.value;
        g_autofree char *member_url = g_strconcat(prefix, cursor.key, nullptr);
        if ((entry->kind & LISTED_FILE) && target_matches_file(target, member_url))
            reconcile_entry(state, member_url, entry, records, candidates);
    }
    for (TableCursor cursor = {.table = records}; table_cursor_next(&cursor);) {
        const RemoteFile *file = cursor.value;
        const MetadataRequest request = {state, cursor.key, .is_unlisted = true,
                                         .last_request_time = file->unlisted_time};
        if (is_in_listed_range(listing, request.url + strlen(prefix)) &&
            target_matches_file(target, request.url))
            schedule_request(file->unlisted_time ? REVALIDATE_SAMPLED : REVALIDATE_NOW, request,
                             candidates);
    }
    request_sample(candidates);
    reconciliation_unref(state);
}

void reconcile_file(PollTarget *target, const char *url, ReconcileCallback *done, void *data)
{
    Reconciliation *state = reconciliation_new(target, done, data);
    /* A pattern may match the same file, so preserve its listed metadata. */
    RemoteFile file = FILE_UNKNOWN;
    record_table_get(&target->catalog->files, url, &file);
    submit_request((MetadataRequest){state, (char *)url, .entry = get_listing_entry(&file)});
    reconciliation_unref(state);
}
