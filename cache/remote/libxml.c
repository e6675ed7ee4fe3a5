#include "cache/remote/listing_private.h"

#include <dlfcn.h>
#include <pthread.h>

static struct {
    typeof(&htmlReadMemory) read_html;
    typeof(&xmlReadMemory) read_xml;
    typeof(&xmlFreeDoc) free_document;
    char *load_error;
} libxml;

static void load_library(void)
{
    void *library = dlopen(LIBXML_VERSION >= 21400 ? "libxml2.so.16" : "libxml2.so.2", RTLD_NOW);
    if (!library) {
        libxml.load_error = g_strdup(dlerror());
        return;
    }
    libxml.read_html = dlsym(library, "htmlReadMemory");
    libxml.read_xml = dlsym(library, "xmlReadMemory");
    libxml.free_document = dlsym(library, "xmlFreeDoc");
    typeof(&xmlInitParser) init_parser = dlsym(library, "xmlInitParser");
    init_parser();
}

static bool load_libxml(GError **error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_library);
    return !libxml.load_error ||
           fail_with_code(error, ELIBACC,
                          "HTTP and S3 listings need libxml2; install the package libxml2 (%s)",
                          libxml.load_error);
}

/* Percent-encodes the bytes that are not UTF-8, so that a link keeps them. */
static GString *escape_invalid_utf8(const char *text)
{
    GString *escaped = g_string_new(nullptr);
    for (const char *end = nullptr; !g_utf8_validate(text, -1, &end); text = end + 1)
        g_string_append_printf(g_string_append_len(escaped, text, end - text), "%%%02X",
                               (unsigned char)*end);
    return g_string_append(escaped, text);
}

xmlDoc *parse_html_document(const char *text, GError **error)
{
    if (!load_libxml(error))
        return nullptr;
    g_autoptr(GString) html = escape_invalid_utf8(text);
    /* Without XML_PARSE_HUGE, an unclosed tag in each row ends the document after 256 rows. */
    xmlDoc *document = libxml.read_html(
        html->str, (int)html->len, nullptr, "UTF-8",
        HTML_PARSE_RECOVER | HTML_PARSE_NOERROR | HTML_PARSE_NOWARNING | HTML_PARSE_NONET |
            HTML_PARSE_IGNORE_ENC | HTML_PARSE_COMPACT | XML_PARSE_HUGE);
    if (!document)
        fail_with_code(error, EIO, "the page has no links, so it is not an index");
    return document;
}

xmlDoc *parse_xml_document(const char *text, const char *root_name, GError **error)
{
    if (!load_libxml(error))
        return nullptr;
    g_autoptr(xmlDoc) document = libxml.read_xml(text, (int)strlen(text), nullptr, nullptr,
                                                 XML_PARSE_NOERROR | XML_PARSE_NOWARNING |
                                                     XML_PARSE_NONET | XML_PARSE_NOCDATA);
    if (document && is_element(get_root_element(document), root_name))
        return g_steal_pointer(&document);
    fail_with_code(error, EIO, "the reply is not an XML document with the root <%s>", root_name);
    return nullptr;
}

void free_document(xmlDoc *document)
{
    libxml.free_document(document);
}

bool is_element(const xmlNode *node, const char *name)
{
    return node && node->type == XML_ELEMENT_NODE && g_str_equal(node->name, name);
}

const xmlNode *get_root_element(const xmlDoc *document)
{
    const xmlNode *node = document->children;
    while (node && node->type != XML_ELEMENT_NODE)
        node = node->next;
    return node;
}

const xmlNode *find_child_element(const xmlNode *parent, const char *name)
{
    const xmlNode *child = parent->children;
    while (child && !is_element(child, name))
        child = child->next;
    return child;
}

const xmlNode *get_next_node(const xmlNode *node)
{
    if (node->type == XML_ELEMENT_NODE && node->children)
        return node->children;
    while (node && !node->next)
        node = node->parent;
    return node ? node->next : nullptr;
}

static const char *get_text_content(const xmlNode *node)
{
    return node && node->type == XML_TEXT_NODE && node->content ? (const char *)node->content : "";
}

const char *get_attribute(const xmlNode *element, const char *name)
{
    for (const xmlAttr *attribute = element ? element->properties : nullptr; attribute;
         attribute = attribute->next)
        if (g_str_equal(attribute->name, name))
            return get_text_content(attribute->children);
    return nullptr;
}

const char *get_element_text(const xmlNode *element)
{
    return element ? get_text_content(element->children) : nullptr;
}
