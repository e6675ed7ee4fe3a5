#include "cache/trace/named_files.h"

#include "cache/base/collections.h"

/* Splits `command` both with and without regard to quotes, to find the names in program text. */
static GHashTable *collect_words(const char *command)
{
    GHashTable *words = string_set_new();
    g_auto(GStrv) fragments = g_strsplit_set(command, " \t\n\"'`;|&<>(){}[]=,:@", -1);
    g_auto(GStrv) arguments = nullptr;
    g_shell_parse_argv(command, nullptr, &arguments, nullptr);
    for (char **word = fragments; *word; word++)
        g_hash_table_add(words, g_strdup(*word));
    for (char **word = arguments; word && *word; word++)
        g_hash_table_add(words, g_strdup(*word));
    g_hash_table_remove(words, "");
    return words;
}

static char *expand_word(const char *word, const char *directory)
{
    if (g_str_has_prefix(word, "~/") || g_str_has_prefix(word, "$HOME/"))
        return g_build_filename(g_get_home_dir(), strchr(word, '/'), nullptr);
    if (g_str_has_prefix(word, "$PWD/"))
        return g_build_filename(directory, strchr(word, '/'), nullptr);
    return *word == '/' ? g_strdup(word) : g_build_filename(directory, word, nullptr);
}

static GHashTable *collect_declared_paths(const TraceRequest *request)
{
    GHashTable *paths = string_set_new();
    for (guint i = 0; i < request->declared_paths->len; i++)
        g_hash_table_add(paths, g_canonicalize_filename(
                                    g_array_index(request->declared_paths, DeclaredPath, i).path,
                                    request->scope.project));
    return paths;
}

void trace_append_named_files(GString *trace, const TraceRequest *request, const char *command,
                              const char *directory, int64_t start_time_ns)
{
    g_autoptr(GHashTable) words = collect_words(command);
    g_autoptr(GHashTable) declared_paths = collect_declared_paths(request);
    for (TableCursor cursor = {.table = words}; table_cursor_next(&cursor);) {
        g_autofree char *path = expand_word(cursor.key, directory);
        g_autofree char *normalized = g_canonicalize_filename(path, "/");
        char resolved[PATH_MAX];
        if (g_hash_table_contains(declared_paths, normalized) ||
            classify_path(&request->scope, path, true, resolved) != PATH_ORDINARY)
            continue;
        const FileState state = get_file_state(resolved);
        if (state.type == S_IFREG && state.ctime_ns < start_time_ns)
            trace_append_access(trace, &request->scope, RECORD_READ, path);
    }
}

void trace_append_link_target(GString *trace, const TraceRequest *request, const char *target)
{
    g_autoptr(GHashTable) declared_paths = collect_declared_paths(request);
    if (!g_hash_table_contains(declared_paths, target))
        trace_append_access(trace, &request->scope, RECORD_READ, target);
}
