/* The steps that take a request from the command line to the store's owner. */
#pragma once

#include "fs/cli/commands.h"
#include "fs/cli/console.h"

/* arguments.c: parses the command line, and formats the help text. */

/* Returns nullptr with a USAGE_ERROR on bad usage. Operands are copied to `paths` verbatim. With
 * `help` or `version`, `command` may be COMMAND_COUNT. */
CliRequest *parse_arguments(int argc, char **argv, GError **error);

/* Returns the help for `command`, or for the whole program if it is COMMAND_COUNT. */
GString *format_help(unsigned command);

/* project_paths.c: determines which project a request refers to. */

/* Finds the rule file and the store, and makes the real paths in `request` absolute. Operands
 * inside a mount become relative to its root. `rules` stays nullptr if only the store is known,
 * which is sufficient if the store has an owner. */
bool resolve_project_paths(CliRequest *request, GError **error);

/* mount_table.c: the derivefs mounts that are visible to this process. These functions never access
 * a mount, because even a stat there can start a build. */
typedef struct {
    char *directory, *store;
} MountEntry;

/* Returns an array of MountEntry, in mount order. */
GPtrArray *read_mount_table(void);

/* Makes `path` absolute, and resolves symlinks in its existing components outside `mounts`. Sets
 * the optional `containing_mount`, to nullptr if there is none. The caller frees the result. */
char *resolve_outside_mounts(const GPtrArray *mounts, const char *path,
                             const MountEntry **containing_mount);

/* mount_point.c: validates, cleans up and unmounts a mount point. */

/* Returns whether `request->store` has a connected mount at `request->mount_point`. */
bool mount_point_is_served(const CliRequest *request);

/* Detaches a disconnected mount from `request->mount_point`, and checks that it can be mounted. */
bool mount_point_prepare(const CliRequest *request, GError **error);

CliStatus mount_point_unmount(CliRequest *request);

/* daemon.c: until it detaches, the child uses the caller's terminal for messages and prompts. */

/* Call before starting a thread or opening the store. Returns true in the child. In the parent,
 * waits until the child detaches or exits, sets `*status`, and returns false. */
bool daemon_fork(CliStatus *status);

/* Lets the parent exit, and redirects standard error to daemon.log in `store`. */
void daemon_detach(const char *store);

/* client.c: the client side of the control socket. */

/* Sends `request` to the store's owner, and prints the response. After STATUS_NO_OWNER nothing has
 * been written to standard output, so the request can be retried. */
CliStatus client_send_request(const CliRequest *request);

/* store_user.c: if root is about to open another user's store, becomes that user for good, so that
 * every new file in it stays usable by them. Call before starting a thread. */
bool switch_to_store_user(const char *store, GError **error);

/* owner.c: the main loop of the process that owns the store. */

/* Opens the store, executes `request`, and serves clients until the store closes. Returns
 * STATUS_BUSY, without a message, if the store has an owner. On a termination signal, a one-shot
 * command closes the store and re-raises the signal. */
CliStatus owner_run(const CliRequest *request);

/* server.c: the server side of the control socket. It never blocks the loop. */
typedef struct ControlServer ControlServer;

/* Listens at once, but accepts only after control_server_start. Clients can request `unmount`. */
ControlServer *control_server_new(const ServerContext *context, Callback *unmount, void *data);
void control_server_start(ControlServer *server);

/* Returns whether a client has an unfinished request. */
bool control_server_is_busy(const ControlServer *server);

/* Call before engine_close. Cancels the clients' commands, and stops accepting. */
void control_server_stop(ControlServer *server);

/* Call after engine_close. Disconnects the clients, which signals that the store is unlocked. */
void control_server_free(ControlServer *server);

/* Sets HOME, USER and LOGNAME for the user that fstab's `setuid` selected. Fails if the process has
 * a supplementary group that is not that user's. */
bool assume_fstab_user(GError **error);
