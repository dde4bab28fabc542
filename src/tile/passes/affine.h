/* affine: describes tiles of indices and masks with a few scalars, which it builds before the
 * tile's own operation. A description is exact whenever its guard, an i1, holds. Wrapping, `% n`
 * and clamps all become conditions of the guard, so nothing is assumed. */
#pragma once

#include "tile/ir/view.h"

/* offset + the sum of strides[axis] * i[axis], in the tile's own type, or in i64 for pointers. */
struct affine {
    struct tile_value *guard, *offset, *strides[TILE_MAX_RANK];
};

/* True if `all` is, and begins[axis] <= i[axis] < ends[axis].
 * Those are i64, or NULL for no limit. */
struct box {
    struct tile_value *guard, *all, *begins[TILE_MAX_RANK], *ends[TILE_MAX_RANK];
};

/* Describes the result of `op` if it can. Call it on each operation in order; it uses the notes. */
void affine_describe(struct tile_builder *b, const struct tile_op *op);

/* These give NULL for a tile without a description. A scalar is seen as a tile of any shape. */
const struct affine *affine_of(struct tile_builder *b, struct tile_value *value);
const struct box *box_of(struct tile_builder *b, struct tile_value *value);
