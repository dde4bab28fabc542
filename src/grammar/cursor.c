#include "grammar/cursor.h"

#include "grammar/mask.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    N_KEPT_MASKS = 16,
    WORK_WORTH_KEEPING = 1000,
    GUESS_WORK = 1 << 16,
    MOST_FORCED_BYTES = 128,
    FIRST_COLLECTION_BYTES = 2 << 20,
    URGENT_BYTES = 8 << 20 /* a larger automaton takes milliseconds to grow or collect */
};

struct cursor {
    struct grammar *grammar;
    struct automaton automaton;
    uint32_t *states; /* before the first token, and after each */
    size_t n_states, state_capacity;
    size_t collection_bytes; /* the automaton forgets its other states at this size */
    struct mask_level *levels;
    struct state_mask kept[N_KEPT_MASKS]; /* the last used first; spare ones are of STATE_DEAD */
    bool is_within_mask; /* the last try ran out of budget, and the next needs its states */
};

static isotile_status check(const struct cursor *cursor, isotile_error *err) {
    if (!cursor->automaton.has_failed)
        return ISOTILE_OK;
    if (cursor->automaton.stint_work > AUTOMATON_MAX_STINT_WORK)
        return error_set(err, ISOTILE_ERR_UNSUPPORTED,
                         "the grammar can read this reply in so many ways that following them for "
                         "one token takes more than %d steps; make it less ambiguous",
                         AUTOMATON_MAX_STINT_WORK);
    if (!automaton_is_full(&cursor->automaton))
        return error_no_memory(err);
    return error_set(err, ISOTILE_ERR_UNSUPPORTED,
                     "the grammar can read this reply in so many ways that following them takes "
                     "more than %d MiB; make it less ambiguous",
                     AUTOMATON_MAX_BYTES >> 20);
}

isotile_status cursor_create(struct grammar_start start, struct cursor **out, isotile_error *err) {
    struct cursor *cursor = calloc(1, sizeof *cursor);
    if (!cursor)
        return error_no_memory(err);
    cursor->grammar = grammar_retain(start.grammar);
    cursor->collection_bytes = FIRST_COLLECTION_BYTES;
    cursor->levels = calloc(start.grammar->trie->depth + 1, sizeof *cursor->levels);
    uint32_t first = automaton_init(&cursor->automaton, &start.grammar->program, start.entry);
    isotile_status status =
        cursor->levels && ARRAY_RESERVE(cursor->states, cursor->state_capacity, 1)
            ? check(cursor, err)
            : error_no_memory(err);
    if (status != ISOTILE_OK) {
        cursor_destroy(cursor);
        return status;
    }
    cursor->states[cursor->n_states++] = first;
    *out = cursor;
    return ISOTILE_OK;
}

void cursor_destroy(struct cursor *cursor) {
    if (!cursor)
        return;
    automaton_free(&cursor->automaton);
    for (size_t i = 0; i < N_KEPT_MASKS; i++)
        free(cursor->kept[i].words);
    free(cursor->states);
    free(cursor->levels);
    grammar_release(cursor->grammar);
    free(cursor);
}

static uint32_t present_state(const struct cursor *cursor) {
    return cursor->states[cursor->n_states - 1];
}

/* Counts and nesting make new states without end. */
static void forget_if_large(struct cursor *cursor) {
    if (automaton_bytes(&cursor->automaton) < cursor->collection_bytes)
        return;
    automaton_collect(&cursor->automaton, cursor->states, cursor->n_states);
    for (size_t i = 0; i < N_KEPT_MASKS; i++)
        cursor->kept[i] = (struct state_mask){STATE_DEAD, cursor->kept[i].words};
    size_t n_left = automaton_bytes(&cursor->automaton);
    cursor->collection_bytes =
        min_size(FIRST_COLLECTION_BYTES + 2 * n_left, (n_left + AUTOMATON_MAX_BYTES) / 2);
}

/* The state's own, or else the one that has been of no use for longest. */
static struct state_mask *place_for(struct cursor *cursor, uint32_t state) {
    struct state_mask *kept = cursor->kept;
    while (kept < cursor->kept + N_KEPT_MASKS - 1 && kept->state != state &&
           kept->state != STATE_DEAD)
        kept++;
    return kept;
}

/* Replaces what was in the place. */
static void keep_first(struct cursor *cursor, const struct state_mask *place,
                       struct state_mask mask) {
    memmove(cursor->kept + 1, cursor->kept, (size_t)(place - cursor->kept) * sizeof *place);
    cursor->kept[0] = mask;
}

static void copy_mask(const uint32_t *from, size_t n_from, uint32_t *to, size_t n_vocab) {
    size_t n_words = mask_words(n_vocab), n_copied = min_size(n_from, n_words);
    memcpy(to, from, n_copied * sizeof *to);
    memset(to + n_copied, 0, (n_words - n_copied) * sizeof *to);
    if (n_vocab % 32)
        to[n_words - 1] &= ((uint32_t)1 << n_vocab % 32) - 1;
}

isotile_status cursor_mask(struct cursor *cursor, struct mask_effort *effort, uint32_t *mask,
                           size_t n_vocab, isotile_error *err) {
    struct automaton *automaton = &cursor->automaton;
    const struct trie *trie = cursor->grammar->trie;
    TRY(check(cursor, err));
    effort->is_done = false;
    effort->used = 0;
    if (effort->is_urgent && automaton_bytes(automaton) > URGENT_BYTES)
        return ISOTILE_OK;
    if (!cursor->is_within_mask) {
        automaton->stint_work = 0;
        forget_if_large(cursor);
    }
    TRY(check(cursor, err));
    uint32_t state = present_state(cursor);
    struct state_mask *place = place_for(cursor, state);
    if (!place->words && !(place->words = malloc(trie->n_words * sizeof *place->words)))
        return error_no_memory(err);
    bool is_kept = place->state == state;
    struct state_mask found = {state, place->words, place->is_wide};
    struct mask_job job = {automaton,     trie,         cursor->levels,
                           effort->limit, cursor->kept, N_KEPT_MASKS};
    automaton->work = 0;
    automaton->most_step_work = effort->is_urgent ? effort->limit : SIZE_MAX;
    effort->is_done = is_kept || mask_compute(&job, &found);
    effort->used = automaton->work;
    automaton->most_step_work = SIZE_MAX;
    cursor->is_within_mask = !effort->is_done;
    if (is_kept || (effort->is_done && effort->used >= WORK_WORTH_KEEPING))
        keep_first(cursor, place, found);
    else
        *place = (struct state_mask){STATE_DEAD, found.words};
    if (effort->is_done)
        copy_mask(found.words, trie->n_words, mask, n_vocab);
    return check(cursor, err);
}

isotile_status cursor_accept(struct cursor *cursor, int32_t token, isotile_error *err) {
    struct automaton *automaton = &cursor->automaton;
    const struct trie *trie = cursor->grammar->trie;
    TRY(check(cursor, err));
    if (!ARRAY_RESERVE(cursor->states, cursor->state_capacity, cursor->n_states + 1))
        return error_no_memory(err);
    automaton->stint_work = 0;
    uint32_t state = STATE_DEAD;
    if ((uint32_t)token < trie->no_token && mask_has(trie->usable, (size_t)token)) {
        size_t n_bytes;
        const char *bytes = tokenizer_bytes(trie->tokenizer, token, &n_bytes);
        state = tokenizer_is_control(trie->tokenizer, token) ? STATE_DEAD : present_state(cursor);
        for (size_t i = 0; i < n_bytes; i++)
            state =
                automaton_step(automaton, state, automaton->program->class_of[(uint8_t)bytes[i]]);
        state = automaton_step_token(automaton, present_state(cursor), (uint32_t)token, state);
    }
    TRY(check(cursor, err));
    if (state == STATE_DEAD)
        return error_set(err, ISOTILE_ERR_INVALID,
                         "the grammar does not allow token %" PRId32 " at place %zu of the reply",
                         token, cursor->n_states - 1);
    cursor->states[cursor->n_states++] = state;
    return ISOTILE_OK;
}

void cursor_rollback(struct cursor *cursor, size_t n_tokens) {
    cursor->n_states -= min_size(n_tokens, cursor->n_states - 1);
}

static bool begin_guess(struct cursor *cursor) {
    struct automaton *automaton = &cursor->automaton;
    if (automaton->has_failed || automaton_bytes(automaton) > URGENT_BYTES)
        return false;
    automaton->work = 0;
    automaton->most_step_work = GUESS_WORK;
    return true;
}

bool cursor_try(struct cursor *cursor, int32_t token) {
    bool is_taken = begin_guess(cursor) && cursor_accept(cursor, token, NULL) == ISOTILE_OK;
    cursor->automaton.most_step_work = SIZE_MAX;
    /* A step that was given up may have lost one of the token's two readings. */
    bool is_sure = cursor->automaton.work <= GUESS_WORK;
    cursor_rollback(cursor, is_taken && !is_sure);
    return is_taken && is_sure;
}

/* The only byte that may follow, or -1. */
static int forced_byte(struct automaton *automaton, uint32_t state) {
    int found = -1;
    if (automaton->infos[state].is_accepting || automaton->infos[state].reads_tokens)
        return -1;
    for (int byte = 0; byte <= UINT8_MAX; byte++) {
        if (automaton->work > GUESS_WORK)
            return -1;
        if (automaton_step(automaton, state, automaton->program->class_of[byte]) == STATE_DEAD)
            continue;
        if (found >= 0)
            return -1;
        found = byte;
    }
    return found;
}

size_t cursor_forced_tokens(struct cursor *cursor, int32_t *tokens, size_t most) {
    struct automaton *automaton = &cursor->automaton;
    char text[MOST_FORCED_BYTES];
    size_t n_bytes = 0, n_tokens = 0;
    uint32_t state = present_state(cursor);
    if (!begin_guess(cursor))
        return 0;
    for (int byte; n_bytes < sizeof text && (byte = forced_byte(automaton, state)) >= 0;) {
        text[n_bytes++] = (char)byte;
        state = automaton_step(automaton, state, automaton->program->class_of[byte]);
    }
    automaton->most_step_work = SIZE_MAX;
    for (size_t at = 0, length = n_bytes; length > 0 && n_tokens < most;) {
        int32_t token = trie_find(cursor->grammar->trie, (struct span){text + at, length});
        if (token >= 0) {
            tokens[n_tokens++] = token;
            at += length;
        }
        length = token >= 0 ? n_bytes - at : length - 1;
    }
    return n_tokens;
}

isotile_match cursor_match(const struct cursor *cursor) {
    struct state_info info = cursor->automaton.infos[present_state(cursor)];
    return !info.is_accepting ? ISOTILE_MATCH_PARTIAL
           : info.can_go_on   ? ISOTILE_MATCH_COMPLETE
                              : ISOTILE_MATCH_FINAL;
}
