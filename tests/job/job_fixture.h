/* Runs jobs for the rules in dependencies.dat, on the store fixture. */
#pragma once

#include "cache/job/job.h"
#include "tests/store/fixture.h"

constexpr int MAX_FIXTURE_FILES = 8;

typedef struct {
    Job job;
    JobObject objects[MAX_FIXTURE_FILES];
    JobParent parents[MAX_FIXTURE_FILES];
    RuleSet *rules;
    bool has_ended;
} JobFixture;

/* The store must be open. */
void open_job_context(void);
void close_job_context(void);

/* These open and close both the store and the job context. */
void set_up_jobs(const char *rules);
void tear_down_jobs(void);

/* `objects` is a space-separated list of paths. The first selects the rule. */
JobFixture *fixture_new(const char *objects);

/* Each appends the next parent of the rule. */
JobParent *add_source_parent(JobFixture *fixture, const char *path);
JobParent *add_blob_parent(JobFixture *fixture, const char *path, const char *content);

/* Writes `content` to `source`, and makes that the only parent. */
JobFixture *fixture_new_with_source(const char *object, const char *source, const char *content);

JobFixture *start_job(JobFixture *fixture);
JobFixture *wait_for_job(JobFixture *fixture, JobStatus expected);
void fixture_free(JobFixture *fixture, bool is_recorded);

/* These wait for a started job, and free `fixture`. */
void expect_result(JobFixture *fixture, const char *content);
void expect_status(JobFixture *fixture, JobStatus expected);
void expect_error(JobFixture *fixture, int code, const char *fragment);

void expect_empty_work_area(void);
