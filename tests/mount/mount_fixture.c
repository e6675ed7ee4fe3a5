#include "tests/mount/mount_fixture.h"

void write_sample(const char *rules)
{
    write_rules(rules);
    write_file("in/a", "one");
}

void build_sample(const char *rules)
{
    write_sample(rules);
    run_checked("derivefs build");
    take_recorded_runs();
}

void mount_sample(const char *rules)
{
    write_sample(rules);
    mount_project();
}

void remount_project(void)
{
    unmount_project();
    mount_project();
}

void mount_command(const char *command)
{
    mount_sample(format_string("out/a;in/a;%s;\n", command));
}

void mount_and_read_copy(void)
{
    mount_sample(COPY_RULE);
    expect_output("cat mnt/out/a", "one");
    expect_runs("copy-a");
}

void expect_state(const char *path, const char *state)
{
    expect_output(format_string("derivefs ls '%s' || true", path),
                  format_string("%s\t%s", state, path));
}

void expect_absent(const char *path)
{
    expect_exit(format_string("cat '%s'", path), 1, ENOENT_MESSAGE);
}

void expect_process_output(ShellProcess process, const char *output)
{
    const ShellResult result = wait_for_process(process);
    ck_assert_msg(result.status == 0 && g_str_equal(result.out, output),
                  "\n$ %s\nexpected output: %s\nstatus: %d\nstdout: %s\nstderr: %s",
                  process.command, output, result.status, result.out, result.err);
}
