#include "grammar/expr.h"

#include <stdlib.h>
#include <string.h>

struct expr *expr_make(struct draft *draft, struct expr value) {
    struct expr *expr = DRAFT_NEW(draft, struct expr);
    *expr = value;
    return expr;
}

struct expr *expr_span(struct draft *draft, struct span text) {
    return expr_make(draft, (struct expr){EXPR_TEXT, .text = text});
}

struct expr *expr_text(struct draft *draft, const char *text) {
    return expr_span(draft, (struct span){text, strlen(text)});
}

struct expr *expr_chars(struct draft *draft, struct charset chars, enum spelling spelling) {
    return expr_make(draft, (struct expr){EXPR_CHARS, .chars = chars, .spelling = spelling});
}

struct expr *expr_ascii(struct draft *draft, const char *pairs) {
    return expr_chars(draft, charset_ascii(draft, pairs), SPELLING_UTF8);
}

struct expr *expr_join(struct draft *draft, enum expr_kind kind, struct expr *const *items,
                       size_t n_items) {
    if (n_items == 1)
        return items[0];
    void *copy = draft_copy(draft, items, n_items * sizeof *items);
    return expr_make(draft, (struct expr){kind, .items = copy, .n_items = n_items});
}

struct expr *expr_empty(struct draft *draft) {
    return expr_join(draft, EXPR_SEQUENCE, NULL, 0);
}

struct expr *expr_nothing(struct draft *draft) {
    return expr_join(draft, EXPR_CHOICE, NULL, 0);
}

struct expr *expr_any_text(struct draft *draft) {
    return expr_repeat(draft, expr_chars(draft, charset_all, SPELLING_UTF8), 0, UNBOUNDED);
}

struct expr *expr_commit(struct draft *draft) {
    return expr_make(draft, (struct expr){EXPR_COMMIT});
}

struct expr *expr_claim(struct draft *draft, uint32_t one_clear, uint32_t to_set) {
    return expr_make(draft, (struct expr){EXPR_CLAIM, .low = one_clear, .high = to_set});
}

struct expr *expr_repeat(struct draft *draft, struct expr *body, uint32_t low, uint32_t high) {
    if (low > high)
        return expr_nothing(draft);
    return expr_make(draft, (struct expr){EXPR_REPEAT, .low = low, .high = high, .body = body});
}

struct expr *expr_optional(struct draft *draft, struct expr *body) {
    return expr_repeat(draft, body, 0, 1);
}

struct expr *expr_rule(struct draft *draft, struct expr *body) {
    return expr_make(draft, (struct expr){EXPR_RULE, .body = body});
}

struct expr *expr_called_rule(struct draft *draft, struct expr *body) {
    return expr_make(draft, (struct expr){EXPR_RULE, .is_called = true, .body = body});
}

static int compare_spans(const void *a, const void *b) {
    const struct span *left = a, *right = b;
    int order = memcmp(left->bytes, right->bytes, min_size(left->n_bytes, right->n_bytes));
    return order ? order : (left->n_bytes > right->n_bytes) - (left->n_bytes < right->n_bytes);
}

/* The rest of sorted words that agree up to `at`, as a tree of their common starts. */
static struct expr *branch(struct draft *draft, const struct span *words, size_t n_words,
                           size_t at) {
    const struct span *last = &words[n_words - 1];
    size_t fork = at, i = 0;
    while (fork < words->n_bytes && words->bytes[fork] == last->bytes[fork])
        fork++;
    struct expr *stem = expr_span(draft, (struct span){words->bytes + at, fork - at});
    draft_spend(draft, n_words);
    while (i < n_words && words[i].n_bytes == fork)
        i++;
    if (i == n_words)
        return stem;
    expr_list branches = {0};
    if (i > 0)
        LIST_PUSH(draft, branches, expr_empty(draft));
    for (size_t end = i; i < n_words; i = end) {
        while (end < n_words && words[end].bytes[fork] == words[i].bytes[fork])
            end++;
        LIST_PUSH(draft, branches, branch(draft, words + i, end - i, fork));
    }
    return SEQUENCE(draft, stem, expr_join(draft, EXPR_CHOICE, branches.items, branches.n));
}

struct expr *expr_words(struct draft *draft, span_list words) {
    if (words.n == 0)
        return expr_nothing(draft);
    draft_spend(draft, 32 * words.n);
    qsort(words.items, words.n, sizeof *words.items, compare_spans);
    return branch(draft, words.items, words.n, 0);
}
