/* Checkpoints SQLite's WAL on a pool thread, because a checkpoint calls fsync twice. */
#pragma once

#include "cache/loop/loop.h"

typedef struct Checkpoint Checkpoint;

Checkpoint *checkpoint_start(Loop *loop, const char *path, Callback *on_done, void *data);

/* Call only before `on_done`, which is then suppressed. Blocks until the files are closed. */
void checkpoint_cancel(Checkpoint *checkpoint);
