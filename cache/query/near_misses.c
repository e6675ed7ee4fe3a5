#include "cache/query/near_misses.h"

#include "cache/base/collections.h"
#include "cache/base/compression.h"
#include "cache/base/file_io.h"
#include "cache/runtime/operation.h"
#include "rules/pattern/index.h"
#include "rules/pattern/near_miss.h"
#include "rules/pattern/parse.h"
#include "rules/pattern/path.h"

#include <unistd.h>

static constexpr size_t ENTRIES_PER_BATCH = 20'000; /* between checks for a stopping runtime */
static constexpr guint MAX_MESSAGES = 20;
static constexpr guint MAX_GROUPS = 1000;

typedef struct {
    const Pattern *pattern;
    RuleLocation location;
} SourcePattern;

typedef struct {
    char *path;      /* empty, or with a trailing slash */
    GArray *sources; /* SourcePattern that may miss beneath it */
} PendingDirectory;

/* The files that miss one pattern for one cause. */
typedef struct {
    SourcePattern source;
    char *cause, *example;
    bool is_example_in_focus;
    size_t count;
} NearMissGroup;

/* While the worker runs, it alone uses the fields after `data`. */
typedef struct {
    Operation operation;
    NearMissCallback *done;
    void *data;
    GPtrArray *patterns; /* copies of every object, parent and problem */
    PatternIndex *index; /* of `patterns` */
    GPtrArray *ignored_suffixes;
    char *mount_point; /* canonical, or nullptr */
    char *only_path;   /* canonical, or nullptr */
    Date focus;        /* of the object that is being explained */
    GQueue directories;
    GHashTable *groups; /* by pattern and cause */
} NearMissScan;

static void pending_directory_free(void *data)
{
    PendingDirectory *directory = data;
    g_free(directory->path);
    g_array_unref(directory->sources);
    g_free(directory);
}

static void group_free(void *data)
{
    NearMissGroup *group = data;
    g_free(group->cause);
    g_free(group->example);
    g_free(group);
}

static void finish_scan(NearMissScan *scan, GPtrArray *messages, const GError *error)
{
    operation_finish(&scan->operation, false);
    scan->done(messages, error, scan->data);
    pattern_index_free(scan->index);
    g_ptr_array_unref(scan->patterns);
    g_ptr_array_unref(scan->ignored_suffixes);
    g_queue_clear_full(&scan->directories, pending_directory_free);
    g_hash_table_unref(scan->groups);
    g_free(scan->mount_point);
    g_free(scan->only_path);
    g_free(scan);
}

static void abort_scan(void *scan, const GError *error)
{
    finish_scan(scan, nullptr, error);
}

static bool is_in_focus(const NearMissScan *scan, const Date *date)
{
    for (DateField field = 0; field < FIELD_COUNT; field++)
        if (scan->focus.field[field] != FIELD_UNSET && date->field[field] != FIELD_UNSET &&
            scan->focus.field[field] != date->field[field])
            return false;
    return true;
}

static void add_miss(NearMissScan *scan, SourcePattern source, const char *path,
                     const NearMiss *miss)
{
    g_autofree char *key =
        g_strconcat(pattern_get_text(source.pattern), "\n", miss->cause, nullptr);
    NearMissGroup *group = g_hash_table_lookup(scan->groups, key);
    if (!group && g_hash_table_size(scan->groups) == MAX_GROUPS)
        return;
    if (!group) {
        group = g_new(NearMissGroup, 1);
        *group = (NearMissGroup){source, .cause = g_strdup(miss->cause)};
        g_hash_table_insert(scan->groups, g_steal_pointer(&key), group);
    }
    const bool in_focus = is_in_focus(scan, &miss->date);
    if (group->count++ == 0 ||
        (in_focus == group->is_example_in_focus ? strverscmp(path, group->example) < 0
                                                : in_focus)) {
        g_free(group->example);
        group->example = g_strdup(path);
        group->is_example_in_focus = in_focus;
    }
}

static bool is_used(const NearMissScan *scan, const char *path)
{
    return pattern_index_find(scan->index, path, 0, &(Binding){}) >= 0;
}

static void check_file(NearMissScan *scan, const GArray *sources, const char *path)
{
    if ((scan->only_path && !g_str_equal(path, scan->only_path)) || is_used(scan, path))
        return;
    for (guint i = 0; i < scan->ignored_suffixes->len; i++)
        if (g_str_has_suffix(path, scan->ignored_suffixes->pdata[i]))
            return;
    g_autofree char *unpacked =
        g_strndup(path, strlen(path) - strlen(compression_get_suffix(compression_from_path(path))));
    if (!g_str_equal(unpacked, path) && is_used(scan, unpacked))
        return;
    for (guint i = 0; i < sources->len; i++) {
        const SourcePattern source = g_array_index(sources, SourcePattern, i);
        g_auto(NearMiss) miss = {};
        if (!pattern_find_near_miss(source.pattern, unpacked, &miss) &&
            (g_str_equal(unpacked, path) || !pattern_find_near_miss(source.pattern, path, &miss)))
            continue;
        /* A file beside the right one, such as its checksum or header, is no mistake. */
        if (!miss.expected_path || access(miss.expected_path, F_OK) != 0)
            add_miss(scan, source, path, &miss);
        return;
    }
}

static void enqueue_subdirectory(NearMissScan *scan, const GArray *sources, const char *path)
{
    PendingDirectory *directory = g_new(PendingDirectory, 1);
    *directory = (PendingDirectory){g_strconcat(path, "/", nullptr),
                                    g_array_new(false, false, sizeof(SourcePattern))};
    for (guint i = 0; i < sources->len; i++)
        if (pattern_may_miss_under(g_array_index(sources, SourcePattern, i).pattern,
                                   directory->path))
            g_array_append_val(directory->sources, g_array_index(sources, SourcePattern, i));
    if (directory->sources->len > 0)
        g_queue_push_head(&scan->directories, directory);
    else
        pending_directory_free(directory);
}

static bool may_list(const NearMissScan *scan, const char *directory)
{
    return !(scan->mount_point && path_strip_directory(directory, scan->mount_point)) &&
           (!scan->only_path || g_str_has_prefix(scan->only_path, directory));
}

static void scan_batch(void *data, size_t)
{
    NearMissScan *scan = data;
    if (!scan->index)
        scan->index =
            pattern_index_new((const Pattern *const *)scan->patterns->pdata, scan->patterns->len);
    for (size_t count = 0; count < ENTRIES_PER_BATCH && scan->directories.length > 0;) {
        PendingDirectory *directory = g_queue_pop_head(&scan->directories);
        g_autoptr(DIR) entries = may_list(scan, directory->path)
                                     ? opendir(*directory->path ? directory->path : ".")
                                     : nullptr;
        for (const struct dirent *entry; entries && (entry = readdir(entries)); count++) {
            if (*entry->d_name == '.')
                continue;
            g_autofree char *path = g_strconcat(directory->path, entry->d_name, nullptr);
            check_file(scan, directory->sources, path);
            if (entry->d_type != DT_REG)
                enqueue_subdirectory(scan, directory->sources, path);
        }
        pending_directory_free(directory);
    }
}

static char *format_group(const NearMissGroup *group)
{
    g_autofree char *file = g_path_get_basename(group->source.location.file);
    g_autofree char *subject =
        group->count == 1
            ? g_strdup_printf("%s almost matches", group->example)
            : g_strdup_printf("%s and %zu more almost match", group->example, group->count - 1);
    return g_strdup_printf("%s %s (%s:%u), but %s", subject,
                           pattern_get_text(group->source.pattern), file,
                           group->source.location.line, group->cause);
}

static void continue_scan(void *data)
{
    NearMissScan *scan = data;
    if (scan->directories.length > 0) {
        operation_offload(&scan->operation, 1, scan_batch, continue_scan);
        return;
    }
    g_autoptr(GPtrArray) messages = string_array_new();
    GHashTableIter groups;
    g_hash_table_iter_init(&groups, scan->groups);
    for (void *group; g_hash_table_iter_next(&groups, nullptr, &group);)
        g_ptr_array_add(messages, format_group(group));
    g_ptr_array_sort(messages, compare_string_pointers);
    if (messages->len > MAX_MESSAGES) {
        char *summary =
            g_strdup_printf("and %u more kinds of near miss", messages->len - MAX_MESSAGES);
        g_ptr_array_set_size(messages, MAX_MESSAGES);
        g_ptr_array_add(messages, summary);
    }
    finish_scan(scan, messages, nullptr);
}

static void add_ancestor_rules(GHashTable *rules, const Rule *first)
{
    g_autoptr(GPtrArray) pending = g_ptr_array_new();
    if (g_hash_table_add(rules, (Rule *)first))
        g_ptr_array_add(pending, (Rule *)first);
    for (guint i = 0; i < pending->len; i++) {
        const Rule *rule = pending->pdata[i];
        for (const Parent *parent = rule->parents; parent < rule->parents + rule->parent_count;
             parent++)
            for (size_t j = 0; j < parent->producer_count; j++)
                if (g_hash_table_add(rules, (Rule *)parent->producers[j].rule))
                    g_ptr_array_add(pending, (Rule *)parent->producers[j].rule);
    }
}

/* Returns the set of rules to cover, or nullptr for all. */
static GHashTable *set_focus(NearMissScan *scan, const Runtime *runtime, const char *path)
{
    const RuleSet *rules = runtime_get_rules(runtime);
    CanonicalPaths candidates;
    path_map_to_canonical(runtime_get_path_map(runtime), path, &candidates);
    g_autoptr(GHashTable) covered = pointer_set_new();
    Binding binding;
    for (unsigned i = 0; i < candidates.count; i++) {
        for (const Rule *rule = ruleset_find(rules, candidates.paths[i], 0, &binding, nullptr);
             rule;
             rule = ruleset_find(rules, candidates.paths[i], rule->id + 1, &binding, nullptr)) {
            scan->focus = binding.date;
            add_ancestor_rules(covered, rule);
        }
    }
    if (g_hash_table_size(covered) > 0)
        return g_steal_pointer(&covered);
    scan->only_path = g_strdup(candidates.count > 0 ? candidates.paths[0] : path);
    return nullptr;
}

static bool has_source_files(const Parent *parent)
{
    for (size_t i = 0; i < parent->producer_count; i++) {
        const Producer producer = parent->producers[i];
        if (pattern_is_subsequence(producer.rule->objects[producer.object_index],
                                   parent->pattern) &&
            pattern_is_subsequence(parent->pattern, producer.rule->objects[producer.object_index]))
            return false;
    }
    return !parent->is_script && !pattern_is_url(parent->pattern) &&
           !pattern_is_literal(parent->pattern);
}

static void add_source(NearMissScan *scan, GHashTable *roots, SourcePattern source)
{
    const char *prefix = pattern_get_prefix(source.pattern), *slash = strrchr(prefix, '/');
    g_autofree char *path = g_strndup(prefix, slash ? (size_t)(slash + 1 - prefix) : 0);
    PendingDirectory *directory = g_hash_table_lookup(roots, path);
    if (!directory) {
        directory = g_new(PendingDirectory, 1);
        *directory = (PendingDirectory){g_steal_pointer(&path),
                                        g_array_new(false, false, sizeof(SourcePattern))};
        g_hash_table_insert(roots, directory->path, directory);
        g_queue_push_tail(&scan->directories, directory);
    }
    g_array_append_val(directory->sources, source);
}

static void add_rules(NearMissScan *scan, const RuleSet *rules, GHashTable *covered)
{
    g_autoptr(GHashTable) roots = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t id = 0; id < rules->rule_count; id++) {
        const Rule *rule = rules->rules[id];
        for (size_t i = 0; i < rule->object_count; i++)
            g_ptr_array_add(scan->patterns, pattern_copy(rule->objects[i]));
        for (size_t i = 0; i < rule->parent_count; i++) {
            Pattern *pattern = pattern_copy(rule->parents[i].pattern);
            g_ptr_array_add(scan->patterns, pattern);
            if (has_source_files(&rule->parents[i]) &&
                (!covered || g_hash_table_contains(covered, rule)))
                add_source(scan, roots, (SourcePattern){pattern, rule->location});
        }
        if (rule->options.claim && *rule->options.claim == '.')
            g_ptr_array_add(scan->ignored_suffixes, g_strdup(rule->options.claim));
        if (rule->options.after == AFTER_RENAME)
            g_ptr_array_add(scan->ignored_suffixes, g_strdup(rule->options.after_argument));
    }
    for (size_t i = 0; i < rules->problem_count; i++)
        g_ptr_array_add(scan->patterns, pattern_copy(rules->problems[i].pattern));
}

void query_near_misses(Runtime *runtime, const char *path, NearMissCallback *done, void *data)
{
    static const OperationType TYPE = {continue_scan, abort_scan};
    static const char *const TEMPORARY_SUFFIXES[] = {"~", ".tmp", ".part"};
    runtime_enter(runtime);
    const RuleSet *rules = runtime_get_rules(runtime);
    const char *mount_point = runtime_get_options(runtime)->mount_point;
    NearMissScan *scan = g_new(NearMissScan, 1);
    *scan = (NearMissScan){
        .done = done,
        .data = data,
        .patterns = g_ptr_array_new_with_free_func((GDestroyNotify)pattern_free),
        .ignored_suffixes = string_array_new(),
        .mount_point = mount_point ? path_canonicalize(mount_point, rules->directory) : nullptr,
        .focus = DATE_UNSET,
        .groups = string_map_new(group_free),
    };
    for (size_t i = 0; i < G_N_ELEMENTS(TEMPORARY_SUFFIXES); i++)
        g_ptr_array_add(scan->ignored_suffixes, g_strdup(TEMPORARY_SUFFIXES[i]));
    g_autoptr(GHashTable) covered = path ? set_focus(scan, runtime, path) : nullptr;
    add_rules(scan, rules, covered);
    operation_start(&scan->operation, runtime, &TYPE);
    runtime_leave(runtime);
}
