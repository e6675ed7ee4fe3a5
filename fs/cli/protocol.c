#include "fs/cli/protocol.h"

#include "cache/base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define SOCKET_NAME "control"

static constexpr size_t RECEIVE_SIZE = 64 * 1024;

typedef struct {
    uint64_t kind, size;
} FrameHeader;

void frame_append(GString *stream, FrameKind kind, const void *payload, size_t size)
{
    const FrameHeader header = {kind, size};
    g_string_append_len(stream, (const char *)&header, sizeof header);
    g_string_append_len(stream, payload, (gssize)size);
}

GBytes *frame_pop(GString *stream, FrameKind *kind)
{
    FrameHeader header;
    if (stream->len < sizeof header)
        return nullptr;
    memcpy(&header, stream->str, sizeof header);
    if (stream->len - sizeof header < header.size)
        return nullptr;
    *kind = header.kind;
    GBytes *payload = g_bytes_new(stream->str + sizeof header, header.size);
    g_string_erase(stream, 0, (gssize)(sizeof header + header.size));
    return payload;
}

bool socket_receive(int fd, GString *stream)
{
    char buffer[RECEIVE_SIZE];
    const ssize_t size = read(fd, buffer, sizeof buffer);
    if (size > 0)
        g_string_append_len(stream, buffer, size);
    return size > 0 || (size < 0 && (errno == EAGAIN || errno == EINTR));
}

static int open_socket(const char *store, bool is_listener)
{
    const scoped_fd int directory = open(store, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0)
        return -1;
    /* sun_path holds only 108 bytes, and `store` may be longer. */
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    g_snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/" SOCKET_NAME,
               directory);
    if (is_listener)
        unlinkat(directory, SOCKET_NAME, 0);
    const int fd =
        socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | (is_listener ? SOCK_NONBLOCK : 0), 0);
    if (fd < 0)
        return -1;
    const struct sockaddr *generic = (const struct sockaddr *)&address;
    /* bind creates the socket file with the mode of `fd`. */
    if (is_listener ? fchmod(fd, S_IRUSR | S_IWUSR) == 0 &&
                          bind(fd, generic, sizeof address) == 0 && listen(fd, SOMAXCONN) == 0
                    : connect(fd, generic, sizeof address) == 0)
        return fd;
    close(fd);
    return -1;
}

int socket_listen(const char *store)
{
    return open_socket(store, true);
}

int socket_connect(const char *store)
{
    return open_socket(store, false);
}

void socket_unlink(const char *store)
{
    g_autofree char *path = g_build_filename(store, SOCKET_NAME, nullptr);
    unlink(path);
}

bool socket_peer_is_same_user(int fd)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
}
