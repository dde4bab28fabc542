/* retile: leaves no tile in UB above the limit, which the search lowers when UB overflows.
 *
 * A large tile is lazy: whoever consumes it loops over pieces and computes each piece from the
 * loads on. It goes to the workspace instead if control flow carries it, if it is costly to compute
 * again, or if GM may change before it is consumed. What cannot be done in pieces at all is left to
 * the scalar unit, on tiles in the workspace. */
#include "tile/ascend/piece.h"

#include "ops/fmath.h"

enum {
    MOST_SHARED_COST = 16, /* operations, of a lazy tile that has several users */
    MOST_COST = 64
};

/* The note of a lazy tile. */
struct laziness {
    size_t cost;
};

struct retiler {
    struct tile_program *program;
    size_t limit;
    const struct tile_uses *uses;
    /* By a tile's id, that of the last operation that computes it if it is lazy. */
    size_t *last_uses;
};

static bool is_large(const struct retiler *r, const struct tile_value *value) {
    return is_in_ub(value) && value->type.shape->count > r->limit;
}

static bool is_lazy(const struct tile_value *tile, const void *context UNUSED) {
    return tile->note;
}

static bool can_be_lazy(const struct tile_op *op) {
    return tile_is_elementwise(op) || op->opcode == TILE_IOTA || op->opcode == TILE_VIEW ||
           op->opcode == TILE_COPY || op->opcode == TILE_LOAD || op->opcode == TILE_LOAD_BLOCK;
}

/* Cuts the leading axes first, and `kept`, which may be none, last. */
static const struct tile_shape *piece_shape(const struct retiler *r, const struct tile_shape *whole,
                                            size_t kept) {
    struct tile_shape piece = *whole;
    for (size_t turn = 0; turn <= whole->rank; turn++) {
        size_t axis = turn < whole->rank ? turn : kept;
        for (; turn != kept && piece.count > r->limit && piece.dims[axis] > 1; piece.count /= 2)
            piece.dims[axis] /= 2;
    }
    return tile_shape(r->program, piece.rank, piece.dims);
}

struct sweep {
    struct tile_op *loop;
    struct tile_builder body;
    struct region region;
    struct cutter cutter;
};

static void begin_sweep(struct sweep *s, struct tile_builder *b, const struct tile_shape *whole,
                        const struct tile_shape *piece, size_t n_carried,
                        struct tile_value *const *inits) {
    s->loop = new_loop(b, whole->count / piece->count, n_carried, inits, &s->body);
    s->region = nth_region(&s->body, whole, piece, s->body.block->arguments[0]);
    s->cutter = (struct cutter){&s->body, is_lazy};
}

/* Puts a tile into the part of `whole` that the layout and the shift give. */
static struct tile_value *pour(struct retiler *r, struct tile_builder *b, struct tile_value *tile,
                               struct tile_value *whole, struct tile_layout layout,
                               struct tile_value *shift) {
    struct sweep s;
    const struct tile_shape *shape = tile->type.shape;
    begin_sweep(&s, b, shape, piece_shape(r, shape, SIZE_MAX), 1, &whole);
    struct tile_value *piece = cut(&s.cutter, tile, &s.region);
    shift = tile_binary(&s.body, TILE_ADD, shift, region_shift(&s.body, &s.region, layout.strides));
    whole = make_insert(&s.body, s.body.block->arguments[1], piece, layout, shift);
    return end_loop(b, s.loop, &s.body, &whole);
}

static struct tile_value *stored_in(struct retiler *r, struct tile_builder *b,
                                    struct tile_value *tile, enum tile_space space) {
    const struct tile_op *copy = tile_defined_by(tile, TILE_COPY);
    if (tile->space == space)
        return tile;
    if (copy && copy->operands[0]->space == space && !tile_defined_by(copy->operands[0], TILE_VIEW))
        return copy->operands[0];
    struct tile_value *whole = make_undefined(b, tile->type, space);
    return pour(r, b, tile, whole, tile_dense_layout(tile->type.shape),
                tile_constant(b, TILE_I32, 0));
}

/* In the workspace, if it is lazy. It gets there before any loop in which it does not change. */
static struct tile_value *settled(struct retiler *r, struct tile_builder *b,
                                  struct tile_value *value) {
    if (!value->note)
        return value;
    struct tile_builder place = *b;
    for (const struct tile_block *in = b->block; in != tile_home(value); in = in->owner->parent)
        if (in->owner->opcode != TILE_IF)
            place = tile_builder_before(r->program, in->owner);
    return stored_in(r, &place, value, TILE_GM);
}

static void store_in_pieces(struct retiler *r, struct tile_builder *b,
                            const struct tile_op *store) {
    const struct tile_shape *shape = store->opcode == TILE_STORE
                                         ? store->operands[ACCESS_POINTER]->type.shape
                                         : tile_accessed(store)->type.shape;
    struct sweep s;
    begin_sweep(&s, b, shape, piece_shape(r, shape, SIZE_MAX), 0, NULL);
    cut_op(&s.cutter, store, &s.region);
    end_loop(b, s.loop, &s.body, NULL);
}

/* The first byte that a block access may touch, and the one after the last. */
static void find_span(struct tile_builder *b, const struct tile_op *access,
                      struct tile_value *span[2]) {
    struct tile_type type = tile_accessed(access)->type;
    span[0] = access->operands[ACCESS_POINTER];
    span[1] = tile_immediate(b, TILE_ADD, span[0], tile_elements[type.element].n_bytes);
    for (size_t axis = 0; axis < type.shape->rank; axis++) {
        struct tile_value *stride = access->operands[tile_block_operand(access, TILE_STRIDE, axis)];
        struct tile_value *reach = tile_immediate(b, TILE_MUL, stride, type.shape->dims[axis] - 1);
        for (size_t end = 0; end < 2; end++)
            span[end] = tile_binary(b, TILE_ADD, span[end],
                                    tile_immediate(b, end ? TILE_MAX : TILE_MIN, reach, 0));
    }
}

/* Whether the store leaves alone all that computing this tile reads. */
static struct tile_value *is_apart(struct tile_builder *b, const struct tile_op *store,
                                   const struct tile_value *tile) {
    const struct tile_op *op = tile->op;
    bool reads = tile->note && tile_opcodes[op->opcode].traits & TILE_READS;
    if (reads && (op->opcode == TILE_LOAD || store->opcode == TILE_STORE))
        return tile_constant(b, TILE_I1, 0);
    struct tile_value *holds = tile_constant(b, TILE_I1, 1), *read[2], *written[2];
    for (size_t i = 0; tile->note && i < op->n_operands; i++)
        holds = tile_binary(b, TILE_AND, holds, is_apart(b, store, op->operands[i]));
    if (!reads)
        return holds;
    find_span(b, op, read);
    find_span(b, store, written);
    holds = tile_binary(b, TILE_ULE, read[1], written[0]);
    holds = tile_binary(b, TILE_OR, holds, tile_binary(b, TILE_ULE, written[1], read[0]));
    holds = tile_binary(b, TILE_AND, holds, op->operands[ACCESS_MASK]);
    return tile_binary(b, TILE_AND, holds, store->operands[ACCESS_MASK]);
}

/* Tensors may overlap. Where they might, all is read before any piece is written. */
static void retile_store(struct retiler *r, struct tile_builder *b, struct tile_op *op) {
    struct tile_value *holds = tile_constant(b, TILE_I1, 1), *conditions[ACCESS_VALUE + 1];
    struct tile_builder branches[2] = {*b, *b};
    int64_t known;
    for (size_t i = 0; i <= ACCESS_VALUE; i++)
        holds = tile_binary(b, TILE_AND, holds, conditions[i] = is_apart(b, op, op->operands[i]));
    struct tile_op *choice =
        tile_is_constant(holds, &known) ? NULL : tile_new_if(b, holds, branches);
    if (choice || known)
        store_in_pieces(r, &branches[0], op);
    if (choice || !known) {
        for (size_t i = 0; i <= ACCESS_VALUE; i++)
            if (!tile_equals(conditions[i], -1))
                op->operands[i] = stored_in(r, &branches[1], op->operands[i], TILE_GM);
        store_in_pieces(r, &branches[1], op);
    }
    for (size_t i = 0; choice && i < 2; i++)
        tile_yield(&branches[i], 0, NULL);
    if (choice)
        tile_insert(b, choice);
    tile_remove(op);
}

/* Replaces `values` with the results of a fold like `op` on them. */
static void fold_like(struct tile_builder *b, const struct tile_op *op, struct tile_value **values,
                      bool keeps_partials) {
    struct tile_op *fold = tile_clone(b, op, &(struct tile_map){0});
    const struct tile_shape *shape = values[0]->type.shape;
    if (op->opcode == TILE_REDUCE)
        shape = tile_resized(b->program, shape, (size_t)op->attributes[0],
                             keeps_partials ? SUM_LANES : 0);
    if (keeps_partials)
        tile_add_attribute(b->program, fold, SUM_LANES);
    for (size_t v = 0; v < op->n_operands; v++) {
        fold->operands[v] = values[v];
        fold->results[v]->type.shape = shape;
        values[v] = fold->results[v];
    }
    tile_insert(b, fold);
}

/* The 16 partial results go round a loop, and join the first elements of each later stretch. */
static void reduce_long_axis(struct cutter *c, const struct tile_op *op, struct region region,
                             struct tile_value **values) {
    size_t n = op->n_operands, axis = (size_t)op->attributes[0];
    int64_t length = region.shape->dims[axis];
    struct tile_value **pairs = TILE_NEW(c->b->program, struct tile_value *, 2 * n);
    struct tile_builder body;
    fold_like(c->b, op, values, true);
    struct tile_op *loop = tile_new_counted_for(
        c->b, 1, op->operands[0]->type.shape->dims[axis] / length, n, values, &body);
    struct cutter inner = {&body, is_lazy};
    region.starts[axis] = tile_immediate(&body, TILE_MUL, body.block->arguments[0], length);
    for (size_t v = 0; v < n; v++) {
        values[v] = cut(&inner, op->operands[v], &region);
        pairs[v] = body.block->arguments[1 + v];
        pairs[n + v] = tile_slice(&body, values[v], axis, 0, SUM_LANES, 1);
    }
    tile_apply(&body, op->blocks[0], pairs, pairs);
    for (size_t v = 0; v < n; v++)
        values[v] =
            make_insert(&body, values[v], tile_broadcast(&body, pairs[v], pairs[n + v]->type.shape),
                        tile_dense_layout(region.shape), tile_constant(&body, TILE_I32, 0));
    fold_like(&body, op, values, true);
    end_loop(c->b, loop, &body, values);
    memcpy(values, loop->results, n * sizeof *values);
}

static void retile_fold(struct retiler *r, struct tile_builder *b, struct tile_op *op,
                        size_t axis) {
    size_t n = op->n_operands;
    const struct tile_shape *whole = op->operands[0]->type.shape, *out = op->results[0]->type.shape;
    const struct tile_shape *piece = piece_shape(r, whole, axis);
    struct tile_value **values = TILE_NEW(r->program, struct tile_value *, n);
    struct sweep s;
    for (size_t v = 0; v < n; v++)
        values[v] =
            make_undefined(b, op->results[v]->type, out->count > r->limit ? TILE_GM : TILE_UB);
    begin_sweep(&s, b, tile_resized(r->program, whole, axis, piece->dims[axis]), piece, n, values);
    for (size_t v = 0; v < n; v++)
        values[v] = cut(&s.cutter, op->operands[v], &s.region);
    if (piece->dims[axis] < whole->dims[axis])
        reduce_long_axis(&s.cutter, op, s.region, values);
    fold_like(&s.body, op, values, false);
    struct region place = {values[0]->type.shape};
    for (size_t i = 0; i < out->rank; i++)
        place.starts[i] = s.region.starts[i + (out->rank < whole->rank && i >= axis)];
    struct tile_value *shift = region_shift(&s.body, &place, out->strides);
    for (size_t v = 0; v < n; v++)
        values[v] = make_insert(&s.body, s.body.block->arguments[1 + v], values[v],
                                tile_dense_layout(out), shift);
    end_loop(b, s.loop, &s.body, values);
    tile_replace(op, s.loop->results);
}

static bool crosses_write(const struct retiler *r, struct tile_op *load) {
    struct tile_op *last = load;
    while (last->next && last->next->id <= r->last_uses[load->results[0]->id])
        last = last->next;
    return writes_between(load, last) || (is_control(last) && tile_traits(last) & TILE_WRITES);
}

static void make_lazy(struct retiler *r, struct tile_op *op) {
    struct tile_value *tile = op->results[0];
    struct laziness *own = tile->note = TILE_NEW(r->program, struct laziness, 1);
    own->cost = 1;
    for (size_t i = 0; i < op->n_operands; i++)
        if (op->operands[i]->note)
            own->cost += ((struct laziness *)op->operands[i]->note)->cost;
    if (own->cost > (r->uses[tile->id].count > 1 ? MOST_SHARED_COST : MOST_COST) ||
        (tile_opcodes[op->opcode].traits & TILE_READS && crosses_write(r, op))) {
        struct tile_builder b = builder_after(r->program, tile);
        tile->replacement = settled(r, &b, tile);
    }
}

static void retile_insert(struct retiler *r, struct tile_builder *b, struct tile_op *op) {
    struct tile_value *piece = op->operands[1];
    op->operands[0] = settled(r, b, op->operands[0]);
    op->results[0]->space = TILE_GM;
    if (piece->type.shape->count > r->limit)
        tile_replace(op, TILE_VALUES(pour(r, b, piece, op->operands[0], tile_layout_of(op),
                                          op->operands[2])));
}

/* Whether a tile that it takes or makes in UB was large when the pass began. */
static bool has_large_tile(const struct retiler *r, const struct tile_op *op) {
    bool has = false;
    for (size_t i = 0; i < op->n_operands; i++)
        has |= op->operands[i]->note || op->operands[i]->space == TILE_GM;
    for (size_t i = 0; i < op->n_results; i++)
        has |= is_large(r, op->results[i]);
    return has;
}

static void retile(struct tile_builder *b, struct tile_op *op, void *context) {
    struct retiler *r = context;
    if (is_inner(op) || !has_large_tile(r, op))
        return;
    struct tile_value *result = op->n_results ? op->results[0] : op->operands[0];
    const struct tile_shape *shape =
        op->n_operands ? op->operands[0]->type.shape : r->program->scalar;
    bool is_scan = op->opcode == TILE_SCAN || op->opcode == TILE_PREFIX_SUM;
    if (op->opcode == TILE_VIEW && (tile_is_scalar(result) || !is_cuttable(op)))
        op->operands[0] = settled(r, b, op->operands[0]);
    if (can_be_lazy(op) && is_large(r, result)) {
        make_lazy(r, op);
    } else if (op->opcode == TILE_VIEW && !tile_is_scalar(result)) {
        struct region all = {result->type.shape};
        tile_replace(op, TILE_VALUES(cut_op(&(struct cutter){b, is_lazy}, op, &all)));
    } else if (op->opcode == TILE_COPY) {
        if (op->operands[0]->note ||
            (op->operands[0]->space == TILE_GM && result->space == TILE_GM))
            tile_replace(op, TILE_VALUES(stored_in(r, b, op->operands[0], result->space)));
    } else if (op->opcode == TILE_STORE || op->opcode == TILE_STORE_BLOCK) {
        retile_store(r, b, op);
    } else if (op->opcode == TILE_INSERT) {
        retile_insert(r, b, op);
    } else if (op->opcode == TILE_REDUCE) {
        retile_fold(r, b, op, (size_t)op->attributes[0]);
    } else if (is_scan && (size_t)shape->dims[shape->rank - 1] <= r->limit) {
        retile_fold(r, b, op, shape->rank - 1);
    } else {
        for (size_t i = 0; i < op->n_operands; i++)
            op->operands[i] = settled(r, b, op->operands[i]);
        for (size_t i = 0; i < op->n_results; i++)
            op->results[i]->space = is_large(r, op->results[i]) ? TILE_GM : op->results[i]->space;
    }
}

/* Also sends the large tiles that loops carry to the workspace. */
static void survey(struct retiler *r, struct tile_block *block) {
    for (size_t i = 0; i < block->n_arguments; i++)
        block->arguments[i]->space =
            is_large(r, block->arguments[i]) ? TILE_GM : block->arguments[i]->space;
    for (struct tile_op *op = block->last; op; op = op->previous) {
        bool defers = can_be_lazy(op) && is_large(r, op->results[0]);
        size_t position = defers ? r->last_uses[op->results[0]->id] : op->id;
        for (size_t i = 0; is_control(op) && i < op->n_blocks; i++)
            survey(r, op->blocks[i]);
        for (size_t i = 0; i < op->n_operands; i++)
            r->last_uses[op->operands[i]->id] =
                max_size(r->last_uses[op->operands[i]->id], position);
    }
}

void ascend_retile(struct tile_program *program) {
    struct retiler r = {program, program->plan->choices.limits[TILE_UB], tile_find_uses(program)};
    r.last_uses = TILE_NEW(program, size_t, program->n_values);
    survey(&r, program->body);
    tile_rewrite(program, program->body, retile, &r);
    tile_sweep(program);
}
