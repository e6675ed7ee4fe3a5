#include "tests/rules/rule_fixture.h"

SCENARIO(loop_expands_to_rules_in_objects_and_to_a_list_in_parents)
{
    const RuleSet *rules =
        load_rules("Define;in;raw/YEAR;\nDefine;kind;a, b;\nDefine;file;$in$/%kind%;\n"
                   "%kind%YEAR;$file$;tag %kind% DEPEND;\n"
                   "allYEAR;mask,%kind%YEAR;cat DEPEND2;\n");
    ck_assert_uint_eq(rules->rule_count, 3);
    ck_assert_str_eq(format_parents(rules, "b2024"), "raw/2024/b");
    ck_assert_str_eq(format_command(rules->rules[1]), "tag b <parents>");
    ck_assert_str_eq(format_parents(rules, "all2024"), "mask + a2024 + b2024");
    ck_assert_uint_eq(rules->rules[2]->parents[2].entry_index, 1);
}

SCENARIO(the_command_line_overrides_definitions_and_years)
{
    write_rules(
        "Define;in;raw;\nDefine;startYear;1983;\nDefine;endYear;2020;\nout;$in$/$new$;true;");
    const RuleSet *rules = load_request(
        (RuleRequest){.file = "dependencies.dat",
                      .overrides = (char *[]){(char *)"in=x", (char *)"new=y", nullptr},
                      .last_year = 2001});
    ck_assert_str_eq(format_parents(rules, "out"), "x/y");
    ck_assert_int_eq(rules->first_year, 1983);
    ck_assert_int_eq(rules->last_year, 2001);
}

static const char *const COMMANDS[][2] = {
    {"cat DEPEND > OBJECT;", "cat <parents> > <objects>"},
    {"a; b DEPEND2 DEPENDLIST OBJECT1.tmp", "a; b <parents 1> <list> <objects 0>.tmp"},
    {"echo MY_OBJECT OBJECTIVE \\OBJECT", "echo MY_OBJECT OBJECTIVE OBJECT"},
    {"f YEARMONTH YeaR {YEAR} MONTHLY \\YEAR \\{s}",
     "f <YEAR><MONTH> <YeaR> <YEAR> MONTHLY YEAR {s}"},
    {"echo $YEAR ${YEAR} $MDAY ${s} $YEAR$MONTH", "echo $YEAR ${YEAR} $MDAY ${s} $YEAR$MONTH"},
    {"awk '{print} {print $1$2}' {s}; date +%Y%m%d",
     "awk '{print} {print $1$2}' <s>; date +%Y%m%d"},
    {"mv in/{s}YEAR-MONTH-MDAY ./out/{s}YEAR-MONTH", "mv <parent 0> <objects 0>"},
    {"cat <\"in/{s}{YEAR}-MONTH-MDAY\" *.md '*.md'>out/{s}YEAR-MONTH",
     "cat <<parent 0> <parent 1> '*.md'><objects 0>"},
    {"touch out/{s}YEAR-MONTH.bak", "touch out/<s><YEAR>-<MONTH>.bak"},
    {"find . -exec rm {} \\;", "find . -exec rm {} \\;"},
    {"find . -exec rm {} \\;;", "find . -exec rm {} \\;"},
    {"echo '#' a#b; # one MDAY's; OBJECT", "echo '#' a#b"},
    {"one \\\n  two;", "one   two"},
};

SCENARIO_EACH(a_command_is_split_into_text_and_placeholders, COMMANDS)
{
    const Rule *rule = load_rule(
        format_string("out/{s}YEAR-MONTH;in/{s}YEAR-MONTH-MDAY,*.md;%s", COMMANDS[row][0]));
    ck_assert_str_eq(format_command(rule), COMMANDS[row][1]);
}

SCENARIO(literal_path_resolves_to_unshifted_parent)
{
    ck_assert_str_eq(format_command(load_rule("o/YEAR;i/YEAR[*MINUS1YEAR*],i/YEAR;cat i/YEAR")),
                     "cat <parent 1>");
}

SCENARIO(parent_used_as_program_keeps_its_slash)
{
    const Rule *rule = load_rule("out;in,plot.sh;./plot.sh in out");
    ck_assert_str_eq(format_command(rule), "./plot.sh <parent 0> <objects 0>");
    ck_assert_str_eq(format_scripts(rule), "");
}

static const char *const SCRIPTS[][2] = {
    {"./missing DEPEND", "missing"},
    {"LC_ALL=C bin/tool | python3 'my plot.py' > OBJECT", "bin/tool my plot.py"},
    {"bash bin/tool; awk -f a.awk -f a.awk", "bin/tool a.awk"},
    {"sort data bin > OBJECT; onpath.sh", ""},
    {"echo x > made.sh; sh made.sh; cc -o ./prog x.c && ./prog", ""},
    {"curl http://host/a.sh $HOME/b.sh *.py 2>&1 --name=c.py", ""},
};

SCENARIO_EACH(scripts_that_a_command_names_are_parents, SCRIPTS)
{
    write_script("bin/tool", "true");
    write_file("data", "");
    ck_assert_str_eq(format_scripts(load_rule(format_string("out;in;%s", SCRIPTS[row][0]))),
                     SCRIPTS[row][1]);
}

static const RuleFlagCase STAGING[] = {
    {"a,b;made,source;f DEPEND OBJECT", true},
    {"a,b;made,source;f DEPEND1 OBJECT1 b", true},
    {"a,b;made,source;f DEPENDLIST OBJECT", true},
    {"a,b;made,source;f DEPEND OBJECT1", false},
    {"a,b;made,source;f DEPEND2 OBJECT", false},
    {"a;;./made > OBJECT", false},
    {"Option;In_Place;yes\na;source;f DEPEND OBJECT", false},
};

SCENARIO_EACH(rule_is_staged_if_placeholders_cover_derived_files, STAGING)
{
    ck_assert_int_eq(load_rule(format_string("made;;true\n%s", STAGING[row].rules))->is_staged,
                     STAGING[row].expected);
}

SCENARIO(analysis_sets_producers_levels_and_recursion)
{
    const RuleSet *rules = load_rules("top;sum/YEAR;true\n"
                                      "sum/YEAR[* YEAR=2000 *];in/YEAR;true\n"
                                      "sum/YEAR;sum/YEAR[* MINUS1YEAR *],in/YEAR;true\n"
                                      "next/YEAR;next/YEAR[* MINUS1YEAR *];true\n"
                                      "fixed/YEAR[* YEAR=2000-2001 *];mask;true\n"
                                      "any/YEAR;^in/YEAR,sum/YEAR;true\n");
    Rule *const *rule = rules->rules;
    ck_assert_uint_eq(rule[0]->parents[0].producer_count, 2);
    ck_assert(rule[0]->parents[0].has_unbounded_year && !rule[0]->parents[0].may_recurse);
    ck_assert(rule[2]->parents[0].may_recurse && !rule[2]->parents[1].may_recurse &&
              !rule[2]->uses_year_range);
    ck_assert(rule[1]->has_date_filter && !rule[2]->has_date_filter);
    ck_assert(rule[3]->uses_year_range && rule[3]->needs_year_range);
    ck_assert(rule[4]->uses_year_range && !rule[4]->needs_year_range && !rule[5]->uses_year_range);
    ck_assert_str_eq(format_string("%u %u %u", rule[1]->level, rule[2]->level, rule[0]->level),
                     "2 3 4");
    Binding binding;
    ck_assert_ptr_eq(ruleset_find(rules, "sum/2000", 0, &binding, nullptr), rule[1]);
    ck_assert_ptr_eq(ruleset_find(rules, "sum/2000", 2, &binding, nullptr), rule[2]);
    ck_assert_ptr_null(ruleset_find(rules, "sum/2000", 3, &binding, nullptr));
}

SCENARIO(filter_or_regex_applies_to_whole_rule)
{
    const RuleSet *rules =
        load_rules("a/{s}YEAR,b/{s}YEAR[* YEAR=2001 *];in/{s:[a-z]+};true\ntop-{n:[0-9]+};;true");
    ck_assert_str_eq(format_parents(rules, "a/x2001"), "in/x");
    ck_assert_str_eq(format_parents(rules, "a/x2002"), "no rule");
    ck_assert_str_eq(format_parents(rules, "a/X2001"), "no rule");
    ck_assert(!rules->rules[0]->parameter_mask && rules->rules[1]->parameter_mask);
}

static uint64_t get_command_hash(const char *directory, const char *preamble, const char *tool)
{
    g_autofree char *cwd = g_get_current_dir();
    const char *file = format_string("%s/rules.dat", directory);
    write_file(file, format_string("%sout;%s/%s/in;%s %s/%s/table DEPEND > OBJECT;", preamble, cwd,
                                   directory, tool, cwd, directory));
    const RuleSet *rules = load_request((RuleRequest){.file = file});
    ck_assert_str_eq(format_parents(rules, "out"), "in");
    return rules->rules[0]->command_hash;
}

SCENARIO(command_hash_depends_on_command_but_not_location_or_limits)
{
    const uint64_t command_hash = get_command_hash("one", "", "join");
    ck_assert_uint_eq(get_command_hash("two", "# Moved.\nOption;Limit_Hour;0-8;\n", "join"),
                      command_hash);
    ck_assert_uint_ne(get_command_hash("one", "", "paste"), command_hash);
    ck_assert_uint_ne(get_command_hash("one", "Option;lenient;yes\n", "join"), command_hash);
}

SCENARIO(pattern_hash_is_stable_and_distinguishes_duplicates)
{
    const uint64_t pattern_hash = load_rule("a;b;one")->pattern_hash;
    const RuleSet *rules = load_rules("c;b;one\na;b;./two.sh\na;b;three");
    ck_assert_uint_eq(rules->rules[1]->pattern_hash, pattern_hash);
    ck_assert(rules->rules[0]->pattern_hash != pattern_hash &&
              rules->rules[2]->pattern_hash != pattern_hash);
}

SCENARIO(bom_crlf_and_whitespace_are_ignored)
{
    const uint64_t command_hash =
        load_rule("Define;d;données;\nü/YEAR;$d$/YEAR;cat \\\nDEPEND;\n")->command_hash;
    const RuleSet *rules = load_rules("\xEF\xBB\xBF"
                                      "Define ; d ; données ; \r\n\r\n;;;\r\n"
                                      "  ü/YEAR ;\t$d$/YEAR, ; cat \\ \r\nDEPEND ;;\t");
    ck_assert_str_eq(format_parents(rules, "ü/2024"), "données/2024");
    ck_assert_uint_eq(rules->rules[0]->command_hash, command_hash);
    ck_assert_uint_eq(rules->rules[0]->location.line, 4);
}

SCENARIO(options_apply_to_the_next_rule_only)
{
    const RuleSet *rules =
        load_rules("Option;TIMEOUT;90s;\nOption;max_age;7d; # a week\nOption;after;move:./done/\n"
                   "Option;slurm;--mem=8G -J 'a b'\nOption;Limit_MinTimeToLastExec;500\n"
                   "a;b;true\nc;d;true");
    const RuleOptions *first = &rules->rules[0]->options, *second = &rules->rules[1]->options;
    ck_assert_int_eq(first->timeout, 90);
    ck_assert_int_eq(first->max_age, 7 * 86400);
    ck_assert_int_eq(first->limits.min_interval, 30000);
    ck_assert(first->eager && first->after == AFTER_MOVE);
    ck_assert_str_eq(first->after_argument, "done");
    ck_assert_str_eq(first->slurm[2], "a b");
    ck_assert(second->timeout == 12 * 3600 && second->poll == 600 && !second->eager);
}

static Limits parse_limit(const char *name, const char *value)
{
    return load_rule(format_string("Option;Limit_%s;%s;\na;b;true", name, value))->options.limits;
}

SCENARIO(limits_parse_weekdays_and_hours)
{
    ck_assert_uint_eq(parse_limit("DayOfWeek", "1,3,5").weekdays, 0x15);
    ck_assert_uint_eq(parse_limit("DayOfWeek", "0").weekdays, 0x40);
    ck_assert_uint_eq(parse_limit("DayOfWeek", "6-1").weekdays, 0x61);
    ck_assert_uint_eq(parse_limit("Hour", "18-24, 0-8").hours, 0xFC00FF);
    ck_assert_uint_eq(parse_limit("Hour", "22-6").hours, 0xC0003F);
}

/* The limit, and whether each of the counts 4, 5 and 6 satisfies it. */
static const char *const FILE_COUNTS[][2] = {{">5", "001"}, {">=5", "011"}, {"5", "011"},
                                             {"=5", "010"}, {"<5", "100"},  {"<= 5", "110"}};

SCENARIO_EACH(a_file_limit_compares_the_count_of_matching_names, FILE_COUNTS)
{
    const char *value =
        format_string("^test[0-9]{3}.txt$;\nOption;Limit_FileCount;%s", FILE_COUNTS[row][0]);
    const FileLimit *limit = parse_limit("FilePattern", value).files;
    ck_assert(file_limit_matches_name(limit, "test001.txt") &&
              !file_limit_matches_name(limit, "test01.txt"));
    ck_assert_str_eq(format_string("%d%d%d", file_limit_is_met(limit, 4),
                                   file_limit_is_met(limit, 5), file_limit_is_met(limit, 6)),
                     FILE_COUNTS[row][1]);
    assert_contains(file_limit_get_description(limit), " 5 names that match ^test");
}

/* Whether the first rule takes its dates from the year range. */
static const RuleFlagCase OVERLAPS[] = {
    {"sum/{s}/YEAR;{s}/raw/YEAR[* MINUS2YEAR..0 *];c\ntop/{s}/YEAR;sum/{s}/YEAR;c", false},
    {"all/YEAR;*/YEAR[* MINUS2YEAR..0 *];c", false},
    {"sum/{s}/YEAR;sum/{s}/YEAR[* MINUS1YEAR *];c", true},
    {"sum/{s}/YEAR-01;sum/{s}/YEAR-MONTH[* MINUS1YEAR *];c", true},
    {"t/mean/YEAR;t/*/YEAR[* MINUS1YEAR *];c\nt/york/YEAR;t/mean/YEAR;c", true},
};

SCENARIO_EACH(incidental_wildcard_overlap_is_not_recursion, OVERLAPS)
{
    ck_assert_int_eq(load_rules(OVERLAPS[row].rules)->rules[0]->uses_year_range,
                     OVERLAPS[row].expected);
}
