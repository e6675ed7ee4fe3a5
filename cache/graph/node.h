/* A node: one path, the nodes that its state was computed from, and that state.
 *
 * A node caches two results: whether and how it is offered (`is_resolved`, `kind`) and whether it
 * is fresh (`freshness`). An invalidation clears them in the node and in all its descendants. */
#pragma once

#include "cache/source/tree.h"

typedef enum {
    NODE_ABSENT, /* not offered, or a source that does not exist */
    NODE_SOURCE,
    NODE_BUILDABLE, /* a rule has the parents to build it */
    NODE_KEPT,      /* inputs of its stored version are missing */
    NODE_RETAINED,  /* the stored copy of a purged source, as one object's parent */
    NODE_STAND_IN,  /* a real file at the object's own path */
    NODE_IN_FLIGHT, /* its parents are gone, but a running job may be moving them here */
    NODE_MEMBER,    /* a file inside a directory object, its owner */
    NODE_GROUP      /* no file: a set of candidate names, or the year range */
} NodeKind;

typedef enum {
    FRESHNESS_UNKNOWN,
    FRESHNESS_FRESH, /* `file.digest` is the digest of its content */
    FRESHNESS_STALE
} Freshness;

typedef enum {
    DEPENDENCY_EXISTENCE, /* only its existence mattered */
    DEPENDENCY_PARENT,    /* a declared parent, or an entry of a directory */
    DEPENDENCY_DISCOVERED /* the command was seen to read it */
} DependencyRole;

typedef struct Node Node;

typedef struct {
    Node *node;
    uint32_t entry; /* index into the rule's parents */
    DependencyRole role;
} Dependency;

struct Node {
    Dependency *dependencies;
    union {
        Node *single;
        Node **array;
    } children;  /* may include former children */
    void *tasks; /* owned by the scheduler; nullptr while it has none */
    uint32_t dependency_count, child_count;
    RequestEpoch recheck_epoch;
    uint32_t rule_id; /* of the rule that builds it, or else of the first that matches */
    NodeKind kind : 4;
    Freshness freshness : 2;
    unsigned stale_reason : 5; /* a StaleReason, while it is stale */
    unsigned mode : 9;         /* the permission bits of its stored content, while it is fresh */
    unsigned client_flags : 3; /* for the runtime's observers; see GraphObserver */
    bool is_resolved : 1;
    bool is_resolving : 1;
    bool is_object : 1;
    bool is_step : 1;        /* a rule without objects */
    bool is_member : 1;      /* its first dependency is the directory object around it */
    bool is_tentative : 1;   /* it, or an ancestor, is a member that may not exist */
    bool is_speculative : 1; /* tentative, and the last version of the owner lacks that member */
    bool is_dropped : 1;     /* absent, because a fresh owner lacks it or an ancestor */
    bool is_problem : 1;     /* the problems file names it */
    bool is_withdrawn : 1;   /* a problem, or absent because of one */
    bool is_partial : 1;     /* some optional parents are missing */
    bool has_removed_inputs : 1; /* a source of its version is gone while an older one remains */
    bool has_error : 1;          /* see resolver_get_error */
    bool is_unwatched : 1;       /* it, or an ancestor, has no inotify watch */
    bool is_evicted : 1;         /* fresh, but its content is not in the store */
    bool has_manifest : 1;       /* while it is fresh: `file.digest` is that of a manifest */
    bool has_directory : 1;      /* likewise: that manifest is a directory's */
    bool has_failed : 1;         /* stale, and its command failed with the current inputs */
    bool is_outdated : 1;        /* see node_is_outdated */
    bool is_launched : 1;        /* its job started, and no parent has been seen to change since */
    bool is_volatile : 1;        /* a source that has changed while a job was reading it */
    bool is_forced : 1;
    bool is_probe : 1;            /* see probe.h */
    bool may_lack_discovered : 1; /* a dated discovered input has been found missing */
    bool is_listed : 1;           /* in the candidate lists of its rules */
    bool is_marked : 1; /* scratch: the function that sets it clears it before returning */
    SourceFile file;
};

typedef void NodeVisitor(Node *node, void *data);

#define FOR_EACH_DEPENDENCY(edge, node)                                                            \
    for (const Dependency *edge = (node)->dependencies;                                            \
         edge < (node)->dependencies + (node)->dependency_count; edge++)

/* Declared parents only. */
#define FOR_EACH_PARENT(edge, node)                                                                \
    FOR_EACH_DEPENDENCY (edge, node)                                                               \
        if (edge->role == DEPENDENCY_PARENT)

/* Declared parents and discovered inputs. */
#define FOR_EACH_INPUT(edge, node)                                                                 \
    FOR_EACH_DEPENDENCY (edge, node)                                                               \
        if (edge->role != DEPENDENCY_EXISTENCE)

static inline Node *node_from_file(SourceFile *file)
{
    return (Node *)((char *)file - offsetof(Node, file));
}

/* Writes the canonical path to `buffer`, and returns `buffer`. */
static inline const char *node_get_path(const Node *node, char buffer[PATH_MAX])
{
    file_get_path(&node->file, buffer);
    return buffer;
}

static inline Node *node_get_child(const Node *node, uint32_t index)
{
    return node->child_count == 1 ? node->children.single : node->children.array[index];
}

static inline bool node_exists(const Node *node)
{
    return node->kind != NODE_ABSENT;
}

static inline bool node_is_buildable(const Node *node)
{
    return node->kind == NODE_BUILDABLE;
}

static inline bool node_is_remote(const Node *node)
{
    return node->file.dir->is_remote;
}

/* Returns whether its content is a real or remote file, as opposed to a command's result. */
static inline bool node_is_real_file(const Node *node)
{
    return node->kind == NODE_SOURCE || node->kind == NODE_STAND_IN;
}

static inline bool node_is_local_file(const Node *node)
{
    return node_is_real_file(node) && !node_is_remote(node);
}

static inline Node *member_get_owner(const Node *node)
{
    return node->dependencies[0].node;
}

static inline bool node_is_fresh(const Node *node)
{
    return node->freshness == FRESHNESS_FRESH;
}

/* A source has changed or arrived, and cannot be applied without the missing ones. */
static inline bool node_is_outdated(const Node *node)
{
    return node->kind == NODE_KEPT && node->freshness != FRESHNESS_UNKNOWN && node->is_outdated;
}

static inline bool node_has_content(const Node *node)
{
    return node_is_fresh(node) && !node->is_evicted;
}

/* Copies `dependencies`, and registers `node` as a child of each. */
void node_set_dependencies(Node *node, const Dependency *dependencies, uint32_t count);
void node_add_dependency(Node *node, Dependency dependency);
void node_clear(Node *node);
