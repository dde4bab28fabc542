/* A smaller model decodes ahead, one step for each draft. It computes a position only when it is
 * asked for drafts, so while the speculator rests it costs nothing, and afterwards it catches up.
 *
 * One with recurrent layers keeps its state under the number of the target's slot, and takes no
 * snapshots. The newest token and the drafts stay tentative, and are computed with each further
 * draft. */
#include "engine/draft/coupling.h"
#include "engine/draft/drafter.h"

#include "base/clock.h"
#include "engine/runner.h"
#include "ops/attention.h"

#include <math.h>
#include <stdlib.h>

enum {
    N_LIKELIHOODS = 8
};

struct model_drafter {
    struct drafter base;
    struct model *model;
    struct page_pool *pool;
    struct runner *runner;
    struct step *step;
    bool is_recurrent;
    size_t most[STEP_PART_COUNT];
    size_t *active; /* indices into the round */
    struct tally tallies[2][N_LIKELIHOODS];
};

static isotile_status start(struct drafter *drafter, const struct drafter_setting *setting,
                            isotile_error *err) {
    struct model_drafter *d = (struct model_drafter *)drafter;
    const struct budget *budget = setting->budget;
    struct runner_options sizes = {.kv = budget_drafter_kv(budget), .context = budget->context};
    memcpy(d->most, setting->most, sizeof d->most);
    d->most[STEP_ROWS] = max_size(budget->prefill_chunk, budget->max_streams * (MAX_DRAFTS + 1));
    d->most[STEP_OUTPUTS] = budget->max_streams;
    d->most[STEP_MASK_WORDS] = 1;
    memcpy(sizes.most, d->most, sizeof sizes.most);
    d->pool = setting->pool;
    d->is_recurrent = sizes.kv.n_slots > 0;
    if (!(d->active = calloc(budget->max_streams, sizeof *d->active)))
        return error_no_memory(err);
    TRY(model_load(d->model, setting->allocator, setting->stream, err));
    TRY(runner_create(d->model, &sizes, setting->allocator, setting->stream, &d->runner, err));
    drafter->kv = runner_kv(d->runner);
    d->step = runner_step(d->runner, 0);
    d->step->is_alone = true;
    return ISOTILE_OK;
}

/* The two vocabularies may differ in their padding. */
static void add_row(struct model_drafter *d, int32_t token, size_t position, size_t first_page) {
    step_add_row(d->step, (size_t)token < d->model->config.n_vocab ? token : 0, position,
                 first_page);
}

static void skip_shared_pages(struct model_drafter *d, struct sequence *sequence) {
    size_t *n_done = &sequence->n_draft_computed;
    *n_done = min_size(*n_done, sequence->n_tokens - 1);
    for (size_t page = *n_done / KV_PAGE_TOKENS;
         !d->is_recurrent && (page + 1) * KV_PAGE_TOKENS < sequence->n_tokens &&
         *page_pool_draft_mark(d->pool, sequence->pages[page]);)
        *n_done = ++page * KV_PAGE_TOKENS;
}

/* Returns where its list of pages begins. */
static size_t add_known_rows(struct model_drafter *d, struct sequence *sequence, size_t end) {
    size_t first_page = step_add_pages(d->step, sequence->pages, sequence->n_pages);
    for (size_t *at = &sequence->n_draft_computed; *at < end; ++*at) {
        add_row(d, sequence->tokens[*at], *at, first_page);
        if ((*at + 1) % KV_PAGE_TOKENS == 0)
            *page_pool_draft_mark(d->pool, sequence->pages[*at / KV_PAGE_TOKENS]) = true;
    }
    return first_page;
}

/* Of the step's rows from `first_row` on. */
static void add_run(struct model_drafter *d, struct sequence *sequence, size_t first_row) {
    struct step *step = d->step;
    if (!d->is_recurrent)
        return;
    size_t first = (size_t)step->positions[first_row];
    sequence->n_draft_computed = min_size(sequence->n_draft_computed, sequence->n_tokens - 1);
    step->runs[step->count[STEP_RUNS]++] =
        (struct delta_run){.first_row = (uint32_t)first_row,
                           .n_rows = (uint32_t)(step->count[STEP_ROWS] - first_row),
                           .n_final = (uint32_t)(sequence->n_draft_computed - first),
                           .source = first ? sequence->state.slot : DELTA_BLANK,
                           .slot = sequence->state.slot};
}

static isotile_status run_step(struct model_drafter *d, isotile_error *err) {
    TRY(runner_queue_forward(d->runner, d->step, err));
    TRY(runner_queue_sampling(d->runner, d->step, err));
    return runner_wait(d->runner, d->step, err);
}

/* It leaves as many rows as one step can accept, which are computed along with the first draft. */
static isotile_status catch_up(struct model_drafter *d, struct sequence *sequence,
                               isotile_error *err) {
    skip_shared_pages(d, sequence);
    while (sequence->n_tokens - sequence->n_draft_computed > MAX_DRAFTS + 1) {
        memset(d->step->count, 0, sizeof d->step->count);
        add_known_rows(
            d, sequence,
            min_size(sequence->n_tokens - 1, sequence->n_draft_computed + d->most[STEP_ROWS]));
        add_run(d, sequence, 0);
        TRY(run_step(d, err));
    }
    return ISOTILE_OK;
}

static void add_draft_row(struct model_drafter *d, struct sequence *sequence) {
    const struct proposal *proposal = &sequence->proposal;
    struct step *step = d->step;
    size_t first_row = step->count[STEP_ROWS], n_drafts = proposal->n_drafts;
    size_t first_page = add_known_rows(d, sequence, sequence->n_tokens);
    for (size_t k = d->is_recurrent || n_drafts == 0 ? 0 : n_drafts - 1; k < n_drafts; k++)
        add_row(d, proposal->tokens[k], proposal->first + k, first_page);
    add_run(d, sequence, first_row);
    step->settings[step_add_output(step)] = coupled_settings(
        sequence, (struct draft_vocabulary){NULL, d->model->config.n_vocab}, step->adjustments,
        &step->count[STEP_ADJUSTMENTS], d->most[STEP_ADJUSTMENTS]);
}

/* Returns the chance that one more draft would be accepted, judging by this one. */
static double take_draft(struct model_drafter *d, struct sequence *sequence,
                         const struct sample_result *result) {
    struct proposal *proposal = &sequence->proposal;
    if (result->token == SAMPLE_FAILED)
        return 0;
    float likelihood = expf(result->logprob);
    size_t class = min_size((size_t)(likelihood * N_LIKELIHOODS), N_LIKELIHOODS - 1);
    double chance =
        proposal_add(proposal, result->token, &d->tallies[is_greedy(sequence)][class], 0.5f);
    for (size_t k = 0; k < proposal->n_drafts; k++)
        chance *= proposal->confidences[k];
    return chance;
}

static isotile_status propose(struct drafter *drafter, struct draft_round *round,
                              isotile_error *err) {
    struct model_drafter *d = (struct model_drafter *)drafter;
    double began = clock_seconds();
    size_t n_active = 0;
    for (size_t i = 0; i < round->n_sequences; i++) {
        if (round->sequences[i]->n_tokens + round->limits[i] > d->model->config.longest_context)
            continue;
        TRY(catch_up(d, round->sequences[i], err));
        d->active[n_active++] = i;
    }
    round->catch_up_seconds = clock_seconds() - began;
    while (n_active > 0) {
        size_t n_drafted = n_active;
        double gain = 0;
        began = clock_seconds();
        memset(d->step->count, 0, sizeof d->step->count);
        for (size_t i = 0; i < n_drafted; i++)
            add_draft_row(d, round->sequences[d->active[i]]);
        TRY(run_step(d, err));
        n_active = 0;
        for (size_t i = 0; i < n_drafted; i++) {
            struct sequence *sequence = round->sequences[d->active[i]];
            double surplus = take_draft(d, sequence, &d->step->results[i]) - round->cutoff;
            if (surplus > 0 && sequence->proposal.n_drafts < round->limits[d->active[i]]) {
                d->active[n_active++] = d->active[i];
                gain += surplus;
            }
        }
        if (gain < round->tokens_per_second * (clock_seconds() - began))
            break;
    }
    return ISOTILE_OK;
}

static void destroy(struct drafter *drafter) {
    struct model_drafter *d = (struct model_drafter *)drafter;
    runner_destroy(d->runner);
    model_close(d->model);
    free(d->active);
    free(d);
}

isotile_status model_drafter_create(struct model *model, struct drafter **out, isotile_error *err) {
    static const struct drafter_calls calls = {destroy, start, propose};
    struct model_drafter *d = calloc(1, sizeof *d);
    if (!d) {
        model_close(model);
        return error_no_memory(err);
    }
    *d = (struct model_drafter){{&calls, "model", MAX_DRAFTS, .network = model}, model};
    *out = &d->base;
    return ISOTILE_OK;
}
