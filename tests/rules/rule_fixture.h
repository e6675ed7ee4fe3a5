/* Loads rules in a scenario's directory and formats them for assertions. Returned strings are valid
 * until the test ends, and rules until the next load. */
#pragma once

#include "rules/syntax/load.h"
#include "tests/support/scenario.h"

typedef struct {
    const char *rules;
    bool expected;
} RuleFlagCase;

/* These assert that the file is valid. */
const RuleSet *load_request(RuleRequest request);
const RuleSet *load_rules(const char *dependency_file);
const RuleSet *load_drakefile(const char *drakefile);
const Rule *load_rule(const char *dependency_file); /* returns the last rule */

/* Asserts that `file` is invalid, and returns the error message. */
const char *get_load_errors(const char *file);

const char *format_warnings(const RuleSet *rules);
const char *format_scripts(const Rule *rule);
const char *join_strings(const char *separator, char **strings);

/* Formats each parent of the first rule for `path` as "a", "a b", "a ... z (26)" or "none", joined
 * by " + ". Returns "no rule" if no rule matches. */
const char *format_parents(const RuleSet *rules, const char *path);

/* Formats each placeholder as <kind index>. */
const char *format_command(const Rule *rule);

/* Asserts that `path` matches `pattern`, and returns its date. */
Date match_date(const Pattern *pattern, const char *path);

/* Appends to a GArray of Date. */
DateVisitor collect_date;
GArray *date_array_new(void);

#define assert_contains(text, fragment)                                                            \
    ck_assert_msg(strstr(text, fragment), "expected \"%s\" in:\n%.2000s", fragment, text)
