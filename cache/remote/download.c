#include "cache/remote/private.h"

static constexpr int MAX_DOWNLOAD_ATTEMPTS = 3;

typedef struct {
    const RemoteCatalog *catalog;
    RemoteServer *server;
    char *url;
    GHashTable *download_errors;
    RemoteFile file;    /* the catalog record when this attempt began */
    ListingEntry entry; /* from listing the directory again; or LISTED_NONE */
    Time request_time;
    unsigned attempt_count;
    RemoteDownloadCallback *done;
    void *data;
} DownloadRequest;

static void start_attempt(DownloadRequest *download);

static void finish_download(DownloadRequest *download, const Blob *blob, const GError *error)
{
    if (error)
        g_hash_table_insert(download->download_errors, g_strdup(download->url),
                            g_strdup(error->message));
    else
        g_hash_table_remove(download->download_errors, download->url);
    download->done(blob, error, download->data);
    g_free(download->url);
    g_free(download);
}

/* `code` reaches readers of the mount, who would misinterpret a server's EACCES or EAGAIN. To them,
 * EAGAIN means retry-later. */
static void fail_download(DownloadRequest *download, int code, const char *reason)
{
    const bool keeps_code = code == ENOENT || code == ENOSPC || code == EDQUOT || code == ECANCELED;
    const int other_code = code == EBUSY ? EAGAIN : EIO;
    g_autoptr(GError) error = g_error_new(CACHE_ERROR, keeps_code ? code : other_code,
                                          "cannot download %s: %s", download->url, reason);
    finish_download(download, nullptr, error);
}

static const char *get_name(const DownloadRequest *download)
{
    return strrchr(download->url, '/') + 1;
}

static void submit_transfer(DownloadRequest *download, TransferKind kind, TransferCallback *done)
{
    const char *url = download->url;
    g_autofree char *path =
        g_strndup(url, kind == TRANSFER_LISTING ? (size_t)(get_name(download) - url) : strlen(url));
    const TransferRequest request = {
        .kind = kind,
        .encoded_path = url_encode_path(path, MIN(download->file.literal_length, strlen(path))),
        .now = loop_get_time(download->catalog->loop),
        .store = download->catalog->files.store,
        .expected = get_expected_content(url, &download->file),
    };
    download->request_time = loop_get_time(download->catalog->loop);
    server_submit(download->server, request, done, download);
}

static void on_metadata(const TransferResult *result, void *data)
{
    DownloadRequest *download = data;
    if (result->error) {
        if (result->error->code == ENOENT)
            catalog_remove(download->catalog, download->url);
        fail_download(download, result->error->code, result->error->message);
        return;
    }
    catalog_update(download->catalog, download->url, download->file.literal_length,
                   download->entry.kind ? &download->entry : nullptr, &result->metadata,
                   download->request_time);
    start_attempt(download);
}

static void on_listed(const TransferResult *result, void *data)
{
    DownloadRequest *download = data;
    if (result->error &&
        (is_server_wide_error(result->error) || result->error->code == ECANCELED)) {
        fail_download(download, result->error->code, result->error->message);
        return;
    }
    const ListingEntry *entry =
        result->error ? nullptr : g_hash_table_lookup(result->listing, get_name(download));
    download->entry = entry ? *entry : (ListingEntry){};
    submit_transfer(download, TRANSFER_METADATA, on_metadata);
}

/* If an index page gave the size, only that page can confirm that the file has changed. */
static void refresh_metadata(DownloadRequest *download, int code)
{
    const ExpectedContent expected = get_expected_content(download->url, &download->file);
    if (code == ESTALE && (expected.listed_size != SIZE_UNKNOWN || expected.listed_range.max != 0))
        submit_transfer(download, TRANSFER_LISTING, on_listed);
    else
        submit_transfer(download, TRANSFER_METADATA, on_metadata);
}

static void accept_content(DownloadRequest *download, const TransferResult *result)
{
    catalog_record_download(download->catalog, download->url, result);
    finish_download(download, &result->blob, nullptr);
}

static void on_content(const TransferResult *result, void *data)
{
    DownloadRequest *download = data;
    const GError *error = result->error;
    const bool may_retry = ++download->attempt_count < MAX_DOWNLOAD_ATTEMPTS;
    RemoteFile file;
    /* FTP uses the same reply for a missing file and an unreadable one. */
    if (error && (error->code == ESTALE || error->code == ENOENT) && may_retry)
        refresh_metadata(download, error->code);
    else if (error)
        fail_download(download, error->code == ENOENT ? EIO : error->code, error->message);
    else if (!record_table_get(&download->catalog->files, download->url, &file) ||
             file.stamp == download->file.stamp)
        accept_content(download, result);
    else if (may_retry)
        start_attempt(download);
    else
        fail_download(download, EIO, "it keeps changing");
}

static void start_attempt(DownloadRequest *download)
{
    record_table_get(&download->catalog->files, download->url, &download->file);
    submit_transfer(download, TRANSFER_CONTENT, on_content);
}

void download_file(const RemoteCatalog *catalog, RemoteServer *server, const char *url,
                   GHashTable *download_errors, RemoteDownloadCallback *done, void *data)
{
    DownloadRequest *download = g_new(DownloadRequest, 1);
    *download = (DownloadRequest){
        .catalog = catalog,
        .server = server,
        .url = g_strdup(url),
        .download_errors = download_errors,
        .file = FILE_UNKNOWN,
        .done = done,
        .data = data,
    };
    download->file.literal_length = url_get_origin_length(url);
    start_attempt(download);
}
