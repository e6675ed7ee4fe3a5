#include "tests/remote/client.h"

#include "rules/syntax/load.h"

static Time clock_offset;
static Loop *loop;
static Store *store;
static RemoteClient *remote;
static const char *base_url;
static GPtrArray *changes;
static GError *last_error;
static int pending_count, download_count;
static const char *last_content;

static Time get_offset_time(const Clock *)
{
    return g_get_real_time() + clock_offset;
}

static bool add_name(const char *url, void *names)
{
    ck_assert(g_str_has_prefix(url, base_url));
    g_ptr_array_add(names, (char *)format_string("%s", url + strlen(base_url)));
    return true;
}

static void on_change(const char *url, void *)
{
    add_name(url, changes);
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

static const char *take_sorted(GPtrArray *names)
{
    g_ptr_array_sort(names, compare_names);
    g_ptr_array_add(names, nullptr);
    g_autofree char *joined = g_strjoinv(" ", (char **)names->pdata);
    g_ptr_array_set_size(names, 0);
    return format_string("%s", joined);
}

static void load_client_rules(void)
{
    static const Clock clock = {.get_wall_time = get_offset_time};
    g_autoptr(GError) error = nullptr;
    if (!loop) {
        loop = loop_new(&clock);
        store = store_open(loop, sandbox_get_path("project/.derivefs"), &error);
        ck_assert_msg(store, "%s", error->message);
        changes = g_ptr_array_new();
        remote = remote_new(loop, store, on_change, nullptr);
    }
    g_autoptr(RuleSet) rules = rules_load(&(RuleRequest){.file = "dependencies.dat"}, &error);
    ck_assert_msg(rules, "%s", error->message);
    remote_set_rules(remote, rules, true);
}

void configure_client(const char *url, const char *pattern, const char *options)
{
    base_url = format_string("%s/", url);
    write_rules(format_string("%s\nout;%s%s;cat DEPEND > OBJECT;\n", options, base_url, pattern));
    load_client_rules();
}

void start_server_and_client(TestService service, const char *pattern, const char *options)
{
    start_service(service, "");
    configure_client(get_service_url(service), pattern, options);
}

void stop_client(void)
{
    remote_free(remote);
    store_close(store);
    g_clear_pointer(&loop, loop_free);
    g_ptr_array_unref(changes);
}

void restart_client(void)
{
    stop_client();
    load_client_rules();
}

static void on_done(const GError *error, void *)
{
    pending_count--;
    if (error) {
        g_clear_error(&last_error);
        last_error = g_error_copy(error);
    }
}

static void wait_for_pending(void)
{
    begin_step("a poll or a download");
    while (pending_count > 0)
        loop_iterate(loop, true);
}

int run_poll(void)
{
    g_clear_error(&last_error);
    pending_count++;
    remote_poll(remote, on_done, nullptr);
    wait_for_pending();
    return last_error ? last_error->code : 0;
}

void expect_polls(int poll_count, int expected_code)
{
    for (int i = 0; i < poll_count; i++)
        ck_assert_int_eq(run_poll(), expected_code);
}

const char *take_changes(void)
{
    return take_sorted(changes);
}

void expect_changes(const char *names)
{
    const int code = run_poll();
    ck_assert_msg(code == 0, "%s", last_error->message);
    ck_assert_str_eq(take_changes(), names);
}

const char *list_catalog(void)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    remote_for_each_url(remote, base_url, add_name, names);
    return take_sorted(names);
}

Stamp get_remote_stamp(const char *name)
{
    return remote_get_stamp(remote, format_string("%s%s", base_url, name));
}

static void on_downloaded(const Blob *blob, const GError *error, void *data)
{
    ck_assert(!blob != !error);
    on_done(error, data);
    if (blob) {
        char path[PATH_MAX];
        blob_get_path(store_get_blobs(store), blob->digest, path);
        last_content = read_file(path);
        download_count++;
    }
}

void start_download(const char *name)
{
    pending_count++;
    remote_download(remote, format_string("%s%s", base_url, name), on_downloaded, nullptr);
}

int finish_downloads(void)
{
    wait_for_pending();
    const int count = download_count;
    download_count = 0;
    return count;
}

const char *download_content(const char *name)
{
    start_download(name);
    return finish_downloads() == 1 ? last_content : nullptr;
}

const GError *get_last_error(void)
{
    ck_assert_ptr_nonnull(last_error);
    return last_error;
}

const char *get_server_errors(void)
{
    g_autoptr(GPtrArray) lines = g_ptr_array_new_with_free_func(g_free);
    remote_append_errors(remote, lines);
    return take_sorted(lines);
}

void advance_clock_seconds(int seconds)
{
    clock_offset += seconds * SECOND;
    loop_iterate(loop, false);
}

void run_loop_for(int milliseconds)
{
    for (int i = 0; i < milliseconds; i++) {
        loop_iterate(loop, false);
        g_usleep(1000);
    }
}

void run_loop_until(const char *command)
{
    for (int attempt_count = 0; run_shell(command).status != 0; attempt_count++) {
        ck_assert_msg(attempt_count < 2000, "never succeeded: %s", command);
        run_loop_for(10);
    }
}
