/* Which versions gc, automatic eviction and forget remove, and which they retain. */
#include "tests/mount/mount_fixture.h"

#define MONTH_RULE "month/YEAR-MONTH;^days/YEAR-MONTH-MDAY;cat DEPEND > OBJECT;\n"
#define FULL_GC "derivefs gc --max-size 1 > /dev/null"

/* Asserts that `lines` is the sorted, space-separated lines of all blobs. */
static void expect_stored(const char *lines)
{
    expect_output("find .derivefs/blobs -type f -exec awk 1 {} + | LC_ALL=C sort | xargs", lines);
}

static void execute_index_sql(const char *sql)
{
    run_checked(format_string(
        "python3 -c 'import sqlite3, sys\n"
        "with sqlite3.connect(\".derivefs/index.db\") as db: db.execute(sys.argv[1])' \"%s\"",
        sql));
}

static void backdate_superseded_versions(int days)
{
    execute_index_sql(
        format_string("UPDATE version SET superseded = superseded - %d * 86400000000", days));
}

/* Writes ten distinct sources of 1,000 bytes. */
static void write_ten_sources(void)
{
    run_checked("mkdir -p in; for n in {0..9}; do printf '%999s\\n' $n > in/$n; done");
}

SCENARIO(superseded_version_is_removed_after_seven_days)
{
    build_sample(COPY_RULE);
    run_checked("printf two > in/a; derivefs build");
    backdate_superseded_versions(6);
    expect_message("derivefs gc", "dropped 0 superseded versions");
    expect_stored("one two");
    backdate_superseded_versions(2);
    expect_message("derivefs gc", "dropped 1 superseded version ");
    expect_stored("two");
    expect_state("out/a", "fresh");
}

SCENARIO_EACH(superseded_versions_are_removed_automatically, IS_MOUNTED)
{
    build_sample(COPY_RULE);
    run_checked("printf two > in/a; derivefs build");
    backdate_superseded_versions(8);
    execute_index_sql("UPDATE note SET value = zeroblob(length(value)) "
                      "WHERE CAST(topic AS TEXT) = 'janitor'");
    if (IS_MOUNTED[row])
        mount_project();
    else
        run_checked("printf two > in/b; printf three > in/c; derivefs build");
    wait_until("! grep -rx one .derivefs/blobs");
    expect_state("out/a", "fresh");
}

SCENARIO(superseded_only_copy_is_retained_and_located_by_why)
{
    write_rules("best;final;cat DEPEND > OBJECT;\nbest;early;cat DEPEND > OBJECT;\n");
    run_checked(
        "printf guess > early; derivefs build; printf truth > final; derivefs build; rm early");
    backdate_superseded_versions(400);
    run_checked(FULL_GC);
    expect_stored("guess");
    expect_output("cat $(derivefs why best | sed -n 's/.*an earlier version.*only copy is //p')",
                  "guess");
}

SCENARIO(least_recently_read_are_evicted_first)
{
    write_ten_sources();
    mount_rules(COPY_RULE);
    run_checked("cat mnt/out/{0..9} mnt/out/{3,1}; derivefs gc --max-size 3000");
    expect_stored("1 3 9");
}

SCENARIO(build_respects_max_size_and_next_build_runs_nothing)
{
    write_ten_sources();
    write_rules(COPY_RULE "all;out/*;record_run gather && cat DEPEND | wc -c > OBJECT;\n");
    run_checked("derivefs build --max-size 3000");
    expect_output("size=$(cat .derivefs/blobs/*/* | wc -c); echo $((size > 0 && size <= 3000))",
                  "1");
    expect_runs("copy-0 copy-1 copy-2 copy-3 copy-4 copy-5 copy-6 copy-7 copy-8 copy-9 gather");
    run_checked("derivefs build --max-size 3000");
    expect_runs("");
    run_checked("derivefs build --max-size 1");
    expect_stored("");
}

SCENARIO(mount_does_not_evict_open_or_needed_blobs)
{
    write_ten_sources();
    write_rules(COPY_RULE "held;late/file,out/1;cat DEPEND > OBJECT;\n"
                          "late/file;in/0;wait_barrier slow && echo > OBJECT;\n");
    mount_with_options("--max-size 1 -j 2");
    const ShellProcess open_reader =
        start_until_barrier("exec < mnt/out/0; wait_barrier open; tr -d ' '", "open");
    const ShellProcess blocked_reader = start_until_barrier("tr -d ' \\n' < mnt/held", "slow");
    run_checked("cat mnt/out/{1..9}");
    wait_until("[ $(ls .derivefs/blobs/*/* | wc -l) = 2 ]");
    expect_stored("0 1");
    take_recorded_runs();
    release_barrier("slow");
    release_barrier("open");
    expect_process_output(open_reader, "0");
    expect_process_output(blocked_reader, "1");
    expect_runs("");
}

SCENARIO(unreachable_free_space_target_evicts_nothing)
{
    enter_user_namespace();
    run_checked("mkdir .derivefs; mount -t tmpfs -o size=1g,mode=700 small .derivefs");
    write_sample(COPY_RULE UPPER_RULE);
    expect_message("derivefs build", "evicted 0 files");
    expect_message("derivefs gc --max-size 1G", "less than 2 GiB");
    expect_stored("ONE one");
    expect_message("derivefs status", "low on space");
}

/* Mounts a store with 2 GiB + 20 MiB free, and builds 2 MiB for out/a and for up/a. */
static void build_on_nearly_low_disk(void)
{
    enter_user_namespace();
    run_checked("mkdir in .derivefs; mount -t tmpfs -o size=2068m,mode=700 small .derivefs;"
                "head -c 2M < <(yes one) > in/a");
    write_rules(COPY_RULE UPPER_RULE);
    run_checked("derivefs build");
}

/* Shrinks the store's disk until it has `kibibytes` less than 2 GiB free. */
static void set_missing_space(int kibibytes)
{
    run_checked(format_string(
        "used=$(df -k --output=used .derivefs | tail -n 1);"
        "mount --options-mode ignore -o remount,size=$((used + 2097152 - %d))k .derivefs",
        kibibytes));
}

SCENARIO(low_disk_evicts_only_what_the_store_can_make_again)
{
    build_on_nearly_low_disk();
    set_missing_space(3072);
    expect_message("derivefs gc", "evicted 0 files");
    set_missing_space(1024);
    expect_message("derivefs gc", "evicted 1 file;");
    expect_output("derivefs ls", "fresh\tout/a\nunbuilt\tup/a");
    set_missing_space(1024);
    expect_message("derivefs gc", "evicted 0 files");
    expect_output("rm in/a; derivefs export up/a > /dev/null; uniq up/a", "ONE");
}

SCENARIO(low_disk_makes_build_evict_superseded_version)
{
    build_on_nearly_low_disk();
    set_missing_space(512);
    expect_message("echo two > in/a; derivefs build", "gc: dropped 0 superseded versions and");
    expect_state("out/a", "fresh");
    expect_output("derivefs status | grep -c 'low on space' || true", "0");
}

SCENARIO(results_made_from_sources_are_evicted_last)
{
    mount_sample(COPY_RULE UPPER_RULE);
    run_checked("cat mnt/out/a mnt/up/a; derivefs gc --max-size 3");
    expect_stored("one");
}

#define DAY_RULES "day/YEAR-MONTH-MDAY;raw/YEAR-MONTH-MDAY;cat DEPEND > OBJECT;\n" COPY_RULE

static const char *const PURGE_HISTORIES[] = {
    "derivefs build; rm raw/*-01",
    "derivefs build; " FULL_GC "; rm raw/*-01; derivefs build day/2024-01-02",
    "derivefs build; rm raw/*-01; derivefs forget --force day/2024-01-01",
    "derivefs build; mv raw/*-01 .; " FULL_GC "; mv 2024-01-01 raw",
    "derivefs build; rm raw/*-01; " FULL_GC "; sed -i 's/raw/r*w/' *.dat; derivefs build",
};

SCENARIO_EACH(results_of_purged_source_type_are_never_evicted, PURGE_HISTORIES)
{
    write_days("raw/%F", "2024-01-01", "2024-01-02", "%d");
    write_sample(DAY_RULES);
    run_checked(PURGE_HISTORIES[row]);
    expect_message("derivefs gc --max-size 1", "has been purged");
    expect_state("day/2024-01-02", "fresh");
    expect_state("out/a", "unbuilt");
}

SCENARIO(removal_does_not_mark_source_type_as_purged)
{
    write_days("days/%F", "2023-04-01", "2023-04-03", "%d");
    write_rules(MONTH_RULE);
    run_checked(
        "echo 04 > days/2023-03-04; derivefs build; rm days/2023-04-02; touch -d -1min days;"
        "derivefs build; " FULL_GC);
    expect_state("month/2023-03", "unbuilt");
}

#define RANDOM_PAIR_RULE                                                                           \
    "left/{name},right/{name};in/{name};record_run pair && id=$(date +%N) &&"                      \
    " echo L$id > OBJECT1 && echo R$id > OBJECT2;\n"
#define COMPARE_PAIR "[ $(cut -c 2- mnt/left/a) = $(cut -c 2- mnt/right/a) ]"

SCENARIO(outputs_of_one_run_are_evicted_together)
{
    mount_sample(RANDOM_PAIR_RULE);
    run_checked("cat mnt/left/a; derivefs gc --max-size 15");
    expect_stored("");
    run_checked(COMPARE_PAIR);
    expect_runs("pair pair");
}

SCENARIO(output_is_built_again_if_only_its_sibling_was_evicted)
{
    mount_sample(RANDOM_PAIR_RULE "copy;upload;cat DEPEND > OBJECT;\n");
    run_checked("cat mnt/left/a > upload; cat mnt/copy; rm upload; " FULL_GC);
    expect_output("cut -c 1 .derivefs/blobs/*/*", "L");
    run_checked(COMPARE_PAIR);
    expect_runs("pair pair");
}

SCENARIO(descendant_is_stale_when_evicted_result_returns_with_other_bytes)
{
    mount_sample("random;in/a;date +%N > OBJECT;\n"
                 "Option;keep;yes;\nchild;random;sed s/^/C/ DEPEND > OBJECT;\n");
    run_checked("cat mnt/child; " FULL_GC);
    expect_state("child", "fresh");
    run_checked("cat mnt/random");
    expect_state("child", "stale");
    run_checked("[ C$(cat mnt/random) = $(cat mnt/child) ]");
}

SCENARIO(child_of_evicted_parent_is_kept_after_source_purge)
{
    build_sample(COPY_RULE "Option;keep;yes;\n" UPPER_RULE);
    run_checked(FULL_GC "; rm in/a");
    write_rules(COPY_RULE UPPER_RULE);
    run_checked(FULL_GC);
    expect_stored("ONE");
    expect_state("up/a", "kept");
}

SCENARIO(child_of_evicted_month_is_retained_after_partial_purge)
{
    const char *total_rule = "total;month/2023-04;wc -l < DEPEND > OBJECT;\n";
    write_days("days/%F", "2023-04-01", "2023-04-30", "%d");
    write_rules(format_string(MONTH_RULE "Option;keep;yes;\n%s", total_rule));
    run_checked("derivefs build; " FULL_GC "; rm days/2023-04-0?");
    write_rules(format_string(MONTH_RULE "%s", total_rule));
    run_checked(FULL_GC "; derivefs build");
    backdate_superseded_versions(8);
    run_checked(FULL_GC "; " FULL_GC);
    expect_stored("30");
}

SCENARIO(child_of_kept_object_is_evicted_and_rebuilt)
{
    build_sample(COPY_RULE UPPER_RULE);
    run_checked("rm in/a; " FULL_GC);
    expect_stored("one");
    mount_project();
    expect_output("cat mnt/up/a", "ONE");
    expect_runs("up-a");
}

SCENARIO(chain_of_evicted_parents_is_traversed_to_source)
{
    write_days("in/%F", "2020-01-01", "2020-12-31", "%j");
    write_rules("sum/YEAR-MONTH-MDAY[*YEAR=2020,MONTH=01,MDAY=01*];in/YEAR-MONTH-MDAY;"
                "cat DEPEND > OBJECT;\n"
                "sum/YEAR-MONTH-MDAY;sum/YEAR-MONTH-MDAY[*MINUS1DAY*],in/YEAR-MONTH-MDAY;"
                "tail -qn 1 DEPEND > OBJECT;\n");
    run_checked("derivefs build; derivefs gc --max-size 8");
    expect_stored("365 366");
    run_checked("chmod 0 in/2020-01-01; " FULL_GC);
    expect_stored("365 366");
    run_checked("chmod 644 in/2020-01-01; " FULL_GC);
    expect_stored("");
}

static const char *const UNREBUILDABLE_SETUPS[] = {
    "chmod 0 in/a",
    "chmod 0 in",
    "mv in elsewhere",
    "echo 'other/{name};in/{name};cat DEPEND > OBJECT;' > dependencies.dat",
    "echo 'out/{name};new/{name};cat DEPEND > OBJECT;' > dependencies.dat",
    "rm in/a; echo in/a > problem_files.dat",
};

SCENARIO_EACH(currently_unrebuildable_result_is_retained, UNREBUILDABLE_SETUPS)
{
    build_sample(COPY_RULE);
    run_checked(UNREBUILDABLE_SETUPS[row]);
    backdate_superseded_versions(8);
    run_checked(FULL_GC);
    expect_stored("one");
    expect_exit("derivefs forget out/a", 1, "--force");
    run_checked("derivefs forget --force out");
    expect_stored("");
}

SCENARIO(problem_result_is_evictable_while_source_exists)
{
    build_sample(COPY_RULE UPPER_RULE);
    run_checked("echo in/a > problem_files.dat; " FULL_GC);
    expect_stored("");
}

SCENARIO(shared_blob_is_retained_if_any_object_needs_it)
{
    write_file("in/b", "one");
    build_sample(COPY_RULE);
    run_checked("rm in/b; derivefs forget out/a; " FULL_GC);
    expect_stored("one");
}

SCENARIO(stand_in_blob_is_evicted_only_while_real_file_matches)
{
    write_file("out/old", "archived");
    mount_sample(COPY_RULE);
    wait_until("cat mnt/out/old; " FULL_GC "; ! grep -r archived .derivefs/blobs");
    run_checked("cat mnt/out/old; rm out/old; " FULL_GC);
    expect_stored("archived");
    expect_message("derivefs why out/old", "only copy is");
    expect_output("derivefs status | grep -A 1 '^Only'",
                  "Only in the store (back it up): 1\n  out/old");
}

SCENARIO(evicted_in_place_result_is_not_salvaged)
{
    build_sample("Option;in-place;yes;\n" COPY_RULE);
    run_checked(FULL_GC "; derivefs build out/a; " FULL_GC "; printf two > in/a; derivefs build");
    expect_runs("copy-a copy-a");
    expect_output("ls .derivefs/salvage 2> /dev/null || true", "");
}

SCENARIO(forgotten_open_file_is_removed_by_next_gc)
{
    mount_and_read_copy();
    expect_output("exec < mnt/out/a; derivefs forget out/a; cat", "forgot 1 version\none");
    wait_until("derivefs gc; ! grep -r one .derivefs/blobs");
}

SCENARIO(forget_accepts_dates_and_children_are_reevaluated)
{
    write_days("in/%F", "2024-01-01", "2024-01-03", "%d");
    write_rules("day/YEAR-MONTH-MDAY;in/YEAR-MONTH-MDAY;record_run MDAY && cat DEPEND > OBJECT;\n"
                "all;day/*;record_run gather && wc -l DEPEND | tail -n 1 > OBJECT;\n");
    run_checked("derivefs build; derivefs forget day --from 2024-01-02");
    take_recorded_runs();
    run_checked("derivefs build");
    expect_runs("02 03");
}
