/* ring: brings a tile's chunks through shared memory, some stages ahead of their use: by TMA where
 * there is one, and else by cp.async. Each warp fetches some of the panels and groups. In the end
 * the same memory takes the tile's sums, so that the results are written in whole lines. */
#pragma once

#include "backends/cuda/kernels/product.h"

struct ring_header {
    uint64_t barriers[MOST_STAGES];
    unsigned branch, first_output, slot,
        first_group;         /* kept here, to leave registers for the sums */
    const char *sources[16]; /* the panels, then the groups */
};

struct ring {
    enum dtype type;
    struct tile_shape shape;
    struct product product;
};

DEVICE struct ring_header *ring_header(void) {
    return (struct ring_header *)shared_memory();
}

DEVICE char *ring_piece(const struct ring *ring, unsigned chunk, unsigned piece) {
    unsigned n_panels = piece < ring->shape.n_panels ? piece : ring->shape.n_panels;
    return (char *)shared_memory() + RING_HEADER_BYTES +
           chunk % stage_count(ring->type, ring->shape) * stage_bytes(ring->type, ring->shape) +
           n_panels * weight_chunk_bytes(ring->type) +
           (piece - n_panels) * group_chunk_bytes(ring->type);
}

DEVICE const char *ring_group(const struct ring *ring, unsigned chunk, unsigned group) {
    return ring_piece(ring, chunk, ring->shape.n_panels + group);
}

DEVICE unsigned piece_bytes(const struct ring *ring, unsigned piece) {
    return piece < ring->shape.n_panels ? weight_chunk_bytes(ring->type)
                                        : group_chunk_bytes(ring->type);
}

/* A chunk past the last is an empty group of copies, so that the waits keep their count. */
DEVICE void ring_fetch(const struct ring *ring, unsigned chunk) {
    uint64_t *barrier = &ring_header()->barriers[chunk % stage_count(ring->type, ring->shape)];
    unsigned n_warps = ring->shape.n_threads / WARP, n_own_bytes = 0;
    unsigned n_pieces =
        chunk < ring->product.n_chunks ? ring->shape.n_panels + ring->product.tile.n_groups : 0;
    if (has_tma() && (n_pieces == 0 || lane_index() != 0))
        return;
    for (unsigned piece = warp_index(); piece < n_pieces; piece += n_warps)
        n_own_bytes += piece_bytes(ring, piece);
    if (has_tma())
        barrier_arrive(barrier, n_own_bytes);
    UNROLL_BY(1)
    for (unsigned piece = warp_index(); piece < n_pieces; piece += n_warps) {
        unsigned n_bytes = piece_bytes(ring, piece);
        char *to = ring_piece(ring, chunk, piece);
        const char *from = ring_header()->sources[piece] + (size_t)chunk * n_bytes;
        if (has_tma())
            copy_bulk(to, from, n_bytes, barrier);
        for (unsigned at = 16 * lane_index(); !has_tma() && at < n_bytes; at += 16 * WARP)
            copy_async(to + at, from + at);
    }
    if (!has_tma())
        copy_commit();
}

DEVICE void ring_start(const struct ring *ring) {
    unsigned own = thread_index(), n_panels = ring->shape.n_panels;
    if (own < n_panels + ring->product.tile.n_groups)
        ring_header()->sources[own] =
            own < n_panels ? product_panel(ring->type, &ring->product, own)
                           : product_group(ring->type, &ring->product, own - n_panels);
    if (own == 0) {
        ring_header()->branch = ring->product.branch;
        ring_header()->first_output = ring->product.first_output;
        ring_header()->slot = ring->product.tile.slot;
        ring_header()->first_group = ring->product.tile.first_group;
    }
    if (has_tma() && own < MOST_STAGES)
        barrier_init(&ring_header()->barriers[own], ring->shape.n_threads / WARP);
    sync_block();
    for (unsigned chunk = 0; chunk + 1 < stage_count(ring->type, ring->shape); chunk++)
        ring_fetch(ring, chunk);
}

/* Waits for a chunk. The stage of the one before it is then free, and is filled anew. */
DEVICE void ring_advance(const struct ring *ring, unsigned chunk) {
    unsigned n_stages = stage_count(ring->type, ring->shape);
    if (has_tma()) {
        fence_before_bulk();
        barrier_wait(&ring_header()->barriers[chunk % n_stages], chunk / n_stages);
    } else {
        copy_wait(n_stages - 2);
    }
    sync_block();
    ring_fetch(ring, chunk + n_stages - 1);
}

/* The place of a sum, once all threads have left the last chunk. The padding spreads a fragment's
 * results over all banks. */
DEVICE float *ring_sum(const struct ring *ring, unsigned row, unsigned panel, unsigned output) {
    return (float *)ring_piece(ring, 0, 0) + row * (ring->shape.n_panels * PANEL + 4) +
           panel * PANEL + output;
}

DEVICE void ring_finish(const struct ring *ring) {
    bool is_gated = ring->product.op->params.is_gated;
    unsigned width = tile_outputs(ring->shape, is_gated),
             n = ring->product.tile.n_groups * GROUP * width;
    const struct ring_header *kept = ring_header();
    struct product product = {ring->product.op,
                              ring->product.plan,
                              {kept->slot, kept->first_group, 0},
                              kept->branch,
                              kept->first_output};
    sync_block();
    UNROLL_BY(1)
    for (unsigned i = thread_index(); i < n; i += ring->shape.n_threads) {
        unsigned row = i / width, output = i % width;
        const float *sum = ring_sum(ring, row, output / PANEL * (is_gated ? 2 : 1), output % PANEL);
        product_finish(&product, row, output, sum[0], is_gated ? sum[PANEL] : 0.0f);
    }
}
