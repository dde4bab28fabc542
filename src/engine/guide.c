#include "engine/guide.h"

#include "base/system.h"

#include <stdlib.h>
#include <string.h>

/* In a cursor's units of work: about 2 ms, and 10 ms. A turn must be longer than a walk over the
 * trie, which each one begins anew. */
enum {
    STEP_ALLOWANCE = 1 << 19,
    LEAST_ALLOWANCE = 1 << 16,
    CREW_TURN = 1 << 21
};

struct guide {
    struct guide_crew *crew;
    struct cursor *cursor;
    struct guide_ends ends;
    size_t n_vocab, allowance;
    bool is_hard; /* its last mask took more than the allowance */

    /* While it is busy, these and the cursor are the crew's. */
    atomic_bool is_busy;
    uint32_t *mask;
    bool has_result;
    size_t work;
    isotile_error failure;

    /* Under the crew's lock. */
    struct guide *next;
    bool is_abandoned;
};

static void free_guide(struct guide *guide) {
    cursor_destroy(guide->cursor);
    free(guide->mask);
    free(guide);
}

/* ---- The crew ---- */

static struct guide **link_to(struct guide_crew *crew, const struct guide *guide) {
    struct guide **link = &crew->first;
    while (*link && *link != guide)
        link = &(*link)->next;
    return link;
}

static void enqueue(struct guide_crew *crew, struct guide *guide) {
    guide->next = NULL;
    *link_to(crew, NULL) = guide;
}

static void take_turn(struct guide *guide) {
    struct mask_effort effort = {CREW_TURN};
    isotile_status status =
        cursor_mask(guide->cursor, &effort, guide->mask, guide->n_vocab, &guide->failure);
    guide->has_result = status != ISOTILE_OK || effort.is_done;
    guide->work += effort.used;
}

static void *crew_main(void *argument) {
    struct guide_crew *crew = argument;
    system_name_thread("grammar");
    system_lower_thread_priority();
    pthread_mutex_lock(&crew->lock);
    while (!crew->is_stopping) {
        struct guide *guide = crew->at_work = crew->first;
        if (!guide) {
            pthread_cond_wait(&crew->has_news, &crew->lock);
            continue;
        }
        crew->first = guide->next;
        pthread_mutex_unlock(&crew->lock);
        take_turn(guide);
        pthread_mutex_lock(&crew->lock);
        crew->at_work = NULL;
        if (!guide->is_abandoned && !guide->has_result) {
            enqueue(crew, guide);
            continue;
        }
        bool is_abandoned = guide->is_abandoned;
        guide->is_busy = false;
        pthread_mutex_unlock(&crew->lock);
        if (is_abandoned)
            free_guide(guide);
        else
            crew->wake(crew->context);
        pthread_mutex_lock(&crew->lock);
    }
    pthread_mutex_unlock(&crew->lock);
    return NULL;
}

void guide_crew_init(struct guide_crew *crew, void (*wake)(void *context), void *context) {
    *crew = (struct guide_crew){wake, context};
    pthread_mutex_init(&crew->lock, NULL);
    pthread_cond_init(&crew->has_news, NULL);
}

void guide_crew_stop(struct guide_crew *crew) {
    if (!crew->wake)
        return;
    pthread_mutex_lock(&crew->lock);
    crew->is_stopping = true;
    bool has_started = crew->has_started;
    pthread_cond_signal(&crew->has_news);
    pthread_mutex_unlock(&crew->lock);
    if (has_started)
        pthread_join(crew->thread, NULL);
}

void guide_crew_free(struct guide_crew *crew) {
    if (!crew->wake)
        return;
    pthread_cond_destroy(&crew->has_news);
    pthread_mutex_destroy(&crew->lock);
}

static isotile_status hand_over(struct guide *guide, isotile_error *err) {
    struct guide_crew *crew = guide->crew;
    if (!guide->mask && !(guide->mask = malloc(mask_words(guide->n_vocab) * sizeof *guide->mask)))
        return error_no_memory(err);
    isotile_status status = ISOTILE_OK;
    pthread_mutex_lock(&crew->lock);
    if (!crew->has_started && !crew->is_stopping) {
        status = system_start_thread(&crew->thread, crew_main, crew, err);
        crew->has_started = status == ISOTILE_OK;
    }
    guide->is_busy = true;
    enqueue(crew, guide);
    pthread_cond_signal(&crew->has_news);
    pthread_mutex_unlock(&crew->lock);
    return status;
}

/* ---- A guide ---- */

isotile_status guide_create(struct guide_crew *crew, struct grammar_start start,
                            struct guide_ends ends, size_t n_vocab, size_t n_choices,
                            struct guide **out, isotile_error *err) {
    struct guide *guide = calloc(1, sizeof *guide);
    if (!guide)
        return error_no_memory(err);
    *guide = (struct guide){crew, NULL, ends, n_vocab,
                            max_size(LEAST_ALLOWANCE, STEP_ALLOWANCE / n_choices)};
    isotile_status status = cursor_create(start, &guide->cursor, err);
    if (status == ISOTILE_OK)
        *out = guide;
    else
        free_guide(guide);
    return status;
}

void guide_destroy(struct guide *guide) {
    if (!guide)
        return;
    struct guide_crew *crew = guide->crew;
    pthread_mutex_lock(&crew->lock);
    struct guide **link = link_to(crew, guide);
    if (*link)
        *link = guide->next;
    bool is_at_work = guide->is_abandoned = crew->at_work == guide;
    pthread_mutex_unlock(&crew->lock);
    if (!is_at_work)
        free_guide(guide);
}

bool guide_is_busy(const struct guide *guide) {
    return guide->is_busy;
}

static bool is_empty(const uint32_t *mask, size_t n_vocab) {
    for (size_t word = 0; word < mask_words(n_vocab); word++)
        if (mask[word])
            return false;
    return true;
}

static void change_all(uint32_t *mask, const struct token_list *tokens,
                       void (*change)(uint32_t *mask, size_t token)) {
    for (size_t i = 0; i < tokens->n_ids; i++)
        change(mask, (size_t)tokens->ids[i]);
}

/* A stop token of the request's own may also be text that the grammar needs. It then cuts the reply
 * short, as a stop string would, but only if there is no way around it. */
static isotile_status settle_ends(const struct guide *guide, bool must_go_on, uint32_t *mask,
                                  isotile_error *err) {
    bool may_end = cursor_match(guide->cursor) != ISOTILE_MATCH_PARTIAL;
    change_all(mask, guide->ends.models, mask_remove);
    bool has_text = !is_empty(mask, guide->n_vocab);
    change_all(mask, guide->ends.own, may_end && !must_go_on ? mask_add : mask_remove);
    if (is_empty(mask, guide->n_vocab) && (may_end || has_text))
        change_all(mask, guide->ends.own->n_ids ? guide->ends.own : guide->ends.models, mask_add);
    if (!is_empty(mask, guide->n_vocab))
        return ISOTILE_OK;
    return error_set(err, ISOTILE_ERR_INVALID,
                     "the model has no token for the text that the grammar needs next");
}

isotile_status guide_mask(struct guide *guide, bool must_go_on, uint32_t *mask, bool *is_written,
                          isotile_error *err) {
    struct mask_effort effort = {guide->allowance, .is_urgent = true};
    if (guide->failure.status != ISOTILE_OK)
        return error_set(err, guide->failure.status, "%s", guide->failure.message);
    if (guide->has_result)
        memcpy(mask, guide->mask, mask_words(guide->n_vocab) * sizeof *mask);
    else if (!guide->is_hard)
        TRY(cursor_mask(guide->cursor, &effort, mask, guide->n_vocab, err));
    guide->work += effort.used;
    *is_written = guide->has_result || effort.is_done;
    if (!*is_written)
        return hand_over(guide, err);
    guide->is_hard = guide->work > guide->allowance;
    guide->has_result = false;
    guide->work = 0;
    return settle_ends(guide, must_go_on, mask, err);
}

static bool can_guess(const struct guide *guide) {
    return !guide->is_busy && !guide->is_hard && !guide->has_result;
}

/* The caller rolls the cursor back. */
static size_t step_ahead(struct guide *guide, const int32_t *drafts, size_t n_drafts) {
    size_t n = 0;
    while (can_guess(guide) && n < n_drafts && !token_list_has(guide->ends.own, drafts[n]) &&
           !token_list_has(guide->ends.models, drafts[n]) && cursor_try(guide->cursor, drafts[n]))
        n++;
    return n;
}

size_t guide_count_allowed(struct guide *guide, const int32_t *drafts, size_t n_drafts) {
    size_t n = step_ahead(guide, drafts, n_drafts);
    if (n > 0)
        cursor_rollback(guide->cursor, n);
    return n;
}

size_t guide_forced_tokens(struct guide *guide, int32_t *tokens, size_t most) {
    return can_guess(guide) ? cursor_forced_tokens(guide->cursor, tokens, most) : 0;
}

bool guide_mask_ahead(struct guide *guide, const int32_t *drafts, size_t n_drafts, bool must_go_on,
                      uint32_t *mask) {
    struct mask_effort effort = {guide->allowance, .is_urgent = true};
    size_t n = step_ahead(guide, drafts, n_drafts);
    bool is_written =
        n == n_drafts &&
        cursor_mask(guide->cursor, &effort, mask, guide->n_vocab, NULL) == ISOTILE_OK &&
        effort.is_done && settle_ends(guide, must_go_on, mask, NULL) == ISOTILE_OK;
    if (n > 0)
        cursor_rollback(guide->cursor, n);
    return is_written;
}

isotile_status guide_accept(struct guide *guide, int32_t token, bool *has_ended,
                            isotile_error *err) {
    *has_ended =
        token_list_has(guide->ends.own, token) || token_list_has(guide->ends.models, token);
    if (*has_ended)
        return ISOTILE_OK;
    TRY(cursor_accept(guide->cursor, token, err));
    *has_ended = cursor_match(guide->cursor) == ISOTILE_MATCH_FINAL;
    return ISOTILE_OK;
}
