/* Copies remote files and stand-ins into the store. An import outlives the graph. */
#pragma once

#include "cache/graph/node.h"

typedef struct Importer Importer;

Importer *importer_new(Loop *loop, Store *store, RemoteClient *remote);

/* Runs the loop until all imports have ended. Free `remote` first, which cancels the downloads. */
void importer_free(Importer *importer);

/* Unless there is an `error`, the copy has been recorded under `key`. */
typedef void ImportCallback(Digest key, const GError *error, void *data);

void importer_start(Importer *importer, const SourceTree *tree, const Node *node,
                    ImportCallback *done, void *data);

/* The imports in progress complete, but do not call `done`. */
void importer_cancel_callbacks(Importer *importer);
