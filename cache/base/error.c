#include "cache/base/error.h"

#include <errno.h>
#include <unistd.h>

GQuark cache_error_quark(void)
{
    return g_quark_from_static_string("derivefs-cache-error");
}

bool fail_with_code(GError **error, int code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_propagate_error(error, g_error_new_valist(CACHE_ERROR, code, format, arguments));
    va_end(arguments);
    return false;
}

bool fail_with_errno(GError **error, const char *format, ...)
{
    const int code = errno;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    fail_with_code(error, code, "%s: %s", message, g_strerror(code));
    errno = code;
    return false;
}

bool fail_with_write_error(GError **error, const char *path)
{
    return fail_with_code(error, errno == ENOENT ? EIO : errno, "cannot write %s: %s", path,
                          g_strerror(errno));
}

void close_scoped_fd(const int *fd)
{
    const int code = errno;
    if (*fd >= 0)
        close(*fd);
    errno = code;
}
