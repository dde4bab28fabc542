#include "text/load/builder.h"

#include "base/ascii.h"
#include "base/system.h"
#include "base/utf8.h"
#include "text/byte_level.h"

#include <stdlib.h>
#include <string.h>

isotile_status builder_begin(struct builder *builder, isotile_error *err) {
    *builder = (struct builder){.tokenizer = calloc(1, sizeof *builder->tokenizer), .err = err};
    if (!builder->tokenizer)
        return error_no_memory(err);
    builder->tokenizer->bos = builder->tokenizer->bpe.unknown = NO_TOKEN;
    return ISOTILE_OK;
}

struct added_token *builder_find_added(const struct builder *builder, const char *text,
                                       size_t n_bytes) {
    int32_t index = vocab_find(&builder->added_spellings, text, n_bytes);
    return index == NO_TOKEN ? NULL : &builder->added[index];
}

int32_t builder_find(const struct builder *builder, const char *text, size_t n_bytes) {
    const struct added_token *added = builder_find_added(builder, text, n_bytes);
    return added ? added->id : vocab_find(&builder->tokenizer->bpe.pieces, text, n_bytes);
}

isotile_status builder_add_token(struct builder *builder, const char *text, size_t n_bytes,
                                 struct added_token token) {
    if (!n_bytes)
        return ISOTILE_OK;
    if (token.id == NO_TOKEN)
        token.id = builder_find(builder, text, n_bytes);
    if (token.id == NO_TOKEN)
        token.id = (int32_t)max_size(builder->added_end, builder->tokenizer->bpe.pieces.n_indexed);
    builder->added_end = max_size(builder->added_end, (size_t)token.id + 1);

    struct added_token *earlier = builder_find_added(builder, text, n_bytes);
    if (earlier) {
        token.is_control |= earlier->is_control;
        *earlier = token;
        return ISOTILE_OK;
    }
    size_t index = builder->added_spellings.n_ids;
    if (!ARRAY_RESERVE(builder->added, builder->added_capacity, index + 1))
        return error_no_memory(builder->err);
    builder->added[index] = token;
    return vocab_add(&builder->added_spellings, index, text, n_bytes, TOKEN_ADDED, builder->err);
}

isotile_status builder_add_piece(struct builder *builder, const char *text, size_t n_bytes,
                                 int64_t type, struct added_token how) {
    static const enum token_kind kinds[] = {[0] = TOKEN_NORMAL, /* what GGUF calls undefined */
                                            [PIECE_NORMAL] = TOKEN_NORMAL,
                                            [PIECE_UNKNOWN] = TOKEN_CONTROL,
                                            [PIECE_CONTROL] = TOKEN_CONTROL,
                                            [PIECE_USER_DEFINED] = TOKEN_ADDED,
                                            [PIECE_UNUSED] = TOKEN_ABSENT,
                                            [PIECE_BYTE] = TOKEN_BYTE};
    struct vocab *pieces = &builder->tokenizer->bpe.pieces;
    size_t id = pieces->n_ids;
    if (type < 0 || type >= (int64_t)COUNT_OF(kinds))
        return error_set(builder->err, ISOTILE_ERR_FORMAT, "token %zu has the unknown type %lld",
                         id, (long long)type);
    enum token_kind kind = kinds[type];
    if (kind == TOKEN_ABSENT)
        return vocab_set(pieces, id, "", 0, kind, builder->err);
    if (kind == TOKEN_NORMAL || kind == TOKEN_BYTE)
        return vocab_add(pieces, id, text, n_bytes, kind, builder->err);

    if (utf8_valid_length(text, n_bytes) < n_bytes)
        return error_set(builder->err, ISOTILE_ERR_FORMAT, "token %zu is not valid UTF-8", id);
    /* An added "é" must not displace the piece that spells the byte 0xe9. */
    bool is_taken = vocab_find(pieces, text, n_bytes) != NO_TOKEN;
    TRY((is_taken ? vocab_set : vocab_add)(pieces, id, text, n_bytes, kind, builder->err));
    how.id = (int32_t)id;
    how.is_control = kind == TOKEN_CONTROL;
    return builder_add_token(builder, text, n_bytes, how);
}

isotile_status builder_push(const struct builder *builder, struct token_list *list, int32_t id) {
    return id == NO_TOKEN || token_list_push(list, id) ? ISOTILE_OK : error_no_memory(builder->err);
}

isotile_status builder_add_end_token(const struct builder *builder, int32_t id) {
    struct token_list *list = &builder->tokenizer->end_tokens;
    return token_list_has(list, id) ? ISOTILE_OK : builder_push(builder, list, id);
}

isotile_status builder_add_replacement(const struct builder *builder, const char *expression,
                                       const char *replacement) {
    struct normalizer_step step = {.kind = NORMALIZE_REPLACE};
    TRY(pattern_compile(expression, strlen(expression), false, &step.pattern, builder->err));
    buf_puts(&step.text, replacement);
    return normalizer_add(&builder->tokenizer->normalizer, step, builder->err);
}

isotile_status builder_mark_spaces(struct builder *builder, enum split_prefix prefix) {
    builder->decoding = (struct decoding){.byte_fallback = true, .space_mark = SPACE_MARK};
    if (prefix != PREFIX_NEVER) {
        struct normalizer_step step = {.kind = NORMALIZE_PREPEND,
                                       .only_at_start = prefix == PREFIX_FIRST};
        buf_puts(&step.text, SPACE_MARK);
        TRY(normalizer_add(&builder->tokenizer->normalizer, step, builder->err));
        builder->tokenizer->first_token_rule = FIRST_DROPS_LEADING_SPACE;
    }
    return builder_add_replacement(builder, " ", SPACE_MARK);
}

/* ---- Completion ---- */

/* What completing a tokenizer works with. */
struct workspace {
    struct buf text;
    struct normalizer_scratch normalizer;
    struct matcher *matcher;
};

static bool decode_byte_piece(const char *text, size_t n_bytes, struct buf *out) {
    if (n_bytes != 6 || memcmp(text, "<0x", 3) != 0 || text[5] != '>')
        return false;
    int byte = ascii_hex_byte(text + 3);
    if (byte >= 0)
        buf_putc(out, (char)byte);
    return byte >= 0;
}

static void decode_spelling(const struct decoding *decoding, bool is_literal, const char *text,
                            size_t n_bytes, struct buf *out) {
    if (decoding->space_between)
        buf_putc(out, ' ');
    if (decoding->byte_level && !is_literal && byte_level_decode(text, n_bytes, out))
        return;
    if (decoding->byte_fallback && decode_byte_piece(text, n_bytes, out))
        return;
    const char *end = text + n_bytes, *mark;
    size_t n_mark = strlen(decoding->space_mark);
    while (n_mark && (mark = memmem(text, (size_t)(end - text), decoding->space_mark, n_mark))) {
        buf_append(out, text, (size_t)(mark - text));
        buf_putc(out, ' ');
        text = mark + n_mark;
    }
    buf_append(out, text, (size_t)(end - text));
}

static isotile_status set_text(struct builder *builder, struct workspace *work, int32_t id,
                               struct fragment spelling, bool is_literal, enum token_kind kind) {
    buf_truncate(&work->text, 0);
    decode_spelling(&builder->decoding, is_literal, spelling.text, spelling.n_bytes, &work->text);
    if (work->text.failed)
        return error_no_memory(builder->err);
    return vocab_set(&builder->tokenizer->texts, (size_t)id, work->text.data, work->text.size, kind,
                     builder->err);
}

static isotile_status complete_added(struct builder *builder, struct workspace *work,
                                     int32_t index) {
    struct tokenizer *tokenizer = builder->tokenizer;
    struct vocab *pieces = &tokenizer->bpe.pieces;
    struct added_token token = builder->added[index];
    struct fragment own = {0};
    own.text = vocab_text(&builder->added_spellings, index, &own.n_bytes);

    struct fragment sought = own;
    if (token.normalized && !token.keep_spelling)
        TRY(normalizer_apply(&tokenizer->normalizer, &sought, &work->normalizer, work->matcher,
                             builder->err));
    size_t n_lead = sought.n_bytes - min_size(own.n_bytes, sought.n_bytes);
    if (n_lead && memcmp(sought.text + n_lead, own.text, own.n_bytes) != 0)
        n_lead = 0;
    if (sought.n_bytes)
        TRY(added_insert(token.normalized ? &tokenizer->normalized_added : &tokenizer->raw_added,
                         token, sought.text, sought.n_bytes, n_lead, builder->err));

    /* Only a token that BPE can make as well is spelled in the byte-level alphabet. */
    enum token_kind kind = token.is_control ? TOKEN_CONTROL : TOKEN_ADDED;
    bool is_piece = vocab_find(pieces, own.text, own.n_bytes) == token.id;
    bool is_literal = !is_piece || vocab_kind(pieces, token.id) != TOKEN_NORMAL;
    if (is_piece)
        pieces->entries[token.id].kind = (uint8_t)kind;
    return set_text(builder, work, token.id, sought, is_literal, kind);
}

static isotile_status check_ids(const struct builder *builder, const struct token_list *list) {
    for (size_t i = 0; i < list->n_ids; i++)
        if ((size_t)list->ids[i] >= builder->tokenizer->texts.n_ids)
            return error_set(builder->err, ISOTILE_ERR_FORMAT,
                             "the special token id %d is out of range: there are %zu tokens",
                             list->ids[i], builder->tokenizer->texts.n_ids);
    return ISOTILE_OK;
}

static isotile_status complete(struct builder *builder, struct workspace *work) {
    struct tokenizer *tokenizer = builder->tokenizer;
    const struct vocab *pieces = &tokenizer->bpe.pieces;
    if (!work->matcher)
        return error_no_memory(builder->err);
    for (int32_t id = 0; (size_t)id < pieces->n_ids; id++) {
        struct fragment spelling = {0};
        spelling.text = vocab_text(pieces, id, &spelling.n_bytes);
        TRY(set_text(builder, work, id, spelling, false, vocab_kind(pieces, id)));
    }
    for (int32_t i = 0; (size_t)i < builder->added_spellings.n_ids; i++)
        TRY(complete_added(builder, work, i));
    added_finish(&tokenizer->raw_added);
    added_finish(&tokenizer->normalized_added);
    TRY(bpe_finish(&tokenizer->bpe, builder->err));
    TRY(check_ids(builder, &tokenizer->prefix));
    return check_ids(builder, &tokenizer->suffix);
}

isotile_status builder_end(struct builder *builder, isotile_status status, const char *path,
                           struct tokenizer **tokenizer) {
    if (status == ISOTILE_OK) {
        struct workspace work = {.matcher = matcher_create()};
        status = complete(builder, &work);
        if (status != ISOTILE_OK)
            error_prefix(builder->err, "%s", path);
        buf_free(&work.text);
        normalizer_scratch_free(&work.normalizer);
        matcher_destroy(work.matcher);
    }
    if (status != ISOTILE_OK)
        tokenizer_destroy(builder->tokenizer);
    *tokenizer = status == ISOTILE_OK ? builder->tokenizer : NULL;
    free(builder->added);
    vocab_free(&builder->added_spellings);
    /* Parsed JSON and outgrown tables leave holes in the heap, which glibc would keep resident. */
    system_trim_heap();
    return status;
}
