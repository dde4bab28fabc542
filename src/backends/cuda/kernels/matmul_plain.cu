/* Products with F32 and F16 weights. Their definition is one FMA for each input, which tensor cores
 * cannot give. A thread has the same output of each panel, and the same row of each group. */
#include "backends/cuda/kernels/ring.h"

enum {
    MOST_PLAIN = 4, /* panels, and groups */
    RUN = 8         /* inputs at a time */
};

DEVICE void load_run(enum dtype type, const char *first, unsigned apart, float values[RUN]) {
    UNROLL
    for (unsigned part = 0; part < (type == DTYPE_F32 ? 2 : 1); part++) {
        struct words4 words = *(const struct words4 *)(first + part * apart);
        UNROLL
        for (unsigned i = 0; i < (type == DTYPE_F32 ? 4 : RUN); i++)
            values[4 * part + i] = type == DTYPE_F32
                                       ? f32_from_bits(words.at[i])
                                       : f16_to_f32((uint16_t)(words.at[i / 2] >> 16 * (i % 2)));
    }
}

DEVICE void add_run(const struct ring *ring, unsigned chunk, unsigned input,
                    float sums[MOST_PLAIN][MOST_PLAIN]) {
    float w[MOST_PLAIN][RUN], x[RUN];
    unsigned offset = float_weight_offset(ring->type, thread_index() % PANEL, input);
    UNROLL
    for (unsigned p = 0; p < ring->shape.n_panels; p++)
        load_run(ring->type, ring_piece(ring, chunk, p) + offset, 16 * PANEL, w[p]);
    UNROLL
    for (unsigned g = 0; g < ring->shape.n_groups; g++) {
        const struct plain_chunk *rows = (const struct plain_chunk *)ring_group(ring, chunk, g);
        load_run(DTYPE_F32, (const char *)&rows->values[input / 4][thread_index() / PANEL],
                 sizeof rows->values[0], x);
        UNROLL
        for (unsigned i = 0; i < RUN * ring->shape.n_panels; i++) {
            unsigned p = i % ring->shape.n_panels, k = i / ring->shape.n_panels;
            sums[p][g] = fmaf(x[k], w[p][k], sums[p][g]);
        }
    }
}

DEVICE void multiply_plain(enum dtype type, bool has_few_rows, const struct arguments *args) {
    struct tile_shape shape = tile_shape_of(type, has_few_rows);
    struct ring ring = {type, shape, product_of_block(args, shape)};
    if (ring.product.tile.n_groups == 0)
        return;
    float sums[MOST_PLAIN][MOST_PLAIN] = {{0}};
    ring_start(&ring);
    for (unsigned chunk = 0; chunk < ring.product.n_chunks; chunk++) {
        ring_advance(&ring, chunk);
        UNROLL_BY(2)
        for (unsigned input = 0; input < CHUNK; input += RUN)
            add_run(&ring, chunk, input, sums);
    }
    sync_block();
    UNROLL
    for (unsigned i = 0; i < shape.n_panels * shape.n_groups; i++) {
        unsigned p = i % shape.n_panels, g = i / shape.n_panels;
        *ring_sum(&ring, g * GROUP + thread_index() / PANEL, p, thread_index() % PANEL) =
            sums[p][g];
    }
    ring_finish(&ring);
}

#define PLAIN_KERNEL(size, type, has_few_rows)                                                     \
    KERNEL(size##_##type, PANEL *GROUP, 2) {                                                       \
        multiply_plain(DTYPE_##type, has_few_rows, args);                                          \
    }
PLAIN_KERNEL(few, F32, true)
PLAIN_KERNEL(few, F16, true)
PLAIN_KERNEL(many, F32, false)
PLAIN_KERNEL(many, F16, false)
