/* Lists one directory for a poll, and completes a listing that the server has truncated. */
#include "cache/remote/private.h"
#include "rules/pattern/name_prefix.h"

static constexpr unsigned MAX_GAP_NAMES = 50000;

typedef struct {
    const PollTarget *target;
    char *url;
    DirectoryCallback *done;
    void *data;
} DirectoryRequest;

typedef struct {
    const DirectoryRequest *request;
    const TransferResult *result;
    unsigned name_count;
    bool has_wildcard;
} GapSearch;

/* Adds the possible names as entries without metadata, each of which is then requested by name. */
static bool add_gap_name(const char *prefix, NamePrefixKind kind, void *data)
{
    GapSearch *search = data;
    const TransferResult *result = search->result;
    if (search->has_wildcard || search->name_count > MAX_GAP_NAMES ||
        strncmp(prefix, result->gap_start, strlen(prefix)) < 0 ||
        strcmp(prefix, result->gap_end) >= 0)
        return false;
    search->has_wildcard = kind == PREFIX_BEFORE_WILDCARD;
    if (kind != PREFIX_WHOLE_NAME || g_hash_table_contains(result->listing, prefix))
        return true;
    const PollTarget *target = search->request->target;
    g_autofree char *url = g_strconcat(search->request->url, "/", prefix, nullptr);
    Date date;
    const bool is_directory = target_matches_directory(target, url, &date);
    if (is_directory || target_matches_file(target, url))
        listing_merge_entry(result->listing, prefix,
                            (ListingEntry){.kind = is_directory ? LISTED_EITHER : LISTED_FILE,
                                           .metadata = METADATA_UNKNOWN});
    search->name_count++;
    return true;
}

static bool fill_gap(const DirectoryRequest *request, const TransferResult *result, GError **error)
{
    GapSearch search = {request, .result = result};
    const GPtrArray *patterns = request->target->patterns;
    for (guint i = 0; i < patterns->len; i++)
        pattern_visit_name_prefixes(patterns->pdata[i], request->url, add_gap_name, &search);
    return (!search.has_wildcard && search.name_count <= MAX_GAP_NAMES) ||
           fail_with_code(error, EIO,
                          "the server truncates the listing, and the names between %s and %s "
                          "cannot be requested one by one, as %s",
                          result->gap_start, result->gap_end,
                          search.has_wildcard ? "the pattern has a star or a capture"
                                              : "they are too many");
}

static void on_listed(const TransferResult *result, void *data)
{
    g_autofree DirectoryRequest *request = data;
    g_autoptr(GError) gap_error = nullptr;
    if (!result->error && result->gap_end)
        fill_gap(request, result, &gap_error);
    request->done(&(DirectoryListing){.entries = result->listing},
                  result->error ? result->error : gap_error, request->data);
    g_free(request->url);
}

void list_directory(const PollTarget *target, const char *url, DirectoryCallback *done, void *data)
{
    if (url_get_scheme(url) == SCHEME_S3) {
        list_s3_directory(target, url, done, data);
        return;
    }
    const DirectoryRequest request = {target, g_strdup(url), done, data};
    server_submit(target->server, poll_target_create_request(target, TRANSFER_LISTING, url),
                  on_listed, g_memdup2(&request, sizeof request));
}
