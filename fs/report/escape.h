/* Formatting helpers: names of states, and escaping of untrusted bytes for display. */
#pragma once

#include "cache/query/status.h"

const char *get_state_name(ObjectState state);
const char *get_queue_state_name(QueueState state);

/* `month` is 1 for "Jan". */
const char *get_month_name(int month);

static inline bool state_is_offered(ObjectState state)
{
    return state != STATE_MISSING_PARENTS && state != STATE_PROBLEM;
}

/* Appends `text` with control characters and invalid UTF-8 escaped as \xNN. */
void append_escaped_line(GString *out, const char *text);

/* Like append_escaped_line, but keeps tabs and newlines, prefixes each line after the first with
 * `indent`, and appends a final newline. */
void append_escaped_block(GString *out, const char *text, size_t size, const char *indent);

/* Like printf, but escapes each %s argument with append_escaped_line. Supports only %s and %zu, the
 * latter with an optional width. */
void append_text(GString *out, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Like append_text, but also escapes each %s argument for HTML. */
void append_html(GString *out, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Appends the last `line_count` lines of `log`, escaped. `log` may be nullptr. */
void append_log_tail(GString *out, GBytes *log, unsigned line_count, const char *indent);

/* Appends the first `max_count` elements of `periods`, separated by commas. */
void append_periods(GString *out, const GArray *periods, size_t max_count);

/* Pads the text after byte offset `start` with spaces to `width` characters. */
void pad_column(GString *out, size_t start, size_t width);

/* Returns "file:line", relative to the rule directory if beneath it. The caller frees it. */
char *format_location(const RuleSet *rules, RuleLocation location);

static inline const char *get_plural_suffix(size_t count)
{
    return count == 1 ? "" : "s";
}
