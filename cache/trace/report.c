#include "cache/trace/report.h"

#include "cache/base/collections.h"
#include "rules/pattern/path.h"

static constexpr Digest UNKNOWN_DIGEST = {.low = 1};

typedef struct {
    TraceReport *report;
    const char *project;
    DigestCache *digests;
    bool accepts_changes;
    GHashTable *written;  /* resolved paths that are the job's own */
    GHashTable *replaced; /* those of them whose descendants are its own too */
} TraceAnalysis;

void trace_report_init(TraceReport *report, const GString *trace)
{
    const char *untraced_reason = TRACE_FORBIDDEN;
    TraceRecord record;
    *report = (TraceReport){};
    for (size_t offset = 0; trace_read_record(trace, &offset, &record);) {
        if (record.kind == RECORD_ATTACHED)
            untraced_reason = nullptr;
        else if (record.kind == RECORD_INCOMPLETE)
            untraced_reason = record.path;
        else if (record.kind == RECORD_CONFLICT && !report->conflict_path)
            report->conflict_path = g_strdup(record.path);
        report->has_waited |= record.kind == RECORD_WAITED;
        report->is_obstructed |= record.kind == RECORD_OBSTRUCTED;
    }
    report->untraced_reason = g_strdup(untraced_reason);
}

/* A file that was opened for writing but is unchanged, such as a lookup table, is no output. */
static void classify_write(const TraceAnalysis *analysis, const TraceRecord *record)
{
    const FileState state = get_file_state(record->resolved_path);
    if (state.type == S_IFREG && file_state_equal(state, record->state))
        return;
    if (state.type == S_IFREG && !g_hash_table_contains(analysis->written, record->path))
        g_ptr_array_add(analysis->report->written_paths,
                        path_canonicalize(record->path, analysis->project));
    g_hash_table_add(analysis->written, (char *)record->resolved_path);
    g_hash_table_add(analysis->written, (char *)record->path);
    if (record->state.type == 0 || state.type != record->state.type) {
        g_hash_table_add(analysis->replaced, (char *)record->resolved_path);
        g_hash_table_add(analysis->replaced, (char *)record->path);
    }
}

static bool is_replaced(const TraceAnalysis *analysis, const char *path)
{
    g_autofree char *ancestor = g_strdup(path);
    for (char *end = strchr(ancestor, '\0'); end; end = strrchr(ancestor, '/')) {
        *end = '\0';
        if (g_hash_table_contains(analysis->replaced, ancestor))
            return true;
    }
    return false;
}

static bool is_own_path(const TraceAnalysis *analysis, const TraceRecord *record)
{
    return (record->kind != RECORD_LIST &&
            g_hash_table_contains(analysis->written, record->resolved_path)) ||
           is_replaced(analysis, record->resolved_path) || is_replaced(analysis, record->path);
}

static bool is_entry_of(const char *path, const char *directory)
{
    const char *name = path_strip_directory(path, directory);
    return name && *name && !strchr(name, '/');
}

/* Returns the names that the command saw, as its own writes have left them. */
static GPtrArray *list_names(const TraceAnalysis *analysis, const TraceRecord *record)
{
    GPtrArray *names = string_array_new();
    for (const char *name = record->names; name < record->end; name += strlen(name) + 1) {
        g_autofree char *path = g_build_filename(record->resolved_path, name, nullptr);
        if (!g_hash_table_contains(analysis->written, path))
            g_ptr_array_add(names, g_strdup(name));
    }
    for (TableCursor cursor = {.table = analysis->written}; table_cursor_next(&cursor);) {
        if (!is_entry_of(cursor.key, record->resolved_path))
            continue;
        if (get_file_state(cursor.key).type != 0)
            g_ptr_array_add(names, g_path_get_basename(cursor.key));
        else
            analysis->report->lists_scratch_directory = true;
    }
    return names;
}

static bool has_own_entry(const TraceAnalysis *analysis, const TraceRecord *listing)
{
    for (const char *name = listing->names; name < listing->end; name += strlen(name) + 1) {
        g_autofree char *path = g_build_filename(listing->resolved_path, name, nullptr);
        if (g_hash_table_contains(analysis->replaced, path))
            return true;
    }
    return false;
}

/* Matches `rm tmp.2024-01-01.*`: the listing shows scratch files of the job, and the records from
 * `offset` on use no other entry, nor a pattern that matched nothing. */
static bool is_scratch_search(const TraceAnalysis *analysis, const TraceRecord *listing,
                              const GString *trace, size_t offset)
{
    if (listing->kind != RECORD_LIST || !has_own_entry(analysis, listing))
        return false;
    for (TraceRecord record; trace_read_record(trace, &offset, &record);)
        if (record.kind >= RECORD_READ && record.kind <= RECORD_UPDATE &&
            (record.state.type != 0 || strpbrk(record.path, "*?[")) &&
            is_entry_of(record.path, listing->path) && !is_own_path(analysis, &record))
            return false;
    return true;
}

static ObservationKind select_kind(const TraceRecord *record, FileState state)
{
    if (record->kind == RECORD_STAT || state.type != S_IFREG)
        return OBSERVED_STATUS;
    /* Hashing it as a source would wait until no process has it open for writing. */
    if (record->kind == RECORD_UPDATE)
        return is_status_content(state) ? OBSERVED_STATUS : OBSERVED_MTIME;
    return OBSERVED_CONTENT;
}

static void observe_file(const TraceAnalysis *analysis, const TraceRecord *record,
                         DiscoveredInput *input)
{
    if (analysis->accepts_changes)
        input->state = get_file_state(record->path);
    input->kind = select_kind(record, input->state);
    const bool needs_hash = input->kind == OBSERVED_CONTENT ||
                            (input->kind == OBSERVED_STATUS && is_status_content(input->state));
    if (!needs_hash || !digest_cache_hash_file(analysis->digests, record->path, &input->digest)) {
        input->kind = needs_hash ? OBSERVED_STATUS : input->kind;
        input->digest = digest_file_state(input->state, input->kind);
    }
    const FileState state = get_file_state(record->path);
    input->state.ctime_ns = state.ctime_ns;
    if (needs_hash ? file_state_equal(state, record->state)
                   : digest_equal(digest_file_state(state, input->kind),
                                  digest_file_state(record->state, input->kind)))
        return;
    if (!analysis->accepts_changes)
        input->digest = UNKNOWN_DIGEST;
    if (!analysis->report->changed_path)
        analysis->report->changed_path = g_strdup(input->path);
}

static bool is_input(const TraceAnalysis *analysis, const TraceRecord *record)
{
    const int64_t type = record->state.type;
    if (record->kind == RECORD_PROGRAM)
        return type == S_IFREG;
    if (record->kind < RECORD_READ || record->kind > RECORD_UPDATE ||
        (type != 0 && type != S_IFREG && type != S_IFDIR) || is_own_path(analysis, record))
        return false;
    if (record->kind == RECORD_LIST)
        return true;
    /* The project's own ancestors exist for as long as it does. */
    return !is_path_within(analysis->project, record->resolved_path) &&
           !g_str_equal(record->path, "/");
}

static void add_input(const TraceAnalysis *analysis, const TraceRecord *record)
{
    DiscoveredInput input = {path_canonicalize(record->path, analysis->project),
                             .state = record->state};
    if (record->kind == RECORD_LIST) {
        input.kind = OBSERVED_LISTING;
        input.names = list_names(analysis, record);
    } else if (record->kind == RECORD_PROGRAM) {
        input.kind = OBSERVED_PROGRAM;
        input.digest = digest_file_state(record->state, input.kind);
    } else {
        observe_file(analysis, record, &input);
    }
    g_array_append_val(analysis->report->inputs, input);
}

static void discovered_input_clear(void *data)
{
    DiscoveredInput *input = data;
    g_free(input->path);
    g_clear_pointer(&input->names, g_ptr_array_unref);
}

static int compare_inputs(const void *left_data, const void *right_data)
{
    const DiscoveredInput *left = left_data, *right = right_data;
    const int order = strcmp(left->path, right->path);
    return order != 0 ? order : (int)left->kind - (int)right->kind;
}

/* A stat adds nothing to a read of the same path, once both have been checked for changes. */
static bool is_redundant(const DiscoveredInput *input, const DiscoveredInput *previous)
{
    return g_str_equal(input->path, previous->path) &&
           (input->kind == previous->kind ||
            (input->kind == OBSERVED_STATUS && previous->kind == OBSERVED_CONTENT)) &&
           !digest_equal(input->digest, UNKNOWN_DIGEST);
}

static void remove_redundant_inputs(GArray *inputs)
{
    DiscoveredInput *items = (DiscoveredInput *)inputs->data;
    guint count = 0;
    for (guint i = 0; i < inputs->len; i++) {
        if (count > 0 && is_redundant(&items[i], &items[count - 1]))
            discovered_input_clear(&items[i]);
        else
            items[count++] = items[i];
    }
    g_array_set_size(inputs, count);
}

void trace_report_add_inputs(TraceReport *report, const GString *trace, const char *project,
                             DigestCache *digests, bool accepts_changes)
{
    g_autoptr(GHashTable) written = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) replaced = g_hash_table_new(g_str_hash, g_str_equal);
    const TraceAnalysis analysis = {report, project, digests, accepts_changes, written, replaced};
    report->inputs = g_array_new(false, false, sizeof(DiscoveredInput));
    report->written_paths = string_array_new();
    TraceRecord record;
    for (size_t offset = 0; trace_read_record(trace, &offset, &record);)
        if (record.kind == RECORD_WRITE || record.kind == RECORD_UPDATE)
            classify_write(&analysis, &record);
    for (size_t offset = 0; trace_read_record(trace, &offset, &record);)
        if (is_input(&analysis, &record) && !is_scratch_search(&analysis, &record, trace, offset))
            add_input(&analysis, &record);
    g_array_sort(report->inputs, compare_inputs);
    remove_redundant_inputs(report->inputs);
    g_array_set_clear_func(report->inputs, discovered_input_clear);
}

void trace_report_clear(TraceReport *report)
{
    g_clear_pointer(&report->inputs, g_array_unref);
    g_clear_pointer(&report->written_paths, g_ptr_array_unref);
    g_free(report->changed_path);
    g_free(report->conflict_path);
    g_free(report->untraced_reason);
    *report = (TraceReport){};
}
