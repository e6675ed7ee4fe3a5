/* For `setuid=`, mount.fuse3 changes the user and group ids, but keeps root's environment and
 * supplementary groups. */
#include "fs/cli/private.h"

#include <errno.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <unistd.h>

/* Only root can drop groups, which the helper mount.fuse.derivefs does. */
static bool check_groups(const struct passwd *user, GError **error)
{
    g_autofree gid_t *own_groups = g_new(gid_t, NGROUPS_MAX);
    g_autofree gid_t *groups = g_new(gid_t, NGROUPS_MAX);
    int own_count = NGROUPS_MAX;
    const int count = getgroups(NGROUPS_MAX, groups);
    if (count < 0 || getgrouplist(user->pw_name, user->pw_gid, own_groups, &own_count) < 0)
        return fail_with_errno(error, "cannot get the groups of %s", user->pw_name);
    for (int i = 0; i < count; i++) {
        bool is_member = false;
        for (int j = 0; j < own_count; j++)
            is_member |= groups[i] == own_groups[j];
        if (!is_member)
            return fail_with_code(error, EPERM,
                                  "commands would run with group %u, of which %s is not a member; "
                                  "install the helper mount.fuse.derivefs in /sbin",
                                  groups[i], user->pw_name);
    }
    return true;
}

bool assume_fstab_user(GError **error)
{
    const struct passwd *user = geteuid() == 0 ? nullptr : getpwuid(geteuid());
    if (!user)
        return true;
    if (g_strcmp0(g_getenv("HOME"), user->pw_dir) != 0) {
        g_auto(GStrv) names = g_listenv();
        for (char **name = names; *name; name++)
            if (g_str_has_prefix(*name, "XDG_") || g_str_equal(*name, "SSH_AUTH_SOCK"))
                g_unsetenv(*name);
    }
    g_setenv("HOME", user->pw_dir, true);
    g_setenv("USER", user->pw_name, true);
    g_setenv("LOGNAME", user->pw_name, true);
    return check_groups(user, error);
}
