/* S3 against Garage, which checks signatures. Amazon's endpoint is only ever formatted. */
#include "cache/remote/s3.h"
#include "tests/remote/client.h"

#include <errno.h>

#define ACCESS_KEY "GK000000000000000000000001"
#define SECRET_KEY "0000000000000000000000000000000000000000000000000000000000000002"

/* `path` is percent-encoded, and may contain curl's ranges. */
static void send_s3_request(const char *arguments, const char *path)
{
    run_checked(format_string("curl -fsS --aws-sigv4 aws:amz:" S3_REGION ":s3 -u " ACCESS_KEY
                              ":" SECRET_KEY " -H 'x-amz-content-sha256: UNSIGNED-PAYLOAD' %s "
                              "'%s/rain/%s'",
                              arguments, get_service_url(S3), path));
}

static void put_object(const char *key, const char *content)
{
    g_autofree char *path = g_uri_escape_string(key, "/", false);
    write_file("upload", content);
    send_s3_request("-X PUT --data-binary @upload", path);
}

/* Creates the bucket `rain`. The region is left for the client to discover. */
static void start_s3(void)
{
    start_service(S3, "");
    run_checked(
        format_string("garage() { %s -c $SANDBOX/garage.toml \"$@\"; }\n"
                      "garage layout assign -z test -c 1G $(garage node id -q | cut -d@ -f1)\n"
                      "garage layout apply --version 1; garage bucket create rain\n"
                      "garage key import --yes " ACCESS_KEY " " SECRET_KEY "\n"
                      "garage bucket allow --read --write rain --key " ACCESS_KEY,
                      get_service_program(S3)));
    g_setenv("AWS_ENDPOINT_URL", get_service_url(S3), true);
    g_setenv("AWS_ACCESS_KEY_ID", ACCESS_KEY, true);
    g_setenv("AWS_SECRET_ACCESS_KEY", SECRET_KEY, true);
}

SCENARIO(polls_track_keys_with_special_characters)
{
    static const char *const names[] = {"a b", "a+b", "year=2020", "50%25", "a?b#c&d", "été~(1)*"};
    start_s3();
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        put_object(format_string("x +=/%s/%s.dat", names[i], names[i]), names[i]);
    put_object("x +=/empty/empty.dat", "");
    configure_client("s3://rain/x +=", "{name}/{name}.dat", "");
    ck_assert_msg(run_poll() == 0, "%s", get_last_error()->message);
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        ck_assert_pstr_eq(download_content(format_string("%s/%s.dat", names[i], names[i])),
                          names[i]);
    ck_assert_pstr_eq(download_content("empty/empty.dat"), "");
    take_changes();
    restart_client();
    expect_changes("");
    put_object("x +=/a b/a b.dat", "A B");
    send_s3_request("-X DELETE", "x%20%2B%3D/a%2Bb/a%2Bb.dat");
    expect_changes("a b/a b.dat a+b/a+b.dat");
    ck_assert_pstr_eq(download_content("a b/a b.dat"), "A B");
    ck_assert_uint_eq(get_remote_stamp("a+b/a+b.dat"), STAMP_NONE);
    stop_client();
}

SCENARIO(a_large_directory_is_paged_and_then_narrowed_by_date)
{
    start_s3();
    send_s3_request("-Z -X PUT -d x", "r[2001-2004][01-12][01-25].dat");
    configure_client("s3://rain", "rYEARMONTHMDAY.dat", "");
    ck_assert_int_eq(run_poll(), 0);
    ck_assert_uint_eq(strlen(take_changes()), 1200 * strlen("r20010101.dat ") - 1);
    ck_assert_int_eq(count_log_lines(S3, "continuation-token=.*prefix=r"), 1);
    ck_assert_int_eq(count_log_lines(S3, "HEAD"), 0);

    put_object("r20041226.dat", "new");
    put_object("r20010126.dat", "late");
    send_s3_request("-X DELETE", "r20041222.dat");
    restart_client();
    expect_changes("r20041222.dat r20041226.dat");
    ck_assert_int_gt(count_log_lines(S3, "start-after=r200412"), 0);
    expect_polls(49, 0);
    ck_assert_str_eq(take_changes(), "r20010126.dat");
    stop_client();
}

SCENARIO(both_syntaxes_take_s3_parents)
{
    start_s3();
    put_object("2020/001/OR_s2020001_a.nc", "a");
    put_object("2020/001/OR_s2020001_b.nc", "b");
    write_rules("day/YEAR-{DOY};s3://rain/YEAR/{DOY}/OR_sYEAR{DOY}_*.nc;cat DEPEND > OBJECT;");
    mount_project();
    expect_output("cat mnt/day/2020-001", "ab");
    ck_assert_int_gt(count_log_lines(S3, "prefix=2020%2F001%2FOR_s2020001_"), 0);
    unmount_project();
    run_checked("rm dependencies.dat");
    write_drakefile("out <- s3://rain/2020/001/OR_s2020001_a.nc\n  cp $INPUT $OUTPUT\n"
                    "all <- s3://rain/2020/001/*.nc\n  cat $INPUTS > $OUTPUT\n");
    expect_output("derivefs export > /dev/null; cat out all", "aab");
}

SCENARIO(credentials_come_from_the_environment_or_a_profile)
{
    start_s3();
    put_object("a.dat", "one");
    write_rules("out;s3://rain/*.dat;cp DEPEND OBJECT;");
    expect_exit("AWS_SECRET_ACCESS_KEY=wrong derivefs build", 1, "check the AWS credentials");
    expect_exit("AWS_SECRET_ACCESS_KEY= derivefs build", 1, "lack AWS_SECRET_ACCESS_KEY");
    g_unsetenv("AWS_ACCESS_KEY_ID");
    g_unsetenv("AWS_SECRET_ACCESS_KEY");
    write_file(sandbox_get_path(".aws/credentials"),
               "; keys\n[default]\naws_access_key_id=a\naws_secret_access_key=b\n[work]\n"
               "aws_access_key_id = " ACCESS_KEY "\naws_secret_access_key = " SECRET_KEY "\n"
               "aws_session_token = a/b+c=\n");
    expect_exit("derivefs build", 1, "check the AWS credentials");
    expect_exit("AWS_PROFILE=other derivefs build", 1, "AWS_PROFILE is other");
    expect_output("AWS_PROFILE=work derivefs export > /dev/null; cat out", "one");
    write_rules("out;s3://absent/*.dat;cp DEPEND OBJECT;");
    expect_exit("AWS_PROFILE=work derivefs build", 1, "NoSuchBucket");
}

/* Garage has no anonymous access, so nginx serves fixed replies. */
SCENARIO(access_without_credentials_is_unsigned)
{
    publish_file("rain/a b+.dat", "one", "2020-01-01");
    write_file("srv/rain/index.html",
               "<ListBucketResult><EncodingType>url</EncodingType><Contents><Key>a+b%2B.dat</Key>"
               "<LastModified>2020-01-01T00:00:00.000Z</LastModified><ETag>\"1\"</ETag>"
               "<Size>3</Size></Contents></ListBucketResult>");
    start_service(HTTP, "if ($http_authorization) { return 400; }");
    g_setenv("AWS_ENDPOINT_URL", get_service_url(HTTP), true);
    write_netrc(PASSWORD);
    configure_client("s3://rain", "*.dat", "");
    expect_changes("a b+.dat");
    ck_assert_pstr_eq(download_content("a b+.dat"), "one");
    write_file("srv/rain/index.html", "<ListBucketResult><IsTruncated>true</IsTruncated>"
                                      "<NextContinuationToken>a</NextContinuationToken>"
                                      "</ListBucketResult>");
    ck_assert_int_eq(run_poll(), EIO);
    assert_substring(get_last_error()->message, "repeats a continuation token");
    stop_client();
}

static const char *const default_urls[][3] = {
    {"us-east-1", "rain", "https://rain.s3.us-east-1.amazonaws.com/a%20b/c%2B%3D"},
    {"eu-west-2", "rain.org", "https://s3.eu-west-2.amazonaws.com/rain.org/a%20b/c%2B%3D"},
};

TEST_EACH(the_default_endpoint_is_formatted, default_urls)
{
    const S3Config config = {.region = (char *)default_urls[row][0]};
    g_autofree char *url = s3_format_object_url(&config, default_urls[row][1], "a b/c+=");
    ck_assert_str_eq(url, default_urls[row][2]);
}
