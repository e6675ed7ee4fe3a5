#include "cache/trace/links.h"

#include "rules/pattern/path.h"

void trace_report_add_links(TraceReport *report, const GString *trace, const char *project)
{
    g_autoptr(GHashTable) written_paths = g_hash_table_new(g_str_hash, g_str_equal);
    TraceRecord record;
    for (size_t offset = 0; trace_read_record(trace, &offset, &record);)
        if (record.kind == RECORD_WRITE)
            g_hash_table_add(written_paths, (char *)record.resolved_path);
    for (size_t offset = 0; trace_read_record(trace, &offset, &record);) {
        if (record.kind != RECORD_LINK || g_hash_table_contains(written_paths, record.path))
            continue;
        const DiscoveredInput input = {path_canonicalize(record.path, project), OBSERVED_LINK,
                                       digest_link(record.state, record.resolved_path),
                                       .state = record.state};
        g_array_append_val(report->inputs, input);
        g_autofree char *content = g_file_read_link(record.path, nullptr);
        if (!report->changed_path && g_strcmp0(content, record.resolved_path) != 0)
            report->changed_path = g_strdup(input.path);
    }
}
