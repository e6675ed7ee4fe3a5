/* Finds the other spellings that symbolic links give to a path. */
#pragma once

#include "rules/model/ruleset.h"

typedef struct SymlinkTable SymlinkTable;

/* Resolves the fixed directories of the objects of `rules`, which it borrows. */
SymlinkTable *symlink_table_new(const RuleSet *rules, LinkReader *read_link);
void symlink_table_free(SymlinkTable *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SymlinkTable, symlink_table_free)

/* Returns a new array of the prefixes, other than its own, with which `pattern` names the same
 * files: without links, and through each link that an object's path has. */
GPtrArray *symlink_table_list_prefixes(SymlinkTable *table, const Pattern *pattern);

/* Returns the canonical paths of the links that were followed. Free it with g_strfreev. */
GStrv symlink_table_list_links(const SymlinkTable *table);
