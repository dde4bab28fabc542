/* An instruction of V as a loop over the 950's registers, with an element in each lane of 32 bits.
 * A reduction uses 16 lanes, which are the 16 partial results that define its bits. */
#include "tile/ascend_c/emitter.h"

#include "ops/fmath.h"

#include <inttypes.h>

enum {
    LANES = CHIP_REGISTER_BYTES / sizeof(float),
    FLOAT = 1 << TILE_F32,
    WORDS = FLOAT | 1 << TILE_I32,
    BITS = 1 << TILE_I32 | 1 << TILE_I1,
    HALVES = 1 << TILE_F16 | 1 << TILE_BF16
};

static const struct register_call {
    const char *name;
    unsigned elements; /* of its last operand */
} calls[TILE_CONSTANT] = {
    [TILE_ADD] = {"add", WORDS}, [TILE_SUB] = {"sub", WORDS},      [TILE_MUL] = {"mul", WORDS},
    [TILE_DIV] = {"div", FLOAT}, [TILE_MIN] = {"min", WORDS},      [TILE_MAX] = {"max", WORDS},
    [TILE_AND] = {"and", BITS},  [TILE_OR] = {"or", BITS},         [TILE_XOR] = {"xor", BITS},
    [TILE_ABS] = {"abs", FLOAT}, [TILE_NEG] = {"neg", FLOAT},      [TILE_SQRT] = {"sqrt", FLOAT},
    [TILE_EQ] = {"eq", WORDS},   [TILE_NE] = {"ne", WORDS},        [TILE_LT] = {"lt", WORDS},
    [TILE_LE] = {"le", WORDS},   [TILE_SELECT] = {"select", WORDS}};

static const char *const register_types[TILE_ELEMENT_COUNT] = {[TILE_I1] = "vector_bool",
                                                               [TILE_I32] = "vector_int32_t",
                                                               [TILE_F16] = "vector_f16",
                                                               [TILE_BF16] = "vector_bf16",
                                                               [TILE_F32] = "vector_float"};

struct loop {
    struct emitter *e;
    const struct tile_op *instruction, *first, *end, *reduce;
    struct tile_value *const *results;
    struct rows rows;
    const struct tile_value **windows; /* that it reads */
    size_t n_windows;
    const char *row, *column, **registers; /* the last by id */
};

static bool is_among(const struct tile_value *value, unsigned elements) {
    return elements >> value->type.element & 1;
}

static const char *call_of(const struct tile_op *op) {
    const struct tile_value *last = op->operands[op->n_operands - 1];
    if (op->opcode == TILE_MATH && is_among(last, FLOAT))
        return strcmp(op->text, "exp") == 0 ? "exp" : strcmp(op->text, "log") == 0 ? "ln" : NULL;
    return is_among(last, calls[op->opcode].elements) ? calls[op->opcode].name : NULL;
}

/* The settings of a conversion, or NULL. */
static const char *conversion(const struct tile_op *op) {
    if (is_among(op->results[0], HALVES))
        return is_among(op->operands[0], FLOAT) ? "ROUND_R, RS_DISABLE, PART_EVEN" : NULL;
    if (!is_among(op->results[0], FLOAT))
        return NULL;
    return is_among(op->operands[0], HALVES)          ? "PART_EVEN"
           : is_among(op->operands[0], 1 << TILE_I32) ? "ROUND_R"
                                                      : NULL;
}

static bool has_form(const struct tile_op *op) {
    switch (op->opcode) {
    case TILE_COPY:
    case TILE_VLOAD:
        return true;
    case TILE_IOTA:
        return op->results[0]->type.element == TILE_I32;
    case TILE_CONVERT:
        return conversion(op);
    case TILE_REDUCE:
        return asc_plain_combiner(op) && is_among(op->operands[0], WORDS);
    default:
        return tile_is_elementwise(op) && call_of(op);
    }
}

static bool is_inner(const struct loop *l, const struct tile_value *value) {
    return value->op && !tile_defined_by(value, TILE_CONSTANT) &&
           value->op->parent->owner == l->instruction;
}

static bool take_op(struct loop *l, const struct tile_op *op) {
    if (!has_form(op) || (op->opcode == TILE_REDUCE && l->reduce))
        return false;
    const struct tile_shape *shape =
        (op->opcode == TILE_REDUCE ? op->operands : op->results)[0]->type.shape;
    l->rows = l->rows.shape ? l->rows : asc_whole_row(shape);
    if (shape != l->rows.shape || !shape->rank)
        return false;
    if (op->opcode == TILE_IOTA)
        asc_fit_rows(&l->rows, op->attributes + 1);
    for (size_t i = 0; i < op->n_operands; i++) {
        const struct tile_value *value = op->operands[i];
        if (is_inner(l, value) ? value->op == l->reduce : !is_among(value, WORDS | HALVES))
            return false;
        if (is_inner(l, value) || tile_is_scalar(value))
            continue;
        asc_fit_rows(&l->rows, asc_place(l->e, value).strides);
        *TILE_APPEND(l->e->program, l->windows, l->n_windows) = value;
    }
    l->reduce = op->opcode == TILE_REDUCE ? op : l->reduce;
    return true;
}

static bool is_reduced(const struct loop *l, size_t result) {
    return l->reduce && l->results[result]->op == l->reduce;
}

static bool take_target(struct loop *l, size_t result) {
    const struct tile_value *value = l->results[result];
    struct place target = asc_place(l->e, l->instruction->targets[result]);
    struct rows all = asc_whole_row(target.type.shape);
    if (!is_among(value, WORDS | HALVES) || !(is_inner(l, value) || value->op == l->instruction) ||
        !(is_reduced(l, result) ? asc_has_aligned_rows(&all, &target)
                                : asc_has_aligned_rows(&l->rows, &target)))
        return false;
    for (size_t i = 0; i < l->n_windows; i++) {
        struct place window = asc_place(l->e, l->windows[i]);
        if (asc_overlap(&target, &window) &&
            (is_reduced(l, result) || !asc_is_in_step(&target, &window)))
            return false;
    }
    return true;
}

static bool plan(struct loop *l) {
    for (const struct tile_op *op = l->first; op != l->end; op = op->next)
        if (op->opcode != TILE_CONSTANT && !take_op(l, op))
            return false;
    if (!l->rows.shape)
        return false;
    if (l->reduce) {
        const struct tile_shape *shape = l->rows.shape;
        size_t axis = (size_t)l->reduce->attributes[0], length = (size_t)shape->dims[axis];
        if (shape->strides[axis] != 1 || l->rows.rank > axis)
            return false;
        l->rows = (struct rows){shape, axis, shape->count / length, length};
    }
    for (size_t i = 0; i < l->n_windows; i++) {
        struct place window = asc_place(l->e, l->windows[i]);
        if (!asc_is_constant_in_row(&l->rows, window.strides) &&
            !asc_has_aligned_rows(&l->rows, &window))
            return false;
    }
    for (size_t r = 0; r < l->instruction->n_results; r++)
        if (!take_target(l, r))
            return false;
    return l->rows.n_rows <= UINT16_MAX;
}

static const char *position(const struct loop *l, const int64_t *strides) {
    return asc_sum(l->e, asc_row_start(l->e, &l->rows, strides, l->row),
                   asc_is_constant_in_row(&l->rows, strides) ? "0" : l->column);
}

static const char *pointer(const struct loop *l, const struct place *place) {
    return asc_sum(l->e, asc_pass_place(l->e, place), position(l, place->strides));
}

static const char *declare(struct loop *l, const struct tile_value *value) {
    const char *name = l->registers[value->id] = asc_text(l->e, "r%zu", value->id);
    asc_line(l->e, "%s %s;", register_types[value->type.element], name);
    return name;
}

static const char *register_of(struct loop *l, const struct tile_value *value) {
    if (l->registers[value->id])
        return l->registers[value->id];
    const char *name = declare(l, value);
    if (tile_is_scalar(value)) {
        asc_line(l->e, "asc_duplicate_scalar(%s, %s);", name, asc_as_stored(l->e, value));
        return name;
    }
    struct place place = asc_place(l->e, value);
    asc_line(l->e,
             asc_is_constant_in_row(&l->rows, place.strides) ? "asc_loadalign_brc_elem(%s, %s, 0);"
             : is_among(value, HALVES)                       ? "asc_loadalign_unpack(%s, %s, 0);"
                                                             : "asc_loadalign(%s, %s);",
             name, pointer(l, &place));
    return name;
}

static void accumulate(struct loop *l, const char *terms) {
    struct emitter *e = l->e;
    const char *partials = l->registers[l->reduce->results[0]->id];
    if (l->rows.length > SUM_LANES)
        asc_line(e, "if (%s == 0)", l->column);
    asc_line(e, "%s%s = %s;", l->rows.length > SUM_LANES ? "    " : "", partials, terms);
    if (l->rows.length > SUM_LANES) {
        asc_line(e, "else");
        asc_line(e, "    asc_%s(%s, %s, %s, mask);", call_of(asc_plain_combiner(l->reduce)),
                 partials, partials, terms);
    }
}

static void write_op(struct loop *l, const struct tile_op *op) {
    struct emitter *e = l->e;
    const char *in[3] = {"", "", ""};
    for (size_t i = 0; i < op->n_operands; i++)
        in[i] = register_of(l, op->operands[i]);
    if (op->opcode == TILE_VLOAD || op->opcode == TILE_COPY) {
        l->registers[op->results[0]->id] = in[0];
        return;
    }
    if (op == l->reduce) {
        accumulate(l, in[0]);
        return;
    }
    const char *out = declare(l, op->results[0]);
    if (op->opcode == TILE_IOTA)
        asc_line(e, "asc_%s(%s, int32_t(%s));",
                 asc_is_constant_in_row(&l->rows, op->attributes + 1) ? "duplicate_scalar"
                                                                      : "arange",
                 out,
                 asc_sum(e, position(l, op->attributes + 1),
                         asc_text(e, "%" PRId64, op->attributes[0])));
    else if (op->opcode == TILE_CONVERT)
        asc_line(e, "vcvt(%s, %s, mask, %s, MODE_ZEROING);", out, in[0], conversion(op));
    else if (op->opcode == TILE_SELECT)
        asc_line(e, "asc_select(%s, %s, %s, %s);", out, in[1], in[2], in[0]);
    else
        asc_line(e, "asc_%s(%s, %s%s%s, mask);", call_of(op), out, in[0], *in[1] ? ", " : "",
                 in[1]);
}

static void write_stores(const struct loop *l, bool are_reduced) {
    struct emitter *e = l->e;
    for (size_t r = 0; r < l->instruction->n_results; r++) {
        struct place target = asc_place(e, l->instruction->targets[r]);
        const char *from = l->registers[l->results[r]->id];
        if (is_reduced(l, r) != are_reduced)
            continue;
        if (are_reduced)
            asc_line(e, "asc_storealign_1st(%s, %s);",
                     asc_sum(e, asc_pass_place(e, &target), l->row), from);
        else if (is_among(l->results[r], HALVES))
            asc_line(
                e,
                "asc_storealign_pack((__ubuf__ uint32_t *)(%s), (vector_uint32_t &)%s, 0, mask);",
                pointer(l, &target), from);
        else
            asc_line(e, "asc_storealign(%s, %s, mask);", pointer(l, &target), from);
    }
}

static void write_loop(struct loop *l) {
    struct emitter *e = l->e;
    size_t n_lanes = min_size(l->rows.length, l->reduce ? SUM_LANES : LANES),
           n_trips = l->rows.length / n_lanes;
    asc_begin_function(e, false);
    if (n_lanes < LANES)
        asc_line(e, "uint32_t n_lanes = %zu;", n_lanes);
    asc_line(e, "const vector_bool mask = %s;",
             n_lanes < LANES ? "asc_update_mask_b32(n_lanes)" : "asc_create_mask_b32(PAT_ALL)");
    l->row = asc_open_loop(e, "row", l->rows.n_rows);
    const char *partials = l->reduce ? declare(l, l->reduce->results[0]) : NULL;
    l->column = asc_scaled(e, asc_open_loop(e, "trip", n_trips), (int64_t)n_lanes);
    for (const struct tile_op *op = l->first; op != l->end; op = op->next)
        if (op->opcode != TILE_CONSTANT)
            write_op(l, op);
    write_stores(l, false);
    asc_close_loop(e, n_trips);
    if (l->reduce) {
        const struct tile_op *combiner = asc_plain_combiner(l->reduce);
        asc_line(e, "asc_reduce_%s(%s, %s, mask);",
                 combiner->opcode == TILE_ADD ? "sum" : call_of(combiner), partials, partials);
        write_stores(l, true);
    }
    asc_close_loop(e, l->rows.n_rows);
    asc_call_function(e, 0);
}

bool asc_by_registers(struct emitter *e, const struct tile_op *op) {
    struct loop l = {e, op, op, op->next, .results = op->results};
    if (op->opcode == TILE_GROUP) {
        l.first = op->blocks[0]->first;
        l.end = op->blocks[0]->last;
        l.results = l.end->operands;
    }
    if ((op->opcode == TILE_GROUP && op->attributes[GROUP_MODE] == TILE_SIMT) || !plan(&l))
        return false;
    l.registers = TILE_NEW(e->program, const char *, e->program->n_values);
    write_loop(&l);
    return true;
}
