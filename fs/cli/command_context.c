
#include "cache/command/command.h"
#include "fs/cli/commands.h"
#include "fs/cli/console.h"
#include "rules/pattern/path.h"

/* Accepts an object's real path too, and normalizes dots and repeated slashes, except in a URL. */
static char *to_mount_path(const char *root, const char *path)
{
    if (path_get_scheme_length(path))
        return g_strdup(path);
    g_autofree char *absolute = g_canonicalize_filename(path, root);
    const char *relative = path_strip_directory(absolute, root);
    return g_strdup(relative ? relative : absolute + strspn(absolute, "/"));
}

/* Only the path within a target is normalized. */
static char *to_mount_target(const char *root, const char *operand)
{
    const size_t length = target_get_qualifier_length(operand);
    if (!operand[length] || target_is_query(operand + length))
        return g_strdup(operand);
    g_autofree char *path = to_mount_path(root, operand + length);
    return g_strdup_printf("%.*s%s", (int)length, operand, *path || length == 0 ? path : "...");
}

static void on_near_misses(GPtrArray *messages, const GError *error, void *data)
{
    CommandContext *context = data;
    if (error || !context->sink) {
        command_finish(context, error);
        return;
    }
    context->near_misses = g_ptr_array_ref(messages);
    for (guint i = 0; i < messages->len; i++)
        command_report(context, STATUS_DONE, "warning: %s", (const char *)messages->pdata[i]);
    const Subcommand *command = get_subcommand(context->request);
    if (command->run == run_check)
        report_fileless_steps(context, engine_get_rules(context->server->engine));
    command->run(context);
}

/* Reports an error unless `date` exists in the Gregorian calendar or in that of some rule. */
static bool check_date_option(CommandContext *context, const char *option, Date date)
{
    const RuleSet *rules = engine_get_rules(context->server->engine);
    if (date_exists(date, CALENDAR_GREGORIAN))
        return true;
    for (size_t id = 0; id < rules->rule_count; id++)
        if (date_exists(date, rules->rules[id]->options.calendar))
            return true;
    command_report(context, STATUS_USAGE, "%s: no rule's calendar has the date %04d-%02d-%02d",
                   option, date.field[FIELD_YEAR], date.field[FIELD_MONTH], date.field[FIELD_MDAY]);
    return false;
}

void command_run(const ServerContext *server, CliRequest *request, OutputSink *sink,
                 CommandContext **handle)
{
    const char *root = server->request->root;
    const bool has_targets = subcommand_has_targets(get_subcommand(request));
    for (char **path = list_get_strv(request->paths); *path; path++) {
        g_autofree char *original = *path;
        *path = (has_targets ? to_mount_target : to_mount_path)(
            root ? root : engine_get_rules(server->engine)->directory, original);
    }
    CommandContext *context = g_new(CommandContext, 1);
    *context = (CommandContext){.server = server,
                                .request = request,
                                .sink = sink,
                                .runtime = engine_get_runtime(server->engine),
                                .index_generation = engine_get_index_generation(server->engine),
                                .selection = {.paths = list_get_strv(request->paths),
                                              .has_targets = has_targets,
                                              .has_period = request->settings.has_period,
                                              .dates = request->settings.dates,
                                              .max_level = request->settings.max_level},
                                .output = g_string_new(nullptr)};
    *handle = context;
    const Subcommand *command = get_subcommand(request);
    const Selection *selection = &context->selection;
    if (selection->has_period && !(check_date_option(context, "--from", selection->dates.first) &&
                                   check_date_option(context, "--to", selection->dates.last)))
        command_finish(context, nullptr);
    else if (command->warns_of_near_misses)
        query_near_misses(context->runtime,
                          command->max_operands == 1 ? selection->paths[0] : nullptr,
                          on_near_misses, context);
    else
        command->run(context);
}

void command_cancel(CommandContext *context)
{
    context->sink = nullptr;
    if (context->build) {
        build_cancel(context->build);
        command_finish(context, nullptr);
    }
}

void command_merge_status(CommandContext *context, CliStatus status)
{
    if (status != STATUS_DONE && context->status != STATUS_FAILED)
        context->status = status;
}

void command_write_errors(CommandContext *context, const char *lines)
{
    if (context->sink)
        context->sink->write_errors(context->sink, lines);
}

void command_report(CommandContext *context, CliStatus status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *lines = format_diagnostic(message);
    command_write_errors(context, lines);
    command_merge_status(context, status);
}

void command_finish(CommandContext *context, const GError *error)
{
    g_autoptr(GError) index_error = nullptr;
    if (!engine_check_index(context->server->engine, context->index_generation, &index_error)) {
        error = index_error;
        g_string_truncate(context->output, 0);
    }
    if (error) {
        g_autofree char *lines = format_error_diagnostic(error);
        command_write_errors(context, lines);
        command_merge_status(context, get_error_status(error));
    }
    if (context->sink)
        context->sink->finish(context->sink, context->status, context->output);
    else
        g_string_free(context->output, true);
    g_clear_pointer(&context->near_misses, g_ptr_array_unref);
    request_free(context->request);
    g_free(context);
}
