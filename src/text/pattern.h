/* pattern: the regular expressions and literal strings that tokenizers search for, over PCRE2.
 * A pattern does not change once compiled, so threads may share it, each with its own matcher. */
#pragma once

#include "base/error.h"
#include "base/hash.h"

struct pattern;

/* `source` is valid UTF-8: a literal, or an expression in Oniguruma's dialect. */
isotile_status pattern_compile(const char *source, size_t n_bytes, bool is_literal,
                               struct pattern **pattern, isotile_error *err);
void pattern_destroy(struct pattern *pattern);

/* Accepts NULL. */
void pattern_hash(const struct pattern *pattern, struct hasher *hasher);

/* Working memory for any number of searches, which may be nested. Together they may backtrack for a
 * number of steps that grows with their texts. */
struct matcher;

/* NULL if memory runs out. */
struct matcher *matcher_create(void);
void matcher_destroy(struct matcher *matcher);

/* A walk over the matches in valid UTF-8, from left to right. An empty match counts unless it
 * touches the match before it. */
struct search {
    size_t start, end; /* of the current match */
    int failure;       /* PCRE2's code, or 0 */
    bool has_matched;
    const struct program *program;
    struct matcher *matcher;
    const char *text;
    size_t n_bytes;
};

struct search search_begin(const struct pattern *pattern, struct matcher *matcher, const char *text,
                           size_t n_bytes);

/* Returns false at the end or on a failure, which search_status then reports. */
bool search_next(struct search *search);
isotile_status search_status(const struct search *search, isotile_error *err);
