/* A file that exceeds a size limit is rejected within bounded memory and CPU time. */
#include "tests/rules/rule_fixture.h"

#include <sys/resource.h>
#include <unistd.h>

static void set_resource_limits(void)
{
    ck_assert_int_eq(setrlimit(RLIMIT_CPU, &(struct rlimit){30, 30}), 0);
    /* The limit is relative, because a sanitizer has already reserved terabytes of address space.
     */
    const guint64 page_count = g_ascii_strtoull(
        run_checked(format_string("cut -d' ' -f1 /proc/%d/statm", getpid())), nullptr, 10);
    const rlim_t max_bytes = page_count * (rlim_t)getpagesize() + (768U << 20);
    ck_assert_int_eq(setrlimit(RLIMIT_AS, &(struct rlimit){max_bytes, max_bytes}), 0);
}

/* The file name, the shell command that generates the file, and the expected error. */
static const char *const OVERSIZED_FILES[][3] = {
    {"r.dat", "head -c 17M /dev/zero | tr '\\0' '\\n'", "limit of 16 MiB"},
    {"r.dat", "echo 'Define;a;0123456789'; for i in {1..60}; do echo 'Define;a;$a$$a$'; done",
     "past the limit"},
    {"r.dat",
     "for n in a b c d; do echo \"Define;$n;$(seq -s, 999)\"; done; echo '%a%/%b%/%c%/%d%;;x'",
     "limit of 20000 rules"},
    {"r.dat",
     "for n in a b c d; do echo \"Define;$n;$(seq -s, 999)\"; done; echo 'o;%a%/%b%/%c%/%d%;x'",
     "limit of 128 MiB"},
    {"r.dat", "echo 'Define;a;%a%'; echo '%a%;;x'", "holds itself"},
    {"r.dat", "for n in {1..17}; do echo \"Define;a$n;%a$((n + 1))%\"; done; echo '%a1%;;x'",
     "limit of 16"},
    {"r.dat", "echo \"Define;a;$(seq -s, 3000)\"; echo '{x}_%a%;{x};x'", "overlapping patterns"},
    {"r.dat", "seq 100000", "too many errors"},
    {"r.dat", "echo \"{x:$(seq -s'|' 2000)};;x\"", "limit of 4096 bytes"},
    {"r.dat", "echo \"$(seq -s/ 2000);;x\"", "limit of 4096 bytes"},
    {"r.dat", "echo 'a;{a}{b}{c}{d}{e}{f}{g}{h}{i};x'", "limit of 8 captures"},
    {"r.dat", "echo 'aYEAR;bYEAR[* MINUS999999999YEAR *];x'", "limit of 1000 years"},
    {"r.dat", "echo 'aYEAR;bYEAR[* MINUS200000DAY..0 *];x'", "limit of 100000 shifts"},
    {"r.dat", "echo 'a;YEAR{DOY}{HOUR}{MINUTE}[* YEAR=1900-2100 *];x'", "limit of 10000000 dates"},
    {"r.d", "echo '%include r.d'; echo '%include r.d'", "does a file include itself?"},
    {"r.d", "echo '%include /dev/zero'", "limit of 16 MiB"},
    {"r.d", "echo 'X=$(yes)'", "limit of 16 MiB"},
    {"r.d", "echo A=0123456789; for i in {1..60}; do echo 'A=$[A]$[A]'; done", "limit of 128 MiB"},
};

SCENARIO_EACH(error_names_the_exceeded_limit, OVERSIZED_FILES)
{
    run_checked(format_string("{ %s; } > %s", OVERSIZED_FILES[row][1], OVERSIZED_FILES[row][0]));
    set_resource_limits();
    const char *errors = get_load_errors(OVERSIZED_FILES[row][0]);
    assert_contains(errors, OVERSIZED_FILES[row][2]);
}

SCENARIO(maximum_length_rule_chain_loads)
{
    run_checked(
        "seq 20000 | awk '{ print \"s\" $1 \"/YEAR;s\" $1 + 1 \"/YEAR;cp DEPEND OBJECT\" }' > "
        "r.dat");
    set_resource_limits();
    ck_assert_uint_eq(load_request((RuleRequest){.file = "r.dat"})->rules[0]->level, 20001);
}
