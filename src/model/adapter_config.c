#include "model/adapter_config.h"

#include "base/ascii.h"
#include "base/buf.h"
#include "model/config.h"
#include "model/fields.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <math.h>
#include <pcre2.h>
#include <stdlib.h>

static const double most_alpha = 1e9;

/* Each makes of an adapter something other than a sum with the model's weights. */
static const char *const variants[] = {
    "alora_invocation_tokens", "arrow_config", "kasa_config", "layer_replication",
    "trainable_token_indices", "use_bdlora",   "use_qalora"};

/* Each takes the adapter's first values out of the base model. */
static const char *const residual_starts[] = {"pissa", "olora",   "corda",
                                              "loftq", "lora_ga", "astra"};

static bool is_set(const json_t *value) {
    return value && !json_is_false(value) && !(json_is_array(value) && !json_array_size(value));
}

isotile_status adapter_config_read(struct adapter_config *config, isotile_error *err) {
    const json_t *json = config->json;
    struct fields fields = {config->where, .err = err};
    const char *type = fields_string(&fields, json, "peft_type", "LORA");
    if (ascii_compare(type, "LORA") != 0)
        fields_fail(&fields, ISOTILE_ERR_UNSUPPORTED,
                    "its \"peft_type\" is %.60s, but only LORA adapters can be merged", type);
    for (size_t i = 0; i < COUNT_OF(variants); i++)
        if (is_set(json_member(json, variants[i])))
            fields_fail(&fields, ISOTILE_ERR_UNSUPPORTED,
                        "an adapter with \"%s\" is not supported; if PEFT's merge_and_unload() can "
                        "merge it, load the model that this gives",
                        variants[i]);
    const char *start = json_string_value(json_member(json, "init_lora_weights"));
    for (size_t i = 0; start && i < COUNT_OF(residual_starts); i++)
        if (ascii_compare_n(start, residual_starts[i], strlen(residual_starts[i])) == 0)
            fields_fail(&fields, ISOTILE_ERR_UNSUPPORTED,
                        "with \"init_lora_weights\" %.60s, the adapter belongs to a changed base "
                        "model; load the model that PEFT's merge_and_unload() gives",
                        start);
    config->rank = fields_size(&fields, json, "r", 8, 1, MAX_WIDTH);
    config->alpha = fields_constant(&fields, json, "lora_alpha", 8, -most_alpha, most_alpha);
    config->is_rank_stabilised = fields_bool(&fields, json, "use_rslora", false);
    config->is_dora = fields_bool(&fields, json, "use_dora", false);
    config->ties_head = fields_bool(&fields, json, "ensure_weight_tying", false);
    return fields.status;
}

/* A pattern is a regular expression for the end of a name, from a dot on. */
static bool matches(struct fields *fields, const char *pattern, const char *name) {
    int code = 0;
    PCRE2_SIZE offset;
    char *whole = str_format("(.*\\.)?(%s)$", pattern);
    pcre2_code *compiled = whole ? pcre2_compile((PCRE2_SPTR)whole, PCRE2_ZERO_TERMINATED,
                                                 PCRE2_ANCHORED, &code, &offset, NULL)
                                 : NULL;
    pcre2_match_data *found = pcre2_match_data_create(1, NULL);
    bool is_starved = !whole || !found || code == PCRE2_ERROR_HEAP_FAILED;
    code = compiled && found
               ? pcre2_match(compiled, (PCRE2_SPTR)name, PCRE2_ZERO_TERMINATED, 0, 0, found, NULL)
               : PCRE2_ERROR_BADDATA;
    if (is_starved || code == PCRE2_ERROR_NOMEMORY)
        fields_fail(fields, ISOTILE_ERR_MEMORY, "out of memory");
    else if (code < PCRE2_ERROR_NOMATCH)
        fields_fail(fields, ISOTILE_ERR_FORMAT,
                    "the pattern \"%.100s\" is no regular expression that can be used", pattern);
    pcre2_match_data_free(found);
    pcre2_code_free(compiled);
    free(whole);
    return code >= 0;
}

/* The first that matches, or NULL. */
static const char *find_pattern(struct fields *fields, json_t *patterns, const char *name) {
    for (void *it = json_object_iter(patterns); it; it = json_object_iter_next(patterns, it))
        if (matches(fields, json_object_iter_key(it), name))
            return json_object_iter_key(it);
    return NULL;
}

static bool targets_parameter(const struct adapter_config *config, const char *parameter) {
    const json_t *targets = json_member(config->json, "target_parameters");
    for (size_t i = 0; i < json_array_size(targets); i++) {
        const char *target = json_string_value(json_array_get(targets, i));
        if (target && str_ends_with(parameter, target))
            return true;
    }
    return false;
}

isotile_status adapter_config_find(const struct adapter_config *config, const char *module,
                                   const char *parameter, size_t *rank, float *scale,
                                   isotile_error *err) {
    struct fields fields = {config->where, .err = err};
    json_t *ranks = json_member(config->json, "rank_pattern");
    json_t *alphas = json_member(config->json, "alpha_pattern");
    const char *name = targets_parameter(config, parameter) ? parameter : module;
    const char *key = find_pattern(&fields, ranks, name);
    *rank = key ? fields_size(&fields, ranks, key, config->rank, 1, MAX_WIDTH) : config->rank;
    key = find_pattern(&fields, alphas, name);
    double alpha = key ? fields_number(&fields, alphas, key, config->alpha, -most_alpha, most_alpha)
                       : config->alpha;
    *scale = (float)(alpha / (config->is_rank_stabilised ? sqrt((double)*rank) : (double)*rank));
    return fields.status;
}
