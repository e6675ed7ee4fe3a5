/* Index pages and catalogues of data servers. */
#include "cache/remote/listing.h"
#include "tests/remote/client.h"

static RemoteListing *parse_page(const char *html, GError **error)
{
    return listing_parse_html(html, "http://127.0.0.1/d/e/", error);
}

SCENARIO(character_references_in_links_are_decoded)
{
    publish_file("sub/r.2020.nc", "rain", "2020-01-01");
    write_file("srv/index.html", "<a href=\"sub&#x2f;\">sub&#x2f;</a>");
    write_file("srv/sub/index.html",
               "<table><tr><td><a rel=bookmark href=\"r&#x2e;2020&#46;nc\">r</a></td>\n"
               "<td>01-Jan-2020 00:00</td><td>4</td><td>&nbsp;</td></tr></table>"
               "<!-- <a href=r.2021.nc>withdrawn</a> -->");
    start_server_and_client(HTTP, "*/r.YEAR.nc", "");
    expect_changes("sub/r.2020.nc");
    ck_assert_pstr_eq(download_content("sub/r.2020.nc"), "rain");
    ck_assert_int_eq(count_log_lines(HTTP, "HEAD"), 0);
    stop_client();
}

SCENARIO(a_directory_linked_without_a_slash_is_not_a_file)
{
    publish_file("a", "rain", "2020-01-01");
    publish_file("sub/b", "", "2020-01-01");
    write_file("srv/index.html", "<a href=a>a</a> <a href=sub>sub</a>");
    start_server_and_client(HTTP, "*", "");
    expect_changes("a");
    stop_client();
}

static void write_catalog(const char *directory, const char *elements)
{
    write_file(format_string("srv/thredds/catalog/%s/catalog.xml", directory),
               format_string("<catalog xmlns='http://www.unidata.ucar.edu/namespaces/thredds/"
                             "InvCatalog/v1.0' xmlns:xlink='http://www.w3.org/1999/xlink'>"
                             "<dataset name='all'>%s</dataset></catalog>",
                             elements));
}

SCENARIO(thredds_is_listed_through_its_catalogues)
{
    publish_file("thredds/fileServer/rain/2020/a b.nc", "rain", "2020-01-01");
    write_catalog("rain", "<catalogRef xlink:href='2020/catalog.xml' xlink:title='2020'/>");
    write_catalog("rain/2020", "<dataset name='Latest' urlPath='latest.xml'/>"
                               "<dataset name='Rain' urlPath='rain/2020/a b.nc'>"
                               "<dataSize units='bytes'>4.0</dataSize>"
                               "<date type='modified'>2020-01-01T00:00:00.123Z</date></dataset>");
    start_service(HTTP, "");
    configure_client(format_string("%s/thredds/fileServer/rain", get_service_url(HTTP)),
                     "YEAR/*.nc", "");
    expect_changes("2020/a b.nc");
    ck_assert_pstr_eq(download_content("2020/a b.nc"), "rain");
    ck_assert_int_eq(count_log_lines(HTTP, "fileServer"), 1);
    stop_client();
}

static const char *const opaque_pages[] = {
    "<h1>Index of /d/e</h1><a href=../>Up</a><a href='get.php?id=1'>r.2020.nc</a>",
    "<pre><a href=../>Up</a>\n<a href=//127.0.0.2/a>a</a> 2021-03-04 13:05 7</pre>",
    "Log in <a href=/login>here</a>, or go <a href=/>home</a>",
};

TEST_EACH(an_index_without_a_usable_link_is_an_error, opaque_pages)
{
    g_autoptr(GError) error = nullptr;
    ck_assert_ptr_null(parse_page(opaque_pages[row], &error));
    assert_substring(error->message, "no link of the 2");
}

TEST(an_empty_directory_with_site_links_is_not_an_error)
{
    g_autoptr(GHashTable) listing = parse_page(
        "<a href=?C=N>Name</a><a href=/d/>Parent Directory</a><a href=/help>Help</a>", nullptr);
    ck_assert_ptr_nonnull(listing);
    ck_assert_uint_eq(g_hash_table_size(listing), 0);
}

TEST(unclosed_tags_and_other_encodings_lose_no_link)
{
    g_autoptr(GString) html = g_string_new("<meta charset=iso-8859-1><a href='\xe9'>a</a>");
    for (int i = 0; i < 1000; i++)
        g_string_append_printf(html, "<font><a href=%d>a</a>\n", i);
    g_autoptr(GHashTable) listing = parse_page(html->str, nullptr);
    ck_assert_uint_eq(g_hash_table_size(listing), 1001);
    ck_assert(g_hash_table_contains(listing, "\xe9"));
}

static const struct {
    const char *text;
    int64_t valid_size, invalid_size;
} rounded_sizes[] = {
    {"23K", 23893, 20000}, {"1.2M", 1200000, 1500000}, {"1 KB", 1, 0}, {"4.0GiB", 1LL << 32, 17}};

TEST_EACH(a_rounded_size_is_a_range, rounded_sizes)
{
    g_autoptr(GHashTable) listing = parse_page(
        format_string("<pre><a href=a>a</a> 2021-03-04 13:05 %s", rounded_sizes[row].text),
        nullptr);
    const ListingEntry *entry = g_hash_table_lookup(listing, "a");
    ck_assert(size_range_contains(entry->size_range, rounded_sizes[row].valid_size));
    ck_assert(!size_range_contains(entry->size_range, rounded_sizes[row].invalid_size));
}
