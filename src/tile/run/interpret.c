/* The reference interpreter: the operations that have blocks. Every value has a place of its own,
 * and the argument of a block has a second one, through which it gets its next content. */
#include "tile/ir/walk.h"
#include "tile/run/evaluate.h"
#include "tile/run/execute.h"

#include "ops/fmath.h"

struct planner {
    struct tile_program *program;
    size_t n_bytes;
};

struct machine {
    struct tile_run *run;
    const int64_t *launch;
    char *memory;
};

/* A note is an offset into the thread's memory. */
static void *reserve(struct planner *planner, size_t n_bytes) {
    size_t *offset = TILE_NEW(planner->program, size_t, 1);
    *offset = planner->n_bytes;
    planner->n_bytes += round_up(n_bytes, sizeof(int64_t));
    return offset;
}

static void *place(const struct machine *m, const void *note) {
    return m->memory + *(const size_t *)note;
}

static void plan_arguments(struct planner *planner, struct tile_block *block) {
    for (size_t i = 0; i < block->n_arguments; i++)
        block->arguments[i]->note = reserve(planner, 2 * tile_bytes(block->arguments[i]->type));
}

/* An operation has room for a reduction's partial results, or for its operands' addresses. */
static void plan_op(struct tile_op *op, void *planner) {
    op->note = reserve(planner, SUM_LANES * op->n_operands * sizeof(int64_t));
    for (size_t i = 0; i < op->n_results; i++)
        op->results[i]->note = reserve(planner, tile_bytes(op->results[i]->type));
    for (size_t i = 0; i < op->n_blocks; i++)
        plan_arguments(planner, op->blocks[i]);
}

size_t tile_interpreter_prepare(struct tile_program *program) {
    struct planner planner = {program};
    plan_arguments(&planner, program->body);
    tile_visit_block(program->body, plan_op, &planner);
    return planner.n_bytes;
}

static int64_t get(const struct machine *m, const struct tile_value *value, size_t i) {
    return tile_get(value->type.element, place(m, value->note), i);
}

static void set(const struct machine *m, const struct tile_value *value, size_t i, int64_t bits) {
    tile_set(value->type.element, place(m, value->note), i, bits);
}

static void take_results(const struct machine *m, const struct tile_op *op,
                         struct tile_value *const *from) {
    for (size_t i = 0; i < op->n_results; i++)
        memcpy(place(m, op->results[i]->note), place(m, from[i]->note), tile_bytes(from[i]->type));
}

/* Sets the block's last arguments, all at once. */
static void pass(const struct machine *m, const struct tile_block *block, size_t first,
                 struct tile_value *const *from) {
    for (size_t round = 0; round < 2; round++) {
        for (size_t i = first; i < block->n_arguments; i++) {
            size_t n_bytes = tile_bytes(block->arguments[i]->type);
            char *own = place(m, block->arguments[i]->note), *next = own + n_bytes;
            memcpy(round ? own : next, round ? next : place(m, from[i - first]->note), n_bytes);
        }
    }
}

static bool run_block(const struct machine *m, const struct tile_block *block);

/* Runs the combiner, whose right arguments have been set. `left` has an element for each operand,
 * and gets the result. */
static void combine(const struct machine *m, const struct tile_op *op, int64_t *left) {
    const struct tile_block *block = op->blocks[0];
    for (size_t v = 0; v < op->n_operands; v++)
        set(m, block->arguments[v], 0, left[v]);
    run_block(m, block);
    for (size_t v = 0; v < op->n_operands; v++)
        left[v] = get(m, block->last->operands[v], 0);
}

static void set_right(const struct machine *m, const struct tile_op *op, size_t v, int64_t bits) {
    set(m, op->blocks[0]->arguments[op->n_operands + v], 0, bits);
}

/* Brings element `at` of the operands into a partial result. */
static void accumulate(const struct machine *m, const struct tile_op *op, int64_t *partial,
                       bool is_first, size_t at) {
    for (size_t v = 0; v < op->n_operands; v++) {
        if (is_first)
            partial[v] = get(m, op->operands[v], at);
        else
            set_right(m, op, v, get(m, op->operands[v], at));
    }
    if (!is_first)
        combine(m, op, partial);
}

static void reduce(const struct machine *m, const struct tile_op *op) {
    const struct tile_shape *shape = op->operands[0]->type.shape;
    size_t n = op->n_operands, extent = (size_t)shape->dims[op->attributes[0]];
    size_t inner = max_size(1, (size_t)shape->strides[op->attributes[0]]);
    size_t n_kept = op->n_attributes > 1 ? SUM_LANES : 1;
    int64_t *partials = place(m, op->note);
    for (size_t i = 0; i < shape->count / extent; i++) {
        for (size_t j = 0; j < extent; j++)
            accumulate(m, op, partials + j % SUM_LANES * n, j < SUM_LANES,
                       (i / inner * extent + j) * inner + i % inner);
        for (size_t half = n_kept > 1 ? 0 : min_size(extent, SUM_LANES) / 2; half > 0; half /= 2) {
            for (size_t j = 0; j < half; j++) {
                for (size_t v = 0; v < n; v++)
                    set_right(m, op, v, partials[(j + half) * n + v]);
                combine(m, op, partials + j * n);
            }
        }
        for (size_t j = 0; j < n_kept; j++)
            for (size_t v = 0; v < n; v++)
                set(m, op->results[v], (i / inner * n_kept + j) * inner + i % inner,
                    partials[j * n + v]);
    }
}

static void scan(const struct machine *m, const struct tile_op *op) {
    const struct tile_shape *shape = op->operands[0]->type.shape;
    int64_t *partial = place(m, op->note);
    for (size_t i = 0; i < shape->count; i++) {
        accumulate(m, op, partial, i % (size_t)shape->dims[shape->rank - 1] == 0, i);
        for (size_t v = 0; v < op->n_operands; v++)
            set(m, op->results[v], i, partial[v]);
    }
}

/* The counter never wraps, and a step that is not positive gives no turns. */
static bool run_for(const struct machine *m, const struct tile_op *op) {
    const struct tile_block *body = op->blocks[0];
    __int128_t end = get(m, op->operands[FOR_END], 0), step = get(m, op->operands[FOR_STEP], 0);
    pass(m, body, 1, op->operands + FOR_CARRIED);
    for (__int128_t i = get(m, op->operands[FOR_FIRST], 0); step > 0 && i < end; i += step) {
        set(m, body->arguments[0], 0, (int64_t)i);
        if (!run_block(m, body))
            return false;
        pass(m, body, 1, body->last->operands);
    }
    take_results(m, op, body->arguments + 1);
    return true;
}

static bool run_while(const struct machine *m, const struct tile_op *op) {
    const struct tile_block *head = op->blocks[0], *body = op->blocks[1];
    for (pass(m, head, 0, op->operands); run_block(m, head);
         pass(m, head, 0, body->last->operands)) {
        if (!get(m, head->last->operands[0], 0)) {
            take_results(m, op, head->last->operands + 1);
            return true;
        }
        pass(m, body, 0, head->last->operands + 1);
        if (!run_block(m, body))
            break;
    }
    return false;
}

static bool run_branch(const struct machine *m, const struct tile_op *op, size_t branch) {
    if (!run_block(m, op->blocks[branch]))
        return false;
    take_results(m, op, op->blocks[branch]->last->operands);
    return true;
}

static bool run_op(const struct machine *m, const struct tile_op *op) {
    switch (op->opcode) {
    case TILE_LAUNCH:
        set(m, op->results[0], 0, m->launch[op->attributes[0]]);
        return true;
    case TILE_REDUCE:
        reduce(m, op);
        return true;
    case TILE_SCAN:
        scan(m, op);
        return true;
    case TILE_IF:
        return run_branch(m, op, !get(m, op->operands[0], 0));
    case TILE_FOR:
        return run_for(m, op);
    case TILE_WHILE:
        return run_while(m, op);
    default:
        break;
    }
    if (op->opcode == TILE_GROUP || (op->n_blocks && !get(m, op->operands[ACCESS_MASK], 0)))
        return run_branch(m, op, 0);
    void **operands = place(m, op->note), *result = NULL;
    for (size_t i = 0; i < op->n_operands; i++)
        operands[i] = place(m, op->operands[i]->note);
    if (op->n_results)
        result = place(m, op->results[0]->note);
    return tile_execute(m->run, op, operands, result);
}

static bool run_block(const struct machine *m, const struct tile_block *block) {
    for (const struct tile_op *op = block->first; op != block->last; op = op->next)
        if (!run_op(m, op))
            return false;
    return true;
}

bool tile_interpret(struct tile_run *run, const int64_t launch[TILE_LAUNCH_VALUE_COUNT],
                    char *memory) {
    const struct machine m = {run, launch, memory};
    const struct tile_block *body = run->program->body;
    for (size_t i = 0; i < body->n_arguments; i++)
        set(&m, body->arguments[i], 0,
            tile_wrap(body->arguments[i]->type.element, run->args->arguments[i]));
    return run_block(&m, body);
}

void *tile_place(const struct tile_value *value, char *memory) {
    return place(&(struct machine){.memory = memory}, value->note);
}

bool tile_interpret_op(struct tile_run *run, const struct tile_op *op, char *memory) {
    const int64_t launch[TILE_LAUNCH_VALUE_COUNT] = {0};
    return run_op(&(struct machine){run, launch, memory}, op);
}
