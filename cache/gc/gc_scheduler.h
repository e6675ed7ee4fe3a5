/* Starts a GcPass when the store exceeds its limits, and once a day for superseded versions. */
#pragma once

#include "cache/runtime/runtime.h"

typedef struct GcScheduler GcScheduler;

GcScheduler *gc_scheduler_new(Runtime *runtime);

/* Call after runtime_stop. Without a mount or `watch`, it first runs the pass that is due. */
void gc_scheduler_free(GcScheduler *scheduler);

/* No pass starts or continues until each pause has been resumed. */
void gc_scheduler_pause(GcScheduler *scheduler);
void gc_scheduler_resume(GcScheduler *scheduler);
