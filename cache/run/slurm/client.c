#include "cache/run/slurm/private.h"

#include "cache/base/error.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static constexpr int CLIENT_TIMEOUT_MS = 120 * 1000;

static char *read_output(int fd, GError **error)
{
    g_autoptr(GMappedFile) file = g_mapped_file_new_from_fd(fd, false, error);
    if (!file)
        return nullptr;
    const size_t length = g_mapped_file_get_length(file);
    return g_strchomp(g_strndup(length ? g_mapped_file_get_contents(file) : "", length));
}

/* Returns the exit status, or -1 with `error` set. */
static int run_client(const Spawner *spawner, GPtrArray *arguments, const int standard_fds[3],
                      GError **error)
{
    _Atomic pid_t id = 0;
    /* SQUEUE_* and SCANCEL_* could hide the jobs. */
    g_autofree char **environment = g_new0(char *, g_strv_length(environ) + 1);
    for (char **variable = environ, **next = environment; *variable; variable++)
        if (!g_str_has_prefix(*variable, "SQUEUE_") && !g_str_has_prefix(*variable, "SCANCEL_"))
            *next++ = *variable;
    ProcessGroup group = {spawner, .environment = environment, .id = &id};
    const char *program = arguments->pdata[0];
    g_autofree char *path = g_find_program_in_path(program);
    int status = -1;
    if (!path) {
        fail_with_code(error, ENOENT,
                       "%s is not on PATH: the Slurm executor needs Slurm's commands", program);
        return status;
    }
    if (process_group_open(&group, error) &&
        process_group_spawn(&group, &(ProgramSpec){path, arguments, .is_piped = false},
                            standard_fds, error)) {
        const ChildProcess *child = &g_array_index(group.children, ChildProcess, 0);
        struct pollfd exit_poll = {.fd = child->fd, .events = POLLIN};
        if (TEMP_FAILURE_RETRY(poll(&exit_poll, 1, CLIENT_TIMEOUT_MS)) == 1)
            status = child_process_get_status(child);
        else
            fail_with_code(error, ETIMEDOUT, "%s did not answer", program);
    }
    process_group_close(&group);
    return status;
}

static bool is_communication_error(const char *message)
{
    return g_regex_match_simple("Socket timed out|Unable to contact slurm controller|Zero Bytes "
                                "were transmitted|Communication \\w+ failure|Connection (refused|"
                                "reset|timed out)|in standby mode|temporarily unavailable",
                                message, G_REGEX_RAW | G_REGEX_CASELESS, 0);
}

/* Returns the standard output of `arguments`, or nullptr with `error` set. */
static char *capture_output(const Spawner *spawner, GPtrArray *arguments, GError **error)
{
    scoped_fd const int output = memfd_create("output", MFD_CLOEXEC);
    scoped_fd const int stderr_fd = memfd_create("errors", MFD_CLOEXEC);
    if (output < 0 || stderr_fd < 0) {
        fail_with_errno(error, "cannot run %s", (char *)arguments->pdata[0]);
        return nullptr;
    }
    const int status =
        run_client(spawner, arguments, (int[]){spawner->null_fd, output, stderr_fd}, error);
    if (status <= 0)
        return status == 0 ? read_output(output, error) : nullptr;
    g_autofree char *error_message = read_output(stderr_fd, error);
    if (error_message)
        fail_with_code(error, is_communication_error(error_message) ? ETIMEDOUT : EIO,
                       "%s failed: %s", (char *)arguments->pdata[0],
                       g_strdelimit(error_message, "\n", ' '));
    return nullptr;
}

static GPtrArray *append_arguments(GPtrArray *arguments, const char *const *words)
{
    for (; words && *words; words++)
        g_ptr_array_add(arguments, (char *)*words);
    return arguments;
}

#define WORDS(...) ((const char *const[]){__VA_ARGS__, nullptr})

/* Slurm's filename patterns cannot contain a literal backslash. */
static char *format_output_pattern(const char *directory)
{
    if (strchr(directory, '\\'))
        return g_strdup("/dev/null");
    GString *pattern = g_string_new(directory);
    g_string_replace(pattern, "%", "%%", 0);
    return g_string_free(g_string_append(pattern, "/logs/%A_%a"), false);
}

/* squeue and scancel would not find jobs on another cluster. */
static bool has_cluster_option(char *const *options)
{
    for (; options && *options; options++)
        if (g_regex_match_simple("^(-M|--clusters?(=|$))", *options, 0, 0))
            return true;
    return g_getenv("SBATCH_CLUSTERS") != nullptr;
}

char *slurm_submit_array(const Spawner *spawner, const char *name, const char *directory,
                         char *const *options, unsigned count, GError **error)
{
    if (has_cluster_option(options)) {
        fail_with_code(
            error, EINVAL,
            "--clusters and SBATCH_CLUSTERS are not supported: run derivefs on that cluster");
        return nullptr;
    }
    g_autofree char *range = g_strdup_printf("0-%u", count - 1);
    g_autofree char *output = format_output_pattern(directory);
    g_autofree char *script = g_build_filename(directory, "worker.sh", nullptr);
    g_autoptr(GPtrArray) arguments =
        append_arguments(g_ptr_array_new(), WORDS("sbatch", "--export=ALL"));
    append_arguments(arguments, (const char *const *)options);
    /* These come last to override `options`. A requeued job would run its command twice. */
    append_arguments(arguments,
                     WORDS("--parsable", "--no-requeue", "--job-name", name, "--array", range,
                           "--chdir=/", "--output", output, "--error", output, script, directory));
    g_autofree char *response = capture_output(spawner, arguments, error);
    if (!response)
        return nullptr;
    /* Site messages may precede the job id, and a cluster name may follow it. */
    const char *line = strrchr(response, '\n') ? strrchr(response, '\n') + 1 : response;
    const size_t digit_count = strspn(line, G_CSET_DIGITS);
    if (digit_count == 0)
        fail_with_code(error, EIO, "sbatch gave no job number: %s", line);
    return digit_count ? g_strndup(line, digit_count) : nullptr;
}

bool slurm_list_jobs(const Spawner *spawner, const char *name, SlurmJobVisitor *visit, void *data,
                     GError **error)
{
    g_autoptr(GPtrArray) arguments = append_arguments(
        g_ptr_array_new(), WORDS("squeue", "--all", "--array", "--noheader", "--states=all", "--me",
                                 "--name", name, "--format=%F_%K|%T|%N|%P|%a|%r"));
    g_autofree char *response = capture_output(spawner, arguments, error);
    if (!response)
        return false;
    g_auto(GStrv) lines = g_strsplit(response, "\n", -1);
    for (char **line = lines; *line; line++) {
        g_auto(GStrv) fields = g_strsplit(*line, "|", 6);
        if (g_strv_length(fields) == 6)
            visit(&(SlurmJob){fields[0], fields[1], fields[2], fields[3], fields[4], fields[5]},
                  data);
    }
    return true;
}

bool slurm_cancel_jobs(const Spawner *spawner, const char *name, const GPtrArray *ids,
                       GError **error)
{
    g_autoptr(GPtrArray) arguments =
        append_arguments(g_ptr_array_new(), WORDS("scancel", "--quiet"));
    g_autofree char *user = g_strdup_printf("--user=%u", getuid());
    if (ids)
        g_ptr_array_extend(arguments, (GPtrArray *)ids, nullptr, nullptr);
    else
        append_arguments(arguments, WORDS(user, "--name", name));
    g_autofree char *response = capture_output(spawner, arguments, error);
    return response != nullptr;
}

bool slurm_job_has_ended(const SlurmJob *job)
{
    return g_strv_contains(WORDS("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED",
                                 "NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"),
                           job->state);
}
