/* Changes that raise no inotify event for a parent's own path. */
#include "tests/mount/mount_fixture.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

/* The mapping outlives the descriptor. */
static char *map_source(const char *path)
{
    const int fd = open(path, O_RDWR | O_CLOEXEC);
    char *content = mmap(nullptr, 3, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    ck_assert_ptr_ne(content, MAP_FAILED);
    close(fd);
    return content;
}

static const bool IS_MAPPED_BEFORE_MOUNT[] = {false, true};

SCENARIO_EACH(write_through_live_mapping_is_detected, IS_MAPPED_BEFORE_MOUNT)
{
    write_sample(COPY_RULE);
    run_checked("ln in/a link");
    wait_until("[ -z \"$(find in/a -newerct '0.1 seconds ago')\" ]");
    run_checked("derivefs build");
    char *content = IS_MAPPED_BEFORE_MOUNT[row] ? map_source("link") : nullptr;
    mount_project();
    expect_output("cat mnt/out/a in/a mnt/out/a", "oneoneone");
    content = content ? content : map_source("link");
    expect_output("cat mnt/out/a", "one");

    content[0] = 'O';
    const ShellProcess reader = start_process("cat mnt/out/a");
    expect_reader_blocked(reader, 0);
    expect_message("derivefs why out/a", "still being written");
    content[1] = 'N';
    munmap(content, 3);
    expect_process_output(reader, "ONe");
    expect_runs("copy-a copy-a");
}

/* Each row is {setup, object, parent}; the last two name the same file. */
static const char *const SPELLINGS[][3] = {
    {"ln -s real link", "real/middle", "link/middle"},
    {"ln -s real link", "link/middle", "real/middle"},
    {"ln -s real link; ln -s $PWD/link other", "link/2024/middle", "other/2024/middle"},
    {"ln -s real link", "real/{name}.middle", "link/*.middle"},
    {"ln -s . link", "{name}.middle", "link/*.middle"},
    {"ln -s real/middle link", "real/middle", "link"},
    {"mkdir $SANDBOX/far; ln -s $SANDBOX/far link; ln -s link other", "link/middle",
     "other/middle"},
};

SCENARIO_EACH(parent_spelled_through_symlink_is_the_same_object, SPELLINGS)
{
    const char *const *spelling = SPELLINGS[row];
    write_sample(format_string("%s;in/%s;cat DEPEND > OBJECT;\ntop;%s;cat DEPEND > OBJECT;\n",
                               spelling[1], strchr(spelling[1], '{') ? "{name}" : "a",
                               spelling[2]));
    run_checked(format_string("mkdir real; %s; derivefs export", spelling[0]));
    mount_project();
    expect_output("cat mnt/top; printf two > in/a; cat mnt/top", "onetwo");
}

SCENARIO(symlink_may_be_created_and_redirected_while_mounted)
{
    mount_sample("v1/middle;in/a;echo 1 > OBJECT;\nv2/middle;in/a;echo 2 > OBJECT;\n"
                 "top;link/middle;cat DEPEND > OBJECT;\n");
    expect_absent("mnt/top");
    expect_output("ln -s v1 link; cat mnt/top", "1");
    expect_output("ln -sfn v2 link; cat mnt/top", "2");
}

/* Mounts site/project, and prepares next/project, whose source differs. */
static void mount_nested_project(const char *options)
{
    require_fuse();
    write_file("site/project/dependencies.dat", COPY_RULE);
    write_file("site/project/in/a", "one");
    run_checked("mkdir mnt; cp -r site next; printf two > next/project/in/a");
    mount_with_command(
        format_string("exec derivefs mount -f %s site/project/dependencies.dat mnt", options));
    expect_output("cat mnt/out/a", "one");
}

static const char *const PROJECT_REPLACEMENTS[] = {
    "mv site/project old; mv next/project site",
    "mv site old; mv next site",
    "rm -r site; mv next site",
    "mv site old; while cat mnt/out/a > /dev/null; do sleep 0.1; done; mv next site",
};

SCENARIO_EACH(replaced_project_directory_is_followed, PROJECT_REPLACEMENTS)
{
    mount_nested_project("--store store");
    expect_output(format_string("%s; cat mnt/out/a", PROJECT_REPLACEMENTS[row]), "two");
    expect_output("printf six > site/project/in/a; cat mnt/out/a", "six");
}

SCENARIO(reads_fail_while_the_store_is_moved_away)
{
    mount_nested_project("");
    expect_exit("mv site old; mv next site; cat mnt/out/a", 1, EIO_MESSAGE);
    expect_message("cat $SANDBOX/log/daemon", "has been moved or replaced");
    expect_output("mv site next; mv old site; cat mnt/out/a", "one");
}

/* The compressed name invalidates the source while its watch for opens stays in place. */
SCENARIO(daemon_does_not_react_to_its_own_opens_forever)
{
    write_file("in", "rain");
    mount_rules("out;in;cp DEPEND OBJECT;");
    expect_output("sleep 0.1; cat mnt/out; ln -s other in.gz; rm in.gz; cat mnt/out", "rainrain");
    const char *list_watches =
        format_string("sleep 0.2; grep -h inotify /proc/%d/fdinfo/*", get_daemon_pid());
    const char *watches = run_checked(list_watches);
    ck_assert_str_eq(run_checked(list_watches), watches);
}
