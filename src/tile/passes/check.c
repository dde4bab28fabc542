/* check: puts a test before each access, against the tensors that its pointers may come from. A
 * pointer that was loaded from memory or made from an integer may point anywhere, and is not
 * tested. */
#include "tile/passes/passes.h"

/* A pointer's note is a bool for each parameter, and a last one for anywhere. */
struct origins {
    struct tile_program *program;
    size_t n_parameters;
    bool has_grown;
};

static bool *origins_of(struct origins *o, struct tile_value *value) {
    if (!value->note)
        value->note = TILE_NEW(o->program, bool, o->n_parameters + 1);
    return value->note;
}

static void flow(struct origins *o, struct tile_value *const *from, struct tile_value *const *to,
                 size_t n) {
    for (size_t v = 0; v < n; v++) {
        if (from[v]->type.element != TILE_PTR)
            continue;
        bool *source = origins_of(o, from[v]), *target = origins_of(o, to[v]);
        for (size_t i = 0; i <= o->n_parameters; i++) {
            o->has_grown |= source[i] && !target[i];
            target[i] |= source[i];
        }
    }
}

static void spread_through_loop(struct origins *o, const struct tile_op *op) {
    size_t is_for = op->opcode == TILE_FOR;
    const struct tile_block *head = op->blocks[0], *body = op->blocks[!is_for];
    size_t n = head->n_arguments - is_for;
    if (n > 0) {
        flow(o, op->operands + is_for * FOR_CARRIED, head->arguments + is_for, n);
        flow(o, body->last->operands, head->arguments + is_for, n);
    }
    flow(o, is_for ? head->arguments + 1 : head->last->operands + 1, op->results, op->n_results);
    if (!is_for)
        flow(o, op->results, body->arguments, op->n_results);
}

static void spread(struct tile_op *op, void *context) {
    struct origins *o = context;
    if (op->opcode == TILE_FOR || op->opcode == TILE_WHILE) {
        spread_through_loop(o, op);
        return;
    }
    for (size_t i = 0; op->opcode == TILE_IF && i < op->n_blocks; i++)
        flow(o, op->blocks[i]->last->operands, op->results, op->n_results);
    for (size_t r = 0; op->opcode != TILE_IF && r < op->n_results; r++) {
        if (op->results[r]->type.element != TILE_PTR)
            continue;
        if (op->opcode == TILE_BITCAST || tile_opcodes[op->opcode].traits & TILE_READS)
            origins_of(o, op->results[r])[o->n_parameters] = true;
        for (size_t i = 0; i < op->n_operands; i++)
            flow(o, &op->operands[i], &op->results[r], 1);
    }
}

static void add_check(struct tile_builder *b, struct tile_op *op, void *context) {
    const struct origins *o = context;
    bool is_access =
        op->opcode == TILE_LOAD || op->opcode == TILE_STORE || op->opcode == TILE_ATOMIC;
    if (tile_is_block_access(op) ||
        (is_access && op->operands[ACCESS_POINTER]->type.element != TILE_PTR))
        tile_fail(
            b->program, op->location, ISOTILE_ERR_UNSUPPORTED,
            "bounds cannot be checked once pointers have become numbers; begin with the TTIR, "
            "or with IR from before the pass \"access\"");
    const bool *origins = is_access ? op->operands[ACCESS_POINTER]->note : NULL;
    if (!origins || origins[o->n_parameters] || !memchr(origins, true, o->n_parameters))
        return;
    struct tile_op *check = tile_new_speaker(b, TILE_CHECK, tile_opcodes[op->opcode].name);
    tile_add_operand(b->program, check,
                     tile_cast(b, TILE_BITCAST, op->operands[ACCESS_POINTER], TILE_I64));
    tile_add_operand(b->program, check, op->operands[ACCESS_MASK]);
    tile_add_attribute(b->program, check,
                       tile_elements[op->operands[ACCESS_VALUE]->type.element].n_bytes);
    for (size_t i = 0; i < o->n_parameters; i++)
        if (origins[i])
            tile_add_attribute(b->program, check, (int64_t)i);
    tile_insert(b, check);
}

void tile_check_bounds(struct tile_program *program) {
    struct origins o = {program, program->body->n_arguments};
    for (size_t i = 0; i < o.n_parameters; i++)
        origins_of(&o, program->body->arguments[i])[i] = true;
    do {
        o.has_grown = false;
        tile_visit_block(program->body, spread, &o);
    } while (o.has_grown);
    tile_rewrite(program, program->body, add_check, &o);
}
