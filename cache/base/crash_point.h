/* Points at which a test can kill the process. For any thread. */
#pragma once

/* With DERIVEFS_CRASH_AT=N, raises SIGKILL at the Nth point reached, counting from 1; with
 * DERIVEFS_CRASH_AT=name:N, at the Nth of that name. */
void check_crash_point(const char *name);
