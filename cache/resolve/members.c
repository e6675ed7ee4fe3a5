/* Resolves a parent that is a file inside a directory object, its owner. Only a fresh, stored owner
 * shows whether such a member exists. Until then it exists tentatively, so that a request for its
 * child builds the owner, after which it is resolved again. */
#include "cache/resolve/members.h"

#include "cache/base/collections.h"
#include "cache/resolve/resolver_private.h"
#include "cache/store/manifest_cache.h"

/* Stands for the unknown members of an owner. No wildcard matches a name that starts with a dot. */
static constexpr char PLACEHOLDER_NAME[] = "...";

static bool is_member_parent(const RuleSet *rules, const char *path)
{
    Binding binding;
    for (size_t i = 0; i < rules->member_parent_count; i++)
        if (pattern_match(rules->member_parents[i]->pattern, path, &binding))
            return true;
    return false;
}

Node *find_owner(Graph *graph, const char *path)
{
    const char *name = strrchr(path, '/');
    if (graph->rules->member_parent_count == 0 || !name ||
        !(g_str_equal(name + 1, PLACEHOLDER_NAME) || is_member_parent(graph->rules, path)))
        return nullptr;
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        g_autofree char *ancestor = g_strndup(path, (size_t)(slash - path));
        Binding binding;
        unsigned index = 0;
        const Rule *rule = ruleset_find(graph->rules, ancestor, 0, &binding, &index);
        if (rule && pattern_is_directory(rule->objects[index]))
            return graph_get_node(graph, ancestor);
    }
    return nullptr;
}

static Node *get_placeholder_member(Graph *graph, const Node *owner)
{
    char owner_path[PATH_MAX];
    g_autofree char *path =
        g_strconcat(node_get_path(owner, owner_path), "/", PLACEHOLDER_NAME, nullptr);
    return graph_get_node(graph, path);
}

typedef struct {
    ResolveContext *context;
    GPtrArray *placeholders;
    GHashTable *visited_rules; /* Rule -> whether it was visited with a date */
} PlaceholderSearch;

static void add_placeholders(const PlaceholderSearch *search, const Rule *rule,
                             const Parent *parent, const Binding *expected)
{
    ResolveContext *context = search->context;
    const CandidateGroup *owners = candidate_index_get_owners(context->candidates, rule, parent);
    resolve_dependency(context, owners->node);
    for (guint i = 0; i < owners->members->len; i++) {
        const GroupMember owner = g_array_index(owners->members, GroupMember, i);
        Binding binding = {.date = owner.date};
        char path[PATH_MAX];
        if (!bindings_conflict(&binding, expected, false) &&
            pattern_match_directory(parent->pattern, node_get_path(owner.node, path), &binding) &&
            !bindings_conflict(&binding, expected, true))
            g_ptr_array_add(search->placeholders,
                            get_placeholder_member(context->graph, owner.node));
    }
}

/* Returns whether each file of `parent` has the year of the object that needs it. */
static bool has_same_year(const Rule *rule, const Parent *parent)
{
    const DateSet *object_dates = rule_get_date_set(rule);
    const DateSet *parent_dates = pattern_get_date_set(parent->pattern);
    return parent->shares_year && window_is_identity(&parent->window) && !object_dates->step &&
           !parent_dates->step && !object_dates->is_iso_week && !parent_dates->is_iso_week &&
           !pattern_is_ranged(parent->pattern);
}

/* Beyond the first parent, only the year narrows the search. */
static void find_placeholders(const PlaceholderSearch *search, const Rule *rule,
                              const Parent *parent, const Binding *expected)
{
    if (parent->may_be_member)
        add_placeholders(search, rule, parent, expected);
    const int16_t year = expected->date.field[FIELD_YEAR];
    for (size_t i = 0; !parent->may_recurse && i < parent->producer_count; i++) {
        const Rule *producer = parent->producers[i].rule;
        void *was_dated = nullptr;
        if (g_hash_table_lookup_extended(search->visited_rules, producer, nullptr, &was_dated) &&
            (!was_dated || year != FIELD_UNSET))
            continue;
        g_hash_table_insert(search->visited_rules, (Rule *)producer,
                            GINT_TO_POINTER(year != FIELD_UNSET));
        for (size_t j = 0; j < producer->parent_count; j++) {
            Binding next = {.date = DATE_UNSET};
            if (has_same_year(producer, &producer->parents[j]))
                next.date.field[FIELD_YEAR] = year;
            find_placeholders(search, producer, &producer->parents[j], &next);
        }
    }
}

GPtrArray *list_placeholder_members(ResolveContext *context, const Rule *rule, const Parent *parent,
                                    const Binding *expected)
{
    g_autoptr(GHashTable) visited_rules = pointer_set_new();
    const PlaceholderSearch search = {context, g_ptr_array_new(), visited_rules};
    find_placeholders(&search, rule, parent, expected);
    return search.placeholders;
}

GPtrArray *member_list_files(const Graph *graph, const Node *node, const Node *owner,
                             Digest manifest)
{
    char path[PATH_MAX], owner_path[PATH_MAX];
    const char *name = node_get_path(node, path) + strlen(node_get_path(owner, owner_path)) + 1;
    GPtrArray *files = g_ptr_array_new();
    const ManifestEntry *member = g_str_equal(name, PLACEHOLDER_NAME)
                                      ? nullptr
                                      : index_find_member(graph->index, manifest, name);
    const GArray *entries = member ? index_list_members(graph->index, manifest) : nullptr;
    if (!entries)
        return files;
    g_ptr_array_add(files, (ManifestEntry *)member);
    const char *extension = strrchr(node->file.name + 1, '.');
    const size_t stem_length = strlen(name) - (extension ? strlen(extension) : 0);
    const ManifestEntry *first = (const ManifestEntry *)entries->data, *entry = member;
    while (entry > first && strncmp(entry[-1].name, name, stem_length) == 0)
        entry--;
    for (; entry < first + entries->len && strncmp(entry->name, name, stem_length) == 0; entry++)
        if (entry != member && entry->role == ENTRY_FILE && entry->name[stem_length] == '.' &&
            !strchr(entry->name + stem_length, '/'))
            g_ptr_array_add(files, (ManifestEntry *)entry);
    return files;
}

static Digest compute_member_digest(const GPtrArray *files)
{
    if (files->len == 1)
        return ((const ManifestEntry *)files->pdata[0])->blob.digest;
    g_autoptr(GString) text = g_string_new(nullptr);
    for (guint i = 0; i < files->len; i++) {
        const ManifestEntry *entry = files->pdata[i];
        g_string_append_len(text, entry->name, (gssize)strlen(entry->name) + 1);
        g_string_append_len(text, (const char *)&entry->blob.digest, sizeof(Digest));
    }
    return digest_bytes(text->str, text->len);
}

NodeKind resolve_member(ResolveContext *context, const Node *owner)
{
    Node *node = context->node;
    Version version;
    get_last_dependency(context)->role = DEPENDENCY_PARENT;
    const bool is_stored = node_get_current_version(context->graph, owner, &version) &&
                           version.is_stored &&
                           (!version.blob.is_directory ||
                            index_list_members(context->graph->index, version.blob.digest));
    g_autoptr(GPtrArray) files =
        is_stored && version.blob.is_directory
            ? member_list_files(context->graph, node, owner, version.blob.digest)
            : g_ptr_array_new();
    if (!is_stored || !node_is_fresh(owner) ||
        !digest_equal(version.blob.digest, owner->file.digest)) {
        context->is_tentative = true;
        context->is_speculative = is_stored && files->len == 0;
        return NODE_MEMBER;
    }
    context->is_dropped = files->len == 0;
    if (files->len == 0)
        return NODE_ABSENT;
    char owner_path[PATH_MAX];
    if (((const ManifestEntry *)files->pdata[0])->role != ENTRY_FILE)
        context->error_message = g_strdup_printf("it is not a regular file; make %s/ the parent",
                                                 node_get_path(owner, owner_path));
    node->file.digest = compute_member_digest(files);
    node->file.hashed = false;
    return NODE_MEMBER;
}
