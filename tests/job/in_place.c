#include "tests/job/job_fixture.h"

#include <errno.h>

#define INTERMEDIATE_RULE "mid/a;;echo > OBJECT;\n"

static JobFixture *start_with_blob(const char *object, const char *content)
{
    JobFixture *fixture = fixture_new(object);
    add_blob_parent(fixture, "mid/a", content);
    return start_job(fixture);
}

SCENARIO(an_in_place_script_uses_real_paths)
{
    write_file("script", "[ ! -e out/a ]; tr a-z A-Z < mid/a > out/a");
    write_file("mid/a", "by hand");
    set_up_jobs(INTERMEDIATE_RULE "out/a;mid/a;sh -e < script;");
    expect_result(start_with_blob("out/a", "rain"), "RAIN");
    const char *copy_status = run_checked("stat -c '%i %z' mid/a");
    expect_result(start_with_blob("out/a", "rain"), "RAIN");
    expect_output("stat -c '%i %z' mid/a", copy_status);
    expect_result(start_with_blob("out/a", "snow"), "SNOW");
    expect_output("cat mid/a out/a", "snowSNOW");
    expect_salvage("mid/a=by hand");
    expect_empty_work_area();
    tear_down_jobs();
}

SCENARIO(a_failed_job_leaves_no_stand_in)
{
    set_up_jobs("out/a;;cd out; printf half > a; false;");
    expect_error(start_job(fixture_new("out/a")), EIO, "status 1");
    expect_output("ls out", "");
    tear_down_jobs();
}

static void write_partial_output(void)
{
    open_job_context();
    wait_for_job(start_job(fixture_new("out/a")), JOB_SUCCEEDED);
}

SCENARIO(a_crash_leaves_no_stand_in)
{
    write_rules("out/a;;cd out; printf half > a;");
    ck_assert(run_until_crash(write_partial_output, "command-ended:1"));
    open_store();
    open_job_context();
    expect_output("ls out", "");
    expect_salvage("out/a=half");
    tear_down_jobs();
}

SCENARIO(a_directory_at_the_real_path_is_preserved)
{
    set_up_jobs("out/a;;true;");
    write_file("out/a/file", "mine");
    expect_error(start_job(fixture_new("out/a")), EIO, "a directory is in its place");
    expect_output("cat out/a/file", "mine");
    tear_down_jobs();
}

SCENARIO(paths_under_the_mount_are_rejected)
{
    set_up_jobs(INTERMEDIATE_RULE "out/a;mid/a;true;");
    for (int i = 0; i < 2; i++) {
        JobFixture *fixture = fixture_new("out/a");
        add_blob_parent(fixture, "mid/a", "rain")->is_under_mount = i == 0;
        fixture->objects[0].is_under_mount = i == 1;
        expect_error(start_job(fixture), EIO, "under the mount");
    }
    run_checked("[ ! -e out ] && [ ! -e mid ]");
    tear_down_jobs();
}

SCENARIO(jobs_share_a_parent_only_if_they_need_the_same_content)
{
    set_up_jobs(INTERMEDIATE_RULE
                "out/{name:[a-z]+};mid/a;wait_barrier {name}; cat mid/? > OBJECT;");
    JobFixture *first = start_with_blob("out/first", "rain");
    JobFixture *second = start_with_blob("out/second", "rain");
    wait_for_barrier("first");
    wait_for_barrier("second");
    JobFixture *later = start_with_blob("out/later", "snow");
    JobFixture *cancelled = start_with_blob("out/cancelled", "hail");
    job_cancel(&cancelled->job);
    expect_status(cancelled, JOB_CANCELLED);
    release_barrier("later");
    release_barrier("first");
    expect_result(first, "rain");
    release_barrier("second");
    expect_result(second, "rain");
    expect_result(later, "snow");
    tear_down_jobs();
}

SCENARIO(modifying_a_shared_parent_does_not_affect_other_jobs)
{
    set_up_jobs(
        INTERMEDIATE_RULE
        "out/reader;mid/a;wait_barrier reader; cat mid/? > OBJECT;\n"
        "out/editor;mid/a;printf more | tee -a mid/?; cat mid/? > OBJECT; wait_barrier editor;");
    JobFixture *reader = start_with_blob("out/reader", "rain");
    wait_for_barrier("reader");
    JobFixture *editor = start_with_blob("out/editor", "rain");
    wait_for_barrier("editor");
    release_barrier("reader");
    release_barrier("editor");
    expect_result(reader, "rain");
    expect_result(editor, "rainmore");
    run_checked("! grep -s more mid/a");
    tear_down_jobs();
}
