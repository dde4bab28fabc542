/* fold: where only a ReLU and a narrowing cast lie between L0C and a store or another dot, the FIX
 * pipe does them as it copies, and the vector cores are not needed. */
#include "tile/ascend/tiles.h"

enum {
    LONGEST_CHAIN = 3
};

struct chain {
    struct tile_op *ops[LONGEST_CHAIN]; /* last first */
    size_t length;
};

static struct tile_value *skip_relu(struct tile_value *value, struct chain *chain) {
    struct tile_op *op = value->op;
    if (op && (op->opcode == TILE_MAX || op->opcode == TILE_MAXIMUM)) {
        size_t zero = tile_equals(op->operands[1], 0);
        chain->ops[chain->length++] = op;
        return tile_equals(op->operands[zero], 0) ? op->operands[!zero] : value;
    }
    struct tile_op *test = op && op->opcode == TILE_SELECT ? op->operands[0]->op : NULL;
    if (!test || (test->opcode != TILE_LT && test->opcode != TILE_LE) ||
        !tile_equals(test->operands[0], 0) || test->operands[1] != op->operands[1] ||
        !tile_equals(op->operands[2], 0))
        return value;
    chain->ops[chain->length++] = op;
    chain->ops[chain->length++] = test;
    return op->operands[1];
}

static bool find_chain(struct tile_value *value, struct chain *chain) {
    struct tile_op *cast = tile_defined_by(value, TILE_CONVERT);
    *chain = (struct chain){0};
    if (cast && tile_is_float(value->type.element) && value->type.element < TILE_F32 &&
        cast->operands[0]->type.element == TILE_F32) {
        chain->ops[chain->length++] = cast;
        value = cast->operands[0];
    }
    return skip_relu(value, chain)->space == TILE_L0C;
}

/* The chain as one group, which ends with the store, or without one yields its tile to L1. */
static struct tile_value *fold_chain(struct tile_builder *b, const struct chain *chain,
                                     const struct tile_op *store) {
    struct tile_op *group = tile_new_op(b, TILE_GROUP, 0, NULL);
    struct tile_builder inner = tile_add_block(b, group);
    struct tile_map images = {0};
    struct tile_value *last = NULL;
    for (size_t i = chain->length; i-- > 0;)
        last = tile_insert(&inner, tile_clone(&inner, chain->ops[i], &images));
    if (store)
        tile_insert(&inner, tile_clone(&inner, store, &images));
    else
        tile_add_result(b->program, group, last->type)->space = TILE_L1;
    tile_yield(&inner, !store, &last);
    return tile_insert(b, group);
}

static void fold(struct tile_builder *b, struct tile_op *op, void *context UNUSED) {
    struct chain chain;
    if (op->opcode == TILE_STORE_BLOCK && find_chain(op->operands[ACCESS_VALUE], &chain) &&
        chain.length) {
        fold_chain(b, &chain, op);
        tile_remove(op);
    }
    for (size_t i = 0; op->opcode == TILE_DOT && i < 2; i++)
        if (find_chain(op->operands[i], &chain) && chain.length)
            op->operands[i] = fold_chain(b, &chain, NULL);
}

void ascend_fold(struct tile_program *program) {
    tile_rewrite(program, program->body, fold, NULL);
    tile_sweep(program);
}
