#include "text/vocab.h"

#include <stdlib.h>
#include <string.h>

/* A slot holds id + 1 below some bits of the string's hash, which spare most probes a visit to the
 * string itself. */
enum {
    SLOT_ID_MASK = 2 * VOCAB_MAX_IDS - 1
};

static uint64_t mix(uint64_t value) {
    value *= 0x9e3779b97f4a7c15U;
    return value ^ value >> 32;
}

static uint64_t hash_text(const char *text, size_t n_bytes) {
    uint64_t hash = n_bytes, word;
    for (; n_bytes >= sizeof word; text += sizeof word, n_bytes -= sizeof word) {
        memcpy(&word, text, sizeof word);
        hash = mix(hash ^ word);
    }
    word = 0;
    for (size_t i = 0; i < n_bytes; i++)
        word = word << 8 | (uint8_t)text[i];
    return mix(mix(hash) ^ word);
}

static int32_t slot_id(uint32_t slot) {
    return (int32_t)(slot & SLOT_ID_MASK) - 1;
}

/* The slot that holds the string, or the free one where it belongs. */
static uint32_t *find_slot(const struct vocab *vocab, const char *text, size_t n_bytes,
                           uint32_t *tag) {
    uint64_t hash = hash_text(text, n_bytes);
    *tag = (uint32_t)(hash >> 32) & ~(uint32_t)SLOT_ID_MASK;
    for (size_t at = hash;; at++) {
        uint32_t *slot = &vocab->slots[at & (vocab->n_slots - 1)];
        if (!*slot)
            return slot;
        if ((*slot ^ *tag) > SLOT_ID_MASK)
            continue;
        struct vocab_entry entry = vocab->entries[slot_id(*slot)];
        if (entry.n_bytes == n_bytes && !memcmp(vocab->bytes.data + entry.offset, text, n_bytes))
            return slot;
    }
}

static void index_token(struct vocab *vocab, int32_t id) {
    size_t n_bytes;
    const char *text = vocab_text(vocab, id, &n_bytes);
    uint32_t tag, *slot = find_slot(vocab, text, n_bytes, &tag);
    vocab->n_indexed += !*slot;
    vocab->has_repeats |= *slot != 0;
    *slot = tag | (uint32_t)(id + 1);
}

isotile_status vocab_reserve(struct vocab *vocab, size_t n_tokens, isotile_error *err) {
    size_t n_needed = min_size(n_tokens, VOCAB_MAX_IDS) * 3 / 2 + 1, n_slots = 64;
    if (vocab->slots && n_needed <= vocab->n_slots)
        return ISOTILE_OK;
    while (n_slots < n_needed)
        n_slots *= 2;
    uint32_t *old = vocab->slots, *slots = calloc(n_slots, sizeof *slots);
    size_t n_old = old ? vocab->n_slots : 0;
    if (!slots)
        return error_no_memory(err);
    vocab->slots = slots;
    vocab->n_slots = n_slots;
    vocab->n_indexed = 0;
    for (size_t i = 0; i < n_old; i++)
        if (old[i])
            index_token(vocab, slot_id(old[i]));
    free(old);
    return ISOTILE_OK;
}

isotile_status vocab_set(struct vocab *vocab, size_t id, const char *text, size_t n_bytes,
                         enum token_kind kind, isotile_error *err) {
    if (id >= VOCAB_MAX_IDS)
        return error_set(err, ISOTILE_ERR_FORMAT, "token id %zu is out of range: ids end at %d", id,
                         VOCAB_MAX_IDS - 1);
    if (n_bytes > UINT16_MAX || vocab->bytes.size > UINT32_MAX - n_bytes)
        return error_set(
            err, ISOTILE_ERR_FORMAT,
            "token %zu is too long (%zu bytes): a token may have %d, and all together 4 GiB", id,
            n_bytes, UINT16_MAX);
    uint32_t offset = (uint32_t)vocab->bytes.size;
    buf_append(&vocab->bytes, text, n_bytes);
    if (vocab->bytes.failed || !ARRAY_RESERVE(vocab->entries, vocab->capacity, id + 1))
        return error_no_memory(err);
    while (vocab->n_ids <= id)
        vocab->entries[vocab->n_ids++] = (struct vocab_entry){0};
    vocab->entries[id] = (struct vocab_entry){offset, (uint16_t)n_bytes, (uint8_t)kind};
    return ISOTILE_OK;
}

isotile_status vocab_add(struct vocab *vocab, size_t id, const char *text, size_t n_bytes,
                         enum token_kind kind, isotile_error *err) {
    if (id < vocab->n_ids && vocab->entries[id].kind != TOKEN_ABSENT)
        return error_set(err, ISOTILE_ERR_FORMAT, "two tokens have the id %zu", id);
    TRY(vocab_reserve(vocab, vocab->n_indexed + 1, err));
    TRY(vocab_set(vocab, id, text, n_bytes, kind, err));
    index_token(vocab, (int32_t)id);
    return ISOTILE_OK;
}

int32_t vocab_find(const struct vocab *vocab, const char *text, size_t n_bytes) {
    uint32_t tag;
    return vocab->slots ? slot_id(*find_slot(vocab, text, n_bytes, &tag)) : NO_TOKEN;
}

void vocab_hash(const struct vocab *vocab, struct hasher *hasher) {
    hasher_add_u64(hasher, vocab->n_ids);
    for (int32_t id = 0; (size_t)id < vocab->n_ids; id++) {
        size_t n_bytes;
        const char *text = vocab_text(vocab, id, &n_bytes);
        hasher_add_u64(hasher, n_bytes << 8 | vocab_kind(vocab, id));
        hasher_add(hasher, text, n_bytes);
    }
}

void vocab_free(struct vocab *vocab) {
    buf_free(&vocab->bytes);
    free(vocab->entries);
    free(vocab->slots);
    *vocab = (struct vocab){0};
}
