#include "cache/remote/listing_private.h"

#include <limits.h>
#include <time.h>

#define HOUR_AND_MINUTE "(?<hour>\\d\\d?):(?<minute>\\d\\d)"
#define SIZE "(?<size>\\d{1,18})"

static constexpr char LINE_REGEX[] =
    "^(?<type>[-a-z])\\S{9}.*? " SIZE " +(?<month>[a-z]{3}) +(?<day>\\d\\d?) +"
    "(?:" HOUR_AND_MINUTE "|(?<year>\\d{4})) (?<name>.+)"
    "|^(?<month>\\d\\d)-(?<day>\\d\\d)-(?<year>\\d{2,4}) +" HOUR_AND_MINUTE "(?<meridiem>[AP]M)? +"
    "(?:<(?<type>D)IR>|" SIZE ") +(?<name>.+)";

static constexpr char DETAILS_REGEX[] =
    "(?:(?<day>\\d\\d)-(?<month>[a-z]{3})-(?<year>\\d{4})"
    "|(?<year>\\d{4})-(?<month>\\d\\d|[a-z]{3})-(?<day>\\d\\d))"
    "[ T]" HOUR_AND_MINUTE "(?::(?<second>\\d\\d))?"
    "(?:\\s+(?:" SIZE
    "\\s*$|(?<rounded>\\d{1,15}(?:\\.\\d+)?) ?(?<unit>[KMGT])(?:i?B)?(?:\\s|$)))?";

static GRegex *compile_regex(const char *regex)
{
    return g_regex_new(regex, G_REGEX_RAW | G_REGEX_CASELESS | G_REGEX_DUPNAMES, 0, nullptr);
}

/* Returns nullptr if the group `name` did not participate in `match`. */
static char *get_group(const GMatchInfo *match, const char *name)
{
    g_autofree char *text = g_match_info_fetch_named(match, name);
    return text && *text ? g_steal_pointer(&text) : nullptr;
}

static int64_t get_number(const GMatchInfo *match, const char *name, int64_t fallback)
{
    g_autofree char *text = get_group(match, name);
    return text ? g_ascii_strtoll(text, nullptr, 10) : fallback;
}

/* Returns 1 to 12, or 0 for an invalid month name. */
static int parse_month(const GMatchInfo *match)
{
    static constexpr char names[] = "jan feb mar apr may jun jul aug sep oct nov dec";
    g_autofree char *text = get_group(match, "month");
    const char *name = strcasestr(names, text);
    return name ? (int)(name - names) / 4 + 1 : (int)get_number(match, "month", 0);
}

/* Returns the latest tm_year for which `date` is not after `now` in every time zone. */
static int infer_year(const struct tm *date, Time now)
{
    const time_t limit = (now + DAY_SPAN) / SECOND;
    struct tm latest;
    gmtime_r(&limit, &latest);
    const bool is_future = date->tm_mon > latest.tm_mon ||
                           (date->tm_mon == latest.tm_mon && date->tm_mday > latest.tm_mday);
    return latest.tm_year - is_future;
}

static RemoteMetadata parse_metadata(const GMatchInfo *match, Time now)
{
    RemoteMetadata metadata = {.size = get_number(match, "size", SIZE_UNKNOWN)};
    struct tm date = {
        .tm_mon = parse_month(match) - 1,
        .tm_mday = (int)get_number(match, "day", 0),
        .tm_hour = (int)get_number(match, "hour", 0),
        .tm_min = (int)get_number(match, "minute", 0),
        .tm_sec = (int)get_number(match, "second", 0),
    };
    if (date.tm_mon < 0)
        return metadata;
    g_autofree char *meridiem = get_group(match, "meridiem");
    if (meridiem)
        date.tm_hour = date.tm_hour % 12 + (g_ascii_toupper(*meridiem) == 'P' ? 12 : 0);
    const int year = (int)get_number(match, "year", -1);
    if (year < 0)
        date.tm_year = infer_year(&date, now);
    else
        date.tm_year = year >= 100 ? year - 1900 : year + (year < 70 ? 100 : 0);
    metadata.time = timegm(&date) * SECOND;
    const Time coarse_precision = get_number(match, "minute", -1) >= 0 ? MINUTE_SPAN : DAY_SPAN;
    metadata.precision = get_number(match, "second", -1) >= 0 ? SECOND : coarse_precision;
    return metadata;
}

static bool is_plain_name(const char *name)
{
    for (const char *c = name; *c; c++)
        if (*c == '/' || g_ascii_iscntrl(*c))
            return false;
    return *name && strlen(name) <= NAME_MAX && !g_str_equal(name, ".") && !g_str_equal(name, "..");
}

RemoteListing *listing_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
}

/* A page may link to a name twice, as from its icon, and describe it only once. */
void listing_add_entry(RemoteListing *listing, const char *name, ListingEntry entry)
{
    if (is_plain_name(name) && (entry.metadata.precision || !g_hash_table_contains(listing, name)))
        g_hash_table_replace(listing, g_strdup(name), g_memdup2(&entry, sizeof entry));
}

void listing_merge_entry(RemoteListing *listing, const char *name, ListingEntry entry)
{
    ListingEntry *existing = g_hash_table_lookup(listing, name);
    if (!existing) {
        listing_add_entry(listing, name, entry);
        return;
    }
    const ListingEntryKind kind = existing->kind | entry.kind;
    if (entry.kind & LISTED_FILE)
        *existing = entry;
    existing->kind = kind;
}

static void add_line(RemoteListing *listing, const GMatchInfo *match, Time now)
{
    g_autofree char *type = get_group(match, "type");
    g_autofree char *name = get_group(match, "name");
    if (!type || *type == '-') {
        listing_add_entry(listing, name,
                          (ListingEntry){LISTED_FILE, .metadata = parse_metadata(match, now)});
    } else if (g_ascii_tolower(*type) == 'd') {
        listing_add_entry(listing, name,
                          (ListingEntry){LISTED_DIRECTORY, .metadata = parse_metadata(match, now)});
    } else if (*type == 'l') {
        char *arrow = strstr(name, " -> ");
        if (arrow)
            *arrow = '\0';
        /* The listed size and time are those of the symlink, not of its target. */
        listing_add_entry(listing, name,
                          (ListingEntry){LISTED_EITHER, .metadata = METADATA_UNKNOWN});
    }
}

RemoteListing *listing_parse_text(const char *text, Time now, GError **error)
{
    g_autoptr(GRegex) regex = compile_regex(LINE_REGEX);
    g_autoptr(GHashTable) listing = listing_new();
    bool has_valid_line = false;
    bool has_invalid_line = false;
    for (const char *line = text; *(line += strspn(line, "\r\n"));) {
        const size_t length = strcspn(line, "\r\n");
        g_autoptr(GMatchInfo) match = nullptr;
        if (length < PATH_MAX && g_regex_match_full(regex, line, length, 0, 0, &match, nullptr)) {
            add_line(listing, match, now);
            has_valid_line = true;
        } else if (strncmp(line, "total ", strlen("total ")) != 0) {
            has_invalid_line = true;
        }
        line += length;
    }
    if (has_invalid_line && !has_valid_line) {
        fail_with_code(error, EIO, "the listing is in the style of neither ls -l nor DOS");
        return nullptr;
    }
    return g_steal_pointer(&listing);
}

SizeRange parse_rounded_size(const char *number, const char *unit)
{
    static constexpr char UNITS[] = "KMGT";
    const char *prefix = *unit ? strchr(UNITS, g_ascii_toupper(*unit)) : nullptr;
    const char *point = strchr(number, '.');
    double step = 1;
    for (size_t i = point ? strspn(point + 1, G_CSET_DIGITS) : 0; i > 0; i--)
        step /= 10;
    /* Servers round in either direction, and a unit may be a power of 1000 or of 1024. */
    const double value = g_ascii_strtod(number, nullptr);
    double min = value - step, max = value + step;
    for (ptrdiff_t i = prefix ? prefix - UNITS : -1; i >= 0; i--) {
        min *= 1000;
        max *= 1024;
    }
    if (!g_ascii_isdigit(*number) || !(max < (double)(G_MAXINT64 / 2)))
        return (SizeRange){};
    return (SizeRange){MAX((int64_t)min, value > 0), (int64_t)max + 1};
}

ListingEntry parse_index_row(const char *text)
{
    static GRegex *regex;
    if (g_once_init_enter(&regex))
        g_once_init_leave(&regex, compile_regex(DETAILS_REGEX));
    ListingEntry entry = {.kind = LISTED_EITHER, .metadata = METADATA_UNKNOWN};
    g_autoptr(GMatchInfo) match = nullptr;
    if (!g_regex_match(regex, text, 0, &match))
        return entry;
    entry.metadata = parse_metadata(match, 0);
    g_autofree char *number = get_group(match, "rounded");
    g_autofree char *unit = get_group(match, "unit");
    if (number)
        entry.size_range = parse_rounded_size(number, unit);
    return entry;
}

RemoteMetadata parse_iso_timestamp(const char *text)
{
    g_autoptr(GTimeZone) utc = g_time_zone_new_utc();
    g_autoptr(GDateTime) time = text ? g_date_time_new_from_iso8601(text, utc) : nullptr;
    if (!time)
        return METADATA_UNKNOWN;
    return (RemoteMetadata){SIZE_UNKNOWN, g_date_time_to_unix(time) * SECOND, .precision = SECOND};
}
