#include "tile/ascend/piece.h"

struct region nth_region(struct tile_builder *b, const struct tile_shape *whole,
                         const struct tile_shape *piece, struct tile_value *index) {
    struct region region = {piece};
    for (size_t axis = whole->rank; axis-- > 0;) {
        int64_t n = whole->dims[axis] / piece->dims[axis];
        if (n == 1)
            continue;
        region.starts[axis] = tile_immediate(b, TILE_MUL, tile_immediate(b, TILE_AND, index, n - 1),
                                             piece->dims[axis]);
        index = tile_immediate(b, TILE_USHR, index, __builtin_ctzll((uint64_t)n));
    }
    return region;
}

struct tile_value *region_shift(struct tile_builder *b, const struct region *region,
                                const int64_t *strides) {
    struct tile_value *shift = tile_constant(b, TILE_I32, 0);
    for (size_t axis = 0; axis < region->shape->rank; axis++)
        if (region->starts[axis])
            shift = tile_binary(b, TILE_ADD, shift,
                                tile_immediate(b, TILE_MUL, region->starts[axis], strides[axis]));
    return shift;
}

void move_access(struct tile_builder *b, struct tile_op *access, size_t axis,
                 struct tile_value *start) {
    struct tile_value **in = access->operands;
    start = tile_cast(b, TILE_CONVERT, start, TILE_I64);
    in[ACCESS_POINTER] = tile_binary(
        b, TILE_ADD, in[ACCESS_POINTER],
        tile_binary(b, TILE_MUL, start, in[tile_block_operand(access, TILE_STRIDE, axis)]));
    for (enum tile_block_part part = TILE_BEGIN; part <= TILE_END; part++) {
        struct tile_value **limit = &in[tile_block_operand(access, part, axis)];
        *limit = tile_binary(b, TILE_SUB, *limit, start);
    }
}

static bool project_box(const struct tile_op *view, struct tile_projection *projection) {
    uint32_t moved = 0;
    if (!tile_project(view, projection))
        return false;
    for (size_t axis = 0; axis < view->results[0]->type.shape->rank; axis++) {
        uint32_t bit = (uint32_t)(projection->steps[axis] != 0) << projection->axes[axis];
        if ((uint64_t)projection->steps[axis] > 1 || moved & bit)
            return false;
        moved |= bit;
    }
    return true;
}

bool is_cuttable(const struct tile_op *view) {
    struct tile_projection projection;
    return project_box(view, &projection);
}

static bool is_lazy(const struct cutter *c, const struct tile_value *tile) {
    return (tile->op && is_inner(tile->op)) || c->is_lazy(tile, c->context);
}

static struct tile_value *in_ub(struct tile_builder *b, struct tile_value *window) {
    return window->space ? make_copy(b, window, NULL, TILE_UB) : window;
}

static struct tile_value *cut_through_view(struct cutter *c, const struct tile_op *view,
                                           const struct tile_projection *projection,
                                           const struct region *region) {
    struct tile_builder *b = c->b;
    size_t rank = view->operands[0]->type.shape->rank;
    struct region from = {0};
    struct tile_layout layout = {0};
    int64_t dims[TILE_MAX_RANK];
    for (size_t axis = 0; axis < rank; axis++) {
        dims[axis] = 1;
        if (projection->starts[axis])
            from.starts[axis] = tile_constant(b, TILE_I32, projection->starts[axis]);
    }
    for (size_t own = 0; own < region->shape->rank; own++) {
        size_t axis = projection->axes[own];
        struct tile_value *start = region->starts[own];
        if (!projection->steps[own])
            continue;
        dims[axis] = region->shape->dims[own];
        if (start)
            from.starts[axis] = tile_immediate(b, TILE_ADD, start, projection->starts[axis]);
    }
    from.shape = tile_shape(b->program, rank, dims);
    for (size_t own = 0; own < region->shape->rank; own++)
        layout.strides[own] = projection->steps[own] * from.shape->strides[projection->axes[own]];
    return tile_view(b, cut(c, view->operands[0], &from), region->shape, layout);
}

static struct tile_value *cut_view(struct cutter *c, const struct tile_op *view,
                                   const struct region *region) {
    struct tile_builder *b = c->b;
    struct tile_value *source = view->operands[0];
    struct tile_projection projection;
    if (tile_is_scalar(source))
        return tile_broadcast(b, source, region->shape);
    if (is_lazy(c, source) && project_box(view, &projection))
        return cut_through_view(c, view, &projection, region);
    if (is_lazy(c, source))
        source = cut(c, source, &(struct region){source->type.shape});
    struct tile_layout layout = tile_layout_of(view);
    struct tile_value *shift = region_shift(b, region, layout.strides);
    if (view->n_operands > 1)
        shift = tile_binary(b, TILE_ADD, shift, view->operands[1]);
    return in_ub(b, make_window(b, source, region->shape, layout, shift));
}

/* The block of an access is cut with a cutter of its own, since its values are not seen outside. */
static void cut_fallback(struct cutter *c, const struct tile_op *original, struct tile_op *access,
                         const struct region *region) {
    struct tile_builder b = tile_add_block(c->b, access);
    struct cutter inner = {&b, c->is_lazy, c->context};
    const struct tile_op *gather = original->blocks[0]->last->previous;
    struct tile_value *operands[] = {cut(&inner, gather->operands[ACCESS_POINTER], region),
                                     cut(&inner, gather->operands[ACCESS_MASK], region),
                                     access->operands[ACCESS_VALUE]};
    struct tile_op *op = tile_new_op(&b, gather->opcode, COUNT_OF(operands), operands);
    if (access->n_results)
        tile_add_result(b.program, op, access->results[0]->type);
    struct tile_value *result = tile_insert(&b, op);
    tile_yield(&b, op->n_results, &result);
}

struct tile_value *cut_op(struct cutter *c, const struct tile_op *op, const struct region *region) {
    struct tile_builder *b = c->b;
    struct tile_location outer = b->location;
    struct tile_value *result;
    b->location = op->location;
    if (op->opcode == TILE_VIEW) {
        result = cut_view(c, op, region);
    } else if (op->opcode == TILE_COPY) {
        result = tile_broadcast(b, cut(c, op->operands[0], region), region->shape);
    } else if (op->opcode == TILE_IOTA) {
        struct tile_layout layout = tile_layout_of(op);
        struct tile_value *shift = region_shift(b, region, layout.strides);
        result = tile_binary(b, TILE_ADD, tile_iota(b, region->shape, layout), shift);
    } else {
        struct tile_op *copy = tile_new_op(b, op->opcode, 0, NULL);
        copy->text = op->text;
        for (size_t i = 0; i < op->n_operands; i++)
            tile_add_operand(b->program, copy, cut(c, op->operands[i], region));
        for (size_t i = 0; i < op->n_attributes; i++)
            tile_add_attribute(b->program, copy, op->attributes[i]);
        if (op->n_results)
            tile_add_result(b->program, copy,
                            (struct tile_type){op->results[0]->type.element, region->shape});
        for (size_t axis = 0; tile_is_block_access(op) && axis < region->shape->rank; axis++)
            if (region->starts[axis])
                move_access(b, copy, axis, region->starts[axis]);
        if (op->n_blocks)
            cut_fallback(c, op, copy, region);
        result = tile_insert(b, copy);
    }
    b->location = outer;
    return result;
}

struct tile_value *cut(struct cutter *c, struct tile_value *tile, const struct region *region) {
    if (tile_is_scalar(tile))
        return tile;
    const void *key[2 + TILE_MAX_RANK] = {tile, region->shape};
    memcpy(key + 2, region->starts, sizeof region->starts);
    void **slot =
        tile_map_slot(c->b->program, &c->done, key, (2 + region->shape->rank) * sizeof *key);
    const struct tile_op *op = tile->op;
    if (*slot)
        return *slot;
    if (is_lazy(c, tile) || (op && op->opcode == TILE_VIEW && tile->space))
        return *slot = cut_op(c, op, region);
    struct tile_layout layout = tile_dense_layout(tile->type.shape);
    struct tile_value *shift = region_shift(c->b, region, layout.strides);
    return *slot = in_ub(c->b, make_window(c->b, tile, region->shape, layout, shift));
}
