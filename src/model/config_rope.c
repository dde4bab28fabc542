/* Reads the RoPE settings of a config.json. */
#include "model/families.h"

#define LEAST_THETA 1.001
#define MOST_THETA 1e30

static void read_yarn(struct fields *fields, const json_t *json, struct rope_config *rope) {
    rope->beta_fast = fields_number(fields, json, "beta_fast", rope->beta_fast, 1e-6, 1e6);
    rope->beta_slow = fields_number(fields, json, "beta_slow", rope->beta_slow, 1e-6, 1e6);
    rope->truncates = fields_bool(fields, json, "truncate", true);
    double strength = fields_number(fields, json, "mscale", 0, 0, 1e3);
    double shared = rope->all_dim_strength;
    double gain = strength > 0 && shared > 0 ? rope_yarn_gain(rope->factor, strength) /
                                                   rope_yarn_gain(rope->factor, shared)
                                             : rope_yarn_gain(rope->factor, 1);
    rope->attention_factor = fields_number(fields, json, "attention_factor", gain, 1e-3, 1e3);
}

static bool take_settings(struct fields *fields, json_t *group, bool may_nest, json_t *settings) {
    bool failed = false;
    const char *key;
    json_t *value;
    json_object_foreach (group, key, value) {
        if (json_is_object(value) && !may_nest)
            fields_fail(fields, ISOTILE_ERR_UNSUPPORTED,
                        "RoPE settings for each kind of layer (\"%.60s\") are not supported", key);
        bool is_old_type = strcmp(key, "type") == 0 && !json_member(group, "rope_type");
        const char *name = is_old_type ? "rope_type" : key;
        if (!json_is_null(value) || !json_object_get(settings, name))
            failed |= json_object_set(settings, name, value);
    }
    return !failed;
}

/* The settings are in `rope_scaling` in older files, in `rope_parameters` in newer ones, and in
 * both when someone has added scaling to a newer file. The innermost value of each counts. */
json_t *config_gather_rope(struct fields *fields, const json_t *json, struct rope_keys keys) {
    const char *const outer_keys[][2] = {
        {keys.theta, "rope_theta"},
        {"partial_rotary_factor", "partial_rotary_factor"},
        {"original_max_position_embeddings", "original_max_position_embeddings"}};
    json_t *settings = json_object();
    bool failed = !settings;
    if (json_member(json, keys.theta)) /* while it still has its own name */
        fields_number(fields, json, keys.theta, 0, LEAST_THETA, MOST_THETA);
    for (size_t i = 0; i < COUNT_OF(outer_keys); i++)
        if (json_object_get(json, outer_keys[i][0]))
            failed |= json_object_set(settings, outer_keys[i][1],
                                      json_object_get(json, outer_keys[i][0]));
    static const char *const groups[] = {"rope_parameters", "rope_scaling"};
    for (size_t i = 0; i < COUNT_OF(groups); i++) {
        json_t *group = json_member(json, groups[i]);
        json_t *own = keys.kind ? json_member(group, keys.kind) : NULL;
        if ((group && !json_is_object(group)) || (own && !json_is_object(own)))
            fields_fail(fields, ISOTILE_ERR_FORMAT, "\"%s\" must be an object",
                        own ? keys.kind : groups[i]);
        if (own || !keys.is_unscaled)
            failed |= !take_settings(fields, own ? own : group, keys.kind, settings);
    }
    if (failed)
        fields_fail(fields, ISOTILE_ERR_MEMORY, "out of memory");
    return settings;
}

void config_parse_rope(struct fields *fields, const json_t *json, double theta, size_t context,
                       struct rope_config *rope) {
    *rope =
        rope_defaults(fields_constant(fields, json, "rope_theta", theta, LEAST_THETA, MOST_THETA));
    const char *type = fields_string(fields, json, "rope_type", "default");
    if (fields->status == ISOTILE_OK)
        fields->status = rope_parse_scaling(type, fields->where, &rope->scaling, fields->err);

    rope->original_context =
        fields_size(fields, json, "original_max_position_embeddings", context, 1, MAX_CONTEXT);
    double implied = (double)context / (double)rope->original_context;
    if (rope->scaling != ROPE_PLAIN && rope->scaling != ROPE_YARN && !json_member(json, "factor"))
        fields_fail(fields, ISOTILE_ERR_FORMAT, "%s RoPE scaling needs a \"factor\"", type);
    if (rope->scaling != ROPE_PLAIN) {
        rope->factor = fields_number(fields, json, "factor", implied, 0.1, 1e6);
        rope->all_dim_strength = fields_number(fields, json, "mscale_all_dim", 0, 0, 1e3);
    }
    if (rope->scaling == ROPE_YARN)
        read_yarn(fields, json, rope);
    if (rope->scaling == ROPE_LLAMA3) {
        rope->low_frequency_factor = fields_number(fields, json, "low_freq_factor", 1, 1e-6, 1e6);
        rope->high_frequency_factor =
            fields_number(fields, json, "high_freq_factor", 4, rope->low_frequency_factor, 1e6);
    }
}

void config_read_rope(struct fields *fields, const json_t *outer, struct rope_keys keys,
                      double theta, size_t context, struct rope_config *rope) {
    json_t *json = config_gather_rope(fields, outer, keys);
    if (fields_number(fields, json, "partial_rotary_factor", 1, 0, 1) != 1)
        fields_fail(fields, ISOTILE_ERR_UNSUPPORTED,
                    "\"partial_rotary_factor\" is not supported for this architecture");
    config_parse_rope(fields, json, theta > 0 ? theta : 1e4, context, rope);
    json_decref(json);
}

void config_set_rotated(struct fields *fields, size_t n_rotated, struct model_config *config) {
    if (n_rotated < 2 || n_rotated % 2 != 0 || n_rotated > config->head_size)
        fields_fail(fields, ISOTILE_ERR_FORMAT,
                    "RoPE cannot turn %zu of a head's %zu dimensions: it takes an even number, "
                    "from 2 to all",
                    n_rotated, config->head_size);
    else
        config->n_rotated = n_rotated;
}
