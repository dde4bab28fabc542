#include "engine/states.h"

#include "engine/sequence.h"

#include <assert.h>

enum {
    MOST_NEEDED = 4 /* snapshots that one run surely needs */
};

static const struct digest *key_at(const struct states *states, const struct sequence *sequence,
                                   size_t position) {
    return page_pool_key(states->lasting, sequence->pages[position / KV_PAGE_TOKENS - 1]);
}

static void drop_source(struct states *states, struct sequence_state *own) {
    if (own->has_source)
        page_pool_release(states->pool, own->source);
    own->has_source = false;
}

/* ---- Starting ---- */

void states_find(struct states *states, struct sequence *sequence) {
    struct sequence_state *own = &sequence->state;
    for (size_t end = sequence->n_computed; states->pool && end > own->position;
         end -= KV_PAGE_TOKENS) {
        int32_t slot = page_pool_share(states->pool, key_at(states, sequence, end));
        if (slot == NO_PAGE)
            continue;
        drop_source(states, own);
        own->has_source = true;
        own->is_imported = false;
        own->source = slot;
        own->position = end;
    }
}

bool states_have_room(const struct states *states, const struct sequence *sequence) {
    return !states->pool || sequence->state.has_slot || page_pool_available(states->pool) > 0;
}

void states_claim(struct states *states, struct sequence *sequence) {
    if (!states->pool || sequence->state.has_slot)
        return;
    sequence->state.slot = page_pool_take(states->pool);
    sequence->state.has_slot = true;
    assert(sequence->state.slot != NO_PAGE);
}

int32_t states_import(struct states *states, struct sequence *sequence, size_t position) {
    struct sequence_state *own = &sequence->state;
    drop_source(states, own);
    own->position = position;
    own->is_imported = true;
    return own->slot;
}

/* Pages from the store may have brought another snapshot into reach. */
void states_resume(struct states *states, struct sequence *sequence) {
    if (!states->pool)
        return;
    states_find(states, sequence);
    sequence->n_stored = sequence->n_computed;
    sequence->n_computed = sequence->state.position;
    states->n_replayed += sequence->n_stored - sequence->n_computed;
}

void states_expect(const struct states *states, struct sequence *leader,
                   const struct sequence *follower) {
    if (!states->pool)
        return;
    size_t n_most = min_size(leader->n_tokens, sequence_sharable_pages(follower) * KV_PAGE_TOKENS);
    size_t n = 0, *fork = &leader->state.fork;
    while (n < n_most && leader->tokens[n] == follower->tokens[n])
        n++;
    n -= n % KV_PAGE_TOKENS;
    if (*fork <= leader->state.position || n < *fork)
        *fork = n;
}

/* ---- Snapshots ---- */

enum need {
    NEED_NONE,
    NEED_FOR_NOW,
    NEED_PERHAPS,
    NEED_SURELY
};

/* For a boundary that a run passes on its way to `end`. */
static enum need need_at(const struct states *states, const struct sequence *sequence,
                         size_t position, size_t end) {
    size_t prompt_end = sequence_prompt_pages(sequence) * KV_PAGE_TOKENS;
    size_t multiple = position / states->first_doubling;
    if (position == sequence->state.fork || position == sequence->n_stored)
        return NEED_SURELY;
    if (!sequence->keeps_pages)
        return NEED_NONE;
    if (position == prompt_end || position + KV_PAGE_TOKENS == prompt_end)
        return NEED_SURELY;
    if (position < prompt_end && position % states->first_doubling == 0 &&
        (multiple & (multiple - 1)) == 0)
        return NEED_PERHAPS;
    return position + KV_PAGE_TOKENS > end ? NEED_FOR_NOW : NEED_NONE;
}

/* Those that are only perhaps needed leave room for the others. */
static void add_copies(struct states *states, struct sequence *sequence, struct delta_run *run) {
    struct sequence_state *own = &sequence->state;
    size_t start = own->position, end = start + run->n_final;
    for (size_t at = round_up(start + !own->is_imported, KV_PAGE_TOKENS); at <= end;
         at += KV_PAGE_TOKENS) {
        enum need need = need_at(states, sequence, at, end);
        size_t n_room =
            min_size(min_size(DELTA_MAX_COPIES - run->n_copies, MOST_HELD_SNAPSHOTS - own->n_held),
                     page_pool_available(states->pool));
        if (need == NEED_NONE || n_room <= (need == NEED_PERHAPS ? MOST_NEEDED : 0))
            continue;
        int32_t slot = page_pool_take(states->pool);
        run->copies[run->n_copies++] = (struct delta_copy){(uint32_t)(at - start), slot};
        own->held[own->n_held++] = (struct snapshot){at, slot, need != NEED_FOR_NOW};
    }
}

void states_add_run(struct states *states, struct sequence *sequence, size_t first_row,
                    struct step *step) {
    struct sequence_state *own = &sequence->state;
    if (!states->pool)
        return;
    bool may_be_taken_back = sequence->guide && sequence->n_computed >= sequence->n_prompt;
    size_t first = (size_t)step->positions[first_row];
    struct delta_run *run = &step->runs[step->count[STEP_RUNS]++];
    *run = (struct delta_run){
        .first_row = (uint32_t)first_row,
        .n_rows = (uint32_t)(step->count[STEP_ROWS] - first_row),
        .n_logged = (uint32_t)(first - own->position),
        .n_final = (uint32_t)(sequence->n_computed - may_be_taken_back - own->position),
        .source = own->has_source ? own->source : own->slot,
        .slot = own->slot};
    if (first == 0)
        run->source = DELTA_BLANK;
    add_copies(states, sequence, run);
    own->position += run->n_final;
    own->is_imported = false;
    own->has_run = true;
    states_publish(states, sequence);
}

/* How many of those that it holds have keys. */
static size_t count_keyed(const struct sequence *sequence) {
    const struct sequence_state *own = &sequence->state;
    size_t n = 0;
    while (n < own->n_held && own->held[n].position <= sequence->n_keyed_pages * KV_PAGE_TOKENS)
        n++;
    return n;
}

void states_publish(struct states *states, struct sequence *sequence) {
    struct sequence_state *own = &sequence->state;
    for (size_t i = 0, n = count_keyed(sequence); i < n; i++) {
        const struct snapshot *snapshot = &own->held[i];
        page_pool_publish(states->pool, snapshot->slot,
                          key_at(states, sequence, snapshot->position), snapshot->is_kept);
    }
}

/* Of those with keys, it goes on holding only a last one that the next will replace. */
static void let_go(struct states *states, struct sequence *sequence, bool is_final) {
    struct sequence_state *own = &sequence->state;
    size_t n = count_keyed(sequence);
    if (n > 0 && is_final)
        own->held[n - 1].is_kept = true;
    states_publish(states, sequence);
    n -= n > 0 && !own->held[n - 1].is_kept;
    for (size_t i = 0; i < n; i++)
        page_pool_release(states->pool, own->held[i].slot);
    own->n_held -= n;
    memmove(own->held, own->held + n, own->n_held * sizeof *own->held);
}

/* A slot that it holds cannot go to a sequence that is waiting for one. */
void states_trim(struct states *states, struct sequence *sequence) {
    if (!sequence->state.has_run)
        return;
    drop_source(states, &sequence->state);
    let_go(states, sequence, page_pool_available(states->pool) < 2);
}

void states_release(struct states *states, struct sequence *sequence) {
    struct sequence_state *own = &sequence->state;
    drop_source(states, own);
    let_go(states, sequence, true);
    for (size_t i = 0; i < own->n_held; i++)
        page_pool_release(states->pool, own->held[i].slot);
    if (own->has_slot)
        page_pool_release(states->pool, own->slot);
    *own = (struct sequence_state){0};
}
