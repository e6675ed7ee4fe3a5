/* Finds the endpoint and credentials for S3 in the environment and ~/.aws, and formats request
 * URLs. Thread-safe. */
#pragma once

#include "cache/base/error.h"

typedef struct {
    char *endpoint; /* without a trailing slash; nullptr for Amazon's */
    char *region;
    char *access_key, *secret_key; /* nullptr for anonymous access */
    char *session_token;           /* may be nullptr */
} S3Config;

/* Reads the files on every call, so that renewed credentials take effect. */
bool s3_config_load(S3Config *config, GError **error);
void s3_config_clear(S3Config *config);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(S3Config, s3_config_clear)

/* Returns whether `text`, which may be nullptr, is safe in a host name and in a message. */
bool is_s3_identifier(const char *text);

/* The keys of one directory whose names start with `prefix` and sort after `start_after`. */
typedef struct {
    char *prefix;
    char *start_after; /* may be nullptr */
} NameRange;

/* These return the canonical form of SigV4, because libcurl 7.88 signs a URL as it is given.
 * `key` and `directory` are not encoded, and have no leading slash. `token` may be nullptr. */
char *s3_format_object_url(const S3Config *config, const char *bucket, const char *key);
char *s3_format_listing_url(const S3Config *config, const char *bucket, const char *directory,
                            const NameRange *range, const char *token);
