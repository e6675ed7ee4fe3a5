/* The options of a rule. Durations are in seconds; 0 means unset. */
#pragma once

#include "rules/pattern/calendar.h"

#include <glib.h>
#include <stddef.h>
#include <stdint.h>

typedef enum {
    AFTER_NONE,
    AFTER_DELETE,
    AFTER_MOVE,
    AFTER_RENAME
} AfterAction;

typedef enum {
    EXECUTOR_DEFAULT,
    EXECUTOR_LOCAL,
    EXECUTOR_SLURM
} ExecutorKind;

typedef struct FileLimit FileLimit;

typedef struct {
    uint8_t weekdays; /* bit 0 is Monday; 0 is no limit */
    uint32_t hours;   /* bit 0 is 00:00 to 01:00; 0 is no limit */
    int64_t min_interval;
    FileLimit *files; /* nullptr is no limit */
} Limits;

typedef struct {
    int64_t timeout; /* always set */
    int64_t max_age;
    int64_t settle;
    int64_t poll;    /* always set */
    uint64_t retain; /* bytes of sources that may be copied for an object; always set */
    unsigned jobs;
    unsigned max_login_errors; /* always set */
    bool has_settle;           /* `settle` is set, possibly to 0 */
    bool keep;
    bool in_place;
    bool lenient;
    bool growing;
    bool eager; /* also set by claim and after */
    bool serve_stale;
    bool trace;
    bool tracks_software;
    char **env;             /* nullptr, or the names of variables that are inputs */
    bool only_when_missing; /* a Drakefile's -timecheck */
    char *claim;            /* nullptr, "hide", or a suffix that starts with a dot */
    AfterAction after;
    char *after_argument; /* the directory, as a canonical path, or the suffix */
    Calendar calendar;
    ExecutorKind executor;
    char **slurm; /* nullptr, or arguments */
    Limits limits;
} RuleOptions;

RuleOptions options_get_defaults(void);
void options_clear(RuleOptions *options);

/* Parses `value` into the option `name`. Paths are relative to the rule file's `directory`. */
bool options_set(RuleOptions *options, const char *name, const char *value, const char *directory,
                 GError **error);

/* Accepts yes/no, true/false, on/off and 1/0, ignoring case. Returns false for other text. */
bool boolean_parse(const char *text, bool *value);

/* Checks that the options are consistent. Call it after the last one is set. */
bool options_validate(const RuleOptions *options, GError **error);

const char *file_limit_get_directory(const FileLimit *limit);
bool file_limit_matches_name(const FileLimit *limit, const char *name);
bool file_limit_is_met(const FileLimit *limit, size_t count);

/* Returns a description such as "more than 5 names that match ^a$". */
const char *file_limit_get_description(const FileLimit *limit);
