#include "fs/report/escape.h"
#include "fs/report/report.h"

#include <jansson.h>

static json_t *string_to_json(const char *text)
{
    if (!text)
        return json_null();
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    return json_string_nocheck(valid);
}

static json_t *strings_to_json(const GPtrArray *strings)
{
    json_t *array = json_array();
    for (guint i = 0; i < strings->len; i++)
        json_array_append_new(array, string_to_json(strings->pdata[i]));
    return array;
}

/* JSON cannot represent invalid UTF-8, so such a `path` is also given as "path_base64". */
static json_t *file_to_json(const char *path, const char *state)
{
    json_t *file = json_pack("{s:o, s:s}", "path", string_to_json(path), "state", state);
    if (!g_utf8_validate(path, -1, nullptr)) {
        g_autofree char *bytes = g_base64_encode((const guchar *)path, strlen(path));
        json_object_set_new(file, "path_base64", json_string(bytes));
    }
    return file;
}

static json_t *minutes_to_json(EpochMinutes minutes)
{
    const Date date = epoch_minutes_to_date(minutes);
    return json_sprintf("%04d-%02d-%02dT%02d:%02d", date.field[FIELD_YEAR], date.field[FIELD_MONTH],
                        date.field[FIELD_MDAY], date.field[FIELD_HOUR], date.field[FIELD_MINUTE]);
}

static json_t *period_to_json(Period period)
{
    return json_pack("{s:o, s:o}", "start", minutes_to_json(period.start), "end",
                     minutes_to_json(period.end));
}

static json_t *time_to_json(Time time)
{
    return time ? json_real((double)time / SECOND) : json_null();
}

static int append_chunk(const char *chunk, size_t size, void *out)
{
    g_string_append_len(out, chunk, (gssize)size);
    return 0;
}

static void append_json(GString *out, json_t *value, size_t flags)
{
    json_dump_callback(value, append_chunk, out,
                       flags | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(16));
    json_decref(value);
    g_string_append_c(out, '\n');
}

void format_empty_json_array(GString *out)
{
    g_string_append(out, "[\n]\n");
}

/* Serializes one element at a time, to avoid a JSON tree of a million members. */
static void append_element(GString *out, json_t *element)
{
    g_string_truncate(out, out->len - strlen("\n]\n"));
    g_string_append(out, out->str[out->len - 1] == '[' ? "\n" : ",\n");
    append_json(out, element, 0);
    g_string_append(out, "]\n");
}

void format_members_json(GString *out, const StatusSnapshot *snapshot)
{
    format_empty_json_array(out);
    for (size_t i = 0; i < snapshot->member_count; i++) {
        const Member *member = &snapshot->members[i];
        const char *type =
            member->rule ? pattern_get_text(member->rule->objects[member->object]) : nullptr;
        json_t *file = file_to_json(member->path, get_state_name(member->state));
        json_object_set_new(file, "type", string_to_json(type));
        json_object_set_new(file, "period",
                            member->dated ? period_to_json(member->period) : json_null());
        json_object_set_new(file, "only_copy", json_boolean(member->only_copy));
        append_element(out, file);
    }
}

void format_job_json(GString *out, const QueueEntry *job)
{
    json_t *file = file_to_json(job->path, get_queue_state_name(job->state));
    json_object_set_new(file, "started_by", string_to_json(job->started_by));
    json_object_set_new(file, "started", time_to_json(job->start_time));
    json_object_set_new(file, "ended", time_to_json(job->end_time));
    json_object_set_new(file, "reason", string_to_json(job->reason));
    append_element(out, file);
}

static json_t *discovered_to_json(const GArray *inputs)
{
    json_t *array = json_array();
    for (guint i = 0; inputs && i < inputs->len; i++) {
        const DiscoveredState *input = &g_array_index(inputs, DiscoveredState, i);
        json_array_append_new(array,
                              json_pack("{s:o, s:s, s:b}", "path", string_to_json(input->path),
                                        "kind", input->kind, "changed", input->has_changed));
    }
    return array;
}

void format_explanation_json(GString *out, const RuleSet *rules, const Explanation *explanation)
{
    json_t *parents = json_array();
    for (guint i = 0; i < explanation->parents->len; i++) {
        const ParentState *parent = &g_array_index(explanation->parents, ParentState, i);
        json_t *file = file_to_json(parent->path, get_state_name(parent->state));
        json_object_set_new(file, "source", json_boolean(parent->is_source));
        json_array_append_new(parents, file);
    }
    g_autofree char *rule =
        explanation->rule ? format_location(rules, explanation->rule->location) : nullptr;
    json_t *file = file_to_json(explanation->path, get_state_name(explanation->state));
    json_object_set_new(file, "reason", string_to_json(explanation->reason));
    json_object_set_new(file, "rule", string_to_json(rule));
    json_object_set_new(file, "command", string_to_json(explanation->command));
    json_object_set_new(file, "parents", parents);
    json_object_set_new(file, "missing", strings_to_json(explanation->missing));
    json_object_set_new(file, "discovered", discovered_to_json(explanation->discovered));
    json_object_set_new(file, "notes", strings_to_json(explanation->notes));
    append_json(out, file, JSON_INDENT(2));
}

static json_t *coverage_to_json(const TypeCoverage *coverage)
{
    json_t *states = json_object();
    for (ObjectState state = 0; state < STATE_COUNT; state++)
        json_object_set_new(states, get_state_name(state),
                            json_integer((json_int_t)coverage->state_counts[state]));
    json_t *gaps = json_array();
    for (guint i = 0; i < coverage->gaps->len; i++)
        json_array_append_new(gaps, period_to_json(g_array_index(coverage->gaps, Period, i)));
    return json_pack("{s:o, s:i, s:o, s:o, s:o}", "type", string_to_json(coverage->type->name),
                     "level", (int)coverage->type->level, "states", states, "period",
                     coverage->dated_members->len ? period_to_json(coverage->span) : json_null(),
                     "gaps", gaps);
}

void format_status_json(GString *out, const CoverageReport *report, const Health *health)
{
    json_t *types = json_array();
    for (guint i = 0; i < report->visible_types->len; i++)
        json_array_append_new(types, coverage_to_json(report->visible_types->pdata[i]));
    json_t *only_copies = strings_to_json(health->orphans);
    for (size_t i = 0; i < report->snapshot->member_count; i++)
        if (report->snapshot->members[i].only_copy)
            json_array_append_new(only_copies, string_to_json(report->snapshot->members[i].path));
    json_t *store =
        json_pack("{s:I, s:I, s:I}", "files", (json_int_t)health->blob_count, "bytes",
                  (json_int_t)health->blob_bytes, "free_bytes", (json_int_t)health->free_bytes);
    append_json(out,
                json_pack("{s:o, s:o, s:o, s:o, s:o, s:o}", "types", types, "store", store,
                          "only_copies", only_copies, "salvage", strings_to_json(health->salvage),
                          "troubles", strings_to_json(health->errors), "notes",
                          health->notes ? strings_to_json(health->notes) : json_array()),
                JSON_INDENT(2));
}
