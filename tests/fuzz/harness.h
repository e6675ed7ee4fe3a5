/* Parses arbitrary bytes as a rule file and exercises the resulting rules. Aborts if an invariant
 * fails. File access and commands are mocked, so no input can affect the system. */
#pragma once

#include <stddef.h>

/* `name` is dependencies.dat, problem_files.dat or Drakefile. Returns whether `bytes` parsed. */
bool fuzz_rule_file(const char *name, const char *bytes, size_t size);
