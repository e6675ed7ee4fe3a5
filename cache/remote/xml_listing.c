/* Parses THREDDS catalogues and the replies of S3. */
#include "cache/remote/listing_private.h"

#include "cache/base/digest.h"

static void add_dataset(RemoteListing *listing, const xmlNode *dataset, const char *url_path,
                        const char *directory)
{
    url_path += *url_path == '/';
    if (!g_str_has_prefix(url_path, directory))
        return;
    ListingEntry entry = {.kind = LISTED_FILE, .metadata = METADATA_UNKNOWN};
    for (const xmlNode *child = dataset->children; child; child = child->next)
        if (is_element(child, "date") && g_strcmp0(get_attribute(child, "type"), "modified") == 0)
            entry.metadata = parse_iso_timestamp(get_element_text(child));
    const xmlNode *size = find_child_element(dataset, "dataSize");
    if (get_attribute(size, "units"))
        entry.size_range = parse_rounded_size(get_element_text(size), get_attribute(size, "units"));
    listing_add_entry(listing, url_path + strlen(directory), entry);
}

static void add_catalog_reference(RemoteListing *listing, const char *href, const char *directory)
{
    g_autofree char *path = g_uri_unescape_string(href, nullptr);
    char *slash = path ? strrchr(path, '/') : nullptr;
    if (!slash)
        return;
    *slash = '\0';
    g_autofree char *absolute_prefix = g_strconcat("/catalog/", directory, nullptr);
    const char *prefix = strstr(path, absolute_prefix);
    listing_add_entry(listing, prefix ? prefix + strlen(absolute_prefix) : path,
                      (ListingEntry){.kind = LISTED_DIRECTORY, .metadata = METADATA_UNKNOWN});
}

RemoteListing *listing_parse_thredds(const char *xml, const char *directory, GError **error)
{
    g_autoptr(xmlDoc) document = parse_xml_document(xml, "catalog", error);
    if (!document)
        return nullptr;
    g_autoptr(GHashTable) listing = listing_new();
    bool has_links = false;
    for (const xmlNode *node = get_root_element(document); node; node = get_next_node(node)) {
        const bool is_access = is_element(node, "access");
        const char *url_path =
            is_access || is_element(node, "dataset") ? get_attribute(node, "urlPath") : nullptr;
        const char *href = is_element(node, "catalogRef") ? get_attribute(node, "href") : nullptr;
        if (url_path)
            add_dataset(listing, is_access ? node->parent : node, url_path, directory);
        if (href)
            add_catalog_reference(listing, href, directory);
        has_links |= href || (url_path && !g_str_has_suffix(url_path, "latest.xml"));
    }
    if (!has_links || g_hash_table_size(listing) > 0)
        return g_steal_pointer(&listing);
    fail_with_code(error, EIO, "no dataset of the THREDDS catalogue is in the directory");
    return nullptr;
}

uint64_t hash_s3_etag(const char *text, size_t length)
{
    g_autofree char *copy = g_strndup(text, length);
    const char *etag = g_strstrip(g_strdelimit(copy, "\"", ' '));
    return *etag ? digest_bytes(etag, strlen(etag)).low : 0;
}

static const char *get_child_text(const xmlNode *parent, const char *name)
{
    return get_element_text(find_child_element(parent, name));
}

/* With EncodingType=url, S3 writes a space as "+". */
static char *decode_key(const char *key, bool is_encoded)
{
    g_autofree char *copy = g_strdup(key);
    return copy && is_encoded ? g_uri_unescape_string(g_strdelimit(copy, "+", ' '), nullptr)
                              : g_steal_pointer(&copy);
}

static ListingEntry parse_s3_object(const xmlNode *object)
{
    ListingEntry entry = {.kind = LISTED_FILE,
                          .metadata = parse_iso_timestamp(get_child_text(object, "LastModified"))};
    const char *size = get_child_text(object, "Size");
    const char *etag = get_child_text(object, "ETag");
    if (size)
        g_ascii_string_to_signed(size, 10, 0, G_MAXINT64, &entry.metadata.size, nullptr);
    entry.metadata.etag = etag ? hash_s3_etag(etag, strlen(etag)) : 0;
    return entry;
}

RemoteListing *listing_parse_s3(const char *xml, const char *directory, char **next_token,
                                GError **error)
{
    g_autoptr(xmlDoc) document = parse_xml_document(xml, "ListBucketResult", error);
    if (!document)
        return nullptr;
    const xmlNode *root = get_root_element(document);
    if (g_strcmp0(get_child_text(root, "IsTruncated"), "true") == 0) {
        const char *token = get_child_text(root, "NextContinuationToken");
        if (!token || !*token) {
            fail_with_code(error, EIO, "the listing is truncated, and has no continuation token");
            return nullptr;
        }
        *next_token = g_strdup(token);
    }
    const bool is_encoded = g_strcmp0(get_child_text(root, "EncodingType"), "url") == 0;
    RemoteListing *listing = listing_new();
    for (const xmlNode *node = root->children; node; node = node->next) {
        const bool is_object = is_element(node, "Contents");
        if (!is_object && !is_element(node, "CommonPrefixes"))
            continue;
        g_autofree char *key =
            decode_key(get_child_text(node, is_object ? "Key" : "Prefix"), is_encoded);
        if (!key || !g_str_has_prefix(key, directory))
            continue;
        const char *name = key + strlen(directory);
        g_autofree char *component = g_strndup(name, strlen(name) - (!is_object && *name));
        const ListingEntry entry =
            is_object ? parse_s3_object(node)
                      : (ListingEntry){.kind = LISTED_DIRECTORY, .metadata = METADATA_UNKNOWN};
        listing_merge_entry(listing, component, entry);
    }
    return listing;
}

char *get_s3_error_field(const char *xml, const char *name)
{
    g_autoptr(xmlDoc) document = parse_xml_document(xml, "Error", nullptr);
    return document ? g_strdup(get_child_text(get_root_element(document), name)) : nullptr;
}
