/* Loads a rule file of either syntax, and the pattern lists beside it. */
#pragma once

#include "rules/model/ruleset.h"
#include "rules/pattern/error.h"
#include "rules/syntax/system_interface.h"

typedef struct {
    const char *file;
    char *const *overrides;        /* NAME=VALUE, nullptr-terminated; may be nullptr */
    int first_year, last_year;     /* 0 if unspecified */
    const SystemInterface *system; /* nullptr selects LOCAL_SYSTEM */
} RuleRequest;

/* On failure, `error` lists every error as "file:line:column: cause" above its source line. */
RuleSet *rules_load(const RuleRequest *request, GError **error);

/* Like rules_load, but returns the rules that have no errors even when it sets `error`. Returns
 * nullptr only if the file is unreadable or exceeds a limit. */
RuleSet *rules_load_valid(const RuleRequest *request, GError **error);

/* Returns whether the file name `name` selects Drake's workflow syntax. */
bool is_drakefile_name(const char *name);
