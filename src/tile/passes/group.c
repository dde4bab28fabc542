/* group: gives each fusable operation that has no group yet one of its own. A group is one loop
 * nest, and only what it yields goes to memory. */
#include "tile/passes/passes.h"

const struct tile_shape *tile_domain(const struct tile_op *op) {
    bool is_sink = op->opcode == TILE_REDUCE || op->opcode == TILE_STORE;
    return (is_sink ? op->operands[0] : op->results[0])->type.shape;
}

bool tile_is_fusable(const struct tile_op *op) {
    bool is_local = tile_is_elementwise(op) || op->opcode == TILE_IOTA || op->opcode == TILE_VIEW ||
                    op->opcode == TILE_TAKE || op->opcode == TILE_REDUCE ||
                    op->opcode == TILE_LOAD || op->opcode == TILE_STORE;
    return is_local && tile_domain(op)->rank > 0;
}

bool tile_reads_elsewhere(const struct tile_op *op, const struct tile_value *operand) {
    return (op->opcode == TILE_VIEW || op->opcode == TILE_TAKE) && op->operands[0] == operand;
}

/* Has the users outside the group take the value from the group's results. */
static void export_value(struct tile_program *program, struct tile_uses uses, struct tile_op *group,
                         struct tile_op *yield, struct tile_value *value) {
    struct tile_value *result = NULL;
    for (size_t u = 0; u < uses.count; u++) {
        struct tile_op *user = uses.users[u];
        if (user->parent == group->blocks[0])
            continue;
        if (!result) {
            result = tile_add_result(program, group, value->type);
            tile_add_operand(program, yield, value);
        }
        for (size_t i = 0; i < user->n_operands; i++)
            user->operands[i] = user->operands[i] == value ? result : user->operands[i];
    }
}

void tile_make_group(struct tile_program *program, const struct tile_uses *uses,
                     struct tile_op *const *members, size_t n_members, struct tile_op *anchor) {
    struct tile_builder b =
        tile_builder_before(program, anchor == members[0] ? anchor->next : anchor);
    b.location = members[0]->location;
    struct tile_op *group = tile_new_op(&b, TILE_GROUP, 0, NULL);
    struct tile_builder inner = tile_add_block(&b, group);
    struct tile_op *yield = tile_new_op(&inner, TILE_YIELD, 0, NULL);
    for (size_t i = n_members; i-- > 0;)
        tile_move(members[i], inner.block, NULL);
    TILE_EACH_OP (op, inner.block)
        for (size_t r = 0; r < op->n_results; r++)
            export_value(program, uses[op->results[r]->id], group, yield, op->results[r]);
    tile_insert(&inner, yield);
    tile_insert(&b, group);
}

static void wrap(struct tile_builder *b, struct tile_op *op, void *uses) {
    const struct tile_op *owner = op->parent->owner;
    if (tile_is_fusable(op) && (!owner || owner->opcode != TILE_GROUP))
        tile_make_group(b->program, uses, &op, 1, op);
}

void tile_group(struct tile_program *program) {
    tile_rewrite(program, program->body, wrap, tile_find_uses(program));
}

static void unwrap(struct tile_builder *b UNUSED, struct tile_op *op, void *context UNUSED) {
    if (tile_is_block_access(op))
        op->attributes[0] = TILE_COPIES;
    if (op->opcode != TILE_GROUP)
        return;
    struct tile_block *block = op->blocks[0];
    while (block->first != block->last)
        tile_move(block->first, op->parent, op);
    tile_replace(op, block->last->operands);
}

void tile_ungroup(struct tile_program *program) {
    tile_rewrite(program, program->body, unwrap, NULL);
}
