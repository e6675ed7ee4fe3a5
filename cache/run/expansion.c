#include "cache/run/expansion.h"

#include "cache/run/nested_code.h"
#include "rules/pattern/date_format.h"
#include "rules/shell/lexer.h"

#include <fnmatch.h>
#include <string.h>
#include <unistd.h>

static constexpr size_t MAX_VARIABLE_BYTES = 128 * 1024 - 1; /* the kernel's limit */
static constexpr size_t MAX_EXPORTED_BYTES = 1 << 20; /* leaves space for the paths in argv */

bool is_shell_safe(const char *text)
{
    for (const char *c = text; *c; c++)
        if (!g_ascii_isalnum(*c) && !strchr("_-./+:@%", *c) && (guchar)*c < 0x80)
            return false;
    return *text != '\0';
}

char *join_shell_words(const GPtrArray *words)
{
    GString *joined = g_string_new(nullptr);
    for (guint i = 0; i < words->len; i++)
        g_string_append(i ? g_string_append_c(joined, ' ') : joined, words->pdata[i]);
    return g_string_free(joined, false);
}

char *expansion_printf(const Expansion *expansion, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return g_string_chunk_insert(expansion->strings, text);
}

bool expansion_contains(const Expansion *expansion, const char *text)
{
    return memmem(expansion->text->str, expansion->text->len, text, strlen(text)) != nullptr;
}

static char *format_path(const Expansion *expansion, const char *cwd, const char *path)
{
    if (path[0] != '/' && *expansion->invocation->rule->directory)
        return expansion_printf(expansion, "%s/%s", cwd, path);
    return path[0] == '-' ? expansion_printf(expansion, "./%s", path) : (char *)path;
}

static GPtrArray *format_paths(Expansion *expansion, const char *cwd, const PathArgument *arguments,
                               size_t count)
{
    GPtrArray *paths = g_ptr_array_sized_new(count);
    for (size_t i = 0; i < count; i++) {
        char *path = format_path(expansion, cwd, arguments[i].path);
        g_ptr_array_add(paths, path);
        expansion->size += strlen(path) + 1 + sizeof path;
    }
    return paths;
}

static char *format_field(const Expansion *expansion, DateField field)
{
    return expansion_printf(expansion, "%0*d", DATE_FIELDS[field].width,
                            expansion->invocation->binding.date.field[field]);
}

static char *format_short_year(const Expansion *expansion)
{
    return expansion_printf(expansion, "%02d",
                            expansion->invocation->binding.date.field[FIELD_YEAR] % 100);
}

static char *format_date(const Expansion *expansion, const char *format)
{
    const Invocation *invocation = expansion->invocation;
    g_autofree char *text =
        date_format_expand(format, rule_get_date_set(invocation->rule), &invocation->binding.date);
    return g_string_chunk_insert(expansion->strings, text);
}

static char *format_capture(const Expansion *expansion, int index)
{
    const Slice *capture = &expansion->invocation->binding.capture[index];
    return g_string_chunk_insert_len(expansion->strings, capture->text ? capture->text : "",
                                     (gssize)capture->length);
}

static GPtrArray *list_inputs(const Expansion *expansion)
{
    const Invocation *invocation = expansion->invocation;
    const Rule *rule = invocation->rule;
    GPtrArray *inputs = g_ptr_array_sized_new(invocation->parent_count);
    size_t next = 0;
    for (size_t entry = 0; entry < rule->parent_count; entry++) {
        const size_t first = next;
        while (next < invocation->parent_count && invocation->parents[next].entry_index == entry)
            g_ptr_array_add(inputs, expansion->parents->pdata[next++]);
        if (next == first && !rule->parents[entry].is_unlisted)
            g_ptr_array_add(inputs, (char *)"");
    }
    return inputs;
}

GPtrArray *expansion_get_path_variable(const Expansion *expansion, const char *name)
{
    const bool is_input = g_str_has_prefix(name, "INPUT");
    if (!expansion->inputs || (!is_input && !g_str_has_prefix(name, "OUTPUT")))
        return nullptr;
    const GPtrArray *numbered = is_input ? expansion->inputs : expansion->objects;
    const char *suffix = name + strlen(is_input ? "INPUT" : "OUTPUT");
    if (g_str_equal(suffix, "S"))
        return g_ptr_array_ref(is_input ? expansion->parents : expansion->objects);

    guint64 index = 0;
    char *value = nullptr;
    if (g_str_equal(suffix, "N"))
        value = expansion_printf(expansion, "%u", numbered->len);
    else if (*suffix && !g_ascii_string_to_unsigned(suffix, 10, 0, G_MAXUINT, &index, nullptr))
        return nullptr;
    else if (index < numbered->len)
        value = numbered->pdata[index];
    GPtrArray *words = g_ptr_array_new();
    if (value && *value)
        g_ptr_array_add(words, value);
    return words;
}

static bool part_includes_entry(const CommandPart *part, const Rule *rule, unsigned entry)
{
    const unsigned index = part->kind == PART_PARENTS ? rule->parents[entry].entry_index : entry;
    return part->index == PART_ALL || index == (unsigned)part->index;
}

static GPtrArray *get_part_paths(const Expansion *expansion, const CommandPart *part)
{
    const Invocation *invocation = expansion->invocation;
    const bool is_object = part->kind == PART_OBJECTS;
    const GPtrArray *paths = is_object ? expansion->objects : expansion->parents;
    const PathArgument *arguments = is_object ? invocation->objects : invocation->parents;
    GPtrArray *words = g_ptr_array_new();
    for (guint i = 0; i < paths->len; i++)
        if (part_includes_entry(part, invocation->rule, arguments[i].entry_index))
            g_ptr_array_add(words, paths->pdata[i]);
    return words;
}

static GPtrArray *word_list_new(const char *word)
{
    GPtrArray *words = g_ptr_array_new();
    g_ptr_array_add(words, (char *)word);
    return words;
}

static GPtrArray *expand_part(const Expansion *expansion, const CommandPart *part)
{
    switch (part->kind) {
    case PART_PARENT_LIST:
        return word_list_new(expansion->parent_list);
    case PART_FIELD:
        return word_list_new(format_field(expansion, part->index));
    case PART_SHORT_YEAR:
        return word_list_new(format_short_year(expansion));
    case PART_DATE_FORMAT:
        return word_list_new(format_date(expansion, part->text));
    case PART_CAPTURE:
        return word_list_new(format_capture(expansion, part->index));
    case PART_VARIABLE: {
        GPtrArray *words = expansion_get_path_variable(expansion, part->text);
        return words ? words : g_ptr_array_new();
    }
    default:
        return get_part_paths(expansion, part);
    }
}

static bool is_program(const GArray *tokens, size_t start)
{
    for (guint i = 0; i < tokens->len; i++)
        if (g_array_index(tokens, ShellToken, i).start == start &&
            g_array_index(tokens, ShellToken, i).is_program)
            return true;
    return false;
}

/* Prefixes ./ to a parent that is executed, so that it is not resolved through PATH. */
static void qualify_program_paths(const Expansion *expansion)
{
    const Command *command = &expansion->invocation->rule->command;
    g_autoptr(GArray) tokens = nullptr;
    size_t start = 0;
    guint placeholder_index = 0;
    for (const CommandPart *part = command->parts; part < command->parts + command->part_count;
         start += part->kind == PART_TEXT ? strlen(part->text) : 1, part++) {
        GPtrArray *words =
            part->kind == PART_TEXT ? nullptr : expansion->values->pdata[placeholder_index++];
        if ((part->kind != PART_PARENT && part->kind != PART_PARENTS) || words->len == 0 ||
            strchr(words->pdata[0], '/'))
            continue;
        tokens = tokens ? tokens : shell_scan_tokens(expansion->text);
        if (g_str_has_prefix(part->text, "./") || is_program(tokens, start))
            words->pdata[0] = expansion_printf(expansion, "./%s", (char *)words->pdata[0]);
    }
}

Expansion *expansion_new(const Invocation *invocation, const char *scratch)
{
    const Rule *rule = invocation->rule;
    const Command *command = &rule->command;
    char cwd[PATH_MAX];
    if (!getcwd(cwd, sizeof cwd))
        strcpy(cwd, ".");
    Expansion *expansion = g_new0(Expansion, 1);
    expansion->invocation = invocation;
    expansion->strings = g_string_chunk_new(512);
    g_autofree char *directory = *rule->directory == '/'
                                     ? g_strdup(rule->directory)
                                     : g_build_filename(cwd, rule->directory, nullptr);
    expansion->directory = g_string_chunk_insert(expansion->strings, directory);
    expansion->objects =
        format_paths(expansion, cwd, invocation->objects, invocation->object_count);
    expansion->parents =
        format_paths(expansion, cwd, invocation->parents, invocation->parent_count);
    expansion->inputs = command->paths_in_environment ? list_inputs(expansion) : nullptr;
    expansion->text = g_string_new(nullptr);
    expansion->values = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    for (size_t i = 0; i < command->part_count; i++) {
        const CommandPart *part = &command->parts[i];
        if (part->kind == PART_TEXT) {
            g_string_append(expansion->text, part->text);
            continue;
        }
        if (part->kind == PART_PARENT_LIST)
            expansion->parent_list =
                scratch ? format_path(expansion, cwd,
                                      expansion_printf(expansion, "%s/parents", scratch))
                        : "DEPENDLIST";
        g_string_append_c(expansion->text, '\0');
        g_ptr_array_add(expansion->values, expand_part(expansion, part));
    }
    qualify_program_paths(expansion);
    if (command->interpreter == INTERPRETER_SHELL)
        nested_code_quote_values(expansion);
    return expansion;
}

void expansion_free(Expansion *expansion)
{
    g_clear_error(&expansion->error);
    g_string_free(expansion->text, true);
    g_ptr_array_unref(expansion->values);
    g_ptr_array_unref(expansion->objects);
    g_ptr_array_unref(expansion->parents);
    g_clear_pointer(&expansion->inputs, g_ptr_array_unref);
    g_string_chunk_free(expansion->strings);
    g_free(expansion);
}

/* A capture comes from a file name, which must not control which programs run, what they load or
 * what they connect to. */
static bool is_reserved_variable(const char *name)
{
    static const char *const patterns[] = {
        "*PATH",    "IFS",       "ENV",       "BASH*",   "SHELL*",  "GLOBIGNORE", "EXECIGNORE",
        "PS4",      "POSIXLY_*", "HOME",      "PWD",     "TMPDIR",  "LD_*",       "GLIBC_*",
        "MALLOC_*", "LANG",      "LC_*",      "TZ",      "PYTHON*", "PERL*",      "RUBY*",
        "NODE_*",   "R_*",       "JAVA_*",    "GIT_*",   "SSH_*",   "SSL_*",      "CURL_*",
        "XDG_*",    "SLURM_*",   "*_OPTIONS", "*_PROXY", "*_proxy", "GZIP",       "derivefs_*",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(patterns); i++)
        if (fnmatch(patterns[i], name, 0) == 0)
            return true;
    return false;
}

static void add_binding(const Expansion *expansion, GPtrArray *exported)
{
    const Binding *binding = &expansion->invocation->binding;
    for (int i = 0; i < MAX_CAPTURES; i++) {
        const char *name = expansion->invocation->rule->capture_names[i];
        if (name && binding->capture[i].text && !is_reserved_variable(name))
            g_ptr_array_add(
                exported, expansion_printf(expansion, "%s=%s", name, format_capture(expansion, i)));
    }
    for (DateField field = 0; field < FIELD_COUNT; field++)
        if (binding->date.field[field] != FIELD_UNSET)
            g_ptr_array_add(exported, expansion_printf(expansion, "%s=%s", DATE_FIELDS[field].name,
                                                       format_field(expansion, field)));
    if (binding->date.field[FIELD_YEAR] != FIELD_UNSET)
        g_ptr_array_add(exported,
                        expansion_printf(expansion, "YeaR=%s", format_short_year(expansion)));
}

static void add_paths(const Expansion *expansion, const char *name, const GPtrArray *numbered,
                      const GPtrArray *present, GPtrArray *exported, GPtrArray *unexported)
{
    const char *first = numbered->len ? numbered->pdata[0] : "";
    g_ptr_array_add(exported, expansion_printf(expansion, "%s=%s", name, first));
    g_ptr_array_add(exported, expansion_printf(expansion, "%sN=%u", name, numbered->len));
    g_autofree char *joined = join_shell_words(present);
    char *list_assignment = expansion_printf(expansion, "%sS=%s", name, joined);
    g_ptr_array_add(strlen(list_assignment) <= MAX_VARIABLE_BYTES ? exported : unexported,
                    list_assignment);
    size_t size = 0;
    for (guint i = 0; i < numbered->len; i++) {
        char *assignment =
            expansion_printf(expansion, "%s%u=%s", name, i, (char *)numbered->pdata[i]);
        size += strlen(assignment) + 1 + sizeof assignment;
        g_ptr_array_add(size <= MAX_EXPORTED_BYTES ? exported : unexported, assignment);
    }
}

void expansion_add_variables(const Expansion *expansion, GPtrArray *exported, GPtrArray *unexported)
{
    for (char **variable = expansion->invocation->rule->command.environment; *variable; variable++)
        g_ptr_array_add(exported, *variable);
    g_ptr_array_add(exported, expansion_printf(expansion, "PWD=%s", expansion->directory));
    /* bash stats OLDPWD, which would make the user's previous directory an input. */
    g_ptr_array_add(exported, expansion_printf(expansion, "OLDPWD=%s", expansion->directory));
    add_binding(expansion, exported);
    if (expansion->inputs) {
        add_paths(expansion, "INPUT", expansion->inputs, expansion->parents, exported, unexported);
        add_paths(expansion, "OUTPUT", expansion->objects, expansion->objects, exported,
                  unexported);
    }
}
