/* The shell lexer: tracks quoting to locate placeholders, words and command substitutions. Syntax
 * errors are left to bash. Detected scripts enter the keys, so a change in word boundaries or roles
 * can rebuild users' results. */
#pragma once

#include <glib.h>

typedef enum {
    /* Placeholders, by quoting context. */
    TOKEN_UNQUOTED,
    TOKEN_SINGLE_QUOTED,
    TOKEN_DOUBLE_QUOTED,
    TOKEN_ANSI_QUOTED, /* $'...' */
    TOKEN_HEREDOC,
    TOKEN_QUOTED_HEREDOC,
    TOKEN_COMMENT,
    /* Other text that must be rewritten. */
    TOKEN_METACHARACTER, /* a backslash or dollar sign directly before a placeholder */
    TOKEN_HEREDOC_START, /* the delimiter after << of a quoted here-document */
    TOKEN_HEREDOC_END    /* its terminating delimiter */
} ShellTokenKind;

typedef struct {
    ShellTokenKind kind;
    size_t start, end;
    unsigned depth;
    bool is_in_phrase;  /* the enclosing quotes also contain whitespace */
    bool is_arithmetic; /* bash evaluates the value as an expression */
    bool is_in_backticks;
    bool is_program; /* the placeholder is the entire program name */
} ShellToken;

/* `text` has a NUL byte for each placeholder. Returns a new array of ShellToken, by offset. */
GArray *shell_scan_tokens(const GString *text);

typedef enum {
    ELEMENT_PREFIX,      /* an assignment or reserved word before the program name */
    ELEMENT_WORD,        /* the program name or an argument */
    ELEMENT_REDIRECTION, /* the operator or its target */
    ELEMENT_HERE_STRING, /* the word after <<< */
    ELEMENT_HEREDOC,     /* a body; it follows the end of its command's line */
    ELEMENT_QUOTED_HEREDOC,
    ELEMENT_OPERATOR,     /* | |& || && & ; ;; ;& ;;& ((...)), a newline or a pattern's ) */
    ELEMENT_SUBSHELL,     /* opens a nested list, at its parenthesis */
    ELEMENT_SUBSTITUTION, /* opens a nested list, before the element of the enclosing word */
    ELEMENT_LIST_END
} ShellElementKind;

typedef struct {
    ShellElementKind kind;
    size_t start, end;
    unsigned command_id; /* equal for the elements of one simple command */
} ShellElement;

/* Returns a new array of the ShellElements of `text`, in the order in which they end. */
GArray *shell_scan_elements(const GString *text);

/* Appends the value of a word or here-document to `value`, with an x for each expansion. Appends
 * the offsets in `text` of the placeholders that it copies to `offsets`, an array of size_t. */
void shell_unquote_element(const GString *text, const ShellElement *element, GString *value,
                           GArray *offsets);

typedef enum {
    WORD_PROGRAM,
    WORD_ARGUMENT,
    WORD_OUTPUT, /* after > or -o */
    WORD_COMMENT
} ShellWordRole;

typedef struct {
    ShellWordRole role;
    const char *start, *end;
} ShellWord;

/* Returns a new array of ShellWord that points into `command`. Expansions and here-documents are
 * not parsed, which suffices to find file names but not to execute them. */
GArray *shell_split_words(const char *command);

/* Returns the position after the ")" that closes the "$(" at `start`, or nullptr if `end` comes
 * first. */
const char *shell_skip_substitution(const char *start, const char *end);

/* Returns whether exit status 1 of `program` is not an error, as for grep, diff and cmp. */
bool shell_is_exempt_program(const char *program);
