/* Execution limits, under a clock that the test sets. */
#include "tests/ingest/engine_fixture.h"

#define COPY_RULE "out/{name};in/{name};cat DEPEND > OBJECT;\n"
static constexpr char EAGAIN_MESSAGE[] = "Resource temporarily unavailable";

/* Returns whether a command may run now, by changing the source and reading its object. */
static bool is_limit_open(void)
{
    static int serial;
    const char *content = format_string("%d", ++serial);
    write_file("in/a", content);
    const char *response = read_from_engine("out/a");
    ck_assert_msg(g_str_equal(response, content) || g_str_equal(response, EAGAIN_MESSAGE), "got %s",
                  response);
    return g_str_equal(response, content);
}

/* Returns one character per sample: '1' if the limit is open, '.' if it is closed. */
static const char *sample_limit(int sample_count, Time interval)
{
    g_autoptr(GString) samples = g_string_new(nullptr);
    for (int i = 0; i < sample_count; i++) {
        g_string_append_c(samples, is_limit_open() ? '1' : '.');
        advance_clock(interval);
    }
    return format_string("%s", samples->str);
}

SCENARIO(day_of_week_limit_opens_on_listed_days)
{
    write_rules("Option;Limit_DayOfWeek;1,3,5;\n" COPY_RULE);
    start_engine_at("2024-01-01 12:00");
    const char *days = sample_limit(8, DAY);
    ck_assert_str_eq(days, "1.1.1..1");
    set_clock("2024-01-13 09:10");
    ck_assert(!is_limit_open());
    ck_assert_str_eq(get_retry_reason("out/a"),
                     "Limit_DayOfWeek is closed; it opens on Mon 2024-01-15 00:00");
    stop_engine();
}

/* Hourly samples from 16:30 UTC. The night is an hour shorter in March and longer in October. */
static const struct {
    const char *start_time, *hours;
} NIGHTS[] = {
    {"2024-01-10 16:30", "..11111111111111.."},
    {"2024-03-30 16:30", "..1111111111111..."},
    {"2024-07-10 16:30", ".11111111111111..."},
    {"2024-10-26 16:30", ".111111111111111.."},
};

SCENARIO_EACH(hour_limit_uses_local_time, NIGHTS)
{
    write_rules("Option;Limit_Hour;18-24,0-8;\n" COPY_RULE);
    start_engine_at(NIGHTS[row].start_time);
    const char *hours = sample_limit(18, HOUR);
    ck_assert_str_eq(hours, NIGHTS[row].hours);
    stop_engine();
}

SCENARIO(drakefile_supports_limits)
{
    write_drakefile("out/a <- in/a [Limit_Hour:\"22-6\" Limit_DayOfWeek:1-5]\n"
                    "  cat $INPUT > $OUTPUT\n");
    start_engine_at("2024-01-05 21:30");
    const char *hours = sample_limit(4, HOUR);
    ck_assert_str_eq(hours, ".11.");
    stop_engine();
}

SCENARIO(daily_run_does_not_drift)
{
    write_rules("Option;eager;yes;\nOption;max-age;1m;\n"
                "Option;Limit_Hour;0-8;\nOption;Limit_MinTimeToLastExec;500;\n"
                "stamp;;echo > OBJECT;");
    start_engine_at("2024-02-29 12:00");
    for (int day = 0; day < 60; day++) {
        /* Local midnight is at 23:00 UTC from the night of 31 March. */
        const int midnight = day < 31 ? 12 : 11;
        for (int hour = 1; hour <= 24; hour++) {
            advance_clock(HOUR);
            if (day % 3 == 0 && hour == day / 3 + 4)
                restart_engine();
            const unsigned runs = take_run_count();
            ck_assert_msg(runs == (hour == midnight), "%u in hour %d of day %d", runs, hour, day);
        }
    }
    stop_engine();
}

SCENARIO(failed_run_counts_towards_minimum_delay)
{
    write_rules("Option;Limit_MinTimeToLastExec;10;\n"
                "out/a;in/a;grep -v bad DEPEND | tr -d '\\n' | grep . > OBJECT;");
    write_file("in/a", "bad");
    start_engine_at("2024-01-01 12:00");
    ck_assert_str_eq(read_from_engine("out/a"), "Input/output error");
    write_file("in/a", "good");
    advance_clock(9 * MINUTE);
    ck_assert_str_eq(read_from_engine("out/a"), EAGAIN_MESSAGE);
    ck_assert_str_eq(get_retry_reason("out/a"),
                     "Limit_MinTimeToLastExec is closed; it opens on Mon 2024-01-01 12:10");
    advance_clock(MINUTE);
    ck_assert_str_eq(read_from_engine("out/a"), "good\n");
    stop_engine();
}

SCENARIO(jobs_of_one_read_count_as_one_run)
{
    write_rules("Option;Limit_MinTimeToLastExec;1h;\n" COPY_RULE "all;out/*;cat DEPEND > OBJECT;");
    run_checked("mkdir in; for name in a b c d e; do printf $name > in/$name; done");
    start_engine_at("2024-01-01 12:00");
    ck_assert_str_eq(read_from_engine("all"), "abcde");
    write_file("in/f", "f");
    ck_assert_str_eq(read_from_engine("all"), EAGAIN_MESSAGE);
    stop_engine();
}

SCENARIO(deferred_jobs_count_as_one_run)
{
    write_rules("Option;eager;yes;\nOption;Limit_MinTimeToLastExec;1h;\n" COPY_RULE);
    write_file("in/first", "");
    start_engine_at("2024-01-01 12:00");
    ck_assert_uint_eq(take_run_count(), 1);
    for (int i = 0; i < 5; i++) {
        write_file(format_string("in/%d", i), "");
        advance_clock(10 * MINUTE);
    }
    ck_assert_uint_eq(take_run_count(), 0);
    ck_assert_str_ne(get_retry_reason("out/4"), "");
    advance_clock(10 * MINUTE);
    ck_assert_uint_eq(take_run_count(), 5);
    ck_assert_str_eq(get_retry_reason("out/4"), "");
    stop_engine();
}

#define FILE_LIMIT(directory, sample_count)                                                        \
    "Option;Limit_FilePattern;^test[0-9]{3}.txt$;\nOption;Limit_FileWorkDir;" directory ";\n"      \
    "Option;Limit_FileCount;" sample_count ";\n"

SCENARIO(file_count_limit_counts_matching_names)
{
    write_rules(FILE_LIMIT("work", ">5") COPY_RULE);
    run_checked("mkdir work; cd work; touch test00{1..5}.txt test6.txt test0007.txt atest008.txt");
    start_engine_at("2024-01-01 12:00");
    ck_assert(!is_limit_open());
    ck_assert_ptr_nonnull(strstr(get_retry_reason("out/a"), "more than 5 names"));
    write_file("work/test006.txt", "");
    ck_assert(is_limit_open());
    stop_engine();
}

SCENARIO(eager_rule_watches_file_count_directory)
{
    write_rules("Option;eager;yes;\n" FILE_LIMIT("work", "1") COPY_RULE);
    write_file("in/a", "");
    start_engine_at("2024-01-01 12:00");
    ck_assert_uint_eq(take_run_count(), 0);
    write_file("work/test001.txt", "");
    advance_clock(SECOND);
    ck_assert_uint_eq(take_run_count(), 1);
    stop_engine();
}

SCENARIO(claims_do_not_affect_file_count)
{
    write_rules("Option;claim;hide;\n" FILE_LIMIT("in", "3") COPY_RULE);
    run_checked("mkdir in; touch in/test00{1,2}.txt");
    start_engine_at("2024-01-01 12:00");
    ck_assert_uint_eq(take_run_count(), 0);
    write_file("in/test003.txt", "");
    advance_clock(0);
    ck_assert_uint_eq(take_run_count(), 3);
    stop_engine();
}

SCENARIO(fresh_objects_are_served_while_limit_is_closed)
{
    write_rules("Option;Limit_Hour;0-8;\n" COPY_RULE);
    write_file("in/a", "one");
    start_engine_at("2024-01-01 07:59");
    ck_assert_str_eq(read_from_engine("out/a"), "one");
    advance_clock(MINUTE);
    restart_engine();
    run_checked("touch in/a");
    ck_assert_str_eq(read_from_engine("out/a"), "one");
    ck_assert(!is_limit_open());
    stop_engine();
}

SCENARIO(serve_stale_returns_previous_version_until_limit_opens)
{
    write_rules("Option;serve-stale;yes;\nOption;Limit_Hour;0-8;\n" COPY_RULE);
    write_file("in/a", "one");
    start_engine_at("2024-01-01 07:00");
    ck_assert_str_eq(read_from_engine("out/a"), "one");
    set_clock("2024-01-01 12:00");
    write_file("in/a", "two");
    write_file("in/b", "new");
    ck_assert_str_eq(read_from_engine("out/a"), "one");
    ck_assert_str_eq(read_from_engine("out/b"), EAGAIN_MESSAGE);
    set_clock("2024-01-02 00:00");
    ck_assert_str_eq(read_from_engine("out/a"), "two");
    stop_engine();
}

SCENARIO(eager_child_waits_for_limit_of_parent)
{
    write_rules("Option;Limit_Hour;0-8;\n" COPY_RULE
                "Option;eager;yes;\nall;out/*;cat DEPEND > OBJECT;");
    write_file("in/a", "one");
    start_engine_at("2024-01-01 12:00");
    set_clock("2024-01-01 23:59");
    ck_assert_uint_eq(take_run_count(), 0);
    advance_clock(MINUTE);
    ck_assert_uint_eq(take_run_count(), 2);
    stop_engine();
}
