/* Remote sources through the whole program. */
#include "tests/remote/servers.h"

#include <signal.h>

static constexpr TestService SERVICES[] = {FTP, FTPS_EXPLICIT, SFTP, HTTP, HTTPS};

#define DOWNLOAD_REQUESTS "command.*RETR|GET .*dat HTTP"

static void write_mirror_rules(const char *url, const char *options)
{
    write_rules(format_string(
        "Option;poll;1s;\n%s\n"
        "days/YEAR-MONTH-MDAY;%s/YEAR/MONTHMDAY.dat;record_run MDAY && cat DEPEND > OBJECT;\n"
        "months/YEAR-MONTH;^days/YEAR-MONTH-MDAY;cat DEPEND > OBJECT;\n",
        options, url));
    publish_file("2020/0101.dat", "a", "2020-01-02");
    publish_file("2020/0102.dat", "b", "2020-01-03");
}

static void start_mirror(TestService service, const char *options)
{
    start_service(service, "");
    write_mirror_rules(get_service_url(service), options);
}

static void wait_for_polls(TestService service, int count)
{
    const char *count_command =
        format_string("$(grep -cE 'command.*LIST|GET / ' %s)", get_log_path(service));
    wait_until(format_string("[ %s -ge $((%s + %d)) ]", count_command,
                             run_checked(format_string("echo %s", count_command)),
                             service == FTP ? 2 * count : count));
}

SCENARIO_EACH(a_mount_tracks_remote_changes, SERVICES)
{
    start_mirror(SERVICES[row], "");
    mount_project();
    expect_output("cat mnt/months/2020-01", "ab");
    expect_runs("01 02");
    publish_file("2020/0102.dat", "B", "2020-01-04");
    publish_file("2021/0103.dat", "c", "now");
    wait_until("[ \"$(cat mnt/months/*)\" = aBc ]");
    expect_runs("02 03");
}

SCENARIO_EACH(listing_downloads_nothing_and_reading_downloads_once, LOGGING_SERVICES)
{
    const TestService service = LOGGING_SERVICES[row];
    start_mirror(service, "");
    run_checked(
        format_string("echo 'sizes/YEAR-MONTH-MDAY;%s/YEAR/MONTHMDAY.dat;wc -c < DEPEND > OBJECT;' "
                      ">> dependencies.dat",
                      get_service_url(service)));
    mount_project();
    run_checked("ls -lR mnt; find mnt; du mnt; derivefs ls; derivefs status; derivefs build -n\n"
                "derivefs why days/2020-01-01");
    expect_output("ls mnt/days", "2020-01-01\n2020-01-02");
    ck_assert_int_eq(count_log_lines(service, DOWNLOAD_REQUESTS), 0);
    run_checked("for file in mnt/*/*; do cat $file & done; wait");
    wait_for_polls(service, 1);
    unmount_project();
    run_checked("derivefs build; derivefs build --force months");
    mount_project();
    expect_output("cat mnt/months/2020-01", "ab");
    ck_assert_int_eq(count_log_lines(service, DOWNLOAD_REQUESTS), 2);
}

SCENARIO(the_same_content_with_a_new_time_rebuilds_nothing)
{
    start_mirror(HTTP, "");
    run_checked("derivefs build");
    expect_runs("01 02");
    publish_file("2020/0101.dat", "a", "2020-05-05");
    run_checked("derivefs build");
    expect_runs("");
    ck_assert_int_eq(count_log_lines(HTTP, DOWNLOAD_REQUESTS), 3);
}

SCENARIO(watch_builds_new_remote_files)
{
    start_mirror(FTP, "Option;eager;yes;");
    const ShellProcess watch = start_process("exec derivefs watch");
    wait_until("[ $(wc -l < $SANDBOX/log/runs) = 2 ]");
    publish_file("2020/0103.dat", "c", "now");
    wait_until("grep -q 03 $SANDBOX/log/runs");
    wait_for_polls(FTP, 1);
    kill(watch.pid, SIGTERM);
    ck_assert_int_eq(wait_for_process(watch).status, 0);
    expect_runs("01 02 03");
}

SCENARIO(the_files_of_one_poll_trigger_one_run)
{
    start_mirror(FTP, "Option;eager;yes;\nOption;Limit_MinTimeToLastExec;1d;");
    run_checked("mv srv/2020 later");
    const ShellProcess watch = start_process("exec derivefs watch");
    wait_for_polls(FTP, 1);
    run_checked("touch later/*; mv later srv/2020");
    wait_until("[ $(wc -l < $SANDBOX/log/runs) = 2 ]");
    publish_file("2020/0103.dat", "c", "now");
    wait_until("derivefs jobs | grep ^retry-later.days/2020-01-03");
    kill(watch.pid, SIGTERM);
    ck_assert_int_eq(wait_for_process(watch).status, 0);
}

SCENARIO(a_failed_eager_download_is_logged_and_not_retried)
{
    start_service(HTTP, "location ~ 0101 { if ($request_method = GET) { return 410; } }");
    write_mirror_rules(get_service_url(HTTP), "Option;eager;yes;");
    mount_project();
    wait_until("grep 'cannot download.*0101' $SANDBOX/log/daemon");
    const int attempt_count = count_log_lines(HTTP, "GET /2020/0101");
    wait_for_polls(HTTP, 2);
    ck_assert_int_eq(count_log_lines(HTTP, "GET /2020/0101"), attempt_count);
    expect_message("derivefs status | grep 'cannot download'", "2020/0101.dat");
    expect_message("derivefs why months/2020-01 | grep 'cannot download'", "2020/0101.dat");
    expect_runs("02");
}

SCENARIO(an_unreachable_server_fails_only_dependent_directories)
{
    start_mirror(HTTP, "");
    run_checked("echo 'local/a;;echo > OBJECT;' >> dependencies.dat; derivefs build");
    stop_service(HTTP);
    expect_exit("derivefs build months", 1, "could not be listed");
    run_checked("derivefs build local days/2020-01-01");
}

SCENARIO(objects_are_kept_when_remote_sources_are_removed)
{
    start_mirror(FTP, "");
    run_checked("derivefs build; rm srv/2020/0101.dat");
    expect_output("derivefs ls days", "kept\tdays/2020-01-01\nfresh\tdays/2020-01-02");
    run_checked("rm -r srv/2020; derivefs gc --max-size 1");
    mount_project();
    expect_output("cat mnt/days/* mnt/months/*", "abab");
    expect_runs("01 02");
}

SCENARIO(a_download_is_evicted_only_while_it_is_recoverable)
{
    const char *gc_command =
        "derivefs gc --max-size 1 &> /dev/null; cat .derivefs/blobs/*/* | sort";
    start_service(HTTP, "");
    write_rules(
        format_string("up/{n};%s/{n}.dat;tr a-z A-Z < DEPEND > OBJECT;\n", get_service_url(HTTP)));
    publish_file("0101.dat", "a\n", "2020-01-02");
    publish_file("0102.dat", "b\n", "2020-01-03");
    run_checked("derivefs build");
    stop_service(HTTP);
    expect_output(format_string("%s | wc -l", gc_command), "4");
    run_checked("rm srv/0101.dat");
    start_service(HTTP, "");
    expect_output(format_string("%s | tr a-z A-Z", gc_command), "A\nA");
    expect_output("derivefs status | sed -n '/^Only/,$p'",
                  format_string("Only in the store (back it up): 2\n  up/0101\n  %s/0101.dat",
                                get_service_url(HTTP)));
}

SCENARIO(stored_objects_are_served_while_the_server_is_down)
{
    start_mirror(HTTP, "");
    run_checked("derivefs build days/2020-01-01");
    stop_service(HTTP);
    mount_project();
    expect_output("ls mnt/days", "2020-01-01\n2020-01-02");
    expect_output("cat mnt/days/2020-01-01", "a");
    expect_exit("cat mnt/days/2020-01-02", 1, "Input/output error");
    expect_message("derivefs why days/2020-01-02", "cannot download");
    expect_message("derivefs status", get_service_url(HTTP));
    start_service(HTTP, "");
    wait_until("[ \"$(cat mnt/months/2020-01)\" = ab ]");
    wait_until("! derivefs status | grep connect");
}

SCENARIO(an_interrupted_download_is_never_a_parent)
{
    start_service(HTTP, "limit_rate 100k;");
    write_mirror_rules(get_service_url(HTTP), "");
    run_checked("seq 1000000 > srv/2020/0101.dat");
    const ShellProcess build = start_process("derivefs build days/2020-01-01");
    wait_until("find .derivefs -name 'download-*' -size +0 | grep .");
    stop_service(HTTP);
    ck_assert_int_eq(wait_for_process(build).status, 1);

    start_service(HTTP, "limit_rate 100k;");
    mount_project();
    start_process("cat mnt/days/2020-01-01");
    wait_until("find .derivefs -name 'download-*' -size +0 | grep .");
    crash_daemon();
    expect_runs("");

    stop_service(HTTP);
    start_service(HTTP, "");
    mount_project();
    run_checked("cmp mnt/days/2020-01-01 srv/2020/0101.dat");
    expect_output("find .derivefs -name 'download-*'", "");
}

SCENARIO(a_file_replaced_since_the_poll_is_read_completely)
{
    start_mirror(HTTP, "");
    run_checked("sed -i s/1s/1h/ dependencies.dat");
    mount_project();
    publish_file("2020/0101.dat", "longer", "now");
    expect_output("cat mnt/days/2020-01-01 mnt/days/2020-01-01", "longerlonger");
    expect_runs("01");
    ck_assert_int_eq(count_log_lines(HTTP, DOWNLOAD_REQUESTS), 2);
}

SCENARIO(a_name_from_the_server_reaches_the_command_as_text)
{
    start_service(HTTP, "");
    write_rules(format_string("out/{name};%s/{name}.dat;echo {name} | cat - DEPEND > OBJECT;",
                              get_service_url(HTTP)));
    publish_file("$(touch x) 'a\"%2F?.dat", "one", "2020-01-01");
    publish_file("...dat", "above", "2020-01-01");
    mount_project();
    expect_output("ls -A mnt/out; cat mnt/out/*; [ ! -e x ]",
                  "$(touch x) 'a\"%2F?\n$(touch x) 'a\"%2F?\none");
}

SCENARIO(a_drakefile_takes_a_url)
{
    start_service(HTTP, "");
    publish_file("a.dat", "one", "2020-01-01");
    write_drakefile(format_string("out <- %s/a.dat\n  cp $INPUT $OUTPUT\n", get_service_url(HTTP)));
    mount_project();
    expect_output("cat mnt/out", "one");
}

SCENARIO(a_url_added_to_the_rules_is_listed)
{
    start_service(HTTP, "");
    write_rules("out;;echo > OBJECT;");
    mount_project();
    expect_exit(format_string("grep -E 'libcurl|libxml' /proc/%d/maps", get_daemon_pid()), 1, "");
    write_mirror_rules(get_service_url(HTTP), "");
    wait_until("[ \"$(cat mnt/months/2020-01)\" = ab ]");
    run_checked(format_string("grep libcurl /proc/%d/maps", get_daemon_pid()));
}

SCENARIO(a_missing_libcurl_is_reported)
{
    start_mirror(HTTP, "");
    run_checked("mkdir lib; touch lib/libcurl.so.4");
    expect_exit("LD_LIBRARY_PATH=$PWD/lib derivefs build", 1, "install the package libcurl4");
}

static constexpr TestService VERIFIED_SERVICES[] = {SFTP, HTTPS};

SCENARIO_EACH(an_untrusted_server_fails_the_build, VERIFIED_SERVICES)
{
    start_mirror(VERIFIED_SERVICES[row], "");
    run_checked("rm -f ~/.ssh/known_hosts");
    expect_exit("env -u CURL_CA_BUNDLE derivefs build", 1,
                VERIFIED_SERVICES[row] == SFTP ? "known_hosts" : "certificate is not trusted");
}

SCENARIO(a_refused_first_login_ends_the_command)
{
    require_fuse();
    start_private_service(FTP, "");
    write_netrc("wrong");
    write_mirror_rules(get_user_url(FTP), "");
    expect_exit("setsid -w derivefs watch", 1, "login was refused");
    expect_exit("mkdir -p mnt; setsid -w derivefs mount dependencies.dat mnt", 1,
                "login was refused");
    expect_exit("mountpoint mnt", ANY_FAILURE, "not a mountpoint");
}

SCENARIO(status_reports_a_disabled_server_without_the_password)
{
    start_private_service(HTTP, "");
    start_service(PROXY, "BasicAuth me " PASSWORD);
    write_netrc(PASSWORD);
    write_mirror_rules(get_user_url(HTTP), "Option;max-login-errors;1;");
    g_setenv("http_proxy",
             format_string("http://me:" PASSWORD "@127.0.0.1:%d", get_service_port(PROXY)), true);
    mount_project();
    expect_output("cat mnt/days/2020-01-01", "a");
    change_password(HTTP);
    wait_until("derivefs status | grep 'left alone'");
    expect_exit("cat mnt/days/2020-01-02", 1, "Input/output error");
    expect_output("cat mnt/days/2020-01-01", "a");
    ck_assert_int_eq(count_log_lines(HTTP, " 401$"), 2);
    ck_assert_int_gt(count_log_lines(PROXY, "GET"), 0);
    run_shell("for command in status jobs report graph {why,log}' days/2020-01-0'{1,2} build; do\n"
              "    derivefs $command || true\n"
              "done &> output");
    unmount_project();
    expect_exit("grep -r " PASSWORD " output .derivefs $SANDBOX/log", 1, "");
}

SCENARIO(a_password_in_a_url_is_refused_and_not_shown)
{
    write_rules("out;ftp://me:" PASSWORD "@127.0.0.1:1/a;cp DEPEND OBJECT;");
    expect_exit("derivefs check", 2, ".netrc");
    ck_assert_ptr_null(strstr(run_shell("derivefs check 2>&1").out, PASSWORD));
}

/* Runs `command` on a terminal, types `input` at its prompt, and saves the output in ./screen. */
static int answer_prompt(const char *command, const char *input)
{
    return run_shell(
               format_string(
                   "touch screen; { until grep -q 'Password for ftp@' screen; do sleep 0.01; done\n"
                   "printf '%s'; } | script -qefc '%s' screen",
                   input, command))
        .status;
}

SCENARIO_EACH(a_mount_prompts_for_the_password_before_it_detaches, LOGGING_SERVICES)
{
    require_fuse();
    start_private_service(LOGGING_SERVICES[row], "");
    write_mirror_rules(get_user_url(LOGGING_SERVICES[row]), "");
    run_checked("mkdir -p mnt");
    ck_assert_int_eq(answer_prompt("derivefs mount dependencies.dat mnt", PASSWORD "\\n"), 0);
    expect_output("cat mnt/months/2020-01", "ab");
    run_checked("derivefs unmount mnt");
    expect_exit("grep -r " PASSWORD " screen .derivefs", 1, "");
}

static const char *const invalid_inputs[] = {"wrong\\n", "\\003"};

SCENARIO_EACH(a_wrong_or_interrupted_password_fails_and_restores_echo, invalid_inputs)
{
    start_private_service(HTTP, "");
    write_mirror_rules(get_user_url(HTTP), "");
    answer_prompt("derivefs build; echo status $?; stty -a", invalid_inputs[row]);
    run_checked("grep 'login was refused' screen; grep 'status 1' screen; grep ' echo ' screen");
}

SCENARIO(a_typed_password_does_not_follow_a_redirect)
{
    start_redirecting_service();
    /* The top directory requires the password; the redirect target does not. */
    run_checked("mkdir srv/old");
    write_rules(format_string("out;%s/{place:old}/a.dat;cp DEPEND OBJECT;", get_user_url(HTTP)));
    ck_assert_int_eq(answer_prompt("derivefs build", PASSWORD "\\n"), 0);
    ck_assert_int_eq(count_log_lines(HTTP, "127.0.0.2 - GET /moved/a.dat"), 1);
    ck_assert_int_eq(count_log_lines(HTTP, "127.0.0.2 ftp"), 0);
}

SCENARIO(the_mirror_example_works)
{
    copy_example("mirror");
    start_process(
        format_string("exec python3 -m http.server --bind 127.0.0.1 --directory server %d",
                      get_service_port(HTTP)));
    wait_until(format_string("curl -s %s", get_service_url(HTTP)));
    mount_with_options(format_string("-D server=%s -D interval=1s", get_service_url(HTTP)));
    expect_output("cat mnt/monthly/*", "2.10\n1.80");
    run_checked("rm server/2024/01/river-20240131.csv");
    wait_until("derivefs ls peaks | grep 'kept.peaks/2024-01-31.txt'");
    expect_output("cat mnt/peaks/2024-01-31.txt mnt/monthly/2024-01.txt", "2.10\n2.10");
}
