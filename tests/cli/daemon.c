/* Tests background mounting and unmounting. */
#include "tests/support/scenario.h"

#include <signal.h>

#define MOUNT_COMMAND "derivefs mount dependencies.dat mnt"
#define COUNT_MOUNTS "grep -c \" $PWD/mnt \" /proc/self/mounts || true"

static void set_up_project(void)
{
    require_fuse();
    write_rules("out/a;in/a;cp DEPEND OBJECT;\n");
    write_file("in/a", "rain");
    run_checked("mkdir mnt");
}

SCENARIO(mount_returns_when_ready_and_closes_inherited_descriptors)
{
    set_up_project();
    expect_output(MOUNT_COMMAND " 2>&1 7>&1 | cat; cat mnt/out/a", "rain");
    run_checked("echo 'broken;$nowhere$;true' >> dependencies.dat; cat mnt/out/a");
    wait_until("grep nowhere .derivefs/daemon.log");
    run_checked("derivefs unmount mnt; test ! -e .derivefs/control");
    expect_output(COUNT_MOUNTS, "0");
    expect_exit("derivefs unmount mnt", 1, "not a derivefs mount");
}

SCENARIO(mount_succeeds_immediately_after_unmount)
{
    set_up_project();
    expect_output("for i in {1..10}; do " MOUNT_COMMAND "; derivefs unmount mnt; done 2>&1", "");
}

SCENARIO(daemon_error_and_status_propagate_to_caller)
{
    set_up_project();
    expect_exit(MOUNT_COMMAND " -o no_such_option", 1, "no_such_option");
    write_rules("out/a;$nowhere$;true;");
    expect_exit(MOUNT_COMMAND, 2, "dependencies.dat:1:");
    expect_output(COUNT_MOUNTS, "0");
}

SCENARIO(invalid_mount_point_is_rejected)
{
    set_up_project();
    expect_exit("derivefs mount dependencies.dat absent", 1, "No such file");
    expect_exit("derivefs mount dependencies.dat in/a", 1, "Not a directory");
    expect_exit("derivefs mount dependencies.dat in", 1, "is not empty");
    expect_exit("derivefs mount dependencies.dat .", 1, "dependencies.dat, which the mount");
    expect_exit(MOUNT_COMMAND " --store mnt/store", 1, "store, which the mount would hide");
    run_checked(MOUNT_COMMAND);
    expect_exit(MOUNT_COMMAND, 1, "already mounted");
    run_checked("derivefs unmount mnt");
}

static const int SIGNALS[] = {SIGINT, SIGTERM, SIGHUP};

SCENARIO_EACH(termination_signal_unmounts, SIGNALS)
{
    set_up_project();
    const ShellProcess daemon = start_process("exec " MOUNT_COMMAND " -f");
    wait_until("test -e mnt/out");
    kill(daemon.pid, SIGNALS[row]);
    ck_assert_int_eq(wait_for_process(daemon).status, 0);
    expect_output(COUNT_MOUNTS, "0");
}

SCENARIO(mount_and_unmount_detach_disconnected_mount)
{
    set_up_project();
    mount_project();
    crash_daemon();
    run_checked("derivefs unmount mnt/");
    expect_output(COUNT_MOUNTS, "0");
    mount_project();
    crash_daemon();
    expect_output(MOUNT_COMMAND "; cat mnt/out/a; derivefs unmount mnt", "rain");
    expect_output(COUNT_MOUNTS, "0");
}

SCENARIO(busy_mount_can_be_unmounted)
{
    set_up_project();
    expect_output(MOUNT_COMMAND "; cd mnt/out; exec 3< a; derivefs unmount ..", "");
    expect_output(COUNT_MOUNTS, "0");
}

SCENARIO(missing_fusermount_prints_hint)
{
    set_up_project();
    expect_exit("PATH=$SANDBOX/bin " MOUNT_COMMAND, 1, "install fuse3; or use `derivefs export`");
}

SCENARIO(missing_fuse_device_prints_hint_and_export_succeeds)
{
    set_up_project();
    enter_user_namespace();
    run_checked(
        "mkdir dev; touch dev/null; mount --bind /dev/null dev/null; mount --rbind dev /dev");
    expect_exit(MOUNT_COMMAND, 1, "cannot open /dev/fuse");
    expect_output("derivefs export > /dev/null; cat out/a; umount -l /dev; umount dev/null",
                  "rain");
}

SCENARIO(fstab_entry_passes_derivefs_options)
{
    set_up_project();
    const char *helper_command = "mount.fuse3 derivefs#$PWD/dependencies.dat $PWD/mnt "
                                 "-o rw,nofail,store=$PWD/cache,jobs=1,stat=lazy,noexec";
    run_checked(helper_command);
    run_checked(helper_command);
    expect_output(COUNT_MOUNTS, "1");
    expect_message("grep \" $PWD/mnt \" /proc/self/mounts", "/cache ");
    expect_message("grep \" $PWD/mnt \" /proc/self/mounts", " ro,nosuid,nodev,noexec");
    expect_output("stat -c %s mnt/out/a; derivefs unmount mnt", "1");
}

#define SETUID_ARGUMENTS "$PWD/dependencies.dat $PWD/mnt -o rw,setuid=nobody"

ROOT_SCENARIO(fstab_setuid_replaces_the_home_and_groups_of_root)
{
    require_fuse();
    write_rules("out;;echo $HOME $USER ${XDG_RUNTIME_DIR-unset} $(id -G) > OBJECT;");
    run_checked("mkdir -p mnt");
    const char *prefix = "setpriv --groups 0 env HOME=/root USER=root XDG_RUNTIME_DIR=$PWD/root";
    const ShellResult refusal = run_shell_as(
        0, format_string("%s mount.fuse3 " SETUID_ARGUMENTS " -t fuse.derivefs", prefix));
    ck_assert_int_eq(refusal.status, 1);
    ck_assert_msg(strstr(refusal.err, "would run with group 0"), "%s", refusal.err);
    const ShellResult result = run_shell_as(
        0, format_string("%s $SOURCE_ROOT/scripts/packaging/mount.fuse.derivefs " SETUID_ARGUMENTS,
                         prefix));
    ck_assert_msg(result.status == 0, "%s", result.err);
    expect_output("cat mnt/out; derivefs unmount mnt",
                  run_checked("echo ~nobody nobody unset $(id -G nobody)"));
}
