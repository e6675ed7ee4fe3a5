/* Kills derivefs, or simulates power loss, at random times and at crash points. Afterwards no torn
 * file may be served and no only copy may be lost. The seed fixes the choices but not the timing.
 */
#include "tests/property/power_loss.h"
#include "tests/property/random.h"
#include "tests/support/scenario.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <unistd.h>

static constexpr int TRIAL_COUNT = 2;
static constexpr int LONG_TRIAL_COUNT = 50;
static constexpr int CRASHES_PER_TRIAL = 10;
static constexpr int NAME_COUNT = 3;
static constexpr int MAX_KILL_DELAY = 120 * 1000; /* microseconds */

static const char RULES[] =
    "copy/{n};in/{n};cat DEPEND > OBJECT;\n"
    "halves/{n};copy/{n};head -c 500 DEPEND > OBJECT; sleep 0.01; tail -c +501 DEPEND >> OBJECT;\n"
    "Option;in-place;yes;\n"
    "placed/{n};copy/{n};head -c 500 DEPEND > OBJECT; tail -c +501 DEPEND >> OBJECT;\n"
    "all/copies;copy/*;cat DEPEND > OBJECT;\n"
    "kept/0;purged/0;cat DEPEND > OBJECT;\n"
    "moved/{n};to-moved/{n};mv DEPEND OBJECT;\n"
    "renamed/{n};to-renamed/{n};mv DEPEND OBJECT.tmp; sleep 0.01; mv OBJECT.tmp OBJECT;\n"
    "Option;in-place;yes;\n"
    "shifted/{n};to-shifted/{n};mv DEPEND OBJECT;\n"
    "Option;claim;hide;\nOption;after;delete;\n"
    "hot/{n};to-hot/{n};cat DEPEND > OBJECT;\n"
    "deleted/{n};to-deleted/{n};cat DEPEND > OBJECT && rm DEPEND;\n";

static const char *const DERIVED_TYPES[] = {"copy", "halves", "placed"};

/* The last type deletes its source before its output is synced, so it is excluded from the power
 * loss test. */
static const char *const CONSUMING_TYPES[] = {"moved", "renamed", "shifted", "hot", "deleted"};

static const char *const CRASH_POINTS[] = {
    "sweep",        "job-ended",   "command-ended", "job-prepared", "job-clear",
    "real-cleared", "blob-sealed", "blob-named",    "exported",     "index-create",
    "index-commit", "evicted",     "salvage",       "synced",       "consumed-written",
};

static const char *const FAILURE_MODES[] = {"kill -9", "power loss"};

/* The versions written to one consumed source. */
typedef struct {
    GPtrArray *versions; /* contents, oldest first */
    guint served_count;  /* 1 + the index of the newest version that was read, or 0 */
} SourceHistory;

static bool is_power_loss;
static char *sources[NAME_COUNT], *purged_content;
static SourceHistory histories[G_N_ELEMENTS(CONSUMING_TYPES)][NAME_COUNT];
static struct {
    unsigned crashes, injected, reads, only_copies;
} stats;

/* Each line is unique, so that any part of one file differs from any part of another. */
static char *write_unique_source(const char *path)
{
    static unsigned serial;
    GString *content = g_string_new(nullptr);
    serial++;
    for (int line = 0, line_count = 50 + random_below(random_one_in(4) ? 20000 : 200);
         line < line_count; line++)
        g_string_append_printf(content, "version %u, line %d\n", serial, line);
    log_step("write version %u to %s", serial, path);
    write_file(path, content->str);
    power_loss_mark_synced(path);
    return g_string_free(content, false);
}

static void change_sources(void)
{
    for (int name = 0; name < NAME_COUNT; name++) {
        if (!sources[name] || random_one_in(2)) {
            g_free(sources[name]);
            sources[name] = write_unique_source(format_string("site/in/%d", name));
        }
        for (size_t i = 0; i < G_N_ELEMENTS(CONSUMING_TYPES) - is_power_loss; i++) {
            const char *path = format_string("site/to-%s/%d", CONSUMING_TYPES[i], name);
            if (random_one_in(3) && access(path, F_OK) != 0)
                g_ptr_array_add(histories[i][name].versions, write_unique_source(path));
        }
    }
}

static bool is_mount_responding(void)
{
    struct statfs mount;
    struct statfs project;
    return statfs("mnt", &mount) == 0 && statfs(".", &project) == 0 &&
           mount.f_type != project.f_type;
}

/* Returns the content, which the caller frees, or nullptr. A read may fail only after a crash, or
 * with ENOENT if `may_be_absent`. */
static char *read_object(const char *name, bool may_be_absent)
{
    char *content = nullptr;
    g_autoptr(GError) error = nullptr;
    g_autofree char *path = g_strconcat("mnt/", name, nullptr);
    begin_step(path);
    if (g_file_get_contents(path, &content, nullptr, &error))
        stats.reads++;
    else if (!may_be_absent || error->code != G_FILE_ERROR_NOENT)
        ck_assert_msg(!is_mount_responding(), "%s\n%s", error->message,
                      run_shell(format_string("derivefs why %s", path)).out);
    return content;
}

static void check_derived_object(const char *name, const char *expected)
{
    g_autofree char *content = read_object(name, false);
    ck_assert_msg(!content || g_str_equal(content, expected),
                  "%s has %zu bytes (expected %zu), starting \"%.20s\" (expected \"%.20s\")", name,
                  strlen(content), strlen(expected), content, expected);
}

/* A version may have been salvaged, but the object never reverts to one older than it has served.
 */
static void check_consumed_object(const char *type, int name, SourceHistory *history)
{
    const char *path = format_string("%s/%d", type, name);
    const bool source_exists = access(format_string("site/to-%s", path), F_OK) == 0;
    const bool may_be_salvaged = history->served_count < history->versions->len;
    g_autofree char *content =
        read_object(path, !source_exists && (may_be_salvaged || !history->served_count));
    if (!content)
        return;
    guint index = 0;
    ck_assert_msg(g_ptr_array_find_with_equal_func(history->versions, content, g_str_equal, &index),
                  "%s is torn: %zu bytes, starting \"%.20s\"", path, strlen(content), content);
    ck_assert_msg(index + 1 >= (source_exists ? history->versions->len : history->served_count),
                  "%s is stale: \"%.20s\"", path, content);
    history->served_count = index + 1;
}

static void check_all_objects(void)
{
    g_autoptr(GString) concatenation = g_string_new(nullptr);
    for (int name = 0; name < NAME_COUNT; name++)
        g_string_append(concatenation, sources[name]);
    if (random_one_in(2))
        check_derived_object("all/copies", concatenation->str);
    for (int name = 0; name < NAME_COUNT; name++) {
        for (size_t i = 0; i < G_N_ELEMENTS(CONSUMING_TYPES); i++)
            check_consumed_object(CONSUMING_TYPES[i], name, &histories[i][name]);
        for (size_t i = 0; i < G_N_ELEMENTS(DERIVED_TYPES); i++)
            check_derived_object(format_string("%s/%d", DERIVED_TYPES[i], name), sources[name]);
    }
    check_derived_object("kept/0", purged_content);
}

/* Commands, and a fusermount3 that is about to mount, may outlive the daemon. This process is
 * their subreaper. */
static void wait_for_orphans(void)
{
    begin_step("waiting for the commands that outlived derivefs");
    while (wait(nullptr) > 0 || errno == EINTR)
        continue;
}

typedef struct {
    pid_t pid;
    int delay;
} KillTimer;

static void *kill_after_delay(void *data)
{
    const KillTimer *timer = data;
    g_usleep(timer->delay);
    kill(timer->pid, SIGKILL);
    return nullptr;
}

static void run_until_crash(void)
{
    const char *point =
        random_one_in(3) ? nullptr
        : random_one_in(2)
            ? format_string("%d", 1 + random_below(80))
            : format_string("%s:%d", CRASH_POINTS[random_below(G_N_ELEMENTS(CRASH_POINTS))],
                            1 + random_below(3));
    KillTimer timer = {.delay = point ? 0 : random_below(MAX_KILL_DELAY)};
    log_step("crash at %s", point ? point : format_string("%d microseconds", timer.delay));
    const ShellProcess daemon = start_process(
        format_string("%s%s exec derivefs mount -f site/dependencies.dat mnt >> ../log/daemon 2>&1",
                      point ? "DERIVEFS_CRASH_AT=" : "", point ? point : ""));
    timer.pid = daemon.pid;
    pthread_t timer_thread;
    if (!point)
        ck_assert_int_eq(pthread_create(&timer_thread, nullptr, kill_after_delay, &timer), 0);
    while (is_process_running(daemon) && !is_mount_responding())
        g_usleep(1000);
    check_all_objects();
    if (!point)
        pthread_join(timer_thread, nullptr);
    else if (is_mount_responding())
        run_shell("derivefs gc --max-size 1 -r site/dependencies.dat");
    stats.crashes++;
    stats.injected += point && !is_mount_responding();
    kill(daemon.pid, SIGKILL);
    ck_assert_int_eq(wait_for_process(daemon).status, SIGKILL_STATUS);
    wait_for_orphans();
    if (is_power_loss)
        power_loss_simulate();
}

static void expect_only_copies_intact(void)
{
    /* Files under work/ or incoming/ may be deleted at any time, so they do not count. */
    const char *checksums =
        run_checked("find site \\( -name work -o -name incoming \\) -prune -o -type f -print0 |"
                    "xargs -0 md5sum");
    for (size_t i = 0; i < G_N_ELEMENTS(CONSUMING_TYPES); i++) {
        for (const SourceHistory *history = histories[i]; history < histories[i] + NAME_COUNT;
             history++) {
            for (guint j = 0; j < history->versions->len; j++) {
                const char *content = history->versions->pdata[j];
                g_autofree char *checksum =
                    g_compute_checksum_for_string(G_CHECKSUM_MD5, content, -1);
                ck_assert_msg(strstr(checksums, checksum), "the only copy of \"%.20s\" was lost",
                              content);
            }
        }
    }
}

static void expect_recovery(void)
{
    log_step("recover");
    mount_with_command("exec derivefs mount -f site/dependencies.dat mnt");
    check_all_objects();
    ck_assert(is_mount_responding());
    if (random_one_in(2))
        run_checked("derivefs gc --max-size 1 -r site/dependencies.dat");
    /* verify may report blobs that were being evicted as missing, and unreferenced blobs as torn.
     */
    const ShellResult verification = run_shell("derivefs verify -r site/dependencies.dat");
    ck_assert_msg(strstr(verification.out, "checked") &&
                      !strstr(verification.err, "cannot be made again") &&
                      (is_power_loss || !strstr(verification.err, "damaged")),
                  "verify reported: %s", verification.err);
    unmount_project();
    wait_for_orphans();
    expect_only_copies_intact();
}

static void set_up_site(void)
{
    power_loss_init();
    write_file("site/dependencies.dat", RULES);
    power_loss_mark_synced("site/dependencies.dat");
    purged_content = write_unique_source("site/purged/0");
    run_checked("mkdir mnt; cd site; derivefs build kept/0; sync -f .; rm purged/0");
    for (size_t i = 0; i < G_N_ELEMENTS(CONSUMING_TYPES); i++)
        for (int name = 0; name < NAME_COUNT; name++)
            histories[i][name] = (SourceHistory){g_ptr_array_new_with_free_func(g_free), 0};
}

static void clear_site(void)
{
    g_free(purged_content);
    for (int name = 0; name < NAME_COUNT; name++) {
        g_clear_pointer(&sources[name], g_free);
        for (size_t i = 0; i < G_N_ELEMENTS(CONSUMING_TYPES); i++) {
            stats.only_copies += histories[i][name].versions->len;
            g_ptr_array_unref(histories[i][name].versions);
        }
    }
}

SCENARIO_EACH(no_torn_file_is_served_and_no_only_copy_is_lost, FAILURE_MODES)
{
    require_fuse();
    is_power_loss = row == 1;
    ck_assert_int_eq(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
    for (unsigned trial = 0; trial < (is_long_mode() ? LONG_TRIAL_COUNT : TRIAL_COUNT); trial++) {
        begin_trial(trial);
        set_up_site();
        for (int crash = 1; crash <= CRASHES_PER_TRIAL; crash++) {
            change_sources();
            run_until_crash();
            /* Otherwise the next crash may interrupt the recovery from this one. */
            if (random_one_in(2) || crash == CRASHES_PER_TRIAL)
                expect_recovery();
        }
        clear_site();
    }
    ck_assert_uint_gt(stats.injected, 0);
    printf("%s: %u crashes, %u of them at crash points; %u complete reads, %u only copies intact\n",
           FAILURE_MODES[row], stats.crashes, stats.injected, stats.reads, stats.only_copies);
}
