/* Concurrent readers, signalled readers, and readers that keep files open. */
#include "tests/mount/mount_fixture.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

static int open_object(const char *path)
{
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    ck_assert_msg(fd >= 0, "cannot open %s: %s", path, g_strerror(errno));
    return fd;
}

static void expect_content(int fd, const char *expected)
{
    char content[64] = "";
    ck_assert_int_eq(pread(fd, content, sizeof content - 1, 0), strlen(expected));
    ck_assert_str_eq(content, expected);
}

SCENARIO(concurrent_readers_share_one_run_and_block_no_others)
{
    mount_sample(COPY_RULE SLOW_RULE);
    expect_output("cat mnt/out/a", "one");
    const ShellProcess readers =
        start_until_barrier("mkdir got; for n in {1..200}; do cat mnt/slow/a > got/$n & done;"
                            "wait",
                            "slow");
    wait_until(
        format_string("[ $(grep -ls '(cat) [SD] %d ' /proc/*/stat | wc -l) = 200 ]", readers.pid));
    expect_reader_blocked(readers, 1);

    expect_output("cat mnt/out/a", "one");
    expect_output("ls -l mnt/slow | grep -c ' a$'", "1");
    expect_state("slow/a", "running");
    expect_message("derivefs jobs", "cat");
    release_barrier("slow");
    expect_process_output(readers, "");
    expect_output("grep -lx one got/* | wc -l", "200");
    expect_runs("copy-a slow-a");
}

static const struct {
    const char *program;
    int signal;
} INTERRUPTIONS[] = {{"cat", SIGINT}, {"cat", SIGTERM}, {"cat", SIGKILL}, {"stat", SIGINT}};

/* The daemon checks an interrupted reader's signals every 100 ms, with no observable effect if
 * none is fatal. There is thus no condition to wait for, and this sleeps through three checks. */
static void expect_blocked_after_signal(ShellProcess reader, int signal)
{
    kill(reader.pid, signal);
    g_usleep(300 * G_TIME_SPAN_MILLISECOND);
    ck_assert_msg(is_process_running(reader), "signal %d ended: %s", signal, reader.command);
}

static void expect_killed_by(ShellProcess reader, int signal)
{
    kill(reader.pid, signal);
    set_step_timeout(5);
    ck_assert_int_eq(wait_for_process(reader).status, 128 + signal);
    set_step_timeout(60);
}

SCENARIO_EACH(signal_interrupts_reader_and_build_continues, INTERRUPTIONS)
{
    mount_sample(SLOW_RULE);
    const ShellProcess reader = start_until_barrier(
        format_string("exec env --default-signal %s mnt/slow/a", INTERRUPTIONS[row].program),
        "slow");
    expect_killed_by(reader, INTERRUPTIONS[row].signal);
    release_barrier("slow");
    expect_output("cat mnt/slow/a", "one");
    expect_runs("slow-a");
}

/* The kernel sends FUSE_INTERRUPT only for the first signal during a request. */
SCENARIO(reader_can_be_killed_after_non_fatal_signal)
{
    mount_sample(SLOW_RULE);
    const ShellProcess reader =
        start_until_barrier("exec python3 -c 'import signal;"
                            "signal.signal(signal.SIGWINCH, print); open(\"mnt/slow/a\")'",
                            "slow");
    expect_blocked_after_signal(reader, SIGWINCH);
    expect_killed_by(reader, SIGTERM);
}

static volatile sig_atomic_t signal_received;

static void record_signal(int)
{
    signal_received = true;
}

static const int NON_FATAL_SIGNALS[] = {SIGPROF, SIGCHLD, SIGURG, SIGWINCH};

SCENARIO_EACH(periodic_signal_does_not_interrupt_open, NON_FATAL_SIGNALS)
{
    mount_command("sleep 0.4; cat DEPEND > OBJECT");
    sigaction(NON_FATAL_SIGNALS[row], &(struct sigaction){.sa_handler = record_signal}, nullptr);
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = NON_FATAL_SIGNALS[row]};
    const struct timespec ten_ms = {.tv_nsec = 10 * 1000 * 1000};
    timer_t timer = nullptr;
    ck_assert_int_eq(timer_create(CLOCK_MONOTONIC, &event, &timer), 0);
    timer_settime(timer, 0, &(struct itimerspec){ten_ms, ten_ms}, nullptr);

    const int fd = open_object("mnt/out/a");
    timer_delete(timer);
    ck_assert(signal_received);
    expect_content(fd, "one");
    close(fd);
}

SCENARIO(two_versions_stay_open_and_mapped)
{
    const char *versions[] = {"one", "a longer second"};
    int fds[2];
    char *maps[2];
    mount_sample(COPY_RULE);
    for (int i = 0; i < 2; i++) {
        write_file("in/a", versions[i]);
        fds[i] = open_object("mnt/out/a");
        maps[i] = mmap(nullptr, strlen(versions[i]), PROT_READ, MAP_SHARED, fds[i], 0);
        ck_assert_ptr_ne(maps[i], MAP_FAILED);
    }
    expect_output("printf 3 > in/a; cat mnt/out/a; derivefs gc --max-size 1 > /dev/null", "3");

    for (int i = 0; i < 2; i++) {
        posix_fadvise(fds[i], 0, 0, POSIX_FADV_DONTNEED);
        ck_assert_mem_eq(maps[i], versions[i], strlen(versions[i]));
        expect_content(fds[i], versions[i]);
        ck_assert_int_eq(lseek(fds[i], 0, SEEK_END), strlen(versions[i]));
        munmap(maps[i], strlen(versions[i]));
        close(fds[i]);
    }
}

SCENARIO(shared_locks_exclude_only_exclusive_locks)
{
    mount_sample(COPY_RULE);
    const int fd = open_object("mnt/out/a");
    ck_assert_int_eq(flock(fd, LOCK_SH | LOCK_NB), 0);
    expect_output("flock --shared --nonblock mnt/out/a cat mnt/out/a", "one");
    expect_exit("flock --verbose --exclusive --nonblock mnt/out/a true", 1, "failed to get lock");
    close(fd);
}

SCENARIO(open_files_may_exceed_daemon_soft_limit)
{
    int fds[2000];
    const int file_count = G_N_ELEMENTS(fds);
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &limit), 0);
    write_rules("out/{n};in/{n};cat DEPEND > OBJECT;\n");
    for (int i = 0; i < file_count; i++)
        write_file(format_string("in/%d", i), format_string("%d", i));
    mount_with_command("ulimit -Sn 1024; exec derivefs mount -f dependencies.dat mnt");
    run_checked("derivefs build");

    for (int i = 0; i < file_count; i++)
        fds[i] = open_object(format_string("mnt/out/%d", i));
    for (int i = 0; i < file_count; i++)
        expect_content(fds[i], format_string("%d", i));
    expect_output("printf new > in/new; cat mnt/out/new", "new");
    for (int i = 0; i < file_count; i++)
        close(fds[i]);
}

SCENARIO(blob_outside_page_cache_is_read_completely)
{
    mount_sample(COPY_RULE);
    run_checked("head -c 3000001 /dev/urandom > in/a; derivefs build");
    run_checked("find .derivefs/blobs -type f -exec sync {} ';'"
                " -exec dd status=none iflag=nocache count=0 if={} ';'");
    run_checked("cmp in/a mnt/out/a");
}

SCENARIO(stopped_reader_resumes_after_sigcont)
{
    mount_sample(SLOW_RULE);
    const ShellProcess reader = start_until_barrier("exec cat mnt/slow/a", "slow");
    expect_blocked_after_signal(reader, SIGSTOP);
    kill(reader.pid, SIGCONT);
    release_barrier("slow");
    expect_process_output(reader, "one");
}
