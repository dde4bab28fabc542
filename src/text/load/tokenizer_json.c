/* The BPE model and the added tokens of tokenizer.json, and the two files that came before it.
 * A cursor reads the vocabulary and the merges. Jansson gets the rest, which is small. */
#include "base/json_cursor.h"
#include "text/load/json_fields.h"
#include "text/load/readers.h"

#include <string.h>

struct bulk {
    struct json_cursor cursor; /* zeroed if the member is absent */
    size_t n_items;
};

struct document {
    const struct buf *text;
    struct buf rest;    /* the text, with null in place of the two bulky members */
    const char *copied; /* how far `rest` has got */
    struct bulk vocab, merges;
    struct buf word; /* the string being read */
};

/* The cursor does not say what it met, but Jansson does, and with a line number. */
static isotile_status explain_syntax(const struct buf *text, isotile_error *err) {
    json_t *value;
    TRY(json_parse(text->data, text->size, "the file", &value, err));
    json_decref(value);
    return error_set(err, ISOTILE_ERR_FORMAT, "the file must hold a JSON object");
}

static bool take_key(struct json_cursor *cursor, struct buf *key) {
    buf_truncate(key, 0);
    return cursor_string(cursor, key) && cursor_take(cursor, ':');
}

static bool is_word(const struct buf *word, const char *text) {
    return word->size == strlen(text) && !memcmp(word->data, text, word->size);
}

/* Walks the top object or the "model" within it, and sets the bulky members aside. */
static bool outline(struct document *document, struct json_cursor *cursor, bool is_model) {
    if (!cursor_take(cursor, '{'))
        return false;
    if (cursor_take(cursor, '}'))
        return true;
    do {
        struct bulk member;
        if (!take_key(cursor, &document->word))
            return false;
        if (!is_model && is_word(&document->word, "model") && cursor_peek(cursor) == '{') {
            if (!outline(document, cursor, true))
                return false;
            continue;
        }
        if (!cursor_skip(cursor, &member.cursor, &member.n_items))
            return false;
        bool is_vocab = is_word(&document->word, "vocab");
        if (is_model && (is_vocab || is_word(&document->word, "merges"))) {
            *(is_vocab ? &document->vocab : &document->merges) = member;
            buf_append(&document->rest, document->copied,
                       (size_t)(member.cursor.at - document->copied));
            buf_puts(&document->rest, "null");
            document->copied = member.cursor.end;
        }
    } while (cursor_take(cursor, ','));
    return cursor_take(cursor, '}');
}

static isotile_status parse_rest(struct document *document, json_t **root, isotile_error *err) {
    const struct buf *text = document->text;
    struct json_cursor cursor = {text->data, text->data + text->size};
    document->copied = text->data;
    bool is_sound = outline(document, &cursor, false);
    buf_append(&document->rest, document->copied, (size_t)(cursor.end - document->copied));
    if (document->rest.failed || document->word.failed)
        return error_no_memory(err);
    isotile_status status =
        is_sound ? json_parse(document->rest.data, document->rest.size, "", root, err)
                 : ISOTILE_ERR_FORMAT;
    return status == ISOTILE_ERR_FORMAT ? explain_syntax(text, err) : status;
}

static isotile_status read_vocab(struct builder *builder, struct document *document) {
    struct vocab *pieces = &builder->tokenizer->bpe.pieces;
    struct json_cursor *cursor = &document->vocab.cursor;
    struct buf *token = &document->word;
    if (!cursor_take(cursor, '{'))
        return error_set(builder->err, ISOTILE_ERR_FORMAT,
                         "the vocabulary must be an object from tokens to ids");
    TRY(vocab_reserve(pieces, document->vocab.n_items, builder->err));
    for (size_t i = 0, id; i < document->vocab.n_items; i++) {
        if ((i && !cursor_take(cursor, ',')) || !take_key(cursor, token))
            return explain_syntax(document->text, builder->err);
        if (token->failed)
            return error_no_memory(builder->err);
        if (!cursor_index(cursor, &id) || id >= VOCAB_MAX_IDS)
            return error_set(builder->err, ISOTILE_ERR_FORMAT,
                             "the id of \"%.60s\" must be an integer from 0 to %d", token->data,
                             VOCAB_MAX_IDS - 1);
        TRY(vocab_add(pieces, id, token->data, token->size, TOKEN_NORMAL, builder->err));
    }
    if (!cursor_take(cursor, '}') || cursor_peek(cursor))
        return explain_syntax(document->text, builder->err);
    return ISOTILE_OK;
}

/* Reads "left right" or ["left", "right"]. */
static isotile_status read_merge(struct bpe *bpe, struct json_cursor *cursor, struct buf *joined,
                                 isotile_error *err) {
    buf_truncate(joined, 0);
    if (cursor_peek(cursor) == '"' && cursor_string(cursor, joined))
        return str_starts_with(joined->failed ? "" : joined->data, "#version")
                   ? ISOTILE_OK
                   : bpe_add_merge_line(bpe, joined, err);
    bool is_pair = cursor_take(cursor, '[') && cursor_string(cursor, joined);
    size_t n_left = joined->size;
    if (!is_pair || !cursor_take(cursor, ',') || !cursor_string(cursor, joined) ||
        !cursor_take(cursor, ']'))
        return error_set(err, ISOTILE_ERR_FORMAT, "merge %zu is not a pair of tokens",
                         bpe->n_merges + 1);
    return joined->failed ? error_no_memory(err)
                          : bpe_add_merge(bpe, joined->data, n_left, joined->size, err);
}

static isotile_status read_merges(struct builder *builder, struct document *document) {
    struct bpe *bpe = &builder->tokenizer->bpe;
    struct json_cursor *cursor = &document->merges.cursor;
    if (!cursor_take(cursor, '['))
        return error_set(builder->err, ISOTILE_ERR_FORMAT,
                         "the BPE model has no merges: \"merges\" must be an array");
    TRY(bpe_reserve_merges(bpe, document->merges.n_items, builder->err));
    for (size_t i = 0; i < document->merges.n_items; i++) {
        if (i && !cursor_take(cursor, ','))
            return explain_syntax(document->text, builder->err);
        TRY(read_merge(bpe, cursor, &document->word, builder->err));
    }
    if (!cursor_take(cursor, ']') || cursor_peek(cursor))
        return explain_syntax(document->text, builder->err);
    return ISOTILE_OK;
}

/* Old files do not give the model's type, which then shows in its members. */
static const char *implied_type(const json_t *model, struct document *document) {
    if (cursor_peek(&document->vocab.cursor) == '[')
        return "Unigram";
    return json_member(model, "max_input_chars_per_word") ? "WordPiece" : "BPE";
}

static isotile_status check_model(const json_t *model, struct document *document,
                                  isotile_error *err) {
    static const char *const affixes[] = {"continuing_subword_prefix", "end_of_word_suffix"};
    const json_t *member;
    TRY(field_optional(model, "type", JSON_STRING, &member, err));
    const char *type = member ? json_string_value(member) : implied_type(model, document);
    if (strcmp(type, "BPE") != 0)
        return error_set(err, ISOTILE_ERR_UNSUPPORTED,
                         "the tokenizer model \"%.60s\" is not supported; only BPE is", type);
    for (size_t i = 0; i < COUNT_OF(affixes); i++) {
        TRY(field_optional(model, affixes[i], JSON_STRING, &member, err));
        if (json_string_length(member))
            return error_set(err, ISOTILE_ERR_UNSUPPORTED, "BPE with \"%s\" is not supported",
                             affixes[i]);
    }
    if (json_number_value(json_member(model, "dropout")) != 0)
        return error_set(err, ISOTILE_ERR_UNSUPPORTED,
                         "BPE with \"dropout\" is random and not supported; set it to null");
    return ISOTILE_OK;
}

static isotile_status read_options(struct builder *builder, const json_t *model) {
    struct bpe *bpe = &builder->tokenizer->bpe;
    const json_t *unknown;
    TRY(field_bool(model, "fuse_unk", &bpe->fuse_unknown, builder->err));
    TRY(field_bool(model, "byte_fallback", &bpe->byte_fallback, builder->err));
    TRY(field_bool(model, "ignore_merges", &bpe->ignore_merges, builder->err));
    TRY(field_optional(model, "unk_token", JSON_STRING, &unknown, builder->err));
    if (!unknown)
        return ISOTILE_OK;
    const char *text = json_string_value(unknown);
    bpe->unknown = vocab_find(&bpe->pieces, text, json_string_length(unknown));
    /* A model that can spell any byte never needs the token, and some name one that they lack. */
    if (bpe->unknown == NO_TOKEN && !bpe->byte_fallback && !builder->decoding.byte_level)
        return error_set(builder->err, ISOTILE_ERR_FORMAT,
                         "the unk_token \"%.60s\" is not in the vocabulary", text);
    return ISOTILE_OK;
}

/* Like the `tokenizers` library, this numbers the tokens itself, whatever ids the file states. */
static isotile_status read_added_tokens(struct builder *builder, const json_t *root) {
    const json_t *tokens, *content;
    TRY(field_optional(root, "added_tokens", JSON_ARRAY, &tokens, builder->err));
    for (size_t i = 0; i < json_array_size(tokens); i++) {
        const json_t *object = json_array_get(tokens, i);
        struct added_token token;
        int32_t stated_id;
        TRY(field_added_token(object, &content, &token, builder->err));
        const char *text = json_string_value(content);
        TRY(field_token_id(json_member(object, "id"), text, &stated_id, builder->err));
        TRY(builder_add_token(builder, text, json_string_length(content), token));
    }
    return ISOTILE_OK;
}

static isotile_status read_document(struct builder *builder, struct document *document,
                                    const json_t *root) {
    const json_t *model;
    TRY(field_required(root, "model", JSON_OBJECT, &model, builder->err));
    TRY(check_model(model, document, builder->err));
    TRY(read_pipeline(builder, root));
    TRY(read_vocab(builder, document));
    TRY(read_merges(builder, document));
    TRY(read_options(builder, model));
    return read_added_tokens(builder, root);
}

isotile_status read_tokenizer_json(struct builder *builder, const struct buf *text) {
    struct document document = {.text = text};
    json_t *root = NULL;
    isotile_status status = parse_rest(&document, &root, builder->err);
    if (status == ISOTILE_OK)
        status = read_document(builder, &document, root);
    json_decref(root);
    buf_free(&document.rest);
    buf_free(&document.word);
    return status;
}

isotile_status read_vocab_json(struct builder *builder, const struct buf *text) {
    struct document document = {.text = text};
    struct json_cursor cursor = {text->data, text->data + text->size};
    if (!cursor_skip(&cursor, &document.vocab.cursor, &document.vocab.n_items) ||
        cursor.at < cursor.end)
        return explain_syntax(text, builder->err);
    isotile_status status = read_vocab(builder, &document);
    buf_free(&document.word);
    return status;
}

isotile_status read_merges_txt(struct builder *builder, const struct buf *text) {
    struct bpe *bpe = &builder->tokenizer->bpe;
    size_t n_lines = 1;
    for (size_t i = 0; i < text->size; i++)
        n_lines += text->data[i] == '\n';
    isotile_status status = bpe_reserve_merges(bpe, n_lines, builder->err);
    struct buf line = {0};
    for (size_t at = 0, length; at < text->size && status == ISOTILE_OK; at += length + 1) {
        const char *start = text->data + at, *newline = memchr(start, '\n', text->size - at);
        length = newline ? (size_t)(newline - start) : text->size - at;
        buf_truncate(&line, 0);
        buf_append(&line, start, length);
        if (line.failed ||
            (strspn(line.data, " \t") < line.size && !str_starts_with(line.data, "#version")))
            status = bpe_add_merge_line(bpe, &line, builder->err);
    }
    buf_free(&line);
    return status;
}
