/* DeepSeek's V3, V3.2 and V4. */
#include "model/families.h"

#include "ops/experts.h"

static void read_experts(struct fields *fields, const json_t *json, bool is_v4,
                         struct expert_config *experts) {
    const char *key = json_member(json, "n_routed_experts") ? "n_routed_experts"
                      : json_member(json, "num_experts")    ? "num_experts"
                                                            : "num_local_experts";
    experts->count = fields_size(fields, json, key, 256, 1, MAX_EXPERTS);
    experts->n_chosen =
        fields_size(fields, json, "num_experts_per_tok", is_v4 ? 6 : 8, 1, MAX_EXPERTS);
    experts->width = fields_size(fields, json, "moe_intermediate_size", 2048, 1, MAX_WIDTH);
    experts->shared_width =
        experts->width * (is_v4 ? 1 : fields_size(fields, json, "n_shared_experts", 1, 0, 64));
    experts->scale =
        (float)fields_constant(fields, json, "routed_scaling_factor", is_v4 ? 1.5 : 2.5, 0, 1e6);
    experts->choice_bias = REQUIRED;

    static const char *const scorings[] = {"sigmoid", "sqrtsoftplus"};
    const json_t *scoring = json_member(json, "scoring_func");
    bool is_sigmoid =
        scoring ? !fields_choice(fields, scoring, "scoring_func", scorings, 1 + is_v4) : !is_v4;
    struct route_params *route = &experts->route;
    route->scoring = is_sigmoid ? SCORING_SIGMOID : SCORING_SQRT_SOFTPLUS;
    route->normalises = is_v4 || (!json_is_null(json_object_get(json, "norm_topk_prob")) &&
                                  fields_bool(fields, json, "norm_topk_prob", true));
    if (!is_v4) {
        route->n_groups = (uint32_t)fields_size(fields, json, "n_group", 8, 1, MAX_EXPERTS);
        route->n_kept_groups = (uint32_t)fields_size(
            fields, json, "topk_group", min_size(4, route->n_groups), 1, route->n_groups);
    }
    config_check_experts(fields, experts);
}

static void read_further_layers(struct fields *fields, const json_t *json,
                                struct model_config *config) {
    size_t n = fields_size(fields, json, "num_mtp_layers", 1, 0, MAX_LAYERS);
    config->n_further_layers =
        max_size(1, fields_size(fields, json, "num_nextn_predict_layers", n, 0, MAX_LAYERS));
}

static void read_indexer(struct fields *fields, const json_t *json, size_t n_chosen,
                         struct model_config *config) {
    config->indexer = (struct indexer_config){
        fields_size(fields, json, "index_n_heads", 64, 1, MAX_HEADS),
        fields_size(fields, json, "index_head_dim", 128, config->n_rotated, MAX_HEAD_SIZE),
        fields_size(fields, json, "index_topk", n_chosen, 1, MAX_CONTEXT)};
}

static void set_rotated(struct fields *fields, size_t n_rotated, size_t most,
                        struct model_config *config) {
    if (n_rotated < 2 || n_rotated % 2 != 0 || n_rotated > most)
        fields_fail(fields, ISOTILE_ERR_FORMAT,
                    "RoPE cannot turn %zu elements of a head; \"qk_rope_head_dim\" must be an even "
                    "number up to %zu",
                    n_rotated, most);
    else
        config->n_rotated = n_rotated;
}

/* ---- V3 and V3.2 ---- */

void config_read_deepseek_v3(struct fields *fields, json_t *json, struct model_config *config) {
    fields_add_defaults(fields, json, "{\"head_dim\": 1}"); /* which means nothing here */
    config_read_llama(fields, json, config);
    config->head_size = fields_size(fields, json, "qk_nope_head_dim", 128, 1, MAX_HEAD_SIZE);
    set_rotated(fields, fields_size(fields, json, "qk_rope_head_dim", 64, 0, MAX_WIDTH),
                MAX_HEAD_SIZE, config);
    bool has_query_rank = !json_is_null(json_object_get(json, "q_lora_rank"));
    config->latent = (struct latent_config){
        has_query_rank ? fields_size(fields, json, "q_lora_rank", 1536, 1, MAX_WIDTH) : 0,
        fields_size(fields, json, "kv_lora_rank", 512, 1, MAX_HEAD_SIZE),
        fields_size(fields, json, "v_head_dim", 128, 1, MAX_HEAD_SIZE),
        .pairs_rope = fields_bool(fields, json, "rope_interleave", true), .epsilon = 1e-6};
    config->n_kv_heads = 1;
    config->mlp_bias = ABSENT;
    read_experts(fields, json, false, &config->experts);
    read_further_layers(fields, json, config);

    const struct rope_config *rope = &config->ropes[MAIN_ROPE];
    double gain = rope_yarn_gain(rope->factor, rope->all_dim_strength);
    size_t n_dense = fields_size(fields, json, "first_k_dense_replace", 3, 0, INT32_MAX);
    for (size_t i = 0; i < config->n_layers; i++) {
        config->layers[i].has_experts = i >= n_dense;
        config->layers[i].attention_scale =
            (float)(gain * gain / sqrt((double)(config->head_size + config->n_rotated)));
    }
}

void config_read_deepseek_v32(struct fields *fields, json_t *json, struct model_config *config) {
    config_read_deepseek_v3(fields, json, config);
    if (config->latent.query_rank == 0)
        fields_fail(fields, ISOTILE_ERR_FORMAT, "the indexer needs a \"q_lora_rank\"");
    config->latent.pairs_rope = true;
    read_indexer(fields, json, 2048, config);
    static const char *const kinds[] = {"dense", "sparse"};
    const json_t *types = fields_per_layer(fields, json, "mlp_layer_types", config->n_layers);
    for (size_t i = 0; i < config->n_layers; i++) {
        config->layers[i].has_indexer = true;
        if (types)
            config->layers[i].has_experts =
                fields_choice(fields, json_array_get(types, i), "mlp_layer_types", kinds, 2);
    }
}

/* ---- V4 ---- */

enum v4_layer {
    V4_WINDOW,
    V4_INDEXED,
    V4_POOLED,
    N_V4_LAYERS
};

static const char *const v4_layer_names[] = {"sliding_attention", "compressed_sparse_attention",
                                             "heavily_compressed_attention"};
static const size_t v4_usual_rates[] = {0, 4, 128};

/* Older files name a layer's kind by its usual rate. */
static enum v4_layer read_v4_layer(struct fields *fields, const json_t *json, size_t n_layers,
                                   size_t layer) {
    const json_t *types = fields_per_layer(fields, json, "layer_types", n_layers);
    if (types)
        return fields_choice(fields, json_array_get(types, layer), "layer_types", v4_layer_names,
                             N_V4_LAYERS);
    const json_t *ratios = fields_per_layer(fields, json, "compress_ratios", n_layers);
    if (!ratios)
        return layer > 2 && layer % 2 ? V4_INDEXED : V4_POOLED;
    const json_t *ratio = json_array_get(ratios, layer);
    for (enum v4_layer kind = 0; kind < N_V4_LAYERS; kind++)
        if (json_is_number(ratio) && json_number_value(ratio) == (double)v4_usual_rates[kind])
            return kind;
    fields_fail(fields, ISOTILE_ERR_FORMAT, "\"compress_ratios\" may hold only 0, 4 and 128");
    return V4_WINDOW;
}

static void read_v4_layers(struct fields *fields, const json_t *json, struct model_config *config) {
    static const char *const old_keys[] = {NULL, "compress_rate_csa", "compress_rate_hca"};
    static const char *const routers[] = {"moe", "hash_moe"};
    size_t rates[N_V4_LAYERS] = {0};
    for (size_t kind = V4_INDEXED; kind < N_V4_LAYERS; kind++) {
        size_t rate = fields_size(fields, json_member(json, "compress_rates"), v4_layer_names[kind],
                                  v4_usual_rates[kind], 1, MAX_POOL_RATE);
        rates[kind] = fields_size(fields, json, old_keys[kind], rate, 1, MAX_POOL_RATE);
    }
    size_t window = fields_size(fields, json, "sliding_window", 128, 1, INT32_MAX);
    size_t n_hashed = fields_size(fields, json, "num_hash_layers", 3, 0, INT32_MAX);
    const json_t *types = fields_per_layer(fields, json, "mlp_layer_types", config->n_layers);
    for (size_t i = 0; i < config->n_layers; i++) {
        enum v4_layer kind = read_v4_layer(fields, json, config->n_layers, i);
        struct layer_config *layer = &config->layers[i];
        layer->window = (uint32_t)window;
        layer->pool_rate = (uint32_t)rates[kind];
        layer->rope = kind == V4_WINDOW ? WINDOW_ROPE : MAIN_ROPE;
        layer->has_indexer = kind == V4_INDEXED;
        layer->has_experts = true;
        layer->is_hashed =
            types ? fields_choice(fields, json_array_get(types, i), "mlp_layer_types", routers, 2)
                  : i < n_hashed;
    }
}

/* Returns the share of a head that it turns. An older file has one set of settings, whose scaling
 * is for the layers that pool, whose base is not, and which leaves the scores as they are. */
static double read_v4_rope(struct fields *fields, const json_t *json, struct rope_keys keys,
                           double theta, size_t context, struct rope_config *rope) {
    json_t *settings = config_gather_rope(fields, json, keys);
    if (!json_member(json_member(json, "rope_parameters"), keys.kind) &&
        !json_member(json_member(json, "rope_scaling"), keys.kind)) {
        json_object_del(settings, "rope_theta");
        theta = fields_constant(fields, json, keys.theta, theta, 1.001, 1e30);
        fields_add_defaults(fields, settings, "{\"attention_factor\": 1}");
    }
    config_parse_rope(fields, settings, theta, context, rope);
    double share = fields_number(fields, settings, "partial_rotary_factor", 0, 0, 1);
    json_decref(settings);
    return share;
}

void config_read_deepseek_v4(struct fields *fields, json_t *json, struct model_config *config) {
    fields_add_defaults(fields, json, "{\"intermediate_size\": 1}"); /* it has no dense layer */
    config_read_sizes(fields, json, config);
    read_v4_rope(fields, json, (struct rope_keys){"rope_theta", "main", true}, 1e4, config->context,
                 &config->ropes[WINDOW_ROPE]);
    double share = read_v4_rope(fields, json, (struct rope_keys){"compress_rope_theta", "compress"},
                                1.6e5, config->context, &config->ropes[MAIN_ROPE]);
    config->n_kv_heads = 1;
    config->qkv_bias = config->attention_output_bias = ABSENT;
    config_finish_shape(fields, config);
    size_t size = config->head_size;
    set_rotated(fields,
                share > 0 ? (size_t)(share * (double)size)
                          : fields_size(fields, json, "qk_rope_head_dim", size / 8, 0, MAX_WIDTH),
                size, config);
    config->latent =
        (struct latent_config){fields_size(fields, json, "q_lora_rank", 1024, 1, MAX_WIDTH),
                               size,
                               size,
                               fields_size(fields, json, "o_groups", 8, 1, MAX_HEADS),
                               fields_size(fields, json, "o_lora_rank", 1024, 1, MAX_WIDTH),
                               .epsilon = config->epsilon};
    if (config->n_heads * size % config->latent.n_output_groups != 0)
        fields_fail(fields, ISOTILE_ERR_FORMAT, "\"o_groups\" must divide the heads' %zu outputs",
                    config->n_heads * size);
    config->streams =
        (struct stream_config){fields_size(fields, json, "hc_mult", 4, 1, HYPER_MAX_STREAMS),
                               fields_size(fields, json, "hc_sinkhorn_iters", 20, 0, 1000),
                               fields_constant(fields, json, "hc_eps", 1e-6, 0, 1)};
    config->gate.limit = (float)fields_constant(fields, json, "swiglu_limit", 10, 1e-3, 1e30);
    read_experts(fields, json, true, &config->experts);
    read_further_layers(fields, json, config);
    read_indexer(fields, json, 512, config);
    read_v4_layers(fields, json, config);
}
