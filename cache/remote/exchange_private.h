/* One request to a server and its reply, from which transfers are composed. Blocks. */
#pragma once

#include "cache/remote/transport_private.h"

typedef enum {
    BODY_NONE,   /* HEAD, or SIZE and MDTM */
    BODY_PREFIX, /* stop after CONTENT_PREFIX_SIZE bytes */
    BODY_TEXT,
    BODY_FILE
} BodyMode;

typedef struct {
    RemoteConnection *connection;
    const Endpoint *endpoint;
    const TransferRequest *request;
    const char *encoded_path; /* overrides that of `request`, unless nullptr */
    const char *ftp_command;  /* replaces LIST, unless nullptr */
    BodyMode mode;
    int fd; /* for BODY_FILE */

    /* The reply. */
    GString *text; /* the body for BODY_TEXT, and otherwise its prefix */
    int64_t size;  /* of the received body */
    uint64_t etag;
    char *s3_region;     /* of the bucket, if the server names it */
    bool is_truncated;   /* the FTP server says that the listing is incomplete */
    bool is_server_full; /* the FTP server says that it has too many clients */
    GError *error;
} Exchange;

/* Replaces the reply. On failure sets `exchange->error`, as connection_set_error does. */
bool exchange_perform(Exchange *exchange);
void exchange_clear(Exchange *exchange);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Exchange, exchange_clear)

/* These describe the last reply, after redirects. */
long exchange_get_status(const Exchange *exchange);
const char *exchange_get_string(const Exchange *exchange, CURLINFO info);
bool exchange_used_http(const Exchange *exchange);

/* Returns the decoded path of `request` without its leading slash, or nullptr if it has a NUL. */
char *get_s3_key(const TransferRequest *request);

/* Sets the URL and the signature options. The caller frees `headers` after the transfer. */
bool s3_prepare_request(Exchange *exchange, struct curl_slist **headers);

/* Returns whether the reply named another region, in which the request should be repeated. */
bool s3_update_region(const Exchange *exchange);

/* Adds the error code in the reply to `exchange->error`. */
void s3_refine_error(Exchange *exchange);
