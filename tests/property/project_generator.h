/* Generates a random project, and formats its rules in either syntax. */
#pragma once

#include <glib.h>

constexpr int MAX_TYPES = 14;
constexpr int MAX_PARENT_SPECS = 3;
constexpr int STATION_COUNT = 2;
constexpr int VERSION_COUNT = 3;
/* Day 0 is MARGIN_DAYS before the first source, further than any chain of shifts reaches. */
constexpr int MARGIN_DAYS = 500;
constexpr int SOURCE_DAYS = 42;
constexpr int DAY_COUNT = MARGIN_DAYS + SOURCE_DAYS + MARGIN_DAYS;

/* In name order, which is not version order. */
extern const int VERSION_NUMBERS[VERSION_COUNT];

typedef enum {
    DAILY,
    DEKADAL,
    MONTHLY,
    UNDATED
} Granularity;

typedef struct {
    int first, last;
} DayRange;

typedef enum {
    STANDARD,
    DAYS_360,
    NO_LEAP,
    ALL_LEAP
} ProjectCalendar;

typedef struct {
    int year, month, mday;
} ProjectDate;

/* The last two apply to daily types only. */
typedef enum {
    PADDED_NUMBERS,
    MONTH_NAME, /* and an unpadded day */
    DAY_OF_YEAR,
    ISO_WEEK
} NameStyle;

/* One entry among a rule's parents. */
typedef struct {
    int type;
    Granularity unit;
    int first_shift, last_shift;
    bool since_month, latest;
    bool has_min;
    int min_files, min_percent;
} ParentSpec;

typedef struct {
    ParentSpec specs[MAX_PARENT_SPECS];
    int spec_count;
    bool optional_parents;  /* ^ */
    bool only_dekad_starts; /* the object is filtered to days 1, 11 and 21 */
    bool outputs_size;      /* outputs its parents' total size, which seldom changes */
    int revision;
} GeneratedRule;

typedef struct {
    Granularity granularity;
    NameStyle name_style;
    bool by_station, versioned, nested;
    bool has_sibling; /* its rules also build the next type */
    bool is_sibling;
    GeneratedRule rules[2];
    int rule_count; /* 0 for sources and siblings */
} GeneratedType;

typedef struct {
    GeneratedType types[MAX_TYPES];
    int source_count, type_count;
    ProjectCalendar calendar;
    ProjectDate start_date; /* of day MARGIN_DAYS */
    bool is_drakefile;
    bool unique_outputs; /* no two objects have the same content */
} GeneratedProject;

/* Identifies one file. `day` is the first day of its period. Fields that its type lacks are 0. */
typedef struct {
    int type, day, station, version;
} MemberId;

void project_generate(GeneratedProject *project);

/* Changes a command, a window or a quorum. */
void project_edit_rule(GeneratedProject *project);

/* The caller frees these strings. */
char *project_format_rules(const GeneratedProject *project);
char *project_format_path(const GeneratedProject *project, MemberId member);

/* Returns the same day of the previous or next month, or else that month's last. */
int project_shift_month(const GeneratedProject *project, int day, bool is_forward);
DayRange project_get_period(const GeneratedProject *project, Granularity granularity, int day);

/* Returns the type whose rules build `type`. */
int project_get_producer(const GeneratedProject *project, int type);
