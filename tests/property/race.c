/* Readers and listers race with a writer of the source. Each open must yield the complete content
 * of one version that was current at some time during that open. */
#include "tests/property/random.h"
#include "tests/support/scenario.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static constexpr int READER_COUNT = 12;
static constexpr int LISTER_COUNT = 2;
static constexpr int OPEN_COUNT = 20000;
static constexpr int LONG_OPEN_COUNT = 1000000;
static constexpr int MAX_OPENS_PER_VERSION = 200;
static constexpr int PAGE_BYTES = 4096;
static constexpr int MAX_FILE_SIZE = 300000;
static constexpr int BUFFER_SIZE = MAX_FILE_SIZE + 1;
static constexpr int VERSION_COUNT = 4096; /* reused cyclically */

static const char *const OBJECTS[] = {"mnt/out/near", "mnt/out/far"};

typedef struct {
    const char *bytes;
    size_t size;
} SourceVersion;

typedef struct {
    char random_bytes[2 * MAX_FILE_SIZE];
    SourceVersion versions[VERSION_COUNT];
    atomic_uint last_started, last_written; /* version numbers */
    atomic_uint open_count, empty_count, eagain_count;
    atomic_bool is_stopped;
    _Atomic(char *) error_message;
} RaceState;

/* Reads the whole of `fd` into `bytes`. Returns the size, or -1 on error. */
typedef ssize_t ReadMethod(int fd, char bytes[BUFFER_SIZE]);

static ssize_t read_with_read(int fd, char bytes[BUFFER_SIZE])
{
    ssize_t size = 0;
    ssize_t count = 0;
    while ((count = read(fd, bytes + size, BUFFER_SIZE - size)) > 0)
        size += count;
    return count < 0 ? -1 : size;
}

static ssize_t read_with_sendfile(int fd, char bytes[BUFFER_SIZE])
{
    const int copy_fd = memfd_create("copy", MFD_CLOEXEC);
    ssize_t count = 0;
    while ((count = sendfile(copy_fd, fd, nullptr, BUFFER_SIZE)) > 0)
        continue;
    const ssize_t size = count < 0 ? -1 : pread(copy_fd, bytes, BUFFER_SIZE, 0);
    close(copy_fd);
    return size;
}

static ssize_t read_with_mmap(int fd, char bytes[BUFFER_SIZE])
{
    struct stat status;
    if (fstat(fd, &status) != 0 || status.st_size > BUFFER_SIZE)
        return -1;
    if (status.st_size == 0)
        return 0;
    void *map = mmap(nullptr, status.st_size, PROT_READ, MAP_SHARED, fd, 0);
    if (map == MAP_FAILED)
        return -1;
    memcpy(bytes, map, status.st_size);
    munmap(map, status.st_size);
    return status.st_size;
}

static ssize_t read_with_seek_end(int fd, char bytes[BUFFER_SIZE])
{
    const off_t size = lseek(fd, 0, SEEK_END);
    return size >= 0 && size <= BUFFER_SIZE && pread(fd, bytes, size, 0) == size ? size : -1;
}

static const struct {
    const char *name;
    ReadMethod *read;
} METHODS[] = {{"read", read_with_read},
               {"sendfile", read_with_sendfile},
               {"mmap", read_with_mmap},
               {"SEEK_END", read_with_seek_end}};

typedef struct {
    RaceState *race;
    const char *path;
    size_t method;
    pthread_t thread;
} RaceReader;

static const SourceVersion *get_version(const RaceState *race, unsigned number)
{
    return &race->versions[number % VERSION_COUNT];
}

static size_t choose_size(void)
{
    const size_t sizes[] = {0, 1, 2 + random_below(200),
                            (1 + random_below(9)) * PAGE_BYTES - 1 + random_below(3),
                            random_below(MAX_FILE_SIZE)};
    return sizes[random_below(G_N_ELEMENTS(sizes))];
}

static RaceState *race_new(void)
{
    RaceState *race = g_new0(RaceState, 1);
    for (size_t i = 0; i < sizeof race->random_bytes; i++)
        race->random_bytes[i] = (char)(1 + random_below(255)); /* nonzero, to differ from a hole */
    for (size_t i = 0; i < VERSION_COUNT; i++) {
        race->versions[i].bytes = race->random_bytes + random_below(MAX_FILE_SIZE);
        race->versions[i].size = choose_size();
    }
    return race;
}

static void report_error(const RaceReader *reader, unsigned first, unsigned last,
                         const char *detail)
{
    char *expected = nullptr;
    char *error_message = g_strdup_printf("%s of %s during versions %u (%zu bytes) to %u: %s",
                                          METHODS[reader->method].name, reader->path, first,
                                          get_version(reader->race, first)->size, last, detail);
    if (!atomic_compare_exchange_strong(&reader->race->error_message, &expected, error_message))
        g_free(error_message);
    reader->race->is_stopped = true;
}

static bool matches_version_in_range(const RaceState *race, unsigned first, unsigned last,
                                     const SourceVersion *actual)
{
    for (unsigned number = first; number <= last; number++) {
        const SourceVersion *version = get_version(race, number);
        if (version->size == actual->size &&
            memcmp(version->bytes, actual->bytes, actual->size) == 0)
            return true;
    }
    return false;
}

static void read_once(const RaceReader *reader, char bytes[BUFFER_SIZE])
{
    RaceState *race = reader->race;
    const unsigned first = race->last_written;
    const int fd = open(reader->path, O_RDONLY | O_CLOEXEC);
    const unsigned last = race->last_started;
    if (fd < 0 && errno == EAGAIN && last > first) {
        race->eagain_count++;
        return;
    }
    const ssize_t size = fd < 0 ? -1 : METHODS[reader->method].read(fd, bytes);
    if (size < 0) {
        report_error(reader, first, last, g_strerror(errno));
    } else if (!matches_version_in_range(race, first, last, &(SourceVersion){bytes, size})) {
        g_autofree char *detail = g_strdup_printf("%zd bytes that match no version", size);
        report_error(reader, first, last, detail);
    }
    if (fd >= 0)
        close(fd);
    race->empty_count += size == 0;
    race->open_count++;
}

static void *read_until_stopped(void *data)
{
    const RaceReader *reader = data;
    g_autofree char *bytes = g_malloc(BUFFER_SIZE);
    while (!reader->race->is_stopped)
        read_once(reader, bytes);
    return nullptr;
}

/* The daemon identifies a lister by process name. The child exits only if a listing is incomplete.
 */
static pid_t start_lister(void)
{
    const pid_t lister = fork();
    ck_assert_int_ge(lister, 0);
    if (lister > 0)
        return lister;
    prctl(PR_SET_NAME, "ls");
    for (DIR *directory = opendir("mnt/out"); directory; g_usleep(200)) {
        const int directory_fd = dirfd(directory);
        struct stat status;
        size_t count = 0;
        rewinddir(directory);
        for (const struct dirent *entry; (entry = readdir(directory));)
            count += directory_fd >= 0 && fstatat(directory_fd, entry->d_name, &status, 0) == 0 &&
                     S_ISREG(status.st_mode);
        if (count != G_N_ELEMENTS(OBJECTS))
            break;
    }
    _exit(1);
}

static void stop_lister(pid_t lister)
{
    int wait_status = 0;
    kill(lister, SIGKILL);
    waitpid(lister, &wait_status, 0);
    ck_assert_msg(WIFSIGNALED(wait_status), "a lister did not see every object");
}

static void write_in_halves(const char *path, const SourceVersion *version)
{
    const size_t half = version->size / 2;
    const int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    ck_assert_int_eq(write(fd, version->bytes, half), half);
    if (random_one_in(4))
        g_usleep(random_below(1000));
    ck_assert_int_eq(write(fd, version->bytes + half, version->size - half), version->size - half);
    close(fd);
}

static void write_next_version(RaceState *race)
{
    const unsigned number = ++race->last_started;
    const bool in_place = random_one_in(2);
    write_in_halves(in_place ? "in/source" : "upload", get_version(race, number));
    ck_assert(in_place || rename("upload", "in/source") == 0);
    race->last_written = number;
}

/* Returns either during the build, or after the readers have opened the version several times. */
static void pause_writing(const RaceState *race)
{
    if (random_one_in(4)) {
        g_usleep(random_below(4000));
        return;
    }
    const unsigned target_count = race->open_count + 1 + random_below(MAX_OPENS_PER_VERSION);
    while (race->open_count < target_count && !race->is_stopped)
        g_usleep(200);
}

static void run_race(void)
{
    begin_trial(0);
    g_autofree RaceState *race = race_new();
    write_rules("out/near;in/source;cat DEPEND > OBJECT;\n"
                "out/far;out/near;cat DEPEND > OBJECT;\n");
    run_checked("mkdir in");
    write_next_version(race);
    mount_project();

    pid_t listers[LISTER_COUNT];
    RaceReader readers[READER_COUNT];
    for (size_t i = 0; i < LISTER_COUNT; i++)
        listers[i] = start_lister();
    for (size_t i = 0; i < READER_COUNT; i++) {
        const size_t method_count = G_N_ELEMENTS(METHODS);
        readers[i] = (RaceReader){.race = race,
                                  .path = OBJECTS[i / method_count % G_N_ELEMENTS(OBJECTS)],
                                  .method = i % method_count};
        ck_assert_int_eq(
            pthread_create(&readers[i].thread, nullptr, read_until_stopped, &readers[i]), 0);
    }

    while (race->open_count < (is_long_mode() ? LONG_OPEN_COUNT : OPEN_COUNT) &&
           !race->is_stopped) {
        begin_step("waiting for the readers to progress");
        write_next_version(race);
        pause_writing(race);
    }
    race->is_stopped = true;
    for (size_t i = 0; i < READER_COUNT; i++)
        pthread_join(readers[i].thread, nullptr);
    for (size_t i = 0; i < LISTER_COUNT; i++)
        stop_lister(listers[i]);

    printf("%u opens (%u of empty files) and %u EAGAIN errors over %u versions\n", race->open_count,
           race->empty_count, race->eagain_count, race->last_written);
    ck_assert_msg(!race->error_message, "%s", race->error_message);
    ck_assert_uint_gt(race->empty_count, 0);
}

SCENARIO(reads_are_never_stale_truncated_or_mixed)
{
    run_race();
}

SCENARIO(reads_are_consistent_without_inotify)
{
    enter_user_namespace();
    run_checked("echo 0 > /proc/sys/user/max_inotify_watches");
    run_race();
}
