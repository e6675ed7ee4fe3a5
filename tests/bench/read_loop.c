/* Usage: read-loop ROUNDS LIMIT FILE...
 *
 * For scripts/bench. Opens, stats, reads and closes each file, ROUNDS times over, reading at most
 * LIMIT bytes of each. Prints the mean time per file in seconds. */
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static double get_monotonic_seconds(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void read_file(const char *path, off_t limit)
{
    static char buffer[128 * 1024];
    struct stat status;
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) != 0)
        err(EXIT_FAILURE, "%s", path);
    for (off_t remaining = MIN(limit, status.st_size); remaining > 0;) {
        const ssize_t read_size = read(fd, buffer, MIN((size_t)remaining, sizeof buffer));
        if (read_size <= 0)
            errx(EXIT_FAILURE, "%s: read failed or ended before st_size", path);
        remaining -= read_size;
    }
    close(fd);
}

int main(int argc, char **argv)
{
    if (argc < 4)
        errx(2, "usage: read-loop ROUNDS LIMIT FILE...");
    const long round_count = strtol(argv[1], nullptr, 10);
    const off_t limit = strtoll(argv[2], nullptr, 10);
    const double start_time = get_monotonic_seconds();
    for (long round = 0; round < round_count; round++)
        for (int i = 3; i < argc; i++)
            read_file(argv[i], limit);
    printf("%.9f\n", (get_monotonic_seconds() - start_time) / (double)(round_count * (argc - 3)));
    return EXIT_SUCCESS;
}
