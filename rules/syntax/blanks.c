#include "rules/syntax/blanks.h"

#include <glib.h>
#include <string.h>

static const char *const NO_BREAK_SPACES[] = {"\u00A0", "\u2007", "\u202F"};

static size_t get_blank_length(const char *text)
{
    for (size_t i = 0; (unsigned char)*text >= 0x80 && i < G_N_ELEMENTS(NO_BREAK_SPACES); i++)
        if (g_str_has_prefix(text, NO_BREAK_SPACES[i]))
            return strlen(NO_BREAK_SPACES[i]);
    return *text == ' ' || *text == '\t';
}

const char *skip_blanks(const char *text)
{
    for (size_t length; (length = get_blank_length(text)) > 0;)
        text += length;
    return text;
}

const char *skip_empty_fields(const char *text)
{
    while (*(text = skip_blanks(text)) == ';')
        text++;
    return text;
}

const char *trim_blanks(const char *start, const char *end)
{
    while (end > start) {
        const char *last = g_utf8_find_prev_char(start, end);
        if (!last || (size_t)(end - last) != (g_ascii_isspace(*last) ? 1 : get_blank_length(last)))
            break;
        end = last;
    }
    return end;
}

char *strip_blanks(char *text)
{
    const char *start = skip_blanks(g_strchug(text));
    const size_t length = (size_t)(trim_blanks(start, start + strlen(start)) - start);
    memmove(text, start, length);
    text[length] = '\0';
    return text;
}
