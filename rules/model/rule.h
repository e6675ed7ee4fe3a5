/* One rule, after loop expansion, and the mapping between its object dates and parent dates. */
#pragma once

#include "rules/model/command.h"
#include "rules/model/options.h"
#include "rules/model/window.h"
#include "rules/pattern/pattern.h"

typedef struct {
    const char *file; /* for display */
    unsigned line;
} RuleLocation;

constexpr int NO_ENTRY_INDEX = INT_MAX; /* Parent.entry_index of an unlisted parent */

typedef struct Rule Rule;

typedef struct {
    const Rule *rule;
    unsigned object_index; /* index into rule->objects */
} Producer;

typedef struct {
    Pattern *pattern;
    unsigned id;          /* dense across the rule set */
    unsigned entry_index; /* in the written list; shared by the items of a gathering loop */
    DateWindow window;    /* shifts, ranges and SINCE */
    unsigned min_count, min_percent;
    bool has_min;            /* MIN, or a Drakefile's `?` as MIN=0 */
    bool latest;             /* LATEST */
    bool is_script;          /* named by the command; optional, and in no placeholder */
    bool is_unlisted;        /* in no placeholder: a script, or the expansion of a Drakefile %tag */
    bool has_placeholder;    /* the command refers to it through a placeholder */
    bool has_unbounded_year; /* has a year that neither the object nor a filter bounds */
    bool gathers;            /* is ranged, or has a star or a capture that the objects lack */
    bool shares_year;        /* both it and the objects have a year */
    bool may_recurse;        /* may derive, transitively, from this rule's own objects */
    bool is_recursive;       /* recursive even without incidental wildcard overlaps */
    bool bounded_by_latest;  /* a shift range with MIN: see parent_get_frontier */
    bool may_be_member;      /* may lie inside a directory object, which is then a producer */
    Producer *producers;     /* the objects, of any rule, whose pattern may overlap it */
    size_t producer_count;
} Parent;

struct Rule {
    unsigned id; /* index in the rule set, in written order */
    RuleLocation location;
    Pattern **objects;   /* all have the same time variables and captures */
    size_t object_count; /* 0 for a step that only has tags */
    Parent *parents;     /* in written order, scripts last */
    size_t parent_count;
    Command command;
    RuleOptions options;
    char *directory; /* where the command runs, as a canonical path; "" by default */
    char *capture_names[MAX_CAPTURES];
    unsigned parameter_mask; /* mask of the captures that no parent has */
    char **tags;             /* without the %; nullptr-terminated, never nullptr */
    char *base;              /* a Drakefile's canonical BASE, or nullptr */
    char *method_name;       /* of a Drakefile's step, or nullptr */
    char *conflict_message;  /* nullptr, or the error for any request of its objects */
    bool any_parent;         /* ^ */
    bool has_directory_object;
    bool has_date_filter;  /* its objects have a filter */
    bool uses_year_range;  /* dated, but no required parent gives the dates */
    bool needs_year_range; /* uses_year_range, and no filter bounds YEAR */
    bool is_staged;        /* its placeholders cover every object and derived parent */
    bool once_per_session; /* a Drakefile step without inputs */
    bool empty_is_marker;  /* an empty output reruns its children whenever it is made */
    unsigned level;        /* sources are level 1, so this is at least 2 */
    uint64_t pattern_hash; /* identifies the rule across edits that keep its patterns */
    uint64_t command_hash; /* of all that affects the result; not location, comments or limits */
    uint64_t header_hash;  /* of its objects, parents and options as written; never stored */
};

void rule_free(Rule *rule);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Rule, rule_free)

/* Returns the index of the object that matches `path`, or -1. */
int rule_match(const Rule *rule, const char *path, Binding *binding);

/* Return the date set and the capture mask, which all objects of `rule` share. */
const DateSet *rule_get_date_set(const Rule *rule);
unsigned rule_get_capture_mask(const Rule *rule);

/* Visits the object dates of `rule` in order. YEAR iterates over its filter if it has one, else
 * over the members that overlap `range`. An undated rule has one date, DATE_UNSET. */
void rule_foreach_date(const Rule *rule, Period range, DateVisitor *visit, void *data);

/* Visits the distinct dates of `parent` that `object` requires, in order, as pattern_match sets
 * them. An undated parent has one, DATE_UNSET. Not for a parent with an unbounded year. */
void parent_foreach_date(const Rule *rule, const Parent *parent, const Date *object,
                         DateVisitor *visit, void *data);

/* For a parent with an unbounded year: returns whether `object` requires `member`. */
bool parent_covers_member(const Rule *rule, const Parent *parent, const Date *object,
                          const Date *member);

/* For a ranged parent: returns whether `object` requires some date within `range`. */
bool parent_overlaps_range(const Rule *rule, const Parent *parent, const Date *object,
                           Period range);

/* For a parent with an unbounded year: visits unordered periods that overlap every member that
 * `object` requires within `span`. */
void parent_foreach_period(const Rule *rule, const Parent *parent, const Date *object, Period span,
                           PeriodVisitor *visit, void *data);

/* If parent->shares_year: visits a superset of the dates of the objects that require `member`. */
void parent_foreach_child_date(const Rule *rule, const Parent *parent, const Binding *member,
                               DateVisitor *visit, void *data);

/* `object` is offered only if some member of `parent` ends after the returned time. */
EpochMinutes parent_get_frontier(const Rule *rule, const Parent *parent, const Date *object);

/* Returns whether the objects take their dates from the members of `parent`. False for a shifted
 * recursive parent, whose enumeration would not terminate. */
bool parent_provides_dates(const Parent *parent);

/* Estimates the number of dates that parent_foreach_date examines. */
double parent_estimate_date_count(const Rule *rule, const Parent *parent);

/* Returns how many of `expected` files (dates, if `parent` gathers) must exist under MIN, `?` and
 * `^`. MIN=N always counts files, so the result may exceed `expected`. */
size_t parent_get_quorum(const Rule *rule, const Parent *parent, size_t expected);
