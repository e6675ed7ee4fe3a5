#include "fs/report/escape.h"
#include "fs/report/report.h"

void format_dot(GString *out, const RuleSet *rules)
{
    g_autoptr(TypeGraph) graph = type_graph_new(rules);
    g_string_append(out, "digraph derivefs {\n  rankdir=LR;\n  node [shape=box];\n");
    for (guint t = 0; t < graph->types->len; t++) {
        const TypeNode *type = graph->types->pdata[t];
        g_autoptr(GString) label = g_string_new(nullptr);
        append_escaped_line(label, type->name);
        g_string_replace(label, "\\", "\\\\", 0);
        g_string_replace(label, "\"", "\\\"", 0);
        g_string_replace(label, "&", "&amp;", 0);
        g_string_append_printf(out, "  t%zu [label=\"%s\"", type->index, label->str);
        g_string_append(out, type_is_source(type) ? ", style=dashed];\n" : "];\n");
        for (guint i = 0; i < type->parents->len; i++)
            append_text(out, "  t%zu -> t%zu;\n",
                        ((const TypeNode *)type->parents->pdata[i])->index, type->index);
    }
    g_string_append(out, "}\n");
}
