/* registers: on a chip that has them, makes each piece of vector work a loop that loads registers,
 * computes and stores, or if it touches GM a region of threads. A register is full unless the rows
 * that all windows have in common are shorter, and then a mask covers one row. */
#include "tile/ascend/registers.h"

enum {
    LEAST_FILLING = 4 /* a window whose rows fill less than this part of a register is gathered */
};

static struct tile_value *loaded(struct tile_builder *b, struct tile_map *registers,
                                 struct tile_value *tile) {
    struct tile_value **image = tile_image(b->program, registers, tile);
    if (*image == tile) {
        struct tile_op *load = tile_new_op(b, TILE_VLOAD, 1, &tile);
        tile_add_result(b->program, load, tile->type);
        *image = tile_insert(b, load);
    }
    return *image;
}

static void make_loop(struct tile_program *program, struct tile_op *group) {
    struct tile_block *block = group->blocks[0];
    const struct tile_op *last = block->last->previous;
    const struct tile_shape *domain = tile_domain(last);
    struct tile_map registers = {0};
    size_t widest = 1, run = domain->count;
    bool is_simt = program->plan->choices.vector_mode == VECTOR_SIMT && last->opcode != TILE_REDUCE;
    if (last->opcode == TILE_REDUCE)
        run =
            (size_t)(domain->strides[last->attributes[0]] > 1 ? domain->strides[last->attributes[0]]
                                                              : domain->dims[last->attributes[0]]);
    TILE_EACH_OP (op, block)
        widest = max_size(widest, pipe_widest_bytes(op));
    size_t lanes = CHIP_REGISTER_BYTES / widest;
    group->pipe = PIPE_V;
    group->core = last->core;
    for (struct tile_op *op = block->first; op != block->last; op = op->next) {
        struct tile_builder b = tile_builder_before(program, op);
        is_simt |= is_gather(op);
        op->pipe = op->core = PIPE_NONE;
        for (size_t i = 0; i < op->n_operands; i++) {
            if (tile_is_scalar(op->operands[i]) || tile_home(op->operands[i]) == block)
                continue;
            size_t length = tile_run_length(op->operands[i]);
            run = length * LEAST_FILLING < lanes ? run : min_size(run, length);
            op->operands[i] = loaded(&b, &registers, op->operands[i]);
        }
    }
    size_t active = min_size(lanes, run);
    size_t simd[] = {TILE_SIMD, lanes, domain->count / active, active};
    size_t simt[] = {TILE_SIMT, div_up(domain->count, CHIP_WARP)};
    for (size_t i = 0; i < (is_simt ? COUNT_OF(simt) : COUNT_OF(simd)); i++)
        tile_add_attribute(program, group, (int64_t)(is_simt ? simt : simd)[i]);
}

static void wrap(struct tile_builder *b, struct tile_op *op, void *uses) {
    if (op->pipe == PIPE_V && is_register_work(op) && !is_inner(op))
        tile_make_group(b->program, uses, &op, 1, op);
}

static void lower(struct tile_builder *b, struct tile_op *op, void *context UNUSED) {
    if (op->opcode == TILE_GROUP && !op->pipe)
        make_loop(b->program, op);
}

void ascend_use_registers(struct tile_program *program) {
    if (!program->chip->has_registers)
        return;
    tile_rewrite(program, program->body, wrap, tile_find_uses(program));
    tile_rewrite(program, program->body, lower, NULL);
}
