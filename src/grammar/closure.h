/* closure: follows items through all instructions that read nothing. Private to the automaton. */
#pragma once

#include "grammar/automaton.h"

#define ORIGIN_HERE UINT32_MAX       /* the calls of the very set that holds the item */
#define ORIGIN_ROOT (UINT32_MAX - 1) /* to return is to accept */

enum {
    ITEM_WORDS = sizeof(struct earley_item) / sizeof(uint32_t)
};

struct item_list {
    struct earley_item *items;
    size_t n, capacity;
};

/* A zeroed struct is ready for closure_begin. */
struct closure {
    struct item_list readers, calls; /* the results */
    bool is_accepting, has_failed;
    bool is_full;            /* it has failed at its limit, and not for lack of memory */
    size_t work, work_limit; /* past the limit it stops, and the results are void */

    struct item_list stack, commits;
    struct visit *visits;
    size_t n_visits, n_slots;
    uint32_t round;
};

void closure_begin(struct closure *closure, size_t work_limit);
void closure_add(struct closure *closure, const struct automaton *automaton,
                 struct earley_item item);

/* Keeps only what follows a commit, if one was reached, and sorts the results. */
void closure_end(struct closure *closure, const struct automaton *automaton);
void closure_free(struct closure *closure);

bool item_list_push(struct item_list *list, struct earley_item item);

static inline const struct earley_item *interned_items(const struct interner *interner,
                                                       uint32_t number, size_t *n_items) {
    const uint32_t *words = interner_key(interner, number, n_items);
    *n_items /= ITEM_WORDS;
    return (const struct earley_item *)words;
}
