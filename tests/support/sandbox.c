#include "tests/support/sandbox.h"

#include "tests/support/scenario.h"

#include <grp.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static char directory[] = "/tmp/derivefs-test-XXXXXX";

const char *sandbox_get_path(const char *name)
{
    return format_string("%s/%s", directory, name);
}

/* Makes /dev/fuse accessible to all users in a private mount namespace. If that is not permitted,
 * require_fuse reports FUSE as missing. */
static void create_private_fuse_device(void)
{
    if (unshare(CLONE_NEWNS) == 0 && mount("none", "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0)
        run_shell("\"$SOURCE_ROOT/scripts/lib/private-fuse\"");
}

static void set_sanitizer_log_path(const char *variable)
{
    const char *options = g_getenv(variable);
    g_setenv(variable,
             format_string("%s:log_path=%s/log/sanitizer", options ? options : "", directory),
             true);
}

void sandbox_create(void)
{
    ck_assert_ptr_nonnull(g_mkdtemp_full(directory, 0755));
    g_setenv("SANDBOX", directory, true);
    g_setenv("SOURCE_ROOT", SOURCE_ROOT, true);
    g_setenv("DERIVEFS", BUILD_ROOT "/fs/cli/derivefs", false);
    g_setenv("PATH",
             format_string("%s/bin:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin", directory), true);
    g_setenv("HOME", directory, true);
    g_setenv("LC_ALL", "C.UTF-8", true);
    g_unsetenv("XDG_RUNTIME_DIR");
    g_unsetenv("TMPDIR");
    set_sanitizer_log_path("ASAN_OPTIONS");
    set_sanitizer_log_path("UBSAN_OPTIONS");
    set_sanitizer_log_path("TSAN_OPTIONS");
    umask(022);

    /* Copied, because the test user may be unable to read the checkout. The logs and barriers are
     * in a hidden entry of HOME, so that they are no inputs of the commands. */
    run_checked("cd $SANDBOX; mkdir project .log; ln -s .log log; touch log/daemon log/runs\n"
                "cp -r \"$SOURCE_ROOT/tests/support/tools\" bin\n"
                "cp -r \"$SOURCE_ROOT/tests/upgrade\" upgrade\n"
                "tar -C \"$SOURCE_ROOT\" --exclude=.derivefs --exclude=mnt -c examples | tar -x\n"
                "[ ! -e \"$DERIVEFS\" ] || cp \"$DERIVEFS\" bin/derivefs\n"
                "chmod -R a+rX .");
    if (geteuid() == 0) {
        run_checked(format_string("chown -R %u:%u $SANDBOX", TEST_USER, TEST_USER));
        create_private_fuse_device();
    }
}

static bool set_user(uid_t user, uid_t saved_user)
{
    return seteuid(ROOT_USER) == 0 && setgroups(0, nullptr) == 0 &&
           setresgid(user, user, user) == 0 && setresuid(user, user, saved_user) == 0 &&
           prctl(PR_SET_DUMPABLE, 1) == 0;
}

bool sandbox_switch_user(uid_t user)
{
    return user == geteuid() || set_user(user, user);
}

void sandbox_enter(bool keep_root)
{
    if (geteuid() == 0)
        ck_assert(set_user(TEST_USER, keep_root ? ROOT_USER : TEST_USER));
    ck_assert_int_eq(chdir(sandbox_get_path("project")), 0);
    g_setenv("PWD", sandbox_get_path("project"), true);
}

void sandbox_drop_root(void)
{
    ck_assert(set_user(TEST_USER, TEST_USER));
}

static pid_t get_parent_pid(pid_t pid)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/stat", pid);
    g_autofree char *fields = nullptr;
    if (!g_file_get_contents(path, &fields, nullptr, nullptr) || !strrchr(fields, ')'))
        return 0;
    return (pid_t)g_ascii_strtoll(strrchr(fields, ')') + strlen(") S "), nullptr, 10);
}

static void kill_descendants(void)
{
    g_autoptr(GDir) processes = g_dir_open("/proc", 0, nullptr);
    for (const char *name; (name = g_dir_read_name(processes));) {
        const pid_t pid = (pid_t)g_ascii_strtoll(name, nullptr, 10);
        pid_t ancestor = pid;
        while (ancestor > 0 && ancestor != getpid())
            ancestor = get_parent_pid(ancestor);
        if (ancestor == getpid() && pid != getpid())
            kill(pid, SIGKILL);
    }
}

void sandbox_stop(void)
{
    for (pid_t exited_pid; (exited_pid = waitpid(-1, nullptr, WNOHANG)) >= 0;)
        if (exited_pid == 0)
            kill_descendants();
    run_shell("grep -o \" $SANDBOX/[^ ]*\" /proc/self/mounts | sort -r | while read -r point; do\n"
              "    printf -v point %b \"$point\"\n"
              "    fusermount3 -uz \"$point\" || umount -l \"$point\"\n"
              "done");
}

const char *sandbox_read_daemon_log(void)
{
    return read_file(sandbox_get_path("log/daemon"));
}

const char *sandbox_read_sanitizer_reports(void)
{
    return run_shell("find $SANDBOX/log/ -name 'sanitizer.*' -exec cat {} +").out;
}

void sandbox_remove(void)
{
    if (g_getenv("KEEP_SCRATCH"))
        fprintf(stderr, "kept %s\n", directory);
    else
        run_shell(
            "rm -rf --one-file-system $SANDBOX || { chmod -R u+rwX $SANDBOX; rm -rf $SANDBOX; }");
}
