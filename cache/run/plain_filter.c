#include "cache/run/plain_filter.h"

#include "cache/tracer/path_class.h"

#include <string.h>
#include <unistd.h>

typedef struct {
    const char *name;
    const char *unsafe_letters; /* short options that access other files */
    bool writes_operand;        /* an operand that does not exist may be created */
} Filter;

static const Filter FILTERS[] = {
    {"cat", "", false},        {"tac", "", false},        {"head", "", false},
    {"tail", "", false},       {"wc", "", false},         {"cut", "", false},
    {"paste", "", false},      {"join", "", false},       {"comm", "", false},
    {"nl", "", false},         {"od", "", false},         {"tr", "", false},
    {"rev", "", false},        {"fold", "", false},       {"cmp", "", false},
    {"base64", "", false},     {"sort", "o", false},      {"grep", "rRdf", false},
    {"cksum", "c", false},     {"md5sum", "c", false},    {"sha1sum", "c", false},
    {"sha256sum", "c", false}, {"sha512sum", "c", false}, {"uniq", "", true},
    {"gzip", "rS", true},      {"cp", "rRatbS", true},
};

static const Filter *find_filter(const ProgramSpec *program)
{
    for (size_t i = 0; i < G_N_ELEMENTS(FILTERS) && is_system_path(program->path); i++)
        if (g_str_equal(FILTERS[i].name, program->arguments->pdata[0]))
            return &FILTERS[i];
    return nullptr;
}

static GHashTable *collect_declared_paths(const Expansion *expansion)
{
    GHashTable *paths = g_hash_table_new(g_str_hash, g_str_equal);
    g_hash_table_add(paths, (char *)"/dev/null");
    for (guint i = 0; i < expansion->parents->len; i++)
        g_hash_table_add(paths, expansion->parents->pdata[i]);
    for (guint i = 0; i < expansion->objects->len; i++)
        g_hash_table_add(paths, expansion->objects->pdata[i]);
    return paths;
}

/* A word with a slash is never looked up, since it may lead into the mount. */
static bool is_plain_argument(const ExecPlan *plan, const Filter *filter, const char *word)
{
    if (*word == '-')
        return word[1] != '-' && !strpbrk(word, filter->unsafe_letters);
    g_autofree char *path = g_build_filename(plan->expansion->directory, word, nullptr);
    g_autofree char *target = strchr(word, '/') ? nullptr : g_file_read_link(path, nullptr);
    return !filter->writes_operand && !strchr(word, '/') && !target && access(path, F_OK) != 0;
}

static bool are_redirections_declared(const ProgramSpec *program, GHashTable *declared_paths)
{
    for (unsigned i = 0; i < program->redirection_count; i++)
        if (program->redirections[i].path &&
            !g_hash_table_contains(declared_paths, program->redirections[i].path))
            return false;
    return true;
}

/* gzip creates a file beside an operand. */
static bool is_plain_program(const ExecPlan *plan, const ProgramSpec *program,
                             GHashTable *declared_paths)
{
    const Filter *filter = find_filter(program);
    if (!filter || !are_redirections_declared(program, declared_paths))
        return false;
    bool replaces_operands = g_str_equal(filter->name, "gzip");
    for (guint i = 1; i < program->arguments->len; i++) {
        const char *word = program->arguments->pdata[i];
        replaces_operands &= *word != '-' || !strchr(word, 'c');
        if (g_hash_table_contains(declared_paths, word) ? replaces_operands
                                                        : !is_plain_argument(plan, filter, word))
            return false;
    }
    return true;
}

bool is_plain_filter(const ExecPlan *plan)
{
    g_autoptr(GHashTable) declared_paths = collect_declared_paths(plan->expansion);
    for (guint i = 0; i < plan->programs->len; i++)
        if (!is_plain_program(plan, &g_array_index(plan->programs, ProgramSpec, i), declared_paths))
            return false;
    return true;
}

bool has_declared_redirections(const ExecPlan *plan)
{
    g_autoptr(GHashTable) declared_paths = collect_declared_paths(plan->expansion);
    for (guint i = 0; i < plan->programs->len; i++)
        if (!are_redirections_declared(&g_array_index(plan->programs, ProgramSpec, i),
                                       declared_paths))
            return false;
    return true;
}
