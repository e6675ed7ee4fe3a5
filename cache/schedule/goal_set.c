/* Starts a task for each goal, then waits for each in turn. */
#include "cache/schedule/private.h"

#include <errno.h>

static constexpr unsigned MAX_GOAL_ROUNDS = 10;

GoalSet *goal_set_new(Scheduler *scheduler, GPtrArray *goals, const GoalOptions *options)
{
    GoalSet *goal_set = g_new(GoalSet, 1);
    *goal_set = (GoalSet){
        .scheduler = scheduler,
        .options = *options,
        .trigger = limit_table_new_trigger(scheduler->options.limits),
        .start_time =
            options->start_time ? options->start_time : loop_get_time(scheduler->graph->loop),
        .reference_count = 1,
        .goals = goals,
    };
    goal_set->options.started_by = g_intern_string(options->started_by);
    if (goals)
        goal_set->root_task = task_new(goal_set, nullptr, options->required_state);
    return goal_set;
}

void goal_set_release(GoalSet *goal_set, bool cancel)
{
    goal_set->options.done = nullptr;
    goal_set->is_cancelled = cancel;
    if (goal_set->freeze) {
        const SchedulerOptions *options = &goal_set->scheduler->options;
        freeze_release(g_steal_pointer(&goal_set->freeze));
        options->has_work(options->data);
    }
    if (cancel)
        g_clear_pointer(&goal_set->root_task, task_end);
    goal_set_unref(goal_set);
}

void freeze_unstable_sources(const Task *task)
{
    GoalSet *goal_set = task->goal_set;
    goal_set->is_unstable |= task->run_count > 0;
    if (!goal_set->is_unstable || task_get_priority(task) != PRIORITY_READER ||
        !goal_set->options.done || (goal_set->freeze && freeze_is_active(goal_set->freeze)))
        return;
    g_clear_pointer(&goal_set->freeze, freeze_release);
    goal_set->freeze =
        graph_freeze(task_get_graph(task), resolve_node(goal_set->scheduler->options.resolver,
                                                        goal_set->goals->pdata[0]));
}

const GPtrArray *goal_set_get_goals(const GoalSet *goal_set)
{
    return goal_set->goals;
}

/* Rechecks each time, because `goal` may have gained unwatched ancestors that were last checked
 * before the GoalSet began. */
static Task *request_goal(GoalSet *goal_set, Node *goal)
{
    recheck_node(goal_set->scheduler->options.resolver, goal, goal_set->options.since);
    return task_request(goal_set, goal, goal_set->options.required_state);
}

void goal_set_step(GoalSet *goal_set)
{
    Task *root = goal_set->root_task;
    const GPtrArray *goals = goal_set->goals;
    if (goal_set->started_count < goals->len) {
        task_wake(root);
        request_goal(goal_set, goals->pdata[goal_set->started_count++]);
        return;
    }
    for (; root->cursor < goals->len; root->cursor++, root->round_count = 0) {
        Task *task = request_goal(goal_set, goals->pdata[root->cursor]);
        if (!task)
            continue;
        if (root->round_count++ < MAX_GOAL_ROUNDS) {
            task_move(root, &task->waiters);
            return;
        }
        BuildError error = {task->node, EAGAIN, g_strdup(UNSTABLE_INPUTS),
                            .retry_time = task_get_time(root) + SECOND};
        goal_set_add_error(goal_set, task->node, g_rc_box_dup(sizeof error, &error));
    }
    goal_set->root_task = nullptr;
    if (goal_set->options.done)
        goal_set->options.done(goal_set->options.data);
    task_end(root);
}
