/* Copies of the sources of an object whose period is still filling, which let it take in later
 * sources after the earlier ones are purged. Each is a VERSION_RETAINED version of its source. */
#pragma once

#include "cache/resolve/resolver.h"

/* Returns whether the object `path` has a stored copy of `source` with its recorded digest, and
 * then sets `blob` unless that is nullptr. */
bool find_retained_source(Index *index, const char *path, const VersionInput *source, Blob *blob);

/* Returns whether the sources of the entry `parent` should be retained for `action`. */
bool should_retain_sources(Resolver *resolver, const Node *node, const Action *action,
                           const Parent *parent);

/* Replaces the copies of the object `path` by the parents of `job` that are flagged as retained.
 * A `job` of nullptr releases them all. */
void set_retained_sources(Graph *graph, const char *path, const Job *job);

/* Releases the copies of each fresh object whose period has stopped filling. */
void release_retained_sources(Resolver *resolver);

/* Returns a new array of the paths of the objects that have copies. */
GPtrArray *list_retaining_objects(Index *index);
