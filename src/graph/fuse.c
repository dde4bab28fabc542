/* Fusion. Each rule folds the producer of a value into its only consumer, where the fused operator
 * is defined as exactly those two steps, so no bit changes. The result takes the consumer's place,
 * where all its inputs exist. Matmuls that share their input are then joined as branches. */
#include "graph/graph.h"

#include <stdlib.h>

#define REMOVED OP_KIND_COUNT

struct value_use {
    struct graph_node *producer;
    size_t n_readers;
};

struct fusion {
    struct graph *graph;
    struct value_use *uses;
};

static const struct tensor *tensor_of(const struct fusion *fusion, value_id value) {
    return &fusion->graph->values[value].tensor;
}

/* The node that makes `value`, if it is of this kind and nobody else reads the value. */
static struct graph_node *sole_producer(const struct fusion *fusion, value_id value,
                                        enum op_kind kind) {
    const struct value_use *use = &fusion->uses[value];
    bool is_private = use->n_readers == 1 && !fusion->graph->values[value].is_output;
    return is_private && use->producer && use->producer->kind == kind ? use->producer : NULL;
}

/* A matmul's steps in their order. One can be added only after those that it has. */
enum matmul_step {
    STEP_PRODUCT,
    STEP_BIAS,
    STEP_ACTIVATION,
    STEP_GATE,
    STEP_RESIDUAL
};

static enum matmul_step last_step(const struct graph_node *matmul) {
    return matmul->in[MATMUL_RESIDUAL]                    ? STEP_RESIDUAL
           : matmul->params.is_gated                      ? STEP_GATE
           : matmul->params.activation != ACTIVATION_NONE ? STEP_ACTIVATION
           : matmul->in[MATMUL_BIAS]                      ? STEP_BIAS
                                                          : STEP_PRODUCT;
}

static struct graph_node *matmul_before(const struct fusion *fusion, value_id value,
                                        enum matmul_step step) {
    struct graph_node *matmul = sole_producer(fusion, value, OP_MATMUL);
    if (!matmul && (step == STEP_ACTIVATION || step == STEP_GATE))
        matmul = sole_producer(fusion, value, OP_GROUPED_MATMUL);
    return matmul && last_step(matmul) < step ? matmul : NULL;
}

static bool can_share_input(const struct fusion *fusion, const struct graph_node *a,
                            const struct graph_node *b) {
    return a->kind == b->kind && a->in[MATMUL_X] == b->in[MATMUL_X] &&
           a->in[MATMUL_SLOTS] == b->in[MATMUL_SLOTS] &&
           tensor_of(fusion, a->in[MATMUL_WEIGHT])->type ==
               tensor_of(fusion, b->in[MATMUL_WEIGHT])->type;
}

/* Moves `producer` to `consumer`'s place, with the consumer's result. */
static void replace(struct graph_node *consumer, struct graph_node *producer) {
    producer->out[0] = consumer->out[0];
    producer->stage = consumer->stage;
    *consumer = *producer;
    producer->kind = REMOVED;
}

static void take_branch(struct graph_node *matmul, size_t branch, struct graph_node *other) {
    matmul->in[MATMUL_WEIGHT + branch] = other->in[MATMUL_WEIGHT];
    matmul->in[MATMUL_BIAS + branch] = other->in[MATMUL_BIAS];
    other->kind = REMOVED;
}

static void fuse_add(const struct fusion *fusion, struct graph_node *add) {
    bool is_bias = tensor_of(fusion, add->in[1])->shape[0] == 1;
    for (size_t side = 0; side < (is_bias ? 1 : 2); side++) {
        struct graph_node *matmul =
            matmul_before(fusion, add->in[side], is_bias ? STEP_BIAS : STEP_RESIDUAL);
        if (matmul) {
            matmul->in[is_bias ? MATMUL_BIAS : MATMUL_RESIDUAL] = add->in[1 - side];
            replace(add, matmul);
            return;
        }
    }
}

static void fuse_activate(const struct fusion *fusion, struct graph_node *activate) {
    struct graph_node *matmul = matmul_before(fusion, activate->in[0], STEP_ACTIVATION);
    if (matmul) {
        matmul->params.activation = activate->params.activation;
        matmul->params.gate = activate->params.gate;
        replace(activate, matmul);
    }
}

static void fuse_multiply(const struct fusion *fusion, struct graph_node *multiply) {
    struct graph_node *gate = matmul_before(fusion, multiply->in[0], STEP_GATE);
    struct graph_node *up = matmul_before(fusion, multiply->in[1], STEP_ACTIVATION);
    if (gate && up && can_share_input(fusion, gate, up) &&
        gate->params.gate.limit == multiply->params.gate.limit) {
        take_branch(gate, 1, up);
        gate->params.is_gated = true;
        gate->params.gate.offset = multiply->params.gate.offset;
        replace(multiply, gate);
    }
}

static void fuse_rope(const struct fusion *fusion, struct graph_node *rope) {
    struct graph_node *norm = sole_producer(fusion, rope->in[0], OP_NORM);
    if (norm && norm->in[1] && !norm->params.is_centred && !norm->in[2] && !rope->in[2] &&
        tensor_of(fusion, norm->in[1])->shape[1] == rope->params.head_size) {
        rope->in[0] = norm->in[0];
        rope->in[2] = norm->in[1];
        rope->params.epsilon = norm->params.epsilon;
        norm->kind = REMOVED;
    }
}

static void (*const rules[OP_KIND_COUNT])(const struct fusion *, struct graph_node *) = {
    [OP_ADD] = fuse_add,
    [OP_ACTIVATE] = fuse_activate,
    [OP_MULTIPLY] = fuse_multiply,
    [OP_ROPE] = fuse_rope,
};

/* Only weights and biases from outside are sure to exist at the earlier place. */
static bool is_branch(const struct fusion *fusion, const struct graph_node *node) {
    const struct graph_value *values = fusion->graph->values;
    return node->kind == OP_MATMUL && last_step(node) <= STEP_BIAS && !node->out[1] &&
           values[node->in[MATMUL_WEIGHT]].kind == VALUE_EXTERNAL &&
           values[node->in[MATMUL_BIAS]].kind == VALUE_EXTERNAL;
}

static void join_branches(const struct fusion *fusion, struct graph_node *first,
                          struct graph_node *end) {
    size_t n_branches = 1;
    for (struct graph_node *other = first + 1; other < end && n_branches < MATMUL_MAX_BRANCHES;
         other++) {
        if (is_branch(fusion, other) && can_share_input(fusion, first, other)) {
            first->out[n_branches] = other->out[0];
            take_branch(first, n_branches++, other);
        }
    }
}

isotile_status graph_fuse(struct graph *graph, isotile_error *err) {
    struct fusion fusion = {graph, calloc(graph->n_values + 1, sizeof *fusion.uses)};
    if (graph->failed || !fusion.uses) {
        free(fusion.uses);
        return error_no_memory(err);
    }
    struct graph_node *nodes = graph->nodes, *end = nodes + graph->n_nodes;
    for (struct graph_node *node = nodes; node < end; node++)
        for (size_t i = 0; i < OP_MAX_INPUTS; i++)
            fusion.uses[node->in[i]].n_readers++;
    for (struct graph_node *node = nodes; node < end; node++) {
        if (rules[node->kind])
            rules[node->kind](&fusion, node);
        if (node->out[0] && !node->out[1])
            fusion.uses[node->out[0]].producer = node;
    }
    graph->n_nodes = 0;
    for (struct graph_node *node = nodes; node < end; node++) {
        if (is_branch(&fusion, node))
            join_branches(&fusion, node, end);
        if (node->kind != REMOVED)
            nodes[graph->n_nodes++] = *node;
    }
    free(fusion.uses);
    return ISOTILE_OK;
}
