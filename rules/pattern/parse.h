/* Parses patterns from text. */
#pragma once

#include "rules/pattern/pattern.h"
#include "rules/pattern/regex.h"

/* The captures of one rule. Its patterns share them, so a regex written once applies to all. */
typedef struct {
    char *name[MAX_CAPTURES];
    Regex *regex[MAX_CAPTURES];
    unsigned count;
} CaptureTable;

CaptureTable *capture_table_new(void);
void capture_table_unref(CaptureTable *captures);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CaptureTable, capture_table_unref)

/* Returns the index of the capture called `name`, or -1. */
int capture_table_find(const CaptureTable *captures, const char *name, size_t length);

typedef struct {
    const char *directory; /* of the rule file */
    CaptureTable *captures;
    bool bare_variables;  /* YEAR needs no braces */
    bool no_new_captures; /* unknown names in braces are literal text */
    bool no_date_formats; /* {%...} is literal text */
    bool has_free_end;    /* {end:} makes the pattern ranged, instead of ending a member's period */
} PatternContext;

/* A backslash escapes the next character or time variable. Returns nullptr on error. */
Pattern *pattern_parse(const char *text, const PatternContext *context, GError **error);

/* Escapes `text` for pattern_parse without bare_variables. The caller frees the result. */
char *pattern_escape(const char *text);

/* Replaces the literal text before the first variable. pattern_get_text is unaffected. */
void pattern_set_prefix(Pattern *pattern, const char *prefix);

/* For adding filters and a step. */
DateSet *pattern_get_mutable_date_set(Pattern *pattern);

/* Makes `pattern` also match the dates of `calendar`. */
void pattern_add_calendar(Pattern *pattern, Calendar calendar);

/* Sets the year range that determines the century of YeaR. An unspecified bound is 0. */
void pattern_set_years(Pattern *pattern, int first, int last);

/* Returns the four-digit year for a value of YeaR. */
int pattern_expand_short_year(const Pattern *pattern, int two_digits);

/* Returns a hash table for patterns of one rule. Keys are equal if their tokens are. */
GHashTable *pattern_table_new(void);

typedef struct {
    DateField field;
    bool short_year; /* YeaR */
    size_t length;   /* as written, with any braces */
} TimeVariable;

/* Returns whether `text` starts with a time variable, and parses it into `variable`. */
bool time_variable_parse(const char *text, bool allow_bare, TimeVariable *variable);

/* As above, for an exact `name` without braces. */
bool time_variable_lookup(const char *name, size_t length, TimeVariable *variable);

/* Returns the length of the C identifier at the start of `text`, or 0. */
size_t get_identifier_length(const char *text);

/* Returns the brace that matches `open_brace`, or nullptr. */
const char *find_closing_brace(const char *open_brace);
