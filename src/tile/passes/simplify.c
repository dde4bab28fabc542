/* simplify: a pure operation that repeats a visible one gives way to it. */
#include "tile/passes/passes.h"

#include "tile/math/functions.h"

static void merge(struct tile_builder *b, struct tile_op *op, void *seen) {
    if (!tile_is_pure(op))
        return;
    struct tile_type type = op->results[0]->type;
    /* On Ascend, a block access computes its own addresses when its guard fails. */
    if (b->program->chip && type.shape->rank > 0 && tile_is_block_access(op->parent->owner))
        return;
    int64_t key[8 + TILE_MAX_RANK] = {op->opcode, type.element, (intptr_t)type.shape};
    if (op->opcode == TILE_MATH)
        key[3] = (intptr_t)tile_find_function(op->text);
    for (size_t i = 0; i < op->n_operands; i++)
        key[4 + i] = (intptr_t)op->operands[i];
    for (size_t i = 0; i < op->n_attributes; i++)
        key[7 + i] = op->attributes[i];
    void **slot = tile_map_slot(b->program, seen, key, (7 + op->n_attributes) * sizeof *key);
    const struct tile_op *earlier = *slot;
    if (earlier && tile_enclosing(op, earlier->parent))
        tile_replace(op, earlier->results);
    else
        *slot = op;
}

void tile_merge_equals(struct tile_program *program) {
    tile_rewrite(program, program->body, merge, &(struct tile_map){0});
}

void tile_simplify(struct tile_program *program) {
    tile_merge_equals(program);
    tile_sweep(program);
}
