/* The MLP, and experts with or without a shared one. */
#include "model/block_parts.h"

#include "ops/experts.h"

/* With `slots`, the roles are stacks of experts. */
static value_id project(const struct builder *b, enum weight_role role, value_id x,
                        value_id slots) {
    return slots ? block_grouped(b, role, x, slots) : block_project(b, role, x);
}

/* All of an MLP before its last matrix, or nothing if the layer has no such MLP. */
static value_id widen(const struct builder *b, enum weight_role gate, value_id x, value_id slots) {
    const struct model_config *config = &b->model->config;
    enum weight_role up = gate + 1;
    if (!block_weights(b, up).weight)
        return NO_VALUE;
    bool is_gated = block_weights(b, gate).weight != NULL;
    struct op_params params = {.activation = config->activation, .gate = config->gate};
    value_id hidden = project(b, is_gated ? gate : up, x, slots);
    hidden = block_op(b, OP_ACTIVATE, params, hidden, NO_VALUE);
    params.activation = ACTIVATION_NONE;
    return is_gated ? block_op(b, OP_MULTIPLY, params, hidden, project(b, up, x, slots)) : hidden;
}

static value_id finish_mlp(const struct builder *b, value_id hidden) {
    return hidden ? block_project(b, ROLE_DOWN, hidden) : NO_VALUE;
}

static value_id run_experts(const struct builder *b, value_id x, value_id slots) {
    return block_grouped(b, ROLE_EXPERT_DOWN, widen(b, ROLE_EXPERT_GATE, x, slots), slots);
}

/* Returns the experts. Their weights are the next value. */
static value_id route(const struct builder *b, value_id x) {
    const struct expert_config *experts = &b->model->config.experts;
    struct graph_node node = {
        OP_ROUTE,
        {.scale = experts->scale, .n_parts = (uint32_t)experts->n_chosen, .route = experts->route}};
    node.in[ROUTE_LOGITS] = block_project(b, ROLE_ROUTER, x);
    if (block_config(b)->is_hashed)
        node.in[ROUTE_GIVEN] = graph_binary(b->graph, OP_GATHER, block_narrow(b, b->tokens),
                                            block_weight(b, ROLE_TOKEN_EXPERTS));
    else
        node.in[ROUTE_BIAS] = block_weight(b, ROLE_CHOICE_BIAS);
    if (b->experts.loads && !b->experts.dispatcher) {
        struct tensor loads = tensor_matrix(b->experts.loads + b->layer * experts->count, DTYPE_U8,
                                            experts->count, sizeof *b->experts.loads);
        loads.is_on_host = true;
        node.in[ROUTE_LOADS] = graph_external(b->graph, &loads);
    }
    return graph_apply(b->graph, node);
}

/* Each expert may have a factor of its own. */
static value_id weigh(const struct builder *b, value_id experts) {
    const struct weight *scales = block_weights(b, ROLE_EXPERT_SCALES).weight;
    if (!scales)
        return experts + ROUTE_WEIGHTS;
    struct tensor column =
        tensor_matrix(scales->tensor.data, DTYPE_F32, scales->tensor.shape[1], 1);
    return graph_binary(
        b->graph, OP_MULTIPLY, experts + ROUTE_WEIGHTS,
        graph_binary(b->graph, OP_GATHER, experts, graph_external(b->graph, &column)));
}

/* In Gemma 4, the router, the experts and the MLP beside them each have norms of their own. */
value_id block_feed_forward(const struct builder *b, value_id residual) {
    value_id x = block_norm(b, block_weights(b, ROLE_MLP_NORM), residual);
    if (!block_config(b)->has_experts)
        return finish_mlp(b, widen(b, ROLE_GATE, x, NO_VALUE));
    bool is_apart = block_weights(b, ROLE_EXPERT_NORM).weight != NULL;
    value_id for_router = x, for_experts = x;
    if (is_apart) {
        for_router = block_scale(b, block_norm(b, block_weights(b, ROLE_ROUTER_NORM), residual),
                                 1 / sqrtf((float)b->model->config.width));
        for_experts = block_norm(b, block_weights(b, ROLE_EXPERT_NORM), residual);
    }
    value_id experts = route(b, for_router), results, shared;
    if (b->experts.dispatcher) { /* the shared expert's halves run beside the two exchanges */
        struct dispatch dispatch = {b->experts.dispatcher, b->graph, b->layer, experts};
        dispatch_send(&dispatch, for_experts);
        shared = widen(b, ROLE_GATE, x, NO_VALUE);
        value_id slots, rows = dispatch_receive(&dispatch, &slots);
        dispatch_return(&dispatch, run_experts(b, rows, slots));
        shared = finish_mlp(b, shared);
        results = dispatch_collect(&dispatch);
    } else {
        results = run_experts(b, for_experts, experts);
        shared = finish_mlp(b, widen(b, ROLE_GATE, x, NO_VALUE));
    }
    if (block_weights(b, ROLE_SHARED_GATE).weight)
        shared = block_op(b, OP_COMBINE, (struct op_params){.n_parts = 1}, shared,
                          block_gate(b, ROLE_SHARED_GATE, ACTIVATION_SIGMOID, x));
    struct graph_node node = {OP_COMBINE, {.n_parts = (uint32_t)b->model->config.experts.n_chosen}};
    node.in[COMBINE_PARTS] = results;
    node.in[COMBINE_WEIGHTS] = weigh(b, experts);
    node.in[COMBINE_SHARED] = is_apart ? NO_VALUE : shared;
    value_id y = graph_apply(b->graph, node);
    if (!is_apart)
        return y;
    y = block_norm(b, block_weights(b, ROLE_EXPERT_RESULT_NORM), y);
    return graph_binary(b->graph, OP_ADD, y,
                        block_norm(b, block_weights(b, ROLE_SHARED_RESULT_NORM), shared));
}
