/* Proposes what followed the longest earlier occurrence of the text's end, and among equally long
 * ones the latest. Occurrences are found by their last two tokens. */
#include "engine/draft/drafter.h"

#include <stdlib.h>

enum {
    SHORTEST_MATCH = 2,
    LONGEST_MATCH = 16,
    MOST_CANDIDATES = 32,
    MOST_CHAINS = 1 << 14,
    N_LENGTH_CLASSES = 7
};

struct ngram_drafter {
    struct drafter base;
    struct tally tallies[2][N_LENGTH_CLASSES][MAX_DRAFTS];
    double sudden_yield; /* of the matches that nothing announced, for each token of text */
};

/* Links count the tokens up to the end of a pair, so 0 is none. */
struct pair_index {
    size_t n_indexed, n_chains;
    uint32_t links[]; /* the newest of each chain; then for each pair, the one before it */
};

static uint32_t *chain_of(struct pair_index *index, const int32_t *end) {
    uint32_t hash = ((uint32_t)end[-2] * 0x9e3779b1u + (uint32_t)end[-1]) * 0x85ebca6bu;
    return &index->links[(uint64_t)hash * index->n_chains >> 32];
}

/* With all pairs that something follows. NULL without memory. */
static struct pair_index *index_of(struct sequence *sequence) {
    struct pair_index *index = sequence->drafter_memory;
    if (!index) {
        size_t n_chains = min_size(sequence->most_tokens, MOST_CHAINS);
        index =
            calloc(1, sizeof *index + (n_chains + sequence->most_tokens) * sizeof *index->links);
        if (!(sequence->drafter_memory = index))
            return NULL;
        *index = (struct pair_index){SHORTEST_MATCH, n_chains};
    }
    for (; index->n_indexed < sequence->n_tokens; index->n_indexed++) {
        uint32_t *newest = chain_of(index, sequence->tokens + index->n_indexed);
        index->links[index->n_chains + index->n_indexed] = *newest;
        *newest = (uint32_t)index->n_indexed;
    }
    return index;
}

struct match {
    size_t length, end;
};

static struct match find_match(struct sequence *sequence) {
    struct pair_index *index = sequence->n_tokens > SHORTEST_MATCH ? index_of(sequence) : NULL;
    const int32_t *tokens = sequence->tokens, *own_end = tokens + sequence->n_tokens;
    struct match best = {0};
    size_t end = index ? *chain_of(index, own_end) : 0;
    for (size_t i = 0; end && i < MOST_CANDIDATES && best.length < LONGEST_MATCH; i++) {
        size_t length = 0;
        while (length < min_size(end, LONGEST_MATCH) &&
               tokens[end - 1 - length] == *(own_end - 1 - length))
            length++;
        best = length > best.length ? (struct match){length, end} : best;
        end = index->links[index->n_chains + end];
    }
    return best;
}

static size_t class_of(size_t length) {
    return length < 6 ? length - SHORTEST_MATCH : length < 10 ? 4 : length < LONGEST_MATCH ? 5 : 6;
}

/* A match that runs into the end of the text goes on in its own drafts. */
static void follow_match(struct ngram_drafter *ngram, struct sequence *sequence, size_t limit,
                         struct proposal *proposal) {
    struct match match = find_match(sequence);
    for (size_t k = 0; match.length >= SHORTEST_MATCH && k < limit; k++) {
        size_t from = match.end + k, n = sequence->n_tokens;
        double length = (double)(match.length + k);
        proposal_add(proposal, from < n ? sequence->tokens[from] : proposal->tokens[from - n],
                     &ngram->tallies[is_greedy(sequence)][class_of(match.length)][k],
                     (float)(length / (length + 3)));
    }
    double yield = match.length == SHORTEST_MATCH ? proposal_yield(proposal, limit) : 0;
    ngram->sudden_yield += (yield - ngram->sudden_yield) / 128;
}

static isotile_status propose(struct drafter *drafter, struct draft_round *round,
                              isotile_error *err UNUSED) {
    for (size_t i = 0; i < round->n_sequences; i++)
        follow_match((struct ngram_drafter *)drafter, round->sequences[i], round->limits[i],
                     &round->sequences[i]->proposal);
    return ISOTILE_OK;
}

/* The first draft stands for the token that is under way. */
static double foresee(struct drafter *drafter, struct sequence *sequence, size_t limit) {
    struct proposal ahead = {0};
    follow_match((struct ngram_drafter *)drafter, sequence, min_size(limit + 1, MAX_DRAFTS),
                 &ahead);
    return proposal_yield(&ahead, ahead.n_drafts) - ahead.confidences[0] +
           ((struct ngram_drafter *)drafter)->sudden_yield;
}

static void destroy(struct drafter *drafter) {
    free(drafter);
}

isotile_status ngram_drafter_create(struct drafter **out, isotile_error *err) {
    static const struct drafter_calls calls = {destroy, NULL, propose, foresee};
    struct ngram_drafter *ngram = calloc(1, sizeof *ngram);
    if (!ngram)
        return error_no_memory(err);
    ngram->base = (struct drafter){&calls, "ngram", MAX_DRAFTS};
    ngram->sudden_yield = 0.125;
    *out = &ngram->base;
    return ISOTILE_OK;
}
