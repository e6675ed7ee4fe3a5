/* Starts local commands through the tracer, and reaps the tracers. For any thread. */
#pragma once

#include "cache/run/exec_plan.h"

typedef struct LocalTracer LocalTracer;

LocalTracer *local_tracer_new(void);
void local_tracer_free(LocalTracer *tracer);

/* Call it before exec_plan_finalize. Returns false for a plain filter, whose trace it sets in
 * `run`. Otherwise leaves `plan` with at most one program, because one tracer must see the whole
 * job. */
bool local_tracer_select(CommandRun *run, ExecPlan *plan);

/* Makes `program` start through the tracer. Returns the trace file, or -1 with `program` intact. */
int local_tracer_wrap(const LocalTracer *tracer, const TraceRequest *request, ProgramSpec *program);

/* Returns the trace, once the command's process group has ended. */
GString *local_tracer_finish(LocalTracer *tracer, int trace_fd);

/* Runs a trivial command, and returns whether it could be traced. */
bool can_trace_locally(void);
