/* Scopes, words and steps of a Drakefile. The caller frees every returned `char *`. */
#pragma once

#include "rules/syntax/private.h"

typedef struct {
    ParseContext *context;
    GHashTable *variables;  /* a string table; copy-on-write, because steps share it */
    GHashTable *methods;    /* name to borrowed DrakeStep */
    const char *directory;  /* the working directory, as a canonical path */
    GHashTable *references; /* names that the current step uses; nullptr outside a step */
    bool is_dry_run;        /* checks the syntax: each command yields DRY_RUN_OUTPUT, unrun */
} DrakeScope;

constexpr char DRY_RUN_OUTPUT[] = "\x01";

/* Both search `scope`, then the environment, and return nullptr if `name` is undefined. The second
 * also reports that as an error, except that BASE defaults to the rule file's directory. */
const char *drake_lookup_variable(const DrakeScope *scope, const char *name);
const char *drake_require_variable(const DrakeScope *scope, const char *name, SourceSpan span);
void drake_set_variable(DrakeScope *scope, const char *name, const char *value, SourceSpan span);

/* Counts the leading letters, digits, underscores and hyphens of `text`. */
size_t drake_get_name_length(const char *text);

/* Returns the name in the $[name] that starts `text`, or nullptr. */
char *drake_parse_reference(const char *text);

typedef enum {
    AS_FILE_NAME, /* the result is pattern text */
    AS_VALUE,
    AS_OPTION,
    AS_SKIPPED /* an unused value: no variable is looked up and no command runs */
} DrakeWordMode;

/* Consumes a word, which may be empty, from `rest`. Returns nullptr on error. */
char *drake_parse_word(const DrakeScope *scope, SourceSpan *rest, DrakeWordMode mode);

/* As above, but first checks that the word ends its line, so that a refused line runs nothing. */
char *drake_parse_last_word(const DrakeScope *scope, SourceSpan *rest, DrakeWordMode mode,
                            const char *hint);
bool drake_line_has_command(const char *cursor);
void drake_skip_whitespace(SourceSpan *rest);

/* Consumes whitespace, a comment and the newline. Reports any other text, with `hint`. */
bool drake_end_line(ParseContext *context, SourceSpan *rest, const char *hint);

typedef struct {
    char *text; /* a pattern entry prefixed with BASE, or a tag without its % */
    SourceSpan span;
    bool is_tag, is_optional;
} DrakeFileEntry;

/* A parsed step or method. */
typedef struct {
    SourceSpan span;
    GArray *outputs, *inputs; /* DrakeFileEntry */
    GArray *options;          /* ParsedOption */
    Interpreter interpreter;
    bool has_interpreter;
    int timecheck; /* -1, 1, or 0 if unspecified */
    GString *body;
    GHashTable *variables, *references;
    char *directory;
    char *base;                  /* the canonical BASE, or nullptr */
    char *method_name;           /* may be nullptr */
    char *unsupported_message;   /* nullptr, or why the step cannot run */
    SourceSpan unsupported_span; /* of the cause */
} DrakeStep;

/* `rest` starts at the first output, or after a method's "name()". Returns nullptr on error. */
DrakeStep *drake_parse_step(DrakeScope *scope, SourceSpan *rest, bool is_method);
void drake_step_free(DrakeStep *step);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(DrakeStep, drake_step_free)

/* Adds each variable name that the body may use to `step->references`. */
void drake_collect_references(const DrakeStep *step);

/* Call it after the step's objects and parents are added to `builder`. */
void builder_set_drake_body(RuleBuilder *builder, const DrakeStep *step);

/* Takes all `steps` at once, because tags and variables relate them. */
void drake_add_rules(ParseContext *context, GPtrArray *steps);
