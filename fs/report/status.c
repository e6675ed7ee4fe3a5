#include "fs/report/escape.h"
#include "fs/report/report.h"

static constexpr size_t MAX_GAPS = 6;
static constexpr size_t MAX_NAMES = 5;
static constexpr size_t MAX_NAME_WIDTH = 44;

static void append_type(GString *out, const TypeCoverage *coverage, size_t name_width)
{
    g_string_append(out, "  ");
    const size_t start = out->len;
    append_escaped_line(out, coverage->type->name);
    pad_column(out, start, name_width);
    const char *separator = "  ";
    for (ObjectState state = 0; state < STATE_COUNT; state++) {
        if (coverage->state_counts[state] == 0)
            continue;
        append_text(out, "%s%zu %s", separator, coverage->state_counts[state],
                    get_state_name(state));
        separator = ", ";
    }
    if (coverage->member_count == 0)
        g_string_append(out, "  no members (`derivefs check` says why)");
    if (coverage->dated_members->len > 0) {
        g_autofree char *span = period_format(coverage->span);
        append_text(out, "  (%s)", span);
    }
    g_string_append_c(out, '\n');
    const GArray *gaps = coverage->gaps;
    if (gaps->len == 0)
        return;
    append_periods(g_string_append(out, "      gaps: "), gaps, MAX_GAPS);
    if (gaps->len > MAX_GAPS)
        append_text(out, " and %zu more", (size_t)gaps->len - MAX_GAPS);
    g_string_append_c(out, '\n');
}

static void append_types(GString *out, const GPtrArray *visible_types)
{
    size_t name_width = 0;
    for (guint i = 0; i < visible_types->len; i++) {
        const TypeCoverage *coverage = visible_types->pdata[i];
        name_width = MAX(name_width, MIN(strlen(coverage->type->name), MAX_NAME_WIDTH));
    }
    size_t level = 0;
    for (guint i = 0; i < visible_types->len; i++) {
        const TypeCoverage *coverage = visible_types->pdata[i];
        if (coverage->type->level != level) {
            level = coverage->type->level;
            append_text(out, "Level %zu\n", level);
        }
        append_type(out, coverage, name_width);
    }
}

static void append_names(GString *out, const char *heading, const GPtrArray *names)
{
    if (names->len > 0)
        append_text(out, "\n%s: %zu\n", heading, (size_t)names->len);
    for (guint i = 0; i < MIN(names->len, MAX_NAMES); i++)
        append_text(out, "  %s\n", (const char *)names->pdata[i]);
    if (names->len > MAX_NAMES)
        append_text(out, "  and %zu more\n", names->len - MAX_NAMES);
}

void format_status(GString *out, const CoverageReport *report, const Health *health)
{
    append_types(out, report->visible_types);
    g_autofree char *used_size = g_format_size_full(health->blob_bytes, G_FORMAT_SIZE_IEC_UNITS);
    g_autofree char *free_size = g_format_size_full(health->free_bytes, G_FORMAT_SIZE_IEC_UNITS);
    append_text(out, "\nStore: %s in %zu file%s; %s free\n", used_size, (size_t)health->blob_count,
                get_plural_suffix(health->blob_count), free_size);

    g_autoptr(GPtrArray) failed = g_ptr_array_new();
    g_autoptr(GPtrArray) only_copies = g_ptr_array_new();
    for (size_t i = 0; i < report->snapshot->member_count; i++) {
        const Member *member = &report->snapshot->members[i];
        if (member->state == STATE_FAILED)
            g_ptr_array_add(failed, (char *)member->path);
        if (member->only_copy)
            g_ptr_array_add(only_copies, (char *)member->path);
    }
    g_ptr_array_extend(only_copies, health->orphans, nullptr, nullptr);
    append_names(out, "Failed (see `derivefs log PATH`)", failed);
    append_names(out, "Only in the store (back it up)", only_copies);
    append_names(out, "In salvage/", health->salvage);
    if (health->notes && health->notes->len > 0)
        g_string_append(out, "\nNot traced:\n");
    for (guint i = 0; health->notes && i < health->notes->len; i++)
        append_text(out, "  %s\n", (const char *)health->notes->pdata[i]);
    if (health->errors->len > 0)
        g_string_append(out, "\nNeeds attention:\n");
    for (guint i = 0; i < health->errors->len; i++) {
        const char *message = health->errors->pdata[i];
        append_escaped_block(g_string_append(out, "  "), message, strlen(message), "  ");
    }
}
