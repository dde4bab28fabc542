/* launch: the kernels, and the one argument that each takes. It holds the operator itself, with all
 * its operands on the device, so kernels find their way with the helpers of ops/. */
#pragma once

#include "ops/attention.h"

#include "backends/cuda/layout.h"

/* clang-format off */
/* With the blocks that share a multiprocessor's registers without a spill, for few rows and for many.
 * FP8 has one layout here, whatever the scales' on the CPU. */
#define EACH_TENSOR_CORE_TYPE(X)                                                                   \
    X(BF16, 3, 1) X(Q8_0, 3, 2) X(Q4_0, 3, 2) X(Q4_1, 2, 2) X(Q5_0, 3, 2) X(Q5_1, 2, 2)            \
    X(Q4_K, 3, 2) X(Q5_K, 2, 1) X(Q6_K, 2, 1) X(MXFP4, 3, 2) X(FP8, 3, 1) X(Q2_K, 2, 1)            \
    X(Q3_K, 2, 1) X(IQ4_NL, 3, 2) X(IQ4_XS, 3, 2)

#define EACH_PRODUCT_KERNEL(X, size)                                                               \
    X(size##_F32) X(size##_F16) X(size##_BF16) X(size##_Q8_0) X(size##_Q4_0) X(size##_Q4_1)        \
    X(size##_Q5_0) X(size##_Q5_1) X(size##_Q4_K) X(size##_Q5_K) X(size##_Q6_K) X(size##_MXFP4)     \
    X(size##_FP8) X(size##_Q2_K) X(size##_Q3_K) X(size##_IQ4_NL) X(size##_IQ4_XS)

/* The products come in the order of their types, without FP8's second. */
#define EACH_KERNEL(X)                                                                             \
    EACH_PRODUCT_KERNEL(X, few) EACH_PRODUCT_KERNEL(X, many) X(sort_pairs) X(pack_rows)            \
    X(embed) X(gather) X(feed) X(join) X(slice) X(pointwise) X(combine) X(pool)                    \
    X(norm) X(rope_table) X(rope) X(kv_append) X(latent_append)                                    \
    X(attend_heads) X(attend_records) X(merge_segments) X(index_scores) X(index_select)            \
    X(route) X(hyper_weights) X(sample) X(scan) X(select) X(order)
/* clang-format on */

enum kernel {
#define X(name) KERNEL_##name,
    EACH_KERNEL(X)
#undef X
    KERNEL_COUNT
};

/* Threads in a block, where the layout does not say. */
enum {
    ELEMENT_THREADS = 256, /* kernels with a thread or a warp for each item */
    MOST_THREADS = 512     /* kernels over kernels/block.h take any number of whole warps */
};

/* Some groups of packed rows, and the matrix of a stack that they meet. */
struct tile {
    uint32_t slot, first_group, n_groups;
};

/* A grouped product's pairs are sorted by their slots, and each slot begins a group. */
struct product_plan {
    void *packed; /* [groups][chunks] */
    uint32_t n_pairs, n_groups, n_tiles, tile_groups;
    uint32_t few_rows; /* the most rows of one group */
    /* Grouped only. Tiles and groups may be left over, and those have no groups and no pairs. */
    struct tile *tiles;
    int32_t *pairs;   /* of each packed row; negative for none */
    uint32_t *places; /* for each slot */
};

enum {
    TILE_QUERIES = 8
};

/* A block has up to TILE_QUERIES queries that share their keys. It goes through all their segments,
 * or if there are `partials`, through one. */
struct attention_plan {
    uint32_t tile_rows, tile_heads;
    uint32_t most_segments;
    float *partials; /* [rows][heads][most_segments]: a softmax_state, then the weighted values */
};

/* How a segment's weighted values join those before. */
struct merge {
    float state_factor, next_factor;
    bool is_wanted, is_first;
};

/* Of an attending block. The queries follow, as [size][TILE_QUERIES]. */
struct attention_memory {
    struct words4 weights[ATTENTION_SEGMENT][TILE_QUERIES / 4];
    const void *values[ATTENTION_SEGMENT];
    float value_scales[ATTENTION_SEGMENT];
    struct attention_span spans[TILE_QUERIES];
    struct softmax_state states[TILE_QUERIES];
    struct merge merges[TILE_QUERIES];
    float *results[TILE_QUERIES];
    uint8_t seen_by[ATTENTION_SEGMENT]; /* a bit for each query */
};

enum {
    BLOCK_TILE = 4096,
    RADIX = 256
};

/* Of a block that uses kernels/block.h. */
struct block_memory {
    uint64_t of_warps[WARP];
    uint32_t digit, n_left, n_equal, n_taken;
    union {
        float tile[BLOCK_TILE];
        uint32_t words[RADIX];
    };
};

/* Kernels that rank have a block for each row, and room for each block. */
struct ranking_plan {
    uint64_t *ranks; /* [blocks][n_ranks] */
    float *scores;   /* [blocks][n_scores] */
    size_t n_ranks, n_scores;
    size_t first_row; /* of a launch */
};

struct arguments {
    struct op op;
    union {
        struct product_plan product;
        struct attention_plan attention;
        struct ranking_plan ranking;
    };
};

ALWAYS_INLINE bool attends_to_records(const struct op *op) {
    return op->kind == OP_LATENT_ATTENTION;
}

ALWAYS_INLINE size_t attention_head_count(const struct op *op) {
    return op->in[KV_ROWS].shape[1] / op->in[KV_KEYS].shape[2];
}

ALWAYS_INLINE size_t attention_kv_heads(const struct op *op) {
    return attends_to_records(op) ? 1 : op->in[KV_KEYS].shape[1];
}

ALWAYS_INLINE size_t attention_value_size(const struct op *op) {
    return attends_to_records(op) ? op->params.head_size : op->in[KV_KEYS].shape[2];
}

/* In floats. */
ALWAYS_INLINE size_t attention_partial_size(const struct op *op) {
    return 2 + attention_value_size(op);
}

/* Sorting wants a power of two. */
ALWAYS_INLINE size_t ranks_for(size_t k) {
    size_t n = 1;
    while (n < k)
        n *= 2;
    return n;
}
