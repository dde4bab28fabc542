#include "graph/layout.h"

#include "graph/pack.h"

#include <stdlib.h>

struct placement {
    size_t last_read;
    struct buffer *buffer;
};

/* Node i runs in step i + 1. */
struct layout {
    const struct graph *graph;
    const size_t *most_rows;
    bool is_on_host;
    struct placement *values;
    struct buffer *buffers;
    size_t n_buffers;
    struct buffer **order;
};

static void find_last_reads(struct layout *layout) {
    const struct graph *graph = layout->graph;
    for (size_t n = 0; n < graph->n_nodes; n++)
        for (size_t i = 0; i < OP_MAX_INPUTS; i++)
            layout->values[graph->nodes[n].in[i]].last_read = n + 1;
    for (size_t v = 0; v < graph->n_values; v++)
        if (graph->values[v].is_output || graph->values[v].is_control)
            layout->values[v].last_read = SIZE_MAX;
}

static void assign_buffer(struct layout *layout, value_id value, size_t step,
                          struct buffer *inherited) {
    const struct graph_value *entry = &layout->graph->values[value];
    struct buffer *buffer = inherited;
    if (entry->tensor.is_on_host != layout->is_on_host)
        return;
    if (!buffer) {
        size_t row_bytes = dtype_row_bytes(entry->tensor.type, entry->tensor.shape[1]);
        buffer = &layout->buffers[layout->n_buffers++];
        buffer->n_bytes =
            round_up(graph_value_rows(entry, layout->most_rows) * row_bytes, CACHE_LINE);
        buffer->first = entry->is_control ? 0 : step; /* a device reads it late, and by address */
    }
    buffer->last = max_size(step, layout->values[value].last_read);
    layout->values[value].buffer = buffer;
}

static void assign_buffers(struct layout *layout) {
    const struct graph *graph = layout->graph;
    for (value_id v = 0; v < graph->n_values; v++)
        if (graph->values[v].kind == VALUE_INPUT)
            assign_buffer(layout, v, 0, NULL);
    for (size_t n = 0; n < graph->n_nodes; n++) {
        const struct graph_node *node = &graph->nodes[n];
        const struct placement *input = &layout->values[node->in[0]];
        bool in_place = node->place != PLACE_COPY && op_table[node->kind].can_run_in_place &&
                        input->last_read == n + 1;
        for (size_t i = 1; i < OP_MAX_INPUTS; i++)
            in_place = in_place && node->in[i] != node->in[0];
        for (size_t i = 0; i < OP_MAX_OUTPUTS && node->out[i]; i++)
            assign_buffer(layout, node->out[i], n + 1, in_place ? input->buffer : NULL);
    }
}

isotile_status graph_layout(const struct graph *graph, const size_t *most_rows, bool is_on_host,
                            size_t *offsets, size_t *total_bytes, isotile_error *err) {
    size_t n = graph->n_values;
    struct layout layout = {graph,
                            most_rows,
                            is_on_host,
                            .values = calloc(n + 1, sizeof *layout.values),
                            .buffers = calloc(n + 1, sizeof *layout.buffers),
                            .order = calloc(n + 1, sizeof *layout.order)};
    bool has_memory = layout.values && layout.buffers && layout.order;
    if (has_memory) {
        find_last_reads(&layout);
        assign_buffers(&layout);
        for (size_t i = 0; i < layout.n_buffers; i++)
            layout.order[i] = &layout.buffers[i];
        *total_bytes = graph_pack(layout.order, layout.n_buffers);
        for (size_t v = 0; v < n; v++)
            if (graph->values[v].tensor.is_on_host == is_on_host)
                offsets[v] = layout.values[v].buffer ? layout.values[v].buffer->offset : 0;
    }
    free(layout.values);
    free(layout.buffers);
    free(layout.order);
    return has_memory ? ISOTILE_OK : error_no_memory(err);
}
