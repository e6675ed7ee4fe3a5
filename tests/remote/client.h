/* An in-process remote client, with a store and an adjustable clock. Names are relative to the
 * `url` passed to configure_client. */
#pragma once

#include "cache/remote/remote.h"
#include "tests/remote/servers.h"

/* Starts or reloads the client with one rule, preceded by `options`, for `url`/`pattern`. */
void configure_client(const char *url, const char *pattern, const char *options);
void start_server_and_client(TestService service, const char *pattern, const char *options);

/* Closes the client and the store, and reopens them with the same rules. */
void restart_client(void);
void stop_client(void);

/* Returns the error code, or 0. */
int run_poll(void);
void expect_polls(int poll_count, int expected_code);

/* Polls, and asserts success and changes to exactly `names`, sorted and space-separated. */
void expect_changes(const char *names);
const char *take_changes(void);
const char *list_catalog(void);
Stamp get_remote_stamp(const char *name);

/* Returns nullptr if the download fails. */
const char *download_content(const char *name);

void start_download(const char *name);

/* Waits for all downloads, and returns the number that succeeded. */
int finish_downloads(void);

/* Returns the error of the last failed poll or download. */
const GError *get_last_error(void);
const char *get_server_errors(void);

void advance_clock_seconds(int seconds);

/* These run the event loop until the shell `command` succeeds, or for `milliseconds`. */
void run_loop_until(const char *command);
void run_loop_for(int milliseconds);

#define assert_substring(text, fragment)                                                           \
    ck_assert_msg(strstr(text, fragment), "\"%s\" lacks \"%s\"", text, fragment)
