#include "fs/cli/private.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

bool switch_to_store_user(const char *store, GError **error)
{
    if (geteuid() != 0)
        return true;
    /* The lock file belongs to the user who first used the directory as a store. */
    g_autofree char *lock_path = g_build_filename(store, "lock", nullptr);
    struct stat status;
    if ((lstat(lock_path, &status) != 0 && stat(store, &status) != 0) || status.st_uid == 0 ||
        (access(store, W_OK) != 0 && errno == EROFS))
        return true;
    const uid_t user = status.st_uid;
    const struct passwd *account = getpwuid(user);
    const gid_t group = account ? account->pw_gid : status.st_gid;
    if (account) {
        g_setenv("HOME", account->pw_dir, true);
        g_setenv("USER", account->pw_name, true);
        g_setenv("LOGNAME", account->pw_name, true);
    }
    return ((account ? initgroups(account->pw_name, group) : setgroups(0, nullptr)) == 0 &&
            setresgid(group, group, group) == 0 && setresuid(user, user, user) == 0) ||
           fail_with_errno(error, "cannot switch to the user %u, who owns the store %s", user,
                           store);
}
