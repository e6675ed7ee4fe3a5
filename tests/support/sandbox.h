/* The temporary directory, user and mount namespace of one scenario, declared in calling order. */
#pragma once

#include <sys/types.h>

constexpr uid_t ROOT_USER = 0;
constexpr uid_t OTHER_USER = 1;    /* daemon */
constexpr uid_t TEST_USER = 65534; /* nobody */

/* Creates the directory, with project/, bin/, examples/, upgrade/ and log/, and sets $SANDBOX. */
void sandbox_create(void);

/* Changes to project/ and switches from root to TEST_USER. With `keep_root`, root remains the
 * saved user ID, which sandbox_switch_user requires. */
void sandbox_enter(bool keep_root);
void sandbox_drop_root(void);
bool sandbox_switch_user(uid_t user);
const char *sandbox_get_path(const char *name);

/* Kills every descendant of this process, and unmounts everything under the directory. */
void sandbox_stop(void);
const char *sandbox_read_daemon_log(void);
const char *sandbox_read_sanitizer_reports(void);
void sandbox_remove(void);
