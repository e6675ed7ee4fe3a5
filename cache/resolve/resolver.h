/* Decides whether a path is offered, by which rule, and from which parents. Reads no content. */
#pragma once

#include "cache/job/job_table.h"
#include "cache/resolve/action.h"
#include "cache/resolve/candidate_index.h"

typedef struct Resolver Resolver;

/* Borrows `graph` and `jobs`. `on_listed` is passed to candidate_index_new. */
Resolver *resolver_new(Graph *graph, const JobTable *jobs, CandidateCallback *on_listed,
                       void *data);
void resolver_free(Resolver *resolver);

/* Call before resolving anything if the rule files have errors. `valid_rules`, which is borrowed,
 * are their other rules, or nullptr for none. A path on which they differ from the graph's rules
 * resolves with an error. */
void resolver_restrict_rules(Resolver *resolver, const RuleSet *valid_rules);

Graph *resolver_get_graph(const Resolver *resolver);
CandidateIndex *resolver_get_candidates(const Resolver *resolver);

/* These return the resolved node. */
Node *resolve_node(Resolver *resolver, Node *node);
Node *resolve_path(Resolver *resolver, const char *path);

/* Resolves `node`, taking in the changes to unwatched files that were made before `since`. */
void recheck_node(Resolver *resolver, Node *node, RequestEpoch since);

/* Returns why an offered `node` cannot be built, such as a cycle; or nullptr. */
const char *resolver_get_error(const Resolver *resolver, const Node *node);

/* The first of a rule's parent entries that has too few files. */
typedef struct {
    const Parent *parent; /* nullptr if there is none */
    size_t present_count, required_count;
    guint first_missing, missing_count; /* its range in ParentListing.missing */
    bool is_past_latest;                /* it has enough, but the object lies after them all */
} UnmetQuorum;

typedef struct {
    GArray *present;    /* Dependency */
    GPtrArray *missing; /* paths, or patterns */
    UnmetQuorum unmet;
    bool has_quorum;
} ParentListing;

/* Lists the parents that `rule` has and lacks for `node`, without changing `node`. */
ParentListing resolver_list_parents(Resolver *resolver, Node *node, const Rule *rule);
void parent_listing_clear(ParentListing *listing);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ParentListing, parent_listing_clear)

/* Returns the command of `rule` for `node` with the present `parents`. The caller frees it. */
char *format_listed_command(const Node *node, const Rule *rule, const ParentListing *parents);

/* Returns the position of `rule` among the rules that match `node`. */
RulePosition node_get_rule_position(const Graph *graph, const Node *node, const Rule *rule);

/* Returns `goals` and their buildable or kept ancestors, each after its parents. */
GPtrArray *resolver_sort_topologically(Resolver *resolver, Node *const *goals, size_t goal_count);
