#include "cache/graph/node.h"

/* The array's capacity is `child_count` rounded up to a power of two. */
static void add_child(Node *parent, Node *child)
{
    const uint32_t count = parent->child_count++;
    if (count == 0) {
        parent->children.single = child;
        return;
    }
    if (count == 1) {
        Node *first = parent->children.single;
        parent->children.array = g_new(Node *, 2);
        parent->children.array[0] = first;
    } else if ((count & (count - 1)) == 0) {
        parent->children.array = g_renew(Node *, parent->children.array, (size_t)count * 2);
    }
    parent->children.array[count] = child;
}

static void set_marks(const Dependency *dependencies, uint32_t count, bool is_marked)
{
    for (uint32_t i = 0; i < count; i++)
        dependencies[i].node->is_marked = is_marked;
}

/* Former dependencies keep `node` as a child: a script's list may have a million entries. */
void node_set_dependencies(Node *node, const Dependency *dependencies, uint32_t count)
{
    set_marks(node->dependencies, node->dependency_count, true);
    node->is_unwatched = node->file.stat_valid && node->file.unwatched;
    for (uint32_t i = 0; i < count; i++) {
        Node *parent = dependencies[i].node;
        if (!parent->is_marked)
            add_child(parent, node);
        parent->is_marked = true;
        node->is_unwatched |= parent->is_unwatched;
    }
    set_marks(node->dependencies, node->dependency_count, false);
    set_marks(dependencies, count, false);
    g_free(node->dependencies);
    node->dependencies = g_memdup2(dependencies, count * sizeof *dependencies);
    node->dependency_count = count;
    node->recheck_epoch = 0;
}

/* Does nothing unless it halves the array, so that the cost per added child stays constant. */
static void remove_duplicate_children(Node *parent)
{
    g_autoptr(GHashTable) children = g_hash_table_new(nullptr, nullptr);
    for (uint32_t i = 0; i < parent->child_count; i++)
        g_hash_table_add(children, parent->children.array[i]);
    if (g_hash_table_size(children) > parent->child_count / 2)
        return;
    g_autofree Node **array = parent->children.array;
    const uint32_t count = parent->child_count;
    parent->child_count = 0;
    for (uint32_t i = 0; i < count; i++)
        if (g_hash_table_remove(children, array[i]))
            add_child(parent, array[i]);
}

/* `node` may be a former child already, but every object of a rule may share the dependency, so
 * searching its children each time would be quadratic. */
void node_add_dependency(Node *node, Dependency dependency)
{
    const uint32_t count = dependency.node->child_count;
    node->dependencies = g_renew(Dependency, node->dependencies, node->dependency_count + 1);
    node->dependencies[node->dependency_count++] = dependency;
    if (count > 2 && (count & (count - 1)) == 0)
        remove_duplicate_children(dependency.node);
    add_child(dependency.node, node);
}

void node_clear(Node *node)
{
    g_free(node->dependencies);
    if (node->child_count > 1)
        g_free(node->children.array);
}
