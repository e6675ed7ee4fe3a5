/* One pass over the store: drops the versions that were superseded long ago, then evicts blobs by
 * tier, the least recently read first. It never removes an only copy. */
#pragma once

#include "cache/runtime/runtime.h"

constexpr uint64_t MIN_FREE_BYTES = UINT64_C(2) << 30;

typedef struct {
    bool drops_superseded;
    uint64_t max_size;  /* 0 for no limit */
    bool with_headroom; /* frees a tenth more, so that the next pass is not due at once */
    Time horizon;       /* blobs last read before this are known not to be evictable */
    Time grace_period;  /* blobs read or stored this recently are not evicted */
} GcOptions;

typedef struct {
    size_t dropped_count, evicted_count;
    bool has_deferred;                  /* a blob stayed only because it is in use */
    bool exceeds_max_size, is_disk_low; /* even after the pass */
    uint64_t blob_bytes;                /* after the pass */
    Time horizon;                       /* for the next pass */
} GcResult;

typedef struct GcPass GcPass;

GcPass *gc_pass_new(Runtime *runtime, const GcOptions *options);
void gc_pass_free(GcPass *pass);

/* Works for about a millisecond, between runtime_enter and runtime_leave. Returns nullptr until the
 * pass is complete. */
const GcResult *gc_pass_step(GcPass *pass);

/* Returns what the pass did, and which limits are still exceeded. The caller frees the sentence. */
char *gc_result_describe(const GcResult *result);

bool usage_exceeds_limits(StoreUsage usage, uint64_t max_size);
