/* The temporary names of claimed sources.
 *
 * A claim renames a source from its `path` to a `claimed_path`. The source tree goes on reporting
 * it under `path`, and treats every reserved `claimed_path` as absent. A reservation can outlast
 * its alias: an `after` action hides a source under both names while it removes it.
 * For the loop thread only. All strings are copied. */
#pragma once

#include <glib.h>

typedef struct SourceAliases SourceAliases;

SourceAliases *source_aliases_new(void);
void source_aliases_free(SourceAliases *aliases);

/* Maps `path` to `claimed_path`, and reserves `claimed_path`. */
void source_aliases_add(SourceAliases *aliases, const char *path, const char *claimed_path);

/* Removes the alias of `path`, if any. Its claimed path stays reserved. */
void source_aliases_remove(SourceAliases *aliases, const char *path);

/* Returns the claimed path of `path`, valid until that alias is removed, or nullptr. */
const char *source_aliases_lookup(const SourceAliases *aliases, const char *path);

/* Returns whether no path has an alias. Reservations do not count. */
bool source_aliases_is_empty(const SourceAliases *aliases);

/* Returns whether any path is reserved, as every claimed path is. */
bool source_aliases_has_reservations(const SourceAliases *aliases);

/* Returns a copy of the paths that have an alias. Free it with g_strfreev. */
GStrv source_aliases_list_paths(const SourceAliases *aliases);

void source_aliases_reserve(SourceAliases *aliases, const char *claimed_path);
void source_aliases_release(SourceAliases *aliases, const char *claimed_path);
bool source_aliases_is_reserved(const SourceAliases *aliases, const char *claimed_path);
