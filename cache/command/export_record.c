#include "cache/command/export_record.h"

static const char TOPIC[] = "exports";

ExportRecord export_record_load(Index *index, const char *path)
{
    ExportRecord record = {};
    index_get_metadata_record(index, TOPIC, path, &record, sizeof record);
    return record;
}

void export_record_save(Index *index, const char *path, const ExportRecord *record)
{
    index_set_metadata(index, TOPIC, path, record, sizeof *record);
}

Time get_mtime(const struct statx *status)
{
    return timestamp_to_microseconds(status->stx_mtime);
}

ExportRecord export_record_create(const struct statx *status, Digest digest)
{
    return (ExportRecord){digest, stamp_is_racy(status) ? STAMP_NONE : stamp_compute(status),
                          get_mtime(status)};
}
