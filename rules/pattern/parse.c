#include "rules/pattern/error.h"
#include "rules/pattern/path.h"
#include "rules/pattern/private.h"

#include <string.h>

static constexpr unsigned MAX_VARIABLES = 64;
/* During canonicalization, each variable is encoded as this byte, then 0x80 + its index. */
static constexpr char PLACEHOLDER_BYTE = 1;

typedef struct {
    const PatternContext *context;
    GString *encoded;
    GArray *variables; /* of PatternToken */
} PatternParser;

static void captures_clear(void *data)
{
    CaptureTable *captures = data;
    for (unsigned i = 0; i < captures->count; i++) {
        g_free(captures->name[i]);
        regex_free(captures->regex[i]);
    }
}

CaptureTable *capture_table_new(void)
{
    return g_rc_box_new0(CaptureTable);
}

void capture_table_unref(CaptureTable *captures)
{
    g_rc_box_release_full(captures, captures_clear);
}

static bool is_name_equal(const char *name, const char *text, size_t length)
{
    return strncmp(name, text, length) == 0 && !name[length];
}

int capture_table_find(const CaptureTable *captures, const char *name, size_t length)
{
    for (unsigned i = 0; i < captures->count; i++)
        if (is_name_equal(captures->name[i], name, length))
            return (int)i;
    return -1;
}

size_t get_identifier_length(const char *text)
{
    size_t length = 0;
    while (g_ascii_isalnum(text[length]) || text[length] == '_')
        length++;
    return g_ascii_isdigit(*text) ? 0 : length;
}

const char *find_closing_brace(const char *open_brace)
{
    int depth = 0;
    for (const char *cursor = open_brace; *cursor; cursor++) {
        if (*cursor == '\\' && cursor[1])
            cursor++;
        else if (*cursor == '{')
            depth++;
        else if (*cursor == '}' && --depth == 0)
            return cursor;
    }
    return nullptr;
}

bool time_variable_lookup(const char *name, size_t length, TimeVariable *variable)
{
    *variable = (TimeVariable){FIELD_YEAR, is_name_equal("YeaR", name, length), length};
    while (!variable->short_year && !is_name_equal(DATE_FIELDS[variable->field].name, name, length))
        if (++variable->field == FIELD_COUNT)
            return false;
    return true;
}

bool time_variable_parse(const char *text, bool allow_bare, TimeVariable *variable)
{
    static const struct {
        const char *name, *excluded_word;
    } bare_words[] = {
        {"YEAR", "YEARLY"}, {"YeaR", nullptr},    {"MONTH", "MONTHLY"},
        {"MDAY", nullptr},  {"DEKAD", "DEKADAL"},
    };
    if (*text == '{') {
        const size_t length = get_identifier_length(text + 1);
        if (text[length + 1] != '}' || !time_variable_lookup(text + 1, length, variable))
            return false;
        variable->length += 2;
        return true;
    }
    for (size_t i = 0; allow_bare && i < G_N_ELEMENTS(bare_words); i++) {
        const char *name = bare_words[i].name, *excluded = bare_words[i].excluded_word;
        if (*text == *name && strncmp(text, name, strlen(name)) == 0)
            return !(excluded && strncmp(text, excluded, strlen(excluded)) == 0) &&
                   time_variable_lookup(text, strlen(name), variable);
    }
    return false;
}

static size_t add_variable(PatternParser *parser, PatternToken token, const char *source,
                           size_t length)
{
    token.text = g_strndup(source, length);
    g_string_append_c(parser->encoded, PLACEHOLDER_BYTE);
    g_string_append_c(parser->encoded, (char)(0x80 + parser->variables->len));
    g_array_append_val(parser->variables, token);
    return length;
}

static PatternToken make_date_token(DateDirective directive)
{
    const size_t width = component_get_width(directive.component);
    return (PatternToken){.kind = TOKEN_DATE,
                          .length = directive.style == STYLE_PADDED ? width : 0,
                          .directive = directive};
}

/* Returns the number of bytes consumed, or 0 on error. */
static size_t parse_date_format(PatternParser *parser, const char *open_brace, GError **error)
{
    const char *close_brace = strchr(open_brace, '}');
    if (!close_brace)
        return rules_set_error(error, "\"%.3s\" is never closed; write \\{ for a plain brace",
                               open_brace);
    g_autoptr(GArray) items =
        date_format_parse(open_brace + 1, (size_t)(close_brace - open_brace - 1), error);
    if (!items)
        return 0;
    for (unsigned i = 0; i < items->len; i++) {
        const DateFormatItem *item = &g_array_index(items, DateFormatItem, i);
        if (item->literal) {
            g_string_append_c(parser->encoded, item->literal);
            continue;
        }
        PatternToken token = make_date_token(item->directive);
        token.has_previous = i > 0;
        if (token.has_previous)
            g_array_index(parser->variables, PatternToken, parser->variables->len - 1).has_next =
                true;
        g_autofree char *text =
            g_strconcat("{", item->directive.is_end ? END_PREFIX : "", item->text, "}", nullptr);
        add_variable(parser, token, text, strlen(text));
    }
    return (size_t)(close_brace + 1 - open_brace);
}

static bool set_capture_regex(CaptureTable *captures, int index, const char *regex, GError **error)
{
    if (!captures->regex[index])
        captures->regex[index] = regex_new(regex, REGEX_WHOLE, error);
    else if (strcmp(regex_get_text(captures->regex[index]), regex) != 0)
        return rules_set_error(error,
                               "\"%s\" is a second regular expression for {%s}; one is enough",
                               regex, captures->name[index]);
    return captures->regex[index] != nullptr;
}

/* This and parse_element return the number of bytes consumed, or 0 on error. */
static size_t parse_capture(PatternParser *parser, const char *open_brace, GError **error)
{
    CaptureTable *captures = parser->context->captures;
    g_autofree char *name = g_strndup(open_brace + 1, get_identifier_length(open_brace + 1));
    const char *name_end = open_brace + 1 + strlen(name),
               *close_brace = find_closing_brace(open_brace);
    TimeVariable variable;
    if (!close_brace)
        return rules_set_error(error, "\"{%s\" is never closed; write \\{ for a plain brace", name);
    if (!*name || (*name_end != '}' && *name_end != ':'))
        return rules_set_error(
            error, "\"%.*s\" is neither {name} nor {name:REGEX}; write \\{ for a plain brace",
            (int)(close_brace + 1 - open_brace), open_brace);
    if (time_variable_lookup(name, strlen(name), &variable))
        return rules_set_error(error, "\"{%s:\" is a time variable: filter it with [* %s=... *]",
                               name, name);
    int index = capture_table_find(captures, name, strlen(name));
    if (index < 0) {
        if (captures->count == MAX_CAPTURES)
            return rules_set_error(error, "\"{%s\" is past the limit of %d captures in a rule",
                                   name, MAX_CAPTURES);
        index = (int)captures->count++;
        captures->name[index] = g_strdup(name);
    }
    g_autofree char *regex =
        *name_end == ':' ? g_strndup(name_end + 1, (size_t)(close_brace - name_end - 1)) : nullptr;
    if (regex && !set_capture_regex(captures, index, regex, error))
        return 0;
    return add_variable(parser, (PatternToken){.kind = TOKEN_CAPTURE, .index = (unsigned)index},
                        open_brace, (size_t)(close_brace + 1 - open_brace));
}

static bool is_capture_start(const PatternContext *context, const char *cursor)
{
    if (*cursor != '{' || !context->no_new_captures)
        return *cursor == '{';
    const size_t length = get_identifier_length(cursor + 1);
    return cursor[length + 1] == '}' &&
           capture_table_find(context->captures, cursor + 1, length) >= 0;
}

static size_t parse_element(PatternParser *parser, const char *cursor, GError **error)
{
    const bool escaped = *cursor == '\\' && cursor[1];
    TimeVariable variable;
    if (g_ascii_iscntrl(cursor[escaped]))
        return rules_set_error(error, "a file name holds a tab or another control character");
    if (time_variable_parse(cursor + escaped, parser->context->bare_variables, &variable)) {
        if (escaped) {
            g_string_append_len(parser->encoded, cursor + 1, (gssize)variable.length);
            return variable.length + 1;
        }
        const PatternToken token = make_date_token((DateDirective){
            .component = variable.short_year ? COMPONENT_SHORT_YEAR : (uint8_t)variable.field});
        return add_variable(parser, token, cursor, variable.length);
    }
    if (escaped && g_ascii_isalnum(cursor[1]))
        return rules_set_error(error, "\"%.2s\" is not an escape; directories are separated by /",
                               cursor);
    if (*cursor == '{' && !parser->context->no_date_formats && is_date_format_start(cursor + 1))
        return parse_date_format(parser, cursor, error);
    if (is_capture_start(parser->context, cursor))
        return parse_capture(parser, cursor, error);
    if (*cursor == '*' && cursor[1] == '*')
        return rules_set_error(error, "\"**\" is not supported: a * stays within one directory, so "
                                      "write */* or name the directory itself");
    if (*cursor == '*')
        return add_variable(parser, (PatternToken){.kind = TOKEN_STAR}, cursor, 1);
    g_string_append_c(parser->encoded, cursor[escaped]);
    return 1U + escaped;
}

static bool check_url(const char *text, GError **error)
{
    static const char *const schemes[] = {"ftp://",   "ftps://", "sftp://", "http://",
                                          "https://", "s3://",   nullptr};
    g_autofree char *scheme = g_strndup(text, path_get_scheme_length(text));
    if (!*scheme)
        return true;
    if (!g_strv_contains(schemes, scheme))
        return rules_set_error(
            error, "\"%s\" is not supported; a URL is ftp, ftps, sftp, http, https or s3", scheme);
    const char *host = text + strlen(scheme), *end = host + strcspn(host, "/");
    const char *colon = host + strcspn(host, ":[/");
    /* A port is all digits. A password may contain a slash, or a comma that truncated the entry. */
    if (*colon == ':' && colon + 1 + strspn(colon + 1, "0123456789") != end)
        return rules_set_error(error, "only a port's number may follow a URL's colon; a password "
                                      "belongs in ~/.netrc");
    return end > host || rules_set_error(error, "\"%s\" has no server's name after it", scheme);
}

/* Directives that were written within one pair of braces are shown so. */
static void add_token(Pattern *pattern, GString *text, PatternToken token)
{
    pattern->tokens[pattern->token_count++] = token;
    const char *start = token.has_previous ? strchr(token.text, '%') : token.text;
    g_string_append_len(text, start, (gssize)strlen(start) - token.has_next);
    if (token.kind == TOKEN_DATE) {
        *(token.directive.is_end ? &pattern->end_components : &pattern->start_components) |=
            FIELD_BIT(token.directive.component);
        pattern->has_date_format |= strchr(token.text, '%') != nullptr;
    }
    if (token.kind == TOKEN_CAPTURE)
        pattern->capture_mask |= 1U << token.index;
    pattern->has_star |= token.kind == TOKEN_STAR;
}

static Pattern *build_pattern(const PatternParser *parser, const char *encoded, GError **error)
{
    g_autoptr(Pattern) pattern = g_new0(Pattern, 1);
    pattern->tokens = g_new0(PatternToken, 2 * parser->variables->len + 2);
    pattern->captures = g_rc_box_acquire(parser->context->captures);
    GString *text = g_string_new(nullptr);
    while (*encoded) {
        const unsigned index = (unsigned char)encoded[1] - 0x80U;
        if (*encoded == PLACEHOLDER_BYTE && index < parser->variables->len) {
            PatternToken token = g_array_index(parser->variables, PatternToken, index);
            token.text = g_strdup(token.text);
            add_token(pattern, text, token);
            encoded += 2;
        } else {
            const size_t length = (size_t)(strchrnul(encoded + 1, PLACEHOLDER_BYTE) - encoded);
            add_token(pattern, text,
                      (PatternToken){TOKEN_TEXT, 0, length, .text = g_strndup(encoded, length)});
            encoded += length;
        }
    }
    pattern->text = g_string_free(text, FALSE);
    pattern->is_ranged = pattern->end_components && parser->context->has_free_end;
    return pattern_init_date_set(pattern, error) ? g_steal_pointer(&pattern) : nullptr;
}

static void clear_token(void *token)
{
    g_free(((PatternToken *)token)->text);
}

static bool parse_elements(PatternParser *parser, const char *text, GError **error)
{
    for (size_t consumed = 0; *text; text += consumed) {
        consumed = parse_element(parser, text, error);
        if (!consumed)
            return false;
        if (parser->variables->len > MAX_VARIABLES)
            return rules_set_error(error, "a file name has more than the limit of %u variables",
                                   MAX_VARIABLES);
        if (parser->encoded->len >= PATH_MAX)
            return rules_set_error(error, "a file name is longer than the limit of %d bytes",
                                   PATH_MAX);
    }
    return true;
}

Pattern *pattern_parse(const char *text, const PatternContext *context, GError **error)
{
    g_autoptr(GString) encoded = g_string_new(nullptr);
    g_autoptr(GArray) variables = g_array_new(FALSE, FALSE, sizeof(PatternToken));
    g_array_set_clear_func(variables, clear_token);
    PatternParser parser = {context, encoded, variables};
    if (!check_url(text, error) || !parse_elements(&parser, text, error))
        return nullptr;
    g_autofree char *canonical = path_canonicalize(encoded->str, context->directory);
    Pattern *pattern = nullptr;
    if (!*canonical || strcmp(canonical, "/") == 0)
        rules_set_error(
            error, "\"%s\" names the whole of the rule file's directory, or of the disk", text);
    else if (strchr(context->directory, PLACEHOLDER_BYTE))
        rules_set_error(error, "the name of the rule file's directory holds a control character");
    else
        pattern = build_pattern(&parser, canonical, error);
    if (pattern)
        pattern->is_directory = g_str_has_suffix(text, "/");
    return pattern;
}

void pattern_set_prefix(Pattern *pattern, const char *prefix)
{
    const bool had_prefix = pattern->tokens[0].kind == TOKEN_TEXT;
    const bool has_prefix = *prefix != '\0';
    const size_t rest_count = pattern->token_count - had_prefix;
    PatternToken *tokens = g_new0(PatternToken, rest_count + 2);
    if (has_prefix)
        tokens[0] = (PatternToken){TOKEN_TEXT, 0, strlen(prefix), .text = g_strdup(prefix)};
    memcpy(tokens + has_prefix, pattern->tokens + had_prefix, rest_count * sizeof *tokens);
    if (had_prefix)
        g_free(pattern->tokens[0].text);
    g_free(pattern->tokens);
    pattern->tokens = tokens;
    pattern->token_count = rest_count + has_prefix;
}

char *pattern_escape(const char *text)
{
    GString *escaped = g_string_new(nullptr);
    for (; *text; text++) {
        if (strchr("\\{}*[", *text))
            g_string_append_c(escaped, '\\');
        g_string_append_c(escaped, *text);
    }
    return g_string_free(escaped, FALSE);
}
