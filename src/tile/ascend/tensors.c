/* Which tensors an access may reach. That is any, unless the caller vouches that parameters reach
 * different memory; then it is those whose pointers its addresses are computed from. */
#include "tile/ascend/buffers.h"

struct origins {
    uint64_t *by_value;
    bool has_changed, are_disjoint;
};

static void add(struct origins *o, const struct tile_value *value, uint64_t tensors) {
    bool can_point = value && (value->type.element == TILE_PTR || value->type.element == TILE_I64);
    if (can_point) {
        o->has_changed |= (tensors & ~o->by_value[value->id]) != 0;
        o->by_value[value->id] |= tensors;
    }
}

static void flow(struct tile_op *op, void *context) {
    struct origins *o = context;
    bool is_edge = is_control(op) || (op->opcode == TILE_YIELD && !is_inner(op));
    bool is_opaque = !is_edge && (op->n_blocks || tile_opcodes[op->opcode].traits & TILE_READS);
    uint64_t all = 0;
    for (size_t i = 0; i < op->n_operands; i++) {
        const struct tile_value *target = is_edge ? edge_target(op, i) : NULL;
        all |= o->by_value[op->operands[i]->id];
        add(o, target, o->by_value[op->operands[i]->id]);
        add(o, target ? edge_twin(target) : NULL, o->by_value[op->operands[i]->id]);
    }
    for (size_t i = 0; !is_edge && i < op->n_results; i++) {
        bool is_new_pointer = op->results[i]->type.element == TILE_PTR && !all;
        add(o, op->results[i],
            is_opaque || (is_new_pointer && op->opcode == TILE_BITCAST) ? UINT64_MAX : all);
    }
}

static void label(struct tile_op *op, void *context) {
    const struct origins *o = context;
    unsigned traits = tile_opcodes[op->opcode].traits;
    if (!(traits & (TILE_READS | TILE_WRITES)))
        return;
    op->tensors = o->by_value[op->operands[ACCESS_POINTER]->id];
    if (!op->tensors || !o->are_disjoint || traits & TILE_IS_ATOMIC) /* it may guard any other */
        op->tensors = UINT64_MAX;
}

void find_tensors(struct tile_program *program) {
    struct origins o = {TILE_NEW(program, uint64_t, program->n_values), true,
                        program->plan->choices.has_disjoint_tensors};
    for (size_t i = 0; i < program->body->n_arguments; i++)
        if (program->body->arguments[i]->type.element == TILE_PTR)
            add(&o, program->body->arguments[i], (uint64_t)1 << i % 64);
    while (o.are_disjoint && o.has_changed) {
        o.has_changed = false;
        tile_visit_block(program->body, flow, &o);
    }
    tile_visit_block(program->body, label, &o);
}
