/* Runs random steps on random rules through a real mount, and compares each with the oracle. */
#include "tests/property/oracle.h"
#include "tests/property/random.h"
#include "tests/support/scenario.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static constexpr char MOUNT_OPTIONS[] = "--no-read-ahead -j 4";
static constexpr int TRIAL_COUNT = 6;
static constexpr int LONG_TRIAL_COUNT = 300;
static constexpr int STEP_COUNT = 80;
static constexpr int TRASH_SIZE = 4;
static constexpr time_t INITIAL_MTIME = 1'000'000'000;

typedef struct {
    MemberId member;
    const char *content;
} DeletedSource;

static GeneratedProject project;
static GeneratedProject previous_project; /* before the last edit */
static Oracle *oracle;
static DeletedSource trash[TRASH_SIZE];
static int focus_day; /* most steps are near it, so that they interact */
static struct {
    unsigned reads, failed_reads, runs, listings, purged_files;
} stats;

static const char *get_path(MemberId member)
{
    g_autofree char *path = project_format_path(&project, member);
    return g_intern_string(path);
}

static MemberId choose_member(int type_index)
{
    const GeneratedType *type = &project.types[type_index];
    const int day = random_one_in(4) ? MARGIN_DAYS - 2 + random_below(SOURCE_DAYS + 4)
                                     : focus_day + random_below(3);
    return (MemberId){type_index, project_get_period(&project, type->granularity, day).first,
                      type->by_station ? random_below(STATION_COUNT) : 0,
                      type->versioned ? random_below(VERSION_COUNT) : 0};
}

static MemberId choose_source(void)
{
    return choose_member(random_below(project.source_count));
}

static const char *get_content(MemberId source)
{
    return oracle_get_source(oracle, source).content;
}

static void set_mtime(const char *path, time_t seconds)
{
    const struct timespec timestamp = {.tv_sec = seconds};
    ck_assert_int_eq(utimensat(AT_FDCWD, path, (struct timespec[]){timestamp, timestamp}, 0), 0);
}

/* File times come from a coarse clock. After this, a new ctime is later than every build. */
static void wait_for_clock_tick(void)
{
    const gint64 start_time = g_get_real_time();
    struct timespec now;
    while (clock_gettime(CLOCK_REALTIME_COARSE, &now) == 0 &&
           now.tv_sec * G_USEC_PER_SEC + now.tv_nsec / 1000 <= start_time)
        g_usleep(500);
}

/* A removal takes effect once its directory has been unchanged for 2 s. */
static void backdate_directory(MemberId source)
{
    g_autofree char *directory = g_path_get_dirname(get_path(source));
    set_mtime(directory, time(nullptr) - 60);
}

/* Tells the oracle that the file of `source` has changed, and now holds `content`. */
static void record_source(MemberId source, const char *content)
{
    struct stat status;
    ck_assert_int_eq(stat(get_path(source), &status), 0);
    oracle_write_source(oracle, source, content,
                        status.st_mtim.tv_sec * G_USEC_PER_SEC + status.st_mtim.tv_nsec / 1000);
    backdate_directory(source);
}

static void move_file(const char *from, const char *to)
{
    g_autofree char *directory = g_path_get_dirname(to);
    ck_assert_int_eq(g_mkdir_with_parents(directory, 0755), 0);
    ck_assert_int_eq(rename(from, to), 0);
}

/* Uses few contents of equal size, so that earlier ones recur and the size reveals no change. */
static void put_source(MemberId source, bool by_rename)
{
    const char *content = format_string("%d on day %d\n", random_below(3), source.day);
    write_file(by_rename ? "upload" : get_path(source), content);
    if (by_rename)
        move_file("upload", get_path(source));
    record_source(source, content);
}

/* A correction, or a late arrival. */
static void write_source(void)
{
    const MemberId source = choose_source();
    wait_for_clock_tick();
    put_source(source, random_one_in(2));
    log_step("write %s: %c", get_path(source), *get_content(source));
}

static void touch_source(void)
{
    const MemberId source = choose_source();
    if (!get_content(source))
        return;
    log_step("touch %s", get_path(source));
    wait_for_clock_tick();
    set_mtime(get_path(source), 1 + random_below(G_MAXINT32));
    record_source(source, get_content(source));
}

static void move_source_away(MemberId source, const char *path, bool is_purge)
{
    move_file(get_path(source), path);
    backdate_directory(source);
    oracle_set_source(oracle, source,
                      (OracleSource){.change_tick = oracle_get_source(oracle, source).change_tick,
                                     .is_purged = is_purge});
}

static void rename_source(void)
{
    const MemberId from = choose_source();
    const MemberId to = choose_source();
    const char *content = get_content(from);
    if (!content || get_path(from) == get_path(to))
        return;
    log_step("rename %s to %s", get_path(from), get_path(to));
    wait_for_clock_tick();
    move_source_away(from, get_path(to), false);
    record_source(to, content);
}

static void move_to_trash(MemberId source, bool is_purge)
{
    const int index = random_below(TRASH_SIZE);
    log_step("%s %s", is_purge ? "purge" : "delete", get_path(source));
    trash[index] = (DeletedSource){source, get_content(source)};
    move_source_away(source, format_string("trash/%d", index), is_purge);
}

static void delete_source(void)
{
    const MemberId source = choose_source();
    if (get_content(source))
        move_to_trash(source, false);
}

/* Deletes the sources of one type that are older, by date or by mtime, than a random one. */
static void purge_sources(void)
{
    const MemberId oldest_remaining = choose_source();
    const gint64 mtime = oracle_get_source(oracle, oldest_remaining).mtime;
    const bool by_mtime = mtime != 0 && random_one_in(2);
    g_autoptr(GArray) members = oracle_list_members(oracle, oldest_remaining.type);
    for (guint i = 0; i < members->len; i++) {
        const MemberId source = g_array_index(members, MemberId, i);
        if (by_mtime ? oracle_get_source(oracle, source).mtime < mtime
                     : source.day < oldest_remaining.day) {
            move_to_trash(source, true);
            stats.purged_files++;
        }
    }
    /* The purge moves on, as a daily one does. */
    focus_day = MIN(focus_day + random_below(3), MARGIN_DAYS + SOURCE_DAYS);
}

static void restore_source(void)
{
    const int index = random_below(TRASH_SIZE);
    if (!trash[index].content)
        return;
    log_step("restore %s", get_path(trash[index].member));
    wait_for_clock_tick();
    move_file(format_string("trash/%d", index), get_path(trash[index].member));
    record_source(trash[index].member, g_steal_pointer(&trash[index].content));
}

static void save_rules(void)
{
    g_autofree char *rules = project_format_rules(&project);
    log_step("rules:\n%s", rules);
    (project.is_drakefile ? write_drakefile : write_rules)(rules);
    oracle_invalidate(oracle);
}

static void edit_rule(void)
{
    previous_project = project;
    project_edit_rule(&project);
    save_rules();
}

static void undo_edit(void)
{
    const GeneratedProject edited = project;
    project = previous_project;
    previous_project = edited;
    save_rules();
}

static int compare_lines(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* Asserts that `output` has the lines in `expected`, in any order. Empties `expected`. */
static void expect_lines(const char *description, const char *output, GPtrArray *expected)
{
    g_auto(GStrv) lines = g_strsplit(output, "\n", -1);
    g_autoptr(GString) difference = g_string_new(nullptr);
    for (char **line = lines; *line; line++)
        if (**line && !g_ptr_array_remove_fast(expected, (char *)g_intern_string(*line)))
            g_string_append_printf(difference, "\nunexpected: %s", *line);
    g_ptr_array_sort(expected, compare_lines);
    for (guint i = 0; i < expected->len; i++)
        g_string_append_printf(difference, "\nmissing: %s", (char *)expected->pdata[i]);
    ck_assert_msg(difference->len == 0, "the %s differ:%.3000s", description, difference->str);
    g_ptr_array_set_size(expected, 0);
}

static void check_runs(GPtrArray *expected_runs)
{
    g_autofree char *actual_runs = nullptr;
    ck_assert(g_file_get_contents("../log/runs", &actual_runs, nullptr, nullptr));
    ck_assert_int_eq(truncate("../log/runs", 0), 0);
    stats.runs += expected_runs->len;
    expect_lines("commands run", actual_runs, expected_runs);
}

static void check_read(MemberId object, bool verify_runs)
{
    g_autoptr(GPtrArray) expected_runs = g_ptr_array_new();
    const char *expected = oracle_read(oracle, object, expected_runs);
    g_autofree char *path = g_strconcat("mnt/", get_path(object), nullptr);
    g_autofree char *content = nullptr;
    g_autoptr(GError) error = nullptr;
    g_file_get_contents(path, &content, nullptr, &error);
    const bool is_offered = oracle_is_offered(oracle, object);
    ck_assert_msg(expected ? g_strcmp0(content, expected) == 0
                           : g_error_matches(error, G_FILE_ERROR,
                                             is_offered ? G_FILE_ERROR_IO : G_FILE_ERROR_NOENT),
                  "%s should be\n%s\nbut is\n%s\n%.2500s", path,
                  expected     ? expected
                  : is_offered ? "unreadable"
                               : "absent",
                  error ? error->message : content,
                  run_shell(format_string("derivefs why %s", path)).out);
    const MemberId *dropped = expected ? oracle_find_dropped_parent(oracle, object) : nullptr;
    if (dropped)
        ck_abort_msg("%s lacks the purged %s, which a stored result has", path, get_path(*dropped));
    stats.failed_reads += is_offered && !expected;
    stats.reads++;
    if (verify_runs)
        check_runs(expected_runs);
}

static int choose_object_type(void)
{
    return project.source_count + random_below(project.type_count - project.source_count);
}

static void read_object(void)
{
    const MemberId object = choose_member(choose_object_type());
    log_step("read %s", get_path(object));
    check_read(object, true);
}

static void read_type(int type, bool verify_runs)
{
    g_autoptr(GArray) members = oracle_list_members(oracle, type);
    log_step("read all of built/%c", 'a' + type);
    for (guint i = 0; i < members->len; i++)
        check_read(g_array_index(members, MemberId, i), verify_runs);
}

static void read_random_type(void)
{
    read_type(choose_object_type(), true);
}

static void check_command(const char *command, bool should_succeed, GPtrArray *expected_runs)
{
    const ShellResult result = run_shell(command);
    ck_assert_msg((result.status == 0) == should_succeed,
                  "`%s` should %s, but exits with %d:\n%.3000s", command,
                  should_succeed ? "succeed" : "fail", result.status, result.err);
    check_runs(expected_runs);
}

static void force_object(void)
{
    const MemberId object = choose_member(choose_object_type());
    g_autoptr(GPtrArray) expected_runs = g_ptr_array_new();
    if (!oracle_is_offered(oracle, object))
        return;
    const char *command = format_string("derivefs build --force %s", get_path(object));
    log_step("%s", command);
    check_command(command, oracle_build(oracle, object, true, expected_runs), expected_runs);
}

/* Uses either `derivefs build` or concurrent readers. */
static void build_type_in_parallel(void)
{
    const int type = choose_object_type();
    const bool by_reading = get_daemon_pid() && random_one_in(2);
    const char *command =
        format_string(by_reading ? "find mnt/built/%c -type f | xargs -r -P 4 -n 3 cat"
                                 : "derivefs build -j 4 built/%c",
                      'a' + type);
    g_autoptr(GArray) members = oracle_list_members(oracle, type);
    g_autoptr(GPtrArray) expected_runs = g_ptr_array_new();
    if (members->len == 0)
        return;
    log_step("%s", command);
    bool should_succeed = true;
    for (guint i = 0; i < members->len; i++) {
        const MemberId object = g_array_index(members, MemberId, i);
        should_succeed &= by_reading ? oracle_read(oracle, object, expected_runs) != nullptr
                                     : oracle_build(oracle, object, false, expected_runs);
    }
    check_command(command, should_succeed, expected_runs);
}

static void list_objects(void)
{
    g_autoptr(GPtrArray) paths = g_ptr_array_new();
    g_autoptr(GPtrArray) states = g_ptr_array_new();
    log_step("list");
    for (int type = project.source_count; type < project.type_count; type++) {
        g_autoptr(GArray) members = oracle_list_members(oracle, type);
        for (guint i = 0; i < members->len; i++) {
            const MemberId object = g_array_index(members, MemberId, i);
            g_autofree char *line =
                g_strconcat(oracle_get_state(oracle, object), "\t", get_path(object), nullptr);
            g_ptr_array_add(paths, (char *)get_path(object));
            g_ptr_array_add(states, (char *)g_intern_string(line));
        }
    }
    expect_lines("listings", run_checked("cd mnt; find built -type f"), paths);
    expect_lines("states", run_checked("derivefs ls | sed '/^missing-parents/d'"), states);
    check_runs(paths);
    stats.listings++;
}

static void evict_all(void)
{
    list_objects();
    log_step("gc --max-size 1");
    run_checked("derivefs gc --max-size 1");
    oracle_release_sources(oracle);
    g_autoptr(GHashTable) remaining = g_hash_table_new(nullptr, nullptr);
    g_auto(GStrv) lines =
        g_strsplit(run_checked("find .derivefs/blobs -type f -exec cat {} +"), "\n", -1);
    for (char **line = lines; *line; line++)
        g_hash_table_add(remaining, (char *)g_intern_string(format_string("%s\n", *line)));
    const char *mismatch = oracle_evict(oracle, remaining);
    ck_assert_msg(!mismatch, "gc %s %s",
                  g_hash_table_contains(remaining, mismatch) ? "retained" : "evicted", mismatch);
}

/* Evicts only if outputs are unique: which object rebuilds a shared blob depends on timing. */
static void collect_garbage(void)
{
    if (project.unique_outputs) {
        evict_all();
        return;
    }
    list_objects();
    log_step("gc");
    run_checked("derivefs gc");
    oracle_release_sources(oracle);
}

static void hide_directory_temporarily(void)
{
    const int type = random_below(project.source_count);
    const char *directory = format_string("input/%c", 'a' + type);
    g_autoptr(GArray) members = oracle_list_members(oracle, type);
    g_autofree OracleSource *sources = g_new(OracleSource, members->len + 1);
    if (rename(directory, "hidden") != 0)
        return;
    log_step("hide %s", directory);
    for (guint i = 0; i < members->len; i++) {
        sources[i] = oracle_get_source(oracle, g_array_index(members, MemberId, i));
        oracle_set_source(oracle, g_array_index(members, MemberId, i), (OracleSource){});
    }
    (random_one_in(2) ? list_objects : read_object)();
    log_step("restore %s", directory);
    move_file("hidden", directory);
    for (guint i = 0; i < members->len; i++)
        oracle_set_source(oracle, g_array_index(members, MemberId, i), sources[i]);
}

static void remount_project(void);

static const struct {
    void (*execute)(void);
    int weight;
    bool needs_mount;
} STEPS[] = {
    {write_source, 14, false},  {touch_source, 3, false},
    {rename_source, 4, false},  {delete_source, 8, false},
    {restore_source, 8, false}, {purge_sources, 4, false},
    {edit_rule, 3, false},      {undo_edit, 2, false},
    {force_object, 2, false},   {build_type_in_parallel, 3, false},
    {read_object, 40, true},    {read_random_type, 2, true},
    {list_objects, 5, true},    {collect_garbage, 2, true},
    {remount_project, 2, true}, {hide_directory_temporarily, 2, true},
};

static void run_random_step(void)
{
    for (;;) {
        const int step = random_below(G_N_ELEMENTS(STEPS));
        if (random_below(100) < STEPS[step].weight &&
            (get_daemon_pid() || !STEPS[step].needs_mount)) {
            STEPS[step].execute();
            return;
        }
    }
}

static void remount_project(void)
{
    log_step("unmount");
    unmount_project();
    for (int count = random_below(4); count > 0; count--)
        run_random_step();
    log_step("mount");
    mount_with_options(MOUNT_OPTIONS);
}

/* The mtimes follow the dates, are in random order, or are all equal. */
static void write_initial_source(MemberId source, int mtime_order)
{
    put_source(source, false);
    const int offsets[] = {source.day, random_below(SOURCE_DAYS), 0};
    set_mtime(get_path(source), INITIAL_MTIME + offsets[mtime_order]);
    record_source(source, get_content(source));
}

static void write_initial_sources(int type_index)
{
    const GeneratedType *type = &project.types[type_index];
    const int gap_interval = random_one_in(2) ? 100 : 8;
    const int mtime_order = random_below(3);
    for (int day = MARGIN_DAYS; day < MARGIN_DAYS + SOURCE_DAYS;) {
        const DayRange period = project_get_period(&project, type->granularity, day);
        for (int station = 0; station < (type->by_station ? STATION_COUNT : 1); station++)
            for (int copies = random_one_in(gap_interval) ? 0 : 1 + type->versioned; copies > 0;
                 copies--)
                write_initial_source((MemberId){type_index, period.first, station,
                                                type->versioned ? random_below(VERSION_COUNT) : 0},
                                     mtime_order);
        day = period.last + 1;
    }
}

static void run_trial(void)
{
    project_generate(&project);
    previous_project = project;
    oracle = oracle_new(&project);
    memset(trash, 0, sizeof trash);
    focus_day = MARGIN_DAYS + random_below(SOURCE_DAYS);
    for (int type = 0; type < project.source_count; type++)
        write_initial_sources(type);
    save_rules();
    mount_with_options(MOUNT_OPTIONS);
    for (int step = 0; step < STEP_COUNT; step++)
        run_random_step();
    evict_all();
    read_type(project.type_count - 1, project.unique_outputs);
    unmount_project();
    oracle_free(oracle);
}

SCENARIO(reads_and_listings_match_oracle)
{
    const unsigned trial_count = is_long_mode() ? LONG_TRIAL_COUNT : TRIAL_COUNT;
    for (unsigned trial = 0; trial < trial_count; trial++) {
        begin_trial(trial);
        run_trial();
    }
    ck_assert(stats.runs > 0 && stats.listings > 0);
    printf("%u rule graphs, %u steps, %u purged files: %u reads (%u of them EIO), %u listings and "
           "%u commands as predicted\n",
           trial_count, trial_count * STEP_COUNT, stats.purged_files, stats.reads,
           stats.failed_reads, stats.listings, stats.runs);
}
