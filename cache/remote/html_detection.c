#include "cache/remote/html_detection.h"

#include <string.h>

static char *get_last_component(const char *url)
{
    g_autofree char *path = g_strndup(url, strcspn(url, "?#"));
    g_autofree char *name = g_path_get_basename(path);
    char *decoded = g_uri_unescape_string(name, nullptr);
    return decoded ? decoded : g_steal_pointer(&name);
}

NameClass classify_name(const char *url)
{
    static const char *const script_extensions[] = {".asp", ".aspx", ".cfm", ".cgi", ".do",
                                                    ".jsp", ".php",  ".pl",  nullptr};
    g_autofree char *name = get_last_component(url);
    const char *dot = strrchr(name, '.');
    g_autofree char *extension = g_ascii_strdown(dot ? dot : "", -1);
    if (strstr(extension, "htm") || g_str_has_suffix(url, ".html"))
        return NAME_IS_HTML;
    return !dot || g_strv_contains(script_extensions, extension) ? NAME_IS_SCRIPT : NAME_IS_DATA;
}

bool has_same_name(const char *left, const char *right)
{
    g_autofree char *left_name = get_last_component(left);
    g_autofree char *right_name = get_last_component(right);
    return g_str_equal(left_name, right_name);
}

bool is_html_type(const char *content_type)
{
    return content_type &&
           (strcasestr(content_type, "text/html") || strcasestr(content_type, "application/xhtml"));
}

bool is_html_content(const char *prefix, const char *content_type)
{
    static constexpr char PREAMBLE[] = "^(?:\xef\xbb\xbf)?(?:\\s|<\\?xml[^>]*>|<!--.*?-->)*+";
    g_autofree char *regex = g_strconcat(
        PREAMBLE,
        is_html_type(content_type)
            ? "<(?:!--|(?:!doctype\\s+html|html|head|body|title|meta|script|style|link|h[1-6]|p|a|b"
              "|br|div|span|center|font|pre|table|form|img)[\\s/>])"
            : "<(?:!doctype\\s+html|html)[\\s>]",
        nullptr);
    return g_regex_match_simple(regex, prefix, G_REGEX_RAW | G_REGEX_CASELESS | G_REGEX_DOTALL, 0);
}
