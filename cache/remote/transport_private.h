/* The transfer stack, from the bottom up: libcurl, credentials, connections, transfers, the
 * connection pool and the per-server queue. Transfers block, so they run on worker threads: even
 * libcurl's multi interface blocks at the end of an FTP or SFTP transfer, and on QUIT. */
#pragma once

#include "cache/base/collections.h"
#include "cache/base/mutex.h"
#include "cache/remote/listing.h"
#include "cache/remote/s3.h"
#include "cache/remote/url.h"
#include "cache/store/blob.h"

/* The replacements for the protocol masks are too new for Ubuntu 22.04. */
#define CURL_DISABLE_DEPRECATION
#include <curl/curl.h>
#include <errno.h>
#include <stdatomic.h>
#include <string.h>

/* libcurl depends on about thirty libraries, so it is loaded on first use. */
typedef struct {
    typeof(&curl_easy_init) init;
    typeof(&curl_easy_setopt) setopt;
    typeof(&curl_easy_getinfo) getinfo;
    typeof(&curl_easy_strerror) strerror;
    typeof(&curl_easy_cleanup) cleanup;
    typeof(&curl_multi_init) multi_init;
    typeof(&curl_multi_add_handle) multi_add_handle;
    typeof(&curl_multi_perform) multi_perform;
    typeof(&curl_multi_poll) multi_poll;
    typeof(&curl_multi_info_read) multi_info_read;
    typeof(&curl_multi_remove_handle) multi_remove_handle;
    typeof(&curl_multi_cleanup) multi_cleanup;
    typeof(&curl_slist_append) slist_append;
    typeof(&curl_slist_free_all) slist_free_all;
} Libcurl;

extern Libcurl curl;

/* Initializes `curl`. Thread-safe. Fails with ELIBACC if libcurl is not installed. */
bool libcurl_load(GError **error);

/* Supplements what libcurl finds in .netrc and the SSH agent. Any field may be nullptr. */
typedef struct {
    char *user;
    char *key_path; /* of an SSH private key */
    char *password; /* or the passphrase of `key_path` */
} Credentials;

/* Returns at least one Credentials, in the order to try them. */
GPtrArray *list_credentials(const UrlOrigin *origin);

/* Reads the password of `origin->user` from the terminal, and appends it to `candidates`. Blocks.
 * Returns false if there is no user, no terminal or no input. */
bool prompt_for_credentials(GPtrArray *candidates, const UrlOrigin *origin);

/* Returns the allocated path of ~/.ssh/`name`. */
char *get_ssh_path(const char *name);

typedef struct {
    const UrlOrigin *origin;
    const Credentials *credentials;
    bool explicit_tls; /* FTPS by AUTH TLS on the FTP port, instead of implicit TLS */
} Endpoint;

/* One libcurl handle, whose connection stays open between transfers. */
typedef struct {
    CURL *handle;
    CURLM *multi; /* holds the open connection */
    atomic_bool is_aborted;
    atomic_bool has_progress; /* set when data arrives, and cleared by the pool's timer */
    pthread_mutex_t lock;     /* guards `sockets` */
    GHashTable *sockets;
    char *s3_region; /* as configured, until the server names another */
} RemoteConnection;

RemoteConnection *connection_new(void);
void connection_free(RemoteConnection *connection);

/* Disconnects, which blocks. Only connection_free may follow. */
void connection_close(RemoteConnection *connection);

/* Returns the handle, set up for `encoded_path` except on S3. The origin must be the same in every
 * call. */
CURL *connection_prepare(RemoteConnection *connection, const Endpoint *endpoint,
                         const char *encoded_path, GError **error);
CURLcode connection_perform(RemoteConnection *connection);
long connection_get_info(const RemoteConnection *connection, CURLINFO info);

/* Sets `error` for a transfer that ended with `code`, and returns false. Never quotes the server
 * or libcurl's detailed message, either of which may contain a password. The error codes are:
 *   ENOENT, EPERM   the file or directory is missing, or forbidden
 *   EAGAIN          the transfer failed, and a retry may succeed
 *   EBUSY           the server is overloaded, and asks for a pause
 *   EACCES          the login was refused
 *   EHOSTUNREACH    connecting failed
 *   ETIMEDOUT       the server did not reply
 *   EKEYREJECTED    the certificate or host key is not trusted
 *   EIO             anything else */
bool connection_set_error(RemoteConnection *connection, const Endpoint *endpoint, CURLcode code,
                          GError **error);

/* Thread-safe. An abort makes current and future blocking calls on `connection` return. */
void connection_abort(RemoteConnection *connection);

typedef enum {
    TRANSFER_LISTING,
    TRANSFER_METADATA,
    TRANSFER_CONTENT
} TransferKind;

/* What a reply about a file is checked against. */
typedef struct {
    int64_t size; /* may be SIZE_UNKNOWN */
    /* From an index page. Other protocols cannot substitute a page for a file. */
    int64_t listed_size;
    SizeRange listed_range;
    bool may_be_page;      /* HTML is acceptable if the name does not imply a type */
    bool was_static;       /* the previous download had TransferResult.is_static */
    int64_t previous_size; /* of that download */
} ExpectedContent;

typedef struct {
    TransferKind kind;
    char *encoded_path;
    Time now;     /* for TRANSFER_LISTING */
    Store *store; /* for TRANSFER_CONTENT */
    ExpectedContent expected;
    const NameRange *range; /* for TRANSFER_LISTING on S3; borrowed */
    const char *page_token; /* likewise; nullptr for the first page */
} TransferRequest;

/* Either `error` or the fields for the request's kind are set. */
typedef struct {
    /* From connection_set_error or the store; ESTALE for an unexpected size, EBADMSG for a notice.
     */
    GError *error;
    Time retry_after; /* with EBUSY; 0 if the server gave none */
    RemoteListing *listing;
    char *page_token;          /* for the next page of `listing`, or nullptr */
    char *gap_start, *gap_end; /* if `gap_end` is set, `listing` omits the names between these */
    RemoteMetadata metadata;   /* also of downloaded content */
    Blob blob;
    bool is_html;
    bool is_static; /* the content has a time or an ETag, and no redirect changed its name */
} TransferResult;

/* Makes one attempt at `request`. Blocks. */
TransferResult transfer_run(RemoteConnection *connection, const Endpoint *endpoint,
                            const TransferRequest *request);
void transfer_result_clear(TransferResult *result);

/* The connections to one server, with their threads and timeouts. It opens more than one only
 * after the first has worked. For the loop thread only. */
typedef struct ConnectionPool ConnectionPool;

/* The callee clears `result`. `over_limit` means that the server rejected this connection while
 * others are open: the pool has reduced its capacity, and the transfer should be restarted. */
typedef void PoolCallback(TransferResult *result, bool over_limit, void *data);

ConnectionPool *pool_new(Loop *loop);
bool pool_has_capacity(const ConnectionPool *pool);

/* Aborts the running transfers without calling their callbacks. */
void pool_free(ConnectionPool *pool);

/* `request` and the pointers in `endpoint` must stay valid until `done` or pool_free. */
void pool_start_transfer(ConnectionPool *pool, Endpoint endpoint, const TransferRequest *request,
                         PoolCallback *done, void *data);

/* Returns whether every other transfer from the same server would also fail with `error`. */
bool is_server_wide_error(const GError *error);

/* The request queue, retries and login state of one server. For the loop thread only. */
typedef struct RemoteServer RemoteServer;

/* A refused login is EACCES if no login has ever succeeded, and EKEYREVOKED otherwise. */
typedef void TransferCallback(const TransferResult *result, void *data);

/* `origin` is the part of a URL before its path. */
RemoteServer *server_new(Loop *loop, const char *origin);

/* Completes pending requests with ECANCELED. */
void server_free(RemoteServer *server);

/* Also resets the count of refused logins. */
void server_configure(RemoteServer *server, unsigned max_login_errors);

/* Until this is called, a refused first login prompts for a password. */
void server_disable_prompt(RemoteServer *server);

/* Takes ownership of `transfer.encoded_path`. Never calls `done` before it returns. */
void server_submit(RemoteServer *server, TransferRequest transfer, TransferCallback *done,
                   void *data);

/* Returns the message of the latest server-wide error, or nullptr after a success. */
const char *server_get_error(const RemoteServer *server);

/* Returns when the pause ends that the server's latest EBUSY began, or 0 if none is in effect. */
Time server_get_pause_end(const RemoteServer *server);
