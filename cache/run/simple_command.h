/* Splits shell text into its simple commands, including those in substitutions. */
#pragma once

#include "cache/run/expansion.h"

/* Text with a NUL byte for each placeholder. */
typedef struct {
    GString *text;
    GPtrArray *values; /* as in Expansion, which owns the elements */
    size_t start;      /* the offset in the enclosing text */
} Fragment;

Fragment *fragment_new(void);
void fragment_free(Fragment *fragment);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Fragment, fragment_free)

typedef struct {
    GPtrArray *words; /* Fragments without their quotes: the program name and the arguments */
    Fragment *input;  /* the here-document or here-string; or nullptr */
} SimpleCommand;

/* Returns a new array of SimpleCommand, each of which has a word. `values` has an element for each
 * placeholder in `text`. */
GPtrArray *list_simple_commands(const GString *text, const GPtrArray *values);

/* Returns the last path component of the word at `index`, up to its first placeholder. */
const char *simple_command_get_name(const SimpleCommand *command, guint index);
