/* A manifest is MANIFEST_HEADER, and a line for each entry: its role, digest, size, octal mode and
 * C-escaped name, separated by tabs. */
#include "cache/store/artifact.h"

#include "cache/base/file_io.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

static constexpr char MANIFEST_HEADER[] = "derivefs manifest 1\n";
static constexpr size_t HEADER_LENGTH = sizeof MANIFEST_HEADER - 1;
static constexpr unsigned FIELD_COUNT = 5;
static const char *const ROLE_NAMES[] = {"object", "sidecar", "extra", "directory", "file", "link"};

static void clear_entry(void *entry)
{
    g_free(((ManifestEntry *)entry)->name);
}

GArray *manifest_entries_new_empty(void)
{
    GArray *entries = g_array_new(false, false, sizeof(ManifestEntry));
    g_array_set_clear_func(entries, clear_entry);
    return entries;
}

GArray *manifest_entries_new(Blob object)
{
    GArray *entries = manifest_entries_new_empty();
    manifest_entries_add(entries, ENTRY_OBJECT, object, "");
    return entries;
}

void manifest_entries_add(GArray *entries, EntryRole role, Blob blob, const char *name)
{
    const ManifestEntry entry = {role, blob, g_strdup(name)};
    g_array_append_val(entries, entry);
}

const ManifestEntry *manifest_entries_find(const GArray *entries, const char *name)
{
    FOR_EACH_ENTRY (entry, entries)
        if (!name || (entry->role == ENTRY_SIDECAR && g_str_equal(entry->name, name)))
            return entry;
    return nullptr;
}

char *manifest_entry_get_path(const ManifestEntry *entry, const char *object_path)
{
    if (manifest_entry_is_member(entry))
        return g_strconcat(object_path, *entry->name ? "/" : "", entry->name, nullptr);
    if (entry->role != ENTRY_SIDECAR)
        return g_strdup(entry->role == ENTRY_OBJECT ? object_path : entry->name);
    const char *slash = strrchr(object_path, '/');
    return g_strdup_printf("%.*s%s", slash ? (int)(slash + 1 - object_path) : 0, object_path,
                           entry->name);
}

static GString *format_manifest(const GArray *entries, bool has_only_members)
{
    GString *text = g_string_new(MANIFEST_HEADER);
    FOR_EACH_ENTRY (entry, entries) {
        if (has_only_members && !manifest_entry_is_member(entry))
            continue;
        char digest[DIGEST_TEXT_SIZE];
        digest_format(entry->blob.digest, digest);
        g_autofree char *name = g_strescape(entry->name, nullptr);
        g_string_append_printf(text, "%s\t%s\t%" PRIu64 "\t%" PRIo32 "\t%s\n",
                               ROLE_NAMES[entry->role], digest, entry->blob.size, entry->blob.mode,
                               name);
    }
    return text;
}

Digest manifest_entries_digest_members(const GArray *entries)
{
    g_autoptr(GString) text = format_manifest(entries, true);
    return digest_bytes(text->str, text->len);
}

bool artifact_store_manifest(BlobStore *blobs, const GArray *entries, Artifact *artifact,
                             GError **error)
{
    g_autoptr(GString) text = format_manifest(entries, false);
    if (!blob_import_bytes(blobs, text->str, text->len, artifact, error))
        return false;
    artifact->kind = ARTIFACT_MANIFEST;
    const ManifestEntry *object = &g_array_index(entries, ManifestEntry, 0);
    artifact->mode = object->blob.mode;
    artifact->is_directory = object->role == ENTRY_DIRECTORY;
    artifact->has_empty_object = !artifact->is_directory && object->blob.size == 0;
    return true;
}

static bool parse_entry(GArray *entries, const char *line)
{
    g_auto(GStrv) fields = g_strsplit(line, "\t", FIELD_COUNT);
    Blob blob = {};
    if (g_strv_length(fields) != FIELD_COUNT || !digest_parse(fields[1], &blob.digest))
        return false;
    blob.size = g_ascii_strtoull(fields[2], nullptr, 10);
    blob.mode = g_ascii_strtoull(fields[3], nullptr, 8) & ACCESSPERMS;
    g_autofree char *name = g_strcompress(fields[4]);
    for (size_t role = 0; role < G_N_ELEMENTS(ROLE_NAMES); role++) {
        if (g_str_equal(fields[0], ROLE_NAMES[role])) {
            manifest_entries_add(entries, (EntryRole)role, blob, name);
            return (role == ENTRY_OBJECT || (role == ENTRY_DIRECTORY && !*name)) ==
                   (entries->len == 1);
        }
    }
    return false;
}

/* Returns nullptr unless `fd` holds a manifest. */
static GArray *read_manifest(int fd)
{
    char header[HEADER_LENGTH];
    struct stat status;
    if (fstat(fd, &status) != 0 || read(fd, header, HEADER_LENGTH) != HEADER_LENGTH ||
        memcmp(header, MANIFEST_HEADER, HEADER_LENGTH) != 0)
        return nullptr;
    const size_t size = status.st_size - HEADER_LENGTH;
    g_autofree char *text = g_malloc0(size + 1);
    if (read(fd, text, size) != (ssize_t)size)
        return nullptr;
    g_autoptr(GArray) entries = manifest_entries_new_empty();
    for (char *line = text, *end; (end = strchr(line, '\n')); line = end + 1) {
        *end = '\0';
        if (!parse_entry(entries, line))
            return nullptr;
    }
    return entries->len > 0 ? g_steal_pointer(&entries) : nullptr;
}

GArray *artifact_list_entries(BlobStore *blobs, const Artifact *artifact, GError **error)
{
    if (artifact->kind == ARTIFACT_BLOB)
        return manifest_entries_new(*artifact);
    scoped_fd const int fd = blob_open(blobs, artifact->digest, error);
    GArray *entries = fd < 0 ? nullptr : read_manifest(fd);
    if (fd >= 0 && !entries) {
        char path[PATH_MAX];
        blob_get_path(blobs, artifact->digest, path);
        fail_with_code(error, EIO, "cannot read the manifest %s", path);
    }
    return entries;
}

bool artifact_verify(BlobStore *blobs, const Artifact *artifact, GError **error)
{
    if (artifact->kind == ARTIFACT_MANIFEST && !blob_verify(blobs, artifact->digest, error))
        return false;
    g_autoptr(GArray) entries = artifact_list_entries(blobs, artifact, error);
    if (!entries)
        return false;
    FOR_EACH_ENTRY (entry, entries)
        if (!blob_verify(blobs, entry->blob.digest, error))
            return false;
    return true;
}
