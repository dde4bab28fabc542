/* map: gives each operation on tiles or memory its core and its pipe, which follow from where its
 * tiles are. A view becomes a window, which moves nothing, and a copy is added where its user needs
 * the elements in a row. Arithmetic on scalars and control flow get no core: each core repeats what
 * it needs of them, and so it does with scalar loads unless other programs may write meanwhile. */
#include "tile/ascend/tiles.h"

struct mapper {
    struct tile_program *program;
    bool has_atomics, has_dot, has_vector_tiles;
};

static void survey(struct tile_op *op, void *context) {
    struct mapper *m = context;
    m->has_atomics |= op->opcode == TILE_ATOMIC;
    m->has_dot |= op->opcode == TILE_DOT;
    for (size_t i = 0; i < op->n_results && !is_inner(op); i++)
        m->has_vector_tiles |= is_in_ub(op->results[i]);
}

static bool is_window(const struct tile_value *value) {
    return tile_defined_by(value, TILE_VIEW);
}

static bool has_rows(const struct tile_op *view) {
    return view->attributes[view->n_attributes - 1] == 1 ||
           view->results[0]->type.shape->count == 1;
}

/* The vector unit reads rows, and repeats elements. A copy pipe reads only rows. */
static bool can_read(const struct tile_op *user, const struct tile_op *view) {
    if (view->results[0]->space || user->pipe == PIPE_S || is_control(user) ||
        user->opcode == TILE_YIELD)
        return true;
    bool repeats = false;
    for (size_t axis = 0; axis < view->results[0]->type.shape->rank; axis++)
        repeats |= !view->attributes[1 + axis] && view->results[0]->type.shape->dims[axis] > 1;
    return user->pipe == PIPE_V ? has_rows(view) || !view->attributes[view->n_attributes - 1] ||
                                      user->opcode == TILE_COPY
                                : has_rows(view) && !repeats;
}

static struct tile_value *on_vector_unit(struct tile_value *copy) {
    copy->op->core = CORE_VECTOR;
    copy->op->pipe = PIPE_V;
    return copy;
}

/* A window's note is its copy. */
static struct tile_value *dense(struct tile_program *program, struct tile_value *window) {
    struct tile_builder b = builder_after(program, window);
    return window->note =
               window->note ? window->note : on_vector_unit(make_copy(&b, window, NULL, TILE_UB));
}

static void map_view(struct tile_builder *b, struct tile_op *op) {
    struct tile_value *source = op->operands[0], *result = op->results[0];
    struct tile_value *shift = op->n_operands > 1 ? op->operands[1] : NULL;
    if (tile_is_scalar(source) && !tile_is_scalar(result)) {
        source = on_vector_unit(make_copy(b, source, result->type.shape, TILE_UB));
    } else if (!tile_is_scalar(source)) {
        const struct tile_shape *one = tile_shape(b->program, 1, (int64_t[]){1});
        source = make_window(b, is_window(source) ? dense(b->program, source) : source,
                             tile_is_scalar(result) ? one : result->type.shape, tile_layout_of(op),
                             shift);
    }
    if (tile_is_scalar(result) && !tile_is_scalar(source)) {
        source = make_copy(b, source, b->program->scalar, TILE_UB);
        source->op->core = CORE_VECTOR;
        source->op->pipe = PIPE_S;
    }
    tile_replace(op, &source);
}

static enum tile_pipe copy_pipe(enum tile_space from, enum tile_space to) {
    return from == TILE_GM    ? PIPE_MTE2
           : from == TILE_L1  ? PIPE_MTE1
           : from == TILE_L0C ? PIPE_FIX
           : to == TILE_UB    ? PIPE_V
                              : PIPE_MTE3;
}

static enum tile_pipe gather_pipe(const struct mapper *m, const struct tile_op *op,
                                  const struct tile_uses *uses) {
    if (m->program->chip->simt_ub_bytes && m->program->plan->choices.vector_mode != VECTOR_SIMD)
        return PIPE_V;
    if (op->opcode != TILE_ATOMIC)
        return op->opcode == TILE_LOAD ? PIPE_MTE2 : PIPE_MTE3;
    int64_t kind = op->attributes[0];
    bool accumulates = kind == TILE_ADD || kind == TILE_MAX || kind == TILE_MIN;
    return accumulates && !uses[op->results[0]->id].count ? PIPE_MTE3 : PIPE_S;
}

static enum tile_pipe pipe_of(const struct mapper *m, const struct tile_op *op,
                              const struct tile_uses *uses) {
    unsigned traits = tile_opcodes[op->opcode].traits;
    if (works_in_workspace(op) || traits & TILE_SPEAKS)
        return PIPE_S;
    switch (op->opcode) {
    case TILE_DOT:
        return PIPE_M;
    case TILE_GROUP:
        return PIPE_FIX;
    case TILE_COPY:
        return tile_is_scalar(op->operands[0])
                   ? PIPE_M
                   : copy_pipe(space_of(op->operands[0]), space_of(op->results[0]));
    case TILE_INSERT:
        return copy_pipe(space_of(op->operands[1]), space_of(op->results[0]));
    case TILE_LOAD_BLOCK:
        return PIPE_MTE2;
    case TILE_STORE_BLOCK:
        return copy_pipe(space_of(tile_accessed(op)), TILE_GM);
    default:
        break;
    }
    if (traits & (TILE_READS | TILE_WRITES))
        return tile_is_scalar(op->operands[ACCESS_POINTER]) ? PIPE_S : gather_pipe(m, op, uses);
    bool is_work = !is_control(op) && op->opcode != TILE_UNDEFINED && op->n_results &&
                   !tile_is_scalar(op->results[0]);
    return is_work ? PIPE_V : PIPE_NONE;
}

static enum tile_pipe core_of(const struct mapper *m, const struct tile_op *op) {
    if (op->pipe == PIPE_S && op->opcode == TILE_LOAD && !m->has_atomics)
        return PIPE_NONE;
    if (op->pipe == PIPE_S)
        return m->has_dot && !m->has_vector_tiles ? CORE_CUBE : CORE_VECTOR;
    bool is_cubes = op->pipe == PIPE_M || op->pipe == PIPE_MTE1 || op->pipe == PIPE_FIX ||
                    (op->pipe == PIPE_MTE2 && op->results[0]->space == TILE_L1);
    return is_cubes ? CORE_CUBE : CORE_VECTOR;
}

struct mapping {
    struct mapper mapper;
    const struct tile_uses *uses;
};

static void replace_stored(struct tile_op *op, void *values) {
    struct tile_value **pair = values;
    for (size_t i = 0; i < op->n_operands; i++)
        op->operands[i] = op->operands[i] == pair[0] ? pair[1] : op->operands[i];
}

static void map(struct tile_builder *b, struct tile_op *op, void *context) {
    struct mapping *m = context;
    if (is_inner(op))
        return;
    if (op->opcode == TILE_VIEW) {
        map_view(b, op);
        return;
    }
    op->pipe = pipe_of(&m->mapper, op, m->uses);
    op->core = op->pipe && !op->core ? core_of(&m->mapper, op) : op->core;
    for (size_t i = 0; i < op->n_operands; i++) {
        struct tile_value *operand = op->operands[i];
        if (is_window(operand) && !can_read(op, operand->op))
            tile_visit(op, replace_stored, TILE_VALUES(operand, dense(b->program, operand)));
    }
}

void ascend_map(struct tile_program *program) {
    struct mapping m = {{program}, tile_find_uses(program)};
    tile_visit_block(program->body, survey, &m.mapper);
    tile_rewrite(program, program->body, map, &m);
    tile_sweep(program);
}
