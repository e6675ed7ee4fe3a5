/* Selects an object's members, such as every January, from a parent's members of all years. */
#pragma once

#include "cache/resolve/candidate_index.h"

/* For an open_year `parent`. Returns a new array of GroupMember, in the order of `group`. */
GArray *select_recurring_members(const CandidateGroup *group, const Rule *rule,
                                 const Parent *parent, const Date *object);
