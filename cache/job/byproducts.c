/* Stores the files that a command wrote besides its objects, and lists them in manifests. */
#include "cache/base/file_io.h"
#include "cache/job/path_leak.h"
#include "cache/job/private.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

typedef struct {
    char *path;   /* on disk */
    char *name;   /* relative to the output directory */
    bool is_link; /* it may change, so it is copied before the sources are checked again */
    Blob blob;
} Byproduct;

static void clear_byproduct(void *data)
{
    Byproduct *byproduct = data;
    g_free(byproduct->path);
    g_free(byproduct->name);
}

static int compare_byproducts(const void *left, const void *right)
{
    return strcmp(((const Byproduct *)left)->name, ((const Byproduct *)right)->name);
}

/* A job's results are its own objects, followed by the stored ones of its split. */
static size_t count_results(const Job *job)
{
    return job->rule->object_count + (job->split ? job->split->stored->len : 0);
}

static JobObject *get_result(const Job *job, size_t index)
{
    const size_t own_count = job->rule->object_count;
    return index < own_count ? &job->objects[index] : job->split->stored->pdata[index - own_count];
}

static const char *get_output_path(const Job *job, size_t index)
{
    return index < job->rule->object_count ? job->workspace->objects[index].path
                                           : get_result(job, index)->path;
}

static bool is_object(const Job *job, const char *path)
{
    for (size_t i = 0; i < count_results(job); i++)
        if (g_str_equal(get_output_path(job, i), path))
            return true;
    return false;
}

/* Sockets, FIFOs and devices hold no data, and are skipped. */
static bool scan_directory(Job *job, const char *directory)
{
    JobWorkspace *workspace = job->workspace;
    g_autoptr(DIR) stream = open_directory(AT_FDCWD, directory);
    if (!stream)
        return fail_with_errno(&job->error, "cannot list %s", directory);
    for (const char *name = nullptr; (name = read_entry_name(stream));) {
        g_autofree char *path = g_strconcat(directory, "/", name, nullptr);
        struct stat status;
        if (is_object(job, path))
            continue;
        if (fstatat(dirfd(stream), name, &status, AT_SYMLINK_NOFOLLOW) != 0)
            return fail_with_errno(&job->error, "cannot read %s", path);
        if (S_ISDIR(status.st_mode)) {
            if ((status.st_mode & S_IRWXU) != S_IRWXU)
                chmod(path, status.st_mode | S_IRWXU);
            if (!scan_directory(job, path))
                return false;
        } else if (S_ISREG(status.st_mode) || S_ISLNK(status.st_mode)) {
            const Byproduct byproduct = {g_strdup(path),
                                         g_strdup(path + strlen(workspace->output_directory) + 1),
                                         .is_link = S_ISLNK(status.st_mode) || status.st_nlink > 1};
            g_array_append_val(workspace->byproducts, byproduct);
        }
    }
    return true;
}

/* Returns the file name of `path` if it is beside the file `index` and starts with its stem. */
static const char *get_sidecar_name(const Job *job, const char *path, size_t index)
{
    if (job_object_is_directory(job, index))
        return nullptr;
    const char *object_path = get_output_path(job, index);
    const char *slash = strrchr(object_path, '/');
    const char *object_name = slash ? slash + 1 : object_path;
    const char *extension = strrchr(object_name + 1, '.');
    const size_t length = extension ? (size_t)(extension - object_path) : strlen(object_path);
    return strncmp(path, object_path, length) == 0 && !strchr(path + length, '/')
               ? path + (object_name - object_path)
               : nullptr;
}

static bool is_sidecar(const Job *job, const Byproduct *byproduct)
{
    for (size_t i = 0; i < count_results(job); i++)
        if (get_sidecar_name(job, byproduct->path, i))
            return true;
    return false;
}

/* Other files that an in-place command wrote stay where they are. */
static void add_traced_sidecars(Job *job)
{
    const GPtrArray *paths = job->trace.written_paths;
    for (guint i = 0; paths && i < paths->len; i++) {
        if (is_object(job, paths->pdata[i]) ||
            !is_sidecar(job, &(Byproduct){.path = paths->pdata[i]}))
            continue;
        const Byproduct sidecar = {g_strdup(paths->pdata[i]), g_strdup(paths->pdata[i]),
                                   .is_link = true};
        g_array_append_val(job->workspace->byproducts, sidecar);
    }
}

bool byproducts_find(Job *job, bool *has_links)
{
    JobWorkspace *workspace = job->workspace;
    g_clear_pointer(&workspace->byproducts, g_array_unref);
    workspace->byproducts = g_array_new(false, false, sizeof(Byproduct));
    g_array_set_clear_func(workspace->byproducts, clear_byproduct);
    if (workspace->output_subdirectory && !scan_directory(job, workspace->output_directory))
        return false;
    if (workspace->is_in_place)
        add_traced_sidecars(job);
    g_array_sort(workspace->byproducts, compare_byproducts);
    for (guint i = 0; i < workspace->byproducts->len; i++)
        *has_links |= g_array_index(workspace->byproducts, Byproduct, i).is_link;
    return true;
}

bool byproducts_remove_staged_paths(Job *job, const char *path)
{
    const JobWorkspace *workspace = job->workspace;
    const char *const markers[] = {workspace->output_directory, workspace->input_directory,
                                   nullptr};
    return path_leak_find(path, markers) != PATH_LEAK_IN_TEXT ||
           (path_leak_rewrite(path, workspace->input_directory, &job->error) &&
            path_leak_rewrite(path, workspace->output_directory, &job->error));
}

static bool store_byproduct(Job *job, Byproduct *byproduct)
{
    const JobWorkspace *workspace = job->workspace;
    BlobStore *blobs = workspace->context->blobs;
    if (!byproduct->is_link && is_sidecar(job, byproduct) &&
        !byproducts_remove_staged_paths(job, byproduct->path))
        return false;
    /* A possible only copy must stay at its path until the index refers to the blob. */
    if (!byproduct->is_link && !workspace->needs_salvage)
        return blob_publish(blobs, byproduct->path, &byproduct->blob, &job->error);
    scoped_fd const int fd = open_regular_file(byproduct->path);
    if (fd >= 0)
        return blob_import(blobs, fd, &byproduct->blob, &job->error);
    /* A link to no regular file is stored as its target's name, and is never a sidecar. */
    g_autofree char *target = g_file_read_link(byproduct->path, nullptr);
    if (!target)
        return fail_with_code(&job->error, EIO, "cannot read %s", byproduct->path);
    byproduct->path[0] = '\0';
    return blob_import_bytes(blobs, target, strlen(target), &byproduct->blob, &job->error);
}

bool byproducts_store(Job *job, bool is_link)
{
    const GArray *byproducts = job->workspace->byproducts;
    for (guint i = 0; i < byproducts->len; i++) {
        Byproduct *byproduct = &g_array_index(byproducts, Byproduct, i);
        if (byproduct->is_link != is_link)
            continue;
        if (!store_byproduct(job, byproduct))
            return false;
        job_pin_blob(job, byproduct->blob.digest);
    }
    return true;
}

static GArray *list_entries(const Job *job, size_t index)
{
    const JobWorkspace *workspace = job->workspace;
    JobObject *object = get_result(job, index);
    GArray *entries = job_object_is_directory(job, index) ? g_steal_pointer(&object->entries)
                                                          : manifest_entries_new(object->blob);
    for (guint i = 0; i < workspace->byproducts->len; i++) {
        const Byproduct *byproduct = &g_array_index(workspace->byproducts, Byproduct, i);
        const char *name = get_sidecar_name(job, byproduct->path, index);
        if (name)
            manifest_entries_add(entries, ENTRY_SIDECAR, byproduct->blob, name);
        else if (index == 0 && !is_sidecar(job, byproduct))
            manifest_entries_add(entries, ENTRY_EXTRA, byproduct->blob, byproduct->name);
    }
    return entries;
}

bool byproducts_store_manifests(Job *job, bool with_own_objects)
{
    for (size_t i = with_own_objects ? 0 : job->rule->object_count; i < count_results(job); i++) {
        const bool is_directory = job_object_is_directory(job, i);
        if (!is_directory && job->workspace->byproducts->len == 0)
            continue;
        JobObject *object = get_result(job, i);
        g_autoptr(GArray) entries = list_entries(job, i);
        if (!is_directory && entries->len == 1)
            continue;
        if (!artifact_store_manifest(job->workspace->context->blobs, entries, &object->blob,
                                     &job->error))
            return false;
        job_pin_blob(job, object->blob.digest);
        object->entries = g_steal_pointer(&entries);
    }
    return true;
}

void byproducts_remove_sidecars(const JobObject *object)
{
    for (guint i = 0; object->entries && i < object->entries->len; i++) {
        const ManifestEntry *entry = &g_array_index(object->entries, ManifestEntry, i);
        g_autofree char *path = manifest_entry_get_path(entry, object->path);
        if (entry->role == ENTRY_SIDECAR && file_has_digest(path, entry->blob.digest))
            unlink(path);
    }
}
