/* Simulates power loss for the tree site/, based on the sync calls that derivefs actually makes. */
#pragma once

/* Logs the sync calls of all processes started afterwards. Call once for each new site/. */
void power_loss_init(void);

/* Marks `path`, which the test itself wrote, as durable. */
void power_loss_mark_synced(const char *path);

/* Truncates, zeroes or removes unsynced data. No process may be writing to site/. */
void power_loss_simulate(void);
