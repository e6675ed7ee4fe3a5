/* Matches by backtracking like match.c, but tolerates and records the common mistakes. */
#include "rules/pattern/near_miss.h"

#include "rules/pattern/private.h"

#include <string.h>

static constexpr int MAX_STEPS = 2000;
static constexpr size_t MAX_DEVIATIONS = 4;

typedef enum {
    DEVIATION_PADDING = 1 << 0,
    DEVIATION_NAME = 1 << 1,
    DEVIATION_CASE = 1 << 2,
    DEVIATION_EXTENSION = 1 << 3,
    DEVIATION_CONFLICT = 1 << 4, /* a repeated time variable has two values */
    DEVIATION_ANY = (1 << 5) - 1
} DeviationKind;

typedef struct {
    DeviationKind kind;
    const PatternToken *token;
    DateDirective directive; /* that would match, for a date token */
    Slice text;              /* in the path, for any other */
} Deviation;

typedef struct {
    DateValues values;
    Deviation deviations[MAX_DEVIATIONS];
    size_t deviation_count;
} LenientState;

typedef struct {
    const Pattern *pattern;
    const char *path;
    bool is_directory;
    unsigned allowed_kinds;
    int budget;
    LenientState result;
    DateStatus status;
    Binding binding;
} LenientMatcher;

static bool match_from(LenientMatcher *matcher, const PatternToken *token, const char *cursor,
                       const LenientState *state);

static bool add_deviation(const LenientMatcher *matcher, LenientState *state, Deviation deviation)
{
    if (!(matcher->allowed_kinds & deviation.kind) || state->deviation_count == MAX_DEVIATIONS)
        return false;
    state->deviations[state->deviation_count++] = deviation;
    return true;
}

/* A path that has both a deviation and a bad date resembles the pattern too little. */
static bool finish_match(LenientMatcher *matcher, const LenientState *state)
{
    matcher->result = *state;
    matcher->status = pattern_resolve_date(matcher->pattern, &state->values, matcher->is_directory,
                                           &matcher->binding);
    if (matcher->is_directory)
        return matcher->status != DATE_FILTERED;
    return state->deviation_count == 0 || matcher->status == DATE_ACCEPTED;
}

/* Returns the length of the text at `cursor` that `directive` would format, or 0. */
static size_t parse_value(DateDirective directive, const char *cursor, size_t digit_count,
                          int *value)
{
    if (directive_is_name(directive))
        return directive_parse_name(directive, cursor, value);
    *value = 0;
    for (size_t i = 0; i < digit_count; i++) {
        if (!g_ascii_isdigit(cursor[i]))
            return 0;
        *value = *value * 10 + cursor[i] - '0';
    }
    char text[MAX_DIRECTIVE_SIZE];
    return directive_format(directive, *value, text) == digit_count ? digit_count : 0;
}

static bool match_directive(LenientMatcher *matcher, const PatternToken *token,
                            DateDirective directive, const char *cursor, const LenientState *state)
{
    LenientState deviated = *state;
    if (memcmp(&directive, &token->directive, sizeof directive) != 0) {
        const bool is_name = directive_is_name(directive) || directive_is_name(token->directive);
        /* Two adjacent numbers without padding would take 202411 for 1 January. */
        if (!is_name && state->deviation_count > 0 &&
            state->deviations[state->deviation_count - 1].token == token - 1 &&
            state->deviations[state->deviation_count - 1].kind == DEVIATION_PADDING)
            return false;
        const Deviation deviation = {is_name ? DEVIATION_NAME : DEVIATION_PADDING, token,
                                     .directive = directive};
        if (!add_deviation(matcher, &deviated, deviation))
            return false;
    }
    for (size_t digit_count =
             directive_is_name(directive) ? 1 : component_get_width(directive.component);
         digit_count > 0; digit_count--) {
        int value;
        const size_t length = parse_value(directive, cursor, digit_count, &value);
        LenientState extended = deviated;
        if (length > 0 &&
            (date_values_set(&extended.values, directive, value) ||
             (extended.deviation_count == 0 &&
              add_deviation(matcher, &extended,
                            (Deviation){DEVIATION_CONFLICT, token, .directive = directive}))) &&
            match_from(matcher, token + 1, cursor + length, &extended))
            return true;
    }
    return false;
}

static bool match_date(LenientMatcher *matcher, const PatternToken *token, const char *cursor,
                       const LenientState *state)
{
    if (match_directive(matcher, token, token->directive, cursor, state))
        return true;
    DateDirective directive = token->directive;
    if (directive.component == FIELD_YEAR || directive.component == COMPONENT_SHORT_YEAR ||
        directive.component == FIELD_DEKAD || directive.component == FIELD_PENTAD ||
        directive.component == COMPONENT_ISO_YEAR)
        return false;
    const bool has_names =
        directive.component == FIELD_MONTH || directive.component == COMPONENT_WEEKDAY;
    for (int style = STYLE_PADDED; style <= (has_names ? STYLE_FULL_NAME : STYLE_UNPADDED);
         style++) {
        directive.style = (DirectiveStyle)style;
        const int last_case = directive_is_name(directive) ? CASE_LOWER : CASE_TITLE;
        for (int letter_case = CASE_TITLE; letter_case <= last_case; letter_case++) {
            directive.letter_case = (LetterCase)letter_case;
            if (memcmp(&directive, &token->directive, sizeof directive) != 0 &&
                match_directive(matcher, token, directive, cursor, state))
                return true;
        }
    }
    return false;
}

/* Returns the extension at the end of `token`, which may be empty. */
static const char *get_extension(const PatternToken *token)
{
    const char *dot = token->kind == TOKEN_TEXT ? strrchr(token->text, '.') : nullptr;
    return dot && !strchr(dot, '/') ? dot : "";
}

/* Without a date, any file would resemble *.txt, so the extensions must be alike: .tif, .TIFF. */
static bool match_extension(LenientMatcher *matcher, const PatternToken *token, const char *cursor,
                            LenientState state)
{
    const char *expected = get_extension(token);
    const size_t length = strlen(cursor), expected_length = strlen(expected);
    const size_t common_length = MIN(length, expected_length);
    const bool is_alike = common_length >= 3 && MAX(length, expected_length) <= common_length + 1 &&
                          g_ascii_strncasecmp(cursor, expected, common_length) == 0;
    const Deviation deviation = {DEVIATION_EXTENSION, token, .text = {cursor, length}};
    return !matcher->is_directory && (!*cursor || *cursor == '.') && !strchr(cursor, '/') &&
           (is_alike || matcher->pattern->field_mask) &&
           add_deviation(matcher, &state, deviation) && finish_match(matcher, &state);
}

static bool match_literal(LenientMatcher *matcher, const PatternToken *token, const char *cursor,
                          const LenientState *state)
{
    const size_t length = matcher->is_directory ? strnlen(cursor, token->length) : token->length;
    if (strncmp(cursor, token->text, length) == 0) {
        if (match_from(matcher, token + 1, cursor + length, state))
            return true;
    } else if (g_ascii_strncasecmp(cursor, token->text, length) == 0) {
        LenientState deviated = *state;
        if (add_deviation(matcher, &deviated,
                          (Deviation){DEVIATION_CASE, token, .text = {cursor, length}}) &&
            match_from(matcher, token + 1, cursor + length, &deviated))
            return true;
    }
    const size_t stem_length = token->length - strlen(get_extension(token));
    return token[1].kind == TOKEN_END && stem_length < token->length &&
           strncmp(cursor, token->text, stem_length) == 0 &&
           match_extension(matcher, token, cursor + stem_length, *state);
}

/* Returns where the extension of `name` starts: at `expected` if more extensions follow it, as in
 * a.hdf.xml, or else at the last dot. Returns nullptr if it has none. */
static const char *find_extension(const char *name, const char *expected)
{
    for (const char *dot = strchr(name, '.'); dot; dot = strchr(dot + 1, '.'))
        if (g_str_has_prefix(dot, expected) && dot[strlen(expected)] == '.')
            return dot;
    return strrchr(name, '.');
}

static bool match_wildcard(LenientMatcher *matcher, const PatternToken *token, const char *cursor,
                           const LenientState *state)
{
    const bool is_capture = token->kind == TOKEN_CAPTURE;
    const Regex *regex = is_capture ? matcher->pattern->captures->regex[token->index] : nullptr;
    size_t max_length = strcspn(cursor, "/");
    /* A wildcard just before the pattern's extension must not consume a different extension. */
    if (matcher->allowed_kinds & DEVIATION_EXTENSION && !cursor[max_length] &&
        get_extension(token + 1) == token[1].text && token[2].kind == TOKEN_END) {
        const char *extension = find_extension(cursor, token[1].text);
        max_length = extension ? (size_t)(extension - cursor) : max_length;
    }
    for (size_t length = max_length + 1; length-- > is_capture && matcher->budget > 0;)
        if ((!regex || regex_matches(regex, cursor, length)) &&
            match_from(matcher, token + 1, cursor + length, state))
            return true;
    return false;
}

static bool match_from(LenientMatcher *matcher, const PatternToken *token, const char *cursor,
                       const LenientState *state)
{
    if (--matcher->budget <= 0)
        return false;
    if (matcher->is_directory && !*cursor)
        return finish_match(matcher, state);
    switch (token->kind) {
    case TOKEN_END:
        if (*cursor)
            return !*get_extension(token - 1) && match_extension(matcher, token, cursor, *state);
        return finish_match(matcher, state);
    case TOKEN_TEXT:
        return match_literal(matcher, token, cursor, state);
    case TOKEN_DATE:
        return match_date(matcher, token, cursor, state);
    default:
        return match_wildcard(matcher, token, cursor, state);
    }
}

static bool match_leniently(LenientMatcher *matcher, unsigned allowed_kinds)
{
    matcher->allowed_kinds = allowed_kinds;
    matcher->budget = MAX_STEPS;
    return match_from(matcher, matcher->pattern->tokens, matcher->path,
                      &(LenientState){.values = VALUES_UNSET});
}

static void append_deviation(GString *text, const Deviation *deviation)
{
    const PatternToken *token = deviation->token;
    const int length = (int)deviation->text.length;
    if (deviation->kind == DEVIATION_CASE) {
        g_string_append_printf(text, "the letter case differs; write \"%.*s\" for \"%s\"", length,
                               deviation->text.text, token->text);
        return;
    }
    if (deviation->kind == DEVIATION_EXTENSION) {
        g_string_append_printf(text, "the extension differs; write \"%.*s\" for \"%s\"", length,
                               deviation->text.text, get_extension(token));
        return;
    }
    if (deviation->kind == DEVIATION_CONFLICT) {
        g_string_append_printf(text, "%s has two different values; is it in the wrong directory?",
                               token->text);
        return;
    }
    const DateDirective directive = deviation->directive;
    const char *cause = directive.style == STYLE_PADDED ? "a number has leading zeros"
                                                        : "a leading zero is missing";
    if (directive_is_name(directive))
        cause =
            directive.component == FIELD_MONTH ? "it has a month name" : "it has a weekday name";
    else if (directive_is_name(token->directive))
        cause = "it has a number for a name";
    if (directive_is_name(directive) && directive.style == token->directive.style)
        cause = "the letter case differs";
    g_autofree char *replacement = directive_get_text(directive);
    g_string_append_printf(text, "%s; write %s for %s", cause, replacement, token->text);
}

static const char *describe_date_status(const LenientMatcher *matcher)
{
    const Pattern *pattern = matcher->pattern;
    if (matcher->status == DATE_OFF_STEP)
        return "its time is off the STEP; change STEP, or add an OFFSET";
    Pattern any_calendar = *pattern;
    any_calendar.other_calendars = (1U << CALENDAR_COUNT) - 1;
    if (!pattern_has_week(pattern) && pattern_resolve_date(&any_calendar, &matcher->result.values,
                                                           false, &(Binding){}) == DATE_ACCEPTED)
        return "its date does not exist in the rule's calendar; for a model's dates, set the "
               "option calendar to 360_day, noleap or all_leap";
    return matcher->status == DATE_WRONG_END
               ? "its end date is impossible, or before its start"
               : "its date is impossible; are the time variables in the right order?";
}

bool pattern_find_near_miss(const Pattern *pattern, const char *path, NearMiss *miss)
{
    static const unsigned attempts[] = {0, DEVIATION_PADDING, DEVIATION_NAME, DEVIATION_CASE,
                                        DEVIATION_ANY};
    LenientMatcher matcher = {.pattern = pattern, .path = path};
    if (!match_leniently(&matcher, DEVIATION_ANY))
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(attempts) && !match_leniently(&matcher, attempts[i]);)
        i++;
    const LenientState *result = &matcher.result;
    if (result->deviation_count == 0 &&
        (matcher.status == DATE_ACCEPTED || matcher.status == DATE_FILTERED))
        return false;
    GString *cause = g_string_new(result->deviation_count ? "" : describe_date_status(&matcher));
    *miss =
        (NearMiss){.date = matcher.status == DATE_IMPOSSIBLE ? DATE_UNSET : matcher.binding.date};
    for (size_t i = 0; i < result->deviation_count; i++) {
        const Deviation *deviation = &result->deviations[i];
        append_deviation(g_string_append(cause, i > 0 ? ", and " : ""), deviation);
        if (deviation->kind == DEVIATION_EXTENSION)
            miss->expected_path = g_strdup_printf("%.*s%s", (int)(deviation->text.text - path),
                                                  path, get_extension(deviation->token));
    }
    miss->cause = g_string_free(cause, FALSE);
    return true;
}

bool pattern_may_miss_under(const Pattern *pattern, const char *directory)
{
    return match_leniently(
        &(LenientMatcher){.pattern = pattern, .path = directory, .is_directory = true},
        DEVIATION_ANY);
}

void near_miss_clear(NearMiss *miss)
{
    g_clear_pointer(&miss->cause, g_free);
    g_clear_pointer(&miss->expected_path, g_free);
}
