/* Hash table keys for bindings. */
#pragma once

#include "rules/model/rule.h"

/* Returns a string that is equal for bindings that agree in the bit set `captures`, and in the
 * date if `with_date`. The caller frees it. */
char *binding_format_key(const Binding *binding, bool with_date, unsigned captures);
