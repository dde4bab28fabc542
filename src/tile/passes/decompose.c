/* decompose: leaves only dots of f32, and only reductions along rows of 16 elements or more. The
 * others become loops and elementwise operations on views, in the same order of rounding. */
#include "tile/passes/passes.h"

#include "ops/fmath.h"

enum {
    LONGEST_EXACT_DOT = 1024 /* so many products of bytes add up exactly in f32 */
};

/* `values` has the partial results, and room for as many again. */
static void accumulate(struct tile_builder *b, struct tile_op *op, struct tile_value **values) {
    size_t n = op->n_operands, axis = (size_t)op->attributes[0];
    const struct tile_shape *shape = op->operands[0]->type.shape, *part = values[0]->type.shape;
    struct tile_builder body;
    struct tile_op *loop =
        tile_new_counted_for(b, 1, shape->dims[axis] / SUM_LANES, n, values, &body);
    struct tile_value *shift =
        tile_immediate(&body, TILE_MUL, body.block->arguments[0], SUM_LANES * shape->strides[axis]);
    for (size_t v = 0; v < n; v++) {
        values[v] = body.block->arguments[1 + v];
        values[n + v] =
            tile_shifted_view(&body, op->operands[v], part, tile_dense_layout(shape), shift);
    }
    tile_apply(&body, op->blocks[0], values, values);
    for (size_t v = 0; v < n; v++)
        values[v] = tile_broadcast(&body, values[v], part);
    tile_yield(&body, n, values);
    tile_insert(b, loop);
    memcpy(values, loop->results, n * sizeof *values);
}

static void decompose_reduce(struct tile_builder *b, struct tile_op *op) {
    size_t n = op->n_operands, axis = (size_t)op->attributes[0];
    const struct tile_shape *shape = op->operands[0]->type.shape;
    int64_t extent = shape->dims[axis] < SUM_LANES ? shape->dims[axis] : SUM_LANES;
    if (extent == SUM_LANES && shape->strides[axis] == 1)
        return;
    struct tile_value **values = TILE_NEW(b->program, struct tile_value *, 2 * n);
    for (size_t v = 0; v < n; v++)
        values[v] = tile_slice(b, op->operands[v], axis, 0, extent, 1);
    if (shape->dims[axis] > SUM_LANES)
        accumulate(b, op, values);
    for (int64_t half = extent / 2; half > 0; half /= 2) {
        for (size_t v = 0; v < n; v++) {
            values[n + v] = tile_slice(b, values[v], axis, half, half, 1);
            values[v] = tile_slice(b, values[v], axis, 0, half, 1);
        }
        tile_apply(b, op->blocks[0], values, values);
        for (size_t v = 0; v < n; v++)
            values[v] = tile_broadcast(b, values[v], values[n + v]->type.shape);
    }
    for (size_t v = 0; v < n; v++)
        values[v] = tile_reshape(b, values[v], op->results[v]->type.shape);
    tile_replace(op, values);
}

struct tile_value *tile_dot_by_loop(struct tile_builder *b, struct tile_value **in,
                                    const struct tile_shape *shape) {
    struct tile_builder body;
    struct tile_value *start = tile_broadcast(b, in[2], shape), *terms[3];
    int64_t k = in[0]->type.shape->dims[shape->rank - 1];
    struct tile_op *loop = tile_new_counted_for(b, 0, k, 1, &start, &body);
    for (size_t side = 0; side < 2; side++) {
        struct tile_layout layout = tile_dense_layout(in[side]->type.shape);
        int64_t *along_k = &layout.strides[shape->rank - 1 - side];
        struct tile_value *shift =
            tile_immediate(&body, TILE_MUL, body.block->arguments[0], *along_k);
        *along_k = 0;
        terms[side] = tile_shifted_view(&body, in[side], shape, layout, shift);
    }
    terms[2] = body.block->arguments[1];
    struct tile_value *sum =
        tile_is_float(start->type.element)
            ? tile_finish(&body, tile_new_op(&body, TILE_FMA, 3, terms), start->type.element)
            : tile_binary(&body, TILE_ADD, tile_binary(&body, TILE_MUL, terms[0], terms[1]),
                          terms[2]);
    tile_yield(&body, 1, &sum);
    return tile_insert(b, loop);
}

static void decompose_dot(struct tile_builder *b, struct tile_op *op) {
    struct tile_type type = op->results[0]->type;
    bool is_long = op->operands[0]->type.shape->dims[type.shape->rank - 1] > LONGEST_EXACT_DOT;
    bool needs_loop = type.element == TILE_F64 || (type.element == TILE_I32 && is_long);
    bool adds_later = type.element == TILE_I32 && !is_long;
    struct tile_value *in[3], *result;
    for (size_t i = 0; i < 3; i++)
        in[i] = tile_cast(b, TILE_CONVERT, op->operands[i], needs_loop ? type.element : TILE_F32);
    if (needs_loop) {
        result = tile_dot_by_loop(b, in, type.shape);
    } else {
        in[2] = adds_later ? tile_constant(b, TILE_F32, 0) : in[2];
        struct tile_op *dot = tile_new_op(b, TILE_DOT, 3, in);
        tile_add_result(b->program, dot, (struct tile_type){TILE_F32, type.shape});
        result = tile_cast(b, TILE_CONVERT, tile_insert(b, dot), type.element);
    }
    if (adds_later)
        result = tile_binary(b, TILE_ADD, op->operands[2], result);
    tile_replace(op, &result);
}

static void decompose(struct tile_builder *b, struct tile_op *op, void *context UNUSED) {
    if (op->opcode == TILE_REDUCE)
        decompose_reduce(b, op);
    else if (op->opcode == TILE_DOT)
        decompose_dot(b, op);
}

void tile_decompose(struct tile_program *program) {
    tile_rewrite(program, program->body, decompose, NULL);
    tile_sweep(program);
}
