#include "grammar/dfa.h"

#include "base/utf8.h"
#include "grammar/regex.h"

#include <stdlib.h>
#include <string.h>

#define NO_STATE UINT32_MAX

static const struct dfa_edge any_edge = {0, LAST_CHARACTER, 0};
static const struct dfa_state any_state = {{(struct dfa_edge *)&any_edge, 1}, true};
const struct dfa dfa_anything = {&any_state, 1};

/* ---- Exploring ---- */

void dfa_add_edge(struct dfa_explorer *explorer, uint32_t first, uint32_t last,
                  const uint32_t *target_name) {
    if (first >= charset_all.ranges[0].last + 1 && last < charset_all.ranges[1].first)
        return; /* surrogates alone */
    uint32_t target =
        draft_intern(explorer->draft, explorer->names, target_name, explorer->n_words);
    struct dfa_state *state = &explorer->state;
    struct dfa_edge *previous = state->edges.n ? &state->edges.items[state->edges.n - 1] : NULL;
    if (previous && previous->target == target && previous->last + 1 == first)
        previous->last = last;
    else
        LIST_PUSH(explorer->draft, state->edges, {first, last, target});
}

/* Sets each state's `shortest`, which is UNBOUNDED if it cannot end. */
static void measure(struct draft *draft, struct dfa_state *states, size_t n_states) {
    word_list *sources = draft_array(draft, n_states, sizeof *sources), queue = {0};
    for (uint32_t s = 0; s < n_states; s++) {
        states[s].shortest = states[s].accepts ? 0 : UNBOUNDED;
        if (states[s].accepts)
            LIST_PUSH(draft, queue, s);
        for (size_t i = 0; i < states[s].edges.n; i++) {
            word_list *list = &sources[states[s].edges.items[i].target];
            if (list->n == 0 || list->items[list->n - 1] != s)
                LIST_PUSH(draft, *list, s);
        }
    }
    for (size_t i = 0; i < queue.n; i++) {
        const word_list *list = &sources[queue.items[i]];
        for (size_t j = 0; j < list->n; j++) {
            if (states[list->items[j]].shortest != UNBOUNDED)
                continue;
            states[list->items[j]].shortest = states[queue.items[i]].shortest + 1;
            LIST_PUSH(draft, queue, list->items[j]);
        }
    }
}

/* All states were reached from the first, so none is left if that one cannot end. */
static struct dfa trim(struct draft *draft, struct dfa_state *states, size_t n_states) {
    measure(draft, states, n_states);
    uint32_t *numbers = draft_array(draft, n_states, sizeof *numbers), n_kept = 0;
    for (size_t s = 0; s < n_states; s++)
        numbers[s] = states[s].shortest == UNBOUNDED ? NO_STATE : n_kept++;
    for (size_t s = 0; s < n_states; s++) {
        struct dfa_state state = states[s];
        size_t n_edges = state.edges.n;
        state.edges.n = 0;
        for (size_t i = 0; i < n_edges; i++) {
            struct dfa_edge edge = state.edges.items[i];
            if ((edge.target = numbers[edge.target]) != NO_STATE)
                state.edges.items[state.edges.n++] = edge;
        }
        if (numbers[s] != NO_STATE)
            states[numbers[s]] = state;
    }
    return (struct dfa){states, n_kept};
}

struct dfa dfa_explore(struct draft *draft, const uint32_t *first_name, size_t n_words,
                       dfa_visit_fn *visit, void *context) {
    struct dfa_explorer explorer = {draft, draft_interner(draft), n_words};
    LIST_OF(struct dfa_state) states = {0};
    uint32_t *name = draft_array(draft, n_words, sizeof *name);
    size_t step_limit = draft->n_steps + DFA_MAX_STEPS;
    draft_intern(draft, explorer.names, first_name, n_words);
    while (states.n < explorer.names->n_keys) {
        if (explorer.names->n_keys > DFA_MAX_STATES || draft->n_steps > step_limit)
            draft_fail(draft, ISOTILE_ERR_UNSUPPORTED,
                       "too large: its automaton takes more than %d states or %d steps; use "
                       "smaller counts",
                       DFA_MAX_STATES, DFA_MAX_STEPS);
        memcpy(name, interner_key(explorer.names, (uint32_t)states.n, &n_words),
               n_words * sizeof *name);
        explorer.state = (struct dfa_state){0};
        bool accepts = visit(&explorer, name, context);
        explorer.state.accepts = accepts;
        LIST_PUSH(draft, states, explorer.state);
    }
    interner_free(explorer.names);
    return trim(draft, states.items, states.n);
}

/* ---- From others ---- */

struct dfa dfa_of_regex(struct draft *draft, const char *pattern, enum dfa_match match) {
    return dfa_of_expr(draft, regex_parse(draft, (struct span){pattern, strlen(pattern)}), match);
}

static struct expr *any_literal(struct draft *draft, span_list words) {
    expr_list literals = {0};
    for (size_t i = 0; i < words.n; i++)
        LIST_PUSH(draft, literals, regex_literal(draft, words.items[i]));
    return expr_join(draft, EXPR_CHOICE, literals.items, literals.n);
}

struct dfa dfa_avoiding(struct draft *draft, const char *const *words, size_t n_words) {
    span_list spans = {0};
    for (size_t i = 0; i < n_words; i++)
        LIST_PUSH(draft, spans, {words[i], strlen(words[i])});
    return dfa_combine(draft, dfa_anything, DFA_MINUS,
                       dfa_of_expr(draft, any_literal(draft, spans), DFA_ANYWHERE));
}

struct combination {
    struct dfa sides[2];
    enum dfa_operation operation;
};

/* Where a state goes on `c`, looking from edge `*at` on. Lowers `*last` to where that changes. */
static uint32_t target_on(const struct dfa_state *state, size_t *at, uint32_t c, uint32_t *last) {
    while (*at < state->edges.n && state->edges.items[*at].last < c)
        ++*at;
    if (*at == state->edges.n)
        return NO_STATE;
    struct dfa_edge edge = state->edges.items[*at];
    *last = (uint32_t)min_size(*last, edge.first > c ? edge.first - 1 : edge.last);
    return edge.first > c ? NO_STATE : edge.target;
}

static const struct dfa_state *state_or_dead(struct dfa dfa, uint32_t state) {
    static const struct dfa_state dead;
    return state < dfa.n_states ? &dfa.states[state] : &dead;
}

static bool visit_pair(struct dfa_explorer *explorer, const uint32_t *pair, void *context) {
    const struct combination *both = context;
    const struct dfa_state *a = state_or_dead(both->sides[0], pair[0]);
    const struct dfa_state *b = state_or_dead(both->sides[1], pair[1]);
    size_t at[2] = {0};
    for (uint32_t c = 0, last; c <= LAST_CHARACTER; c = last + 1) {
        last = LAST_CHARACTER;
        uint32_t next[2];
        next[0] = target_on(a, &at[0], c, &last);
        next[1] = target_on(b, &at[1], c, &last);
        bool has_a = next[0] != NO_STATE, has_b = next[1] != NO_STATE;
        draft_spend(explorer->draft, 2);
        if (both->operation == DFA_OR ? has_a || has_b
                                      : has_a && (has_b || both->operation == DFA_MINUS))
            dfa_add_edge(explorer, c, last, next);
    }
    return both->operation == DFA_OR ? a->accepts || b->accepts
                                     : a->accepts && b->accepts == (both->operation == DFA_AND);
}

struct dfa dfa_combine(struct draft *draft, struct dfa a, enum dfa_operation operation,
                       struct dfa b) {
    if (operation == DFA_AND && (dfa_is_anything(a) || dfa_is_anything(b)))
        return dfa_is_anything(a) ? b : a;
    if (operation != DFA_AND && b.n_states == 0)
        return a;
    if (operation == DFA_OR && a.n_states == 0)
        return b;
    uint32_t first[] = {a.n_states ? 0 : NO_STATE, b.n_states ? 0 : NO_STATE};
    return dfa_explore(draft, first, 2, visit_pair, &(struct combination){{a, b}, operation});
}

static bool visit_length(struct dfa_explorer *explorer, const uint32_t *length, void *context) {
    const struct char_range *range = context;
    bool is_enough = *length >= range->first;
    if (*length < range->last)
        dfa_add_edge(explorer, 0, LAST_CHARACTER,
                     &(uint32_t){*length + !(is_enough && range->last == UNBOUNDED)});
    return is_enough;
}

struct dfa dfa_with_length(struct draft *draft, struct dfa dfa, uint32_t low, uint32_t high) {
    if (dfa.n_states == 0 || (low <= dfa.states->shortest && high == UNBOUNDED))
        return dfa;
    return dfa_combine(
        draft, dfa, DFA_AND,
        dfa_explore(draft, &(uint32_t){0}, 1, visit_length, &(struct char_range){low, high}));
}

/* ---- Using ---- */

bool dfa_accepts(struct dfa dfa, struct span text) {
    uint32_t state = dfa.n_states ? 0 : NO_STATE;
    for (size_t at = 0; at < text.n_bytes && state != NO_STATE;) {
        int32_t c;
        at += utf8_decode(text.bytes + at, text.n_bytes - at, &c);
        state = target_on(&dfa.states[state], &(size_t){0}, (uint32_t)c, &(uint32_t){0});
    }
    return state != NO_STATE && dfa.states[state].accepts;
}

size_t dfa_count_texts(struct draft *draft, struct dfa dfa, size_t most) {
    size_t *counts = draft_array(draft, dfa.n_states + 1, sizeof *counts);
    for (bool has_grown = true; has_grown && counts[0] < most;) {
        has_grown = false;
        for (size_t s = dfa.n_states; s-- > 0;) {
            size_t count = dfa.states[s].accepts;
            for (size_t i = 0; i < dfa.states[s].edges.n; i++) {
                struct dfa_edge edge = dfa.states[s].edges.items[i];
                count = min_size(most, count + (edge.last - edge.first + 1) * counts[edge.target]);
            }
            has_grown |= count != counts[s];
            counts[s] = count;
            draft_spend(draft, 1 + dfa.states[s].edges.n);
        }
    }
    return counts[0];
}

static int compare_targets(const void *a, const void *b) {
    const struct dfa_edge *left = a, *right = b;
    return (left->target > right->target) - (left->target < right->target);
}

dfa_branch_list dfa_branches(struct draft *draft, const struct dfa_state *state) {
    dfa_branch_list branches = {0};
    size_t n_edges = state->edges.n;
    struct dfa_edge *edges = (void *)draft_copy(draft, state->edges.items, n_edges * sizeof *edges);
    qsort(edges, n_edges, sizeof *edges, compare_targets);
    range_list ranges = {0};
    for (size_t i = 0; i < n_edges; i++) {
        LIST_PUSH(draft, ranges, {edges[i].first, edges[i].last});
        if (i + 1 < n_edges && edges[i + 1].target == edges[i].target)
            continue;
        LIST_PUSH(draft, branches, {charset_of(draft, ranges.items, ranges.n), edges[i].target});
        ranges.n = 0;
    }
    return branches;
}

/* A rule for each state. A character is allowed only if the end can still be reached in time. */
struct expr *dfa_expr(struct draft *draft, struct dfa dfa, enum spelling spelling,
                      uint32_t longest) {
    if (dfa.n_states == 0 || dfa.states->shortest > longest)
        return expr_nothing(draft);
    struct expr *rules = draft_array(draft, dfa.n_states, sizeof *rules);
    expr_list ways = {0};
    for (size_t s = 0; s < dfa.n_states; s++) {
        dfa_branch_list branches = dfa_branches(draft, &dfa.states[s]);
        ways.n = 0;
        if (dfa.states[s].accepts)
            LIST_PUSH(draft, ways, expr_empty(draft));
        for (size_t i = 0; i < branches.n; i++) {
            uint32_t target = branches.items[i].target, n_after = dfa.states[target].shortest;
            struct expr *way = SEQUENCE(draft, expr_chars(draft, branches.items[i].chars, spelling),
                                        &rules[target]);
            if (longest != UNBOUNDED)
                way = SEQUENCE(
                    draft, expr_make(draft, (struct expr){EXPR_TICK, .high = longest - n_after}),
                    way);
            if (n_after < longest)
                LIST_PUSH(draft, ways, way);
        }
        rules[s] =
            (struct expr){EXPR_RULE, .body = expr_join(draft, EXPR_CHOICE, ways.items, ways.n)};
    }
    return longest == UNBOUNDED ? rules : expr_called_rule(draft, rules);
}
