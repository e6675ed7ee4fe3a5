/* A rule's execution limits: whether its command may start now, and if not, when. */
#pragma once

#include "cache/store/index.h"
#include "rules/model/rule.h"

typedef struct LimitTable LimitTable;

/* The jobs that one read, build or arrival starts share a trigger, and count as one run. */
typedef uint64_t TriggerId;

LimitTable *limit_table_new(Loop *loop, Store *store);
void limit_table_free(LimitTable *table);
TriggerId limit_table_new_trigger(LimitTable *table);

/* Returns nullptr if `rule` may run. Otherwise sets `retry_time`, and returns a message that names
 * the closed limit and is valid until the next call. */
const char *limit_table_check(LimitTable *table, const Rule *rule, TriggerId trigger,
                              Time *retry_time);

void limit_table_record_run(LimitTable *table, const Rule *rule, TriggerId trigger);
