#include "engine/ranks/assign.h"

#include "ops/attention.h"

/* Ranks that have worked less go first, so that requests which come one by one fill all caches. */
static bool is_idler(const struct scheduler *a, const struct scheduler *b) {
    return a->n_queued != b->n_queued ? a->n_queued < b->n_queued : a->n_steps < b->n_steps;
}

/* Of those with at most `most_queued` that have the page, if one is given.
 * NULL if there is none. */
static struct pipeline *idlest(struct pipeline *pipelines, size_t n_ranks, size_t most_queued,
                               const struct digest *key) {
    struct pipeline *best = NULL;
    for (struct pipeline *p = pipelines; p < pipelines + n_ranks; p++)
        if (p->scheduler.n_queued <= most_queued &&
            (!best || is_idler(&p->scheduler, &best->scheduler)) &&
            (!key || page_pool_find(p->scheduler.pool, key) != NO_PAGE))
            best = p;
    return best;
}

struct pipeline *assign_rank(struct pipeline *pipelines, size_t n_ranks,
                             const struct sequence *sequence) {
    struct pipeline *best = idlest(pipelines, n_ranks, SIZE_MAX, NULL);
    size_t most_queued = best->scheduler.n_queued + best->scheduler.max_streams / 16;
    struct digest key = sequence->root_key;
    for (size_t at = 0; n_ranks > 1 && at + KV_PAGE_TOKENS <= sequence->next_output;
         at += KV_PAGE_TOKENS) {
        key = page_key(&key, sequence->tokens + at, KV_PAGE_TOKENS);
        struct pipeline *holder = idlest(pipelines, n_ranks, most_queued, &key);
        if (!holder)
            break;
        best = holder;
    }
    return best;
}
