#include "tests/job/job_fixture.h"

#include "rules/syntax/load.h"

#include <fcntl.h>

static JobContext *context;
static GArray *recorded_digests; /* Digest; the previous digests of every path */
static Executor *executor;

void open_job_context(void)
{
    if (!recorded_digests)
        recorded_digests = g_array_new(false, false, sizeof(Digest));
    context = job_context_new(loop, store, nullptr);
    ck_assert_ptr_nonnull(context);
    executor = local_executor_new();
}

void close_job_context(void)
{
    g_clear_pointer(&context, job_context_free);
    executor->free(executor);
}

void set_up_jobs(const char *rules)
{
    write_rules(rules);
    open_store();
    open_job_context();
}

void tear_down_jobs(void)
{
    close_job_context();
    close_store();
}

static void on_done(void *fixture)
{
    ((JobFixture *)fixture)->has_ended = true;
}

JobFixture *fixture_new(const char *objects)
{
    g_autoptr(GError) error = nullptr;
    JobFixture *fixture = g_new0(JobFixture, 1);
    fixture->rules = rules_load(&(RuleRequest){.file = "dependencies.dat"}, &error);
    ck_assert_msg(fixture->rules, "%s", error->message);
    g_auto(GStrv) paths = g_strsplit(objects, " ", MAX_FIXTURE_FILES);
    for (int i = 0; paths[i]; i++)
        fixture->objects[i] = (JobObject){.path = format_string("%s", paths[i]),
                                          .previous_digests = recorded_digests};
    Job *job = &fixture->job;
    *job = (Job){.objects = fixture->objects,
                 .parents = fixture->parents,
                 .executor = executor,
                 .on_done = on_done,
                 .data = fixture};
    job->rule = ruleset_find(fixture->rules, fixture->objects[0].path, 0, &job->binding, nullptr);
    ck_assert_ptr_nonnull(job->rule);
    return fixture;
}

static JobParent *add_parent(JobFixture *fixture, const char *path, InputKind kind, Blob blob)
{
    const unsigned entry_index = fixture->job.parent_count++;
    fixture->parents[entry_index] = (JobParent){.path = path,
                                                .location = path,
                                                .kind = kind,
                                                .blob = blob,
                                                .entry_index = entry_index,
                                                .previous_digests = recorded_digests};
    return &fixture->parents[entry_index];
}

JobParent *add_source_parent(JobFixture *fixture, const char *path)
{
    JobParent *parent = add_parent(fixture, path, INPUT_KIND_FILE,
                                   (Blob){.digest = digest_string(read_file(path))});
    struct statx status;
    ck_assert(stat_uncached(AT_FDCWD, path, &status));
    parent->stamp = stamp_compute(&status);
    return parent;
}

JobParent *add_blob_parent(JobFixture *fixture, const char *path, const char *content)
{
    const Blob blob = publish_blob(content);
    g_array_append_val(recorded_digests, blob.digest);
    return add_parent(fixture, path, INPUT_KIND_BLOB, blob);
}

JobFixture *fixture_new_with_source(const char *object, const char *source, const char *content)
{
    JobFixture *fixture = fixture_new(object);
    write_file(source, content);
    add_source_parent(fixture, source);
    return fixture;
}

JobFixture *start_job(JobFixture *fixture)
{
    job_start(context, &fixture->job);
    return fixture;
}

JobFixture *wait_for_job(JobFixture *fixture, JobStatus expected)
{
    while (!fixture->has_ended)
        loop_iterate(loop, true);
    const Job *job = &fixture->job;
    ck_assert_msg(job->status == expected, "the job ended as %d, not %d: %s", job->status, expected,
                  job->error ? job->error->message : "no error");
    return fixture;
}

void fixture_free(JobFixture *fixture, bool is_recorded)
{
    job_clear(&fixture->job, is_recorded);
    ruleset_unref(fixture->rules);
    g_free(fixture);
}

void expect_result(JobFixture *fixture, const char *content)
{
    char path[PATH_MAX];
    g_autoptr(GArray) entries = artifact_list_entries(
        test_blobs, &wait_for_job(fixture, JOB_SUCCEEDED)->objects[0].blob, nullptr);
    blob_get_path(test_blobs, manifest_entries_find(entries, nullptr)->blob.digest, path);
    ck_assert_str_eq(read_file(path), content);
    g_array_append_val(recorded_digests, fixture->objects[0].blob.digest);
    fixture_free(fixture, true);
}

void expect_status(JobFixture *fixture, JobStatus expected)
{
    fixture_free(wait_for_job(fixture, expected), false);
}

void expect_error(JobFixture *fixture, int code, const char *fragment)
{
    const GError *error = wait_for_job(fixture, JOB_FAILED)->job.error;
    ck_assert_msg(error->code == code && strstr(error->message, fragment), "error %d: %s",
                  error->code, error->message);
    fixture_free(fixture, false);
}

void expect_empty_work_area(void)
{
    expect_output("find store -path 'store/work/*' ! -type d ! -path '*/scratch/spare-*'", "");
}
