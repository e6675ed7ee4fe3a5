#include "fs/cli/request.h"

#include <errno.h>

G_DEFINE_QUARK(derivefs_usage_error, usage_error)

bool fail_usage(GError **error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_propagate_error(error, g_error_new_valist(USAGE_ERROR, 0, format, arguments));
    va_end(arguments);
    return false;
}

CliStatus get_error_status(const GError *error)
{
    if (!error)
        return STATUS_DONE;
    if (error->domain == USAGE_ERROR || error->domain == RULES_ERROR)
        return STATUS_USAGE;
    return g_error_matches(error, CACHE_ERROR, EAGAIN) ? STATUS_RETRY_LATER : STATUS_FAILED;
}

void list_add(GPtrArray *list, char *item)
{
    g_ptr_array_add(list, item);
    g_ptr_array_add(list, nullptr);
    g_ptr_array_steal_index(list, list->len - 1);
}

#define STRING_FIELDS(request)                                                                     \
    &(request)->rules, &(request)->store, &(request)->root, &(request)->export_directory,          \
        &(request)->mount_point
#define LIST_FIELDS(request)                                                                       \
    &(request)->paths, &(request)->overrides, &(request)->environment, &(request)->fuse_options,   \
        &(request)->listers

CliRequest *request_new(void)
{
    CliRequest *request = g_new0(CliRequest, 1);
    GPtrArray **lists[] = {LIST_FIELDS(request)};
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++) {
        *lists[i] = g_ptr_array_new_full(1, g_free);
        (*lists[i])->pdata[0] = nullptr;
    }
    return request;
}

void request_free(CliRequest *request)
{
    char **strings[] = {STRING_FIELDS(request)};
    GPtrArray **lists[] = {LIST_FIELDS(request)};
    for (size_t i = 0; i < G_N_ELEMENTS(strings); i++)
        g_free(*strings[i]);
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        g_ptr_array_unref(*lists[i]);
    g_free(request);
}

/* The version, the settings, the strings ("" for nullptr) and the lists. */
#define ENCODING G_VARIANT_TYPE("(sayaayaaay)")

GBytes *request_encode(const CliRequest *request)
{
    char *const *strings[] = {STRING_FIELDS(request)};
    GPtrArray *const *lists[] = {LIST_FIELDS(request)};
    const char *values[G_N_ELEMENTS(strings)];
    GVariant *vectors[G_N_ELEMENTS(lists)];
    for (size_t i = 0; i < G_N_ELEMENTS(strings); i++)
        values[i] = *strings[i] ? *strings[i] : "";
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        vectors[i] = g_variant_new_bytestring_array((const char **)list_get_strv(*lists[i]), -1);
    g_autoptr(GVariant) variant = g_variant_ref_sink(g_variant_new(
        "(s@ay@aay@aaay)", DERIVEFS_VERSION,
        g_variant_new_fixed_array(G_VARIANT_TYPE_BYTE, &request->settings, sizeof(CliSettings), 1),
        g_variant_new_bytestring_array(values, G_N_ELEMENTS(values)),
        g_variant_new_array(nullptr, vectors, G_N_ELEMENTS(vectors))));
    return g_variant_get_data_as_bytes(variant);
}

CliRequest *request_decode(GBytes *bytes)
{
    g_autoptr(GVariant) variant =
        g_variant_ref_sink(g_variant_new_from_bytes(ENCODING, bytes, false));
    const char *version = nullptr;
    g_autoptr(GVariant) settings = nullptr;
    g_autofree const char **values = nullptr;
    g_autoptr(GVariant) vectors = nullptr;
    g_variant_get(variant, "(&s@ay^a&ay@aaay)", &version, &settings, &values, &vectors);

    g_autoptr(CliRequest) request = request_new();
    char **strings[] = {STRING_FIELDS(request)};
    GPtrArray **lists[] = {LIST_FIELDS(request)};
    if (strcmp(version, DERIVEFS_VERSION) != 0 ||
        g_variant_get_size(settings) != sizeof(CliSettings) ||
        g_strv_length((char **)values) != G_N_ELEMENTS(strings) ||
        g_variant_n_children(vectors) != G_N_ELEMENTS(lists))
        return nullptr;
    g_variant_store(settings, &request->settings);
    for (size_t i = 0; i < G_N_ELEMENTS(strings); i++)
        *strings[i] = *values[i] ? g_strdup(values[i]) : nullptr;
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++) {
        g_autofree char **vector = nullptr;
        g_variant_get_child(vectors, i, "^aay", &vector);
        for (char **item = vector; *item; item++)
            list_add(*lists[i], *item);
    }
    return g_steal_pointer(&request);
}

RuleRequest request_get_rules(const CliRequest *request)
{
    return (RuleRequest){.file = request->rules,
                         .overrides = list_get_strv(request->overrides),
                         .first_year = request->settings.first_year,
                         .last_year = request->settings.last_year};
}

/* Returns the last NAME=VALUE in `vector` with the same name as `assignment`, or nullptr. */
static const char *find_assignment(char *const *vector, const char *assignment)
{
    const char *found = nullptr;
    for (const size_t length = strcspn(assignment, "=") + 1; *vector; vector++)
        if (strncmp(*vector, assignment, length) == 0)
            found = *vector;
    return found;
}

static bool check_variables(const CliRequest *request, const CliRequest *owner,
                            const RuleSet *rules, GError **error)
{
    char **overrides = list_get_strv(request->overrides);
    for (char **override = overrides; *override; override++) {
        const char *requested = find_assignment(overrides, *override);
        const char *actual = find_assignment(list_get_strv(owner->overrides), requested);
        if (!actual)
            actual = find_assignment(rules->variables, requested);
        if (g_strcmp0(requested, actual) != 0)
            return fail_usage(error, "-D %s is refused: it runs %s %s", requested,
                              actual ? "with" : "without", actual ? actual : "that variable");
    }
    for (char **actual = rules->variables; *actual; actual++) {
        const char *requested = find_assignment(list_get_strv(request->environment), *actual);
        if (!requested || !strchr(requested, '=')[1] || find_assignment(overrides, requested))
            continue;
        /* A value that is also in the owner's environment is already applied, if it applies. */
        const char *inherited = find_assignment(list_get_strv(owner->environment), requested);
        if (strcmp(requested, *actual) != 0 && g_strcmp0(requested, inherited) != 0)
            return fail_usage(error, "%s in the environment is refused: it runs with %s", requested,
                              *actual);
    }
    return true;
}

static bool is_conflicting(int requested, int actual)
{
    return requested != 0 && requested != actual;
}

bool request_check_compatible(const CliRequest *request, const CliRequest *owner,
                              const RuleSet *rules, GError **error)
{
    const CliSettings *requested = &request->settings;
    const char *root = owner->root ? owner->root : rules->directory;
    if (request->rules && strcmp(request->rules, owner->rules) != 0)
        return fail_usage(error, "%s needs a --store of its own: this one is in use for %s",
                          request->rules, owner->rules);
    if (request->root && strcmp(request->root, root) != 0)
        return fail_usage(error, "--root is refused: it runs with the root %s", root);
    if (is_conflicting(requested->first_year, rules->first_year) ||
        is_conflicting(requested->last_year, rules->last_year))
        return fail_usage(error, "--years %d-%d is refused: it runs with another year range",
                          requested->first_year, requested->last_year);
    if (is_conflicting(requested->executor, MAX(owner->settings.executor, EXECUTOR_LOCAL)))
        return fail_usage(error, "--executor is refused: it runs with the other executor");
    return check_variables(request, owner, rules, error);
}
