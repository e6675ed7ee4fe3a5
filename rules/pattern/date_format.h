/* Date formats with strftime's directives in the C locale, as in {%d%b%Y} and {end:%Y%m%d}. A
 * format is the text between the braces. */
#pragma once

#include "rules/pattern/date_set.h"

/* Continues DateField with the values that a Date does not store. */
enum {
    COMPONENT_SHORT_YEAR = FIELD_COUNT,
    COMPONENT_ISO_YEAR,
    COMPONENT_ISO_WEEK,
    COMPONENT_WEEKDAY,
    COMPONENT_COUNT
};

constexpr unsigned WEEK_COMPONENTS =
    FIELD_BIT(COMPONENT_ISO_YEAR) | FIELD_BIT(COMPONENT_ISO_WEEK) | FIELD_BIT(COMPONENT_WEEKDAY);

typedef enum : uint8_t {
    STYLE_PADDED,
    STYLE_UNPADDED,
    STYLE_ABBREVIATION,
    STYLE_FULL_NAME
} DirectiveStyle;

typedef enum : uint8_t {
    CASE_TITLE,
    CASE_UPPER,
    CASE_LOWER
} LetterCase;

typedef struct {
    uint8_t component; /* a DateField or COMPONENT_ constant */
    DirectiveStyle style;
    LetterCase letter_case;
    bool is_end; /* of the period's last minute instead of its first */
} DateDirective;

typedef struct {
    char literal; /* '\0' for a directive */
    DateDirective directive;
    char text[sizeof "%^b"]; /* of the directive */
} DateFormatItem;

constexpr char END_PREFIX[] = "end:";
constexpr size_t MAX_DIRECTIVE_SIZE = sizeof "September";

static inline bool directive_is_name(DateDirective directive)
{
    return directive.style >= STYLE_ABBREVIATION;
}

/* Returns whether `text` starts with % or end:%. */
bool is_date_format_start(const char *text);

/* Returns a new array of DateFormatItem, or nullptr on error. */
GArray *date_format_parse(const char *format, size_t length, GError **error);

/* Returns the length of a valid format that starts at `text` and ends before `terminator`, or 0. */
size_t date_format_get_length(const char *text, char terminator);

/* Returns whether each member of `set` gives the valid `format` one value. */
bool date_format_is_determined(const char *format, size_t length, const DateSet *set);

/* Formats the member of `set` at `date`, which must determine `format`. Free the result. */
char *date_format_expand(const char *format, const DateSet *set, const Date *date);

/* Returns the number of digits of a padded `component`. */
size_t component_get_width(unsigned component);

/* Returns FIELD_UNSET unless `date` determines `component`. */
int date_get_component(const Date *date, unsigned component);

/* Returns the value for the member of `set` at `date`, or FIELD_UNSET. */
int directive_get_value(DateDirective directive, const DateSet *set, const Date *date);

/* Writes `value` without a terminating NUL, and returns its length. */
size_t directive_format(DateDirective directive, int value, char text[MAX_DIRECTIVE_SIZE]);

/* Returns `directive` in braces, as a pattern has it, or nullptr if it has no letter. Free it. */
char *directive_get_text(DateDirective directive);

/* Parses the month or weekday name at the start of `text`. Returns its length, or 0. */
size_t directive_parse_name(DateDirective directive, const char *text, int *value);
