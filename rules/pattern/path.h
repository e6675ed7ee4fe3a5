/* Canonical paths, as defined in pattern.h. No function here accesses the filesystem. */
#pragma once

#include <stddef.h>

/* Returns the length of a leading "scheme://", or 0. */
size_t path_get_scheme_length(const char *path);

/* `directory` is the rule file's, and maps to "". Expands "~/". The caller frees the result. */
char *path_canonicalize(const char *path, const char *directory);

/* Returns the part of the absolute `path` after `directory`, or nullptr if it lies outside. */
const char *path_strip_directory(const char *path, const char *directory);
