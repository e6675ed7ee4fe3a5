/* Warns about valid words that resemble a time variable or a placeholder. */
#include "rules/syntax/private.h"

static const char *const BARE_VARIABLES[] = {"YEAR", "MONTH", "MDAY", "DEKAD", nullptr};
static const char *const BRACED_VARIABLES[] = {"PENTAD", "DOY", "HOUR", "MINUTE", nullptr};

static bool is_upper_case(const char *word)
{
    return !strpbrk(word, "abcdefghijklmnopqrstuvwxyz");
}

static void check_capture(ParseContext *context, SourceSpan span, const char *open)
{
    g_autofree char *name = g_strndup(open + 1, get_identifier_length(open + 1));
    const char *suggestion = find_nearest_name(name, BARE_VARIABLES);
    suggestion = suggestion ? suggestion : find_nearest_name(name, BRACED_VARIABLES);
    if (suggestion && (is_upper_case(name) || g_ascii_strcasecmp(name, suggestion) == 0))
        parse_add_warning(context, span,
                          "\"{%s\" captures any text; for the time variable, write {%s}", name,
                          suggestion);
}

static void check_uppercase_word(ParseContext *context, SourceSpan span, const char *word)
{
    static const char *const allowed_words[] = {"YEARLY", "MONTHLY", "DEKADAL", nullptr};
    if (g_strv_contains(allowed_words, word))
        return;
    if (strcmp(word, "OBJECT") == 0 || strcmp(word, "DEPEND") == 0)
        parse_add_warning(context, span,
                          "\"%s\" is part of a file name here; if this line goes on with the "
                          "command above, end that one with \\",
                          word);
    const char *suggestion =
        g_str_has_prefix(word, "YYYY") ? "YEAR" : find_nearest_name(word, BARE_VARIABLES);
    if (g_strv_contains(BRACED_VARIABLES, word))
        parse_add_warning(context, span, "\"%s\" is plain text; for the time variable, write {%s}",
                          word, word);
    else if (suggestion)
        parse_add_warning(context, span, "\"%s\" is plain text; did you mean the time variable %s?",
                          word, suggestion);
}

/* Counts the leading uppercase letters of `text`, up to the next time variable. */
static size_t count_uppercase(const char *text)
{
    TimeVariable variable;
    size_t length = 0;
    while (g_ascii_isupper(text[length]) && !time_variable_parse(text + length, true, &variable))
        length++;
    return length;
}

void spell_check_entry(ParseContext *context, SourceSpan span, const char *entry,
                       bool bare_variables)
{
    for (const char *cursor = entry, *end = entry_find_auxiliary(entry); cursor < end;) {
        TimeVariable variable;
        const bool is_escaped = *cursor == '\\' && cursor[1];
        const size_t uppercase_count = bare_variables ? count_uppercase(cursor) : 0;
        if (time_variable_parse(cursor + is_escaped, bare_variables, &variable)) {
            cursor += is_escaped + variable.length;
        } else if (*cursor == '{') {
            if (!is_date_format_start(cursor + 1))
                check_capture(context, span, cursor);
            cursor = find_closing_brace(cursor) + 1;
        } else if (uppercase_count > 0) {
            g_autofree char *word = g_strndup(cursor, uppercase_count);
            check_uppercase_word(context, span, word);
            cursor += uppercase_count;
        } else {
            cursor += 1 + is_escaped;
        }
    }
}

void spell_check_command(ParseContext *context, SourceSpan span, const char *command)
{
    static const char *const placeholders[] = {"OBJECT", "DEPEND", "DEPENDLIST", nullptr};
    for (const char *cursor = command; *cursor;) {
        const size_t length = get_identifier_length(cursor);
        g_autofree char *word = length > 0 ? g_strndup(cursor, length) : nullptr;
        const bool is_candidate = word && is_upper_case(word) && !strpbrk(word, "0123456789_") &&
                                  (cursor == command || strchr(" \t<>", cursor[-1]));
        const char *suggestion = is_candidate ? find_nearest_name(word, placeholders) : nullptr;
        if (suggestion && strcmp(suggestion, word) != 0)
            parse_add_warning(context, span, "\"%s\" is plain text; did you mean %s?", word,
                              suggestion);
        cursor += MAX(length, 1);
    }
}

void builder_check_quotes(RuleBuilder *builder, const char *command, SourceSpan span)
{
    char quote = '\0';
    for (const char *cursor = command; *cursor; cursor++) {
        if (*cursor == '\\' && quote != '\'' && cursor[1]) {
            cursor++;
        } else if (quote) {
            quote = *cursor == quote ? '\0' : quote;
        } else if (*cursor == '\'' || *cursor == '"') {
            quote = *cursor;
        } else if (*cursor == '#' && (cursor == command || g_ascii_isspace(cursor[-1]))) {
            cursor = strchrnul(cursor, '\n') - 1;
        } else if (strncmp(cursor, "\xE2\x80", 2) == 0 && (unsigned char)cursor[2] >= 0x98 &&
                   (unsigned char)cursor[2] <= 0x9F) { /* U+2018 to U+201F */
            parse_add_warning(builder->context, span, "\"%.3s\": %s", cursor,
                              TYPOGRAPHIC_QUOTES_HINT);
            builder->rule->command.has_typographic_quotes = true;
            return;
        }
    }
}
