/* dfa: regular sets of texts as deterministic automata over characters. Unlike expressions, they
 * can be intersected and subtracted, which is what a string with several constraints needs. */
#pragma once

#include "grammar/expr.h"

enum {
    DFA_MAX_STATES = 1 << 16,
    DFA_MAX_STEPS = GRAMMAR_MAX_STEPS / 3
};

struct dfa_edge {
    uint32_t first, last, target;
};

struct dfa_state {
    LIST_OF(struct dfa_edge) edges; /* ascending */
    bool accepts;
    uint32_t shortest; /* how many characters at least lead from here to the end */
};

/* It begins in state 0, and can end from every state. So the empty set has no states. */
struct dfa {
    const struct dfa_state *states;
    size_t n_states;
};

extern const struct dfa dfa_anything;

/* ---- Making one from a rule for its states, each of which is named by a few words ---- */

struct dfa_explorer {
    struct draft *draft;
    struct interner *names;
    size_t n_words;
    struct dfa_state state;
};

/* Adds the state's edges in ascending order, and returns whether it accepts. */
typedef bool dfa_visit_fn(struct dfa_explorer *explorer, const uint32_t *name, void *context);

struct dfa dfa_explore(struct draft *draft, const uint32_t *first_name, size_t n_words,
                       dfa_visit_fn *visit, void *context);
void dfa_add_edge(struct dfa_explorer *explorer, uint32_t first, uint32_t last,
                  const uint32_t *target_name);

/* ---- Making one from others ---- */

enum dfa_match {
    DFA_WHOLE,
    DFA_ANYWHERE
};

/* From an expression of characters and assertions. */
struct dfa dfa_of_expr(struct draft *draft, const struct expr *expr, enum dfa_match match);
struct dfa dfa_of_regex(struct draft *draft, const char *pattern, enum dfa_match match);

/* The texts in which none of the words occurs. */
struct dfa dfa_avoiding(struct draft *draft, const char *const *words, size_t n_words);

enum dfa_operation {
    DFA_AND,
    DFA_OR,
    DFA_MINUS
};

struct dfa dfa_combine(struct draft *draft, struct dfa a, enum dfa_operation operation,
                       struct dfa b);

/* Its texts of these lengths. The states grow in number with `low`, and with `high` if bounded. */
struct dfa dfa_with_length(struct draft *draft, struct dfa dfa, uint32_t low, uint32_t high);

/* ---- Using one ---- */

static inline bool dfa_is_anything(struct dfa dfa) {
    return dfa.states == dfa_anything.states;
}

bool dfa_accepts(struct dfa dfa, struct span text);

/* How many texts it has, if fewer than `most`. */
size_t dfa_count_texts(struct draft *draft, struct dfa dfa, size_t most);

/* A state's edges, gathered by their targets. */
struct dfa_branch {
    struct charset chars;
    uint32_t target;
};
typedef LIST_OF(struct dfa_branch) dfa_branch_list;

dfa_branch_list dfa_branches(struct draft *draft, const struct dfa_state *state);

/* Its texts of at most `longest` characters, which may be UNBOUNDED or large. */
struct expr *dfa_expr(struct draft *draft, struct dfa dfa, enum spelling spelling,
                      uint32_t longest);
