/* product: what a block of a plain or grouped matmul works on, and how its sums become results.
 * The grid's x counts tiles of rows, so that the blocks which run together share their weights. */
#pragma once

#include "backends/cuda/kernels/simt.h"
#include "ops/experts.h"

struct product {
    const struct op *op;
    const struct product_plan *plan;
    struct tile tile;
    unsigned branch, first_output, n_chunks;
};

DEVICE struct product product_of_block(const struct arguments *args, struct tile_shape shape) {
    const struct op *op = &args->op;
    const struct product_plan *plan = &args->product;
    unsigned first = block_x() * shape.n_groups, width = tile_outputs(shape, op->params.is_gated);
    struct product p = {op,
                        plan,
                        {0, first, (uint32_t)min_size(shape.n_groups, plan->n_groups - first)},
                        0,
                        block_y() * width,
                        (unsigned)div_up(op->in[MATMUL_WEIGHT].shape[1], CHUNK)};
    if (plan->tiles)
        p.tile = plan->tiles[block_x()];
    for (; p.first_output >= op->in[MATMUL_WEIGHT + p.branch].shape[0]; p.branch++)
        p.first_output -= (unsigned)round_up(op->in[MATMUL_WEIGHT + p.branch].shape[0], width);
    return p;
}

DEVICE const char *stack_member(const struct tensor *stack, size_t slot) {
    return (const char *)stack->data + slot * stack->stride[2];
}

/* Past the matrix's end it gives the last panel, whose results are then dropped. */
DEVICE const char *product_panel(enum dtype type, const struct product *p, unsigned index) {
    bool is_gated = p->op->params.is_gated;
    const struct tensor *weight = &p->op->in[MATMUL_WEIGHT + (is_gated ? index % 2 : p->branch)];
    size_t panel = min_size(p->first_output / PANEL + (is_gated ? index / 2 : index),
                            (weight->shape[0] - 1) / PANEL);
    return stack_member(weight, p->tile.slot) + panel * p->n_chunks * weight_chunk_bytes(type);
}

DEVICE const char *product_group(enum dtype type, const struct product *p, unsigned index) {
    return (const char *)p->plan->packed +
           (size_t)(p->tile.first_group + index) * p->n_chunks * group_chunk_bytes(type);
}

/* The row, or the pair, that a packed row stands for. Negative for padding. */
DEVICE int32_t packed_pair(const struct product_plan *plan, unsigned packed_row) {
    return plan->pairs                  ? plan->pairs[packed_row]
           : packed_row < plan->n_pairs ? (int32_t)packed_row
                                        : -1;
}

DEVICE float add_bias(const struct product *p, unsigned branch, size_t column, float y) {
    const struct tensor *bias = &p->op->in[MATMUL_BIAS + branch];
    return bias->data ? y + ((const float *)stack_member(bias, p->tile.slot))[column] : y;
}

/* `row` and `output` count within the tile. */
DEVICE void product_finish(const struct product *p, unsigned row, unsigned output, float y,
                           float gate) {
    const struct op *op = p->op;
    size_t column = p->first_output + output,
           n_outputs = op->in[MATMUL_WEIGHT + p->branch].shape[0];
    int32_t pair = packed_pair(p->plan, p->tile.first_group * GROUP + row);
    if (pair < 0 || column >= n_outputs)
        return;
    y = add_bias(p, p->branch, column, y);
    if (p->branch == 0) {
        y = op_activate(&op->params, y);
        if (op->params.is_gated)
            y *= op_gate(&op->params, add_bias(p, 1, column, gate));
        if (tensor_exists(&op->in[MATMUL_RESIDUAL]))
            y += tensor_floats(&op->in[MATMUL_RESIDUAL], (size_t)pair)[column];
    }
    const struct tensor *out = &op->out[p->branch];
    ((float *)out->data)[(size_t)pair * (p->plan->pairs ? n_outputs : out->stride[0]) + column] = y;
}
