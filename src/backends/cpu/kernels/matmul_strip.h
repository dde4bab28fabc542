/* matmul_strip: what a thread does at a time in a matmul: some prepared rows by a strip of output
 * columns. Bias, activation, gate and residual are applied as each tile ends. */
#pragma once

#include "backends/cpu/kernels/matmul_tile.h"

enum {
    BAND_BYTES = 384 << 10 /* of prepared rows, which stay in the second-level cache */
};

/* What all strips of one matmul share. */
struct matmul_shape {
    const struct op *op;
    const struct tile_kernel *kernel;
    size_t n_blocks, row_bytes, panel_bytes;
    size_t strip_columns, most_band_tiles;
};

/* Rows that lie in whole tiles but for the last. They are the results from `first_row` on, or with
 * a list, those that it has from there on. */
struct band {
    const char *prepared;
    size_t first_row, n_rows;
    const int32_t *list;
};

struct strip {
    size_t branch, index;
    size_t slot; /* within a stack of weights */
};

static inline struct matmul_shape matmul_shape_of(const struct op *op) {
    const struct tensor *weight = &op->in[MATMUL_WEIGHT];
    const struct tile_kernel *kernel = &tile_kernels[weight->type];
    size_t n_blocks = div_up(weight->shape[1], QUANT_BLOCK);
    size_t row_bytes = n_blocks * kernel->block_bytes;
    /* A band of very long rows may overflow the cache, but is never thin enough to wait. */
    return (struct matmul_shape){op,
                                 kernel,
                                 n_blocks,
                                 row_bytes,
                                 packed_panel_bytes(weight),
                                 kernel->n_panels * PANEL,
                                 max_size(8, BAND_BYTES / (kernel->n_rows * row_bytes))};
}

/* The rows of each band, if these are to be shared evenly. */
static inline size_t matmul_band_rows(const struct matmul_shape *shape, size_t n_rows) {
    size_t n_tiles = div_up(n_rows, shape->kernel->n_rows);
    return div_up(n_tiles, div_up(n_tiles, shape->most_band_tiles)) * shape->kernel->n_rows;
}

/* Meanwhile it fetches the weights of `next`. */
void matmul_strip(const struct matmul_shape *shape, const struct band *band, struct strip strip,
                  struct strip next);
