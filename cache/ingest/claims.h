/* Renames the sources of `claim` rules while their jobs wait or run.
 *
 * The graph goes on knowing a claimed source by its own path. A new file at that path is shadowed
 * until the claim ends. */
#pragma once

#include "cache/runtime/runtime.h"

typedef struct Claims Claims;

/* Resumes the claims that a crash left. Call it before runtime_create_graph. */
Claims *claims_new(Runtime *runtime);

/* Restores each source's name, unless that would replace a file. Call after runtime_free_graph. */
void claims_free(Claims *claims);

/* A claim on `path`, if there is one, lasts until each pin has been removed. */
void claims_pin(Claims *claims, const char *path);
void claims_unpin(Claims *claims, const char *path);

/* Removes a source, claimed or not, from the graph and from its name. Returns its new path, for
 * claims_end_withdrawal. EAGAIN: a command is reading it. */
[[nodiscard]] char *claims_withdraw(Claims *claims, const char *path, GError **error);

/* If `claimed_path` still exists, the source returns to the graph. */
void claims_end_withdrawal(Claims *claims, const char *path, const char *claimed_path);
