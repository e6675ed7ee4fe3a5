#include "rules/pattern/error.h"

#include <stdint.h>
#include <string.h>

static constexpr int MAX_NAME_LENGTH = 64;

G_DEFINE_QUARK(derivefs_rules_error, rules_error)

bool rules_set_error(GError **error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_propagate_error(error, g_error_new_valist(RULES_ERROR, 0, format, arguments));
    va_end(arguments);
    return false;
}

static bool is_same_letter(char left, char right)
{
    return g_ascii_tolower(left) == g_ascii_tolower(right);
}

/* Counts insertions, deletions, substitutions and transpositions, ignoring case. */
static size_t get_edit_distance(const char *left, const char *right)
{
    const size_t left_length = strlen(left), right_length = strlen(right);
    if (left_length >= MAX_NAME_LENGTH || right_length >= MAX_NAME_LENGTH)
        return SIZE_MAX;
    uint8_t cost[MAX_NAME_LENGTH][MAX_NAME_LENGTH] = {{}};
    for (size_t i = 0; i <= left_length; i++) {
        for (size_t j = 0; j <= right_length; j++) {
            size_t best = MAX(i, j);
            if (i > 0 && j > 0) {
                const size_t substitution = !is_same_letter(left[i - 1], right[j - 1]);
                best = MIN(MIN(cost[i - 1][j], cost[i][j - 1]) + 1U,
                           cost[i - 1][j - 1] + substitution);
            }
            if (i > 1 && j > 1 && is_same_letter(left[i - 1], right[j - 2]) &&
                is_same_letter(left[i - 2], right[j - 1]))
                best = MIN(best, cost[i - 2][j - 2] + 1U);
            cost[i][j] = (uint8_t)best;
        }
    }
    return cost[left_length][right_length];
}

const char *find_nearest_name(const char *word, const char *const *names)
{
    const char *nearest = nullptr;
    size_t threshold = MIN(MAX(strlen(word) / 3, 1) + 1, strlen(word));
    for (; *names; names++) {
        const size_t distance = get_edit_distance(word, *names);
        if (distance < threshold) {
            threshold = distance;
            nearest = *names;
        }
    }
    return nearest;
}

char *suggest_name(const char *word, const char *const *names)
{
    const char *nearest = find_nearest_name(word, names);
    return nearest ? g_strdup_printf("; did you mean %s?", nearest) : g_strdup("");
}
