/* product: a low-rank product that reads like a stored F32 tensor, so that an adapter's deltas are
 * bound and rearranged as the model's own tensors are. Private to this layer.
 *
 * An element is a sum over the rank in ascending order, with each product and each sum rounded to
 * F32, and then multiplied by the scale. Any thread may read it. */
#pragma once

#include "base/arena.h"
#include "base/hash.h"
#include "formats/stored_tensor.h"

/* From `first` on, the lines are heads that are stored in groups, and wanted one of each group by
 * turns. Without groups, the lines keep their order. */
struct line_order {
    size_t first, head_size, n_groups, n_heads;
};

/* A float tensor, and how far apart its values lie for each index. NULL stands for ones. */
struct factor {
    const struct stored_tensor *stored;
    size_t member_stride, line_stride, rank_stride;
    struct line_order order;
};

struct product_plan {
    const char *name;
    size_t n_dims; /* the tensor's shape is the last so many of members, rows and columns */
    size_t n_members, n_rows, n_columns, rank;
    struct factor left, right; /* their lines are the rows, and the columns */
    float scale;
};

/* Reads the factors into the arena. The tensor borrows the name, and that of a factor's file. */
isotile_status product_create(const struct product_plan *plan, struct arena *arena,
                              struct stored_tensor *tensor, isotile_error *err);

/* Of all that decides the values of such a tensor. */
struct digest product_digest(const struct stored_tensor *tensor);
