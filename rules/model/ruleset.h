/* The contents of a rule file, its problems file and compress.dat. Read-only once loaded, and
 * atomically refcounted so that running jobs outlive a reload. Lookups are not thread-safe. */
#pragma once

#include "rules/model/rule.h"

typedef struct {
    Pattern *pattern;
    char *reason; /* a GRefString; "" if no comment gives one */
    RuleLocation location;
} Problem;

typedef struct {
    char *directory; /* absolute, with links resolved */
    Rule **rules;
    size_t rule_count;
    size_t parent_count;           /* of all rules */
    const Parent **member_parents; /* those that may lie inside a directory object */
    size_t member_parent_count;
    Problem *problems;
    size_t problem_count;
    bool has_problems_file;
    bool has_directory_objects;
    bool has_after; /* some rule has an `after` action */
    Pattern **compressed;
    size_t compressed_count;
    int first_year, last_year; /* 0 if unspecified */
    char **files;              /* canonical paths of all files read or probed; nullptr-terminated */
    char **links;     /* canonical paths of the symbolic links that parents depend on; or nullptr */
    char **variables; /* NAME=VALUE for each name that the environment may override */
    char **warnings;  /* "file:line:column: warning: cause"; nullptr-terminated */
    struct RuleIndex *index;
} RuleSet;

RuleSet *ruleset_new(void);

/* Returns the target of the symbolic link at the absolute `path`, for g_free; or nullptr. */
typedef char *LinkReader(const char *path);

/* Builds the indexes and links the rules. Call it once the rules, problems and compressed types are
 * set. A parent that names objects through a symbolic link takes their spelling. Fails if a size
 * limit is exceeded, or if rules use the same days in different calendars. */
bool ruleset_finish(RuleSet *rules, LinkReader *read_link, GError **error);

RuleSet *ruleset_ref(RuleSet *rules);
void ruleset_unref(RuleSet *rules);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(RuleSet, ruleset_unref)

/* Returns the first rule with id >= `first_id` that has `path` as an object, or nullptr. The cost
 * is independent of the number of unrelated rules. `object` may be nullptr. */
const Rule *ruleset_find(const RuleSet *rules, const char *path, unsigned first_id,
                         Binding *binding, unsigned *object);

/* Returns the first problem that matches `path`, or nullptr. */
const Problem *ruleset_find_problem(const RuleSet *rules, const char *path);

/* Returns true only if `problem` provably matches no object and no parent. */
bool ruleset_is_problem_unused(const RuleSet *rules, const Problem *problem);

bool ruleset_is_compressed(const RuleSet *rules, const char *path);

/* Returns false only if no other rule can match any object of `rule`. */
bool ruleset_has_overlapping_rule(const RuleSet *rules, const Rule *rule);

/* Returns whether `left` and `right` agree on whether `path` is a problem, and have the same rules
 * for it, in the same order. */
bool rulesets_agree_on_path(const RuleSet *left, const RuleSet *right, const char *path);
