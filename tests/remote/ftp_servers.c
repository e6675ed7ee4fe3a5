/* The behaviour of Pure-FTPd and ProFTPD. */
#include "tests/remote/client.h"

#include <errno.h>

static unsigned count_catalog_entries(void)
{
    g_auto(GStrv) names = g_strsplit(list_catalog(), " ", -1);
    return g_strv_length(names);
}

static void publish_days(int day_count)
{
    run_checked(format_string("mkdir -p srv; cd srv; seq -f '1985-01-01 %%g days' 0 %d |"
                              "date -uf - +r%%Y%%m%%d.dat | xargs touch -d 2020-01-01",
                              day_count - 1));
}

SCENARIO(forty_years_are_listed_despite_the_default_limit)
{
    publish_days(14610);
    start_server_and_client(PURE_FTPD, "r*.dat", "");
    ck_assert_int_eq(run_poll(), 0);
    ck_assert_uint_eq(count_catalog_entries(), 14610);
    ck_assert_pstr_eq(download_content("r20241231.dat"), "");
    stop_client();
}

SCENARIO(names_between_both_ends_are_requested_by_name)
{
    publish_days(70);
    run_checked("rm srv/r19850201.dat");
    start_service(PURE_FTPD, "-L 20:5");
    configure_client(get_service_url(PURE_FTPD), "rYEARMONTHMDAY.dat", "");
    ck_assert_int_eq(run_poll(), 0);
    ck_assert_uint_eq(count_catalog_entries(), 69);
    take_changes();
    publish_file("r19850201.dat", "late", "2020-01-01");
    expect_changes("r19850201.dat");
    stop_client();
}

SCENARIO(a_listing_that_cannot_be_completed_is_an_error)
{
    publish_days(70);
    start_service(PURE_FTPD, "-L 20:5");
    configure_client(get_service_url(PURE_FTPD), "r*.dat", "");
    ck_assert_int_eq(run_poll(), EIO);
    assert_substring(get_last_error()->message, "truncates the listing");
    configure_client(get_service_url(PURE_FTPD), "r1985031*.dat", "");
    expect_changes("r19850310.dat r19850311.dat");
    stop_client();
}

SCENARIO(a_full_server_is_not_a_refused_login)
{
    publish_file("a.dat", "one", "2020-01-01");
    start_service(PROFTPD, "MaxClients 1");
    const ShellProcess other_client = start_process(format_string(
        "exec 3<> /dev/tcp/127.0.0.1/%d; printf 'USER anonymous\\r\\nPASS a\\r\\n' >&3\n"
        "exec cat <&3 > replies",
        get_service_port(PROFTPD)));
    wait_until("grep ^230 replies");
    configure_client(get_service_url(PROFTPD), "*.dat", "Option;max-login-errors;1;");
    ck_assert_int_eq(run_poll(), EBUSY);
    assert_substring(get_server_errors(), "too many clients");
    kill(other_client.pid, SIGTERM);
    wait_for_process(other_client);
    advance_clock_seconds(5);
    expect_changes("a.dat");
    ck_assert_pstr_eq(download_content("a.dat"), "one");
    stop_client();
}
