/* The unquoted values of one invocation's placeholders and variables. */
#pragma once

#include "cache/run/run.h"

typedef struct {
    const Invocation *invocation;
    const char *directory;        /* the command's absolute working directory */
    const char *parent_list;      /* DEPENDLIST's path, or nullptr if the command has none */
    GString *text;                /* the command, with a NUL byte for each placeholder */
    GPtrArray *values;            /* for each placeholder, a GPtrArray of strings */
    GPtrArray *objects, *parents; /* paths that are valid in `directory` */
    GPtrArray *inputs;            /* for a Drakefile: the parents, and "" for each absent one */
    size_t size;                  /* estimated size of the arguments in bytes */
    GError *error;                /* set if a value cannot be quoted for a nested interpreter */
    GStringChunk *strings;        /* owns the generated strings */
} Expansion;

Expansion *expansion_new(const Invocation *invocation, const char *scratch);
void expansion_free(Expansion *expansion);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Expansion, expansion_free)

/* Returns a string that `expansion` owns. */
char *expansion_printf(const Expansion *expansion, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Returns whether the command's text, without its values, contains `text`. */
bool expansion_contains(const Expansion *expansion, const char *text);

/* Returns a new reference to the words of INPUT, OUTPUT3, INPUTS etc.; nullptr for other names. */
GPtrArray *expansion_get_path_variable(const Expansion *expansion, const char *name);

/* Appends NAME=VALUE strings to `exported`, or to `unexported` if they exceed the environment's
 * size limits. Later entries override earlier ones. */
void expansion_add_variables(const Expansion *expansion, GPtrArray *exported,
                             GPtrArray *unexported);

/* Returns whether a shell reads `text` literally, both quoted and unquoted. */
bool is_shell_safe(const char *text);

/* Joins `words` with spaces. The caller frees the result. */
char *join_shell_words(const GPtrArray *words);
