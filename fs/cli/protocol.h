/* The control socket in the store, and its framing. A client sends one request; the owner responds
 * with any number of frames, ending with FRAME_STATUS. */
#pragma once

#include <glib.h>

typedef enum {
    FRAME_REQUEST,
    FRAME_DIAGNOSTIC, /* a NUL-terminated string */
    FRAME_PROGRESS,   /* a NUL-terminated string */
    FRAME_OUTPUT,
    FRAME_STATUS /* one byte */
} FrameKind;

void frame_append(GString *stream, FrameKind kind, const void *payload, size_t size);

/* Removes the first frame from `stream` and returns its payload, or nullptr if it is incomplete. */
GBytes *frame_pop(GString *stream, FrameKind *kind);

/* Appends the result of one read to `stream`. Returns false at end of file or on a fatal error. */
bool socket_receive(int fd, GString *stream);

/* Both return a descriptor, or -1 with errno set. Only the store's owner may listen. */
int socket_listen(const char *store);
int socket_connect(const char *store);

void socket_unlink(const char *store);

bool socket_peer_is_same_user(int fd);
