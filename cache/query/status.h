/* Snapshots of what is offered, in which state, and why. No query runs a command.
 *
 * Paths are mount paths; the top is "". A callback may be called before the query returns, and is
 * always called, if only with an error when the runtime stops. Its arguments are borrowed. */
#pragma once

#include "cache/loop/loop.h"
#include "cache/runtime/selection.h"

typedef enum {
    STATE_FRESH,
    STATE_STALE,
    STATE_UNBUILT,
    STATE_RUNNING,
    STATE_FAILED,
    STATE_RETRY_LATER,
    STATE_KEPT,
    STATE_OUTDATED,
    STATE_MISSING_PARENTS,
    STATE_PROBLEM,
    STATE_COUNT
} ObjectState;

typedef struct {
    const char *path;
    ObjectState state;
    const Rule *rule; /* that builds it, or else the first that matches; nullptr for a source */
    unsigned object;  /* index into the objects of `rule` */
    bool dated;
    Period period;
    uint64_t series; /* see binding_hash_captures */
    bool only_copy;  /* a stored version could not be built again */
} Member;

typedef struct {
    RuleSet *rules;
    Member *members; /* sorted by path */
    size_t member_count;
    GPtrArray *unknown; /* selected paths that are neither an object nor a directory */
} StatusSnapshot;

/* May call the other queries. */
typedef void StatusCallback(const StatusSnapshot *snapshot, const GError *error, void *data);

typedef enum {
    STATUS_NAMES,  /* the offered objects, all as unbuilt; hashes nothing */
    STATUS_STATES, /* the offered objects, and any object that is named exactly */
    STATUS_GAPS    /* also the objects that have only some of their parents, and problems */
} StatusDepth;

void query_status(Runtime *runtime, const Selection *selection, StatusDepth depth,
                  StatusCallback *done, void *data);

typedef struct {
    char *path;
    ObjectState state; /* a source that exists is fresh */
    bool is_source;
} ParentState;

/* An input of the stored version that the trace showed. */
typedef struct {
    char *path;
    const char *kind; /* file, directory, listing, absent, variable, unset or program */
    bool has_changed;
} DiscoveredState;

typedef struct {
    char *path;
    ObjectState state;
    char *reason;
    const Rule *rule;   /* nullptr if none matches */
    char *command;      /* as it would run; nullptr without a rule */
    GArray *parents;    /* ParentState, for those that exist */
    GPtrArray *missing; /* paths, or patterns, of those that do not */
    GPtrArray *notes;   /* sentences: partial ancestors, later rules, only copies */
    GArray *discovered; /* DiscoveredState; nullptr without a stored version */
} Explanation;

/* Exact for a `path` that query_status has just covered. Never returns nullptr. */
Explanation *query_explanation(Runtime *runtime, const char *path);
void explanation_free(Explanation *explanation);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Explanation, explanation_free)

/* Returns the output of the object's last command, perhaps empty; nullptr if none has run. */
GBytes *query_log(Runtime *runtime, const char *path);

typedef enum {
    QUEUE_WAITING,
    QUEUE_RUNNING,
    QUEUE_RETRY_LATER,
    QUEUE_DONE,
    QUEUE_FAILED
} QueueState;

typedef struct {
    const char *path;
    QueueState state;
    const char *started_by;    /* a program, "build", "eager" or "read-ahead" */
    Time start_time, end_time; /* 0 until then */
    const char *reason;        /* nullptr unless it is deferred or has failed */
} QueueEntry;

typedef void QueueVisitor(const QueueEntry *entry, void *data);
void query_jobs(Runtime *runtime, QueueVisitor *visit, void *data);

typedef struct {
    uint64_t blob_count, blob_bytes, free_bytes;
    GPtrArray *salvage; /* absolute paths */
    GPtrArray *orphans; /* only copies that are no rule's objects */
    GPtrArray *errors;  /* sentences: rules that do not parse, sources and servers that fail */
    GPtrArray *notes;   /* see query_untraced_rules; may be nullptr */
} Health;

/* Returns a new array of sentences on the rules whose commands have no full trace. */
GPtrArray *query_untraced_rules(const Runtime *runtime);

Health *query_health(Runtime *runtime);
void health_free(Health *health);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Health, health_free)

/* For a `rule` that offers nothing, returns the reason. The caller frees it. */
char *query_empty_rule(Runtime *runtime, const Rule *rule);
