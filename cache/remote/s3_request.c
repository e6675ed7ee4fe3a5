/* Signs the requests to S3, and interprets its errors. */
#include "cache/remote/exchange_private.h"

static constexpr char EMPTY_PAYLOAD_HEADER[] =
    "x-amz-content-sha256: e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";

char *get_s3_key(const TransferRequest *request)
{
    return g_uri_unescape_string(request->encoded_path + (*request->encoded_path == '/'), nullptr);
}

static struct curl_slist *set_signature_options(CURL *handle, const S3Config *config)
{
    g_autofree char *provider =
        config->access_key ? g_strdup_printf("aws:amz:%s:s3", config->region) : nullptr;
    curl.setopt(handle, CURLOPT_AWS_SIGV4, provider);
    curl.setopt(handle, CURLOPT_HTTPAUTH, provider ? CURLAUTH_AWS_SIGV4 : CURLAUTH_NONE);
    curl.setopt(handle, CURLOPT_USERNAME, config->access_key);
    curl.setopt(handle, CURLOPT_PASSWORD, config->secret_key);
    struct curl_slist *headers =
        provider ? curl.slist_append(nullptr, EMPTY_PAYLOAD_HEADER) : nullptr;
    if (provider && config->session_token) {
        g_autofree char *header =
            g_strconcat("x-amz-security-token: ", config->session_token, nullptr);
        headers = curl.slist_append(headers, header);
    }
    curl.setopt(handle, CURLOPT_HTTPHEADER, headers);
    return headers;
}

bool s3_prepare_request(Exchange *exchange, struct curl_slist **headers)
{
    RemoteConnection *connection = exchange->connection;
    const TransferRequest *request = exchange->request;
    const char *bucket = exchange->endpoint->origin->host;
    g_autofree char *key = get_s3_key(request);
    g_auto(S3Config) config = {};
    if (!is_s3_identifier(bucket) || exchange->endpoint->origin->user || !key)
        return fail_with_code(&exchange->error, EINVAL, "an S3 URL is s3://BUCKET/KEY");
    if (!s3_config_load(&config, &exchange->error))
        return false;
    if (!connection->s3_region)
        connection->s3_region = g_strdup(config.region);
    g_free(config.region);
    config.region = g_strdup(connection->s3_region);
    g_autofree char *url =
        request->kind == TRANSFER_LISTING
            ? s3_format_listing_url(&config, bucket, key, request->range, request->page_token)
            : s3_format_object_url(&config, bucket, key);
    curl.setopt(connection->handle, CURLOPT_URL, url);
    *headers = set_signature_options(connection->handle, &config);
    return true;
}

bool s3_update_region(const Exchange *exchange)
{
    RemoteConnection *connection = exchange->connection;
    g_autofree char *region = exchange->s3_region
                                  ? g_strdup(exchange->s3_region)
                                  : get_s3_error_field(exchange->text->str, "Region");
    if (!is_s3_identifier(region) || g_strcmp0(region, connection->s3_region) == 0)
        return false;
    g_free(connection->s3_region);
    connection->s3_region = g_steal_pointer(&region);
    return true;
}

void s3_refine_error(Exchange *exchange)
{
    static const char *const login_errors[] = {"InvalidAccessKeyId", "SignatureDoesNotMatch",
                                               "ExpiredToken", "InvalidToken", nullptr};
    g_autofree char *name = get_s3_error_field(exchange->text->str, "Code");
    if (!is_s3_identifier(name))
        return;
    g_autoptr(GError) error = g_steal_pointer(&exchange->error);
    if (error->code == EACCES || g_strv_contains(login_errors, name))
        fail_with_code(&exchange->error, EACCES,
                       "the login was refused (%s); check the AWS credentials", name);
    else
        fail_with_code(&exchange->error, error->code, "%s: %s%s", error->message, name,
                       g_str_equal(name, "AccessDenied") ? "; check the AWS credentials" : "");
}
