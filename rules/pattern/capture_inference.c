#include "rules/pattern/capture_inference.h"

#include "rules/pattern/private.h"

#include <string.h>

#define UNKNOWN "\x01" /* replaces a token without a value */

bool capture_is_complete(Slice capture)
{
    return capture.text && !memchr(capture.text, *UNKNOWN, capture.length);
}

static char *format_partial_path(const Pattern *pattern, const Binding *known)
{
    GString *text = g_string_new(nullptr);
    for (const PatternToken *token = pattern->tokens; token->kind != TOKEN_END; token++) {
        const Slice capture = token_get_capture(token, known);
        if (capture.text)
            g_string_append_len(text, capture.text, (gssize)capture.length);
        else
            g_string_append(text, token->kind == TOKEN_TEXT ? token->text : UNKNOWN);
    }
    return g_string_free(text, FALSE);
}

/* The regex has one group per TOKEN_CAPTURE. */
static GRegex *compile_regex(const Pattern *pattern)
{
    g_autoptr(GString) regex = g_string_new("^");
    for (const PatternToken *token = pattern->tokens; token->kind != TOKEN_END; token++) {
        g_autofree char *escaped = nullptr;
        if (token->kind == TOKEN_TEXT)
            g_string_append(regex, escaped = g_regex_escape_string(token->text, -1));
        else if (token->kind == TOKEN_CAPTURE)
            g_string_append(regex, "([^/]+)");
        else if (token->kind == TOKEN_DATE && token->length == 0)
            g_string_append_printf(regex, "(?:" UNKNOWN "|%s+)",
                                   directive_is_name(token->directive) ? "[A-Za-z]" : "\\d");
        else
            g_string_append_printf(regex, "(?:" UNKNOWN "|\\d{%zu})", token->length);
    }
    return g_regex_new(g_string_append_c(regex, '$')->str, G_REGEX_RAW, 0, nullptr);
}

char *pattern_infer_captures(const Pattern *pattern, const Pattern *source, const Binding *known,
                             Binding *inferred)
{
    *inferred = (Binding){.date = DATE_UNSET};
    char *text = format_partial_path(source, known);
    g_autoptr(GRegex) regex = compile_regex(pattern);
    g_autoptr(GMatchInfo) match = nullptr;
    if (!regex || !g_regex_match(regex, text, 0, &match))
        return text;
    int group = 0;
    for (const PatternToken *token = pattern->tokens; token->kind != TOKEN_END; token++) {
        int start = 0, end = 0;
        if (token->kind != TOKEN_CAPTURE || !g_match_info_fetch_pos(match, ++group, &start, &end))
            continue;
        const Slice value = {text + start, (size_t)(end - start)};
        const Regex *constraint = pattern->captures->regex[token->index];
        if (!capture_is_complete(value) || !constraint ||
            regex_matches(constraint, value.text, value.length))
            inferred->capture[token->index] = value;
    }
    return text;
}
