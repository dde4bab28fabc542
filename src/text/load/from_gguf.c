/* The tokenizer in a GGUF file's metadata. */
#include "text/load/builder.h"
#include "text/load/family.h"

#include <string.h>

#define KEY(name) "tokenizer.ggml." name

/* Control tokens that end a text or a turn. Many files name only one of those that they have. */
static const char *const end_spellings[] = {
    "<|endoftext|>",
    "<|end_of_text|>",
    "<|im_end|>",
    "<|eot_id|>",
    "<|eom_id|>",
    "<|eot|>",
    "<|eom|>",
    "<|end|>",
    "<|return|>",
    "<|call|>",
    "<end_of_turn>",
    "<turn|>",
    "<|tool_response>",
    "<end_of_utterance>",
    "<eos>",
    "</s>",
    "<|END_OF_TURN_TOKEN|>",
    "<｜end▁of▁sentence｜>",
};

/* The families of the files that are older than tokenizer.ggml.pre. */
static const struct {
    const char *architecture, *family;
} implied_families[] = {
    {"gpt2", "gpt-2"}, {"gptneox", "olmo"}, {"qwen2", "qwen2"}, {"qwen3", "qwen2"}};

struct reader {
    const struct gguf *gguf;
    const char *path;
    const char *architecture;
    const struct gguf_value *tokens, *types, *scores, *merges;
    const struct family *family; /* NULL unless it is byte-level */
    bool is_gemma4;              /* SentencePiece's pieces, with a list of merges */
    int32_t bos, eos, eot, eom, unknown;
    bool add_bos, add_eos, add_space_prefix;
    isotile_error *err;
};

static isotile_status find_family(struct reader *reader) {
    const char *model = NULL, *name = "";
    TRY(gguf_get_string(reader->gguf, KEY("model"), &model, reader->err));
    TRY(gguf_get_string(reader->gguf, KEY("pre"), &name, reader->err));
    if (!model)
        return error_set(reader->err, ISOTILE_ERR_FORMAT,
                         "%s has no tokenizer (" KEY("model") " is missing)", reader->path);
    reader->is_gemma4 = !strcmp(model, "gemma4");
    if (reader->is_gemma4 || !strcmp(model, "llama"))
        return ISOTILE_OK;
    if (strcmp(model, "gpt2") != 0)
        return error_set(reader->err, ISOTILE_ERR_UNSUPPORTED,
                         "%s: the tokenizer model \"%.60s\" is not supported; only \"gpt2\" "
                         "(byte-level BPE), \"llama\" (SentencePiece BPE) and \"gemma4\" are",
                         reader->path, model);
    for (size_t i = 0; i < COUNT_OF(implied_families) && !name[0]; i++)
        if (!strcmp(reader->architecture, implied_families[i].architecture))
            name = implied_families[i].family;
    reader->family = family_find(name[0] ? name : "default");
    if (!reader->family)
        return error_set(reader->err, ISOTILE_ERR_UNSUPPORTED,
                         "%s: the pre-tokenizer \"%.60s\" is not supported; use the model's "
                         "Hugging Face folder, whose tokenizer.json describes it",
                         reader->path, name);
    return ISOTILE_OK;
}

static isotile_status get_per_token(const struct reader *reader, const char *key,
                                    enum gguf_kind kind, const struct gguf_value **array) {
    TRY(gguf_get_array(reader->gguf, key, kind, array, reader->err));
    if (*array && (*array)->n_items != reader->tokens->n_items)
        return error_set(reader->err, ISOTILE_ERR_FORMAT, "%s: %s has %zu entries for %zu tokens",
                         reader->path, key, (*array)->n_items, reader->tokens->n_items);
    return ISOTILE_OK;
}

static isotile_status get_id(const struct reader *reader, const char *key, int32_t *id) {
    int64_t value = *id;
    TRY(gguf_get_integer(reader->gguf, key, &value, reader->err));
    if (value == UINT32_MAX) /* -1, as some writers store it */
        value = NO_TOKEN;
    if (value < NO_TOKEN || value >= (int64_t)reader->tokens->n_items)
        return error_set(reader->err, ISOTILE_ERR_FORMAT,
                         "%s: %s is %lld, which is out of range: there are %zu tokens",
                         reader->path, key, (long long)value, reader->tokens->n_items);
    *id = (int32_t)value;
    return ISOTILE_OK;
}

static isotile_status read_metadata(struct reader *reader) {
    const struct gguf *gguf = reader->gguf;
    isotile_error *err = reader->err;
    TRY(gguf_get_string(gguf, "general.architecture", &reader->architecture, err));
    TRY(find_family(reader));
    TRY(gguf_get_array(gguf, KEY("tokens"), GGUF_STRING, &reader->tokens, err));
    if (!reader->tokens)
        return error_set(err, ISOTILE_ERR_FORMAT,
                         "%s has no vocabulary (" KEY("tokens") " is missing)", reader->path);
    TRY(get_per_token(reader, KEY("token_type"), GGUF_INTEGER, &reader->types));

    reader->unknown = reader->bos = reader->eos = reader->eot = reader->eom = NO_TOKEN;
    if (reader->family || reader->is_gemma4) {
        TRY(gguf_get_array(gguf, KEY("merges"), GGUF_STRING, &reader->merges, err));
        if (!reader->merges)
            return error_set(err, ISOTILE_ERR_FORMAT,
                             "%s: the BPE model has no merges (" KEY("merges") " is missing)",
                             reader->path);
        reader->add_bos = reader->family && family_adds_bos(reader->family);
    } else {
        TRY(get_per_token(reader, KEY("scores"), GGUF_FLOAT, &reader->scores));
        reader->unknown = 0;
        reader->bos = 1;
        reader->eos = 2;
        reader->add_bos = reader->add_space_prefix = true;
    }
    if (!reader->family)
        TRY(get_id(reader, KEY("unknown_token_id"), &reader->unknown));
    TRY(get_id(reader, KEY("bos_token_id"), &reader->bos));
    TRY(get_id(reader, KEY("eos_token_id"), &reader->eos));
    TRY(get_id(reader, KEY("eot_token_id"), &reader->eot));
    TRY(get_id(reader, KEY("eom_token_id"), &reader->eom));
    TRY(gguf_get_bool(gguf, KEY("add_bos_token"), &reader->add_bos, err));
    reader->add_bos |= reader->is_gemma4; /* its models need it, whatever early files say */
    TRY(gguf_get_bool(gguf, KEY("add_eos_token"), &reader->add_eos, err));
    return gguf_get_bool(gguf, KEY("add_space_prefix"), &reader->add_space_prefix, err);
}

static bool is_end_spelling(const char *text) {
    for (size_t i = 0; i < COUNT_OF(end_spellings); i++)
        if (!strcmp(text, end_spellings[i]))
            return true;
    return false;
}

/* Gemma 4's files have these as plain pieces, for the sake of llama.cpp's parser. */
static bool is_markup(const char *text) {
    static const char *const markers[] = {"<|channel>",   "<channel|>",       "<|tool_call>",
                                          "<tool_call|>", "<tool_response|>", "<|\"|>"};
    for (size_t i = 0; i < COUNT_OF(markers); i++)
        if (strcmp(text, markers[i]) == 0)
            return true;
    return false;
}

/* Converters often leave a control token as another type, which would let a message forge it. */
static int64_t type_of(const struct reader *reader, int32_t id, const char *text) {
    int64_t type = reader->types ? gguf_item_integer(reader->types, (size_t)id) : PIECE_NORMAL;
    bool is_named =
        id == reader->bos || id == reader->eos || id == reader->eot || id == reader->eom;
    if (is_named && (type == PIECE_USER_DEFINED || !reader->types))
        return PIECE_CONTROL;
    if (type == PIECE_USER_DEFINED && is_markup(text))
        return PIECE_CONTROL;
    /* In some vocabularies, </s> is only the HTML tag. */
    if ((type == PIECE_NORMAL || type == PIECE_USER_DEFINED) && text[0] == '<' &&
        is_end_spelling(text) && strcmp(text, "</s>") != 0)
        return PIECE_CONTROL;
    return type;
}

/* GGUF cannot say that a token swallows the space after it, as most of Phi-3's do. */
static bool swallows_space(const struct reader *reader, const char *text) {
    return !reader->family && !strcmp(reader->architecture, "phi3") && strcmp(text, "<unk>") != 0 &&
           strcmp(text, "<s>") != 0 && strcmp(text, "<|endoftext|>") != 0;
}

static isotile_status add_pieces(const struct reader *reader, struct builder *builder) {
    TRY(vocab_reserve(&builder->tokenizer->bpe.pieces, reader->tokens->n_items, reader->err));
    for (int32_t id = 0; (size_t)id < reader->tokens->n_items; id++) {
        struct gguf_string token = gguf_item_string(reader->tokens, (size_t)id);
        int64_t type = type_of(reader, id, token.text);
        struct added_token how = {.rstrip =
                                      type != PIECE_NORMAL && swallows_space(reader, token.text)};
        TRY(builder_add_piece(builder, token.text, token.n_bytes, type, how));
    }
    return ISOTILE_OK;
}

static isotile_status add_merges(const struct reader *reader, struct builder *builder) {
    struct bpe *bpe = &builder->tokenizer->bpe;
    isotile_status status = bpe_reserve_merges(bpe, reader->merges->n_items, reader->err);
    struct buf line = {0};
    for (size_t i = 0; i < reader->merges->n_items && status == ISOTILE_OK; i++) {
        struct gguf_string merge = gguf_item_string(reader->merges, i);
        buf_truncate(&line, 0);
        buf_append(&line, merge.text, merge.n_bytes);
        status = bpe_add_merge_line(bpe, &line, reader->err);
    }
    buf_free(&line);
    return status;
}

static isotile_status set_up_sentencepiece(const struct reader *reader, struct builder *builder) {
    struct bpe *bpe = &builder->tokenizer->bpe;
    bpe->unknown = reader->unknown;
    bpe->byte_fallback = bpe->fuse_unknown = true;
    for (int32_t id = 0; !reader->merges && (size_t)id < bpe->pieces.n_ids; id++) {
        float score = reader->scores ? (float)gguf_item_float(reader->scores, (size_t)id) : 0;
        if (vocab_kind(&bpe->pieces, id) == TOKEN_NORMAL)
            TRY(bpe_set_score(bpe, id, score, reader->err));
    }
    return builder_mark_spaces(builder, reader->add_space_prefix ? PREFIX_ALWAYS : PREFIX_NEVER);
}

static int32_t find_control(const struct builder *builder, const char *text) {
    const struct added_token *token = builder_find_added(builder, text, strlen(text));
    return token && token->is_control ? token->id : NO_TOKEN;
}

static isotile_status add_end_tokens(const struct reader *reader, struct builder *builder) {
    TRY(builder_add_end_token(builder, reader->eos));
    TRY(builder_add_end_token(builder, reader->eot));
    TRY(builder_add_end_token(builder, reader->eom));
    /* In gpt-oss's format, <|end|> closes one message among the several of a turn. */
    bool has_channels = find_control(builder, "<|channel|>") != NO_TOKEN ||
                        find_control(builder, "<|return|>") != NO_TOKEN ||
                        find_control(builder, "<|flush|>") != NO_TOKEN;
    for (size_t i = 0; i < COUNT_OF(end_spellings); i++)
        if (!has_channels || strcmp(end_spellings[i], "<|end|>") != 0)
            TRY(builder_add_end_token(builder, find_control(builder, end_spellings[i])));
    return ISOTILE_OK;
}

static isotile_status build(const struct reader *reader, struct builder *builder) {
    struct tokenizer *tokenizer = builder->tokenizer;
    TRY(add_pieces(reader, builder));
    TRY(reader->family ? family_apply(reader->family, reader->add_space_prefix, builder)
                       : set_up_sentencepiece(reader, builder));
    if (reader->merges)
        TRY(add_merges(reader, builder));
    tokenizer->bos = reader->bos;
    TRY(builder_push(builder, &tokenizer->prefix, reader->add_bos ? reader->bos : NO_TOKEN));
    TRY(builder_push(builder, &tokenizer->suffix, reader->add_eos ? reader->eos : NO_TOKEN));
    return add_end_tokens(reader, builder);
}

isotile_status tokenizer_from_gguf(const struct gguf *gguf, struct tokenizer **tokenizer,
                                   isotile_error *err) {
    *tokenizer = NULL;
    struct reader reader = {
        .gguf = gguf, .path = gguf_file(gguf)->path, .architecture = "", .err = err};
    struct builder builder;
    TRY(read_metadata(&reader));
    TRY(builder_begin(&builder, err));
    isotile_status status = build(&reader, &builder);
    if (status != ISOTILE_OK)
        error_prefix(err, "%s", reader.path);
    return builder_end(&builder, status, reader.path, tokenizer);
}
