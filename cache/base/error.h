/* Errors in the CACHE_ERROR domain. The code is an errno value that the mount can return. */
#pragma once

#include <glib.h>

#define CACHE_ERROR (cache_error_quark())
GQuark cache_error_quark(void);

/* Both return false. The second uses errno as the code, and appends ": " and its description. */
bool fail_with_code(GError **error, int code, const char *format, ...) G_GNUC_PRINTF(3, 4);
bool fail_with_errno(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Reports errno for a failed write of `path`, and returns false. ENOENT becomes EIO, because
 * callers interpret ENOENT as a missing input. */
bool fail_with_write_error(GError **error, const char *path);

/* Closes a descriptor, unless it is negative, at the end of its scope. */
#define scoped_fd __attribute__((cleanup(close_scoped_fd)))
void close_scoped_fd(const int *fd);
