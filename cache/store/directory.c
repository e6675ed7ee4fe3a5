#include "cache/store/directory.h"

#include "cache/base/collections.h"
#include "cache/base/crash_point.h"
#include "cache/base/file_io.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

typedef struct {
    const DirectoryImport *import;
    size_t root_length; /* of the directory's path, with a slash */
    Blob empty_blob;
    GArray *entries;
    GError **error;
} DirectoryScan;

static bool import_text(const DirectoryScan *scan, const char *text, Blob *blob)
{
    const size_t size = strlen(text);
    *blob = (Blob){digest_bytes(text, size), .size = size};
    return !scan->import->blobs ||
           blob_import_bytes(scan->import->blobs, text, size, blob, scan->error);
}

static bool import_file(const DirectoryScan *scan, const char *path, bool is_link, Blob *blob)
{
    const DirectoryImport *import = scan->import;
    if (!is_link && import->prepare_file && !import->prepare_file(path, import->data, scan->error))
        return false;
    if (!is_link && import->moves_files)
        return blob_publish(import->blobs, path, blob, scan->error);
    struct stat status;
    scoped_fd const int fd = open_regular_file(path);
    if (fd < 0 || fstat(fd, &status) != 0)
        return fail_with_errno(scan->error, "cannot read %s", path + scan->root_length);
    *blob = (Blob){.mode = status.st_mode & ACCESSPERMS};
    return import->blobs ? blob_import(import->blobs, fd, blob, scan->error)
                         : digest_fd(fd, &blob->digest, &blob->size, scan->error);
}

/* Only leading ".." components are accepted, because a later one may follow another link. */
static bool is_internal_link(const char *name, const char *target)
{
    int depth = 0;
    for (const char *slash = name; (slash = strchr(slash, '/')); slash++)
        depth++;
    bool has_descended = false;
    g_auto(GStrv) components = g_strsplit(target, "/", 0);
    for (char **component = components; *component; component++) {
        if (!g_str_equal(*component, ".."))
            has_descended |= **component && !g_str_equal(*component, ".");
        else if (has_descended || --depth < 0)
            return false;
    }
    return *target != '/';
}

static bool add_link(const DirectoryScan *scan, const char *path)
{
    const char *name = path + scan->root_length;
    g_autofree char *target = g_file_read_link(path, nullptr);
    if (!target)
        return fail_with_code(scan->error, EIO, "cannot read the link %s", name);
    const bool is_internal = is_internal_link(name, target);
    if (!is_internal && !g_file_test(path, G_FILE_TEST_IS_REGULAR))
        return fail_with_code(scan->error, EIO,
                              "the link %s leaves the directory, and %s is not a regular file",
                              name, target);
    Blob blob;
    if (is_internal ? !import_text(scan, target, &blob) : !import_file(scan, path, true, &blob))
        return false;
    if (is_internal)
        blob.mode = ACCESSPERMS;
    manifest_entries_add(scan->entries, is_internal ? ENTRY_LINK : ENTRY_FILE, blob, name);
    return true;
}

static bool add_directory(const DirectoryScan *scan, const char *path, mode_t mode);

static bool add_member(const DirectoryScan *scan, const char *path)
{
    struct stat status;
    Blob blob;
    if (lstat(path, &status) != 0)
        return fail_with_errno(scan->error, "cannot read %s", path + scan->root_length);
    if (S_ISDIR(status.st_mode))
        return add_directory(scan, path, status.st_mode);
    if (S_ISLNK(status.st_mode))
        return add_link(scan, path);
    if (!S_ISREG(status.st_mode))
        return true;
    if (!import_file(scan, path, status.st_nlink > 1, &blob))
        return false;
    manifest_entries_add(scan->entries, ENTRY_FILE, blob, path + scan->root_length);
    return true;
}

static bool add_directory(const DirectoryScan *scan, const char *path, mode_t mode)
{
    if (scan->import->moves_files && (mode & S_IRWXU) != S_IRWXU)
        chmod(path, mode | S_IRWXU);
    g_autoptr(DIR) stream = open_directory(AT_FDCWD, path);
    if (!stream)
        return fail_with_errno(scan->error, "cannot list %s", path);
    Blob blob = scan->empty_blob;
    blob.mode = mode & ACCESSPERMS;
    manifest_entries_add(scan->entries, ENTRY_DIRECTORY, blob,
                         scan->entries->len > 0 ? path + scan->root_length : "");
    g_autoptr(GPtrArray) paths = string_array_new();
    errno = 0;
    for (const char *name = nullptr; (name = read_entry_name(stream)); errno = 0)
        g_ptr_array_add(paths, g_strconcat(path, "/", name, nullptr));
    if (errno != 0)
        return fail_with_errno(scan->error, "cannot list %s", path);
    closedir(g_steal_pointer(&stream));
    g_ptr_array_sort(paths, compare_string_pointers);
    for (guint i = 0; i < paths->len; i++)
        if (!add_member(scan, paths->pdata[i]))
            return false;
    return true;
}

static bool has_external_link(const char *path, size_t root_length)
{
    g_autoptr(DIR) stream = open_directory(AT_FDCWD, path);
    for (const struct dirent *entry; stream && (entry = readdir(stream));) {
        if (entry->d_type == DT_REG || g_str_equal(entry->d_name, ".") ||
            g_str_equal(entry->d_name, ".."))
            continue;
        g_autofree char *child = g_strconcat(path, "/", entry->d_name, nullptr);
        g_autofree char *target = g_file_read_link(child, nullptr);
        if (target ? !is_internal_link(child + root_length, target)
                   : has_external_link(child, root_length))
            return true;
    }
    return false;
}

GArray *directory_import(const char *path, const DirectoryImport *import, GError **error)
{
    g_autoptr(GArray) entries = manifest_entries_new_empty();
    DirectoryImport safe_import = *import;
    DirectoryScan scan = {&safe_import, strlen(path) + 1, .entries = entries, .error = error};
    /* Such a link may lead back to a file of the directory, which must then still be there. */
    safe_import.moves_files = import->moves_files && !has_external_link(path, scan.root_length);
    struct stat status;
    if (lstat(path, &status) != 0) {
        fail_with_errno(error, "cannot list %s", path);
        return nullptr;
    }
    return import_text(&scan, "", &scan.empty_blob) && add_directory(&scan, path, status.st_mode)
               ? g_steal_pointer(&entries)
               : nullptr;
}

bool directory_compute_digest(const char *path, Digest *digest)
{
    g_autoptr(GArray) entries = directory_import(path, &(DirectoryImport){}, nullptr);
    if (entries)
        *digest = manifest_entries_digest_members(entries);
    return entries;
}

bool directory_has_members(const char *path, const GArray *entries)
{
    Digest digest;
    return directory_compute_digest(path, &digest) &&
           digest_equal(digest, manifest_entries_digest_members(entries));
}

static bool copy_link(BlobStore *blobs, const Blob *blob, const char *path, GError **error)
{
    char target[PATH_MAX] = {};
    scoped_fd const int fd = blob_open(blobs, blob->digest, error);
    return fd >= 0 && ((read(fd, target, sizeof target - 1) > 0 && symlink(target, path) == 0) ||
                       fail_with_write_error(error, path));
}

static bool copy_member(BlobStore *blobs, const ManifestEntry *entry, const char *path,
                        GError **error)
{
    if (entry->role == ENTRY_DIRECTORY)
        return mkdir(path, S_IRWXU) == 0 || fail_with_write_error(error, path);
    return entry->role == ENTRY_LINK ? copy_link(blobs, &entry->blob, path, error)
                                     : blob_copy(blobs, &entry->blob, path, error);
}

bool directory_copy(BlobStore *blobs, const GArray *entries, const char *path, GError **error)
{
    if (!make_parent_directories(path))
        return fail_with_write_error(error, path);
    FOR_EACH_ENTRY (entry, entries) {
        g_autofree char *entry_path = manifest_entry_get_path(entry, path);
        if (manifest_entry_is_member(entry) && !copy_member(blobs, entry, entry_path, error))
            return false;
    }
    /* Children first, because a mode may deny access to them. */
    for (guint i = entries->len; i-- > 0;) {
        const ManifestEntry *entry = &g_array_index(entries, ManifestEntry, i);
        if (entry->role != ENTRY_DIRECTORY)
            continue;
        g_autofree char *entry_path = manifest_entry_get_path(entry, path);
        if (chmod(entry_path, entry->blob.mode) != 0)
            return fail_with_write_error(error, entry_path);
    }
    return true;
}

bool directory_export(BlobStore *blobs, const GArray *entries, const char *path,
                      DestinationClearer *clear, void *data, GError **error)
{
    g_autofree char *parent = g_path_get_dirname(path);
    g_autofree char *copy =
        g_strdup_printf("%s/.derivefs-%08x%08x", parent, g_random_int(), g_random_int());
    if (directory_copy(blobs, entries, copy, error) && clear(data, error)) {
        check_crash_point("real-cleared");
        if (rename(copy, path) == 0)
            return true;
        fail_with_write_error(error, path);
    }
    remove_tree(AT_FDCWD, copy);
    return false;
}
