/* Detects the scripts that a command names by path, which become parents. */
#include "rules/syntax/private.h"

#include "rules/pattern/path.h"

#include <sys/stat.h>

/* Returns `word` as pattern text, or nullptr if the shell would expand part of it. */
static char *unquote_as_pattern(ShellWord word)
{
    g_autoptr(GString) text = g_string_new(nullptr);
    char quote = 0;
    for (const char *cursor = word.start; cursor < word.end; cursor++) {
        if (*cursor == '$' || *cursor == '`')
            return nullptr;
        if (*cursor == quote) {
            quote = 0;
        } else if (!quote && (*cursor == '\'' || *cursor == '"')) {
            quote = *cursor;
        } else {
            if ((quote && *cursor == '*') || (*cursor == '\\' && cursor + 1 < word.end))
                g_string_append_c(text, '\\');
            cursor += *cursor == '\\' && cursor + 1 < word.end;
            g_string_append_c(text, *cursor);
        }
    }
    return text->len > 0 && !quote ? g_strdup(text->str) : nullptr;
}

Pattern *builder_parse_word(RuleBuilder *builder, ShellWord word)
{
    const size_t length = (size_t)(word.end - word.start);
    if (word.role == WORD_COMMENT ||
        !parse_add_cost(builder->context, builder->span, WORD_COST + length))
        return nullptr;
    g_autofree char *text = unquote_as_pattern(word);
    /* A program name without a slash is resolved through PATH. */
    if (!text || (word.role == WORD_PROGRAM && !strchr(text, '/')))
        return nullptr;
    if (*builder->rule->directory && !strchr("/~", *text) && !path_get_scheme_length(text)) {
        g_autofree char *directory = pattern_escape(builder->rule->directory);
        g_autofree char *relative = g_steal_pointer(&text);
        text = g_build_filename(directory, relative, nullptr);
    }
    PatternContext pattern_context = builder->pattern_context;
    pattern_context.no_new_captures = true;
    pattern_context.no_date_formats = !builder->has_date_format;
    return pattern_parse(text, &pattern_context, nullptr);
}

static bool has_script_extension(const char *name)
{
    static const char *const extensions[] = {".sh",  ".bash", ".py",  ".R",   ".r",  ".pl",
                                             ".rb",  ".js",   ".awk", ".sed", ".jl", ".m",
                                             ".ncl", ".gp",   ".sql", nullptr};
    const char *dot = strrchr(name, '.');
    return dot && g_strv_contains(extensions, dot);
}

/* A script is one local file for each object, and not an option, an assignment or inline code. */
static bool is_script_candidate(const RuleBuilder *builder, const Pattern *pattern, ShellWord word)
{
    return !pattern_has_star(pattern) && !pattern_is_url(pattern) && *word.start != '-' &&
           !memchr(word.start, '=', (size_t)(word.end - word.start)) &&
           !(pattern_get_field_mask(pattern) & ~builder_get_fields(builder)) &&
           !(pattern_get_capture_mask(pattern) & ~builder_get_captures(builder)) &&
           word.end - word.start < NAME_MAX;
}

static mode_t get_file_mode(const RuleBuilder *builder, const Pattern *pattern)
{
    return pattern_is_literal(pattern)
               ? parse_get_file_mode(builder->context, pattern_get_prefix(pattern))
               : 0;
}

static bool is_executable(mode_t mode)
{
    return S_ISREG(mode) && mode & (S_IXUSR | S_IXGRP | S_IXOTH);
}

static bool is_script(RuleBuilder *builder, const Pattern *pattern, ShellWord word, SourceSpan span)
{
    const mode_t mode = get_file_mode(builder, pattern);
    if (word.role == WORD_PROGRAM && S_ISREG(mode) && !is_executable(mode))
        parse_add_warning(builder->context, span, "\"%.*s\" is not executable; run chmod +x on it",
                          (int)(word.end - word.start), word.start);
    if (mode && !S_ISREG(mode))
        return false;
    return is_executable(mode) || word.role == WORD_PROGRAM ||
           has_script_extension(pattern_get_suffix(pattern));
}

/* As a parent, a file that the command writes would change with every run. */
static void exclude_outputs(RuleBuilder *builder, GArray *words, GHashTable *excluded,
                            GPtrArray *owned_patterns)
{
    for (unsigned i = 0; i < words->len; i++) {
        const ShellWord word = g_array_index(words, ShellWord, i);
        Pattern *pattern = word.role == WORD_OUTPUT ? builder_parse_word(builder, word) : nullptr;
        if (pattern) {
            g_ptr_array_add(owned_patterns, pattern);
            g_hash_table_add(excluded, pattern);
        }
    }
}

/* Exposes the paths in "$(./run.sh)", sh -c './run.sh' and $PWD/run.sh, and those after an
 * apostrophe in a here-document. */
static char *remove_quoting(const char *command, const GArray *words)
{
    static const char *const replacements[][2] = {
        {"\"", ""},       {"'", ""},         {"#", ""},         {"=", " "},
        {"`pwd`/", "./"}, {"$PWD/", "./"},   {"${PWD}/", "./"}, {"$(pwd)/", "./"},
        {"$HOME/", "~/"}, {"${HOME}/", "~/"}};
    GString *text = g_string_new(command);
    for (guint i = 0; i < words->len; i++) {
        const ShellWord word = g_array_index(words, ShellWord, i);
        if (word.role == WORD_COMMENT)
            memset(text->str + (word.start - command), ' ', (size_t)(word.end - word.start));
    }
    for (size_t i = 0; i < G_N_ELEMENTS(replacements); i++) {
        g_auto(GStrv) parts = g_strsplit(text->str, replacements[i][0], -1);
        g_autofree char *joined = g_strjoinv(replacements[i][1], parts);
        g_string_assign(text, joined);
    }
    return g_string_free(text, FALSE);
}

/* A word from remove_quoting may be arbitrary text, so the script must exist. */
static bool is_unquoted_script(const RuleBuilder *builder, const Pattern *pattern)
{
    const mode_t mode = get_file_mode(builder, pattern);
    return is_executable(mode) ||
           (S_ISREG(mode) && has_script_extension(pattern_get_suffix(pattern)));
}

static void add_scripts(RuleBuilder *builder, GArray *words, bool is_unquoted, GHashTable *excluded,
                        SourceSpan span)
{
    for (unsigned i = 0; i < words->len; i++) {
        const ShellWord word = g_array_index(words, ShellWord, i);
        g_autoptr(Pattern) pattern = builder_parse_word(builder, word);
        if (!pattern || !is_script_candidate(builder, pattern, word) ||
            g_hash_table_contains(excluded, pattern) ||
            !(is_unquoted ? is_unquoted_script(builder, pattern)
                          : is_script(builder, pattern, word, span)) ||
            g_hash_table_contains(builder->entries, pattern))
            continue;
        g_hash_table_add(excluded, pattern);
        const Parent script = {.pattern = g_steal_pointer(&pattern),
                               .entry_index = NO_ENTRY_INDEX,
                               .is_script = true,
                               .is_unlisted = true};
        g_array_append_val(builder->parents, script);
    }
}

void builder_add_scripts(RuleBuilder *builder, const char *command, SourceSpan span)
{
    g_autoptr(GArray) words = shell_split_words(command);
    g_autofree char *unquoted = remove_quoting(command, words);
    g_autoptr(GArray) unquoted_words =
        shell_split_words(g_str_equal(unquoted, command) ? "" : unquoted);
    g_autoptr(GPtrArray) owned_patterns =
        g_ptr_array_new_with_free_func((GDestroyNotify)pattern_free);
    g_autoptr(GHashTable) excluded = pattern_table_new();
    exclude_outputs(builder, words, excluded, owned_patterns);
    add_scripts(builder, words, false, excluded, span);
    exclude_outputs(builder, unquoted_words, excluded, owned_patterns);
    add_scripts(builder, unquoted_words, true, excluded, span);
}
