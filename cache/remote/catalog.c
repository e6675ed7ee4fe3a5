#include "cache/remote/private.h"

bool is_listing_racy(const RemoteMetadata *listed, Time first_list_time, Time check_time)
{
    return !listed->etag && metadata_is_recent(listed, first_list_time) &&
           check_time < first_list_time + listed->precision;
}

static bool has_new_listing_entry(const RemoteFile *file, const RemoteMetadata *listed)
{
    return metadata_differs(&file->listed, listed) || !listed->precision != !file->listed.precision;
}

ListingEntry get_listing_entry(const RemoteFile *file)
{
    return (ListingEntry){LISTED_FILE, file->listed, file->listed_range};
}

bool entry_allows_size(const ListingEntry *entry, int64_t size)
{
    return size == SIZE_UNKNOWN ||
           (entry->metadata.size == SIZE_UNKNOWN ? size_range_contains(entry->size_range, size)
                                                 : entry->metadata.size == size);
}

static bool has_unconfirmed_download(const RemoteFile *file, const ListingEntry *entry)
{
    const bool has_size = entry->metadata.size != SIZE_UNKNOWN || entry->size_range.max != 0;
    return file->download_time && !(has_size && entry_allows_size(entry, file->downloaded.size));
}

RevalidationNeed get_revalidation_need(const RemoteFile *file, const ListingEntry *entry, Time now)
{
    const RemoteMetadata *listed = &entry->metadata;
    if (!file)
        return !listed->precision || metadata_is_recent(listed, now) ? REVALIDATE_NOW
                                                                     : REVALIDATE_NEVER;
    const bool is_unconfirmed = has_unconfirmed_download(file, entry);
    if (file->unlisted_time || has_new_listing_entry(file, listed) ||
        (file->listed_range.max != 0 && file->listed_range.max != entry->size_range.max) ||
        (is_unconfirmed && file->request_time < file->download_time))
        return REVALIDATE_NOW;
    if (!listed->precision)
        return metadata_is_recent(&file->exact, now) ? REVALIDATE_NOW : REVALIDATE_SAMPLED;
    if (is_listing_racy(&file->listed, file->first_list_time, file->request_time))
        return REVALIDATE_NOW;
    return is_unconfirmed ? REVALIDATE_SAMPLED : REVALIDATE_NEVER;
}

/* Returns the exact size, or else the listed size, or else SIZE_UNKNOWN. */
static int64_t remote_file_get_size(const RemoteFile *file)
{
    return file->request_time && file->exact.size != SIZE_UNKNOWN ? file->exact.size
                                                                  : file->listed.size;
}

ExpectedContent get_expected_content(const char *url, const RemoteFile *file)
{
    const bool is_web = scheme_is_web(url_get_scheme(url));
    return (ExpectedContent){
        .size = remote_file_get_size(file),
        .listed_size = is_web ? file->listed.size : SIZE_UNKNOWN,
        .listed_range = is_web ? file->listed_range : (SizeRange){},
        .may_be_page = file->literal_length == strlen(url) && file->content_class != CONTENT_DATA,
        .was_static = is_web && file->was_static,
        .previous_size = file->downloaded.size,
    };
}

/* A web server may answer for any name with a notice, or with an empty reply. */
static bool is_credible(const char *url, const RemoteFile *file, const RemoteMetadata *exact)
{
    const ListingEntry entry = get_listing_entry(file);
    const bool had_validator = metadata_has_validator(&file->exact) ||
                               (file->download_time && metadata_has_validator(&file->downloaded));
    return !scheme_is_web(url_get_scheme(url)) ||
           (entry_allows_size(&entry, exact->size) &&
            (exact->size != 0 || metadata_has_validator(exact) || !had_validator));
}

/* Exact metadata takes precedence: a listing also changes when the server's time zone does. */
static bool has_changed(const RemoteFile *previous, const RemoteFile *file)
{
    if (previous->request_time && previous->exact.precision && file->exact.precision)
        return metadata_differs(&previous->exact, &file->exact);
    const RemoteMetadata old_size = {.size = remote_file_get_size(previous)};
    return metadata_differs(&previous->listed, &file->listed) ||
           metadata_differs(&previous->exact, &file->exact) ||
           metadata_differs(&old_size, &file->exact);
}

bool catalog_update(const RemoteCatalog *catalog, const char *url, size_t literal_length,
                    const ListingEntry *entry, const RemoteMetadata *exact, Time now)
{
    RemoteFile previous = FILE_UNKNOWN;
    const bool exists = record_table_get(&catalog->files, url, &previous);
    RemoteFile file = previous;
    file.literal_length = literal_length;
    const bool is_new_entry = entry && has_new_listing_entry(&previous, &entry->metadata);
    if (entry) {
        file.first_list_time = is_new_entry ? now : file.first_list_time;
        file.listed = entry->metadata;
        file.listed_range = entry->size_range;
        file.unlisted_time = 0;
    }
    const bool is_accepted = exact && is_credible(url, &file, exact);
    if (is_accepted) {
        file.exact = *exact;
        file.request_time = now;
    } else if (exact && is_new_entry) {
        file.exact = METADATA_UNKNOWN;
        file.request_time = 0;
    }
    const bool changed =
        !exists || has_changed(&previous, &file) ||
        (is_accepted && file.download_time && metadata_differs(&file.downloaded, exact));
    if (changed) {
        const RemoteMetadata stamp_inputs[] = {file.listed, file.exact, {.etag = previous.stamp}};
        file.stamp = MAX(digest_bytes(stamp_inputs, sizeof stamp_inputs).low, STAMP_NONE + 1);
        file.download_time = 0;
    }
    record_table_put(&catalog->files, url, &file);
    if (changed)
        catalog->changed(url, catalog->data);
    return !exact || is_accepted;
}

void catalog_record_download(const RemoteCatalog *catalog, const char *url,
                             const TransferResult *result)
{
    RemoteFile file;
    if (!record_table_get(&catalog->files, url, &file))
        return;
    file.downloaded = result->metadata;
    file.download_time = loop_get_time(catalog->loop);
    file.content_class = result->is_html ? CONTENT_HTML : CONTENT_DATA;
    file.was_static = result->is_static;
    record_table_put(&catalog->files, url, &file);
}

void catalog_mark_unlisted(const RemoteCatalog *catalog, const char *url, Time now)
{
    RemoteFile file;
    if (!record_table_get(&catalog->files, url, &file))
        return;
    file.unlisted_time = now;
    record_table_put(&catalog->files, url, &file);
}

void catalog_remove(const RemoteCatalog *catalog, const char *url)
{
    RemoteFile file;
    if (!record_table_get(&catalog->files, url, &file))
        return;
    record_table_put(&catalog->files, url, nullptr);
    catalog->changed(url, catalog->data);
}
