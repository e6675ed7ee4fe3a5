/* A naive reference model of what derivefs should offer, serve and run. It shares no code with
 * derivefs. Strings are interned, so they can be compared by pointer. */
#pragma once

#include "tests/property/project_generator.h"

typedef struct Oracle Oracle;

Oracle *oracle_new(const GeneratedProject *project);
void oracle_free(Oracle *oracle);

typedef struct {
    const char *content; /* nullptr if the source is absent */
    gint64 mtime;
    unsigned change_tick; /* stands for the ctime; set by oracle_write_source */
    bool is_purged;       /* a purge has deleted the file that `change_tick` refers to */
} OracleSource;

OracleSource oracle_get_source(const Oracle *oracle, MemberId source);
void oracle_set_source(Oracle *oracle, MemberId source, OracleSource state);
void oracle_write_source(Oracle *oracle, MemberId source, const char *content, gint64 mtime);
void oracle_invalidate(Oracle *oracle);

/* Returns a new array of the members of `type` that exist or are offered. */
GArray *oracle_list_members(Oracle *oracle, int type);

/* Returns "fresh", "stale", "unbuilt", "kept" or "outdated". `object` must be offered. */
const char *oracle_get_state(Oracle *oracle, MemberId object);

bool oracle_is_offered(Oracle *oracle, MemberId object);

/* Returns the content, or nullptr if the read fails. Adds each required command to `runs`. */
const char *oracle_read(Oracle *oracle, MemberId object, GPtrArray *runs);

/* Like oracle_read, but does not rebuild an evicted result that is up to date, unless `is_forced`.
 * Returns whether it succeeds. */
bool oracle_build(Oracle *oracle, MemberId object, bool is_forced, GPtrArray *runs);

/* The invariant, checked after a read of `object`: returns a purged parent that a stored result has
 * and the served one lacks, or nullptr. Results that predate a forced build do not count. */
const MemberId *oracle_find_dropped_parent(Oracle *oracle, MemberId object);

/* Releases the retained sources of the periods that have stopped filling, as each gc does. */
void oracle_release_sources(Oracle *oracle);

/* `remaining` is the set of contents stored after a listing and a full gc. Returns a content that
 * was wrongly retained or evicted, or nullptr. Only copies and the results of purged source types
 * must be retained, and other results that can be rebuilt directly from sources must be evicted.
 * Either is valid for the rest. */
const char *oracle_evict(Oracle *oracle, GHashTable *remaining);
