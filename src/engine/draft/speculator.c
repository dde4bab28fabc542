#include "engine/draft/speculator.h"

#include "base/clock.h"
#include "engine/draft/admission.h"
#include "engine/draft/governor.h"
#include "engine/draft/timings.h"

#include <math.h>
#include <stdlib.h>

/* A longer pause between two steps is not the host's work. */
static const double longest_gap_seconds = 1e-3;

struct speculator {
    struct drafter *drafter;
    struct scheduler *scheduler;
    size_t n_drafts, n_vocab;
    bool verifies_all;
    struct draft_counts counts;
    struct timings timings;
    struct governor governor;
    struct tally forced[2]; /* the grammar's drafts: the last of a text, and the others */
    double last_end;        /* of a step on the device */
    double gap_seconds;     /* that the device usually waits for the host, without drafting */

    /* Of the last step that was drafted for. */
    struct admission admitted;
    double n_own_tokens, draft_seconds, earlier_draft_seconds[2], catch_up_seconds;
    bool is_unsettled;

    /* Scratch. */
    struct sequence **sequences;
    struct proposal **proposals;
    size_t *limits;
    struct candidate *candidates;
    double *seconds;
};

isotile_status speculator_create(struct drafter *drafter, struct scheduler *scheduler,
                                 const struct budget *budget, size_t n_vocab,
                                 struct speculator **out, isotile_error *err) {
    size_t n = budget->max_streams;
    struct speculator *s = *out = calloc(1, sizeof *s);
    if (!s)
        return error_no_memory(err);
    *s = (struct speculator){drafter,
                             scheduler,
                             budget->n_drafts,
                             n_vocab,
                             budget->verifies_all,
                             .sequences = calloc(n, sizeof *s->sequences),
                             .proposals = calloc(n, sizeof *s->proposals),
                             .limits = calloc(n, sizeof *s->limits),
                             .candidates = calloc(n * budget->n_drafts, sizeof *s->candidates),
                             .seconds = calloc(budget->max_draft_rows + 1, sizeof *s->seconds)};
    return s->sequences && s->proposals && s->limits && s->candidates && s->seconds
               ? ISOTILE_OK
               : error_no_memory(err);
}

void speculator_destroy(struct speculator *s) {
    if (!s)
        return;
    free(s->sequences);
    free(s->proposals);
    free(s->limits);
    free(s->candidates);
    free(s->seconds);
    free(s);
}

const struct draft_counts *speculator_counts(const struct speculator *s) {
    return s ? &s->counts : NULL;
}

/* ---- Before a step ---- */

static bool is_decoding(const struct sequence *sequence, size_t position) {
    return position >= sequence->n_prompt;
}

/* Of a step that is drafted for. Up to two slow draftings are taken for noise, as the first are. */
static double overhead(const struct speculator *s) {
    double usual = fmin(s->earlier_draft_seconds[0], s->earlier_draft_seconds[1]);
    return fmin(s->draft_seconds, 1.5 * usual) + s->gap_seconds;
}

/* What a row of drafts takes from a step, in tokens. */
static double row_price(const struct speculator *s, size_t n_sequences) {
    size_t n = min_size(n_sequences, s->scheduler->max_draft_rows);
    return (s->seconds[n] - s->seconds[0]) / (double)n * (double)n_sequences / s->seconds[0];
}

/* A plain step's tokens, counted in accepted drafts. Drafts help some sequences more than others,
 * and unless another is waiting to take its place, one that ends early saves only its rows. */
static double own_tokens(const struct speculator *s, size_t n_sequences) {
    double n = (double)n_sequences, uneven = 0.5 * (1 - 1 / n);
    if (s->scheduler->n_queued > s->scheduler->max_streams)
        return n;
    return n / (1 - uneven * (1 - fmin(1, row_price(s, n_sequences))));
}

bool speculator_wants_results(struct speculator *s, const struct step *step,
                              const struct ticket *tickets) {
    size_t n = step->count[STEP_OUTPUTS];
    if (!s || n == 0)
        return false;
    if (s->verifies_all)
        return true;
    if (s->governor.is_resting ||
        !timings_estimate(&s->timings, n, min_size(n, s->scheduler->max_draft_rows), s->seconds))
        return false;
    if (!s->drafter->calls->foresee)
        return true;
    double gain = 0, price = row_price(s, n);
    for (size_t i = 0; i < n; i++) {
        struct sequence *sequence = tickets[i].sequence;
        if (sequence)
            gain +=
                sequence->guide ? 1 : s->drafter->calls->foresee(s->drafter, sequence, s->n_drafts);
    }
    /* Half of the gap is work that takes its time from the step when the two overlap. */
    return gain * (1 - price) > s->gap_seconds / 2 * (double)n / s->seconds[0];
}

/* How many drafts the sequence has use and pages for. */
static size_t find_limit(struct speculator *s, struct sequence *sequence) {
    size_t first = sequence->n_tokens,
           end = min_size(sequence->most_tokens - 1, *sequence->hold_at);
    if (sequence->n_computed + 1 != first || !is_decoding(sequence, first - 1) || first >= end)
        return 0;
    size_t limit = min_size(s->n_drafts, end - first), lookahead = s->drafter->lookahead;
    size_t n_ahead = scheduler_reserve(s->scheduler, sequence, max_size(limit, lookahead));
    return n_ahead < lookahead ? 0 : min_size(limit, n_ahead);
}

/* Keeps what the grammar allows of the drafter's guess, or takes its own if that promises more. */
static void consult_grammar(struct speculator *s, struct sequence *sequence, size_t limit) {
    struct proposal *own = &sequence->proposal, forced = {own->first};
    int32_t tokens[MAX_DRAFTS];
    size_t n = guide_forced_tokens(sequence->guide, tokens, limit);
    n = guide_count_allowed(sequence->guide, tokens, n);
    own->n_drafts = guide_count_allowed(sequence->guide, own->tokens, own->n_drafts);
    for (size_t k = 0; k < n; k++)
        proposal_add(&forced, tokens[k], &s->forced[k + 1 < n], 0.75f);
    if (proposal_yield(&forced, n) > proposal_yield(own, own->n_drafts))
        *own = forced;
}

static void vet(struct speculator *s, struct sequence *sequence, size_t limit) {
    struct proposal *proposal = &sequence->proposal;
    for (size_t k = 0; k < proposal->n_drafts; k++)
        if ((size_t)proposal->tokens[k] >= s->n_vocab)
            proposal->n_drafts = k;
    if (sequence->guide)
        consult_grammar(s, sequence, limit);
    proposal->n_verified = proposal->n_drafts;
}

/* Beside a prompt, each row costs its full price, which no draft is worth. */
static bool should_draft(struct speculator *s) {
    const struct scheduler *scheduler = s->scheduler;
    if (s->verifies_all)
        return true;
    for (size_t i = 0; i < scheduler->n_chosen; i++)
        if (scheduler->chosen[i]->end - scheduler->chosen[i]->n_computed > 1)
            return false;
    return !s->governor.is_resting && scheduler->n_chosen > 0 &&
           timings_estimate(&s->timings, scheduler->n_chosen, scheduler->max_draft_rows,
                            s->seconds);
}

isotile_status speculator_propose(struct speculator *s, bool *is_alone, isotile_error *err) {
    if (!s || !should_draft(s))
        return ISOTILE_OK;
    const struct scheduler *scheduler = s->scheduler;
    double began = clock_seconds();
    struct draft_round round = {s->sequences, s->limits};
    for (size_t i = 0; i < scheduler->n_chosen; i++) {
        struct sequence *sequence = s->sequences[round.n_sequences] = scheduler->chosen[i];
        sequence->proposal = (struct proposal){sequence->n_tokens};
        s->proposals[round.n_sequences] = &sequence->proposal;
        s->limits[round.n_sequences] = find_limit(s, sequence);
        round.n_sequences += s->limits[round.n_sequences] > 0;
    }
    if (round.n_sequences == 0)
        return ISOTILE_OK;
    if (!s->verifies_all) {
        s->n_own_tokens = own_tokens(s, scheduler->n_chosen);
        round.tokens_per_second = s->n_own_tokens / s->seconds[0];
        round.cutoff =
            row_price(s, scheduler->n_chosen) * s->n_own_tokens / (double)scheduler->n_chosen;
    }
    TRY(s->drafter->calls->propose(s->drafter, &round, err));
    for (size_t i = 0; i < round.n_sequences; i++)
        vet(s, s->sequences[i], s->limits[i]);
    if ((*is_alone = s->verifies_all))
        return ISOTILE_OK;
    s->earlier_draft_seconds[1] = s->earlier_draft_seconds[0];
    s->earlier_draft_seconds[0] = s->draft_seconds;
    s->catch_up_seconds = round.catch_up_seconds;
    s->draft_seconds = clock_seconds() - began - s->catch_up_seconds;
    for (size_t n = 0; n <= scheduler->max_draft_rows; n++)
        s->seconds[n] += overhead(s);
    s->admitted = admit_drafts(s->proposals, round.n_sequences, s->n_own_tokens, s->seconds,
                               scheduler->max_draft_rows, s->candidates);
    s->is_unsettled = true;
    *is_alone = s->admitted.n_drafts > 0 || !s->drafter->calls->foresee;
    return ISOTILE_OK;
}

/* ---- After it ---- */

/* By the tokens that were expected, which vary far less than those that come. */
static void settle(struct speculator *s, size_t n_sequences, size_t n_drafts, double gap) {
    gap = fmin(fmax(0, gap - s->draft_seconds - s->catch_up_seconds), longest_gap_seconds);
    s->gap_seconds = s->gap_seconds > 0 ? timings_blend(s->gap_seconds, gap) : gap;
    if (!timings_estimate(&s->timings, n_sequences, n_drafts, s->seconds))
        return;
    double spent = s->seconds[n_drafts] + overhead(s), plain = s->seconds[0];
    governor_settle(&s->governor, s->admitted.n_tokens / s->n_own_tokens - spent / plain,
                    s->catch_up_seconds / plain);
}

void speculator_time(struct speculator *s, const struct step *step, const struct ticket *tickets) {
    if (!s)
        return;
    size_t n_rows = step->count[STEP_ROWS], n_drafts = 0;
    for (size_t i = 0; i < step->count[STEP_OUTPUTS]; i++)
        n_drafts += tickets[i].n_drafts > 0;
    if (n_rows == step->count[STEP_OUTPUTS]) {
        timings_add(&s->timings, n_rows - n_drafts, n_rows,
                    step->forward_times[1] - step->forward_times[0] + step->sampling_times[1] -
                        step->sampling_times[0]);
        governor_tick(&s->governor);
    }
    if (s->is_unsettled)
        settle(s, step->count[STEP_OUTPUTS] - n_drafts, n_drafts,
               step->forward_times[0] - s->last_end);
    s->is_unsettled = false;
    s->last_end = step->sampling_times[1];
}

static void count(struct speculator *s, const struct sequence *sequence, uint64_t n_steps,
                  uint64_t n_drafted, uint64_t n_verified, uint64_t n_accepted) {
    struct draft_counts *both[] = {&s->counts, sequence->counts};
    for (size_t i = 0; i < COUNT_OF(both); i++) {
        both[i]->n_steps += n_steps;
        both[i]->n_drafted += n_drafted;
        both[i]->n_verified += n_verified;
        both[i]->n_accepted += n_accepted;
    }
}

/* The draft after the last verified one is judged too, so a tally learns without being trusted. */
void speculator_see(struct speculator *s, const struct ticket *ticket, int32_t token) {
    const struct sequence *sequence = ticket->sequence;
    if (!s || !is_decoding(sequence, ticket->position))
        return;
    const struct proposal *proposal = &sequence->proposal;
    size_t k = ticket->n_drafts;
    bool is_current = proposal->first + k == ticket->position + 1;
    bool is_hit = is_current && k < proposal->n_drafts && proposal->tokens[k] == token;
    if (is_current && k < proposal->n_drafts)
        tally_add(proposal->tallies[k], is_hit);
    bool opens = is_current && k == 0;
    if (is_hit && k < proposal->n_verified)
        s->counts.n_accepted_at[k]++;
    count(s, sequence, k == 0, opens ? proposal->n_drafts : 0, opens ? proposal->n_verified : 0,
          is_hit && k < proposal->n_verified);
}
