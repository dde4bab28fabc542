/* Reads config.json and generation_config.json. */
#include "model/families.h"

#include "base/buf.h"

#include <stdlib.h>

static void read_end_tokens(struct fields *fields, const json_t *json,
                            struct model_config *config) {
    const json_t *ids = json_member(json, "eos_token_id");
    size_t n_ids = json_is_array(ids) ? json_array_size(ids) : ids != NULL;
    for (size_t i = 0; i < n_ids; i++) {
        const json_t *id = json_is_array(ids) ? json_array_get(ids, i) : ids;
        if (!json_is_integer(id) || config->n_end_tokens == MAX_END_TOKENS) {
            fields_fail(fields, ISOTILE_ERR_FORMAT,
                        "\"eos_token_id\" must be a token id or a list of at most %d",
                        MAX_END_TOKENS);
            return;
        }
        json_int_t token = json_integer_value(id);
        if (token >= 0 && (size_t)token < config->n_vocab) /* others can never be generated */
            config->end_tokens[config->n_end_tokens++] = (int32_t)token;
    }
}

static void read_generation(struct fields *fields, json_t *json, struct model_config *config) {
    static const char *const keys[] = {
        "temperature",      "top_k", "top_p", "min_p", "repetition_penalty", "presence_penalty",
        "frequency_penalty"};
    config_read_sampling(fields, json, keys, &config->sampling);
    if (!fields_bool(fields, json, "do_sample", true))
        config->sampling.temperature = 0;
    read_end_tokens(fields, json, config);
    config_read_suppressed(fields, json, config);
}

static void read_quantisation(struct fields *fields, const json_t *json,
                              struct model_config *config) {
    const json_t *settings = json_member(json, "quantization_config");
    const char *method = fields_string(fields, settings, "quant_method", "another program");
    if ((settings || json_member(json, "quantization")) && /* the latter is MLX's key */
        strcmp(method, "fp8") != 0 && strcmp(method, "mxfp4") != 0)
        fields_fail(fields, ISOTILE_ERR_UNSUPPORTED,
                    "weights quantised with %.60s are not supported; use the original model, with "
                    "--weights q8_0 or q4_0 to make it smaller, or a GGUF file",
                    method);
    const json_t *block = json_member(settings, "weight_block_size");
    for (size_t i = 0; block && i < COUNT_OF(config->fp8_block); i++) {
        json_int_t size = json_integer_value(json_array_get(block, i));
        if (json_array_size(block) != 2 || size < 1 || size > MAX_WIDTH)
            fields_fail(fields, ISOTILE_ERR_FORMAT,
                        "\"weight_block_size\" must be two whole numbers, such as [128, 128]");
        else
            config->fp8_block[i] = (size_t)size;
    }
}

/* Gemma 4 says which tokens look both ways, and text is causal if only images do. */
static bool is_causal(struct fields *fields, const json_t *json) {
    static const char *const scopes[] = {"vision", "all"};
    const char *key = "use_bidirectional_attention";
    const json_t *scope = json_member(json, key);
    bool is_two_way = json_is_string(scope)
                          ? fields_choice(fields, scope, key, scopes, COUNT_OF(scopes)) > 0
                          : fields_bool(fields, json, key, false);
    return fields_bool(fields, json, "is_causal", true) && !is_two_way;
}

static void read_model(struct fields *fields, json_t *json, struct model_config *config) {
    const char *class_name =
        json_string_value(json_array_get(json_member(json, "architectures"), 0));
    const char *name = fields_string(fields, json, "model_type", class_name);
    if (!name)
        fields_fail(fields, ISOTILE_ERR_FORMAT, "it names no \"model_type\"");
    else if (fields->status == ISOTILE_OK)
        fields->status = arch_find(name, false, fields->where, &config->arch, fields->err);
    if (!config->arch)
        return;
    read_quantisation(fields, json, config);
    json_t *text = config->arch->outer_name ? json_member(json, "text_config") : NULL;
    if (text && !json_is_object(text))
        fields_fail(fields, ISOTILE_ERR_FORMAT, "\"text_config\" must be an object");
    json_t *own = json_is_object(text) ? text : json;
    config_require_causal(fields, is_causal(fields, own));
    config->is_tied = fields_bool(fields, own, "tie_word_embeddings", config->arch->is_tied);
    config->is_tied = fields_bool(fields, json, "tie_word_embeddings", config->is_tied);
    config->arch->read(fields, own, config);
    read_end_tokens(fields, json_member(json, "eos_token_id") ? json : own, config);
}

static isotile_status read_file(const char *folder, const char *name, bool is_required,
                                config_read_fn *read, struct model_config *config,
                                isotile_error *err) {
    char *path = str_format("%s/%s", folder, name);
    if (!path)
        return error_no_memory(err);
    json_t *json;
    struct fields fields = {path, .status = json_read_optional(folder, name, &json, err), err};
    if (!json && is_required)
        fields_fail(&fields, ISOTILE_ERR_NOT_FOUND,
                    "no such file; give a folder in Hugging Face layout, or the .gguf file itself");
    if (fields.status == ISOTILE_OK)
        read(&fields, json, config);
    json_decref(json);
    free(path);
    return fields.status;
}

isotile_status config_from_folder(const char *folder, struct model_config *config,
                                  isotile_error *err) {
    memset(config, 0, sizeof *config);
    TRY(read_file(folder, "config.json", true, read_model, config, err));
    return read_file(folder, "generation_config.json", false, read_generation, config, err);
}
