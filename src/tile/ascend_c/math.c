/* The elementary functions. The scalar unit has none, so it passes a number to the vector unit. */
#include "tile/ascend_c/emitter.h"

static const struct function_row {
    const char *name;
    const char *call; /* of A2 and A3; may be NULL. The 950's threads have all of them. */
    bool needs_scratch;
} rows[] = {{"exp", "Exp"},
            {"log", "Ln"},
            {"rsqrt", "Rsqrt"},
            {"sin", "Sin", true},
            {"cos", "Cos", true},
            {"exp2"},
            {"exp10"},
            {"log2"},
            {"log10"},
            {"log1p"},
            {"tan"},
            {"tanh"},
            {"atan"},
            {"atan2"},
            {"erf"},
            {"round"},
            {"trunc"}};

static const struct function_row *find_row(const struct tile_op *op) {
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (strcmp(rows[i].name, op->text) == 0)
            return &rows[i];
    return NULL;
}

const char *asc_math_call(const struct tile_op *op, bool *needs_scratch) {
    const struct function_row *row = find_row(op);
    *needs_scratch = row && row->needs_scratch;
    return row ? row->call : NULL;
}

static const char *on_a_thread(struct emitter *e, const struct tile_op *op, const char *x,
                               const char *y) {
    x = asc_bare(e, x);
    return op->n_operands == 1 ? asc_text(e, "%sf(%s)", op->text, x)
                               : asc_text(e, "%sf(%s, %s)", op->text, x, asc_bare(e, y));
}

const char *asc_math(struct emitter *e, const struct tile_op *op, const char *const *in) {
    const struct function_row *row = find_row(op);
    if (!row || (!e->is_950 && !row->call))
        asc_refuse(e, op, "no call for that function is known on this chip");
    if (e->function)
        return on_a_thread(e, op, in[0], in[1]);
    if (e->is_on_cube)
        asc_refuse(e, op, "the cube core has no unit that computes it");
    struct place cell = asc_cell(e, TILE_F32);
    asc_hand_over(e, PIPE_V, PIPE_S);
    if (!e->is_950)
        asc_write(e, &cell, "0", in[0]);
    asc_hand_over(e, PIPE_S, PIPE_V);
    if (e->is_950) {
        asc_begin_function(e, true);
        const char *x = asc_pass(e, "float", "x", in[0]);
        asc_write(
            e, &cell, "0",
            on_a_thread(e, op, x, op->n_operands > 1 ? asc_pass(e, "float", "y", in[1]) : ""));
        asc_call_function(e, 1);
    } else {
        cell.first = asc_text(e, "%s[8]", cell.first);
        asc_line(e, "AscendC::%s(%s, %s, %s1);", row->call, cell.first, asc_cell(e, TILE_F32).first,
                 row->needs_scratch ? asc_text(e, "%s[64], ", asc_cell(e, TILE_I1).first) : "");
    }
    asc_hand_over(e, PIPE_V, PIPE_S);
    return asc_read(e, &cell, "0");
}
