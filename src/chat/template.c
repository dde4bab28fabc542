/* Finds a model's templates and special tokens where transformers and GGUF keep them. */
#include "chat/template.h"

#include "base/file.h"
#include "base/utf8.h"

#include <stdlib.h>
#include <string.h>

static const char config_name[] = "tokenizer_config.json";

static isotile_status create(struct chat_template **chat, isotile_error *err) {
    *chat = calloc(1, sizeof **chat);
    if (*chat) {
        (*chat)->sources = json_object();
        (*chat)->tokens = json_object();
    }
    return *chat && (*chat)->sources && (*chat)->tokens ? ISOTILE_OK : error_no_memory(err);
}

void chat_template_destroy(struct chat_template *chat) {
    if (!chat)
        return;
    json_decref(chat->sources);
    json_decref(chat->tokens);
    free(chat);
}

/* Ends a load. A problem with the templates is kept for rendering, unless it was lack of memory. */
static isotile_status finish(isotile_status status, struct chat_template **chat,
                             isotile_error *err) {
    if (status == ISOTILE_OK && (*chat)->problem.status == ISOTILE_ERR_MEMORY)
        status = error_no_memory(err);
    if (status != ISOTILE_OK) {
        chat_template_destroy(*chat);
        *chat = NULL;
    }
    return status;
}

/* The text must be valid UTF-8. */
static isotile_status set_text(json_t *object, const char *key, const char *text, size_t n_bytes,
                               isotile_error *err) {
    if (json_object_set_new(object, key, json_stringn(text ? text : "", n_bytes)) != 0)
        return error_no_memory(err);
    return ISOTILE_OK;
}

static isotile_status set_copy(json_t *object, const char *key, const json_t *string,
                               isotile_error *err) {
    return set_text(object, key, json_string_value(string), json_string_length(string), err);
}

/* ---- A folder's templates ---- */

static isotile_status read_template_file(struct chat_template *chat, const char *folder,
                                         const char *file, const char *name) {
    if (!folder_has(folder, file))
        return ISOTILE_OK;
    isotile_error *err = &chat->problem;
    struct buf text = {0};
    char *path = str_format("%s/%s", folder, file);
    isotile_status status = path ? file_read_text(path, &text, err) : error_no_memory(err);
    if (status == ISOTILE_OK)
        status = set_text(chat->sources, name, text.data, text.size, err);
    buf_free(&text);
    free(path);
    return status;
}

/* Takes the "chat_template" of a JSON file: one text, or several with names. */
static isotile_status take_templates(struct chat_template *chat, const json_t *config,
                                     const char *folder, const char *file) {
    isotile_error *err = &chat->problem;
    json_t *entry = json_member(config, "chat_template"), *item;
    if (!entry)
        return ISOTILE_OK;
    if (json_is_string(entry))
        return set_copy(chat->sources, "default", entry, err);
    bool is_sound = json_is_array(entry) || json_is_object(entry);
    const char *name;
    json_object_foreach (entry, name, item) {
        is_sound = is_sound && json_is_string(item);
        if (is_sound)
            TRY(set_copy(chat->sources, name, item, err));
    }
    for (size_t i = 0; is_sound && i < json_array_size(entry); i++) {
        name = json_string_value(json_member(json_array_get(entry, i), "name"));
        item = json_member(json_array_get(entry, i), "template");
        is_sound = name && json_is_string(item);
        if (is_sound)
            TRY(set_copy(chat->sources, name, item, err));
    }
    if (!is_sound)
        return error_set(err, ISOTILE_ERR_FORMAT,
                         "%s/%s: chat_template must be a string or a list of {\"name\", "
                         "\"template\"} objects",
                         folder, file);
    return ISOTILE_OK;
}

/* The first place that has any template gives them all. A failure stays in `chat->problem`. */
static isotile_status find_templates(struct chat_template *chat, const char *folder,
                                     const json_t *config) {
    static const struct {
        const char *file, *name;
    } files[] = {
        {"chat_template.jinja", "default"},
        {"additional_chat_templates/default.jinja", "default"},
        {"additional_chat_templates/tool_use.jinja", "tool_use"},
    };
    for (size_t i = 0; i < COUNT_OF(files); i++)
        TRY(read_template_file(chat, folder, files[i].file, files[i].name));
    if (json_object_size(chat->sources) == 0)
        TRY(take_templates(chat, config, folder, config_name));
    if (json_object_size(chat->sources) > 0)
        return ISOTILE_OK;
    json_t *legacy;
    TRY(json_read_optional(folder, "chat_template.json", &legacy, &chat->problem));
    isotile_status status = take_templates(chat, legacy, folder, "chat_template.json");
    json_decref(legacy);
    return status;
}

/* ---- A folder's special tokens ---- */

/* Takes each "*_token" member that is a string, or an object with the string as its content. */
static isotile_status take_tokens(struct chat_template *chat, json_t *object, isotile_error *err) {
    const char *key;
    json_t *token;
    json_object_foreach (object, key, token) {
        const json_t *text = json_is_object(token) ? json_member(token, "content") : token;
        if (str_ends_with(key, "_token") && json_is_string(text))
            TRY(set_copy(chat->tokens, key, text, err));
    }
    return ISOTILE_OK;
}

static bool is_id(const json_t *value, json_int_t id) {
    return json_is_integer(value) && json_integer_value(value) == id;
}

/* The text of a token in a tokenizer.json, or NULL. */
static const char *token_with_id(const json_t *tokenizer, json_int_t id) {
    const json_t *added = json_member(tokenizer, "added_tokens");
    for (size_t i = 0; i < json_array_size(added); i++)
        if (is_id(json_member(json_array_get(added, i), "id"), id))
            return json_string_value(json_member(json_array_get(added, i), "content"));
    json_t *vocabulary = json_member(json_member(tokenizer, "model"), "vocab"), *value;
    const char *text;
    json_object_foreach (vocabulary, text, value) {
        if (is_id(value, id))
            return text;
    }
    return NULL;
}

static isotile_status take_tokens_by_id(struct chat_template *chat, const char *folder,
                                        isotile_error *err) {
    static const struct {
        const char *variable, *key;
    } ids[] = {{"bos_token", "bos_token_id"},
               {"eos_token", "eos_token_id"},
               {"pad_token", "pad_token_id"}};
    /* This is a last resort, and whoever needs these files reports their faults. */
    json_t *config, *tokenizer = NULL;
    isotile_status status = json_read_optional(folder, "config.json", &config, NULL);
    if (config)
        status = json_read_optional(folder, "tokenizer.json", &tokenizer, NULL);
    status = status == ISOTILE_ERR_MEMORY ? error_no_memory(err) : ISOTILE_OK;
    for (size_t i = 0; status == ISOTILE_OK && i < COUNT_OF(ids); i++) {
        const json_t *id = json_member(config, ids[i].key);
        id = json_is_array(id) ? json_array_get(id, 0) : id;
        const char *text =
            json_is_integer(id) ? token_with_id(tokenizer, json_integer_value(id)) : NULL;
        if (text)
            status = set_text(chat->tokens, ids[i].variable, text, strlen(text), err);
    }
    json_decref(config);
    json_decref(tokenizer);
    return status;
}

static isotile_status find_tokens(struct chat_template *chat, const char *folder, json_t *config,
                                  isotile_error *err) {
    TRY(take_tokens(chat, config, err));
    TRY(take_tokens(chat, json_member(config, "extra_special_tokens"), err));
    /* A config with added_tokens_decoder is complete. Beside an older one, the map prevails. */
    if (!json_member(config, "added_tokens_decoder") || json_object_size(chat->tokens) == 0) {
        json_t *map;
        TRY(json_read_optional(folder, "special_tokens_map.json", &map, err));
        isotile_status status = take_tokens(chat, map, err);
        json_decref(map);
        TRY(status);
    }
    return json_object_size(chat->tokens) == 0 ? take_tokens_by_id(chat, folder, err) : ISOTILE_OK;
}

isotile_status chat_template_from_folder(const char *folder, struct chat_template **chat,
                                         isotile_error *err) {
    json_t *config = NULL;
    isotile_status status = create(chat, err);
    if (status == ISOTILE_OK)
        status = json_read_optional(folder, config_name, &config, err);
    if (status == ISOTILE_OK)
        status = find_tokens(*chat, folder, config, err);
    if (status == ISOTILE_OK)
        find_templates(*chat, folder, config);
    json_decref(config);
    return finish(status, chat, err);
}

/* ---- GGUF ---- */

static bool is_text(struct gguf_string string) {
    return utf8_valid_length(string.text, string.n_bytes) == string.n_bytes;
}

/* A failure stays in `chat->problem`. */
static isotile_status find_gguf_templates(struct chat_template *chat, const struct gguf *gguf) {
    static const struct {
        const char *key, *name;
    } keys[] = {{"tokenizer.chat_template", "default"},
                {"tokenizer.chat_template.tool_use", "tool_use"}};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        const struct gguf_value *value = gguf_find(gguf, keys[i].key);
        if (!value)
            continue;
        if (value->kind != GGUF_STRING || value->is_array || !is_text(gguf_item_string(value, 0)))
            return error_set(&chat->problem, ISOTILE_ERR_FORMAT, "%s: %s is not UTF-8 text",
                             gguf_file(gguf)->path, keys[i].key);
        struct gguf_string source = gguf_item_string(value, 0);
        TRY(set_text(chat->sources, keys[i].name, source.text, source.n_bytes, &chat->problem));
    }
    return ISOTILE_OK;
}

static isotile_status find_gguf_tokens(struct chat_template *chat, const struct gguf *gguf,
                                       isotile_error *err) {
    static const struct {
        const char *variable, *key;
    } ids[] = {
        {"bos_token", "tokenizer.ggml.bos_token_id"},
        {"eos_token", "tokenizer.ggml.eos_token_id"},
        {"unk_token", "tokenizer.ggml.unknown_token_id"},
        {"sep_token", "tokenizer.ggml.seperator_token_id"}, /* so the format spells it */
        {"pad_token", "tokenizer.ggml.padding_token_id"},
        {"cls_token", "tokenizer.ggml.cls_token_id"},
        {"mask_token", "tokenizer.ggml.mask_token_id"},
    };
    const struct gguf_value *tokens = NULL;
    TRY(gguf_get_array(gguf, "tokenizer.ggml.tokens", GGUF_STRING, &tokens, err));
    for (size_t i = 0; tokens && i < COUNT_OF(ids); i++) {
        int64_t id = -1;
        TRY(gguf_get_integer(gguf, ids[i].key, &id, err));
        if (id < 0 || (uint64_t)id >= tokens->n_items) /* how converters say "none" */
            continue;
        struct gguf_string token = gguf_item_string(tokens, (size_t)id);
        if (is_text(token))
            TRY(set_text(chat->tokens, ids[i].variable, token.text, token.n_bytes, err));
    }
    return ISOTILE_OK;
}

isotile_status chat_template_from_gguf(const struct gguf *gguf, struct chat_template **chat,
                                       isotile_error *err) {
    isotile_status status = create(chat, err);
    if (status == ISOTILE_OK)
        status = find_gguf_tokens(*chat, gguf, err);
    if (status == ISOTILE_OK)
        find_gguf_templates(*chat, gguf);
    return finish(status, chat, err);
}

/* ---- Queries ---- */

/* A template that could not be read counts, so that a chat fails rather than going without. */
bool chat_template_exists(const struct chat_template *chat) {
    return json_object_size(chat->sources) > 0 || chat->problem.status != ISOTILE_OK;
}

const json_t *chat_template_tokens(const struct chat_template *chat) {
    return chat->tokens;
}

static void hash_texts(json_t *texts, struct hasher *hasher) {
    const char *name;
    json_t *text;
    hasher_add_u64(hasher, json_object_size(texts));
    json_object_foreach (texts, name, text) {
        hasher_add_field(hasher, name, strlen(name));
        hasher_add_field(hasher, json_string_value(text), json_string_length(text));
    }
}

void chat_template_hash(const struct chat_template *chat, struct hasher *hasher) {
    hash_texts(chat->sources, hasher);
    hash_texts(chat->tokens, hasher);
}
