#include "cache/run/simple_command.h"

#include "rules/shell/lexer.h"

#include <string.h>

Fragment *fragment_new(void)
{
    Fragment *fragment = g_new(Fragment, 1);
    *fragment = (Fragment){.text = g_string_new(nullptr), .values = g_ptr_array_new()};
    return fragment;
}

void fragment_free(Fragment *fragment)
{
    g_string_free(fragment->text, true);
    g_ptr_array_unref(fragment->values);
    g_free(fragment);
}

static void free_word(void *word)
{
    fragment_free(word);
}

static void simple_command_free(void *data)
{
    SimpleCommand *command = data;
    g_ptr_array_unref(command->words);
    g_clear_pointer(&command->input, fragment_free);
    g_free(command);
}

/* Returns a new table from the offset of each placeholder in `text` to its element of `values`. */
static GHashTable *index_values(const GString *text, const GPtrArray *values)
{
    GHashTable *values_by_offset = g_hash_table_new(nullptr, nullptr);
    guint index = 0;
    for (size_t offset = 0; offset < text->len; offset++)
        if (!text->str[offset])
            g_hash_table_insert(values_by_offset, GSIZE_TO_POINTER(offset), values->pdata[index++]);
    return values_by_offset;
}

static Fragment *unquote_element(const GString *text, const ShellElement *element,
                                 GHashTable *values_by_offset)
{
    Fragment *fragment = fragment_new();
    fragment->start = element->start;
    g_autoptr(GArray) offsets = g_array_new(false, false, sizeof(size_t));
    shell_unquote_element(text, element, fragment->text, offsets);
    for (guint i = 0; i < offsets->len; i++)
        g_ptr_array_add(fragment->values,
                        g_hash_table_lookup(values_by_offset,
                                            GSIZE_TO_POINTER(g_array_index(offsets, size_t, i))));
    return fragment;
}

GPtrArray *list_simple_commands(const GString *text, const GPtrArray *values)
{
    GPtrArray *commands = g_ptr_array_new_with_free_func(simple_command_free);
    g_autoptr(GArray) elements = shell_scan_elements(text);
    g_autoptr(GHashTable) values_by_offset = index_values(text, values);
    g_autoptr(GHashTable) commands_by_id = g_hash_table_new(nullptr, nullptr);
    for (guint i = 0; i < elements->len; i++) {
        const ShellElement *element = &g_array_index(elements, ShellElement, i);
        void *id = GUINT_TO_POINTER(element->command_id);
        SimpleCommand *command = g_hash_table_lookup(commands_by_id, id);
        if (!command && element->kind == ELEMENT_WORD) {
            command = g_new(SimpleCommand, 1);
            *command = (SimpleCommand){.words = g_ptr_array_new_with_free_func(free_word)};
            g_hash_table_insert(commands_by_id, id, command);
            g_ptr_array_add(commands, command);
        }
        if (!command)
            continue;
        if (element->kind == ELEMENT_WORD) {
            g_ptr_array_add(command->words, unquote_element(text, element, values_by_offset));
        } else if (element->kind >= ELEMENT_HERE_STRING &&
                   element->kind <= ELEMENT_QUOTED_HEREDOC) {
            g_clear_pointer(&command->input, fragment_free);
            command->input = unquote_element(text, element, values_by_offset);
        }
    }
    return commands;
}

const char *simple_command_get_name(const SimpleCommand *command, guint index)
{
    const char *word = ((const Fragment *)command->words->pdata[index])->text->str;
    const char *slash = strrchr(word, '/');
    return slash ? slash + 1 : word;
}
