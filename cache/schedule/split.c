/* Groups the objects that have the same command and parents after substitution, because one run may
 * write them all. Only a run can show whether it does, so the first reserves the whole group. If it
 * writes nothing but its own object, the others run in parallel. */
#include "cache/freshness/action_key.h"
#include "cache/schedule/private.h"
#include "cache/store/index_query.h"

#include <inttypes.h>

/* By the pattern hash of a rule: the hash of its command when it last wrote several objects. */
static constexpr char SPLIT_TOPIC[] = "split rules";
/* By group: the digest of the inputs with which a run wrote only its own object, and that path. */
static constexpr char UNSPLIT_TOPIC[] = "unsplit groups";

/* The variables of a rule's object that affect neither its command nor which parents it has. */
typedef struct {
    unsigned fields, captures;
} FreeVariables;

/* The fields are a superset, because the parents' dates depend on them in many ways. */
static FreeVariables get_free_variables(const Rule *rule)
{
    const Command *command = &rule->command;
    if (rule->is_staged || rule->object_count != 1 || rule->has_directory_object ||
        (command->paths_in_environment && strstr(command->text, "OUTPUT")))
        return (FreeVariables){};
    FreeVariables variables = {pattern_get_field_mask(rule->objects[0]), rule->parameter_mask};
    for (const CommandPart *part = command->parts; part < command->parts + command->part_count;
         part++) {
        if (part->kind == PART_OBJECTS)
            return (FreeVariables){};
        if (part->kind == PART_FIELD || part->kind == PART_SHORT_YEAR)
            variables.fields &= ~FIELD_BIT(part->kind == PART_FIELD ? part->index : FIELD_YEAR);
        else if (part->kind == PART_CAPTURE)
            variables.captures &= ~(1U << part->index);
    }
    return variables;
}

Digest compute_split_group(const Node *node, const Rule *rule)
{
    Action action;
    action_init(&action, node, rule);
    g_autofree char *command = action_format_command(&action);
    g_autoptr(GString) text = g_string_new(nullptr);
    g_string_printf(text, "%" PRIx64 " %s", rule->pattern_hash, command);
    char path[PATH_MAX];
    FOR_EACH_PARENT (edge, node) {
        g_string_append_c(text, '\0');
        g_string_append_printf(text, "%u %s", edge->entry, node_get_path(edge->node, path));
    }
    return digest_bytes(text->str, text->len);
}

static void format_rule_name(const Rule *rule, char name[DIGEST_TEXT_SIZE])
{
    digest_format((Digest){.low = rule->pattern_hash}, name);
}

/* Returns 0 if no command of `rule` has written several objects. */
static uint64_t get_splitting_command(Index *index, const Rule *rule)
{
    char name[DIGEST_TEXT_SIZE];
    format_rule_name(rule, name);
    uint64_t command_hash = 0;
    index_get_metadata_record(index, SPLIT_TOPIC, name, &command_hash, sizeof command_hash);
    return command_hash;
}

bool get_known_split_group(const Graph *graph, const Node *node, Digest *group)
{
    const Rule *rule = node_get_rule(graph, node);
    if (rule->is_staged || get_splitting_command(graph->index, rule) != rule->command_hash)
        return false;
    *group = compute_split_group(node, rule);
    return true;
}

static Digest compute_inputs_digest(const Rule *rule, GBytes *parents)
{
    Digest digest = digest_bytes(g_bytes_get_data(parents, nullptr), g_bytes_get_size(parents));
    digest.low ^= rule->command_hash;
    return digest;
}

/* A discovered input may change what the command writes, so that run's result must be fresh. */
static bool is_unsplit(Graph *graph, Digest group, Digest inputs)
{
    char name[DIGEST_TEXT_SIZE];
    digest_format(group, name);
    g_autoptr(GBytes) value = index_get_metadata(graph->index, UNSPLIT_TOPIC, name);
    size_t size = 0;
    const char *record = value ? g_bytes_get_data(value, &size) : nullptr;
    if (size <= sizeof inputs || memcmp(record, &inputs, sizeof inputs) != 0)
        return false;
    g_autofree char *path = g_strndup(record + sizeof inputs, size - sizeof inputs);
    return node_is_fresh(graph_get_node(graph, path));
}

static void record_unsplit(Graph *graph, const ActiveJob *active)
{
    const Digest group = active->job.split->group;
    const Digest inputs = compute_inputs_digest(active->job.rule, active->serialized_parents);
    if (is_unsplit(graph, group, inputs))
        return;
    char name[DIGEST_TEXT_SIZE];
    digest_format(group, name);
    g_autoptr(GString) record = g_string_new_len((const char *)&inputs, sizeof inputs);
    g_string_append(record, active->path);
    index_set_metadata(graph->index, UNSPLIT_TOPIC, name, record->str, record->len);
}

typedef struct {
    const Scheduler *scheduler;
    const Action *action;
    GPtrArray *paths;
} CandidateSearch;

static bool add_dated_path(const Date *date, void *data)
{
    const CandidateSearch *search = data;
    Binding binding = search->action->binding;
    binding.date = *date;
    char path[PATH_MAX];
    const size_t length = pattern_format(search->action->rule->objects[0], &binding, path);
    if (length > 0)
        g_ptr_array_add(search->paths, g_strndup(path, length));
    return true;
}

/* Every object of the group needs each parent, so the children of one parent include them all. */
static void add_dated_paths(CandidateSearch *search)
{
    const Rule *rule = search->action->rule;
    FOR_EACH_PARENT (edge, search->action) {
        const Parent *parent = &rule->parents[edge->entry];
        char path[PATH_MAX];
        Binding member;
        if (!parent->shares_year ||
            !pattern_match(parent->pattern, node_get_path(edge->node, path), &member))
            continue;
        if (pattern_is_ranged(parent->pattern))
            rule_foreach_date(rule, pattern_get_member_period(parent->pattern, &member),
                              add_dated_path, search);
        else
            parent_foreach_child_date(rule, parent, &member, add_dated_path, search);
        return;
    }
    CandidateIndex *candidates = resolver_get_candidates(search->scheduler->options.resolver);
    rule_foreach_date(
        rule, rule->needs_year_range ? candidate_index_get_year_range(candidates) : (Period){},
        add_dated_path, search);
}

static bool add_path(const char *path, void *paths)
{
    g_ptr_array_add(paths, g_strdup(path));
    return true;
}

/* A parameter's values are known only from earlier runs. */
static void add_stored_paths(const CandidateSearch *search, unsigned free_captures)
{
    const Action *action = search->action;
    size_t length = strlen(action->path);
    for (unsigned i = 0; i < MAX_CAPTURES; i++)
        if ((free_captures & (1U << i)) && action->binding.capture[i].text)
            length = MIN(length, (size_t)(action->binding.capture[i].text - action->path));
    g_autofree char *prefix = g_strndup(action->path, length);
    index_foreach_path(search->scheduler->graph->index, prefix, add_path, search->paths);
}

static void reserve_objects(const Scheduler *scheduler, const ActiveJob *active,
                            const GPtrArray *paths, JobSplit *split)
{
    Graph *graph = scheduler->graph;
    const Rule *rule = active->job.rule;
    const bool has_split = get_splitting_command(graph->index, rule) != 0;
    g_autoptr(GHashTable) seen_paths = g_hash_table_new(g_str_hash, g_str_equal);
    g_hash_table_add(seen_paths, (char *)active->path);
    for (guint i = 0; i < paths->len; i++) {
        char *path = paths->pdata[i];
        Binding binding;
        if (!g_hash_table_add(seen_paths, path) || rule_match(rule, path, &binding) < 0 ||
            job_table_find(scheduler->options.jobs, path) || tree_is_under_mount(graph->tree, path))
            continue;
        Node *node = resolve_path(scheduler->options.resolver, path);
        if (!node_is_buildable(node) || node->has_error || node->rule_id != rule->id ||
            !digest_equal(compute_split_group(node, rule), split->group))
            continue;
        SplitObject *reserved = job_split_reserve(split, path);
        reserved->object.previous_digests = index_list_digests(graph->index, path);
        reserved->object.evicted_digest = get_expendable_digest(&scheduler->options, path);
        reserved->needs_empty_path = has_split || reserved->object.previous_digests->len == 0;
    }
}

void plan_split(const Scheduler *scheduler, ActiveJob *active, const Node *node,
                const Action *action)
{
    const Rule *rule = action->rule;
    const FreeVariables variables = get_free_variables(rule);
    if (variables.fields == 0 && variables.captures == 0)
        return;
    g_autoptr(GBytes) parents = serialize_parents(scheduler->graph, node);
    const Digest group = compute_split_group(node, rule);
    if (is_unsplit(scheduler->graph, group, compute_inputs_digest(rule, parents)))
        return;
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    CandidateSearch search = {scheduler, action, paths};
    JobSplit *split = job_split_new();
    split->group = group;
    split->free_captures = variables.captures;
    if (variables.fields != 0)
        add_dated_paths(&search);
    if (variables.captures != 0) {
        split->pattern = pattern_copy(rule->objects[0]);
        add_stored_paths(&search, variables.captures);
    }
    reserve_objects(scheduler, active, paths, split);
    if (split->reserved->len == 0 && !split->pattern) {
        job_split_free(split);
        return;
    }
    active->job.split = split;
    active->serialized_parents = g_steal_pointer(&parents);
}

void record_split_outcome(Graph *graph, const ActiveJob *active)
{
    Index *index = graph->index;
    const Job *job = &active->job;
    const Rule *rule = job->rule;
    char name[DIGEST_TEXT_SIZE];
    const bool is_known_split = get_splitting_command(index, rule) == rule->command_hash;
    if (job->split->has_written && !is_known_split) {
        format_rule_name(rule, name);
        index_set_metadata(index, SPLIT_TOPIC, name, &rule->command_hash,
                           sizeof rule->command_hash);
    } else if (job->status == JOB_SUCCEEDED && !is_known_split) {
        record_unsplit(graph, active);
    }
}
