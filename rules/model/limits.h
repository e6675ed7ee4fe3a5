/* The Limit_ options, which restrict when a rule's command may run. */
#pragma once

#include "rules/model/options.h"

/* Returns whether `limits` restricts execution at all. */
bool limits_are_set(const Limits *limits);

/* Returns false unless `text` is a decimal integer <= `max`, with optional surrounding spaces. */
bool number_parse(const char *text, unsigned max, unsigned *number);

/* Accepts a number of bytes with an optional suffix from K to P, as powers of 1024. */
bool size_parse(const char *text, uint64_t *size);
