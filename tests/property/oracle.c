/* Freshness, builds and eviction. */
#include "tests/property/oracle_private.h"

#include <string.h>

Oracle *oracle_new(const GeneratedProject *project)
{
    Oracle *oracle = g_new0(Oracle, 1);
    oracle->project = project;
    oracle->generation = 1;
    oracle->stored = g_hash_table_new(nullptr, nullptr);
    return oracle;
}

void oracle_free(Oracle *oracle)
{
    for (OracleFile *file = oracle->files; file < oracle->files + FILE_COUNT; file++) {
        g_clear_pointer(&file->results, g_ptr_array_unref);
        g_clear_pointer(&file->parents, g_array_unref);
        g_clear_pointer(&file->retained, g_array_unref);
    }
    g_hash_table_unref(oracle->stored);
    g_free(oracle);
}

OracleSource oracle_get_source(const Oracle *oracle, MemberId source)
{
    return GET_FILE(oracle, source)->source;
}

void oracle_set_source(Oracle *oracle, MemberId source, OracleSource state)
{
    GET_FILE(oracle, source)->source = state;
    oracle->generation++;
}

void oracle_write_source(Oracle *oracle, MemberId source, const char *content, gint64 mtime)
{
    oracle_set_source(
        oracle, source,
        (OracleSource){g_intern_string(content), mtime, .change_tick = ++oracle->tick});
}

void oracle_invalidate(Oracle *oracle)
{
    oracle->generation++;
}

bool oracle_is_offered(Oracle *oracle, MemberId object)
{
    return member_exists(oracle, object);
}

static bool has_same_key(const OracleResult *left, const OracleResult *right)
{
    if (left->rule_index != right->rule_index || left->revision != right->revision)
        return false;
    for (guint i = 0;; i++) {
        const OracleInput *left_input = get_input(left->inputs, i);
        const OracleInput *right_input = get_input(right->inputs, i);
        if (!left_input || !right_input)
            return left_input == right_input;
        if (get_file_index(left_input->member) != get_file_index(right_input->member) ||
            left_input->content != right_input->content || left_input->entry != right_input->entry)
            return false;
    }
}

static OracleResult *find_result(const OracleFile *file, const OracleResult *key)
{
    for (guint i = 0; file->results && i < file->results->len; i++)
        if (has_same_key(file->results->pdata[i], key))
            return file->results->pdata[i];
    return nullptr;
}

/* The result borrows the parents of `object`. */
static OracleResult get_key(const Oracle *oracle, MemberId object)
{
    const OracleFile *file = GET_FILE(oracle, object);
    return (OracleResult){file->rule_index, get_rule(oracle, object)->revision,
                          .inputs = file->parents};
}

static void result_free(void *data)
{
    g_array_unref(((OracleResult *)data)->inputs);
    g_free(data);
}

/* Copies `built` and `retained`. */
static void store_result(Oracle *oracle, MemberId object, const OracleResult *built,
                         GArray *retained)
{
    OracleFile *file = GET_FILE(oracle, object);
    const bool becomes_current = member_exists(oracle, object) && file->kind == KIND_BUILDABLE &&
                                 file->rule_index == built->rule_index;
    if (!file->results)
        file->results = g_ptr_array_new_with_free_func(result_free);
    OracleResult *result = find_result(file, built);
    guint index = 0;
    if (g_ptr_array_find(file->results, result, &index))
        g_array_unref(((OracleResult *)g_ptr_array_steal_index(file->results, index))->inputs);
    else
        result = g_new(OracleResult, 1);
    *result = *built;
    result->inputs = g_array_copy(built->inputs);
    result->build_tick = ++oracle->tick;
    g_ptr_array_add(file->results, result);
    g_hash_table_add(oracle->stored, (char *)result->content);
    if (becomes_current)
        set_current(oracle, object, result, true);
    if (becomes_current && retained) {
        g_clear_pointer(&file->retained, g_array_unref);
        file->retained = g_array_copy(retained);
    }
    file->is_forced = false;
    file->resolved_generation = file->evaluated_request = 0;
}

static const char *read_member(Oracle *oracle, MemberId member, GPtrArray *runs);

/* Returns false if a parent cannot be read. */
static bool run_command(Oracle *oracle, MemberId object, GPtrArray *runs)
{
    const GeneratedProject *project = oracle->project;
    const GeneratedRule *rule = get_rule(oracle, object);
    OracleResult result = get_key(oracle, object);
    g_autoptr(GArray) inputs = result.inputs = g_array_copy(result.inputs);
    g_autoptr(GArray) retained = list_sources_to_retain(oracle, object);
    g_autoptr(GString) concatenation = g_string_new(nullptr);
    bool has_parents = true;
    FOR_EACH_INPUT (input, inputs) {
        has_parents &= input->is_retained || read_member(oracle, input->member, runs);
        g_string_append(concatenation, input->content);
    }
    if (!has_parents)
        return false;
    g_autofree char *md5 = g_compute_checksum_for_string(G_CHECKSUM_MD5, concatenation->str, -1);
    g_autofree char *sum = rule->outputs_size ? g_strdup_printf("%zu", concatenation->len)
                                              : g_strconcat(md5, " -", nullptr);
    object.type = project_get_producer(project, object.type);
    g_autofree char *path = project_format_path(project, object);
    const char *name = g_intern_string(path + strlen("built/"));
    g_ptr_array_add(runs, (char *)name);
    const int last_output = project->types[object.type].has_sibling;
    for (int output = 0; output <= last_output; output++, object.type++) {
        g_autofree char *content =
            g_strdup_printf("%d %d %d %s %s\n", output, result.rule_index, rule->revision,
                            project->unique_outputs ? name : "-", sum);
        result.content = g_intern_string(content);
        store_result(oracle, object, &result, retained);
    }
    return true;
}

/* Sets the contents of the parents of `object`. Returns false unless all are fresh. */
static bool update_parents(Oracle *oracle, MemberId object, GPtrArray *runs)
{
    const OracleFile *file = GET_FILE(oracle, object);
    bool are_fresh = true;
    FOR_EACH_INPUT (input, file->parents) {
        const OracleFile *parent = GET_FILE(oracle, input->member);
        if (input->is_retained)
            continue;
        if (is_source(oracle, input->member)) {
            input->content = parent->source.content;
            input->mtime = file->parents->len > 1 ? parent->source.mtime : 0;
            input->change_tick = parent->source.change_tick;
        } else if (file->kind == KIND_BUILDABLE || is_bounded(oracle, object, input->member.type)) {
            const bool is_fresh = update_object(oracle, input->member, runs) == OUTCOME_FRESH;
            input->content = is_fresh ? parent->current->content : nullptr;
            are_fresh &= is_fresh;
        }
    }
    return are_fresh;
}

static OracleOutcome evaluate_object(Oracle *oracle, MemberId object, GPtrArray *runs)
{
    OracleFile *file = GET_FILE(oracle, object);
    if (!member_exists(oracle, object) || (!runs && !file->current) ||
        !update_parents(oracle, object, runs))
        return OUTCOME_STALE;
    if (file->kind == KIND_KEPT) {
        OracleResult *result = find_result_of_present_rule(oracle, object);
        if (result == file->current)
            return has_unapplied_source(oracle, object) ? OUTCOME_OUTDATED : OUTCOME_FRESH;
        set_current(oracle, object, result, false);
        file->resolved_generation = 0;
        return evaluate_object(oracle, object, runs);
    }
    const OracleResult key = get_key(oracle, object);
    OracleResult *result = file->is_forced ? nullptr : find_result(file, &key);
    if (!result)
        return runs && run_command(oracle, object, runs) ? evaluate_object(oracle, object, runs)
                                                         : OUTCOME_STALE;
    if (result != file->current)
        set_current(oracle, object, result, true);
    return OUTCOME_FRESH;
}

OracleOutcome update_object(Oracle *oracle, MemberId object, GPtrArray *runs)
{
    OracleFile *file = GET_FILE(oracle, object);
    if (file->evaluated_request != oracle->request)
        file->outcome = evaluate_object(oracle, object, runs);
    file->evaluated_request = oracle->request;
    return file->outcome;
}

/* Returns whether the result of a fresh `object` is stored, with the other output of its run. */
static bool is_available(Oracle *oracle, MemberId object)
{
    const OracleFile *file = GET_FILE(oracle, object);
    const GeneratedType *type = &oracle->project->types[object.type];
    MemberId sibling_id = object;
    sibling_id.type += type->has_sibling - type->is_sibling;
    const OracleFile *sibling = GET_FILE(oracle, sibling_id);
    const OracleResult *output =
        member_exists(oracle, sibling_id) && file->kind == KIND_BUILDABLE &&
                sibling->kind == KIND_BUILDABLE && sibling->rule_index == file->rule_index
            ? find_result(sibling, file->current)
            : nullptr;
    return is_stored(oracle, file->current) && (!output || is_stored(oracle, output));
}

const char *oracle_get_state(Oracle *oracle, MemberId object)
{
    const OracleFile *file = GET_FILE(oracle, object);
    oracle->request++;
    const OracleOutcome outcome = update_object(oracle, object, nullptr);
    if (outcome != OUTCOME_FRESH)
        return outcome == OUTCOME_OUTDATED ? "outdated" : file->current ? "stale" : "unbuilt";
    if (!is_available(oracle, object))
        return file->kind == KIND_KEPT ? "outdated" : "unbuilt";
    FOR_EACH_INPUT (parent, file->parents)
        if (parent->is_retained)
            return "kept";
    return file->kind == KIND_KEPT ? "kept" : "fresh";
}

static const char *read_member(Oracle *oracle, MemberId member, GPtrArray *runs)
{
    OracleFile *file = GET_FILE(oracle, member);
    if (is_source(oracle, member))
        return file->source.content;
    if (file->failed_request != oracle->request &&
        update_object(oracle, member, runs) == OUTCOME_FRESH &&
        (is_available(oracle, member) ||
         (file->kind == KIND_BUILDABLE && run_command(oracle, member, runs))))
        return file->current->content;
    file->failed_request = oracle->request;
    return nullptr;
}

const char *oracle_read(Oracle *oracle, MemberId object, GPtrArray *runs)
{
    oracle->request++;
    return read_member(oracle, object, runs);
}

static void set_forced(Oracle *oracle, MemberId object, bool is_forced)
{
    GET_FILE(oracle, object)->is_forced = is_forced;
    oracle->generation++;
}

bool oracle_build(Oracle *oracle, MemberId object, bool is_forced, GPtrArray *runs)
{
    const OracleFile *file = GET_FILE(oracle, object);
    oracle->request++;
    if (!is_forced)
        return update_object(oracle, object, runs) == OUTCOME_FRESH;
    set_forced(oracle, object, true);
    const bool is_built = member_exists(oracle, object) && file->kind == KIND_BUILDABLE &&
                          update_object(oracle, object, runs) == OUTCOME_FRESH;
    set_forced(oracle, object, false);
    for (guint i = 0; is_built && i < file->results->len; i++)
        ((OracleResult *)file->results->pdata[i])->predates_force =
            file->results->pdata[i] != file->current;
    return is_built;
}

static void record_purged_types(Oracle *oracle, const OracleFile *file)
{
    for (guint i = 0; file->results && i < file->results->len; i++) {
        const OracleResult *result = file->results->pdata[i];
        FOR_EACH_INPUT (input, result->inputs) {
            const int type = input->member.type;
            if (!is_source(oracle, input->member) || !is_dated(oracle, type) ||
                member_exists(oracle, input->member))
                continue;
            oracle->has_type_lost_file[type] = true;
            oracle->is_type_purged[type] |= result == file->current && file->kind != KIND_BUILDABLE;
        }
    }
}

static bool must_be_retained(Oracle *oracle, const OracleFile *file, const OracleResult *result)
{
    FOR_EACH_INPUT (input, result->inputs)
        if (result == file->current && oracle->is_type_purged[input->member.type])
            return true;
    return has_missing_parent(oracle, result);
}

static bool must_be_evicted(Oracle *oracle, const OracleFile *file, const OracleResult *result)
{
    FOR_EACH_INPUT (input, result->inputs)
        if (!is_source(oracle, input->member) || oracle->has_type_lost_file[input->member.type])
            return false;
    const GeneratedType *type =
        &oracle->project->types[(file - oracle->files) / (FILE_COUNT / MAX_TYPES)];
    return !type->has_sibling && !type->is_sibling && file->kind == KIND_BUILDABLE &&
           !has_missing_parent(oracle, result);
}

const char *oracle_evict(Oracle *oracle, GHashTable *remaining)
{
    /* A pass that finds nothing to evict records no purge. */
    memset(oracle->is_type_purged, 0, sizeof oracle->is_type_purged);
    for (const OracleFile *file = oracle->files; file < oracle->files + FILE_COUNT; file++)
        record_purged_types(oracle, file);
    g_autoptr(GHashTable) may_remain = g_hash_table_new(nullptr, nullptr);
    for (const OracleFile *file = oracle->files; file < oracle->files + FILE_COUNT; file++) {
        for (guint i = 0; file->results && i < file->results->len; i++) {
            const OracleResult *result = file->results->pdata[i];
            if (!is_stored(oracle, result))
                continue;
            if (must_be_retained(oracle, file, result) &&
                !g_hash_table_contains(remaining, result->content))
                return result->content;
            if (!must_be_evicted(oracle, file, result))
                g_hash_table_add(may_remain, (char *)result->content);
        }
        FOR_EACH_INPUT (source, file->retained)
            g_hash_table_add(may_remain, (char *)source->content);
    }
    GHashTableIter contents;
    g_hash_table_iter_init(&contents, remaining);
    for (void *content = nullptr; g_hash_table_iter_next(&contents, &content, nullptr);)
        if (!g_hash_table_contains(may_remain, content))
            return content;
    g_hash_table_unref(oracle->stored);
    oracle->stored = g_hash_table_ref(remaining);
    oracle->generation++;
    return nullptr;
}
