#include "cache/run/exec_plan.h"

#include "cache/base/file_io.h"
#include "cache/run/direct_exec.h"
#include "cache/run/pipeline_check.h"
#include "cache/run/script.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *const interpreters[] = {
    [INTERPRETER_SHELL] = "bash", [INTERPRETER_PYTHON] = "python3", [INTERPRETER_R] = "Rscript",
    [INTERPRETER_RUBY] = "ruby",  [INTERPRETER_NODE] = "node",
};

ExecPlan *exec_plan_new(const CommandRun *run)
{
    ExecPlan *plan = g_new0(ExecPlan, 1);
    plan->expansion = expansion_new(&run->invocation, run->scratch_directory);
    plan->scratch = run->scratch_directory;
    plan->variables = g_ptr_array_new();
    plan->unexported = g_ptr_array_new();
    plan->files = g_ptr_array_new();
    expansion_add_variables(plan->expansion, plan->variables, plan->unexported);
    return plan;
}

void exec_plan_free(ExecPlan *plan)
{
    if (plan->files->len > 0)
        remove_tree(AT_FDCWD, plan->scratch);
    g_ptr_array_unref(plan->files);
    g_clear_pointer(&plan->programs, g_array_unref);
    g_ptr_array_unref(plan->variables);
    g_ptr_array_unref(plan->unexported);
    expansion_free(plan->expansion);
    g_free(plan);
}

static guint hash_name(const void *variable)
{
    guint hash = 0;
    for (const char *c = variable; *c && *c != '='; c++)
        hash = hash * 33 + (guchar)*c;
    return hash;
}

static gboolean are_names_equal(const void *left, const void *right)
{
    return strncmp(left, right, strcspn(left, "=") + 1) == 0;
}

char **exec_plan_build_environment(const ExecPlan *plan)
{
    const GPtrArray *variables = plan->variables;
    g_autoptr(GHashTable) defined_names = g_hash_table_new(hash_name, are_names_equal);
    char **environment = g_new(char *, g_strv_length(environ) + variables->len + 1);
    char **next = environment;
    for (guint i = variables->len; i-- > 0;)
        if (g_hash_table_add(defined_names, variables->pdata[i]))
            *next++ = variables->pdata[i];
    /* If an unexported variable were inherited, bash would also export its new value. */
    for (guint i = 0; i < plan->unexported->len; i++)
        g_hash_table_add(defined_names, plan->unexported->pdata[i]);
    for (char **inherited = environ; *inherited; inherited++)
        if (!g_hash_table_contains(defined_names, *inherited))
            *next++ = *inherited;
    *next = nullptr;
    return environment;
}

static bool is_executable(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

/* Returns nullptr if bash has to search for `name`. */
static const char *find_program(const Expansion *expansion, const char *name,
                                const char *search_path)
{
    if (strchr(name, '/'))
        return name;
    while (search_path && *search_path == '/') {
        const size_t length = strcspn(search_path, ":");
        char path[PATH_MAX];
        if (snprintf(path, sizeof path, "%.*s/%s", (int)length, search_path, name) >= PATH_MAX)
            return nullptr;
        if (is_executable(path))
            return g_string_chunk_insert(expansion->strings, path);
        search_path += length + (search_path[length] == ':');
    }
    return nullptr;
}

/* These variables change how bash runs even a simple command. */
static bool customises_bash(char **environment)
{
    for (char **variable = environment; *variable; variable++)
        if (g_str_has_prefix(*variable, "BASH_ENV=") || g_str_has_prefix(*variable, "BASH_FUNC_") ||
            g_str_has_prefix(*variable, "SHELLOPTS="))
            return true;
    return false;
}

void exec_plan_try_direct(ExecPlan *plan, char **environment)
{
    if (plan->expansion->size > LARGE_ARGUMENT_BYTES || customises_bash(environment))
        return;
    g_autoptr(GArray) programs = direct_exec_parse(plan->expansion);
    const char *search_path = g_environ_getenv(environment, "PATH");
    for (guint i = 0; programs && i < programs->len; i++) {
        ProgramSpec *program = &g_array_index(programs, ProgramSpec, i);
        program->path = find_program(plan->expansion, program->arguments->pdata[0], search_path);
        if (!program->path ||
            (program->is_piped && is_python_command(plan->expansion, program->arguments)))
            return;
    }
    plan->programs = g_steal_pointer(&programs);
}

static const char *write_scratch_file(ExecPlan *plan, const char *name, const char *text,
                                      GError **error)
{
    g_autofree char *directory = g_canonicalize_filename(plan->scratch, nullptr);
    char *path = expansion_printf(plan->expansion, "%s/%s", directory, name);
    g_ptr_array_add(plan->files, path);
    if (g_mkdir_with_parents(plan->scratch, 0700) != 0) {
        fail_with_errno(error, "cannot make %s", plan->scratch);
        return nullptr;
    }
    const bool ok = g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_NONE, 0600, error);
    return ok ? path : nullptr;
}

static bool write_parent_list(ExecPlan *plan, GError **error)
{
    const GPtrArray *parents = plan->expansion->parents;
    g_autoptr(GString) list = g_string_new(nullptr);
    for (guint i = 0; i < parents->len; i++) {
        if (strchr(parents->pdata[i], '\n')) {
            g_autofree char *escaped = g_strescape(parents->pdata[i], nullptr);
            return fail_with_code(
                error, EINVAL,
                "DEPENDLIST cannot hold \"%s\", whose name has a line break: use DEPEND", escaped);
        }
        g_string_append_c(g_string_append(list, parents->pdata[i]), '\n');
    }
    return write_scratch_file(plan, "parents", list->str, error) != nullptr;
}

static bool use_interpreter(ExecPlan *plan, GError **error)
{
    const Expansion *expansion = plan->expansion;
    const Rule *rule = expansion->invocation->rule;
    g_autofree char *script = script_generate(expansion, plan->unexported, error);
    if (!script)
        return false;
    const ProgramSpec program = {.arguments = g_ptr_array_new()};
    plan->programs = g_array_append_val(program_array_new(), program);
    g_ptr_array_add(program.arguments, (char *)interpreters[rule->command.interpreter]);
    if (rule->command.interpreter == INTERPRETER_SHELL) {
        plan->waits_for_eof = expansion_contains(expansion, ">(");
        /* Under ssh, bash would otherwise read ~/.bashrc. */
        g_ptr_array_add(program.arguments, (char *)"--norc");
        g_ptr_array_add(program.arguments, (char *)(rule->options.lenient ? "+e" : "-e"));
        if (strlen(script) <= LARGE_ARGUMENT_BYTES) {
            g_ptr_array_add(program.arguments, (char *)"-c");
            g_ptr_array_add(program.arguments, (char *)"--");
            g_ptr_array_add(program.arguments, g_string_chunk_insert(expansion->strings, script));
            return true;
        }
    }
    const char *path = write_scratch_file(plan, "script", script, error);
    g_ptr_array_add(program.arguments, (char *)path);
    return path != nullptr;
}

bool exec_plan_finalize(ExecPlan *plan, GError **error)
{
    if (plan->expansion->error)
        return fail_with_code(error, EINVAL, "%s", plan->expansion->error->message);
    if (plan->expansion->parent_list && !write_parent_list(plan, error))
        return false;
    return plan->programs || use_interpreter(plan, error);
}
