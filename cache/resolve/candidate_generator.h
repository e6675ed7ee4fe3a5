/* Computes a superset of a rule's object names from the names of its parents. */
#pragma once

#include "rules/model/rule.h"

#include <glib.h>

/* Returns false to stop the generation. */
typedef bool CandidateVisitor(const char *path, void *data);

typedef struct CandidateGenerator CandidateGenerator;

CandidateGenerator *candidate_generator_new(const Rule *rule, CandidateVisitor *visit, void *data);
void candidate_generator_free(CandidateGenerator *generator);

/* Returns whether the members of `parent` must be added. */
bool candidate_generator_uses(const CandidateGenerator *generator, const Parent *parent);
void candidate_generator_add_member(CandidateGenerator *generator, const Parent *parent,
                                    const Binding *member);

/* Adds those of `values` that are set and belong to the rule's parameters. */
void candidate_generator_add_parameters(CandidateGenerator *generator, const Binding *values);

/* Adds the dates that no parent binds. Call it again when `range` grows. Returns false, and adds
 * nothing, if there are more than `limit`. */
bool candidate_generator_add_dates(CandidateGenerator *generator, Period range, size_t limit);
