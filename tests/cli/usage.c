/* Tests usage errors, and that the manuals and shell completions match the command line. */
#include "tests/support/scenario.h"

static const struct {
    const char *arguments, *message;
} USAGE_ERRORS[] = {
    {"", "a command is needed"},
    {"biuld", "unknown command 'biuld'"},
    {"build --fast", "unknown option --fast"},
    {"build -nx", "unknown option -x"},
    {"build -j", "--jobs needs a value"},
    {"build --force=yes", "--force takes no value"},
    {"build -j 0", "--jobs needs a number"},
    {"build --json", "build does not take --json"},
    {"build -D NAME", "NAME=VALUE"},
    {"build --years 2024-2020", "a range such as"},
    {"build --update=some", "new or all"},
    {"build --tmax=soon", "a number of hours"},
    {"build --executor pbs", "local or slurm"},
    {"gc --max-size 1X", "a size such as"},
    {"gc --max-size -5", "a size such as"},
    {"ls --from 2023-02-31", "a date such as"},
    {"ls --from 2024 --to 2023", "--from is later than --to"},
    {"why", "usage: derivefs why [OPTION...] PATH"},
    {"forget ''", "a path is empty"},
    {"mount mnt", "usage: derivefs mount [OPTION...] RULES DIR"},
    {"ls", "no dependencies.dat or Drakefile here"},
    {"ls -r absent.dat", "absent.dat"},
};

SCENARIO_EACH(usage_error_is_reported_and_creates_no_files, USAGE_ERRORS)
{
    expect_exit(format_string("derivefs %s", USAGE_ERRORS[row].arguments), 2,
                USAGE_ERRORS[row].message);
    expect_output("ls -A", "");
}

SCENARIO(help_and_version_need_no_project)
{
    expect_output("derivefs --version", "derivefs " DERIVEFS_VERSION);
    expect_message("derivefs --help", "  forget PATH...");
    expect_message("derivefs build --help", "--tmax HOURS");
    expect_message("derivefs help mount", "--lister NAME");
    expect_exit("derivefs --help > /dev/full", 1, "No space left");
}

SCENARIO(invalid_rule_file_reports_all_errors_with_status_2)
{
    write_rules("a;$nowhere$/x;cp DEPEND OBJECT;\nOption;timeout;soon;\nb;x;cp DEPEND OBJECT;\n");
    expect_exit("derivefs check", 2, "dependencies.dat:1:");
    expect_exit("derivefs check", 2, "dependencies.dat:2:");
    expect_exit("derivefs build", 2, "nowhere");
}

/* The scenario user may be unable to read the checkout, so its callers run as the invoking user. */
static void export_checkout_paths(void)
{
    g_setenv("SOURCE_ROOT", SOURCE_ROOT, true);
    g_setenv("PATH", format_string("%s/fs/cli:%s", BUILD_ROOT, g_getenv("PATH")), true);
}

static const char *const MANUALS[] = {"docs/commands.md", "docs/man/derivefs.1"};

TEST_EACH(manuals_list_every_command_and_option, MANUALS)
{
    export_checkout_paths();
    expect_output(
        format_string(
            "commands=$(derivefs --help | grep -oP '^  \\K[a-z]+')\n"
            "options=$(for c in $commands; do derivefs $c --help; done | grep -oP -- '--[a-z-]+')\n"
            "manual=$(tr -d '\\\\' < \"$SOURCE_ROOT/%s\")\n"
            "for word in $commands $options; do\n"
            "    grep -qwe $word <<< \"$manual\" || echo $word\n"
            "done",
            MANUALS[row]),
        "");
    expect_output("mandoc -T lint -W warning \"$SOURCE_ROOT\"/docs/man/*.[15]", "");
}

static const struct {
    const char *input, *expected;
} COMPLETIONS[] = {
    {"derivefs unm", "derivefs unmount"},
    {"derivefs -r x.dat status --cal", "derivefs -r x.dat status --calendar"},
    {"derivefs build --executor s", "derivefs build --executor slurm"},
    {"derivefs why /dev/nul", "derivefs why /dev/null"},
};

/* Sends the input of `row` and a tab to an interactive `shell`, and checks the completed line. */
static void expect_completion(const char *shell, const char *setup_command, int row)
{
    expect_message(
        format_string("printf '%%s\\n%%s\\t\\001echo RESULT \\nexit\\n' '%s' '%s' |\n"
                      "TERM=xterm HISTFILE= script -qec '%s' /dev/null | grep -a RESULT | tail -1",
                      setup_command, COMPLETIONS[row].input, shell),
        format_string("RESULT %s\r", COMPLETIONS[row].expected));
}

TEST_EACH(bash_completes_arguments, COMPLETIONS)
{
    export_checkout_paths();
    expect_completion("bash --norc", ". \"$SOURCE_ROOT/scripts/packaging/derivefs.bash\"", row);
}

TEST_EACH(zsh_completes_arguments, COMPLETIONS)
{
    export_checkout_paths();
    expect_completion("zsh -f",
                      "bindkey -e; autoload compinit; compinit -Du; _derivefs() { . "
                      "$SOURCE_ROOT/scripts/packaging/derivefs.zsh }; compdef _derivefs derivefs",
                      row);
}
