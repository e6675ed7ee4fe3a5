#include "cache/vfs/read_ahead.h"

#include <stdlib.h>

static constexpr unsigned MIN_SEQUENCE_LENGTH = 3;
static constexpr unsigned WINDOW_PER_SLOT = 2;
static constexpr guint MAX_GAP = 400; /* consecutive candidates that are not offered */

/* Consecutive accesses to the members of one rule. */
typedef struct {
    Node *last_accessed, *last_requested;
    unsigned length;
} AccessSequence;

struct ReadAhead {
    Runtime *runtime;
    GHashTable *sequences; /* by Rule; only those on which a reader has blocked */
};

static void clear_sequences(void *sequences)
{
    g_hash_table_remove_all(sequences);
}

ReadAhead *read_ahead_new(Runtime *runtime)
{
    ReadAhead *read_ahead = g_new(ReadAhead, 1);
    *read_ahead = (ReadAhead){runtime, g_hash_table_new_full(nullptr, nullptr, nullptr, g_free)};
    runtime_add_observer(runtime, &(RuntimeObserver){.graph_released = clear_sequences,
                                                     .data = read_ahead->sequences});
    return read_ahead;
}

void read_ahead_free(ReadAhead *read_ahead)
{
    g_hash_table_unref(read_ahead->sequences);
    g_free(read_ahead);
}

/* Returns up to `count` offered members after `node`. */
static GPtrArray *list_successors(const Runtime *runtime, const Rule *rule, Node *node, guint count)
{
    const GPtrArray *members = candidate_index_list_sorted(runtime_get_candidates(runtime), rule);
    void **match = bsearch(&node, members->pdata, members->len, sizeof(void *), compare_node_paths);
    GPtrArray *successors = g_ptr_array_sized_new(count);
    const guint first = match ? (guint)(match - members->pdata) + 1 : members->len;
    const guint end = MIN(members->len, first + count + MAX_GAP);
    for (guint i = first; i < end && successors->len < count; i++)
        if (node_exists(resolve_node(runtime_get_resolver(runtime), members->pdata[i])))
            g_ptr_array_add(successors, members->pdata[i]);
    return successors;
}

static bool continues_sequence(const Runtime *runtime, const Rule *rule,
                               const AccessSequence *sequence, const Node *node)
{
    if (file_compare_paths(&sequence->last_accessed->file, &node->file) >= 0)
        return false;
    /* Finding the successor lists the whole type, which two reads do not justify. */
    if (sequence->length + 1 < MIN_SEQUENCE_LENGTH)
        return true;
    g_autoptr(GPtrArray) successors = list_successors(runtime, rule, sequence->last_accessed, 1);
    return successors->len == 1 && successors->pdata[0] == node;
}

/* Returns whether anything in the window had to be requested. */
static bool request_successors(Runtime *runtime, const Rule *rule, AccessSequence *sequence)
{
    const guint window = job_table_get_slot_count(runtime_get_jobs(runtime)) * WINDOW_PER_SLOT;
    g_autoptr(GPtrArray) successors =
        list_successors(runtime, rule, sequence->last_accessed, window);
    g_autoptr(GPtrArray) goals = g_ptr_array_new();
    for (guint i = 0; i < successors->len; i++) {
        Node *node = successors->pdata[i];
        if (sequence->last_requested &&
            file_compare_paths(&node->file, &sequence->last_requested->file) <= 0)
            continue;
        sequence->last_requested = node;
        if (node_is_buildable(node) && !node_has_content(node))
            g_ptr_array_add(goals, node);
    }
    if (goals->len == 0)
        return false;
    const GoalOptions options = {REQUIRE_CONTENT, PRIORITY_READ_AHEAD, .started_by = "read-ahead"};
    goal_set_release(
        goal_set_new(runtime_get_scheduler(runtime), g_steal_pointer(&goals), &options), false);
    runtime_wake(runtime);
    return true;
}

void read_ahead_record_access(ReadAhead *read_ahead, Node *node, bool is_blocked)
{
    Runtime *runtime = read_ahead->runtime;
    GHashTable *sequences = read_ahead->sequences;
    if (!node_is_buildable(node) || (!is_blocked && g_hash_table_size(sequences) == 0))
        return;
    const Rule *rule = node_get_rule(runtime_get_graph(runtime), node);
    AccessSequence *sequence = g_hash_table_lookup(sequences, rule);
    if (sequence && sequence->last_accessed == node)
        return;
    if (!sequence || !continues_sequence(runtime, rule, sequence, node)) {
        const AccessSequence start = {node, .length = 1};
        if (is_blocked)
            g_hash_table_insert(sequences, (Rule *)rule, g_memdup2(&start, sizeof start));
        else
            g_hash_table_remove(sequences, rule);
        return;
    }
    sequence->last_accessed = node;
    if (++sequence->length >= MIN_SEQUENCE_LENGTH &&
        job_table_can_read_ahead(runtime_get_jobs(runtime), rule) &&
        !request_successors(runtime, rule, sequence) && !is_blocked)
        g_hash_table_remove(sequences, rule);
}
