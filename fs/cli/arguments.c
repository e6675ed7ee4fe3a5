#include "fs/cli/private.h"
#include "fs/report/escape.h"
#include "rules/model/limits.h"

#include <getopt.h>

static constexpr int OPERAND_CODE = 1;
static constexpr int FIRST_OPTION_CODE = 256; /* getopt's code for OPTIONS[0] */
static constexpr unsigned MAX_COUNT = 100000;
static constexpr size_t HELP_COLUMN = 26;

/* Stores `value` in `field`. Returns nullptr, or on error a description of the expected value. */
typedef const char *OptionParser(const char *value, CliRequest *request, void *field);

static const char *parse_flag(const char *, CliRequest *, void *field)
{
    *(bool *)field = true;
    return nullptr;
}

static const char *parse_path(const char *value, CliRequest *, void *field)
{
    g_free(*(char **)field);
    *(char **)field = g_strdup(value);
    return *value ? nullptr : "a path";
}

static const char *parse_list_item(const char *value, CliRequest *, void *field)
{
    list_add(*(GPtrArray **)field, g_strdup(value));
    return nullptr;
}

static const char *parse_assignment(const char *value, CliRequest *request, void *field)
{
    return *value != '=' && strchr(value, '=') ? parse_list_item(value, request, field)
                                               : "NAME=VALUE";
}

static const char *parse_assignments(const char *value, CliRequest *request, void *field)
{
    g_auto(GStrv) items = g_strsplit(value, ",", -1);
    for (char **item = items; *item; item++)
        if (parse_assignment(*item, request, field))
            return "a list such as A=1,B=2";
    return nullptr;
}

static bool parse_number(const char *text, unsigned maximum, unsigned *number)
{
    guint64 parsed = 0;
    const bool valid = g_ascii_string_to_unsigned(text, 10, 1, maximum, &parsed, nullptr);
    *number = parsed;
    return valid;
}

static const char *parse_count(const char *value, CliRequest *, void *field)
{
    return parse_number(value, MAX_COUNT, field) ? nullptr : "a number from 1 to 100000";
}

static const char *parse_years(const char *value, CliRequest *request, void *)
{
    g_auto(GStrv) bounds = g_strsplit(value, "-", 2);
    unsigned first = 0, last = 0;
    if (!bounds[0] || !parse_number(bounds[0], LAST_YEAR, &first) ||
        !parse_number(bounds[1] ? bounds[1] : bounds[0], LAST_YEAR, &last) || first > last)
        return "a range such as 1983-2024";
    request->settings.first_year = (int)first;
    request->settings.last_year = (int)last;
    return nullptr;
}

static const char *parse_date(const char *value, CliRequest *request, void *field)
{
    CliSettings *settings = &request->settings;
    if (!settings->has_period)
        settings->dates = (DateBounds){DATE_UNSET, DATE_UNSET};
    settings->has_period = true;
    return date_parse(value, field)
               ? nullptr
               : "a date such as 2024, 2024-02, 2024-02-29 or 2024-02-29T06:30";
}

static const char *parse_size(const char *value, CliRequest *, void *field)
{
    return size_parse(value, field) && *(uint64_t *)field > 0 ? nullptr
                                                              : "a size such as 500M or 2T";
}

static const char *parse_hours(const char *value, CliRequest *, void *field)
{
    char *suffix = nullptr;
    const double hours = g_ascii_strtod(value, &suffix);
    if (suffix == value || *suffix || !(hours >= 0 && hours < 1e6))
        return "a number of hours";
    *(Time *)field = g_get_real_time() + (Time)(hours * 3600 * SECOND);
    return nullptr;
}

static const char *parse_update(const char *value, CliRequest *, void *field)
{
    *(bool *)field = g_str_equal(value, "new");
    return *(bool *)field || g_str_equal(value, "all") ? nullptr : "new or all";
}

static const char *parse_executor(const char *value, CliRequest *, void *field)
{
    const bool slurm = g_str_equal(value, "slurm");
    *(ExecutorKind *)field = slurm ? EXECUTOR_SLURM : EXECUTOR_LOCAL;
    return slurm || g_str_equal(value, "local") ? nullptr : "local or slurm";
}

static const char *parse_compression(const char *value, CliRequest *, void *field)
{
    *(Compression *)field = compression_from_name(value);
    return *(Compression *)field != COMPRESSION_NONE ? nullptr : "gz, bz2, xz or zst";
}

static const char *parse_stat(const char *value, CliRequest *, void *field)
{
    const bool lazy = g_str_equal(value, "lazy");
    *(StatPolicy *)field = lazy ? STAT_LAZY : STAT_EXACT;
    return lazy || g_str_equal(value, "exact") ? nullptr : "exact or lazy";
}

static OptionParser parse_mount_options;

typedef struct {
    char short_name;
    const char *name, *value;
    OptionGroups group;
    OptionParser *parse;
    size_t offset;
    const char *help;
} CliOption;

#define FIELD(field) offsetof(CliRequest, field)
#define SETTING(field) offsetof(CliRequest, settings.field)

static const CliOption OPTIONS[] = {
    {'f', "foreground", nullptr, OPTIONS_MOUNT, parse_flag, SETTING(foreground), "do not detach"},
    {'o', "options", "LIST", OPTIONS_MOUNT, parse_mount_options, FIELD(fuse_options),
     "FUSE options, such as allow_other, or any below"},
    {0, "lister", "NAME", OPTIONS_MOUNT, parse_list_item, FIELD(listers),
     "one more program whose stat builds nothing"},
    {0, "stat", "WHEN", OPTIONS_MOUNT, parse_stat, SETTING(stat_policy),
     "exact: stat always builds; lazy: it never does"},
    {0, "no-read-ahead", nullptr, OPTIONS_MOUNT, parse_flag, SETTING(no_read_ahead),
     "build only what is asked for"},
    {'n', "passive", nullptr, OPTIONS_BUILD, parse_flag, SETTING(dry_run),
     "print the plan, and run nothing"},
    {0, "confirm", nullptr, OPTIONS_BUILD, parse_flag, SETTING(confirm), "print the plan, and ask"},
    {0, "force", nullptr, OPTIONS_FORCE, parse_flag, SETTING(force),
     "build: rerun, past any limit; forget: drop only copies"},
    {0, "update", "WHICH", OPTIONS_BUILD, parse_update, SETTING(only_new),
     "new: only what was never built; all (the default)"},
    {0, "level", "N", OPTIONS_BUILD, parse_count, SETTING(max_level),
     "stop at this level; sources are level 1"},
    {0, "tmax", "HOURS", OPTIONS_BUILD, parse_hours, SETTING(start_deadline),
     "start no command after this long"},
    {0, "into", "DIR", OPTIONS_INTO, parse_path, FIELD(export_directory),
     "write under DIR, not at the real paths"},
    {0, "format", "NAME", OPTIONS_FORMAT, parse_compression, SETTING(compression),
     "gz (default), bz2, xz or zst"},
    {0, "calendar", nullptr, OPTIONS_CALENDAR, parse_flag, SETTING(calendar),
     "draw the dates as a calendar"},
    {0, "json", nullptr, OPTIONS_JSON, parse_flag, SETTING(json), "print JSON"},
    {0, "from", "DATE", OPTIONS_DATES, parse_date, SETTING(dates.first),
     "only objects of this date or later"},
    {0, "to", "DATE", OPTIONS_DATES, parse_date, SETTING(dates.last),
     "only objects of this date or earlier"},
    {'j', "jobs", "N", OPTIONS_RUN, parse_count, SETTING(jobs),
     "commands at once (default: one for each core)"},
    {0, "executor", "NAME", OPTIONS_RUN, parse_executor, SETTING(executor),
     "where commands run: local or slurm"},
    {0, "max-size", "SIZE", OPTIONS_SIZE, parse_size, SETTING(max_size),
     "evict results above this size, such as 20G"},
    {'r', "rules", "FILE", OPTIONS_RULES, parse_path, FIELD(rules),
     "rule file (default: dependencies.dat, else Drakefile)"},
    {0, "depend", "FILE", OPTIONS_BUILD, parse_path, FIELD(rules), "the same as --rules"},
    {'w', "workflow", "FILE", OPTIONS_RULES, parse_path, FIELD(rules), "the same as --rules"},
    {0, "store", "DIR", OPTIONS_PROJECT, parse_path, FIELD(store),
     "the cache (default: .derivefs beside the rule file)"},
    {0, "root", "DIR", OPTIONS_PROJECT, parse_path, FIELD(root),
     "the real directory that the top of the mount stands for"},
    {0, "years", "A-B", OPTIONS_PROJECT, parse_years, 0, "the year range"},
    {'D', "define", "NAME=VALUE", OPTIONS_PROJECT, parse_assignment, FIELD(overrides),
     "override a variable"},
    {0, "vars", "LIST", OPTIONS_PROJECT, parse_assignments, FIELD(overrides),
     "override several variables: A=1,B=2"},
    {'h', "help", nullptr, OPTIONS_ALWAYS, parse_flag, SETTING(help), "print this help"},
    {0, "version", nullptr, OPTIONS_ALWAYS, parse_flag, SETTING(version), "print the version"},
};

static constexpr size_t OPTION_COUNT = G_N_ELEMENTS(OPTIONS);

/* Accepts derivefs options too, because fstab can only pass them through -o. Ignores the options
 * that mount(8) adds but that do not apply. */
static const char *parse_mount_options(const char *value, CliRequest *request, void *field)
{
    static const char *const ignored[] = {"rw", "dev", "suid", "user", "defaults", nullptr};
    const OptionGroups accepted_groups =
        OPTIONS_MOUNT | OPTIONS_PROJECT | OPTIONS_RUN | OPTIONS_SIZE;
    g_auto(GStrv) items = g_strsplit(value, ",", -1);
    const char *expected = nullptr;
    for (char **item = items; *item && !expected; item++) {
        g_auto(GStrv) parts = g_strsplit(*item, "=", 2);
        if (!parts[0] || g_strv_contains(ignored, parts[0]))
            continue;
        const CliOption *option = OPTIONS, *end = OPTIONS + OPTION_COUNT;
        while (option < end && !g_str_equal(option->name, parts[0]))
            option++;
        if (option < end && (option->group & accepted_groups) && !option->value == !parts[1])
            expected = option->parse(parts[1], request, (char *)request + option->offset);
        else
            parse_list_item(*item, request, field);
    }
    return expected;
}

static int get_option_code(size_t index)
{
    return OPTIONS[index].short_name ? OPTIONS[index].short_name : FIRST_OPTION_CODE + (int)index;
}

static const CliOption *find_option_by_code(int code)
{
    for (size_t i = 0; i < OPTION_COUNT; i++)
        if (get_option_code(i) == code)
            return &OPTIONS[i];
    return nullptr;
}

/* After a target of `build`, -name excludes a step, unless it is valid as short options. */
static bool is_exclusion(const CliRequest *request, const char *argument)
{
    if (request->paths->len < 2 || !g_str_equal(request->paths->pdata[0], "build") ||
        argument[0] != '-' || argument[1] == '-' || !argument[1])
        return false;
    const char *letter = argument + 1 + strspn(argument + 1, "nh");
    if (!*letter || (!letter[1] && find_option_by_code(*letter)))
        return false;
    const char *value = letter + 1;
    if (*letter == 'r' || *letter == 'w')
        return !g_file_test(value, G_FILE_TEST_IS_REGULAR);
    return *letter == 'j' ? value[strspn(value, G_CSET_DIGITS)] != '\0'
                          : *letter != 'D' || !strchr(value, '=');
}

/* Like getopt_long, but returns an exclusion as an operand. */
static int get_next_option(int argc, char **argv, const CliRequest *request,
                           const char *short_options, const struct option *long_options)
{
    if (optind == 0 || optind >= argc || !is_exclusion(request, argv[optind]))
        return getopt_long(argc, argv, short_options, long_options, nullptr);
    optarg = argv[optind++];
    return OPERAND_CODE;
}

static bool parse_options(int argc, char **argv, CliRequest *request, bool is_set[OPTION_COUNT],
                          GError **error)
{
    struct option long_options[OPTION_COUNT + 1] = {};
    g_autoptr(GString) short_options = g_string_new("-:");
    for (size_t i = 0; i < OPTION_COUNT; i++) {
        long_options[i] = (struct option){OPTIONS[i].name, OPTIONS[i].value != nullptr, nullptr,
                                          get_option_code(i)};
        if (OPTIONS[i].short_name)
            g_string_append_printf(short_options, "%c%s", OPTIONS[i].short_name,
                                   OPTIONS[i].value ? ":" : "");
    }
    for (int code;
         (code = get_next_option(argc, argv, request, short_options->str, long_options)) != -1;) {
        const CliOption *option = find_option_by_code(code);
        const CliOption *invalid_option = find_option_by_code(optopt);
        if (code == OPERAND_CODE) {
            list_add(request->paths, g_strdup(optarg));
        } else if (option) {
            const char *expected = option->parse(optarg, request, (char *)request + option->offset);
            if (expected)
                return fail_usage(error, "--%s needs %s, not '%s'", option->name, expected, optarg);
            is_set[option - OPTIONS] = true;
        } else if (invalid_option) {
            return fail_usage(error, "--%s %s value", invalid_option->name,
                              invalid_option->value ? "needs a" : "takes no");
        } else {
            const char short_name[] = {'-', (char)optopt, '\0'};
            return fail_usage(error, "unknown option %s; see `derivefs --help`",
                              optopt ? short_name : argv[optind - 1]);
        }
    }
    for (int i = optind; i < argc; i++)
        list_add(request->paths, g_strdup(argv[i]));
    return true;
}

static bool parse_subcommand(CliRequest *request, GError **error)
{
    CliSettings *settings = &request->settings;
    GPtrArray *operands = request->paths;
    if (operands->len > 0 && g_str_equal(operands->pdata[0], "help")) {
        settings->help = true;
        g_ptr_array_remove_index(operands, 0);
    }
    settings->command = COMMAND_COUNT;
    if (operands->len == 0)
        return settings->help || settings->version ||
               fail_usage(error, "a command is needed; see `derivefs --help`");
    if (settings->is_fstab_helper)
        g_ptr_array_insert(operands, 0, g_strdup("mount"));
    for (unsigned i = 0; i < COMMAND_COUNT; i++)
        if (g_str_equal(operands->pdata[0], COMMANDS[i].name))
            settings->command = i;
    if (settings->command == COMMAND_COUNT)
        return fail_usage(error, "unknown command '%s'; see `derivefs --help`",
                          (const char *)operands->pdata[0]);
    g_ptr_array_remove_index(operands, 0);
    operands->pdata[operands->len] = nullptr;
    return true;
}

static bool validate_request(const CliRequest *request, const bool is_set[OPTION_COUNT],
                             GError **error)
{
    const Subcommand *command = get_subcommand(request);
    const CliSettings *settings = &request->settings;
    for (size_t i = 0; i < OPTION_COUNT; i++)
        if (is_set[i] && !(OPTIONS[i].group & command->options))
            return fail_usage(error, "%s does not take --%s; see `derivefs %s --help`",
                              command->name, OPTIONS[i].name, command->name);
    if (request->paths->len < command->min_operands || request->paths->len > command->max_operands)
        return fail_usage(error, "usage: derivefs %s [OPTION...] %s", command->name,
                          command->operands);
    /* An unset shell variable must not make `forget "$x"` select every object. */
    if (g_strv_contains((const char **)list_get_strv(request->paths), ""))
        return fail_usage(error, "a path is empty");
    if (settings->has_period && date_bounds_are_reversed(&settings->dates))
        return fail_usage(error, "--from is later than --to");
    if (settings->json && settings->calendar)
        return fail_usage(error, "--json and --calendar do not go together");
    return true;
}

CliRequest *parse_arguments(int argc, char **argv, GError **error)
{
    g_autoptr(CliRequest) request = request_new();
    bool is_set[OPTION_COUNT] = {};
    /* mount.fuse3 runs `derivefs RULES DIR -o OPTIONS`. */
    request->settings.is_fstab_helper = argc == 5 && *argv[1] == '/' && g_str_equal(argv[3], "-o");
    if (!parse_options(argc, argv, request, is_set, error) || !parse_subcommand(request, error))
        return nullptr;
    if (!request->settings.help && !request->settings.version &&
        !validate_request(request, is_set, error))
        return nullptr;
    return g_steal_pointer(&request);
}

static void end_help_line(GString *help, size_t start, const char *text)
{
    pad_column(help, start, HELP_COLUMN - 1);
    append_text(help, " %s\n", text);
}

static void append_options(GString *help, OptionGroups groups)
{
    g_string_append(help, "\nOptions:\n");
    for (const CliOption *option = OPTIONS; option < OPTIONS + OPTION_COUNT; option++) {
        if (!(option->group & (groups | OPTIONS_ALWAYS)))
            continue;
        const size_t start = help->len;
        const char short_name[] = {'-', option->short_name, ',', '\0'};
        append_text(help, "  %s --%s %s", option->short_name ? short_name : "   ", option->name,
                    option->value ? option->value : "");
        end_help_line(help, start, option->help);
    }
}

GString *format_help(unsigned command)
{
    GString *help = g_string_new(nullptr);
    if (command < COMMAND_COUNT) {
        const Subcommand *entry = &COMMANDS[command];
        g_string_append_printf(help, "Usage: derivefs %s [OPTION...]%s%s\n%c%s.\n", entry->name,
                               entry->max_operands ? " " : "", entry->operands,
                               g_ascii_toupper(*entry->summary), entry->summary + 1);
        append_options(help, entry->options);
        return help;
    }
    g_string_append(help, "Usage: derivefs COMMAND [OPTION...] [OPERAND...]\n"
                          "Show derived files as if they already existed.\n\nCommands:\n");
    for (const Subcommand *entry = COMMANDS; entry < COMMANDS + COMMAND_COUNT; entry++) {
        const size_t start = help->len;
        append_text(help, "  %s %s", entry->name, entry->operands);
        end_help_line(help, start, entry->summary);
    }
    append_options(help, OPTIONS_RULES | OPTIONS_PROJECT);
    g_string_append(
        help, "\nPATH is an object, a directory or a type's pattern, as under the top of the\n"
              "mount, or a real path into a mount.\n"
              "`derivefs COMMAND --help` lists a command's options.\n"
              "Exit status: 0 done, 1 failed, 2 bad usage or rules, 75 retry later.\n");
    return help;
}
