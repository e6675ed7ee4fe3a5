/* Each error and warning states its cause and its source location. */
#include "tests/rules/rule_fixture.h"

static void assert_located_error(const char *file, const char *cause)
{
    const char *errors = get_load_errors(file);
    assert_contains(errors, cause);
    const char *error_regex =
        format_string("^(%s:\\d+:\\d+: .+\\n    .*\\n\\s+\\^(\\n|$))+$", file);
    ck_assert_msg(g_regex_match_simple(error_regex, errors, G_REGEX_RAW, 0),
                  "no source location in:\n%s", errors);
}

static const char *const DEPENDENCY_FILE_ERRORS[][2] = {
    {"out;in;\n  cat DEPEND > OBJECT;",
     ":1:1: a rule is objects;parents;command; and this has no command; to go on"},
    {"out;in;cat DEPEND |\n  sort > OBJECT;",
     "if this continues the line above, end that one with \\"},
    {"out <- in\n  cat", "a Drakefile must be named"},
    {"# Nothing.", "the file holds no rules"},
    {";in;true", "no object"},
    {"Define;data;x\nout;$dta$/a;true", ":2:5: \"$dta$\" is not defined above; did you mean data?"},
    {"out;%kind%;true\nDefine;kind;a", "\"%kind%\" is not defined above"},
    {"Define;data;x\nout;$data/a;true", "\"$data\" is not closed"},
    {"Define;k;a,b\nout;%k%;cat %k%", ":2:13: \"%k%\" has no one value"},
    {"Define;k;\n%k%;in;true", "has no items"},
    {"Define;a b;c", "expected Define;name;value;"},
    {"Define;startYear;83\na;b;c", ":1:8: \"startYear\" must be a year of four digits"},
    {"Define;startYear;2001\nDefine;endYear;2000\na;b;c", "after endYear"},
    {"Option;timout;1m\na;b;c", ":1:8: \"timout\" is not an option; did you mean timeout?"},
    {"Option;timeout;10\na;b;c", ":1:16: \"10\" is no value for timeout, which takes a duration"},
    {"Option;Limit_Hour;8-8\na;b;c", "the end excluded"},
    {"Option;Limit_FilePattern;a\na;b;c", "need a Limit_FileCount"},
    {"Option;claim;../x\na;b;c", "hide, or a suffix"},
    {"a;b;c\nOption;keep;yes", ":2:8: an option goes above its rule"},
    {"é/YEAR;b;cat MONTH", ":1:14: \"MONTH\" has no one value"},
    {"a;in/{s};echo {s}", "\"{s}\" has no one value"},
    {"a;b;cat DEPEND2", "the rule lists 1 parent,"},
    {"a;b;cat > $OBJECT", "write OBJECT alone"},
    {"a*;b;c", "cannot be in an object"},
    {"a;b/**;c", "\"**\" is not supported"},
    {"a;in\\raw;c", "directories are separated by /"},
    {"a;\"my file\";c", "take no quotes"},
    {"a;b,^c;d", "^ goes once"},
    {"aYEAR,b;c;d", "must have the same time variables"},
    {"aYEAR[*YEAR=2001*],bYEAR[*YEAR=2002*];c;d", "holds for all the objects"},
    {"top-{n};b;c", "as in {n:[0-9]+}"},
    {"{n:[0-9};b;c", "is not a regular expression"},
    {"{n;b;c", "never closed"},
    {"aYEAR;bYEAR[* YEAR=2011-2009 *];c", ":1:15: \"YEAR=2011-2009\" descends"},
    {"aYEAR;bYEAR[* MONTH=13 *];c", "from 1 to 12"},
    {"aYEAR;bYEAR[* MONTH=02,05 *];c", "a list is written MONTH=02/05/08"},
    {"aYEAR[* MONTH=02 *];b;c", "which the name does not have"},
    {"aYEAR[* MINUS1DAY *];b;c", "for parents only"},
    {"aYEAR;bYEAR[* MINUS1DECADE *];c", "needs one of the units"},
    {"aYEAR;bYEAR[* 0..MINUS1DAY *];c", "descends"},
    {"aYEAR;bYEAR[* MINUS1YEAR..MINUS1DAY *];c", "the same unit"},
    {"aYEAR;bYEAR[* SINCE=02-29 *];c", "that every year has"},
    {"aYEAR;bYEAR[* STEP=6HOUR *];c", "finer than"},
    {"aYEAR;bYEAR[* LATST *];c", "did you mean LATEST?"},
    {"aYEAR;bYEAR[* LATEST *];c", "there is no *"},
    {"aYEAR;bYEAR[* MIN=2;c", "never closed by *]"},
    {"aYEAR;b[* MINUS1DAY *];c", "no time variable to shift"},
    {"a;bYEAR[* MINUS1DAY *];c", "it has none"},
    {"http://host/a;b;c", "only a parent"},
    {"a;gs://bucket/b;c", "\"gs://\" is not supported"},
};

SCENARIO_EACH(dependency_file_error_has_cause_and_location, DEPENDENCY_FILE_ERRORS)
{
    write_rules(DEPENDENCY_FILE_ERRORS[row][0]);
    assert_located_error("dependencies.dat", DEPENDENCY_FILE_ERRORS[row][1]);
}

static const char *const DRAKEFILE_ERRORS[][2] = {
    {"NUM=5\na-$[NUN] <- b\n c",
     ":2:3: \"$[NUN]\" is not defined above, or in the environment; did you mean NUM?"},
    {"a <- b\n c\n echo $[LATER]\nLATER=1", ":3:7: \"$[LATER]\" is not defined"},
    {"a <- b\n cat $[INPUT1]", "stands for nothing"},
    {"a <- $DIR/b\n c", "is written $[DIR]"},
    {"a <- b\ncat b > a", "a step's commands are indented"},
    {"a <- b", "has no commands"},
    {"a <- b c\n d", "separated by commas"},
    {"a b <- c\n d", "expected a comma or <-"},
    {"X=a b", "needs quotes"},
    {"X=\"a", "not closed on its line"},
    {"X=1\n  Y=2", "starts in column 0"},
    {"# Why.", "starts with ;"},
    {"X=$(exit 3)", "exited with status 3"},
    {"a <- b [timeout:1m\n c", "never closed by ]"},
    {"a <- b [-timechek]\n c", "did you mean timecheck?"},
    {"a <- b [+eagre]\n c", ":1:10: \"eagre\" is not an option; did you mean eager?"},
    {"a <- b [method:m]", "not a method defined above"},
    {"m()\n c\na <- b [method:m]\n d", "both a method and a body"},
    {"a <- %tag\n c", "among no step's outputs"},
    {"%include nowhere.d", ":1:10: cannot read nowhere.d: No such file"},
    {"a#test <- b\n c", "branches are not supported"},
    {"$(mkdir d)\nd <- b\n c", "it needs a trailing slash"},
};

SCENARIO_EACH(drakefile_error_has_cause_and_location, DRAKEFILE_ERRORS)
{
    write_drakefile(DRAKEFILE_ERRORS[row][0]);
    assert_located_error("Drakefile", DRAKEFILE_ERRORS[row][1]);
}

SCENARIO(each_error_is_reported_once_with_its_line)
{
    write_file("p/rules.dat", "Define;k;a,b,c;\n%k%;in;\\\n\tcat MDAY;\nfine;in;true;\n");
    write_file("p/problem_files.dat", "$x$;\n");
    ck_assert_str_eq(
        get_load_errors("p/rules.dat"),
        "p/rules.dat:3:6: \"MDAY\" has no one value, since the object's name does not fix it; "
        "for the plain word, put \\ before it\n"
        "    \tcat MDAY;\n"
        "    \t    ^\n"
        "p/problem_files.dat:1:1: \"$x$\" is not defined above\n"
        "    $x$;\n"
        "    ^");
}

SCENARIO(missing_or_wrongly_encoded_file_is_reported)
{
    ck_assert_str_eq(get_load_errors("none.dat"),
                     "cannot read none.dat: No such file or directory");
    run_checked("echo 'a;b;c' | iconv -t UTF-16 > wide.dat");
    assert_contains(get_load_errors("wide.dat"), "save it as UTF-8");
    write_file("old.dat", "# Old.\ra;b;c\r");
    assert_contains(get_load_errors("old.dat"), "CR alone");
}

SCENARIO(unreadable_problems_file_is_an_error)
{
    write_rules("a;b;c");
    run_checked("mkdir problem_files.dat");
    assert_contains(get_load_errors("dependencies.dat"), "cannot read problem_files.dat");
}

static const char *const RULES_WITH_PASSWORDS[] = {
    "a;ftp://me:hunter2@host/b;c",
    "a;ftp://me:hun/ter2@host/b;c",
    "a;ftp://me:hunter2@host/b[* SINCE *]",
    "Define;at;sftp://me:hunter2@host\naMDAY;$at$/b,$at$/$none$;c",
    "ftp://me:hunter2@host/b;a;c",
    "a;ftp://me:hun,ter2@host/b;c",
};

SCENARIO_EACH(password_is_rejected_and_redacted, RULES_WITH_PASSWORDS)
{
    write_rules(RULES_WITH_PASSWORDS[row]);
    const char *errors = get_load_errors("dependencies.dat");
    ck_assert_msg(!strstr(errors, "hun") && !strstr(errors, "ter2"), "%s", errors);
}

static const char *const WARNINGS[][2] = {
    {"YEAR{DOY};h/YEAR{DOY}{HOUR}{MINUTE};c",
     ":1:11: warning: \"h/YEAR{DOY}{HOUR}{MINUTE}\" has no STEP"},
    {"a/YEAR-MOTNH;b;c",
     ":1:8: warning: \"MOTNH\" is plain text; did you mean the time variable MONTH?"},
    {"a;bYEARMONTHDAY;c", "did you mean the time variable MDAY?"},
    {"a;bYYYYMM;c", "did you mean the time variable YEAR?"},
    {"a;bYEAR-DOY;c", "write {DOY}"},
    {"a{year};b{year};c", "write {YEAR}"},
    {"a;b;cat DEPENDS > OBJECT", "did you mean DEPEND?"},
    {"a;b;sort DEPEND > t;\n  uniq t > OBJECT; rm t; sync",
     ":2:12: warning: \"OBJECT\" is part of a"},
    {"Defne;a;b;", "did you mean Define?"},
    {"a;b;./plain.sh", ":1:5: warning: \"./plain.sh\" is not executable"},
};

SCENARIO_EACH(likely_typo_produces_warning, WARNINGS)
{
    write_file("plain.sh", "true");
    assert_contains(format_warnings(load_rules(WARNINGS[row][0])), WARNINGS[row][1]);
}

SCENARIO(valid_rules_produce_no_warning)
{
    write_file("plain.sh", "true");
    ck_assert_str_eq(
        format_warnings(load_rules(
            "MONTHLY/\\YEAR/NORTH_{day}YEAR{DOY}{HOUR};MOD13Q1.{day}YEAR{DOY}{HOUR}.HDF5;"
            "sh plain.sh $DEPENDS DEPEND1 > OBJECT\n"
            "YEAR{DOY};YEAR{DOY}{HOUR}[* STEP=1HOUR *],YEAR{DOY}{HOUR}[* HOUR=06 *];c")),
        "");
}
