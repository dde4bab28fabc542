#include "graph/plan.h"

#include "graph/layout.h"

#include <assert.h>
#include <stdlib.h>

struct plan {
    const struct graph *graph;
    struct stream *stream;
    size_t most_rows[GRAPH_MAX_SYMBOLS];
    struct block *values, *workspace;

    /* For a device other than the host. */
    char *host_values;
    struct stream *host_stream; /* NULL unless an operator falls back */
    void *host_workspace;
    struct op *run; /* the operators that wait to be launched together */
    size_t n_waiting;

    size_t offsets[];
};

void *plan_data(const struct plan *plan, value_id value) {
    bool is_on_host = plan->graph->values[value].tensor.is_on_host;
    return (is_on_host ? plan->host_values : (char *)block_data(plan->values)) +
           plan->offsets[value];
}

static void bind_tensor(const struct plan *plan, value_id value, const size_t *n_rows,
                        struct tensor *tensor) {
    const struct graph_value *entry = &plan->graph->values[value];
    *tensor = entry->tensor;
    if (entry->kind != VALUE_EXTERNAL) {
        tensor->data = plan_data(plan, value);
        tensor->shape[0] = graph_value_rows(entry, n_rows);
    }
}

static void bind(const struct plan *plan, const struct graph_node *node, const size_t *n_rows,
                 struct op *op) {
    op->kind = node->kind;
    op->params = node->params;
    for (size_t i = 0; i < OP_MAX_INPUTS; i++)
        bind_tensor(plan, node->in[i], n_rows, &op->in[i]);
    for (size_t i = 0; i < OP_MAX_OUTPUTS; i++)
        bind_tensor(plan, node->out[i], n_rows, &op->out[i]);
}

static size_t largest_workspace(const struct plan *plan, struct device *device,
                                enum node_place place, size_t *n_nodes) {
    size_t n_bytes = 0;
    *n_nodes = 0;
    for (size_t n = 0; n < plan->graph->n_nodes; n++) {
        if (plan->graph->nodes[n].place != place)
            continue;
        struct op op;
        bind(plan, &plan->graph->nodes[n], plan->most_rows, &op);
        n_bytes = max_size(n_bytes, device->calls->workspace_bytes(device, &op));
        ++*n_nodes;
    }
    return n_bytes;
}

static isotile_status allocate_on_host(struct plan *plan, const size_t *padded_rows,
                                       isotile_error *err) {
    struct device *host = plan->stream->device->host;
    size_t values_bytes, n_fallbacks;
    TRY(graph_layout(plan->graph, padded_rows, true, plan->offsets, &values_bytes, err));
    plan->host_values = calloc(values_bytes + 1, 1);
    plan->run = calloc(plan->graph->n_nodes + 1, sizeof *plan->run);
    if (!plan->host_values || !plan->run)
        return error_no_memory(err);
    size_t workspace_bytes = largest_workspace(plan, host, PLACE_HOST, &n_fallbacks);
    if (n_fallbacks == 0)
        return ISOTILE_OK;
    plan->host_workspace = aligned_alloc(CACHE_LINE, round_up(workspace_bytes + 1, CACHE_LINE));
    return plan->host_workspace ? host->calls->stream_create(host, &plan->host_stream, err)
                                : error_no_memory(err);
}

static isotile_status allocate(struct plan *plan, struct allocator *allocator, isotile_error *err) {
    struct device *device = plan->stream->device;
    size_t values_bytes, padded_rows[GRAPH_MAX_SYMBOLS];
    for (size_t symbol = 0; symbol < GRAPH_MAX_SYMBOLS; symbol++)
        padded_rows[symbol] = device_padded_rows(device, plan->most_rows[symbol]);
    TRY(graph_layout(plan->graph, padded_rows, false, plan->offsets, &values_bytes, err));
    TRY(allocator_acquire(allocator, plan->stream, values_bytes, &plan->values, err));
    if (device->host)
        TRY(allocate_on_host(plan, padded_rows, err));
    return allocator_acquire(allocator, plan->stream,
                             largest_workspace(plan, device, PLACE_DEVICE, &(size_t){0}),
                             &plan->workspace, err);
}

isotile_status plan_create(const struct graph *graph, const size_t *most_rows,
                           struct allocator *allocator, struct stream *stream, struct plan **out,
                           isotile_error *err) {
    *out = NULL;
    struct plan *plan =
        graph->failed ? NULL : calloc(1, sizeof *plan + graph->n_values * sizeof *plan->offsets);
    if (!plan)
        return error_no_memory(err);
    plan->graph = graph;
    plan->stream = stream;
    memcpy(plan->most_rows, most_rows, sizeof plan->most_rows);
    isotile_status status = allocate(plan, allocator, err);
    if (status == ISOTILE_OK)
        *out = plan;
    else
        plan_destroy(plan);
    return status;
}

void plan_destroy(struct plan *plan) {
    if (!plan)
        return;
    if (plan->host_stream)
        plan->host_stream->device->calls->stream_destroy(plan->host_stream);
    block_release(plan->values);
    block_release(plan->workspace);
    free(plan->host_values);
    free(plan->host_workspace);
    free(plan->run);
    free(plan);
}

isotile_status plan_fill(const struct plan *plan, value_id value, const void *rows, size_t n_rows,
                         isotile_error *err) {
    const struct tensor *tensor = &plan->graph->values[value].tensor;
    size_t n_bytes = n_rows * dtype_row_bytes(tensor->type, tensor->shape[1]);
    if (!tensor->is_on_host)
        return stream_copy(plan->stream, plan_data(plan, value), rows, n_bytes, COPY_TO_DEVICE,
                           err);
    memcpy(plan_data(plan, value), rows, n_bytes);
    return ISOTILE_OK;
}

/* ---- Running ---- */

static isotile_status launch_waiting(struct plan *plan, isotile_error *err) {
    size_t n_ops = plan->n_waiting;
    plan->n_waiting = 0;
    if (n_ops == 0)
        return ISOTILE_OK;
    return plan->stream->device->calls->launch_all(plan->stream, plan->run, n_ops,
                                                   block_data(plan->workspace), err);
}

/* The device computes on padding rows too, and they may be indices. */
static isotile_status copy_across(const struct plan *plan, const struct op *op,
                                  isotile_error *err) {
    const struct tensor *from = &op->in[0];
    size_t row_bytes = dtype_row_bytes(from->type, from->shape[1]), n_rows = from->shape[0];
    if (n_rows == 0)
        return ISOTILE_OK;
    if (!from->is_on_host)
        return stream_copy(plan->stream, op->out[0].data, from->data, n_rows * row_bytes,
                           COPY_TO_HOST, err);
    size_t n_padded = device_padded_rows(plan->stream->device, n_rows);
    memset((char *)from->data + n_rows * row_bytes, 0, (n_padded - n_rows) * row_bytes);
    return stream_copy(plan->stream, op->out[0].data, from->data, n_padded * row_bytes,
                       COPY_TO_DEVICE, err);
}

static isotile_status run_node(struct plan *plan, const struct graph_node *node,
                               const struct op *op, size_t *n_rows, isotile_error *err) {
    enum node_place place = node->place;
    const struct device_calls *calls = plan->stream->device->calls;
    if (place == PLACE_DEVICE && !calls->launch_all)
        return calls->launch(plan->stream, op, block_data(plan->workspace), err);
    if (place == PLACE_DEVICE)
        plan->run[plan->n_waiting++] = *op;
    if (place == PLACE_CONTROL)
        op_table[op->kind].definition(op, 0, op_item_count(op), NULL);
    if (place == PLACE_DEVICE || place == PLACE_CONTROL)
        return ISOTILE_OK;
    TRY(launch_waiting(plan, err));
    if (place == PLACE_COPY)
        return copy_across(plan, op, err);
    if (place == PLACE_CALL)
        return node->call.run(node->call.context, op, plan->stream, n_rows, err);
    TRY(stream_synchronize(plan->stream, err));
    TRY(plan->host_stream->device->calls->launch(plan->host_stream, op, plan->host_workspace, err));
    return stream_synchronize(plan->host_stream, err);
}

isotile_status plan_run(struct plan *plan, size_t stage, const size_t *given_rows,
                        isotile_error *err) {
    size_t n_rows[GRAPH_MAX_SYMBOLS];
    memcpy(n_rows, given_rows, sizeof n_rows);
    for (size_t symbol = 0; symbol < GRAPH_MAX_SYMBOLS; symbol++)
        assert(n_rows[symbol] <= plan->most_rows[symbol]);
    for (size_t n = 0; n < plan->graph->n_nodes; n++) {
        if (plan->graph->nodes[n].stage != stage)
            continue;
        struct op op;
        bind(plan, &plan->graph->nodes[n], n_rows, &op);
        TRY(run_node(plan, &plan->graph->nodes[n], &op, n_rows, err));
    }
    return launch_waiting(plan, err);
}
