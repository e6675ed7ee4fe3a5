#include "rules/model/problem_tree.h"

#include "rules/model/private.h"
#include "rules/pattern/path.h"

#include <string.h>

static constexpr int UNDATED = 0;                 /* pseudo-year */
static constexpr int EVERY_YEAR = -1;             /* pseudo-year */
static constexpr int MAX_SCANNED_PATHS = 1000000; /* paths examined per year */

typedef struct {
    char *path; /* relative to the year's directory */
    const Problem *problem;
} ProblemEntry;

typedef struct ProblemScan ProblemScan;
struct ProblemScan {
    const ProblemTree *tree;
    void (*emit)(ProblemScan *scan, const char *path, const Date *date, int year);
    int year;
    void *result;
    const Problem *problem;
    const Pattern *type; /* whose members are being matched against `problem` */
    bool is_typed;       /* some path of `problem` belongs to a type */
    size_t path_count;
};

static bool complete_date_from_type(const ProblemScan *scan, const char *path, Date *date)
{
    Binding binding;
    if (pattern_index_find(scan->tree->rules->index->types, path, 0, &binding) < 0)
        return false;
    for (DateField field = 0; field < FIELD_COUNT; field++)
        if (date->field[field] == FIELD_UNSET)
            date->field[field] = binding.date.field[field];
    return true;
}

static int classify_year(const Date *date, bool is_typed)
{
    if (date->field[FIELD_YEAR] != FIELD_UNSET)
        return date->field[FIELD_YEAR];
    const bool is_dated = is_typed ? memcmp(date, &DATE_UNSET, sizeof *date) != 0
                                   : date->field[FIELD_MONTH] != FIELD_UNSET;
    return is_dated ? EVERY_YEAR : UNDATED;
}

/* The matching type supplies the date of literal digits, and excludes 31 June. */
static bool visit_problem_date(const Date *problem_date, void *data)
{
    ProblemScan *scan = data;
    char path[PATH_MAX];
    Date date = *problem_date;
    if (pattern_format_date(scan->problem->pattern, problem_date, path) &&
        (!scan->is_typed || complete_date_from_type(scan, path, &date)))
        scan->emit(scan, path, &date, classify_year(&date, scan->is_typed));
    return ++scan->path_count < MAX_SCANNED_PATHS;
}

static bool probe_type(const Date *problem_date, void *data)
{
    ProblemScan *scan = data;
    char path[PATH_MAX];
    Date date = *problem_date;
    scan->is_typed = pattern_format_date(scan->problem->pattern, problem_date, path) &&
                     complete_date_from_type(scan, path, &date);
    return !scan->is_typed && ++scan->path_count < MAX_SCANNED_PATHS;
}

static void scan_year(ProblemScan *scan, int year, DateVisitor *visit)
{
    date_set_foreach(pattern_get_date_set(scan->problem->pattern), years_to_period(year, year),
                     visit, scan);
}

static bool visit_member(const Date *date, void *data)
{
    ProblemScan *scan = data;
    char path[PATH_MAX];
    Binding binding;
    if (pattern_format_date(scan->type, date, path) &&
        pattern_match(scan->problem->pattern, path, &binding))
        scan->emit(scan, path, date, classify_year(date, true));
    return ++scan->path_count < MAX_SCANNED_PATHS;
}

/* A wildcard may hide the date, so enumerates the overlapping types instead. Returns false if there
 * is none, or if one has a wildcard itself. */
static bool scan_types(ProblemScan *scan)
{
    PatternIndex *types = scan->tree->rules->index->types;
    g_autoptr(GArray) ids = pattern_index_find_overlaps(types, scan->problem->pattern);
    scan->path_count += ids->len;
    for (unsigned i = 0; i < ids->len; i++)
        if (pattern_has_wildcard(pattern_index_get(types, g_array_index(ids, unsigned, i))))
            return false;
    for (unsigned i = 0; i < ids->len && scan->path_count < MAX_SCANNED_PATHS; i++) {
        scan->type = pattern_index_get(types, g_array_index(ids, unsigned, i));
        const DateSet *date_set = pattern_get_date_set(scan->type);
        const int year = date_set_has_year(date_set) ? scan->year : ANY_LEAP_YEAR;
        if (year != UNDATED)
            date_set_foreach(date_set, years_to_period(year, year), visit_member, scan);
    }
    return ids->len > 0;
}

static void scan_problems(ProblemScan *scan)
{
    const RuleSet *rules = scan->tree->rules;
    for (size_t i = 0; i < rules->problem_count && scan->path_count < MAX_SCANNED_PATHS; i++) {
        scan->problem = &rules->problems[i];
        if (pattern_has_wildcard(scan->problem->pattern) && scan_types(scan))
            continue;
        const bool has_year = date_set_has_year(pattern_get_date_set(scan->problem->pattern));
        if (has_year && scan->year == UNDATED)
            continue;
        scan->is_typed = false;
        scan_year(scan, has_year ? scan->year : ANY_LEAP_YEAR, probe_type);
        /* YEAR-02-29 matches its type only in leap years. */
        if (has_year && !scan->is_typed)
            scan_year(scan, ANY_LEAP_YEAR, probe_type);
        scan_year(scan, has_year ? scan->year : ANY_LEAP_YEAR, visit_problem_date);
    }
}

static void collect_entry(ProblemScan *scan, const char *path, const Date *date, int year)
{
    if (year != scan->year && (year != EVERY_YEAR || scan->year == UNDATED))
        return;
    const size_t scheme_length = path_get_scheme_length(path);
    g_autofree char *absolute = g_canonicalize_filename(
        path + scheme_length, scheme_length ? "/" : scan->tree->rules->directory);
    const char *relative =
        scheme_length ? nullptr : path_strip_directory(absolute, scan->tree->root);
    const char *name = relative && *relative ? relative : absolute + 1;
    const int month = date->field[FIELD_MONTH];
    char *entry_path =
        month == FIELD_UNSET ? g_strdup(name) : g_strdup_printf("%02d/%s", month, name);
    g_array_append_vals(scan->result, &(ProblemEntry){entry_path, scan->problem}, 1);
}

/* A slash sorts first, so that the entries of a directory are contiguous and in name order. */
static int compare_paths(const char *left, const char *right)
{
    while (*left && *left == *right)
        left++, right++;
    return (*left == '/' ? 1 : (unsigned char)*left * 2) -
           (*right == '/' ? 1 : (unsigned char)*right * 2);
}

static int compare_entries(const void *left, const void *right)
{
    return compare_paths(((const ProblemEntry *)left)->path, ((const ProblemEntry *)right)->path);
}

static void clear_entry(void *entry)
{
    g_free(((ProblemEntry *)entry)->path);
}

/* The sort is stable, so the first of several problems for one path takes precedence. */
static GArray *get_year_entries(const ProblemTree *tree, int year)
{
    struct RuleIndex *index = tree->rules->index;
    g_autofree char *key = g_strdup_printf("%d%s", year, tree->root);
    if (g_strcmp0(key, index->problem_cache_key) != 0) {
        g_clear_pointer(&index->problem_cache, g_array_unref);
        index->problem_cache = g_array_new(FALSE, FALSE, sizeof(ProblemEntry));
        g_array_set_clear_func(index->problem_cache, clear_entry);
        scan_problems(&(ProblemScan){
            .tree = tree, .emit = collect_entry, .year = year, .result = index->problem_cache});
        g_array_sort(index->problem_cache, compare_entries);
        g_free(index->problem_cache_key);
        index->problem_cache_key = g_steal_pointer(&key);
    }
    return index->problem_cache;
}

static unsigned find_lower_bound(GArray *entries, const char *path)
{
    unsigned low = 0, high = entries->len;
    while (low < high) {
        const unsigned middle = low + (high - low) / 2;
        if (compare_paths(g_array_index(entries, ProblemEntry, middle).path, path) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void extend_range(int range[2], int first, int last)
{
    range[0] = range[0] ? MIN(range[0], first) : first;
    range[1] = MAX(range[1], last);
}

static void collect_year(ProblemScan *scan, const char *, const Date *, int year)
{
    if (year >= FIRST_YEAR)
        extend_range(scan->result, year, year);
}

/* Defaults to the years that the problems name. */
static void get_year_range(const ProblemTree *tree, int range[2])
{
    range[0] = tree->first_year;
    range[1] = tree->last_year;
    if (tree->first_year)
        return;
    scan_problems(
        &(ProblemScan){.tree = tree, .emit = collect_year, .year = UNDATED, .result = range});
    for (size_t i = 0; i < tree->rules->problem_count; i++) {
        int first, last;
        if (date_set_get_years(pattern_get_date_set(tree->rules->problems[i].pattern), &first,
                               &last))
            extend_range(range, first, last);
    }
}

/* Returns the entries of the year at the start of `*path`, or nullptr. Advances `*path` past it. */
static GArray *resolve_year(const ProblemTree *tree, const char **path)
{
    g_autofree char *name = g_strndup(*path, strcspn(*path, "/"));
    *path += strlen(name) + ((*path)[strlen(name)] == '/');
    if (strcmp(name, "undated") == 0)
        return get_year_entries(tree, UNDATED)->len > 0 ? get_year_entries(tree, UNDATED) : nullptr;
    int range[2];
    guint64 year;
    get_year_range(tree, range);
    if (!range[0] || range[0] > range[1] || strlen(name) != 4 ||
        !g_ascii_string_to_unsigned(name, 10, (guint64)range[0], (guint64)range[1], &year, nullptr))
        return nullptr;
    return get_year_entries(tree, (int)year);
}

static void list_years(const ProblemTree *tree, ProblemTreeVisitor *visit, void *data)
{
    int range[2];
    get_year_range(tree, range);
    for (int year = range[0]; year && year <= range[1]; year++) {
        g_autofree char *name = g_strdup_printf("%04d", year);
        visit(name, true, data);
    }
    if (get_year_entries(tree, UNDATED)->len > 0)
        visit("undated", true, data);
}

bool problem_tree_list(const ProblemTree *tree, const char *path, ProblemTreeVisitor *visit,
                       void *data)
{
    if (!*path) {
        if (visit)
            list_years(tree, visit, data);
        return true;
    }
    GArray *found = resolve_year(tree, &path);
    if (!found)
        return false;
    /* `visit` may look up another year, which replaces the cached array. */
    g_autoptr(GArray) entries = g_array_ref(found);
    g_autofree char *prefix = g_strconcat(path, *path ? "/" : "", nullptr);
    g_autofree char *previous_name = nullptr;
    for (unsigned i = find_lower_bound(entries, prefix); i < entries->len; i++) {
        const char *entry = g_array_index(entries, ProblemEntry, i).path;
        if (!g_str_has_prefix(entry, prefix))
            break;
        if (!visit)
            return true;
        entry += strlen(prefix);
        char *name = g_strndup(entry, strcspn(entry, "/"));
        if (g_strcmp0(name, previous_name) != 0)
            visit(name, entry[strlen(name)] == '/', data);
        g_free(previous_name);
        previous_name = name;
    }
    return previous_name || !*path;
}

char *problem_tree_read(const ProblemTree *tree, const char *path)
{
    GArray *entries = resolve_year(tree, &path);
    const unsigned index = entries ? find_lower_bound(entries, path) : 0;
    if (!entries || index == entries->len ||
        strcmp(g_array_index(entries, ProblemEntry, index).path, path) != 0)
        return nullptr;
    const Problem *problem = g_array_index(entries, ProblemEntry, index).problem;
    g_autofree char *file = g_path_get_basename(problem->location.file);
    return g_strdup_printf("%s\n%s:%u\n",
                           *problem->reason ? problem->reason : "No reason is given.", file,
                           problem->location.line);
}
