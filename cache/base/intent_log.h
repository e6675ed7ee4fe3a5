/* Records the filesystem operations in progress, so that the next process can recover from a crash.
 * A log is a directory, created on demand. A record is a string shorter than PATH_MAX, usually a
 * path. For any thread. */
#pragma once

#include <glib.h>

/* Call before the operation. Adding a record that already exists succeeds. */
[[nodiscard]] bool intent_log_begin(const char *directory, const char *record, GError **error);
void intent_log_end(const char *directory, const char *record);

typedef enum {
    INTENT_RESOLVED, /* removes the record */
    INTENT_PENDING,  /* keeps the record, unless the callback has ended it */
    INTENT_FAILED    /* keeps the record and stops the recovery; the callback has set `error` */
} IntentStatus;

typedef IntentStatus IntentRecoveryCallback(const char *record, void *data, GError **error);

/* Calls `recover` for each record that was begun and not ended, newest first. `recover` may begin
 * and end records. Returns false if it returned INTENT_FAILED. */
bool intent_log_recover(const char *directory, IntentRecoveryCallback *recover, void *data,
                        GError **error);
