/* tokenizer.model: SentencePiece's ModelProto, in the wire format of Protocol Buffers. */
#include "text/load/readers.h"

#include <string.h>

/* Field numbers, by message. */
enum {
    MODEL_PIECE = 1,
    MODEL_TRAINER = 2,
    MODEL_NORMALIZER = 3,
    PIECE_TEXT = 1,
    PIECE_SCORE = 2,
    PIECE_TYPE = 3,
    TRAINER_MODEL_TYPE = 3,
    TRAINER_SPACE_AS_SUFFIX = 24,
    TRAINER_BYTE_FALLBACK = 35,
    TRAINER_BOS_ID = 41,
    TRAINER_EOS_ID = 42,
    NORMALIZER_NAME = 1,
    NORMALIZER_CHARACTER_MAP = 2,
    NORMALIZER_DUMMY_PREFIX = 3,
    NORMALIZER_REMOVE_EXTRA_SPACES = 4,
    NORMALIZER_ESCAPE_SPACES = 5
};

enum {
    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_BYTES = 2,
    WIRE_FIXED32 = 5
};

enum {
    TYPE_UNIGRAM = 1,
    TYPE_BPE = 2
};

struct message {
    const char *at, *end;
};

struct field {
    uint64_t number;
    uint64_t value;       /* of a varint, or the bits of a fixed32 */
    struct message bytes; /* empty unless the field has a length */
};

static size_t message_size(struct message message) {
    return (size_t)(message.end - message.at);
}

static bool read_varint(struct message *message, uint64_t *value) {
    *value = 0;
    for (unsigned shift = 0; shift < 64 && message->at < message->end; shift += 7) {
        uint8_t byte = (uint8_t)*message->at++;
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

/* Returns false, and stays where it is, at the end or at a broken field. */
static bool next_field(struct message *message, struct field *field) {
    struct message rest = *message;
    uint64_t key, n_bytes = 0;
    if (!read_varint(&rest, &key))
        return false;
    *field = (struct field){.number = key >> 3, .bytes = {rest.at, rest.at}};
    switch (key & 7) {
    case WIRE_VARINT:
        if (!read_varint(&rest, &field->value))
            return false;
        break;
    case WIRE_BYTES:
        if (!read_varint(&rest, &n_bytes) || n_bytes > message_size(rest))
            return false;
        field->bytes = (struct message){rest.at, rest.at + n_bytes};
        break;
    case WIRE_FIXED32:
    case WIRE_FIXED64:
        n_bytes = (key & 7) == WIRE_FIXED32 ? 4 : 8;
        if (n_bytes > message_size(rest))
            return false;
        for (size_t i = 0; i < n_bytes; i++)
            field->value |= (uint64_t)(uint8_t)rest.at[i] << 8 * i;
        break;
    default:
        return false;
    }
    message->at = rest.at + n_bytes;
    return true;
}

static bool is_well_formed(struct message message) {
    for (struct field field; message.at < message.end;)
        if (!next_field(&message, &field))
            return false;
    return true;
}

/* The last field with this number, or else an empty one with the value `fallback`. */
static struct field get_field(struct message message, uint64_t number, uint64_t fallback) {
    struct field found = {.value = fallback, .bytes = {message.at, message.at}};
    for (struct field field; next_field(&message, &field);)
        if (field.number == number)
            found = field;
    return found;
}

static isotile_status check_settings(struct message trainer, struct message normalizer,
                                     isotile_error *err) {
    uint64_t type = get_field(trainer, TRAINER_MODEL_TYPE, TYPE_UNIGRAM).value;
    if (type != TYPE_BPE)
        return error_set(err, ISOTILE_ERR_UNSUPPORTED,
                         "a SentencePiece %s model is not supported; only BPE is",
                         type == TYPE_UNIGRAM ? "Unigram" : "word or character");
    struct message name = get_field(normalizer, NORMALIZER_NAME, 0).bytes;
    if (message_size(get_field(normalizer, NORMALIZER_CHARACTER_MAP, 0).bytes))
        return error_set(err, ISOTILE_ERR_UNSUPPORTED,
                         "the precompiled normalization \"%.*s\" is not supported",
                         (int)min_size(message_size(name), 60), name.at);
    if (get_field(trainer, TRAINER_SPACE_AS_SUFFIX, false).value)
        return error_set(err, ISOTILE_ERR_UNSUPPORTED,
                         "treat_whitespace_as_suffix is not supported");
    if (!get_field(normalizer, NORMALIZER_ESCAPE_SPACES, true).value)
        return error_set(err, ISOTILE_ERR_UNSUPPORTED, "escape_whitespaces=false is not supported");
    return ISOTILE_OK;
}

static isotile_status add_pieces(struct builder *builder, struct message model) {
    struct bpe *bpe = &builder->tokenizer->bpe;
    for (struct field field; next_field(&model, &field);) {
        if (field.number != MODEL_PIECE)
            continue;
        if (!is_well_formed(field.bytes))
            return error_set(builder->err, ISOTILE_ERR_FORMAT, "piece %zu is damaged",
                             bpe->pieces.n_ids);
        struct message text = get_field(field.bytes, PIECE_TEXT, 0).bytes;
        int64_t type = (int64_t)get_field(field.bytes, PIECE_TYPE, PIECE_NORMAL).value;
        if (type == PIECE_UNKNOWN)
            bpe->unknown = (int32_t)bpe->pieces.n_ids;
        /* SentencePiece seeks user-defined pieces after it has marked the spaces. */
        struct added_token how = {.normalized = type == PIECE_USER_DEFINED, .keep_spelling = true};
        TRY(builder_add_piece(builder, text.at, message_size(text), type, how));
    }
    return ISOTILE_OK;
}

static isotile_status add_scores(struct bpe *bpe, struct message model, isotile_error *err) {
    int32_t id = 0;
    for (struct field field; next_field(&model, &field); id += field.number == MODEL_PIECE) {
        if (field.number != MODEL_PIECE || vocab_kind(&bpe->pieces, id) != TOKEN_NORMAL)
            continue;
        uint32_t bits = (uint32_t)get_field(field.bytes, PIECE_SCORE, 0).value;
        float score;
        memcpy(&score, &bits, sizeof score);
        TRY(bpe_set_score(bpe, id, score, err));
    }
    return ISOTILE_OK;
}

static isotile_status set_up_spaces(struct builder *builder, struct message normalizer,
                                    enum split_prefix prefix) {
    bool removes_extra = get_field(normalizer, NORMALIZER_REMOVE_EXTRA_SPACES, true).value;
    bool adds_prefix = get_field(normalizer, NORMALIZER_DUMMY_PREFIX, true).value;
    if (removes_extra)
        TRY(builder_add_replacement(builder, "\\A +|(?<= ) +", ""));
    TRY(builder_mark_spaces(builder, adds_prefix ? prefix : PREFIX_NEVER));
    if (removes_extra)
        TRY(builder_add_replacement(builder, "(?<!\\u2581)\\u2581++\\z", ""));
    return ISOTILE_OK;
}

static int32_t control_id(const struct bpe *bpe, struct field field) {
    bool is_control = field.value < bpe->pieces.n_ids &&
                      vocab_kind(&bpe->pieces, (int32_t)field.value) == TOKEN_CONTROL;
    return is_control ? (int32_t)field.value : NO_TOKEN;
}

isotile_status read_sentencepiece(struct builder *builder, const struct buf *bytes,
                                  enum split_prefix prefix, int32_t *eos) {
    struct bpe *bpe = &builder->tokenizer->bpe;
    struct message model = {bytes->data, bytes->data + bytes->size};
    struct message trainer = get_field(model, MODEL_TRAINER, 0).bytes;
    struct message normalizer = get_field(model, MODEL_NORMALIZER, 0).bytes;
    if (!is_well_formed(model) || !message_size(trainer) || !is_well_formed(trainer) ||
        !is_well_formed(normalizer))
        return error_set(
            builder->err, ISOTILE_ERR_FORMAT,
            "the file is cut short or is no SentencePiece model (a tiktoken file needs "
            "the model's tokenizer.json beside it)");
    TRY(check_settings(trainer, normalizer, builder->err));
    TRY(add_pieces(builder, model));
    TRY(add_scores(bpe, model, builder->err));
    bpe->fuse_unknown = true;
    bpe->byte_fallback = get_field(trainer, TRAINER_BYTE_FALLBACK, false).value;
    builder->tokenizer->bos = control_id(bpe, get_field(trainer, TRAINER_BOS_ID, 1));
    *eos = control_id(bpe, get_field(trainer, TRAINER_EOS_ID, 2));
    return set_up_spaces(builder, normalizer, prefix);
}
