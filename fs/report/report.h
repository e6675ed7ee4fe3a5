/* Formats snapshots as text, JSON, DOT and HTML. Each function appends to `out`, and accepts
 * arbitrary bytes in names. */
#pragma once

#include "cache/command/command.h"
#include "fs/report/coverage.h"

void format_members(GString *out, const StatusSnapshot *snapshot);
void format_plan(GString *out, const PlannedCommand *commands, size_t count);
void format_explanation(GString *out, const RuleSet *rules, const Explanation *explanation);
void format_job(GString *out, const QueueEntry *job, Time now);

/* Returns why `rule` offers nothing, or nullptr. The caller frees it. */
typedef char *EmptyRuleExplainer(const Rule *rule, void *data);
void format_check(GString *out, const CoverageReport *report,
                  EmptyRuleExplainer *explain_empty_rule, void *data);

void format_status(GString *out, const CoverageReport *report, const Health *health);
void format_calendar(GString *out, const CoverageReport *report, bool colour);
void format_dot(GString *out, const RuleSet *rules);

typedef struct {
    char *reason;
    GBytes *log; /* may be nullptr */
} FailureDetails;

/* The caller frees the fields of the result. */
typedef FailureDetails FailureDescriber(const char *path, void *data);

typedef struct {
    const char *title;
    const CoverageReport *report;
    const Health *health;
    Time now;
    FailureDescriber *describe_failure;
    void *data;
} HtmlReportOptions;

void format_html(GString *out, const HtmlReportOptions *options);

/* The schemas are in docs/commands.md. */
void format_members_json(GString *out, const StatusSnapshot *snapshot);
void format_explanation_json(GString *out, const RuleSet *rules, const Explanation *explanation);
void format_status_json(GString *out, const CoverageReport *report, const Health *health);

/* Appends `job` to the array in `out`, which format_empty_json_array must have initialized. */
void format_job_json(GString *out, const QueueEntry *job);
void format_empty_json_array(GString *out);
