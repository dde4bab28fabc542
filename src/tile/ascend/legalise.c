/* legalise, for Ascend: leaves dots only of matrices and types that the cube takes, reductions only
 * with tiles as results, and block accesses only with fallbacks that need nothing from UB. */
#include "tile/ascend/tiles.h"

static enum tile_element factor_element(const struct chip *chip, enum tile_element a,
                                        enum tile_element b) {
    bool are_bytes = tile_elements[a].n_bytes == 1 && tile_elements[b].n_bytes == 1;
    if ((a == b || are_bytes) && chip->cube_rate[a] > 0)
        return a;
    return a <= TILE_F16 && b <= TILE_F16 ? TILE_F16 : TILE_F32;
}

static struct tile_value *multiply(struct tile_builder *b, struct tile_value **in,
                                   struct tile_type type) {
    struct tile_op *dot = tile_new_op(b, TILE_DOT, 3, in);
    tile_add_result(b->program, dot, type);
    return tile_insert(b, dot);
}

static struct tile_value *multiply_each(struct tile_builder *b, struct tile_value **in,
                                        struct tile_type type) {
    struct tile_builder body;
    struct tile_value *whole = make_undefined(b, type, TILE_UB), *matrices[3], *shift = NULL;
    struct tile_op *loop = new_loop(b, (size_t)type.shape->dims[0], 1, &whole, &body);
    for (size_t i = 0; i < 3; i++) {
        const struct tile_shape *shape = tile_is_scalar(in[i]) ? type.shape : in[i]->type.shape;
        const struct tile_shape *matrix = tile_resized(b->program, shape, 0, 0);
        shift = tile_immediate(&body, TILE_MUL, body.block->arguments[0], shape->strides[0]);
        matrices[i] = tile_is_scalar(in[i])
                          ? in[i]
                          : make_window(&body, in[i], matrix, tile_dense_layout(matrix), shift);
    }
    type.shape = tile_resized(b->program, type.shape, 0, 0);
    whole = make_insert(&body, body.block->arguments[1], multiply(&body, matrices, type),
                        tile_dense_layout(type.shape), shift);
    return end_loop(b, loop, &body, &whole);
}

/* Whether the start of a dot's sums is the work of the vector unit. */
static bool is_computed(const struct tile_value *start) {
    return !tile_is_scalar(start) && start->op && tile_is_elementwise(start->op);
}

static void legalise_dot(struct tile_builder *b, struct tile_op *op) {
    struct tile_type type = op->results[0]->type;
    struct tile_value **in = op->operands, *result, *addend = NULL;
    enum tile_element wanted = type.element;
    enum tile_element factor =
        factor_element(b->program->chip, in[0]->type.element, in[1]->type.element);
    factor = wanted == TILE_F64 ? TILE_F64 : factor;
    type.element = wanted == TILE_F64 || wanted == TILE_I32 ? wanted : TILE_F32;
    for (size_t i = 0; i < 2; i++)
        if (tile_elements[factor].n_bytes > 1)
            in[i] = tile_cast(b, TILE_CONVERT, in[i], factor);
    in[2] = tile_cast(b, TILE_CONVERT, tile_unsplat(in[2]), type.element);
    if (is_computed(in[2]) && (wanted == TILE_I32 || b->program->plan->choices.reassociates)) {
        addend = in[2];
        in[2] = tile_constant(b, type.element, 0);
    }
    result = wanted == TILE_F64      ? tile_dot_by_loop(b, in, type.shape)
             : type.shape->rank == 3 ? multiply_each(b, in, type)
                                     : multiply(b, in, type);
    result = addend ? tile_binary(b, TILE_ADD, addend, result) : result;
    result = tile_cast(b, TILE_CONVERT, result, wanted);
    tile_replace(op, &result);
}

static void keep_an_axis(struct tile_builder *b, struct tile_op *op) {
    struct tile_program *program = b->program;
    const struct tile_shape *row = tile_widened(program, op->operands[0]->type.shape, 0, 1);
    struct tile_op *reduce = tile_clone(b, op, &(struct tile_map){0});
    struct tile_value **scalars = TILE_NEW(program, struct tile_value *, op->n_results);
    reduce->attributes[0] = 1;
    for (size_t i = 0; i < op->n_results; i++) {
        reduce->operands[i] = tile_reshape(b, op->operands[i], row);
        reduce->results[i]->type.shape = tile_resized(program, row, 1, 0);
    }
    tile_insert(b, reduce);
    for (size_t i = 0; i < op->n_results; i++)
        scalars[i] = tile_reshape(b, reduce->results[i], program->scalar);
    tile_replace(op, scalars);
}

/* Whether the block is index arithmetic and then one access, with no other tile from outside than
 * the one that is stored. */
static bool stands_alone(const struct tile_op *access) {
    const struct tile_block *block = access->blocks[0];
    const struct tile_op *gather = block->last->previous;
    if (!gather || gather->opcode != (access->n_results ? TILE_LOAD : TILE_STORE) ||
        gather->operands[ACCESS_VALUE] != access->operands[ACCESS_VALUE] ||
        (access->n_results && block->last->operands[0] != gather->results[0]))
        return false;
    TILE_EACH_OP (op, block) {
        if (op != gather && op->next && op->opcode > TILE_VIEW)
            return false;
        for (size_t i = 0; i < (op == gather ? ACCESS_VALUE : op->n_operands); i++)
            if (tile_is_scalar(op->operands[i]) == (tile_home(op->operands[i]) == block))
                return false;
    }
    return true;
}

static void unfold(struct tile_builder *b, struct tile_op *access) {
    struct tile_builder branches[2];
    struct tile_op *choice = tile_new_if(b, access->operands[ACCESS_MASK], branches);
    struct tile_block *fallback = access->blocks[0];
    access->n_blocks = 0;
    access->operands[ACCESS_MASK] = tile_constant(b, TILE_I1, 1);
    struct tile_value *result = tile_repeat(&branches[0], access, access->operands);
    tile_yield(&branches[0], access->n_results, &result);
    while (fallback->first)
        tile_move(fallback->first, branches[1].block, NULL);
    if (result)
        tile_add_result(b->program, choice, result->type);
    tile_insert(b, choice);
    tile_replace(access, choice->results);
}

static void legalise(struct tile_builder *b, struct tile_op *op, void *context UNUSED) {
    if (op->opcode == TILE_DOT) {
        legalise_dot(b, op);
    } else if (op->opcode == TILE_REDUCE && tile_is_scalar(op->results[0])) {
        keep_an_axis(b, op);
    } else if (op->opcode == TILE_FENCE) { /* accesses that may conflict are always ordered */
        tile_remove(op);
    } else if (tile_is_block_access(op) && op->n_blocks) {
        lift_scalars(op);
        if (!stands_alone(op))
            unfold(b, op);
    }
}

void ascend_legalise(struct tile_program *program) {
    if (program->plan->choices.is_rehearsal)
        ascend_rehearse(program);
    tile_rewrite(program, program->body, legalise, NULL);
    tile_sweep(program);
}
