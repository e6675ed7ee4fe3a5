/* Splits the URLs written in rules, and encodes them for requests. */
#pragma once

#include <glib.h>

typedef enum {
    SCHEME_FTP,
    SCHEME_FTPS,
    SCHEME_SFTP,
    SCHEME_HTTP,
    SCHEME_HTTPS,
    SCHEME_S3
} UrlScheme;

/* The part of a URL before its path. */
typedef struct {
    UrlScheme scheme;
    char *user; /* nullptr if absent */
    char *host; /* with its port; for S3, the bucket */
} UrlOrigin;

size_t url_get_origin_length(const char *url);

/* `url` must have a supported scheme. */
UrlScheme url_get_scheme(const char *url);

/* The caller frees `user` and `host`. */
UrlOrigin url_parse_origin(const char *url);

extern const char *const scheme_names[]; /* by UrlScheme */

/* The first is true for http and https. The second is also true for s3, which uses them. */
bool scheme_is_web(UrlScheme scheme);
bool scheme_is_http(UrlScheme scheme);

/* Returns the percent-encoded path of `url`. Its first `literal_length` bytes come from a rule, and
 * keep their escapes and query. The rest are names from a server, and are fully escaped. */
char *url_encode_path(const char *url, size_t literal_length);
