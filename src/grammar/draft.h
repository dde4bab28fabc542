/* draft: the compilation of one grammar: its memory, its limits and its way out.
 * A function that takes a draft does not return if it fails, but jumps to the innermost draft_try.
 * All that it allocates belongs to the draft. A zeroed struct is a new draft. */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "base/interner.h"

#include <jansson.h>
#include <setjmp.h>

/* The limits count work and not time, so a grammar compiles everywhere or nowhere. */
enum {
    GRAMMAR_MAX_SOURCE_BYTES = 2 << 20,
    GRAMMAR_MAX_NESTING = 200,
    GRAMMAR_MAX_STEPS = 1 << 27,
    GRAMMAR_MAX_DRAFT_BYTES = 256 << 20
};

#define LIST_OF(type)                                                                              \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t n, capacity;                                                                        \
    }

typedef LIST_OF(uint32_t) word_list;

/* A table from runs of bytes to pointers. A zeroed struct is empty. */
struct memo {
    struct interner *keys;
    LIST_OF(void **) values;
    word_list scratch;
};

struct draft {
    struct arena arena;
    struct draft_table *tables;
    json_t *documents;
    /* What is slow to work out, and is shared by all parts of a grammar. */
    struct memo properties, spellings, patterns, formats, numbers, strings;
    jmp_buf *way_out;
    isotile_error failure;
    size_t n_steps;
    bool is_spent; /* the failure is one of the whole draft's limits: no smaller try can succeed */
};

/* Runs `work`, and returns the status of the draft's `failure` if it fails. */
isotile_status draft_try(struct draft *draft, void (*work)(void *context), void *context);
void draft_free(struct draft *draft);

/* Jumps out with the draft's `failure` as it stands. */
_Noreturn void draft_throw(struct draft *draft);

#define draft_fail(draft, status, ...)                                                             \
    (error_write(&(draft)->failure, (status), __VA_ARGS__), draft_throw(draft))

/* Not even a lenient schema goes on after this. */
_Noreturn void draft_fail_for_memory(struct draft *draft);

/* Counts work against the limit. A step is a few nanoseconds. */
void draft_spend(struct draft *draft, size_t n_steps);

/* Zeroed. */
void *draft_array(struct draft *draft, size_t n_items, size_t item_bytes);
#define DRAFT_NEW(draft, type) ((type *)draft_array((draft), 1, sizeof(type)))

char *draft_copy(struct draft *draft, const void *bytes, size_t n_bytes);
char *draft_format(struct draft *draft, const char *format, ...) PRINTF_LIKE(2, 3);

/* Takes over a reference. NULL is a lack of memory. */
json_t *draft_keep(struct draft *draft, json_t *value);

void *draft_grow(struct draft *draft, void *items, size_t n_items, size_t *capacity,
                 size_t item_bytes);

/* Appends to a LIST_OF. The value is computed first, so it may itself append to the list. */
#define LIST_PUSH(draft, list, ...)                                                                \
    do {                                                                                           \
        __typeof__(*(list).items) pushed = __VA_ARGS__;                                            \
        if ((list).n == (list).capacity)                                                           \
            (list).items =                                                                         \
                draft_grow((draft), (list).items, (list).n, &(list).capacity, sizeof pushed);      \
        (list).items[(list).n++] = pushed;                                                         \
    } while (0)

/* Sorts the list and drops what it repeats. */
void word_list_normalize(struct draft *draft, word_list *list);

struct interner *draft_interner(struct draft *draft);
uint32_t draft_intern(struct draft *draft, struct interner *interner, const uint32_t *key,
                      size_t n_words);

/* The place of the key's value, which is NULL at first. The place does not move. */
void **memo_at(struct draft *draft, struct memo *memo, const void *key, size_t n_bytes);
