/* The plain-text output of `ls`, `build -n`, `why`, `jobs` and `check`. */
#include "fs/report/escape.h"
#include "fs/report/report.h"

static constexpr size_t MAX_PARENTS = 40;
static constexpr size_t MAX_COMMAND_BYTES = 2000;

void format_members(GString *out, const StatusSnapshot *snapshot)
{
    for (size_t i = 0; i < snapshot->member_count; i++)
        append_text(out, "%s\t%s\n", get_state_name(snapshot->members[i].state),
                    snapshot->members[i].path);
}

void format_plan(GString *out, const PlannedCommand *commands, size_t count)
{
    if (count == 0)
        g_string_append(out, "Nothing to do.\n");
    for (size_t i = 0; i < count; i++) {
        append_text(out, "%zu. %s: %s\n    ", i + 1, commands[i].path, commands[i].reason);
        append_escaped_block(out, commands[i].command, strlen(commands[i].command), "    ");
    }
}

static void append_command(GString *out, const char *command)
{
    size_t length = strlen(command);
    const char *truncation =
        length > MAX_COMMAND_BYTES ? strchr(command + MAX_COMMAND_BYTES, ' ') : nullptr;
    if (truncation)
        length = truncation - command;
    g_string_append(out, "command: ");
    append_escaped_block(out, command, length, "         ");
    if (truncation)
        g_string_append(out, "         ... (--json has the rest)\n");
}

static void append_omitted_count(GString *out, size_t count)
{
    if (count > MAX_PARENTS)
        append_text(out, "  and %zu more (--json has them all)\n", count - MAX_PARENTS);
}

/* If the list is truncated, parents that are not fresh come first. */
static void append_parents(GString *out, const GArray *parents)
{
    const bool is_truncated = parents->len > MAX_PARENTS;
    append_text(out, "parents: %zu\n", (size_t)parents->len);
    size_t printed_count = 0;
    for (int pass = 0; pass <= 1; pass++) {
        for (guint i = 0; i < parents->len && printed_count < MAX_PARENTS; i++) {
            const ParentState *parent = &g_array_index(parents, ParentState, i);
            if ((is_truncated && parent->state == STATE_FRESH) != pass)
                continue;
            append_text(out, "  %s\t%s\n",
                        parent->is_source ? "source" : get_state_name(parent->state), parent->path);
            printed_count++;
        }
    }
    append_omitted_count(out, parents->len);
}

/* Inputs that have changed come first, and those that do not exist last. */
static int get_display_rank(const DiscoveredState *input)
{
    if (input->has_changed)
        return 0;
    return g_str_equal(input->kind, "absent") || g_str_equal(input->kind, "unset") ? 2 : 1;
}

static void append_discovered(GString *out, const GArray *inputs)
{
    append_text(out, "discovered: %zu\n", (size_t)inputs->len);
    size_t printed_count = 0;
    for (int rank = 0; rank <= 2; rank++) {
        for (guint i = 0; i < inputs->len && printed_count < MAX_PARENTS; i++) {
            const DiscoveredState *input = &g_array_index(inputs, DiscoveredState, i);
            if (get_display_rank(input) != rank)
                continue;
            append_text(out, "  %s\t%s%s\n", input->kind, input->path,
                        input->has_changed ? " (changed)" : "");
            printed_count++;
        }
    }
    append_omitted_count(out, inputs->len);
}

void format_explanation(GString *out, const RuleSet *rules, const Explanation *explanation)
{
    append_text(out, "%s: %s\nreason:  ", explanation->path, get_state_name(explanation->state));
    append_escaped_block(out, explanation->reason, strlen(explanation->reason), "         ");
    for (guint i = 0; i < explanation->notes->len; i++)
        append_text(out, "note:    %s\n", (const char *)explanation->notes->pdata[i]);
    if (explanation->rule) {
        g_autofree char *location = format_location(rules, explanation->rule->location);
        append_text(out, "rule:    %s\n", location);
    }
    if (explanation->command)
        append_command(out, explanation->command);
    if (explanation->parents->len > 0)
        append_parents(out, explanation->parents);
    const GPtrArray *missing = explanation->missing;
    if (missing->len > 0)
        append_text(out, "missing: %zu\n", (size_t)missing->len);
    for (guint i = 0; i < MIN(missing->len, MAX_PARENTS); i++)
        append_text(out, "  %s\n", (const char *)missing->pdata[i]);
    append_omitted_count(out, missing->len);
    if (explanation->discovered && explanation->discovered->len > 0)
        append_discovered(out, explanation->discovered);
}

void format_job(GString *out, const QueueEntry *job, Time now)
{
    append_text(out, "%s\t%s\t%s\t", get_queue_state_name(job->state), job->path, job->started_by);
    const Time duration = (job->end_time ? job->end_time : now) - job->start_time;
    if (job->start_time)
        g_string_append_printf(out, "%.1fs", (double)duration / SECOND);
    else
        g_string_append_c(out, '-');
    if (job->reason)
        append_text(out, "\t%s", job->reason);
    g_string_append_c(out, '\n');
}

static const char *describe_execution_mode(const TypeNode *type)
{
    guint staged_count = 0;
    for (guint i = 0; i < type->producers->len; i++) {
        const Rule *rule = g_array_index(type->producers, Producer, i).rule;
        staged_count += rule->is_staged && !rule->options.in_place;
    }
    if (staged_count == 0)
        return "in place";
    return staged_count == type->producers->len ? "staged" : "staged or in place";
}

void format_check(GString *out, const CoverageReport *report,
                  EmptyRuleExplainer *explain_empty_rule, void *data)
{
    for (guint t = 0; t < report->visible_types->len; t++) {
        const TypeCoverage *coverage = report->visible_types->pdata[t];
        const TypeNode *type = coverage->type;
        append_text(out, "%s: %zu member%s, %s\n", type->name, coverage->member_count,
                    get_plural_suffix(coverage->member_count), describe_execution_mode(type));
        for (guint i = 0; coverage->member_count == 0 && i < type->producers->len; i++) {
            const Rule *rule = g_array_index(type->producers, Producer, i).rule;
            g_autofree char *location = format_location(report->snapshot->rules, rule->location);
            g_autofree char *reason = explain_empty_rule(rule, data);
            if (reason)
                append_text(out, "  %s: %s\n", location, reason);
        }
    }
    if (report->visible_types->len == 0)
        g_string_append(out, "The rules make no files.\n");
}
