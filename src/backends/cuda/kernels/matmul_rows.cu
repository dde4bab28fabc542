/* What comes before a product: sorting its pairs by their matrices, and packing its rows. */
#include "backends/cuda/kernels/block.h"
#include "backends/cuda/kernels/product.h"

/* Turns the slots' counts into their first packed rows, and lists their tiles. */
DEVICE void lay_out_slots(const struct product_plan *plan, size_t n_slots) {
    uint32_t groups_before = 0, tiles_before = 0;
    for (size_t first = 0; first < n_slots; first += thread_count()) {
        uint32_t slot = (uint32_t)first + thread_index();
        uint32_t n_groups = slot < n_slots ? (uint32_t)div_up(plan->places[slot], GROUP) : 0;
        uint32_t group = block_place(n_groups, &groups_before);
        uint32_t tile = block_place((uint32_t)div_up(n_groups, plan->tile_groups), &tiles_before);
        for (uint32_t g = 0; g < n_groups; g += plan->tile_groups) {
            struct tile own = {slot, group + g,
                               (uint32_t)min_size(plan->tile_groups, n_groups - g)};
            plan->tiles[tile++] = own;
        }
        if (slot < n_slots)
            plan->places[slot] = group * GROUP;
    }
}

/* One block. The order of a slot's pairs is left to chance, as no row's result depends on it. */
KERNEL(sort_pairs, MOST_THREADS) {
    const struct product_plan *plan = &args->product;
    size_t n_slots = args->op.in[MATMUL_WEIGHT].shape[2];
    struct tile none = {0, 0, 0};
    EACH_OWN (i, n_slots)
        plan->places[i] = 0;
    EACH_OWN (i, plan->n_tiles)
        plan->tiles[i] = none;
    EACH_OWN (i, (size_t)plan->n_groups * GROUP)
        plan->pairs[i] = -1;
    sync_block();
    EACH_OWN (pair, plan->n_pairs)
        atomic_add(&plan->places[grouped_slot(&args->op, pair)], 1);
    sync_block();
    lay_out_slots(plan, n_slots);
    sync_block();
    EACH_OWN (pair, plan->n_pairs)
        plan->pairs[atomic_add(&plan->places[grouped_slot(&args->op, pair)], 1)] = (int32_t)pair;
}

DEVICE uint32_t start_or_total(enum dtype type, uint32_t total, float scale) {
    return quant_formats[type].has_minimum
               ? f32_bits((float)(int32_t)total * scale)
               : f32_bits(SUM_BIAS) - (uint32_t)quant_formats[type].zero_point * total;
}

/* `x` has four values from each half of a block, and a quad has the whole block of one row. */
DEVICE void pack_integers(enum dtype type, const float x[8], bool is_padding,
                          struct integer_chunk *chunk) {
    unsigned block = warp_index(), row = lane_index() / 4;
    uint32_t largest = 0, totals[2];
    UNROLL
    for (unsigned i = 0; i < 8; i++)
        largest = magnitude_bits(x[i]) > largest ? magnitude_bits(x[i]) : largest;
    largest = lanes_max(largest, 4);
    float inverse = 127.0f / f32_from_bits(largest);
    struct words2 codes = {{0}};
    UNROLL
    for (unsigned half = 0; half < 2; half++) {
        int32_t total = 0;
        UNROLL
        for (unsigned i = 0; i < 4; i++) {
            int32_t code = quant_has_codes(largest) ? (int32_t)rintf(x[4 * half + i] * inverse) : 0;
            codes.at[half] |= ((uint32_t)code & 0xff) << 8 * i;
            total += code;
        }
        totals[half] = lanes_sum((uint32_t)total, 4);
    }
    chunk->codes[block][lane_index()] = codes;
    if (lane_index() % 4 != 0)
        return;
    float scale = is_padding ? -0.0f : quant_activation_scale(largest);
    uint32_t first_total = quant_formats[type].n_scales == 2 ? totals[0] : totals[0] + totals[1];
    uint32_t *facts = chunk->scales_and_starts[block][row / 2].at + row % 2;
    facts[0] = f32_bits(scale);
    facts[2] = start_or_total(type, first_total, scale);
    chunk->seconds[block][row / 2].at[row % 2] = start_or_total(type, totals[1], scale);
}

DEVICE void pack_floats(enum family family, const float x[8], void *chunk) {
    UNROLL
    for (unsigned half = 0; half < 2; half++) {
        struct words4 words;
        UNROLL
        for (unsigned i = 0; i < 4; i++)
            words.at[i] = family == FAMILY_PLAIN
                              ? f32_bits(x[4 * half + i])
                              : bf16_flush(bf16_from_f32(x[2 * i])) |
                                    (uint32_t)bf16_flush(bf16_from_f32(x[2 * i + 1])) << 16;
        if (family == FAMILY_PLAIN)
            ((struct plain_chunk *)chunk)
                ->values[8 * warp_index() + 4 * half + lane_index() % 4][lane_index() / 4] = words;
        else if (half == 0)
            ((struct bf16_chunk *)chunk)->fragments[warp_index()][lane_index()] = words;
    }
}

/* A block of threads has one chunk of a group, and a warp 32 inputs of it. */
KERNEL(pack_rows, CHUNK_BLOCKS *WARP) {
    const struct op *op = &args->op;
    const struct tensor *input = &op->in[MATMUL_X];
    enum dtype type = op->in[MATMUL_WEIGHT].type;
    size_t n = op->in[MATMUL_WEIGHT].shape[1],
           first = block_y() * CHUNK + warp_index() * QUANT_BLOCK;
    int32_t pair = packed_pair(&args->product, block_x() * GROUP + lane_index() / 4);
    size_t own = pair < 0 ? 0 : (size_t)pair;
    const float *row = args->product.pairs
                           ? (const float *)input->data + own / grouped_pairs_per_input(op) * n
                           : tensor_floats(input, own);
    unsigned member = lane_index() % 4;
    float x[8];
    UNROLL
    for (unsigned i = 0; i < 8; i++) {
        size_t at = first + (family_of(type) == FAMILY_BF16 ? i / 2 * 8 + member * 2 + i % 2
                                                            : i / 4 * 16 + member * 4 + i % 4);
        x[i] = pair >= 0 && at < n ? row[at] : -0.0f;
    }
    void *chunk = (char *)args->product.packed +
                  (block_x() * div_up(n, CHUNK) + block_y()) * group_chunk_bytes(type);
    if (family_of(type) == FAMILY_INTEGER)
        pack_integers(type, x, first >= n, (struct integer_chunk *)chunk);
    else
        pack_floats(family_of(type), x, chunk);
}
