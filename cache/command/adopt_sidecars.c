#include "cache/command/adopt_sidecars.h"

#include "cache/base/collections.h"
#include "cache/base/file_io.h"
#include "cache/base/filesystem.h"

#include <errno.h>

/* Each suffix replaces `extension`. They are sorted, as in the manifest of a job. */
static const struct {
    const char *extension, *suffixes;
} FORMATS[] = {
    {".asc", ".asc.aux.xml .prj"},
    {".bil", ".bil.aux.xml .bil.hdr .hdr .prj"},
    {".bip", ".bip.aux.xml .bip.hdr .hdr .prj"},
    {".bsq", ".bsq.aux.xml .bsq.hdr .hdr .prj"},
    {".flt", ".flt.aux.xml .hdr .prj"},
    {".grd", ".grd.aux.xml .gri"},
    {".img", ".hdr .ige .img.aux.xml .img.hdr .rrd"},
    {".jpg", ".jgw .jpg.aux.xml .wld"},
    {".mif", ".mid"},
    {".png", ".pgw .png.aux.xml .wld"},
    {".shp", ".cpg .dbf .prj .qix .sbn .sbx .shp.xml .shx"},
    {".tab", ".dat .id .ind .map"},
    {".tif", ".tfw .tif.aux.xml .tif.msk .tif.ovr"},
    {".tiff", ".tfw .tiff.aux.xml .tiff.msk .tiff.ovr"},
};

static bool is_named_by_rules(const RuleSet *rules, const char *path)
{
    for (size_t i = 0; i < rules->rule_count; i++) {
        const Rule *rule = rules->rules[i];
        if (rule_match(rule, path, &(Binding){}) >= 0)
            return true;
        for (size_t j = 0; j < rule->parent_count; j++)
            if (pattern_match(rule->parents[j].pattern, path, &(Binding){}))
                return true;
    }
    return false;
}

GPtrArray *list_format_sidecars(const RuleSet *rules, const char *path)
{
    const char *extension = strrchr(path, '.');
    for (size_t i = 0; extension && i < G_N_ELEMENTS(FORMATS); i++) {
        if (!g_str_equal(extension, FORMATS[i].extension))
            continue;
        g_auto(GStrv) suffixes = g_strsplit(FORMATS[i].suffixes, " ", 0);
        GPtrArray *paths = string_array_new();
        for (char **suffix = suffixes; *suffix; suffix++) {
            g_autofree char *sidecar =
                g_strdup_printf("%.*s%s", (int)(extension - path), path, *suffix);
            if (!is_named_by_rules(rules, sidecar))
                g_ptr_array_add(paths, g_steal_pointer(&sidecar));
        }
        return paths;
    }
    return nullptr;
}

static bool import_sidecar(BlobStore *blobs, const char *path, GArray *entries, GError **error)
{
    scoped_fd const int fd = open_regular_file(path);
    if (fd < 0)
        return errno == ENOENT || fail_with_errno(error, "cannot read its sidecar %s", path);
    if (detect_file_writers(fd) == WRITERS_PRESENT)
        return fail_with_code(error, EAGAIN, "its sidecar %s is still being written", path);
    Blob blob;
    if (!blob_import(blobs, fd, &blob, error))
        return false;
    g_autofree char *name = g_path_get_basename(path);
    manifest_entries_add(entries, ENTRY_SIDECAR, blob, name);
    return true;
}

bool import_sidecars(BlobStore *blobs, const GPtrArray *paths, Artifact *artifact, GArray **entries,
                     GError **error)
{
    g_autoptr(GArray) imported = manifest_entries_new(*artifact);
    bool has_succeeded = true;
    for (guint i = 0; has_succeeded && i < paths->len; i++)
        has_succeeded = import_sidecar(blobs, paths->pdata[i], imported, error);
    if (imported->len == 1)
        return has_succeeded;
    if (!artifact_store_manifest(blobs, imported, artifact, has_succeeded ? error : nullptr))
        return false;
    *entries = g_steal_pointer(&imported);
    return has_succeeded;
}
