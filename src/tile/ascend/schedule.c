/* schedule: writes out each core's part of a pipelined loop. A stage is the loop's body without the
 * other stages, and with its own copies of the variables, so it can be at any iteration.
 *
 * Unrolled, each level runs two iterations before the next level does. Skewed, level l runs
 * iteration t - l at step t. Dynamic, each stage counts its iterations, and the core runs whichever
 * has its inputs and a free slot. Finally the scalar work of the whole program is tidied. */
#include "tile/ascend/buffers.h"

struct expansion {
    struct tile_program *program;
    struct tile_op *loop;
    const struct ascend_pipeline *p;
    enum tile_pipe core;
    struct tile_value *n_trips;
    struct tile_value **variables[MOST_STAGES + 1]; /* each stage's for the originals, in [0] */
    size_t n_variables;
};

static bool is_own(const struct expansion *e, size_t stage) {
    return (e->p->cores[stage] == CORE_CUBE) == (e->core == CORE_CUBE);
}

static void list_variable(struct tile_op *op, void *context) {
    struct expansion *e = context;
    if (op->opcode == TILE_PUT && !tile_enclosing(op->operands[0]->op, e->loop->blocks[0]))
        *TILE_APPEND(e->program, e->variables[0], e->n_variables) = op->operands[0];
}

/* The core's first stage keeps the originals, which so have their last values after the loop. */
static void copy_variables(struct expansion *e, struct tile_builder *b) {
    bool is_first = true;
    TILE_EACH_OP (op, e->loop->blocks[0])
        if (!op->stage)
            tile_visit(op, list_variable, e);
    for (size_t stage = 1; stage <= e->p->n_stages; stage++) {
        e->variables[stage] = TILE_NEW(e->program, struct tile_value *, e->n_variables);
        for (size_t i = 0; is_own(e, stage) && i < e->n_variables; i++)
            e->variables[stage][i] =
                is_first ? e->variables[0][i] : make_variable(b, make_get(b, e->variables[0][i]));
        is_first &= !is_own(e, stage);
    }
}

static struct tile_map images_for(const struct expansion *e, size_t stage) {
    struct tile_map images = {0};
    for (size_t i = 0; i < e->n_variables; i++)
        *tile_image(e->program, &images, e->variables[0][i]) = e->variables[stage][i];
    return images;
}

static void emit_stage(const struct expansion *e, struct tile_builder *b, size_t stage,
                       struct tile_value *trip) {
    struct tile_block *body = e->loop->blocks[0];
    struct tile_value **range = e->loop->operands;
    struct tile_map images = images_for(e, stage);
    trip = tile_cast(b, TILE_CONVERT, trip, range[FOR_FIRST]->type.element);
    *tile_image(e->program, &images, body->arguments[0]) =
        tile_binary(b, TILE_ADD, range[FOR_FIRST], tile_binary(b, TILE_MUL, trip, range[FOR_STEP]));
    for (const struct tile_op *op = body->first; op != body->last; op = op->next) {
        if (op->stage && op->stage != stage)
            continue;
        struct tile_op *copy = tile_clone(b, op, &images);
        copy->stage = 0;
        tile_insert(b, copy);
    }
}

static struct tile_value *wide(struct tile_builder *b, size_t number) {
    return tile_constant(b, TILE_I64, (int64_t)number);
}

static struct tile_value *count_trips(struct tile_builder *b, const struct tile_op *loop) {
    struct tile_value *range[FOR_CARRIED];
    for (size_t i = 0; i < FOR_CARRIED; i++)
        range[i] = tile_cast(b, TILE_CONVERT, loop->operands[i], TILE_I64);
    struct tile_value *runs = tile_binary(b, TILE_LT, range[FOR_FIRST], range[FOR_END]);
    runs = tile_binary(b, TILE_AND, runs, tile_binary(b, TILE_LT, wide(b, 0), range[FOR_STEP]));
    struct tile_value *n = tile_binary(b, TILE_SUB, range[FOR_END], range[FOR_FIRST]);
    n = tile_binary(b, TILE_UDIV, tile_immediate(b, TILE_SUB, n, 1), range[FOR_STEP]);
    n = tile_immediate(b, TILE_ADD, n, 1);
    return tile_select(b, runs, n, wide(b, 0));
}

static void end_if(struct tile_builder *b, struct tile_op *choice, struct tile_builder *branches) {
    tile_yield(&branches[0], 0, NULL);
    tile_yield(&branches[1], 0, NULL);
    tile_insert(b, choice);
}

static struct tile_op *new_range(struct tile_builder *b, struct tile_value *first,
                                 struct tile_value *end, size_t step, struct tile_builder *body) {
    return tile_new_for(b, TILE_VALUES(first, end, wide(b, step)), 0, NULL, body);
}

static void unroll(const struct expansion *e, struct tile_builder *b) {
    struct tile_builder batch, body;
    struct tile_op *outer = new_range(b, wide(b, 0), e->n_trips, UNROLL_DEPTH, &batch);
    struct tile_value *first = batch.block->arguments[0];
    struct tile_value *end = tile_binary(
        &batch, TILE_MIN, tile_immediate(&batch, TILE_ADD, first, UNROLL_DEPTH), e->n_trips);
    for (size_t level = 0; level < e->p->n_levels; level++) {
        struct tile_op *inner = new_range(&batch, first, end, 1, &body);
        for (size_t stage = 1; stage <= e->p->n_stages; stage++)
            if (is_own(e, stage) && e->p->levels[stage] == level)
                emit_stage(e, &body, stage, body.block->arguments[0]);
        end_loop(&batch, inner, &body, NULL);
    }
    end_loop(b, outer, &batch, NULL);
}

static void skew(const struct expansion *e, struct tile_builder *b) {
    struct tile_builder body, branches[2];
    struct tile_value *end = tile_immediate(b, TILE_ADD, e->n_trips, (int64_t)e->p->n_levels - 1);
    struct tile_op *loop = new_range(b, wide(b, 0), end, 1, &body);
    for (size_t rank = 1; rank <= (size_t)3 * MOST_STAGES; rank++) {
        size_t stage = (rank - 1) % MOST_STAGES + 1;
        if (e->p->ranks[stage] != rank || !is_own(e, stage))
            continue;
        struct tile_value *trip =
            tile_immediate(&body, TILE_SUB, body.block->arguments[0], (int64_t)e->p->levels[stage]);
        struct tile_op *choice =
            tile_new_if(&body, tile_binary(&body, TILE_ULT, trip, e->n_trips), branches);
        emit_stage(e, &branches[0], stage, trip);
        end_if(&body, choice, branches);
    }
    end_loop(b, loop, &body, NULL);
}

/* Whether no wait of the stage's next iteration is for something that has not been issued. */
static struct tile_value *is_ready(const struct expansion *e, struct tile_builder *b, size_t stage,
                                   struct tile_value *const *counters, struct tile_value *trip) {
    struct tile_value *ready = tile_binary(b, TILE_LT, trip, e->n_trips);
    struct tile_map images = images_for(e, stage);
    for (const struct stage_order *o = e->p->orders; o < e->p->orders + e->p->n_orders; o++) {
        if (o->to != stage || !is_own(e, o->from))
            continue;
        struct tile_value *allowed =
            tile_immediate(b, TILE_ADD, make_get(b, counters[o->from]), (int64_t)o->distance);
        ready = tile_binary(b, TILE_AND, ready, tile_binary(b, TILE_LT, trip, allowed));
    }
    TILE_EACH_OP (op, e->loop->blocks[0]) {
        if (op->stage != stage || op->opcode != TILE_WAIT_FLAG || !pipe_crosses_cores(op))
            continue;
        struct tile_value *turn =
            op->n_operands ? tile_insert(b, tile_clone(b, op->operands[0]->op, &images)) : NULL;
        ready =
            tile_binary(b, TILE_AND, ready,
                        make_flag(b, TILE_TEST_FLAG, e->core, op->attributes, turn)->results[0]);
    }
    return ready;
}

static void dispatch(const struct expansion *e, struct tile_builder *b) {
    struct tile_value *counters[MOST_STAGES + 1] = {0};
    for (size_t stage = 1; stage <= e->p->n_stages; stage++)
        counters[stage] = make_variable(b, wide(b, 0));
    struct tile_op *loop = tile_new_op(b, TILE_WHILE, 0, NULL);
    struct tile_builder body = tile_add_block(b, loop), rest = tile_add_block(b, loop), branches[2];
    struct tile_value *has_run = tile_constant(&body, TILE_I1, 0), *has_more = has_run;
    for (size_t rank = 1; rank <= (size_t)3 * MOST_STAGES; rank++) {
        size_t stage = (rank - 1) % MOST_STAGES + 1;
        if (e->p->ranks[stage] != rank || !is_own(e, stage))
            continue;
        struct tile_value *trip = make_get(&body, counters[stage]);
        struct tile_value *ready = is_ready(e, &body, stage, counters, trip);
        struct tile_op *choice = tile_new_if(&body, ready, branches);
        emit_stage(e, &branches[0], stage, trip);
        make_put(&branches[0], counters[stage], tile_immediate(&branches[0], TILE_ADD, trip, 1));
        end_if(&body, choice, branches);
        has_run = tile_binary(&body, TILE_OR, has_run, ready);
        has_more =
            tile_binary(&body, TILE_OR, has_more, tile_binary(&body, TILE_LT, trip, e->n_trips));
    }
    struct tile_op *choice =
        tile_new_if(&body, tile_binary(&body, TILE_XOR, has_more, has_run), branches);
    struct tile_op *idle = tile_new_op(&branches[0], TILE_IDLE, 0, NULL);
    idle->core = e->core;
    tile_insert(&branches[0], idle);
    end_if(&body, choice, branches);
    tile_yield(&body, 1, &has_more);
    tile_yield(&rest, 0, NULL);
    tile_insert(b, loop);
}

static void expand(struct tile_builder *b, struct tile_op *op, void *context UNUSED) {
    static void (*const modes[])(const struct expansion *, struct tile_builder *) = {
        [PIPELINING_UNROLL] = unroll, [PIPELINING_SKEW] = skew, [PIPELINING_DYNAMIC] = dispatch};
    if (!op->pipeline)
        return;
    struct expansion e = {b->program, op, op->pipeline, tile_enclosing(op, b->program->body)->core,
                          count_trips(b, op)};
    copy_variables(&e, b);
    modes[b->program->plan->choices.pipelining](&e, b);
    tile_remove(op);
}

static void forget_core(struct tile_op *op, void *context UNUSED) {
    op->core = PIPE_NONE;
}

void ascend_schedule(struct tile_program *program) {
    tile_rewrite(program, program->body, expand, NULL);
    prune(program, PIPE_ALL);
    tile_hoist(program);
    tile_merge_equals(program);
    tile_visit_block(program->body, forget_core, NULL);
    pipe_verify(program);
}
