#include "cache/graph/traversal.h"

static void push_neighbours(GPtrArray *stack, const Node *node, const TraversalOptions *options)
{
    for (uint32_t i = 0; !options->filter && i < node->child_count; i++)
        g_ptr_array_add(stack, node_get_child(node, i));
    const uint32_t count = options->filter ? node->dependency_count : 0;
    for (uint32_t i = 0; i < count; i++) {
        const Dependency *edge =
            &node->dependencies[options->order == TRAVERSAL_POSTORDER ? count - 1 - i : i];
        if (options->filter(node, edge))
            g_ptr_array_add(stack, edge->node);
    }
}

void graph_traverse(Node *start, const TraversalOptions *options, TraversalVisitor *visit,
                    void *data)
{
    g_autoptr(GPtrArray) own_stack = options->stack ? nullptr : g_ptr_array_new();
    GPtrArray *stack = options->stack ? options->stack : own_stack;
    const guint bottom = stack->len;
    g_ptr_array_add(stack, start);
    for (guint head = bottom; stack->len > head;) {
        Node *node = options->order == TRAVERSAL_BREADTH_FIRST ? stack->pdata[head++]
                                                               : stack->pdata[--stack->len];
        /* In postorder, a nullptr lies on each node whose dependencies have been pushed. */
        if (!node) {
            g_assert(visit);
            visit(stack->pdata[--stack->len], data);
        } else if (options->visited && !g_hash_table_add(options->visited, node)) {
            continue;
        } else if (visit && options->order == TRAVERSAL_POSTORDER) {
            g_ptr_array_add(stack, node);
            g_ptr_array_add(stack, nullptr);
            push_neighbours(stack, node, options);
        } else if (!visit || visit(node, data)) {
            push_neighbours(stack, node, options);
        }
    }
    stack->len = bottom;
}

bool is_input_dependency(const Node *, const Dependency *dependency)
{
    return dependency->role != DEPENDENCY_EXISTENCE;
}

bool node_descends_from(Node *descendant, const Node *ancestor)
{
    g_autoptr(GHashTable) visited = g_hash_table_new(nullptr, nullptr);
    graph_traverse(descendant, &(TraversalOptions){is_input_dependency, .visited = visited},
                   nullptr, nullptr);
    return g_hash_table_contains(visited, ancestor);
}
