#include "fs/cli/private.h"
#include "rules/pattern/path.h"

#include <unistd.h>

static void replace_string(char **field, char *value)
{
    g_free(*field);
    *field = value;
}

static void resolve_path(const GPtrArray *mounts, char **path)
{
    if (*path)
        replace_string(path, resolve_outside_mounts(mounts, *path, nullptr));
}

static bool use_mounted_store(CliRequest *request, const MountEntry *mount, GError **error)
{
    if (request->store && !g_str_equal(request->store, mount->store))
        return fail_usage(error, "the mount at %s has another store than %s", mount->directory,
                          request->store);
    replace_string(&request->store, g_strdup(mount->store));
    return true;
}

static bool resolve_mounted_operands(const GPtrArray *mounts, CliRequest *request, GError **error)
{
    const MountEntry *mount = nullptr;
    for (char **path = list_get_strv(request->paths); *path; path++) {
        if (path_get_scheme_length(*path))
            continue;
        g_autofree char *resolved = resolve_outside_mounts(mounts, *path, &mount);
        if (!mount)
            continue;
        if (!use_mounted_store(request, mount, error))
            return false;
        const bool is_target = subcommand_has_targets(get_subcommand(request)) &&
                               (target_get_qualifier_length(*path) > 0 || target_is_query(*path));
        if (**path != '%' && !is_target)
            replace_string(path, g_strdup(path_strip_directory(resolved, mount->directory)));
    }
    g_free(resolve_outside_mounts(mounts, ".", &mount));
    return !mount || request->store || request->rules || use_mounted_store(request, mount, error);
}

/* Does not resolve the last component: a symlink's own name and directory determine the syntax and
 * the rule directory. */
static void resolve_rules_path(const GPtrArray *mounts, CliRequest *request)
{
    g_autofree char *name = g_path_get_basename(request->rules);
    g_autofree char *unresolved_directory = g_path_get_dirname(request->rules);
    g_autofree char *directory = resolve_outside_mounts(mounts, unresolved_directory, nullptr);
    replace_string(&request->rules, g_build_filename(directory, name, nullptr));
    if (!request->store) {
        request->store = g_build_filename(directory, ".derivefs", nullptr);
        resolve_path(mounts, &request->store);
    }
}

bool resolve_project_paths(CliRequest *request, GError **error)
{
    g_autoptr(GPtrArray) mounts = read_mount_table();
    const SubcommandRole role = get_subcommand(request)->role;
    if (role == ROLE_MOUNT)
        request->rules = g_ptr_array_steal_index(request->paths, 0);
    if (role == ROLE_MOUNT || role == ROLE_UNMOUNT) {
        request->mount_point = g_ptr_array_steal_index(request->paths, 0);
        request->paths->pdata[0] = nullptr;
    }
    resolve_path(mounts, &request->mount_point);
    resolve_path(mounts, &request->store);
    g_autofree char *unresolved_root =
        request->root ? g_canonicalize_filename(request->root, nullptr) : nullptr;
    resolve_path(mounts, &request->root);
    resolve_path(mounts, &request->export_directory);
    if (role == ROLE_UNMOUNT)
        return true;

    const bool has_explicit_store = request->store != nullptr;
    if (role == ROLE_ONE_SHOT && mounts->len > 0 &&
        !resolve_mounted_operands(mounts, request, error))
        return false;
    static const char *const default_rules[] = {"dependencies.dat", "Drakefile", nullptr};
    for (const char *const *name = default_rules; *name && !request->rules; name++)
        if ((has_explicit_store || !request->store) && access(*name, F_OK) == 0)
            request->rules = g_strdup(*name);
    if (request->rules)
        resolve_rules_path(mounts, request);
    /* Outside the rule directory, paths are compared as written, with symlinks unresolved. */
    if (unresolved_root && request->rules && !path_strip_directory(request->rules, request->root))
        replace_string(&request->root, g_steal_pointer(&unresolved_root));
    return request->store ||
           fail_usage(error, "there is no dependencies.dat or Drakefile here; name the rule file "
                             "with -r, or give a path into a mount");
}
