#include "engine/scheduler.h"

#include "ops/attention.h"

enum {
    USUAL_ADJUSTMENTS = 8192, /* a sequence with more may have to wait for others to end */
    SMALLEST_BUSY_CHUNK = 32
};

void scheduler_size_steps(struct scheduler *scheduler, size_t context, size_t n_vocab) {
    size_t n_streams = scheduler->max_streams, most_for_one = n_vocab + MAX_REQUEST_ENDS + 1;
    size_t n_picks = n_streams + scheduler->max_draft_rows;
    scheduler->most[STEP_ROWS] = scheduler->prefill_chunk + n_picks;
    scheduler->most[STEP_PAGES] = (scheduler->windows.pool ? 2 : 1) * n_streams *
                                  div_up(context + MAX_LOOKAHEAD, KV_PAGE_TOKENS);
    scheduler->most[STEP_OUTPUTS] = n_picks + MAX_PROMPT_OUTPUTS;
    scheduler->most[STEP_ADJUSTMENTS] =
        most_for_one + (n_picks - 1) * min_size(most_for_one, USUAL_ADJUSTMENTS);
    scheduler->most[STEP_MASK_WORDS] = n_picks * mask_words(n_vocab);
    scheduler->most[STEP_RUNS] = n_streams;
}

size_t scheduler_busy_chunk(const struct scheduler *scheduler) {
    size_t chunk = scheduler->prefill_chunk;
    return min_size(chunk, max_size(SMALLEST_BUSY_CHUNK, chunk / 8));
}

void scheduler_add(struct scheduler *scheduler, struct sequence *sequence, size_t n_before) {
    sequence->turn = scheduler->turn + 1 + n_before;
    struct sequence *previous = scheduler->last, *next = NULL;
    for (; previous && previous->turn > sequence->turn; previous = previous->previous)
        next = previous;
    sequence->previous = previous;
    sequence->next = next;
    *(previous ? &previous->next : &scheduler->first) = sequence;
    *(next ? &next->previous : &scheduler->last) = sequence;
    sequence->is_queued = true;
    scheduler->n_queued++;
}

/* ---- Pages ---- */

/* The last page first, so that the cache forgets the end of a prefix before its start. A step that
 * is under way may still write to the pages, but any step of their next owner runs after it. */
static void release_pages(struct scheduler *scheduler, struct sequence *sequence) {
    keeper_cancel_load(scheduler->keeper, sequence);
    windows_release(&scheduler->windows, sequence);
    states_release(&scheduler->states, sequence);
    while (sequence->n_pages > 0)
        page_pool_release(scheduler->pool, sequence->pages[--sequence->n_pages]);
    sequence->n_computed = sequence->n_keyed_pages = sequence->n_draft_computed = 0;
    sequence->n_stored = 0;
}

static void stop_running(struct scheduler *scheduler, struct sequence *sequence) {
    scheduler->n_running -= sequence->n_pages > 0;
    release_pages(scheduler, sequence);
}

void scheduler_remove(struct scheduler *scheduler, struct sequence *sequence) {
    if (!sequence->is_queued)
        return;
    stop_running(scheduler, sequence);
    struct sequence *previous = sequence->previous, *next = sequence->next;
    *(previous ? &previous->next : &scheduler->first) = next;
    *(next ? &next->previous : &scheduler->last) = previous;
    sequence->is_queued = false;
    scheduler->n_queued--;
}

void scheduler_take_back(struct scheduler *scheduler, struct ticket *ticket) {
    scheduler->n_taken_back++;
    ticket->sequence->proposal.n_verified = 0;
    ticket->sequence->n_computed = ticket->sequence->next_output = ticket->position;
    ticket->sequence = NULL;
}

static struct digest next_key(const struct sequence *sequence) {
    return page_key(sequence->n_keyed_pages ? &sequence->last_key : &sequence->root_key,
                    sequence->tokens + sequence->n_keyed_pages * KV_PAGE_TOKENS, KV_PAGE_TOKENS);
}

void scheduler_publish(struct scheduler *scheduler, struct sequence *sequence) {
    if (sequence->load) /* it was preempted with a token on its way, and has no windows yet */
        return;
    size_t n_full = min_size(sequence->n_computed, sequence->n_tokens) / KV_PAGE_TOKENS;
    for (; sequence->n_keyed_pages < n_full && !sequence->window.is_inexact;
         sequence->n_keyed_pages++) {
        sequence->last_key = next_key(sequence);
        int32_t page = sequence->pages[sequence->n_keyed_pages];
        page_pool_publish(scheduler->pool, page, &sequence->last_key, sequence->keeps_pages);
        *page_pool_draft_mark(scheduler->pool, page) |= scheduler->drafts_all_pages;
    }
    windows_publish(&scheduler->windows, sequence);
    states_publish(&scheduler->states, sequence);
}

static void share_cached_pages(struct scheduler *scheduler, struct sequence *sequence) {
    while (sequence->n_keyed_pages < sequence_sharable_pages(sequence)) {
        struct digest key = next_key(sequence);
        int32_t page = page_pool_share(scheduler->pool, &key);
        if (page == NO_PAGE)
            break;
        sequence->pages[sequence->n_pages++] = page;
        sequence_add_keyed_page(sequence, &key);
    }
}

/* Its pages are saved when it ends. The result on its way is known to end it, or might. */
static bool can_yield(const struct scheduler *scheduler, const struct sequence *sequence) {
    bool is_last = sequence->next_output + 1 >= sequence->most_tokens;
    bool may_end = sequence->is_parked || sequence->next_output >= sequence->n_tokens;
    bool is_due = scheduler->keeper && may_end && (is_last || sequence->awaits_store);
    return sequence->n_pages > 0 && !is_due;
}

/* Takes the pages of the last sequence in line that has nothing to compute now, or else of the last
 * one behind `needy`, if that is running. Returns false if there is none. */
static bool preempt(struct scheduler *scheduler, const struct sequence *needy, bool is_running) {
    struct sequence *idle = NULL, *behind = NULL;
    bool is_behind = false;
    size_t n_unseen = scheduler->n_running;
    for (struct sequence *other = scheduler->first; n_unseen > 0; other = other->next) {
        n_unseen -= other == needy ? is_running : other->n_pages > 0;
        idle = can_yield(scheduler, other) && other->end == 0 ? other : idle;
        behind = can_yield(scheduler, other) && is_behind ? other : behind;
        is_behind = is_behind || (is_running && other == needy);
    }
    struct sequence *victim = idle ? idle : behind;
    if (!victim)
        return false;
    scheduler->n_preemptions += victim->next_output < sequence_length(victim);
    stop_running(scheduler, victim);
    return true;
}

static bool has_room(const struct scheduler *scheduler, const struct sequence *sequence,
                     size_t n_more) {
    return page_pool_available(scheduler->pool) >= n_more &&
           windows_have_room(&scheduler->windows, sequence, sequence->n_pages + n_more) &&
           states_have_room(&scheduler->states, sequence);
}

static void add_pages(struct scheduler *scheduler, struct sequence *sequence, size_t n_more) {
    for (; n_more > 0; n_more--)
        sequence->pages[sequence->n_pages++] = page_pool_take(scheduler->pool);
    windows_claim(&scheduler->windows, sequence);
    states_claim(&scheduler->states, sequence);
}

/* Gives the sequence pages for all its tokens, if `n_spare` are left after that. */
static bool take_pages(struct scheduler *scheduler, struct sequence *sequence, bool is_running,
                       size_t n_spare) {
    size_t n_needed = div_up(sequence_length(sequence), KV_PAGE_TOKENS);
    n_needed -= min_size(n_needed, sequence->n_pages);
    while (!has_room(scheduler, sequence, n_needed))
        if (!preempt(scheduler, sequence, is_running))
            return false;
    if (!has_room(scheduler, sequence, n_needed + n_spare))
        return false;
    add_pages(scheduler, sequence, n_needed);
    return true;
}

size_t scheduler_reserve(struct scheduler *scheduler, struct sequence *sequence, size_t n_ahead) {
    while (sequence->n_pages * KV_PAGE_TOKENS < sequence->n_tokens + n_ahead &&
           has_room(scheduler, sequence, scheduler->n_running))
        add_pages(scheduler, sequence, 1);
    return min_size(n_ahead, sequence->n_pages * KV_PAGE_TOKENS - sequence->n_tokens);
}

/* ---- Choosing the sequences ---- */

/* Whether a sequence is about to compute or load a page that this one can then share. */
static bool gains_by_waiting(const struct scheduler *scheduler, const struct sequence *sequence) {
    size_t n_chosen = scheduler->n_chosen;
    for (size_t i = 0; i < n_chosen + scheduler->n_loading; i++) {
        struct sequence *other =
            scheduler->chosen[i < n_chosen ? i : scheduler->max_streams - 1 - (i - n_chosen)];
        size_t page_end = round_up(other->n_computed + 1, KV_PAGE_TOKENS);
        if (page_end <= min_size(min_size(other->n_tokens, other->end), sequence->next_output) &&
            !other->window.is_inexact &&
            memcmp(&other->root_key, &sequence->root_key, sizeof other->root_key) == 0 &&
            memcmp(other->tokens, sequence->tokens, page_end * sizeof *other->tokens) == 0) {
            states_expect(&scheduler->states, other, sequence);
            return true;
        }
    }
    return false;
}

void scheduler_settle(struct scheduler *scheduler, struct sequence *sequence) {
    windows_resume(&scheduler->windows, sequence);
    states_resume(&scheduler->states, sequence);
    if (!sequence->has_begun)
        sequence->calls->begin(sequence);
    sequence->has_begun = true;
}

/* It leaves a page for each sequence before it, which would otherwise soon preempt it. */
static bool start(struct scheduler *scheduler, struct sequence *sequence) {
    share_cached_pages(scheduler, sequence);
    states_find(&scheduler->states, sequence);
    if (!take_pages(scheduler, sequence, false, scheduler->n_chosen + scheduler->n_loading)) {
        release_pages(scheduler, sequence);
        return false;
    }
    scheduler->n_running++;
    if (sequence->turn > scheduler->turn)
        scheduler->turn = sequence->turn;
    keeper_load(scheduler->keeper, sequence);
    if (!sequence->load)
        scheduler_settle(scheduler, sequence);
    return true;
}

static void set_end(const struct scheduler *scheduler, struct sequence *sequence) {
    size_t length = sequence_length(sequence);
    size_t end = scheduler->is_frozen ? 0 : min_size(length, *sequence->hold_at);
    end = sequence->is_parked || (sequence->guide && guide_is_busy(sequence->guide)) ? 0 : end;
    sequence->end = sequence->next_output < length && sequence->n_computed < end ? end : 0;
}

/* Readies the line up to the last running sequence, and returns the one after that. */
static struct sequence *review_running(struct scheduler *scheduler) {
    struct sequence *sequence = scheduler->first;
    for (size_t n_unseen = scheduler->n_running; n_unseen > 0; sequence = sequence->next) {
        n_unseen -= sequence->n_pages > 0;
        windows_trim(&scheduler->windows, sequence);
        states_trim(&scheduler->states, sequence);
        set_end(scheduler, sequence);
    }
    return sequence;
}

void scheduler_choose(struct scheduler *scheduler) {
    const struct sequence *unreviewed = review_running(scheduler);
    size_t n_places = scheduler->max_streams, n_adjustments = scheduler->most[STEP_ADJUSTMENTS];
    bool may_start = true;
    scheduler->n_chosen = scheduler->n_loading = 0;
    for (struct sequence *sequence = scheduler->first; sequence && n_places > 0;
         sequence = sequence->next) {
        if (sequence == unreviewed) {
            if (!may_start)
                break;
            set_end(scheduler, sequence);
            unreviewed = sequence->next;
        }
        bool is_running = sequence->n_pages > 0;
        if (sequence->end == 0 || (!is_running && !may_start))
            continue;
        n_places--;
        if (picker_most_adjustments(&sequence->picker) > n_adjustments ||
            (!is_running && gains_by_waiting(scheduler, sequence)))
            continue;
        if (is_running ? take_pages(scheduler, sequence, true, 0) : start(scheduler, sequence)) {
            scheduler->chosen[sequence->load ? scheduler->max_streams - ++scheduler->n_loading
                                             : scheduler->n_chosen++] = sequence;
            n_adjustments -= picker_most_adjustments(&sequence->picker);
            continue;
        }
        may_start = false;
        n_places += !is_running; /* it waits for the room of those behind it, which must go on */
        if (can_yield(scheduler, sequence)) {
            scheduler->n_preemptions++;
            stop_running(scheduler, sequence);
        }
    }
    scheduler->n_spare_adjustments = n_adjustments;
}

/* ---- Filling the step ---- */

static size_t rows_left(const struct sequence *sequence) {
    return sequence->end - sequence->n_computed;
}

/* Where a sequence's two lists of pages begin in a step. */
struct page_lists {
    size_t lasting, window;
};

static void add_row(const struct sequence *sequence, int32_t token, size_t position,
                    struct page_lists lists, struct step *step) {
    size_t row = step->count[STEP_ROWS];
    step_add_row(step, token, position, lists.lasting);
    step->window_starts[row] = (int32_t)lists.window;
    step->floors[row] = (int32_t)sequence->window.floor;
    step->store_starts[row] =
        position < sequence->n_stored ? KV_NOT_STORED : (int32_t)lists.lasting;
}

static size_t n_drafts_at(const struct sequence *sequence, size_t position) {
    return sequence->proposal.first == position ? sequence->proposal.n_verified : 0;
}

static struct page_lists add_rows(struct scheduler *scheduler, struct sequence *sequence,
                                  size_t n_rows, struct step *step, struct ticket *tickets) {
    size_t end = sequence->n_computed + n_rows;
    windows_extend(&scheduler->windows, sequence,
                   min_size(end + n_drafts_at(sequence, end), sequence->n_pages * KV_PAGE_TOKENS));
    struct page_lists lists = {step_add_pages(step, sequence->pages, sequence->n_pages)};
    lists.window = step_add_pages(step, sequence->window.pages, sequence->window.end);
    for (; n_rows > 0; n_rows--) {
        size_t position = sequence->n_computed++;
        add_row(sequence,
                position < sequence->n_tokens ? sequence->tokens[position]
                                              : sample_feed_token(sequence->last_output),
                position, lists, step);
        if (position < sequence->next_output)
            continue;
        sequence->next_output++;
        tickets[sequence->last_output = step_add_output(step)] =
            (struct ticket){sequence, position};
    }
    sequence->end = sequence->n_computed;
    scheduler_publish(scheduler, sequence);
    return lists;
}

static void add_drafts(struct scheduler *scheduler, struct sequence *sequence,
                       struct page_lists lists, struct step *step, struct ticket *tickets) {
    struct proposal *proposal = &sequence->proposal;
    size_t k = 0;
    for (; k < n_drafts_at(sequence, sequence->n_computed); k++) {
        size_t n_adjustments = picker_most_adjustments(&sequence->picker) + k;
        if (n_adjustments > scheduler->n_spare_adjustments)
            break;
        scheduler->n_spare_adjustments -= n_adjustments;
        add_row(sequence, proposal->tokens[k], proposal->first + k, lists, step);
        tickets[step_add_output(step)] = (struct ticket){sequence, proposal->first + k, k + 1};
    }
    proposal->n_verified = k;
}

bool scheduler_accept(const struct ticket *ticket) {
    struct sequence *sequence = ticket->sequence;
    if (sequence->n_computed != ticket->position || sequence->n_tokens != ticket->position + 1 ||
        sequence->tokens[ticket->position] != sequence->proposal.tokens[ticket->n_drafts - 1])
        return false;
    sequence->next_output = ++sequence->n_computed;
    return true;
}

static struct sequence *next_prompt(const struct scheduler *scheduler) {
    struct sequence *best = NULL;
    bool prefers_short = scheduler->n_steps % 2;
    for (size_t i = 0; i < scheduler->n_chosen; i++) {
        struct sequence *other = scheduler->chosen[i];
        if (rows_left(other) > 0 &&
            (!best || (prefers_short && rows_left(other) < rows_left(best))))
            best = other;
    }
    return best;
}

void scheduler_fill(struct scheduler *scheduler, struct step *step, struct ticket *tickets) {
    memset(step->count, 0, sizeof step->count);
    size_t n_rows_left = scheduler->prefill_chunk, n_outputs_left = MAX_PROMPT_OUTPUTS;
    for (size_t i = 0; i < scheduler->n_chosen; i++) {
        struct sequence *sequence = scheduler->chosen[i];
        if (rows_left(sequence) > 1)
            continue;
        if (sequence->n_computed >= sequence->n_prompt)
            n_rows_left = scheduler_busy_chunk(scheduler);
        size_t first_row = step->count[STEP_ROWS];
        struct page_lists lists = add_rows(scheduler, sequence, 1, step, tickets);
        add_drafts(scheduler, sequence, lists, step, tickets);
        states_add_run(&scheduler->states, sequence, first_row, step);
    }
    for (struct sequence *sequence; n_rows_left > 0 && (sequence = next_prompt(scheduler));) {
        /* Each sequence has one output of its own. */
        size_t first_output = sequence->next_output;
        size_t n_rows = min_size(min_size(rows_left(sequence), n_rows_left),
                                 first_output + 1 + n_outputs_left - sequence->n_computed);
        add_rows(scheduler, sequence, n_rows, step, tickets);
        states_add_run(&scheduler->states, sequence, step->count[STEP_ROWS] - n_rows, step);
        n_rows_left -= n_rows;
        n_outputs_left -= max_size(1, sequence->next_output - first_output) - 1;
    }
    scheduler->n_steps += step->count[STEP_ROWS] > 0;
}
