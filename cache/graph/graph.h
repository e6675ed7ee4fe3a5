/* Owns one node for each path that has been queried, and propagates invalidations.
 *
 * Nodes live as long as the graph, which is replaced whole when the rules change. */
#pragma once

#include "cache/graph/traversal.h"
#include "cache/store/index.h"

typedef struct {
    NodeVisitor *invalidated; /* only for a node that has tasks or client_flags */
    NodeVisitor *hashed;
    Callback *has_events; /* tree_drain_events has work */
    void *data;
} GraphObserver;

typedef struct {
    Loop *loop;
    Index *index;
    RuleSet *rules;
    SourceTree *tree;

    uint64_t deferred_change_count; /* see freeze.h */

    /* Private. */
    GraphObserver observer;
    GPtrArray *virtual_nodes;   /* steps and groups, which are not in `tree` */
    Node **steps;               /* by rule id */
    GHashTable *expiry_timers;  /* Node -> ExpiryTimer */
    GHashTable *retained_nodes; /* by format_input_key */
    GHashTable *probes;         /* Node -> its probes, by ObservationKind */
    GSList *freezes;
    GHashTable *deferred_changes; /* Node -> `deferred_change_count` after its first change */
    GPtrArray *stack;
} Graph;

/* Sets `rules`, `user_size` and `observer` in its copy of `options`. */
Graph *graph_new(RuleSet *rules, SourceTreeOptions options, const GraphObserver *observer);
void graph_free(Graph *graph);

/* Creates the node if necessary. */
Node *graph_get_node(Graph *graph, const char *path);
Node *graph_get_step(Graph *graph, const Rule *rule);
Node *graph_add_group(Graph *graph);

/* The node is always fresh, and has the path and the digest of `source`. */
Node *graph_get_retained_node(Graph *graph, const VersionInput *source);

/* Returns the node with the path of `node` for observations of `kind`; see probe.h. */
Node *graph_get_probe_node(Graph *graph, const Node *node, ObservationKind kind);

/* These return nullptr if the node has never been created. */
Node *graph_find_node(Graph *graph, const char *path);
Node *graph_find_retained_node(const Graph *graph, const VersionInput *source);

/* Returns a string that identifies the path and the digest of `input`. The caller frees it. */
char *format_input_key(const VersionInput *input);

static inline const Rule *node_get_rule(const Graph *graph, const Node *node)
{
    return graph->rules->rules[node->rule_id];
}

/* Returns false if there is none. `version` may be nullptr. */
bool node_get_current_version(const Graph *graph, const Node *node, Version *version);

/* Clears the resolution and the freshness of `node` and its descendants; see also freeze.h. */
void graph_invalidate(Graph *graph, Node *node);

/* Likewise for the existing node of each VersionRecord in `records`. */
void graph_invalidate_versions(Graph *graph, const GArray *records);

/* Clears the freshness only: now, or at `time`. */
void graph_invalidate_freshness(Graph *graph, Node *node);
void graph_expire_freshness_at(Graph *graph, Node *node, Time time);

/* Invalidates the children's freshness if this reverses an earlier result. */
void graph_set_freshness(Graph *graph, Node *node, Freshness freshness);

void graph_mark_unwatched(Graph *graph, Node *node);

/* Detects changes to the unwatched ancestors of `node` that were last checked before `since`. */
void graph_recheck_ancestors(Graph *graph, Node *node, RequestEpoch since);

/* Returns whether an ancestor of a resolved `node` is claimed while a newer file has its name. */
bool graph_has_shadowed_ancestor(const Graph *graph, Node *node);
