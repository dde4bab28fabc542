/* Placement. An operator that the device lacks runs on the host, with copies to and fro. */
#include "graph/graph.h"

#include "base/buf.h"

#include <stdlib.h>

struct placer {
    struct graph *graph;
    struct device *device;
    value_id *twins; /* of each value: its copy on the other side, once there is one */
    uint64_t fallbacks;
};

static bool is_on_host(const struct placer *placer, value_id value) {
    return placer->graph->values[value].tensor.is_on_host;
}

static value_id add_twin(struct placer *placer, value_id value) {
    struct graph_value twin = placer->graph->values[value];
    twin.tensor.data = NULL;
    twin.tensor.is_on_host = !twin.tensor.is_on_host;
    twin.symbol = twin.kind == VALUE_EXTERNAL ? FIXED_ROWS : twin.symbol;
    twin.kind = VALUE_COMPUTED;
    twin.is_output = twin.is_control = false;
    return graph_add_value(placer->graph, twin);
}

static void add_copy(struct placer *placer, value_id from, value_id to, size_t stage) {
    graph_add_node(
        placer->graph,
        (struct graph_node){.in = {from}, .out = {to}, .stage = stage, .place = PLACE_COPY});
}

static value_id bring(struct placer *placer, value_id value, bool to_host, size_t stage) {
    const struct graph_value *entry = &placer->graph->values[value];
    bool stays = entry->is_control || (entry->kind == VALUE_EXTERNAL && entry->tensor.is_on_host);
    if (!value || is_on_host(placer, value) == to_host || stays)
        return value;
    if (!placer->twins[value]) {
        placer->twins[value] = add_twin(placer, value);
        add_copy(placer, value, placer->twins[value], stage);
    }
    return placer->twins[value];
}

/* A weight matrix lies in the device's own layout, which no other can read. */
static isotile_status check_movable(const struct device *device, const struct graph_node *node,
                                    isotile_error *err) {
    if (node->kind != OP_MATMUL && node->kind != OP_GROUPED_MATMUL && node->kind != OP_EMBED)
        return ISOTILE_OK;
    return error_set(err, ISOTILE_ERR_UNSUPPORTED,
                     "the operator \"%s\" cannot run on the CPU with its weights on the device, "
                     "whose library lacks %s; update the library, or use --device cpu",
                     op_table[node->kind].name, device->missing);
}

static void place_call(struct placer *placer, struct graph_node node) {
    for (size_t i = 0; i < OP_MAX_INPUTS; i++)
        node.in[i] = bring(placer, node.in[i], node.call.reads_on_host, node.stage);
    graph_add_node(placer->graph, node);
}

static isotile_status place_node(struct placer *placer, struct graph_node node,
                                 isotile_error *err) {
    struct graph *graph = placer->graph;
    if (node.place == PLACE_CALL) {
        place_call(placer, node);
        return ISOTILE_OK;
    }
    struct op op = {node.kind, node.params};
    for (size_t i = 0; i < OP_MAX_INPUTS; i++)
        op.in[i] = graph->values[node.in[i]].tensor;
    bool is_bookkeeping = node.kind == OP_GATHER && graph->values[node.in[0]].is_control &&
                          graph->values[node.in[1]].is_control;
    bool falls_back = !is_bookkeeping && !device_can_run(placer->device, &op);
    if (falls_back)
        TRY(check_movable(placer->device, &node, err));
    placer->fallbacks |= (uint64_t)falls_back << node.kind;
    node.place = is_bookkeeping ? PLACE_CONTROL : falls_back ? PLACE_HOST : PLACE_DEVICE;
    for (size_t i = 0; i < OP_MAX_INPUTS; i++)
        node.in[i] = bring(placer, node.in[i], falls_back, node.stage);
    /* A device may choose its calls by the experts that the host has chosen. */
    struct graph_value *first = &graph->values[node.out[0]];
    if (is_bookkeeping || (falls_back && node.kind == OP_ROUTE))
        first->is_control = first->tensor.is_on_host = true;
    struct graph_node placed = node;
    for (size_t i = 0; falls_back && i < OP_MAX_OUTPUTS; i++)
        if (node.out[i] && !is_on_host(placer, node.out[i]))
            placed.out[i] = placer->twins[node.out[i]] = add_twin(placer, node.out[i]);
    graph_add_node(graph, placed);
    for (size_t i = 0; i < OP_MAX_OUTPUTS; i++)
        if (placed.out[i] != node.out[i])
            add_copy(placer, placed.out[i], node.out[i], node.stage);
    return ISOTILE_OK;
}

/* Between two operators on the host, a value need not visit the device. */
static void drop_unread_copies(struct graph *graph, bool *is_read) {
    size_t n_kept = 0;
    for (size_t n = 0; n < graph->n_nodes; n++)
        for (size_t i = 0; i < OP_MAX_INPUTS; i++)
            is_read[graph->nodes[n].in[i]] = true;
    for (size_t n = 0; n < graph->n_nodes; n++) {
        value_id result = graph->nodes[n].out[0];
        if (graph->nodes[n].place != PLACE_COPY || is_read[result] ||
            graph->values[result].is_output)
            graph->nodes[n_kept++] = graph->nodes[n];
    }
    graph->n_nodes = n_kept;
}

_Static_assert(OP_KIND_COUNT <= 64, "each kind has a bit in `fallbacks`");

isotile_status graph_place(struct graph *graph, struct device *device, uint64_t *fallbacks,
                           isotile_error *err) {
    *fallbacks = 0;
    for (size_t v = 0; v < graph->n_values; v++) {
        graph->values[v].is_control &= device->host != NULL;
        graph->values[v].tensor.is_on_host |= graph->values[v].is_control;
    }
    if (!device->host)
        return ISOTILE_OK;
    struct graph_node *nodes = graph->nodes;
    size_t n_nodes = graph->n_nodes;
    struct placer placer = {graph, device, calloc(graph->n_values + 1, sizeof *placer.twins)};
    graph->nodes = NULL;
    graph->n_nodes = graph->nodes_capacity = 0;
    graph->failed |= !placer.twins;
    isotile_status status = ISOTILE_OK;
    for (size_t n = 0; n < n_nodes && status == ISOTILE_OK && !graph->failed; n++)
        status = place_node(&placer, nodes[n], err);
    bool *is_read = graph->failed ? NULL : calloc(graph->n_values + 1, sizeof *is_read);
    if (is_read)
        drop_unread_copies(graph, is_read);
    else
        status = error_no_memory(err);
    *fallbacks = placer.fallbacks;
    free(is_read);
    free(placer.twins);
    free(nodes);
    return status;
}
