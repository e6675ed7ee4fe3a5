#include "rules/shell/pipelines.h"

#include <stdint.h>
#include <string.h>

static constexpr size_t NO_OFFSET = SIZE_MAX;
static constexpr unsigned MAX_NESTING_DEPTH = 400; /* bounds recursion */

typedef struct {
    const GString *text;
    const GArray *elements;
    guint index; /* of the next element */
    unsigned depth;
    bool is_unbalanced;
    GArray *pipelines;
} PipelineParser;

/* The state of one command list. */
typedef struct {
    size_t start, end;    /* of the current pipeline; `start` is NO_OFFSET if none has begun */
    size_t program_start; /* of the current simple command, or NO_OFFSET */
    bool has_pipe;
    bool has_ended;       /* a separator has ended the and-or list */
    bool is_in_command;   /* reserved words are not recognised */
    bool expects_pattern; /* in a `case` statement */
    guint deciding_count; /* the length of `deciding` before the current simple command */
    GArray *deciding;     /* indexes of the pipelines that decide the and-or list's status */
} ListState;

static size_t parse_list(PipelineParser *parser, const char *terminator, GArray *deciding);

static bool is_text(const PipelineParser *parser, const ShellElement *element, const char *text)
{
    return element->end - element->start == strlen(text) &&
           memcmp(parser->text->str + element->start, text, strlen(text)) == 0;
}

static const ShellElement *take_element(PipelineParser *parser)
{
    return &g_array_index(parser->elements, ShellElement, parser->index++);
}

static void begin_command(ListState *list, size_t start)
{
    if (list->has_ended)
        g_array_set_size(list->deciding, 0);
    list->has_ended = false;
    list->start = MIN(list->start, start);
}

static void end_pipeline(PipelineParser *parser, ListState *list, ShellPipelineRole role)
{
    if (list->has_pipe && list->start != NO_OFFSET && list->end != NO_OFFSET) {
        const ShellPipeline pipeline = {role, list->start, list->end};
        g_array_append_val(list->deciding, parser->pipelines->len);
        g_array_append_val(parser->pipelines, pipeline);
    }
    list->start = list->program_start = NO_OFFSET;
    list->has_pipe = list->is_in_command = false;
    list->deciding_count = list->deciding->len;
}

static void mark_tested(PipelineParser *parser, ListState *list)
{
    end_pipeline(parser, list, PIPELINE_PLAIN);
    for (guint i = 0; i < list->deciding->len; i++)
        g_array_index(parser->pipelines, ShellPipeline, g_array_index(list->deciding, guint, i))
            .role = PIPELINE_TESTED;
    g_array_set_size(list->deciding, 0);
}

static void parse_operator(PipelineParser *parser, ListState *list, const ShellElement *element)
{
    const char *text = parser->text->str + element->start;
    if (*text == '(') {
        begin_command(list, element->start);
        list->end = element->end;
        list->is_in_command = false;
    } else if (is_text(parser, element, "||")) {
        mark_tested(parser, list);
    } else if (*text == '|') {
        const ShellPipeline stage = {PIPELINE_STAGE, list->program_start, list->end};
        if (stage.start != NO_OFFSET)
            g_array_append_val(parser->pipelines, stage);
        list->has_pipe = true;
        list->is_in_command = false;
        list->program_start = NO_OFFSET;
        list->end = NO_OFFSET;
    } else if (is_text(parser, element, "&&")) {
        end_pipeline(parser, list, PIPELINE_PLAIN);
    } else if (*text == '&') {
        end_pipeline(parser, list, PIPELINE_BACKGROUND);
        g_array_set_size(list->deciding, 0);
    } else if (*text != '\n' || (list->start != NO_OFFSET && list->end != NO_OFFSET)) {
        /* A newline after an operator continues the list. */
        end_pipeline(parser, list, PIPELINE_PLAIN);
        list->has_ended = true;
        list->expects_pattern = *text == ';' && element->end - element->start > 1;
    }
}

/* Consumes the elements up to the word `terminator`, or any word if it is nullptr. Returns its end.
 */
static size_t skip_to_word(PipelineParser *parser, const char *terminator)
{
    while (!parser->is_unbalanced) {
        const ShellElement *element = take_element(parser);
        if (element->kind == ELEMENT_LIST_END)
            parser->is_unbalanced = true;
        else if (element->kind == ELEMENT_SUBSTITUTION)
            parse_list(parser, nullptr, nullptr);
        else if (element->kind == ELEMENT_SUBSHELL) {
            const guint pipeline_count = parser->pipelines->len;
            parse_list(parser, nullptr, nullptr);
            g_array_set_size(parser->pipelines, pipeline_count);
            if (g_strcmp0(terminator, ")") == 0)
                return element->end;
        } else if (terminator ? is_text(parser, element, terminator)
                              : element->kind <= ELEMENT_WORD)
            return element->end;
    }
    return NO_OFFSET;
}

/* Returns the reserved word that closes the compound command that `element` opens, or nullptr. */
static const char *get_terminator(const PipelineParser *parser, const ShellElement *element)
{
    static const char *const pairs[][2] = {{"{", "}"},        {"if", "fi"},    {"while", "done"},
                                           {"until", "done"}, {"for", "done"}, {"select", "done"},
                                           {"case", "esac"}};
    for (size_t i = 0; i < G_N_ELEMENTS(pairs); i++)
        if (is_text(parser, element, pairs[i][0]))
            return pairs[i][1];
    return nullptr;
}

/* Parses a word in the position of a program name. */
static void parse_first_word(PipelineParser *parser, ListState *list, const ShellElement *element)
{
    if (is_text(parser, element, "then") || is_text(parser, element, "do")) {
        mark_tested(parser, list);
        return;
    }
    if (is_text(parser, element, "!") || is_text(parser, element, "else") ||
        is_text(parser, element, "elif")) {
        end_pipeline(parser, list, PIPELINE_PLAIN);
        return;
    }
    begin_command(list, element->start);
    const char *terminator = get_terminator(parser, element);
    if (terminator)
        list->end = parse_list(parser, terminator, *terminator == '}' ? list->deciding : nullptr);
    else if (is_text(parser, element, "[["))
        list->end = skip_to_word(parser, "]]");
    else if (is_text(parser, element, "function") &&
             g_array_index(parser->elements, ShellElement, parser->index).kind == ELEMENT_WORD)
        list->end = take_element(parser)->end;
    else {
        list->end = element->end;
        list->is_in_command = element->kind == ELEMENT_WORD;
        list->program_start = list->is_in_command ? element->start : NO_OFFSET;
        if (list->is_in_command) /* the substitutions in its assignments no longer decide */
            g_array_set_size(list->deciding, MIN(list->deciding->len, list->deciding_count));
    }
}

static void parse_nested_list(PipelineParser *parser, ListState *list, const ShellElement *element)
{
    const bool is_subshell = element->kind == ELEMENT_SUBSHELL;
    const guint pipeline_count = parser->pipelines->len;
    /* A substitution decides the status only of a command that has no program name. */
    const char *text = parser->text->str;
    const bool is_process_substitution =
        !is_subshell && text[element->start - 1] == '(' && text[element->start - 2] != '$';
    const bool may_decide = !list->is_in_command && !is_process_substitution;
    begin_command(list, is_subshell ? element->start : NO_OFFSET);
    const size_t end = parse_list(parser, nullptr, may_decide ? list->deciding : nullptr);
    if (!is_subshell)
        return;
    if (!may_decide) /* an extended glob, or the parentheses of a function definition */
        g_array_set_size(parser->pipelines, pipeline_count);
    list->end = end;
    list->is_in_command = false;
    list->program_start = NO_OFFSET;
}

/* Parses up to the reserved word `terminator`, or the end of the nested list if that is nullptr.
 * Returns its end, and adds the pipelines that decide its status to `deciding`, unless nullptr. */
static size_t parse_list(PipelineParser *parser, const char *terminator, GArray *deciding)
{
    g_autoptr(GArray) own_deciding = g_array_new(false, false, sizeof(guint));
    ListState list = {.start = NO_OFFSET, .program_start = NO_OFFSET, .deciding = own_deciding};
    if (g_strcmp0(terminator, "esac") == 0) {
        /* The subject and `in`, which is a placeholder if a parent has that name. */
        skip_to_word(parser, nullptr);
        skip_to_word(parser, nullptr);
        list.expects_pattern = true;
    }
    parser->is_unbalanced |= ++parser->depth > MAX_NESTING_DEPTH;
    size_t end = NO_OFFSET;
    while (!parser->is_unbalanced) {
        const ShellElement *element = take_element(parser);
        const bool is_first_word = element->kind <= ELEMENT_WORD && !list.is_in_command;
        end = element->end;
        if (element->kind == ELEMENT_LIST_END) {
            parser->is_unbalanced = terminator != nullptr;
            break;
        }
        if (is_first_word && terminator && is_text(parser, element, terminator))
            break;
        if (element->kind == ELEMENT_HEREDOC || element->kind == ELEMENT_QUOTED_HEREDOC)
            continue;
        if (list.expects_pattern && !is_text(parser, element, "\n")) {
            parser->index--;
            skip_to_word(parser, ")");
            list.expects_pattern = false;
        } else if (element->kind == ELEMENT_OPERATOR) {
            parse_operator(parser, &list, element);
        } else if (element->kind >= ELEMENT_SUBSHELL) {
            parse_nested_list(parser, &list, element);
        } else if (is_first_word) {
            parse_first_word(parser, &list, element);
        } else {
            begin_command(&list, element->start);
            list.end = element->end;
        }
    }
    end_pipeline(parser, &list, PIPELINE_PLAIN);
    if (deciding)
        g_array_append_vals(deciding, own_deciding->data, own_deciding->len);
    parser->depth--;
    return end;
}

GArray *shell_list_pipelines(const GString *text)
{
    g_autoptr(GArray) elements = shell_scan_elements(text);
    PipelineParser parser = {text, elements, .index = 1,
                             .pipelines = g_array_new(false, false, sizeof(ShellPipeline))};
    parse_list(&parser, nullptr, nullptr);
    for (guint i = 0; parser.is_unbalanced && i < parser.pipelines->len; i++) {
        ShellPipeline *pipeline = &g_array_index(parser.pipelines, ShellPipeline, i);
        pipeline->role = pipeline->role == PIPELINE_STAGE ? PIPELINE_STAGE : PIPELINE_PLAIN;
    }
    return parser.pipelines;
}
