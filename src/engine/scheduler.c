#include "engine/scheduler.h"

#include "ops/attention.h"

void scheduler_size_steps(struct scheduler *scheduler, size_t context, size_t n_vocab) {
    enum {
        USUAL_ADJUSTMENTS = 8192
    }; /* a sequence with more may have to wait for its turn */
    size_t n_streams = scheduler->max_streams;
    scheduler->most[STEP_ROWS] = scheduler->prefill_chunk + n_streams;
    scheduler->most[STEP_PAGES] = n_streams * div_up(context, KV_PAGE_TOKENS);
    scheduler->most[STEP_OUTPUTS] = n_streams + SEQUENCE_MAX_OUTPUTS;
    scheduler->most[STEP_ADJUSTMENTS] =
        max_size(n_vocab, n_streams * min_size(n_vocab, USUAL_ADJUSTMENTS));
}

/* The link that points to a sequence, or with NULL the end of the list. */
static struct sequence **find_link(struct scheduler *scheduler, const struct sequence *sequence) {
    struct sequence **link = &scheduler->oldest;
    while (*link != sequence)
        link = &(*link)->next;
    return link;
}

void scheduler_add(struct scheduler *scheduler, struct sequence *sequence) {
    sequence->skips_prefix_cache |= !scheduler->has_prefix_cache;
    sequence->is_queued = true;
    sequence->next = NULL;
    *find_link(scheduler, NULL) = sequence;
}

/* The last page first, so that the cache forgets the end of a prefix before its start. */
static void release_pages(struct scheduler *scheduler, struct sequence *sequence) {
    while (sequence->n_pages > 0)
        page_pool_release(scheduler->pool, sequence->pages[--sequence->n_pages]);
    sequence->n_computed = sequence->n_keyed_pages = 0;
    sequence->last_key = (struct digest){0};
}

void scheduler_remove(struct scheduler *scheduler, struct sequence *sequence) {
    if (!sequence->is_queued)
        return;
    release_pages(scheduler, sequence);
    *find_link(scheduler, sequence) = sequence->next;
    sequence->is_queued = false;
}

static struct digest next_key(const struct sequence *sequence) {
    return page_key(&sequence->last_key,
                    sequence->tokens + sequence->n_keyed_pages * KV_PAGE_TOKENS, KV_PAGE_TOKENS);
}

static void share_cached_pages(struct scheduler *scheduler, struct sequence *sequence) {
    while (sequence->n_computed + KV_PAGE_TOKENS <= sequence->next_output) {
        struct digest key = next_key(sequence);
        int32_t page = page_pool_share(scheduler->pool, &key);
        if (page == NO_PAGE)
            break;
        sequence->pages[sequence->n_pages++] = page;
        sequence->last_key = key;
        sequence->n_keyed_pages++;
        sequence->n_computed += KV_PAGE_TOKENS;
    }
    if (sequence->n_tokens == sequence->n_prompt)
        sequence->n_cached = sequence->n_computed;
}

static void publish_full_pages(struct scheduler *scheduler, struct sequence *sequence) {
    for (; sequence->n_keyed_pages < sequence->n_computed / KV_PAGE_TOKENS;
         sequence->n_keyed_pages++) {
        sequence->last_key = next_key(sequence);
        page_pool_publish(scheduler->pool, sequence->pages[sequence->n_keyed_pages],
                          &sequence->last_key);
    }
}

static struct sequence *youngest_running(struct sequence *from) {
    struct sequence *youngest = from;
    for (struct sequence *other = from; other; other = other->next)
        youngest = other->n_pages > 0 ? other : youngest;
    return youngest;
}

/* Gives the sequence pages for all its tokens, or leaves it with none. */
static bool provide_pages(struct scheduler *scheduler, struct sequence *sequence) {
    bool is_running = sequence->n_pages > 0;
    if (!is_running && !sequence->skips_prefix_cache)
        share_cached_pages(scheduler, sequence);
    size_t n_wanted = div_up(sequence->n_tokens, KV_PAGE_TOKENS);
    while (page_pool_available(scheduler->pool) < n_wanted - sequence->n_pages) {
        struct sequence *victim = is_running ? youngest_running(sequence) : sequence;
        release_pages(scheduler, victim);
        if (victim == sequence)
            return false;
    }
    while (sequence->n_pages < n_wanted)
        sequence->pages[sequence->n_pages++] = page_pool_take(scheduler->pool);
    return true;
}

static void add_output(struct step *step, const struct sequence *sequence, size_t position,
                       size_t first_adjustment) {
    size_t output = step->count[STEP_OUTPUTS]++;
    struct sample_settings *settings = &step->settings[output];
    step->output_rows[output] = (int32_t)step->count[STEP_ROWS];
    *settings = sequence->settings;
    settings->position = (uint32_t)position + 1;
    settings->forced_token =
        position + 1 < sequence->n_tokens ? sequence->tokens[position + 1] : -1;
    settings->first_adjustment = (uint32_t)first_adjustment;
}

static void add_rows(struct step *step, struct sequence *sequence, size_t end) {
    size_t *count = step->count, first_page = count[STEP_PAGES];
    memcpy(step->pages + first_page, sequence->pages, sequence->n_pages * sizeof *step->pages);
    count[STEP_PAGES] += sequence->n_pages;

    size_t first_adjustment = count[STEP_ADJUSTMENTS];
    if (end > sequence->next_output && sequence->settings.n_adjustments > 0) {
        memcpy(step->adjustments + first_adjustment, sequence->adjustments,
               sequence->settings.n_adjustments * sizeof *step->adjustments);
        count[STEP_ADJUSTMENTS] += sequence->settings.n_adjustments;
    }
    for (size_t position = sequence->n_computed; position < end; position++) {
        if (position >= sequence->next_output)
            add_output(step, sequence, position, first_adjustment);
        size_t row = count[STEP_ROWS]++;
        step->tokens[row] = sequence->tokens[position];
        step->positions[row] = (int32_t)position;
        step->page_starts[row] = (int32_t)first_page;
    }
    sequence->n_scheduled = end - sequence->n_computed;
}

/* Returns the first sequence that it did not get to. */
static struct sequence *build_step(struct scheduler *scheduler, struct step *step) {
    size_t n_prefill_left = scheduler->prefill_chunk;
    struct sequence *sequence = scheduler->oldest;
    for (size_t n = 0; sequence && n < scheduler->max_streams; n++, sequence = sequence->next) {
        sequence->n_scheduled = 0;
        bool is_decoding = sequence->n_pages > 0 && sequence->n_computed + 1 == sequence->n_tokens;
        size_t n_adjustments = step->count[STEP_ADJUSTMENTS] + sequence->settings.n_adjustments;
        if ((!is_decoding && n_prefill_left == 0) || sequence->n_computed >= sequence->hold_at ||
            n_adjustments > scheduler->most[STEP_ADJUSTMENTS])
            continue;
        if (!provide_pages(scheduler, sequence))
            break;
        size_t n_outputs = min_size(SEQUENCE_MAX_OUTPUTS,
                                    scheduler->most[STEP_OUTPUTS] - step->count[STEP_OUTPUTS]);
        size_t end = min_size(sequence->n_tokens, sequence->next_output + n_outputs);
        end = min_size(end, sequence->hold_at);
        if (!is_decoding) {
            end = min_size(end, sequence->n_computed + n_prefill_left);
            n_prefill_left -= end - sequence->n_computed;
        }
        add_rows(step, sequence, end);
    }
    return sequence;
}

/* Returns the number of the next sequence's first output. */
static size_t finish_rows(struct scheduler *scheduler, struct sequence *sequence,
                          const struct step *step, size_t output) {
    sequence->n_computed += sequence->n_scheduled;
    if (!sequence->skips_prefix_cache)
        publish_full_pages(scheduler, sequence);
    bool goes_on = true;
    for (; sequence->next_output < sequence->n_computed; sequence->next_output++, output++)
        goes_on = goes_on &&
                  sequence->deliver(sequence, sequence->next_output, step->results[output], output);
    if (!goes_on)
        scheduler_remove(scheduler, sequence);
    return output;
}

isotile_status scheduler_step(struct scheduler *scheduler, size_t *n_rows, isotile_error *err) {
    struct step *step = runner_begin_step(scheduler->runner);
    const struct sequence *end = build_step(scheduler, step);
    *n_rows = step->count[STEP_ROWS];
    if (*n_rows == 0)
        return ISOTILE_OK;
    TRY(runner_run_step(scheduler->runner, err));
    size_t output = 0;
    for (struct sequence *sequence = scheduler->oldest, *next; sequence != end; sequence = next) {
        next = sequence->next;
        output = finish_rows(scheduler, sequence, step, output);
    }
    return ISOTILE_OK;
}
