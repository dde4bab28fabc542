/* graph: a computation as a list of operators on matrices whose row counts are symbols.
 *
 * Build it once with plain operators, then compile it into a plan (graph/plan.h). Operators run in
 * the order in which they were added. Running out of memory while building is remembered and
 * reported by the compilation, so builders need no checks. One thread at a time. */
#pragma once

#include "base/error.h"
#include "ops/op.h"

enum {
    GRAPH_MAX_SYMBOLS = 8,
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
};

struct graph_node {
    enum op_kind kind;
    struct op_params params;
    value_id in[OP_MAX_INPUTS], out[OP_MAX_OUTPUTS];
    size_t stage;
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
value_id graph_input(struct graph *graph, enum dtype type, size_t symbol, size_t n_columns);

/* Keeps a value readable after the run. */
void graph_mark_output(struct graph *graph, value_id value);

/* Adds an operator and returns its result, if it has one. The inputs are those of ops/op.h; a
 * matmul has just MATMUL_X and MATMUL_WEIGHT, and gets the rest by fusion. Leave `out` empty. */
value_id graph_apply(struct graph *graph, struct graph_node node);

static inline value_id graph_matmul(struct graph *graph, value_id x, value_id weight) {
    return graph_apply(
        graph, (struct graph_node){OP_MATMUL, .in = {[MATMUL_X] = x, [MATMUL_WEIGHT] = weight}});
}

static inline value_id graph_binary(struct graph *graph, enum op_kind kind, value_id a,
                                    value_id b) {
    return graph_apply(graph, (struct graph_node){kind, .in = {a, b}});
}

/* Merges operators into fewer ones that give the same bits. */
isotile_status graph_fuse(struct graph *graph, isotile_error *err);
