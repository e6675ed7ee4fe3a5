/* The last failure of each object's command, and its last output. Both survive a restart. */
#pragma once

#include "cache/store/index.h"

/* Stored as is. */
typedef struct {
    Digest key;
    Time time;
    int64_t timeout;   /* of its rule, which `key` does not cover */
    int32_t code;      /* an errno value */
    bool is_permanent; /* see Job */
    bool input_grew;   /* see Job */
    char message[];
} Failure;

/* The metadata that record_failed_inputs writes. It is removed with the failure. */
constexpr char FAILED_INPUTS_TOPIC[] = "failed inputs";

/* The key of a failure whose command has edited its sources, until they have been hashed again. */
static inline Digest get_provisional_failure_key(uint64_t command_hash)
{
    return (Digest){.low = command_hash};
}

typedef struct FailureTable FailureTable;

FailureTable *failure_table_new(Index *index);
void failure_table_free(FailureTable *table);

const Failure *failure_table_find(const FailureTable *table, const char *path);
void failure_table_add(FailureTable *table, const char *path, const Failure *failure,
                       const char *message);
void failure_table_remove(FailureTable *table, const char *path);

/* nullptr stands for no output. */
void set_job_log(Index *index, const char *path, GBytes *log);
GBytes *get_job_log(Index *index, const char *path);
