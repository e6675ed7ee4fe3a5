/* Commands that write to their own sources, and staged rules whose jobs must run in place. */
#include "tests/support/scenario.h"

static const char *const EDITS[] = {
    "printf + >> DEPEND",   "sed -i s/$/+/ DEPEND",       "printf 1+ > DEPEND",
    "printf 1+ 1<> DEPEND", "printf + >> DEPEND; exit 1", "printf + >> alias",
};

static void set_up_edit(const char *edit)
{
    write_file("in/a", "1");
    run_checked("ln -s in/a alias");
    write_rules(format_string("out/a;in/a;record_run a; %s; cat DEPEND > OBJECT;", edit));
}

SCENARIO_EACH(build_runs_a_command_that_edits_its_source_once, EDITS)
{
    set_up_edit(EDITS[row]);
    expect_exit("derivefs build", 1, "modifies its own source in/a");
    expect_runs("a");
    expect_output("cat in/a", "1+");
    expect_output("derivefs ls | cut -f 1", "failed");
}

SCENARIO(readers_get_the_failure_until_the_edited_source_changes)
{
    set_up_edit(EDITS[0]);
    mount_project();
    expect_exit("cat mnt/out/a", 1, "Input/output error");
    expect_exit("cat mnt/out/a", 1, "Input/output error");
    expect_runs("a");
    write_file("in/a", "2");
    expect_exit("cat mnt/out/a", 1, "Input/output error");
    expect_output("cat in/a", "2+");
}

SCENARIO(an_edit_to_a_file_in_a_directory_parent_runs_once)
{
    write_file("in/a", "1");
    write_rules("out;in;record_run a; printf + >> DEPEND/a; cat DEPEND/a > OBJECT;");
    expect_exit("derivefs build", 1, "modifies its own source in/a");
    expect_runs("a");
}

static const char *const IDENTITY_EDITS[] = {"touch DEPEND", "sed -i s/x/y/ DEPEND"};

SCENARIO_EACH(an_edit_that_keeps_the_content_succeeds, IDENTITY_EDITS)
{
    set_up_edit(IDENTITY_EDITS[row]);
    expect_output("derivefs export >&2; cat out/a", "1");
    expect_runs("a");
}

static const char PLAIN_WORD_RULE[] = "all;in;echo all > OBJECT; grep 1 DEPEND >> OBJECT;";

SCENARIO(a_plain_word_leaves_a_file_at_the_real_path_alone)
{
    write_file("in", "1");
    write_file("all", "mine");
    write_rules(PLAIN_WORD_RULE);
    expect_output("derivefs export --into copy >&2; cat copy/all all", "all\n1\nmine");
    expect_output("find . -path '*/salvage/*' | wc -l", "0");
}

SCENARIO(a_failure_with_a_plain_word_keeps_the_exported_file)
{
    write_file("in", "1");
    write_rules(PLAIN_WORD_RULE);
    run_checked("derivefs export; echo 2 > in");
    expect_exit("derivefs build", 1, "status 1");
    expect_output("cat all", "all\n1");
    expect_output("echo 11 > in; derivefs export >&2; cat all", "all\n11");
    expect_output("find . -path '*/salvage/*' | wc -l", "0");
}
