/* Runs the examples extracted from the manual and the man page. */
#include "tests/rules/rule_fixture.h"

static char *manual, *man_page;

/* Runs before privileges are dropped, because the test user may be unable to read the checkout. */
__attribute__((constructor)) static void read_documents(void)
{
    g_file_get_contents(DOCS "/rule-files.md", &manual, nullptr, nullptr);
    g_file_get_contents(DOCS "/man/derivefs-rules.5", &man_page, nullptr, nullptr);
}

/* Returns group 1 of each match of `regex` in `subject`. Asserts that there is a match. */
static GPtrArray *find_all(const char *regex, const char *subject)
{
    g_autoptr(GRegex) compiled = g_regex_new(regex, G_REGEX_MULTILINE | G_REGEX_DOTALL, 0, nullptr);
    g_autoptr(GMatchInfo) match = nullptr;
    GPtrArray *found = g_ptr_array_new_with_free_func(g_free);
    for (g_regex_match(compiled, subject, 0, &match); g_match_info_matches(match);
         g_match_info_next(match, nullptr))
        g_ptr_array_add(found, g_match_info_fetch(match, 1));
    ck_assert_msg(found->len > 0, "no %s in %.200s", regex, subject);
    return found;
}

static const char *find_first(const char *regex, const char *subject)
{
    g_autoptr(GPtrArray) found = find_all(regex, subject);
    return format_string("%s", (const char *)found->pdata[0]);
}

static void run_transcript(const char *transcript, bool has_mount_command)
{
    g_autoptr(GPtrArray) commands = find_all("^\\$ (.*?)(?=\\n\\$ |\\n\\z)", transcript);
    for (unsigned i = 0; i < commands->len; i++) {
        g_auto(GStrv) command_and_output = g_strsplit(commands->pdata[i], "\n", 2);
        if (!has_mount_command && !get_daemon_pid() && strstr(command_and_output[0], "mnt"))
            mount_project();
        ck_assert_str_eq(run_shell(format_string("exec 2>&1; %s", command_and_output[0])).out,
                         command_and_output[1] ? command_and_output[1] : "");
    }
}

static void run_section(const char *section)
{
    g_autoptr(GPtrArray) blocks = find_all("^```(.*?)^```$", section);
    for (unsigned i = 0; i < blocks->len; i++) {
        const char *block = blocks->pdata[i], *content = strchr(block, '\n') + 1;
        if (g_str_has_prefix(block, "console\n"))
            run_transcript(content, strstr(section, "$ derivefs mount") != nullptr);
        else
            write_file(find_first("\\Atext title=\"(.*?)\"", block), content);
    }
    if (get_daemon_pid())
        unmount_project();
    run_checked("find . -mindepth 1 -delete");
}

SCENARIO(transcripts_produce_documented_output)
{
    require_fuse();
    g_autoptr(GPtrArray) sections = find_all("^## (.*?)(?=^## |\\z)", manual);
    for (unsigned i = 0; i < sections->len; i++)
        if (strstr(sections->pdata[i], "```"))
            run_section(sections->pdata[i]);
}

static GPtrArray *find_table_rows(const char *heading)
{
    return find_all("^\\| (`.*?)$",
                    find_first(format_string("^\\Q| %s |\\E(.*?)\\n\\n", heading), manual));
}

static GPtrArray *get_cell_examples(const char *row, int column)
{
    g_auto(GStrv) cells = g_strsplit(row, " | ", -1);
    return find_all("`(.*?)`", cells[column]);
}

static const char *get_first_example(const char *row, int column)
{
    g_autoptr(GPtrArray) examples = get_cell_examples(row, column);
    return format_string("%s", (const char *)examples->pdata[0]);
}

SCENARIO(time_variables_format_as_documented)
{
    const Date date = epoch_minutes_to_date(day_to_epoch_minutes(2009, 5, 4) + 390);
    g_autoptr(GPtrArray) rows = find_table_rows("variable | at 06:30 on 4 May 2009");
    for (unsigned i = 0; i < rows->len; i++) {
        char path[PATH_MAX];
        pattern_format_date(
            load_rule(format_string("%s;;true", get_first_example(rows->pdata[i], 0)))->objects[0],
            &date, path);
        ck_assert_str_eq(path, get_first_example(rows->pdata[i], 1));
    }
}

SCENARIO(objects_require_documented_parents)
{
    g_autoptr(GPtrArray) rows = find_table_rows("object | parent");
    for (unsigned i = 0; i < rows->len; i++) {
        const char *line = rows->pdata[i];
        const RuleSet *rules = load_rules(
            format_string("o/%s;%s;true", get_first_example(line, 0), get_first_example(line, 1)));
        ck_assert_str_eq(format_parents(rules, format_string("o/%s", get_first_example(line, 2))),
                         get_first_example(line, 3));
    }
}

SCENARIO(the_auxiliary_items_are_accepted)
{
    g_autoptr(GPtrArray) rows = find_table_rows("item");
    for (unsigned i = 0; i < rows->len; i++) {
        g_autoptr(GPtrArray) items = get_cell_examples(rows->pdata[i], 0);
        for (unsigned j = 0; j < items->len; j++)
            load_rules(format_string("YEAR{DOY};YEAR{DOY}{HOUR}{MINUTE}.*[* %s *];true",
                                     (char *)items->pdata[j]));
    }
}

SCENARIO(options_accept_documented_values_and_are_in_man_page)
{
    g_autoptr(GPtrArray) rows = find_table_rows("option");
    for (unsigned i = 0; i < rows->len; i++) {
        const char *name = get_first_example(rows->pdata[i], 0);
        g_autoptr(GPtrArray) values = get_cell_examples(rows->pdata[i], 1);
        for (unsigned j = 0; j < values->len; j++)
            load_rules(format_string("Option;Limit_FileCount;1;\nOption;%s;%s;\na;b;true", name,
                                     (char *)values->pdata[j]));
        g_autoptr(GString) roff_name = g_string_new(name);
        g_string_replace(roff_name, "-", "\\-", 0);
        find_first(format_string("^\\.B[^\\n]* (\\Q%s\\E)\\b", roff_name->str), man_page);
    }
}

SCENARIO(man_page_examples_load_without_warnings)
{
    g_autoptr(GPtrArray) examples = find_all("^\\.EX\\n(.*?)^\\.EE", man_page);
    for (unsigned i = 0; i < examples->len; i++) {
        g_autoptr(GString) file = g_string_new(examples->pdata[i]);
        g_string_replace(file, "\\-", "-", 0);
        const RuleSet *rules =
            strstr(file->str, "<-") ? load_drakefile(file->str) : load_rules(file->str);
        ck_assert_str_eq(format_warnings(rules), "");
    }
}
