/* When a reader goes through a type in order, builds the next members on idle slots. */
#pragma once

#include "cache/runtime/runtime.h"

typedef struct ReadAhead ReadAhead;

ReadAhead *read_ahead_new(Runtime *runtime);
void read_ahead_free(ReadAhead *read_ahead);

/* A reader has opened `node`, or `is_blocked` on it. */
void read_ahead_record_access(ReadAhead *read_ahead, Node *node, bool is_blocked);
