/* The tokenizer of a Hugging Face folder: its main file, then the settings beside it. */
#include "base/file.h"
#include "text/load/family.h"
#include "text/load/json_fields.h"
#include "text/load/readers.h"

#include <stdlib.h>
#include <string.h>

#define CONFIG_FILE "tokenizer_config.json"
#define MAP_FILE "special_tokens_map.json"
#define ADDED_FILE "added_tokens.json"

struct folder {
    const char *path;
    struct builder builder;
    json_t *config, *special_map, *added_ids; /* NULL where the file is absent */
    bool keeps_stated_ids;                    /* of added tokens; tokenizer.json numbers its own */
    bool add_bos, add_eos;                    /* unless the config says otherwise */
    int32_t eos;
    isotile_error *err;
};

/* vocab.json does not say how text is split. The tokenizer's class or the model's type does. */
static const struct vocab_class {
    const char *class_prefix, *model_type, *family;
    bool wraps_text; /* in <s> and </s> */
} vocab_classes[] = {
    {"GPT2Tokenizer", "gpt2", "gpt-2"},
    {"CodeGenTokenizer", "codegen", "gpt-2"},
    {"GPTNeoXTokenizer", "gpt_neox", "olmo"},
    {"Qwen2Tokenizer", "qwen2", "qwen2"},
    {"Qwen2Tokenizer", "qwen3", "qwen2"},
    {"Qwen3_5Tokenizer", "qwen3_5", "qwen35"},
    {"Qwen3_5Tokenizer", "qwen3_5_moe", "qwen35"},
    {"RobertaTokenizer", "roberta", "gpt-2", .wraps_text = true},
};

static isotile_status blame(const struct folder *folder, const char *name, isotile_status status) {
    if (status != ISOTILE_OK)
        error_prefix(folder->err, "%s/%s", folder->path, name);
    return status;
}

static isotile_status read_text_file(struct folder *folder, const char *name,
                                     isotile_status (*read)(struct builder *, const struct buf *)) {
    struct buf text = {0};
    char *path = str_format("%s/%s", folder->path, name);
    isotile_status status =
        path ? file_read_text(path, &text, folder->err) : error_no_memory(folder->err);
    if (status == ISOTILE_OK)
        status = blame(folder, name, read(&folder->builder, &text));
    buf_free(&text);
    free(path);
    return status;
}

/* ---- The main file ---- */

static isotile_status load_tokenizer_json(struct folder *folder) {
    return read_text_file(folder, "tokenizer.json", read_tokenizer_json);
}

static isotile_status find_vocab_class(const struct folder *folder,
                                       const struct vocab_class **found) {
    const char *class = json_string_value(json_member(folder->config, "tokenizer_class"));
    json_t *model = NULL;
    if (!class)
        TRY(json_read_optional(folder->path, "config.json", &model, folder->err));
    const char *type = json_string_value(json_member(model, "model_type"));
    *found = class || type ? NULL : &vocab_classes[0];
    for (size_t i = 0; i < COUNT_OF(vocab_classes) && !*found; i++)
        if (class ? str_starts_with(class, vocab_classes[i].class_prefix)
                  : !strcmp(type, vocab_classes[i].model_type))
            *found = &vocab_classes[i];
    isotile_status status =
        *found ? ISOTILE_OK
               : error_set(folder->err, ISOTILE_ERR_UNSUPPORTED,
                           "%s/vocab.json does not say how \"%.60s\" splits text; add the model's "
                           "tokenizer.json",
                           folder->path, class ? class : type);
    json_decref(model);
    return status;
}

static isotile_status add_control(struct folder *folder, const char *text, int32_t *id) {
    struct builder *builder = &folder->builder;
    *id = builder_find(builder, text, strlen(text));
    if (*id == NO_TOKEN || builder_find_added(builder, text, strlen(text)))
        return ISOTILE_OK;
    return builder_add_token(builder, text, strlen(text),
                             (struct added_token){.id = *id, .is_control = true});
}

static isotile_status load_vocab_and_merges(struct folder *folder) {
    struct builder *builder = &folder->builder;
    const struct vocab_class *class;
    bool add_prefix_space = false;
    TRY(find_vocab_class(folder, &class));
    TRY(blame(folder, CONFIG_FILE,
              field_bool(folder->config, "add_prefix_space", &add_prefix_space, folder->err)));
    TRY(family_apply(family_find(class->family), add_prefix_space, builder));
    TRY(read_text_file(folder, "vocab.json", read_vocab_json));
    TRY(read_text_file(folder, "merges.txt", read_merges_txt));
    folder->keeps_stated_ids = true;
    folder->add_bos = folder->add_eos = class->wraps_text;
    TRY(add_control(folder, class->wraps_text ? "<s>" : "<|endoftext|>", &builder->tokenizer->bos));
    return add_control(folder, class->wraps_text ? "</s>" : "<|endoftext|>", &folder->eos);
}

static isotile_status load_sentencepiece(struct folder *folder) {
    bool is_legacy = true, add_prefix_space = true;
    TRY(blame(folder, CONFIG_FILE, field_bool(folder->config, "legacy", &is_legacy, folder->err)));
    TRY(blame(folder, CONFIG_FILE,
              field_bool(folder->config, "add_prefix_space", &add_prefix_space, folder->err)));
    enum split_prefix prefix = is_legacy ? PREFIX_ALWAYS : PREFIX_FIRST;
    folder->keeps_stated_ids = folder->add_bos = true;

    struct buf bytes = {0};
    struct file file = {0};
    char *path = str_format("%s/tokenizer.model", folder->path);
    isotile_status status =
        path ? file_open(path, &file, folder->err) : error_no_memory(folder->err);
    if (status == ISOTILE_OK)
        status = buf_extend(&bytes, file.size_bytes)
                     ? file_read_at(&file, 0, bytes.data, bytes.size, folder->err)
                     : error_no_memory(folder->err);
    if (status == ISOTILE_OK)
        status = blame(folder, "tokenizer.model",
                       read_sentencepiece(&folder->builder, &bytes,
                                          add_prefix_space ? prefix : PREFIX_NEVER, &folder->eos));
    file_close(&file);
    buf_free(&bytes);
    free(path);
    return status;
}

/* The first that the folder has is the one that counts. */
static const struct main_file {
    const char *name;
    isotile_status (*load)(struct folder *folder);
} main_files[] = {
    {"tokenizer.json", load_tokenizer_json},
    {"vocab.json", load_vocab_and_merges},
    {"tokenizer.model", load_sentencepiece},
};

/* ---- The settings ---- */

static isotile_status add_stated_token(struct folder *folder, const char *text, size_t n_bytes,
                                       int32_t stated_id, struct added_token token) {
    struct builder *builder = &folder->builder;
    if (folder->keeps_stated_ids) {
        if (builder_find(builder, text, n_bytes) == NO_TOKEN)
            token.id = stated_id;
        /* The slow tokenizers, whose files these are, seek added tokens in the raw text. */
        token.normalized = false;
    }
    return builder_add_token(builder, text, n_bytes, token);
}

struct numbered {
    long id;
    const json_t *token;
};

static int compare_numbered(const void *first, const void *second) {
    const struct numbered *a = first, *b = second;
    return (a->id > b->id) - (a->id < b->id);
}

/* New tokens are numbered as they come, so they must come in the order of their ids. */
static isotile_status add_in_order(struct folder *folder, json_t *by_id, struct numbered *sorted) {
    size_t n_tokens = 0;
    const char *key;
    json_t *value;
    json_object_foreach (by_id, key, value) {
        char *end;
        long id = strtol(key, &end, 10);
        if (end == key || *end || id < 0 || id >= VOCAB_MAX_IDS)
            return error_set(folder->err, ISOTILE_ERR_FORMAT,
                             "the id \"%.60s\" must be an integer from 0 to %d", key,
                             VOCAB_MAX_IDS - 1);
        sorted[n_tokens++] = (struct numbered){id, value};
    }
    qsort(sorted, n_tokens, sizeof *sorted, compare_numbered);
    for (size_t i = 0; i < n_tokens; i++) {
        const json_t *content;
        struct added_token token;
        TRY(field_added_token(sorted[i].token, &content, &token, folder->err));
        TRY(add_stated_token(folder, json_string_value(content), json_string_length(content),
                             (int32_t)sorted[i].id, token));
    }
    return ISOTILE_OK;
}

static isotile_status add_config_tokens(struct folder *folder) {
    const json_t *by_id;
    TRY(field_optional(folder->config, "added_tokens_decoder", JSON_OBJECT, &by_id, folder->err));
    struct numbered *sorted = calloc(json_object_size(by_id) + 1, sizeof *sorted);
    isotile_status status =
        sorted ? add_in_order(folder, (json_t *)by_id, sorted) : error_no_memory(folder->err);
    free(sorted);
    return status;
}

/* added_tokens.json is what older folders have in place of added_tokens_decoder. */
static isotile_status add_listed_tokens(struct folder *folder) {
    const char *text;
    json_t *value;
    json_object_foreach (folder->added_ids, text, value) {
        int32_t id;
        TRY(field_token_id(value, text, &id, folder->err));
        if (!builder_find_added(&folder->builder, text, strlen(text)))
            TRY(add_stated_token(folder, text, strlen(text), id,
                                 (struct added_token){.id = NO_TOKEN}));
    }
    return ISOTILE_OK;
}

/* A token that the settings name is a control token, unless it was added with other options.
 * Leaves `*id` as it is if the name is absent or is no token. */
static isotile_status name_token(struct folder *folder, const json_t *name, const char *key,
                                 int32_t *id) {
    if (!name || json_is_null(name))
        return ISOTILE_OK;
    const char *text =
        json_string_value(json_is_object(name) ? json_member(name, "content") : name);
    if (!text)
        return error_set(folder->err, ISOTILE_ERR_FORMAT, "\"%s\" must give a token's text", key);
    struct added_token *added = builder_find_added(&folder->builder, text, strlen(text));
    if (added && json_object_get(folder->added_ids, text))
        added->is_control = true; /* that file has no way to say so */
    int32_t found;
    TRY(add_control(folder, text, &found));
    if (found != NO_TOKEN)
        *id = found;
    return ISOTILE_OK;
}

static isotile_status name_tokens(struct folder *folder, const json_t *names) {
    static const char *const others[] = {"unk_token", "pad_token", "sep_token", "cls_token",
                                         "mask_token"};
    static const char *const lists[] = {"additional_special_tokens", "extra_special_tokens"};
    int32_t unused;
    TRY(name_token(folder, json_member(names, "bos_token"), "bos_token",
                   &folder->builder.tokenizer->bos));
    TRY(name_token(folder, json_member(names, "eos_token"), "eos_token", &folder->eos));
    for (size_t i = 0; i < COUNT_OF(others); i++)
        TRY(name_token(folder, json_member(names, others[i]), others[i], &unused));
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        const json_t *list = json_member(names, lists[i]);
        for (size_t j = 0; j < json_array_size(list); j++)
            TRY(name_token(folder, json_array_get(list, j), lists[i], &unused));
    }
    return ISOTILE_OK;
}

/* A post-processor that adds tokens has the last word. Without one, the config's switches count. */
static isotile_status apply_switches(struct folder *folder) {
    struct builder *builder = &folder->builder;
    struct tokenizer *tokenizer = builder->tokenizer;
    TRY(field_bool(folder->config, "add_bos_token", &folder->add_bos, folder->err));
    TRY(field_bool(folder->config, "add_eos_token", &folder->add_eos, folder->err));
    if (!tokenizer->prefix.n_ids && !tokenizer->suffix.n_ids) {
        TRY(builder_push(builder, &tokenizer->prefix, folder->add_bos ? tokenizer->bos : NO_TOKEN));
        TRY(builder_push(builder, &tokenizer->suffix, folder->add_eos ? folder->eos : NO_TOKEN));
    }
    return ISOTILE_OK;
}

/* GPT-2's files name no token, and leave it to the defaults of their tokenizer class. */
static void guess_unnamed(struct folder *folder) {
    static const char end_of_text[] = "<|endoftext|>";
    struct tokenizer *tokenizer = folder->builder.tokenizer;
    const struct added_token *token =
        builder_find_added(&folder->builder, end_of_text, strlen(end_of_text));
    if (tokenizer->bos == NO_TOKEN && tokenizer->prefix.n_ids)
        tokenizer->bos = tokenizer->prefix.ids[0];
    if (folder->eos == NO_TOKEN && token && token->is_control) {
        folder->eos = token->id;
        tokenizer->bos = tokenizer->bos == NO_TOKEN ? token->id : tokenizer->bos;
    }
}

static isotile_status load(struct folder *folder, const struct main_file *main_file) {
    TRY(json_read_optional(folder->path, CONFIG_FILE, &folder->config, folder->err));
    TRY(json_read_optional(folder->path, MAP_FILE, &folder->special_map, folder->err));
    TRY(main_file->load(folder));
    if (folder->keeps_stated_ids && !json_member(folder->config, "added_tokens_decoder"))
        TRY(json_read_optional(folder->path, ADDED_FILE, &folder->added_ids, folder->err));
    TRY(blame(folder, ADDED_FILE, add_listed_tokens(folder)));
    TRY(blame(folder, CONFIG_FILE, add_config_tokens(folder)));
    TRY(blame(folder, MAP_FILE, name_tokens(folder, folder->special_map)));
    TRY(blame(folder, CONFIG_FILE, name_tokens(folder, folder->config)));
    guess_unnamed(folder);
    TRY(blame(folder, CONFIG_FILE, apply_switches(folder)));
    return builder_add_end_token(&folder->builder, folder->eos);
}

isotile_status tokenizer_from_folder(const char *folder, struct tokenizer **tokenizer,
                                     isotile_error *err) {
    *tokenizer = NULL;
    const struct main_file *main_file = NULL;
    for (size_t i = 0; i < COUNT_OF(main_files) && !main_file; i++)
        main_file = folder_has(folder, main_files[i].name) ? &main_files[i] : NULL;
    if (!main_file)
        return error_set(err, ISOTILE_ERR_NOT_FOUND,
                         "%s has no tokenizer: it needs tokenizer.json, or vocab.json with "
                         "merges.txt, or tokenizer.model",
                         folder);

    struct folder reading = {.path = folder, .eos = NO_TOKEN, .err = err};
    TRY(builder_begin(&reading.builder, err));
    char *path = str_format("%s/%s", folder, main_file->name);
    isotile_status status = path ? load(&reading, main_file) : error_no_memory(err);
    json_decref(reading.config);
    json_decref(reading.special_map);
    json_decref(reading.added_ids);
    status = builder_end(&reading.builder, status, path, tokenizer);
    free(path);
    return status;
}
