/* An instruction of V as vector calls of A2 and A3, one for each row. An operand that has one value
 * in a row is read by the scalar unit. */
#include "tile/ascend_c/emitter.h"

#include <inttypes.h>

enum {
    FLOATS = 1 << TILE_F32 | 1 << TILE_F16,
    NUMBERS = FLOATS | 1 << TILE_I32 | 1 << TILE_I16,
    MOVABLE = NUMBERS | 1 << TILE_BF16
};

static const struct vector_call {
    const char *name, *with_scalar, *reduction;
    unsigned elements;
    bool commutes;
} calls[TILE_OPCODE_COUNT] = {
    [TILE_ADD] = {"Add", "Adds", "ReduceSum", NUMBERS, true},
    [TILE_SUB] = {"Sub", NULL, NULL, NUMBERS},
    [TILE_MUL] = {"Mul", "Muls", NULL, NUMBERS, true},
    [TILE_DIV] = {"Div", NULL, NULL, FLOATS},
    [TILE_MAX] = {"Max", "Maxs", "ReduceMax", NUMBERS},
    [TILE_MIN] = {"Min", "Mins", "ReduceMin", NUMBERS},
    [TILE_ABS] = {"Abs", NULL, NULL, FLOATS},
    [TILE_SQRT] = {"Sqrt", NULL, NULL, FLOATS},
    [TILE_NEG] = {"Muls", NULL, NULL, FLOATS},
    [TILE_MATH] = {"", NULL, NULL, FLOATS},
    [TILE_CONVERT] = {"Cast", NULL, NULL, MOVABLE},
    [TILE_COPY] = {"DataCopy", NULL, NULL, MOVABLE},
    [TILE_IOTA] = {"CreateVecIndex", NULL, NULL, 1 << TILE_I32},
};

struct work {
    struct emitter *e;
    const struct tile_op *op;
    struct rows rows;
    struct place target, operands[2], spare;
    bool is_number[2]; /* in a row */
    bool reads_numbers, uses_spare;
};

static struct tile_type row_type(const struct work *w, enum tile_element element, size_t n_rows) {
    int64_t count = (int64_t)(w->rows.length * n_rows);
    return (struct tile_type){element, tile_shape(w->e->program, 1, &count)};
}

static bool is_plain_cast(enum tile_element from, enum tile_element to) {
    return to == TILE_F32 ? from == TILE_F16 || from == TILE_BF16 || from == TILE_I32
                          : from == TILE_F32 && tile_is_float(to);
}

/* The operand that is spread over a row before the call, or -1. */
static int spread_operand(const struct work *w) {
    const struct vector_call *call = &calls[w->op->opcode];
    bool has_scalar_form = call->with_scalar || w->op->opcode == TILE_SUB;
    if (w->op->n_operands < 2 || !(w->is_number[0] || w->is_number[1]))
        return -1;
    if (w->is_number[1])
        return has_scalar_form ? -1 : 1;
    return call->commutes ? -1 : 0;
}

static bool take_operands(struct work *w) {
    const struct tile_op *op = w->op;
    for (size_t i = 0; i < op->n_operands; i++) {
        if (tile_is_scalar(op->operands[i]))
            continue;
        w->operands[i] = asc_place(w->e, op->operands[i]);
        asc_fit_rows(&w->rows, w->operands[i].strides);
        if (asc_overlap(&w->target, &w->operands[i]) &&
            !asc_is_in_step(&w->target, &w->operands[i]))
            return false;
    }
    for (size_t i = 0; i < op->n_operands; i++) {
        const struct place *place = &w->operands[i];
        w->is_number[i] = !place->first || !asc_has_aligned_rows(&w->rows, place);
        w->reads_numbers |= w->is_number[i] && place->first;
        if (w->is_number[i] && place->first && !asc_is_constant_in_row(&w->rows, place->strides))
            return false;
    }
    return asc_has_aligned_rows(&w->rows, &w->target);
}

static bool plan(struct work *w) {
    const struct tile_op *op = w->op;
    enum tile_element element = w->target.type.element;
    size_t n_spare = 0;
    asc_fit_rows(&w->rows, w->target.strides);
    if (op->opcode == TILE_IOTA)
        asc_fit_rows(&w->rows, op->attributes + 1);
    if (!take_operands(w))
        return false;
    if (op->opcode == TILE_COPY)
        return w->is_number[0] || w->rows.length * stored_element_bytes(element) % UB_BLOCK == 0;
    if (op->n_operands && w->is_number[0] && w->is_number[op->n_operands - 1])
        return false;
    if (op->opcode == TILE_CONVERT)
        return is_plain_cast(op->operands[0]->type.element, element);
    if (op->opcode == TILE_MATH) /* there must be no overlap where there is scratch memory */
        return asc_math_call(op, &w->uses_spare) &&
               (!w->uses_spare || (!asc_overlap(&w->target, w->operands) &&
                                   asc_take_spare(w->e, row_type(w, TILE_I1, 4 * sizeof(float)),
                                                  &n_spare, &w->spare)));
    int spread = spread_operand(w);
    w->uses_spare = spread >= 0 && asc_overlap(&w->target, &w->operands[!spread]);
    return !w->uses_spare || asc_take_spare(w->e, row_type(w, element, 1), &n_spare, &w->spare);
}

static const char *operand_in(const struct work *w, size_t i, const char *row) {
    const struct place *place = &w->operands[i];
    if (!place->first)
        return asc_as_stored(w->e, w->op->operands[i]);
    const char *start = asc_row_start(w->e, &w->rows, place->strides, row);
    if (!w->is_number[i])
        return asc_offset(w->e, TILE_UB, place->first, start);
    const char *tensor = asc_tensor_of(w->e, place->first, &start);
    return asc_text(w->e, "%s.GetValue(%s)", tensor, start);
}

static void call(const struct work *w, const char *name, const char *to, const char *a,
                 const char *b) {
    asc_line(w->e, "AscendC::%s(%s, %s%s%s, %zu);", name, to, a, b ? ", " : "", b ? b : "",
             w->rows.length);
}

static const char *negated(struct emitter *e, enum tile_element element, const char *number) {
    if (element == TILE_F32)
        return asc_text(e, *number == '-' || strchr(number, ' ') ? "-(%s)" : "-%s", number);
    return asc_text(e, element == TILE_F16 ? "%s(-float(%s))" : "%s(0u - %s)",
                    asc_stored_type(e, element), number);
}

static void write_binary(const struct work *w, const char *to, const char *in[2]) {
    struct emitter *e = w->e;
    enum tile_opcode opcode = w->op->opcode;
    int spread = spread_operand(w);
    if (spread >= 0) {
        const char *room = w->uses_spare ? w->spare.first : to;
        call(w, "Duplicate", room, in[spread], NULL);
        asc_barrier(e, PIPE_V);
        in[spread] = room;
    }
    if (spread >= 0 || !(w->is_number[0] || w->is_number[1]))
        call(w, calls[opcode].name, to, in[0], in[1]);
    else if (opcode == TILE_SUB)
        call(w, "Adds", to, in[0], negated(e, w->target.type.element, in[1]));
    else
        call(w, calls[opcode].with_scalar, to, in[w->is_number[0]], in[!w->is_number[0]]);
}

static void write_row(const struct work *w, const char *row) {
    struct emitter *e = w->e;
    const struct tile_op *op = w->op;
    enum tile_element element = w->target.type.element;
    const char *name = calls[op->opcode].name, *in[2] = {"", ""};
    const char *to =
        asc_offset(e, TILE_UB, w->target.first, asc_row_start(e, &w->rows, w->target.strides, row));
    bool needs_scratch;
    for (size_t i = 0; i < op->n_operands; i++)
        in[i] = operand_in(w, i, row);
    if (op->opcode == TILE_IOTA)
        call(w, asc_is_constant_in_row(&w->rows, op->attributes + 1) ? "Duplicate" : name, to,
             asc_text(e, "int32_t(%s)",
                      asc_sum(e, asc_row_start(e, &w->rows, op->attributes + 1, row),
                              asc_text(e, "%" PRId64, op->attributes[0]))),
             NULL);
    else if (op->opcode == TILE_MATH)
        call(w, asc_math_call(op, &needs_scratch), to, in[0], w->spare.first);
    else if (op->opcode == TILE_CONVERT)
        call(w, name, to, in[0],
             element == TILE_F32 && op->operands[0]->type.element != TILE_I32
                 ? "AscendC::RoundMode::CAST_NONE"
                 : "AscendC::RoundMode::CAST_RINT");
    else if (op->n_operands == 1)
        call(w, w->is_number[0] ? "Duplicate" : name, to, in[0],
             op->opcode == TILE_NEG ? negated(e, element, "1.0f") : NULL);
    else
        write_binary(w, to, in);
}

/* Whatever uses spare UB ends with a barrier, so the next one finds it free. */
static void free_spare(struct emitter *e, const struct tile_op *op) {
    const struct tile_op *next = op->next;
    while (next->opcode == TILE_VIEW || next->opcode == TILE_SLOT || next->opcode == TILE_CONSTANT)
        next = next->next;
    if (next->opcode != TILE_BARRIER || next->attributes[0] != PIPE_V)
        asc_barrier(e, PIPE_V);
}

static bool reduce(struct emitter *e, const struct tile_op *op) {
    const struct tile_op *combiner = asc_plain_combiner(op);
    if (!combiner || !op->targets || op->operands[0]->type.element != TILE_F32)
        return false;
    struct place from = asc_place(e, op->operands[0]), to = asc_place(e, op->targets[0]), scratch;
    const struct tile_shape *shape = from.type.shape;
    struct rows all = asc_whole_row(shape), results = asc_whole_row(to.type.shape);
    size_t extent = (size_t)shape->dims[op->attributes[0]], n_others = shape->count / extent,
           n_spare = 0;
    size_t inner = (size_t)shape->strides[op->attributes[0]],
           n_columns = inner == 1 ? extent : inner;
    int64_t n_bytes = (int64_t)tile_bytes(from.type);
    if ((inner != 1 && inner != n_others) || n_columns * sizeof(float) % UB_BLOCK ||
        !asc_has_aligned_rows(&all, &from) || !asc_has_aligned_rows(&results, &to) ||
        asc_overlap(&from, &to) ||
        !asc_take_spare(e, (struct tile_type){TILE_I1, tile_shape(e->program, 1, &n_bytes)},
                        &n_spare, &scratch))
        return false;
    const char *dims = asc_new_name(e, "shape");
    asc_line(e, "uint32_t %s[] = {%zu, %zu};", dims, shape->count / n_columns, n_columns);
    asc_line(e, "AscendC::%s<float, AscendC::Pattern::Reduce::%s>(%s, %s, %s, %s, true);",
             calls[combiner->opcode].reduction, inner == 1 ? "AR" : "RA", to.first, from.first,
             scratch.first, dims);
    free_spare(e, op);
    return true;
}

bool asc_by_vector_calls(struct emitter *e, const struct tile_op *op) {
    if (op->opcode == TILE_REDUCE)
        return reduce(e, op);
    if (!op->n_results || !(calls[op->opcode].elements >> op->results[0]->type.element & 1))
        return false;
    struct work w = {e, op, asc_whole_row(op->results[0]->type.shape),
                     asc_place(e, op->targets[0])};
    if (!plan(&w))
        return false;
    if (w.reads_numbers)
        asc_hand_over(e, PIPE_V, PIPE_S);
    write_row(&w, asc_open_loop(e, "row", w.rows.n_rows));
    if (w.uses_spare)
        asc_barrier(e, PIPE_V);
    asc_close_loop(e, w.rows.n_rows);
    return true;
}
