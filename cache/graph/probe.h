/* Probes: nodes for what a command observed of a real path, other than by reading it as a source.
 * A probe depends on no rule, so it can stand for a directory without its files, and for the real
 * file at an object's path. It is invalidated with the path's SourceFile, and its value is cached
 * until then. */
#pragma once

#include "cache/graph/graph.h"
#include "cache/trace/observation.h"

/* Returns the probe, with its value in `file.digest`. It takes in the changes to an unwatched path
 * that were made before `since`. Not for OBSERVED_CONTENT or OBSERVED_PROGRAM. */
Node *graph_get_probe(Graph *graph, const char *path, ObservationKind kind, RequestEpoch since);

/* Digests the entry `names` of `directory`, except those that fit the patterns of a rule. */
Digest digest_listing(const RuleSet *rules, const char *directory, const GPtrArray *names);

/* Returns whether a dated pattern of sources matches `path`, and then sets `date`. */
bool match_dated_source(const RuleSet *rules, const char *path, Date *date);

/* Returns whether the directory `path` lies within the variable part of a rule's pattern. */
bool is_pattern_directory(const RuleSet *rules, const char *path);
