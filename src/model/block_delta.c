/* Gated DeltaNet, which a recurrent layer has in place of attention. */
#include "model/block_parts.h"

#include "ops/delta.h"

value_id block_recur(const struct builder *b, value_id x) {
    const struct model_config *config = &b->model->config;
    const struct layer_cache *cache = &b->places.caches[b->layer];
    struct graph_node node = {OP_DELTA, {.activation = config->activation, .delta = config->delta}};
    node.in[DELTA_CHANNELS] = block_project(b, ROLE_DELTA_CHANNELS, x);
    node.in[DELTA_STRENGTHS] = block_project(b, ROLE_DELTA_STRENGTHS, x);
    node.in[DELTA_STEPS] = block_project(b, ROLE_DELTA_STEPS, x);
    node.in[DELTA_TAPS] = block_weight(b, ROLE_DELTA_TAPS);
    node.in[DELTA_RATES] = block_weight(b, ROLE_DELTA_RATES);
    node.in[DELTA_STEP_BIAS] = block_weight(b, ROLE_DELTA_STEP_BIAS);
    node.in[DELTA_RUNS] = b->places.runs;
    node.in[DELTA_STATES] = graph_external(b->graph, &cache->states);
    node.in[DELTA_LOGS] = graph_external(b->graph, &cache->logs);
    value_id y = block_narrow(b, graph_apply(b->graph, node));
    y = block_norm(b, block_weights(b, ROLE_DELTA_NORM), y);
    value_id gate = block_gate(b, ROLE_DELTA_GATE, ACTIVATION_SILU, block_narrow(b, x));
    return block_project(b, ROLE_DELTA_OUTPUT, graph_binary(b->graph, OP_MULTIPLY, y, gate));
}
