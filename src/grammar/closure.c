#include "grammar/closure.h"

#include "base/buf.h"

#include <stdlib.h>
#include <string.h>

enum {
    WORK_PER_ITEM = 8,
    MOST_VISITS = 2 * PROGRAM_MAX_INSTRUCTIONS,
    FEW_ITEMS = 24
};

struct visit {
    struct earley_item item;
    uint32_t round;
    uint32_t lowest_count;
};

bool item_list_push(struct item_list *list, struct earley_item item) {
    if (list->n == list->capacity && !ARRAY_RESERVE(list->items, list->capacity, list->n + 1))
        return false;
    list->items[list->n++] = item;
    return true;
}

static struct visit *find_visit(const struct closure *closure, struct earley_item item) {
    uint64_t hash = ((uint64_t)item.pc << 32 | item.count) * 0x9e3779b97f4a7c15u ^
                    ((uint64_t)item.rule << 32 | item.origin);
    for (size_t at = (hash ^ hash >> 29) * 0xbf58476d1ce4e5b9u >> 40;; at++) {
        struct visit *visit = &closure->visits[at & (closure->n_slots - 1)];
        if (visit->round != closure->round || memcmp(&visit->item, &item, sizeof item) == 0)
            return visit;
    }
}

static bool grow_visits(struct closure *closure) {
    size_t n_old = closure->n_slots, n_new = max_size(256, 2 * n_old);
    struct visit *old = closure->visits;
    closure->is_full = closure->n_visits >= MOST_VISITS;
    struct visit *new = closure->is_full ? NULL : calloc(n_new, sizeof *new);
    if (!new)
        return false;
    closure->visits = new;
    closure->n_slots = n_new;
    for (size_t i = 0; i < n_old; i++)
        if (old[i].round == closure->round)
            *find_visit(closure, old[i].item) = old[i];
    free(old);
    return true;
}

/* Once a loop may end, a lower count can do all that a higher one can. That also ends the rounds of
 * a body that matches the empty text. */
static bool is_new(struct closure *closure, const struct instruction *instruction,
                   struct earley_item item) {
    if (2 * closure->n_visits >= closure->n_slots && !grow_visits(closure)) {
        closure->has_failed = true;
        return false;
    }
    uint32_t count = item.count;
    if (instruction->opcode == OPCODE_LOOP && count >= instruction->low)
        item.count = instruction->low;
    struct visit *visit = find_visit(closure, item);
    if (visit->round == closure->round && visit->lowest_count <= count)
        return false;
    closure->n_visits += visit->round != closure->round;
    *visit = (struct visit){item, closure->round, count};
    return true;
}

static void keep(struct closure *closure, struct item_list *list, struct earley_item item) {
    closure->has_failed |= !item_list_push(list, item);
}

static void go(struct closure *closure, struct earley_item item, uint32_t pc, uint32_t count) {
    item.pc = pc;
    item.count = pc == PC_RETURN ? 0 : count;
    keep(closure, &closure->stack, item);
}

/* A rule that began here has matched the empty text, and its callers have stepped over it. */
static void finish_rule(struct closure *closure, const struct automaton *automaton,
                        struct earley_item item) {
    closure->is_accepting |= item.origin == ORIGIN_ROOT;
    if (item.origin == ORIGIN_ROOT || item.origin == ORIGIN_HERE)
        return;
    size_t n_calls;
    const struct earley_item *calls = interned_items(&automaton->call_sets, item.origin, &n_calls);
    closure->work += n_calls;
    for (size_t i = 0; i < n_calls; i++) {
        struct earley_item caller = calls[i];
        const struct instruction *call = &automaton->program->code[caller.pc];
        caller.origin = caller.origin == ORIGIN_HERE ? item.origin : caller.origin;
        if (call->other == item.rule)
            go(closure, caller, call->next, caller.count);
    }
}

static void follow(struct closure *closure, const struct automaton *automaton,
                   const struct instruction *at, struct earley_item item) {
    switch (at->opcode) {
    case OPCODE_RETURN:
        finish_rule(closure, automaton, item);
        break;
    case OPCODE_BYTE:
    case OPCODE_TOKEN:
        keep(closure, &closure->readers, item);
        break;
    case OPCODE_FORK:
        go(closure, item, at->other, item.count);
        go(closure, item, at->next, item.count);
        break;
    case OPCODE_CALL:
        keep(closure, &closure->calls, item);
        go(closure, (struct earley_item){.rule = at->other, .origin = ORIGIN_HERE}, at->other, 0);
        if (at->low)
            go(closure, item, at->next, item.count);
        break;
    case OPCODE_LOOP:
        if (item.count >= at->low)
            go(closure, item, at->other, item.count);
        if (at->high == UNBOUNDED)
            go(closure, item, at->next, item.count < at->low ? item.count + 1 : at->low);
        else if (item.count < at->high)
            go(closure, item, at->next, item.count + 1);
        break;
    case OPCODE_TICK:
        if (item.count < at->high)
            go(closure, item, at->next, item.count + 1);
        break;
    case OPCODE_CLAIM:
        if (at->low & ~item.count)
            go(closure, item, at->next, item.count | at->high);
        break;
    case OPCODE_COMMIT:
        item.pc = at->next;
        keep(closure, &closure->commits, item);
        break;
    default:
        go(closure, item, at->next, item.count);
    }
}

static void clear(struct closure *closure) {
    closure->readers.n = closure->calls.n = closure->stack.n = closure->n_visits = 0;
    closure->is_accepting = false;
    if (++closure->round > 0)
        return;
    memset(closure->visits, 0, closure->n_slots * sizeof *closure->visits);
    closure->round = 1;
}

void closure_begin(struct closure *closure, size_t work_limit) {
    clear(closure);
    closure->commits.n = closure->work = 0;
    closure->work_limit = work_limit;
}

void closure_add(struct closure *closure, const struct automaton *automaton,
                 struct earley_item item) {
    go(closure, item, item.pc, item.count);
    while (closure->stack.n > 0 && !closure->has_failed && closure->work <= closure->work_limit) {
        item = closure->stack.items[--closure->stack.n];
        const struct instruction *at = &automaton->program->code[item.pc];
        closure->work += WORK_PER_ITEM;
        if (at->opcode != OPCODE_FAIL && is_new(closure, at, item))
            follow(closure, automaton, at, item);
    }
}

static int compare_items(const void *a, const void *b) {
    const uint32_t *left = a, *right = b;
    for (size_t i = 0; i < ITEM_WORDS; i++)
        if (left[i] != right[i])
            return left[i] < right[i] ? -1 : 1;
    return 0;
}

static void sort_items(struct item_list *list) {
    if (list->n > FEW_ITEMS) {
        qsort(list->items, list->n, sizeof *list->items, compare_items);
        return;
    }
    for (size_t i = 1; i < list->n; i++) {
        struct earley_item item = list->items[i];
        size_t at = i;
        for (; at > 0 && compare_items(&list->items[at - 1], &item) > 0; at--)
            list->items[at] = list->items[at - 1];
        list->items[at] = item;
    }
}

/* Grammars have text before each commit, so none is reached from another, or in a rule that began
 * at this place. */
void closure_end(struct closure *closure, const struct automaton *automaton) {
    size_t n_commits = closure->commits.n;
    if (n_commits > 0)
        clear(closure);
    for (size_t i = 0; i < n_commits; i++)
        closure_add(closure, automaton, closure->commits.items[i]);
    closure->work += WORK_PER_ITEM * (closure->readers.n + closure->calls.n);
    if (closure->work > closure->work_limit)
        return;
    sort_items(&closure->readers);
    sort_items(&closure->calls);
}

void closure_free(struct closure *closure) {
    free(closure->readers.items);
    free(closure->calls.items);
    free(closure->stack.items);
    free(closure->commits.items);
    free(closure->visits);
}
