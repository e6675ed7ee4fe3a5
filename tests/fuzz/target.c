#include "tests/fuzz/harness.h"

#include <stdint.h>

/* NOLINTNEXTLINE(misc-use-internal-linkage): libFuzzer calls it. */
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    fuzz_rule_file(FUZZED_FILE, (const char *)bytes, size);
    return 0;
}
