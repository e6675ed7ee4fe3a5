/* Identifies commands that cannot modify a parent, by parsing them with dummy paths. */
#include "cache/run/direct_exec.h"

#include <string.h>

#define DUMMY_PARENT "derivefs-parent"

static bool is_parent(const char *word)
{
    return strstr(word, DUMMY_PARENT) != nullptr;
}

/* -o and --output write anywhere, and --compress-program runs anything. */
static bool is_writing_sort_option(const char *word)
{
    return word[0] == '-' && (strchr(word, 'o') || g_str_has_prefix(word, "--c"));
}

static bool has_matching_argument(const GPtrArray *arguments, bool (*predicate)(const char *word))
{
    for (guint i = 1; i < arguments->len; i++)
        if (predicate(arguments->pdata[i]))
            return true;
    return false;
}

/* Excludes cp, which would copy the mode of a link's target. */
static bool is_read_only(const ProgramSpec *program)
{
    static const char *const read_only_programs[] = {
        "cat",  "tac",  "head",  "tail",   "wc",     "cut",     "paste",     "join",      "comm",
        "nl",   "od",   "tr",    "rev",    "fold",   "grep",    "egrep",     "fgrep",     "cmp",
        "diff", "zcat", "cksum", "base64", "md5sum", "sha1sum", "sha256sum", "sha512sum", nullptr};
    for (unsigned i = 0; i < program->redirection_count; i++) {
        const Redirection *redirection = &program->redirections[i];
        if (redirection->fd != 0 && redirection->path && is_parent(redirection->path))
            return false;
    }
    const GPtrArray *arguments = program->arguments;
    const char *name = arguments->pdata[0];
    if (g_str_equal(name, "sort"))
        return !has_matching_argument(arguments, is_writing_sort_option);
    if (g_str_equal(name, "uniq") || g_str_equal(name, "gzip"))
        return !has_matching_argument(arguments, is_parent);
    return g_strv_contains(read_only_programs, name);
}

static PathArgument *dummy_arguments_new(size_t count, const char *path)
{
    PathArgument *arguments = g_new(PathArgument, count);
    for (unsigned i = 0; i < count; i++)
        arguments[i] = (PathArgument){path, i};
    return arguments;
}

bool is_read_only_command(const Rule *rule)
{
    const size_t parent_count = rule->parent_count;
    g_autofree PathArgument *objects = dummy_arguments_new(rule->object_count, "object");
    g_autofree PathArgument *parents = dummy_arguments_new(parent_count, DUMMY_PARENT);
    Invocation invocation = {rule,    {.date = DATE_UNSET}, objects, rule->object_count,
                             parents, parent_count};
    /* A capture may be any text, so assume the worst case. */
    for (int i = 0; i < MAX_CAPTURES; i++)
        invocation.binding.capture[i] = (Slice){"-o" DUMMY_PARENT, strlen("-o" DUMMY_PARENT)};
    g_autoptr(Expansion) expansion = expansion_new(&invocation, nullptr);
    g_autoptr(GArray) programs = direct_exec_parse(expansion);
    for (guint i = 0; programs && i < programs->len; i++)
        if (!is_read_only(&g_array_index(programs, ProgramSpec, i)))
            return false;
    return programs != nullptr;
}
