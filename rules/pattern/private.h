/* The representation of a Pattern. */
#pragma once

#include "rules/pattern/date_format.h"
#include "rules/pattern/parse.h"

typedef enum {
    TOKEN_END,
    TOKEN_TEXT,
    TOKEN_DATE,
    TOKEN_CAPTURE,
    TOKEN_STAR
} PatternTokenKind;

typedef struct {
    PatternTokenKind kind;
    unsigned index; /* of a capture */
    size_t length;  /* of `text` for TOKEN_TEXT, or the digits of a padded number; else 0 */
    char *text;     /* the literal to match, or the source text of a variable */
    DateDirective directive;
    bool has_previous, has_next; /* another directive is written within the same braces */
} PatternToken;

struct Pattern {
    PatternToken *tokens; /* terminated by TOKEN_END */
    size_t token_count;
    char *text;
    CaptureTable *captures;
    DateSet date_set;
    unsigned field_mask, capture_mask;
    unsigned start_components, end_components; /* FIELD_BIT masks of the directives */
    unsigned other_calendars;                  /* `1 << calendar` for each that also matches */
    bool has_star, has_date_format, is_ranged, is_directory;
    int first_year, last_year; /* the preferred range for YeaR */
};

/* The values parsed from a name, by component. All others are FIELD_UNSET. */
typedef struct {
    int16_t start[COMPONENT_COUNT], end[COMPONENT_COUNT];
} DateValues;

constexpr DateValues VALUES_UNSET = {{-1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1},
                                     {-1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1}};

/* Returns false if the name has already given `directive` another value. */
static inline bool date_values_set(DateValues *values, DateDirective directive, int value)
{
    int16_t *slot = &(directive.is_end ? values->end : values->start)[directive.component];
    const bool is_consistent = *slot == FIELD_UNSET || *slot == value;
    *slot = (int16_t)value;
    return is_consistent;
}

typedef enum {
    DATE_ACCEPTED,
    DATE_FILTERED,
    DATE_IMPOSSIBLE,
    DATE_OFF_STEP,
    DATE_WRONG_END /* before the start of a range, or not the end of an object's period */
} DateStatus;

/* Sets the date and the end of `binding`. The values of a directory may be incomplete. */
DateStatus pattern_resolve_date(const Pattern *pattern, const DateValues *values, bool is_directory,
                                Binding *binding);

/* Derives the date set from the tokens, and checks that they denote a date. */
bool pattern_init_date_set(Pattern *pattern, GError **error);

static inline Slice token_get_capture(const PatternToken *token, const Binding *binding)
{
    return token->kind == TOKEN_CAPTURE ? binding->capture[token->index] : (Slice){};
}

bool pattern_has_full_year(const Pattern *pattern);

/* Returns whether a capture or star may match `text`: never a hidden file, "." or "..". */
bool is_wildcard_value_valid(Slice text, bool is_name_start);
