/* A group is one loop nest with vectors along its innermost loop. Axes that all of its tiles cross
 * in the same way are one loop. The body reads all that it needs before it writes. */
#include "tile/cpu/emit.h"

#include "ops/fmath.h"

#include <inttypes.h>

/* Where element i of the domain is: at `start`, plus the strides. An iota's is a number. */
struct course {
    const char *start;
    struct stride strides[TILE_MAX_RANK];
};

struct nest {
    struct emitter *e;
    const struct tile_op *group, *reduce; /* the latter may be NULL */
    const struct tile_block *body;
    const struct tile_shape *shape;
    bool continues[TILE_MAX_RANK]; /* whether an axis is of one loop with the next longer than 1 */
    size_t n_loops, n_lanes;
    size_t axes[TILE_MAX_RANK]; /* the innermost of each loop */
    int64_t extents[TILE_MAX_RANK];
};

static bool is_outside(const struct nest *n, const struct tile_value *value) {
    return tile_home(value) != n->body;
}

static struct course course_of_tile(struct emitter *e, const struct tile_value *tile) {
    struct course course = {text(e, "v%zu%s", tile->id, has_front(tile) ? "_now" : "")};
    for (size_t axis = 0; axis < tile->type.shape->rank; axis++)
        course.strides[axis] = stride_of(e, tile, axis);
    return course;
}

static struct course course_of_view(struct emitter *e, const struct tile_op *op) {
    const struct tile_value *source = op->n_operands ? op->operands[0] : NULL;
    int64_t size = source ? tile_elements[source->type.element].n_bytes : 1;
    const struct tile_op *lender = source ? lender_of(source) : NULL;
    struct tile_projection projection;
    struct course course = {source ? text(e, "v%zu", source->id) : "0"};
    if (!lender || lender->attributes[0] != TILE_BORROWS_ROWS || !tile_project(op, &projection)) {
        course.start = text(e, "%s + %" PRId64, course.start, op->attributes[0] * size);
        if (op->n_operands > 1)
            course.start = text(e, "%s + v%zu * %" PRId64, course.start, op->operands[1]->id, size);
        for (size_t axis = 0; axis + 1 < op->n_attributes; axis++)
            course.strides[axis].factor = op->attributes[1 + axis] * size;
        return course;
    }
    for (size_t axis = 0; axis < source->type.shape->rank; axis++)
        if (projection.starts[axis])
            course.start = text(e, "%s + %" PRId64 " * %s", course.start, projection.starts[axis],
                                stride_text(e, stride_of(e, source, axis)));
    for (size_t axis = 0; axis + 1 < op->n_attributes; axis++) {
        if (projection.steps[axis]) {
            course.strides[axis] = stride_of(e, source, projection.axes[axis]);
            course.strides[axis].factor *= projection.steps[axis];
        }
    }
    return course;
}

static void respect(struct nest *n, struct course course) {
    for (size_t axis = n->shape->rank, inner = SIZE_MAX; axis-- > 0;) {
        if (n->shape->dims[axis] == 1)
            continue;
        struct stride own = course.strides[axis];
        n->continues[axis] &= inner != SIZE_MAX && !own.variable &&
                              !course.strides[inner].variable &&
                              own.factor == course.strides[inner].factor * n->shape->dims[inner] &&
                              !(n->reduce && n->shape->strides[inner] == 1);
        inner = axis;
    }
}

static void find_width(struct tile_op *op, void *widest) {
    for (size_t i = 0; i < op->n_operands + op->n_results; i++) {
        const struct tile_value *value =
            i < op->n_operands ? op->operands[i] : op->results[i - op->n_operands];
        *(size_t *)widest = max_size(*(size_t *)widest, tile_elements[value->type.element].n_bytes);
    }
}

static void find_loops(struct nest *n, bool merges) {
    memset(n->continues, merges, sizeof n->continues);
    for (const struct tile_op *op = n->body->first; op != n->body->last; op = op->next) {
        if (op->opcode == TILE_VIEW || op->opcode == TILE_IOTA)
            respect(n, course_of_view(n->e, op));
        for (size_t i = 0; i < op->n_operands; i++)
            if (is_outside(n, op->operands[i]) && op->operands[i]->type.shape == n->shape)
                respect(n, course_of_tile(n->e, op->operands[i]));
    }
    for (size_t i = 0; i < n->group->n_results; i++)
        if (n->group->results[i]->type.shape == n->shape)
            respect(n, course_of_tile(n->e, n->group->results[i]));
    struct course dense = {0};
    for (size_t axis = 0; axis < n->shape->rank; axis++)
        dense.strides[axis].factor = n->shape->strides[axis];
    respect(n, dense);

    int64_t extent = 1;
    for (size_t axis = 0; axis < n->shape->rank; axis++) {
        extent *= n->shape->dims[axis];
        if ((n->shape->dims[axis] > 1 && !n->continues[axis]) ||
            (n->shape->count == 1 && axis == 0)) {
            n->axes[n->n_loops] = axis;
            n->extents[n->n_loops++] = extent;
            extent = 1;
        }
    }
    size_t widest = sizeof(float);
    tile_visit_block(n->group->blocks[0], find_width, &widest);
    n->n_lanes = min_size(n->e->source->n_lanes * sizeof(float) / widest,
                          (size_t)n->extents[n->n_loops - 1]);
    n->n_lanes = n->n_lanes < 4 ? 1 : n->n_lanes;
}

static const char *position(const struct nest *n, const struct course *course, size_t n_loops) {
    const char *sum = course->start;
    for (size_t loop = 0; loop < n_loops; loop++)
        if (course->strides[n->axes[loop]].factor && n->extents[loop] > 1)
            sum = text(n->e, "%s + i%zu * %s", sum, loop,
                       stride_text(n->e, course->strides[n->axes[loop]]));
    return sum;
}

static const char *read_lanes(const struct nest *n, const struct tile_value *tile,
                              struct course course) {
    struct stride step = course.strides[n->axes[n->n_loops - 1]];
    const char *type = type_of(tile), *at = position(n, &course, n->n_loops);
    if (!step.variable && step.factor == tile_elements[tile->type.element].n_bytes)
        return text(n->e, "load_%s_%zu(%s)", type, n->n_lanes, at);
    if (step.factor == 0)
        return text(n->e, "splat_%s_%zu(load_%s_1(%s))", type, n->n_lanes, type, at);
    return text(n->e, "strided_%s_%zu(%s, %s)", type, n->n_lanes, at, stride_text(n->e, step));
}

static const char *operand(const struct nest *n, const struct tile_value *value) {
    if (!is_outside(n, value))
        return text(n->e, "v%zu", value->id);
    if (tile_is_scalar(value))
        return text(n->e, "splat_%s_%zu(v%zu)", type_of(value), n->n_lanes, value->id);
    return read_lanes(n, value, course_of_tile(n->e, value));
}

static const char *member(const struct nest *n, const struct tile_op *op) {
    struct emitter *e = n->e;
    if (op->opcode == TILE_IOTA) {
        struct course course = course_of_view(e, op);
        return text(e, "iota_%zu(%s, %" PRId64 ")", n->n_lanes, position(n, &course, n->n_loops),
                    course.strides[n->axes[n->n_loops - 1]].factor);
    }
    const struct tile_value *first = op->operands[0];
    if (op->opcode == TILE_VIEW)
        return tile_is_scalar(first) ? operand(n, first)
                                     : read_lanes(n, first, course_of_view(e, op));
    if (op->opcode == TILE_TAKE)
        return text(e, "take_%s_%zu(v%zu, %s & %zu)", type_of(first), n->n_lanes, first->id,
                    operand(n, op->operands[1]), first->type.shape->count - 1);
    const char *in[3] = {0};
    for (size_t i = 0; i < op->n_operands; i++)
        in[i] = operand(n, op->operands[i]);
    return expression(e, op, n->n_lanes, in);
}

static void emit_members(const struct nest *n) {
    struct emitter *e = n->e;
    emit_prefetches(e, n->group);
    for (const struct tile_op *op = n->body->first; op != n->body->last; op = op->next) {
        if (op->opcode == TILE_REDUCE)
            for (size_t v = 0; v < op->n_operands; v++)
                put(e, "%s_%zu x%zu = %s;", type_of(op->operands[v]), n->n_lanes, v,
                    operand(n, op->operands[v]));
        else if (op->n_results)
            put(e, "%s_%zu v%zu = %s;", type_of(op->results[0]), n->n_lanes, op->results[0]->id,
                member(n, op));
        else
            put(e, "%s;", member(n, op));
    }
    for (size_t i = 0; i < n->group->n_results; i++) {
        const struct tile_value *value = n->body->last->operands[i];
        if (value->op == n->reduce)
            continue;
        struct course course = course_of_tile(e, n->group->results[i]);
        put(e, "store_%s_%zu(%s, v%zu);", type_of(value), n->n_lanes,
            position(n, &course, n->n_loops), value->id);
    }
}

/* The same text for each operand of the reduction, whose number fills in the format. */
static const char **for_each_operand(const struct nest *n, const char *format) {
    const char **texts = TILE_NEW(n->e->program, const char *, n->reduce->n_operands);
    for (size_t v = 0; v < n->reduce->n_operands; v++)
        texts[v] = text(n->e, format, v);
    return texts;
}

static void unroll(const struct nest *n) {
    if (n->n_lanes > 1)
        put(n->e, "_Pragma(\"GCC unroll 4\")");
}

/* Halves the 16 partial results down to one: first whole vectors, and then within one. */
static void fold_partials(const struct nest *n) {
    struct emitter *e = n->e;
    const struct tile_op *op = n->reduce;
    const char **left = for_each_operand(n, "p%zu[u]"),
               **right = for_each_operand(n, "p%zu[u + half]");
    if (n->n_lanes < SUM_LANES) {
        unroll(n);
        put(e, "for (int half = %zu; half > 0; half /= 2) {", SUM_LANES / n->n_lanes / 2);
        unroll(n);
        put(e, "for (int u = 0; u < half; u++) {");
        emit_combiner(e, op, n->n_lanes, left, right);
        put(e, "}");
        put(e, "}");
    }
    for (size_t half = n->n_lanes / 2; half > 0; half /= 2) {
        for (size_t v = 0; v < op->n_operands; v++)
            right[v] =
                text(e, "down_%s_%zu(p%zu[0], %zu)", type_of(op->operands[v]), n->n_lanes, v, half);
        put(e, "{");
        emit_combiner(e, op, n->n_lanes, for_each_operand(n, "p%zu[0]"), right);
        put(e, "}");
    }
}

static void give_reduced(const struct nest *n) {
    const char *row = "0";
    for (size_t loop = 0; loop + 1 < n->n_loops; loop++)
        row = text(n->e, "(%s) * %" PRId64 " + i%zu", row, n->extents[loop], loop);
    for (size_t i = 0; i < n->group->n_results; i++) {
        const struct tile_value *result = n->group->results[i];
        for (size_t v = 0; v < n->reduce->n_results; v++) {
            const char *type = type_of(result);
            if (n->body->last->operands[i] != n->reduce->results[v])
                continue;
            const char *value = text(n->e, "first_%s_%zu(p%zu[0])", type, n->n_lanes, v);
            if (tile_is_scalar(result))
                put(n->e, "v%zu = %s;", result->id, value);
            else
                put(n->e, "store_%s_1(v%zu + (%s) * sizeof(%s_1), %s);", type, result->id, row,
                    type, value);
        }
    }
}

/* What a partial result can begin as without a trace, or NULL if that is not known. */
static const char *neutral_start(const struct tile_op *reduce) {
    const struct tile_block *block = reduce->blocks[0];
    const struct tile_op *op = block->first;
    bool is_plain = reduce->n_operands == 1 && op->n_operands == 2 && op->next == block->last &&
                    op->operands[0] == block->arguments[0] &&
                    op->operands[1] == block->arguments[1] &&
                    op->next->operands[0] == op->results[0];
    if (!is_plain || !tile_is_float(op->results[0]->type.element))
        return is_plain && op->opcode == TILE_ADD ? "0" : NULL;
    bool passes_nan = op->opcode == TILE_MIN || op->opcode == TILE_MAX;
    return op->opcode == TILE_ADD ? "-0.0" : passes_nan ? "__builtin_nan(\"\")" : NULL;
}

static void emit_row_reduction(const struct nest *n) {
    struct emitter *e = n->e;
    const struct tile_op *op = n->reduce;
    const char *start = neutral_start(op);
    size_t n_vectors = SUM_LANES / n->n_lanes;
    for (size_t v = 0; v < op->n_operands; v++)
        put(e, "%s_%zu p%zu[%zu] = {[0 ... %zu] = splat_%s_%zu(%s)};", type_of(op->operands[v]),
            n->n_lanes, v, n_vectors, n_vectors - 1, type_of(op->operands[v]), n->n_lanes,
            start ? start : "0");
    open_stretches(e, n->group, n->extents[n->n_loops - 1]);
    put(e, "for (; j < stop; j += %d) {", SUM_LANES);
    unroll(n);
    put(e, "for (int u = 0; u < %zu; u++) {", n_vectors);
    put(e, "int64_t i%zu = j + u * %zu;", n->n_loops - 1, n->n_lanes);
    emit_members(n);
    for (size_t v = 0; !start && v < op->n_operands; v++)
        put(e, "if (j == 0) p%zu[u] = x%zu;", v, v);
    put(e, start ? "{" : "if (j > 0) {");
    emit_combiner(e, op, n->n_lanes, for_each_operand(n, "p%zu[u]"), for_each_operand(n, "x%zu"));
    for (size_t level = 0; level < 4; level++)
        put(e, "}");
    fold_partials(n);
    give_reduced(n);
}

static void open_loop(const struct nest *n, size_t loop) {
    put(n->e, "for (int64_t i%zu = 0; i%zu < %" PRId64 "; i%zu++) {", loop, loop, n->extents[loop],
        loop);
}

/* A view alone that transposes is a copy of the library's, for each index of the other axes. */
static void emit_transposition(struct nest *n, size_t axis) {
    struct emitter *e = n->e;
    const struct tile_value *result = n->group->results[0];
    struct course from = course_of_view(e, n->body->first), to = course_of_tile(e, result);
    size_t last = n->shape->rank - 1;
    for (size_t loop = 0; loop < n->n_loops; loop++) {
        n->extents[loop] = n->axes[loop] == axis || n->axes[loop] == last ? 1 : n->extents[loop];
        open_loop(n, loop);
    }
    put(e, "host->copy(%s, %s, %s, %s, %s, %s, %" PRId64 ", %" PRId64 ", %u);",
        position(n, &to, n->n_loops), stride_text(e, to.strides[axis]),
        stride_text(e, to.strides[last]), position(n, &from, n->n_loops),
        stride_text(e, from.strides[axis]), stride_text(e, from.strides[last]),
        n->shape->dims[axis], n->shape->dims[last], tile_elements[result->type.element].n_bytes);
}

void emit_group(struct emitter *e, const struct tile_op *group) {
    const struct tile_block *body = group->blocks[0];
    const struct tile_op *last = body->last->previous;
    struct nest n = {e, group, last->opcode == TILE_REDUCE ? last : NULL, body, tile_domain(last)};
    bool is_copy = last == body->first && last->opcode == TILE_VIEW && group->n_results == 1;
    size_t transposed = is_copy ? tile_transposed_axis(last) : SIZE_MAX;
    /* Rows of a tensor may coincide, and then the order of the writes matters. */
    if (n.shape->rank > 2 && transposed != SIZE_MAX && lender_of(group->results[0]))
        transposed = SIZE_MAX;
    find_loops(&n, transposed == SIZE_MAX);
    emit_direct_store(e, group);
    if (transposed != SIZE_MAX) {
        emit_transposition(&n, transposed);
    } else {
        e->widths |= n.n_lanes;
        for (size_t loop = 0; loop + 1 < n.n_loops; loop++)
            open_loop(&n, loop);
        if (n.reduce) {
            put(e, "{");
            emit_row_reduction(&n);
        } else {
            open_stretches(e, group, n.extents[n.n_loops - 1]);
            put(e, "for (; j < stop; j += %zu) {", n.n_lanes);
            put(e, "int64_t i%zu = j;", n.n_loops - 1);
            emit_members(&n);
            put(e, "}");
        }
    }
    for (size_t loop = 0; loop < n.n_loops; loop++)
        put(e, "}");
}
