/* Makes a DFA of an expression by derivatives, which take lookaheads in their stride. The
 * expression is first unrolled into nodes that each know what follows them. A state is then a
 * formula over those nodes, and reading a character rewrites the formula. */
#include "grammar/dfa.h"

enum {
    MAX_NODES = 1 << 19
};

/* A formula is its kind and then its operands. These three are made first. */
enum formula {
    NEVER,
    ALWAYS,
    AT_END,
    FORMULA_NODE,
    FORMULA_NOT,
    FORMULA_ANY,
    FORMULA_ALL
};

/* What the text has before a place. */
enum before {
    BEFORE_OTHER,
    BEFORE_WORD,
    BEFORE_NOTHING,
    N_BEFORES
};

enum {
    NODE_FAIL,
    NODE_ANY_REST,
    NODE_NO_REST,
    NODE_WORD /* a word character, and then anything */
};

#define UNKNOWN UINT32_MAX
#define UNDER_WAY (UINT32_MAX - 1)

struct node {
    const struct expr *expr; /* characters or an assertion; NULL for a fork */
    uint32_t next, other;    /* `other` is a fork's, or the body of a lookahead */
    uint32_t formulas[N_BEFORES];
    uint32_t last_search;
};

/* Characters from `first` up to the next slice, which all sets treat as they do `like`'s first. */
struct slice {
    uint32_t first, like;
};

struct deriver {
    struct draft *draft;
    LIST_OF(struct node) nodes;
    struct interner *formulas;
    struct memo distinct_sets;
    LIST_OF(struct charset) sets;
    LIST_OF(struct slice) slices;
    struct charset word;
    bool has_word_edges;
    word_list stack, key; /* the stack holds the operands of formulas that are being made */
    uint32_t *targets;    /* for each slice */
    uint32_t n_searches;
    size_t depth, n_cycles;
};

static _Noreturn void fail_too_large(struct deriver *deriver) {
    draft_fail(deriver->draft, ISOTILE_ERR_UNSUPPORTED,
               "too large: written out, its repeats have more than %d parts or its assertions nest "
               "more than %d deep; use smaller counts",
               MAX_NODES, GRAMMAR_MAX_NESTING);
}

static void nest(struct deriver *deriver) {
    if (++deriver->depth > GRAMMAR_MAX_NESTING)
        fail_too_large(deriver);
}

/* ---- Nodes ---- */

static uint32_t add_node(struct deriver *deriver, const struct expr *expr, uint32_t next,
                         uint32_t other) {
    if (deriver->nodes.n == MAX_NODES)
        fail_too_large(deriver);
    LIST_PUSH(deriver->draft, deriver->nodes, {expr, next, other, {UNKNOWN, UNKNOWN, UNKNOWN}});
    return (uint32_t)deriver->nodes.n - 1;
}

static void note_set(struct deriver *deriver, struct charset set) {
    void **known = memo_at(deriver->draft, &deriver->distinct_sets, set.ranges,
                           set.n_ranges * sizeof *set.ranges);
    if (!*known)
        LIST_PUSH(deriver->draft, deriver->sets, set);
    *known = deriver;
}

static uint32_t unroll(struct deriver *deriver, const struct expr *expr, uint32_t next);

static uint32_t unroll_repeat(struct deriver *deriver, const struct expr *repeat, uint32_t next) {
    uint32_t start = next, n_needed = repeat->low;
    if (repeat->high == UNBOUNDED) {
        uint32_t loop = add_node(deriver, NULL, next, NODE_FAIL);
        uint32_t body = unroll(deriver, repeat->body, loop);
        deriver->nodes.items[loop].other = body;
        start = n_needed ? body : loop;
        n_needed -= n_needed > 0;
    }
    for (uint32_t n = repeat->low; n < repeat->high && repeat->high != UNBOUNDED; n++)
        start = add_node(deriver, NULL, next, unroll(deriver, repeat->body, start));
    for (; n_needed > 0; n_needed--)
        start = add_node(deriver, NULL, unroll(deriver, repeat->body, start), NODE_FAIL);
    return start;
}

static uint32_t unroll(struct deriver *deriver, const struct expr *expr, uint32_t next) {
    uint32_t start = NODE_FAIL;
    draft_spend(deriver->draft, 1);
    switch (expr->kind) {
    case EXPR_SEQUENCE:
        for (size_t i = expr->n_items; i-- > 0;)
            next = unroll(deriver, expr->items[i], next);
        return next;
    case EXPR_CHOICE:
        for (size_t i = 0; i < expr->n_items; i++)
            start = add_node(deriver, NULL, start, unroll(deriver, expr->items[i], next));
        return start;
    case EXPR_REPEAT:
        return unroll_repeat(deriver, expr, next);
    case EXPR_LOOKAHEAD:
        return add_node(deriver, expr, next, unroll(deriver, expr->body, NODE_ANY_REST));
    case EXPR_WORD_EDGE:
        deriver->has_word_edges = true;
        note_set(deriver, deriver->word);
        return add_node(deriver, expr, next, NODE_WORD);
    case EXPR_CHARS:
        note_set(deriver, expr->chars);
        return add_node(deriver, expr, next, NODE_FAIL);
    default:
        return add_node(deriver, expr, next, NODE_NO_REST);
    }
}

static void slice_characters(struct deriver *deriver) {
    struct draft *draft = deriver->draft;
    word_list cuts = {0}, members = {0};
    LIST_PUSH(draft, cuts, 0);
    for (const struct charset *set = deriver->sets.items;
         set < deriver->sets.items + deriver->sets.n; set++) {
        for (size_t i = 0; i < set->n_ranges; i++) {
            LIST_PUSH(draft, cuts, set->ranges[i].first);
            LIST_PUSH(draft, cuts, set->ranges[i].last + 1);
        }
    }
    word_list_normalize(draft, &cuts);
    struct interner *kinds = draft_interner(draft);
    word_list first_of_kind = {0};
    for (uint32_t i = 0; i < cuts.n && cuts.items[i] <= LAST_CHARACTER; i++) {
        members.n = 0;
        draft_spend(draft, 2 * deriver->sets.n);
        for (uint32_t s = 0; s < deriver->sets.n; s++)
            if (charset_has_range(deriver->sets.items[s], cuts.items[i], cuts.items[i]))
                LIST_PUSH(draft, members, s);
        uint32_t kind = draft_intern(draft, kinds, members.items, members.n);
        while (kind >= first_of_kind.n)
            LIST_PUSH(draft, first_of_kind, i);
        LIST_PUSH(draft, deriver->slices, {cuts.items[i], first_of_kind.items[kind]});
    }
    deriver->targets = draft_array(draft, deriver->slices.n, sizeof *deriver->targets);
}

/* ---- Formulas ---- */

static uint32_t word_of(const struct deriver *deriver, uint32_t formula, size_t index) {
    return interner_key(deriver->formulas, formula, &(size_t){0})[index];
}

static size_t n_operands(const struct deriver *deriver, uint32_t formula) {
    size_t n_words;
    interner_key(deriver->formulas, formula, &n_words);
    return n_words - 1;
}

static uint32_t unary(struct deriver *deriver, enum formula kind, uint32_t operand) {
    return draft_intern(deriver->draft, deriver->formulas, (uint32_t[]){kind, operand}, 2);
}

static uint32_t negate(struct deriver *deriver, uint32_t formula) {
    if (formula == NEVER || formula == ALWAYS)
        return formula == NEVER ? ALWAYS : NEVER;
    return word_of(deriver, formula, 0) == FORMULA_NOT ? word_of(deriver, formula, 1)
                                                       : unary(deriver, FORMULA_NOT, formula);
}

static void push(struct deriver *deriver, uint32_t formula) {
    LIST_PUSH(deriver->draft, deriver->stack, formula);
}

/* Pops the stack down to `base`, and joins those formulas in a form that ignores their order. */
static uint32_t join(struct deriver *deriver, enum formula kind, size_t base) {
    uint32_t neutral = kind == FORMULA_ANY ? NEVER : ALWAYS, final = negate(deriver, neutral);
    word_list *key = &deriver->key;
    bool is_final = false;
    key->n = 0;
    while (deriver->stack.n > base) {
        uint32_t operand = deriver->stack.items[--deriver->stack.n];
        is_final |= operand == final;
        if (word_of(deriver, operand, 0) == kind)
            for (size_t i = n_operands(deriver, operand); i > 0; i--)
                LIST_PUSH(deriver->draft, *key, word_of(deriver, operand, i));
        else if (operand != neutral)
            LIST_PUSH(deriver->draft, *key, operand);
    }
    word_list_normalize(deriver->draft, key);
    if (is_final || key->n < 2)
        return is_final ? final : key->n ? key->items[0] : neutral;
    LIST_PUSH(deriver->draft, *key, key->items[0]);
    key->items[0] = kind;
    return draft_intern(deriver->draft, deriver->formulas, key->items, key->n);
}

static uint32_t expand(struct deriver *deriver, uint32_t start, enum before before);

static uint32_t expand_one(struct deriver *deriver, uint32_t index, enum before before) {
    struct node node = deriver->nodes.items[index];
    if (index == NODE_ANY_REST || index == NODE_NO_REST)
        return index == NODE_ANY_REST ? ALWAYS : AT_END;
    if (node.expr->kind == EXPR_CHARS)
        return unary(deriver, FORMULA_NODE, index);
    if (node.expr->kind == EXPR_START)
        return before == BEFORE_NOTHING ? expand(deriver, node.next, before) : NEVER;
    size_t base = deriver->stack.n;
    uint32_t rest = expand(deriver, node.other, before);
    bool is_after_word = node.expr->kind == EXPR_WORD_EDGE && before == BEFORE_WORD;
    push(deriver, node.expr->is_negated != is_after_word ? negate(deriver, rest) : rest);
    push(deriver, expand(deriver, node.next, before));
    return join(deriver, FORMULA_ALL, base);
}

/* Pushes the nodes other than forks that the forks from `start` on lead to. */
static void pass_forks(struct deriver *deriver, uint32_t start) {
    word_list *ahead = &deriver->key;
    ahead->n = 0;
    deriver->n_searches++;
    LIST_PUSH(deriver->draft, *ahead, start);
    while (ahead->n > 0) {
        uint32_t index = ahead->items[--ahead->n];
        struct node *node = &deriver->nodes.items[index];
        if (index == NODE_FAIL || node->last_search == deriver->n_searches)
            continue;
        node->last_search = deriver->n_searches;
        draft_spend(deriver->draft, 2);
        if (node->expr || index < NODE_WORD) {
            push(deriver, index);
        } else {
            LIST_PUSH(deriver->draft, *ahead, node->next);
            LIST_PUSH(deriver->draft, *ahead, node->other);
        }
    }
}

/* What must hold of the text from a node on. To come round to a node again adds nothing, but what
 * was worked out in that belief holds only for the outermost one. */
static uint32_t expand(struct deriver *deriver, uint32_t start, enum before before) {
    uint32_t *known = &deriver->nodes.items[start].formulas[before];
    deriver->n_cycles += *known == UNDER_WAY;
    if (*known != UNKNOWN)
        return *known == UNDER_WAY ? NEVER : *known;
    *known = UNDER_WAY;
    size_t base = deriver->stack.n, n_cycles = deriver->n_cycles;
    nest(deriver);
    pass_forks(deriver, start);
    for (size_t i = base; i < deriver->stack.n; i++) {
        uint32_t formula = expand_one(deriver, deriver->stack.items[i], before);
        deriver->stack.items[i] = formula;
    }
    deriver->depth--;
    uint32_t formula = join(deriver, FORMULA_ANY, base);
    *known = deriver->n_cycles == n_cycles ? formula : UNKNOWN;
    return formula;
}

/* What must hold of the text after `c`, for the formula to hold of the text from `c` on. */
static uint32_t derive(struct deriver *deriver, uint32_t formula, uint32_t c) {
    enum formula kind = word_of(deriver, formula, 0);
    draft_spend(deriver->draft, 2);
    if (kind < FORMULA_NODE)
        return kind == ALWAYS ? ALWAYS : NEVER;
    if (kind == FORMULA_NODE) {
        struct node node = deriver->nodes.items[word_of(deriver, formula, 1)];
        if (!charset_has_range(node.expr->chars, c, c))
            return NEVER;
        bool is_word = deriver->has_word_edges && charset_has_range(deriver->word, c, c);
        return expand(deriver, node.next, is_word ? BEFORE_WORD : BEFORE_OTHER);
    }
    size_t base = deriver->stack.n;
    nest(deriver);
    for (size_t i = n_operands(deriver, formula); i > 0; i--)
        push(deriver, derive(deriver, word_of(deriver, formula, i), c));
    deriver->depth--;
    return kind == FORMULA_NOT ? negate(deriver, deriver->stack.items[--deriver->stack.n])
                               : join(deriver, kind, base);
}

static bool holds_at_end(const struct deriver *deriver, uint32_t formula) {
    enum formula kind = word_of(deriver, formula, 0);
    if (kind <= FORMULA_NODE)
        return kind == ALWAYS || kind == AT_END;
    for (size_t i = n_operands(deriver, formula); i > 0; i--)
        if (holds_at_end(deriver, word_of(deriver, formula, i)) != (kind == FORMULA_ALL))
            return kind == FORMULA_ANY;
    return kind != FORMULA_ANY;
}

static bool visit_formula(struct dfa_explorer *explorer, const uint32_t *formula, void *context) {
    struct deriver *deriver = context;
    const struct slice *slices = deriver->slices.items;
    draft_spend(deriver->draft, deriver->slices.n);
    for (size_t i = 0; i < deriver->slices.n; i++) {
        uint32_t *target = &deriver->targets[slices[i].like];
        if (slices[i].like == i)
            *target = derive(deriver, *formula, slices[i].first);
        if (*target != NEVER)
            dfa_add_edge(explorer, slices[i].first,
                         i + 1 < deriver->slices.n ? slices[i + 1].first - 1 : LAST_CHARACTER,
                         target);
    }
    return holds_at_end(deriver, *formula);
}

struct dfa dfa_of_expr(struct draft *draft, const struct expr *expr, enum dfa_match match) {
    struct deriver deriver = {draft, .formulas = draft_interner(draft),
                              .word = charset_ascii(draft, "azAZ09__")};
    for (uint32_t kind = NEVER; kind <= AT_END; kind++)
        draft_intern(draft, deriver.formulas, &kind, 1);
    for (uint32_t index = NODE_FAIL; index < NODE_WORD; index++)
        add_node(&deriver, NULL, NODE_FAIL, NODE_FAIL);
    add_node(&deriver, expr_chars(draft, deriver.word, SPELLING_UTF8), NODE_ANY_REST, NODE_FAIL);
    uint32_t start = unroll(&deriver, expr, match == DFA_WHOLE ? NODE_NO_REST : NODE_ANY_REST);
    if (match == DFA_ANYWHERE)
        start = unroll(&deriver, expr_any_text(draft), start);
    slice_characters(&deriver);
    uint32_t first = expand(&deriver, start, BEFORE_NOTHING);
    struct dfa dfa = dfa_explore(draft, &first, 1, visit_formula, &deriver);
    interner_free(deriver.formulas);
    return dfa;
}
