#include "model/fields.h"

#include "base/buf.h"
#include "base/c_locale.h"

#include <stdarg.h>
#include <stdio.h>

void fields_fail(struct fields *fields, isotile_status status, const char *format, ...) {
    if (fields->status != ISOTILE_OK)
        return;
    char problem[512];
    va_list args;
    va_start(args, format);
    vsnprintf(problem, sizeof problem, format, args);
    va_end(args);
    fields->status = error_set(fields->err, status, "%s: %s", fields->where, problem);
}

static void refuse(struct fields *fields, const char *key, const json_t *value,
                   const char *wanted) {
    char *found = value ? json_to_text(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(9)) : NULL;
    if (value && !found)
        fields_fail(fields, ISOTILE_ERR_MEMORY, "out of memory");
    fields_fail(fields, ISOTILE_ERR_FORMAT, "\"%s%s\" must be %s, but is %.60s",
                fields->prefix ? fields->prefix : "", key, wanted, found ? found : "missing");
    free(found);
}

size_t fields_size(struct fields *fields, const json_t *object, const char *key, size_t fallback,
                   size_t lowest, size_t highest) {
    const json_t *value = json_member(object, key);
    if (!value && fallback != FIELD_REQUIRED)
        return fallback;
    double number = json_is_number(value) ? json_number_value(value) : -1;
    if (number >= (double)lowest && number <= (double)highest && number == floor(number))
        return (size_t)number;
    char wanted[80];
    snprintf(wanted, sizeof wanted, "a whole number from %zu to %zu", lowest, highest);
    refuse(fields, key, value, wanted);
    return lowest;
}

size_t fields_layer_size(struct fields *fields, const json_t *object, const char *key, size_t layer,
                         size_t fallback, size_t highest) {
    const json_t *list = json_member(object, key);
    if (!json_is_array(list))
        return fields_size(fields, object, key, fallback, 1, highest);
    json_int_t size = json_integer_value(json_array_get(list, layer));
    if (size >= 1 && (size_t)size <= highest)
        return (size_t)size;
    char wanted[80];
    snprintf(wanted, sizeof wanted, "a whole number from 1 to %zu for each layer", highest);
    refuse(fields, key, list, wanted);
    return 1;
}

double fields_number(struct fields *fields, const json_t *object, const char *key, double fallback,
                     double lowest, double highest) {
    const json_t *value = json_member(object, key);
    if (!value)
        return fallback;
    double number = json_number_value(value);
    if (json_is_number(value) && number >= lowest && number <= highest)
        return number;
    char wanted[80];
    locale_t callers = c_locale_enter();
    snprintf(wanted, sizeof wanted, "a number from %g to %g", lowest, highest);
    c_locale_leave(callers);
    refuse(fields, key, value, wanted);
    return fallback;
}

bool fields_bool(struct fields *fields, const json_t *object, const char *key, bool fallback) {
    const json_t *value = json_member(object, key);
    if (value && !json_is_boolean(value))
        refuse(fields, key, value, "true or false");
    return json_is_boolean(value) ? json_is_true(value) : fallback;
}

const char *fields_string(struct fields *fields, const json_t *object, const char *key,
                          const char *fallback) {
    const json_t *value = json_member(object, key);
    if (value && !json_is_string(value))
        refuse(fields, key, value, "a string");
    return json_is_string(value) ? json_string_value(value) : fallback;
}

void config_read_sampling(struct fields *fields, const json_t *object, const char *const keys[7],
                          struct sampling_defaults *sampling) {
    sampling->temperature = fields_number(fields, object, keys[0], 1, 0, 1e6);
    /* Both 0 and -1 are in use for "off". */
    bool is_off = json_number_value(json_member(object, keys[1])) == -1;
    sampling->top_k = is_off ? 0 : fields_size(fields, object, keys[1], 0, 0, INT32_MAX);
    sampling->top_p = fields_number(fields, object, keys[2], 1, 0, 1);
    sampling->min_p = fields_number(fields, object, keys[3], 0, 0, 1);
    sampling->repetition_penalty = fields_number(fields, object, keys[4], 1, 0.01, 100);
    sampling->presence_penalty = fields_number(fields, object, keys[5], 0, -100, 100);
    sampling->frequency_penalty = fields_number(fields, object, keys[6], 0, -100, 100);
}

void config_read_suppressed(struct fields *fields, const json_t *object,
                            struct model_config *config) {
    struct sampling_defaults *sampling = &config->sampling;
    const json_t *ids = json_member(object, "suppress_tokens");
    bool is_valid = !ids || (json_is_array(ids) && json_array_size(ids) <= MAX_SUPPRESSED);
    for (size_t i = 0; is_valid && i < json_array_size(ids); i++) {
        is_valid = json_is_integer(json_array_get(ids, i));
        json_int_t token = json_integer_value(json_array_get(ids, i));
        if (token >= 0 && (size_t)token < config->n_vocab)
            sampling->suppressed[sampling->n_suppressed++] = (int32_t)token;
    }
    if (!is_valid)
        fields_fail(fields, ISOTILE_ERR_FORMAT,
                    "\"suppress_tokens\" must be a list of at most %d token ids", MAX_SUPPRESSED);
}

void config_require_causal(struct fields *fields, bool is_causal) {
    if (!is_causal)
        fields_fail(fields, ISOTILE_ERR_UNSUPPORTED,
                    "its attention is bidirectional (not causal), which is not supported; use a "
                    "decoder, or an embedding model that was made of one and left causal");
}

void config_check_experts(struct fields *fields, const struct expert_config *experts) {
    size_t n_groups = max_size(1, experts->route.n_groups), size = experts->count / n_groups;
    size_t n_open = max_size(1, experts->route.n_kept_groups) * size;
    if (experts->count % n_groups != 0 || (n_groups > 1 && size < 2))
        fields_fail(
            fields, ISOTILE_ERR_FORMAT,
            "\"n_group\" is %zu, but %zu experts do not form so many equal groups of two or "
            "more",
            n_groups, experts->count);
    if (experts->n_chosen > n_open)
        fields_fail(fields, ISOTILE_ERR_FORMAT,
                    "\"%s\" is %zu, but a token has only %zu experts to choose from",
                    fields->prefix ? "expert_used_count" : "num_experts_per_tok", experts->n_chosen,
                    n_open);
}

void config_finish_shape(struct fields *fields, struct model_config *config) {
    const struct arch_spec *arch = config->arch;
    if (config->n_heads % config->n_kv_heads != 0)
        fields_fail(fields, ISOTILE_ERR_FORMAT,
                    "%zu attention heads cannot share %zu key-value heads evenly", config->n_heads,
                    config->n_kv_heads);
    if (arch->is_gpt2 && config->width % config->n_heads != 0)
        fields_fail(fields, ISOTILE_ERR_FORMAT, "%zu heads cannot share a width of %zu evenly",
                    config->n_heads, config->width);
    if (config->head_size < 1 || config->head_size > MAX_HEAD_SIZE ||
        (!arch->is_gpt2 && arch->attention == ATTENTION_HEADS && config->head_size % 2 != 0))
        fields_fail(
            fields, ISOTILE_ERR_FORMAT,
            "a head size of %zu cannot be right: it must be from 1 to %d, and even for RoPE",
            config->head_size, MAX_HEAD_SIZE);
    for (size_t i = 0; i < config->n_layers; i++) {
        bool skips_rope = arch->no_rope_interval && (i + 1) % arch->no_rope_interval == 0;
        config->layers[i] =
            (struct layer_config){.n_kv_heads = (uint32_t)config->n_kv_heads,
                                  .head_size = (uint32_t)config->head_size,
                                  .mlp_width = (uint32_t)config->mlp_width,
                                  .has_rope = !arch->is_gpt2 && !skips_rope,
                                  .attention_scale = (float)(1 / sqrt((double)config->head_size))};
    }
    config->n_rotated = arch->is_gpt2 ? 0 : config->head_size;
    const struct rope_config *rope = &config->ropes[MAIN_ROPE];
    double stretched = rope->factor * (double)rope->original_context;
    bool stretches = rope->scaling == ROPE_LINEAR || rope->scaling == ROPE_YARN;
    config->longest_context =
        max_size(config->context, stretches ? (size_t)fmin(stretched, MAX_CONTEXT) : 0);
}

enum activation fields_activation(struct fields *fields, const json_t *json, const char *key,
                                  const char *fallback) {
    static const struct {
        const char *name;
        enum activation activation;
    } names[] = {{"silu", ACTIVATION_SILU},          {"swish", ACTIVATION_SILU},
                 {"relu", ACTIVATION_RELU},          {"gelu", ACTIVATION_GELU_ERF},
                 {"gelu_new", ACTIVATION_GELU_TANH}, {"gelu_pytorch_tanh", ACTIVATION_GELU_TANH},
                 {"gelu_fast", ACTIVATION_GELU_TANH}};
    const char *name = fields_string(fields, json, key, fallback);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(name, names[i].name) == 0)
            return names[i].activation;
    fields_fail(fields, ISOTILE_ERR_UNSUPPORTED,
                "the activation \"%.60s\" is not supported; silu, relu, gelu and gelu_new are",
                name);
    return ACTIVATION_NONE;
}

double fields_constant(struct fields *fields, const json_t *json, const char *key, double fallback,
                       double lowest, double highest) {
    if (json_is_null(json_object_get(json, key)))
        fields_fail(fields, ISOTILE_ERR_FORMAT, "\"%s\" must be a finite number", key);
    return fields_number(fields, json, key, fallback, lowest, highest);
}

const json_t *fields_per_layer(struct fields *fields, const json_t *json, const char *key,
                               size_t n_layers) {
    const json_t *array = json_member(json, key);
    if (!array || json_array_size(array) >= n_layers)
        return array;
    fields_fail(fields, ISOTILE_ERR_FORMAT, "\"%s\" must list all %zu layers", key, n_layers);
    return NULL;
}

void fields_add_defaults(struct fields *fields, json_t *object, const char *defaults) {
    json_t *json = json_parse_or_null(defaults, strlen(defaults));
    if (!json_add_missing(object, json))
        fields_fail(fields, ISOTILE_ERR_MEMORY, "out of memory");
    json_decref(json);
}

size_t fields_choice(struct fields *fields, const json_t *value, const char *key,
                     const char *const *words, size_t n_words) {
    struct buf wanted = {0};
    for (size_t i = 0; i < n_words; i++)
        if (json_is_word(value, words[i]))
            return i;
    for (size_t i = 0; i < n_words; i++)
        buf_printf(&wanted, "%s%s", i == 0 ? "" : i + 1 < n_words ? ", " : " or ", words[i]);
    refuse(fields, key, value, wanted.failed ? "another word" : wanted.data);
    buf_free(&wanted);
    return 0;
}
