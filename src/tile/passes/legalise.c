/* legalise: leaves arithmetic only on i32, i64, f32 and f64, and logic also on i1. Narrower types
 * are only moved, and converted to and from i32 or f32. Pointers become i64. */
#include "tile/passes/passes.h"

static enum tile_element computed_in(enum tile_element element) {
    enum tile_element narrowest = tile_is_float(element) ? TILE_F32 : TILE_I32;
    return element < narrowest ? narrowest : element;
}

static struct tile_value *widen(struct tile_builder *b, struct tile_value *x, bool is_unsigned) {
    is_unsigned &= tile_is_integer(x->type.element);
    return tile_cast(b, is_unsigned ? TILE_UCONVERT : TILE_CONVERT, x,
                     computed_in(x->type.element));
}

static struct tile_value *legal_conversion(struct tile_builder *b, const struct tile_op *op) {
    enum tile_element from = op->operands[0]->type.element, to = op->results[0]->type.element;
    bool has_sign = tile_is_float(from) != tile_is_float(to) || (tile_is_integer(to) && to > from);
    bool is_unsigned = op->opcode == TILE_UCONVERT && has_sign;
    struct tile_value *x = widen(b, op->operands[0], is_unsigned);
    return tile_cast(b, is_unsigned ? TILE_UCONVERT : TILE_CONVERT, x, computed_in(to));
}

/* NULL if it is legal as it is. */
static struct tile_value *legal_form(struct tile_builder *b, const struct tile_op *op) {
    enum tile_element element = op->operands[0]->type.element;
    unsigned traits = tile_opcodes[op->opcode].traits;
    if (op->opcode == TILE_CONVERT || op->opcode == TILE_UCONVERT)
        return legal_conversion(b, op);
    if (op->opcode == TILE_BITCAST)
        return element == op->results[0]->type.element ? op->operands[0] : NULL;
    if (op->opcode == TILE_ADDPTR) {
        struct tile_value *offset = widen(b, op->operands[1], false);
        offset = tile_cast(b, TILE_CONVERT, offset, TILE_I64);
        int64_t scale = op->attributes[0];
        offset = scale > 1 && !(scale & (scale - 1))
                     ? tile_immediate(b, TILE_SHL, offset, __builtin_ctzll((uint64_t)scale))
                     : tile_immediate(b, TILE_MUL, offset, scale);
        return tile_binary(b, TILE_ADD, op->operands[0], offset);
    }
    bool is_logic = element == TILE_I1 && op->opcode >= TILE_AND && op->opcode <= TILE_XOR;
    if (op->opcode == TILE_SELECT || is_logic || computed_in(element) == element)
        return NULL;
    struct tile_op *wide = tile_new_op(b, op->opcode, 0, NULL);
    wide->text = op->text;
    for (size_t i = 0; i < op->n_operands; i++)
        tile_add_operand(b->program, wide, widen(b, op->operands[i], traits & TILE_IS_UNSIGNED));
    return tile_finish(b, wide, traits & TILE_COMPARES ? TILE_I1 : computed_in(element));
}

static void legalise(struct tile_builder *b, struct tile_op *op, void *context UNUSED) {
    struct tile_value *result = tile_is_elementwise(op) ? legal_form(b, op) : NULL;
    if (result) {
        result = tile_cast(b, TILE_CONVERT, result, op->results[0]->type.element);
        tile_replace(op, &result);
    }
}

static void forget_pointers(struct tile_value **values, size_t n) {
    for (size_t i = 0; i < n; i++)
        if (values[i]->type.element == TILE_PTR)
            values[i]->type.element = TILE_I64;
}

static void retype(struct tile_op *op, void *context UNUSED) {
    forget_pointers(op->results, op->n_results);
    for (size_t i = 0; i < op->n_blocks; i++)
        forget_pointers(op->blocks[i]->arguments, op->blocks[i]->n_arguments);
}

/* The parameters keep their types, which tell a caller what to pass. */
void tile_legalise(struct tile_program *program) {
    struct tile_block *body = program->body;
    struct tile_op *first = body->first;
    struct tile_builder b = {program, body, first};
    struct tile_block rest = {.first = first};
    tile_visit_block(body, retype, NULL);
    for (size_t i = 0; i < body->n_arguments; i++)
        if (body->arguments[i]->type.element == TILE_PTR)
            body->arguments[i]->replacement =
                tile_cast(&b, TILE_BITCAST, body->arguments[i], TILE_I64);
    tile_rewrite(program, &rest, legalise, NULL);
    for (size_t i = 0; i < body->n_arguments; i++)
        body->arguments[i]->replacement = NULL;
    tile_sweep(program);
}
