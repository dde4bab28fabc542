#include "graph/plan.h"

#include "graph/layout.h"

#include <assert.h>
#include <stdlib.h>

struct plan {
    const struct graph *graph;
    struct stream *stream;
    size_t most_rows[GRAPH_MAX_SYMBOLS];
    struct block *values, *workspace;
    size_t offsets[];
};

void *plan_data(const struct plan *plan, value_id value) {
    return (char *)block_data(plan->values) + plan->offsets[value];
}

static void bind_tensor(const struct plan *plan, value_id value, const size_t *n_rows,
                        struct tensor *tensor) {
    const struct graph_value *entry = &plan->graph->values[value];
    *tensor = entry->tensor;
    if (entry->kind != VALUE_EXTERNAL) {
        tensor->data = plan_data(plan, value);
        tensor->shape[0] = n_rows[entry->symbol];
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

static isotile_status allocate(struct plan *plan, struct allocator *allocator, isotile_error *err) {
    struct device *device = plan->stream->device;
    size_t values_bytes, workspace_bytes = 0;
    TRY(graph_layout(plan->graph, plan->most_rows, plan->offsets, &values_bytes, err));
    TRY(allocator_acquire(allocator, plan->stream, values_bytes, &plan->values, err));
    for (size_t n = 0; n < plan->graph->n_nodes; n++) {
        struct op op;
        bind(plan, &plan->graph->nodes[n], plan->most_rows, &op);
        workspace_bytes = max_size(workspace_bytes, device->calls->workspace_bytes(device, &op));
    }
    return allocator_acquire(allocator, plan->stream, workspace_bytes, &plan->workspace, err);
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
    block_release(plan->values);
    block_release(plan->workspace);
    free(plan);
}

isotile_status plan_run(const struct plan *plan, size_t stage, const size_t *n_rows,
                        isotile_error *err) {
    for (size_t symbol = 0; symbol < GRAPH_MAX_SYMBOLS; symbol++)
        assert(n_rows[symbol] <= plan->most_rows[symbol]);
    for (size_t n = 0; n < plan->graph->n_nodes; n++) {
        if (plan->graph->nodes[n].stage != stage)
            continue;
        struct op op;
        bind(plan, &plan->graph->nodes[n], n_rows, &op);
        TRY(plan->stream->device->calls->launch(plan->stream, &op, block_data(plan->workspace),
                                                err));
    }
    return ISOTILE_OK;
}
