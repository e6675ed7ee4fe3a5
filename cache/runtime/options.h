/* The options of the process that owns a store. */
#pragma once

#include "cache/run/run.h"
#include "rules/syntax/load.h"

typedef struct {
    RuleRequest rules;
    const char *store;       /* nullptr for .derivefs beside the rule file */
    const char *root;        /* nullptr for the rule file's directory */
    const char *mount_point; /* absolute, with links resolved; nullptr without a mount */
    unsigned jobs;           /* 0 for the number of cores */
    uint64_t max_size;       /* 0 for no limit */
    ExecutorKind executor;
    Executor *local_executor; /* see JobTableOptions */
    bool resident;            /* a mount or `watch`: follows changes, polls, and runs eager rules */
    bool read_ahead;          /* applies to a mount only */
} EngineOptions;
