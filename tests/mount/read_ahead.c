/* Read-ahead: building the next members of a type that is read sequentially. */
#include "tests/mount/mount_fixture.h"

#define DAILY_RULE                                                                                 \
    "day/YEAR-MONTH-MDAY;in/YEAR-MONTH-MDAY;record_run MDAY && cat DEPEND > OBJECT;\n"
#define READ_THREE_DAYS "cat mnt/day/2024-01-0[123] | xargs"

static void mount_month(const char *rules, const char *options)
{
    write_rules(rules);
    write_days("in/%F", "2024-01-01", "2024-01-31", "%d");
    mount_with_options(options);
}

SCENARIO(read_ahead_is_bounded_to_two_members_per_job_slot)
{
    mount_month(DAILY_RULE, "-j 2");
    expect_output(READ_THREE_DAYS, "01 02 03");
    wait_for_empty_queue();
    expect_runs("01 02 03 04 05 06 07");
    expect_message("derivefs jobs | grep 01-07", "read-ahead");

    expect_output("cat mnt/day/2024-01-04", "04");
    wait_for_empty_queue();
    expect_runs("08");
}

static const char *const NON_SEQUENTIAL_READS[] = {"03 02 01", "01 10 20", "01 02 02"};

SCENARIO_EACH(non_sequential_reads_trigger_no_read_ahead, NON_SEQUENTIAL_READS)
{
    mount_month(DAILY_RULE, "-j 2");
    run_checked(format_string("for day in %s; do cat mnt/day/2024-01-$day; done",
                              NON_SEQUENTIAL_READS[row]));
    wait_for_empty_queue();
    expect_runs(run_checked(
        format_string("printf '%%s\\n' %s | sort -u | xargs", NON_SEQUENTIAL_READS[row])));
}

static const struct {
    const char *rules, *options;
} EXEMPTIONS[] = {
    {DAILY_RULE, "--no-read-ahead"},
    {"Option;in-place;yes;\n" DAILY_RULE, ""},
    {"Option;Limit_Hour;0-24;\n" DAILY_RULE, ""},
    {"day/YEAR-MONTH-MDAY;in/YEAR-MONTH-MDAY;record_run MDAY && mv DEPEND OBJECT;\n", ""},
    {"day/YEAR-MONTH-MDAY[* YEAR=2024 *];;record_run MDAY && echo MDAY > OBJECT;\n", ""},
};

SCENARIO_EACH(exempt_rules_trigger_no_read_ahead, EXEMPTIONS)
{
    mount_month(EXEMPTIONS[row].rules, EXEMPTIONS[row].options);
    expect_output(READ_THREE_DAYS, "01 02 03");
    wait_for_empty_queue();
    expect_runs("01 02 03");
}

SCENARIO(reader_is_not_blocked_by_read_ahead_job)
{
    mount_month("day/YEAR-MONTH-MDAY;in/YEAR-MONTH-MDAY;"
                "test MDAY -le 3 || wait_barrier ahead; cat DEPEND > OBJECT;\n"
                "other;in/2024-01-31;cat DEPEND > OBJECT;\n",
                "-j 1");
    expect_output(READ_THREE_DAYS, "01 02 03");
    wait_for_barrier("ahead");
    expect_output("cat mnt/other", "31");
    release_barrier("ahead");
    expect_output("cat mnt/day/2024-01-04", "04");
}
