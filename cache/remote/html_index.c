/* Parses the index pages of web servers. */
#include "cache/remote/listing_private.h"

#include <limits.h>

static constexpr int MAX_CELL_DEPTH = 4;

typedef struct {
    GUri *base;
    char *directory; /* the base's path, decoded, up to its last slash */
    RemoteListing *listing;
    bool has_parent_link;
    bool has_unresolved_entry; /* a link that looks like a file's, but is not to a child */
} HtmlIndex;

/* Returns the table cell around `link`, or nullptr if its row is a line of text. */
static const xmlNode *find_enclosing_cell(const xmlNode *link)
{
    const xmlNode *node = link->parent;
    for (int depth = 0; node && depth < MAX_CELL_DEPTH && !is_element(node, "pre"); depth++) {
        if (is_element(node, "td"))
            return node;
        node = node->parent;
    }
    return nullptr;
}

static bool is_row_boundary(const xmlNode *node)
{
    static const char *const names[] = {"br", "hr", "li", "p", "pre", "table", "tr", nullptr};
    return node->type == XML_ELEMENT_NODE && g_strv_contains(names, (const char *)node->name);
}

/* Returns the first node after the subtree of `node` within its row, or nullptr. */
static const xmlNode *skip_subtree(const xmlNode *node)
{
    while (node && !node->next)
        node = node->parent && !is_row_boundary(node->parent) ? node->parent : nullptr;
    return node ? node->next : nullptr;
}

/* Returns the text from `link` to the next link, or to the end of its table row or line. */
static char *get_row_text(const xmlNode *link)
{
    const char *terminators = find_enclosing_cell(link) ? "" : "\r\n";
    GString *row = g_string_new(nullptr);
    const xmlNode *node = skip_subtree(link);
    while (node && row->len < PATH_MAX && !is_row_boundary(node) && !is_element(node, "a")) {
        if (node->type == XML_TEXT_NODE) {
            const char *text = (const char *)node->content;
            const size_t length = strcspn(text, terminators);
            g_string_append_len(g_string_append_c(row, ' '), text, MIN(length, PATH_MAX));
            if (text[length])
                break;
        }
        node =
            node->type == XML_ELEMENT_NODE && node->children ? node->children : skip_subtree(node);
    }
    g_string_replace(row, "\u00a0", " ", 0);
    return g_string_free(row, false);
}

/* Returns the decoded path of `href`, or nullptr if it has a query or is on another host. */
static char *resolve_link(const HtmlIndex *page, const char *href)
{
    g_autoptr(GUri) uri =
        g_uri_parse_relative(page->base, href, g_uri_get_flags(page->base), nullptr);
    if (!uri || g_uri_get_query(uri) || !g_uri_get_host(uri) ||
        g_ascii_strcasecmp(g_uri_get_host(uri), g_uri_get_host(page->base)) != 0)
        return nullptr;
    return g_uri_unescape_string(g_uri_get_path(uri), "/");
}

static bool is_parent_directory(const char *path, const char *directory)
{
    g_autofree char *parent = g_canonicalize_filename("..", directory);
    g_autofree char *canonical_path = g_canonicalize_filename(path, "/");
    return g_str_equal(parent, canonical_path);
}

static bool is_data_file_name(const char *text)
{
    return strpbrk(text, G_CSET_DIGITS) && strchr(text, '.') && !strpbrk(text, " @:");
}

static void add_link(HtmlIndex *page, const xmlNode *link, const char *href)
{
    g_autofree char *path = resolve_link(page, href);
    g_autofree char *row = get_row_text(link);
    ListingEntry entry = parse_index_row(row);
    if (path && is_parent_directory(path, page->directory)) {
        page->has_parent_link = true;
        return;
    }
    /* Only read if the page has no entry. */
    page->has_unresolved_entry |=
        g_strcmp0(path, page->directory) != 0 &&
        (entry.metadata.precision || is_data_file_name(get_element_text(link)));
    if (!path || !g_str_has_prefix(path, page->directory))
        return;
    char *name = path + strlen(page->directory);
    if (g_str_has_suffix(name, "/")) {
        name[strlen(name) - 1] = '\0';
        entry.kind = LISTED_DIRECTORY;
    }
    listing_add_entry(page->listing, name, entry);
}

RemoteListing *listing_parse_html(const char *html, const char *page_url, GError **error)
{
    g_autoptr(xmlDoc) document = parse_html_document(html, error);
    if (!document)
        return nullptr;
    g_autoptr(GUri) base =
        g_uri_parse(page_url, G_URI_FLAGS_ENCODED | G_URI_FLAGS_PARSE_RELAXED, nullptr);
    const char *path = base && g_uri_get_host(base) ? g_uri_get_path(base) : "";
    const char *slash = strrchr(path, '/');
    g_autofree char *directory = slash ? g_uri_unescape_segment(path, slash + 1, nullptr) : nullptr;
    g_autoptr(GHashTable) listing = listing_new();
    HtmlIndex page = {base, directory, .listing = listing};
    unsigned link_count = 0;
    for (const xmlNode *node = document->children; node && directory; node = get_next_node(node)) {
        const char *href = is_element(node, "a") ? get_attribute(node, "href") : nullptr;
        if (href) {
            add_link(&page, node, href);
            link_count++;
        }
    }
    if (g_hash_table_size(listing) > 0 ||
        (!page.has_unresolved_entry && (page.has_parent_link || strcasestr(html, "Index of") ||
                                        strcasestr(html, "Directory listing"))))
        return g_steal_pointer(&listing);
    if (link_count == 0)
        fail_with_code(error, EIO, "the page has no links, so it is not an index");
    else
        fail_with_code(error, EIO, "no link of the %u on the page leads to a file in the directory",
                       link_count);
    return nullptr;
}
