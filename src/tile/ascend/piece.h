/* piece: computes a box of a tile without the rest, by moving the cut up to its loads. */
#pragma once

#include "tile/ascend/tiles.h"

struct region {
    const struct tile_shape *shape;
    struct tile_value *starts[TILE_MAX_RANK]; /* i32; NULL is 0 */
};

struct cutter {
    struct tile_builder *b;
    /* Whether a tile is computed again where it is needed. Any other is read where it is. Only an
     * elementwise operation, an iota, a view, a copy or a load may be. */
    bool (*is_lazy)(const struct tile_value *tile, const void *context);
    const void *context;
    struct tile_map done;
};

/* In UB. A scalar stays as it is. */
struct tile_value *cut(struct cutter *c, struct tile_value *tile, const struct region *region);

/* The same for a load, a store or a view, whether or not it is lazy. */
struct tile_value *cut_op(struct cutter *c, const struct tile_op *op, const struct region *region);

/* Whether each box of the view comes from a box of its source that is no larger. */
bool is_cuttable(const struct tile_op *view);

/* Piece number `index` of those of shape `piece` in `whole`, in row-major order. */
struct region nth_region(struct tile_builder *b, const struct tile_shape *whole,
                         const struct tile_shape *piece, struct tile_value *index);

/* The sum of the region's starts times the strides. */
struct tile_value *region_shift(struct tile_builder *b, const struct region *region,
                                const int64_t *strides);

/* Has a block access begin at index `start` of an axis. */
void move_access(struct tile_builder *b, struct tile_op *access, size_t axis,
                 struct tile_value *start);
