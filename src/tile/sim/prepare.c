#include "tile/sim/prepared.h"
#include "tile/sim/simulate.h"

#include "tile/ir/walk.h"
#include "tile/run/execute.h"

enum {
    ELEMENTS_PER_STEP = 8,
    PRODUCTS_PER_STEP = 4096
};

struct preparer {
    struct tile_program *program;
    struct sim_program *prepared;
    struct sim_op *current;
    bool is_on_cube;
};

static void capture(struct preparer *p, const struct tile_value *scalar) {
    struct sim_op *own = p->current;
    for (size_t i = 0; i < own->n_captures; i++)
        if (own->captures[i] == scalar)
            return;
    *TILE_APPEND(p->program, own->captures, own->n_captures) = scalar;
}

static struct sim_window take_window(struct preparer *p, const struct tile_value *value) {
    const struct tile_op *slot = pipe_window_part(value, TILE_SLOT);
    struct sim_window window = {value,
                                pipe_window_part(value, TILE_BUFFER),
                                pipe_window_part(value, TILE_VIEW),
                                pipe_window_part(value, TILE_ON_VECTOR),
                                slot ? slot->operands[1] : NULL,
                                pipe_space_of(value)};
    if (window.turn)
        capture(p, window.turn);
    if (window.view && window.view->n_operands > 1)
        capture(p, window.view->operands[1]);
    return window;
}

static bool is_from_outside(const struct tile_value *value, const struct tile_op *instruction) {
    const struct tile_op *owner = tile_home(value)->owner;
    while (owner && owner != instruction)
        owner = owner->parent->owner;
    return !owner;
}

static size_t steps_of(const struct tile_op *op) {
    const struct tile_op *owner = op->parent->owner;
    if (owner->opcode == TILE_REDUCE || owner->opcode == TILE_SCAN)
        return op->next ? steps_of(owner) : 0;
    size_t count = op->n_results ? op->results[0]->type.shape->count : 1, n_products = 0;
    if (op->opcode == TILE_DOT)
        n_products = count * (size_t)op->operands[0]->type.shape->dims[1];
    for (size_t i = 0; i < op->n_operands; i++)
        count = max_size(count, op->operands[i]->type.shape->count);
    return max_size(div_up(count, ELEMENTS_PER_STEP), n_products / PRODUCTS_PER_STEP);
}

static bool is_in_fallback(const struct tile_op *op) {
    while (!op->pipe && !tile_is_block_access(op->parent->owner))
        op = op->parent->owner;
    return !op->pipe;
}

static void take_inputs(struct tile_op *op, void *context) {
    struct preparer *p = context;
    struct sim_op *own = p->current;
    for (size_t i = 0; i < op->n_operands; i++) {
        const struct tile_value *value = op->operands[i];
        bool is_new = is_from_outside(value, own->op);
        for (size_t r = 0; r < own->n_reads; r++)
            is_new &= own->reads[r].value != value;
        if (is_new && tile_is_scalar(value)) {
            capture(p, value);
        } else if (is_new) {
            struct sim_window window = take_window(p, value);
            *TILE_APPEND(p->program, own->reads, own->n_reads) = window;
        }
    }
    p->prepared->checks_bounds |= op->opcode == TILE_CHECK;
    p->prepared->has_atomics |= op->opcode == TILE_ATOMIC;
    own->polls |= op->opcode == TILE_ATOMIC && op->attributes[0] == TILE_ATOMIC_POLL;
    own->n_writers += (tile_opcodes[op->opcode].traits & TILE_WRITES) != 0;
    if (is_in_fallback(op)) {
        own->n_fallback_steps += steps_of(op);
        return;
    }
    own->n_steps += steps_of(op);
    own->access = tile_opcodes[op->opcode].traits & (TILE_READS | TILE_WRITES) ? op : own->access;
    p->prepared->has_threads |=
        op->opcode == TILE_GROUP && op->n_attributes && op->attributes[GROUP_MODE] == TILE_SIMT;
}

static void prepare_instruction(struct preparer *p, struct tile_op *op) {
    struct sim_op *own = p->current;
    tile_visit(op, take_inputs, p);
    own->writes = TILE_NEW(p->program, struct sim_window, op->n_results);
    for (size_t i = 0; op->targets && i < op->n_results; i++)
        own->writes[i] = take_window(p, op->targets[i]);
    own->illegality = sim_find_illegality(p->program, own, p->is_on_cube);
    own->cycles = own->illegality ? 0 : sim_fixed_cycles(p->program->chip, own);
    p->prepared->most_captures = max_size(p->prepared->most_captures, own->n_captures);
}

static enum tile_pipe queue_of(const struct tile_op *op) {
    if (op->opcode == TILE_SET_FLAG || op->opcode == TILE_WAIT_FLAG)
        return (enum tile_pipe)op->attributes[op->opcode == TILE_SET_FLAG ? FLAG_FROM : FLAG_TO];
    if (op->opcode == TILE_BARRIER)
        return op->attributes[0] == PIPE_ALL ? PIPE_NONE : (enum tile_pipe)op->attributes[0];
    return op->pipe;
}

static bool holds_lane(const struct chip *chip, const struct sim_op *own) {
    const struct tile_op *op = own->op;
    if (own->pipe != PIPE_S)
        return op->pipe ? chip_keeps_order(chip, op) : op->opcode == TILE_BARRIER;
    return op->opcode == TILE_WAIT_FLAG || own->n_reads ||
           (own->access && tile_opcodes[own->access->opcode].traits & TILE_READS);
}

static void prepare_block(struct preparer *p, struct tile_block *block) {
    struct sim_program *prepared = p->prepared;
    TILE_EACH_OP (op, block) {
        struct sim_op *own = p->current = &prepared->ops[op->id];
        *own = (struct sim_op){op, .site = (uint32_t)prepared->n_sites, .pipe = queue_of(op)};
        if (own->pipe)
            *TILE_APPEND(p->program, prepared->sites, prepared->n_sites) = own;
        if (op->pipe)
            prepare_instruction(p, op);
        else if (tile_is_elementwise(op))
            own->evaluation = tile_evaluation(op);
        own->holds_lane = holds_lane(p->program->chip, own);
        for (size_t i = 0; !op->pipe && i < op->n_blocks; i++)
            prepare_block(p, op->blocks[i]);
    }
}

void sim_prepare(struct tile_program *program, void *context UNUSED) {
    struct sim_program *prepared = program->prepared = TILE_NEW(program, struct sim_program, 1);
    tile_renumber(program);
    prepared->ops = TILE_NEW(program, struct sim_op, program->n_ops);
    prepared->most_captures = 1; /* a flag's id */
    TILE_EACH_OP (op, program->body) {
        if (op->opcode == TILE_BUFFER) {
            size_t *used = &prepared->used_bytes[op->attributes[BUFFER_SPACE]];
            *used = max_size(*used, (size_t)op->attributes[BUFFER_ADDRESS] + buffer_bytes(op));
        } else if (op->opcode == TILE_CORE) {
            int64_t core = op->attributes[0];
            const bool runs[] = {core == CORE_CUBE, core == CORE_VECTOR || core == CORE_VECTOR0,
                                 core == CORE_VECTOR || core == CORE_VECTOR1};
            for (size_t i = 0; i < COUNT_OF(runs); i++)
                prepared->blocks[i] = runs[i] ? op->blocks[0] : prepared->blocks[i];
            prepare_block(&(struct preparer){program, prepared, .is_on_cube = runs[0]},
                          op->blocks[0]);
        }
    }
    prepared->is_vector_only = !prepared->blocks[0] && prepared->blocks[1] == prepared->blocks[2];
    prepared->interpreter_bytes = tile_interpreter_prepare(program);
}
