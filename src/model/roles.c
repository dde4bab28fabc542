#include "model/roles.h"

#include "ops/delta.h"

static enum presence only_if(bool condition) {
    return condition ? REQUIRED : ABSENT;
}

static struct role_shape norm(const struct model_config *c, size_t size, bool is_present) {
    return (struct role_shape){size, 0, only_if(is_present), only_if(c->arch->is_gpt2),
                               .is_norm = true};
}

static struct role_shape mix(const struct model_config *c, size_t part, bool is_final) {
    size_t n = c->streams.count, n_logits = is_final ? n : n * (n + 2);
    return (struct role_shape){part != MIX_SCALES ? n_logits
                               : is_final         ? 1
                                                  : 3,
                               part ? 0 : n * c->width, only_if(n), .is_exact = true};
}

static struct role_shape of_residual(const struct model_config *c, enum weight_role role) {
    switch (role) {
    case ROLE_EMBEDDING:
    case ROLE_HEAD:
        return (struct role_shape){c->n_vocab, c->width, REQUIRED};
    case ROLE_POSITIONS:
        return (struct role_shape){c->context, c->width, only_if(c->arch->is_gpt2)};
    case ROLE_FINAL_NORM:
    case ROLE_ATTENTION_NORM:
    case ROLE_MLP_NORM:
        return norm(c, c->width, true);
    case ROLE_ATTENTION_RESULT_NORM:
    case ROLE_MLP_RESULT_NORM:
        return norm(c, c->width, c->arch->is_gemma);
    case ROLE_SINKS:
        return (struct role_shape){c->n_heads, 0, only_if(c->arch->has_sinks)};
    default:
        break;
    }
    if (role < FIRST_LAYER_ROLE)
        return mix(c, role - ROLE_FINAL_MIX, true);
    if (role >= ROLE_ATTENTION_MIX && role < ROLE_ROUTER)
        return mix(c, (role - ROLE_ATTENTION_MIX) % (MIX_BASES + 1), false);
    return (struct role_shape){0};
}

static struct role_shape of_mlp(const struct model_config *c, const struct layer_config *layer,
                                enum weight_role role) {
    const struct expert_config *e = &c->experts;
    size_t width = layer->has_experts && !c->arch->is_gemma4 ? e->shared_width : layer->mlp_width;
    enum presence routed = only_if(layer->has_experts);
    switch (role) {
    case ROLE_GATE:
    case ROLE_UP:
        if (c->arch->is_phi3)
            return (struct role_shape){width,     c->width,
                                       REQUIRED,  c->mlp_bias,
                                       2 * width, .map.first = role == ROLE_UP ? width : 0};
        return (struct role_shape){
            width, c->width, only_if(width && (role == ROLE_UP || !c->arch->is_gpt2)), c->mlp_bias};
    case ROLE_DOWN:
        return (struct role_shape){c->width, width, only_if(width), c->mlp_bias};
    case ROLE_ROUTER:
        return (struct role_shape){e->count, c->width, routed, e->bias, .is_exact = true};
    case ROLE_SHARED_GATE:
        return (struct role_shape){1, c->width, c->arch->is_qwen3_5 ? routed : ABSENT,
                                   .is_exact = true};
    case ROLE_CHOICE_BIAS:
        return (struct role_shape){e->count, 0,
                                   layer->is_hashed     ? IF_STORED
                                   : layer->has_experts ? e->choice_bias
                                                        : ABSENT};
    case ROLE_TOKEN_EXPERTS:
        return (struct role_shape){e->n_chosen, 0, only_if(layer->is_hashed), .n_rows = c->n_vocab};
    case ROLE_EXPERT_GATE:
    case ROLE_EXPERT_UP:
        return (struct role_shape){e->width, c->width, routed, e->bias};
    case ROLE_EXPERT_DOWN:
        return (struct role_shape){c->width, e->width, routed, e->bias};
    default:
        return (struct role_shape){0};
    }
}

static struct role_shape of_gemma4(const struct model_config *c, size_t index,
                                   enum weight_role role) {
    bool has_experts = c->layers[index].has_experts;
    size_t size = c->layer_inputs.width, all = index == 0 ? c->n_layers * size : 0;
    switch (role) {
    case ROLE_ROUTER_NORM:
    case ROLE_EXPERT_NORM:
    case ROLE_EXPERT_RESULT_NORM:
    case ROLE_SHARED_RESULT_NORM:
        return norm(c, c->width, has_experts);
    case ROLE_EXPERT_SCALES:
        return (struct role_shape){c->experts.count, 0, only_if(has_experts)};
    case ROLE_LAYER_SCALE: /* one stored number, repeated */
        return (struct role_shape){c->width, 0, REQUIRED, .n_stored = 1, .map.run = 1};
    case ROLE_INPUTS_TABLE:
        return (struct role_shape){c->layer_inputs.n_vocab, all, only_if(all)};
    case ROLE_INPUTS_PROJECTION:
        return (struct role_shape){all, c->width, only_if(all)};
    case ROLE_INPUTS_NORM:
        return norm(c, size, all);
    case ROLE_INPUT_GATE:
        return (struct role_shape){size, c->width, only_if(size)};
    case ROLE_INPUT_UP:
        return (struct role_shape){c->width, size, only_if(size)};
    case ROLE_INPUT_RESULT_NORM:
        return norm(c, c->width, size);
    default:
        return (struct role_shape){0};
    }
}

static struct role_shape of_heads(const struct model_config *c, const struct layer_config *layer,
                                  enum weight_role role) {
    size_t size = layer->head_size, n_query = c->n_heads * size;
    size_t n_kv = layer->n_kv_heads * size, n = role == ROLE_QUERY ? n_query : n_kv;
    if (layer->kv_distance && (role == ROLE_KEY || role == ROLE_VALUE || role == ROLE_KEY_NORM))
        return (struct role_shape){0};
    if (c->arch->is_qwen3_5 && (role == ROLE_QUERY || role == ROLE_ATTENTION_GATE)) {
        struct output_map map = {role == ROLE_QUERY ? 0 : size, size, 2 * size}; /* by turns */
        return (struct role_shape){n_query,     c->width,    REQUIRED,
                                   c->qkv_bias, 2 * n_query, .map = map};
    }
    if (role == ROLE_VALUE && c->arch->is_gemma4 && !layer->window)
        return (struct role_shape){n, c->width, c->full_values, c->qkv_bias};
    switch (role) {
    case ROLE_QUERY:
    case ROLE_KEY:
    case ROLE_VALUE:
        if (c->arch->is_gpt2 || c->arch->is_phi3) { /* one tensor has the three */
            size_t first = role == ROLE_QUERY ? 0 : n_query + (role - ROLE_KEY) * n_kv;
            return (struct role_shape){n,           c->width,           REQUIRED,
                                       c->qkv_bias, n_query + 2 * n_kv, .map.first = first};
        }
        return (struct role_shape){n, c->width, REQUIRED, c->qkv_bias};
    case ROLE_QUERY_NORM:
    case ROLE_KEY_NORM:
        return norm(c, size, c->arch->has_qk_norm);
    case ROLE_ATTENTION_OUTPUT:
        return (struct role_shape){c->width, n_query, REQUIRED, c->attention_output_bias};
    default:
        return (struct role_shape){0};
    }
}

/* An error in a step or a strength lasts, and their matrices are small. */
static struct role_shape of_delta(const struct model_config *c, enum weight_role role) {
    const struct delta_params *d = &c->delta;
    switch (role) {
    case ROLE_DELTA_CHANNELS:
        return (struct role_shape){delta_channels(d), c->width, REQUIRED};
    case ROLE_DELTA_GATE:
        return (struct role_shape){delta_value_channels(d), c->width, REQUIRED};
    case ROLE_DELTA_STRENGTHS:
    case ROLE_DELTA_STEPS:
        return (struct role_shape){d->n_value_heads, c->width, REQUIRED, .is_exact = true};
    case ROLE_DELTA_TAPS:
        return (struct role_shape){delta_channels(d), 0, REQUIRED, .n_rows = d->n_taps,
                                   .is_turned = true};
    case ROLE_DELTA_RATES:
    case ROLE_DELTA_STEP_BIAS:
        return (struct role_shape){d->n_value_heads, 0, REQUIRED};
    case ROLE_DELTA_NORM: /* which alone is stored with its one */
        return (struct role_shape){d->value_size, 0, REQUIRED};
    case ROLE_DELTA_OUTPUT:
        return (struct role_shape){c->width, delta_value_channels(d), REQUIRED};
    default:
        return (struct role_shape){0};
    }
}

/* The entries of a layer with an indexer overlap, so its tokens give twice the values. */
static struct role_shape pooling(const struct model_config *c, const struct layer_config *layer,
                                 size_t part, size_t size) {
    size_t n_values = layer->pool_rate && layer->has_indexer ? 2 * size : size;
    enum presence if_pooled = only_if(layer->pool_rate);
    if (part == POOL_NORM)
        return (struct role_shape){size, 0, REQUIRED, only_if(!layer->pool_rate)};
    if (part == POOL_GATE_BIASES)
        return (struct role_shape){n_values, 0, if_pooled, .n_rows = layer->pool_rate};
    return (struct role_shape){n_values, c->width, part ? if_pooled : REQUIRED};
}

/* What both kinds of latent attention have. */
static struct role_shape of_latent(const struct model_config *c, const struct layer_config *layer,
                                   enum weight_role role) {
    const struct indexer_config *indexer = &c->indexer;
    size_t rank = c->latent.query_rank;
    if (role >= ROLE_POOL && role <= ROLE_POOL + POOL_NORM && layer->pool_rate)
        return pooling(c, layer, role - ROLE_POOL, c->latent.size);
    if (role >= ROLE_INDEX_KEY && role <= ROLE_INDEX_KEY + POOL_NORM && layer->has_indexer)
        return pooling(c, layer, role - ROLE_INDEX_KEY, indexer->head_size);
    switch (role) {
    case ROLE_QUERY_LATENT:
        return (struct role_shape){rank, c->width, only_if(rank), c->qkv_bias};
    case ROLE_QUERY_LATENT_NORM:
        return norm(c, rank, rank);
    case ROLE_LATENT_NORM:
        return norm(c, c->latent.size, true);
    case ROLE_INDEX_QUERY:
        return (struct role_shape){indexer->n_heads * indexer->head_size, rank,
                                   only_if(layer->has_indexer)};
    case ROLE_INDEX_WEIGHTS:
        return (struct role_shape){indexer->n_heads, c->width, only_if(layer->has_indexer),
                                   .is_exact = true};
    default:
        return (struct role_shape){0};
    }
}

/* Each stored matrix is split into its part with RoPE and its part without, or its keys and its
 * values. */
static struct role_shape of_mla(const struct model_config *c, const struct layer_config *layer,
                                enum weight_role role) {
    const struct latent_config *l = &c->latent;
    size_t n = c->n_heads, plain = c->head_size, rotated = c->n_rotated, head = plain + rotated;
    size_t n_inputs = l->query_rank ? l->query_rank : c->width, n_up = n * (plain + l->value_size);
    switch (role) {
    case ROLE_QUERY:
        return (struct role_shape){n * plain, n_inputs, REQUIRED, .n_stored = n * head,
                                   .map = {0, plain, head}};
    case ROLE_QUERY_ROPE:
        return (struct role_shape){n * rotated, n_inputs, REQUIRED, .n_stored = n * head,
                                   .map = {plain, rotated, head, l->pairs_rope}};
    case ROLE_LATENT:
        return (struct role_shape){l->size, c->width, REQUIRED, c->qkv_bias, l->size + rotated};
    case ROLE_LATENT_ROPE:
        return (struct role_shape){
            rotated,     c->width,          REQUIRED,
            c->qkv_bias, l->size + rotated, .map = {l->size, rotated, rotated, l->pairs_rope}};
    case ROLE_KEY_UP:
        return (struct role_shape){l->size, plain, REQUIRED, ABSENT, n_up, n, .is_turned = true};
    case ROLE_VALUE_UP:
        return (struct role_shape){l->value_size, l->size, REQUIRED,          ABSENT,
                                   n_up,          n,       .map.first = plain};
    case ROLE_ATTENTION_OUTPUT:
        return (struct role_shape){c->width, n * l->value_size, REQUIRED, c->attention_output_bias};
    default:
        return of_latent(c, layer, role);
    }
}

static struct role_shape of_pooled(const struct model_config *c, const struct layer_config *layer,
                                   enum weight_role role) {
    const struct latent_config *l = &c->latent;
    size_t n_query = c->n_heads * l->size, n_grouped = l->n_output_groups * l->output_rank;
    switch (role) {
    case ROLE_QUERY:
        return (struct role_shape){n_query, l->query_rank, REQUIRED};
    case ROLE_LATENT:
        return (struct role_shape){l->size, c->width, REQUIRED};
    case ROLE_OUTPUT_GROUPS:
        return (struct role_shape){l->output_rank, n_query / l->n_output_groups, REQUIRED,
                                   .n_stored = n_grouped, .n_members = l->n_output_groups};
    case ROLE_ATTENTION_OUTPUT:
        return (struct role_shape){c->width, n_grouped, REQUIRED};
    default:
        return of_latent(c, layer, role);
    }
}

struct role_shape role_shape(const struct model_config *c, size_t index, enum weight_role role) {
    const struct layer_config *layer = &c->layers[index];
    struct role_shape shape = of_residual(c, role);
    if (shape.weight == ABSENT)
        shape = of_mlp(c, layer, role);
    if (shape.weight == ABSENT && c->arch->is_gemma4)
        shape = of_gemma4(c, index, role);
    if (shape.weight != ABSENT)
        return shape;
    if (layer->is_recurrent)
        return of_delta(c, role);
    return c->arch->attention == ATTENTION_HEADS    ? of_heads(c, layer, role)
           : c->arch->attention == ATTENTION_LATENT ? of_mla(c, layer, role)
                                                    : of_pooled(c, layer, role);
}
