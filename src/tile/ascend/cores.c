/* cores: gives each core a copy of the program with only its own instructions, and with the scalar
 * work and control flow that those need. Where the first vector core does all vector work, the
 * second only answers flags, since on A2 and A3 the cube core always waits for both. */
#include "tile/ascend/sync.h"

struct projector {
    struct tile_program *program;
    enum tile_pipe core;
    enum tile_pipe partner; /* what the cube core calls its vector cores */
};

static void meet(const struct projector *p, struct tile_builder *b) {
    bool is_cube = p->core == CORE_CUBE;
    enum tile_pipe other = is_cube ? p->partner : CORE_CUBE;
    for (size_t step = 0; step < 2; step++) {
        bool sets = is_cube == (step == 1);
        int64_t attributes[] = {sets ? PIPE_S : other, sets ? other : PIPE_S, MEETING_ID, 1};
        make_flag(b, sets ? TILE_SET_FLAG : TILE_WAIT_FLAG, p->core, attributes, NULL);
    }
}

/* A scalar as it is on one vector core. */
static struct tile_value *as_on(struct tile_builder *b, struct tile_value *value, int64_t core,
                                size_t depth) {
    enum {
        DEEPEST = 4 /* "split" puts the core's number no deeper */
    };
    const struct tile_op *op = value->op;
    if (op && op->opcode == TILE_SUB_CORE)
        return tile_constant(b, TILE_I32, core);
    if (!op || depth == DEEPEST || (op->opcode != TILE_ADD && op->opcode != TILE_MUL))
        return value;
    struct tile_value *x = as_on(b, op->operands[0], core, depth + 1);
    struct tile_value *y = as_on(b, op->operands[1], core, depth + 1);
    return x == op->operands[0] && y == op->operands[1] ? value : tile_binary(b, op->opcode, x, y);
}

static void copy_to_each(struct tile_builder *b, struct tile_op *op) {
    const struct tile_op *view = tile_defined_by(op->operands[0], TILE_VIEW);
    for (int64_t core = 0; core < (b->program->plan->is_split ? CHIP_VECTOR_CORES : 1); core++) {
        struct tile_op *far = tile_new_op(b, TILE_ON_VECTOR, 1, op->targets);
        struct tile_op *copy = tile_clone(b, op, &(struct tile_map){0});
        tile_add_attribute(b->program, far, core);
        tile_add_result(b->program, far, op->targets[0]->type);
        copy->targets[0] = tile_insert(b, far);
        if (view && view->n_operands > 1)
            copy->operands[0] =
                make_window(b, view->operands[0], view->results[0]->type.shape,
                            tile_layout_of(view), as_on(b, view->operands[1], core, 0));
        tile_insert(b, copy);
    }
    tile_remove(op);
}

static void leave_to_first(struct tile_builder *b, struct tile_op *op) {
    struct tile_builder branches[2];
    struct tile_op *number = tile_new_op(b, TILE_SUB_CORE, 0, NULL);
    tile_add_result(b->program, number, (struct tile_type){TILE_I32, b->program->scalar});
    struct tile_op *choice =
        tile_new_if(b, tile_immediate(b, TILE_EQ, tile_insert(b, number), 0), branches);
    tile_yield(&branches[0], 0, NULL);
    tile_yield(&branches[1], 0, NULL);
    tile_insert(b, choice);
    tile_move(op, branches[0].block, branches[0].block->last);
    choice->stage = op->stage;
    op->stage = 0;
}

static void project(struct tile_builder *b, struct tile_op *op, void *context) {
    const struct projector *p = context;
    bool crosses = pipe_is_flag(op) && pipe_crosses_cores(op), sets = op->opcode == TILE_SET_FLAG;
    if (op->opcode == TILE_MEET)
        meet(p, b);
    if (op->opcode == TILE_MEET ||
        (op->core && ((op->core == CORE_CUBE) != (p->core == CORE_CUBE) ||
                      (p->core == CORE_VECTOR1 && !crosses))))
        tile_remove(op);
    else if (crosses && p->core == CORE_CUBE)
        op->attributes[sets ? FLAG_TO : FLAG_FROM] = p->partner;
    else if (crosses && p->core == CORE_VECTOR1)
        op->attributes[sets ? FLAG_FROM : FLAG_TO] = PIPE_S;
    else if (op->core == CORE_VECTOR0)
        leave_to_first(b, op);
    else if (op->core == CORE_CUBE && op->targets && pipe_space_of(op->targets[0]) == TILE_UB)
        copy_to_each(b, op);
}

static void add_core(struct projector p, struct tile_op *first, struct tile_op *end) {
    struct tile_builder top = {p.program, p.program->body, p.program->body->last};
    struct tile_op *core = tile_new_op(&top, TILE_CORE, 0, NULL);
    struct tile_builder inner = tile_add_block(&top, core);
    struct tile_map images = {0};
    tile_add_attribute(p.program, core, p.core);
    core->core = p.core;
    for (const struct tile_op *op = first; op != end->next; op = op->next)
        tile_insert(&inner, tile_clone(&inner, op, &images));
    tile_yield(&inner, 0, NULL);
    tile_insert(&top, core);
    tile_rewrite(p.program, inner.block, project, &p);
}

void ascend_part_cores(struct tile_program *program) {
    const struct ascend_plan *plan = program->plan;
    struct tile_op *first = builder_after_buffers(program).before,
                   *end = program->body->last->previous;
    bool is_lopsided = plan->is_mixed && !plan->is_split;
    bool needs_second = is_lopsided && !program->chip->has_direct_copies;
    enum tile_pipe partner = is_lopsided && !needs_second ? CORE_VECTOR0 : CORE_VECTOR;
    if (first == program->body->last)
        return;
    if (plan->is_mixed || plan->has_cube)
        add_core((struct projector){program, CORE_CUBE, partner}, first, end);
    if (plan->is_mixed || !plan->has_cube)
        add_core((struct projector){program, is_lopsided ? CORE_VECTOR0 : CORE_VECTOR}, first, end);
    if (needs_second)
        add_core((struct projector){program, CORE_VECTOR1}, first, end);
    for (struct tile_op *op = first; op->opcode != TILE_CORE; op = op->next)
        tile_remove(op);
    prune(program, PIPE_ALL);
}
