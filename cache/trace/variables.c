#include "cache/trace/variables.h"

#include "cache/base/collections.h"

#include <fnmatch.h>

static constexpr char NAME_CHARACTERS[] = G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_";

/* These differ between sessions without changing a result, or look like credentials. */
static bool is_excluded(const char *name)
{
    static const char *const patterns[] = {
        "HOME",     "PATH",         "PWD",      "USER",    "TMPDIR",   "_",
        "OLDPWD",   "SHLVL",        "SLURM_*",  "*TOKEN*", "*SECRET*", "*PASSWORD*",
        "*PASSWD*", "*PASSPHRASE*", "PASS",     "*_PASS",  "*_PWD",    "*CREDENTIAL*",
        "*APIKEY*", "*_KEY",        "*_KEY_ID", "*_AUTH",  "*_AUTH_*", "AUTH_*"};
    for (size_t i = 0; i < G_N_ELEMENTS(patterns); i++)
        if (fnmatch(patterns[i], name, FNM_CASEFOLD) == 0 &&
            (strchr(patterns[i], '*') || g_str_equal(patterns[i], name)))
            return true;
    return false;
}

static bool is_path_variable(const char *name, const char *prefix)
{
    const char *suffix = g_str_has_prefix(name, prefix) ? name + strlen(prefix) : nullptr;
    return suffix && (!suffix[strspn(suffix, G_CSET_DIGITS)] || g_str_equal(suffix, "S") ||
                      g_str_equal(suffix, "N"));
}

/* The action key covers these. */
static bool is_set_by_rule(const Rule *rule, const char *name)
{
    for (size_t i = 0; i < MAX_CAPTURES; i++)
        if (g_strcmp0(rule->capture_names[i], name) == 0)
            return true;
    return g_environ_getenv(rule->command.environment, name) ||
           (rule->command.paths_in_environment &&
            (is_path_variable(name, "INPUT") || is_path_variable(name, "OUTPUT")));
}

static void add_variable(const Rule *rule, GPtrArray *paths, const char *name, size_t length)
{
    g_autofree char *path = g_strdup_printf("$%.*s", (int)length, name);
    if (length > 0 && !g_ascii_isdigit(*name) && !is_excluded(path + 1) &&
        !is_set_by_rule(rule, path + 1) &&
        !g_ptr_array_find_with_equal_func(paths, path, g_str_equal, nullptr))
        g_ptr_array_add(paths, g_steal_pointer(&path));
}

/* Quotes are disregarded, since `sh -c` and `eval` expand what they enclose. */
static void add_expanded_variables(const Rule *rule, GPtrArray *paths, const char *text)
{
    while ((text = strchr(text, '$'))) {
        text++;
        const char *arithmetic_end = g_str_has_prefix(text, "((") ? strstr(text, "))") : nullptr;
        /* In arithmetic, a name needs no dollar sign. */
        for (const char *name = text; arithmetic_end && name < arithmetic_end; name++) {
            add_variable(rule, paths, name, strspn(name, NAME_CHARACTERS));
            name += strspn(name, NAME_CHARACTERS);
        }
        if (*text == '{')
            text += 1 + strspn(text + 1, "#!");
        add_variable(rule, paths, text, strspn(text, NAME_CHARACTERS));
    }
}

GPtrArray *list_input_variables(const Rule *rule)
{
    const Command *command = &rule->command;
    GPtrArray *paths = string_array_new();
    for (size_t i = 0; i < command->part_count && command->interpreter == INTERPRETER_SHELL; i++)
        if (command->parts[i].kind == PART_TEXT)
            add_expanded_variables(rule, paths, command->parts[i].text);
    for (char **name = rule->options.env; name && *name; name++)
        add_variable(rule, paths, *name, strlen(*name));
    return paths;
}
