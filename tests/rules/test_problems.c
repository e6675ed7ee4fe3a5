#include "rules/model/problem_tree.h"
#include "tests/rules/rule_fixture.h"

static ProblemTree load_tree(const char *problems)
{
    write_file("problem_files.dat", problems);
    const RuleSet *rules =
        load_rules("Define;kind;sal,temp;\n"
                   "plots/%kind%YEAR-MONTH-MDAY.png;/srv/{site}/YEAR{DOY}.dat,mask;true\n"
                   "yearly/YEAR;clim/MONTH;true\n");
    return (ProblemTree){rules, 2007, 2008, rules->directory};
}

static void append_name(const char *name, bool is_directory, void *data)
{
    const char **names = data;
    *names = format_string("%s%s%s%s", *names, **names ? " " : "", name, is_directory ? "/" : "");
}

static const char *list_directory(const ProblemTree *tree, const char *path)
{
    const char *names = "";
    const bool exists = problem_tree_list(tree, path, append_name, &names);
    ck_assert_int_eq(problem_tree_list(tree, path, nullptr, nullptr), exists);
    return exists ? names : "no such directory";
}

static const char *get_reason(const ProblemTree *tree, const char *path)
{
    const Problem *problem = ruleset_find_problem(tree->rules, path);
    return problem ? problem->reason : "no problem";
}

SCENARIO(preceding_comments_become_the_reason)
{
    const ProblemTree tree =
        load_tree("\xEF\xBB\xBF# A heading.\r\n\r\n# The probe was\r\n# out.\r\n"
                  "plots/sal2007-06-MDAY.png;\r\nyearly/2001\r\nyearly/2002; # Its own.\r\n"
                  "# Christmas.\r\nplots/%kind%YEAR-12-25.png;\r\n\r\nmask;");
    ck_assert_str_eq(get_reason(&tree, "plots/sal2007-06-30.png"), "The probe was\nout.");
    ck_assert_str_eq(get_reason(&tree, "yearly/2001"), "The probe was\nout.");
    ck_assert_str_eq(get_reason(&tree, "yearly/2002"), "Its own.");
    ck_assert_str_eq(get_reason(&tree, "plots/temp1066-12-25.png"), "Christmas.");
    ck_assert_str_eq(get_reason(&tree, "mask"), "");
    ck_assert_str_eq(get_reason(&tree, "plots/temp2007-06-30.png"), "no problem");
    ck_assert_str_eq(format_warnings(tree.rules), "");
}

static const char *const LISTINGS[][3] = {
    {"", "", "2007/ 2008/"},
    {"mask", "", "2007/ 2008/ undated/"},
    {"mask", "undated", "mask"},
    {"mask", "2007", ""},
    {"mask", "2009", "no such directory"},
    {"mask", "undated/mask", "no such directory"},
    {"plots/sal2007-02-MDAY.png[* MDAY=27-31 *]", "2007/02/plots",
     "sal2007-02-27.png sal2007-02-28.png"},
    {"plots/sal2007-02-MDAY.png", "2008", ""},
    {"plots/sal2007-02-MDAY.png", "", "2007/ 2008/"},
    {"plots/%kind%YEAR-12-25.png\nplots/salYEAR-12-25.png", "2008/12/plots",
     "sal2008-12-25.png temp2008-12-25.png"},
    {"plots/salYEAR-02-29.png", "2007", ""},
    {"plots/salYEAR-02-29.png", "2008", "02/"},
    {"plots/*2007-06-01.png", "2007/06/plots", "sal2007-06-01.png temp2007-06-01.png"},
    {"plots/sal2007-06-3*", "2007/06/plots", "sal2007-06-30.png"},
    {"plots/sal2007-06-3*", "", "2007/ 2008/"},
    {"yearly/2007\nclim/03", "2007", "03/ yearly/"},
    {"yearly/2007\nclim/03", "2008", "03/"},
    {"/srv/{site}/2008060.dat", "2008/02/srv/{site}", "2008060.dat"},
};

SCENARIO_EACH(problems_are_grouped_by_year_and_month, LISTINGS)
{
    const ProblemTree tree = load_tree(LISTINGS[row][0]);
    ck_assert_str_eq(list_directory(&tree, LISTINGS[row][1]), LISTINGS[row][2]);
}

SCENARIO(entry_contains_reason_file_and_line)
{
    const ProblemTree tree = load_tree("# Dry.\nplots/sal2007-06-MDAY.png;\n");
    g_autofree char *entry = problem_tree_read(&tree, "2007/06/plots/sal2007-06-01.png");
    ck_assert_str_eq(entry, "Dry.\nproblem_files.dat:2\n");
    ck_assert_ptr_null(problem_tree_read(&tree, "2007/06/plots/sal2007-06-31.png"));
    ck_assert_ptr_null(problem_tree_read(&tree, "2007/06/plots"));
}

SCENARIO(year_range_defaults_to_years_of_problems)
{
    ProblemTree tree = load_tree("yearly/1999\nyearly/YEAR[* YEAR=2001 *]");
    tree.first_year = tree.last_year = 0;
    ck_assert_str_eq(list_directory(&tree, ""), "1999/ 2000/ 2001/");
}

SCENARIO(unmatched_entry_produces_warning)
{
    ck_assert_str_eq(format_warnings(load_tree("mask\nplot/sal2007-06-01.png").rules),
                     "problem_files.dat:2:1: warning: \"plot/sal2007-06-01.png\" fits no rule's "
                     "object or parent");
}

SCENARIO(second_pattern_on_a_line_is_an_error)
{
    write_rules("a;b;c");
    write_file("problem_files.dat", "a;b;");
    assert_contains(get_load_errors("dependencies.dat"), "write one a line");
}

SCENARIO(compress_file_applies_to_drakefiles)
{
    write_file("compress.dat", "$IN$/YEAR.dat[* YEAR=1900-2000 *];\n");
    const RuleSet *rules = load_drakefile("IN=raw\nout/{YEAR} <- $[IN]/{YEAR}.dat\n  x");
    ck_assert(ruleset_is_compressed(rules, "raw/2000.dat") &&
              !ruleset_is_compressed(rules, "raw/2001.dat"));
    ck_assert(!rules->has_problems_file);
}
