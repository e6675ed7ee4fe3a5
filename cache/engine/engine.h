/* Constructs the runtime and the features that observe it. All functions are for the loop's thread.
 */
#pragma once

#include "cache/base/error.h"
#include "cache/command/command.h"
#include "cache/runtime/options.h"
#include "cache/store/store.h"
#include "cache/vfs/vfs.h"

typedef struct Engine Engine;

/* See runtime_new, for the errors too. */
Engine *engine_open(Loop *loop, const EngineOptions *options, GError **error);

/* Ends the running commands, and closes the store. */
void engine_close(Engine *engine);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Engine, engine_close)

/* `error` is nullptr on success. */
typedef void StartCallback(const GError *error, void *data);

/* Lists the remote sources for the first time, then allows unattended work. Call it once, before
 * any request. EACCES: a first login was refused. */
void engine_start(Engine *engine, StartCallback *done, void *data);

Runtime *engine_get_runtime(const Engine *engine);
Store *engine_get_store(const Engine *engine);
Vfs *engine_get_vfs(const Engine *engine);
CommandQueue *engine_get_commands(const Engine *engine);
const char *engine_get_store_directory(const Engine *engine);

/* Returns the current rules, valid until the loop turns or the next request. */
const RuleSet *engine_get_rules(Engine *engine);

/* The check fails with EIO if a read of the index has failed in or since `generation`. */
unsigned engine_get_index_generation(const Engine *engine);
bool engine_check_index(const Engine *engine, unsigned generation, GError **error);
