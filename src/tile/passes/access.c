/* access: a load or store whose pointers are affine and whose mask is a box becomes a block access.
 * The original moves into its block, with its own index arithmetic, for when the guard fails. */
#include "tile/passes/affine.h"
#include "tile/passes/passes.h"

enum {
    MOST_REPEATED_DEPTH = 64
};

/* Computes a tile of indices anew, so that only this path pays for it. */
static struct tile_value *repeated(struct tile_builder *b, struct tile_map *done,
                                   struct tile_value *value, size_t depth) {
    if (!value->note || depth == MOST_REPEATED_DEPTH)
        return value;
    void **slot = tile_map_slot(b->program, done, &value, sizeof value);
    if (!*slot) {
        struct tile_value *operands[3];
        for (size_t i = 0; i < value->op->n_operands; i++)
            operands[i] = repeated(b, done, value->op->operands[i], depth + 1);
        *slot = tile_repeat(b, value->op, operands);
    }
    return *slot;
}

static void add_fallback(struct tile_builder *b, struct tile_op *block_access,
                         const struct tile_op *original) {
    struct tile_builder inner = tile_add_block(b, block_access);
    struct tile_map done = {0};
    struct tile_value *operands[] = {NULL, NULL, block_access->operands[ACCESS_VALUE]};
    for (size_t i = 0; i < ACCESS_VALUE; i++)
        operands[i] = repeated(&inner, &done, original->operands[i], 0);
    struct tile_value *result = tile_repeat(&inner, original, operands);
    tile_yield(&inner, original->n_results, &result);
}

static void add_box(struct tile_builder *b, struct tile_op *op, const struct box *box,
                    const struct tile_shape *shape) {
    struct tile_value *zero = tile_constant(b, TILE_I64, 0);
    for (size_t axis = 0; axis < shape->rank; axis++)
        tile_add_operand(b->program, op, box->begins[axis] ? box->begins[axis] : zero);
    for (size_t axis = 0; axis < shape->rank; axis++) {
        struct tile_value *end =
            box->ends[axis] ? box->ends[axis] : tile_constant(b, TILE_I64, shape->dims[axis]);
        tile_add_operand(b->program, op, axis == 0 ? tile_select(b, box->all, end, zero) : end);
    }
}

static void find_block(struct tile_builder *b, struct tile_op *op, void *context UNUSED) {
    affine_describe(b, op);
    bool is_load = op->opcode == TILE_LOAD;
    if ((!is_load && op->opcode != TILE_STORE) || tile_is_scalar(op->operands[ACCESS_POINTER]) ||
        tile_is_block_access(op->parent->owner))
        return;
    const struct affine *form = affine_of(b, op->operands[ACCESS_POINTER]);
    const struct box *box = box_of(b, op->operands[ACCESS_MASK]);
    if (!form || !box)
        return;
    const struct tile_shape *shape = op->operands[ACCESS_POINTER]->type.shape;
    struct tile_value *given = op->operands[ACCESS_VALUE];
    struct tile_value *guard = tile_binary(b, TILE_AND, form->guard, box->guard);
    struct tile_value *value = !is_load                ? tile_broadcast(b, given, shape)
                               : tile_is_scalar(given) ? given
                                                       : tile_constant(b, given->type.element, 0);
    struct tile_op *access = tile_new_op(b, is_load ? TILE_LOAD_BLOCK : TILE_STORE_BLOCK,
                                         BLOCK_STRIDES, TILE_VALUES(form->offset, guard, value));
    for (size_t axis = 0; axis < shape->rank; axis++)
        tile_add_operand(b->program, access, form->strides[axis]);
    add_box(b, access, box, shape);
    tile_add_attribute(b->program, access, TILE_COPIES);
    if (is_load)
        tile_add_result(b->program, access, op->results[0]->type);
    if (!tile_equals(guard, -1))
        add_fallback(b, access, op);
    struct tile_value *result = tile_insert(b, access);
    if (is_load && value != given)
        result = tile_select(b, op->operands[ACCESS_MASK], result, given);
    tile_replace(op, &result);
}

void tile_find_blocks(struct tile_program *program) {
    tile_rewrite(program, program->body, find_block, NULL);
    tile_sweep(program);
}
