#include "cache/remote/transport_private.h"

#include <sys/socket.h>
#include <unistd.h>

static constexpr long CONNECT_TIMEOUT_SECONDS = 15;
static constexpr int POLL_TIMEOUT_MS = 10;
static constexpr long MAX_REDIRECTS = 10;
static constexpr long BUFFER_BYTES = 256 * 1024;
/* Redirect targets. SFTP is excluded, because it would log in with the user's keys. */
static constexpr long SECURE_PROTOCOLS = CURLPROTO_FTPS | CURLPROTO_HTTPS;
static constexpr long ALL_PROTOCOLS = SECURE_PROTOCOLS | CURLPROTO_FTP | CURLPROTO_HTTP;

RemoteConnection *connection_new(void)
{
    RemoteConnection *connection = g_new0(RemoteConnection, 1);
    pthread_mutex_init(&connection->lock, nullptr);
    connection->sockets = pointer_set_new();
    return connection;
}

void connection_close(RemoteConnection *connection)
{
    if (!connection->handle)
        return;
    curl.cleanup(g_steal_pointer(&connection->handle));
    curl.multi_cleanup(connection->multi);
}

void connection_free(RemoteConnection *connection)
{
    g_hash_table_unref(connection->sockets);
    g_free(connection->s3_region);
    pthread_mutex_destroy(&connection->lock);
    g_free(connection);
}

void connection_abort(RemoteConnection *connection)
{
    LOCK_SCOPE(&connection->lock);
    connection->is_aborted = true;
    for (TableCursor cursor = {.table = connection->sockets}; table_cursor_next(&cursor);)
        shutdown(GPOINTER_TO_INT(cursor.key), SHUT_RDWR);
}

static curl_socket_t open_socket(void *data, curlsocktype, struct curl_sockaddr *address)
{
    RemoteConnection *connection = data;
    int fd = CURL_SOCKET_BAD;
    LOCK_SCOPE(&connection->lock);
    if (!connection->is_aborted)
        fd = socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
    if (fd >= 0)
        g_hash_table_add(connection->sockets, GINT_TO_POINTER(fd));
    return fd;
}

static int close_socket(void *data, curl_socket_t fd)
{
    RemoteConnection *connection = data;
    pthread_mutex_lock(&connection->lock);
    g_hash_table_remove(connection->sockets, GINT_TO_POINTER(fd));
    pthread_mutex_unlock(&connection->lock);
    return close(fd);
}

static void set_socket_options(RemoteConnection *connection)
{
    CURL *handle = connection->handle;
    curl.setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl.setopt(handle, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    curl.setopt(handle, CURLOPT_OPENSOCKETDATA, connection);
    curl.setopt(handle, CURLOPT_CLOSESOCKETFUNCTION, close_socket);
    curl.setopt(handle, CURLOPT_CLOSESOCKETDATA, connection);
    curl.setopt(handle, CURLOPT_CONNECTTIMEOUT, CONNECT_TIMEOUT_SECONDS);
    curl.setopt(handle, CURLOPT_TCP_KEEPALIVE, 1L);
    curl.setopt(handle, CURLOPT_BUFFERSIZE, BUFFER_BYTES);
}

static void set_protocol_options(CURL *handle, UrlScheme scheme)
{
    const bool secure = scheme != SCHEME_FTP && scheme != SCHEME_HTTP;
    curl.setopt(handle, CURLOPT_USERAGENT, "derivefs/" DERIVEFS_VERSION);
    /* S3 explains an error in the body, and a redirect would disclose the session token. */
    curl.setopt(handle, CURLOPT_FAILONERROR, (long)(scheme != SCHEME_S3));
    curl.setopt(handle, CURLOPT_FOLLOWLOCATION, (long)(scheme != SCHEME_S3));
    curl.setopt(handle, CURLOPT_MAXREDIRS, MAX_REDIRECTS);
    curl.setopt(handle, CURLOPT_REDIR_PROTOCOLS, secure ? SECURE_PROTOCOLS : ALL_PROTOCOLS);
    /* Enables in-memory cookies, which logins through redirects need. */
    curl.setopt(handle, CURLOPT_COOKIEFILE, "");
    /* Without a CWD, some servers list a missing directory as an empty one. */
    curl.setopt(handle, CURLOPT_FTP_FILEMETHOD, (long)CURLFTPMETHOD_SINGLECWD);
    curl.setopt(handle, CURLOPT_USE_SSL, (long)(secure ? CURLUSESSL_ALL : CURLUSESSL_NONE));
    curl.setopt(handle, CURLOPT_HTTPPROXYTUNNEL, (long)!scheme_is_http(scheme));
}

/* libcurl reads neither these variables nor known_hosts by itself. */
static void set_trust_options(CURL *handle)
{
    const char *bundle = g_getenv("CURL_CA_BUNDLE");
    if (!bundle || !*bundle)
        bundle = g_getenv("SSL_CERT_FILE");
    if (bundle && *bundle) {
        curl.setopt(handle, CURLOPT_CAINFO, bundle);
        curl.setopt(handle, CURLOPT_PROXY_CAINFO, bundle);
    }
    g_autofree char *known_hosts = get_ssh_path("known_hosts");
    curl.setopt(handle, CURLOPT_SSH_KNOWNHOSTS, known_hosts);
}

static CURLcode set_url(CURL *handle, const Endpoint *endpoint, const char *encoded_path)
{
    const Credentials *credentials = endpoint->credentials;
    const UrlScheme scheme = endpoint->explicit_tls ? SCHEME_FTP : endpoint->origin->scheme;
    g_autoptr(GString) address = g_string_append(g_string_new(scheme_names[scheme]), "://");
    /* CURLOPT_USERNAME disables .netrc, so without a password the user name goes in the URL. */
    if (credentials->password) {
        curl.setopt(handle, CURLOPT_USERNAME, credentials->user);
        curl.setopt(handle, CURLOPT_PASSWORD, credentials->password);
        curl.setopt(handle, CURLOPT_KEYPASSWD, credentials->password);
    } else {
        curl.setopt(handle, CURLOPT_NETRC, (long)CURL_NETRC_OPTIONAL);
        if (credentials->user)
            g_string_append_c(
                g_string_append_uri_escaped(address, credentials->user, nullptr, false), '@');
    }
    curl.setopt(handle, CURLOPT_SSH_PRIVATE_KEYFILE, credentials->key_path);
    g_string_append_printf(address, "%s%s", endpoint->origin->host, encoded_path);
    return curl.setopt(handle, CURLOPT_URL, address->str);
}

CURL *connection_prepare(RemoteConnection *connection, const Endpoint *endpoint,
                         const char *encoded_path, GError **error)
{
    if (!libcurl_load(error))
        return nullptr;
    if (!connection->handle) {
        connection->handle = curl.init();
        connection->multi = curl.multi_init();
        set_socket_options(connection);
        set_protocol_options(connection->handle, endpoint->origin->scheme);
        set_trust_options(connection->handle);
    }
    if (endpoint->origin->scheme == SCHEME_S3)
        return connection->handle;
    const CURLcode code = set_url(connection->handle, endpoint, encoded_path);
    if (code == CURLE_OK)
        return connection->handle;
    fail_with_code(error, EIO, "%s", curl.strerror(code));
    return nullptr;
}

/* Avoids curl_easy_perform, which sleeps for a second when an FTP server replies quickly. */
CURLcode connection_perform(RemoteConnection *connection)
{
    int count = 0;
    curl.multi_add_handle(connection->multi, connection->handle);
    while (curl.multi_perform(connection->multi, &count) == CURLM_OK && count > 0 &&
           !connection->is_aborted)
        curl.multi_poll(connection->multi, nullptr, 0, POLL_TIMEOUT_MS, nullptr);
    const CURLMsg *message = curl.multi_info_read(connection->multi, &count);
    const CURLcode code = message ? message->data.result : CURLE_RECV_ERROR;
    curl.multi_remove_handle(connection->multi, connection->handle);
    return code;
}

long connection_get_info(const RemoteConnection *connection, CURLINFO info)
{
    long value = 0;
    curl.getinfo(connection->handle, info, &value);
    return value;
}

static constexpr char LOGIN_REFUSED[] = "the login was refused; check ~/.netrc or the SSH key";

static bool fail_http(long status, GError **error)
{
    switch (status) {
    case 401:
        return fail_with_code(error, EACCES, "%s", LOGIN_REFUSED);
    case 403:
        return fail_with_code(error, EPERM, "the server forbids it (HTTP 403)");
    case 404:
    case 410:
        return fail_with_code(error, ENOENT, "the server does not have it (HTTP %ld)", status);
    case 407:
        return fail_with_code(error, EHOSTUNREACH, "the proxy refused the login");
    case 429:
    case 503:
        return fail_with_code(error, EBUSY, "the server is busy (HTTP %ld)", status);
    default:
        return fail_with_code(error, status == 408 || status >= 500 ? EAGAIN : EIO,
                              "the server answered HTTP %ld", status);
    }
}

bool connection_set_error(RemoteConnection *connection, const Endpoint *endpoint, CURLcode code,
                          GError **error)
{
    const long reply = connection_get_info(connection, CURLINFO_RESPONSE_CODE);
    const long proxy_reply = connection_get_info(connection, CURLINFO_HTTP_CONNECTCODE);
    if (proxy_reply >= 300)
        return fail_with_code(error, EHOSTUNREACH, "the proxy answered HTTP %ld", proxy_reply);
    if (code == CURLE_HTTP_RETURNED_ERROR)
        return fail_http(reply, error);
    if (!scheme_is_http(endpoint->origin->scheme) && reply == 421)
        return fail_with_code(error, EHOSTUNREACH, "the server is busy or closing (FTP 421)");
    switch (code) {
    case CURLE_LOGIN_DENIED:
        return fail_with_code(error, EACCES, "%s", LOGIN_REFUSED);
    case CURLE_REMOTE_FILE_NOT_FOUND:
        return fail_with_code(error, ENOENT, "the server does not have it, or will not give it");
    case CURLE_REMOTE_ACCESS_DENIED:
        return fail_with_code(error, EPERM, "the server does not have it, or forbids it");
    case CURLE_PEER_FAILED_VERIFICATION:
        return fail_with_code(
            error, EKEYREJECTED, "%s",
            endpoint->origin->scheme == SCHEME_SFTP
                ? "its host key is not the one in ~/.ssh/known_hosts, or none is there"
                : "its certificate is not trusted; CURL_CA_BUNDLE names those that are");
    case CURLE_OPERATION_TIMEDOUT:
        return fail_with_code(error, ETIMEDOUT, "the server did not answer in time");
    case CURLE_COULDNT_RESOLVE_PROXY:
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_CONNECT:
    case CURLE_SSL_CONNECT_ERROR:
    case CURLE_FAILED_INIT: /* an SSH handshake */
        return fail_with_code(error, EHOSTUNREACH, "%s", curl.strerror(code));
    case CURLE_UNSUPPORTED_PROTOCOL:
        return fail_with_code(error, EIO,
                              "it leads to a protocol that is less secure, or not supported");
    case CURLE_URL_MALFORMAT:
    case CURLE_TOO_MANY_REDIRECTS:
    case CURLE_USE_SSL_FAILED:
    case CURLE_SSL_CACERT_BADFILE:
        return fail_with_code(error, EIO, "%s", curl.strerror(code));
    default:
        return fail_with_code(error, EAGAIN, "%s", curl.strerror(code));
    }
}
