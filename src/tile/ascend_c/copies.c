/* A vector core's copies. The helpers move a box of rows and columns, and loops count the rest. */
#include "tile/ascend_c/emitter.h"

#include <inttypes.h>

static const struct tile_value *part(const struct tile_op *access, enum tile_block_part which,
                                     size_t axis) {
    return access->operands[tile_block_operand(access, which, axis)];
}

const char *asc_axis(struct emitter *e, const struct tile_op *access, size_t axis) {
    return asc_text(e, "{%s, %s, %s}", asc_wide(e, part(access, TILE_STRIDE, axis)),
                    asc_wide(e, part(access, TILE_BEGIN, axis)),
                    asc_wide(e, part(access, TILE_END, axis)));
}

static int64_t stride_bytes(const struct place *place, size_t axis) {
    return place->strides[axis] * (int64_t)stored_element_bytes(place->type.element);
}

const char *asc_whole_axis(struct emitter *e, const struct place *place, size_t axis) {
    return asc_text(e, "{%" PRId64 ", 0, %" PRId64 "}", stride_bytes(place, axis),
                    place->type.shape->dims[axis]);
}

bool asc_open_guard(struct emitter *e, const struct tile_op *access) {
    if (!access->n_blocks || tile_equals(access->operands[ACCESS_MASK], -1))
        return false;
    asc_line(e, "if (%s) {", asc_bare(e, asc_scalar(e, access->operands[ACCESS_MASK])));
    return true;
}

/* Between a tile in UB and a block of a tensor, or else a window on the workspace. */
struct box {
    struct place tile, workspace;
    const struct tile_op *access;
    bool is_load;
    size_t inner[2];                      /* the axes of the rows and the columns, or SIZE_MAX */
    const char *base, *start, *is_inside; /* the last may be NULL */
};

static const char *axis_of(struct emitter *e, const struct box *box, size_t axis) {
    if (axis == SIZE_MAX)
        return "{0, 0, 1}";
    return box->access ? asc_axis(e, box->access, axis) : asc_whole_axis(e, &box->workspace, axis);
}

static void move_matrix(struct emitter *e, const struct box *box) {
    const struct place *tile = &box->tile;
    int64_t size = (int64_t)stored_element_bytes(tile->type.element), extents[2], strides[2];
    int64_t lowest = 0;
    bool is_aligned = tile->alignment == UB_BLOCK;
    for (size_t axis = 0; axis < tile->type.shape->rank; axis++)
        is_aligned &= axis == box->inner[1] ? tile->strides[axis] == 1
                                            : tile->strides[axis] * size % UB_BLOCK == 0;
    for (size_t i = 0; i < 2; i++) {
        extents[i] = box->inner[i] == SIZE_MAX ? 1 : tile->type.shape->dims[box->inner[i]];
        strides[i] = box->inner[i] == SIZE_MAX ? (int64_t)i : tile->strides[box->inner[i]];
        lowest += strides[i] < 0 ? strides[i] * (extents[i] - 1) : 0;
    }
    is_aligned &= lowest == 0;
    /* A load writes whole blocks. */
    is_aligned &= !box->is_load || extents[1] * size % UB_BLOCK == 0 || tile->is_whole;
    const char *rows = axis_of(e, box, box->inner[0]), *fill = "";
    if (box->is_load)
        fill = asc_text(e, ", %s",
                        box->access ? asc_as_stored(e, box->access->operands[ACCESS_VALUE]) : "{}");
    asc_line(e, "%s_%s<%s, %" PRId64 ", %" PRId64 ", %" PRId64 "%s>(%s, %s, %s, %s%s);",
             box->is_load ? "load" : "store", is_aligned ? "tile" : "elements",
             asc_stored_type(e, tile->type.element), extents[0], extents[1], strides[0],
             is_aligned ? "" : asc_text(e, ", %" PRId64, strides[1]),
             asc_offset(e, TILE_UB, tile->first,
                        asc_sum(e, box->start, asc_text(e, "%" PRId64, lowest))),
             asc_bare(e, box->base),
             box->is_inside ? asc_text(e, "%s ? Axis%s : Axis{}", box->is_inside, rows) : rows,
             axis_of(e, box, box->inner[1]), fill);
}

static bool is_full(const struct tile_op *access, size_t axis) {
    int64_t begin, end;
    return tile_is_constant(part(access, TILE_BEGIN, axis), &begin) && begin <= 0 &&
           tile_is_constant(part(access, TILE_END, axis), &end) &&
           end >= tile_accessed(access)->type.shape->dims[axis];
}

static void move_from(struct emitter *e, struct box box, size_t axis) {
    const struct tile_shape *shape = box.tile.type.shape;
    while (axis < shape->rank && (axis == box.inner[0] || axis == box.inner[1]))
        axis++;
    if (axis == shape->rank) {
        move_matrix(e, &box);
        return;
    }
    size_t extent = (size_t)shape->dims[axis];
    const char *k = asc_open_loop(e, "k", extent);
    if (box.access && !is_full(box.access, axis))
        box.is_inside = asc_text(e, "%s%sholds(%s, %s)", box.is_inside ? box.is_inside : "",
                                 box.is_inside ? " && " : "", asc_axis(e, box.access, axis), k);
    if (extent > 1) {
        const char *stride = box.access
                                 ? asc_scalar(e, part(box.access, TILE_STRIDE, axis))
                                 : asc_text(e, "%" PRId64, stride_bytes(&box.workspace, axis));
        box.base = asc_text(e, "%s + uint64_t(%s) * %s", box.base, k, stride);
        box.start = asc_sum(e, box.start, asc_scaled(e, k, box.tile.strides[axis]));
    }
    move_from(e, box, axis + 1);
    if (extent > 1 && !box.is_load) /* the pieces may reach one address */
        asc_barrier(e, PIPE_MTE3);
    asc_close_loop(e, extent);
}

static void move_box(struct emitter *e, struct box box) {
    const struct tile_shape *shape = box.tile.type.shape;
    box.inner[0] = box.inner[1] = SIZE_MAX;
    for (size_t axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] > 1) {
            box.inner[0] = box.inner[1];
            box.inner[1] = axis;
        }
    }
    box.base = box.access ? asc_scalar(e, box.access->operands[ACCESS_POINTER])
                          : asc_text(e, "uint64_t(%s)", box.workspace.first);
    box.start = "0";
    move_from(e, box, 0);
}

static void copy_to_l1(struct emitter *e, const struct tile_op *op) {
    struct place from = asc_place(e, op->operands[0]);
    struct matrix to = asc_matrix(e, op->targets[0]);
    size_t row_bytes = to.n_columns * to.size;
    int64_t pitch_bytes = to.n_rows > 1 ? stride_bytes(&from, 0) : (int64_t)row_bytes;
    if (to.is_transposed || from.alignment < UB_BLOCK || from.strides[1] != 1 ||
        row_bytes % UB_BLOCK || pitch_bytes % UB_BLOCK || pitch_bytes < UB_BLOCK)
        asc_refuse(asc_try(e, LEAVE_OUT_SPLIT), op,
                   "a copy from UB to L1 takes contiguous rows of whole 32-byte blocks");
    size_t n_strips = row_bytes / UB_BLOCK, width = UB_BLOCK / to.size;
    const char *k = asc_open_loop(e, "k", n_strips);
    asc_line(e, "asc_copy_ub2l1(%s, %s, %zu, 1, %" PRId64 ", 0);",
             asc_sum(e, to.first, asc_scaled(e, k, (int64_t)(to.pitch * width))),
             asc_sum(e, from.first, asc_scaled(e, k, (int64_t)width)), to.n_rows,
             pitch_bytes / UB_BLOCK - 1);
    asc_close_loop(e, n_strips);
}

void asc_vector_copy(struct emitter *e, const struct tile_op *op) {
    bool is_load = op->pipe == PIPE_MTE2;
    if (op->opcode == TILE_COPY && pipe_space_of(op->targets[0]) == TILE_L1) {
        copy_to_l1(e, op);
        return;
    }
    if (op->opcode == TILE_COPY) {
        move_box(e, (struct box){asc_place(e, is_load ? op->targets[0] : op->operands[0]),
                                 asc_place(e, is_load ? op->operands[0] : op->targets[0]), NULL,
                                 is_load});
        return;
    }
    struct place tile = asc_place(e, is_load ? op->targets[0] : op->operands[ACCESS_VALUE]);
    if (tile.type.element == TILE_I1)
        asc_refuse(e, op, "GM holds no i1");
    bool has_guard = asc_open_guard(e, op);
    move_box(e, (struct box){tile, .access = op, .is_load = is_load});
    if (!has_guard)
        return;
    asc_line(e, "} else {");
    asc_hand_over(e, op->pipe, PIPE_S);
    asc_fallback(e, op, &tile);
    asc_hand_over(e, PIPE_S, op->pipe);
    asc_line(e, "}");
}
