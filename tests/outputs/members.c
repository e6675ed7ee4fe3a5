/* Parents that are files inside a directory object. */
#include "tests/support/scenario.h"

/* Each line of a source gives the name and the content of one file. */
#define TILE_RULE "tiles/YEAR/;in/YEAR;record_run tiles-YEAR && ./split DEPEND OBJECT;\n"
#define PNG_RULE                                                                                   \
    "png/YEAR/{tile}.png;tiles/YEAR/{tile}.tif;record_run {tile} && cat DEPEND > OBJECT;\n"

static void write_project(const char *rules)
{
    write_script("split", "mkdir $2; while read name content; do echo $content > $2/$name.tif; "
                          "done < $1");
    write_file("in/2020", "a 1\nb 2\n");
    write_file("in/2021", "c 3\n");
    write_rules(rules);
}

static const char *const MODE_OPTIONS[] = {"", "Option;in-place;yes;\n"};

SCENARIO_EACH(opening_a_name_builds_only_what_it_needs, MODE_OPTIONS)
{
    write_project(format_string(TILE_RULE "%s" PNG_RULE, MODE_OPTIONS[row]));
    mount_with_options("--no-read-ahead");
    expect_output("ls mnt/png", "");
    expect_runs("");
    expect_output("cat mnt/png/2020/a.png; ls mnt/png/2020", "1\na.png\nb.png");
    expect_runs("a tiles-2020");
    expect_exit("cat mnt/png/2020/x.png", 1, "No such file");
    expect_exit("cat mnt/png/2021/x.png", 1, "No such file");
    expect_runs("tiles-2021");
    write_file("in/2020", "a 4\nd 5\n");
    expect_exit("cat mnt/png/2020/b.png", 1, "No such file");
    expect_output("cat mnt/png/2020/*; ls mnt/png/2020", "4\n5\na.png\nd.png");
    expect_runs("a d tiles-2020");
    run_checked("[ ! -e .derivefs/salvage ]");
}

SCENARIO(one_build_goes_on_to_the_children_of_changed_files)
{
    write_project(TILE_RULE PNG_RULE);
    run_checked("derivefs build; derivefs build");
    expect_runs("a b c tiles-2020 tiles-2021");
    write_file("in/2020", "a 1\nb 4\nd 5\n");
    write_file("in/2021", "e 6\n");
    run_checked(
        "derivefs build png; derivefs why png/2020/a.png; derivefs report; derivefs status");
    expect_runs("b d e tiles-2020 tiles-2021");
    expect_output("derivefs ls png | cut -f2 | xargs",
                  "png/2020/a.png png/2020/b.png png/2020/d.png png/2021/e.png");
    mount_project();
    expect_output("ls mnt/png/2021; cat mnt/png/*/*", "e.png\n1\n4\n5\n6");
    expect_runs("");
}

static const char *const PARTIAL_BUILDS[] = {
    "derivefs build png/2021", "derivefs build png --from 2021", "derivefs build png/2021/c.png"};

SCENARIO_EACH(a_partial_build_leaves_other_directories_unbuilt, PARTIAL_BUILDS)
{
    write_project(TILE_RULE PNG_RULE);
    run_checked(PARTIAL_BUILDS[row]);
    expect_runs("c tiles-2021");
}

static const struct {
    const char *rule, *expected_before, *expected_after;
} GATHERING_RULES[] = {
    {"all/YEAR;tiles/YEAR/*.tif;", "1 2", "1 4 5"},
    {"all/2020;tiles/YEAR/*.tif;", "1 2 3", "1 4 5 3"},
    {"all/2020;tiles/*/{tile}.tif [* MIN=3 *];", "1 2 3", "1 4 5 3"},
    {"all/2020;tiles/2020/a.tif;", "1", "1"},
    {PNG_RULE "all/YEAR;png/YEAR/*.png;", "1 2", "1 4 5"},
};

SCENARIO_EACH(a_gathering_parent_has_the_current_files, GATHERING_RULES)
{
    write_project(format_string(TILE_RULE "%scat DEPEND > OBJECT;", GATHERING_RULES[row].rule));
    mount_project();
    expect_output("xargs < mnt/all/2020", GATHERING_RULES[row].expected_before);
    write_file("in/2020", "a 1\nd 4\ne 5\n");
    expect_output("xargs < mnt/all/2020", GATHERING_RULES[row].expected_after);
    run_checked("derivefs gc --max-size 1");
    expect_output("xargs < mnt/all/2020", GATHERING_RULES[row].expected_after);
}

SCENARIO(an_outdated_export_is_not_a_parent)
{
    write_project(TILE_RULE PNG_RULE);
    run_checked("derivefs export tiles; echo a 4 > in/2020; derivefs build");
    expect_output("derivefs export png/2020; cat png/2020/*", "4");
}

SCENARIO(a_failing_directory_runs_once_and_fails_the_build)
{
    write_project(TILE_RULE PNG_RULE);
    write_script("split", "exit 3");
    expect_exit("derivefs build png", 1, "status 3");
    expect_runs("tiles-2020 tiles-2021");
}

SCENARIO(children_outlive_the_sources_of_their_directory)
{
    write_project(TILE_RULE PNG_RULE);
    run_checked("derivefs build; rm in/2020; derivefs gc --max-size 1 || true");
    mount_project();
    expect_output("cat mnt/png/2020/*", "1\n2");
    run_checked("derivefs forget --force tiles/2020; derivefs gc --max-size 1 || true");
    expect_output("cat mnt/png/2020/*", "1\n2");
}

SCENARIO(a_lost_file_is_built_again)
{
    write_project(TILE_RULE PNG_RULE);
    run_checked("derivefs build tiles; rm $(grep -rlx 2 .derivefs/blobs)");
    mount_project();
    expect_output("cat mnt/png/2020/b.png", "2");
}

SCENARIO(a_new_directory_outdates_what_gathers_the_children_of_its_files)
{
    write_project(TILE_RULE PNG_RULE "all;png/YEAR/*.png;cat DEPEND > OBJECT;");
    mount_project();
    expect_output("xargs < mnt/all", "1 2 3");
    run_checked("for year in {1990..2019}; do echo d 0 > in/$year; done");
    expect_output("wc -l < mnt/all", "33");
}

SCENARIO(one_build_follows_nested_directories)
{
    write_project(TILE_RULE "parts/YEAR/{tile}/;tiles/YEAR/{tile}.tif;"
                            "mkdir OBJECT && cp DEPEND OBJECT/part$(cat DEPEND);\n"
                            "out/YEAR-{tile}-{part};parts/YEAR/{tile}/{part};cp DEPEND OBJECT;");
    expect_output("derivefs build out; derivefs ls out | xargs",
                  "fresh out/2020-a-part1 fresh out/2020-b-part2 fresh out/2021-c-part3");
}

#define CHAIN_RULES                                                                                \
    TILE_RULE PNG_RULE "jpg/YEAR/{tile};png/YEAR/{tile}.png;cp DEPEND OBJECT;\n"                   \
                       "all;jpg/2020/*;cat DEPEND > OBJECT;"

SCENARIO(the_descendants_of_a_removed_file_are_not_offered)
{
    write_project(CHAIN_RULES);
    run_checked("derivefs export; echo a 4 > in/2020");
    expect_output("derivefs export 2>&1; derivefs build; cat all png/2020/b.png", "4\n2");
    expect_output("derivefs ls jpg/2020", "fresh\tjpg/2020/a");
    mount_project();
    expect_output("echo c 5 >> in/2020; ls mnt/jpg/2020; cat mnt/all", "a\n4\n5");
    expect_exit(": > in/2020; cat mnt/all", 1, "No such file");
}

SCENARIO(an_export_is_adopted_with_its_children)
{
    write_project(CHAIN_RULES);
    run_checked("derivefs export; rm -rf .derivefs");
    take_recorded_runs();
    expect_output("derivefs adopt > /dev/null; derivefs ls | cut -f1 | uniq", "fresh");
    expect_runs("");
}

SCENARIO_EACH(a_file_has_its_sidecars, MODE_OPTIONS)
{
    write_project(format_string(
        TILE_RULE "%sout/{tile};tiles/2020/{tile}.tif;record_run {tile} && ./read DEPEND > OBJECT;",
        MODE_OPTIONS[row]));
    write_script("split", "mkdir $2; cp $1 $2/a.tif.aux.xml; echo 1 | tee $2/a.tif > $2/ab.tif");
    write_script("read", "cat $1 $1.aux.xml 2> /dev/null || true");
    run_checked("echo east > in/2020; derivefs build out; echo west > in/2020");
    take_recorded_runs();
    expect_output("derivefs export out; cat out/a", "1\nwest");
    expect_runs("a tiles-2020");
}

SCENARIO(an_eager_rule_builds_new_directories)
{
    write_project(TILE_RULE "Option;eager;yes;\n" PNG_RULE);
    mount_project();
    write_file("in/2022", "d 4\n");
    run_checked("timeout 30 sh -c 'until derivefs ls png | grep -c ^fresh | grep -qx 4; do sleep "
                "0.05; done'");
}
