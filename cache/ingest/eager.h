/* Builds the objects of `eager` rules whenever they are offered and not fresh. */
#pragma once

#include "cache/ingest/after_policy.h"

typedef struct EagerBuilder EagerBuilder;

/* For a mount or `watch`. */
EagerBuilder *eager_builder_new(Runtime *runtime, AfterPolicy *after_policy);
void eager_builder_free(EagerBuilder *builder);
