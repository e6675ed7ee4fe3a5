/* The lookup structures of a RuleSet, and the parsers of option values. */
#pragma once

#include "rules/model/ruleset.h"
#include "rules/pattern/index.h"

struct RuleIndex {
    PatternIndex *objects, *problems, *compressed;
    PatternIndex *types;    /* objects, then parents; nullptr unless there are problems */
    Producer *producers;    /* by pattern id in `objects` */
    int8_t *overlap_states; /* by rule id: 1 if it overlaps another, -1 if not, 0 if unknown */
    unsigned *first_object; /* by rule id: the pattern id of its first object */
    unsigned calendars;     /* `1 << calendar` for that of each rule */
    GArray *problem_cache;  /* the problem tree's entries for the last year accessed */
    char *problem_cache_key;
};

typedef struct {
    RuleOptions *options;
    void *target; /* the field of `options` that a generic parser sets */
    const char *value, *directory;
    GError **error; /* set only to replace the generic message */
} OptionSetting;

/* Returns false if the value is invalid. */
typedef bool OptionValueParser(const OptionSetting *setting);

OptionValueParser parse_weekdays, parse_hours, parse_file_count, parse_file_pattern,
    parse_file_directory;
void limits_clear(Limits *limits);
