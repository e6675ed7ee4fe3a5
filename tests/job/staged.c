#include "tests/job/job_fixture.h"

#include <errno.h>

SCENARIO(a_staged_result_is_written_only_to_the_store)
{
    set_up_jobs("out/a,out/b;in/a;tr a-z A-Z < DEPEND > OBJECT1; printf snow > OBJECT2; chmod 750 "
                "OBJECT2;");
    JobFixture *fixture = wait_for_job(
        start_job(fixture_new_with_source("out/a out/b", "in/a", "rain")), JOB_SUCCEEDED);
    ck_assert_uint_eq(fixture->objects[1].blob.mode, 0750);
    expect_result(fixture, "RAIN");
    expect_blob("snow");
    run_checked("[ ! -e out ]");
    expect_empty_work_area();
    tear_down_jobs();
}

SCENARIO(staged_paths_are_stable_and_end_in_the_real_paths)
{
    set_up_jobs("mid/a;;echo > OBJECT;\n../out/a;mid/a;echo DEPEND OBJECT >> paths; : > OBJECT;");
    for (int i = 0; i < 2; i++) {
        JobFixture *fixture = fixture_new(sandbox_get_path("out/a"));
        add_blob_parent(fixture, "mid/a", format_string("%d", i));
        expect_result(start_job(fixture), "");
    }
    expect_output("uniq -d paths | grep -c \"^$PWD/store/[^ ]*/mid/a $PWD/store/.*/out/a$\"", "1");
    tear_down_jobs();
}

static const struct {
    const char *command, *message;
    bool is_permanent;
} FAILURE_CASES[] = {
    {"echo half > OBJECT; echo more > OBJECT.tmp; exit 3", "status 3", false},
    {": OBJECT", "did not write out/a", true},
    {"mkdir -p OBJECT/deep; chmod 500 OBJECT", "a directory", true},
    {"mkfifo OBJECT", "special file", true},
    {"ln -s nowhere OBJECT", "a link to no", true},
    {"ln -s /dev/zero OBJECT", "a link to no", true},
};

SCENARIO_EACH(a_failure_leaves_nothing, FAILURE_CASES)
{
    set_up_jobs(format_string("out/a;in/a;%s;", FAILURE_CASES[row].command));
    JobFixture *fixture =
        wait_for_job(start_job(fixture_new_with_source("out/a", "in/a", "rain")), JOB_FAILED);
    ck_assert(fixture->job.is_permanent == FAILURE_CASES[row].is_permanent);
    expect_error(fixture, EIO, FAILURE_CASES[row].message);
    expect_output("find store/blobs store/work/out ! -type d", "");
    tear_down_jobs();
    expect_salvage("");
}

SCENARIO(leftover_files_are_removed_before_the_next_run)
{
    set_up_jobs(
        "out/a;in/a;cat DEPEND >> OBJECT.tmp; cp OBJECT.tmp OBJECT; touch $(dirname OBJECT)/aux;");
    expect_result(start_job(fixture_new_with_source("out/a", "in/a", "rain")), "rain");
    expect_result(start_job(fixture_new_with_source("out/a", "in/a", "snow")), "snow");
    expect_empty_work_area();
    tear_down_jobs();
}

SCENARIO(cleanup_keeps_the_files_of_running_jobs)
{
    set_up_jobs(
        "out/a.pdf;;cd $(dirname OBJECT); printf 1 > a.aux; printf 2 > a.pdf.tmp; printf 3 > temp;"
        " wait_barrier slow; cat a.aux a.pdf.tmp temp > OBJECT;\n"
        "out/{name:[a-z]+};;touch OBJECT OBJECT.bak;");
    JobFixture *slow_job = start_job(fixture_new("out/a.pdf"));
    wait_for_barrier("slow");
    expect_result(start_job(fixture_new("out/a")), "");
    expect_result(start_job(fixture_new("out/b")), "");
    expect_result(start_job(fixture_new("out/t")), "");
    release_barrier("slow");
    expect_result(slow_job, "123");
    expect_empty_work_area();
    tear_down_jobs();
}

SCENARIO(the_work_area_does_not_grow_with_the_archive)
{
    set_up_jobs("out/{n:[0-9]+}/deep/a;in/a;cat DEPEND > OBJECT;");
    for (int i = 0; i < 200; i++)
        expect_result(
            start_job(fixture_new_with_source(format_string("out/%d/deep/a", i), "in/a", "rain")),
            "rain");
    expect_output("ls store/work/out | wc -l | awk '{print $1 < 100}'", "1");
    tear_down_jobs();
    run_checked("[ ! -e store/work/out ]");
}

static const char *const LINK_COMMANDS[] = {"ln DEPEND OBJECT", "ln -s $PWD/DEPEND OBJECT",
                                            "ln -s ../DEPEND OBJECT", "ln -s DEPEND OBJECT"};

SCENARIO_EACH(a_link_to_a_source_is_copied, LINK_COMMANDS)
{
    set_up_jobs(format_string("out/a;in/a;%s;", LINK_COMMANDS[row]));
    expect_result(start_job(fixture_new_with_source("out/a", "in/a", "rain")), "rain");
    write_file("in/a", "snow");
    expect_blob("rain");
    expect_output("stat -c '%a %h' in/a", "644 1");
    tear_down_jobs();
}

static const char *const PARENT_COMMANDS[] = {"cat DEPEND > OBJECT", "mv DEPEND OBJECT",
                                              "ln -s DEPEND OBJECT",
                                              "cp DEPEND OBJECT; echo more >> DEPEND"};

SCENARIO_EACH(a_command_cannot_corrupt_a_derived_parent, PARENT_COMMANDS)
{
    set_up_jobs(format_string("mid/a;;echo > OBJECT;\nout/a;mid/a;%s;", PARENT_COMMANDS[row]));
    JobFixture *fixture = fixture_new("out/a");
    add_blob_parent(fixture, "mid/a", "rain");
    ck_assert(!wait_for_job(start_job(fixture), JOB_SUCCEEDED)->job.has_consumed_source);
    expect_result(fixture, "rain");
    expect_empty_work_area();
    tear_down_jobs();
    expect_salvage("");
}

static const char *const LEFTOVER_COMMANDS[] = {
    "set -C; : > DEPEND.index", "mkdir DEPEND.parts",
    "d=$(dirname DEPEND); rm -r $d; ln -s $PWD/mine $d"};

SCENARIO_EACH(leftover_files_beside_a_derived_parent_are_removed, LEFTOVER_COMMANDS)
{
    write_file("mine/a", "mine");
    set_up_jobs(format_string("mid/a;;echo > OBJECT;\nout/a;mid/a;cat DEPEND > OBJECT; %s;",
                              LEFTOVER_COMMANDS[row]));
    for (int i = 0; i < 3; i++) {
        JobFixture *fixture = fixture_new("out/a");
        add_blob_parent(fixture, "mid/a", format_string("%d", i));
        expect_result(start_job(fixture), format_string("%d", i));
    }
    expect_output("cat mine/a", "mine");
    tear_down_jobs();
}

SCENARIO(a_copy_of_a_derived_parent_has_its_mode)
{
    set_up_jobs("mid/a;;echo > OBJECT;\nout/a;mid/a;cp DEPEND OBJECT;");
    JobFixture *fixture = fixture_new("out/a");
    add_blob_parent(fixture, "mid/a", "rain")->blob.mode = 0755;
    ck_assert_uint_eq(wait_for_job(start_job(fixture), JOB_SUCCEEDED)->objects[0].blob.mode, 0755);
    expect_result(fixture, "rain");
    tear_down_jobs();
}

SCENARIO(a_missing_derived_parent_outdates_the_job)
{
    set_up_jobs("mid/a;;echo > OBJECT;\nout/a;mid/a;cat DEPEND > OBJECT;");
    JobFixture *fixture = fixture_new("out/a");
    const JobParent *parent = add_blob_parent(fixture, "mid/a", "rain");
    run_checked(format_string("rm %s", get_blob_path("rain")));
    wait_for_job(start_job(fixture), JOB_OUTDATED);
    ck_assert(parent->has_changed);
    fixture_free(fixture, false);
    tear_down_jobs();
}

static JobFixture *start_with_gzip(const char *setup_command)
{
    JobFixture *fixture = fixture_new_with_source("out/a", "in/a", "rain");
    run_checked(format_string("gzip -f in/a; %s", setup_command));
    fixture->parents[0].kind = INPUT_KIND_COMPRESSED;
    fixture->parents[0].location = "in/a.gz";
    return start_job(fixture);
}

SCENARIO(a_compressed_source_is_decompressed_and_checked)
{
    set_up_jobs("out/a;in/a;cat DEPEND > OBJECT;");
    expect_result(start_with_gzip(":"), "rain");
    expect_output("ls in", "a.gz");
    expect_status(start_with_gzip("printf snow | gzip > in/a.gz"), JOB_OUTDATED);
    expect_error(start_with_gzip("truncate -s -6 in/a.gz"), EIO, "not a whole gzip");
    write_rules("Option;in-place;yes;\nout/a;in/a;cat in/? > OBJECT;");
    expect_result(start_with_gzip(":"), "rain");
    tear_down_jobs();
}

static const struct {
    const char *options, *concurrent_command;
    JobStatus expected_status;
} CHANGE_CASES[] = {
    {"", "printf snow > in/a", JOB_OUTDATED},
    {"", "touch -r in/a time; printf snow > in/a; touch -r time in/a", JOB_OUTDATED},
    {"", "printf snow > in/a; printf rain > in/a; touch -d 2001-01-01 in/a", JOB_OUTDATED},
    {"", "printf snow > new; mv new in/a", JOB_OUTDATED},
    {"", "chmod 600 in/a; ln in/a elsewhere", JOB_SUCCEEDED},
    {"Option;growing;yes;\n", "echo more >> in/a", JOB_SUCCEEDED},
};

SCENARIO_EACH(a_source_modified_during_the_run_outdates_the_job, CHANGE_CASES)
{
    set_up_jobs(format_string("%sout/a;in/a;cat DEPEND > OBJECT; wait_barrier a;",
                              CHANGE_CASES[row].options));
    JobFixture *fixture = start_job(fixture_new_with_source("out/a", "in/a", "rain"));
    wait_for_barrier("a");
    run_checked(CHANGE_CASES[row].concurrent_command);
    release_barrier("a");
    ck_assert(wait_for_job(fixture, CHANGE_CASES[row].expected_status)->parents[0].has_changed ==
              (CHANGE_CASES[row].expected_status != JOB_SUCCEEDED));
    fixture_free(fixture, true);
    expect_output("find store/blobs -type f",
                  CHANGE_CASES[row].expected_status == JOB_SUCCEEDED ? get_blob_path("rain") : "");
    tear_down_jobs();
}

SCENARIO(a_source_modified_before_the_run_prevents_it)
{
    set_up_jobs("out/a;in/a;record_run copy; cat DEPEND > OBJECT;");
    JobFixture *fixture = fixture_new_with_source("out/a", "in/a", "rain");
    write_file("in/a", "sleet");
    expect_status(start_job(fixture), JOB_OUTDATED);
    expect_runs("");
    fixture = fixture_new_with_source("out/a", "in/a", "rain");
    run_checked("mv in/a in/.a");
    fixture->parents[0].location = "in/.a";
    expect_result(start_job(fixture), "rain");
    tear_down_jobs();
}

SCENARIO(a_full_disk_is_reported_and_transient)
{
    use_small_disk();
    set_up_jobs("out/a;in/a;head -c $(cat DEPEND) /dev/zero > OBJECT;\n"
                "out/b;;head -c 5M /dev/zero > OBJECT || true;");
    expect_error(start_job(fixture_new_with_source("out/a", "in/a", "5M")), ENOSPC, "disk is full");
    expect_error(start_job(fixture_new("out/b")), ENOSPC, "disk is full");
    expect_status(start_job(fixture_new_with_source("out/a", "in/a", "1M")), JOB_SUCCEEDED);
    tear_down_jobs();
}

static void finish_run(void *data)
{
    CommandRun *run = data;
    write_file(run->invocation.objects[0].path, "rain");
    run->on_finished(run->data);
}

static void post_run_to_loop(Executor *, CommandRun *run)
{
    loop_post(loop, finish_run, run);
}

SCENARIO(a_run_may_finish_on_another_thread)
{
    set_up_jobs("out/a;;: > OBJECT;");
    Executor loop_executor = {.start = post_run_to_loop};
    for (int i = 0; i < 50; i++) {
        JobFixture *fixture = fixture_new("out/a");
        fixture->job.executor = &loop_executor;
        expect_result(start_job(fixture), "rain");
    }
    tear_down_jobs();
}
