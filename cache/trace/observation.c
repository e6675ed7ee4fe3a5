#include "cache/trace/observation.h"

#include "cache/base/file_snapshot.h"

#include <string.h>

Digest digest_file_state(FileState state, ObservationKind kind)
{
    if (state.type == 0)
        return (Digest){};
    if (state.type != S_IFREG)
        state = (FileState){.type = state.type};
    state.inode = 0;
    if (kind != OBSERVED_CTIME)
        state.ctime_ns = 0;
    if (kind == OBSERVED_STATUS)
        state.mtime_ns = 0;
    return digest_bytes(&state, sizeof state);
}

Digest digest_link(FileState target_state, const char *content)
{
    return content && target_state.type != 0 ? digest_bytes(content, strlen(content)) : (Digest){};
}

Digest observe_path(const char *path, ObservationKind kind)
{
    const FileState state = get_file_state(path);
    if (kind == OBSERVED_LINK) {
        g_autofree char *content = g_file_read_link(path, nullptr);
        return digest_link(state, content);
    }
    Digest digest;
    return kind == OBSERVED_STATUS && is_status_content(state) && file_compute_digest(path, &digest)
               ? digest
               : digest_file_state(state, kind);
}

Digest observe_variable(const char *input_path)
{
    const char *value = g_getenv(input_path + 1);
    return value ? digest_bytes(value, strlen(value) + 1) : (Digest){};
}
