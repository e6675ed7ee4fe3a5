/* The read-only subcommands. */
#include "fs/cli/commands.h"
#include "fs/report/escape.h"
#include "fs/report/report.h"

static bool is_filtered(const Selection *selection)
{
    return selection->paths[0] || selection->has_period;
}

static void report_unknown_paths(CommandContext *context, const StatusSnapshot *snapshot)
{
    for (guint i = 0; i < snapshot->unknown->len; i++)
        command_report(context, STATUS_FAILED, "%s: no rule makes this",
                       (const char *)snapshot->unknown->pdata[i]);
}

static void on_snapshot(const StatusSnapshot *snapshot, const GError *error, void *data)
{
    CommandContext *context = data;
    if (!error && context->sink)
        get_subcommand(context->request)->format(context, snapshot);
    command_finish(context, error);
}

void run_query(CommandContext *context)
{
    query_status(context->runtime, &context->selection, get_subcommand(context->request)->depth,
                 on_snapshot, context);
}

void show_members(CommandContext *context, const StatusSnapshot *snapshot)
{
    report_unknown_paths(context, snapshot);
    if (snapshot->member_count == 0 && !is_filtered(&context->selection))
        command_report(context, STATUS_DONE, "no objects are offered; `derivefs check` says why");
    (context->request->settings.json ? format_members_json : format_members)(context->output,
                                                                             snapshot);
}

/* Returns the path of the selected object, or the operand if none is selected. Reports an error and
 * returns nullptr if several are. */
static const char *get_single_object(CommandContext *context, const StatusSnapshot *snapshot)
{
    const char *operand = context->selection.paths[0];
    if (snapshot->member_count <= 1)
        return snapshot->member_count == 1 ? snapshot->members[0].path : operand;
    command_report(context, STATUS_USAGE, "%s holds %zu objects; name one, such as %s",
                   *operand ? operand : "the top", snapshot->member_count,
                   snapshot->members[0].path);
    return nullptr;
}

/* Text output omits them, because they are already on standard error. */
static void add_near_misses_for_json(const CommandContext *context, GPtrArray *messages)
{
    for (guint i = 0; context->request->settings.json && i < context->near_misses->len; i++)
        g_ptr_array_add(messages, g_strdup(context->near_misses->pdata[i]));
}

void show_explanation(CommandContext *context, const StatusSnapshot *snapshot)
{
    const char *path = get_single_object(context, snapshot);
    if (!path)
        return;
    g_autoptr(Explanation) explanation = query_explanation(context->runtime, path);
    if (explanation->state == STATE_FAILED && explanation->rule &&
        explanation->rule->command.has_typographic_quotes)
        g_ptr_array_add(explanation->notes, g_strdup(TYPOGRAPHIC_QUOTES_HINT));
    if (!explanation->rule && explanation->state == STATE_MISSING_PARENTS) {
        command_report(context, STATUS_FAILED, "%s: %s", path, explanation->reason);
        for (guint i = 0; i < explanation->notes->len; i++)
            command_report(context, STATUS_FAILED, "%s: %s", path,
                           (const char *)explanation->notes->pdata[i]);
        return;
    }
    add_near_misses_for_json(context, explanation->notes);
    (context->request->settings.json ? format_explanation_json : format_explanation)(
        context->output, snapshot->rules, explanation);
}

void show_log(CommandContext *context, const StatusSnapshot *snapshot)
{
    const char *path = get_single_object(context, snapshot);
    if (!path)
        return;
    g_autoptr(GBytes) log = query_log(context->runtime, path);
    size_t size = 0;
    const char *text = log ? g_bytes_get_data(log, &size) : nullptr;
    if (!log && snapshot->unknown->len > 0)
        report_unknown_paths(context, snapshot);
    else if (!log)
        command_report(context, STATUS_FAILED,
                       "%s: no command has run for it; `derivefs why` says more", path);
    else if (size > 0 && context->request->settings.stdout_is_terminal)
        append_escaped_block(context->output, text, size, "");
    else
        g_string_append_len(context->output, text, (gssize)size);
}

static char *explain_empty_rule(const Rule *rule, void *runtime)
{
    return query_empty_rule(runtime, rule);
}

void show_check(CommandContext *context, const StatusSnapshot *snapshot)
{
    g_autoptr(GString) warnings = g_string_new(nullptr);
    for (char **warning = snapshot->rules->warnings; *warning; warning++)
        append_escaped_block(warnings, *warning, strlen(*warning), "");
    g_autoptr(GPtrArray) notes = query_untraced_rules(context->runtime);
    for (guint i = 0; i < notes->len; i++)
        append_escaped_block(warnings, notes->pdata[i], strlen(notes->pdata[i]), "");
    command_write_errors(context, warnings->str);
    g_autoptr(CoverageReport) report = coverage_report_new(snapshot, false);
    format_check(context->output, report, explain_empty_rule, context->runtime);
}

void run_check(CommandContext *context)
{
    /* A running owner keeps its last valid rules, so parse the files again for a client. */
    const RuleRequest request = request_get_rules(context->server->request);
    g_autoptr(GError) error = nullptr;
    g_autoptr(RuleSet) rules = context->sink->is_client ? rules_load(&request, &error) : nullptr;
    if (context->sink->is_client && !rules)
        command_finish(context, error);
    else
        run_query(context);
}

void show_status(CommandContext *context, const StatusSnapshot *snapshot)
{
    const CliSettings *settings = &context->request->settings;
    report_unknown_paths(context, snapshot);
    g_autoptr(CoverageReport) report =
        coverage_report_new(snapshot, is_filtered(&context->selection));
    if (settings->calendar) {
        format_calendar(context->output, report, settings->colour);
        return;
    }
    g_autoptr(Health) health = query_health(context->runtime);
    add_near_misses_for_json(context, health->errors);
    (settings->json ? format_status_json : format_status)(context->output, report, health);
}

static void show_job(const QueueEntry *job, void *data)
{
    CommandContext *context = data;
    if (context->request->settings.json)
        format_job_json(context->output, job);
    else
        format_job(context->output, job, loop_get_time(context->server->loop));
}

void run_jobs(CommandContext *context)
{
    if (context->request->settings.json)
        format_empty_json_array(context->output);
    query_jobs(context->runtime, show_job, context);
    command_finish(context, nullptr);
}

void run_graph(CommandContext *context)
{
    format_dot(context->output, engine_get_rules(context->server->engine));
    command_finish(context, nullptr);
}

static FailureDetails describe_failure(const char *path, void *runtime)
{
    g_autoptr(Explanation) explanation = query_explanation(runtime, path);
    return (FailureDetails){g_strdup(explanation->reason), query_log(runtime, path)};
}

void show_html(CommandContext *context, const StatusSnapshot *snapshot)
{
    report_unknown_paths(context, snapshot);
    g_autoptr(CoverageReport) report =
        coverage_report_new(snapshot, is_filtered(&context->selection));
    g_autoptr(Health) health = query_health(context->runtime);
    g_autofree char *title = g_path_get_basename(snapshot->rules->directory);
    const Time now = loop_get_time(context->server->loop);
    format_html(context->output, &(HtmlReportOptions){title, report, health, now, describe_failure,
                                                      context->runtime});
}
