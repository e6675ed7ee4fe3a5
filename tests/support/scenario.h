/* Defines and registers tests. Link `support_dep`, which provides main:
 *
 *     SCENARIO(read_builds_object)
 *     {
 *         write_rules("out/a;in/a;record_run copy && cat DEPEND > OBJECT;");
 *         write_file("in/a", "rain");
 *         mount_project();
 *         expect_output("cat mnt/out/a", "rain");
 *         expect_runs("copy");
 *     }
 *
 * A scenario runs in its own process, in an empty scratch directory, as an ordinary user (`nobody`
 * when started by root), with derivefs on PATH. On any exit its processes are killed, its mounts
 * are unmounted and its files are removed. A sanitizer report from any process fails it.
 *
 * CK_RUN_CASE=name runs one test. KEEP_SCRATCH=1 keeps its directory for inspection. */
#pragma once

#include "tests/support/project.h"
#include "tests/support/shell.h"

#include <check.h>
#include <glib.h>

typedef enum {
    TEST_PLAIN,    /* runs in its own process, without a sandbox */
    TEST_SCENARIO, /* as described above */
    TEST_AS_ROOT   /* may also call run_shell_as; only its shell commands can read the mount */
} TestKind;

typedef void TestBody(int row);

void test_register(const TTest *test, int row_count);
void test_run(TestKind kind, const char *name, TestBody *body, int row);
int test_run_all(void);

#define DEFINE_TEST(name, kind, row_count)                                                         \
    static TestBody name##_body;                                                                   \
    START_TEST(name)                                                                               \
    {                                                                                              \
        test_run(kind, #name, name##_body, _i);                                                    \
    }                                                                                              \
    __attribute__((constructor)) static void name##_register(void)                                 \
    {                                                                                              \
        test_register(name, row_count);                                                            \
    }                                                                                              \
    static void name##_body([[maybe_unused]] int row)

/* The _EACH forms run once for each `row` of an array. */
#define TEST(name) DEFINE_TEST(name, TEST_PLAIN, 1)
#define TEST_EACH(name, table) DEFINE_TEST(name, TEST_PLAIN, G_N_ELEMENTS(table))
#define SCENARIO(name) DEFINE_TEST(name, TEST_SCENARIO, 1)
#define SCENARIO_EACH(name, table) DEFINE_TEST(name, TEST_SCENARIO, G_N_ELEMENTS(table))
#define ROOT_SCENARIO(name) DEFINE_TEST(name, TEST_AS_ROOT, 1)

/* Ends the test as skipped. If CI=true, skip_test_unless_ci fails it instead. */
[[noreturn]] void skip_test(const char *reason);
[[noreturn]] void skip_test_unless_ci(const char *reason);

/* A scenario fails when one step exceeds the timeout, 60 seconds by default. Each shell command
 * begins a step; a long loop in C must call begin_step. */
void set_step_timeout(int seconds);
void begin_step(const char *description);
