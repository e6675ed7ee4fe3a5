#include "cache/base/file_io.h"
#include "fs/cli/private.h"
#include "fs/cli/protocol.h"

#include <errno.h>

/* Buffers the output until FRAME_STATUS, so that a pager cannot block the owner. */
static CliStatus print_response(int fd)
{
    g_autoptr(GString) stream = g_string_new(nullptr);
    g_autoptr(GString) output = g_string_new(nullptr);
    for (;;) {
        FrameKind kind = FRAME_REQUEST;
        g_autoptr(GBytes) frame = frame_pop(stream, &kind);
        size_t size = 0;
        const char *payload = frame ? g_bytes_get_data(frame, &size) : nullptr;
        if (!frame && !socket_receive(fd, stream))
            return STATUS_NO_OWNER;
        if (!payload)
            continue;
        if (kind == FRAME_STATUS)
            return console_write_output(output->str, output->len, (uint8_t)*payload);
        if (kind == FRAME_OUTPUT)
            g_string_append_len(output, payload, (gssize)size);
        else
            (kind == FRAME_PROGRESS ? console_show_progress : console_write_errors)(payload);
    }
}

CliStatus client_send_request(const CliRequest *request)
{
    const scoped_fd int fd = socket_connect(request->store);
    if (fd < 0 && errno != EACCES)
        return STATUS_NO_OWNER;
    if (fd < 0 || !socket_peer_is_same_user(fd)) {
        console_report("the store %s belongs to another user", request->store);
        return STATUS_FAILED;
    }
    g_autoptr(GBytes) encoded = request_encode(request);
    g_autoptr(GString) stream = g_string_new(nullptr);
    frame_append(stream, FRAME_REQUEST, g_bytes_get_data(encoded, nullptr),
                 g_bytes_get_size(encoded));
    return write_all(fd, stream->str, stream->len) ? print_response(fd) : STATUS_NO_OWNER;
}
