#include "cache/base/waiters.h"
#include "cache/remote/private.h"

/* Schedules the polls of `target`. Freed when `target` is obsolete and no poll is running. */
typedef struct {
    RemoteClient *remote;
    PollTarget *target;
    RemoteCatalog catalog; /* a copy of the client's, whose callback appends to `changes` */
    GPtrArray *changes;    /* URLs changed by the running poll */
    Timer timer;
    bool is_polling;
    bool needs_repoll; /* a poll was requested during the running one */
    bool awaited;      /* by remote_poll's callers */
    GError *error;
} Poller;

struct RemoteClient {
    Loop *loop;
    RemoteCatalog catalog;
    GHashTable *servers;         /* origin -> RemoteServer */
    GHashTable *pollers;         /* root, with a slash after a directory -> Poller */
    GHashTable *download_errors; /* URL -> error message of its latest download */
    GError *pattern_error;       /* for a pattern that has no root */
    bool keep_polling, started;
    GQueue waiters;
    unsigned awaited_count; /* pollers with `awaited` set */
};

static RemoteServer *get_server(const RemoteClient *remote, const char *url)
{
    g_autofree char *origin = g_strndup(url, url_get_origin_length(url));
    RemoteServer *server = g_hash_table_lookup(remote->servers, origin);
    if (!server) {
        server = server_new(remote->loop, origin);
        g_hash_table_insert(remote->servers, g_steal_pointer(&origin), server);
    }
    return server;
}

static void finish_if_all_polled(RemoteClient *remote)
{
    if (remote->awaited_count > 0 || remote->waiters.length == 0)
        return;
    const GError *reported_error = remote->pattern_error;
    g_autoptr(GList) pollers = g_hash_table_get_values(remote->pollers);
    for (const GList *link = pollers; link; link = link->next) {
        const Poller *poller = link->data;
        server_disable_prompt(poller->target->server);
        if (poller->error && (!reported_error || poller->error->code == EACCES))
            reported_error = poller->error;
    }
    g_autoptr(GError) error = reported_error ? g_error_copy(reported_error) : nullptr;
    waiters_notify(&remote->waiters, error);
}

static void poller_free(Poller *poller)
{
    poll_target_free(poller->target);
    g_ptr_array_unref(poller->changes);
    g_clear_error(&poller->error);
    g_free(poller);
}

static void stop_poller(void *data)
{
    Poller *poller = data;
    poller->target->is_obsolete = true;
    poller->remote->awaited_count -= poller->awaited;
    timer_cancel(&poller->timer);
    if (!poller->is_polling)
        poller_free(poller);
}

static void defer_change(const char *url, void *poller)
{
    g_ptr_array_add(((Poller *)poller)->changes, g_strdup(url));
}

static void start_poll(void *data);

static void on_polled(const GError *error, void *data)
{
    Poller *poller = data;
    RemoteClient *remote = poller->remote;
    for (guint i = 0; i < poller->changes->len; i++)
        remote->catalog.changed(poller->changes->pdata[i], remote->catalog.data);
    g_ptr_array_set_size(poller->changes, 0);
    poller->is_polling = false;
    if (poller->target->is_obsolete) {
        poller_free(poller);
        return;
    }
    /* A timer-driven poll has no caller to report `error` to. */
    if (error && !poller->awaited &&
        !(poller->error && g_str_equal(poller->error->message, error->message)))
        g_message("%s", error->message);
    g_clear_error(&poller->error);
    poller->error = error ? g_error_copy(error) : nullptr;
    if (poller->needs_repoll) {
        start_poll(poller);
        return;
    }
    const Time pause_end = server_get_pause_end(poller->target->server);
    const Time next_time = loop_get_time(remote->loop) + poller->target->interval;
    if (remote->keep_polling)
        timer_set(remote->loop, &poller->timer,
                  error && pause_end ? MIN(pause_end, next_time) : next_time);
    remote->awaited_count -= poller->awaited;
    poller->awaited = false;
    finish_if_all_polled(remote);
}

static void start_poll(void *data)
{
    Poller *poller = data;
    timer_cancel(&poller->timer);
    poller->needs_repoll = poller->is_polling;
    if (!poller->is_polling) {
        poller->is_polling = true;
        crawl_target(poller->target, on_polled, poller);
    }
}

static void start_all_polls(RemoteClient *remote)
{
    g_autoptr(GList) pollers = g_hash_table_get_values(remote->pollers);
    for (const GList *link = pollers; link; link = link->next) {
        Poller *poller = link->data;
        if (remote->waiters.length > 0 && !poller->awaited) {
            poller->awaited = true;
            remote->awaited_count++;
        }
        start_poll(poller);
    }
    finish_if_all_polled(remote);
}

void remote_poll(RemoteClient *remote, RemotePollCallback *done, void *data)
{
    waiters_add(&remote->waiters, (OutcomeWaiter){done, data});
    remote->started = true;
    start_all_polls(remote);
}

static char *format_poller_key(const Pattern *pattern, const char *root)
{
    return g_strconcat(root, pattern_is_literal(pattern) ? "" : "/", nullptr);
}

/* `strictest_options` maps each server to the rule options with the lowest max-login-errors. */
static void add_pattern(RemoteClient *remote, RuleSet *rules, const Rule *rule,
                        const Pattern *pattern, GHashTable *strictest_options)
{
    g_autofree char *root = get_poll_root(pattern);
    if (!root) {
        g_clear_error(&remote->pattern_error);
        fail_with_code(&remote->pattern_error, EINVAL,
                       "%s:%u: cannot list %s: the server's name has a variable",
                       rule->location.file, rule->location.line, pattern_get_text(pattern));
        return;
    }
    const bool is_literal = pattern_is_literal(pattern);
    g_autofree char *key = format_poller_key(pattern, root);
    RemoteServer *server = get_server(remote, root);
    Poller *poller = g_hash_table_lookup(remote->pollers, key);
    if (!poller) {
        poller = g_new(Poller, 1);
        *poller = (Poller){.remote = remote,
                           .catalog = {remote->loop, remote->catalog.files, defer_change, poller},
                           .changes = string_array_new(),
                           .timer = {.callback = start_poll, .data = poller}};
        poller->target = poll_target_new(&poller->catalog, server, rules, root, is_literal);
        g_hash_table_insert(remote->pollers, g_steal_pointer(&key), poller);
    }
    poll_target_add_pattern(poller->target, rule, pattern);
    const RuleOptions *strictest = g_hash_table_lookup(strictest_options, server);
    if (!strictest || rule->options.max_login_errors < strictest->max_login_errors) {
        g_hash_table_insert(strictest_options, server, (RuleOptions *)&rule->options);
        server_configure(server, rule->options.max_login_errors);
    }
    if (remote->started)
        server_disable_prompt(server);
}

void remote_set_rules(RemoteClient *remote, RuleSet *rules, bool keep_polling)
{
    g_hash_table_remove_all(remote->pollers);
    g_clear_error(&remote->pattern_error);
    remote->keep_polling = keep_polling;
    g_autoptr(GHashTable) strictest_options = g_hash_table_new(nullptr, nullptr);
    for (size_t i = 0; i < rules->rule_count; i++) {
        const Rule *rule = rules->rules[i];
        for (size_t j = 0; j < rule->parent_count; j++)
            if (pattern_is_url(rule->parents[j].pattern))
                add_pattern(remote, rules, rule, rule->parents[j].pattern, strictest_options);
    }
    if (remote->started)
        start_all_polls(remote);
}

Stamp remote_get_stamp(RemoteClient *remote, const char *url)
{
    RemoteFile file;
    return record_table_get(&remote->catalog.files, url, &file) ? file.stamp : STAMP_NONE;
}

void remote_for_each_url(RemoteClient *remote, const char *prefix, PathVisitor *visit, void *data)
{
    g_autoptr(GHashTable) files = record_table_select(&remote->catalog.files, prefix, true);
    g_autoptr(GList) urls = g_list_sort(g_hash_table_get_keys(files), (GCompareFunc)strcmp);
    for (const GList *link = urls; link && visit(link->data, data);)
        link = link->next;
}

void remote_download(RemoteClient *remote, const char *url, RemoteDownloadCallback *done,
                     void *data)
{
    download_file(&remote->catalog, get_server(remote, url), url, remote->download_errors, done,
                  data);
}

void remote_forget_download(RemoteClient *remote, const char *url)
{
    RemoteFile file;
    if (!record_table_get(&remote->catalog.files, url, &file))
        return;
    file.was_static = false;
    file.content_class = CONTENT_UNKNOWN;
    record_table_put(&remote->catalog.files, url, &file);
}

const char *remote_get_download_error(const RemoteClient *remote, const char *url)
{
    return g_hash_table_lookup(remote->download_errors, url);
}

Time remote_get_pause_end(const RemoteClient *remote, const char *url)
{
    return server_get_pause_end(get_server(remote, url));
}

int remote_get_listing_error_code(const RemoteClient *remote, const Pattern *pattern)
{
    g_autofree char *root = get_poll_root(pattern);
    g_autofree char *key = root ? format_poller_key(pattern, root) : nullptr;
    const Poller *poller = key ? g_hash_table_lookup(remote->pollers, key) : nullptr;
    if (!poller)
        return EINVAL;
    return poller->error ? poller->error->code : 0;
}

void remote_append_errors(const RemoteClient *remote, GPtrArray *lines)
{
    if (remote->pattern_error)
        g_ptr_array_add(lines, g_strdup(remote->pattern_error->message));
    g_autoptr(GHashTable) reported_servers = g_hash_table_new(nullptr, nullptr);
    g_autoptr(GList) keys =
        g_list_sort(g_hash_table_get_keys(remote->pollers), (GCompareFunc)strcmp);
    for (const GList *link = keys; link; link = link->next) {
        const Poller *poller = g_hash_table_lookup(remote->pollers, link->data);
        const char *server_error = server_get_error(poller->target->server);
        if ((!server_error && !poller->error) ||
            !g_hash_table_add(reported_servers, poller->target->server))
            continue;
        const char *root = poller->target->root;
        const int origin_length = (int)url_get_origin_length(root);
        g_ptr_array_add(lines, server_error
                                   ? g_strdup_printf("%.*s: %s", origin_length, root, server_error)
                                   : g_strdup(poller->error->message));
    }
}

RemoteClient *remote_new(Loop *loop, Store *store, RemoteChangeCallback *changed, void *data)
{
    RemoteClient *remote = g_new0(RemoteClient, 1);
    remote->loop = loop;
    remote->catalog =
        (RemoteCatalog){loop, {store, "remote files", sizeof(RemoteFile)}, changed, data};
    remote->servers = string_set_new();
    remote->pollers = string_map_new(stop_poller);
    remote->download_errors = string_map_new(g_free);
    return remote;
}

void remote_free(RemoteClient *remote)
{
    g_autoptr(GError) shutdown_error = g_error_new(CACHE_ERROR, ECANCELED, "derivefs is stopping");
    g_hash_table_remove_all(remote->pollers);
    waiters_notify(&remote->waiters, shutdown_error);
    /* A callback may start another download, which recreates a server. */
    while (g_hash_table_size(remote->servers) > 0) {
        GList *servers = g_hash_table_get_values(remote->servers);
        g_hash_table_remove_all(remote->servers);
        g_list_free_full(servers, (GDestroyNotify)server_free);
    }
    g_hash_table_unref(remote->servers);
    g_hash_table_unref(remote->pollers);
    g_hash_table_unref(remote->download_errors);
    g_clear_error(&remote->pattern_error);
    g_free(remote);
}
