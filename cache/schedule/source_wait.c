/* Waits for sources that are still being written, or have not settled. */
#include "cache/base/file_io.h"
#include "cache/base/filesystem.h"
#include "cache/schedule/private.h"

#include <errno.h>
#include <fcntl.h>

static constexpr Time MIN_WRITER_POLL_DELAY = SECOND / 1000;
static constexpr unsigned MAX_BACKOFF_SHIFT = 9;
static constexpr Time CLOSE_POLL_DELAY = SECOND; /* a close ends the wait for an upload early */
static constexpr Time REMOVAL_QUIET_TIME = 2 * SECOND;

#define BEING_WRITTEN "%s is still being written; a file that stays open needs the option `growing`"
#define UNSETTLED "%s has not settled yet"

/* Returns whether `task` may block until `wake_time`. Eager tasks have no timeout. */
static bool can_wait_until(const Task *task, Time wake_time)
{
    const Priority priority = task_get_priority(task);
    if (task->required_state == REQUIRE_FRESHNESS || priority == PRIORITY_READ_AHEAD)
        return false;
    return priority == PRIORITY_EAGER ||
           wake_time < task->goal_set->start_time + SOURCE_WAIT_TIMEOUT;
}

/* Polls, because inotify reports a close just before it takes effect, and never if unwatched. */
void await_writer(Task *task, Node *source)
{
    const Time now = task_get_time(task);
    char path[PATH_MAX];
    if (!can_wait_until(task, now)) {
        task_fail(task, (BuildError){.code = EAGAIN, .retry_time = now + SECOND}, BEING_WRITTEN,
                  node_get_path(source, path));
        return;
    }
    const unsigned shift = MIN(task->sleep_count, MAX_BACKOFF_SHIFT);
    tree_invalidate_file(task_get_graph(task)->tree, &source->file);
    task->sleep_count = shift + 1;
    task->has_seen_writer = true;
    const Time wake_time = now + (MIN_WRITER_POLL_DELAY << shift);
    task_sleep(task, can_wait_until(task, wake_time)
                         ? wake_time
                         : task->goal_set->start_time + SOURCE_WAIT_TIMEOUT);
}

Time get_source_ctime(const Scheduler *scheduler, const Node *source)
{
    char location[PATH_MAX];
    struct statx status;
    tree_get_disk_path(scheduler->graph->tree, &source->file, location);
    return stat_uncached(AT_FDCWD, location, &status) ? timestamp_to_microseconds(status.stx_ctime)
                                                      : 0;
}

/* Returns when `source`, or all that it contains, will have settled, or 0 if it has. */
static Time get_source_settle_time(const SourceTree *tree, const Rule *rule, Node *source)
{
    Time time = tree_get_settle_time(tree, &source->file, &rule->options,
                                     rule->options.growing ? 0 : UPLOAD_BUILD_DELAY);
    if (!source->file.is_directory)
        return time;
    FOR_EACH_PARENT (edge, source) {
        const Time entry_time =
            node_is_local_file(edge->node) ? get_source_settle_time(tree, rule, edge->node) : 0;
        time = MAX(time, entry_time);
    }
    return time;
}

static Time get_settle_time(const Scheduler *scheduler, const Rule *rule, const Dependency *edge)
{
    return rule->parents[edge->entry].is_script
               ? 0
               : get_source_settle_time(scheduler->graph->tree, rule, edge->node);
}

bool await_sources(Task *task, const Rule *rule)
{
    FOR_EACH_PARENT (edge, task->node) {
        Node *source = edge->node;
        if (!node_is_local_file(source))
            continue;
        if (source->file.has_writer && !rule->options.growing) {
            task->round_count = 0;
            await_writer(task, source);
            return false;
        }
        const Time settle_time = get_settle_time(task_get_scheduler(task), rule, edge);
        if (settle_time == 0)
            continue;
        char path[PATH_MAX];
        task->round_count = 0;
        tree_invalidate_file(task_get_graph(task)->tree, &source->file);
        if (can_wait_until(task, settle_time))
            task_sleep(task, rule->options.has_settle
                                 ? settle_time
                                 : MIN(settle_time, task_get_time(task) + CLOSE_POLL_DELAY));
        else
            task_fail(task, (BuildError){.code = EAGAIN, .retry_time = settle_time}, UNSETTLED,
                      node_get_path(source, path));
        return false;
    }
    return true;
}

/* Returns the mtime of the nearest directory of `source` that exists. */
static Time get_directory_mtime(const Node *source)
{
    struct statx status;
    for (const SourceDirectory *directory = source->file.dir; directory;
         directory = directory->parent)
        if (stat_uncached(AT_FDCWD, *directory->path ? directory->path : ".", &status))
            return timestamp_to_microseconds(status.stx_mtime);
    return 0;
}

/* A purge deletes in any order, so until it ends it may look like a removal. */
bool await_removals(Task *task)
{
    const Graph *graph = task_get_graph(task);
    Version current;
    if (!node_get_current_version(graph, task->node, &current))
        return true;
    g_auto(InputStates) inputs =
        input_states_load(task_get_scheduler(task)->options.resolver, task->node, &current);
    const Time now = task_get_time(task);
    const Node *removed = nullptr;
    Time quiet_time = now;
    for (const InputState *input = inputs.states; input < inputs.states + inputs.count; input++) {
        const Time time = input->exists || !(input->recorded->flags & INPUT_DATED)
                              ? 0
                              : get_directory_mtime(input->node) + REMOVAL_QUIET_TIME;
        /* An mtime in the future does not count. */
        if (time > quiet_time && time <= now + 2 * REMOVAL_QUIET_TIME) {
            quiet_time = time;
            removed = input->node;
        }
    }
    if (!removed)
        return true;
    char path[PATH_MAX];
    if (!can_wait_until(task, quiet_time)) {
        task_fail(task, (BuildError){.code = EAGAIN, .retry_time = quiet_time},
                  "%s was removed, and its directory is still changing",
                  node_get_path(removed, path));
        return false;
    }
    /* Unwatched sources are checked only once for each request otherwise. */
    for (size_t i = 0; i < inputs.count; i++)
        if (inputs.states[i].node->is_unwatched && node_is_local_file(inputs.states[i].node))
            tree_invalidate_file(graph->tree, &inputs.states[i].node->file);
    task->round_count = 0;
    task_sleep(task, quiet_time);
    return false;
}

static bool has_writer(const SourceTree *tree, const Node *source)
{
    for (const Task *task = source->tasks; task; task = task->next)
        if (task->has_seen_writer && !source->file.hashed)
            return true;
    if (source->file.has_writer || !source->file.needs_rehash)
        return source->file.has_writer;
    /* Each write clears `has_writer`, until the file is next hashed. */
    char path[PATH_MAX];
    tree_get_disk_path(tree, &source->file, path);
    scoped_fd const int fd = open_regular_file(path);
    return fd >= 0 && detect_file_writers(fd) == WRITERS_PRESENT;
}

char *scheduler_describe_source_wait(const Scheduler *scheduler, const Node *node)
{
    const Rule *rule = node_get_rule(scheduler->graph, node);
    char path[PATH_MAX];
    FOR_EACH_PARENT (edge, node) {
        if (!node_is_local_file(edge->node))
            continue;
        if (!rule->options.growing && has_writer(scheduler->graph->tree, edge->node))
            return g_strdup_printf(BEING_WRITTEN, node_get_path(edge->node, path));
        if (get_settle_time(scheduler, rule, edge) != 0)
            return g_strdup_printf(UNSETTLED, node_get_path(edge->node, path));
    }
    return nullptr;
}
