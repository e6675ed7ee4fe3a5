/* A store at store/ in the scenario's directory, with a fake clock. */
#pragma once

#include "cache/store/index.h"
#include "tests/support/scenario.h"

extern Loop *loop;
extern Store *store;
extern BlobStore *test_blobs;
extern Index *test_index;

void open_store(void);
void close_store(void);
void reopen_store(void);
void advance_clock(Time duration);

/* Calls `work` in a child process with the store open, and returns whether the child was killed.
 * `crash_setting` is its DERIVEFS_CRASH_AT; if nullptr, it is killed when `work` returns. */
bool run_until_crash(void (*work)(void), const char *crash_setting);

/* Mounts a 4 MiB tmpfs at store/. */
void use_small_disk(void);
void fill_disk(void);
void free_disk_space(void);

Digest digest_string(const char *content);
const char *get_blob_path(const char *content);
Blob publish_blob(const char *content);

/* Stores `content` as the current version of `path`, with a key derived from `content`. */
Version record_version(const char *path, const char *content);
void expect_current_version(const char *path, const char *content);
void expect_blob(const char *content);
void expect_no_blob(const char *content);

/* `lines` has one NAME=CONTENT line for each file, sorted. */
void expect_salvage(const char *lines);
