#include "tile/ascend/buffers.h"

struct buffer_list list_buffers(struct tile_program *program) {
    struct buffer_list list = {0};
    for (struct tile_op *op = program->body->first; op->opcode == TILE_BUFFER; op = op->next)
        *TILE_APPEND(program, list.declarations, list.count) = op;
    return list;
}

struct tile_builder builder_after_buffers(struct tile_program *program) {
    struct tile_op *op = program->body->first;
    while (op->opcode == TILE_BUFFER)
        op = op->next;
    return (struct tile_builder){program, program->body, op};
}

struct tile_value *declare_buffer(struct tile_builder *b, struct tile_type type,
                                  enum tile_space space) {
    struct tile_builder top = builder_after_buffers(b->program);
    struct tile_op *op = tile_new_op(b, TILE_BUFFER, 0, NULL);
    tile_add_attribute(b->program, op, space);
    tile_add_attribute(b->program, op, 0);
    tile_add_attribute(b->program, op, 1);
    tile_add_result(b->program, op, type);
    return tile_insert(&top, op);
}

struct collector {
    struct tile_program *program;
    struct touches touches;
};

static void add_touch(struct collector *c, const struct tile_value *window, bool is_write) {
    const struct tile_op *buffer = pipe_window_part(window, TILE_BUFFER);
    if (buffer)
        *TILE_APPEND(c->program, c->touches.items, c->touches.count) =
            (struct touch){buffer, is_write, !tile_defined_by(window, TILE_VIEW)};
}

static void add_reads(struct tile_op *op, void *collector) {
    for (size_t i = 0; i < op->n_operands; i++)
        add_touch(collector, op->operands[i], false);
}

struct touches touches_of(struct tile_program *program, struct tile_op *op) {
    struct collector c = {program};
    if (op->pipe)
        tile_visit(op, add_reads, &c);
    for (size_t i = 0; op->targets && i < op->n_results; i++)
        add_touch(&c, op->targets[i], true);
    return c.touches;
}

struct search {
    struct tile_program *program;
    struct tile_block **homes;
};

static void widen_homes(struct tile_op *op, void *context) {
    struct search *search = context;
    struct touches touches = touches_of(search->program, op);
    for (size_t i = 0; i < touches.count; i++) {
        struct tile_block **home = &search->homes[touches.items[i].buffer->id];
        for (*home = *home ? *home : op->parent; !tile_enclosing(op, *home);)
            *home = (*home)->owner->parent;
    }
}

struct tile_block **find_homes(struct tile_program *program) {
    struct search search = {program,
                            TILE_NEW(program, struct tile_block *, list_buffers(program).count)};
    tile_visit_block(program->body, widen_homes, &search);
    return search.homes;
}

static void add_gm_use(struct tile_op *op, void *context) {
    struct gm_use *use = context;
    unsigned traits = tile_opcodes[op->opcode].traits;
    use->read |= traits & TILE_READS ? op->tensors : 0;
    use->written |= traits & TILE_WRITES ? op->tensors : 0;
}

struct gm_use gm_use_of(struct tile_op *op) {
    struct gm_use use = {0};
    tile_visit(op, add_gm_use, &use);
    return use;
}

bool repeats_in_a_program(const struct tile_block *block) {
    for (const struct tile_op *op = block->owner; op && op->parent->owner; op = op->parent->owner)
        if (op->opcode != TILE_IF)
            return true;
    return false;
}

struct tile_value *make_instruction(struct tile_builder *b, struct tile_op *op, enum tile_pipe core,
                                    enum tile_pipe pipe, struct tile_value *target) {
    op->core = core;
    op->pipe = pipe;
    if (target) {
        tile_add_result(b->program, op, target->type);
        *(op->targets = TILE_NEW(b->program, struct tile_value *, 1)) = target;
    }
    return tile_insert(b, op);
}

void make_transfer(struct tile_builder *b, enum tile_pipe core, enum tile_pipe pipe,
                   struct tile_value *target, struct tile_value *source) {
    make_instruction(b, tile_new_op(b, TILE_COPY, 1, &source), core, pipe, target);
}

static struct tile_value *make_like(struct tile_builder *b, enum tile_opcode opcode,
                                    struct tile_value *operand) {
    struct tile_op *op = tile_new_op(b, opcode, 1, &operand);
    tile_add_result(b->program, op, operand->type);
    return tile_insert(b, op);
}

struct tile_value *make_variable(struct tile_builder *b, struct tile_value *first) {
    return make_like(b, TILE_VARIABLE, first);
}

struct tile_value *make_get(struct tile_builder *b, struct tile_value *variable) {
    return make_like(b, TILE_GET, variable);
}

void make_put(struct tile_builder *b, struct tile_value *variable, struct tile_value *value) {
    tile_insert(b, tile_new_op(b, TILE_PUT, 2, TILE_VALUES(variable, value)));
}

struct tile_op *make_flag(struct tile_builder *b, enum tile_opcode opcode, enum tile_pipe core,
                          const int64_t attributes[FLAG_IDS + 1], struct tile_value *turn) {
    struct tile_op *op = tile_new_op(b, opcode, turn != NULL, &turn);
    for (size_t i = 0; i < FLAG_IDS + op->n_operands; i++)
        tile_add_attribute(b->program, op, attributes[i]);
    if (opcode == TILE_TEST_FLAG)
        tile_add_result(b->program, op, (struct tile_type){TILE_I1, b->program->scalar});
    op->core = core;
    tile_insert(b, op);
    return op;
}

struct tile_op *make_barrier(struct tile_builder *b, enum tile_pipe core, enum tile_pipe pipe) {
    struct tile_op *op = tile_new_op(b, TILE_BARRIER, 0, NULL);
    tile_add_attribute(b->program, op, pipe);
    op->core = core;
    tile_insert(b, op);
    return op;
}

void make_meeting(struct tile_builder *b) {
    tile_insert(b, tile_new_op(b, TILE_MEET, 0, NULL));
}

struct tile_value *turn_of(struct tile_program *program, struct tile_block *block) {
    void **slot = tile_map_slot(program, &program->plan->turns, &block, sizeof block);
    if (!*slot) {
        struct tile_builder b = builder_after_buffers(program);
        struct tile_value *counter = make_variable(&b, tile_constant(&b, TILE_I64, 0));
        b = (struct tile_builder){program, block, block->first};
        *slot = make_get(&b, counter);
        make_put(&b, counter, tile_immediate(&b, TILE_ADD, *slot, 1));
    }
    return *slot;
}

void give_up_pipelining(struct tile_program *program) {
    tile_fail(program, (struct tile_location){0}, ISOTILE_ERR_RESOURCES,
              "the loop cannot be pipelined");
}
