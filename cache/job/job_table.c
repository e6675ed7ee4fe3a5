#include "cache/job/job_table.h"

#include "cache/base/collections.h"
#include "cache/run/slurm/executor.h"
#include "rules/model/limits.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static constexpr char UNTRACED_TOPIC[] = "untraced";
static constexpr unsigned CLUSTER_SLOT_COUNT = 2000;
static constexpr unsigned HISTORY_LENGTH = 100;
static constexpr unsigned MAX_PROCESS_DEPTH = 64;

/* Far too short for a process id to be reused. */
static constexpr Time NON_JOB_PID_TTL = SECOND / 20;

/* What the traces of one command have shown. */
typedef struct {
    uint64_t command_hash;
    char *untraced_reason; /* of its latest run; or nullptr */
    bool is_untraceable;
    bool is_serial; /* its jobs conflict over a scratch path */
} TraceHistory;

struct JobTable {
    JobTableOptions options;
    JobContext *context;
    Executor *local, *cluster; /* `cluster` is created on first use */
    char *cluster_directory;
    GQueue active, history;
    unsigned cluster_job_count;
    GHashTable *by_object;
    GHashTable *input_counts;      /* see counter_add */
    GHashTable *preserves_sources; /* command hash -> bool; no entry until a run has shown it */
    GHashTable *trace_histories;   /* command hash -> TraceHistory; no entry for most */
    uint64_t start_count;
    pid_t non_job_pid; /* the last process that was found to belong to no job */
    Time non_job_pid_expiry;
    bool is_stopping;
};

static void trace_history_free(void *history)
{
    g_free(((TraceHistory *)history)->untraced_reason);
    g_free(history);
}

static const TraceHistory *get_trace_history(const JobTable *table, const Rule *rule)
{
    static const TraceHistory empty_history;
    const TraceHistory *history = g_hash_table_lookup(table->trace_histories, &rule->command_hash);
    return history ? history : &empty_history;
}

static TraceHistory *add_trace_history(JobTable *table, uint64_t command_hash)
{
    TraceHistory *history =
        g_memdup2(&(TraceHistory){.command_hash = command_hash}, sizeof *history);
    g_hash_table_replace(table->trace_histories, &history->command_hash, history);
    return history;
}

static void load_untraced_reason(const char *name, const void *value, size_t size, void *table)
{
    add_trace_history(table, g_ascii_strtoull(name, nullptr, 16))->untraced_reason =
        g_strndup(value, size);
}

static void set_untraced_reason(const JobTable *table, TraceHistory *history, const char *reason)
{
    if (g_strcmp0(history->untraced_reason, reason) == 0)
        return;
    g_autofree char *name = g_strdup_printf("%" G_GINT64_MODIFIER "x", history->command_hash);
    index_set_metadata(store_get_index(table->options.store), UNTRACED_TOPIC, name, reason,
                       reason ? strlen(reason) : 0);
    g_free(history->untraced_reason);
    history->untraced_reason = g_strdup(reason);
}

static void update_trace_history(JobTable *table, const Job *job)
{
    const TraceReport *trace = &job->trace;
    const bool has_collided = trace->conflict_path || trace->lists_scratch_directory ||
                              (trace->has_waited && job->run.status == RUN_FAILED);
    TraceHistory *history = g_hash_table_lookup(table->trace_histories, &job->rule->command_hash);
    if (!trace->inputs ||
        (!history && !trace->untraced_reason && !has_collided && !trace->is_obstructed))
        return;
    if (!history)
        history = add_trace_history(table, job->rule->command_hash);
    set_untraced_reason(table, history,
                        job->rule->options.trace ? trace->untraced_reason : nullptr);
    history->is_untraceable |= trace->is_obstructed && job->run.status == RUN_FAILED;
    history->is_serial |= has_collided;
}

const char *job_table_get_untraced_reason(const JobTable *table, const Rule *rule)
{
    return rule->options.trace ? get_trace_history(table, rule)->untraced_reason : TRACE_DISABLED;
}

static unsigned get_job_limit(const JobTable *table, const Rule *rule)
{
    return get_trace_history(table, rule)->is_serial ? 1 : rule->options.jobs;
}

JobTable *job_table_new(const JobTableOptions *options, GError **error)
{
    g_autofree char *cluster_directory =
        g_build_filename(store_get_state_directory(options->store), "slurm", nullptr);
    if (!slurm_cancel_orphaned_jobs(cluster_directory, error))
        return nullptr;
    JobContext *context = job_context_new(options->loop, options->store, error);
    if (!context)
        return nullptr;
    JobTable *table = g_new(JobTable, 1);
    *table = (JobTable){
        .options = *options,
        .context = context,
        .local = options->local_executor ? options->local_executor : local_executor_new(),
        .cluster_directory = g_steal_pointer(&cluster_directory),
        .by_object = g_hash_table_new(g_str_hash, g_str_equal),
        .input_counts = string_set_new(),
        .trace_histories =
            g_hash_table_new_full(g_int64_hash, g_int64_equal, nullptr, trace_history_free),
        .preserves_sources = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, nullptr),
    };
    index_foreach_metadata(store_get_index(options->store), UNTRACED_TOPIC, "",
                           load_untraced_reason, table);
    return table;
}

void job_table_stop(JobTable *table)
{
    table->is_stopping = true;
    for (const GList *item = table->active.head; item; item = item->next)
        if (!((ActiveJob *)item->data)->is_syncing)
            job_cancel(&((ActiveJob *)item->data)->job);
    while (table->active.length > 0)
        loop_iterate(table->options.loop, true);
}

static void job_record_free(void *data)
{
    JobRecord *record = data;
    g_free(record->path);
    g_free(record->error_message);
    g_free(record);
}

void job_table_free(JobTable *table)
{
    table->local->free(table->local);
    if (table->cluster)
        table->cluster->free(table->cluster);
    job_context_free(table->context);
    g_queue_clear_full(&table->history, job_record_free);
    g_hash_table_unref(table->by_object);
    g_hash_table_unref(table->input_counts);
    g_hash_table_unref(table->preserves_sources);
    g_hash_table_unref(table->trace_histories);
    g_free(table->cluster_directory);
    g_free(table);
}

JobContext *job_table_get_context(const JobTable *table)
{
    return table->context;
}

unsigned job_table_get_slot_count(const JobTable *table)
{
    return table->options.slot_count;
}

bool job_table_uses_cluster(const JobTable *table, const Rule *rule)
{
    const ExecutorKind kind = rule->options.executor;
    return (kind != EXECUTOR_DEFAULT ? kind : table->options.default_executor) == EXECUTOR_SLURM;
}

/* A command that is blocked on the mount yields its slot, or -j1 would deadlock. */
static bool occupies_slot(const ActiveJob *active)
{
    return active->blocked_reads == 0 && !active->is_syncing;
}

bool job_table_has_slot(const JobTable *table, bool on_cluster)
{
    if (table->is_stopping || on_cluster)
        return !table->is_stopping && table->cluster_job_count < CLUSTER_SLOT_COUNT;
    unsigned used_count = table->active.length - table->cluster_job_count;
    for (const GList *item = table->active.head; item && used_count >= table->options.slot_count;
         item = item->next) {
        const ActiveJob *active = item->data;
        used_count -= active->job.executor == table->local && !occupies_slot(active);
    }
    return used_count < table->options.slot_count;
}

bool job_table_is_rule_saturated(const JobTable *table, const Rule *rule)
{
    const unsigned limit = get_job_limit(table, rule);
    if (limit == 0)
        return false;
    unsigned count = 0;
    for (const GList *item = table->active.head; item; item = item->next) {
        const ActiveJob *active = item->data;
        count += active->job.rule->pattern_hash == rule->pattern_hash && occupies_slot(active);
    }
    return count >= limit;
}

/* The command's text cannot prove that a script preserves its sources, so one run must have. */
bool job_table_can_read_ahead(const JobTable *table, const Rule *rule)
{
    const RuleOptions *options = &rule->options;
    return rule->is_staged && !options->in_place && !options->claim &&
           options->after == AFTER_NONE && !limits_are_set(&options->limits) &&
           get_job_limit(table, rule) == 0 && !job_table_get_untraced_reason(table, rule) &&
           rule->parent_count > 0 && !rule->parents[0].is_script &&
           !job_table_uses_cluster(table, rule) &&
           g_hash_table_lookup(table->preserves_sources, &rule->command_hash);
}

void job_table_preempt(JobTable *table, unsigned count)
{
    for (const GList *item = table->active.tail; item && count > 0; item = item->prev) {
        ActiveJob *active = item->data;
        if (active->priority == PRIORITY_READ_AHEAD && !active->is_syncing) {
            job_cancel(&active->job);
            count--;
        }
    }
}

static void add_to_history(JobTable *table, const ActiveJob *active)
{
    const Job *job = &active->job;
    if (job->status != JOB_SUCCEEDED && job->status != JOB_FAILED)
        return;
    const uint64_t *hash = &job->rule->command_hash;
    if (job->has_consumed_source ||
        (job->status == JOB_SUCCEEDED && !g_hash_table_contains(table->preserves_sources, hash)))
        g_hash_table_insert(table->preserves_sources, g_memdup2(hash, sizeof *hash),
                            GINT_TO_POINTER(!job->has_consumed_source));
    JobRecord *record = g_new(JobRecord, 1);
    *record = (JobRecord){g_strdup(active->path), active->started_by, active->start_time,
                          loop_get_time(table->options.loop),
                          job->status == JOB_FAILED ? g_strdup(job->error->message) : nullptr};
    g_queue_push_tail(&table->history, record);
    if (table->history.length > HISTORY_LENGTH)
        job_record_free(g_queue_pop_head(&table->history));
}

static void remove_job(JobTable *table, ActiveJob *active)
{
    const Job *job = &active->job;
    g_queue_unlink(&table->active, &active->link);
    table->cluster_job_count -= job->executor == table->cluster;
    for (size_t i = 0; i < job_count_reserved(job); i++)
        g_hash_table_remove(table->by_object, job_get_reserved(job, i)->path);
    for (size_t i = 0; i < job->parent_count; i++)
        counter_add(table->input_counts, job->parents[i].path, -1);
    if (active->opened)
        for (TableCursor cursor = {.table = active->opened}; table_cursor_next(&cursor);)
            counter_add(table->input_counts, cursor.key, -1);
    add_to_history(table, active);
    update_trace_history(table, job);
}

static void end_job(JobTable *table, ActiveJob *active, bool is_durable)
{
    Job *job = &active->job;
    table->options.ended(active, table->options.data);
    job_clear(job, is_durable);
    for (size_t i = 0; i < job->rule->object_count; i++)
        g_array_unref(job->objects[i].previous_digests);
    for (size_t i = 0; i < job->parent_count; i++)
        g_clear_pointer(&job->parents[i].previous_digests, g_array_unref);
    g_clear_pointer(&job->split, job_split_free);
    g_clear_pointer(&active->serialized_parents, g_bytes_unref);
    g_free(job->objects);
    g_free(job->parents);
    g_array_unref(active->inputs);
    g_clear_pointer(&active->opened, g_hash_table_unref);
    g_string_chunk_free(active->strings);
    ruleset_unref(active->rules);
    g_free(active);
    table->options.slot_freed(table->options.data);
}

static void on_synced(const GError *error, void *data)
{
    ActiveJob *active = data;
    if (error)
        g_warning("%s", error->message);
    remove_job(active->table, active);
    end_job(active->table, active, !error);
}

static void on_job_done(void *data)
{
    ActiveJob *active = data;
    JobTable *table = active->table;
    active->is_syncing = active->job.status == JOB_SUCCEEDED && active->job.has_consumed_source;
    if (!active->is_syncing)
        remove_job(table, active);
    table->options.commit(active, table->options.data);
    if (active->is_syncing) {
        store_sync(table->options.store, on_synced, active);
        table->options.slot_freed(table->options.data);
    } else {
        end_job(table, active, true);
    }
}

void job_table_start(JobTable *table, ActiveJob *active)
{
    Job *job = &active->job;
    const bool on_cluster = job_table_uses_cluster(table, job->rule);
    if (on_cluster && !table->cluster)
        table->cluster = slurm_executor_new(table->options.loop, table->cluster_directory);
    table->cluster_job_count += on_cluster;
    table->start_count++;
    active->table = table;
    active->start_time = loop_get_time(table->options.loop);
    active->link.data = active;
    g_queue_push_tail_link(&table->active, &active->link);
    for (size_t i = 0; i < job_count_reserved(job); i++)
        g_hash_table_insert(table->by_object, (char *)job_get_reserved(job, i)->path, active);
    for (size_t i = 0; i < job->parent_count; i++)
        counter_add(table->input_counts, job->parents[i].path, 1);
    job->executor = on_cluster ? table->cluster : table->local;
    job->is_untraceable = get_trace_history(table, job->rule)->is_untraceable;
    job->locks_exclusively = get_trace_history(table, job->rule)->is_serial;
    job->on_done = on_job_done;
    job->data = active;
    job_start(table->context, job);
}

ActiveJob *job_table_find(const JobTable *table, const char *path)
{
    return table->active.length > 0 ? g_hash_table_lookup(table->by_object, path) : nullptr;
}

static pid_t get_parent_pid(pid_t pid)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/stat", pid);
    g_autofree char *text = nullptr;
    const char *name_end =
        g_file_get_contents(path, &text, nullptr, nullptr) ? strrchr(text, ')') : nullptr;
    return name_end ? (pid_t)strtol(name_end + strlen(") S "), nullptr, 10) : 0;
}

/* `timeout` and `setsid` leave the job's process group, but remain its descendants. */
static ActiveJob *find_ancestor_job(const JobTable *table, pid_t pid)
{
    for (unsigned depth = 0; pid > 1 && depth < MAX_PROCESS_DEPTH; depth++) {
        const pid_t group = getpgid(pid);
        for (const GList *item = table->active.head; item && group > 0; item = item->next)
            if (((ActiveJob *)item->data)->job.run.process_group == group)
                return item->data;
        pid = get_parent_pid(pid);
    }
    return nullptr;
}

ActiveJob *job_table_find_by_process(JobTable *table, pid_t pid)
{
    if (table->active.length == table->cluster_job_count)
        return nullptr;
    const Time now = loop_get_monotonic_time(table->options.loop);
    if (pid == table->non_job_pid && now < table->non_job_pid_expiry)
        return nullptr;
    ActiveJob *active = find_ancestor_job(table, pid);
    if (!active) {
        table->non_job_pid = pid;
        table->non_job_pid_expiry = now + NON_JOB_PID_TTL;
    }
    return active;
}

bool job_table_is_input_in_use(const JobTable *table, const char *path)
{
    return g_hash_table_contains(table->input_counts, path);
}

void active_job_add_opened_input(ActiveJob *active, const char *path, Digest digest)
{
    if (!active->opened)
        active->opened = g_hash_table_new(g_str_hash, g_str_equal);
    void *index = nullptr;
    if (!g_hash_table_lookup_extended(active->opened, path, nullptr, &index))
        counter_add(active->table->input_counts, path, 1);
    else if (digest_equal(
                 g_array_index(active->inputs, VersionInput, GPOINTER_TO_UINT(index)).digest,
                 digest))
        return;
    const VersionInput input = {g_string_chunk_insert(active->strings, path), digest,
                                .flags = INPUT_OPENED | INPUT_DERIVED};
    g_hash_table_insert(active->opened, (char *)input.path, GUINT_TO_POINTER(active->inputs->len));
    g_array_append_val(active->inputs, input);
    active->version.flags |= VERSION_OPENED;
}

const GQueue *job_table_get_active(const JobTable *table)
{
    return &table->active;
}

const GQueue *job_table_get_history(const JobTable *table)
{
    return &table->history;
}

uint64_t job_table_get_start_count(const JobTable *table)
{
    return table->start_count;
}
