/* The store on faulty, shared, full and read-only filesystems. */
#include "tests/support/scenario.h"

#include <fcntl.h>
#include <unistd.h>

#define COPY_RULE "out/{name};in/{name};record_run copy && cat DEPEND > OBJECT;\n"
#define ON_OTHER_HOST "unshare --map-root-user --uts sh -c 'hostname other-host; exec \"$@\"' - "

/* Opened before the sandbox switches to a user who may be unable to read the build directory. */
static int fault_filesystem_fd;

[[gnu::constructor]] static void open_fault_filesystem(void)
{
    fault_filesystem_fd = open(FAULT_FILESYSTEM, O_RDONLY);
}

/* Each mount point shows backing/ as one host would see it. */
static void mount_fault_filesystem(const char *mount_point)
{
    require_fuse();
    run_checked(format_string("mkdir -p backing faults %s\n"
                              "/proc/%d/fd/%d $PWD/backing $PWD/faults %s",
                              mount_point, getpid(), fault_filesystem_fd, mount_point));
}

static void create_project(void)
{
    write_rules(COPY_RULE);
    write_file("in/a", "one");
}

static void create_only_copy(void)
{
    create_project();
    mount_fault_filesystem("disk");
    run_checked("derivefs build --store disk/store; rm in/a");
}

static void expect_only_copy(void)
{
    expect_output("derivefs ls --store disk/store; ls disk/store | grep -c salvage || true",
                  "kept\tout/a\n0");
}

static const struct {
    const char *name;
    int read_count;
    bool is_transparent;
} READ_FAULTS[] = {
    {"read-error", 1, true}, {"read-error", 1000, false}, {"read-garbage", 1, false}};

SCENARIO_EACH(a_failed_read_does_not_discard_the_index, READ_FAULTS)
{
    create_only_copy();
    const char *fault_path = format_string("faults/%s", READ_FAULTS[row].name);
    for (int skip_count = 0; skip_count < 8; skip_count++) {
        const char *fault = format_string("%d %d", skip_count, READ_FAULTS[row].read_count);
        write_file(fault_path, fault);
        const ShellResult listing = run_shell("derivefs ls --store disk/store");
        if (READ_FAULTS[row].is_transparent ||
            (READ_FAULTS[row].read_count > 1 && listing.status == 0))
            ck_assert_str_eq(listing.out, "kept\tout/a");
        write_file(fault_path, fault);
        run_shell("derivefs verify --store disk/store");
        run_checked(format_string("rm -f %s", fault_path));
        expect_only_copy();
    }
}

static constexpr int MAX_SKIPPED_READS = 4;

static void create_purged_month(void)
{
    write_rules("month/YEAR-MONTH;^raw/YEAR-MONTH-MDAY;"
                "record_run month && cat DEPEND | wc -l > OBJECT;\n");
    write_days("raw/%F", "2023-02-01", "2023-02-28", "1");
    mount_fault_filesystem("disk");
    run_checked("derivefs build --store disk/store; rm raw/2023-02-[01]*");
    take_recorded_runs();
}

SCENARIO(a_mount_returns_eio_while_index_reads_fail)
{
    create_purged_month();
    int failure_count = 0;
    for (int skip_count = 0; skip_count <= MAX_SKIPPED_READS; skip_count++) {
        mount_with_options("--store disk/store");
        write_file("faults/read-error", format_string("%d 1000000", skip_count));
        const ShellResult result = run_shell("cat mnt/month/2023-02");
        if (result.status == 0)
            ck_assert_str_eq(result.out, "28");
        else
            ck_assert_msg(strstr(result.err, "Input/output error"), "%s", result.err);
        if (skip_count == 0) {
            expect_exit("ls mnt/month", 2, "Input/output error");
            expect_exit("derivefs ls --store disk/store", 1, "the index");
        }
        failure_count += result.status != 0;
        wait_until("rm -f faults/read-error; cat mnt/month/2023-02");
        expect_output("cat mnt/month/2023-02", "28");
        unmount_project();
    }
    ck_assert_int_gt(failure_count, 0);
    expect_runs("");
}

static const char *const UPDATE_COMMANDS[] = {"build", "export", "gc --max-size 1"};

SCENARIO_EACH(failed_index_reads_change_no_kept_result, UPDATE_COMMANDS)
{
    create_purged_month();
    for (int skip_count = 0; skip_count <= 2 * MAX_SKIPPED_READS; skip_count++) {
        write_file("faults/read-error", format_string("%d 1000000", skip_count));
        run_shell(format_string("derivefs %s --store disk/store", UPDATE_COMMANDS[row]));
        expect_output("rm faults/read-error; derivefs export --store disk/store\n"
                      "cat month/2023-02; rm -r month",
                      "28");
    }
    expect_runs("");
}

SCENARIO(export_keeps_the_old_file_if_close_fails)
{
    create_project();
    mount_fault_filesystem("disk");
    run_checked("derivefs export --into disk/exports; printf two > in/a");
    write_file("faults/quota", "/exports/");
    expect_exit("derivefs export --into disk/exports", 1, "quota");
    expect_output("cat disk/exports/out/a; ls -A disk/exports/out", "onea");
}

SCENARIO(an_output_is_not_stored_if_its_writer_ignores_a_failed_close)
{
    write_rules("out;in;read -r line < DEPEND && echo $line > OBJECT;");
    write_file("in", "one\n");
    mount_fault_filesystem("disk");
    write_file("faults/quota", "/work/out/");
    expect_exit("derivefs build --store disk/store", 1, "quota");
    expect_output("rm faults/quota; derivefs export --store disk/store; cat out", "one");
}

SCENARIO(a_job_does_not_run_on_an_input_whose_close_failed)
{
    create_project();
    write_rules("out;in/a;record_run copy && cat DEPEND > OBJECT;");
    run_checked("gzip in/a");
    mount_fault_filesystem("disk");
    write_file("faults/quota", "/work/in/");
    expect_exit("derivefs build --store disk/store", 1, "quota");
    expect_runs("");
}

SCENARIO(a_project_needs_neither_noreplace_nor_links_across_directories)
{
    mount_fault_filesystem("disk");
    write_file("disk/dependencies.dat",
               "Option;claim;hide;\n" COPY_RULE "all;out/a,out/b;cat DEPEND > OBJECT;\n");
    write_file("disk/in/a", "one");
    write_file("disk/in/b", "one");
    run_checked("cd disk; touch -d yesterday in/*; derivefs export; derivefs verify");
    expect_output("cat disk/all; ls -A disk/in", "oneonea\nb");
}

SCENARIO(a_second_host_is_refused_until_the_owner_stops)
{
    create_project();
    mount_fault_filesystem("disk");
    mount_fault_filesystem("other");
    mount_with_options("--store disk/store");
    expect_output("cat mnt/out/a", "one");
    expect_exit(ON_OTHER_HOST "derivefs ls --store other/store", 1,
                format_string("in use on the host %s", g_get_host_name()));
    unmount_project();
    expect_output(ON_OTHER_HOST "derivefs ls --store other/store", "fresh\tout/a");
}

SCENARIO(a_crashed_owner_blocks_only_other_hosts_and_only_until_the_timeout)
{
    create_project();
    mount_fault_filesystem("disk");
    mount_fault_filesystem("other");
    run_checked("derivefs build --store disk/store");
    mount_with_options("--store disk/store");
    crash_daemon();
    mount_with_options("--store disk/store");
    crash_daemon();
    expect_exit(ON_OTHER_HOST "derivefs ls --store other/store", 1, "in use on the host");
    run_checked("cp -a backing/store backing/copy");
    expect_output(ON_OTHER_HOST "derivefs ls --store other/copy", "fresh\tout/a");
    run_checked("touch -h -d '6 minutes ago' backing/store/owner");
    expect_output(ON_OTHER_HOST "derivefs ls --store other/store", "fresh\tout/a");
}

ROOT_SCENARIO(root_leaves_a_store_usable_by_its_user)
{
    create_project();
    run_checked("derivefs build; printf two > in/a");
    ck_assert_int_eq(run_shell_as(ROOT_USER, "derivefs build").status, 0);
    expect_output("find .derivefs ! -user $(id -u); derivefs export; cat out/a", "two");
    expect_runs("copy copy");
    require_fuse();
    run_checked("mkdir view");
    const ShellResult result =
        run_shell_as(ROOT_USER, "derivefs mount dependencies.dat view; derivefs unmount $PWD/view");
    ck_assert_msg(result.status == 0, "%s", result.err);
    expect_output("find .derivefs ! -user $(id -u); ls -A view", "");
}

SCENARIO(an_unmount_on_a_full_disk_loses_no_record)
{
    enter_user_namespace();
    create_project();
    run_checked("mkdir .derivefs; mount -t tmpfs -o size=16m,mode=700 small .derivefs");
    mount_rules("Option;keep;yes;\n" COPY_RULE);
    /* The result is stored, but not yet committed, when the disk fills. */
    run_checked(format_string("cat mnt/out/a; kill -STOP %1$d\n"
                              "cat /dev/zero > .derivefs/filler || true; rm in/a; kill -CONT %1$d",
                              get_daemon_pid()));
    unmount_project();
    expect_output("rm .derivefs/filler; derivefs export; cat out/a", "one");
}

SCENARIO(an_unmount_is_refused_while_the_index_cannot_commit)
{
    create_project();
    mount_fault_filesystem("disk");
    run_checked("derivefs ls --store disk/store");
    mount_with_options("--store disk/store");
    write_file("faults/write-error", "/index.db");
    expect_output("cat mnt/out/a; rm in/a", "one");
    expect_exit("derivefs unmount mnt", 1, "would lose");
    run_checked("rm faults/write-error");
    unmount_project();
    expect_only_copy();
}

SCENARIO(a_store_deleted_under_a_mount_does_not_block_the_next)
{
    create_project();
    mount_with_options("--store store");
    run_checked("rm -r store");
    expect_exit("cat mnt/out/a", 1, "Input/output error");
    expect_output("derivefs export --store store; cat out/a", "one");
    unmount_project();
    mount_with_options("--store store");
    expect_output("cat mnt/out/a", "one");
}

SCENARIO(a_read_only_store_is_listed_exported_and_mounted)
{
    enter_user_namespace();
    create_project();
    write_file("in/b", "two");
    /* The crash leaves the records in the WAL. */
    mount_project();
    run_checked("cat mnt/out/a; derivefs gc");
    wait_until("grep -q out/a .derivefs/names.txt");
    crash_daemon();
    run_checked("rm in/a; mkdir backup tmp; mount --bind -o ro .derivefs backup");
    g_setenv("TMPDIR", sandbox_get_path("project/tmp"), true);
    expect_output("derivefs ls --store backup out/a", "kept\tout/a");
    expect_output("derivefs export --store backup out/a; cat out/a", "one");
    expect_exit("derivefs build --store backup out/b", 1, "is read-only");
    expect_exit("derivefs forget --force --store backup out/a", 1, "is read-only");
    mount_with_options("--store backup");
    expect_output("cat mnt/out/a; derivefs ls --store backup out/a", "onekept\tout/a");
    expect_runs("copy");
    unmount_project();
    wait_until("[ -z \"$(ls -A tmp)\" ]");
}

SCENARIO(a_read_only_store_of_format_1_is_listed_and_exported)
{
    run_checked("tar -xzf $SANDBOX/upgrade/format-1.tar.gz; chmod -R a-w .derivefs");
    const char *describe_store = "find .derivefs -printf '%p %s %C@\\n' | sort";
    const char *original_state = run_checked(describe_store);
    expect_output("derivefs ls moved", "kept\tmoved/m");
    expect_output("derivefs export --into restored moved printed; cat restored/*/*",
                  "movedprinted");
    expect_output(describe_store, original_state);
}

SCENARIO(git_ignores_the_store)
{
    create_project();
    expect_output("git init -q; derivefs build; git status --porcelain",
                  "?? dependencies.dat\n?? in/");
}
