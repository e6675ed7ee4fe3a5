#include "cache/remote/s3.h"

#include <errno.h>
#include <string.h>

static constexpr size_t MAX_IDENTIFIER_LENGTH = 255;

/* Returns nullptr for an empty variable too. */
static const char *get_variable(const char *name)
{
    const char *value = g_getenv(name);
    return value && *value ? value : nullptr;
}

/* Adds the keys of `section` to `settings`. Returns whether the section exists. GKeyFile rejects
 * the comments and nested values that these files may have. */
static bool read_section(const char *path_variable, const char *default_name, const char *section,
                         GHashTable *settings)
{
    g_autofree char *path = get_variable(path_variable)
                                ? g_strdup(get_variable(path_variable))
                                : g_build_filename(g_get_home_dir(), ".aws", default_name, nullptr);
    g_autofree char *text = nullptr;
    if (!g_file_get_contents(path, &text, nullptr, nullptr))
        return false;
    g_autofree char *header = g_strdup_printf("[%s]", section);
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    bool is_inside = false, exists = false;
    for (char **line = lines; *line; line++) {
        char *equals = strchr(g_strstrip(*line), '=');
        if (**line == '[') {
            is_inside = g_str_has_prefix(*line, header);
            exists |= is_inside;
        } else if (is_inside && equals && equals[1]) {
            g_hash_table_insert(settings, g_strchomp(g_strndup(*line, equals - *line)),
                                g_strchug(g_strdup(equals + 1)));
        }
    }
    return exists;
}

static char *get_setting(const char *variable, const char *fallback_variable, GHashTable *settings,
                         const char *key)
{
    const char *value = get_variable(get_variable(variable) ? variable : fallback_variable);
    return g_strdup(value ? value : g_hash_table_lookup(settings, key));
}

static bool load_credentials(S3Config *config, GHashTable *settings, GError **error)
{
    if (get_variable("AWS_ACCESS_KEY_ID") || get_variable("AWS_SECRET_ACCESS_KEY")) {
        config->access_key = g_strdup(get_variable("AWS_ACCESS_KEY_ID"));
        config->secret_key = g_strdup(get_variable("AWS_SECRET_ACCESS_KEY"));
        config->session_token = g_strdup(get_variable("AWS_SESSION_TOKEN"));
    } else {
        config->access_key = g_strdup(g_hash_table_lookup(settings, "aws_access_key_id"));
        config->secret_key = g_strdup(g_hash_table_lookup(settings, "aws_secret_access_key"));
        config->session_token = g_strdup(g_hash_table_lookup(settings, "aws_session_token"));
    }
    if (config->session_token && strpbrk(config->session_token, "\r\n"))
        return fail_with_code(error, EINVAL, "AWS_SESSION_TOKEN contains a line break");
    return !config->access_key == !config->secret_key ||
           fail_with_code(error, EINVAL, "the AWS credentials lack %s",
                          config->access_key ? "AWS_SECRET_ACCESS_KEY" : "AWS_ACCESS_KEY_ID");
}

static bool normalize_endpoint(char *endpoint, GError **error)
{
    g_autoptr(GUri) uri = g_uri_parse(endpoint, G_URI_FLAGS_ENCODED, nullptr);
    if (!uri || !g_uri_get_host(uri) || !*g_uri_get_host(uri) || g_uri_get_userinfo(uri) ||
        strpbrk(endpoint, "?#") ||
        !g_strv_contains((const char *[]){"http", "https", nullptr}, g_uri_get_scheme(uri)))
        return fail_with_code(error, EINVAL,
                              "AWS_ENDPOINT_URL must be an http or https URL, without a login or "
                              "a query");
    while (g_str_has_suffix(endpoint, "/"))
        endpoint[strlen(endpoint) - 1] = '\0';
    return true;
}

bool s3_config_load(S3Config *config, GError **error)
{
    const char *profile = get_variable("AWS_PROFILE") ? get_variable("AWS_PROFILE") : "default";
    const bool is_default = g_str_equal(profile, "default");
    g_autofree char *section = g_strconcat(is_default ? "" : "profile ", profile, nullptr);
    g_autoptr(GHashTable) settings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    bool has_profile = read_section("AWS_CONFIG_FILE", "config", section, settings);
    has_profile |= read_section("AWS_SHARED_CREDENTIALS_FILE", "credentials", profile, settings);
    *config = (S3Config){
        .endpoint =
            get_setting("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", settings, "endpoint_url"),
        .region = get_setting("AWS_REGION", "AWS_DEFAULT_REGION", settings, "region"),
    };
    if (!config->region)
        config->region = g_strdup("us-east-1");
    if (!has_profile && !is_default)
        return fail_with_code(error, EINVAL,
                              "AWS_PROFILE is %s, which is in neither ~/.aws/credentials nor "
                              "~/.aws/config",
                              profile);
    if (!is_s3_identifier(config->region))
        return fail_with_code(error, EINVAL, "\"%s\" is not an AWS region", config->region);
    return (!config->endpoint || normalize_endpoint(config->endpoint, error)) &&
           load_credentials(config, settings, error);
}

void s3_config_clear(S3Config *config)
{
    g_free(config->endpoint);
    g_free(config->region);
    g_free(config->access_key);
    g_free(config->secret_key);
    g_free(config->session_token);
}

bool is_s3_identifier(const char *text)
{
    return text && *text && strlen(text) <= MAX_IDENTIFIER_LENGTH &&
           !text[strspn(text, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-._")];
}

/* Amazon's certificates do not cover a bucket name with a dot, so that goes in the path. */
static GString *format_bucket_url(const S3Config *config, const char *bucket)
{
    GString *url = g_string_new(nullptr);
    const char *suffix = g_str_has_prefix(config->region, "cn-") ? ".cn" : "";
    if (config->endpoint)
        g_string_printf(url, "%s/%s/", config->endpoint, bucket);
    else if (strpbrk(bucket, "._" G_CSET_A_2_Z))
        g_string_printf(url, "https://s3.%s.amazonaws.com%s/%s/", config->region, suffix, bucket);
    else
        g_string_printf(url, "https://%s.s3.%s.amazonaws.com%s/", bucket, config->region, suffix);
    return url;
}

char *s3_format_object_url(const S3Config *config, const char *bucket, const char *key)
{
    return g_string_free(
        g_string_append_uri_escaped(format_bucket_url(config, bucket), key, "/", false), false);
}

static void append_parameter(GString *url, const char *name, const char *head, const char *tail)
{
    g_string_append_printf(url, "%s%s=", g_str_has_suffix(url->str, "?") ? "" : "&", name);
    g_string_append_uri_escaped(url, head, nullptr, false);
    g_string_append_uri_escaped(url, tail, nullptr, false);
}

char *s3_format_listing_url(const S3Config *config, const char *bucket, const char *directory,
                            const NameRange *range, const char *token)
{
    GString *url = g_string_append_c(format_bucket_url(config, bucket), '?');
    /* Sorted by name. */
    if (token)
        append_parameter(url, "continuation-token", token, "");
    append_parameter(url, "delimiter", "/", "");
    append_parameter(url, "encoding-type", "url", "");
    append_parameter(url, "list-type", "2", "");
    append_parameter(url, "prefix", directory, range->prefix);
    if (range->start_after && !token)
        append_parameter(url, "start-after", directory, range->start_after);
    return g_string_free(url, false);
}
