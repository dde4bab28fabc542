/* The operators that read weight matrices. A product is computed in its weights' type, as the cube
 * units do it, and in F16 for quantised ones. All around it is F32. */
#include "backends/ascend/lower.h"
#include "backends/ascend/weights.h"
#include "ops/experts.h"
#include "ops/quant.h"

enum {
    MOST_QUANT_OUTPUTS = 65280 /* the quantised matmul takes up to 65,535 */
};

/* Nothing gathers or casts INT4, so the codes are taken out of their bytes by shifts. */
static void embed_nibbles(struct script *script, view codes, view tokens, view result) {
    size_t shape[] = {result.shape[0], result.shape[1] / 2};
    view bytes = script_scratch(script, ACL_INT8, shape, 2);
    codes.type = ACL_INT8;
    CALL(script, GatherV2, view_reshaped(codes, DIMS(codes.shape[0], shape[1])), tokens, bytes);
    view words = script_as(script, bytes, ACL_INT32),
         half = script_scratch(script, ACL_INT32, shape, 2);
    for (size_t i = 0; i < 2; i++) {
        CALL(script, Muls, words, arg_i32(i ? 1u << 24 : 1u << 28), half);
        script_shift_right(script, half, 28, half);
        script_convert(script, half, view_select(view_split(result, 2), 2, i));
    }
}

static view gather(struct script *script, view table, view rows) {
    view found = script_scratch(script, table.type, DIMS(rows.shape[0], table.shape[1]));
    CALL(script, GatherV2, table, rows, found);
    return found;
}

void lower_embed(struct script *script, const struct op *op) {
    struct weight_views weight = weight_views_of(&op->in[1]);
    view tokens = view_select(script_rows(script, &op->in[0]), 1, 0),
         result = script_rows(script, &op->out[0]);
    if (weight.values.type == ACL_INT4)
        embed_nibbles(script, weight.values, tokens, result);
    else
        script_convert(script, gather(script, weight.values, tokens), result);
    if (!weight.scales.kind)
        return;
    view scales = script_as(script, gather(script, weight.scales, tokens), ACL_FLOAT);
    view blocks = view_split(result, QUANT_BLOCK);
    CALL(script, Mul, blocks, view_split(scales, 1), blocks);
}

static void multiply(struct script *script, view x, const struct tensor *matrix, view y) {
    struct weight_views weight = weight_views_of(matrix);
    size_t n_outputs = y.shape[1], most = weight.scales.kind ? MOST_QUANT_OUTPUTS : n_outputs;
    /* A group must be shorter than a row, and 0 stands for the whole row. */
    size_t group = x.shape[1] == QUANT_BLOCK ? 0 : QUANT_BLOCK;
    for (size_t first = 0; first < n_outputs; first += most) {
        size_t n = min_size(most, n_outputs - first);
        view values = view_transposed(view_slice(weight.values, 0, first, n));
        view product =
            x.type == ACL_FLOAT ? y : script_scratch(script, x.type, DIMS(y.shape[0], n));
        for (size_t row = 0; row < y.shape[0]; row += ROW_TILE) {
            if (weight.scales.kind)
                CALL(script, WeightQuantBatchMatmulV2, view_tile(x, row), values,
                     view_transposed(view_slice(weight.scales, 0, first, n)), arg_integer(group),
                     view_tile(product, row));
            else
                CALL(script, Mm, view_tile(x, row), values, view_tile(product, row));
        }
        if (x.type != ACL_FLOAT)
            script_convert(script, product, view_slice(y, 1, first, n));
    }
}

static view activations_of(struct script *script, const struct op *op) {
    struct weight_views weight = weight_views_of(&op->in[MATMUL_WEIGHT]);
    return script_as(script, script_rows(script, &op->in[MATMUL_X]),
                     weight.scales.kind ? ACL_FLOAT16 : weight.values.type);
}

/* All but the residual. */
static void compute_branches(struct script *script, const struct op *op, view x, view result) {
    view y[MATMUL_MAX_BRANCHES] = {result};
    for (size_t i = 0; i < MATMUL_MAX_BRANCHES && tensor_exists(&op->in[MATMUL_WEIGHT + i]); i++) {
        if (i > 0)
            y[i] = op->params.is_gated
                       ? script_scratch(script, ACL_FLOAT, DIMS(y->shape[0], y->shape[1]))
                       : script_rows(script, &op->out[i]);
        multiply(script, x, &op->in[MATMUL_WEIGHT + i], y[i]);
        if (tensor_exists(&op->in[MATMUL_BIAS + i]))
            script_sum(script, y[i], view_of_vector(&op->in[MATMUL_BIAS + i]), y[i]);
    }
    script_activate(script, &op->params, y[0], y[0]);
    if (op->params.is_gated)
        script_gate(script, &op->params, y[0], y[1], y[0]);
}

void lower_matmul(struct script *script, const struct op *op) {
    view y = script_rows(script, &op->out[0]);
    compute_branches(script, op, activations_of(script, op), y);
    if (tensor_exists(&op->in[MATMUL_RESIDUAL]))
        script_sum(script, y, script_rows(script, &op->in[MATMUL_RESIDUAL]), y);
}

/* Up to a tile of the pairs that share a matrix. */
struct pair_tile {
    size_t slot, n_pairs;
    int64_t pairs[ROW_TILE];
};

static void multiply_pairs(struct script *script, const struct op *op, const struct pair_tile *tile,
                           view x, view y) {
    size_t scratch_bytes = script->scratch_bytes;
    int64_t *content;
    view indices = script_stage(script, ACL_INT64, DIMS(2, ROW_TILE), &content);
    for (size_t i = 0; content && i < tile->n_pairs; i++) {
        content[i] = tile->pairs[i] / (int64_t)grouped_pairs_per_input(op);
        content[ROW_TILE + i] = tile->pairs[i];
    }
    struct op member = grouped_member(op, tile->slot);
    view result = script_scratch(script, ACL_FLOAT, DIMS(ROW_TILE, y.shape[1]));
    compute_branches(script, &member, gather(script, x, view_select(indices, 0, 0)), result);
    CALL(script, InplaceIndexCopy, y, view_slice(view_select(indices, 0, 1), 0, 0, tile->n_pairs),
         view_slice(result, 0, 0, tile->n_pairs));
    script->scratch_bytes = scratch_bytes; /* the next tile may have the same */
}

/* The host has the slots. A matrix gets its pairs in whole tiles, as any other does, so a pair's
 * bits do not depend on how many there are. */
void lower_grouped_matmul(struct script *script, const struct op *op) {
    const size_t *shape = op->in[MATMUL_WEIGHT].shape;
    size_t n_pairs = op->in[MATMUL_X].shape[0] * grouped_pairs_per_row(op);
    view x = activations_of(script, op), y = script_rows(script, &op->out[0]);
    x = view_reshaped(x, DIMS(x.shape[0] * (x.shape[1] / shape[1]), shape[1]));
    y = view_reshaped(y, DIMS(y.shape[0] * (y.shape[1] / shape[0]), shape[0]));
    for (struct pair_tile tile = {0}; tile.slot < shape[2]; tile.slot++) {
        for (size_t pair = 0; pair < n_pairs; pair++) {
            if (grouped_slot(op, pair) == tile.slot)
                tile.pairs[tile.n_pairs++] = (int64_t)pair;
            if (tile.n_pairs == ROW_TILE || (tile.n_pairs > 0 && pair + 1 == n_pairs)) {
                multiply_pairs(script, op, &tile, x, y);
                tile.n_pairs = 0;
            }
        }
    }
}
