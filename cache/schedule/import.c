#include "cache/schedule/import.h"

#include "cache/freshness/version.h"

#include <fcntl.h>

struct Importer {
    Loop *loop;
    Store *store;
    RemoteClient *remote;
    GQueue imports;
};

typedef struct {
    Importer *importer;
    GList link;
    char *path, *location;
    ImportCallback *done;
    void *data;
    Blob blob;
    GError *error;
} Import;

Importer *importer_new(Loop *loop, Store *store, RemoteClient *remote)
{
    Importer *importer = g_new(Importer, 1);
    *importer = (Importer){loop, store, remote, G_QUEUE_INIT};
    return importer;
}

void importer_free(Importer *importer)
{
    while (importer->imports.length > 0)
        loop_iterate(importer->loop, true);
    g_free(importer);
}

static void end_import(Import *import, Digest key, const Blob *blob, const GError *error)
{
    Importer *importer = import->importer;
    if (blob)
        version_commit(store_get_index(importer->store), import->path,
                       &(Version){.key = key,
                                  .blob = *blob,
                                  .build_time = loop_get_time(importer->loop),
                                  .flags = VERSION_COPY,
                                  .is_stored = true},
                       nullptr, false);
    g_queue_unlink(&importer->imports, &import->link);
    if (import->done)
        import->done(key, error, import->data);
    g_clear_error(&import->error);
    g_free(import->location);
    g_free(import->path);
    g_free(import);
}

static void on_downloaded(const Blob *blob, const GError *error, void *data)
{
    Import *import = data;
    const Stamp stamp =
        blob ? remote_get_stamp(import->importer->remote, import->path) : STAMP_NONE;
    end_import(import, (Digest){.low = stamp}, blob, error);
}

static void copy_file(void *data)
{
    Import *import = data;
    scoped_fd const int fd = open(import->location, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        fail_with_errno(&import->error, "cannot open %s", import->location);
    else
        blob_import(store_get_blobs(import->importer->store), fd, &import->blob, &import->error);
}

static void on_copied(void *data)
{
    Import *import = data;
    end_import(import, import->blob.digest, import->error ? nullptr : &import->blob, import->error);
}

void importer_start(Importer *importer, const SourceTree *tree, const Node *node,
                    ImportCallback *done, void *data)
{
    char path[PATH_MAX];
    Import *import = g_new(Import, 1);
    *import = (Import){importer,
                       {.data = import},
                       g_strdup(node_get_path(node, path)),
                       .done = done,
                       .data = data};
    g_queue_push_tail_link(&importer->imports, &import->link);
    if (node_is_remote(node)) {
        remote_download(importer->remote, path, on_downloaded, import);
        return;
    }
    tree_get_disk_path(tree, &node->file, path);
    import->location = g_strdup(path);
    loop_offload(importer->loop, POOL_BOUNDED, copy_file, on_copied, import);
}

void importer_cancel_callbacks(Importer *importer)
{
    for (const GList *item = importer->imports.head; item; item = item->next)
        ((Import *)item->data)->done = nullptr;
}
