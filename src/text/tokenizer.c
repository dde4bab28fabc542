#include "text/parts.h"

#include "base/utf8.h"
#include "text/unicode.h"

#include <stdlib.h>

/* One call of tokenizer_encode. */
struct encoding {
    const struct tokenizer *tokenizer;
    bool parse_control;
    struct token_list *tokens;
    struct normalizer_scratch normalizer;
    struct splitting splitting;
    struct bpe_scratch bpe;
    isotile_error *err;
};

static bool encode_word(void *user, const char *word, size_t n_bytes) {
    struct encoding *encoding = user;
    return bpe_encode(&encoding->tokenizer->bpe, word, n_bytes, &encoding->bpe, encoding->tokens);
}

/* Emits the added tokens in a fragment, and has `encode_rest` encode the text between them. */
static isotile_status
encode_around(struct encoding *encoding, const struct added_set *set, struct fragment fragment,
              isotile_status (*encode_rest)(struct encoding *, struct fragment)) {
    struct added_scan scan = {set, fragment, encoding->parse_control};
    for (;;) {
        struct fragment before;
        int32_t id = added_next(&scan, &before);
        if (before.n_bytes)
            TRY(encode_rest(encoding, before));
        if (id == NO_TOKEN)
            return ISOTILE_OK;
        if (!token_list_push(encoding->tokens, id))
            return error_no_memory(encoding->err);
    }
}

static isotile_status encode_normalized(struct encoding *encoding, struct fragment fragment) {
    return splitting_run(&encoding->splitting, fragment);
}

static isotile_status encode_raw(struct encoding *encoding, struct fragment fragment) {
    const struct tokenizer *tokenizer = encoding->tokenizer;
    if (!tokenizer->normalized_added.n_entries)
        fragment.is_data = NULL; /* nothing further reads the marks */
    TRY(normalizer_apply(&tokenizer->normalizer, &fragment, &encoding->normalizer,
                         encoding->splitting.matcher, encoding->err));
    return encode_around(encoding, &tokenizer->normalized_added, fragment, encode_normalized);
}

static isotile_status emit_all(struct encoding *encoding, const struct token_list *list) {
    for (size_t i = 0; i < list->n_ids; i++)
        if (!token_list_push(encoding->tokens, list->ids[i]))
            return error_no_memory(encoding->err);
    return ISOTILE_OK;
}

static isotile_status encode_text(struct encoding *encoding, struct fragment text,
                                  bool add_special) {
    const struct tokenizer *tokenizer = encoding->tokenizer;
    if (add_special)
        TRY(emit_all(encoding, &tokenizer->prefix));
    if (text.n_bytes)
        TRY(encode_around(encoding, &tokenizer->raw_added, text, encode_raw));
    return add_special ? emit_all(encoding, &tokenizer->suffix) : ISOTILE_OK;
}

isotile_status tokenizer_encode(const struct tokenizer *tokenizer, const char *text, size_t n_bytes,
                                const uint8_t *is_data, uint32_t flags, struct token_list *tokens,
                                isotile_error *err) {
    size_t n_valid = utf8_valid_length(text, n_bytes), n_old = tokens->n_ids;
    if (n_valid < n_bytes)
        return error_set(err, ISOTILE_ERR_INVALID,
                         "the text is not valid UTF-8 (byte 0x%02x at offset %zu); "
                         "convert it to UTF-8",
                         (uint8_t)text[n_valid], n_valid);
    struct matcher *matcher = matcher_create();
    if (!matcher)
        return error_no_memory(err);

    bool parse_control = flags & ISOTILE_PARSE_SPECIAL;
    struct encoding encoding = {
        .tokenizer = tokenizer,
        .parse_control = parse_control,
        .tokens = tokens,
        .splitting = {&tokenizer->splitter, matcher, encode_word, &encoding, err},
        .bpe.avoid_control = !parse_control || is_data,
        .err = err};
    isotile_status status = encode_text(&encoding, (struct fragment){text, n_bytes, is_data, true},
                                        flags & ISOTILE_ADD_SPECIAL);
    if (status != ISOTILE_OK)
        tokens->n_ids = n_old;
    normalizer_scratch_free(&encoding.normalizer);
    splitting_free(&encoding.splitting);
    bpe_scratch_free(&encoding.bpe);
    matcher_destroy(matcher);
    return status;
}

void tokenizer_append_first(const struct tokenizer *tokenizer, int32_t id, struct buf *out) {
    enum first_token_rule rule = tokenizer->first_token_rule;
    size_t n_bytes;
    const char *bytes = tokenizer_bytes(tokenizer, id, &n_bytes);
    for (size_t i = 0; i < n_bytes; i++) {
        bool drops = rule == FIRST_DROPS_ALL_SPACES || (rule == FIRST_DROPS_LEADING_SPACE && !i);
        if (bytes[i] != ' ' || !drops)
            buf_putc(out, bytes[i]);
    }
}

isotile_status tokenizer_decode(const struct tokenizer *tokenizer, const int32_t *ids, size_t n_ids,
                                struct buf *text, isotile_error *err) {
    struct buf raw = {0};
    bool has_begun = false;
    for (size_t i = 0; i < n_ids; i++) {
        size_t n_bytes;
        const char *bytes = tokenizer_bytes(tokenizer, ids[i], &n_bytes);
        if (has_begun)
            buf_append(&raw, bytes, n_bytes);
        else
            tokenizer_append_first(tokenizer, ids[i], &raw);
        has_begun |= n_bytes > 0;
    }
    buf_puts(text, "");
    unicode_repair(raw.data, raw.size, true, text);
    bool failed = raw.failed || text->failed;
    buf_free(&raw);
    return failed ? error_no_memory(err) : ISOTILE_OK;
}

size_t tokenizer_size(const struct tokenizer *tokenizer) {
    return tokenizer->texts.n_ids;
}

const char *tokenizer_bytes(const struct tokenizer *tokenizer, int32_t id, size_t *n_bytes) {
    return vocab_text(&tokenizer->texts, id, n_bytes);
}

bool tokenizer_is_control(const struct tokenizer *tokenizer, int32_t id) {
    return vocab_kind(&tokenizer->texts, id) == TOKEN_CONTROL;
}

int32_t tokenizer_bos(const struct tokenizer *tokenizer) {
    return tokenizer->bos;
}

const int32_t *tokenizer_end_tokens(const struct tokenizer *tokenizer, size_t *n_tokens) {
    *n_tokens = tokenizer->end_tokens.n_ids;
    return tokenizer->end_tokens.ids;
}

static void hash_list(const struct token_list *list, struct hasher *hasher) {
    hasher_add_u64(hasher, list->n_ids);
    for (size_t i = 0; i < list->n_ids; i++)
        hasher_add_u64(hasher, (uint64_t)list->ids[i]);
}

void tokenizer_hash(const struct tokenizer *tokenizer, struct hasher *hasher) {
    added_hash(&tokenizer->raw_added, hasher);
    normalizer_hash(&tokenizer->normalizer, hasher);
    added_hash(&tokenizer->normalized_added, hasher);
    splitter_hash(&tokenizer->splitter, hasher);
    bpe_hash(&tokenizer->bpe, hasher);
    hash_list(&tokenizer->prefix, hasher);
    hash_list(&tokenizer->suffix, hasher);
    vocab_hash(&tokenizer->texts, hasher);
    hasher_add_u64(hasher, tokenizer->first_token_rule);
    hasher_add_u64(hasher, (uint64_t)tokenizer->bos);
    hash_list(&tokenizer->end_tokens, hasher);
}

void tokenizer_destroy(struct tokenizer *tokenizer) {
    if (!tokenizer)
        return;
    added_free(&tokenizer->raw_added);
    normalizer_free(&tokenizer->normalizer);
    added_free(&tokenizer->normalized_added);
    splitter_free(&tokenizer->splitter);
    bpe_free(&tokenizer->bpe);
    free(tokenizer->prefix.ids);
    free(tokenizer->suffix.ids);
    vocab_free(&tokenizer->texts);
    free(tokenizer->end_tokens.ids);
    free(tokenizer);
}
