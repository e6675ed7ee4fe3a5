#include "cache/remote/url.h"

#include <string.h>

const char *const scheme_names[] = {
    [SCHEME_FTP] = "ftp",   [SCHEME_FTPS] = "ftps",   [SCHEME_SFTP] = "sftp",
    [SCHEME_HTTP] = "http", [SCHEME_HTTPS] = "https", [SCHEME_S3] = "s3",
};

bool scheme_is_web(UrlScheme scheme)
{
    return scheme == SCHEME_HTTP || scheme == SCHEME_HTTPS;
}

bool scheme_is_http(UrlScheme scheme)
{
    return scheme_is_web(scheme) || scheme == SCHEME_S3;
}

UrlScheme url_get_scheme(const char *url)
{
    const char *name = g_uri_peek_scheme(url);
    UrlScheme scheme = 0;
    while (scheme < SCHEME_S3 && g_strcmp0(name, scheme_names[scheme]) != 0)
        scheme++;
    return scheme;
}

static const char *find_authority(const char *url)
{
    return strstr(url, "://") + strlen("://");
}

size_t url_get_origin_length(const char *url)
{
    const char *authority = find_authority(url);
    return authority - url + strcspn(authority, "/?");
}

UrlOrigin url_parse_origin(const char *url)
{
    const char *authority = find_authority(url);
    const char *end = url + url_get_origin_length(url);
    /* The last "@", since a user name may be an email address. */
    const char *at = memrchr(authority, '@', end - authority);
    const char *host = at ? at + 1 : authority;
    return (UrlOrigin){
        .scheme = url_get_scheme(url),
        .user = at ? g_uri_unescape_segment(authority, at, nullptr) : nullptr,
        .host = g_strndup(host, end - host),
    };
}

char *url_encode_path(const char *url, size_t literal_length)
{
    const char *reserved = scheme_is_web(url_get_scheme(url)) ? "/?&=+,;:@!$'()*[]" : "/";
    GString *encoded_path = g_string_new(nullptr);
    for (const char *c = url + url_get_origin_length(url); c < url + literal_length; c++) {
        const bool is_escape = *c == '%' && g_ascii_isxdigit(c[1]) && g_ascii_isxdigit(c[2]);
        g_string_append_uri_escaped(encoded_path, (char[]){*c, '\0'}, is_escape ? "%" : reserved,
                                    false);
    }
    g_string_append_uri_escaped(encoded_path, url + literal_length, "/", false);
    return g_string_free(encoded_path, false);
}
