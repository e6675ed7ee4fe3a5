/* The trie runs as a nondeterministic automaton. It models digits and wildcards but not dates or
 * regexes, so it only narrows the candidates. */
#include "rules/pattern/index.h"

#include "rules/pattern/private.h"

static constexpr int MAX_LINEAR_SEARCH = 4; /* up to this many, a linear search beats the trie */
static constexpr int NONE = 0;

/* A byte value or one of these classes, none of which matches a slash. */
typedef uint16_t Atom;
static constexpr Atom ATOM_DIGIT = 256;
static constexpr Atom ATOM_LETTER = 257;
static constexpr Atom ATOM_ANY = 258;
static constexpr Atom ATOM_REPEATED = 512; /* a flag on a class: any number of times, even none */

typedef struct {
    Atom atom;
    uint32_t child, sibling;
    uint32_t terminal;   /* 1 + the first pattern that ends here */
    uint64_t generation; /* in which it was last added to `states` */
} TrieNode;

struct PatternIndex {
    const Pattern **patterns;
    uint32_t *next_terminal; /* by pattern id; encoded like TrieNode.terminal */
    size_t count;
    GArray *nodes; /* the root first */
    uint32_t *states, *previous_states;
    size_t state_count;
    uint64_t generation, step_count;
};

static TrieNode *get_node(const PatternIndex *index, uint32_t id)
{
    return &g_array_index(index->nodes, TrieNode, id);
}

static GArray *pattern_to_atoms(const Pattern *pattern)
{
    GArray *atoms = g_array_new(FALSE, FALSE, sizeof(Atom));
    for (const PatternToken *token = pattern->tokens; token->kind != TOKEN_END; token++) {
        Atom class_atom = ATOM_ANY;
        if (token->kind == TOKEN_DATE)
            class_atom = directive_is_name(token->directive) ? ATOM_LETTER : ATOM_DIGIT;
        if (token->length == 0 && token->kind != TOKEN_STAR)
            g_array_append_val(atoms, class_atom);
        if (token->length == 0)
            g_array_append_vals(atoms, &(Atom){class_atom | ATOM_REPEATED}, 1);
        for (size_t i = 0; i < token->length; i++) {
            const Atom atom =
                token->kind == TOKEN_TEXT ? (unsigned char)token->text[i] : class_atom;
            g_array_append_val(atoms, atom);
        }
    }
    return atoms;
}

/* Siblings are sorted by descending atom, because add_state expects repeated ones first. */
static uint32_t ensure_child(PatternIndex *index, uint32_t parent, Atom atom)
{
    uint32_t *link = &get_node(index, parent)->child;
    while (*link != NONE && get_node(index, *link)->atom > atom)
        link = &get_node(index, *link)->sibling;
    if (*link != NONE && get_node(index, *link)->atom == atom)
        return *link;
    const TrieNode node = {.atom = atom, .sibling = *link};
    *link = index->nodes->len;
    g_array_append_val(index->nodes, node);
    return index->nodes->len - 1;
}

PatternIndex *pattern_index_new(const Pattern *const *patterns, size_t count)
{
    PatternIndex *index = g_new0(PatternIndex, 1);
    index->patterns = g_memdup2(patterns, count * sizeof(Pattern *));
    index->next_terminal = g_new(uint32_t, count);
    index->count = count;
    index->nodes = g_array_set_size(g_array_new(FALSE, TRUE, sizeof(TrieNode)), 1);
    for (size_t id = count; id > 0; id--) {
        g_autoptr(GArray) atoms = pattern_to_atoms(patterns[id - 1]);
        uint32_t node = 0;
        for (unsigned i = 0; i < atoms->len; i++)
            node = ensure_child(index, node, g_array_index(atoms, Atom, i));
        index->next_terminal[id - 1] = get_node(index, node)->terminal;
        get_node(index, node)->terminal = (uint32_t)id;
    }
    index->states = g_new(uint32_t, index->nodes->len);
    index->previous_states = g_new(uint32_t, index->nodes->len);
    return index;
}

void pattern_index_free(PatternIndex *index)
{
    if (!index)
        return;
    g_free(index->patterns);
    g_free(index->next_terminal);
    g_array_unref(index->nodes);
    g_free(index->states);
    g_free(index->previous_states);
    g_free(index);
}

/* A repeated atom may match nothing, so it is added together with its parent. */
static void add_state(PatternIndex *index, uint32_t id)
{
    TrieNode *node = get_node(index, id);
    if (node->generation == index->generation)
        return;
    node->generation = index->generation;
    index->states[index->state_count++] = id;
    for (uint32_t child = node->child; get_node(index, child)->atom & ATOM_REPEATED;
         child = get_node(index, child)->sibling)
        add_state(index, child);
}

static void begin_generation(PatternIndex *index)
{
    uint32_t *buffer = index->previous_states;
    index->previous_states = index->states;
    index->states = buffer;
    index->step_count += index->state_count;
    index->state_count = 0;
    index->generation++;
}

static bool can_atoms_overlap(Atom left, Atom right)
{
    left &= (Atom)~ATOM_REPEATED;
    right &= (Atom)~ATOM_REPEATED;
    const Atom low = MIN(left, right), high = MAX(left, right);
    if (high < ATOM_DIGIT || low == high)
        return low == high;
    if (high == ATOM_ANY)
        return low != '/';
    return low < ATOM_DIGIT && (high == ATOM_DIGIT ? g_ascii_isdigit(low) : g_ascii_isalpha(low));
}

static void add_child_states(PatternIndex *index, uint32_t parent, Atom atom)
{
    for (uint32_t child = get_node(index, parent)->child; child != NONE;
         child = get_node(index, child)->sibling)
        if (can_atoms_overlap(get_node(index, child)->atom, atom))
            add_state(index, child);
}

static void consume_atom(PatternIndex *index, Atom atom)
{
    if (atom & ATOM_REPEATED) {
        for (size_t i = 0; i < index->state_count; i++)
            add_child_states(index, index->states[i], atom);
        return;
    }
    const size_t count = index->state_count;
    begin_generation(index);
    for (size_t i = 0; i < count; i++) {
        const uint32_t state = index->previous_states[i];
        const Atom own_atom = get_node(index, state)->atom;
        if (own_atom & ATOM_REPEATED && can_atoms_overlap(own_atom, atom))
            add_state(index, state);
        add_child_states(index, state, atom);
    }
}

static void reset_states(PatternIndex *index)
{
    begin_generation(index);
    add_state(index, 0);
}

int pattern_index_find(PatternIndex *index, const char *path, unsigned first_id, Binding *binding)
{
    if (index->count <= first_id + MAX_LINEAR_SEARCH) {
        for (unsigned id = first_id; id < index->count; id++)
            if (pattern_match(index->patterns[id], path, binding))
                return (int)id;
        return -1;
    }
    reset_states(index);
    for (const char *cursor = path; *cursor && index->state_count > 0; cursor++)
        consume_atom(index, (unsigned char)*cursor);
    uint32_t lowest = UINT32_MAX;
    for (size_t i = 0; i < index->state_count; i++) {
        for (uint32_t terminal = get_node(index, index->states[i])->terminal;
             terminal != NONE && terminal < lowest; terminal = index->next_terminal[terminal - 1]) {
            Binding found;
            if (terminal > first_id && pattern_match(index->patterns[terminal - 1], path, &found)) {
                lowest = terminal;
                *binding = found;
            }
        }
    }
    return lowest == UINT32_MAX ? -1 : (int)lowest - 1;
}

/* A literal has a single path, so dates and regexes can be checked exactly. */
static bool is_literal_compatible(const Pattern *literal, const Pattern *matcher)
{
    Binding binding;
    return !pattern_is_literal(literal) ||
           pattern_match(matcher, pattern_get_prefix(literal), &binding);
}

static int compare_ids(const void *left, const void *right)
{
    return (int)*(const unsigned *)left - (int)*(const unsigned *)right;
}

GArray *pattern_index_find_overlaps(PatternIndex *index, const Pattern *pattern)
{
    g_autoptr(GArray) atoms = pattern_to_atoms(pattern);
    reset_states(index);
    for (unsigned i = 0; i < atoms->len && index->state_count > 0; i++)
        consume_atom(index, g_array_index(atoms, Atom, i));
    GArray *ids = g_array_new(FALSE, FALSE, sizeof(unsigned));
    for (size_t i = 0; i < index->state_count; i++) {
        for (uint32_t terminal = get_node(index, index->states[i])->terminal; terminal != NONE;
             terminal = index->next_terminal[terminal - 1]) {
            const unsigned id = terminal - 1;
            const Pattern *found = index->patterns[id];
            index->step_count++;
            if (is_literal_compatible(pattern, found) && is_literal_compatible(found, pattern))
                g_array_append_val(ids, id);
        }
    }
    g_array_sort(ids, compare_ids);
    return ids;
}

const Pattern *pattern_index_get(const PatternIndex *index, unsigned id)
{
    return index->patterns[id];
}

uint64_t pattern_index_get_step_count(const PatternIndex *index)
{
    return index->step_count;
}
