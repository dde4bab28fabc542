/* coalesce: makes one buffer of the two ends of a copy, if they never hold different values that
 * are both needed. Copies that no pipe can do go first, and those of inner loops before outer ones.
 * A copy that remains within L0C goes round through L1, and one within the workspace through UB. */
#include "tile/ascend/liveness.h"

struct coalescer {
    struct tile_program *program;
    struct liveness l;
    bool takes_ub;
};

static struct tile_value *current(struct tile_value *buffer) {
    while (buffer->replacement)
        buffer = buffer->replacement;
    return buffer;
}

static void try_to_merge(struct coalescer *c, const struct tile_op *copy) {
    struct tile_value *kept = current(copy->operands[0]), *gone = current(copy->targets[0]);
    size_t a = kept->op->id, b = gone->op->id;
    if (kept == gone || (pipe_space_of(kept) == TILE_UB) != c->takes_ub ||
        are_related(&c->l, c->l.clashes, a, b))
        return;
    for (size_t i = 0; i < c->l.n_buffers; i++)
        if (are_related(&c->l, c->l.clashes, b, i))
            set_add(c->l.clashes + a * c->l.n_words, i);
    gone->replacement = kept;
}

static void merge_in(struct coalescer *c, struct tile_block *block) {
    TILE_EACH_OP (op, block)
        for (size_t i = 0; is_control(op) && i < op->n_blocks; i++)
            merge_in(c, op->blocks[i]);
    TILE_EACH_OP (op, block)
        if (is_plain_copy(op))
            try_to_merge(c, op);
}

static void copy_through_ub(struct tile_builder *b, struct tile_value *target,
                            struct tile_value *source) {
    size_t count = source->type.shape->count;
    int64_t length = (int64_t)min_size(count, b->program->plan->choices.limits[TILE_UB]);
    struct tile_type type = {source->type.element, tile_shape(b->program, 1, &length)};
    struct tile_layout layout = tile_dense_layout(type.shape);
    enum tile_pipe core = b->program->plan->is_split ? CORE_VECTOR0 : CORE_VECTOR;
    struct tile_value *piece = declare_buffer(b, type, TILE_UB);
    struct tile_builder body;
    make_instruction(b, tile_new_op(b, TILE_UNDEFINED, 0, NULL), PIPE_NONE, PIPE_NONE, target);
    struct tile_op *loop = new_loop(b, count / (size_t)length, 0, NULL, &body);
    struct tile_value *shift = tile_immediate(&body, TILE_MUL, body.block->arguments[0], length);
    make_transfer(&body, core, PIPE_MTE2, piece,
                  make_window(&body, source, type.shape, layout, shift));
    make_transfer(&body, core, PIPE_MTE3, make_window(&body, target, type.shape, layout, shift),
                  piece);
    end_loop(b, loop, &body, NULL);
}

static void settle(struct tile_builder *b, struct tile_op *op, void *context UNUSED) {
    if (!is_plain_copy(op))
        return;
    struct tile_value *source = op->operands[0], *target = op->targets[0];
    enum tile_space space = pipe_space_of(target);
    if (source != target && space == TILE_UB)
        return;
    if (source != target && space == TILE_L0C) {
        struct tile_value *way = declare_buffer(b, source->type, TILE_L1);
        make_transfer(b, CORE_CUBE, PIPE_FIX, way, source);
        make_transfer(b, CORE_CUBE, PIPE_MTE1, target, way);
    } else if (source != target) {
        copy_through_ub(b, target, source);
    }
    tile_remove(op);
}

void ascend_coalesce(struct tile_program *program) {
    struct coalescer c = {program, find_liveness(program, true)};
    merge_in(&c, program->body);
    c.takes_ub = true;
    merge_in(&c, program->body);
    tile_rewrite(program, program->body, settle, NULL);
    prune(program, PIPE_NONE);
}
