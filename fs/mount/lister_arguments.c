/* Decides from its arguments whether a listing program can accept placeholder attributes. */
#include "fs/mount/private.h"

#define LIST(...)                                                                                  \
    (const char *const[])                                                                          \
    {                                                                                              \
        __VA_ARGS__ __VA_OPT__(, ) nullptr                                                         \
    }

/* An entry of a list of options is "-x" or "--name", optionally followed by "=" and a prefix of the
 * option's value. */
typedef struct {
    const char *const *programs;
    const char *short_with_value;
    const char *const *long_with_value;
    const char *const *attribute_options; /* the output depends on sizes, times or modes */
    const char *const *listing_options;   /* one is required; nullptr if the program only lists */
} OptionSyntax;

static const OptionSyntax SYNTAXES[] = {
    {LIST("ls", "dir", "vdir"), "ITw", LIST("--sort", "--ignore", "--hide"),
     .attribute_options = LIST("-S", "-t", "-c", "-u", "--sort=s", "--sort=t", "--time")},
    {LIST("du"), "BdtX", LIST("--exclude"),
     .attribute_options = LIST("-b", "-t", "--bytes", "--apparent-size", "--threshold", "--time")},
    {LIST("tree"), "HILPTo", LIST("--sort"),
     .attribute_options = LIST("-s", "-h", "-D", "-t", "-c", "-p", "--si", "--du", "--sort=size",
                               "--sort=mtime", "--sort=ctime")},
    {LIST("fd", "fdfind"), "ESXcdejotx", LIST("--type", "--exclude", "--extension"),
     .attribute_options = LIST("-S", "-t=x", "-t=e", "--size", "--type=x", "--type=e",
                               "--changed-within", "--changed-after", "--changed-before",
                               "--change-newer-than", "--change-older-than", "--newer", "--older")},
    {LIST("eza"), "ILstw", LIST("--sort", "--ignore-glob"),
     .attribute_options = LIST("--total-size", "-s=size", "-s=mod", "-s=date", "-s=time", "-s=new",
                               "-s=old", "-s=age", "--sort=size", "--sort=mod", "--sort=date",
                               "--sort=time", "--sort=new", "--sort=old", "--sort=age")},
    {LIST("rsync"), "@BMTef", LIST("--exclude", "--include", "--filter", "--rsh", "--suffix"),
     .attribute_options = LIST("-c", "--checksum", "--size-only", "--min-size", "--max-size"),
     .listing_options = LIST("-n", "--dry-run", "--list-only")},
};

static const char *const FIND_ATTRIBUTE_TESTS[] = {
    "-size", "-empty", "-perm",  "-executable", "-anewer", "-cnewer", "-used",
    "-amin", "-atime", "-ctime", "-cmin",       "-mmin",   "-mtime",  nullptr};
static const char *const FIND_NAME_TESTS[] = {"-name",      "-iname", "-path",   "-ipath",
                                              "-wholename", "-regex", "-iregex", nullptr};
static const char *const FIND_COMMAND_ACTIONS[] = {"-exec", "-execdir", "-ok", "-okdir", nullptr};
static const char *const STICKY_BIT_MODES[] = {"-1000", "/1000", "-01000", "/01000", "-+t",
                                               "/+t",   "-o+t",  "/o+t",   nullptr};

/* `name` may be an abbreviation of a long option. `value` may be nullptr. */
static bool matches_option(const char *name, const char *value, const char *const *options)
{
    for (; options && *options; options++) {
        const char *equals = strchr(*options, '=');
        if (g_str_has_prefix(*options, name) &&
            (!equals || (value && g_str_has_prefix(value, equals + 1))))
            return true;
    }
    return false;
}

static bool has_option(const OptionSyntax *syntax, char *const *arguments,
                       const char *const *options)
{
    while (*arguments && !g_str_equal(*arguments, "--")) {
        const char *argument = *arguments++;
        if (g_str_has_prefix(argument, "--")) {
            g_auto(GStrv) pair = g_strsplit(argument, "=", 2);
            const bool takes_next =
                !pair[1] && *arguments && g_strv_contains(syntax->long_with_value, pair[0]);
            if (matches_option(pair[0], takes_next ? *arguments++ : pair[1], options))
                return true;
            continue;
        }
        const char *value = nullptr;
        for (size_t i = 1; argument[0] == '-' && !value && argument[i]; i++) {
            if (strchr(syntax->short_with_value, argument[i]))
                value = !argument[i + 1] && *arguments ? *arguments++ : argument + i + 1;
            if (matches_option((char[]){'-', argument[i], '\0'}, value, options))
                return true;
        }
    }
    return false;
}

static bool find_format_has_attributes(const char *format)
{
    for (const char *cursor = format; (cursor = strchr(cursor, '%')); cursor += *cursor != '\0') {
        cursor += 1 + strspn(cursor + 1, "#+-. 0123456789");
        if (*cursor && strchr("ACMSTabckmst", *cursor))
            return true;
    }
    return false;
}

/* A test of the sticky bit asks which files are pending, so nothing is built for that command. */
static bool find_accepts_placeholders(char *const *arguments)
{
    bool needs_attributes = false;
    while (*arguments) {
        const char *argument = *arguments++;
        if (g_str_equal(argument, "-perm") && *arguments &&
            g_strv_contains(STICKY_BIT_MODES, *arguments))
            return true;
        needs_attributes |=
            g_strv_contains(FIND_ATTRIBUTE_TESTS, argument) || g_str_has_prefix(argument, "-newer");
        if (g_str_equal(argument, "-fprintf") && *arguments)
            arguments++;
        if (!*arguments)
            break;
        if (g_str_equal(argument, "-printf") || g_str_equal(argument, "-fprintf"))
            needs_attributes |= find_format_has_attributes(*arguments++);
        else if (g_strv_contains(FIND_NAME_TESTS, argument))
            arguments++;
        else if (g_strv_contains(FIND_COMMAND_ACTIONS, argument))
            while (*arguments && !g_str_equal(*arguments, ";") && !g_str_equal(*arguments, "+"))
                arguments++;
    }
    return !needs_attributes;
}

static const OptionSyntax *find_syntax(const char *program)
{
    for (size_t i = 0; i < G_N_ELEMENTS(SYNTAXES); i++)
        if (g_strv_contains(SYNTAXES[i].programs, program))
            return &SYNTAXES[i];
    return nullptr;
}

bool is_listing_tool(const char *program)
{
    return g_str_equal(program, "find") || find_syntax(program);
}

bool is_flat_listing(const char *program, char *const *arguments)
{
    const OptionSyntax *syntax = find_syntax("ls");
    return find_syntax(program) == syntax &&
           !has_option(syntax, arguments, LIST("-R", "--recursive"));
}

bool listing_tool_accepts_placeholders(const char *program, char *const *arguments)
{
    const OptionSyntax *syntax = find_syntax(program);
    if (!syntax)
        return find_accepts_placeholders(arguments);
    return !has_option(syntax, arguments, syntax->attribute_options) &&
           (!syntax->listing_options || has_option(syntax, arguments, syntax->listing_options));
}
