/* The product of microscaled operands, which are decoded to f32 and scaled before an
 * ordinary dot. */
#include "tile/ttir/import.h"

enum format {
    E4M3,
    E5M2,
    E2M1 = 4
};

/* Each element `times` in a row along an axis. `place` gets each copy's number. */
static struct tile_value *repeat(struct tile_builder *b, struct tile_value *x, size_t axis,
                                 int64_t times, struct tile_value **place) {
    const struct tile_shape *from = x->type.shape;
    const struct tile_shape *split = tile_widened(b->program, from, axis + 1, times);
    const struct tile_shape *to = tile_resized(b->program, from, axis, from->dims[axis] * times);
    *place = tile_reshape(b, tile_positions(b, split, axis + 1), to);
    x = tile_reshape(b, x, tile_widened(b->program, from, axis + 1, 1));
    return tile_reshape(b, tile_broadcast(b, x, split), to);
}

/* Two to a byte, the lower half first. Their sizes are 0, 0.5, 1, 1.5, 2, 3, 4 and 6. */
static struct tile_value *decode_nibbles(struct tile_builder *b, struct tile_value *x,
                                         size_t axis) {
    struct tile_value *half,
        *code = repeat(b, tile_cast(b, TILE_UCONVERT, x, TILE_I32), axis, 2, &half);
    code = tile_binary(b, TILE_USHR, code, tile_immediate(b, TILE_MUL, half, 4));
    struct tile_value *size = tile_immediate(b, TILE_AND, code, 7);
    struct tile_value *normal =
        tile_immediate(b, TILE_SHL, tile_immediate(b, TILE_ADD, size, 252), 22);
    struct tile_value *small = tile_immediate(b, TILE_MUL, size, 126 << 23);
    struct tile_value *bits = tile_select(b, tile_immediate(b, TILE_LT, size, 2), small, normal);
    struct tile_value *sign = tile_immediate(b, TILE_SHL, tile_immediate(b, TILE_AND, code, 8), 28);
    return tile_cast(b, TILE_BITCAST, tile_binary(b, TILE_OR, bits, sign), TILE_F32);
}

/* A byte is an exponent, and 255 is a NaN. */
static struct tile_value *decode_scale(struct tile_builder *b, struct tile_value *x) {
    if (tile_is_float(x->type.element))
        return tile_cast(b, TILE_CONVERT, x, TILE_F32);
    x = tile_cast(b, TILE_UCONVERT, x, TILE_I32);
    struct tile_value *is_extreme =
        tile_immediate(b, TILE_EQ, tile_immediate(b, TILE_UREM, x, 255), 0);
    struct tile_value *bits = tile_immediate(b, TILE_SHL, x, 23);
    bits = tile_select(b, is_extreme, tile_immediate(b, TILE_OR, bits, 1 << 22), bits);
    return tile_cast(b, TILE_BITCAST, bits, TILE_F32);
}

/* The scales of both sides have k as their last axis. */
static struct tile_value *decode(struct import *i, size_t side, struct tile_value *x,
                                 struct tile_value *scale) {
    static const char *const keys[][3] = {{"lhs", "a_elem_type", "lhs_k_pack"},
                                          {"rhs", "b_elem_type", "rhs_k_pack"}};
    size_t rank = x->type.shape->rank;
    if (rank < 2 || (scale && scale->type.shape->rank != rank))
        tile_malformed(i->program, "the operands of tt.dot_scaled do not suit it");
    size_t format = ttir_choice(i->program, i->op, keys[side][i->op->is_generic],
                                TTIR_NAMES("e4m3", "e5m2", "e2m3", "e3m2", "e2m1", "bf16", "fp16"));
    size_t k_axis = rank - 1 - side, other_axis = rank - 2 + side;
    bool packs_k = !ttir_find(i->op, keys[side][2]) || ttir_is_set(i->op, keys[side][2]);
    if (format == E2M1)
        x = decode_nibbles(i->b, x, packs_k ? k_axis : other_axis);
    else if (format <= E5M2)
        x = tile_cast(i->b, TILE_BITCAST, x, format == E4M3 ? TILE_F8E4 : TILE_F8E5);
    else if (!tile_is_float(x->type.element))
        import_refuse(i, "on six-bit floats");
    x = tile_cast(i->b, TILE_CONVERT, x, TILE_F32);
    if (!scale)
        return x;
    scale = tile_swap_axes(i->b, decode_scale(i->b, scale), k_axis, rank - 1);
    int64_t group = x->type.shape->dims[k_axis] / scale->type.shape->dims[k_axis];
    struct tile_value *place;
    return tile_binary(i->b, TILE_MUL, x, repeat(i->b, scale, k_axis, group, &place));
}

void import_scaled_dot(struct import *i) {
    const struct ttir_attribute *word = ttir_find(i->op, "scale");
    bool scales_left = word && word->n_operands_before == 1;
    if (i->op->is_generic) {
        int64_t *sizes;
        scales_left =
            ttir_integers(i->program, i->op, "operandSegmentSizes", &sizes) > 3 && sizes[3];
    }
    scales_left &= i->n_in > 3;
    bool scales_right = i->n_in > 3u + scales_left;
    /* The generic form has both scales last, and the usual one each after its operand. */
    struct tile_value *left_scale = scales_left ? i->in[i->op->is_generic ? 3 : 1] : NULL;
    struct tile_value *right_scale = scales_right ? i->in[i->n_in - 2 + i->op->is_generic] : NULL;
    struct tile_value *left = decode(i, 0, i->in[0], left_scale);
    struct tile_value *right =
        decode(i, 1, i->in[i->op->is_generic ? 1 : 1 + scales_left], right_scale);
    import_give(i, import_dot(i->b, left, right, i->in[i->op->is_generic ? 2 : i->n_in - 1]));
}
