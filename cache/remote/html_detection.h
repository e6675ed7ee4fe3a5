/* Recognizes an HTML page that a server sent in place of a file. Thread-safe. */
#pragma once

#include <glib.h>

/* The number of leading bytes that is_html_content needs. */
constexpr size_t CONTENT_PREFIX_SIZE = 1024;

typedef enum {
    NAME_IS_DATA,
    NAME_IS_SCRIPT, /* no extension, or one such as .php, so the content may be of any type */
    NAME_IS_HTML
} NameClass;

/* `url` may be only a path, and may have a query. */
NameClass classify_name(const char *url);

/* Returns whether the last path components of the percent-encoded URLs or paths are equal. */
bool has_same_name(const char *left, const char *right);

/* `content_type` may be nullptr. */
bool is_html_type(const char *content_type);

/* The type alone is not proof, because scripts send any text as text/html by default. */
bool is_html_content(const char *prefix, const char *content_type);
