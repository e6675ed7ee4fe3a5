/* Tracks which files exist on remote servers, and downloads them on demand. The catalog of files is
 * persistent, and an unreachable server leaves it unchanged. For the loop thread only. A file's
 * path is its URL as written in the rule: names from the server are not percent-encoded, and it may
 * contain a user name but never a password. */
#pragma once

#include "cache/store/index.h"
#include "rules/model/ruleset.h"

typedef struct RemoteClient RemoteClient;

/* `url` was added, has a new stamp, or was removed. The changes found by one poll are reported
 * together when it ends, so that they cause one run of each rule. */
typedef void RemoteChangeCallback(const char *url, void *data);

/* Starts no thread and loads no library until some rule has a URL as a parent. */
RemoteClient *remote_new(Loop *loop, Store *store, RemoteChangeCallback *changed, void *data);

/* Completes pending requests with ECANCELED. Call it before closing the store. */
void remote_free(RemoteClient *remote);

/* Replaces the polled URL patterns with those of `rules`. With `keep_polling`, polls at each rule's
 * interval. Also polls immediately if remote_poll has been called before. */
void remote_set_rules(RemoteClient *remote, RuleSet *rules, bool keep_polling);

/* `error` is borrowed, and nullptr on success. */
typedef void RemotePollCallback(const GError *error, void *data);

/* Polls every pattern now. May call `done` before it returns. EACCES means that a server refused
 * the first login; any other error, that a server could not be listed. */
void remote_poll(RemoteClient *remote, RemotePollCallback *done, void *data);

/* Returns a hash of the size, time and ETag of `url`, or STAMP_NONE if it is not in the catalog. */
Stamp remote_get_stamp(RemoteClient *remote, const char *url);
void remote_for_each_url(RemoteClient *remote, const char *prefix, PathVisitor *visit, void *data);

/* Exactly one of `blob` and `error` is set. Never called before remote_download returns. `blob`
 * corresponds to the file's current stamp: a download that finds the file replaced or removed
 * (ENOENT) calls RemoteChangeCallback first. EAGAIN means that the server is busy. */
typedef void RemoteDownloadCallback(const Blob *blob, const GError *error, void *data);
void remote_download(RemoteClient *remote, const char *url, RemoteDownloadCallback *done,
                     void *data);

/* Stops comparing replies for `url` with the kind of its previous download. Does nothing if `url`
 * is not in the catalog. */
void remote_forget_download(RemoteClient *remote, const char *url);

/* Returns the error code of the latest poll for `pattern`, or 0. EBUSY means retry-later. */
int remote_get_listing_error_code(const RemoteClient *remote, const Pattern *pattern);

/* Returns when the server of `url`, which is busy, may be contacted again; or 0 if it may now. */
Time remote_get_pause_end(const RemoteClient *remote, const char *url);

/* Returns the error message of the latest download of `url`, or nullptr. */
const char *remote_get_download_error(const RemoteClient *remote, const char *url);

/* Appends an allocated message to `lines` for each failing or disabled server. */
void remote_append_errors(const RemoteClient *remote, GPtrArray *lines);
