/* Makes results durable with one sync, and then deletes, moves or renames their sources.
 *
 * Each source is first renamed and then checked, so a file that replaces it at the last moment is
 * never the one that is removed. */
#pragma once

#include "cache/ingest/claims.h"

typedef struct AfterTransaction AfterTransaction;
typedef struct DurableResult DurableResult;

AfterTransaction *after_transaction_new(Runtime *runtime, Claims *claims);

/* Add each result once, before its sources. With `to_real_path`, it is also written at `path`. */
DurableResult *after_transaction_add_result(AfterTransaction *transaction, const char *path,
                                            const Version *version, bool to_real_path);

/* For a hashed `source`. Takes over `results`, an array of DurableResult. */
void after_transaction_add_source(AfterTransaction *transaction, const Node *source,
                                  const RuleOptions *options, GPtrArray *results);

/* Called between runtime_enter and runtime_leave. */
typedef struct {
    /* `error` is nullptr if the source is gone. EAGAIN: it has changed, or is in use. */
    void (*source_done)(const char *path, Digest digest, const GError *error, void *data);
    Callback *done;
    void *data;
} AfterObserver;

/* Frees `transaction` when it is done. */
void after_transaction_commit(AfterTransaction *transaction, const AfterObserver *observer);

/* Completes a transaction that a crash interrupted. Call it before runtime_create_graph. */
void after_transaction_recover(Runtime *runtime, Claims *claims);

/* Returns the preferred path for `move` or `rename`, or nullptr for `delete`. The caller frees it.
 */
char *get_after_destination(const char *path, const RuleOptions *options);
