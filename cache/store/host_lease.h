/* Excludes owners on other hosts from a store whose filesystem may keep locks local to each host.
 * The lease is the symbolic link `owner`: its target names the host, and its mtime is the
 * heartbeat. A link is created atomically with its content, and needs no data block. */
#pragma once

#include <glib.h>

typedef struct HostLease HostLease;

/* The caller must hold the store's flock, and keep `store_fd` and `store_path` valid. Fails with
 * EUSERS if another host has a live lease, and with EBUSY if the call should be repeated. The
 * process exits, as in a crash, if a heartbeat finds that another host has taken the lease. */
HostLease *host_lease_acquire(int store_fd, const char *store_path, GError **error);
void host_lease_release(HostLease *lease);
