#include "text/bpe.h"

#include "base/utf8.h"

#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    NO_RANK = 0, /* so that zeroed tables are empty; real ranks begin at 1 */
    NEIGHBOUR_BITS = 20,
    PAGE_BYTES = 4096,
    QUOTED_BYTES = 100
};

/* ---- Building ---- */

static size_t merge_home(const struct bpe *bpe, int32_t left, int32_t right) {
    uint64_t hash = ((uint64_t)left << 32 | (uint32_t)right) * 0x9e3779b97f4a7c15U >> 32;
    return hash * bpe->n_merge_slots >> 32;
}

/* The slot that holds the pair, or the free one where it belongs. */
static struct bpe_merge *merge_slot(const struct bpe *bpe, int32_t left, int32_t right) {
    for (size_t at = merge_home(bpe, left, right);; at = at + 1 < bpe->n_merge_slots ? at + 1 : 0) {
        struct bpe_merge *merge = &bpe->merges[at];
        if (merge->rank == NO_RANK || (merge->left == left && merge->right == right))
            return merge;
    }
}

/* Loading waits mostly for cache misses, and those of a batch can overlap. */
static void store_batch(struct bpe *bpe, size_t n_merges) {
    const struct bpe_merge *batch = bpe->batch;
    for (size_t i = 0; i < n_merges; i++)
        __builtin_prefetch(&bpe->merges[merge_home(bpe, batch[i].left, batch[i].right)], 1);
    for (size_t i = 0; i < n_merges; i++)
        *merge_slot(bpe, batch[i].left, batch[i].right) = batch[i];
}

isotile_status bpe_reserve_merges(struct bpe *bpe, size_t n_merges, isotile_error *err) {
    if (n_merges > 4 * (size_t)VOCAB_MAX_IDS)
        return error_set(err, ISOTILE_ERR_FORMAT, "%zu merges are too many", n_merges);
    bpe->n_merge_slots = 2 * n_merges + 1;
    bpe->merges = calloc(bpe->n_merge_slots, sizeof *bpe->merges);
    if (!bpe->merges)
        return error_no_memory(err);
    /* A fresh page that is read before it is written faults twice. */
    for (size_t i = 0; i < bpe->n_merge_slots; i += PAGE_BYTES / sizeof *bpe->merges)
        bpe->merges[i].left = NO_TOKEN;
    return ISOTILE_OK;
}

static isotile_status find_merged_piece(const struct bpe *bpe, const char *text, size_t n_bytes,
                                        int32_t *id, isotile_error *err) {
    *id = vocab_find(&bpe->pieces, text, n_bytes);
    if (*id != NO_TOKEN)
        return ISOTILE_OK;
    return error_set(err, ISOTILE_ERR_FORMAT,
                     "merge %zu needs the token \"%.*s\", which is not in the vocabulary",
                     bpe->n_merges + 1, (int)min_size(n_bytes, QUOTED_BYTES), text);
}

/* Most merges make the token after the one that the last merge made, which saves a search. */
static int32_t guess_joined(const struct bpe *bpe, const char *text, size_t n_bytes) {
    int32_t id = bpe->batch[(bpe->n_merges - 1) % BPE_BATCH].joined + 1;
    size_t n_guessed;
    const char *guessed = vocab_text(&bpe->pieces, id, &n_guessed);
    bool is_right = vocab_kind(&bpe->pieces, id) == TOKEN_NORMAL && !bpe->pieces.has_repeats &&
                    n_guessed == n_bytes && !memcmp(guessed, text, n_bytes);
    return is_right ? id : NO_TOKEN;
}

isotile_status bpe_add_merge(struct bpe *bpe, const char *joined, size_t n_left, size_t n_bytes,
                             isotile_error *err) {
    assert(bpe->n_merges + 1 < bpe->n_merge_slots);
    struct bpe_merge merge = {.joined = guess_joined(bpe, joined, n_bytes)};
    TRY(find_merged_piece(bpe, joined, n_left, &merge.left, err));
    TRY(find_merged_piece(bpe, joined + n_left, n_bytes - n_left, &merge.right, err));
    if (merge.joined == NO_TOKEN)
        TRY(find_merged_piece(bpe, joined, n_bytes, &merge.joined, err));
    merge.rank = (uint32_t)bpe->n_merges + 1;
    bpe->batch[bpe->n_merges++ % BPE_BATCH] = merge;
    if (bpe->n_merges % BPE_BATCH == 0)
        store_batch(bpe, BPE_BATCH);
    return ISOTILE_OK;
}

isotile_status bpe_add_merge_line(struct bpe *bpe, struct buf *line, isotile_error *err) {
    if (line->failed)
        return error_no_memory(err);
    char *space = line->size > 1 ? memchr(line->data + 1, ' ', line->size - 1) : NULL;
    if (!space)
        return error_set(err, ISOTILE_ERR_FORMAT, "merge %zu is not a pair of tokens",
                         bpe->n_merges + 1);
    size_t n_left = (size_t)(space - line->data);
    memmove(space, space + 1, line->size - n_left - 1);
    buf_truncate(line, line->size - 1);
    return bpe_add_merge(bpe, line->data, n_left, line->size, err);
}

isotile_status bpe_set_score(struct bpe *bpe, int32_t id, float score, isotile_error *err) {
    if (isnan(score))
        return error_set(err, ISOTILE_ERR_FORMAT, "the score of token %d is not a number", id);
    if (!bpe->score_ranks)
        bpe->score_ranks = calloc(bpe->pieces.n_ids, sizeof *bpe->score_ranks);
    if (!bpe->score_ranks)
        return error_no_memory(err);
    /* The bits of a float, folded so that they descend as it rises. Only a NaN would give 0. */
    uint32_t bits = 0;
    if (score != 0)
        memcpy(&bits, &score, sizeof bits);
    bpe->score_ranks[id] = bits >> 31 ? bits : INT32_MAX - bits;
    return ISOTILE_OK;
}

static int32_t find_piece(const struct bpe *bpe, const char *text, size_t n_bytes) {
    int32_t id = vocab_find(&bpe->pieces, text, n_bytes);
    return id != NO_TOKEN && bpe->score_ranks && bpe->score_ranks[id] == NO_RANK ? NO_TOKEN : id;
}

static size_t next_character(const char *text, size_t n_bytes, int32_t *code) {
    *code = (uint8_t)text[0];
    return *code < 0x80 ? 1 : utf8_decode(text, n_bytes, code);
}

static uint32_t neighbour_bit(int32_t left, int32_t right) {
    return (uint32_t)(((uint64_t)left << 32 | (uint32_t)right) * 0x9e3779b97f4a7c15U >>
                      (64 - NEIGHBOUR_BITS));
}

static bool may_be_neighbours(const struct bpe *bpe, int32_t left, int32_t right) {
    uint32_t bit = neighbour_bit(left, right);
    return bpe->neighbours[bit / 8] >> bit % 8 & 1;
}

/* Returns the number of characters in the piece. */
static size_t note_neighbours(struct bpe *bpe, const char *text, size_t n_bytes) {
    size_t n_chars = 0;
    int32_t previous = 0, code;
    for (size_t at = 0; at < n_bytes; previous = code) {
        at += next_character(text + at, n_bytes - at, &code);
        uint32_t bit = neighbour_bit(previous, code);
        if (n_chars++)
            bpe->neighbours[bit / 8] |= (uint8_t)(1U << bit % 8);
    }
    return n_chars;
}

isotile_status bpe_finish(struct bpe *bpe, isotile_error *err) {
    if (!bpe->pieces.n_indexed)
        return error_set(err, ISOTILE_ERR_FORMAT, "the vocabulary is empty");
    if (!bpe->merges)
        TRY(bpe_reserve_merges(bpe, 0, err));
    store_batch(bpe, bpe->n_merges % BPE_BATCH);
    bpe->neighbours = calloc(1, (1 << NEIGHBOUR_BITS) / 8);
    if (!bpe->neighbours)
        return error_no_memory(err);

    char text[8];
    for (int32_t code = 0; code < BPE_DIRECT_CODES; code++)
        bpe->direct_ids[code] = find_piece(bpe, text, utf8_encode(code, text));
    for (unsigned byte = 0; byte < 256; byte++) {
        snprintf(text, sizeof text, "<0x%02X>", byte);
        int32_t id = bpe->byte_ids[byte] = vocab_find(&bpe->pieces, text, strlen(text));
        if (vocab_kind(&bpe->pieces, id) == TOKEN_NORMAL)
            bpe->pieces.entries[id].kind = TOKEN_BYTE;
    }

    bool needs_merges = false;
    for (int32_t id = 0; (size_t)id < bpe->pieces.n_ids; id++) {
        size_t n_bytes;
        const char *piece = vocab_text(&bpe->pieces, id, &n_bytes);
        needs_merges |= note_neighbours(bpe, piece, n_bytes) > 1 && id != bpe->unknown &&
                        vocab_kind(&bpe->pieces, id) == TOKEN_NORMAL;
    }
    if (needs_merges && !bpe->n_merges && !bpe->score_ranks)
        return error_set(err, ISOTILE_ERR_FORMAT,
                         "the BPE model has no merges, so it cannot make its own tokens");
    return ISOTILE_OK;
}

/* ---- Encoding ----
 * No merge crosses two characters that no piece holds side by side, so a word is cut there into
 * runs that are merged one by one. SentencePiece's "word" is the whole text, and this keeps the
 * heap as small as it is for a word of prose. */

struct bpe_symbol {
    int32_t id;          /* NO_TOKEN for a character without a piece */
    int32_t before;      /* index of the live symbol to the left, or -1 */
    uint32_t after;      /* the same to the right, or the number of symbols */
    uint32_t start, end; /* in the word */
    uint32_t rank;       /* of the merge with the symbol after it */
    int32_t joined;      /* what that merge makes */
};

struct run {
    const struct bpe *bpe;
    const char *word;
    struct bpe_scratch *scratch;
    struct token_list *tokens;
    size_t n_symbols, n_heap;
    bool after_unknown;
    bool failed;
};

static void heap_push(struct run *run, uint64_t key) {
    uint64_t *heap = run->scratch->heap;
    size_t at = run->n_heap++;
    for (; at > 0 && heap[(at - 1) / 2] > key; at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = key;
}

static uint64_t heap_pop(struct run *run) {
    uint64_t *heap = run->scratch->heap, top = heap[0], last = heap[--run->n_heap];
    size_t at = 0;
    for (size_t child = 1; child < run->n_heap; at = child, child = 2 * at + 1) {
        child += child + 1 < run->n_heap && heap[child + 1] < heap[child];
        if (last <= heap[child])
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return top;
}

static bool is_avoided(const struct run *run, int32_t id) {
    return run->scratch->avoid_control && vocab_kind(&run->bpe->pieces, id) == TOKEN_CONTROL;
}

/* Looks up the merge of a symbol with the one after it, and queues it. */
static void offer_merge(struct run *run, uint32_t index) {
    const struct bpe *bpe = run->bpe;
    struct bpe_symbol *left = &run->scratch->symbols[index];
    left->rank = NO_RANK;
    if (left->after == run->n_symbols)
        return;
    const struct bpe_symbol *right = &run->scratch->symbols[left->after];
    uint32_t rank;
    if (bpe->score_ranks) {
        left->joined = vocab_find(&bpe->pieces, run->word + left->start, right->end - left->start);
        rank = left->joined == NO_TOKEN ? NO_RANK : bpe->score_ranks[left->joined];
    } else {
        const struct bpe_merge *merge = merge_slot(bpe, left->id, right->id);
        left->joined = merge->joined;
        rank = merge->rank;
    }
    if (rank != NO_RANK && !is_avoided(run, left->joined)) {
        left->rank = rank;
        heap_push(run, (uint64_t)rank << 32 | index);
    }
}

static void merge_symbols(struct run *run) {
    struct bpe_symbol *symbols = run->scratch->symbols;
    for (uint32_t i = 0; i + 1 < run->n_symbols; i++)
        offer_merge(run, i);
    while (run->n_heap) {
        uint64_t key = heap_pop(run);
        uint32_t index = (uint32_t)key;
        struct bpe_symbol *left = &symbols[index];
        if (left->rank != key >> 32)
            continue; /* another merge has taken one of the pair */
        struct bpe_symbol *right = &symbols[left->after];
        left->id = left->joined;
        left->end = right->end;
        left->after = right->after;
        right->rank = NO_RANK;
        if (left->after < run->n_symbols)
            symbols[left->after].before = (int32_t)index;
        if (left->before >= 0)
            offer_merge(run, (uint32_t)left->before);
        offer_merge(run, index);
    }
}

static bool has_byte_pieces(const struct bpe *bpe, const char *text, size_t n_bytes) {
    for (size_t i = 0; i < n_bytes; i++)
        if (bpe->byte_ids[(uint8_t)text[i]] == NO_TOKEN)
            return false;
    return bpe->byte_fallback;
}

static void emit(struct run *run, int32_t id) {
    run->failed |= !token_list_push(run->tokens, id);
}

/* With scores, a character without a piece is dealt with after merging. */
static void emit_scored_leftover(struct run *run, const struct bpe_symbol *symbol) {
    const struct bpe *bpe = run->bpe;
    bool is_spelled = has_byte_pieces(bpe, run->word + symbol->start, symbol->end - symbol->start);
    for (size_t at = symbol->start; is_spelled && at < symbol->end; at++)
        emit(run, bpe->byte_ids[(uint8_t)run->word[at]]);
    if (!is_spelled && bpe->unknown != NO_TOKEN && !(run->after_unknown && bpe->fuse_unknown))
        emit(run, bpe->unknown);
    run->after_unknown = !is_spelled;
}

static void finish_run(struct run *run) {
    struct bpe_scratch *scratch = run->scratch;
    /* Each merge takes one entry off the heap and puts at most two on. */
    if (2 * run->n_symbols > scratch->heap_capacity)
        run->failed |= !ARRAY_RESERVE(scratch->heap, scratch->heap_capacity, 2 * run->n_symbols);
    if (run->failed)
        return;
    merge_symbols(run);
    for (size_t i = 0; i < run->n_symbols; i = scratch->symbols[i].after) {
        if (scratch->symbols[i].id == NO_TOKEN) {
            emit_scored_leftover(run, &scratch->symbols[i]);
        } else {
            emit(run, scratch->symbols[i].id);
            run->after_unknown = false;
        }
    }
    run->n_symbols = 0;
}

static void add_symbol(struct run *run, int32_t id, size_t start, size_t end) {
    struct bpe_scratch *scratch = run->scratch;
    size_t index = run->n_symbols;
    if (index == scratch->symbol_capacity &&
        !ARRAY_RESERVE(scratch->symbols, scratch->symbol_capacity, index + 1)) {
        run->failed = true;
        return;
    }
    scratch->symbols[run->n_symbols++] = (struct bpe_symbol){.id = id,
                                                             .before = (int32_t)index - 1,
                                                             .after = (uint32_t)index + 1,
                                                             .start = (uint32_t)start,
                                                             .end = (uint32_t)end};
}

/* With merges, the stand-ins for a character without a piece are symbols like any other. As in the
 * `tokenizers` library, `unknown` is owed until the next character that has a piece. */
static void add_stand_ins(struct run *run, size_t start, size_t end, bool *owes_unknown) {
    const struct bpe *bpe = run->bpe;
    if (has_byte_pieces(bpe, run->word + start, end - start)) {
        for (size_t at = start; at < end; at++)
            add_symbol(run, bpe->byte_ids[(uint8_t)run->word[at]], at, at + 1);
    } else if (bpe->unknown != NO_TOKEN) {
        if (*owes_unknown && !bpe->fuse_unknown)
            add_symbol(run, bpe->unknown, start, start);
        *owes_unknown = true;
    }
}

bool bpe_encode(const struct bpe *bpe, const char *word, size_t n_bytes,
                struct bpe_scratch *scratch, struct token_list *tokens) {
    if (n_bytes > INT32_MAX)
        return false;
    struct run run = {.bpe = bpe, .word = word, .scratch = scratch, .tokens = tokens};
    int32_t whole = bpe->ignore_merges ? vocab_find(&bpe->pieces, word, n_bytes) : NO_TOKEN;
    if (whole != NO_TOKEN && !is_avoided(&run, whole))
        return token_list_push(tokens, whole);

    bool owes_unknown = false;
    int32_t previous = -1; /* the character before, if the last symbol spells it */
    for (size_t at = 0, length; at < n_bytes && !run.failed; at += length) {
        int32_t code;
        length = next_character(word + at, n_bytes - at, &code);
        int32_t id =
            code < BPE_DIRECT_CODES ? bpe->direct_ids[code] : find_piece(bpe, word + at, length);
        if (id == NO_TOKEN && !bpe->score_ranks) {
            add_stand_ins(&run, at, at + length, &owes_unknown);
            previous = -1;
            continue;
        }
        if (owes_unknown)
            add_symbol(&run, bpe->unknown, at, at);
        if (previous >= 0 && !may_be_neighbours(bpe, previous, code))
            finish_run(&run);
        add_symbol(&run, id, at, at + length);
        owes_unknown = false;
        previous = code;
    }
    if (owes_unknown)
        add_symbol(&run, bpe->unknown, n_bytes, n_bytes);
    finish_run(&run);
    return !run.failed;
}

void bpe_hash(const struct bpe *bpe, struct hasher *hasher) {
    int32_t options[] = {bpe->unknown, bpe->fuse_unknown, bpe->byte_fallback, bpe->ignore_merges};
    hasher_add_field(hasher, options, sizeof options);
    vocab_hash(&bpe->pieces, hasher);
    hasher_add_field(hasher, bpe->merges, bpe->n_merge_slots * sizeof *bpe->merges);
    if (bpe->score_ranks)
        hasher_add_field(hasher, bpe->score_ranks, bpe->pieces.n_ids * sizeof *bpe->score_ranks);
}

void bpe_scratch_free(struct bpe_scratch *scratch) {
    free(scratch->symbols);
    free(scratch->heap);
}

void bpe_free(struct bpe *bpe) {
    vocab_free(&bpe->pieces);
    free(bpe->merges);
    free(bpe->score_ranks);
    free(bpe->neighbours);
}
