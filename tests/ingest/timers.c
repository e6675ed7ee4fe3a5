/* Timer-driven behaviour of eager rules. */
#include "tests/ingest/engine_fixture.h"

#define EAGER_COPY "Option;eager;yes;\nout/{name};in/{name};cat DEPEND > OBJECT;\n"

SCENARIO(eager_object_is_rebuilt_when_max_age_expires)
{
    write_rules("Option;max-age;1h;\n" EAGER_COPY);
    write_file("in/a", "one");
    start_engine_at("2024-01-01 12:00");
    ck_assert_uint_eq(take_run_count(), 1);
    for (int i = 0; i < 3; i++) {
        advance_clock(HOUR - MINUTE);
        ck_assert_uint_eq(take_run_count(), 0);
        advance_clock(MINUTE);
        ck_assert_uint_eq(take_run_count(), 1);
    }
    stop_engine();
}

SCENARIO(unwatched_sources_are_polled)
{
    enter_user_namespace();
    write_file("/proc/sys/user/max_inotify_instances", "0");
    write_rules(EAGER_COPY);
    write_file("in/a", "one");
    start_engine_at("2024-01-01 12:00");
    ck_assert_uint_eq(take_run_count(), 1);
    write_file("in/b", "new");
    advance_clock(0);
    ck_assert_uint_eq(take_run_count(), 0);
    advance_clock(2 * SECOND);
    ck_assert_uint_eq(take_run_count(), 1);
    for (int i = 0; i < 2; i++) {
        write_file("in/a", format_string("edit %d", i));
        advance_clock(MINUTE);
        ck_assert_uint_eq(take_run_count(), 1);
    }
    stop_engine();
}

SCENARIO(symlinked_source_is_rechecked)
{
    write_rules(EAGER_COPY);
    run_checked("mkdir in; echo one > target; ln -s ../target in/a");
    start_engine_at("2024-01-01 12:00");
    write_file("target", "two");
    advance_clock(MINUTE);
    ck_assert_uint_eq(take_run_count(), 2);
    stop_engine();
}

SCENARIO(failure_is_retried_only_after_change_or_restart)
{
    write_rules("Option;claim;hide;\nout/{name};in/{name};grep good DEPEND > OBJECT;");
    write_file("in/a", "bad");
    start_engine_at("2024-01-01 12:00");
    for (int i = 0; i < 5; i++)
        advance_clock(DAY);
    ck_assert_uint_eq(take_run_count(), 1);
    restart_engine();
    ck_assert_uint_eq(take_run_count(), 1);
    write_file("in/a", "good");
    advance_clock(0);
    ck_assert_uint_eq(take_run_count(), 1);
    stop_engine();
}

SCENARIO(command_modifying_its_source_runs_once)
{
    write_rules("Option;eager;yes;\nout/a;in/a;echo more >> DEPEND && echo > OBJECT;");
    write_file("in/a", "one");
    start_engine_at("2024-01-01 12:00");
    advance_clock(MINUTE);
    ck_assert_uint_eq(take_run_count(), 1);
    stop_engine();
}

SCENARIO(untraced_command_modifying_its_source_has_bounded_retries)
{
    write_rules("Option;eager;yes;\nOption;trace;no;\n"
                "out/a;in/a;echo more >> DEPEND && echo > OBJECT;");
    write_file("in/a", "one");
    start_engine_at("2024-01-01 12:00");
    advance_clock(0);
    ck_assert_uint_eq(take_run_count(), 3);
    ck_assert(g_str_has_prefix(get_retry_reason("out/a"), "its parents keep changing"));
    stop_engine();
}

SCENARIO(full_disk_is_retried_after_one_minute)
{
    enter_user_namespace();
    run_checked("mkdir .derivefs; mount -t tmpfs -o size=8m,mode=700 store .derivefs");
    write_rules("Option;claim;hide;\nout/a;in/a;head -c $(cat size) /dev/zero > OBJECT;");
    write_file("size", "16M");
    write_file("in/a", "one");
    start_engine_at("2024-01-01 12:00");
    advance_clock(MINUTE - 2 * SECOND);
    ck_assert_uint_eq(take_run_count(), 1);
    write_file("size", "1");
    advance_clock(2 * SECOND);
    ck_assert_uint_eq(take_run_count(), 1);
    stop_engine();
}
