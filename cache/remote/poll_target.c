#include "cache/remote/private.h"

char *get_poll_root(const Pattern *pattern)
{
    const char *prefix = pattern_get_prefix(pattern);
    if (pattern_is_literal(pattern))
        return g_strdup(prefix);
    const char *slash = strrchr(prefix + url_get_origin_length(prefix), '/');
    return slash ? g_strndup(prefix, slash - prefix) : nullptr;
}

PollTarget *poll_target_new(const RemoteCatalog *catalog, RemoteServer *server, RuleSet *rules,
                            const char *root, bool is_literal)
{
    PollTarget *target = g_new(PollTarget, 1);
    *target = (PollTarget){
        .loop = catalog->loop,
        .catalog = catalog,
        .server = server,
        .rules = ruleset_ref(rules),
        .patterns = g_ptr_array_new(),
        .root = g_strdup(root),
        .is_literal = is_literal,
        .interval = G_MAXINT64,
    };
    return target;
}

/* Hashes everything that determines which names `pattern` matches. */
static uint64_t hash_pattern(const Pattern *pattern)
{
    const DateSet *dates = pattern_get_date_set(pattern);
    g_autoptr(GString) text = g_string_new(pattern_get_text(pattern));
    g_string_append_printf(text, " %d %d ", dates->step, dates->step_unit);
    g_string_append_len(text, (const char *)dates->filters,
                        dates->filter_count * sizeof(DateFilter));
    return digest_bytes(text->str, text->len).low;
}

void poll_target_add_pattern(PollTarget *target, const Rule *rule, const Pattern *pattern)
{
    g_ptr_array_add(target->patterns, (Pattern *)pattern);
    target->signature += hash_pattern(pattern);
    target->interval = MIN(target->interval, MAX(rule->options.poll, 1) * SECOND);
    target->settle_time = MAX(target->settle_time, rule->options.settle * SECOND);
}

void poll_target_free(PollTarget *target)
{
    ruleset_unref(target->rules);
    g_ptr_array_unref(target->patterns);
    g_free(target->root);
    g_free(target);
}

bool target_matches_file(const PollTarget *target, const char *url)
{
    Binding binding;
    for (guint i = 0; i < target->patterns->len; i++)
        if (pattern_match(target->patterns->pdata[i], url, &binding))
            return true;
    return false;
}

bool target_matches_directory(const PollTarget *target, const char *url, Date *date)
{
    Binding binding;
    for (guint i = 0; i < target->patterns->len; i++)
        if (pattern_match_directory(target->patterns->pdata[i], url, &binding)) {
            *date = binding.date;
            return true;
        }
    return false;
}

TransferRequest poll_target_create_request(const PollTarget *target, TransferKind kind,
                                           const char *url)
{
    g_autofree char *path = g_strconcat(url, kind == TRANSFER_LISTING ? "/" : "", nullptr);
    return (TransferRequest){kind, url_encode_path(path, strlen(target->root)),
                             .now = loop_get_time(target->loop)};
}
