/* expr: what every front end turns its notation into: a graph of expressions, each standing for a
 * set of texts. Only rules make cycles. An expression may be used in many places, and is compiled
 * anew in each unless it is a rule. */
#pragma once

#include "grammar/charset.h"

#define UNBOUNDED UINT32_MAX

enum expr_kind {
    EXPR_TEXT,
    EXPR_BYTES,
    EXPR_CHARS,
    EXPR_TOKEN,
    EXPR_SEQUENCE,
    EXPR_CHOICE,
    EXPR_REPEAT,
    EXPR_RULE,
    /* These two take no text. They use the register of the innermost call of a rule. */
    EXPR_TICK,  /* counts one more, if the count is below `high` */
    EXPR_CLAIM, /* sets the bits of `high`, if one of those of `low` is clear */
    /* Nor do these. */
    EXPR_COMMIT,      /* once the text has come here, all other ways to read it are given up */
    EXPR_IF_POSSIBLE, /* passes if `body`, a rule, matches any text at all */
    /* Only a DFA (grammar/dfa.h) can be made of these. */
    EXPR_START,
    EXPR_END,
    EXPR_WORD_EDGE,
    EXPR_LOOKAHEAD
};

enum spelling {
    SPELLING_UTF8,
    SPELLING_JSON /* as within a JSON string */
};

struct byte_set {
    uint64_t bits[4];
};

static inline bool byte_set_has(const struct byte_set *set, size_t byte) {
    return set->bits[byte / 64] >> byte % 64 & 1;
}

static inline void byte_set_add(struct byte_set *set, size_t byte) {
    set->bits[byte / 64] |= (uint64_t)1 << byte % 64;
}

struct span {
    const char *bytes;
    size_t n_bytes;
};

typedef LIST_OF(struct expr *) expr_list;
typedef LIST_OF(struct span) span_list;

struct expr {
    enum expr_kind kind;
    bool is_negated;    /* token, word edge, lookahead */
    bool is_called;     /* rule: it is never copied or jumped to, so it has a register of its own */
    uint32_t low, high; /* repeat: the counts. Token: `low` is the id. */
    uint32_t entry;     /* the emitter's */
    union {
        struct span text;
        struct byte_set bytes;
        struct {
            struct charset chars;
            enum spelling spelling;
        };
        struct {
            struct expr **items;
            size_t n_items;
        };
        struct expr *body; /* repeat, rule, if possible, lookahead */
    };
};

struct expr *expr_make(struct draft *draft, struct expr value);

/* These borrow their texts. */
struct expr *expr_text(struct draft *draft, const char *text);
struct expr *expr_span(struct draft *draft, struct span text);

/* Any one of the texts. Sorts them. */
struct expr *expr_words(struct draft *draft, span_list words);

struct expr *expr_chars(struct draft *draft, struct charset chars, enum spelling spelling);
struct expr *expr_ascii(struct draft *draft, const char *pairs); /* see charset_ascii */

/* An empty sequence is the empty text, and an empty choice matches nothing. */
struct expr *expr_join(struct draft *draft, enum expr_kind kind, struct expr *const *items,
                       size_t n_items);
#define EXPR_JOIN(draft, kind, ...)                                                                \
    expr_join((draft), (kind), (struct expr *[]){__VA_ARGS__},                                     \
              sizeof((struct expr *[]){__VA_ARGS__}) / sizeof(struct expr *))
#define SEQUENCE(draft, ...) EXPR_JOIN((draft), EXPR_SEQUENCE, __VA_ARGS__)
#define CHOICE(draft, ...) EXPR_JOIN((draft), EXPR_CHOICE, __VA_ARGS__)

struct expr *expr_empty(struct draft *draft);
struct expr *expr_nothing(struct draft *draft);
struct expr *expr_any_text(struct draft *draft);
struct expr *expr_commit(struct draft *draft);
struct expr *expr_claim(struct draft *draft, uint32_t one_clear, uint32_t to_set);
struct expr *expr_repeat(struct draft *draft, struct expr *body, uint32_t low, uint32_t high);
struct expr *expr_optional(struct draft *draft, struct expr *body);

/* The body may be NULL for now. */
struct expr *expr_rule(struct draft *draft, struct expr *body);
struct expr *expr_called_rule(struct draft *draft, struct expr *body);
