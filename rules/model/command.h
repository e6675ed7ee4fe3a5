/* A rule's command, as text and placeholders. The executor does the quoting. */
#pragma once

#include <stddef.h>

typedef enum {
    PART_TEXT,        /* `text`, as written */
    PART_OBJECTS,     /* OBJECT or OBJECTn: `index` is the entry index, or PART_ALL */
    PART_PARENTS,     /* DEPEND or DEPENDn: `index` is a Parent.entry_index, or PART_ALL */
    PART_PARENT,      /* a word that equals the pattern of Rule.parents[index] */
    PART_PARENT_LIST, /* DEPENDLIST */
    PART_FIELD,       /* a time variable: `index` is its DateField */
    PART_SHORT_YEAR,  /* YeaR */
    PART_CAPTURE,     /* `index` is the capture index */
    PART_VARIABLE,    /* a Drakefile's $[INPUT], $[OUTPUTS]...: `text` is the name */
    PART_DATE_FORMAT  /* {%d%b%Y} or {end:%F}: `text` is the format, without the braces */
} CommandPartKind;

constexpr int PART_ALL = -1;

typedef struct {
    CommandPartKind kind;
    int index;
    char *text; /* for a placeholder, its source text */
} CommandPart;

constexpr char TYPOGRAPHIC_QUOTES_HINT[] =
    "the command has typographic quotes, which quote nothing; write plain ' or \" instead";

typedef enum {
    INTERPRETER_SHELL,
    INTERPRETER_PYTHON,
    INTERPRETER_R,
    INTERPRETER_RUBY,
    INTERPRETER_NODE
} Interpreter;

typedef struct {
    char *text; /* for display: the source text, with definitions expanded */
    CommandPart *parts;
    size_t part_count;
    Interpreter interpreter;
    bool paths_in_environment;      /* INPUT, INPUT0, INPUTS, INPUTN, and the same for OUTPUT */
    bool tolerates_cleanup_failure; /* a failing rm or mkdir does not end it */
    bool has_typographic_quotes;    /* outside any real quotes */
    char **environment;             /* NAME=VALUE, nullptr-terminated, never nullptr */
} Command;
