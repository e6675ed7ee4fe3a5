/* The catalog of remote files, and the polls and downloads that update it. For the loop thread.
 *
 * A listing is cheap but imprecise: it gives a time to the minute, to the day or not at all. A
 * file's exact metadata is therefore requested whenever its listing entry could hide a change. */
#pragma once

#include "cache/remote/remote.h"
#include "cache/remote/transport_private.h"

constexpr int RECENT_DAYS = 3;

/* Every old directory is listed completely within this many polls. */
constexpr int POLLS_PER_CYCLE = 50;

/* Fixed-size records in the index, keyed by URL. Directory URLs have no trailing slash. Fields that
 * were appended to a record's type since it was written read as zero. */
typedef struct {
    Store *store;
    const char *topic;
    size_t record_size;
} RecordTable;

bool record_table_get(const RecordTable *table, const char *url, void *record);

/* A nullptr `record` removes the entry. */
void record_table_put(const RecordTable *table, const char *url, const void *record);

/* Returns URL -> record copy for the URLs that start with `prefix`. Without `recursive`, omits
 * those with a slash after `prefix`. */
GHashTable *record_table_select(const RecordTable *table, const char *prefix, bool recursive);

typedef enum : uint64_t {
    CONTENT_UNKNOWN,
    CONTENT_DATA,
    CONTENT_HTML
} ContentClass;

typedef struct {
    Stamp stamp;
    uint64_t literal_length; /* see url_encode_path */
    RemoteMetadata listed;
    Time first_list_time; /* when `listed` was first seen */
    RemoteMetadata exact;
    Time request_time;  /* when `exact` was requested; 0 if never */
    Time unlisted_time; /* when it last existed while missing from its listing, or 0 */
    SizeRange listed_range;
    RemoteMetadata downloaded;
    Time download_time;         /* of `downloaded`; 0 if there was none with this stamp */
    ContentClass content_class; /* of the latest download with any stamp */
    uint64_t was_static;        /* TransferResult.is_static of that download; 0 after `forget` */
} RemoteFile;

typedef struct {
    Loop *loop;
    RecordTable files; /* RemoteFile */
    RemoteChangeCallback *changed;
    void *data;
} RemoteCatalog;

typedef enum {
    REVALIDATE_NEVER,
    REVALIDATE_SAMPLED, /* its listing entry proves too little: request metadata occasionally */
    REVALIDATE_NOW
} RevalidationNeed;

/* `file` is nullptr for a URL that is not in the catalog. */
RevalidationNeed get_revalidation_need(const RemoteFile *file, const ListingEntry *entry, Time now);

/* Returns whether `check_time` is so close to `first_list_time` that a later change could leave
 * `listed` unchanged. Both are local times, because the server's clock may be wrong. */
bool is_listing_racy(const RemoteMetadata *listed, Time first_list_time, Time check_time);

/* `entry` and `exact` may each be nullptr. `now` must precede the request for `exact`. Returns
 * false if `exact` was ignored, because it seems to describe an error page. */
bool catalog_update(const RemoteCatalog *catalog, const char *url, size_t literal_length,
                    const ListingEntry *entry, const RemoteMetadata *exact, Time now);
void catalog_record_download(const RemoteCatalog *catalog, const char *url,
                             const TransferResult *result);
void catalog_mark_unlisted(const RemoteCatalog *catalog, const char *url, Time now);
void catalog_remove(const RemoteCatalog *catalog, const char *url);

constexpr RemoteFile FILE_UNKNOWN = {.listed.size = SIZE_UNKNOWN, .exact.size = SIZE_UNKNOWN};

ExpectedContent get_expected_content(const char *url, const RemoteFile *file);

/* Returns whether `entry` allows `size`, which may be SIZE_UNKNOWN. */
bool entry_allows_size(const ListingEntry *entry, int64_t size);
ListingEntry get_listing_entry(const RemoteFile *file);

/* Implements remote_download. Sets or removes the entry for `url` in `download_errors`. */
void download_file(const RemoteCatalog *catalog, RemoteServer *server, const char *url,
                   GHashTable *download_errors, RemoteDownloadCallback *done, void *data);

/* The URL patterns with one root directory, which are polled together, or one literal URL. */
typedef struct {
    Loop *loop;
    const RemoteCatalog *catalog;
    RemoteServer *server;
    RuleSet *rules; /* owns the elements of `patterns` */
    GPtrArray *patterns;
    char *root; /* a directory, or the file if `is_literal` */
    bool is_literal;
    uint64_t signature; /* hash of `patterns`; directories are listed again when it changes */
    Time interval, settle_time;
    bool is_obsolete; /* the rules have changed, so poll results are discarded */
} PollTarget;

/* Returns the allocated root URL of `pattern`, or nullptr if its host contains a variable. */
char *get_poll_root(const Pattern *pattern);

PollTarget *poll_target_new(const RemoteCatalog *catalog, RemoteServer *server, RuleSet *rules,
                            const char *root, bool is_literal);
void poll_target_add_pattern(PollTarget *target, const Rule *rule, const Pattern *pattern);
void poll_target_free(PollTarget *target);
bool target_matches_file(const PollTarget *target, const char *url);

/* On a match, sets `date` to the date fields in `url`. */
bool target_matches_directory(const PollTarget *target, const char *url, Date *date);

/* Returns a request for the listing or the metadata of `url`. */
TransferRequest poll_target_create_request(const PollTarget *target, TransferKind kind,
                                           const char *url);

typedef struct {
    RemoteListing *entries; /* includes every name in `ranges` that a pattern can match */
    const GArray *ranges;   /* NameRange; nullptr for the whole directory */
} DirectoryListing;

bool name_range_contains(const NameRange *range, const char *name);

/* `listing` is borrowed, and valid only without an `error` while the target is not obsolete. */
typedef void DirectoryCallback(const DirectoryListing *listing, const GError *error, void *data);

/* These never call `done` before they return. */
void list_directory(const PollTarget *target, const char *url, DirectoryCallback *done, void *data);
void list_s3_directory(const PollTarget *target, const char *url, DirectoryCallback *done,
                       void *data);

/* `is_complete` is false if the next poll must repeat the reconciliation. */
typedef void ReconcileCallback(const GError *error, bool is_complete, void *data);

/* These update the catalog from one listing or one file. They may call `done` before returning. */
void reconcile_listing(PollTarget *target, const char *directory, const DirectoryListing *listing,
                       ReconcileCallback *done, void *data);
void reconcile_file(PollTarget *target, const char *url, ReconcileCallback *done, void *data);

/* Returns whether `error` proves that an unlisted file or directory was removed. A listing alone
 * does not: it may be truncated, or be a maintenance page. */
bool confirms_removal(const GError *error);

/* Polls `target` once. Lists the root, then each directory that is new, undated, recent, the
 * latest, changed or unfinished, then a few of the least recently visited, so that every change is
 * eventually found. Calls `done` with the first error, never before it returns.
 * `target` must stay valid until then. */
void crawl_target(PollTarget *target, RemotePollCallback *done, void *data);
