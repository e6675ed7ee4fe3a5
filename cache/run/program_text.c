#include "cache/run/program_text.h"

#include "cache/base/error.h"

#include <errno.h>
#include <string.h>

const Language LANGUAGE_PYTHON = {"Python", "'\"", "#", ""};
const Language LANGUAGE_R = {"R", "'\"`", "#", ""};
const Language LANGUAGE_RUBY = {"Ruby", "'\"`", "#", "#"};
const Language LANGUAGE_NODE = {"JavaScript", "'\"`", "//", ""};
const Language LANGUAGE_PERL = {"Perl", "'\"`", "#", "$@"};
const Language LANGUAGE_PHP = {"PHP", "'\"`", "#", "$"};
const Language LANGUAGE_JULIA = {"Julia", "\"`", "#", "$"};
const Language LANGUAGE_LUA = {"Lua", "'\"", "--", ""};
const Language LANGUAGE_AWK = {"awk", "\"", "#", ""};
const Language LANGUAGE_SED = {"sed", "", "#", ""};
const Language LANGUAGE_JQ = {"jq", "\"", "#", ""};
const Language LANGUAGE_SQL = {"SQL", "'\"", "--", ""};
const Language LANGUAGE_GNUPLOT = {"gnuplot", "'\"`", "#", "`"};

/* The lexical context at `offset` in a program. */
typedef struct {
    const Language *language;
    const GString *text;
    size_t offset;
    char quote; /* of the open string literal, or 0 */
    size_t quote_length;
    bool is_raw;       /* the literal does not interpret \xNN */
    bool is_formatted; /* a Python f-string */
    bool is_in_comment;
} LiteralScanner;

static bool has_string_prefix(const LiteralScanner *scanner, char letter)
{
    const char *text = scanner->text->str;
    bool is_found = false;
    size_t start = scanner->offset;
    for (; start > 0 && g_ascii_isalpha(text[start - 1]); start--)
        is_found |= g_ascii_tolower(text[start - 1]) == letter;
    return is_found && scanner->offset - start <= 2 &&
           strspn(text + start, "rRbBfFtT") == scanner->offset - start;
}

static bool is_at_triple_quote(const LiteralScanner *scanner)
{
    const char *cursor = scanner->text->str + scanner->offset;
    return cursor[1] == cursor[0] && cursor[2] == cursor[0];
}

static void open_literal(LiteralScanner *scanner)
{
    const bool is_python = scanner->language == &LANGUAGE_PYTHON;
    scanner->quote = scanner->text->str[scanner->offset];
    scanner->quote_length = is_python && is_at_triple_quote(scanner) ? 3 : 1;
    scanner->is_formatted = is_python && has_string_prefix(scanner, 'f');
    scanner->is_raw = is_python || scanner->language == &LANGUAGE_R
                          ? has_string_prefix(scanner, 'r')
                          : scanner->language == &LANGUAGE_RUBY && scanner->quote == '\'';
    scanner->offset += scanner->quote_length;
}

/* Advances to the next placeholder. Returns false at the end of the text. */
static bool find_placeholder(LiteralScanner *scanner)
{
    const char *text = scanner->text->str;
    while (text[scanner->offset]) {
        const char *cursor = text + scanner->offset;
        if (scanner->is_in_comment) {
            scanner->is_in_comment = *cursor != '\n';
            scanner->offset++;
        } else if (*cursor == '\\' && cursor[1]) {
            scanner->offset += 2;
        } else if (!scanner->quote && strchr(scanner->language->quotes, *cursor)) {
            open_literal(scanner);
        } else if (*cursor == scanner->quote &&
                   (scanner->quote_length == 1 || is_at_triple_quote(scanner))) {
            scanner->offset += scanner->quote_length;
            scanner->quote = 0;
            scanner->is_raw = scanner->is_formatted = false;
        } else {
            scanner->is_in_comment = !scanner->quote &&
                                     (cursor == text || g_ascii_isspace(cursor[-1])) &&
                                     g_str_has_prefix(cursor, scanner->language->comment);
            scanner->offset++;
        }
    }
    return scanner->offset < scanner->text->len;
}

/* Returns whether `value` contains syntax of a sed script, or the delimiter of its s command. */
static bool has_sed_syntax(const char *script, const char *value)
{
    return strpbrk(value, "\\&") ||
           (script[0] == 's' && g_ascii_ispunct(script[1]) && strchr(value, script[1]));
}

static bool is_literal_text(const LiteralScanner *scanner, const char *value)
{
    const Language *language = scanner->language;
    if (strpbrk(value, "\n\r"))
        return false;
    if (scanner->is_in_comment)
        return true;
    if (language == &LANGUAGE_SED)
        return !has_sed_syntax(scanner->text->str, value);
    if (!scanner->quote)
        return !strpbrk(value, language->quotes) && !strpbrk(value, "\\;(){}$`#");
    if (strchr(value, scanner->quote) || (scanner->is_formatted && strpbrk(value, "{}")) ||
        (scanner->quote != '\'' && strpbrk(value, language->interpolated)) ||
        (scanner->quote == '`' && strpbrk(value, "$;&|<>()")))
        return false;
    /* Ruby's %q(...) and regex literals are not scanned, so its single quote is uncertain. */
    if (language == &LANGUAGE_RUBY)
        return !strchr(value, '\\') && !strstr(value, "#{") && !strchr(value, '"');
    return scanner->is_raw ? !g_str_has_suffix(value, "\\") : !strchr(value, '\\');
}

bool fail_with_unsafe_value(GError **error, const char *value, const char *language_name)
{
    g_autofree char *escaped = g_strescape(value, nullptr);
    return fail_with_code(error, EINVAL,
                          "\"%s\" cannot stay text within the command's %s code: pass it as an "
                          "argument or in the environment",
                          escaped, language_name);
}

bool program_text_check_values(const Language *language, const Fragment *program, GError **error)
{
    LiteralScanner scanner = {.language = language, .text = program->text};
    for (guint i = 0; find_placeholder(&scanner); i++, scanner.offset++) {
        g_autofree char *value = join_shell_words(program->values->pdata[i]);
        if (!is_literal_text(&scanner, value))
            return fail_with_unsafe_value(error, value, language->name);
    }
    return true;
}

/* Python, R, Ruby and JavaScript all read \xNN within a string, and reject it elsewhere. */
static void append_escaped(GString *program, const char *value)
{
    for (const char *c = value; *c; c++)
        if (*c == ' ' || is_shell_safe((char[]){*c, '\0'}))
            g_string_append_c(program, *c);
        else
            g_string_append_printf(program, "\\x%02x", *c);
}

/* Sets `error` for the first value that a raw literal cannot hold, and continues. */
static char *write_program(const Expansion *expansion, GError **error)
{
    static const Language *const languages[] = {[INTERPRETER_PYTHON] = &LANGUAGE_PYTHON,
                                                [INTERPRETER_R] = &LANGUAGE_R,
                                                [INTERPRETER_RUBY] = &LANGUAGE_RUBY,
                                                [INTERPRETER_NODE] = &LANGUAGE_NODE};
    LiteralScanner scanner = {.language =
                                  languages[expansion->invocation->rule->command.interpreter],
                              .text = expansion->text};
    GString *program = g_string_new(expansion->text->str);
    for (guint i = 0; find_placeholder(&scanner); i++) {
        g_autofree char *value = join_shell_words(expansion->values->pdata[i]);
        if (scanner.is_raw && !is_literal_text(&scanner, value) && !*error)
            fail_with_unsafe_value(error, value, scanner.language->name);
        if (scanner.is_raw)
            g_string_append(program, value);
        else
            append_escaped(program, value);
        g_string_append(program, expansion->text->str + ++scanner.offset);
    }
    return g_string_free(g_string_append_c(program, '\n'), false);
}

char *program_text_expand(const Expansion *expansion, GError **error)
{
    GError *value_error = nullptr;
    g_autofree char *program = write_program(expansion, &value_error);
    if (!value_error)
        return g_steal_pointer(&program);
    g_propagate_error(error, value_error);
    return nullptr;
}

char *program_text_format(const Expansion *expansion)
{
    g_autoptr(GError) error = nullptr;
    return write_program(expansion, &error);
}
