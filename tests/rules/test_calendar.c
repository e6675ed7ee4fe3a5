#include "tests/rules/rule_fixture.h"

#include <time.h>

TEST(every_day_matches_gmtime)
{
    const Period all_years = years_to_period(FIRST_YEAR, LAST_YEAR);
    for (EpochMinutes time = all_years.start + 754; time < all_years.end; time += MINUTES_PER_DAY) {
        const time_t seconds = time * 60;
        struct tm expected;
        gmtime_r(&seconds, &expected);
        const Date date = epoch_minutes_to_date(time);
        const int16_t *field = date.field;
        if (field[FIELD_YEAR] != expected.tm_year + 1900 ||
            field[FIELD_MONTH] != expected.tm_mon + 1 || field[FIELD_MDAY] != expected.tm_mday ||
            field[FIELD_DOY] != expected.tm_yday + 1 || field[FIELD_HOUR] != expected.tm_hour ||
            field[FIELD_MINUTE] != expected.tm_min ||
            date_get_period(&date, CALENDAR_GREGORIAN).start != time)
            ck_abort_msg("date differs from gmtime_r at minute %" G_GINT64_FORMAT, time);
    }
}

static const char *const PERIODS[] = {"2024", "2024-02", "2024-02-29", "2024-02-29T06:30",
                                      "0001-01-01"};

TEST_EACH(period_round_trips_through_parse_and_format, PERIODS)
{
    Period period;
    ck_assert(period_parse(PERIODS[row], &period));
    g_autofree char *formatted = period_format(period);
    ck_assert_str_eq(formatted, PERIODS[row]);
}

static const char *const INVALID_PERIODS[] = {
    /* Malformed. */
    "", "24", "2024-", "2024-2", "2024/02", "2024-02-29T06:30:00", "20240229",
    /* Out of range. */
    "2023-02-29", "0000", "2024-02-29T24:00"};

TEST_EACH(invalid_period_is_rejected, INVALID_PERIODS)
{
    Period period;
    ck_assert(!period_parse(INVALID_PERIODS[row], &period));
}
