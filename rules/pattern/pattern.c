#include "rules/pattern/path.h"
#include "rules/pattern/private.h"

#include <string.h>
#include <xxhash.h>

static constexpr int FIRST_SHORT_YEAR = 1969;
static constexpr int LAST_SHORT_YEAR = FIRST_SHORT_YEAR + 99;

Pattern *pattern_copy(const Pattern *pattern)
{
    Pattern *copy = g_memdup2(pattern, sizeof *pattern);
    copy->tokens = g_memdup2(pattern->tokens, (pattern->token_count + 1) * sizeof(PatternToken));
    for (size_t i = 0; i < pattern->token_count; i++)
        copy->tokens[i].text = g_strdup(pattern->tokens[i].text);
    copy->text = g_strdup(pattern->text);
    copy->date_set.filters =
        g_memdup2(pattern->date_set.filters, pattern->date_set.filter_count * sizeof(DateFilter));
    copy->captures = capture_table_new();
    copy->captures->count = pattern->captures->count;
    for (unsigned i = 0; i < pattern->captures->count; i++) {
        const Regex *regex = pattern->captures->regex[i];
        copy->captures->name[i] = g_strdup(pattern->captures->name[i]);
        if (regex && pattern->capture_mask & 1U << i)
            copy->captures->regex[i] = regex_new(regex_get_text(regex), REGEX_WHOLE, nullptr);
    }
    return copy;
}

Pattern *pattern_copy_ancestor(const Pattern *pattern, unsigned depth)
{
    for (size_t i = 0; i < pattern->token_count; i++) {
        const PatternToken *token = &pattern->tokens[i];
        for (size_t length = 0; token->kind == TOKEN_TEXT && length < token->length; length++) {
            if (token->text[length] != '/' || --depth > 0)
                continue;
            Pattern *copy = pattern_copy(pattern);
            copy->tokens[i].text[length] = '\0';
            copy->tokens[i].length = length;
            while (copy->token_count > i + (length > 0)) {
                g_free(copy->tokens[--copy->token_count].text);
                copy->tokens[copy->token_count] = (PatternToken){};
            }
            return copy;
        }
    }
    return nullptr;
}

void pattern_free(Pattern *pattern)
{
    if (!pattern)
        return;
    for (size_t i = 0; i < pattern->token_count; i++)
        g_free(pattern->tokens[i].text);
    g_free(pattern->tokens);
    g_free(pattern->text);
    g_free(pattern->date_set.filters);
    capture_table_unref(pattern->captures);
    g_free(pattern);
}

const char *pattern_get_text(const Pattern *pattern)
{
    return pattern->text;
}

unsigned pattern_get_field_mask(const Pattern *pattern)
{
    return pattern->field_mask;
}

unsigned pattern_get_capture_mask(const Pattern *pattern)
{
    return pattern->capture_mask;
}

bool pattern_has_star(const Pattern *pattern)
{
    return pattern->has_star;
}

bool pattern_has_wildcard(const Pattern *pattern)
{
    return pattern->has_star || pattern->capture_mask;
}

bool pattern_has_date_format(const Pattern *pattern)
{
    return pattern->has_date_format;
}

bool pattern_has_end(const Pattern *pattern)
{
    return pattern->end_components != 0;
}

bool pattern_has_week(const Pattern *pattern)
{
    return (pattern->start_components | pattern->end_components) & WEEK_COMPONENTS;
}

bool pattern_is_ranged(const Pattern *pattern)
{
    return pattern->is_ranged;
}

void pattern_add_calendar(Pattern *pattern, Calendar calendar)
{
    pattern->other_calendars |= 1U << calendar;
}

bool pattern_is_directory(const Pattern *pattern)
{
    return pattern->is_directory;
}

bool pattern_is_url(const Pattern *pattern)
{
    return path_get_scheme_length(pattern_get_prefix(pattern)) > 0;
}

bool pattern_is_literal(const Pattern *pattern)
{
    return !pattern->field_mask && !pattern_has_wildcard(pattern);
}

const DateSet *pattern_get_date_set(const Pattern *pattern)
{
    return &pattern->date_set;
}

DateSet *pattern_get_mutable_date_set(Pattern *pattern)
{
    return &pattern->date_set;
}

static const char *get_literal_text(const PatternToken *token)
{
    return token->kind == TOKEN_TEXT ? token->text : "";
}

const char *pattern_get_prefix(const Pattern *pattern)
{
    return get_literal_text(&pattern->tokens[0]);
}

const char *pattern_get_suffix(const Pattern *pattern)
{
    return get_literal_text(&pattern->tokens[pattern->token_count - 1]);
}

bool pattern_is_subsequence(const Pattern *pattern, const Pattern *container)
{
    const PatternToken *container_token = container->tokens;
    const char *rest = get_literal_text(container_token);
    for (const PatternToken *token = pattern->tokens; token->kind != TOKEN_END; token++) {
        for (const char *cursor = get_literal_text(token); *cursor; cursor++) {
            if (g_ascii_isdigit(*cursor))
                continue;
            while (!(rest = strchr(rest, *cursor))) {
                if ((++container_token)->kind == TOKEN_END)
                    return false;
                rest = get_literal_text(container_token);
            }
            rest++;
        }
    }
    return true;
}

static guint hash_pattern(const void *key)
{
    guint hash = 0;
    for (const PatternToken *token = ((const Pattern *)key)->tokens; token->kind != TOKEN_END;
         token++)
        hash = hash * 31 + g_str_hash(get_literal_text(token)) + token->index +
               token->directive.component;
    return hash;
}

static gboolean are_patterns_equal(const void *left_key, const void *right_key)
{
    const Pattern *left = left_key, *right = right_key;
    if (left->token_count != right->token_count)
        return false;
    for (const PatternToken *a = left->tokens, *b = right->tokens; a->kind != TOKEN_END; a++, b++)
        if (a->kind != b->kind || a->index != b->index ||
            memcmp(&a->directive, &b->directive, sizeof a->directive) != 0 ||
            strcmp(get_literal_text(a), get_literal_text(b)) != 0)
            return false;
    return true;
}

GHashTable *pattern_table_new(void)
{
    return g_hash_table_new(hash_pattern, are_patterns_equal);
}

void pattern_set_years(Pattern *pattern, int first, int last)
{
    date_set_get_years(&pattern->date_set, &first, &last);
    if (first && !last)
        last = first > LAST_SHORT_YEAR ? first + 99 : MIN(first + 99, LAST_SHORT_YEAR);
    pattern->first_year = first || !last ? first : MAX(last - 99, FIRST_YEAR);
    pattern->last_year = last;
}

static int find_year_with_suffix(int two_digits, int min_year)
{
    return min_year + (two_digits + 100 - min_year % 100) % 100;
}

int pattern_expand_short_year(const Pattern *pattern, int two_digits)
{
    const int year = find_year_with_suffix(two_digits, pattern->first_year);
    const bool is_unambiguous =
        pattern->first_year && year <= pattern->last_year && year + 100 > pattern->last_year;
    return is_unambiguous ? year : find_year_with_suffix(two_digits, FIRST_SHORT_YEAR);
}

bool is_wildcard_value_valid(Slice text, bool is_name_start)
{
    if (text.length == 0 || text.text[0] != '.')
        return true;
    return !is_name_start && text.length > 1 && (text.length > 2 || text.text[1] != '.');
}

bool pattern_has_full_year(const Pattern *pattern)
{
    return pattern->start_components & (FIELD_BIT(FIELD_YEAR) | FIELD_BIT(COMPONENT_ISO_YEAR));
}

/* Returns a slice of `buffer`, or an unset one if `date` has no value that would match back. */
static Slice format_date_token(const Pattern *pattern, const PatternToken *token, const Date *date,
                               char buffer[MAX_DIRECTIVE_SIZE])
{
    const DateDirective directive = token->directive;
    if (directive.is_end && pattern->is_ranged)
        return (Slice){"*", !token->has_previous};
    const int value = directive_get_value(directive, &pattern->date_set, date);
    if (value == FIELD_UNSET ||
        (directive.component == COMPONENT_SHORT_YEAR && !directive.is_end &&
         !pattern_has_full_year(pattern) &&
         pattern_expand_short_year(pattern, value) != date->field[FIELD_YEAR]))
        return (Slice){};
    return (Slice){buffer, directive_format(directive, value, buffer)};
}

static size_t format_path(const Pattern *pattern, const Binding *binding, Slice star,
                          char path[PATH_MAX])
{
    size_t length = 0;
    for (const PatternToken *token = pattern->tokens; token->kind != TOKEN_END; token++) {
        char buffer[MAX_DIRECTIVE_SIZE];
        Slice value = token->kind == TOKEN_STAR ? star : (Slice){token->text, token->length};
        if (token->kind == TOKEN_DATE)
            value = format_date_token(pattern, token, &binding->date, buffer);
        if (token->kind == TOKEN_CAPTURE) {
            value = binding->capture[token->index];
            if (value.text &&
                !is_wildcard_value_valid(value, length == 0 || path[length - 1] == '/'))
                return 0;
        }
        if (!value.text || length + value.length >= PATH_MAX)
            return 0;
        if (value.length == 1)
            path[length] = *value.text;
        else
            memcpy(path + length, value.text, value.length);
        length += value.length;
    }
    path[length] = '\0';
    return length;
}

size_t pattern_format(const Pattern *pattern, const Binding *binding, char path[PATH_MAX])
{
    return pattern->is_ranged ? 0 : format_path(pattern, binding, (Slice){}, path);
}

size_t pattern_format_date(const Pattern *pattern, const Date *date, char path[PATH_MAX])
{
    Binding binding = {.date = *date};
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    for (unsigned i = 0; i < pattern->captures->count; i++) {
        char *name = g_strdup_printf("{%s}", pattern->captures->name[i]);
        g_ptr_array_add(names, name);
        binding.capture[i] = (Slice){name, strlen(name)};
    }
    return format_path(pattern, &binding, (Slice){"*", 1}, path);
}

char *pattern_format_partial(const Pattern *pattern, const Binding *binding)
{
    GString *text = g_string_new(nullptr);
    for (const PatternToken *token = pattern->tokens; token->kind != TOKEN_END; token++) {
        char buffer[MAX_DIRECTIVE_SIZE];
        const Slice value = token->kind == TOKEN_DATE
                                ? format_date_token(pattern, token, &binding->date, buffer)
                                : token_get_capture(token, binding);
        if (value.text)
            g_string_append_len(text, value.text, (gssize)value.length);
        else
            g_string_append(text, token->text);
    }
    return g_string_free(text, FALSE);
}

bool pattern_get_period(const Pattern *pattern, const Date *date, Period *period)
{
    if (!date_set_has_year(&pattern->date_set) || date->field[FIELD_YEAR] == FIELD_UNSET)
        return false;
    *period = date_set_get_period(&pattern->date_set, date);
    return true;
}

Period pattern_get_member_period(const Pattern *pattern, const Binding *member)
{
    if (!pattern->is_ranged)
        return date_set_get_period(&pattern->date_set, &member->date);
    const Calendar calendar = epoch_minutes_get_calendar(member->end);
    return (Period){date_get_period(&member->date, calendar).start, member->end};
}

uint64_t binding_hash_captures(const Binding *binding)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < MAX_CAPTURES; i++)
        if (binding->capture[i].text)
            hash = XXH3_64bits_withSeed(binding->capture[i].text, binding->capture[i].length, hash);
    return hash;
}

bool bindings_conflict(const Binding *left, const Binding *right, bool compares_captures)
{
    for (size_t i = 0; i < FIELD_COUNT; i++)
        if (left->date.field[i] != FIELD_UNSET && right->date.field[i] != FIELD_UNSET &&
            left->date.field[i] != right->date.field[i])
            return true;
    for (size_t i = 0; compares_captures && i < MAX_CAPTURES; i++) {
        const Slice first = left->capture[i], second = right->capture[i];
        if (first.text && second.text &&
            (first.length != second.length || memcmp(first.text, second.text, first.length) != 0))
            return true;
    }
    return false;
}
