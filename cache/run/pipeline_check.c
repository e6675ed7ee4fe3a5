#include "cache/run/pipeline_check.h"

#include "cache/base/file_io.h"
#include "cache/run/script.h"
#include "cache/run/simple_command.h"
#include "rules/shell/pipelines.h"

#include <fnmatch.h>
#include <string.h>
#include <unistd.h>

/* Unlike pipefail, this preserves each pipeline's status, so `yes | head -1 && next` still runs
 * `next`. PIPESTATUS is read before each command and at the end of each function and subshell. A
 * subshell's status may be ignored, so a failure signals the main shell. The last argument of
 * derivefs_check only preserves $_. */
static const char PIPELINE_CHECK[] =
    "derivefs_check() { local - i IFS=' '; set +xu; "
    "[[ $derivefs_defers == 1 && ${*: -2:1} != 0 ]] || for ((i = 1; i < $# - 1; i++)); do "
    "case ${!i} in 0 | 141 | $derivefs_spared) ;; *) "
    "printf \"$derivefs_format\" $i ${!i} >&2 || :; trap - DEBUG EXIT RETURN; "
    "kill -s VTALRM $$; exit 1;; esac; done; }; "
    "derivefs_status() { local i IFS=' '; ((derivefs_last == 0)) || return $derivefs_last; "
    "for i in $derivefs_tested; do "
    "case $i in 0 | 141 | $derivefs_spared) ;; *) return $i;; esac; done; }; "
    "derivefs_excuse() { \"$@\" || return \"$(($? == 1 ? 0 : $?))\"; }; "
    /* The write end of a pipe is readable only if the pipe has no reader. */
    "derivefs_python() { \"$@\" || { local status=$?; case $status in 1 | 120) "
    "[[ -p /dev/stdout ]] && read -t 0 <&1 && return 141;; esac; return \"$status\"; }; }; "
    "derivefs_trap='case ${#PIPESTATUS[@]}$BASH_COMMAND in 1[!0-9]* | *[0-9]derivefs_tested=*) ;; "
    "*) "
    "derivefs_check \"${PIPESTATUS[@]}\" \"$_\";; esac'; "
    "set -T; trap \"$derivefs_trap\" RETURN; "
    "trap \"$derivefs_trap\"'; case $BASHPID in \"${derivefs_shell-}\") ;; *) "
    "derivefs_shell=$BASHPID; trap \"$derivefs_trap\" EXIT;; esac; "
    "case $BASH_COMMAND in trap\\ -\\ *EXIT*) derivefs_shell=;; esac' DEBUG; ";

/* Has no quotes or backslashes, because it may be inserted within backticks. */
static const char TESTED_SUFFIX[] =
    "; derivefs_tested=${PIPESTATUS[@]} derivefs_last=$?; derivefs_status; }";

/* Bash sets no PIPESTATUS for a background pipeline, so a subshell has to wait for it. */
static const char BACKGROUND_SUFFIX[] = "; exit; }";

/* Such a command must get its stages' statuses unmodified. */
static bool reads_statuses(const Expansion *expansion)
{
    return expansion_contains(expansion, "PIPESTATUS") || expansion_contains(expansion, "pipefail");
}

void pipeline_check_append_prelude(const Expansion *expansion, GString *prelude)
{
    g_string_append_printf(prelude,
                           "derivefs_spared=%d derivefs_defers=%d derivefs_format='%s'; %s",
                           reads_statuses(expansion), expansion_contains(expansion, "PIPESTATUS"),
                           PIPELINE_FAILED_FORMAT, PIPELINE_CHECK);
}

static bool is_python_script(const Expansion *expansion, const char *program)
{
    g_autofree char *path = strchr(program, '/')
                                ? g_canonicalize_filename(program, expansion->directory)
                                : g_find_program_in_path(program);
    scoped_fd const int fd = path ? open_regular_file(path) : -1;
    char line[256] = {};
    if (fd < 0 || read(fd, line, sizeof line - 1) < 0)
        return false;
    line[strcspn(line, "\n")] = '\0';
    return g_str_has_prefix(line, "#!") && strstr(line, "python");
}

bool is_python_command(const Expansion *expansion, const GPtrArray *arguments)
{
    for (guint i = 0; i < arguments->len; i++) {
        const char *argument = arguments->pdata[i];
        if (strstr(argument, "py") &&
            fnmatch("@(?(*/)@(python|pypy)*([0-9.])|*.py)", argument, FNM_EXTMATCH) == 0)
            return true;
    }
    return is_python_script(expansion, arguments->pdata[0]);
}

/* Returns the function that must run `command` as a stage, followed by a space; or nullptr. */
static const char *get_stage_wrapper(const Expansion *expansion, const SimpleCommand *command)
{
    g_autoptr(GPtrArray) arguments = g_ptr_array_new();
    for (guint i = 0; i < command->words->len; i++) {
        const Fragment *word = command->words->pdata[i];
        const GPtrArray *values = word->values->len == 1 ? word->values->pdata[0] : nullptr;
        const bool is_placeholder = values && values->len > 0 && word->text->len == 1;
        g_ptr_array_add(arguments, is_placeholder ? values->pdata[0] : word->text->str);
    }
    if (shell_is_exempt_program(arguments->pdata[0]))
        return "derivefs_excuse ";
    return is_python_command(expansion, arguments) ? "derivefs_python " : nullptr;
}

static void add_insertion(GArray *insertions, size_t offset, const char *text)
{
    const Insertion insertion = {offset, text};
    g_array_append_val(insertions, insertion);
}

static int compare_insertions(const void *left, const void *right)
{
    const Insertion *a = left, *b = right;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

GArray *pipeline_check_list_insertions(const Expansion *expansion)
{
    GArray *insertions = g_array_new(false, false, sizeof(Insertion));
    g_autoptr(GArray) pipelines = shell_list_pipelines(expansion->text);
    g_autoptr(GHashTable) stage_offsets = g_hash_table_new(nullptr, nullptr);
    const bool preserves_pipestatus = expansion_contains(expansion, "PIPESTATUS");
    for (guint i = 0; i < pipelines->len; i++) {
        const ShellPipeline *pipeline = &g_array_index(pipelines, ShellPipeline, i);
        if (pipeline->role == PIPELINE_STAGE) {
            g_hash_table_add(stage_offsets, GSIZE_TO_POINTER(pipeline->start));
        } else if (pipeline->role == PIPELINE_BACKGROUND ||
                   (pipeline->role == PIPELINE_TESTED && !preserves_pipestatus)) {
            add_insertion(insertions, pipeline->start, "{ ");
            add_insertion(insertions, pipeline->end,
                          pipeline->role == PIPELINE_TESTED ? TESTED_SUFFIX : BACKGROUND_SUFFIX);
        }
    }
    g_autoptr(GPtrArray) commands = list_simple_commands(expansion->text, expansion->values);
    for (guint i = 0; !reads_statuses(expansion) && i < commands->len; i++) {
        const SimpleCommand *command = commands->pdata[i];
        const size_t start = ((const Fragment *)command->words->pdata[0])->start;
        const char *wrapper = g_hash_table_contains(stage_offsets, GSIZE_TO_POINTER(start))
                                  ? get_stage_wrapper(expansion, command)
                                  : nullptr;
        if (wrapper)
            add_insertion(insertions, start, wrapper);
    }
    g_array_sort(insertions, compare_insertions); /* stable */
    return insertions;
}
