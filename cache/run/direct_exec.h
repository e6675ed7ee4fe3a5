/* Parses commands that need no shell: programs with arguments and redirections, joined by | and
 * &&. It rejects any syntax that bash might interpret differently. */
#pragma once

#include "cache/run/expansion.h"
#include "cache/run/spawn.h"

/* Returns a new array of ProgramSpec whose strings `expansion` owns, or nullptr to use bash. */
GArray *direct_exec_parse(const Expansion *expansion);

/* Returns an empty array of ProgramSpec that owns their argument arrays. */
GArray *program_array_new(void);
