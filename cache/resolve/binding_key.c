#include "cache/resolve/binding_key.h"

char *binding_format_key(const Binding *binding, bool with_date, unsigned captures)
{
    GString *key = g_string_new(nullptr);
    for (DateField field = 0; with_date && field < FIELD_COUNT; field++) {
        const unsigned value = (unsigned)(binding->date.field[field] + 1);
        g_string_append_c(key, (char)('0' + value / 128));
        g_string_append_c(key, (char)(1 + value % 128));
    }
    for (unsigned i = 0; i < MAX_CAPTURES; i++)
        if (captures & (1U << i))
            g_string_append_len(g_string_append_c(key, '/'), binding->capture[i].text,
                                (gssize)binding->capture[i].length);
    return g_string_free(key, false);
}
