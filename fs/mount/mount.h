/* Serves an engine's objects through FUSE, on the engine's loop. */
#pragma once

#include "cache/engine/engine.h"

typedef enum {
    STAT_LISTERS, /* stat builds, except for known listers */
    STAT_EXACT,
    STAT_LAZY
} StatPolicy;

typedef struct {
    const char *directory;     /* absolute, with links resolved */
    char *const *fuse_options; /* -o arguments; nullptr-terminated, or nullptr */
    char *const *listers;      /* extra lister names; nullptr-terminated, or nullptr */
    StatPolicy stat_policy;
    Callback *on_ready;     /* called after FUSE_INIT, once the mount is usable */
    Callback *on_unmounted; /* called after an external unmount */
    void *data;
} MountOptions;

typedef struct Mount Mount;

/* Returns nullptr on error. The filesystem type is fuse.derivefs and the mount source is the store
 * directory, through which other commands find the owner. */
Mount *mount_start(Loop *loop, Engine *engine, const MountOptions *options, GError **error);

/* Fails deferred requests with EIO, unmounts, and frees `mount`. Call it before engine_close. */
void mount_stop(Mount *mount);
