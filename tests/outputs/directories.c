/* Objects that are directories. */
#include "tests/support/scenario.h"

#define TREE_RULE "out/{name}/;in/{name};record_run tree && ./make DEPEND OBJECT;\n"
#define LIST_TREE "find . -printf '%%p %%y %%m %%l\\n' | sort | xargs"

static constexpr char EXPECTED_TREE[] = ". d 755 ./constant f 644 ./empty d 700 ./link l 777 "
                                        "sub/rain ./sub d 755 ./sub/rain f 750";

/* The name of one file is the content of the source. */
static void write_project(const char *rules)
{
    write_script("make", "umask 22; mkdir $2 $2/sub; mkdir -m 700 $2/empty; name=$(cat $1)\n"
                         "echo constant > $2/constant; install -m 750 $1 $2/sub/$name\n"
                         "ln -s sub/$name $2/link");
    write_file("in/a", "rain\n");
    write_rules(rules);
}

static void expect_tree(const char *path)
{
    expect_output(format_string("ls %s > /dev/null; cd %s; " LIST_TREE, path, path), EXPECTED_TREE);
}

static void expect_no_salvage(void)
{
    run_checked("[ ! -e .derivefs/salvage ]");
}

SCENARIO(xarray_writes_and_reads_a_zarr_store)
{
    run_checked("mkdir daily; for day in 1 2; do cdo -s -f nc -setname,rain "
                "-settaxis,2021-01-0$day,00:00:00 -const,$day,r4x2 daily/2021-01-0$day.nc; done");
    write_file("to_zarr.py", "import sys, xarray\n"
                             "xarray.concat(map(xarray.open_dataset, sys.argv[1:-1]), 'time')"
                             ".to_zarr(sys.argv[-1])\n");
    write_file("total.py", "import sys, xarray\n"
                           "print(int(xarray.open_zarr(sys.argv[1]).rain.sum()))\n");
    mount_rules(
        "zarr/YEAR.zarr/;^daily/YEAR-MONTH-MDAY.nc;/usr/bin/python3 to_zarr.py DEPEND OBJECT;\n"
        "total/YEAR;zarr/YEAR.zarr/;/usr/bin/python3 total.py DEPEND > OBJECT;");
    expect_output("/usr/bin/python3 total.py mnt/zarr/2021.zarr; cat mnt/total/2021", "24\n24");
}

SCENARIO(tar_and_gdal2tiles_write_directories)
{
    run_checked(
        "mkdir -p src/locked; echo 1 > src/locked/a; ln src/locked/a src/b; mkfifo src/pipe;"
        "chmod 555 src/locked; tar -cf a.tar -C src .; chmod 755 src/locked; rm src/pipe;"
        "gdal_create -q -outsize 8 8 -burn 9 -a_srs EPSG:4326 -a_ullr 1 2 2 1 map.tif");
    mount_rules("unpacked/;a.tar;mkdir OBJECT && tar -xf DEPEND -C OBJECT;\n"
                "tiles/;map.tif;/usr/bin/python3 /usr/bin/gdal2tiles.py -q -z 0-1 DEPEND OBJECT;");
    expect_output("diff -r src mnt/unpacked; stat -c %a mnt/unpacked/locked", "555");
    expect_message("gdalinfo mnt/tiles/1/1/1.png", "Size is 256, 256");
    expect_exit("grep -r .derivefs mnt/tiles", 1, "");
}

static const char *const TREE_RULES[] = {
    TREE_RULE,
    ("Option;in-place;yes;\n" TREE_RULE),
    "out/{name}/;in/{name};record_run tree && ./make DEPEND out/{name} && ls out/{name}/sub;",
};

SCENARIO_EACH(a_directory_follows_its_source, TREE_RULES)
{
    write_project(TREE_RULES[row]);
    mount_project();
    expect_output("ls -F mnt/out", "a/");
    expect_runs("");
    expect_output("cat mnt/out/a/link", "rain");
    expect_tree("mnt/out/a");
    expect_runs("tree");
    write_file("in/a", "snow\n");
    expect_exit("cat mnt/out/a/sub/rain", 1, "No such file");
    expect_output("ls mnt/out/a/sub; cat mnt/out/a/link", "snow\nsnow");
    expect_runs("tree");
    expect_output("grep -rlx constant .derivefs/blobs | wc -l", "1");
    expect_no_salvage();
}

SCENARIO(a_drakefile_step_writes_a_directory)
{
    write_script("make", "mkdir $2; cp $1 $2/copy");
    write_file("in", "rain\n");
    write_drakefile("out/ <- in\n\t./make $INPUT $OUTPUT\n"
                    "child <- out/\n\tcat $INPUT/copy > $OUTPUT\n");
    expect_output("derivefs export; derivefs export; cat out/copy child", "rain\nrain");
}

static const char *const RECURSIVE_LISTERS[] = {"ls -R mnt/out", "find mnt/out", "du mnt/out"};

SCENARIO_EACH(a_recursive_lister_does_not_build, RECURSIVE_LISTERS)
{
    write_project(TREE_RULE);
    mount_project();
    expect_exit(RECURSIVE_LISTERS[row], ANY_FAILURE, "temporarily unavailable");
    expect_runs("");
    expect_output("ls mnt/out/a | xargs", "constant empty link sub");
    expect_message(RECURSIVE_LISTERS[row], "mnt/out/a/sub");
}

SCENARIO(an_open_directory_keeps_its_version)
{
    write_project(TREE_RULE);
    mount_project();
    expect_output("top=$PWD; exec 3< mnt/out/a; cd mnt/out/a; echo snow > $top/in/a;"
                  "cat $top/mnt/out/a/link; (cd $top; derivefs gc --max-size 1 > /dev/null 2>&1);"
                  "cat link; ls sub",
                  "snow\nrain\nrain");
}

static const char *const CHILD_RULES[] = {
    "child;out/a/;record_run child && cat DEPEND/link > OBJECT;",
    "child;in/a,out/a;record_run child && cat DEPEND2/link > OBJECT; rm -r DEPEND2/sub;",
    "child;out/a/;record_run child && cat out/a/link > child;",
    "child;;record_run child && cat mnt/out/a/link > OBJECT;",
};

SCENARIO_EACH(a_directory_is_a_parent, CHILD_RULES)
{
    write_project(format_string(TREE_RULE "%s", CHILD_RULES[row]));
    mount_project();
    expect_output("cat mnt/child; rm -rf out; cat mnt/child mnt/out/a/link", "rain\nrain\nrain");
    expect_runs("child tree");
    write_file("in/a", "snow\n");
    expect_output("cat mnt/child", "snow");
    write_file("in/a", "hail\n");
    expect_output("cat mnt/child", "hail");
    expect_runs("child child tree tree");
    expect_no_salvage();
}

SCENARIO(export_replaces_only_its_own_directory)
{
    write_project(TREE_RULE);
    run_checked("echo snow > in/a; derivefs export; echo rain > in/a; derivefs export");
    expect_tree("out/a");
    run_checked("derivefs gc --max-size 1; derivefs export");
    expect_runs("tree tree");
    expect_output("ls -A out", "a");
    run_checked("echo notes > out/a/notes; echo hail > in/a");
    expect_exit("derivefs export", 1, "has been changed since it was exported");
    expect_output("cat out/a/notes out/a/link", "notes\nrain");
}

SCENARIO(a_directory_is_adopted)
{
    write_project(TREE_RULE);
    run_checked("mkdir out; ./make in/a out/a; derivefs adopt; derivefs export; rm -r out");
    mount_project();
    expect_tree("mnt/out/a");
    expect_runs("");
}

SCENARIO(an_in_place_run_salvages_a_directory_of_the_user)
{
    write_project("Option;in-place;yes;\n" TREE_RULE);
    write_file("out/a/notes", "by hand");
    run_checked("derivefs build");
    expect_tree("out/a");
    expect_output("cat .derivefs/salvage/*/out/a/notes", "by hand");
}

static const char *const LOSSES[] = {
    "derivefs gc --max-size 1",
    "rm $(grep -rlx constant .derivefs/blobs)",
    "rm $(grep -rl '^derivefs manifest' .derivefs/blobs); derivefs verify || true",
};

SCENARIO_EACH(a_lost_directory_is_built_again, LOSSES)
{
    write_project(TREE_RULE "child;out/a;cat DEPEND/constant > OBJECT;");
    mount_project();
    expect_tree("mnt/out/a");
    run_checked(LOSSES[row]);
    expect_output("cat mnt/out/a/constant", "constant");
    run_checked(LOSSES[row]);
    expect_output("cat mnt/child", "constant");
    expect_runs("tree tree tree");
}

static const char *const CONSUMING_RULES[] = {
    "Option;after;delete;\n" TREE_RULE,
    "out/{name}/;in/{name};./make DEPEND OBJECT && rm DEPEND;",
};

SCENARIO_EACH(a_directory_outlives_its_source, CONSUMING_RULES)
{
    write_project(CONSUMING_RULES[row]);
    run_checked("derivefs build; [ ! -e in/a ]; rm -rf out; derivefs gc --max-size 1 || true");
    expect_output("derivefs ls", "kept\tout/a");
    expect_exit("derivefs forget out/a/", ANY_FAILURE, "only copy");
    mount_project();
    expect_tree("mnt/out/a");
}

static const char *const CRASH_POINTS[] = {"command-ended:1", "blob-named:2", "blob-named:4",
                                           "job-ended:1", "job-clear:1"};

SCENARIO_EACH(a_crash_publishes_all_or_nothing, CRASH_POINTS)
{
    write_project(TREE_RULE);
    expect_exit(format_string("DERIVEFS_CRASH_AT=%s derivefs build", CRASH_POINTS[row]),
                ANY_FAILURE, "");
    mount_project();
    expect_tree("mnt/out/a");
    run_checked("derivefs verify");
}

SCENARIO(a_link_that_leaves_the_directory_is_stored_as_its_file)
{
    write_file("in", "rain\n");
    mount_rules("first;in;cp DEPEND OBJECT;\n"
                "out/;first;mkdir OBJECT && echo 1 > OBJECT/a && ln -sr DEPEND OBJECT/parent && "
                "ln -s $(realpath OBJECT/a) OBJECT/own;");
    expect_output("cat mnt/out/{parent,own}; find mnt/out -type l", "rain\n1");
}

static const struct {
    const char *rules, *expected_message;
} INVALID_RULES[] = {
    {"out;in;mkdir OBJECT;", "give the object a trailing slash"},
    {"out/;in;cp DEPEND OBJECT;", "left out/ as a file, not a directory"},
    {"out/;in;mkdir OBJECT && ln -s /usr OBJECT/link;", "the link link leaves the directory"},
    {"out/;in;mkdir OBJECT;\nout/b;in;cp DEPEND OBJECT;", "inside the directory object"},
};

SCENARIO_EACH(a_mistake_is_named, INVALID_RULES)
{
    write_file("in", "rain\n");
    write_rules(INVALID_RULES[row].rules);
    expect_exit("derivefs build", ANY_FAILURE, INVALID_RULES[row].expected_message);
}
