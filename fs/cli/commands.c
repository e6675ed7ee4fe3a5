#include "fs/cli/commands.h"

static constexpr OptionGroups PROJECT = OPTIONS_RULES | OPTIONS_PROJECT;
static constexpr OptionGroups SELECTION = PROJECT | OPTIONS_DATES;
static constexpr OptionGroups EXECUTION = OPTIONS_RUN | OPTIONS_SIZE;
static constexpr unsigned UNLIMITED = G_MAXUINT;

const Subcommand COMMANDS[] = {
    {"mount", "RULES DIR", 2, 2, OPTIONS_PROJECT | EXECUTION | OPTIONS_MOUNT, ROLE_MOUNT, nullptr,
     .summary = "show the objects in DIR, and build each when it is read"},
    {"unmount", "DIR", 1, 1, 0, ROLE_UNMOUNT, nullptr,
     .summary = "end a mount, and wait for its store to close"},
    {"build", "[PATH...]", 0, UNLIMITED, SELECTION | EXECUTION | OPTIONS_BUILD | OPTIONS_FORCE,
     ROLE_ONE_SHOT, run_build, .summary = "bring objects up to date"},
    {"watch", "", 0, 0, PROJECT | EXECUTION, ROLE_WATCH, nullptr,
     .summary = "run eager rules and poll servers, without a mount", .needs_writable_store = true},
    {"ls", "[PATH...]", 0, UNLIMITED, SELECTION | OPTIONS_JSON, ROLE_ONE_SHOT, run_query,
     .summary = "list objects with their states", show_members, STATUS_STATES},
    {"why", "PATH", 1, 1, SELECTION | OPTIONS_JSON, ROLE_ONE_SHOT, run_query,
     .summary = "explain an object's state", show_explanation, STATUS_STATES,
     .warns_of_near_misses = true},
    {"log", "PATH", 1, 1, SELECTION, ROLE_ONE_SHOT, run_query,
     .summary = "print the output of an object's last command", show_log, STATUS_NAMES},
    {"check", "", 0, 0, PROJECT, ROLE_ONE_SHOT, run_check,
     .summary = "report mistakes in the rules, and what each type offers", show_check, STATUS_NAMES,
     .warns_of_near_misses = true},
    {"status", "[PATH...]", 0, UNLIMITED, SELECTION | OPTIONS_JSON | OPTIONS_CALENDAR,
     ROLE_ONE_SHOT, run_query, .summary = "sum up each type, its gaps, and the store", show_status,
     STATUS_GAPS, .warns_of_near_misses = true},
    {"jobs", "", 0, 0, PROJECT | OPTIONS_JSON, ROLE_ONE_SHOT, run_jobs,
     .summary = "list commands that wait, run or have lately ended"},
    {"graph", "", 0, 0, PROJECT, ROLE_ONE_SHOT, run_graph,
     .summary = "print the graph of types as DOT"},
    {"report", "[PATH...]", 0, UNLIMITED, SELECTION, ROLE_ONE_SHOT, run_query,
     .summary = "print the archive as one HTML page", show_html, STATUS_GAPS},
    {"export", "[PATH...]", 0, UNLIMITED, SELECTION | EXECUTION | OPTIONS_INTO, ROLE_ONE_SHOT,
     run_build, .summary = "build objects, then write them as plain files"},
    {"adopt", "[PATH...]", 0, UNLIMITED, SELECTION | OPTIONS_SIZE, ROLE_ONE_SHOT, run_adopt,
     .summary = "accept existing results without running anything", .needs_writable_store = true},
    {"gc", "", 0, 0, PROJECT | OPTIONS_SIZE, ROLE_ONE_SHOT, run_gc,
     .summary = "drop old versions, and evict what can be made again",
     .needs_writable_store = true},
    {"verify", "", 0, 0, PROJECT, ROLE_ONE_SHOT, run_verify,
     .summary = "check every stored file for damage"},
    {"compress", "", 0, 0, PROJECT | OPTIONS_FORMAT, ROLE_ONE_SHOT, run_compress,
     .summary = "compress the finished sources that compress.dat names",
     .needs_writable_store = true},
    {"forget", "PATH...", 1, UNLIMITED, SELECTION | OPTIONS_FORCE, ROLE_ONE_SHOT, run_forget,
     .summary = "drop objects' stored versions", .needs_writable_store = true},
};

const unsigned COMMAND_COUNT = G_N_ELEMENTS(COMMANDS);
