/* The digests that stand for what a command observed of a path. For any thread. */
#pragma once

#include "cache/store/index.h"
#include "cache/tracer/protocol.h"

/* From this size on, a file that is only statted counts by its size. */
constexpr int64_t LARGE_OBSERVED_SIZE = 256 * 1024;

/* Returns whether OBSERVED_STATUS stands for the content of a file in `state`. */
static inline bool is_status_content(FileState state)
{
    return state.type == S_IFREG && state.size < LARGE_OBSERVED_SIZE;
}

/* Digests the fields of `state` that count for `kind`. It is all zeros for an absent path. */
Digest digest_file_state(FileState state, ObservationKind kind);

/* For OBSERVED_LINK. It is all zeros if `content` is nullptr or the target is absent. */
Digest digest_link(FileState target_state, const char *content);

/* Returns the present value of an observation of `path`, for the kinds that are neither content,
 * listing nor variable. */
Digest observe_path(const char *path, ObservationKind kind);

/* `input_path` is "$NAME". The digest is all zeros if the variable is unset. */
Digest observe_variable(const char *input_path);

static inline bool is_observed_absent(Digest digest)
{
    return digest_equal(digest, (Digest){});
}
