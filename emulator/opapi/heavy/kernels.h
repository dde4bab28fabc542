/* kernels: the arithmetic of the heavy operators. opapi/kernels/ is compiled once for each
 * instruction set and once in portable C, and all give the same bits, the payloads of NaNs apart.
 *
 * A kernel runs on the thread that calls it, in scratch that the caller owns, on host addresses
 * that need no alignment. A long sum runs in ascending order in float. Its `span` cuts it into
 * parts of that many terms, which are summed on their own and then added in order. */
#pragma once

#include "acl/acl_base.h"

enum {
    GRID_RANK = 4,
    TILE_ROWS = 16,     /* of a product: one row to a lane */
    PANEL_COLUMNS = 48, /* of a product */
    GROUP_STEP = 32,    /* every group of quantised weights is a multiple of it */
    SPAN_STEP = 4,      /* and every span of this, but for SIZE_MAX */
    TILE_HEADS = 8,     /* of attention: they share each key that is read */
    TILE_KEYS = 16
};

/* A strided view of up to four axes. `data` is NULL for an operand that was not given. */
struct grid {
    char *data;
    aclDataType type;
    int64_t offset, strides[GRID_RANK]; /* in elements */
};

/* The view that starts `index` further along an axis. */
static inline struct grid grid_from(struct grid grid, size_t axis, size_t index) {
    grid.offset += (int64_t)index * grid.strides[axis];
    return grid;
}

static inline int64_t grid_index(const struct grid *grid, size_t i, size_t j, size_t k, size_t l) {
    return grid->offset + (int64_t)i * grid->strides[0] + (int64_t)j * grid->strides[1] +
           (int64_t)k * grid->strides[2] + (int64_t)l * grid->strides[3];
}

/* out = x ((weight + zero) scale) + bias, for one tile of rows. */
struct product {
    size_t n_rows, depth, n_columns, span;
    size_t group;            /* rows of the weight for each row of the scale */
    bool rounds_to_half;     /* FLOAT operands */
    struct grid weight;      /* [depth, n_columns] */
    struct grid scale, zero; /* [groups, n_columns] */
    struct grid bias, out;   /* [n_rows, n_columns] */
};

struct attention {
    size_t n_batches, n_queries, n_keys, n_heads, n_kv_heads, key_size, value_size;
    size_t block_size, n_blocks; /* with a block table */
    float scale;
    struct grid query, out; /* [batch, query, head, size] */
    struct grid key, value; /* [batch or block, key, KV head, size] */
    struct grid pse;        /* [batch, head, query, key] */
    struct grid mask;       /* [batch, 1, query, key] of bytes */
    struct grid lse;        /* [batch, head, query] */
    struct grid table;      /* [batch, blocks] of INT32 */
};

/* Some heads of one query, which share a KV head. They see keys from `first_key` to `end_key`. */
struct attention_tile {
    size_t batch, query, first_head, n_heads, first_key, end_key, span;
};

struct heavy_kernels {
    const char *isa;

    /* Between floats and the `n` elements from `index` that lie `stride` apart. Both take FLOAT,
     * FLOAT16 and BF16, and `read` also INT8 and INT4. */
    void (*read)(const struct grid *from, int64_t index, int64_t stride, size_t n, float *to);
    void (*write)(const struct grid *to, int64_t index, int64_t stride, size_t n,
                  const float *from);
    void (*round_to_half)(float *values, size_t n);

    /* Lays x [n_rows, depth] out as [depth][TILE_ROWS]. Subnormal floats become zero, because a row
     * of them would slow its neighbours on some processors. */
    void (*pack_rows)(const struct product *product, const struct grid *x, float *packed);
    /* Computes the panel from `first_column`. `scratch` holds 2 * PANEL_COLUMNS * groups. */
    void (*multiply)(const struct product *product, const float *packed, size_t first_column,
                     float *scratch);
    /* The same for any number of columns of an aligned FLOAT weight whose rows are contiguous.
     * `scratch` holds two floats for each result, with the columns rounded up to 16. */
    void (*multiply_strip)(const struct product *product, const float *packed, size_t first_column,
                           size_t n_columns, float *scratch);

    size_t (*attend_scratch_bytes)(const struct attention *attention);
    /* Returns false, with the number in `bad_block`, if a visible key lies in no block. */
    bool (*attend)(const struct attention *attention, const struct attention_tile *tile,
                   void *scratch, int32_t *bad_block);
};

extern const struct heavy_kernels heavy_kernels_scalar, heavy_kernels_avx2, heavy_kernels_avx512,
    heavy_kernels_neon;
