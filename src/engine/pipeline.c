#include "engine/pipeline.h"

#include "base/clock.h"

#include <stdio.h>
#include <stdlib.h>

static isotile_status init_scheduler(struct scheduler *scheduler, const struct budget *budget,
                                     size_t n_vocab, isotile_error *err) {
    struct page_pool **pools[N_KV_REGIONS] = {&scheduler->pool, &scheduler->windows.pool};
    for (enum kv_region region = 0; region < N_KV_REGIONS && budget->kv.n_pages[region]; region++)
        TRY(page_pool_create(budget->kv.n_pages[region],
                             budget->kept_bytes / budget->page_bytes[region], pools[region], err));
    scheduler->windows = (struct windows){
        scheduler->windows.pool, scheduler->pool, budget->reach, budget->has_short_replay,
        budget->kv.n_pages[KV_WINDOW] - budget_step_window_pages(budget)};
    scheduler->states = (struct states){NULL, scheduler->pool, budget_first_doubling(budget)};
    if (budget->kv.n_slots)
        TRY(page_pool_create(budget->kv.n_slots, budget_kept_slots(budget), &scheduler->states.pool,
                             err));
    scheduler->max_streams = budget->max_streams;
    scheduler->prefill_chunk = budget->prefill_chunk;
    scheduler->max_draft_rows = budget->max_draft_rows;
    scheduler_size_steps(scheduler, budget->context, n_vocab);
    scheduler->chosen = calloc(budget->max_streams, sizeof *scheduler->chosen);
    return scheduler->chosen ? ISOTILE_OK : error_no_memory(err);
}

isotile_status pipeline_init(struct pipeline *pipeline, const struct pipeline_parts *parts,
                             isotile_error *err) {
    struct scheduler *scheduler = &pipeline->scheduler;
    const struct budget *budget = parts->budget;
    struct drafter *drafter = parts->drafter;
    pipeline->trace = parts->trace;
    pipeline->n_vocab = parts->model->config.n_vocab;
    TRY(init_scheduler(scheduler, budget, pipeline->n_vocab, err));
    if (parts->porter)
        TRY(keeper_create(parts->porter, scheduler, &scheduler->keeper, err));
    struct runner_options sizes = {.kv = budget->kv, budget->context, parts->experts};
    memcpy(sizes.most, scheduler->most, sizeof sizes.most);
    if (drafter) {
        struct drafter_setting setting = {budget, scheduler->most, scheduler->pool,
                                          parts->allocator, parts->stream};
        if (drafter->calls->start)
            TRY(drafter->calls->start(drafter, &setting, err));
        TRY(speculator_create(drafter, scheduler, budget, pipeline->n_vocab, &pipeline->speculator,
                              err));
        sizes.tap = drafter->tap;
        sizes.drafted = drafter->kv;
        scheduler->drafts_all_pages = drafter->tap.context;
    }
    if (parts->stream)
        TRY(runner_create(parts->model, &sizes, parts->allocator, parts->stream, &pipeline->runner,
                          err));
    for (size_t i = 0; i < (pipeline->runner ? RUNNER_STEPS : 1); i++) {
        struct flight *flight = &pipeline->flights[i];
        struct arena *arena = &pipeline->arena;
        flight->step = pipeline->runner ? runner_step(pipeline->runner, i)
                                        : arena_alloc(arena, sizeof *flight->step);
        flight->tickets = arena_array(arena, sizes.most[STEP_OUTPUTS], sizeof *flight->tickets);
        if (!flight->step || !flight->tickets)
            return error_no_memory(err);
        if (!pipeline->runner)
            TRY(step_init(flight->step, sizes.most, arena, err));
    }
    return ISOTILE_OK;
}

/* Waits for the device and forgets its results. */
static void abandon_flights(struct pipeline *pipeline) {
    for (struct flight *f = pipeline->flights; f < pipeline->flights + RUNNER_STEPS; f++) {
        if (!f->step || (!f->is_under_way && f->step->n_moves == 0))
            continue;
        if (pipeline->runner)
            runner_drain(pipeline->runner, NULL);
        keeper_finish(pipeline->scheduler.keeper, f->step, false);
        for (size_t i = 0; f->is_under_way && i < f->step->count[STEP_OUTPUTS]; i++)
            free(f->step->logits[i]);
        f->is_under_way = false;
    }
}

void pipeline_free(struct pipeline *pipeline) {
    abandon_flights(pipeline);
    arena_free(&pipeline->arena);
    runner_destroy(pipeline->runner);
    keeper_destroy(pipeline->scheduler.keeper);
    speculator_destroy(pipeline->speculator);
    page_pool_destroy(pipeline->scheduler.pool);
    page_pool_destroy(pipeline->scheduler.windows.pool);
    page_pool_destroy(pipeline->scheduler.states.pool);
    free(pipeline->scheduler.chosen);
}

static void drop_tickets(struct pipeline *pipeline, const struct sequence *sequence) {
    for (struct flight *f = pipeline->flights; f < pipeline->flights + RUNNER_STEPS; f++)
        for (size_t i = 0; f->is_under_way && i < f->step->count[STEP_OUTPUTS]; i++)
            if (f->tickets[i].sequence == sequence)
                f->tickets[i].sequence = NULL;
}

void pipeline_remove(struct pipeline *pipeline, struct sequence *sequence) {
    keeper_save_all(pipeline->scheduler.keeper, sequence, false);
    scheduler_remove(&pipeline->scheduler, sequence);
    drop_tickets(pipeline, sequence);
}

static void end_sequence(struct pipeline *pipeline, struct sequence *sequence) {
    if (!sequence->awaits_store || !sequence->is_queued)
        pipeline_remove(pipeline, sequence);
    else if (keeper_save_all(pipeline->scheduler.keeper, sequence, true))
        drop_tickets(pipeline, sequence);
    else
        sequence->calls->stored(sequence, 0, NULL);
}

static isotile_status plan_forward(struct pipeline *pipeline, struct flight *flight, bool may_draft,
                                   isotile_error *err) {
    double start = clock_seconds();
    keeper_plan(pipeline->scheduler.keeper, flight->step);
    if (pipeline->runner)
        TRY(runner_queue_moves(pipeline->runner, flight->step, err));
    scheduler_choose(&pipeline->scheduler);
    flight->step->is_alone = false;
    if (may_draft && pipeline->speculator) {
        TRY(speculator_propose(pipeline->speculator, &flight->step->is_alone, err));
        trace_add(pipeline->trace, TRACK_THREAD, "draft", start, clock_seconds(), NULL);
    }
    scheduler_fill(&pipeline->scheduler, flight->step, flight->tickets);
    flight->is_under_way = flight->step->count[STEP_ROWS] > 0;
    return ISOTILE_OK;
}

static isotile_status queue_forward(struct pipeline *pipeline, struct flight *flight,
                                    bool may_draft, bool *has_moved) {
    TRY(plan_forward(pipeline, flight, may_draft, &pipeline->failure));
    *has_moved = flight->step->n_moves > 0;
    if (!flight->is_under_way && *has_moved) {
        TRY(runner_drain(pipeline->runner, &pipeline->failure));
        keeper_finish(pipeline->scheduler.keeper, flight->step, true);
    }
    if (!flight->is_under_way)
        return ISOTILE_OK;
    double start = clock_seconds();
    TRY(runner_queue_forward(pipeline->runner, flight->step, &pipeline->failure));
    trace_add(pipeline->trace, TRACK_THREAD, "schedule", start, clock_seconds(), NULL);
    return ISOTILE_OK;
}

/* A draft whose mask is not quickly had is dropped, and so are those after it. */
static void add_mask_ahead(struct ticket *ticket, uint32_t *mask) {
    struct proposal *proposal = &ticket->sequence->proposal;
    if (ticket->n_drafts <= proposal->n_verified &&
        guide_mask_ahead(ticket->sequence->guide, proposal->tokens, ticket->n_drafts,
                         ticket->sequence->picker.n_forced > ticket->n_drafts, mask))
        return;
    proposal->n_verified = min_size(proposal->n_verified, ticket->n_drafts - 1);
    ticket->sequence = NULL;
}

/* Returns whether the output is still wanted. */
static bool add_mask(struct pipeline *pipeline, struct step *step, struct ticket *ticket) {
    struct sequence *sequence = ticket->sequence;
    double start = clock_seconds();
    isotile_error err;
    bool is_written = false;
    uint32_t *mask = step->masks + step->count[STEP_MASK_WORDS];
    if (step->is_alone && pipeline->runner)
        runner_flush(pipeline->runner);
    if (ticket->n_drafts)
        add_mask_ahead(ticket, mask);
    else if (guide_mask(sequence->guide, sequence->picker.n_forced > 0, mask, &is_written, &err) !=
             ISOTILE_OK)
        sequence->calls->fail(sequence, &err);
    else if (!is_written)
        scheduler_take_back(&pipeline->scheduler, ticket);
    trace_add(pipeline->trace, TRACK_THREAD, "mask", start, clock_seconds(), NULL);
    return ticket->sequence != NULL;
}

static void plan_sampling(struct pipeline *pipeline, struct flight *flight) {
    struct step *step = flight->step;
    for (size_t i = 0; i < step->count[STEP_OUTPUTS]; i++) {
        const struct sequence *sequence = flight->tickets[i].sequence;
        struct sample_settings *settings = &step->settings[i];
        size_t next = flight->tickets[i].position + 1;
        bool has_mask = sequence && sequence->guide && next >= sequence->n_prompt;
        if (!sequence || (has_mask && !add_mask(pipeline, step, &flight->tickets[i]))) {
            *settings = (struct sample_settings){.forced_token = 0};
            continue;
        }
        if ((step->takes_hidden[i] = sequence->n_hidden > 0)) {
            *settings = (struct sample_settings){.forced_token = 0};
            step->logits[i] = malloc(sequence->n_hidden * sizeof(float));
            continue;
        }
        if (next < sequence->n_prompt)
            *settings = (struct sample_settings){.forced_token = sequence->tokens[next],
                                                 .n_top = sequence->picker.settings.n_top};
        else
            *settings = picker_write(&sequence->picker, sequence->proposal.tokens,
                                     flight->tickets[i].n_drafts, step->adjustments,
                                     &step->count[STEP_ADJUSTMENTS]);
        settings->position = (uint32_t)next;
        settings->has_mask = has_mask;
        settings->first_mask_word = (uint32_t)step->count[STEP_MASK_WORDS];
        step->count[STEP_MASK_WORDS] += has_mask ? mask_words(pipeline->n_vocab) : 0;
        if (sequence->wants_logits)
            step->logits[i] = malloc(pipeline->n_vocab * sizeof(float));
    }
}

static void trace_step(struct trace *trace, const struct step *step) {
    char details[64];
    snprintf(details, sizeof details, "\"rows\":%zu,\"outputs\":%zu", step->count[STEP_ROWS],
             step->count[STEP_OUTPUTS]);
    trace_add(trace, TRACK_DEVICE, "forward", step->forward_times[0], step->forward_times[1],
              details);
    trace_add(trace, TRACK_DEVICE, "sample", step->sampling_times[0], step->sampling_times[1],
              details);
}

static void deliver(struct pipeline *pipeline, struct flight *flight) {
    struct step *step = flight->step;
    double start = clock_seconds();
    speculator_time(pipeline->speculator, step, flight->tickets);
    keeper_finish(pipeline->scheduler.keeper, step, true);
    if (step->count[STEP_ROWS] >= step->count[STEP_OUTPUTS] + KV_PAGE_TOKENS) {
        pipeline->n_prefill_rows += step->count[STEP_ROWS];
        pipeline->prefill_seconds += step->forward_times[1] - step->forward_times[0];
    }
    for (size_t i = 0; i < step->count[STEP_OUTPUTS]; i++) {
        const struct ticket *ticket = &flight->tickets[i];
        struct sequence *sequence = ticket->sequence;
        float *logits = step->logits[i];
        step->logits[i] = NULL;
        if (!sequence || (ticket->n_drafts && !scheduler_accept(ticket))) {
            free(logits);
            continue;
        }
        speculator_see(pipeline->speculator, ticket, step->results[i].token);
        bool goes_on =
            sequence->calls->deliver(sequence, ticket->position, &step->results[i], logits);
        scheduler_publish(&pipeline->scheduler, sequence);
        if (!goes_on)
            end_sequence(pipeline, sequence);
        else if (sequence->n_tokens > sequence->n_prompt)
            keeper_save_prompt(pipeline->scheduler.keeper, sequence);
    }
    flight->is_under_way = false;
    trace_step(pipeline->trace, step);
    trace_add(pipeline->trace, TRACK_THREAD, "detokenize", start, clock_seconds(), NULL);
}

static isotile_status advance(struct pipeline *pipeline, bool *has_worked) {
    struct scheduler *scheduler = &pipeline->scheduler;
    struct flight *last = &pipeline->flights[pipeline->newest];
    pipeline->newest = (pipeline->newest + 1) % RUNNER_STEPS;
    struct flight *next = &pipeline->flights[pipeline->newest];

    /* Behind a long step the host's share is too small to hide, and a request that arrives or is
     * cancelled meanwhile should not have to wait for a second one. */
    size_t usual_rows = scheduler->max_streams + scheduler_busy_chunk(scheduler);
    if (!last->is_under_way ||
        (!last->step->is_alone && last->step->count[STEP_ROWS] <= usual_rows &&
         !speculator_wants_results(pipeline->speculator, last->step, last->tickets)))
        TRY(queue_forward(pipeline, next, !last->is_under_way, has_worked));
    *has_worked |= last->is_under_way || next->is_under_way;
    if (last->is_under_way) {
        TRY(runner_wait(pipeline->runner, last->step, &pipeline->failure));
        deliver(pipeline, last);
    }
    if (!next->is_under_way)
        return ISOTILE_OK;
    plan_sampling(pipeline, next);
    return runner_queue_sampling(pipeline->runner, next->step, &pipeline->failure);
}

void pipeline_fail(struct pipeline *pipeline, const isotile_error *failure) {
    abandon_flights(pipeline);
    for (struct sequence *sequence; (sequence = pipeline->scheduler.first);) {
        sequence->keeps_pages = false;
        pipeline_remove(pipeline, sequence);
        sequence->calls->fail(sequence, failure);
    }
    keeper_give_up(pipeline->scheduler.keeper);
}

bool pipeline_advance(struct pipeline *pipeline) {
    bool has_worked = false;
    if (pipeline->failure.status == ISOTILE_OK && advance(pipeline, &has_worked) == ISOTILE_OK)
        return has_worked;
    pipeline_fail(pipeline, &pipeline->failure);
    return false;
}

isotile_status pipeline_plan(struct pipeline *pipeline, isotile_error *err) {
    TRY(plan_forward(pipeline, pipeline->flights, true, err));
    pipeline_step(pipeline)->is_alone = true;
    plan_sampling(pipeline, pipeline->flights);
    return ISOTILE_OK;
}

void pipeline_deliver(struct pipeline *pipeline) {
    if (pipeline->flights->is_under_way)
        deliver(pipeline, pipeline->flights);
    else
        keeper_finish(pipeline->scheduler.keeper, pipeline_step(pipeline), true);
}
