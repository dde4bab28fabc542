/* Products of many rows on tensor cores. A block has 128 outputs of 64 rows, and a
 * warp 32 of 32. */
#include "backends/cuda/kernels/fragments.h"
#include "backends/cuda/kernels/ring.h"

enum {
    WARP_PANELS = 2,
    WARP_GROUPS = 4,
    WARP_COLUMNS = 4 /* the warps that have the same rows */
};

struct warp_sums {
    float at[WARP_PANELS][WARP_GROUPS][4];
};

DEVICE unsigned own_panel(unsigned i) {
    return warp_index() % WARP_COLUMNS * WARP_PANELS + i;
}

DEVICE unsigned own_group(unsigned i) {
    return warp_index() / WARP_COLUMNS * WARP_GROUPS + i;
}

DEVICE void add_step(enum dtype type, const struct weight_step *w, const struct row_step *x,
                     float sums[4]) {
    UNROLL
    for (unsigned t = 0; t < step_terms(type); t++) {
        struct term term = form_term(type, w, x, t);
        UNROLL
        for (unsigned i = 0; i < 4; i++)
            sums[i] = fmaf(term.values[i], term.factors[i], sums[i]);
    }
}

/* Groups that the tile lacks are computed from whatever is there, which is cheaper than asking. */
DEVICE void add_chunk(const struct ring *ring, unsigned chunk, struct warp_sums *sums) {
    enum dtype type = ring->type;
    struct chunk_words words[WARP_PANELS] = {0};
    UNROLL
    for (unsigned p = 0; p < WARP_PANELS; p++)
        load_chunk(type, ring_piece(ring, chunk, 0) + own_panel(p) * weight_chunk_bytes(type),
                   &words[p]);
    UNROLL
    for (unsigned step = 0; step < chunk_steps(type); step++) {
        struct weight_step w[WARP_PANELS];
        UNROLL
        for (unsigned p = 0; p < WARP_PANELS; p++)
            decode_weights(type, &words[p], step, &w[p]);
        UNROLL
        for (unsigned g = 0; g < WARP_GROUPS; g++) {
            struct row_step x;
            load_rows(type, ring_group(ring, chunk, 0) + own_group(g) * group_chunk_bytes(type),
                      step, &x);
            UNROLL
            for (unsigned p = 0; p < WARP_PANELS; p++)
                add_step(type, &w[p], &x, sums->at[p][g]);
        }
    }
}

DEVICE void multiply_many(enum dtype type, const struct arguments *args) {
    struct tile_shape shape = tile_shape_of(type, false);
    struct ring ring = {type, shape, product_of_block(args, shape)};
    if (ring.product.tile.n_groups == 0)
        return;
    struct warp_sums sums = {{{{0}}}};
    ring_start(&ring);
    UNROLL_BY(1)
    for (unsigned chunk = 0; chunk < ring.product.n_chunks; chunk++) {
        ring_advance(&ring, chunk);
        if (own_group(0) < ring.product.tile.n_groups)
            add_chunk(&ring, chunk, &sums);
    }
    sync_block();
    UNROLL
    for (unsigned i = 0; i < WARP_PANELS * WARP_GROUPS * 4; i++) {
        unsigned p = i / 4 % WARP_PANELS, g = i / 4 / WARP_PANELS;
        *ring_sum(&ring, own_group(g) * GROUP + result_row(i % 4), own_panel(p),
                  result_output(i % 4)) = sums.at[p][g][i % 4];
    }
    ring_finish(&ring);
}

#define X(type, unused, n_blocks)                                                                  \
    KERNEL(many_##type, 256, n_blocks) {                                                           \
        multiply_many(DTYPE_##type, args);                                                         \
    }
EACH_TENSOR_CORE_TYPE(X)
#undef X
