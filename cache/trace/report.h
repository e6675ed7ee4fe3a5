/* Turns a trace into the inputs that a command depended on. Blocks; not for the loop's thread. */
#pragma once

#include "cache/trace/digest_cache.h"
#include "cache/trace/observation.h"
#include "cache/trace/trace_file.h"

constexpr char TRACE_DISABLED[] = "its option trace is no";
constexpr char TRACE_FORBIDDEN[] = "the host does not allow tracing";

typedef struct {
    char *path; /* canonical */
    ObservationKind kind;
    Digest digest;    /* unset for a listing, which only the loop's thread can filter */
    FileState state;  /* when the command first accessed it */
    GPtrArray *names; /* of a listing; otherwise nullptr */
} DiscoveredInput;

typedef struct {
    GArray *inputs;           /* DiscoveredInput, by path; nullptr until trace_report_add_inputs */
    GPtrArray *written_paths; /* canonical: the undeclared regular files that the command left */
    char *changed_path;       /* an input that changed while the command ran; or nullptr */
    char *conflict_path;      /* a scratch path that another job may have changed; or nullptr */
    char *untraced_reason;    /* nullptr if the trace is complete */
    bool has_waited;          /* for another job's scratch path */
    bool lists_scratch_directory; /* so other jobs' scratch files would change its inputs */
    bool is_obstructed;           /* tracing may have made the command fail */
} TraceReport;

/* Sets the fields of `report` that need no access to files. */
void trace_report_init(TraceReport *report, const GString *trace);

/* Sets `inputs`, `written_paths` and `changed_path`. An input that has changed gets a digest that
 * nothing matches, or with `accepts_changes` its present one. */
void trace_report_add_inputs(TraceReport *report, const GString *trace, const char *project,
                             DigestCache *digests, bool accepts_changes);
void trace_report_clear(TraceReport *report);
