#include "tile/ir/build.h"

#include "tile/ir/view.h"
#include "tile/run/evaluate.h"

#include <assert.h>

struct tile_op *tile_new_op(struct tile_builder *b, enum tile_opcode opcode, size_t n_operands,
                            struct tile_value *const *operands) {
    struct tile_op *op = TILE_NEW(b->program, struct tile_op, 1);
    *op = (struct tile_op){opcode, .location = b->location, .id = b->program->n_ops++};
    for (size_t i = 0; i < n_operands; i++)
        tile_add_operand(b->program, op, operands[i]);
    return op;
}

void tile_add_operand(struct tile_program *program, struct tile_op *op, struct tile_value *value) {
    *TILE_APPEND(program, op->operands, op->n_operands) = value;
}

void tile_add_attribute(struct tile_program *program, struct tile_op *op, int64_t attribute) {
    *TILE_APPEND(program, op->attributes, op->n_attributes) = attribute;
}

static struct tile_value *new_value(struct tile_program *program, struct tile_value value) {
    struct tile_value *made = TILE_NEW(program, struct tile_value, 1);
    *made = value;
    made->id = program->n_values++;
    return made;
}

struct tile_value *tile_add_result(struct tile_program *program, struct tile_op *op,
                                   struct tile_type type) {
    struct tile_value *value = new_value(program, (struct tile_value){type, .op = op});
    return *TILE_APPEND(program, op->results, op->n_results) = value;
}

struct tile_value *tile_add_argument(struct tile_program *program, struct tile_block *block,
                                     struct tile_type type) {
    struct tile_value *value = new_value(program, (struct tile_value){type, .block = block});
    return *TILE_APPEND(program, block->arguments, block->n_arguments) = value;
}

struct tile_builder tile_add_block(struct tile_builder *b, struct tile_op *op) {
    assert(op->n_blocks < COUNT_OF(op->blocks));
    struct tile_block *block = TILE_NEW(b->program, struct tile_block, 1);
    block->owner = op;
    op->blocks[op->n_blocks++] = block;
    return (struct tile_builder){b->program, block, NULL, b->location};
}

static void link_op(struct tile_op *op, struct tile_block *block, struct tile_op *before) {
    op->parent = block;
    op->next = before;
    op->previous = before ? before->previous : block->last;
    *(op->previous ? &op->previous->next : &block->first) = op;
    *(before ? &before->previous : &block->last) = op;
}

struct tile_value *tile_insert(struct tile_builder *b, struct tile_op *op) {
    tile_verify_op(b->program, op);
    link_op(op, b->block, b->before);
    return op->n_results ? op->results[0] : NULL;
}

void tile_remove(struct tile_op *op) {
    *(op->previous ? &op->previous->next : &op->parent->first) = op->next;
    *(op->next ? &op->next->previous : &op->parent->last) = op->previous;
}

void tile_move(struct tile_op *op, struct tile_block *block, struct tile_op *before) {
    tile_remove(op);
    link_op(op, block, before);
}

void tile_yield(struct tile_builder *b, size_t n_values, struct tile_value *const *values) {
    tile_insert(b, tile_new_op(b, TILE_YIELD, n_values, values));
}

struct tile_op *tile_new_for(struct tile_builder *b, struct tile_value *const range[FOR_CARRIED],
                             size_t n_carried, struct tile_value *const *inits,
                             struct tile_builder *body) {
    struct tile_op *op = tile_new_op(b, TILE_FOR, FOR_CARRIED, range);
    *body = tile_add_block(b, op);
    tile_add_argument(b->program, body->block, range[FOR_FIRST]->type);
    for (size_t i = 0; i < n_carried; i++) {
        tile_add_operand(b->program, op, inits[i]);
        tile_add_argument(b->program, body->block, inits[i]->type);
        tile_add_result(b->program, op, inits[i]->type);
    }
    return op;
}

struct tile_op *tile_new_counted_for(struct tile_builder *b, int64_t first, int64_t end,
                                     size_t n_carried, struct tile_value *const *inits,
                                     struct tile_builder *body) {
    struct tile_value *range[FOR_CARRIED];
    range[FOR_FIRST] = tile_constant(b, TILE_I32, first);
    range[FOR_END] = tile_constant(b, TILE_I32, end);
    range[FOR_STEP] = tile_constant(b, TILE_I32, 1);
    return tile_new_for(b, range, n_carried, inits, body);
}

struct tile_op *tile_new_if(struct tile_builder *b, struct tile_value *condition,
                            struct tile_builder branches[2]) {
    struct tile_op *op = tile_new_op(b, TILE_IF, 1, &condition);
    branches[0] = tile_add_block(b, op);
    branches[1] = tile_add_block(b, op);
    return op;
}

static struct tile_value *leaf(struct tile_builder *b, enum tile_opcode opcode,
                               enum tile_element element, int64_t attribute) {
    struct tile_op *op = tile_new_op(b, opcode, 0, NULL);
    tile_add_attribute(b->program, op, attribute);
    tile_add_result(b->program, op, (struct tile_type){element, b->program->scalar});
    return tile_insert(b, op);
}

struct tile_value *tile_constant(struct tile_builder *b, enum tile_element element, int64_t bits) {
    return leaf(b, TILE_CONSTANT, element, tile_wrap(element, (uint64_t)bits));
}

struct tile_value *tile_number(struct tile_builder *b, enum tile_element element, double number) {
    return tile_constant(b, element, tile_from_double(element, number));
}

struct tile_value *tile_launch_value(struct tile_builder *b, enum tile_launch_value which) {
    return leaf(b, TILE_LAUNCH, which < TILE_FIRST_PROGRAM ? TILE_I32 : TILE_I64, which);
}

struct tile_op *tile_new_speaker(struct tile_builder *b, enum tile_opcode opcode,
                                 const char *text) {
    struct tile_op *op = tile_new_op(b, opcode, 0, NULL);
    op->text = text;
    for (enum tile_launch_value id = TILE_PROGRAM_ID; id < TILE_GRID; id++)
        tile_add_operand(b->program, op, tile_launch_value(b, id));
    return op;
}

struct tile_value *tile_unsplat(struct tile_value *value) {
    const struct tile_op *view = tile_defined_by(value, TILE_VIEW);
    return view && tile_is_scalar(view->operands[0]) ? view->operands[0] : value;
}

bool tile_is_constant(const struct tile_value *value, int64_t *bits) {
    const struct tile_op *op = tile_defined_by(value, TILE_CONSTANT);
    *bits = op ? op->attributes[0] : 0;
    return op;
}

bool tile_equals(const struct tile_value *value, int64_t bits) {
    int64_t found;
    return tile_is_constant(value, &found) && found == bits;
}

/* The operand that an operation comes down to, or NULL. */
static struct tile_value *find_identity(const struct tile_op *op) {
    static const struct {
        enum tile_opcode opcode;
        bool commutes, absorbs;
        int64_t bits;
    } rules[] = {{TILE_ADD, true, false, 0},  {TILE_SUB, false, false, 0},
                 {TILE_MUL, true, false, 1},  {TILE_MUL, true, true, 0},
                 {TILE_AND, true, false, -1}, {TILE_AND, true, true, 0},
                 {TILE_OR, true, false, 0},   {TILE_OR, true, true, -1},
                 {TILE_DIV, false, false, 1}, {TILE_ADDPTR, false, false, 0}};
    struct tile_value *const *in = op->operands;
    enum tile_element element = op->results[0]->type.element;
    int64_t bits;
    if (op->opcode == TILE_SELECT)
        return in[1] == in[2] ? in[1] : tile_is_constant(in[0], &bits) ? in[bits ? 1 : 2] : NULL;
    if (op->opcode >= TILE_CONVERT && op->opcode <= TILE_BITCAST)
        return in[0]->type.element == element ? in[0] : NULL;
    for (size_t i = 0; i < COUNT_OF(rules) && !tile_is_float(element); i++)
        for (size_t side = !rules[i].commutes; rules[i].opcode == op->opcode && side < 2; side++)
            if (tile_equals(in[side], rules[i].bits))
                return in[rules[i].absorbs ? side : !side];
    return NULL;
}

struct tile_value *tile_finish(struct tile_builder *b, struct tile_op *op,
                               enum tile_element element) {
    const struct tile_shape *shape = b->program->scalar;
    for (size_t i = 0; i < op->n_operands; i++)
        shape = tile_is_scalar(op->operands[i]) ? shape : op->operands[i]->type.shape;
    struct tile_value *result = tile_add_result(b->program, op, (struct tile_type){element, shape});
    tile_verify_op(b->program, op);
    int64_t bits[3] = {0};
    bool is_uniform = true, is_constant = true;
    for (size_t i = 0; i < op->n_operands; i++) {
        op->operands[i] = tile_unsplat(op->operands[i]);
        is_uniform &= tile_is_scalar(op->operands[i]);
        is_constant &= tile_is_constant(op->operands[i], &bits[i]);
    }
    if (is_uniform)
        result->type.shape = b->program->scalar;
    if (is_constant) {
        struct tile_evaluation evaluation = tile_evaluation(op);
        result = tile_constant(b, element, tile_evaluate(&evaluation, bits));
    } else if (!(result = find_identity(op))) {
        result = tile_insert(b, op);
    }
    return tile_broadcast(b, result, shape);
}

struct tile_value *tile_unary(struct tile_builder *b, enum tile_opcode opcode,
                              struct tile_value *x) {
    return tile_finish(b, tile_new_op(b, opcode, 1, &x), x->type.element);
}

struct tile_value *tile_binary(struct tile_builder *b, enum tile_opcode opcode,
                               struct tile_value *x, struct tile_value *y) {
    return tile_finish(b, tile_new_op(b, opcode, 2, TILE_VALUES(x, y)),
                       tile_opcodes[opcode].traits & TILE_COMPARES ? TILE_I1 : x->type.element);
}

struct tile_value *tile_immediate(struct tile_builder *b, enum tile_opcode opcode,
                                  struct tile_value *x, int64_t bits) {
    return tile_binary(b, opcode, x, tile_constant(b, x->type.element, bits));
}

struct tile_value *tile_select(struct tile_builder *b, struct tile_value *condition,
                               struct tile_value *if_true, struct tile_value *if_false) {
    return tile_finish(b, tile_new_op(b, TILE_SELECT, 3, TILE_VALUES(condition, if_true, if_false)),
                       if_true->type.element);
}

struct tile_value *tile_cast(struct tile_builder *b, enum tile_opcode opcode, struct tile_value *x,
                             enum tile_element element) {
    return tile_finish(b, tile_new_op(b, opcode, 1, &x), element);
}

struct tile_value *tile_addptr(struct tile_builder *b, struct tile_value *pointer,
                               struct tile_value *offset, int64_t scale) {
    struct tile_op *op = tile_new_op(b, TILE_ADDPTR, 2, TILE_VALUES(pointer, offset));
    tile_add_attribute(b->program, op, scale);
    return tile_finish(b, op, TILE_PTR);
}

enum tile_element tile_bits_element(enum tile_element element) {
    enum tile_element integer = TILE_I1;
    while (tile_elements[integer].n_bits < tile_elements[element].n_bits)
        integer++;
    return integer;
}
