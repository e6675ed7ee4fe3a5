/* Which changes polls detect, and how many requests they make. */
#include "tests/remote/client.h"

#include <errno.h>

static constexpr TestService SERVICES[] = {FTP, FTPS_IMPLICIT, FTPS_EXPLICIT, SFTP, HTTP, HTTPS};

#define LISTING_REQUESTS "command.*LIST|GET .*/ HTTP"
#define METADATA_REQUESTS "command.*MDTM|HEAD "

SCENARIO_EACH(polls_detect_added_changed_and_removed_files, SERVICES)
{
    publish_file("2020/a.dat", "one", "2020-01-01");
    publish_file("2020/empty.dat", "", "2020-01-01");
    publish_file("2020/other.txt", "", "2020-01-01");
    start_server_and_client(SERVICES[row], "YEAR/*.dat", "");
    expect_changes("2020/a.dat 2020/empty.dat");
    ck_assert_pstr_eq(download_content("2020/a.dat"), "one");
    ck_assert_pstr_eq(download_content("2020/empty.dat"), "");
    const Stamp first_stamp = get_remote_stamp("2020/a.dat");
    restart_client();
    expect_changes("");
    ck_assert_uint_eq(get_remote_stamp("2020/a.dat"), first_stamp);

    publish_file("2020/a.dat", "two", "2019-01-01");
    publish_file("2021/b.dat", "new", "now");
    expect_changes("2020/a.dat 2021/b.dat");
    ck_assert_uint_ne(get_remote_stamp("2020/a.dat"), first_stamp);
    ck_assert_pstr_eq(download_content("2020/a.dat"), "two");

    run_checked("rm -r srv/2020 srv/2021/b.dat");
    expect_changes("2020/a.dat 2020/empty.dat 2021/b.dat");
    ck_assert_str_eq(list_catalog(), "");
    ck_assert_uint_eq(get_remote_stamp("2020/a.dat"), STAMP_NONE);
    stop_client();
}

SCENARIO_EACH(a_replacement_within_the_minute_is_detected, PLAIN_SERVICES)
{
    const char *minute = run_checked("date '+%F %R'");
    publish_file("a.dat", "one", format_string("%s:01", minute));
    start_server_and_client(PLAIN_SERVICES[row], "*.dat", "");
    expect_changes("a.dat");
    publish_file("a.dat", "two", format_string("%s:02", minute));
    expect_changes("a.dat");
    expect_changes("");
}

SCENARIO_EACH(metadata_requests_stop_once_the_listing_is_not_racy, LOGGING_SERVICES)
{
    publish_file("old.dat", "", "2020-01-01");
    publish_file("new.dat", "", "now");
    start_server_and_client(LOGGING_SERVICES[row], "*.dat", "");
    expect_changes("new.dat old.dat");
    advance_clock_seconds(61);
    expect_changes("");
    expect_changes("");
    ck_assert_int_eq(count_log_lines(LOGGING_SERVICES[row], METADATA_REQUESTS), 2);
}

/* vsftpd drops the hour from a date that is 182 days old. */
SCENARIO(a_date_that_changes_format_is_no_change)
{
    start_server_and_client(FTP, "*.dat", "");
    publish_file("a.dat", "", "182 days ago 2 seconds");
    expect_changes("a.dat");
    const char *list_command = format_string("curl -s %s/", get_service_url(FTP));
    wait_until(format_string("[[ $(%s) != *:* ]]", list_command));
    restart_client();
    expect_changes("");
}

SCENARIO_EACH(old_directories_are_not_listed_at_every_poll, LOGGING_SERVICES)
{
    const TestService service = LOGGING_SERVICES[row];
    run_checked(
        "mkdir -p srv/{1981..2020}/{01..04}; cd srv; for d in */*; do echo > $d/01.dat; done\n"
        "find . -exec touch -d 2021-01-01 {} +");
    start_server_and_client(service, "YEAR/MONTH/MDAY.dat", "");
    ck_assert_int_eq(run_poll(), 0);
    ck_assert_int_eq(count_log_lines(service, LISTING_REQUESTS), 201);
    ck_assert_int_eq(count_log_lines(service, METADATA_REQUESTS), 0);

    restart_client();
    clear_log(service);
    publish_file("2020/04/02.dat", "the latest directory", "2021-01-01");
    publish_file("1990/05/01.dat", "in a directory whose entry changes", "2021-01-01");
    run_checked("touch -d 2021-01-01 srv/2020/04");
    expect_changes("1990/05/01.dat 2020/04/02.dat");
    ck_assert_int_le(count_log_lines(service, LISTING_REQUESTS), 13);

    publish_file("1985/02/01.dat", "rewritten in place", "2021-01-01");
    publish_file("1986/02/02.dat", "late", "2021-01-01");
    run_checked("rm -r srv/1987/03; touch -d 2021-01-01 srv/1987");
    expect_polls(45, 0);
    ck_assert_str_eq(take_changes(), "1985/02/01.dat 1986/02/02.dat 1987/03/01.dat");
}

SCENARIO(the_current_year_is_listed_although_later_ones_exist)
{
    const char *year = run_checked("date -u +%Y");
    run_checked("mkdir srv; cd srv; mkdir {2000..2020} $(date -u +%Y) 2099; touch -d 2020-01-01 *");
    start_server_and_client(HTTP, "YEAR/*.dat", "");
    expect_changes("");
    publish_file(format_string("%s/a.dat", year), "", "2020-01-01");
    run_checked("touch -d 2020-01-01 srv/*");
    expect_changes(format_string("%s/a.dat", year));
}

SCENARIO(a_wider_rule_has_old_directories_listed_again)
{
    run_checked(
        "mkdir -p srv/{2001..2020}; touch -d 2021-01-01 srv/{2001..2020}/{01,02}.dat srv/*");
    start_server_and_client(HTTP, "YEAR/MONTH.dat[*MONTH=01*]", "");
    ck_assert_int_eq(run_poll(), 0);
    ck_assert_ptr_null(strstr(list_catalog(), "02.dat"));
    configure_client(get_service_url(HTTP), "YEAR/MONTH.dat", "");
    ck_assert_int_eq(run_poll(), 0);
    ck_assert_uint_eq(strlen(list_catalog()), 40 * strlen("2001/01.dat ") - 1);
}

SCENARIO(an_index_without_dates_is_revalidated_by_sampling)
{
    run_checked("mkdir srv; cd srv; touch -d 2020-01-01 {10..49}.dat\n"
                "for f in *.dat; do echo \"<a href=$f>$f</a>\"; done > index.html");
    start_server_and_client(HTTP, "*.dat", "");
    ck_assert_int_eq(run_poll(), 0);
    restart_client();
    clear_log(HTTP);
    publish_file("33.dat", "", "2020-01-02");
    expect_polls(5, 0);
    ck_assert_str_eq(take_changes(), "33.dat");
    ck_assert_int_eq(count_log_lines(HTTP, METADATA_REQUESTS), 40);
}

SCENARIO_EACH(a_literal_url_needs_no_listing, PLAIN_SERVICES)
{
    run_checked("mkdir srv; mkdir -m 311 srv/d");
    start_server_and_client(PLAIN_SERVICES[row], "d/a b.dat", "");
    expect_changes("");
    publish_file("d/a b.dat", "one", "2020-01-01 10:00:01");
    expect_changes("d/a b.dat");
    expect_changes("");
    publish_file("d/a b.dat", "two", "2020-01-01 10:00:02");
    expect_changes("d/a b.dat");
    ck_assert_pstr_eq(download_content("d/a b.dat"), "two");
    run_checked("rm srv/d/a\\ b.dat");
    expect_changes("d/a b.dat");
    ck_assert_str_eq(list_catalog(), "");
}

static void start_script_server(const char *etag)
{
    start_service(HTTP, format_string("location /api { if ($request_method = HEAD) { return 405; }"
                                      "add_header ETag %s; return 200 $arg_q; }",
                                      etag));
}

SCENARIO(a_script_that_rejects_head_is_tracked_by_etag)
{
    start_script_server("one");
    configure_client(get_service_url(HTTP), "api?q=a/b&r=1", "");
    expect_changes("api?q=a/b&r=1");
    ck_assert_pstr_eq(download_content("api?q=a/b&r=1"), "a/b");
    expect_changes("");
    stop_service(HTTP);
    start_script_server("two");
    expect_changes("api?q=a/b&r=1");
}

static const char *const special_names[] = {
    "a b",     " a",        "50%25",    "a?b#c", "-rf",        "$(touch x);'\"",
    "a&amp;b", "pluie-été", "a;type=a", "x:y",   "latin-\xe9",
};

SCENARIO_EACH(special_characters_in_names_are_escaped, PLAIN_SERVICES)
{
    start_service(PLAIN_SERVICES[row], "");
    for (size_t i = 0; i < G_N_ELEMENTS(special_names); i++)
        publish_file(format_string("%s/%s.dat", special_names[i], special_names[i]),
                     special_names[i], "2020-01-01");
    configure_client(get_service_url(PLAIN_SERVICES[row]), "*/*.dat", "");
    ck_assert_int_eq(run_poll(), 0);
    for (size_t i = 0; i < G_N_ELEMENTS(special_names); i++) {
        const char *name = format_string("%s/%s.dat", special_names[i], special_names[i]);
        ck_assert_msg(get_remote_stamp(name) != STAMP_NONE, "%s is not among %s", name,
                      list_catalog());
        ck_assert_pstr_eq(download_content(name), special_names[i]);
    }
}

SCENARIO_EACH(links_on_the_server_are_followed, PLAIN_SERVICES)
{
    publish_file("disk/real", "one", "2020-01-01");
    run_checked("ln -s disk srv/2020; ln -s real srv/disk/a.dat; ln -s nowhere srv/disk/b.dat");
    start_server_and_client(PLAIN_SERVICES[row], "YEAR/a*.dat", "");
    expect_changes("2020/a.dat");
    publish_file("disk/real", "other", "2020-01-02");
    expect_changes("2020/a.dat");
    ck_assert_pstr_eq(download_content("2020/a.dat"), "other");
}

/* vsftpd lists an unreadable directory as an empty one. */
SCENARIO_EACH(a_failed_listing_is_not_an_empty_one, PLAIN_SERVICES)
{
    publish_file("d/2020/a.dat", "", "2020-01-01");
    start_server_and_client(PLAIN_SERVICES[row], "d/YEAR/*.dat", "");
    expect_changes("d/2020/a.dat");
    run_checked("chmod 311 srv/d/2020");
    run_poll();
    run_checked("chmod 755 srv/d/2020; mv srv/d srv/away");
    ck_assert_int_ne(run_poll(), 0);
    assert_substring(get_server_errors(),
                     format_string("cannot list %s/d/", get_service_url(PLAIN_SERVICES[row])));
    run_checked("mv srv/away srv/d");
    expect_changes("");
    ck_assert_str_eq(get_server_errors(), "");
}

SCENARIO(a_maintenance_page_or_truncated_index_removes_nothing)
{
    publish_file("2020/a.dat", "", "2020-01-01");
    publish_file("2020/b.dat", "", "2020-01-01");
    start_server_and_client(HTTP, "YEAR/*.dat", "");
    expect_changes("2020/a.dat 2020/b.dat");
    write_file("srv/2020/index.html", "<pre><a href=\"../\">../</a>\n<a href=\"b.d");
    write_file("srv/index.html", "Back soon. <a href=status>Status</a>");
    expect_changes("");
}

SCENARIO(existing_unlisted_files_are_revalidated_by_sampling)
{
    run_checked("mkdir srv; cd srv; mkdir {1981..2020}; touch -d 2020-01-01 2020/{10..49}.dat *");
    start_server_and_client(HTTP, "YEAR/*.dat", "");
    ck_assert_int_eq(run_poll(), 0);
    take_changes();
    write_file("srv/index.html", "<a href=2020/>2020</a>");
    write_file("srv/2020/index.html", "<a href=../>Up</a>");
    expect_changes("");
    clear_log(HTTP);
    expect_changes("");
    ck_assert_int_le(count_log_lines(HTTP, "."), 2 + 4 + 8);
    run_checked("rm -r srv/2020/33.dat srv/1999");
    expect_polls(10, 0);
    ck_assert_str_eq(take_changes(), "2020/33.dat");
}

SCENARIO(an_oversized_listing_is_rejected)
{
    run_checked("mkdir srv; head -c 65M /dev/zero | tr '\\0' x > srv/index.html");
    start_server_and_client(HTTP, "*.dat", "");
    ck_assert_int_eq(run_poll(), EFBIG);
    assert_substring(get_last_error()->message, "longer than 64 MiB");
}

SCENARIO(polls_run_at_the_rule_interval)
{
    start_server_and_client(HTTP, "*.dat", "Option;poll;1h;");
    expect_changes("");
    publish_file("a.dat", "", "2020-01-01");
    advance_clock_seconds(3500);
    run_loop_for(50);
    ck_assert_int_eq(count_log_lines(HTTP, LISTING_REQUESTS), 1);
    advance_clock_seconds(101);
    while (get_remote_stamp("a.dat") == STAMP_NONE)
        run_loop_for(10);
    ck_assert_str_eq(take_changes(), "a.dat");
}

SCENARIO(settle_waits_for_an_upload_to_the_server)
{
    publish_file("a.dat", "half", "now");
    start_server_and_client(FTP, "*.dat", "Option;settle;5m;");
    expect_changes("");
    advance_clock_seconds(301);
    expect_changes("a.dat");
}
