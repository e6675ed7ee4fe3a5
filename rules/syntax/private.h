/* Parser state and helpers shared by both syntaxes. Errors and warnings accumulate in the
 * ParseContext. The caller frees every returned `char *`. */
#pragma once

#include "rules/pattern/date_format.h"
#include "rules/shell/lexer.h"
#include "rules/syntax/blanks.h"
#include "rules/syntax/load.h"
#include "rules/syntax/pattern_entry.h"

/* A range of a source file's text. */
typedef struct {
    const char *file; /* interned */
    unsigned line;    /* of `start` */
    const char *line_start, *start, *end;
} SourceSpan;

/* Returns the suffix of `span` that starts at `cursor`. */
SourceSpan span_seek(SourceSpan span, const char *cursor);

/* Removes and returns the first line of `rest`, optionally with its backslash continuations. */
SourceSpan span_take_line(SourceSpan *rest, bool allows_continuation);

/* Moves the text before `separator` to `field`. If there is none, moves all and returns false. */
bool span_take_field(SourceSpan *rest, char separator, SourceSpan *field);

/* Returns the trimmed text of `span`, with continuation lines joined. */
char *span_get_text(SourceSpan span);

/* A hash table that owns its string keys and values. It converts to sorted NAME=VALUE strings. */
GHashTable *string_table_new(void);
char **string_table_to_environment(GHashTable *table);

/* Returns a message suffix that suggests the key of `table` closest to `name`, or "". */
char *suggest_table_key(const char *name, GHashTable *table);

/* One parse of a rule file and the files beside it. */
typedef struct {
    const RuleRequest *request;
    const SystemInterface *system;
    char *directory;
    GPtrArray *rules, *compressed;
    GArray *problems;
    GPtrArray *files, *texts;
    GPtrArray *errors, *warnings;
    GHashTable *message_keys; /* suppresses duplicate messages */
    GHashTable *overridable;  /* name to value, for RuleSet.variables */
    GHashTable *overrides;    /* name to -D value */
    size_t error_count;       /* includes duplicates */
    size_t total_cost;
    bool is_aborted;
} ParseContext;

constexpr unsigned MAX_MESSAGES = 200; /* for errors and for warnings */

/* Costs in bytes. Their total is limited, which bounds the time and memory of a parse. */
constexpr size_t WORD_COST = 128;
constexpr size_t PATTERN_COST = 256;
constexpr size_t INDEXED_BYTE_COST = 16;
constexpr size_t FILE_COST = 65536; /* also of a command */

/* Takes ownership of `directory`. */
ParseContext parse_context_new(const RuleRequest *request, char *directory);
void parse_context_clear(ParseContext *context);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ParseContext, parse_context_clear)

/* Both set `file_span` to the content, with LF line endings and no trailing whitespace. The second
 * takes ownership of `text`. */
bool parse_load_file(ParseContext *context, const char *path, SourceSpan *file_span,
                     GError **error);
bool parse_load_text(ParseContext *context, const char *name, GString *text, SourceSpan *file_span,
                     GError **error);

/* A message points at the text that it quotes, if `span` contains it. Errors return false. */
bool parse_add_error(ParseContext *context, SourceSpan span, const char *format, ...)
    G_GNUC_PRINTF(3, 4);
void parse_add_warning(ParseContext *context, SourceSpan span, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

/* Aborts the parse if the total exceeds the limit. Returns false if the parse is aborted. */
bool parse_add_cost(ParseContext *context, SourceSpan span, size_t bytes);

mode_t parse_get_file_mode(const ParseContext *context, const char *canonical_path);

typedef struct {
    ParseContext *context;
    GHashTable *values; /* a string table */
} MacroTable;

/* `rest` is the line after "Define;". */
void macros_parse_define(const MacroTable *macros, SourceSpan rest);

/* Parses "name;value;" and any comment, and expands `value`. The caller frees both strings. */
bool macros_parse_pair(const MacroTable *macros, SourceSpan rest, const char *keyword, char **name,
                       char **value);

/* Returns the text of `span` with each defined $name$ replaced, or nullptr if it is too large. */
char *macros_expand_span(const MacroTable *macros, SourceSpan span);

/* Reports an unexpanded $name$ or %name% in `path`. */
bool macros_check_path(const MacroTable *macros, const char *path, SourceSpan span);

/* Returns the first defined %name% in `text`, including the percent signs, or nullptr. */
char *macros_find_loop(const MacroTable *macros, const char *text);

/* Calls `visit` with the nullptr-terminated `texts` for each combination of the loop items in
 * texts[0], until it returns false. */
typedef bool MacroLoopVisitor(char **texts, void *data);
bool macros_expand_loops(const MacroTable *macros, char **texts, SourceSpan span,
                         MacroLoopVisitor *visit, void *data);

/* Calling order: objects, parents, command and options, then builder_finish. */
typedef struct {
    ParseContext *context;
    SourceSpan span;
    Rule *rule;
    PatternContext pattern_context;
    GPtrArray *objects;
    GArray *parents, *parts;
    GString *text;        /* literal command text since the last placeholder */
    GHashTable *entries;  /* pattern to 1 + parent index, or to -1 - object index */
    char *auxiliary;      /* the [* *] of any object, which applies to all */
    bool has_date_format; /* an object or parent has one, which enables them in the command */
    size_t initial_error_count;
} RuleBuilder;

typedef struct {
    char *name, *value;
    SourceSpan span;
} ParsedOption;

/* Returns an array of ParsedOption that owns their strings. */
GArray *parsed_options_new(void);

RuleBuilder rule_builder_new(ParseContext *context, SourceSpan span, bool bare_variables);
void rule_builder_clear(RuleBuilder *builder);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(RuleBuilder, rule_builder_clear)

bool builder_is_valid(const RuleBuilder *builder);
void builder_add_object(RuleBuilder *builder, const char *text, SourceSpan span);

/* Returns nullptr on error. The result is valid until the next parent is added. */
Parent *builder_add_parent(RuleBuilder *builder, const char *text, SourceSpan span,
                           unsigned entry_index);
void builder_set_option(RuleBuilder *builder, const ParsedOption *option);
void builder_set_command(RuleBuilder *builder, const char *command, SourceSpan span);
void builder_add_part(RuleBuilder *builder, CommandPartKind kind, int index, const char *text,
                      size_t length);

/* Return bit masks of the date fields and captures that the objects determine. */
unsigned builder_get_fields(const RuleBuilder *builder);
unsigned builder_get_captures(const RuleBuilder *builder);

/* Returns false and adds nothing unless the objects determine `variable`. */
bool builder_add_time_variable(RuleBuilder *builder, TimeVariable variable, const char *text);

/* Adds the valid date `format` of `length` bytes, or reports that the objects do not determine it.
 */
void builder_add_date_format(RuleBuilder *builder, const char *format, size_t length,
                             SourceSpan span);

/* Parses `word` as a path relative to the rule file. Returns a new pattern, or nullptr. */
Pattern *builder_parse_word(RuleBuilder *builder, ShellWord word);

/* Adds the scripts in `command` as parents. Call it after all other parents are added. */
void builder_add_scripts(RuleBuilder *builder, const char *command, SourceSpan span);

/* Moves the rule to the context, if it is valid. */
void builder_finish(RuleBuilder *builder);

void parse_dependency_file(const MacroTable *macros, SourceSpan file_span);

/* Takes ownership of the string table `variables`. Returns the variables at the end of the file. */
GHashTable *parse_drakefile(ParseContext *context, GHashTable *variables, SourceSpan file_span);

/* Adds to the problems, or else to the compressed types. Returns whether `name` was read. */
bool parse_pattern_list(const MacroTable *macros, const char *name, bool is_problems_file);

void spell_check_entry(ParseContext *context, SourceSpan span, const char *entry,
                       bool bare_variables);
void spell_check_command(ParseContext *context, SourceSpan span, const char *command);

/* Warns of typographic quotes outside real ones, and records them in the rule's command. */
void builder_check_quotes(RuleBuilder *builder, const char *command, SourceSpan span);
void lint_rules(ParseContext *context, const RuleSet *rules);
