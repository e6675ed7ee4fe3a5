/* Logins, trust, proxies and redirects. */
#include "tests/remote/client.h"

#include <errno.h>

static constexpr TestService PASSWORD_SERVICES[] = {FTP, HTTP};

static void expect_download(const char *url)
{
    publish_file("a.dat", "one", "2020-01-01");
    configure_client(url, "*.dat", "");
    expect_changes("a.dat");
    ck_assert_pstr_eq(download_content("a.dat"), "one");
}

SCENARIO_EACH(netrc_supplies_the_login, PASSWORD_SERVICES)
{
    start_private_service(PASSWORD_SERVICES[row], "");
    write_netrc(PASSWORD);
    expect_download(get_service_url(PASSWORD_SERVICES[row]));
    expect_download(get_user_url(PASSWORD_SERVICES[row]));
}

SCENARIO_EACH(a_refused_first_login_is_tried_once, PASSWORD_SERVICES)
{
    const TestService service = PASSWORD_SERVICES[row];
    start_private_service(service, "");
    write_netrc("wrong-" PASSWORD);
    configure_client(get_service_url(service), "*.dat", "");
    ck_assert_int_eq(run_poll(), EACCES);
    assert_substring(get_last_error()->message, "login was refused");
    ck_assert_ptr_null(strstr(get_last_error()->message, PASSWORD));
    ck_assert_int_eq(count_log_lines(service, "FAIL LOGIN| 401$"), 1);
}

SCENARIO_EACH(exceeding_max_login_errors_disables_the_server, PASSWORD_SERVICES)
{
    const TestService service = PASSWORD_SERVICES[row];
    start_private_service(service, "");
    write_netrc(PASSWORD);
    configure_client(get_service_url(service), "*.dat", "Option;max-login-errors;2;");
    expect_changes("");
    change_password(service);
    advance_clock_seconds(61);
    for (int refusal_count = 1; refusal_count <= 2; refusal_count++) {
        ck_assert_int_eq(run_poll(), EKEYREVOKED);
        ck_assert_ptr_null(strstr(get_server_errors(), "left alone"));
    }
    write_netrc("another");
    expect_changes("");

    write_netrc(PASSWORD);
    advance_clock_seconds(61);
    expect_polls(6, EKEYREVOKED);
    ck_assert_int_eq(count_log_lines(service, "FAIL LOGIN| 401$"), 2 + 3);
    assert_substring(get_server_errors(), "left alone after 3 refused logins");

    write_netrc("another");
    configure_client(get_service_url(service), "*.dat", "");
    expect_changes("");
}

SCENARIO(netrc_supplies_the_sftp_login)
{
    start_service(SFTP, "");
    run_checked("rm ~/.ssh/id_*");
    write_netrc(PASSWORD);
    expect_download(get_service_url(SFTP));
    ck_assert_int_gt(count_log_lines(SFTP, "Accepted password for ftp"), 0);
}

SCENARIO(each_ssh_key_is_tried)
{
    start_service(SFTP, "");
    /* An ed25519 key despite its name, because libssh2 1.10 leaks when it reads ECDSA keys. */
    run_checked("cd; ssh-keygen -qt ed25519 -N '' -f .ssh/id_ecdsa; : > authorized_keys");
    configure_client(get_service_url(SFTP), "*.dat", "");
    ck_assert_int_eq(run_poll(), EACCES);
    run_checked("cd; cp .ssh/id_ecdsa.pub authorized_keys");
    expect_changes("");
}

static const char *const bad_known_hosts[] = {
    "rm known_hosts",
    ": > known_hosts",
    "echo \"$(cut -d' ' -f1 known_hosts) $(cat id_ed25519.pub)\" > known_hosts",
};

SCENARIO_EACH(an_unknown_host_key_is_refused, bad_known_hosts)
{
    start_service(SFTP, "");
    run_checked(format_string("cd ~/.ssh; %s", bad_known_hosts[row]));
    configure_client(get_service_url(SFTP), "*.dat", "");
    ck_assert_int_eq(run_poll(), EKEYREJECTED);
    assert_substring(get_server_errors(), "known_hosts");
    ck_assert_int_eq(count_log_lines(SFTP, "Accepted"), 0);
}

static constexpr TestService TLS_SERVICES[] = {FTPS_IMPLICIT, FTPS_EXPLICIT, HTTPS};

SCENARIO_EACH(an_untrusted_certificate_is_refused, TLS_SERVICES)
{
    start_service(TLS_SERVICES[row], "");
    g_unsetenv("CURL_CA_BUNDLE");
    configure_client(get_service_url(TLS_SERVICES[row]), "*.dat", "");
    ck_assert_int_eq(run_poll(), EKEYREJECTED);
    assert_substring(get_server_errors(), "certificate is not trusted");
    stop_client();
    g_setenv("SSL_CERT_FILE", sandbox_get_path("cert.pem"), true);
    expect_download(get_service_url(TLS_SERVICES[row]));
}

SCENARIO(a_certificate_for_another_name_is_refused)
{
    start_service(HTTPS, "");
    configure_client(format_string("https://localhost:%d", get_service_port(HTTPS)), "*.dat", "");
    ck_assert_int_eq(run_poll(), EKEYREJECTED);
}

SCENARIO(ftps_never_falls_back_to_plain_text)
{
    start_private_service(FTP, "");
    write_netrc(PASSWORD);
    configure_client(format_string("ftps://127.0.0.1:%d", get_service_port(FTP)), "*.dat", "");
    ck_assert_int_ne(run_poll(), 0);
    ck_assert_int_gt(count_log_lines(FTP, "AUTH"), 0);
    ck_assert_int_eq(count_log_lines(FTP, "command.*(USER ftp|PASS)"), 0);
}

static constexpr TestService PROXIED_SERVICES[] = {FTP, SFTP, HTTP, HTTPS};

static void use_proxy(const char *password)
{
    start_service(PROXY, "BasicAuth me " PASSWORD);
    g_setenv("all_proxy",
             format_string("http://me:%s@127.0.0.1:%d", password, get_service_port(PROXY)), true);
}

SCENARIO_EACH(a_proxy_is_used, PROXIED_SERVICES)
{
    start_service(PROXIED_SERVICES[row], "");
    use_proxy(PASSWORD);
    expect_download(get_service_url(PROXIED_SERVICES[row]));
    ck_assert_int_gt(count_log_lines(PROXY, format_string("(GET|CONNECT) .*:%d",
                                                          get_service_port(PROXIED_SERVICES[row]))),
                     0);
}

SCENARIO(errors_omit_the_proxy_password)
{
    start_service(HTTP, "");
    g_setenv("all_proxy", "http://me:" PASSWORD "@127.0.0.1:port", true);
    configure_client(get_service_url(HTTP), "*.dat", "");
    ck_assert_int_ne(run_poll(), 0);
    assert_substring(get_last_error()->message, "proxy");
    ck_assert_ptr_null(
        strstr(format_string("%s %s", get_last_error()->message, get_server_errors()), PASSWORD));
}

SCENARIO(a_redirect_is_followed_without_the_login)
{
    start_redirecting_service();
    write_netrc(PASSWORD);
    configure_client(get_user_url(HTTP), "old/*.dat", "");
    expect_changes("old/a.dat");
    ck_assert_pstr_eq(download_content("old/a.dat"), "one");
    ck_assert_int_eq(count_log_lines(HTTP, "127.0.0.1 ftp GET"), 2);
    ck_assert_int_eq(count_log_lines(HTTP, "127.0.0.2 - GET"), 2);
}

SCENARIO(a_redirect_cannot_lead_to_an_ssh_login)
{
    start_service(SFTP, "");
    start_service(
        HTTP, format_string("location = /a.dat { return 302 %s/a.dat; }", get_service_url(SFTP)));
    publish_file("a.dat", "one", "2020-01-01");
    configure_client(get_service_url(HTTP), "*.dat", "");
    expect_changes("a.dat");
    ck_assert_ptr_null(download_content("a.dat"));
    assert_substring(get_last_error()->message, "leads to a protocol");
}

SCENARIO(a_redirect_cannot_lead_to_a_local_file_or_to_plain_text)
{
    start_service(HTTP, "");
    start_service(HTTPS,
                  format_string("location = /local.dat { return 302 file://%s; }"
                                "location = /plain.dat { return 302 %s/plain.dat; }"
                                "location = /loop.dat { return 302 /loop.dat; }"
                                "location = /choice.dat { return 300 'a page'; }",
                                sandbox_get_path("project/srv/local.dat"), get_service_url(HTTP)));
    run_checked("cd srv; touch -d 2020-01-01 {local,plain,loop,choice}.dat");
    configure_client(get_service_url(HTTPS), "*.dat", "");
    expect_changes("choice.dat local.dat loop.dat plain.dat");
    start_download("local.dat");
    start_download("plain.dat");
    start_download("loop.dat");
    start_download("choice.dat");
    ck_assert_int_eq(finish_downloads(), 0);
    ck_assert_int_eq(count_log_lines(HTTP, "GET"), 0);
}
