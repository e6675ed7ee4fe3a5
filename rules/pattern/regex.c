#include "rules/pattern/regex.h"

#include "rules/pattern/error.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <string.h>

static constexpr int MAX_REGEX_LENGTH = 4096;
static constexpr int MAX_MATCH_STEPS = 10000;
static constexpr int MAX_MATCH_KIB = 1024;

struct Regex {
    char *text;
    pcre2_code *code;
    pcre2_match_context *limits;
    pcre2_match_data *match_data;
};

Regex *regex_new(const char *text, RegexExtent extent, GError **error)
{
    if (strlen(text) > MAX_REGEX_LENGTH) {
        rules_set_error(error, "a regular expression is longer than the limit of %d bytes",
                        MAX_REGEX_LENGTH);
        return nullptr;
    }
    const uint32_t anchors = extent == REGEX_WHOLE ? PCRE2_ANCHORED | PCRE2_ENDANCHORED : 0;
    int error_code;
    PCRE2_SIZE offset;
    pcre2_code *code =
        pcre2_compile((PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED,
                      anchors | PCRE2_UTF | PCRE2_DOLLAR_ENDONLY | PCRE2_NEVER_BACKSLASH_C,
                      &error_code, &offset, nullptr);
    if (!code) {
        PCRE2_UCHAR message[256];
        pcre2_get_error_message(error_code, message, sizeof message);
        rules_set_error(error, "\"%s\" is not a regular expression: %s", text, (char *)message);
        return nullptr;
    }
    Regex *regex = g_new(Regex, 1);
    *regex = (Regex){g_strdup(text), code, pcre2_match_context_create(nullptr),
                     pcre2_match_data_create(1, nullptr)};
    pcre2_set_match_limit(regex->limits, MAX_MATCH_STEPS);
    pcre2_set_heap_limit(regex->limits, MAX_MATCH_KIB);
    return regex;
}

void regex_free(Regex *regex)
{
    if (!regex)
        return;
    pcre2_match_data_free(regex->match_data);
    pcre2_match_context_free(regex->limits);
    pcre2_code_free(regex->code);
    g_free(regex->text);
    g_free(regex);
}

const char *regex_get_text(const Regex *regex)
{
    return regex->text;
}

bool regex_matches(const Regex *regex, const char *subject, size_t length)
{
    return pcre2_match(regex->code, (PCRE2_SPTR)subject, length, 0, 0, regex->match_data,
                       regex->limits) >= 0;
}
