/* The DSpark drafter. Under load its deeper drafts are seldom verified and yet cost their share of
 * its time, so it has a short pass beside the full one, and takes that while it clearly pays. */
#include "base/clock.h"
#include "engine/draft/dspark_pass.h"
#include "engine/kv_memory.h"

#include <math.h>
#include <stdlib.h>

_Static_assert((size_t)DSPARK_MAX_BLOCK <= MAX_LOOKAHEAD, "a block has pages");

enum {
    N_CONFIDENCES = 10,
    SHORT_DRAFTS = 2,
    ROUNDS_PER_TRIAL = 32 /* of the pass that pays less */
};

enum depth {
    FULL,
    SHORT,
    N_DEPTHS
};

struct dspark_drafter {
    struct drafter base;
    struct dspark *dspark;
    struct kv_memory kv;
    struct dspark_context context;
    struct block *token_ids;
    struct dspark_pass *passes[N_DEPTHS];
    size_t n_drafts[N_DEPTHS];
    /* In tokens for each sequence: the drafts that only the full pass has, less their rows; and the
     * time of each pass. */
    double deep_surplus, costs[N_DEPTHS];
    uint64_t n_rounds;
    struct tally tallies[2][N_CONFIDENCES];
};

static isotile_status upload_token_ids(struct dspark_drafter *d,
                                       const struct drafter_setting *setting, struct tensor *ids,
                                       isotile_error *err) {
    size_t n = round_up(d->dspark->n_draft_vocab, DSPARK_ID_PADDING), n_bytes = n * sizeof(int32_t);
    if (!d->dspark->token_ids)
        return ISOTILE_OK;
    TRY(allocator_acquire(setting->allocator, setting->stream, n_bytes, &d->token_ids, err));
    *ids = tensor_matrix(block_data(d->token_ids), DTYPE_I32, n, 1);
    TRY(stream_copy(setting->stream, ids->data, d->dspark->token_ids, n_bytes, COPY_TO_DEVICE,
                    err));
    return stream_synchronize(setting->stream, err);
}

static isotile_status start(struct drafter *drafter, const struct drafter_setting *setting,
                            isotile_error *err) {
    struct dspark_drafter *d = (struct dspark_drafter *)drafter;
    const struct budget *budget = setting->budget;
    struct model *backbone = d->dspark->backbone;
    struct kv_layout layout =
        kv_layout_for(&backbone->config, budget_drafter_kv(budget), setting->stream->device);
    TRY(model_load(backbone, setting->allocator, setting->stream, err));
    TRY(kv_memory_init(&d->kv, layout, setting->allocator, setting->stream, err));
    struct dspark_parts parts = {d->dspark, d->kv.caches};
    TRY(upload_token_ids(d, setting, &parts.token_ids, err));
    d->context = (struct dspark_context){d->dspark, d->kv.caches};
    drafter->kv = &d->kv;
    drafter->tap = (struct decoder_tap){dspark_see, &d->context};
    d->n_drafts[FULL] = budget->n_drafts;
    d->n_drafts[SHORT] =
        budget->n_drafts > SHORT_DRAFTS && !budget->verifies_all ? SHORT_DRAFTS : 0;
    for (size_t depth = FULL; depth < N_DEPTHS && d->n_drafts[depth]; depth++)
        TRY(dspark_pass_create(&parts, d->n_drafts[depth], setting, &d->passes[depth], err));
    return ISOTILE_OK;
}

/* Each pass begins with two runs, since its first is slow. */
static enum depth choose_depth(struct dspark_drafter *d) {
    uint64_t round = d->n_rounds++;
    if (!d->passes[SHORT] || round < 2 * N_DEPTHS)
        return d->passes[SHORT] ? round % N_DEPTHS : FULL;
    bool prefers_short = 2 * d->deep_surplus < d->costs[FULL] - d->costs[SHORT];
    return prefers_short != (round % ROUNDS_PER_TRIAL == 0) ? SHORT : FULL;
}

/* Returns what the drafts beyond the short pass's promise. */
static double take_drafts(struct dspark_drafter *d, enum depth depth,
                          const struct draft_round *round, size_t i) {
    struct sequence *sequence = round->sequences[i];
    double survival = 1, surplus = 0;
    for (size_t k = 0; k < min_size(round->limits[i], d->n_drafts[depth]); k++) {
        struct dspark_guess guess = dspark_pass_guess(d->passes[depth], round, i, k);
        if (guess.token == SAMPLE_FAILED)
            break;
        size_t class = min_size((size_t)(guess.estimate * N_CONFIDENCES), N_CONFIDENCES - 1);
        survival *= proposal_add(&sequence->proposal, guess.token,
                                 &d->tallies[is_greedy(sequence)][class], guess.estimate);
        surplus += k >= SHORT_DRAFTS ? fmax(0, survival - round->cutoff) : 0;
    }
    return surplus;
}

static isotile_status propose(struct drafter *drafter, struct draft_round *round,
                              isotile_error *err) {
    struct dspark_drafter *d = (struct dspark_drafter *)drafter;
    enum depth depth = choose_depth(d);
    double began = clock_seconds(), surplus = 0, n = (double)round->n_sequences;
    TRY(dspark_pass_run(d->passes[depth], round, err));
    double cost = (clock_seconds() - began) * round->tokens_per_second / n;
    for (size_t i = 0; i < round->n_sequences; i++)
        surplus += take_drafts(d, depth, round, i) / n;
    d->costs[depth] = d->costs[depth] > 0 ? fmin(cost, 1.5 * d->costs[depth]) : cost;
    if (depth == FULL) /* a batch is a larger sample */
        d->deep_surplus +=
            fmax(1.0 / (double)d->n_rounds, fmin(0.5, n / 32)) * (surplus - d->deep_surplus);
    return ISOTILE_OK;
}

static void destroy(struct drafter *drafter) {
    struct dspark_drafter *d = (struct dspark_drafter *)drafter;
    for (size_t depth = FULL; depth < N_DEPTHS; depth++)
        dspark_pass_destroy(d->passes[depth]);
    block_release(d->token_ids);
    kv_memory_free(&d->kv);
    dspark_close(d->dspark);
    free(d);
}

isotile_status dspark_drafter_create(struct dspark *dspark, struct drafter **out,
                                     isotile_error *err) {
    static const struct drafter_calls calls = {destroy, start, propose};
    struct dspark_drafter *d = calloc(1, sizeof *d);
    if (!d) {
        dspark_close(dspark);
        return error_no_memory(err);
    }
    d->dspark = dspark;
    d->base = (struct drafter){&calls, "dspark",
                               min_size(MAX_DRAFTS, dspark->block_rows - dspark->first_draft_row),
                               dspark->block_rows - 1, dspark->backbone};
    *out = &d->base;
    return ISOTILE_OK;
}
