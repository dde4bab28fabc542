/* view: all ways to rearrange a tile are one operation. Element i of a view is element
 * offset + sum of strides[axis] * i[axis] of its flattened source, and that of an iota is this
 * number itself. The attributes are the offset and the strides. A view's second operand, if it has
 * one, is added to its offset, and must keep it inside the source. */
#pragma once

#include "tile/ir/build.h"

struct tile_layout {
    int64_t offset;
    int64_t strides[TILE_MAX_RANK];
};

struct tile_layout tile_layout_of(const struct tile_op *view_or_iota);
struct tile_layout tile_dense_layout(const struct tile_shape *shape);

struct tile_value *tile_iota(struct tile_builder *b, const struct tile_shape *shape,
                             struct tile_layout layout);
struct tile_value *tile_view(struct tile_builder *b, struct tile_value *source,
                             const struct tile_shape *shape, struct tile_layout layout);

/* `shift` is an i32 scalar. */
struct tile_value *tile_shifted_view(struct tile_builder *b, struct tile_value *source,
                                     const struct tile_shape *shape, struct tile_layout layout,
                                     struct tile_value *shift);

/* Repeats a scalar, or the axes of extent 1. */
struct tile_value *tile_broadcast(struct tile_builder *b, struct tile_value *x,
                                  const struct tile_shape *shape);
struct tile_value *tile_reshape(struct tile_builder *b, struct tile_value *x,
                                const struct tile_shape *shape);

/* Exchanges two axes. */
struct tile_value *tile_swap_axes(struct tile_builder *b, struct tile_value *x, size_t one,
                                  size_t other);

/* `extent` elements of an axis, from `first` on in steps of `step`. */
struct tile_value *tile_slice(struct tile_builder *b, struct tile_value *x, size_t axis,
                              int64_t first, int64_t extent, int64_t step);

/* The position of each element along an axis. */
struct tile_value *tile_positions(struct tile_builder *b, const struct tile_shape *shape,
                                  size_t axis);

/* The shape with one extent changed, or with an extent of 0 without that axis. */
const struct tile_shape *tile_resized(struct tile_program *program, const struct tile_shape *shape,
                                      size_t axis, int64_t extent);

/* The shape with a new axis, which is then number `axis`. */
const struct tile_shape *tile_widened(struct tile_program *program, const struct tile_shape *shape,
                                      size_t axis, int64_t extent);

/* A view in the terms of its source's axes: each of its own axes moves along one of those. */
struct tile_projection {
    int64_t starts[TILE_MAX_RANK]; /* by the source's axis */
    size_t axes[TILE_MAX_RANK];    /* by the view's axis, like the steps, which may be 0 */
    int64_t steps[TILE_MAX_RANK];
};

/* False if an axis of the view runs across several of the source's. */
bool tile_project(const struct tile_op *view, struct tile_projection *projection);

/* An axis along which the source is contiguous while it is not along the view's last, if both are
 * long enough to be worth a transposition in registers. Otherwise SIZE_MAX. */
size_t tile_transposed_axis(const struct tile_op *view);

/* How many elements in a row a view takes from its source in even steps. Another tile has all. */
size_t tile_run_length(const struct tile_value *tile);
