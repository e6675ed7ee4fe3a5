/* Decides whether a blob may be evicted, and how early. See "What is removed" in docs/store.md. */
#pragma once

#include "cache/gc/purged_types.h"
#include "cache/runtime/runtime.h"
#include "cache/store/index_query.h"

/* In the order of eviction. */
typedef enum {
    TIER_REDUNDANT,     /* superseded, or the store alone can make it again */
    TIER_NEEDS_SOURCES, /* a purge would lose it once it is evicted */
    TIER_PROTECTED
} EvictionTier;

/* Covers all versions of the blob, and the other outputs of their runs. */
typedef struct {
    BlobRecord blob;
    Time run_read_time; /* the latest of them all */
    Digest run_key;     /* equal for the outputs of one run */
    EvictionTier tier;
    bool is_in_use;
} EvictionCandidate;

/* Caches like a RecoverabilityCache, so use one for a short time only. */
typedef struct EvictionPolicy EvictionPolicy;

/* Blobs above `max_tier` are protected. Those read or stored within `grace_period` are in use. */
EvictionPolicy *eviction_policy_new(Runtime *runtime, EvictionTier max_tier, Time grace_period);
void eviction_policy_free(EvictionPolicy *policy);

EvictionCandidate eviction_policy_classify(EvictionPolicy *policy, BlobRecord blob);
bool eviction_policy_is_only_copy(EvictionPolicy *policy, const VersionRecord *record);

/* Returns when `record`, one of the `records` of a path, was superseded; or else 0. */
Time get_superseded_time(const GArray *records, const VersionRecord *record);
