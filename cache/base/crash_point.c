#include "cache/base/crash_point.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

void check_crash_point(const char *name)
{
    static atomic_long hit_count;
    const char *setting = getenv("DERIVEFS_CRASH_AT");
    if (!setting)
        return;
    const char *colon = strchr(setting, ':');
    if (colon && (strncmp(setting, name, colon - setting) != 0 || name[colon - setting]))
        return;
    if (++hit_count == strtol(colon ? colon + 1 : setting, nullptr, 10))
        (void)raise(SIGKILL);
}
