/* Standard tools read the exact bytes on the first attempt, and listing runs no command. */
#include "tests/mount/mount_fixture.h"

#define FOR_EACH_FILE "for f in a b c; do "

/* Each copies mnt/out to dest. */
static const char *const COPY_COMMANDS[] = {
    FOR_EACH_FILE "cat mnt/out/$f > dest/$f; done",
    FOR_EACH_FILE "cat < mnt/out/$f > dest/$f; done",
    "cp -a mnt/out/. dest",
    "tar -C mnt/out -c . | tar -C dest -x",
    "tar -C mnt/out -cS . | tar -C dest -x",
    "rsync -a mnt/out/ dest",
    FOR_EACH_FILE "tail -c 9000000 mnt/out/$f > dest/$f; done",
    FOR_EACH_FILE "n=$(wc -c < mnt/out/$f); head -c $n <(cat in/$f /dev/zero) > dest/$f; done",
    FOR_EACH_FILE "n=$(wc -c mnt/out/$f); head -c ${n% *} <(cat in/$f /dev/zero) > dest/$f; done",
    FOR_EACH_FILE "dd status=none iflag=nonblock bs=1M if=mnt/out/$f of=dest/$f; done",
    "copy-by tarfile mnt/out dest",
    "copy-by mmap mnt/out dest",
    "copy-by sendfile mnt/out dest",
};

static void expect_exact_copy(const char *command, int a_size, int b_size, int c_size)
{
    run_checked(format_string("head -c %d /dev/urandom > in/a; head -c %d /dev/urandom > in/b;"
                              "head -c %d /dev/urandom > in/c",
                              a_size, b_size, c_size));
    run_checked(
        format_string("mkdir dest; %s; diff -r in dest; chmod u+w dest; rm -rf dest", command));
}

SCENARIO_EACH(unbuilt_and_stale_files_are_copied_exactly, COPY_COMMANDS)
{
    const int large_size = 6000001;
    mount_sample(COPY_RULE);
    expect_exact_copy(COPY_COMMANDS[row], 0, 1, large_size);
    expect_exact_copy(COPY_COMMANDS[row], large_size, 0, 1);
    expect_exact_copy(format_string("ls -l mnt/out; %s", COPY_COMMANDS[row]), 1, large_size, 0);
}

SCENARIO(tail_reads_end_of_unbuilt_file)
{
    mount_command("seq 100000 > OBJECT");
    expect_output("tail -c 7 mnt/out/a", "100000");
}

SCENARIO(listing_runs_nothing)
{
    mount_and_read_copy();
    write_file("in/a", "stale now");
    write_file("in/b", "never built");
    run_checked("ls -lR mnt; find mnt -ls; du -a mnt; vdir mnt/out; busybox ls -l mnt/out");
    expect_output("find mnt -type f | xargs", "mnt/out/a mnt/out/b");
    expect_runs("");
}

/* Each row is {command, output}, for objects a, b and c of 3, 0 and 9 bytes. */
static const char *const ATTRIBUTE_QUERIES[][2] = {
    {"find * -size +3c", "c"},
    {"find * -empty", "b"},
    {"find * -perm 644 | xargs", "a b c"},
    {"find * -executable", ""},
    {"find * -newermt 2000-01-01 -name b", "b"},
    {"find * -printf '%-1s'", "309"},
    {"du -sb c | cut -f 1", "9"},
    {"du --app -B 1 c | cut -f 1", "9"},
    {"ls -1S | xargs", "c a b"},
    {"ls --sort size | xargs", "c a b"},
    {"busybox ls -S | xargs", "c a b"},
    {"rsync -rn --min-size 4 --out-format %n . $SANDBOX/copy/ | grep -v /", "c"},
};

SCENARIO_EACH(lister_that_asks_about_attributes_gets_true_answers, ATTRIBUTE_QUERIES)
{
    write_file("in/b", "");
    write_file("in/c", "ninebytes");
    mount_sample(COPY_RULE);
    expect_output(format_string("cd mnt/out; %s", ATTRIBUTE_QUERIES[row][0]),
                  ATTRIBUTE_QUERIES[row][1]);
    ck_assert_str_ne(take_recorded_runs(), "");
}

SCENARIO(arguments_that_need_no_attributes_build_nothing)
{
    mount_sample(COPY_RULE);
    run_checked("rsync -avn mnt/out/ dest; rsync -a --dry-run mnt/out/ dest; ls -lh -I -S mnt/out;"
                "du -sh mnt; find mnt -name -size -o -printf '%p 100%%s' -exec echo -empty {} +");
    expect_output("find mnt -type f -perm -1000 -size -9", "mnt/out/a");
    expect_runs("");
    expect_output("rsync -a --exclude -n -f '- n' mnt/out/ dest; stat -c '%s %a' dest/a", "3 644");
}

SCENARIO(lister_sees_placeholder_until_object_is_built)
{
    mount_sample(COPY_RULE);
    expect_output("find mnt/out/a -perm -1000 -printf '%s %b'", "1 0");
    expect_output("stat -c '%s %h %a %F' mnt/out/a", "3 1 644 regular file");
    expect_output("find mnt/out/a ! -perm -1000 -printf %s", "3");
    run_checked("test $(stat -c %b mnt/out/a) -gt 0");
}

SCENARIO(options_configure_listers)
{
    write_sample(COPY_RULE);
    mount_with_options("--lister stat");
    expect_output("stat -c %s mnt/out/a", "1");
    unmount_project();

    mount_with_options("--stat=lazy");
    expect_output("stat -c %s mnt/out/a", "1");
    unmount_project();
    expect_runs("");

    mount_with_options("--stat=exact");
    expect_output("find mnt/out/a ! -perm -1000 -printf %s", "3");
}

SCENARIO(pending_script_can_be_executed)
{
    mount_command("printf '#!/bin/sh\\necho hello\\n' > OBJECT && chmod 750 OBJECT");
    expect_output("mnt/out/a", "hello");
    expect_output("stat -c %a mnt/out/a", "750");
}

SCENARIO(only_interactive_shell_is_a_lister)
{
    mount_sample(COPY_RULE);
    write_file("at-terminal", "import pty, sys; sys.exit(pty.spawn(sys.argv[1:]))");
    write_file("probe", "test -k mnt/out/a && echo pen''ding || echo bu''ilt; exit\n");
    expect_message("python3 at-terminal bash --norc -o vi < probe", "pending");
    expect_runs("");
    expect_message("python3 at-terminal bash probe", "built");
    write_file("in/a", "two");
    expect_output("bash < probe", "built");
}

SCENARIO(indexer_reads_only_built_objects)
{
    mount_sample(COPY_RULE);
    run_checked("cp /bin/cat baloo_file_extractor");
    expect_exit("./baloo_file_extractor mnt/out/a", 1, EAGAIN_MESSAGE);
    expect_runs("");
    expect_output("cat mnt/out/a; ./baloo_file_extractor mnt/out/a", "oneone");
}

SCENARIO(placeholder_mode_does_not_make_object_executable)
{
    mount_command("cat DEPEND > OBJECT");
    write_file("in/a", "#!/bin/sh\n");
    expect_exit("env mnt/out/a", 126, "Permission denied");
    write_file("in/a", "#!/bin/sh\n\n");
    expect_output("python3 -c 'import os; print(os.access(\"mnt/out/a\", os.X_OK))'", "False");
}

/* Reopening a descriptor involves no lookup, which is what normally corrects the size. */
SCENARIO(empty_result_can_be_reopened_from_o_path_descriptor)
{
    mount_command(": DEPEND > OBJECT");
    expect_output("python3 -c 'import os; path = os.open(\"mnt/out/a\", os.O_PATH);"
                  "fd = os.open(f\"/proc/self/fd/{path}\", os.O_RDONLY);"
                  "print(os.sendfile(os.pipe()[1], fd, 0, 9))'",
                  "0");
}

SCENARIO(command_can_execute_pending_script_from_mount)
{
    write_file("in/tool", "#!/bin/sh\necho hello\n");
    mount_sample("tool;in/tool;install DEPEND OBJECT;\n"
                 "out/a;in/a;mnt/tool DEPEND > OBJECT;\n");
    expect_output("cat mnt/out/a", "hello");
}
