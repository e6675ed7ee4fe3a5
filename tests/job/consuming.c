#include "tests/job/job_fixture.h"

#include <errno.h>

#define IN_PLACE "Option;in-place;yes;\n"

static const char *const MODE_OPTIONS[] = {"", IN_PLACE};

static JobFixture *start_with_source(const char *content)
{
    return start_job(fixture_new_with_source("out/a", "in/a", content));
}

SCENARIO_EACH(a_moved_source_is_written_to_the_real_path, MODE_OPTIONS)
{
    set_up_jobs(format_string("%sout/a;in/a;mv DEPEND OBJECT;", MODE_OPTIONS[row]));
    write_file("out/a", "older");
    JobFixture *fixture = wait_for_job(start_with_source("rain"), JOB_SUCCEEDED);
    ck_assert(fixture->job.has_consumed_source && fixture->parents[0].was_consumed);
    expect_output("ls in; cat out/a", "rain");
    expect_result(fixture, "rain");
    expect_result(start_with_source("snow"), "snow");
    expect_output("cat out/a", "snow");
    expect_blob("rain");
    expect_empty_work_area();
    tear_down_jobs();
    expect_salvage("out/a=older");
}

SCENARIO(a_source_is_moved_across_filesystems)
{
    use_small_disk();
    set_up_jobs("out/a;in/a;mv DEPEND OBJECT;");
    expect_result(start_with_source("rain"), "rain");
    expect_output("ls in; cat out/a", "rain");
    tear_down_jobs();
}

SCENARIO(a_real_path_under_the_mount_is_not_written)
{
    set_up_jobs("out/a;in/a;mv DEPEND OBJECT;");
    JobFixture *fixture = fixture_new_with_source("out/a", "in/a", "rain");
    fixture->objects[0].is_under_mount = true;
    expect_result(start_job(fixture), "rain");
    run_checked("[ ! -e out ]");
    tear_down_jobs();
}

SCENARIO_EACH(a_result_that_is_not_recorded_is_salvaged, MODE_OPTIONS)
{
    set_up_jobs(format_string("%sout/a;in/a;mv DEPEND OBJECT;", MODE_OPTIONS[row]));
    expect_status(start_with_source("rain"), JOB_SUCCEEDED);
    expect_salvage("out/a=rain");
    tear_down_jobs();
}

static const struct {
    const char *command;
    JobStatus expected_status;
    const char *salvage;
} SALVAGE_CASES[] = {
    {"mv DEPEND OBJECT; false", JOB_FAILED, "out/a=rain"},
    {"mv DEPEND OBJECT.tmp; false", JOB_FAILED, "out/a.tmp=rain"},
    {"mv DEPEND $(dirname OBJECT)/temp; : OBJECT", JOB_FAILED, "out/temp=rain"},
    {"mkdir OBJECT; mv DEPEND OBJECT", JOB_FAILED, "out/a/a=rain"},
    {"mv DEPEND OBJECT; printf snow > DEPEND", JOB_FAILED, "out/a=rain"},
    {"cat DEPEND > OBJECT; rm DEPEND; printf snow > DEPEND", JOB_FAILED, "out/a=rain"},
    {"cat DEPEND > OBJECT; : > DEPEND", JOB_FAILED, "out/a=rain"},
    {"mv DEPEND OBJECT.orig; wc -c < OBJECT.orig > OBJECT", JOB_SUCCEEDED, ""},
};

SCENARIO_EACH(possible_copies_of_the_source_are_salvaged, SALVAGE_CASES)
{
    set_up_jobs(format_string("out/a;in/a;%s;", SALVAGE_CASES[row].command));
    fixture_free(wait_for_job(start_with_source("rain"), SALVAGE_CASES[row].expected_status), true);
    expect_salvage(SALVAGE_CASES[row].salvage);
    tear_down_jobs();
}

SCENARIO_EACH(cancelling_after_the_move_loses_nothing, MODE_OPTIONS)
{
    set_up_jobs(format_string("%sout/a;in/a;mv DEPEND OBJECT; wait_barrier a;", MODE_OPTIONS[row]));
    JobFixture *fixture = start_with_source("rain");
    wait_for_barrier("a");
    job_cancel(&fixture->job);
    expect_status(fixture, JOB_CANCELLED);
    expect_salvage("out/a=rain");
    tear_down_jobs();
}

SCENARIO(a_concurrent_job_does_not_delete_a_moved_source)
{
    set_up_jobs(
        "out/a;in/a;mv DEPEND $(dirname OBJECT)/temp; false;\nout/b;;wait_barrier b; : > OBJECT;");
    JobFixture *concurrent_job = start_job(fixture_new("out/b"));
    wait_for_barrier("b");
    expect_status(start_with_source("rain"), JOB_FAILED);
    release_barrier("b");
    expect_result(concurrent_job, "");
    expect_salvage("out/temp=rain");
    tear_down_jobs();
}

static void append_source_to_parent(void)
{
    open_job_context();
    JobFixture *fixture = fixture_new_with_source("out/a", "in/a", "rain");
    add_blob_parent(fixture, "mid/a", "snow,");
    expect_status(start_job(fixture), JOB_FAILED);
    close_job_context();
}

static const char *const CRASH_SETTINGS[] = {"never:1", "command-ended:1"};

SCENARIO_EACH(a_source_added_to_a_derived_parent_is_salvaged, CRASH_SETTINGS)
{
    write_rules("mid/a;;echo > OBJECT;\n"
                "out/a;in/a,mid/a;cat DEPEND1 >> DEPEND2; rm DEPEND1; false; mv DEPEND2 OBJECT;");
    run_until_crash(append_source_to_parent, CRASH_SETTINGS[row]);
    open_store();
    open_job_context();
    expect_output("find store/salvage -type f -exec cat {} +", "snow,rain");
    tear_down_jobs();
}

SCENARIO(an_unwritable_real_path_loses_nothing)
{
    set_up_jobs("out/a;in/a;mv DEPEND OBJECT;");
    write_file("out", "a file");
    expect_error(start_with_source("rain"), EIO, "cannot write out/a");
    expect_salvage("out/a=rain");
    tear_down_jobs();
}

static void move_and_record(void)
{
    open_job_context();
    JobFixture *fixture = fixture_new("out/a");
    add_source_parent(fixture, "in/a");
    Version version = {.blob = wait_for_job(start_job(fixture), JOB_SUCCEEDED)->objects[0].blob,
                       .flags = VERSION_CONSUMED};
    index_add_version(test_index, "out/a", &version, nullptr, 0);
    index_set_current_version(test_index, "out/a", &version);
    fixture_free(fixture, store_commit(store, true, nullptr));
    close_job_context();
}

SCENARIO_EACH(a_crash_at_any_point_loses_neither_file, MODE_OPTIONS)
{
    write_rules(format_string("%sout/a;in/a;mv DEPEND OBJECT;", MODE_OPTIONS[row]));
    int point_index = 0;
    for (bool has_crashed = true; has_crashed;) {
        run_checked("rm -rf store; mkdir -p in out; echo rain > in/a; echo older > out/a");
        has_crashed = run_until_crash(move_and_record, format_string("%d", ++point_index));
        open_store();
        open_job_context();
        Version version;
        if (index_get_current_version(test_index, "out/a", &version))
            expect_current_version("out/a", "rain\n");
        else
            run_checked("grep -rqs rain in out store/salvage");
        run_checked("grep -rqs older out store/salvage");
        expect_empty_work_area();
        tear_down_jobs();
    }
    ck_assert_int_gt(point_index, 10);
}
