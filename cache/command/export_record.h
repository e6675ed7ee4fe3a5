/* The plain files that derivefs has written or adopted, and that `export` may therefore replace. */
#pragma once

#include "cache/store/index.h"

/* Stored as is. */
typedef struct {
    Digest digest;
    Stamp stamp; /* STAMP_NONE if it was too recent to be reliable */
    Time mtime;
} ExportRecord;

/* `path` is canonical. Returns zeros if there is no record. */
ExportRecord export_record_load(Index *index, const char *path);
void export_record_save(Index *index, const char *path, const ExportRecord *record);

/* For any thread. */
ExportRecord export_record_create(const struct statx *status, Digest digest);
Time get_mtime(const struct statx *status);
