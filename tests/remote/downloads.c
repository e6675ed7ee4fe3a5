/* A download is the file or an error, whatever a busy server sends. */
#include "tests/remote/client.h"

#include <errno.h>

/* While srv/busy exists, nginx answers for each .dat file with `action`. */
static void start_faulty_server(const char *action, const char *settings)
{
    write_file("srv/notice.html", "<!DOCTYPE html>\n<p>Too many requests");
    write_file("srv/notice.txt", "Too many requests");
    start_service(HTTP,
                  format_string("%s location ~ [.]dat$ { if (-f $document_root/busy) { %s } }",
                                settings, action));
}

static void write_copy_rule(const char *name)
{
    write_rules(format_string("out;%s/%s;record_run copy; cat DEPEND > OBJECT;",
                              get_service_url(HTTP), name));
}

static const struct {
    const char *action, *settings, *message;
} notices[] = {
    {"return 302 /notice.html;", "", "HTML page"},
    {"return 200 '<html>Busy</html>';", "", "HTML page"},
    {"return 302 /notice.txt;", "", "received 17 bytes, expected 23893"},
    {"return 200 '';", "", "received 0 bytes, expected 23893"},
    {"return 302 /notice.txt;", "autoindex_exact_size off;",
     "received 17 bytes, expected 22000 to"},
};

SCENARIO_EACH(a_notice_is_not_the_file, notices)
{
    start_faulty_server(notices[row].action, notices[row].settings);
    run_checked("seq 5000 > srv/a.dat; touch -d 2020-01-01 srv/a.dat");
    configure_client(get_service_url(HTTP), "*.dat", "");
    expect_changes("a.dat");
    write_file("srv/busy", "");
    ck_assert_ptr_null(download_content("a.dat"));
    assert_substring(get_last_error()->message, notices[row].message);
    run_checked("rm srv/busy");
    ck_assert_pstr_eq(download_content("a.dat"), read_file("srv/a.dat"));
    expect_changes("");
    stop_client();
}

static const char *const undetectable_actions[] = {"return 200 '';", "return 302 /notice.txt;"};

/* The index gives a date but no size. */
SCENARIO_EACH(a_bad_download_heals_at_a_later_poll, undetectable_actions)
{
    start_faulty_server(undetectable_actions[row], "");
    publish_file("a.dat", "rain", "2020-01-01");
    write_file("srv/index.html", "<pre><a href=a.dat>a.dat</a> 01-Jan-2020 00:00</pre>");
    configure_client(get_service_url(HTTP), "*.dat", "");
    expect_changes("a.dat");
    write_file("srv/busy", "");
    ck_assert_pstr_ne(download_content("a.dat"), "rain");
    expect_changes("");
    run_checked("rm srv/busy");
    restart_client();
    expect_changes("a.dat");
    ck_assert_pstr_eq(download_content("a.dat"), "rain");
    expect_changes("");
    stop_client();
}

static const char *const detectable_actions[] = {"return 302 /notice.html;", "return 200 '';",
                                                 "return 200 'Slow down';",
                                                 "return 302 /notice.txt;"};

SCENARIO_EACH(a_failed_refresh_keeps_the_good_copy, detectable_actions)
{
    start_faulty_server(detectable_actions[row], "");
    publish_file("a.dat", "rain", "2020-01-01");
    write_copy_rule("a.dat");
    run_checked("derivefs build; touch srv/busy");
    expect_exit("derivefs build --force out", 1, "cannot download");
    expect_output("derivefs ls", "fresh\tout");
    mount_project();
    expect_exit("derivefs build --force out", 1, "cannot download");
    expect_output("cat mnt/out", "rain");
    expect_runs("copy");
}

SCENARIO(forget_accepts_a_reply_that_resembles_a_notice)
{
    start_faulty_server("return 200 drizzle;", "");
    publish_file("a.dat", "rain", "2020-01-01");
    write_copy_rule("a.dat");
    run_checked("derivefs build; touch srv/busy");
    expect_exit("derivefs build", 1, "seems to be a notice");
    mount_project();
    expect_output("cat mnt/out", "rain");
    run_checked(format_string("derivefs forget --force %s/a.dat", get_service_url(HTTP)));
    expect_output("cat mnt/out", "drizzle");
}

SCENARIO(html_is_accepted_where_it_is_the_file)
{
    start_service(HTTP, "location /page { default_type text/html; return 200 <html>; }"
                        "location /script { default_type text/html; return 200 1,2; }");
    publish_file("a.html", "<html>", "2020-01-01");
    publish_file("a.dat", "<html>", "2020-01-01");
    const char *const cases[][3] = {{"a.html", "a.html", "<html>"},
                                    {"*.dat", "a.dat", "<html>"},
                                    {"page?id=1.5", "page?id=1.5", "<html>"},
                                    {"script.csv", "script.csv", "1,2"}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        configure_client(get_service_url(HTTP), cases[i][0], "");
        expect_changes(cases[i][1]);
        ck_assert_pstr_eq(download_content(cases[i][1]), cases[i][2]);
    }
    stop_client();
}

SCENARIO(force_and_forget_download_again)
{
    start_service(HTTP, "");
    publish_file("d/a.dat", "one", "2020-01-01");
    write_copy_rule("d/*.dat");
    mount_project();
    expect_output("cat mnt/out", "one");
    publish_file("d/a.dat", "two", "2020-01-01");
    expect_output("derivefs build --force out; cat mnt/out", "two");
    publish_file("d/a.dat", "six", "2020-01-01");
    run_checked(format_string("cd mnt; derivefs forget %s/d/a.dat", get_service_url(HTTP)));
    expect_output("cat mnt/out", "six");
    unmount_project();
    publish_file("d/a.dat", "ten", "2020-01-01");
    run_checked(format_string("derivefs forget --root .. %s/d/", get_service_url(HTTP)));
    expect_output("derivefs export > /dev/null; derivefs verify > /dev/null; cat out", "ten");
    ck_assert_int_eq(count_log_lines(HTTP, "GET /d/a.dat"), 4);
}

SCENARIO(retry_after_pauses_the_whole_server)
{
    start_faulty_server("add_header Retry-After 100 always; return 429;", "");
    publish_file("a.dat", "one", "2020-01-01");
    publish_file("b.txt", "two", "2020-01-01");
    configure_client(get_service_url(HTTP), "{name:[ab]}.*", "");
    expect_changes("a.dat b.txt");
    write_file("srv/busy", "");
    clear_log(HTTP);
    ck_assert_ptr_null(download_content("a.dat"));
    ck_assert_int_eq(get_last_error()->code, EAGAIN);
    advance_clock_seconds(60);
    ck_assert_ptr_null(download_content("b.txt"));
    ck_assert_int_eq(run_poll(), EBUSY);
    assert_substring(get_server_errors(), "HTTP 429");
    ck_assert_int_eq(count_log_lines(HTTP, "."), 1);
    run_checked("rm srv/busy");
    advance_clock_seconds(41);
    ck_assert_pstr_eq(download_content("a.dat"), "one");
    stop_client();
}

SCENARIO(a_rate_limit_slows_a_poll_without_failing_it)
{
    run_checked("mkdir -p srv/{2001..2008}; touch -d 2020-01-01 srv/{2001..2008}/a.dat");
    start_service(HTTP, "limit_req zone=clients burst=3 nodelay;");
    configure_client(get_service_url(HTTP), "YEAR/*.dat", "");
    ck_assert_int_eq(run_poll(), 0);
    ck_assert_uint_eq(strlen(list_catalog()), 8 * strlen("2001/a.dat ") - 1);
    ck_assert_int_gt(count_log_lines(HTTP, " 503$"), 0);
    stop_client();
}

SCENARIO(a_busy_server_ends_as_retry_later)
{
    start_faulty_server("add_header Retry-After 100 always; return 503;",
                        "location = / { if (-f $document_root/closed) {"
                        "add_header Retry-After 100 always; return 503; } }");
    publish_file("a.dat", "one", "2020-01-01");
    write_copy_rule("*.dat");
    write_file("srv/busy", "");
    expect_exit("derivefs build", 75, "HTTP 503");
    mount_project();
    expect_exit("cat mnt/out", 1, "Resource temporarily unavailable");
    expect_output("derivefs ls", "retry-later\tout");
    unmount_project();
    run_checked("rm srv/busy; derivefs build; touch srv/closed");
    expect_exit("derivefs build", 75, "could not be listed");
}
