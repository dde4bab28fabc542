/* op: the operators, and the scalar code that defines each one's result to the bit.
 *
 * A back end may compute an operator in any way that gives the bits of its definition. In every
 * definition, a row's result depends on its own sequence alone, so batching changes nothing.
 * Tensors are F32 matrices of [rows][columns] unless said otherwise. An output may not overlap an
 * input, except where the table says that it can take the first input's place. */
#pragma once

#include "isotile.h"
#include "ops/fmath.h"
#include "ops/tensor.h"

enum op_kind {
    OP_EMBED,      /* tokens I32, weight matrix -> its rows */
    OP_GATHER,     /* indices I32, matrix of a plain type -> the row of each index, side by side */
    OP_ADD,        /* a, b (one row serves all) -> a + b */
    OP_MULTIPLY,   /* a, b (one row serves all) -> a * op_gate(b) */
    OP_ACTIVATE,   /* x -> op_activate(x) */
    OP_NORM,       /* x, [weight], [bias] -> each run of op_norm_columns, normalised */
    OP_MATMUL,     /* see MATMUL_X */
    OP_ROPE_TABLE, /* positions I32, frequencies [1][n] -> n cosines and n sines a row */
    OP_ROPE,       /* x, table, [norm weight] -> each head RMS-normalised if so, and rotated */
    OP_KV_APPEND,  /* see ops/attention.h */
    OP_ATTENTION,  /* see ops/attention.h */
    OP_SAMPLE,     /* see ops/sample.h */
    OP_FEED,       /* tokens I32, an earlier OP_SAMPLE's results -> tokens; see sample_feed_token */
    /* For these, see ops/arrays/arrays.h. */
    OP_SCAN,
    OP_BLOCK_SUM,
    OP_ADD_CARRY,
    OP_SEGMENT_SCAN,
    OP_SEGMENT_DOT,
    OP_TAKE,
    OP_SELECT,
    OP_SORT,
    OP_TOP_K,
    OP_HISTOGRAM,
    OP_SEARCH,
    OP_TRI_INVERSE,
    OP_PAIRWISE,
    OP_JOIN,  /* a, b -> each head of a, followed by that of b; without `n_parts`, a row is one */
    OP_SLICE, /* x -> run number `part` of each row, which is made of runs of `head_size` */
    OP_SCALE, /* x -> x * scale, and with a limit then limit * tanh(that / limit) */
    /* For these, see ops/experts.h. */
    OP_ROUTE,
    OP_GROUPED_MATMUL,
    OP_COMBINE,
    OP_HYPER_WEIGHTS,
    /* For these, see ops/latent.h. */
    OP_LATENT_APPEND,
    OP_LATENT_ATTENTION,
    OP_INDEX,
    OP_POOL,
    OP_DELTA, /* see ops/delta.h */
    OP_KIND_COUNT
};

/* A matmul multiplies x by up to three weight matrices of one type, its branches:
 *     y[i] = x weight[i]^T + bias[i]
 * Then y[0] is activated; if gated, it is multiplied by y[1], which is no output; and the residual
 * is added to it. Biases and the residual may be absent. */
enum {
    MATMUL_MAX_BRANCHES = 3
};
enum {
    MATMUL_X,
    MATMUL_RESIDUAL,
    MATMUL_WEIGHT,
    MATMUL_BIAS = MATMUL_WEIGHT + MATMUL_MAX_BRANCHES,
    MATMUL_SLOTS = MATMUL_BIAS + MATMUL_MAX_BRANCHES, /* grouped only */
    OP_MAX_INPUTS = 10,
    OP_MAX_OUTPUTS = MATMUL_MAX_BRANCHES
};

struct array_params {
    uint32_t flags;
    isotile_comparison comparison; /* select */
    uint32_t row_length;           /* scan, add carry; tri inverse: the order. Not zero. */
    uint32_t block_length;         /* block sum, add carry. Not zero. */
    union {
        double start; /* scan */
        double pivot; /* select */
        double alpha; /* segment dot */
    };
    double beta;
};

enum route_scoring {
    SCORING_SOFTMAX,
    SCORING_SIGMOID,
    SCORING_SQRT_SOFTPLUS
};

struct route_params {
    enum route_scoring scoring;
    uint32_t n_groups, n_kept_groups; /* 0: the experts form no groups */
    bool normalises;
};

enum {
    DELTA_MAX_TAPS = 16
};

struct delta_params {
    uint32_t n_key_heads, n_value_heads, key_size, value_size;
    uint32_t n_taps;
    bool is_tiled;      /* value heads take the key heads by turns, and not in groups */
    bool has_log_rates; /* a head's rate is minus the exponential of what is given */
};

/* The variants of a gated unit. Zero turns each off. */
struct gate_params {
    float limit;  /* of the activation's argument from above, and of the factor on both sides */
    float slope;  /* SiLU becomes x * sigmoid(slope * x) */
    float offset; /* is added to the limited factor */
};

struct op_params {
    enum activation activation; /* activate, matmul, delta */
    struct gate_params gate;    /* activate, multiply, matmul; scale: the limit */
    bool is_gated;              /* matmul */
    bool is_centred;            /* norm: layer norm and not RMS norm */
    float epsilon;              /* norm, rope, hyper weights */
    float scale;                /* rope table: of both functions; attention: of the scores; route */
    /* Rope; norm without a weight; latent attention, pool, slice: of a result. */
    uint32_t head_size;
    uint32_t n_parts;     /* of a row: join, route, combine, hyper weights, index */
    uint32_t part;        /* slice */
    uint32_t n_rounds;    /* hyper weights */
    uint32_t rate;        /* the tokens for each pooled entry; 0 counts as 1 */
    uint32_t n_positions; /* index: no position is as high */
    uint32_t window;      /* attention: how many positions a row sees; 0 for all */
    /* Attention, for a drafter: rows come in blocks of so many. The window then counts back from a
     * block's first row, and if it is two-way, each row sees its whole block. */
    uint32_t block_rows;
    bool is_two_way;
    bool is_paired;   /* rope: it turns neighbours at a head's end, and not halves at its start */
    bool is_reversed; /* rope: it turns back */
    union {
        struct array_params array;
        struct route_params route;
        struct delta_params delta;
    };
};

struct op {
    enum op_kind kind;
    struct op_params params;
    struct tensor in[OP_MAX_INPUTS];
    struct tensor out[OP_MAX_OUTPUTS];
};

/* Computes the items from `first` up to `end`, which are independent of all others.
 * `scratch` is aligned to a cache line and belongs to this call. */
typedef void op_range_fn(const struct op *op, size_t first, size_t end, void *scratch);

struct op_info {
    const char *name;
    op_range_fn *definition;
    size_t (*scratch_bytes)(const struct op *op); /* NULL: none */
    size_t (*item_count)(const struct op *op);    /* NULL: the rows of the first input */
    bool can_run_in_place;
};

extern const struct op_info op_table[OP_KIND_COUNT];

size_t op_item_count(const struct op *op);
size_t op_scratch_bytes(const struct op *op);

HOST_DEVICE static inline float op_activate(const struct op_params *params, float x) {
    const struct gate_params *gate = &params->gate;
    x = gate->limit > 0 && gate->limit < x ? gate->limit : x;
    return gate->slope > 0 ? x / (1.0f + fmath_exp(0.0f - gate->slope * x))
                           : fmath_activate(params->activation, x);
}

HOST_DEVICE static inline float op_gate(const struct op_params *params, float factor) {
    float limit = params->gate.limit;
    if (!(limit > 0))
        return factor;
    return (limit < factor ? limit : -limit > factor ? -limit : factor) + params->gate.offset;
}

/* Rotates one head in place, by a row of n cosines and n sines. */
void rope_turn(const struct op_params *params, const float *table, size_t n, float *head);

HOST_DEVICE static inline size_t op_norm_columns(const struct op *op) {
    return tensor_exists(&op->in[1]) ? op->in[1].shape[1] : op->params.head_size;
}

/* The row of `b` that goes with row `row` of the other operand. */
HOST_DEVICE static inline const float *op_broadcast_row(const struct tensor *b, size_t row) {
    return tensor_floats(b, b->shape[0] == 1 ? 0 : row);
}
