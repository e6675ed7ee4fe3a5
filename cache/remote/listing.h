/* Parses remote directory listings. Thread-safe. */
#pragma once

#include "cache/base/error.h"
#include "cache/loop/loop.h"

constexpr Time MINUTE_SPAN = 60 * SECOND;
constexpr Time DAY_SPAN = MINUTE_SPAN * 60 * 24;
constexpr int64_t SIZE_UNKNOWN = -1;

/* The metadata of a remote file, from a listing or a metadata request. Stored in the index. */
typedef struct {
    int64_t size;
    Time time;      /* in a listing, the server's local time read as UTC */
    Time precision; /* of `time`: a second, a minute or a day; 0 if `time` is unknown */
    uint64_t etag;  /* hashed; 0 if there is none */
} RemoteMetadata;

constexpr RemoteMetadata METADATA_UNKNOWN = {.size = SIZE_UNKNOWN};

/* Compares the fields known in both, and times at the coarser precision: `ls -l` drops the hour
 * from a date after six months, which is not a change. */
static inline bool metadata_differs(const RemoteMetadata *left, const RemoteMetadata *right)
{
    const Time unit = MAX(left->precision, right->precision);
    return (left->size != SIZE_UNKNOWN && right->size != SIZE_UNKNOWN &&
            left->size != right->size) ||
           (left->precision && right->precision && left->time / unit != right->time / unit) ||
           (left->etag && right->etag && left->etag != right->etag);
}

static inline bool metadata_has_validator(const RemoteMetadata *metadata)
{
    return metadata->precision || metadata->etag;
}

/* The sizes that a rounded one, such as 23K, may stand for. `max` is 0 if there is none. */
typedef struct {
    int64_t min, max;
} SizeRange;

static inline bool size_range_contains(SizeRange range, int64_t size)
{
    return range.max == 0 || (range.min <= size && size <= range.max);
}

/* Returns whether the time in `metadata` could be `now` in some time zone. */
static inline bool metadata_is_recent(const RemoteMetadata *metadata, Time now)
{
    return metadata->precision && metadata->time + metadata->precision > now - DAY_SPAN;
}

typedef enum {
    LISTED_NONE = 0,
    LISTED_FILE = 1 << 0,
    LISTED_DIRECTORY = 1 << 1,
    LISTED_EITHER = LISTED_FILE | LISTED_DIRECTORY /* a link */
} ListingEntryKind;

typedef struct {
    ListingEntryKind kind;
    RemoteMetadata metadata;
    SizeRange size_range;
} ListingEntry;

/* Name -> ListingEntry. A name is one path component, without control characters. */
typedef GHashTable RemoteListing;

RemoteListing *listing_new(void);

/* Ignores a `name` that is not one path component. A file and a directory of the same name, which
 * S3 allows, become one entry of both kinds. */
void listing_merge_entry(RemoteListing *listing, const char *name, ListingEntry entry);

/* Parses an FTP or SFTP listing in `ls -l` or DOS format. Omitted years are inferred from `now`. */
RemoteListing *listing_parse_text(const char *text, Time now, GError **error);

/* Parses the links of an index page to direct children of the percent-encoded `page_url`. A page
 * without any is an error, unless it is recognizably the index of an empty directory. */
RemoteListing *listing_parse_html(const char *html, const char *page_url, GError **error);

/* `directory` is the decoded path after /fileServer/: empty, or with a trailing slash. */
RemoteListing *listing_parse_thredds(const char *xml, const char *directory, GError **error);

/* Parses one page of ListObjectsV2 for the key prefix `directory`. Sets the allocated `next_token`
 * if another page follows. */
RemoteListing *listing_parse_s3(const char *xml, const char *directory, char **next_token,
                                GError **error);

/* Returns the allocated text of the element `name` in an S3 error, or nullptr. */
char *get_s3_error_field(const char *xml, const char *name);

/* Gives the same hash for an ETag in a listing and in a header. */
uint64_t hash_s3_etag(const char *text, size_t length);
