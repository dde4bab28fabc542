#include "grammar/likeness.h"

enum {
    MOST_PAIRS = 64
};

/* Where one text has led from the two states. */
struct pair {
    uint32_t state, other;
};

/* The pairs of unequal states after the texts of one length. */
struct pairs {
    struct pair items[MOST_PAIRS];
    size_t n;
};

struct comparison {
    struct automaton *automaton;
    size_t work_limit;
    struct pairs next;
};

static bool is_same(struct pair a, struct pair b) {
    return a.state == b.state && a.other == b.other;
}

static bool remember(struct pairs *pairs, struct pair pair) {
    for (size_t i = 0; i < pairs->n; i++)
        if (is_same(pairs->items[i], pair))
            return true;
    if (pairs->n == MOST_PAIRS)
        return false;
    pairs->items[pairs->n++] = pair;
    return true;
}

/* Whether both states take the same characters of this run, from its byte `at`. */
static bool agree_on(struct comparison *comparison, struct pair pair, const struct class_run *run,
                     size_t at) {
    struct automaton *automaton = comparison->automaton;
    if (at == run->n_bytes)
        return remember(&comparison->next, pair);
    struct pair previous = {STATE_DEAD, STATE_DEAD};
    for (size_t word = 0; word < COUNT_OF(run->classes[at].bits); word++) {
        for (uint64_t bits = run->classes[at].bits[word]; bits; bits &= bits - 1) {
            size_t byte_class = 64 * word + (size_t)__builtin_ctzll(bits);
            struct pair next = {automaton_step(automaton, pair.state, byte_class), 0};
            next.other = automaton_step(automaton, pair.other, byte_class);
            /* This also covers a step that was given up, and only seems dead. */
            if (++automaton->work > comparison->work_limit)
                return false;
            if (next.state == next.other || is_same(next, previous))
                continue;
            if (next.state == STATE_DEAD || next.other == STATE_DEAD ||
                !agree_on(comparison, next, run, at + 1))
                return false;
            previous = next;
        }
    }
    return true;
}

size_t likeness_length(struct automaton *automaton, uint32_t state, uint32_t other, size_t most,
                       size_t work_limit) {
    const struct program *program = automaton->program;
    struct comparison comparison = {automaton, work_limit, {{{state, other}}, 1}};
    for (size_t length = 0; length < most; length++) {
        struct pairs pairs = comparison.next;
        comparison.next.n = 0;
        for (size_t i = 0; i < pairs.n; i++)
            for (size_t run = 0; run < program->n_plain; run++)
                if (!agree_on(&comparison, pairs.items[i], &program->plain[run], 0))
                    return length;
    }
    return most;
}
