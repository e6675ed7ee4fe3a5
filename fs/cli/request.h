/* The parsed command line, which can be serialized for the store's owner. */
#pragma once

#include "cache/base/compression.h"
#include "cache/query/status.h"
#include "fs/mount/mount.h"

/* The error domain for invalid command lines. */
#define USAGE_ERROR (usage_error_quark())
GQuark usage_error_quark(void);

/* Sets `error` to a USAGE_ERROR, and returns false. */
bool fail_usage(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);

typedef enum {
    STATUS_DONE = 0,
    STATUS_FAILED = 1,
    STATUS_USAGE = 2,
    STATUS_RETRY_LATER = 75,
    /* Internal results, never used as exit statuses. */
    STATUS_EMPTY_PLAN = 250, /* --confirm found no commands to run */
    STATUS_NO_OWNER = 251,   /* no listener, or the owner closed without a response */
    STATUS_BUSY = 252        /* the store has an owner */
} CliStatus;

CliStatus get_error_status(const GError *error);

typedef struct {
    unsigned command; /* index into COMMANDS */
    int first_year, last_year;
    bool has_period;
    DateBounds dates;
    unsigned jobs, max_level;
    uint64_t max_size;
    Time start_deadline;
    ExecutorKind executor;
    StatPolicy stat_policy;
    Compression compression;
    bool foreground, no_read_ahead, is_fstab_helper;
    bool dry_run, force, confirm, only_new;
    bool json, calendar;
    bool help, version;
    bool stdout_is_terminal, stderr_is_terminal, colour;
} CliSettings;

/* Strings may be nullptr. The lists hold strings, and are never nullptr. */
typedef struct {
    CliSettings settings;
    char *rules, *store, *root, *export_directory, *mount_point;
    GPtrArray *paths, *overrides, *environment;
    GPtrArray *fuse_options, *listers;
} CliRequest;

CliRequest *request_new(void);
void request_free(CliRequest *request);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CliRequest, request_free)

/* Takes ownership of `item`, and keeps `list` nullptr-terminated for list_get_strv. */
void list_add(GPtrArray *list, char *item);

static inline char **list_get_strv(const GPtrArray *list)
{
    return (char **)list->pdata;
}

GBytes *request_encode(const CliRequest *request);

/* Returns nullptr unless `bytes` was encoded by this version of derivefs. */
CliRequest *request_decode(GBytes *bytes);

/* The result borrows from `request`. */
RuleRequest request_get_rules(const CliRequest *request);

/* Fails with a USAGE_ERROR if a setting in `request` conflicts with `owner` or its `rules`. */
bool request_check_compatible(const CliRequest *request, const CliRequest *owner,
                              const RuleSet *rules, GError **error);
