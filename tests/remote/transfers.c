/* Downloads, connection pooling and server failures. */
#include "tests/remote/client.h"

#include <errno.h>

static void download_twenty_files(TestService service)
{
    run_checked("cd srv; for n in {1..20}; do head -c 20000 /dev/zero > $n.dat; done\n"
                "touch -d 2020-01-01 *");
    configure_client(get_service_url(service), "*.dat", "");
    ck_assert_int_eq(run_poll(), 0);
    for (int n = 1; n <= 20; n++)
        start_download(format_string("%d.dat", n));
    ck_assert_int_eq(finish_downloads(), 20);
}

SCENARIO_EACH(downloads_share_four_connections, PLAIN_SERVICES)
{
    start_service(PLAIN_SERVICES[row], "");
    download_twenty_files(PLAIN_SERVICES[row]);
    if (PLAIN_SERVICES[row] == HTTP)
        expect_output(format_string("cut -d' ' -f1 %s | sort -u | wc -l", get_log_path(HTTP)), "4");
    else
        wait_until(format_string("[ $(grep -cE 'OK LOGIN|Accepted' %s) = 4 ]",
                                 get_log_path(PLAIN_SERVICES[row])));
    stop_client();
}

SCENARIO(the_pool_shrinks_to_the_server_connection_limit)
{
    start_service(FTP, "max_per_ip=2");
    download_twenty_files(FTP);
    ck_assert_int_eq(count_log_lines(FTP, "OK LOGIN"), 2);
    ck_assert_str_eq(get_server_errors(), "");
}

SCENARIO(idle_connections_are_closed)
{
    start_server_and_client(FTP, "*.dat", "");
    expect_changes("");
    advance_clock_seconds(61);
    run_loop_until(format_string("grep -q QUIT %s", get_log_path(FTP)));
}

/* The second sends no Content-Length, so only the listed size reveals a truncated file. */
static const struct {
    TestService service;
    const char *settings;
} throttled_servers[] = {
    {HTTP, "limit_rate 100k;"},
    {HTTP, "limit_rate 100k; ssi on; ssi_types *; chunked_transfer_encoding off;"},
    {FTP, "anon_max_rate=100000"},
};

static void start_slow_download(int row)
{
    start_service(throttled_servers[row].service, throttled_servers[row].settings);
    run_checked("seq 1000000 > srv/a.dat; touch -d 2020-01-01 srv/a.dat");
    configure_client(get_service_url(throttled_servers[row].service), "*.dat", "");
    expect_changes("a.dat");
    start_download("a.dat");
    run_loop_until("find .derivefs -name 'download-*' -size +0 | grep .");
}

static void expect_nothing_stored(void)
{
    expect_output("find .derivefs -type f '(' -path '*/blobs/*' -o -name 'download-*' ')'", "");
}

SCENARIO_EACH(an_interrupted_download_is_not_stored, throttled_servers)
{
    start_slow_download(row);
    stop_service(throttled_servers[row].service);
    ck_assert_int_eq(finish_downloads(), 0);
    ck_assert_int_eq(get_last_error()->code, EIO);
    expect_nothing_stored();
}

SCENARIO(an_interrupted_download_is_retried)
{
    start_slow_download(0);
    stop_service(HTTP);
    start_service(HTTP, "");
    ck_assert_int_eq(finish_downloads(), 1);
    run_checked("cmp srv/a.dat .derivefs/blobs/*/*");
}

SCENARIO_EACH(stopping_does_not_wait_for_a_download, throttled_servers)
{
    start_slow_download(row);
    suspend_service(throttled_servers[row].service);
    set_step_timeout(20);
    stop_client();
    ck_assert_int_eq(get_last_error()->code, ECANCELED);
    expect_nothing_stored();
}

SCENARIO_EACH(an_unresponsive_server_times_out, PLAIN_SERVICES)
{
    publish_file("a.dat", "", "2020-01-01");
    start_server_and_client(PLAIN_SERVICES[row], "*.dat", "Option;poll;1d;");
    expect_changes("a.dat");
    suspend_service(PLAIN_SERVICES[row]);
    start_download("a.dat");
    while (!*get_server_errors()) {
        run_loop_for(20);
        advance_clock_seconds(61);
        run_loop_for(20);
    }
    ck_assert_int_eq(finish_downloads(), 0);
    assert_substring(get_last_error()->message, "did not answer in time");
}

SCENARIO(retries_are_bounded)
{
    start_service(HTTP, "location = /a.dat { return 503; }");
    publish_file("a.dat", "", "2020-01-01");
    configure_client(get_service_url(HTTP), "*.dat", "");
    expect_changes("a.dat");
    ck_assert_ptr_null(download_content("a.dat"));
    assert_substring(get_last_error()->message, "HTTP 503");
    ck_assert_int_eq(count_log_lines(HTTP, "GET /a.dat"), 3);
}

SCENARIO_EACH(a_download_detects_changes_since_the_poll, PLAIN_SERVICES)
{
    publish_file("grown.dat", "one", "2020-01-01");
    publish_file("gone.dat", "", "2020-01-01");
    start_server_and_client(PLAIN_SERVICES[row], "*.dat", "");
    expect_changes("gone.dat grown.dat");
    publish_file("grown.dat", "one two", "2020-01-02");
    run_checked("rm srv/gone.dat");
    ck_assert_pstr_eq(download_content("grown.dat"), "one two");
    ck_assert_ptr_null(download_content("gone.dat"));
    ck_assert_int_eq(get_last_error()->code, ENOENT);
    ck_assert_str_eq(take_changes(), "gone.dat grown.dat");
    expect_changes("");
}

SCENARIO_EACH(the_client_recovers_from_a_server_outage, PLAIN_SERVICES)
{
    publish_file("a.dat", "one", "2020-01-01");
    start_server_and_client(PLAIN_SERVICES[row], "*.dat", "");
    expect_changes("a.dat");
    stop_service(PLAIN_SERVICES[row]);
    ck_assert_int_eq(run_poll(), EHOSTUNREACH);
    assert_substring(get_server_errors(), "connect");
    ck_assert_ptr_null(download_content("a.dat"));
    ck_assert_str_eq(list_catalog(), "a.dat");
    start_service(PLAIN_SERVICES[row], "");
    ck_assert_pstr_eq(download_content("a.dat"), "one");
    expect_changes("");
    ck_assert_str_eq(get_server_errors(), "");
}

SCENARIO(a_reload_during_a_poll_loses_no_changes)
{
    run_checked("mkdir srv; cd srv; for y in {1990..2020}; do mkdir $y; touch $y/a.dat; done");
    start_server_and_client(HTTP, "none/*.dat", "");
    run_poll();
    for (int reload_count = 0; reload_count < 10; reload_count++) {
        configure_client(get_service_url(HTTP), "YEAR/*.dat", "");
        run_loop_for(reload_count);
    }
    ck_assert_int_eq(run_poll(), 0);
    ck_assert_uint_eq(strlen(take_changes()), 31 * strlen("1990/a.dat ") - 1);
    configure_client(get_service_url(HTTP), "YEAR/*.dat", "");
    run_loop_for(1);
    stop_client();
}
