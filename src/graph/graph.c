#include "graph/graph.h"

#include "base/buf.h"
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

value_id graph_input(struct graph *graph, enum dtype type, size_t symbol, size_t n_columns) {
    return graph_add_value(
        graph, (struct graph_value){VALUE_INPUT, tensor_matrix(NULL, type, 0, n_columns), symbol});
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

void graph_mark_output(struct graph *graph, value_id value) {
    if (!graph->failed)
        graph->values[value].is_output = true;
}

/* Every result has the rows of the first input. */
static struct tensor infer_result(const struct graph *graph, const struct graph_node *node) {
    const struct tensor *first = &graph->values[node->in[0]].tensor;
    const struct tensor *second = &graph->values[node->in[1]].tensor;
    switch (node->kind) {
    case OP_EMBED:
        return tensor_matrix(NULL, DTYPE_F32, 0, second->shape[1]);
    case OP_GATHER:
        return tensor_matrix(NULL, second->type, 0, second->shape[1]);
    case OP_MATMUL:
        return tensor_matrix(NULL, DTYPE_F32, 0,
                             graph->values[node->in[MATMUL_WEIGHT]].tensor.shape[0]);
    case OP_ROPE_TABLE:
        return tensor_matrix(NULL, DTYPE_F32, 0, 2 * second->shape[1]);
    case OP_JOIN:
        return tensor_matrix(NULL, DTYPE_F32, 0, first->shape[1] + second->shape[1]);
    case OP_FEED:
        return tensor_matrix(NULL, DTYPE_I32, 0, 1);
    case OP_KV_APPEND:
        return (struct tensor){0};
    case OP_SAMPLE:
        return tensor_matrix(NULL, DTYPE_U8, 0, sizeof(struct sample_result));
    default:
        return tensor_matrix(NULL, DTYPE_F32, 0, first->shape[1]);
    }
}

value_id graph_apply(struct graph *graph, struct graph_node node) {
    if (graph->failed)
        return NO_VALUE;
    struct graph_value result = {VALUE_COMPUTED, infer_result(graph, &node),
                                 graph->values[node.in[0]].symbol};
    if (tensor_exists(&result.tensor))
        node.out[0] = graph_add_value(graph, result);
    node.stage = graph->stage;
    graph_add_node(graph, node);
    return node.out[0];
}
