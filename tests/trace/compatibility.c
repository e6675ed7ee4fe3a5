/* Commands that tracing could disturb, and commands without a trace. */
#include "tests/support/scenario.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

ROOT_SCENARIO(a_setuid_program_keeps_its_privileges_and_runs_once)
{
    const ShellResult copy = run_shell_as(
        ROOT_USER, "cp /usr/bin/{id,grep} $SANDBOX/bin; cd $SANDBOX/bin; mv id setuid-id;"
                   " mv grep setuid-grep; chown 1 setuid-*; chmod 4755 setuid-*");
    ck_assert_int_eq(copy.status, 0);
    if (!g_str_equal(run_checked("setuid-id -u"), "1"))
        skip_test("setuid has no effect here");
    write_file("in/a", "a\nb\n");
    write_rules("out/a;in/a;record_run a; cat DEPEND > copy; rm DEPEND; setuid-id -u > OBJECT;"
                " setuid-grep b < copy >> OBJECT; setuid-grep c copy || echo status $? >> OBJECT;");
    expect_output("derivefs build >&2; cat out/a", "1\nb\nstatus 1");
    expect_runs("a");
    expect_message("derivefs status", "setuid-id, which is privileged");
}

static const struct {
    const char *setup, *command, *output;
} PTRACE_USERS[] = {
    {":", "strace -e trace=exit_group true 2>&1 | grep -c exit_group", "1"},
    {":", "gdb -nx -batch -ex run /bin/true 2>&1 | grep -c 'exited normally'", "1"},
    {"echo 'int main(void) {}' | cc -fsanitize=address -x c - -o program", "./program; echo $?",
     "0"},
    {"echo 'int main(void) {}' | cc -fsanitize=address -static-libasan -x c - -o program",
     "./program; echo $?", "0"},
    {":", "timeout --foreground 0.3 strace -I 1 -o /dev/null sleep 50 || echo $?", "124"},
    {":", "strace -o /dev/null sh -c 'kill -USR1 $$' || echo $?", "138"},
};

SCENARIO_EACH(a_program_that_uses_ptrace_works_on_the_first_run, PTRACE_USERS)
{
    run_checked(PTRACE_USERS[row].setup);
    mount_rules(format_string("out/a;;record_run a; (%s) > OBJECT;", PTRACE_USERS[row].command));
    expect_output("cat mnt/out/a", PTRACE_USERS[row].output);
    expect_runs("a");
}

SCENARIO(an_unrecognized_user_of_ptrace_runs_again_without_the_tracer)
{
    write_file("attach.py", "import ctypes, os\n"
                            "if os.fork() == 0:\n"
                            "    os._exit(ctypes.CDLL(None).ptrace(0, 0, 0, 0) != 0)\n"
                            "assert os.wait()[1] == 0\n");
    mount_rules("out/a;;python3 attach.py && echo attached > OBJECT;");
    expect_output("cat mnt/out/a", "attached");
    expect_message("derivefs status", "it fails under the tracer");
}

SCENARIO(a_process_that_outlives_the_job_goes_on_working)
{
    write_rules(
        "out/a;;setsid sh -c 'touch started; wait_barrier late; echo alive > tmp; mv tmp late' &"
        " wait_barrier started; echo a > tmp; cat tmp > OBJECT;\n"
        "out/b;out/a;echo b > tmp; cat DEPEND tmp > OBJECT;");
    const ShellProcess build = start_until_barrier("derivefs build 2>&1 | cat", "late");
    release_barrier("started");
    ck_assert_int_eq(wait_for_process(build).status, 0);
    release_barrier("late");
    wait_until("grep alive late");
}

SCENARIO(a_command_keeps_its_process_group_descriptors_and_job_control)
{
    mount_rules(
        "out/a;;sleep 50 & kill -STOP $!; until grep -qi '^State:.t' /proc/$!/status; do :; done;"
        " kill -CONT $!; kill $!; wait $! || echo $? > OBJECT;"
        " test $(cut -d ' ' -f 5 /proc/$$/stat) = $$; ls /proc/self/fd >> OBJECT;");
    expect_output("paste -s mnt/out/a", "143\t0\t1\t2\t3");
    wait_until(format_string("! grep -q . /proc/%d/task/*/children", get_daemon_pid()));
}

static void expect_named_files_as_inputs(const char *options, const char *message)
{
    write_days("in/%F", "2024-01-01", "2024-01-09", "");
    write_file("my config", "1");
    mount_rules(format_string("%sout/YEAR-MONTH-MDAY;in/YEAR-MONTH-MDAY;record_run MDAY;"
                              " cat DEPEND 'my config' > tmp; cat tmp > OBJECT;",
                              options));
    expect_output("cat mnt/out/2024-01-0{1,2,3,4} | paste -sd ''", "1111");
    wait_for_empty_queue();
    expect_runs("01 02 03 04");
    expect_output("printf 2 > 'my config'; tail -n 1 mnt/out/2024-01-01", "2");
    expect_message("derivefs check", message);
    expect_message("derivefs status", message);
}

SCENARIO(without_the_option_trace_named_files_are_inputs_and_read_ahead_is_off)
{
    expect_named_files_as_inputs("Option;trace;no;\n", "its option trace is no");
}

SCENARIO(a_host_that_forbids_tracing_runs_commands_all_the_same)
{
    /* LeakSanitizer needs ptrace itself, so this denies another call that the tracer requires. */
    struct sock_filter instructions[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    const struct sock_fprog program = {G_N_ELEMENTS(instructions), instructions};
    enter_user_namespace();
    ck_assert_int_eq(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), 0);
    expect_named_files_as_inputs("", "the host does not allow tracing");
}
