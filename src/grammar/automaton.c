/* A state's key is its readers, and then one item more whose `origin` is the state's own set of
 * calls and whose `count` tells whether it accepts. */
#include "grammar/automaton.h"

#include "base/buf.h"
#include "grammar/closure.h"

#include <stdlib.h>
#include <string.h>

size_t automaton_bytes(const struct automaton *automaton) {
    return interner_bytes(&automaton->states) + interner_bytes(&automaton->call_sets) +
           automaton->states.n_keys * automaton->program->n_classes * sizeof *automaton->rows;
}

bool automaton_is_full(const struct automaton *automaton) {
    return automaton_bytes(automaton) > AUTOMATON_MAX_BYTES ||
           (automaton->closure && automaton->closure->is_full);
}

const struct earley_item *automaton_items(const struct automaton *automaton, uint32_t state,
                                          size_t *n_items) {
    const struct earley_item *items = interned_items(&automaton->states, state, n_items);
    --*n_items;
    return items;
}

static uint32_t intern_items(struct automaton *automaton, struct interner *interner,
                             const struct item_list *list) {
    uint32_t number = interner_add(interner, (const uint32_t *)list->items, list->n * ITEM_WORDS);
    automaton->has_failed |= number == INTERN_FAILED;
    return number;
}

static void set_row(struct automaton *automaton, uint32_t state, const struct byte_set *classes,
                    uint32_t next) {
    uint32_t *row = automaton->rows + state * automaton->program->n_classes;
    for (size_t word = 0; word < COUNT_OF(classes->bits); word++)
        for (uint64_t bits = classes->bits[word]; bits; bits &= bits - 1)
            row[64 * word + (size_t)__builtin_ctzll(bits)] = next;
}

static void describe_state(struct automaton *automaton, uint32_t state) {
    const struct program *program = automaton->program;
    size_t n_items;
    const struct earley_item *items = automaton_items(automaton, state, &n_items);
    struct state_info info = {.is_accepting = items[n_items].count, .can_go_on = n_items > 0};
    struct byte_set readable = {{0}};
    for (size_t i = 0; i < n_items; i++) {
        const struct instruction *reader = &program->code[items[i].pc];
        info.reads_tokens |= reader->opcode == OPCODE_TOKEN;
        for (size_t word = 0; reader->opcode == OPCODE_BYTE && word < COUNT_OF(readable.bits);
             word++)
            readable.bits[word] |= program->sets[reader->low].bits[word];
    }
    automaton->infos[state] = info;
    memset(automaton->rows + state * program->n_classes, 0, program->n_classes * sizeof(uint32_t));
    set_row(automaton, state, &readable, STATE_UNKNOWN);
    automaton->work += program->n_classes;
}

static uint32_t add_state(struct automaton *automaton, const struct item_list *key) {
    size_t n_states = automaton->states.n_keys, n_classes = automaton->program->n_classes;
    automaton->has_failed |=
        automaton_bytes(automaton) > AUTOMATON_MAX_BYTES ||
        !ARRAY_RESERVE(automaton->rows, automaton->row_capacity, (n_states + 1) * n_classes) ||
        !ARRAY_RESERVE(automaton->infos, automaton->info_capacity, n_states + 1);
    uint32_t state = automaton->has_failed ? 0 : intern_items(automaton, &automaton->states, key);
    if (automaton->has_failed)
        return STATE_DEAD;
    if (state == n_states)
        describe_state(automaton, state);
    return state;
}

static uint32_t end_closure(struct automaton *automaton) {
    struct closure *closure = automaton->closure;
    closure_end(closure, automaton);
    automaton->work += closure->work;
    automaton->stint_work += closure->work;
    if (automaton->stint_work > AUTOMATON_MAX_STINT_WORK) {
        automaton->has_failed = true;
        return STATE_DEAD;
    }
    if (closure->work > closure->work_limit)
        return STATE_UNKNOWN;
    struct earley_item last = {.count = closure->is_accepting,
                               .origin =
                                   intern_items(automaton, &automaton->call_sets, &closure->calls)};
    automaton->has_failed |= closure->has_failed || !item_list_push(&closure->readers, last);
    return add_state(automaton, &closure->readers);
}

uint32_t automaton_init(struct automaton *automaton, const struct program *program,
                        uint32_t entry) {
    automaton->program = program;
    automaton->most_step_work = SIZE_MAX;
    automaton->closure = calloc(1, sizeof *automaton->closure);
    automaton->has_failed = !automaton->closure;
    if (automaton->has_failed)
        return STATE_DEAD;
    closure_begin(automaton->closure, SIZE_MAX);
    end_closure(automaton); /* the dead state, and the empty set of calls */
    closure_begin(automaton->closure, AUTOMATON_MAX_STINT_WORK);
    closure_add(automaton->closure, automaton, (struct earley_item){entry, .origin = ORIGIN_ROOT});
    return end_closure(automaton);
}

void automaton_free(struct automaton *automaton) {
    if (automaton->closure)
        closure_free(automaton->closure);
    free(automaton->closure);
    interner_free(&automaton->states);
    interner_free(&automaton->call_sets);
    free(automaton->rows);
    free(automaton->infos);
}

static void add_successor(struct automaton *automaton, struct earley_item item,
                          uint32_t own_calls) {
    item.pc = automaton->program->code[item.pc].next;
    item.origin = item.origin == ORIGIN_HERE ? own_calls : item.origin;
    closure_add(automaton->closure, automaton, item);
}

uint32_t automaton_explore(struct automaton *automaton, uint32_t state, size_t byte_class) {
    const struct program *program = automaton->program;
    if (automaton->has_failed)
        return STATE_DEAD;
    size_t n_items;
    const struct earley_item *items = automaton_items(automaton, state, &n_items);
    struct byte_set alike = {{UINT64_MAX, UINT64_MAX, UINT64_MAX, UINT64_MAX}};
    closure_begin(automaton->closure,
                  min_size(automaton->most_step_work, AUTOMATON_MAX_STINT_WORK));
    for (size_t i = 0; i < n_items; i++) {
        const struct instruction *reader = &program->code[items[i].pc];
        if (reader->opcode != OPCODE_BYTE)
            continue;
        const struct byte_set *set = &program->sets[reader->low];
        bool reads = byte_set_has(set, byte_class);
        for (size_t word = 0; word < COUNT_OF(alike.bits); word++)
            alike.bits[word] &= reads ? set->bits[word] : ~set->bits[word];
        if (reads)
            add_successor(automaton, items[i], items[n_items].origin);
    }
    automaton->work += n_items;
    uint32_t next = end_closure(automaton);
    set_row(automaton, state, &alike, next);
    return next == STATE_UNKNOWN ? STATE_DEAD : next;
}

uint32_t automaton_step_token(struct automaton *automaton, uint32_t state, uint32_t token,
                              uint32_t after_bytes) {
    struct closure *closure = automaton->closure;
    if (!automaton->infos[state].reads_tokens)
        return after_bytes;
    closure_begin(closure, AUTOMATON_MAX_STINT_WORK);
    size_t n_items, n_calls;
    const struct earley_item *items = automaton_items(automaton, after_bytes, &n_items);
    const struct earley_item *calls =
        interned_items(&automaton->call_sets, items[n_items].origin, &n_calls);
    closure->is_accepting = items[n_items].count;
    for (size_t i = 0; i < n_items + n_calls; i++)
        closure_add(closure, automaton, i < n_items ? items[i] : calls[i - n_items]);
    items = automaton_items(automaton, state, &n_items);
    for (size_t i = 0; i < n_items; i++) {
        const struct instruction *reader = &automaton->program->code[items[i].pc];
        if (reader->opcode == OPCODE_TOKEN && (reader->low == token) != reader->high)
            add_successor(automaton, items[i], items[n_items].origin);
    }
    return end_closure(automaton);
}

/* ---- Forgetting ---- */

static void mark_origins(const struct interner *interner, uint32_t number, uint32_t *marks) {
    size_t n_items;
    const struct earley_item *items = interned_items(interner, number, &n_items);
    for (size_t i = 0; i < n_items; i++)
        if (items[i].origin < ORIGIN_ROOT)
            marks[items[i].origin] = 1;
}

static const struct item_list *renumbered(struct automaton *automaton, const struct interner *old,
                                          uint32_t number, const uint32_t *new_origins) {
    struct item_list *copy = &automaton->closure->stack;
    size_t n_items;
    const struct earley_item *items = interned_items(old, number, &n_items);
    copy->n = 0;
    for (size_t i = 0; i < n_items; i++) {
        struct earley_item item = items[i];
        item.origin = item.origin < ORIGIN_ROOT ? new_origins[item.origin] : item.origin;
        automaton->has_failed |= !item_list_push(copy, item);
    }
    return copy;
}

/* A set of calls names only older ones, and those that stay keep their order. */
void automaton_collect(struct automaton *automaton, uint32_t *states, size_t n_states) {
    struct interner old_states = automaton->states, old_calls = automaton->call_sets;
    uint32_t *origins = calloc(old_calls.n_keys, sizeof *origins);
    if (!origins)
        return;
    origins[0] = 1;
    for (size_t i = 0; i < n_states; i++)
        mark_origins(&old_states, states[i], origins);
    for (uint32_t set = (uint32_t)old_calls.n_keys; set-- > 0;)
        if (origins[set])
            mark_origins(&old_calls, set, origins);
    automaton->states = automaton->call_sets = (struct interner){0};
    for (uint32_t set = 0; set < old_calls.n_keys; set++)
        if (origins[set])
            origins[set] = intern_items(automaton, &automaton->call_sets,
                                        renumbered(automaton, &old_calls, set, origins));
    add_state(automaton, renumbered(automaton, &old_states, STATE_DEAD, origins));
    for (size_t i = 0; i < n_states; i++)
        states[i] = add_state(automaton, renumbered(automaton, &old_states, states[i], origins));
    interner_free(&old_states);
    interner_free(&old_calls);
    free(origins);
}
