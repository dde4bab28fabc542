/* cursor: one reply's place in a grammar: which tokens may come next. It keeps the state after each
 * token, so going back costs nothing, and it depends on those tokens alone. End tokens are the
 * caller's business. One thread at a time. */
#pragma once

#include "grammar/grammar.h"

struct cursor;

isotile_status cursor_create(struct grammar_start start, struct cursor **cursor,
                             isotile_error *err);
void cursor_destroy(struct cursor *cursor);

/* A budget of work, in units of a few nanoseconds. */
struct mask_effort {
    size_t limit;
    bool is_urgent; /* it gives up even within a step, and so may never succeed */
    size_t used;    /* result; it can pass the limit by a walk over the whole trie */
    bool is_done;   /* result; if not, the mask is void, and the next try has less to do */
};

/* Writes mask_words(n_vocab) words. */
isotile_status cursor_mask(struct cursor *cursor, struct mask_effort *effort, uint32_t *mask,
                           size_t n_vocab, isotile_error *err);

/* ISOTILE_ERR_INVALID, and no change, if the token may not come next. */
isotile_status cursor_accept(struct cursor *cursor, int32_t token, isotile_error *err);
void cursor_rollback(struct cursor *cursor, size_t n_tokens);

/* For guesses. These two spend little work and memory, so they may give up, and never fail. */

/* Takes the token, or returns false. */
bool cursor_try(struct cursor *cursor, int32_t token);

/* Writes the tokens that spell the text which must come next, and returns their number. They are
 * the longest that fit, which a model need not pick. */
size_t cursor_forced_tokens(struct cursor *cursor, int32_t *tokens, size_t most);

isotile_match cursor_match(const struct cursor *cursor);
