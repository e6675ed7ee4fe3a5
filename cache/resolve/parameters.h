/* Propagates a child's captures up to the rules that have parameters. No source yields the value
 * of a parameter, so a gathering child would otherwise see only the members read before. */
#pragma once

#include "rules/model/ruleset.h"

typedef void ParameterVisitor(const Rule *rule, const Binding *values, void *data);

typedef struct ParameterTracer ParameterTracer;

/* Returns nullptr if no rule has a parameter. */
ParameterTracer *parameter_tracer_new(const RuleSet *rules, ParameterVisitor *visit, void *data);
void parameter_tracer_free(ParameterTracer *tracer);

/* Visits each rule behind `parent` with the values that `child` or the pattern's text imply. */
void parameter_tracer_trace(ParameterTracer *tracer, const Parent *parent, const Binding *child);
