#include "cache/run/path_usage.h"

#include "cache/run/simple_command.h"

#include <fnmatch.h>
#include <string.h>

#define STAGED_OBJECT "/derivefs-object"

/* The files among the arguments of a simple command. */
typedef struct {
    unsigned path_count;
    bool has_staged_parent, has_object;
} PathOperands;

static void add_paths(PathOperands *operands, const GPtrArray *paths)
{
    for (guint i = 0; i < paths->len; i++) {
        operands->path_count += strchr(paths->pdata[i], '/') != nullptr;
        operands->has_staged_parent |= g_str_has_suffix(paths->pdata[i], STAGED_PATH);
        operands->has_object |= g_str_has_suffix(paths->pdata[i], STAGED_OBJECT);
    }
}

static PathOperands find_path_operands(const Expansion *expansion, const SimpleCommand *command)
{
    PathOperands operands = {};
    for (guint i = 1; i < command->words->len; i++) {
        const Fragment *word = command->words->pdata[i];
        for (guint j = 0; j < word->values->len; j++)
            add_paths(&operands, word->values->pdata[j]);
        /* A Drakefile's $INPUTS or "${OUTPUT0}". */
        const char *source = expansion->text->str + word->start;
        source += *source == '"';
        if (*source != '$')
            continue;
        source += 1 + (source[1] == '{');
        g_autofree char *name = g_strndup(source, strspn(source, G_CSET_A_2_Z G_CSET_DIGITS));
        g_autoptr(GPtrArray) paths = expansion_get_path_variable(expansion, name);
        if (paths)
            add_paths(&operands, paths);
    }
    return operands;
}

static bool has_argument(const SimpleCommand *command, guint max_index, const char *pattern)
{
    for (guint i = 1; i < command->words->len && i <= max_index; i++)
        if (fnmatch(pattern, ((const Fragment *)command->words->pdata[i])->text->str,
                    FNM_EXTMATCH) == 0)
            return true;
    return false;
}

static bool prints_staged_path(const Expansion *expansion, const SimpleCommand *command)
{
    static const char *const name_printers[] = {
        "b2sum",     "cksum",     "md5sum", "sha1sum", "sha224sum",    "sha256sum", "sha384sum",
        "sha512sum", "xxh128sum", "du",     "wc",      "gdalbuildvrt", nullptr};
    const char *name = simple_command_get_name(command, 0);
    const PathOperands operands = find_path_operands(expansion, command);
    if (g_strv_contains(name_printers, name))
        return operands.has_staged_parent || operands.has_object;
    if (!operands.has_staged_parent)
        return false;
    if (g_str_equal(name, "tar"))
        return has_argument(command, 1, "@(?(-)*([a-zA-Z])c*([a-zA-Z])|--create)");
    if (g_str_has_suffix(name, "grep"))
        return operands.path_count > 1 &&
               !has_argument(command, G_MAXUINT, "@(-*([a-zA-Z])[hq]*([a-zA-Z])|--no-filename)");
    if (g_str_equal(name, "head") || g_str_equal(name, "tail"))
        return operands.path_count > 1 && !has_argument(command, G_MAXUINT, "@(-q*|--quiet)");
    return g_str_equal(name, "zip");
}

static bool is_same_entry(const Rule *rule, const CommandPart *word, const CommandPart *other)
{
    if (other->kind == word->kind)
        return other->index == word->index || other->index == PART_ALL;
    return word->kind == PART_PARENT &&
           (other->kind == PART_PARENT_LIST ||
            (other->kind == PART_PARENTS &&
             (other->index == PART_ALL ||
              other->index == (int)rule->parents[word->index].entry_index)));
}

/* A file's only mention must be its path, and so must a word with a slash or after < or >. */
static bool is_ambiguous_word(const Rule *rule, const CommandPart *word, const GPtrArray *paths)
{
    const Command *command = &rule->command;
    const bool is_spelled = word->kind == PART_PARENT ||
                            (word->kind == PART_OBJECTS && !g_str_has_prefix(word->text, "OBJECT"));
    if (!is_spelled || strchr(word->text, '/'))
        return false;
    PathOperands operands = {};
    add_paths(&operands, paths);
    g_autofree char *previous = g_strchomp(g_strdup(word > command->parts ? word[-1].text : ""));
    if ((!operands.has_object && !operands.has_staged_parent) || g_str_has_suffix(previous, ">") ||
        (g_str_has_suffix(previous, "<") && !g_str_has_suffix(previous, "<<")))
        return false;
    for (size_t i = 0; i < command->part_count; i++)
        if (&command->parts[i] != word && is_same_entry(rule, word, &command->parts[i]))
            return true;
    return false;
}

PathUsage predict_path_usage(const Rule *rule, const PathArgument *parents, size_t parent_count)
{
    if (rule->command.interpreter != INTERPRETER_SHELL)
        return PATH_USAGE_UNKNOWN;
    g_autofree PathArgument *objects = g_new(PathArgument, rule->object_count);
    for (unsigned i = 0; i < rule->object_count; i++)
        objects[i] = (PathArgument){STAGED_OBJECT, i};
    const Invocation invocation = {rule,    {.date = DATE_UNSET}, objects, rule->object_count,
                                   parents, parent_count};
    g_autoptr(Expansion) expansion = expansion_new(&invocation, nullptr);
    guint index = 0;
    for (size_t i = 0; i < rule->command.part_count; i++) {
        const CommandPart *part = &rule->command.parts[i];
        if (part->kind != PART_TEXT &&
            is_ambiguous_word(rule, part, expansion->values->pdata[index++]))
            return PATH_USAGE_AMBIGUOUS;
    }
    g_autoptr(GPtrArray) commands = list_simple_commands(expansion->text, expansion->values);
    for (guint i = 0; i < commands->len; i++)
        if (prints_staged_path(expansion, commands->pdata[i]))
            return PATH_USAGE_PRINTED;
    return PATH_USAGE_UNKNOWN;
}
