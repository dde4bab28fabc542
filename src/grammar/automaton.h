/* automaton: a program run as a deterministic machine whose states are made when first reached.
 *
 * A state is a set of Earley items, so any grammar works, also an ambiguous or left-recursive one.
 * An item does not name the position at which its rule began, but the set of calls that were
 * waiting there. Equal sets get one number, so equal situations are one state wherever in the text
 * they arise. A step that was taken before is then a look-up, and a place in the text is one word.
 *
 * It borrows the program. One thread at a time. */
#pragma once

#include "grammar/program.h"

enum {
    STATE_DEAD = 0
};
#define STATE_UNKNOWN UINT32_MAX

struct earley_item {
    uint32_t pc;
    uint32_t count;  /* the register */
    uint32_t rule;   /* the entry that was called */
    uint32_t origin; /* the set of calls to return to */
};

struct state_info {
    bool is_accepting, can_go_on, reads_tokens;
    /* For the matcher: any plain text of this length can follow, and maybe of no greater one. */
    uint8_t n_plain;
    bool is_plain_exact;
    uint8_t n_too_long; /* no plain text of this length can follow; 0 if none is known */
};

struct automaton {
    const struct program *program;
    struct interner states, call_sets;
    uint32_t *rows; /* for each state and class of bytes, the next state */
    struct state_info *infos;
    size_t row_capacity, info_capacity;
    size_t work;           /* done so far, in units of a few nanoseconds */
    size_t most_step_work; /* a step that takes more is given up: it seems dead, but is not kept */
    size_t stint_work;     /* of the steps since its user last zeroed it */
    bool has_failed;       /* for lack of memory or at a limit. All that follows is void. */
    struct closure *closure;
};

enum {
    AUTOMATON_MAX_BYTES = 64 << 20,
    AUTOMATON_MAX_STINT_WORK = 1 << 29 /* a step can be slow and still lead to a small state */
};

/* Takes a zeroed struct, and returns the first state. */
uint32_t automaton_init(struct automaton *automaton, const struct program *program, uint32_t entry);
void automaton_free(struct automaton *automaton);

uint32_t automaton_explore(struct automaton *automaton, uint32_t state, size_t byte_class);

static inline uint32_t automaton_step(struct automaton *automaton, uint32_t state,
                                      size_t byte_class) {
    uint32_t next = automaton->rows[state * automaton->program->n_classes + byte_class];
    return next != STATE_UNKNOWN ? next : automaton_explore(automaton, state, byte_class);
}

/* The state after a token, given the one that its bytes lead to. */
uint32_t automaton_step_token(struct automaton *automaton, uint32_t state, uint32_t token,
                              uint32_t after_bytes);

/* The items that wait to read. They last until the next step. */
const struct earley_item *automaton_items(const struct automaton *automaton, uint32_t state,
                                          size_t *n_items);

size_t automaton_bytes(const struct automaton *automaton);

/* Whether its states, or the ways within one step, have outgrown AUTOMATON_MAX_BYTES. */
bool automaton_is_full(const struct automaton *automaton);

/* Forgets all states but these, which get new numbers. */
void automaton_collect(struct automaton *automaton, uint32_t *states, size_t n_states);
