/* Block accesses to one long row, on which kernels that are bound by memory spend their time.
 *
 * Such a tile has a front of whole vectors in the tensor, and only its ragged end in its slot. Each
 * access also notes how far it moved since its last turn, so that another group can fetch the next
 * row while it computes. */
#include "tile/cpu/emit.h"

#include "ops/fmath.h"

#include <inttypes.h>

bool has_front(const struct tile_value *tile) {
    const struct tile_op *lender = lender_of(tile);
    return lender && lender->attributes[0] == TILE_BORROWS_FRONT;
}

static bool is_row_access(const struct tile_op *op) {
    return tile_is_block_access(op) && op->attributes[0] == TILE_BORROWS_FRONT;
}

static void declare_history(struct tile_op *op, void *e) {
    if (is_row_access(op))
        put(e, "int64_t last%zu = 0, next%zu = 0;", op->id, op->id);
}

void declare_histories(struct emitter *e) {
    tile_visit_block(e->program->body, declare_history, e);
}

static void cut_at_front(struct emitter *e, const struct tile_value *tile, struct tile_map *seen) {
    void **slot = tile_map_slot(e->program, seen, &tile->id, sizeof tile->id);
    if (*slot || !has_front(tile))
        return;
    *slot = e;
    put(e, "char *v%zu_now = j < v%zu_front ? v%zu_far : v%zu;", tile->id, tile->id, tile->id,
        tile->id);
    put(e, "stop = j < v%zu_front && v%zu_front < stop ? v%zu_front : stop;", tile->id, tile->id,
        tile->id);
}

void open_stretches(struct emitter *e, const struct tile_op *group, int64_t extent) {
    const char *end = text(e, "%" PRId64, extent);
    struct tile_map seen = {0};
    if (group->n_results == 1 && has_front(group->results[0])) {
        size_t id = group->results[0]->id; /* what the store masks off is not computed */
        end = text(e, "v%zu_end > 0 ? (v%zu_end + %d) & -%d : %s", id, id, SUM_LANES - 1, SUM_LANES,
                   end);
    }
    put(e, "for (int64_t j = 0, end = %s; j < end;) {", end);
    put(e, "int64_t stop = end;");
    TILE_EACH_OP (op, group->blocks[0])
        for (size_t i = 0; i < op->n_operands; i++)
            cut_at_front(e, op->operands[i], &seen);
    for (size_t i = 0; i < group->n_results; i++)
        cut_at_front(e, group->results[i], &seen);
}

/* Where the row ends, if the tensor has a contiguous front of it; and otherwise 0. */
static const char *row_end(struct emitter *e, const struct tile_op *op) {
    const struct tile_type type = tile_accessed(op)->type;
    const char *condition = text(e, "v%zu", op->operands[ACCESS_MASK]->id), *end = "0";
    for (size_t axis = 0; axis < type.shape->rank; axis++) {
        size_t own_end = block_part(op, TILE_END, axis);
        condition = text(e, "%s && v%zu <= 0 && v%zu > 0", condition,
                         block_part(op, TILE_BEGIN, axis), own_end);
        if (type.shape->dims[axis] == 1)
            continue;
        condition = text(e, "%s && v%zu == %u", condition, block_part(op, TILE_STRIDE, axis),
                         tile_elements[type.element].n_bytes);
        end = text(e, "min_i64_1(v%zu, %zu)", own_end, type.shape->count);
    }
    return text(e, "%s ? %s : 0", condition, end);
}

void find_front(struct emitter *e, const struct tile_op *op, const char *condition) {
    size_t tile = tile_accessed(op)->id, base = op->operands[ACCESS_POINTER]->id;
    put(e, "char *v%zu_far = (char *)v%zu;", tile, base);
    put(e, "int64_t v%zu_end = %s && %s, v%zu_front = v%zu_end & -%d;", tile, condition,
        row_end(e, op), tile, tile, SUM_LANES);
    put(e, "next%zu = 2 * v%zu - last%zu, last%zu = v%zu;", op->id, base, op->id, op->id, base);
}

void move_row_end(struct emitter *e, const struct tile_op *op) {
    const struct tile_value *tile = tile_accessed(op);
    size_t id = tile->id, count = tile->type.shape->count;
    unsigned size = tile_elements[tile->type.element].n_bytes;
    const char *near = text(e, "v%zu + v%zu_front * %u", id, id, size);
    const char *far = text(e, "v%zu_far + v%zu_front * %u", id, id, size);
    put(e, "if (v%zu_end > 0) {", id);
    if (op->n_results) {
        size_t n_lanes = e->source->n_lanes * sizeof(float) / max_size(size, sizeof(float));
        n_lanes = n_lanes < 4 ? 1 : n_lanes;
        e->widths |= n_lanes;
        put(e, "for (int64_t i = v%zu_front; i < %zu; i += %zu) {", id, count, n_lanes);
        put(e, "store_%s_%zu(v%zu + i * %u, splat_%s_%zu(v%zu));", type_of(tile), n_lanes, id, size,
            type_of(tile), n_lanes, op->operands[ACCESS_VALUE]->id);
        put(e, "}");
    }
    put(e, "if (v%zu_end > v%zu_front) {", id, id);
    put(e, "__builtin_memcpy(%s, %s, (v%zu_end - v%zu_front) * %u);", op->n_results ? near : far,
        op->n_results ? far : near, id, id, size);
    put(e, "}");
}

/* How long a group takes for each element, roughly; or 0 if it is not one over this row. */
static size_t weight(const struct tile_op *group, const struct tile_value *row) {
    size_t sum = 0;
    if (group->opcode != TILE_GROUP || tile_domain(group->blocks[0]->first) != row->type.shape)
        return 0;
    TILE_EACH_OP (op, group->blocks[0])
        sum += op->opcode == TILE_MATH ? 10 : 1;
    return sum;
}

static bool reads(const struct tile_op *group, const struct tile_value *row) {
    TILE_EACH_OP (op, group->blocks[0])
        for (size_t i = 0; i < op->n_operands; i++)
            if (op->operands[i] == row)
                return true;
    return false;
}

/* The busiest group but the one that waits for this row itself. */
static const struct tile_op *fetcher_of(const struct tile_op *access) {
    const struct tile_value *row = tile_accessed(access);
    const struct tile_op *best = NULL, *waiting = access->n_results ? NULL : row->op;
    TILE_EACH_OP (op, access->parent) {
        if (!waiting && weight(op, row) && reads(op, row))
            waiting = op;
        if (op != waiting && weight(op, row) > (best ? weight(best, row) : 0))
            best = op;
    }
    return best;
}

void emit_prefetches(struct emitter *e, const struct tile_op *group) {
    TILE_EACH_OP (op, group->parent) {
        bool moves = is_row_access(op) && tile_home(op->operands[ACCESS_POINTER]) == op->parent;
        if (moves && fetcher_of(op) == group)
            put(e, "__builtin_prefetch((char *)next%zu + i0 * %u, 0, 2);", op->id,
                tile_elements[tile_accessed(op)->type.element].n_bytes);
    }
}
