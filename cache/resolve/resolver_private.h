/* Shared by the files of the resolver, which are mutually recursive. */
#pragma once

#include "cache/resolve/resolver.h"

/* One attempt to resolve one node. */
typedef struct {
    Resolver *resolver;
    Graph *graph;
    CandidateIndex *candidates;
    Node *node;
    const char *path;
    unsigned depth;
    GArray *dependencies;     /* Dependency */
    ParentListing *listing;   /* nullptr except in resolver_list_parents */
    bool is_postponed;        /* an ancestor exceeds the recursion depth: abort, and retry later */
    GHashTable *retained;     /* path of a purged source -> its NODE_RETAINED; or nullptr */
    bool matches_all_entries; /* even after one lacks its quorum */
    bool is_withdrawn, is_partial, has_removed_inputs, is_tentative, is_speculative, is_dropped;
    char *error_message;
} ResolveContext;

/* Resolves `dependency` and appends it with DEPENDENCY_EXISTENCE. Returns whether it exists. */
bool resolve_dependency(ResolveContext *context, Node *dependency);

static inline Dependency *get_last_dependency(const ResolveContext *context)
{
    return &g_array_index(context->dependencies, Dependency, context->dependencies->len - 1);
}

/* Returns whether `rule` has enough parents. Those that exist are appended in either case. */
bool match_parents(ResolveContext *context, const Rule *rule, const Binding *binding);

/* Keeps the dependencies found so far, but for their existence only. */
void discard_parents(ResolveContext *context);

/* Returns the directory object that `path` lies inside, if `path` fits a parent; or nullptr. */
Node *find_owner(Graph *graph, const char *path);

/* Returns a node for each directory object whose files may match `parent` with the values of
 * `expected`, or give objects that do. It exists until the files of that directory are known. */
GPtrArray *list_placeholder_members(ResolveContext *context, const Rule *rule, const Parent *parent,
                                    const Binding *expected);

/* `owner` must exist, and be the last dependency. */
NodeKind resolve_member(ResolveContext *context, const Node *owner);

typedef enum {
    INPUTS_PRESENT,
    INPUTS_LOST,     /* some have disappeared */
    INPUTS_WITHDRAWN /* some are named in the problems file */
} InputAvailability;

/* Appends the inputs of `version` of `path` as dependencies, and returns whether they exist. */
InputAvailability resolve_inputs(ResolveContext *context, const char *path, const Version *version);

/* Returns whether `current` is stored and has lost an input. Discards the parents. */
bool has_lost_inputs(ResolveContext *context, const Version *current);

/* For a `rule` that has enough parents: false if none of its parents can be missing. */
bool may_have_purged_parents(const ResolveContext *context, const Rule *rule);

/* For a `rule` whose parents have just been matched, and that built `current`. Returns NODE_KEPT,
 * NODE_BUILDABLE or, only without `has_parents`, NODE_ABSENT. */
NodeKind resolve_stored_result(ResolveContext *context, const Rule *rule, const Binding *binding,
                               const Version *current, bool has_parents);

/* Replaces `current`, in the index too, by a displaced version (see displaced.h) that the windows
 * of `rule` cover again, if more of its inputs are missing. */
void restore_displaced_version(ResolveContext *context, const Rule *rule, const Binding *binding,
                               Version *current);
