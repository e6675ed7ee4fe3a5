#include "cache/remote/exchange_private.h"
#include "cache/remote/html_detection.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

static constexpr char THREDDS_FILE_SERVICE[] = "/fileServer/";

/* THREDDS has no index pages. A catalogue under another path describes each directory. */
static RemoteListing *fetch_thredds_catalog(Exchange *exchange, const char *service)
{
    const char *path = exchange->request->encoded_path;
    const char *encoded_directory = service + strlen(THREDDS_FILE_SERVICE);
    g_autofree char *directory = g_uri_unescape_string(encoded_directory, nullptr);
    g_autofree char *catalog_path = g_strdup_printf("%.*s/catalog/%scatalog.xml",
                                                    (int)(service - path), path, encoded_directory);
    exchange->encoded_path = catalog_path;
    const bool has_reply = exchange_perform(exchange);
    exchange->encoded_path = nullptr;
    return has_reply ? listing_parse_thredds(exchange->text->str, directory ? directory : "",
                                             &exchange->error)
                     : nullptr;
}

/* Returns the last or the first name in byte order, or "" if there is none. */
static const char *find_extreme_name(RemoteListing *listing, bool is_last)
{
    const char *extreme = nullptr;
    for (TableCursor cursor = {.table = listing}; table_cursor_next(&cursor);)
        if (!extreme || (strcmp(cursor.key, extreme) > 0) == is_last)
            extreme = cursor.key;
    return extreme ? extreme : "";
}

/* Pure-FTPd sorts a listing before it truncates it, so the reverse order gives the other end. Its
 * limit also applies to the names that a glob examines, so a narrower pattern would not help. */
static void extend_truncated_listing(Exchange *exchange, TransferResult *result)
{
    const GString *text = exchange->text;
    g_autofree char *first_line = g_strndup(text->str, strcspn(text->str, "\r\n"));
    result->gap_start = g_strdup(find_extreme_name(result->listing, true));
    exchange->ftp_command = "LIST -r";
    if (!exchange_perform(exchange))
        return;
    g_autoptr(GHashTable) reversed =
        listing_parse_text(exchange->text->str, exchange->request->now, nullptr);
    if (!reversed || g_hash_table_size(reversed) == 0 ||
        g_str_has_prefix(exchange->text->str, first_line)) {
        fail_with_code(&exchange->error, EIO, "the server truncates the listing after %u names",
                       g_hash_table_size(result->listing));
        return;
    }
    const char *gap_end = find_extreme_name(reversed, false);
    if (strcmp(gap_end, result->gap_start) > 0)
        result->gap_end = g_strdup(gap_end);
    for (TableCursor cursor = {.table = reversed}; table_cursor_next(&cursor);)
        listing_merge_entry(result->listing, cursor.key, *(const ListingEntry *)cursor.value);
}

static void fetch_listing(Exchange *exchange, TransferResult *result)
{
    const TransferRequest *request = exchange->request;
    const UrlScheme scheme = exchange->endpoint->origin->scheme;
    const char *service = strstr(request->encoded_path, THREDDS_FILE_SERVICE);
    exchange->mode = BODY_TEXT;
    if (service && scheme_is_web(scheme)) {
        result->listing = fetch_thredds_catalog(exchange, service);
        if (result->listing || exchange->error->code != ENOENT)
            return;
    }
    if (!exchange_perform(exchange))
        return;
    const char *text = exchange->text->str;
    if (scheme == SCHEME_S3) {
        g_autofree char *directory = get_s3_key(request);
        result->listing = listing_parse_s3(text, directory, &result->page_token, &exchange->error);
    } else if (exchange_used_http(exchange)) {
        result->listing = listing_parse_html(
            text, exchange_get_string(exchange, CURLINFO_EFFECTIVE_URL), &exchange->error);
    } else {
        result->listing = listing_parse_text(text, request->now, &exchange->error);
        if (result->listing && exchange->is_truncated)
            extend_truncated_listing(exchange, result);
    }
}

static RemoteMetadata get_reply_metadata(const Exchange *exchange)
{
    curl_off_t size = SIZE_UNKNOWN;
    curl_off_t time = -1;
    curl.getinfo(exchange->connection->handle, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &size);
    curl.getinfo(exchange->connection->handle, CURLINFO_FILETIME_T, &time);
    const bool has_time = time >= 0 && time < G_MAXINT64 / SECOND / 2;
    return (RemoteMetadata){size, has_time ? time * SECOND : 0, has_time ? SECOND : 0,
                            exchange->etag};
}

static bool is_html_allowed(const Exchange *exchange)
{
    const TransferRequest *request = exchange->request;
    const NameClass class = classify_name(request->encoded_path);
    return !scheme_is_web(exchange->endpoint->origin->scheme) || class == NAME_IS_HTML ||
           (class == NAME_IS_SCRIPT && request->expected.may_be_page &&
            has_same_name(request->encoded_path,
                          exchange_get_string(exchange, CURLINFO_EFFECTIVE_URL)));
}

static bool is_html_reply(const Exchange *exchange)
{
    const char *type = exchange_get_string(exchange, CURLINFO_CONTENT_TYPE);
    return is_html_content(exchange->text->str, type) ||
           (is_html_type(type) &&
            classify_name(exchange_get_string(exchange, CURLINFO_EFFECTIVE_URL)) == NAME_IS_HTML);
}

/* A reply of exactly the listed size is the file, whatever it contains. */
static bool check_content_type(Exchange *exchange, int64_t size)
{
    if (is_html_allowed(exchange) ||
        (size != SIZE_UNKNOWN && size == exchange->request->expected.listed_size) ||
        !is_html_reply(exchange))
        return true;
    /* An index may link to a subdirectory without a trailing slash. */
    const char *final_url = exchange_get_string(exchange, CURLINFO_EFFECTIVE_URL);
    if (g_str_has_suffix(final_url, "/") &&
        has_same_name(exchange->request->encoded_path, final_url))
        return fail_with_code(&exchange->error, ENOENT, "it is a directory");
    return fail_with_code(&exchange->error, EBADMSG,
                          "the server sent an HTML page instead of the file");
}

static bool is_static_reply(const Exchange *exchange)
{
    const RemoteMetadata metadata = get_reply_metadata(exchange);
    return metadata_has_validator(&metadata) &&
           has_same_name(exchange->request->encoded_path,
                         exchange_get_string(exchange, CURLINFO_EFFECTIVE_URL));
}

/* Detects a notice of any content type: a short reply that is not static, for a file that was. A
 * listed size is better evidence, and check_size applies it. `size` may be SIZE_UNKNOWN. */
static bool may_be_notice(const Exchange *exchange, int64_t size)
{
    const ExpectedContent *expected = &exchange->request->expected;
    return expected->was_static && expected->listed_size == SIZE_UNKNOWN &&
           expected->listed_range.max == 0 && size < (int64_t)CONTENT_PREFIX_SIZE &&
           size != expected->previous_size && !is_static_reply(exchange);
}

static bool check_not_notice(Exchange *exchange)
{
    return !may_be_notice(exchange, exchange->size) ||
           fail_with_code(
               &exchange->error, EBADMSG,
               "the reply of %" PRId64 " bytes seems to be a notice: unlike the file, it "
               "has no time or ETag, or redirects to another name; `derivefs forget --force URL` "
               "accepts it",
               exchange->size);
}

/* Scripts, and URLs signed for GET, often reject HEAD. Only a body shows whether a reply of the
 * type text/html is a page, and some servers state the length of their empty reply to HEAD. */
static bool is_head_inconclusive(const Exchange *exchange)
{
    if (!exchange->connection->handle || !scheme_is_http(exchange->endpoint->origin->scheme))
        return false;
    const long status = exchange_get_status(exchange);
    if (exchange->error)
        return status == 400 || status == 403 || status == 405 || status == 501;
    const RemoteMetadata metadata = get_reply_metadata(exchange);
    return (metadata.size == 0 && !metadata_has_validator(&metadata)) ||
           may_be_notice(exchange, metadata.size) ||
           (is_html_type(exchange_get_string(exchange, CURLINFO_CONTENT_TYPE)) &&
            !is_html_allowed(exchange));
}

static void fetch_metadata(Exchange *exchange, TransferResult *result)
{
    exchange->mode = BODY_NONE;
    exchange_perform(exchange);
    if (is_head_inconclusive(exchange)) {
        exchange->mode = BODY_PREFIX;
        if (exchange_perform(exchange) &&
            check_content_type(exchange, get_reply_metadata(exchange).size))
            check_not_notice(exchange);
    }
    if (exchange->error)
        return;
    result->metadata = get_reply_metadata(exchange);
    if (result->metadata.size == 0 && exchange->mode == BODY_NONE &&
        scheme_is_web(exchange->endpoint->origin->scheme))
        result->metadata.size = SIZE_UNKNOWN;
}

static bool check_size(Exchange *exchange)
{
    const ExpectedContent *expected = &exchange->request->expected;
    const int64_t sizes[] = {expected->listed_size, expected->size};
    for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++)
        if (sizes[i] != SIZE_UNKNOWN && sizes[i] != exchange->size)
            return fail_with_code(&exchange->error, ESTALE,
                                  "received %" PRId64 " bytes, expected %" PRId64, exchange->size,
                                  sizes[i]);
    return size_range_contains(expected->listed_range, exchange->size) ||
           fail_with_code(&exchange->error, ESTALE,
                          "received %" PRId64 " bytes, expected %" PRId64 " to %" PRId64,
                          exchange->size, expected->listed_range.min, expected->listed_range.max);
}

static void fetch_content(Exchange *exchange, TransferResult *result)
{
    Store *store = exchange->request->store;
    g_autofree char *path = g_build_filename(store_get_directory(store), INCOMING_DIRECTORY,
                                             "download-XXXXXX", nullptr);
    scoped_fd const int fd = g_mkstemp_full(path, O_WRONLY | O_CLOEXEC, 0644);
    exchange->mode = BODY_FILE;
    exchange->fd = fd;
    if (fd < 0) {
        fail_with_errno(&exchange->error, "cannot write to the store");
    } else if (exchange_perform(exchange) && check_content_type(exchange, exchange->size) &&
               check_not_notice(exchange) && check_size(exchange) &&
               blob_publish(store_get_blobs(store), path, &result->blob, &exchange->error)) {
        result->metadata = get_reply_metadata(exchange);
        result->metadata.size = exchange->size;
        result->is_html = is_html_reply(exchange);
        result->is_static = is_static_reply(exchange);
    } else {
        unlink(path);
    }
}

TransferResult transfer_run(RemoteConnection *connection, const Endpoint *endpoint,
                            const TransferRequest *request)
{
    TransferResult result = {};
    g_auto(Exchange) exchange = {connection, endpoint, .request = request};
    if (request->kind == TRANSFER_LISTING)
        fetch_listing(&exchange, &result);
    else if (request->kind == TRANSFER_METADATA)
        fetch_metadata(&exchange, &result);
    else
        fetch_content(&exchange, &result);
    result.error = g_steal_pointer(&exchange.error);
    if (result.error && result.error->code == EBUSY) {
        curl_off_t seconds = 0;
        curl.getinfo(connection->handle, CURLINFO_RETRY_AFTER, &seconds);
        result.retry_after = CLAMP(seconds, 0, DAY_SPAN / SECOND) * SECOND;
    }
    return result;
}

void transfer_result_clear(TransferResult *result)
{
    g_clear_error(&result->error);
    g_clear_pointer(&result->listing, g_hash_table_unref);
    g_clear_pointer(&result->page_token, g_free);
    g_clear_pointer(&result->gap_start, g_free);
    g_clear_pointer(&result->gap_end, g_free);
}
