/* Sources that change during every run of the command that reads them. */
#include "tests/mount/mount_fixture.h"

#include <fcntl.h>
#include <unistd.h>

/* Returns once the process of start_changing has made one change. */
#define CHANGE "echo > request; cat response"

static void start_changing(const char *change)
{
    run_checked("mkfifo request response");
    start_process(
        format_string("for ((i = 1; ; i++)); do cat request; %s; : > response; done", change));
}

static const char ADD_FILE[] = "printf + > part; mv part in/new$i";
static const char APPEND[] = "printf + >> in/a";

static const char *const BUSY_SOURCES[][2] = {
    {"in/*", ADD_FILE}, {"out/*", ADD_FILE},
    {"in/a", APPEND},   {"in/a", "{ cat in/a; printf +; } > part; mv part in/a"},
    {"out/a", APPEND},
};

SCENARIO_EACH(reader_gets_sources_as_of_the_second_run, BUSY_SOURCES)
{
    mount_sample(
        format_string(COPY_RULE "all;%s;" CHANGE "; cat DEPEND > OBJECT;\n", BUSY_SOURCES[row][0]));
    start_changing(BUSY_SOURCES[row][1]);
    expect_output("cat mnt/all", "one+");
    expect_output("cat mnt/all", "one+++");
    wait_until("derivefs ls all | grep ^stale");
}

static const char *const CHANGES[] = {ADD_FILE, APPEND};

SCENARIO_EACH(all_ancestors_reflect_the_same_moment, CHANGES)
{
    mount_sample("left;in/*;" CHANGE "; cat DEPEND > OBJECT;\n"
                 "right;in/*,left;" CHANGE "; cat DEPEND > OBJECT;\n"
                 "top;right,in/*;" CHANGE "; cat DEPEND > OBJECT;\n");
    start_changing(CHANGES[row]);
    expect_output("cat mnt/top", "one+one+one+");
}

static const char *const LATER_READS[] = {"cat mnt/all", "cat mnt/other"};

SCENARIO_EACH(later_reader_sees_changes_from_before_its_open, LATER_READS)
{
    mount_sample("all;in/*;cat DEPEND > OBJECT; wait_barrier $(wc -c < OBJECT);\n"
                 "other;all;cat DEPEND > OBJECT;\n");
    const ShellProcess reader = start_until_barrier("cat mnt/all", "3");
    write_file("in/b", "2");
    release_barrier("3");
    wait_for_barrier("4");
    write_file("in/c", "3");
    const ShellProcess later_reader = start_process(LATER_READS[row]);
    expect_reader_blocked(later_reader, 1);
    release_barrier("4");
    expect_process_output(reader, "one2");
    release_barrier("5");
    expect_process_output(later_reader, "one23");
}

SCENARIO(build_sees_changes_that_are_deferred_for_a_reader)
{
    mount_sample("all;in/*;cat DEPEND > OBJECT; wait_barrier $(wc -c < OBJECT);\n"
                 "other;in/*;cat DEPEND > OBJECT;\n");
    const ShellProcess reader = start_until_barrier("cat mnt/all", "3");
    write_file("in/b", "2");
    release_barrier("3");
    wait_for_barrier("4");
    write_file("in/c", "3");
    expect_output("derivefs export --into www other; cat www/other", "one23");
    release_barrier("4");
    release_barrier("5");
    expect_process_output(reader, "one23");
}

SCENARIO(changing_source_that_is_read_by_name_returns_eagain)
{
    mount_command("record_run try; cat in/[a] > OBJECT; " CHANGE);
    start_changing(APPEND);
    expect_exit("cat mnt/out/a", 1, EAGAIN_MESSAGE);
    expect_runs("try try try");
}

static const char *const SELF_EDITS[] = {"printf + >> DEPEND", "sed -i s/$/+/ DEPEND"};

SCENARIO_EACH(command_that_edits_its_source_edits_it_once, SELF_EDITS)
{
    mount_command(format_string("%s; cat DEPEND > OBJECT", SELF_EDITS[row]));
    expect_exit("cat mnt/out/a", 1, EIO_MESSAGE);
    expect_exit("cat mnt/out/a", 1, EIO_MESSAGE);
    expect_message("derivefs why out/a", "modifies its own source in/a");
    expect_output("cat in/a", "one+");
}

SCENARIO(later_readers_do_not_extend_the_wait_for_an_open_file)
{
    mount_sample(COPY_RULE UPPER_RULE);
    const int log_fd = open("in/a", O_WRONLY | O_APPEND | O_CLOEXEC);
    ck_assert_int_eq(write(log_fd, "+", 1), 1);
    start_process("cat mnt/out/a");
    start_process("for i in {1..9}; do sleep 1; cat mnt/up/a & done; wait");
    expect_exit("sleep 0.5; timeout 14 cat mnt/up/a", 1, EAGAIN_MESSAGE);
    ck_assert_int_eq(write(log_fd, "+", 1), 1);
    expect_message("derivefs why out/a", "`growing`");
    close(log_fd);
}
