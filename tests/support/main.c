#include "tests/support/scenario.h"

int main(void)
{
    return test_run_all();
}
