/* Real servers on loopback, run as the test user. All serve the project's srv/ directory, and each
 * keeps its port across restarts. */
#pragma once

#include "tests/support/scenario.h"

typedef enum {
    FTP,
    FTPS_IMPLICIT,
    FTPS_EXPLICIT,
    SFTP,
    HTTP,
    HTTPS,
    PROXY,
    PURE_FTPD,
    PROFTPD,
    S3, /* has its own storage */
    SERVICE_COUNT
} TestService;

constexpr TestService PLAIN_SERVICES[] = {FTP, SFTP, HTTP};
constexpr TestService LOGGING_SERVICES[] = {FTP, HTTP}; /* these log each request */

#define PASSWORD "s3cret-Passw0rd"
#define S3_REGION "eu-test-1"

/* Appends `settings` to the configuration; for nginx, to the server block. Makes the client trust
 * the server, through CURL_CA_BUNDLE or an SSH key and known_hosts. */
void start_service(TestService service, const char *settings);

/* Starts FTP or HTTP, restricted to the user `ftp` with PASSWORD. */
void start_private_service(TestService service, const char *settings);
void change_password(TestService service);
void write_netrc(const char *password);

/* Kills the server and its session processes. */
void stop_service(TestService service);

/* Sends SIGSTOP, so that connections are accepted but get no reply. */
void suspend_service(TestService service);

int get_service_port(TestService service);
const char *get_service_program(TestService service);

/* These return the URL of srv/ without a trailing slash; the second includes the user `ftp`. */
const char *get_service_url(TestService service);
const char *get_user_url(TestService service);

/* Counts the log lines that match the extended regular expression `pattern`. nginx logs the
 * connection number, host, user, request and status. */
int count_log_lines(TestService service, const char *pattern);
void clear_log(TestService service);
const char *get_log_path(TestService service);

/* Writes srv/`path`, with the modification `time` in the format of `touch -d`. */
void publish_file(const char *path, const char *content, const char *time);

/* Starts a private HTTP server whose old/ redirects to 127.0.0.2, which serves a.dat. */
void start_redirecting_service(void);
