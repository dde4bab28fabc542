#include "grammar/draft.h"

#include "base/buf.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct draft_table {
    struct interner interner;
    struct draft_table *next;
};

isotile_status draft_try(struct draft *draft, void (*work)(void *context), void *context) {
    jmp_buf way_out, *outer = draft->way_out;
    draft->way_out = &way_out;
    if (setjmp(way_out) == 0) {
        work(context);
        draft->way_out = outer;
        return ISOTILE_OK;
    }
    draft->way_out = outer;
    return draft->failure.status;
}

void draft_free(struct draft *draft) {
    for (struct draft_table *table = draft->tables; table; table = table->next)
        interner_free(&table->interner);
    json_decref(draft->documents);
    arena_free(&draft->arena);
}

_Noreturn void draft_throw(struct draft *draft) {
    longjmp(*draft->way_out, 1);
}

_Noreturn void draft_fail_for_memory(struct draft *draft) {
    draft->is_spent = true;
    (void)error_no_memory(&draft->failure);
    draft_throw(draft);
}

void draft_spend(struct draft *draft, size_t n_steps) {
    draft->n_steps += n_steps;
    draft->is_spent = draft->n_steps > GRAMMAR_MAX_STEPS;
    if (draft->is_spent)
        draft_fail(draft, ISOTILE_ERR_UNSUPPORTED,
                   "too large: compiling takes more than %d steps; use fewer alternatives, or "
                   "smaller counts in patterns",
                   GRAMMAR_MAX_STEPS);
}

void *draft_array(struct draft *draft, size_t n_items, size_t item_bytes) {
    size_t n_bytes;
    if (!checked_mul(n_items, item_bytes, &n_bytes) || n_bytes > GRAMMAR_MAX_DRAFT_BYTES ||
        draft->arena.total_bytes + n_bytes > GRAMMAR_MAX_DRAFT_BYTES) {
        draft->is_spent = true;
        draft_fail(draft, ISOTILE_ERR_UNSUPPORTED,
                   "too large: compiling takes more than %d MiB; use fewer alternatives, or "
                   "smaller counts in patterns",
                   GRAMMAR_MAX_DRAFT_BYTES >> 20);
    }
    void *memory = arena_alloc(&draft->arena, max_size(1, n_bytes));
    if (!memory)
        draft_fail_for_memory(draft);
    draft_spend(draft, 1 + n_bytes / 8);
    return memory;
}

char *draft_copy(struct draft *draft, const void *bytes, size_t n_bytes) {
    char *copy = draft_array(draft, n_bytes + 1, 1);
    return n_bytes ? memcpy(copy, bytes, n_bytes) : copy;
}

char *draft_format(struct draft *draft, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *text = draft_array(draft, size, 1);
    va_start(arguments, format);
    vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}

json_t *draft_keep(struct draft *draft, json_t *value) {
    if (!draft->documents)
        draft->documents = json_array();
    if (json_array_append_new(draft->documents, value) != 0)
        draft_fail_for_memory(draft);
    draft_spend(draft, 32); /* which also bounds this memory */
    return value;
}

void *draft_grow(struct draft *draft, void *items, size_t n_items, size_t *capacity,
                 size_t item_bytes) {
    size_t n_wanted = max_size(4, 2 * n_items);
    void *larger = draft_array(draft, n_wanted, item_bytes);
    *capacity = n_wanted;
    return n_items ? memcpy(larger, items, n_items * item_bytes) : larger;
}

static int compare_words(const void *a, const void *b) {
    uint32_t left = *(const uint32_t *)a, right = *(const uint32_t *)b;
    return (left > right) - (left < right);
}

void word_list_normalize(struct draft *draft, word_list *list) {
    if (list->n < 2)
        return;
    draft_spend(draft, 8 * list->n);
    qsort(list->items, list->n, sizeof *list->items, compare_words);
    size_t n_kept = 1;
    for (size_t i = 1; i < list->n; i++)
        if (list->items[i] != list->items[n_kept - 1])
            list->items[n_kept++] = list->items[i];
    list->n = n_kept;
}

struct interner *draft_interner(struct draft *draft) {
    struct draft_table *table = DRAFT_NEW(draft, struct draft_table);
    table->next = draft->tables;
    draft->tables = table;
    return &table->interner;
}

/* A new key costs steps in step with its bytes, so the limit on work bounds this memory too. */
uint32_t draft_intern(struct draft *draft, struct interner *interner, const uint32_t *key,
                      size_t n_words) {
    size_t n_keys = interner->n_keys;
    uint32_t number = interner_add(interner, key, n_words);
    if (number == INTERN_FAILED)
        draft_fail_for_memory(draft);
    draft_spend(draft, (4 + n_words) * (number == n_keys ? 3 : 1));
    return number;
}

void **memo_at(struct draft *draft, struct memo *memo, const void *key, size_t n_bytes) {
    if (!memo->keys)
        memo->keys = draft_interner(draft);
    memo->scratch.n = 0;
    LIST_PUSH(draft, memo->scratch, (uint32_t)n_bytes);
    for (size_t at = 0; at < n_bytes; at += sizeof(uint32_t)) {
        uint32_t word = 0;
        memcpy(&word, (const char *)key + at, min_size(sizeof word, n_bytes - at));
        LIST_PUSH(draft, memo->scratch, word);
    }
    uint32_t number = draft_intern(draft, memo->keys, memo->scratch.items, memo->scratch.n);
    while (number >= memo->values.n)
        LIST_PUSH(draft, memo->values, DRAFT_NEW(draft, void *));
    return memo->values.items[number];
}
