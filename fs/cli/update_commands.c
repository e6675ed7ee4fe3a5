/* The subcommands that build objects or modify the store. */
#include "cache/command/command.h"
#include "fs/cli/commands.h"
#include "fs/report/escape.h"
#include "fs/report/report.h"

static constexpr size_t MAX_QUOTED_LOGS = 10;
static constexpr unsigned MAX_QUOTED_LINES = 5;

static void on_line(const char *line, bool is_error, void *data)
{
    CommandContext *context = data;
    if (is_error)
        command_report(context, STATUS_FAILED, "%s", line);
    else
        append_text(context->output, "%s\n", line);
}

static void on_command_done(const GError *error, void *context)
{
    command_finish(context, error);
}

#define COMMAND_OBSERVER(context) (&(CommandObserver){on_line, on_command_done, context})

static void on_progress(const BuildProgress *progress, void *data)
{
    CommandContext *context = data;
    if (!context->request->settings.stderr_is_terminal)
        return;
    g_autoptr(GString) line = g_string_new(nullptr);
    append_text(line, "[%zu/%zu] ", progress->done_count, progress->total_count);
    if (progress->failed_count > 0)
        append_text(line, "%zu failed; ", progress->failed_count);
    append_escaped_line(line, progress->latest_path ? progress->latest_path : "");
    context->sink->show_progress(context->sink, line->str);
}

static void on_build_error(const char *path, ObjectState state, const char *reason, void *data)
{
    CommandContext *context = data;
    const CliStatus status = state == STATE_RETRY_LATER ? STATUS_RETRY_LATER : STATUS_FAILED;
    command_report(context, status, "%s: %s", path, reason);
    if (state != STATE_FAILED || context->failure_count++ >= MAX_QUOTED_LOGS)
        return;
    g_autoptr(GBytes) log = query_log(context->runtime, path);
    g_autoptr(GString) tail = g_string_new(nullptr);
    append_log_tail(tail, log, MAX_QUOTED_LINES, "  | ");
    command_write_errors(context, tail->str);
    g_autoptr(Explanation) explanation = query_explanation(context->runtime, path);
    if (explanation->rule && explanation->rule->command.has_typographic_quotes)
        command_report(context, status, "%s: %s", path, TYPOGRAPHIC_QUOTES_HINT);
}

void report_fileless_steps(CommandContext *context, const RuleSet *rules)
{
    const Rule *first = nullptr;
    size_t count = 0;
    for (size_t i = 0; i < rules->rule_count; i++)
        if (rules->rules[i]->object_count == 0 && count++ == 0)
            first = rules->rules[i];
    if (!first)
        return;
    g_autofree char *file = g_path_get_basename(first->location.file);
    command_report(context, STATUS_DONE,
                   "%zu step%s no file as an output, such as %s:%u; `derivefs build ...` runs such "
                   "steps, as does naming a tag",
                   count, count == 1 ? " has" : "s have", file, first->location.line);
}

/* Prints nothing on success unless standard error is a terminal, so that cron sends no mail. */
static void report_build_summary(CommandContext *context, const BuildProgress *progress)
{
    const Selection *selection = &context->selection;
    if (progress->deferred_count > 0)
        command_merge_status(context, STATUS_RETRY_LATER);
    if (progress->failed_count > 0)
        command_merge_status(context, STATUS_FAILED);
    if (progress->total_count == 0) {
        if (!selection->paths[0] && !selection->has_period && !selection->max_level) {
            command_report(context, STATUS_DONE,
                           "no objects are offered; `derivefs check` says why");
            report_fileless_steps(context, engine_get_rules(context->server->engine));
        }
        return;
    }
    if (context->status == STATUS_DONE && !context->request->settings.stderr_is_terminal)
        return;
    g_autoptr(GString) line = g_string_new(nullptr);
    append_text(line, "%zu command%s ran; %zu of %zu object%s done", progress->command_count,
                get_plural_suffix(progress->command_count),
                progress->done_count - progress->failed_count - progress->deferred_count,
                progress->total_count, get_plural_suffix(progress->total_count));
    if (progress->failed_count > 0)
        append_text(line, ", %zu failed", progress->failed_count);
    if (progress->deferred_count > 0)
        append_text(line, ", %zu to retry later", progress->deferred_count);
    command_report(context, STATUS_DONE, "%s", line->str);
}

static void on_build_done(const BuildProgress *progress, const GError *error, void *data)
{
    CommandContext *context = data;
    context->build = nullptr;
    if (!error)
        report_build_summary(context, progress);
    if (!error && g_str_equal(get_subcommand(context->request)->name, "export"))
        command_start_export(engine_get_commands(context->server->engine), &context->selection,
                             context->request->export_directory, COMMAND_OBSERVER(context));
    else
        command_finish(context, error);
}

static void on_plan_done(const PlannedCommand *commands, size_t count, const GError *error,
                         void *data)
{
    CommandContext *context = data;
    if (!error)
        format_plan(context->output, commands, count);
    if (!error && count == 0 && !context->selection.paths[0])
        report_fileless_steps(context, engine_get_rules(context->server->engine));
    if (!error && count == 0 && context->request->settings.confirm)
        context->status = STATUS_EMPTY_PLAN;
    command_finish(context, error);
}

void run_build(CommandContext *context)
{
    static const BuildObserver observer = {on_progress, on_build_error, on_build_done};
    const CliSettings *settings = &context->request->settings;
    const BuildRequest request = {.selection = context->selection,
                                  .force = settings->force,
                                  .only_new = settings->only_new,
                                  .start_deadline = settings->start_deadline};
    if (settings->dry_run) {
        plan_build(context->runtime, &request, on_plan_done, context);
        return;
    }
    Build *build = build_start(context->runtime, &request, &observer, context);
    if (build)
        context->build = build;
}

void run_adopt(CommandContext *context)
{
    command_start_adopt(engine_get_commands(context->server->engine), &context->selection,
                        COMMAND_OBSERVER(context));
}

void run_gc(CommandContext *context)
{
    command_start_gc(engine_get_commands(context->server->engine),
                     context->request->settings.max_size, COMMAND_OBSERVER(context));
}

void run_verify(CommandContext *context)
{
    command_start_verify(engine_get_commands(context->server->engine), COMMAND_OBSERVER(context));
}

void run_compress(CommandContext *context)
{
    command_start_compress(engine_get_commands(context->server->engine),
                           context->request->settings.compression, COMMAND_OBSERVER(context));
}

void run_forget(CommandContext *context)
{
    command_start_forget(engine_get_commands(context->server->engine), &context->selection,
                         context->request->settings.force, COMMAND_OBSERVER(context));
}
