/* matmul_tile: the innermost matmul kernels, each for a few rows by a few panels of one type.
 *
 * Activations come prepared: rounded as the type asks, in blocks of 32, with the blocks of a tile's
 * rows interleaved, so that a kernel reads them through one pointer. */
#pragma once

#include "backends/cpu/kernels/names.h"
#include "backends/cpu/kernels/vec.h"
#include "backends/cpu/packed.h"

enum {
    TILE_MAX_ROWS = 6,
    TILE_MAX_COLUMNS = PANEL_PADDING
};

struct tile_job {
    const char *weights;
    size_t panel_bytes;
    const char *prepared;
    size_t n_blocks;
    /* Weights that a later tile needs. A whole tile fetches this many lines with each block, so
     * that memory stays busy while the arithmetic runs. A tile of fewer rows waits on memory
     * anyway, and does better by fetching just ahead of its own reads. */
    const char *ahead;
    size_t n_lines_ahead;
};

typedef void tile_fn(const struct tile_job *job, float sums[][TILE_MAX_COLUMNS]);

struct tile_kernel {
    size_t n_rows, n_panels; /* of a whole tile */
    size_t block_bytes;      /* of prepared activations */
    void (*prepare)(const float *x, size_t n_values, char *blocks, size_t stride_bytes);
    tile_fn *multiply[TILE_MAX_ROWS]; /* by the number of rows, less one */
};

extern const struct tile_kernel tile_kernels[N_WEIGHT_TYPES];
