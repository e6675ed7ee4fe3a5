/* Replays the fuzzers' seeds and regression inputs in every build. */
#include "tests/fuzz/harness.h"
#include "tests/support/scenario.h"

static const char *const FILES[] = {"dependencies.dat", "problem_files.dat", "Drakefile"};

TEST_EACH(only_seeds_named_good_are_accepted, FILES)
{
    const char *directory = format_string("%s/%s", SEEDS, FILES[row]);
    g_autoptr(GDir) seeds = g_dir_open(directory, 0, nullptr);
    ck_assert_ptr_nonnull(seeds);
    for (const char *name; (name = g_dir_read_name(seeds));) {
        g_autofree char *bytes = nullptr;
        gsize size;
        ck_assert(
            g_file_get_contents(format_string("%s/%s", directory, name), &bytes, &size, nullptr));
        ck_assert_msg(fuzz_rule_file(FILES[row], bytes, size) == g_str_has_prefix(name, "good-"),
                      "%s/%s", directory, name);
    }
}
