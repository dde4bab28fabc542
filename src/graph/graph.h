/* graph: a computation as a list of operators on matrices whose row counts are symbols.
 *
 * Build it once with plain operators, then compile it into a plan (graph/plan.h). Operators run in
 * the order in which they were added. Running out of memory while building is remembered and
 * reported by the compilation, so builders need no checks. One thread at a time. */
#pragma once

#include "runtime/device.h"

enum {
    GRAPH_MAX_SYMBOLS = 12,
    FIXED_ROWS = GRAPH_MAX_SYMBOLS, /* in place of a symbol: the rows are the tensor's own */
    NO_VALUE = 0
};

typedef uint32_t value_id;

enum value_kind {
    VALUE_EXTERNAL, /* lives outside the graph: a weight, or state such as the KV cache */
    VALUE_INPUT,    /* the caller fills it before each run */
    VALUE_COMPUTED
};

struct graph_value {
    enum value_kind kind;
    struct tensor tensor;
    size_t symbol; /* of the row count, unless external */
    bool is_output;
    bool is_control; /* indices or settings from the host, by which a device may choose its calls */
};

enum node_place {
    PLACE_DEVICE,
    PLACE_HOST,    /* the device lacks the operator */
    PLACE_CONTROL, /* it picks among control values, which the host has */
    PLACE_COPY,    /* no operator: its input is copied to the other side */
    PLACE_CALL     /* no operator: a graph_call */
};

/* A function that the host calls amid a run, with all before it queued. It finds the node's tensors
 * in `op`, may use the stream, and may set the row counts of symbols that only later nodes have. */
struct graph_call {
    isotile_status (*run)(void *context, const struct op *op, struct stream *stream, size_t *n_rows,
                          isotile_error *err);
    void *context;
    bool reads_on_host;
};

struct graph_node {
    enum op_kind kind;
    struct op_params params;
    value_id in[OP_MAX_INPUTS], out[OP_MAX_OUTPUTS];
    size_t stage;
    enum node_place place;
    struct graph_call call;
};

/* A zeroed struct is an empty graph. */
struct graph {
    struct graph_value *values; /* entry 0 is an absent tensor */
    size_t n_values, values_capacity;
    struct graph_node *nodes;
    size_t n_nodes, nodes_capacity;
    size_t stage; /* of the operators added next. Raise it to let a plan run in parts. */
    bool failed;
};

void graph_free(struct graph *graph);

/* An absent tensor gives NO_VALUE. */
value_id graph_external(struct graph *graph, const struct tensor *tensor);
value_id graph_control(struct graph *graph, enum dtype type, size_t symbol, size_t n_columns);

/* A result for a node of graph_add_call. */
value_id graph_result(struct graph *graph, enum dtype type, size_t symbol, size_t n_columns,
                      bool is_control);
void graph_add_call(struct graph *graph, struct graph_node node);

/* Keeps a value readable after the run. */
void graph_mark_output(struct graph *graph, value_id value);

/* Adds an operator and returns its result, if it has one; a second has the next id. The inputs are
 * those of ops/op.h, but a matmul gets its further branches, and a plain one its bias and residual,
 * only by fusion. Leave `out` empty. */
value_id graph_apply(struct graph *graph, struct graph_node node);

static inline value_id graph_matmul(struct graph *graph, value_id x, value_id weight) {
    return graph_apply(
        graph, (struct graph_node){OP_MATMUL, .in = {[MATMUL_X] = x, [MATMUL_WEIGHT] = weight}});
}

static inline value_id graph_binary(struct graph *graph, enum op_kind kind, value_id a,
                                    value_id b) {
    return graph_apply(graph, (struct graph_node){kind, .in = {a, b}});
}

/* Of a graph that has failed, it is an absent value. */
const struct graph_value *graph_find(const struct graph *graph, value_id value);

/* Merges operators into fewer ones that give the same bits. */
isotile_status graph_fuse(struct graph *graph, isotile_error *err);

/* Decides where each operator runs, and adds the copies that this takes. It comes after fusion.
 * `fallbacks` gets a bit for each kind of operator that is left to the host. */
isotile_status graph_place(struct graph *graph, struct device *device, uint64_t *fallbacks,
                           isotile_error *err);

/* ---- For the passes ---- */

value_id graph_add_value(struct graph *graph, struct graph_value value);
void graph_add_node(struct graph *graph, struct graph_node node);

static inline size_t graph_value_rows(const struct graph_value *value, const size_t *n_rows) {
    return value->symbol == FIXED_ROWS ? value->tensor.shape[0] : n_rows[value->symbol];
}
