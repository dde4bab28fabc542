/* Operations that make, rearrange, multiply or fold tiles. */
#include "tile/ttir/import.h"

static void demand(struct import *i, bool condition) {
    if (!condition)
        tile_malformed(i->program, "the operands of %s do not suit it", i->rule->name);
}

static void make_range(struct import *i) {
    struct tile_layout layout = {ttir_integer(i->program, i->op, "start"), {1}};
    const struct tile_shape *shape = import_last_type(i).shape;
    int64_t end = ttir_integer(i->program, i->op, "end");
    demand(i, shape->rank == 1 && (uint64_t)end - (uint64_t)layout.offset == shape->count);
    import_give(i, tile_iota(i->b, shape, layout));
}

static void broadcast(struct import *i) {
    import_give(i, tile_broadcast(i->b, i->in[0], import_last_type(i).shape));
}

static void reshape(struct import *i) {
    import_give(i, tile_reshape(i->b, i->in[0], import_last_type(i).shape));
}

static void unsplat(struct import *i) {
    import_give(i, tile_reshape(i->b, i->in[0], i->program->scalar));
}

static void transpose(struct import *i) {
    const struct tile_shape *from = i->in[0]->type.shape;
    int64_t *order, dims[TILE_MAX_RANK] = {0};
    struct tile_layout layout = {0};
    uint32_t seen = 0;
    demand(i, ttir_integers(i->program, i->op, "order", &order) == from->rank);
    for (size_t axis = 0; axis < from->rank; axis++) {
        demand(i, (uint64_t)order[axis] < from->rank && !(seen >> order[axis] & 1));
        seen |= 1u << order[axis];
        dims[axis] = from->dims[order[axis]];
        layout.strides[axis] = from->strides[order[axis]];
    }
    import_give(i, tile_view(i->b, i->in[0], tile_shape(i->program, from->rank, dims), layout));
}

/* Tiles of one shape, side by side along a new axis. */
static struct tile_value *stack(struct import *i, struct tile_value **parts, size_t n,
                                size_t axis) {
    const struct tile_shape *part = parts[0]->type.shape;
    const struct tile_shape *thin = tile_widened(i->program, part, axis, 1);
    const struct tile_shape *shape = tile_widened(i->program, part, axis, (int64_t)n);
    struct tile_value *all = NULL;
    for (size_t p = 0; p < n; p++) {
        struct tile_value *wide = tile_broadcast(i->b, tile_reshape(i->b, parts[p], thin), shape);
        struct tile_value *is_own =
            tile_immediate(i->b, TILE_EQ, tile_positions(i->b, shape, axis), (int64_t)p);
        all = all ? tile_select(i->b, is_own, wide, all) : wide;
    }
    return all;
}

static void join(struct import *i) {
    import_give(i, stack(i, i->in, 2, i->in[0]->type.shape->rank));
}

static void concatenate(struct import *i) {
    import_give(i, tile_reshape(i->b, stack(i, i->in, 2, 0), import_last_type(i).shape));
}

static void split(struct import *i) {
    const struct tile_shape *shape = i->in[0]->type.shape;
    demand(i, shape->rank > 0 && shape->dims[shape->rank - 1] == 2);
    const struct tile_shape *part = tile_resized(i->program, shape, shape->rank - 1, 0);
    for (struct tile_layout half = tile_dense_layout(shape); half.offset < 2; half.offset++)
        import_give(i, tile_view(i->b, i->in[0], part, half));
}

static void give_new(struct import *i, struct tile_op *op, struct tile_type type) {
    tile_add_result(i->program, op, type);
    import_give(i, tile_insert(i->b, op));
}

/* The layout of the iota that equals a tile of i32, if that is a sum of iotas and constants. */
static bool find_iota(struct tile_builder *b, struct tile_value *x, struct tile_layout *layout,
                      size_t depth) {
    struct tile_layout sides[2] = {{0}};
    const struct tile_op *op = x->op;
    *layout = (struct tile_layout){0};
    if (!op || x->type.element != TILE_I32 || depth > 4)
        return false;
    if (tile_is_constant(tile_unsplat(x), &layout->offset))
        return true;
    if (op->opcode == TILE_VIEW && op->n_operands == 1 &&
        find_iota(b, op->operands[0], sides, depth + 1)) {
        struct tile_value *source = tile_iota(b, op->operands[0]->type.shape, sides[0]);
        op = tile_view(b, source, x->type.shape, tile_layout_of(op))->op;
    }
    if (op->opcode == TILE_IOTA) {
        *layout = tile_layout_of(op);
        return true;
    }
    int64_t factor = 1;
    bool scales =
        op->opcode == TILE_MUL && tile_is_constant(tile_unsplat(op->operands[1]), &factor);
    if (!(scales || op->opcode == TILE_ADD || op->opcode == TILE_SUB) ||
        !find_iota(b, op->operands[0], sides, depth + 1) ||
        (!scales && !find_iota(b, op->operands[1], sides + 1, depth + 1)))
        return false;
    int64_t sign = op->opcode == TILE_SUB ? -1 : 1;
    layout->offset =
        tile_wrap(TILE_I32, (uint64_t)(sides[0].offset * factor + sign * sides[1].offset));
    for (size_t axis = 0; axis < x->type.shape->rank; axis++)
        layout->strides[axis] = tile_wrap(
            TILE_I32, (uint64_t)(sides[0].strides[axis] * factor + sign * sides[1].strides[axis]));
    return true;
}

/* Indices in even steps that stay inside their axis are a view. NULL for others. */
static struct tile_value *gather_evenly(struct import *i, size_t axis) {
    const struct tile_shape *from = i->in[0]->type.shape, *shape = i->in[1]->type.shape;
    struct tile_layout index, layout = tile_dense_layout(from);
    if (!find_iota(i->b, i->in[1], &index, 0))
        return NULL;
    int64_t lowest = index.offset, highest = index.offset;
    layout.offset = index.offset * from->strides[axis];
    layout.strides[axis] = 0;
    for (size_t own = 0; own < shape->rank; own++) {
        *(index.strides[own] < 0 ? &lowest : &highest) +=
            index.strides[own] * (shape->dims[own] - 1);
        layout.strides[own] += index.strides[own] * from->strides[axis];
    }
    return lowest < 0 || highest >= from->dims[axis] ? NULL
                                                     : tile_view(i->b, i->in[0], shape, layout);
}

/* An index wraps around its axis. */
static void gather(struct import *i) {
    const struct tile_shape *from = i->in[0]->type.shape, *shape = i->in[1]->type.shape;
    size_t axis = import_axis(i);
    demand(i, shape->rank == from->rank);
    struct tile_value *view = gather_evenly(i, axis);
    if (view) {
        import_give(i, view);
        return;
    }
    struct tile_layout others = tile_dense_layout(from);
    others.strides[axis] = 0;
    struct tile_value *index = tile_cast(i->b, TILE_UCONVERT, i->in[1], TILE_I32);
    index = tile_immediate(i->b, TILE_AND, index, from->dims[axis] - 1);
    index = tile_immediate(i->b, TILE_MUL, index, from->strides[axis]);
    index = tile_binary(i->b, TILE_ADD, index, tile_iota(i->b, shape, others));
    give_new(i, tile_new_op(i->b, TILE_TAKE, 2, TILE_VALUES(i->in[0], index)),
             (struct tile_type){i->in[0]->type.element, shape});
}

static void histogram(struct import *i) {
    struct tile_value *mask = i->n_in > 1 ? i->in[1] : tile_constant(i->b, TILE_I1, 1);
    give_new(i, tile_new_op(i->b, TILE_HISTOGRAM, 2, TILE_VALUES(i->in[0], mask)),
             import_last_type(i));
}

struct tile_value *import_dot(struct tile_builder *b, struct tile_value *left,
                              struct tile_value *right, struct tile_value *start) {
    struct tile_op *op = tile_new_op(b, TILE_DOT, 3, TILE_VALUES(left, right, tile_unsplat(start)));
    tile_add_result(b->program, op, start->type);
    return tile_insert(b, op);
}

static void dot(struct import *i) {
    import_give(i, import_dot(i->b, i->in[0], i->in[1], i->in[2]));
}

static struct tile_op *new_fold(struct import *i, enum tile_opcode opcode,
                                struct tile_value **operands) {
    struct tile_op *op = tile_new_op(i->b, opcode, i->n_in, operands);
    struct scope inner = *i->scope;
    inner.b = tile_add_block(i->b, op);
    inner.speculates = true;
    op->parent = i->b->block;
    for (size_t n = 0; n < 2 * i->n_in; n++)
        tile_add_argument(i->program, inner.b.block,
                          (struct tile_type){i->in[n % i->n_in]->type.element, i->program->scalar});
    struct values yielded = import_region(inner, import_own_region(i, 0),
                                          (struct values){inner.b.block->arguments, 2 * i->n_in});
    tile_yield(&inner.b, yielded.count, yielded.items);
    i->program->reading = i->op->place;
    return op;
}

static void reduce(struct import *i) {
    size_t axis = import_axis(i);
    const struct tile_shape *shape = tile_resized(i->program, i->in[0]->type.shape, axis, 0);
    struct tile_op *op = new_fold(i, TILE_REDUCE, i->in);
    tile_add_attribute(i->program, op, (int64_t)axis);
    for (size_t n = 0; n < i->n_in; n++)
        import_give(
            i, tile_add_result(i->program, op, (struct tile_type){i->in[n]->type.element, shape}));
    tile_insert(i->b, op);
}

static bool adds_floats(const struct tile_op *op) {
    const struct tile_block *block = op->blocks[0];
    const struct tile_op *add = block->first;
    return op->n_operands == 1 && op->operands[0]->type.element == TILE_F32 &&
           add->opcode == TILE_ADD && add->next == block->last && add->next->n_operands == 1 &&
           add->next->operands[0] == add->results[0] && add->operands[0] != add->operands[1] &&
           add->operands[0]->block == block && add->operands[1]->block == block;
}

static struct tile_value *reversed_if(struct import *i, struct tile_value *x, size_t axis) {
    int64_t extent = x->type.shape->dims[axis];
    return ttir_is_set(i->op, "reverse") ? tile_slice(i->b, x, axis, extent - 1, extent, -1) : x;
}

/* Ours go forwards along the last axis. */
static void scan(struct import *i) {
    size_t axis = import_axis(i), last = i->in[0]->type.shape->rank - 1;
    struct tile_value **turned = TILE_NEW(i->program, struct tile_value *, i->n_in);
    for (size_t n = 0; n < i->n_in; n++) {
        demand(i, i->in[n]->type.shape == i->in[0]->type.shape);
        turned[n] = tile_swap_axes(i->b, reversed_if(i, i->in[n], axis), axis, last);
    }
    struct tile_op *op = new_fold(i, TILE_SCAN, turned);
    if (adds_floats(op))
        op = tile_new_op(i->b, TILE_PREFIX_SUM, 1, turned);
    for (size_t n = 0; n < i->n_in; n++)
        tile_add_result(i->program, op, turned[n]->type);
    tile_insert(i->b, op);
    for (size_t n = 0; n < i->n_in; n++)
        import_give(i, reversed_if(i, tile_swap_axes(i->b, op->results[n], axis, last), axis));
}

/* The function takes `pack` neighbouring elements of each operand at a time. */
static void map(struct import *i) {
    const struct tile_shape *shape = i->in[0]->type.shape, *part = shape;
    size_t pack = (size_t)ttir_integer(i->program, i->op, "pack");
    demand(i, pack > 0 && shape->count % pack == 0);
    if (pack > 1)
        part = tile_shape(i->program, 1, &(int64_t){(int64_t)(shape->count / pack)});
    struct values parts = {0};
    for (size_t n = 0; n < i->n_in * pack; n++) {
        struct tile_layout layout = {(int64_t)(n % pack), {(int64_t)pack}};
        *TILE_APPEND(i->program, parts.items, parts.count) =
            pack > 1 ? tile_view(i->b, i->in[n / pack], part, layout) : i->in[n];
    }
    struct scope inner = *i->scope;
    inner.speculates = true;
    parts = import_region(inner, import_own_region(i, 0), parts);
    for (size_t n = 0; n < parts.count; n++)
        parts.items[n] = tile_broadcast(i->b, parts.items[n], part);
    for (size_t n = 0; n + pack <= parts.count; n += pack)
        import_give(i, tile_reshape(i->b, stack(i, parts.items + n, pack, part->rank), shape));
}

const struct import_rule shape_rules[] = {
    {"tt.make_range", make_range},
    {"tt.splat", broadcast, 1, 1},
    {"tt.broadcast", broadcast, 1, 1},
    {"tt.expand_dims", reshape, 1, 1},
    {"tt.reshape", reshape, 1, 1},
    {"tt.unsplat", unsplat, 1, 1},
    {"tt.trans", transpose, 1, 1},
    {"tt.join", join, 2, 2},
    {"tt.cat", concatenate, 2, 2},
    {"tt.split", split, 1, 1},
    {"tt.gather", gather, 2, 2},
    {"tt.histogram", histogram, 1, 2},
    {"tt.dot", dot, 3, 3},
    {"tt.dot_scaled", import_scaled_dot, 3, 5},
    {"tt.reduce", reduce, 1, ANY_NUMBER},
    {"tt.scan", scan, 1, ANY_NUMBER},
    {"tt.map_elementwise", map, 1, ANY_NUMBER},
    {0},
};
