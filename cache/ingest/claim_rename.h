/* Renames sources without ever replacing a file, and logs each rename for recovery after a crash.
 * A claimed path lies in the source's own directory. For any thread. */
#pragma once

#include "cache/source/aliases.h"
#include "cache/store/store.h"

/* Renames `path` to the first free name in the `style` of the `claim` option, or to an internal
 * name if `style` is nullptr. Names that `aliases` reserves are not free. Returns the new path. */
[[nodiscard]] char *rename_to_claimed_path(const Store *store, const char *path, const char *style,
                                           const SourceAliases *aliases, GError **error);

/* Call once `claimed_path` no longer exists. */
void remove_claim_record(const Store *store, const char *path, const char *claimed_path);

typedef void ClaimVisitor(const char *path, const char *claimed_path, void *data);

/* Visits the logged claims whose file exists, the latest first, and removes the other records. */
void recover_claim_records(const Store *store, ClaimVisitor *visit, void *data);

/* Moves `from` to `stem` + `suffix`, with a number between them if that name exists. The
 * destination may be on another filesystem. */
[[nodiscard]] bool move_to_free_name(const char *from, const char *stem, const char *suffix,
                                     GError **error);
