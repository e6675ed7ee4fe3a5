/* Loads the facts for classify_recoverability from the graph, the index and the disk.
 *
 * A parent that cannot be read at the moment counts as lost, since it may never be readable again.
 * These functions resolve nodes, so they must not be called from a visitor of the index. */
#pragma once

#include "cache/freshness/recoverability.h"
#include "cache/resolve/resolver.h"

/* Caches results by input and is never invalidated, so use one for a single batch of queries. It
 * holds no node, and so may outlive the graph. */
typedef struct RecoverabilityCache RecoverabilityCache;

RecoverabilityCache *recoverability_cache_new(Store *store, RemoteClient *remote);
void recoverability_cache_free(RecoverabilityCache *cache);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(RecoverabilityCache, recoverability_cache_free)

typedef bool SourceFilter(const char *source_path, void *data);

/* Makes the sources that `is_excluded` matches count as gone. Call it before the first query. */
void recoverability_cache_exclude_sources(RecoverabilityCache *cache, SourceFilter *is_excluded,
                                          void *data);

Recoverability get_recoverability(RecoverabilityCache *cache, Resolver *resolver,
                                  const VersionRecord *record);

/* Returns the result for the first stored version of `path` that is an only copy, if any. */
Recoverability find_only_copy(RecoverabilityCache *cache, Resolver *resolver, const char *path);

/* A shortcut for a `node` with a single version: false if that has all its parents for certain. */
bool may_be_only_copy(const Graph *graph, const Node *node);
