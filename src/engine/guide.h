/* guide: holds one sequence to its grammar, by giving the mask for each of its tokens.
 *
 * The engine's thread works out a mask while the device runs the forward pass. One that takes too
 * long goes to a thread of low priority, which shares its time among all such masks. The sequence
 * sits out the steps until its mask is there, so a hard grammar slows mainly its own request.
 *
 * All calls but those on the crew's life come from the engine's thread. */
#pragma once

#include "grammar/cursor.h"

#include <pthread.h>

struct guide;

/* The thread for hard masks. It starts when it is first needed. */
struct guide_crew {
    void (*wake)(void *context); /* tells that a guide is no longer busy */
    void *context;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t has_news;
    struct guide *first, *at_work;
    bool has_started, is_stopping;
};

void guide_crew_init(struct guide_crew *crew, void (*wake)(void *context), void *context);

/* Once this returns, `wake` is not called any more. These two accept a zeroed struct. */
void guide_crew_stop(struct guide_crew *crew);
void guide_crew_free(struct guide_crew *crew);

/* The end tokens of a reply. The guide borrows them. */
struct guide_ends {
    const struct token_list *own;    /* those that end this reply */
    const struct token_list *models; /* those that are never text, also if they end nothing */
};

/* The choices of a request share one allowance of the engine's time. Any thread may call this. */
isotile_status guide_create(struct guide_crew *crew, struct grammar_start start,
                            struct guide_ends ends, size_t n_vocab, size_t n_choices,
                            struct guide **guide, isotile_error *err);

/* Does not wait for the crew. Accepts NULL. */
void guide_destroy(struct guide *guide);

/* Writes the next token's mask, unless the crew has to; then ask again when it is no longer busy.
 * With `must_go_on`, an end token is allowed only if nothing else is. */
isotile_status guide_mask(struct guide *guide, bool must_go_on, uint32_t *mask, bool *is_written,
                          isotile_error *err);
bool guide_is_busy(const struct guide *guide);

/* For drafts. A guide that is hard or busy allows none, and none of these changes a later mask. */

/* How many of these tokens can come next. */
size_t guide_count_allowed(struct guide *guide, const int32_t *drafts, size_t n_drafts);

/* See cursor_forced_tokens. */
size_t guide_forced_tokens(struct guide *guide, int32_t *tokens, size_t most);

/* Writes the mask that would follow these tokens, or returns false. */
bool guide_mask_ahead(struct guide *guide, const int32_t *drafts, size_t n_drafts, bool must_go_on,
                      uint32_t *mask);

/* Takes a token that the mask allowed. Tells whether the grammar has come to its end. */
isotile_status guide_accept(struct guide *guide, int32_t token, bool *has_ended,
                            isotile_error *err);
