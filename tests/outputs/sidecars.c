/* The files that a command writes beside its object. */
#include "tests/support/scenario.h"

/* The source's first line goes to the object, and its second to the sidecar. */
#define CONVERT_RULE "out/{name}.shp;in/{name};record_run convert && ./convert DEPEND OBJECT;\n"
#define FIND_ATTRIBUTES "$(grep -rlx attributes .derivefs/blobs)"

static void write_project(const char *rules)
{
    write_script("convert", "head -n 1 $1 > $2; tail -n 1 $1 > ${2%.shp}.dbf");
    write_file("in/a", "shapes\nattributes\n");
    write_rules(rules);
}

SCENARIO(a_shapefile_is_readable_in_the_mount_by_children_and_when_exported)
{
    write_file("in/a.json", "{\"type\":\"Feature\",\"properties\":{\"town\":\"Lima\"},"
                            "\"geometry\":{\"type\":\"Point\",\"coordinates\":[1,2]}}");
    mount_rules("shp/{name}.shp;in/{name}.json;ogr2ogr OBJECT DEPEND;\n"
                "csv/{name}.csv;shp/{name}.shp;ogr2ogr OBJECT DEPEND;");
    expect_output("ls mnt/shp", "a.shp");
    expect_message("ogrinfo -ro -al mnt/shp/a.shp", "town (String) = Lima");
    expect_output("echo $(ls mnt/shp)", "a.dbf a.prj a.shp a.shx");
    expect_message("cat mnt/csv/a.csv", "Lima");
    run_checked("derivefs export --into copy; diff -r mnt/shp copy/shp");
}

static const char *const MODE_OPTIONS[] = {"", "Option;in-place;yes;\n"};

SCENARIO_EACH(a_sidecar_follows_its_object, MODE_OPTIONS)
{
    write_project(format_string("%s" CONVERT_RULE, MODE_OPTIONS[row]));
    mount_project();
    expect_output("cat mnt/out/a.shp mnt/out/a.dbf", "shapes\nattributes");
    expect_runs("convert");
    write_file("in/a", "shapes\nchanged\n");
    expect_output("cat mnt/out/a.dbf mnt/out/a.shp", "changed\nshapes");
    expect_runs("convert");
    write_script("convert", "cp $1 $2");
    expect_exit("cat mnt/out/a.dbf", 1, "No such file");
    expect_output("ls mnt/out", "a.shp");
}

static const char *const CHILD_RULES[] = {
    "child;out/a.shp;record_run child && ./read DEPEND > OBJECT;",
    "Option;in-place;yes;\nchild;out/a.shp;record_run child && ./read DEPEND > OBJECT;",
    "child;;record_run child && cat mnt/out/a.dbf > OBJECT;",
};

SCENARIO_EACH(a_sidecar_is_an_input_of_the_children, CHILD_RULES)
{
    write_project(format_string(CONVERT_RULE "%s", CHILD_RULES[row]));
    write_script("read", "cat ${1%.shp}.dbf");
    mount_project();
    expect_output("cat mnt/out/a.shp mnt/child mnt/child", "shapes\nattributes\nattributes");
    expect_runs("child convert");
    write_file("in/a", "shapes\nchanged\n");
    expect_output("cat mnt/child", "changed");
    expect_runs("child convert");
    run_checked("[ ! -e .derivefs/salvage ]");
}

SCENARIO(a_job_that_moves_to_its_real_paths_leaves_no_sidecar_there)
{
    write_project("out/a.sum;in/a;echo OBJECT | tee OBJECT.name > OBJECT;");
    mount_project();
    expect_output("cat mnt/out/a.sum mnt/out/a.sum.name; [ ! -e out ]", "out/a.sum\nout/a.sum");
}

SCENARIO(other_files_are_stored_and_named_by_why)
{
    write_project(CONVERT_RULE);
    write_script("convert", "cp $1 $2; cd $(dirname $2); mkdir logs; echo done > logs/run;"
                            "ln -s nowhere a.link; mkfifo a.pipe");
    mount_project();
    run_checked("cat mnt/out/a.shp");
    expect_output("ls mnt/out", "a.shp");
    expect_output("cat $(derivefs why out/a.shp | sed -n 's|.*wrote out/logs/run.* as ||p')",
                  "done");
    expect_message("derivefs why out/a.shp", "also wrote out/a.link");
}

SCENARIO(a_consumed_source_leaves_its_sidecar_as_an_only_copy)
{
    write_project("Option;after;delete;\n" CONVERT_RULE);
    run_checked("derivefs build; [ ! -e in/a ]; rm -rf out; derivefs gc --max-size 1");
    expect_exit("derivefs forget out/a.shp", ANY_FAILURE, "only copy");
    expect_output("derivefs export --into copy; cat copy/out/a.dbf", "attributes");
    run_checked("rm .derivefs/index.db*; derivefs status || true");
    expect_output("cat .derivefs/salvage/*/out/a.dbf", "attributes");
}

SCENARIO(a_moved_source_is_kept_as_a_sidecar)
{
    write_project("out/a;in/a;mv DEPEND OBJECT.orig && head -n 1 OBJECT.orig > OBJECT;");
    run_checked("derivefs build; derivefs gc --max-size 1; [ ! -e .derivefs/salvage ]");
    mount_project();
    expect_output("cat mnt/out/a.orig; cmp out/a.orig mnt/out/a.orig", "shapes\nattributes");
}

SCENARIO_EACH(eviction_takes_a_result_whole, MODE_OPTIONS)
{
    write_project(format_string("%s" CONVERT_RULE, MODE_OPTIONS[row]));
    run_checked("derivefs build; derivefs gc --max-size 1");
    expect_output("find .derivefs/blobs -type f", "");
    mount_project();
    expect_output("cat mnt/out/a.dbf; [ ! -e .derivefs/salvage ]", "attributes");
    expect_runs("convert convert");
}

SCENARIO(a_shared_blob_stays_while_a_manifest_lists_it)
{
    write_project(CONVERT_RULE "last;in/a;tail -n 1 DEPEND > OBJECT;");
    write_file("in/b", "lines\nattributes\n");
    run_checked("derivefs build; derivefs forget last out/b.shp; derivefs gc; derivefs verify");
    expect_output("derivefs export --into copy out/a.shp; cat copy/out/a.dbf", "attributes");
    expect_runs("convert convert");
    expect_output("derivefs forget out/a.shp > /dev/null 2>&1; find .derivefs/blobs -type f", "");
}

SCENARIO(one_pass_evicts_a_blob_that_a_manifest_and_a_version_share)
{
    write_project(CONVERT_RULE "last;in/a;tail -n 1 DEPEND > OBJECT;");
    expect_message("derivefs build; derivefs gc --max-size 1 2>&1 | head -n 1", "holds 0 bytes");
}

SCENARIO(verify_names_the_object_of_a_damaged_sidecar)
{
    write_project(CONVERT_RULE);
    run_checked("derivefs build; blob=" FIND_ATTRIBUTES "; chmod u+w $blob; echo bad >> $blob");
    expect_exit("derivefs verify", ANY_FAILURE, "out/a.shp: the stored version is damaged");
    expect_output("derivefs export; cat out/a.dbf; derivefs verify > /dev/null", "attributes");
    expect_runs("convert convert");
}

static const char *const READ_COMMANDS[] = {"cat mnt/out/a.dbf", "cat mnt/child",
                                            "derivefs export out/a.shp; cat out/a.dbf"};

SCENARIO_EACH(a_missing_sidecar_is_built_again, READ_COMMANDS)
{
    write_project(CONVERT_RULE "child;out/a.shp;./read DEPEND > OBJECT;");
    write_script("read", "cat ${1%.shp}.dbf");
    run_checked("derivefs build out/a.shp; rm -f " FIND_ATTRIBUTES);
    mount_project();
    expect_output(READ_COMMANDS[row], "attributes");
    expect_runs("convert convert");
}

SCENARIO(export_updates_its_own_sidecar_but_not_an_edited_one)
{
    write_project(CONVERT_RULE);
    run_checked("derivefs export");
    write_file("in/a", "shapes\nchanged\n");
    expect_output("derivefs export; cat out/a.dbf", "changed");
    write_file("out/a.dbf", "by hand");
    expect_exit("derivefs export", ANY_FAILURE, "out/a.dbf has been changed");
}

static const char *const CRASH_POINTS[] = {"blob-named:1", "blob-named:2", "blob-named:3",
                                           "job-ended:1", "job-clear:1"};

SCENARIO_EACH(a_crash_publishes_all_files_or_none, CRASH_POINTS)
{
    write_project("Option;after;delete;\n" CONVERT_RULE);
    expect_exit(format_string("DERIVEFS_CRASH_AT=%s derivefs build", CRASH_POINTS[row]),
                ANY_FAILURE, "");
    run_checked("derivefs build; derivefs gc --max-size 1; derivefs verify; [ ! -e in/a ]");
    expect_output("derivefs export --into copy; cat copy/out/a.*", "attributes\nshapes");
}

static const char *const BEFORE_ADOPTION[] = {"true", "rm in/a"};

SCENARIO_EACH(adopt_takes_the_sidecars_of_a_format, BEFORE_ADOPTION)
{
    write_project(CONVERT_RULE);
    run_checked("mkdir out; ./convert in/a out/a.shp; echo notes > out/a.txt");
    run_checked(BEFORE_ADOPTION[row]);
    run_checked("derivefs adopt; derivefs export; derivefs adopt; rm -r out; derivefs verify");
    mount_project();
    expect_output("ls mnt/out; cat mnt/out/*", "a.dbf\na.shp\nattributes\nshapes");
    expect_runs("");
}

SCENARIO(adopt_refuses_an_object_whose_sidecar_is_unreadable)
{
    write_project(CONVERT_RULE);
    run_checked("mkdir out; ./convert in/a out/a.shp; echo index > out/a.shx; chmod 0 out/a.shx");
    expect_exit("derivefs adopt", 1, "cannot read its sidecar out/a.shx");
    expect_output("derivefs ls; find .derivefs/blobs -type f", "unbuilt\tout/a.shp");
}
