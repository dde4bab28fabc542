#include "tile/ir/view.h"

#include <stdlib.h>
#include <string.h>

struct tile_layout tile_layout_of(const struct tile_op *op) {
    struct tile_layout layout = {op->attributes[0]};
    memcpy(layout.strides, op->attributes + 1, (op->n_attributes - 1) * sizeof *op->attributes);
    return layout;
}

struct tile_layout tile_dense_layout(const struct tile_shape *shape) {
    struct tile_layout layout = {0};
    memcpy(layout.strides, shape->strides, sizeof layout.strides);
    return layout;
}

static struct tile_op *new_view(struct tile_builder *b, struct tile_value *source,
                                const struct tile_shape *shape, struct tile_layout layout) {
    struct tile_op *op = tile_new_op(b, source ? TILE_VIEW : TILE_IOTA, source != NULL, &source);
    tile_add_attribute(b->program, op, layout.offset);
    for (size_t axis = 0; axis < shape->rank; axis++)
        tile_add_attribute(b->program, op, shape->dims[axis] > 1 ? layout.strides[axis] : 0);
    tile_add_result(b->program, op,
                    (struct tile_type){source ? source->type.element : TILE_I32, shape});
    return op;
}

struct tile_value *tile_iota(struct tile_builder *b, const struct tile_shape *shape,
                             struct tile_layout layout) {
    bool varies = false;
    for (size_t axis = 0; axis < shape->rank; axis++)
        varies |= shape->dims[axis] > 1 && layout.strides[axis] != 0;
    return varies ? tile_insert(b, new_view(b, NULL, shape, layout))
                  : tile_broadcast(b, tile_constant(b, TILE_I32, layout.offset), shape);
}

/* Projects onto a source with these extents. */
static bool project(const struct tile_op *view, size_t rank, const int64_t *dims,
                    struct tile_projection *projection) {
    const struct tile_shape *shape = view->results[0]->type.shape;
    int64_t strides[TILE_MAX_RANK], lowest[TILE_MAX_RANK], highest[TILE_MAX_RANK], stride = 1;
    *projection = (struct tile_projection){0};
    for (size_t axis = rank; axis-- > 0; stride *= dims[axis]) {
        strides[axis] = stride;
        projection->starts[axis] = view->attributes[0] / stride % dims[axis];
        lowest[axis] = highest[axis] = projection->starts[axis];
    }
    for (size_t own = 0; own < shape->rank; own++) {
        int64_t wanted = view->attributes[1 + own];
        size_t axis = 0;
        if (wanted == 0)
            continue;
        while (axis < rank && (strides[axis] > llabs(wanted) || dims[axis] == 1))
            axis++;
        if (axis == rank || wanted % strides[axis] != 0)
            return false;
        projection->axes[own] = axis;
        projection->steps[own] = wanted / strides[axis];
        *(wanted < 0 ? &lowest[axis] : &highest[axis]) +=
            projection->steps[own] * (shape->dims[own] - 1);
        if (lowest[axis] < 0 || highest[axis] >= dims[axis])
            return false;
    }
    return view->n_operands == 1;
}

bool tile_project(const struct tile_op *view, struct tile_projection *projection) {
    const struct tile_shape *source = view->operands[0]->type.shape;
    return project(view, source->rank, source->dims, projection);
}

/* The layout of `view` over what `inner`, its source, is laid over. */
static bool compose(const struct tile_op *view, const struct tile_op *inner,
                    struct tile_layout *layout) {
    const struct tile_shape *middle = inner->results[0]->type.shape;
    int64_t dims[TILE_MAX_RANK] = {1}, strides[TILE_MAX_RANK] = {0};
    size_t rank = 0;
    for (size_t axis = 0; axis < middle->rank; axis++) { /* axes that continue each other are one */
        int64_t stride = inner->attributes[1 + axis], extent = middle->dims[axis];
        if (extent == 1)
            continue;
        if (rank == 0 || strides[rank - 1] != stride * extent)
            dims[rank++] = 1;
        dims[rank - 1] *= extent;
        strides[rank - 1] = stride;
    }
    struct tile_projection projection;
    if (inner->n_operands > 1 || !project(view, rank, dims, &projection))
        return false;
    *layout = (struct tile_layout){inner->attributes[0]};
    for (size_t axis = 0; axis < rank; axis++)
        layout->offset += projection.starts[axis] * strides[axis];
    for (size_t own = 0; own + 1 < view->n_attributes; own++)
        layout->strides[own] = projection.steps[own] * strides[projection.axes[own]];
    return true;
}

struct tile_value *tile_view(struct tile_builder *b, struct tile_value *source,
                             const struct tile_shape *shape, struct tile_layout layout) {
    struct tile_op *op = new_view(b, source, shape, layout);
    tile_verify_op(b->program, op);
    if (shape == source->type.shape && layout.offset == 0 &&
        memcmp(op->attributes + 1, shape->strides, shape->rank * sizeof *op->attributes) == 0)
        return source;
    if (tile_defined_by(source, TILE_IOTA) && compose(op, source->op, &layout))
        return tile_iota(b, shape, layout);
    if (!tile_is_scalar(source) && tile_defined_by(source, TILE_VIEW) &&
        compose(op, source->op, &layout))
        return tile_view(b, source->op->operands[0], shape, layout);
    if (source->type.shape->count == 1 && !tile_is_scalar(source) && shape->rank > 0)
        return tile_broadcast(b, tile_view(b, source, b->program->scalar, layout), shape);
    return tile_insert(b, op);
}

struct tile_value *tile_shifted_view(struct tile_builder *b, struct tile_value *source,
                                     const struct tile_shape *shape, struct tile_layout layout,
                                     struct tile_value *shift) {
    struct tile_op *op = new_view(b, source, shape, layout);
    tile_add_operand(b->program, op, shift);
    return tile_insert(b, op);
}

struct tile_value *tile_broadcast(struct tile_builder *b, struct tile_value *x,
                                  const struct tile_shape *shape) {
    const struct tile_shape *from = x->type.shape;
    if (from == shape)
        return x;
    for (size_t axis = 0; axis < from->rank; axis++)
        if (from->rank != shape->rank ||
            (from->dims[axis] != 1 && from->dims[axis] != shape->dims[axis]))
            tile_fail(b->program, b->location, ISOTILE_ERR_FORMAT,
                      "the operand cannot be broadcast to the result's shape");
    return tile_view(b, x, shape, tile_dense_layout(from));
}

struct tile_value *tile_reshape(struct tile_builder *b, struct tile_value *x,
                                const struct tile_shape *shape) {
    if (shape->count != x->type.shape->count)
        tile_fail(b->program, b->location, ISOTILE_ERR_FORMAT, "%zu elements cannot become %zu",
                  x->type.shape->count, shape->count);
    return tile_view(b, x, shape, tile_dense_layout(shape));
}

struct tile_value *tile_swap_axes(struct tile_builder *b, struct tile_value *x, size_t one,
                                  size_t other) {
    const struct tile_shape *from = x->type.shape;
    struct tile_shape to = *from;
    struct tile_layout layout = tile_dense_layout(from);
    to.dims[one] = from->dims[other];
    to.dims[other] = from->dims[one];
    layout.strides[one] = from->strides[other];
    layout.strides[other] = from->strides[one];
    return tile_view(b, x, tile_shape(b->program, to.rank, to.dims), layout);
}

struct tile_value *tile_slice(struct tile_builder *b, struct tile_value *x, size_t axis,
                              int64_t first, int64_t extent, int64_t step) {
    struct tile_layout layout = tile_dense_layout(x->type.shape);
    layout.offset = first * layout.strides[axis];
    layout.strides[axis] *= step;
    return tile_view(b, x, tile_resized(b->program, x->type.shape, axis, extent), layout);
}

struct tile_value *tile_positions(struct tile_builder *b, const struct tile_shape *shape,
                                  size_t axis) {
    struct tile_layout layout = {0};
    layout.strides[axis] = 1;
    return tile_iota(b, shape, layout);
}

const struct tile_shape *tile_resized(struct tile_program *program, const struct tile_shape *shape,
                                      size_t axis, int64_t extent) {
    int64_t dims[TILE_MAX_RANK] = {0};
    size_t rank = 0;
    for (size_t i = 0; i < shape->rank; i++)
        if (i != axis || extent > 0)
            dims[rank++] = i == axis ? extent : shape->dims[i];
    return tile_shape(program, rank, dims);
}

const struct tile_shape *tile_widened(struct tile_program *program, const struct tile_shape *shape,
                                      size_t axis, int64_t extent) {
    int64_t dims[TILE_MAX_RANK + 1] = {0};
    for (size_t i = 0; i <= shape->rank; i++)
        dims[i] = i == axis ? extent : shape->dims[i - (i > axis)];
    return tile_shape(program, shape->rank + 1, dims);
}

size_t tile_transposed_axis(const struct tile_op *view) {
    enum {
        SHORTEST = 8
    };
    const struct tile_shape *shape = view->results[0]->type.shape;
    if (shape->rank < 2 || shape->dims[shape->rank - 1] < SHORTEST ||
        view->attributes[shape->rank] < SHORTEST)
        return SIZE_MAX;
    for (size_t axis = 0; axis + 1 < shape->rank; axis++)
        if (view->attributes[1 + axis] == 1 && shape->dims[axis] >= SHORTEST)
            return axis;
    return SIZE_MAX;
}

size_t tile_run_length(const struct tile_value *tile) {
    const struct tile_op *view = tile_defined_by(tile, TILE_VIEW);
    const struct tile_shape *shape = tile->type.shape;
    int64_t length = 1, step = 0;
    for (size_t axis = shape->rank; view && axis-- > 0; length *= shape->dims[axis]) {
        step = length == 1 ? view->attributes[1 + axis] : step;
        if (shape->dims[axis] > 1 && view->attributes[1 + axis] != step * length)
            return (size_t)length;
    }
    return shape->count;
}
