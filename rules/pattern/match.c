/* Matches paths by backtracking over captures and stars, longest first, up to MAX_MATCH_COST. */
#include "rules/pattern/private.h"

#include <string.h>

static constexpr int MAX_MATCH_COST = 200000;
static constexpr int REGEX_COST = 100;

typedef struct {
    const Pattern *pattern;
    const char *start, *end;
    bool is_directory; /* the text is a prefix that ends in a slash */
    Binding *binding;
    int budget;
} PatternMatcher;

static bool match_from(PatternMatcher *matcher, const PatternToken *token, const char *cursor,
                       DateValues values);

static bool finish_match(const PatternMatcher *matcher, const DateValues *values)
{
    return pattern_resolve_date(matcher->pattern, values, matcher->is_directory,
                                matcher->binding) == DATE_ACCEPTED;
}

static bool parse_digits(const PatternToken *token, const char *cursor, size_t length,
                         DateValues *values)
{
    int value = 0;
    for (size_t i = 0; i < length; i++) {
        if (cursor[i] < '0' || cursor[i] > '9')
            return false;
        value = value * 10 + cursor[i] - '0';
    }
    return date_values_set(values, token->directive, value);
}

/* Matches a name or an unpadded number, and then the remaining tokens. */
static bool match_variable_width(PatternMatcher *matcher, const PatternToken *token,
                                 const char *cursor, DateValues values)
{
    if (directive_is_name(token->directive)) {
        int value;
        const size_t length = directive_parse_name(token->directive, cursor, &value);
        return length > 0 && date_values_set(&values, token->directive, value) &&
               match_from(matcher, token + 1, cursor + length, values);
    }
    for (size_t length = *cursor == '0' ? 1 : component_get_width(token->directive.component);
         length > 0 && --matcher->budget > 0; length--) {
        DateValues extended = values;
        if (parse_digits(token, cursor, length, &extended) &&
            match_from(matcher, token + 1, cursor + length, extended))
            return true;
    }
    return false;
}

/* A one-character lookahead that avoids the regex and the recursion for most candidates. */
static bool can_start_with(const PatternToken *token, char character)
{
    if (token->kind == TOKEN_TEXT)
        return character == token->text[0];
    if (token->kind == TOKEN_DATE)
        return directive_is_name(token->directive) ? g_ascii_isalpha(character)
                                                   : g_ascii_isdigit(character);
    return token->kind != TOKEN_END || !character;
}

static bool is_capture_valid(PatternMatcher *matcher, const PatternToken *token, Slice text,
                             bool is_name_start)
{
    const Regex *regex = matcher->pattern->captures->regex[token->index];
    if (text.length == 0 || !is_wildcard_value_valid(text, is_name_start))
        return false;
    matcher->budget -= regex ? REGEX_COST : 0;
    return !regex || regex_matches(regex, text.text, text.length);
}

static bool match_wildcard(PatternMatcher *matcher, const PatternToken *token, const char *cursor,
                           DateValues values)
{
    const bool is_name_start = cursor == matcher->start || cursor[-1] == '/';
    if (is_name_start && (*cursor == '.' || *cursor == '/'))
        return false;
    Slice *capture =
        token->kind == TOKEN_CAPTURE ? &matcher->binding->capture[token->index] : nullptr;
    for (size_t candidate_count = strcspn(cursor, "/") + 1;
         candidate_count > 0 && --matcher->budget > 0; candidate_count--) {
        const Slice text = {cursor, candidate_count - 1};
        if (!can_start_with(token + 1, cursor[text.length]) ||
            (capture && !is_capture_valid(matcher, token, text, is_name_start)))
            continue;
        if (capture)
            *capture = text;
        if (match_from(matcher, token + 1, cursor + text.length, values))
            return true;
    }
    if (capture)
        *capture = (Slice){};
    return false;
}

/* Most literals are one separator, for which calling memcmp costs more than comparing. */
static bool starts_with(const char *cursor, Slice text)
{
    return *cursor == *text.text &&
           (text.length == 1 || memcmp(cursor, text.text, text.length) == 0);
}

static bool match_from(PatternMatcher *matcher, const PatternToken *token, const char *cursor,
                       DateValues values)
{
    for (; token->kind != TOKEN_END; token++) {
        const size_t remaining = (size_t)(matcher->end - cursor);
        if (matcher->is_directory && remaining == 0)
            return finish_match(matcher, &values);
        if (token->kind == TOKEN_DATE && token->length == 0)
            return match_variable_width(matcher, token, cursor, values);
        Slice text = {token->text, token->length};
        if (token->kind == TOKEN_CAPTURE)
            text = matcher->binding->capture[token->index];
        if (token->kind == TOKEN_STAR || !text.text)
            return match_wildcard(matcher, token, cursor, values);
        if (text.length > remaining)
            return matcher->is_directory && token->kind == TOKEN_TEXT &&
                   memcmp(cursor, text.text, remaining) == 0 && finish_match(matcher, &values);
        if (token->kind == TOKEN_DATE ? !parse_digits(token, cursor, token->length, &values)
                                      : !starts_with(cursor, text))
            return false;
        cursor += text.length;
    }
    return cursor == matcher->end && !matcher->is_directory && finish_match(matcher, &values);
}

static bool match_text(const Pattern *pattern, const char *text, bool is_directory,
                       Binding *binding)
{
    *binding = (Binding){.date = DATE_UNSET};
    const char *end = text + strlen(text);
    PatternMatcher matcher = {pattern, text, end, is_directory, binding, MAX_MATCH_COST};
    return match_from(&matcher, pattern->tokens, text, VALUES_UNSET);
}

bool pattern_match(const Pattern *pattern, const char *path, Binding *binding)
{
    const PatternToken *first = pattern->tokens;
    return (first->kind != TOKEN_TEXT || *first->text == *path) &&
           match_text(pattern, path, false, binding);
}

bool pattern_match_directory(const Pattern *pattern, const char *directory, Binding *binding)
{
    const size_t length = strlen(directory);
    char text[PATH_MAX];
    if (length + 2 > sizeof text ||
        (length == 0 && (*pattern_get_prefix(pattern) == '/' || pattern_is_url(pattern))))
        return false;
    char *end = stpcpy(text, directory);
    if (length > 0 && end[-1] != '/')
        stpcpy(end, "/");
    Binding found;
    if (!match_text(pattern, text, true, &found))
        return false;
    for (size_t i = 0; i < MAX_CAPTURES; i++)
        if (found.capture[i].text)
            found.capture[i].text = directory + (found.capture[i].text - text);
    if (binding)
        *binding = found;
    return true;
}
