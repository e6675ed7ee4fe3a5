/* Helpers of the listing parsers, and libxml2, which is loaded on first use. Thread-safe. */
#pragma once

#include "cache/remote/listing.h"

#include <errno.h>
#include <libxml/HTMLparser.h>
#include <string.h>

/* Ignores a `name` that is not one path component. */
void listing_add_entry(RemoteListing *listing, const char *name, ListingEntry entry);

/* Parses the date, time and size that follow a link in an index page. */
ListingEntry parse_index_row(const char *text);

/* `number` is a decimal, and `unit` starts with K, M, G or T, or else means bytes. */
SizeRange parse_rounded_size(const char *number, const char *unit);

/* Returns metadata with only the time of the ISO 8601 `text`, which may be nullptr. */
RemoteMetadata parse_iso_timestamp(const char *text);

/* These fail with ELIBACC if libxml2 is not installed. Neither loads external entities. */
xmlDoc *parse_html_document(const char *text, GError **error);
xmlDoc *parse_xml_document(const char *text, const char *root_name, GError **error);
void free_document(xmlDoc *document);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(xmlDoc, free_document)

bool is_element(const xmlNode *node, const char *name);
const xmlNode *get_root_element(const xmlDoc *document);
const xmlNode *find_child_element(const xmlNode *parent, const char *name);

/* Returns the node after `node` in document order, or nullptr. */
const xmlNode *get_next_node(const xmlNode *node);

/* These return borrowed text, or nullptr if `element` is nullptr or lacks the attribute. */
const char *get_attribute(const xmlNode *element, const char *name);
const char *get_element_text(const xmlNode *element);
