/* borrow: marks the block accesses that need no copy. A load can leave its tile in the tensor if
 * nothing is written before its last use. A group can put its result straight into the tensor if a
 * store is all that follows. Whether a tile is whole and contiguous is seen at run time. */
#include "tile/passes/passes.h"

enum {
    SHORTEST_FRONT = 128
};

static enum tile_borrowing best_for(const struct tile_value *tile) {
    const struct tile_shape *shape = tile->type.shape;
    for (size_t axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] >= SHORTEST_FRONT && (size_t)shape->dims[axis] == shape->count)
            return TILE_BORROWS_FRONT;
    return TILE_BORROWS_ROWS;
}

static enum tile_borrowing allowed_by(const struct tile_op *user, const struct tile_value *tile) {
    struct tile_projection projection;
    if (user->opcode == TILE_YIELD || user->opcode == TILE_FOR || user->opcode == TILE_WHILE)
        return TILE_COPIES;
    if (tile_is_fusable(user) && !tile_reads_elsewhere(user, tile))
        return TILE_BORROWS_FRONT;
    if (user->opcode == TILE_DOT && user->operands[1] != tile && user->operands[2] != tile)
        return TILE_BORROWS_ROWS;
    bool projects =
        user->opcode == TILE_VIEW && tile_is_fusable(user) && tile_project(user, &projection);
    return projects ? TILE_BORROWS_ROWS : TILE_BORROWS_DENSE;
}

static enum tile_borrowing judge_load(const struct tile_op *load, struct tile_uses uses) {
    enum tile_borrowing level = best_for(load->results[0]);
    if (uses.count == 0)
        return level;
    for (size_t u = 0; u < uses.count; u++) {
        enum tile_borrowing allowed = allowed_by(uses.users[u], load->results[0]);
        level = allowed < level ? allowed : level;
    }
    for (struct tile_op *op = tile_enclosing(uses.users[uses.count - 1], load->parent); op != load;
         op = op->previous)
        if (tile_traits(op) & TILE_WRITES)
            return TILE_COPIES;
    return level;
}

static enum tile_borrowing judge_store(const struct tile_op *store, struct tile_uses uses) {
    const struct tile_value *tile = store->operands[ACCESS_VALUE];
    struct tile_op *group = tile_defined_by(tile, TILE_GROUP);
    if (!group || group->next != store || tile_traits(group) & (TILE_READS | TILE_WRITES) ||
        group->blocks[0]->last->previous->opcode == TILE_REDUCE)
        return TILE_COPIES;
    for (size_t u = 0; u < uses.count; u++)
        if (tile_enclosing(uses.users[u], store->parent) != store)
            return TILE_COPIES;
    return best_for(tile);
}

static void judge(struct tile_op *op, void *context) {
    const struct tile_uses *uses = context;
    if (op->opcode == TILE_LOAD_BLOCK)
        op->attributes[0] = judge_load(op, uses[op->results[0]->id]);
    else if (op->opcode == TILE_STORE_BLOCK)
        op->attributes[0] = judge_store(op, uses[op->operands[ACCESS_VALUE]->id]);
}

void tile_borrow(struct tile_program *program) {
    tile_visit_block(program->body, judge, tile_find_uses(program));
}
