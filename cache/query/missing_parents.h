/* Explains why an object is not offered. */
#pragma once

#include "cache/resolve/resolver.h"

/* For a resolved `node` that is absent and not itself a problem. The caller frees the sentence. */
char *describe_missing_parents(Resolver *resolver, Node *node);
