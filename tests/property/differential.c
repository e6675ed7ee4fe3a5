/* Random projects whose commands use helper files, scratch files and their parents' names. After
 * each change, every object must equal what a serial run in a plain directory writes. */
#include "tests/property/random.h"
#include "tests/support/scenario.h"

static constexpr int DAY_COUNT = 5;
static constexpr int RULE_COUNT = 3;

/* Each filters the parent from standard input. */
static const char *const HELPER_STAGES[] = {
    "cat - config",
    "sed -f helpers/edit",
    "(. helpers/settings; sed \"s/^/$PREFIX/\")",
    "(cd helpers && ./tool)",
    "(cat; cat optional 2> /dev/null || echo none)",
    "cat - extra/*.csv",
    "(cat; ls extra)",
    "(cat; find extra -name '*.csv' -size +0 | sort)",
};

/* Each writes its standard input to the object. */
static const char *const SCRATCH_STAGES[] = {
    "cat > OBJECT",
    "cat > tmp; sleep 0.01; sort tmp > OBJECT",
    "cat > tmp.MDAY; tac tmp.MDAY > OBJECT; rm tmp.MDAY",
    "sort -o sorted; sleep 0.01; mv sorted OBJECT",
    "tee -a log > OBJECT",
    "(mkdir -p work; cat > work/part; sleep 0.01; nl work/part > tmp); cp tmp OBJECT",
};

static const char *const READING_STAGES[] = {"cat DEPEND", "cat < DEPEND", "md5sum DEPEND",
                                             "grep -H '' DEPEND", "wc -c DEPEND"};

/* Each runs in both directories, with $N set to a small number so that contents recur. */
static const char *const CHANGES[] = {
    "echo config $N > config",
    "echo s/0/$N/ > new; mv new helpers/edit",
    "echo PREFIX=$N > helpers/settings",
    "printf '#!/bin/sh\\ncat - data\\necho %s\\n' $N > helpers/tool",
    "echo data $N > helpers/data",
    "echo optional $N > optional",
    "rm -f optional",
    "echo extra $N > extra/$N.csv",
    ": > extra/$N.csv",
    "rm -f extra/$N.csv",
    "echo source $N > type0/2024-01-0$((N + 1))",
    "touch README.$N config",
};

#define RANDOM_ITEM(array) (array)[random_below(G_N_ELEMENTS(array))]

static void apply_change(const char *change, int number)
{
    log_step("N=%d; %s", number, change);
    run_checked(format_string("N=%d; %s; cd plain; %s", number, change, change));
}

static void append_serial_commands(GString *script, const char *command, int type, int parent_type)
{
    for (int day = 1; day <= DAY_COUNT; day++) {
        g_autoptr(GString) line = g_string_new(command);
        g_string_replace(line, "DEPEND", format_string("type%d/2024-01-%02d", parent_type, day), 0);
        g_string_replace(line, "OBJECT", format_string("type%d/2024-01-%02d", type, day), 0);
        g_string_replace(line, "MDAY", format_string("%02d", day), 0);
        g_string_append_printf(script, "mkdir -p type%d; %s\n", type, line->str);
    }
}

static void generate_project(void)
{
    g_autoptr(GString) rules = g_string_new(nullptr);
    g_autoptr(GString) script = g_string_new(nullptr);
    for (int type = 1; type <= RULE_COUNT; type++) {
        const int parent_type = random_below(type);
        const char *reading = RANDOM_ITEM(READING_STAGES), *first = RANDOM_ITEM(HELPER_STAGES);
        const char *second = RANDOM_ITEM(HELPER_STAGES), *writing = RANDOM_ITEM(SCRATCH_STAGES);
        const char *command = format_string("%s | %s | %s | %s", reading, first, second, writing);
        g_string_append_printf(rules, "type%d/YEAR-MONTH-MDAY;type%d/YEAR-MONTH-MDAY;%s;\n", type,
                               parent_type, command);
        append_serial_commands(script, command, type, parent_type);
    }
    log_step("%s", rules->str);
    write_rules(rules->str);
    write_file("plain/serial", script->str);
    write_days("type0/%F", "2024-01-01", format_string("2024-01-%02d", DAY_COUNT), "day %d\n");
    run_checked("cp -r type0 plain");
    apply_change("mkdir helpers extra; touch config extra/base.csv helpers/{edit,settings,data};"
                 " echo cat > helpers/tool; chmod +x helpers/tool",
                 0);
}

static void compare_with_serial_run(void)
{
    if (random_one_in(2)) {
        log_step("build");
        run_checked("derivefs build");
    }
    const char *const dump = "tail -n +1 type[1-9]/*";
    expect_output(format_string("cd mnt; %s", dump),
                  run_checked(format_string("cd plain; bash -e serial; %s", dump)));
    wait_for_empty_queue();
    expect_output("derivefs ls | cut -f 1 | sort -u", "fresh");
}

SCENARIO(objects_equal_a_serial_run_in_a_plain_directory)
{
    const unsigned trial_count = is_long_mode() ? 100 : 3;
    for (unsigned trial = 0; trial < trial_count; trial++) {
        begin_trial(trial);
        generate_project();
        mount_with_options("-j 4");
        compare_with_serial_run();
        for (int step = 0; step < 4; step++) {
            const bool is_unmounted = random_one_in(4);
            if (is_unmounted)
                unmount_project();
            for (int count = 1 + random_below(3); count > 0; count--) {
                const char *change = RANDOM_ITEM(CHANGES);
                apply_change(change, random_below(3));
            }
            if (is_unmounted)
                mount_with_options("-j 4");
            compare_with_serial_run();
        }
        unmount_project();
    }
}
