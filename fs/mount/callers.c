#include "fs/mount/private.h"

#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static constexpr size_t PROC_PATH_SIZE = 48;
/* Much shorter than the time until a thread ID is reused. */
static constexpr Time LISTER_CACHE_TTL = SECOND / 50;

static const char *const FILE_MANAGERS[] = {
    "nautilus", "dolphin",    "thunar",   "Thunar",    "nemo",      "caja",
    "pcmanfm",  "pcmanfm-qt", "krusader", "kioworker", "kioslave5", "mc",
    "ranger",   "nnn",        "lf",       "vifm",      "yazi",      nullptr};

static const char *const INDEXERS[] = {
    "tracker-miner-fs", "tracker-extract", "localsearch-3", "localsearch-extractor", "baloo_file",
    "baloo_file_extractor", "recollindex", "updatedb", "updatedb.plocate",
    /* Thumbnailers. */
    "tumblerd", "gdk-pixbuf-thumbnailer", "glycin-thumbnailer", "evince-thumbnailer",
    "totem-video-thumbnailer", "ffmpegthumbnailer", nullptr};

static const char *const SHELLS[] = {"sh",  "bash", "dash", "ash", "zsh",  "fish",
                                     "ksh", "mksh", "tcsh", "csh", nullptr};

static const char *const SHELL_OPTIONS_WITH_VALUE[] = {"-o",       "+o",          "-O",   "+O",
                                                       "--rcfile", "--init-file", nullptr};

/* Stop signals take effect after the reply: interrupting would fail the system call after `fg`. */
static const int NON_INTERRUPTING_SIGNALS[] = {SIGCHLD, SIGURG,  SIGWINCH, SIGPROF, SIGVTALRM,
                                               SIGCONT, SIGSTOP, SIGTSTP,  SIGTTIN, SIGTTOU};

/* Returns nullptr if `file` is unreadable. `size` may be nullptr. */
static char *read_proc_file(pid_t tid, const char *file, size_t *size)
{
    char path[PROC_PATH_SIZE];
    char *text = nullptr;
    snprintf(path, sizeof path, "/proc/%d/%s", tid, file);
    return g_file_get_contents(path, &text, size, nullptr) ? text : nullptr;
}

static uint64_t parse_status_field(const char *status, const char *label, unsigned base)
{
    const char *line = strstr(status, label);
    return line ? g_ascii_strtoull(line + strlen(label), nullptr, base) : 0;
}

static bool contains_name(const char *name, const char *const *names)
{
    for (; names && *names; names++)
        if (strncmp(name, *names, PROGRAM_NAME_SIZE - 1) == 0)
            return true;
    return false;
}

/* Reads the name of the thread group leader, because threads can be renamed. */
static char *read_process_name(pid_t tid)
{
    g_autofree char *status = read_proc_file(tid, "status", nullptr);
    char *name =
        status ? read_proc_file((pid_t)parse_status_field(status, "\nTgid:", 10), "comm", nullptr)
               : nullptr;
    return name ? g_strchomp(name) : nullptr;
}

/* Only for shells, busybox and listing tools: reading cmdline takes the caller's mmap lock, which
 * in another program may be held by a thread that is blocked on a mapping of this mount. */
static GPtrArray *read_arguments(pid_t tid)
{
    size_t size = 0;
    g_autofree char *line = read_proc_file(tid, "cmdline", &size);
    GPtrArray *arguments = g_ptr_array_new_null_terminated(1, g_free, true);
    for (size_t offset = 0; line && offset < size; offset += strlen(line + offset) + 1)
        g_ptr_array_add(arguments, g_strdup(line + offset));
    return arguments;
}

static bool has_terminal_stdin(pid_t tid)
{
    char path[PROC_PATH_SIZE];
    snprintf(path, sizeof path, "/proc/%d/fd/0", tid);
    g_autofree char *input = g_file_read_link(path, nullptr);
    return input && (g_str_has_prefix(input, "/dev/pts/") || g_str_has_prefix(input, "/dev/tty") ||
                     g_str_equal(input, "/dev/console"));
}

/* An operand is a script, or the command after -c. */
static bool is_interactive(pid_t tid, const GPtrArray *arguments)
{
    for (guint i = 1; i < arguments->len; i++) {
        const char *argument = arguments->pdata[i];
        if (contains_name(argument, SHELL_OPTIONS_WITH_VALUE))
            i++;
        else if (argument[0] != '-' && argument[0] != '+')
            return false;
    }
    return has_terminal_stdin(tid);
}

static CallerInfo inspect_caller(CallerClassifier *classifier, pid_t tid)
{
    CallerInfo caller_info = {CALLER_READER, .name = "unknown"};
    g_autofree char *name = read_process_name(tid);
    if (!name)
        return caller_info;
    g_strlcpy(caller_info.name, name, sizeof caller_info.name);

    const bool is_busybox = g_str_equal(name, "busybox");
    g_autoptr(GPtrArray) arguments =
        is_busybox || contains_name(name, SHELLS) || is_listing_tool(name) ? read_arguments(tid)
                                                                           : nullptr;
    if (is_busybox && arguments->len > 1) {
        g_ptr_array_remove_index(arguments, 0);
        g_strlcpy(caller_info.name, arguments->pdata[0], sizeof caller_info.name);
    }

    if (contains_name(caller_info.name, INDEXERS)) {
        caller_info.kind = CALLER_INDEXER;
        caller_info.lists_only_built = true;
    } else if (contains_name(caller_info.name, FILE_MANAGERS) ||
               (arguments && arguments->len > 0 && is_listing_tool(caller_info.name) &&
                listing_tool_accepts_placeholders(caller_info.name,
                                                  (char **)arguments->pdata + 1))) {
        /* Only these are cached: a shell can exec a reader at any time. */
        caller_info.kind = CALLER_LISTER;
        caller_info.lists_only_built =
            !arguments || !is_flat_listing(caller_info.name, (char **)arguments->pdata + 1);
        classifier->cached_lister.tid = tid;
        classifier->cached_lister.expiry_time = g_get_monotonic_time() + LISTER_CACHE_TTL;
        classifier->cached_lister.caller_info = caller_info;
    } else if (contains_name(caller_info.name, (const char *const *)classifier->extra_listers) ||
               (arguments && contains_name(caller_info.name, SHELLS) &&
                is_interactive(tid, arguments))) {
        caller_info.kind = CALLER_LISTER;
        caller_info.lists_only_built = true;
    }
    return caller_info;
}

CallerInfo classify_caller(CallerClassifier *classifier, pid_t tid)
{
    const bool is_cached = tid == classifier->cached_lister.tid &&
                           g_get_monotonic_time() < classifier->cached_lister.expiry_time;
    CallerInfo caller_info =
        is_cached ? classifier->cached_lister.caller_info : inspect_caller(classifier, tid);
    caller_info.lists_only_built &= classifier->policy != STAT_EXACT;
    if (classifier->policy == STAT_EXACT)
        caller_info.kind = CALLER_READER;
    else if (classifier->policy == STAT_LAZY && caller_info.kind == CALLER_READER)
        caller_info.kind = CALLER_LISTER;
    return caller_info;
}

bool caller_has_pending_signal(pid_t tid)
{
    g_autofree char *status = read_proc_file(tid, "status", nullptr);
    if (!status)
        return true;
    uint64_t pending =
        parse_status_field(status, "\nSigPnd:", 16) | parse_status_field(status, "\nShdPnd:", 16);
    pending &= ~parse_status_field(status, "\nSigBlk:", 16);
    for (size_t i = 0; i < G_N_ELEMENTS(NON_INTERRUPTING_SIGNALS); i++)
        pending &= ~(UINT64_C(1) << (NON_INTERRUPTING_SIGNALS[i] - 1));
    return pending != 0;
}
