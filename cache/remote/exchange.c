#include "cache/remote/exchange_private.h"

#include "cache/base/file_io.h"
#include "cache/remote/html_detection.h"

static constexpr int MAX_LISTING_MIB = 64;
static constexpr long LISTING_TIMEOUT_SECONDS = 600;

long exchange_get_status(const Exchange *exchange)
{
    return connection_get_info(exchange->connection, CURLINFO_RESPONSE_CODE);
}

const char *exchange_get_string(const Exchange *exchange, CURLINFO info)
{
    const char *value = nullptr;
    curl.getinfo(exchange->connection->handle, info, &value);
    return value;
}

bool exchange_used_http(const Exchange *exchange)
{
    const char *scheme = exchange_get_string(exchange, CURLINFO_SCHEME);
    return scheme && g_ascii_toupper(*scheme) == 'H';
}

static bool is_s3(const Exchange *exchange)
{
    return exchange->endpoint->origin->scheme == SCHEME_S3;
}

/* libcurl treats a status such as 300 or 304 as success. */
static bool is_unusable_reply(const Exchange *exchange)
{
    const long status = exchange_get_status(exchange);
    return exchange_used_http(exchange) && status != 200 && status != 203;
}

/* Returns the text after `name`, or nullptr if `line` does not start with it. */
static const char *get_header_value(const char *line, const char *name)
{
    return g_ascii_strncasecmp(line, name, strlen(name)) == 0 ? line + strlen(name) : nullptr;
}

/* ProFTPD uses the code of a wrong password for its limits on clients. */
static bool is_client_limit_reply(const char *line)
{
    return g_regex_match_simple("^530.*(?:(?:maximum|too many).*\\b(?:clients|users|hosts|"
                                "connections|sessions)\\b|\\b(?:full|busy)\\b)",
                                line, G_REGEX_RAW | G_REGEX_CASELESS, 0);
}

/* Receives HTTP headers and FTP replies. */
static size_t on_header(char *bytes, size_t, size_t length, void *data)
{
    Exchange *exchange = data;
    exchange->connection->has_progress = true;
    g_autofree char *line = g_strndup(bytes, length);
    const char *etag = get_header_value(line, "ETag:");
    const char *region = get_header_value(line, "x-amz-bucket-region:");
    if (etag)
        exchange->etag = is_s3(exchange) ? hash_s3_etag(etag, strlen(etag))
                                         : digest_bytes(etag, strlen(etag)).low;
    else if (region && !exchange->s3_region)
        exchange->s3_region = g_strstrip(g_strndup(region, length));
    else if (g_str_has_prefix(line, "HTTP/"))
        exchange->etag = 0; /* it belonged to a redirect */
    else if (g_str_has_prefix(line, "226"))
        exchange->is_truncated |=
            g_regex_match_simple("truncated", line, G_REGEX_RAW | G_REGEX_CASELESS, 0);
    else if (g_str_has_prefix(line, "530"))
        exchange->is_server_full |= is_client_limit_reply(line);
    return length;
}

static bool append_text(Exchange *exchange, const char *bytes, size_t length)
{
    if (exchange->text->len + length > (size_t)MAX_LISTING_MIB << 20)
        return fail_with_code(&exchange->error, EFBIG, "the listing is longer than %d MiB",
                              MAX_LISTING_MIB);
    if (memchr(bytes, '\0', length))
        return fail_with_code(&exchange->error, EIO, "the listing is not text");
    g_string_append_len(exchange->text, bytes, length);
    return true;
}

static size_t on_body(char *bytes, size_t, size_t length, void *data)
{
    Exchange *exchange = data;
    exchange->connection->has_progress = true;
    exchange->size += length;
    if (exchange->error)
        return 0;
    if (exchange->mode == BODY_TEXT || (is_s3(exchange) && is_unusable_reply(exchange)))
        return append_text(exchange, bytes, length) ? length : 0;
    g_string_append_len(exchange->text, bytes,
                        MIN(length, CONTENT_PREFIX_SIZE - exchange->text->len));
    if (exchange->mode == BODY_PREFIX)
        return exchange->text->len < CONTENT_PREFIX_SIZE ? length : 0;
    if (exchange->mode == BODY_NONE || write_all(exchange->fd, bytes, length))
        return length;
    fail_with_errno(&exchange->error, "cannot write to the store");
    return 0;
}

static void set_request_options(CURL *handle, Exchange *exchange)
{
    const BodyMode mode = exchange->mode;
    const bool is_sftp = exchange->endpoint->origin->scheme == SCHEME_SFTP;
    curl.setopt(handle, CURLOPT_NOBODY, (long)(mode == BODY_NONE));
    /* Over FTP the time costs another command. */
    curl.setopt(handle, CURLOPT_FILETIME,
                (long)(mode == BODY_NONE ||
                       (mode != BODY_TEXT && scheme_is_http(exchange->endpoint->origin->scheme))));
    curl.setopt(handle, CURLOPT_CUSTOMREQUEST, exchange->ftp_command);
    curl.setopt(handle, CURLOPT_TIMEOUT, mode == BODY_FILE ? 0L : LISTING_TIMEOUT_SECONDS);
    curl.setopt(handle, CURLOPT_ACCEPT_ENCODING, mode == BODY_TEXT ? "" : nullptr);
    /* Some releases of libcurl 8 mistake an empty file on a reused connection for a disconnect. */
    curl.setopt(handle, CURLOPT_FRESH_CONNECT,
                (long)(mode == BODY_FILE && exchange->request->expected.size <= 0 && is_sftp));
    curl.setopt(handle, CURLOPT_HEADERFUNCTION, on_header);
    curl.setopt(handle, CURLOPT_HEADERDATA, exchange);
    curl.setopt(handle, CURLOPT_WRITEFUNCTION, on_body);
    curl.setopt(handle, CURLOPT_WRITEDATA, exchange);
}

static bool check_result(Exchange *exchange, CURLcode code)
{
    if (exchange->error)
        return false;
    if (code == CURLE_WRITE_ERROR && exchange->mode == BODY_PREFIX)
        code = CURLE_OK;
    if (code == CURLE_OK && is_unusable_reply(exchange))
        code = CURLE_HTTP_RETURNED_ERROR;
    /* Overrides CURLE_OK too: without a content length, an abort looks like the end of file. */
    if (exchange->connection->is_aborted)
        code = CURLE_OPERATION_TIMEDOUT;
    if (code == CURLE_LOGIN_DENIED && exchange->is_server_full)
        return fail_with_code(&exchange->error, EBUSY, "the server has too many clients (FTP 530)");
    return code == CURLE_OK ||
           connection_set_error(exchange->connection, exchange->endpoint, code, &exchange->error);
}

void exchange_clear(Exchange *exchange)
{
    if (exchange->text)
        g_string_free(g_steal_pointer(&exchange->text), true);
    g_clear_pointer(&exchange->s3_region, g_free);
    g_clear_error(&exchange->error);
    exchange->size = 0;
    exchange->etag = 0;
    exchange->is_truncated = exchange->is_server_full = false;
}

static bool perform_once(Exchange *exchange)
{
    exchange_clear(exchange);
    exchange->text = g_string_new(nullptr);
    CURL *handle = connection_prepare(exchange->connection, exchange->endpoint,
                                      exchange->encoded_path ? exchange->encoded_path
                                                             : exchange->request->encoded_path,
                                      &exchange->error);
    struct curl_slist *headers = nullptr;
    if (!handle || (is_s3(exchange) && !s3_prepare_request(exchange, &headers)))
        return false;
    set_request_options(handle, exchange);
    const CURLcode code = connection_perform(exchange->connection);
    /* Closing the connection may produce another reply, after `exchange` is out of scope. */
    curl.setopt(handle, CURLOPT_HEADERFUNCTION, nullptr);
    curl.setopt(handle, CURLOPT_HEADERDATA, nullptr);
    curl.setopt(handle, CURLOPT_HTTPHEADER, nullptr);
    curl.slist_free_all(headers);
    return check_result(exchange, code);
}

bool exchange_perform(Exchange *exchange)
{
    if (perform_once(exchange))
        return true;
    if (!is_s3(exchange) || !exchange->connection->handle || !is_unusable_reply(exchange))
        return false;
    if (s3_update_region(exchange) && perform_once(exchange))
        return true;
    s3_refine_error(exchange);
    return false;
}
