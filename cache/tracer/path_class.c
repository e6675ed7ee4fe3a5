#include "cache/tracer/path_class.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static constexpr unsigned MAX_SYMLINKS = 40;

bool is_path_within(const char *path, const char *directory)
{
    if (!directory)
        return false;
    const size_t length = strlen(directory);
    return strncmp(path, directory, length) == 0 && (path[length] == '/' || !path[length]);
}

static bool is_within_any(const char *path, const char *const *directories)
{
    while (*directories && !is_path_within(path, *directories))
        directories++;
    return *directories != nullptr;
}

static bool matches_any(const char *name, const char *const *patterns)
{
    while (*patterns && fnmatch(*patterns, name, 0) != 0)
        patterns++;
    return *patterns != nullptr;
}

bool is_ignored_name(const char *name)
{
    static const char *const patterns[] = {".git", "__pycache__", ".*.sw[a-px]", ".#*",
                                           "#*#",  "*~",          ".~lock.*#",   nullptr};
    const size_t length = strlen(name);
    return length > 0 && (strchr("._#", name[0]) || name[length - 1] == '~') &&
           matches_any(name, patterns);
}

bool is_system_path(const char *path)
{
    static const char *const directories[] = {"/usr",   "/lib",     "/etc",       "/bin",  "/sbin",
                                              "/lib64", "/lib32",   "/opt",       "/snap", "/nix",
                                              "/gnu",   "/var/lib", "/var/cache", nullptr};
    return is_within_any(path, directories) && !is_path_within(path, "/usr/local/bin");
}

static bool is_library_name(const char *name)
{
    static const char *const patterns[] = {"site-packages", "dist-packages", "site-library",
                                           "*-linux-gnu-library", nullptr};
    return strchr(name, '-') && matches_any(name, patterns);
}

/* Recognizes a virtual environment, a conda environment and an installed R package. */
static bool is_software_root(const char *directory)
{
    static const char *const markers[] = {"pyvenv.cfg", "conda-meta", "Meta/package.rds", nullptr};
    for (const char *const *marker = markers; *marker; marker++) {
        char path[PATH_MAX];
        struct stat status;
        if (snprintf(path, sizeof path, "%s/%s", directory, *marker) < PATH_MAX &&
            lstat(path, &status) == 0)
            return true;
    }
    return false;
}

/* Classifies `path` by its last component `name`, given that its directory is ordinary. */
static PathClass classify_component(const PathScope *scope, const char *path, const char *name)
{
    static const char *const virtual_directories[] = {"/proc", "/sys", "/dev", "/run", nullptr};
    if (is_path_within(path, scope->mount))
        return PATH_IN_MOUNT;
    if (is_path_within(path, scope->store))
        return PATH_IGNORED;
    if (is_path_within(scope->project, path))
        return PATH_ORDINARY;
    const bool is_in_project = is_path_within(path, scope->project);
    const bool is_hidden_in_home =
        *name == '.' && is_path_within(path, scope->home) && name == path + strlen(scope->home) + 1;
    if (is_ignored_name(name) || is_hidden_in_home ||
        (!is_in_project && is_within_any(path, virtual_directories)))
        return PATH_IGNORED;
    const bool is_system =
        !is_in_project && is_system_path(path) && !is_path_within("/usr/local/bin", path);
    return !scope->tracks_software && (is_system || is_library_name(name)) ? PATH_SOFTWARE
                                                                           : PATH_ORDINARY;
}

/* A later "..", or the mount, may lead out of a directory that is not ordinary. */
static bool may_leave_class(const PathScope *scope, const char *resolved, const char *remaining)
{
    return strstr(remaining, "/../") ||
           (*remaining && scope->mount && is_path_within(scope->mount, resolved));
}

/* Replaces `remaining`, which ends `pending`, by the target of `link` followed by `remaining`. */
static bool expand_link(const char *link, const char *remaining, char pending[PATH_MAX])
{
    char target[PATH_MAX];
    const ssize_t length = readlink(link, target, sizeof target);
    if (length <= 0 || (size_t)length + strlen(remaining) >= PATH_MAX)
        return false;
    memmove(pending + length, remaining, strlen(remaining) + 1);
    memcpy(pending, target, (size_t)length);
    return true;
}

PathClass classify_path(const PathScope *scope, const char *path, bool follows_link,
                        char resolved[PATH_MAX])
{
    char pending[PATH_MAX];
    size_t length = 0;
    unsigned link_count = 0;
    if (snprintf(pending, sizeof pending, "%s", path) >= PATH_MAX)
        return PATH_IGNORED;
    memcpy(resolved, "/", sizeof "/");
    for (const char *next = pending; *(next += strspn(next, "/"));) {
        const size_t name_length = strcspn(next, "/"), directory_length = length;
        if (length + name_length + 2 > PATH_MAX)
            return PATH_IGNORED;
        resolved[length] = '/';
        char *name = memcpy(resolved + length + 1, next, name_length);
        name[name_length] = '\0';
        next += name_length;
        if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0) {
            const char *slash = name[1] ? memrchr(resolved, '/', length) : nullptr;
            length = slash ? (size_t)(slash - resolved) : length;
            resolved[length > 0 ? length : 1] = '\0';
            continue;
        }
        length += name_length + 1;
        const PathClass class = classify_component(scope, resolved, name);
        if (class == PATH_IN_MOUNT ||
            (class != PATH_ORDINARY && !may_leave_class(scope, resolved, next)))
            return class;
        struct stat status;
        if (is_path_within(scope->project, resolved) || lstat(resolved, &status) != 0)
            continue;
        if (S_ISDIR(status.st_mode) && !scope->tracks_software && is_software_root(resolved) &&
            !may_leave_class(scope, resolved, next))
            return PATH_SOFTWARE;
        if (!S_ISLNK(status.st_mode) || (!*next && !follows_link))
            continue;
        if (link_count++ == MAX_SYMLINKS || !expand_link(resolved, next, pending))
            return PATH_IGNORED;
        next = pending;
        length = *pending == '/' ? 0 : directory_length;
        resolved[length > 0 ? length : 1] = '\0';
    }
    return PATH_ORDINARY;
}
