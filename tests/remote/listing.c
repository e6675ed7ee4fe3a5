/* Listings in the styles of servers that the other tests do not start. */
#include "cache/remote/listing.h"
#include "cache/remote/url.h"
#include "tests/support/scenario.h"

static Time parse_iso_time(const char *iso)
{
    g_autoptr(GDateTime) time = g_date_time_new_from_iso8601(format_string("%sZ", iso), nullptr);
    return g_date_time_to_unix(time) * SECOND;
}

static RemoteListing *parse_listing(const char *listing, GError **error)
{
    if (*listing == '<')
        return listing_parse_html(listing, "http://127.0.0.1/d%20d/", error);
    return listing_parse_text(listing, parse_iso_time("2025-01-10T12:00:00"), error);
}

static const struct {
    const char *listing, *name;
    ListingEntryKind kind;
    int64_t size;
    const char *time;
    Time precision;
} entries[] = {
    {"total 4\r\n-rw-r--r-- 1 0 0 12 Jan 09 08:30 a b\r\n", "a b", LISTED_FILE, 12,
     "2025-01-09T08:30:00", MINUTE_SPAN},
    {"-rw-r--r--+ 1 ftp domain users 5000000000 Dec 31 23:59 a", "a", LISTED_FILE, 5000000000,
     "2024-12-31T23:59:00", MINUTE_SPAN},
    {"-rw-r--r-- 1 0 0 1 Jan 11 01:00 east", "east", LISTED_FILE, 1, "2025-01-11T01:00:00",
     MINUTE_SPAN},
    {"-rw-r--r-- 1 0 0 1 Mar  4  1999 7 May 5 2001 x", "7 May 5 2001 x", LISTED_FILE, 1,
     "1999-03-04T00:00:00", DAY_SPAN},
    {"drwxr-xr-x 2 0 0 4096 Mar  4  1999 1999", "1999", LISTED_DIRECTORY, 4096,
     "1999-03-04T00:00:00", DAY_SPAN},
    {"lrwxrwxrwx 1 0 0 4 Mar  4  1999 a -> ../b", "a", LISTED_EITHER, -1, nullptr, 0},
    {"03-04-99  12:05AM       77 a b", "a b", LISTED_FILE, 77, "1999-03-04T00:05:00", MINUTE_SPAN},
    {"03-04-2021  01:05PM  <DIR>  a", "a", LISTED_DIRECTORY, -1, "2021-03-04T13:05:00",
     MINUTE_SPAN},
    {"<a href=\"a\">a</a>    04-Mar-2021 13:05    7\r\n</pre>", "a", LISTED_EITHER, 7,
     "2021-03-04T13:05:00", MINUTE_SPAN},
    /* Apache, lighttpd, Python and IIS */
    {"<tr><td><a href=\"a\"><img src=i></a></td><td><a href=\"a\">a</a></td>\n"
     "<td align=right>2021-03-04 13:05  </td><td>1.2K</td><td>&nbsp;</td></tr>",
     "a", LISTED_EITHER, -1, "2021-03-04T13:05:00", MINUTE_SPAN},
    {"<tr><td><a href=\"./a:b\">a:b</a></td><td>2021-03-04 13:05 </td><td> 17 </td></tr>", "a:b",
     LISTED_EITHER, 17, "2021-03-04T13:05:00", MINUTE_SPAN},
    {"<td><a href='a/'>a</a>/</td><td>2021-Mar-04 13:05:09</td><td>- &nbsp;</td></tr>", "a",
     LISTED_DIRECTORY, -1, "2021-03-04T13:05:09", SECOND},
    {"<li><a href=\"a&amp;b%3F\">x</a></li>\n<p>Made 2021-03-04 13:05", "a&b?", LISTED_EITHER, -1,
     nullptr, 0},
    {"<br>2021-03-04 13:05 1 <A HREF=/d%20d/a>a</A><br>2021-03-05 13:05 2 ", "a", LISTED_EITHER, -1,
     nullptr, 0},
};

TEST_EACH(listing_entry_is_parsed, entries)
{
    g_autoptr(GHashTable) listing = parse_listing(entries[row].listing, nullptr);
    ck_assert_int_eq(g_hash_table_size(listing), 1);
    const ListingEntry *entry = g_hash_table_lookup(listing, entries[row].name);
    ck_assert_ptr_nonnull(entry);
    ck_assert_int_eq(entry->kind, entries[row].kind);
    ck_assert_int_eq(entry->metadata.size, entries[row].size);
    ck_assert_int_eq(entry->metadata.precision, entries[row].precision);
    if (entries[row].time)
        ck_assert_int_eq(entry->metadata.time, parse_iso_time(entries[row].time));
}

static const char *const empty_listings[] = {
    "",
    "total 0\n",
    "drwxr-xr-x 2 0 0 1 Mar  4  1999 ..\n-rw-r--r-- 1 0 0 1 Mar  4  1999 ../a\n"
    "-rw-r--r-- 1 0 0 1 Mar  4  1999 /a\n-rw-r--r-- 1 0 0 1 Mar  4  1999 a\033[2J\n"
    "prw-r--r-- 1 0 0 1 Mar  4  1999 pipe\n",
    "<h1>Directory listing for /</h1>",
    "<a href=../>.</a><a href=../a>.</a><a href=%2e%2e/>.</a><a href=..%2Fa>.</a><a href=a/b>.</a>"
    "<a href=/a>.</a><a href=//127.0.0.2/d%20d/a>.</a><a href=?C=N>.</a><a href=#top>.</a>"
    "<a href=a%0Ab>.</a><a href=a%00b>.</a><a href=file:///d%20d/a>.</a><a href=a//>.</a>",
};

TEST_EACH(names_outside_the_directory_are_ignored, empty_listings)
{
    g_autoptr(GHashTable) listing = parse_listing(empty_listings[row], nullptr);
    ck_assert_ptr_nonnull(listing);
    ck_assert_int_eq(g_hash_table_size(listing), 0);
}

static const char *const invalid_listings[] = {"A.DAT;1  2  4-MAR-1999\n", "<p>Back soon.</p>"};

TEST_EACH(unparsable_listing_is_an_error, invalid_listings)
{
    g_autoptr(GError) error = nullptr;
    ck_assert_ptr_null(parse_listing(invalid_listings[row], &error));
    ck_assert_ptr_nonnull(error);
}

static const char *const encoding_cases[][3] = {
    {"http://h/a b/c%20d?e=f&g", "", "/a%20b/c%20d?e=f&g"},
    {"http://h/100%/", "a?b#c%20;é", "/100%25/a%3Fb%23c%2520%3B%C3%A9"},
    {"ftp://me@mail@h/%2Fpub/a?;type=a", "", "/%2Fpub/a%3F%3Btype%3Da"},
};

TEST_EACH(only_the_rule_prefix_keeps_its_escapes, encoding_cases)
{
    const char *const *parts = encoding_cases[row];
    g_autofree char *encoded_path =
        url_encode_path(format_string("%s%s", parts[0], parts[1]), strlen(parts[0]));
    ck_assert_str_eq(encoded_path, parts[2]);
}
