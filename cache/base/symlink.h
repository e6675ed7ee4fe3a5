/* Symbolic link resolution. */
#pragma once

/* Returns whether resolving `path` relative to `base` enters `directory`, without accessing
 * `directory`. `base` and `directory` must be absolute and contain no symbolic links. */
bool path_resolves_into(const char *base, const char *path, const char *directory);
