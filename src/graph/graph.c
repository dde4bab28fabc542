#include "graph/graph.h"

#include "base/buf.h"
#include "ops/delta.h"
#include "ops/experts.h"
#include "ops/latent.h"
#include "ops/sample.h"

#include <stdlib.h>

void graph_free(struct graph *graph) {
    free(graph->values);
    free(graph->nodes);
    *graph = (struct graph){0};
}

value_id graph_add_value(struct graph *graph, struct graph_value value) {
    if (graph->failed ||
        !ARRAY_RESERVE(graph->values, graph->values_capacity, graph->n_values + 2)) {
        graph->failed = true;
        return NO_VALUE;
    }
    if (graph->n_values == 0)
        graph->values[graph->n_values++] = (struct graph_value){0};
    graph->values[graph->n_values] = value;
    return (value_id)graph->n_values++;
}

value_id graph_external(struct graph *graph, const struct tensor *tensor) {
    return tensor_exists(tensor)
               ? graph_add_value(graph, (struct graph_value){VALUE_EXTERNAL, *tensor})
               : NO_VALUE;
}

value_id graph_control(struct graph *graph, enum dtype type, size_t symbol, size_t n_columns) {
    return graph_add_value(graph, (struct graph_value){VALUE_INPUT,
                                                       tensor_matrix(NULL, type, 0, n_columns),
                                                       symbol, .is_control = true});
}

void graph_add_node(struct graph *graph, struct graph_node node) {
    graph->failed =
        graph->failed || !ARRAY_RESERVE(graph->nodes, graph->nodes_capacity, graph->n_nodes + 1);
    if (!graph->failed)
        graph->nodes[graph->n_nodes++] = node;
}

value_id graph_result(struct graph *graph, enum dtype type, size_t symbol, size_t n_columns,
                      bool is_control) {
    return graph_add_value(graph, (struct graph_value){VALUE_COMPUTED,
                                                       tensor_matrix(NULL, type, 0, n_columns),
                                                       symbol, .is_control = is_control});
}

void graph_add_call(struct graph *graph, struct graph_node node) {
    node.stage = graph->stage;
    node.place = PLACE_CALL;
    graph_add_node(graph, node);
}

const struct graph_value *graph_find(const struct graph *graph, value_id value) {
    static const struct graph_value absent;
    return graph->failed ? &absent : &graph->values[value];
}

void graph_mark_output(struct graph *graph, value_id value) {
    if (!graph->failed)
        graph->values[value].is_output = true;
}

static size_t columns(const struct graph *graph, const struct graph_node *node, size_t input) {
    return graph->values[node->in[input]].tensor.shape[1];
}

/* 0 if there is no result. */
static size_t infer_columns(const struct graph *graph, const struct graph_node *node) {
    const struct op_params *params = &node->params;
    const size_t *weight = graph->values[node->in[MATMUL_WEIGHT]].tensor.shape;
    const size_t *records = graph->values[node->in[LATENT_RECORDS]].tensor.shape;
    size_t first = columns(graph, node, 0), second = columns(graph, node, 1);
    switch (node->kind) {
    case OP_EMBED:
        return second;
    case OP_GATHER:
        return first * second;
    case OP_MATMUL:
        return weight[0];
    case OP_GROUPED_MATMUL:
        return weight[0] *
               (node->in[MATMUL_SLOTS] ? columns(graph, node, MATMUL_SLOTS) : weight[2]);
    case OP_ROPE_TABLE:
        return 2 * second;
    case OP_JOIN:
        return first + second;
    case OP_COMBINE:
        return first / params->n_parts * (second / params->n_parts);
    case OP_ROUTE:
    case OP_HYPER_WEIGHTS:
    case OP_INDEX:
        return params->n_parts;
    case OP_LATENT_ATTENTION:
        return first / records[2] * params->head_size;
    case OP_POOL:
    case OP_SLICE:
        return params->head_size;
    case OP_DELTA:
        return delta_value_channels(&params->delta);
    case OP_KV_APPEND:
    case OP_LATENT_APPEND:
        return 0;
    case OP_SAMPLE:
        return sizeof(struct sample_result);
    default:
        return first;
    }
}

static enum dtype infer_type(const struct graph *graph, const struct graph_node *node) {
    bool gives_indices = node->kind == OP_FEED || node->kind == OP_ROUTE || node->kind == OP_INDEX;
    return node->kind == OP_GATHER   ? graph->values[node->in[1]].tensor.type
           : node->kind == OP_SAMPLE ? DTYPE_U8
           : gives_indices           ? DTYPE_I32
                                     : DTYPE_F32;
}

static size_t infer_second_columns(const struct graph *graph, const struct graph_node *node) {
    size_t n = node->params.n_parts;
    if (node->kind == OP_HYPER_WEIGHTS && columns(graph, node, HYPER_LOGITS) > n)
        return n * (n + 1);
    return node->kind == OP_ROUTE ? n : 0;
}

/* Every result has the rows of the first input. */
value_id graph_apply(struct graph *graph, struct graph_node node) {
    if (graph->failed)
        return NO_VALUE;
    size_t symbol = graph->values[node.in[0]].symbol;
    const size_t n_columns[] = {infer_columns(graph, &node), infer_second_columns(graph, &node)};
    const enum dtype types[] = {infer_type(graph, &node), DTYPE_F32};
    for (size_t i = 0; i < COUNT_OF(types) && n_columns[i]; i++)
        node.out[i] = graph_result(graph, types[i], symbol, n_columns[i], false);
    node.stage = graph->stage;
    graph_add_node(graph, node);
    return node.out[0];
}
