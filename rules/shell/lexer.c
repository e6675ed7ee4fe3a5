#include "rules/shell/lexer.h"

#include "rules/pattern/parse.h"

#include <string.h>

static constexpr int END_OF_INPUT = -1;
static constexpr int PLACEHOLDER = 0;
static constexpr unsigned MAX_NESTING_DEPTH = 200; /* bounds recursion */

typedef enum {
    LEX_NESTED, /* follows expansions recursively, as bash does */
    LEX_FLAT    /* recognises only '...', "..." and backslash escapes */
} ShellLexerMode;

typedef struct {
    size_t start, end; /* of the delimiter word after << */
    bool strips_tabs;
    unsigned command_id;
} HereDocument;

typedef struct {
    const char *text;
    size_t offset, end;
    ShellLexerMode mode;
    GArray *tokens;
    GArray *heredocs;                /* HereDocument; their bodies follow the current line */
    unsigned depth, expansion_depth; /* numbers of open command lists and expansions */
    bool is_in_backticks;
    GArray *elements; /* ShellElement; or nullptr */
    unsigned command_count;
} ShellLexer;

/* State of a command list and of its current simple command. */
typedef struct {
    unsigned case_depth;       /* open `case` statements, whose patterns end in an unmatched ) */
    unsigned word_count;       /* including the program name */
    unsigned command_id;       /* see ShellElement */
    bool expects_file;         /* the next word is a redirection target */
    bool expects_here_string;  /* the redirection is <<< */
    bool is_in_test;           /* inside [[ ]] */
    bool is_in_let;            /* the program is `let` */
    bool is_after_comparison;  /* the previous word is -eq or a similar operator */
    guint previous_word_token; /* index of the previous word's first token */
} CommandListState;

static void scan_list(ShellLexer *lexer, ShellElementKind kind, int terminator);
static bool scan_expansion(ShellLexer *lexer, ShellTokenKind kind);

bool shell_is_exempt_program(const char *program)
{
    static const char *const programs[] = {"grep", "egrep", "fgrep", "zgrep",
                                           "diff", "cmp",   nullptr};
    const char *slash = strrchr(program, '/');
    return g_strv_contains(programs, slash ? slash + 1 : program);
}

static int peek_char(const ShellLexer *lexer, size_t lookahead)
{
    return lexer->offset + lookahead < lexer->end ? (guchar)lexer->text[lexer->offset + lookahead]
                                                  : END_OF_INPUT;
}

static bool is_in_set(int c, const char *set)
{
    return c > 0 && strchr(set, c);
}

static bool accept_text(ShellLexer *lexer, const char *text)
{
    const size_t length = strlen(text);
    if (lexer->offset + length > lexer->end ||
        memcmp(lexer->text + lexer->offset, text, length) != 0)
        return false;
    lexer->offset += length;
    return true;
}

static void add_token(ShellLexer *lexer, ShellTokenKind kind, size_t start, size_t end)
{
    const ShellToken token = {kind, start, end, lexer->depth,
                              .is_in_backticks = lexer->is_in_backticks};
    g_array_append_val(lexer->tokens, token);
}

static void add_element(const ShellLexer *lexer, ShellElementKind kind, size_t start,
                        unsigned command_id)
{
    const ShellElement element = {kind, start, lexer->offset, command_id};
    if (lexer->elements)
        g_array_append_val(lexer->elements, element);
}

/* Consumes one character. A placeholder yields a token of `kind`. */
static void consume_char(ShellLexer *lexer, ShellTokenKind kind)
{
    if (peek_char(lexer, 0) == PLACEHOLDER)
        add_token(lexer, kind, lexer->offset, lexer->offset + 1);
    if (peek_char(lexer, 0) != END_OF_INPUT)
        lexer->offset++;
}

static void set_arithmetic(const ShellLexer *lexer, guint first_token)
{
    for (guint i = first_token; i < lexer->tokens->len; i++) {
        ShellToken *token = &g_array_index(lexer->tokens, ShellToken, i);
        /* A placeholder in a nested $(...) is only an argument, and is not evaluated. */
        token->is_arithmetic |= token->depth == lexer->depth;
    }
}

/* Starts after the opening quote. */
static void scan_string(ShellLexer *lexer, ShellTokenKind kind)
{
    const int quote = kind == TOKEN_DOUBLE_QUOTED ? '"' : '\'';
    const guint first_token = lexer->tokens->len;
    bool has_whitespace = false;
    while (peek_char(lexer, 0) != END_OF_INPUT && peek_char(lexer, 0) != quote) {
        has_whitespace |= is_in_set(peek_char(lexer, 0), " \t\n");
        const bool may_expand = kind == TOKEN_DOUBLE_QUOTED ||
                                (kind == TOKEN_ANSI_QUOTED && peek_char(lexer, 0) == '\\');
        if (!may_expand || !scan_expansion(lexer, kind))
            consume_char(lexer, kind);
    }
    consume_char(lexer, kind);
    for (guint i = first_token; i < lexer->tokens->len; i++) {
        ShellToken *token = &g_array_index(lexer->tokens, ShellToken, i);
        token->is_in_phrase |= has_whitespace && token->depth == lexer->depth;
    }
}

static bool scan_quotes(ShellLexer *lexer)
{
    if (accept_text(lexer, "'"))
        scan_string(lexer, TOKEN_SINGLE_QUOTED);
    else if (accept_text(lexer, "\""))
        scan_string(lexer, TOKEN_DOUBLE_QUOTED);
    else if (lexer->mode == LEX_NESTED && accept_text(lexer, "$'"))
        scan_string(lexer, TOKEN_ANSI_QUOTED);
    else
        return false;
    return true;
}

/* Consumes input until `open_count` brackets are closed. */
static void scan_arithmetic(ShellLexer *lexer, const char brackets[2], int open_count)
{
    const guint first_token = lexer->tokens->len;
    while (open_count > 0 && peek_char(lexer, 0) != END_OF_INPUT) {
        if (scan_expansion(lexer, TOKEN_UNQUOTED))
            continue;
        open_count += (peek_char(lexer, 0) == brackets[0]) - (peek_char(lexer, 0) == brackets[1]);
        consume_char(lexer, TOKEN_UNQUOTED);
    }
    set_arithmetic(lexer, first_token);
}

/* Starts after ${. Quoting restarts there, except for ' inside double quotes. */
static void scan_parameter(ShellLexer *lexer, ShellTokenKind outer_kind)
{
    while (g_ascii_isalnum(peek_char(lexer, 0)) || is_in_set(peek_char(lexer, 0), "_!"))
        lexer->offset++;
    if (accept_text(lexer, "["))
        scan_arithmetic(lexer, "[]", 1);
    const bool is_substring = peek_char(lexer, 0) == ':' && !is_in_set(peek_char(lexer, 1), "-=?+");
    const guint first_token = lexer->tokens->len;
    while (peek_char(lexer, 0) != END_OF_INPUT && !accept_text(lexer, "}")) {
        const bool allows_quotes = outer_kind == TOKEN_UNQUOTED || peek_char(lexer, 0) == '"';
        if (!(allows_quotes && scan_quotes(lexer)) && !scan_expansion(lexer, TOKEN_UNQUOTED))
            consume_char(lexer, TOKEN_UNQUOTED);
    }
    if (is_substring)
        set_arithmetic(lexer, first_token);
}

static void scan_backticks(ShellLexer *lexer)
{
    const ShellLexer outer = *lexer;
    size_t body_end = lexer->offset;
    while (body_end < outer.end && lexer->text[body_end] != '`')
        body_end += lexer->text[body_end] == '\\' ? 2 : 1;
    lexer->end = MIN(body_end, outer.end);
    lexer->is_in_backticks = true;
    scan_list(lexer, ELEMENT_SUBSTITUTION, END_OF_INPUT);
    lexer->end = outer.end;
    lexer->is_in_backticks = outer.is_in_backticks;
    accept_text(lexer, "`");
}

/* Consumes an escape or an expansion. Returns false if none is next. */
static bool scan_expansion(ShellLexer *lexer, ShellTokenKind kind)
{
    if (lexer->mode != LEX_NESTED) {
        const bool is_escape = accept_text(lexer, "\\");
        lexer->offset += is_escape && peek_char(lexer, 0) != END_OF_INPUT;
        return is_escape;
    }
    if (!is_in_set(peek_char(lexer, 0), "\\$`") || lexer->expansion_depth >= MAX_NESTING_DEPTH)
        return false;
    lexer->expansion_depth++;
    if (accept_text(lexer, "`"))
        scan_backticks(lexer);
    else if (peek_char(lexer, 1) == PLACEHOLDER) {
        add_token(lexer, TOKEN_METACHARACTER, lexer->offset, lexer->offset + 1);
        lexer->offset++;
    } else if (accept_text(lexer, "\\"))
        consume_char(lexer, kind);
    else if (accept_text(lexer, "$(("))
        scan_arithmetic(lexer, "()", 2);
    else if (accept_text(lexer, "$["))
        scan_arithmetic(lexer, "[]", 1);
    else if (accept_text(lexer, "$("))
        scan_list(lexer, ELEMENT_SUBSTITUTION, ')');
    else if (accept_text(lexer, "${"))
        scan_parameter(lexer, kind);
    else if (!accept_text(lexer, "$$"))
        lexer->offset++;
    lexer->expansion_depth--;
    return true;
}

static void scan_word_part(ShellLexer *lexer)
{
    if (!scan_quotes(lexer) && !scan_expansion(lexer, TOKEN_UNQUOTED))
        consume_char(lexer, TOKEN_UNQUOTED);
}

static bool is_at_separator(const ShellLexer *lexer)
{
    const int c = peek_char(lexer, 0);
    return c == END_OF_INPUT || is_in_set(c, " \t\n;&|()<>") ||
           (c == '`' && lexer->mode != LEX_NESTED);
}

static void scan_word(ShellLexer *lexer)
{
    while (!is_at_separator(lexer))
        scan_word_part(lexer);
}

/* Returns the offset of `delimiter` on its own line, or the end of the input. */
static size_t find_heredoc_end(const ShellLexer *lexer, const HereDocument *heredoc,
                               const char *delimiter)
{
    for (ShellLexer line = *lexer; peek_char(&line, 0) != END_OF_INPUT;) {
        while (heredoc->strips_tabs && accept_text(&line, "\t"))
            continue;
        const size_t start = line.offset;
        if (accept_text(&line, delimiter) &&
            (peek_char(&line, 0) == END_OF_INPUT || peek_char(&line, 0) == '\n'))
            return start;
        while (peek_char(&line, 0) != END_OF_INPUT && !accept_text(&line, "\n"))
            line.offset++;
    }
    return lexer->end;
}

static void scan_heredoc(ShellLexer *lexer, const HereDocument *heredoc)
{
    g_autofree char *word = g_strndup(lexer->text + heredoc->start, heredoc->end - heredoc->start);
    g_autofree char *unquoted = g_shell_unquote(word, nullptr);
    const char *delimiter = unquoted ? unquoted : word;
    const bool is_quoted = !g_str_equal(word, delimiter);
    const size_t end = lexer->end;
    const size_t body_end = find_heredoc_end(lexer, heredoc, delimiter);
    const guint first_token = lexer->tokens->len;
    const size_t body_start = lexer->offset;
    lexer->end = body_end;
    while (peek_char(lexer, 0) != END_OF_INPUT)
        if (is_quoted || !scan_expansion(lexer, TOKEN_HEREDOC))
            consume_char(lexer, is_quoted ? TOKEN_QUOTED_HEREDOC : TOKEN_HEREDOC);
    add_element(lexer, is_quoted ? ELEMENT_QUOTED_HEREDOC : ELEMENT_HEREDOC, body_start,
                heredoc->command_id);
    lexer->end = end;
    accept_text(lexer, delimiter);
    if (is_quoted && lexer->tokens->len > first_token) {
        add_token(lexer, TOKEN_HEREDOC_START, heredoc->start, heredoc->end);
        if (body_end < end)
            add_token(lexer, TOKEN_HEREDOC_END, body_end, lexer->offset);
    }
    accept_text(lexer, "\n");
}

/* Starts after <<. */
static void queue_heredoc(ShellLexer *lexer, unsigned command_id)
{
    HereDocument heredoc = {.strips_tabs = accept_text(lexer, "-"), .command_id = command_id};
    while (is_in_set(peek_char(lexer, 0), " \t"))
        lexer->offset++;
    heredoc.start = lexer->offset;
    const guint token_count = lexer->tokens->len;
    scan_word(lexer);
    heredoc.end = lexer->offset;
    if (lexer->tokens->len == token_count &&
        !memchr(lexer->text + heredoc.start, '\n', heredoc.end - heredoc.start))
        g_array_append_val(lexer->heredocs, heredoc);
}

/* Returns whether the program name follows `word`. The flat modes also skip wrapper programs. */
static bool is_command_prefix(const ShellLexer *lexer, const char *word)
{
    static const char *const reserved[] = {"!",  "{",     "if",    "then", "elif", "else",
                                           "do", "while", "until", "time", nullptr};
    static const char *const wrappers[] = {"exec", "env", "nice", "nohup", nullptr};
    const bool is_flat = lexer->mode != LEX_NESTED;
    const size_t name_length = is_flat ? get_identifier_length(word)
                                       : strspn(word, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_");
    return g_strv_contains(reserved, word) || (is_flat && g_strv_contains(wrappers, word)) ||
           (name_length > 0 && word[name_length] == '=');
}

static void scan_list_word(ShellLexer *lexer, CommandListState *list)
{
    static const char *const comparisons[] = {"-eq", "-ne", "-lt", "-le", "-gt", "-ge", nullptr};
    const size_t start = lexer->offset;
    const guint first_token = lexer->tokens->len;
    scan_word(lexer);
    g_autofree char *word = g_strndup(lexer->text + start, lexer->offset - start);
    const bool is_comparison = list->is_in_test && g_strv_contains(comparisons, word);
    if (is_comparison || list->is_after_comparison || list->is_in_let)
        set_arithmetic(lexer, is_comparison ? list->previous_word_token : first_token);
    list->is_after_comparison = is_comparison;
    list->previous_word_token = first_token;
    list->is_in_test &= !g_str_equal(word, "]]");
    ShellElementKind kind = ELEMENT_WORD;
    if (list->expects_file)
        kind = list->expects_here_string ? ELEMENT_HERE_STRING : ELEMENT_REDIRECTION;
    else if (list->word_count == 0 && is_command_prefix(lexer, word))
        kind = ELEMENT_PREFIX;
    add_element(lexer, kind, start, list->command_id);
    list->expects_file = list->expects_here_string = false;
    if (kind == ELEMENT_WORD && list->word_count++ == 0) {
        if (lexer->tokens->len == first_token + 1 && word[strspn(word, "'\"")] == '\0' &&
            lexer->offset - start == 1 + 2 * strlen(word))
            g_array_index(lexer->tokens, ShellToken, first_token).is_program = true;
        list->is_in_let = g_str_equal(word, "let");
        list->is_in_test |= g_str_equal(word, "[[");
        list->case_depth += g_str_equal(word, "case");
        list->case_depth -= list->case_depth > 0 && g_str_equal(word, "esac");
    }
}

static bool scan_redirection(ShellLexer *lexer, CommandListState *list)
{
    const size_t start = lexer->offset;
    if (lexer->depth < MAX_NESTING_DEPTH &&
        (accept_text(lexer, "<(") || accept_text(lexer, ">("))) {
        scan_list(lexer, ELEMENT_SUBSTITUTION, ')');
        list->word_count += !list->expects_file;
        list->expects_file = false;
    } else if (peek_char(lexer, 2) != '<' && accept_text(lexer, "<<")) {
        queue_heredoc(lexer, list->command_id);
    } else if (accept_text(lexer, "<<<")) {
        list->expects_file = list->expects_here_string = true;
    } else if (accept_text(lexer, "&>") || accept_text(lexer, ">&") || accept_text(lexer, "<&") ||
               accept_text(lexer, ">|") || accept_text(lexer, "<") || accept_text(lexer, ">")) {
        list->expects_file = true;
    } else {
        return false;
    }
    add_element(lexer, ELEMENT_REDIRECTION, start, list->command_id);
    return true;
}

/* Consumes the operator that terminates a simple command. */
static void scan_operator(ShellLexer *lexer, CommandListState *list)
{
    static const char *const long_operators[] = {"||", "|&", "&&", ";;&", ";;", ";&", nullptr};
    const size_t start = lexer->offset;
    if (accept_text(lexer, "\n")) {
        add_element(lexer, ELEMENT_OPERATOR, start, list->command_id);
        g_autoptr(GArray) heredocs = lexer->heredocs;
        lexer->heredocs = g_array_new(false, false, sizeof(HereDocument));
        for (guint i = 0; i < heredocs->len; i++)
            scan_heredoc(lexer, &g_array_index(heredocs, HereDocument, i));
    } else if (accept_text(lexer, "((")) {
        scan_arithmetic(lexer, "()", 2);
        add_element(lexer, ELEMENT_OPERATOR, start, list->command_id);
    } else if (lexer->depth < MAX_NESTING_DEPTH && accept_text(lexer, "(")) {
        scan_list(lexer, ELEMENT_SUBSHELL, ')');
    } else {
        for (size_t i = 0; long_operators[i] && !accept_text(lexer, long_operators[i]); i++)
            continue;
        lexer->offset += lexer->offset == start;
        add_element(lexer, ELEMENT_OPERATOR, start, list->command_id);
    }
    *list = (CommandListState){.case_depth = list->case_depth,
                               .command_id = lexer->command_count++,
                               .is_in_test = list->is_in_test};
}

static void scan_list(ShellLexer *lexer, ShellElementKind kind, int terminator)
{
    CommandListState list = {.command_id = lexer->command_count++};
    add_element(lexer, kind, lexer->offset - (kind == ELEMENT_SUBSHELL), list.command_id);
    lexer->depth++;
    for (int c = peek_char(lexer, 0); c != END_OF_INPUT; c = peek_char(lexer, 0)) {
        if (c == terminator && list.case_depth == 0) {
            lexer->offset++;
            break;
        }
        if (accept_text(lexer, " ") || accept_text(lexer, "\t") || accept_text(lexer, "\\\n") ||
            scan_redirection(lexer, &list))
            continue;
        if (c == '#')
            while (peek_char(lexer, 0) != END_OF_INPUT && peek_char(lexer, 0) != '\n')
                consume_char(lexer, TOKEN_COMMENT);
        else if (is_in_set(c, "\n;&|()"))
            scan_operator(lexer, &list);
        else
            scan_list_word(lexer, &list);
    }
    add_element(lexer, ELEMENT_LIST_END, lexer->offset, list.command_id);
    lexer->depth--;
}

static int compare_tokens(const void *left, const void *right)
{
    const ShellToken *a = left, *b = right;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    return (a->end > b->end) - (a->end < b->end);
}

static GArray *scan_script(const GString *text, GArray *elements)
{
    ShellLexer lexer = {
        text->str, .end = text->len, .tokens = g_array_new(false, false, sizeof(ShellToken)),
        .heredocs = g_array_new(false, false, sizeof(HereDocument)), .elements = elements};
    scan_list(&lexer, ELEMENT_SUBSTITUTION, END_OF_INPUT);
    g_array_unref(lexer.heredocs);
    return lexer.tokens;
}

GArray *shell_scan_tokens(const GString *text)
{
    GArray *tokens = scan_script(text, nullptr);
    g_array_sort(tokens, compare_tokens);
    return tokens;
}

GArray *shell_scan_elements(const GString *text)
{
    GArray *elements = g_array_new(false, false, sizeof(ShellElement));
    g_array_unref(scan_script(text, elements));
    return elements;
}

/* `quote` is the open quote: 0, ', ", $ for $'...', or < in a here-document. */
static bool is_escapable(int c, int quote)
{
    return quote ? is_in_set(c, quote == '$'   ? "'\"\\"
                                : quote == '"' ? "\"$`\\\n"
                                               : "$`\\\n")
                 : c > 0;
}

void shell_unquote_element(const GString *text, const ShellElement *element, GString *value,
                           GArray *offsets)
{
    g_autoptr(GArray) tokens = g_array_new(false, false, sizeof(ShellToken));
    ShellLexer lexer = {text->str, element->start, element->end, .tokens = tokens,
                        .heredocs = g_array_new(false, false, sizeof(HereDocument))};
    const bool is_verbatim = element->kind == ELEMENT_QUOTED_HEREDOC;
    int quote = is_verbatim || element->kind == ELEMENT_HEREDOC ? '<' : 0;
    for (int c; (c = peek_char(&lexer, 0)) != END_OF_INPUT;) {
        const bool may_escape = !is_verbatim && quote != '\'';
        if (may_escape && c == '\\' && is_escapable(peek_char(&lexer, 1), quote)) {
            if (peek_char(&lexer, 1) != '\n')
                g_string_append_c(value, (char)peek_char(&lexer, 1));
            lexer.offset += 2;
        } else if (quote ? quote != '<' && c == (quote == '"' ? '"' : '\'') : is_in_set(c, "'\"")) {
            quote = quote ? 0 : c;
            lexer.offset++;
        } else if (!quote && accept_text(&lexer, "$'")) {
            quote = '$';
        } else if (may_escape && quote != '$' && c != '\\' && peek_char(&lexer, 1) != PLACEHOLDER &&
                   scan_expansion(&lexer, quote ? TOKEN_DOUBLE_QUOTED : TOKEN_UNQUOTED)) {
            g_string_append_c(value, 'x');
        } else {
            if (c == PLACEHOLDER)
                g_array_append_val(offsets, lexer.offset);
            g_string_append_c(value, text->str[lexer.offset++]);
        }
    }
    g_array_unref(lexer.heredocs);
}

GArray *shell_split_words(const char *command)
{
    g_autoptr(GArray) tokens = g_array_new(false, false, sizeof(ShellToken));
    ShellLexer lexer = {command, .end = strlen(command), .mode = LEX_FLAT, .tokens = tokens};
    GArray *words = g_array_new(false, false, sizeof(ShellWord));
    bool expects_program = true;
    int redirection = 0;
    for (int c; (c = peek_char(&lexer, 0)) != END_OF_INPUT;) {
        if (accept_text(&lexer, "\\\n"))
            continue;
        if (is_at_separator(&lexer)) {
            if (c == '<' || c == '>')
                redirection = c;
            else if (c == '(' || (!redirection && is_in_set(c, "\n;|&`")))
                expects_program = true, redirection = 0;
            lexer.offset++;
            continue;
        }
        ShellWord word = {redirection == '>' ? WORD_OUTPUT : WORD_ARGUMENT,
                          .start = command + lexer.offset};
        if (c == '#') {
            word.role = WORD_COMMENT;
            lexer.offset += strcspn(word.start, "\n");
        } else {
            scan_word(&lexer);
        }
        word.end = command + lexer.offset;
        if (c != '#' && !redirection && expects_program) {
            g_autofree char *text = g_strndup(word.start, word.end - word.start);
            word.role = WORD_PROGRAM;
            expects_program = is_command_prefix(&lexer, text);
        }
        redirection = word.end - word.start == 2 && memcmp(word.start, "-o", 2) == 0 ? '>' : 0;
        g_array_append_val(words, word);
    }
    return words;
}

const char *shell_skip_substitution(const char *start, const char *end)
{
    g_autoptr(GArray) tokens = g_array_new(false, false, sizeof(ShellToken));
    ShellLexer lexer = {start, strlen("$("), end - start, LEX_FLAT, .tokens = tokens};
    for (int depth = 1; depth > 0; scan_word_part(&lexer)) {
        if (peek_char(&lexer, 0) == END_OF_INPUT)
            return nullptr;
        depth += (peek_char(&lexer, 0) == '(') - (peek_char(&lexer, 0) == ')');
    }
    return start + lexer.offset;
}
