/* carry: where a loop or an if only moves a whole tile of pointers or integers by some amount, it
 * carries that amount instead. The tile's structure is then visible inside and behind it. */
#include "tile/passes/passes.h"

/* The slot of the tile to which this value adds a scalar, or -1. */
static int moved_operand(const struct tile_value *value) {
    const struct tile_op *op = value->op;
    if (!op || tile_is_scalar(value) || tile_is_float(value->type.element))
        return -1;
    if (op->opcode == TILE_ADD && tile_is_scalar(op->operands[0]))
        return 1;
    bool moves = op->opcode == TILE_ADD || op->opcode == TILE_SUB || op->opcode == TILE_ADDPTR;
    return moves && tile_is_scalar(op->operands[1]) ? 0 : -1;
}

static struct tile_value *root_of(struct tile_value *value) {
    for (int slot; (slot = moved_operand(value)) >= 0;)
        value = value->op->operands[slot];
    return value;
}

static bool can_move(const struct tile_value *tile) {
    return !tile_is_scalar(tile) && !tile_is_float(tile->type.element) &&
           tile->type.element != TILE_I1;
}

static struct tile_value *no_amount(struct tile_builder *b, const struct tile_value *tile) {
    return tile_constant(b, tile_bits_element(tile->type.element), 0);
}

/* Has a block yield how far its tile is from the root, plus `amount` if there is one. */
static void yield_amount(struct tile_program *program, struct tile_block *block, size_t index,
                         struct tile_value *amount) {
    struct tile_builder b = tile_builder_before(program, block->last);
    struct tile_value *value = block->last->operands[index];
    amount = amount ? amount : no_amount(&b, value);
    for (int slot; (slot = moved_operand(value)) >= 0; value = value->op->operands[slot]) {
        struct tile_value *step = value->op->operands[!slot];
        if (value->op->opcode == TILE_ADDPTR)
            step = tile_immediate(&b, TILE_MUL, tile_cast(&b, TILE_CONVERT, step, TILE_I64),
                                  value->op->attributes[0]);
        amount = tile_binary(&b, value->op->opcode == TILE_SUB ? TILE_SUB : TILE_ADD, amount, step);
    }
    block->last->operands[index] = amount;
}

/* Turns an argument or a result into an amount, and has its old uses see the root moved by that. */
static struct tile_value *become_amount(struct tile_program *program, struct tile_value **place,
                                        struct tile_value *root) {
    struct tile_value *tile = *place, *amount = TILE_NEW(program, struct tile_value, 1);
    struct tile_builder b =
        tile_builder_before(program, tile->op ? tile->op->next : tile->block->first);
    *amount = *tile;
    amount->id = program->n_values++;
    amount->type = (struct tile_type){tile_bits_element(tile->type.element), program->scalar};
    tile->replacement = tile->type.element == TILE_PTR ? tile_addptr(&b, root, amount, 1)
                                                       : tile_binary(&b, TILE_ADD, root, amount);
    return *place = amount;
}

static void carry_through_if(struct tile_program *program, struct tile_op *op, size_t i) {
    struct tile_value *root = root_of(op->blocks[0]->last->operands[i]);
    if (!can_move(root) || root != root_of(op->blocks[1]->last->operands[i]))
        return;
    yield_amount(program, op->blocks[0], i, NULL);
    yield_amount(program, op->blocks[1], i, NULL);
    become_amount(program, &op->results[i], root);
}

static void carry_through_for(struct tile_builder *b, struct tile_op *op, size_t i) {
    struct tile_block *body = op->blocks[0];
    struct tile_value *root = op->operands[FOR_CARRIED + i];
    if (!can_move(root) || root_of(body->last->operands[i]) != body->arguments[1 + i])
        return;
    op->operands[FOR_CARRIED + i] = no_amount(b, root);
    yield_amount(b->program, body, i, become_amount(b->program, &body->arguments[1 + i], root));
    become_amount(b->program, &op->results[i], root);
}

static void carry_through_while(struct tile_builder *b, struct tile_op *op, size_t result) {
    struct tile_block *head = op->blocks[0], *body = op->blocks[1];
    struct tile_value *tested = root_of(head->last->operands[1 + result]);
    for (size_t i = 0; can_move(tested) && i < op->n_operands; i++) {
        struct tile_value *root = op->operands[i];
        if (tested != head->arguments[i] ||
            root_of(body->last->operands[i]) != body->arguments[result])
            continue;
        op->operands[i] = no_amount(b, root);
        yield_amount(b->program, head, 1 + result,
                     become_amount(b->program, &head->arguments[i], root));
        yield_amount(b->program, body, i,
                     become_amount(b->program, &body->arguments[result], root));
        become_amount(b->program, &op->results[result], root);
    }
}

static void carry(struct tile_builder *b, struct tile_op *op, void *context UNUSED) {
    for (size_t i = 0; i < op->n_results; i++) {
        if (op->opcode == TILE_IF)
            carry_through_if(b->program, op, i);
        else if (op->opcode == TILE_FOR)
            carry_through_for(b, op, i);
        else if (op->opcode == TILE_WHILE)
            carry_through_while(b, op, i);
    }
    for (size_t i = 0; i < op->n_blocks; i++)
        tile_rewrite(b->program, op->blocks[i], NULL, NULL);
}

void tile_carry_offsets(struct tile_program *program) {
    tile_rewrite(program, program->body, carry, NULL);
    tile_sweep(program);
}
