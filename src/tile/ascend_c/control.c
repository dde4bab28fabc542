/* A core's block: the scalar unit's own work, and the choice of a way for each instruction. */
#include "tile/ascend_c/emitter.h"

enum {
    LONGEST_INLINE = 48
};

/* A file's name is the user's text, and must not end the comment. */
static void comment(struct emitter *e, const struct tile_op *op) {
    struct tile_location at = op->location, last = e->last_comment;
    if (!asc_has_source(e, op) ||
        (last.file && at.line == last.line && strcmp(at.file, last.file) == 0))
        return;
    const char *slash = strrchr(at.file, '/');
    char *name = (char *)asc_text(e, "%s", slash ? slash + 1 : at.file);
    for (char *c = name; *c; c++)
        if ((uint8_t)*c < ' ' || (uint8_t)*c > '~' || *c == '\\' || *c == '?')
            *c = '_';
    asc_line(e, "// %s:%zu", name, at.line);
    e->last_comment = at;
}

static const char *name_of(struct emitter *e, const struct tile_value *value) {
    return e->texts[value->id] = asc_text(e, "v%zu", value->id);
}

static void define(struct emitter *e, const struct tile_op *op, const char *expression) {
    const struct tile_value *value = op->results[0];
    asc_line(e, "%s%s %s = %s;", op->opcode == TILE_VARIABLE ? "" : "const ",
             asc_value_type(e, value->type.element), name_of(e, value), asc_bare(e, expression));
}

static void compute(struct emitter *e, const struct tile_op *op) {
    const struct tile_uses *uses = &e->uses[op->results[0]->id];
    const char *in[3] = {0};
    if (!uses->count)
        return;
    for (size_t i = 0; i < op->n_operands; i++)
        in[i] = asc_scalar(e, op->operands[i]);
    const char *expression = asc_compute(e, op, in);
    const struct tile_op *user = uses->users[0];
    bool is_used_once = uses->count == 1 && user->parent == op->parent &&
                        (user->pipe ? tile_is_block_access(user)
                                    : user->opcode != TILE_SLOT && user->opcode != TILE_VIEW &&
                                          user->opcode != TILE_FOR);
    if (is_used_once && strlen(expression) <= LONGEST_INLINE)
        e->texts[op->results[0]->id] = expression;
    else
        define(e, op, expression);
}

static const char *launch_value(int64_t which) {
    static const char *const texts[TILE_LAUNCH_VALUE_COUNT] = {"block % grid_x",
                                                               "block / grid_x % grid_y",
                                                               "block / grid_x / grid_y",
                                                               "grid_x",
                                                               "grid_y",
                                                               "grid_z",
                                                               "uint64_t(block)",
                                                               "n_programs",
                                                               "uint64_t(n_blocks)"};
    return texts[which];
}

const char *asc_goes_on(struct emitter *e, const struct tile_op *loop, const char *counter) {
    const struct tile_value *step = loop->operands[FOR_STEP];
    int64_t bits;
    bool is_positive =
        (tile_is_constant(step, &bits) && bits > 0) ||
        (tile_defined_by(step, TILE_LAUNCH) && step->op->attributes[0] == TILE_PROGRAM_STEP);
    return asc_text(e, "%s%s < %s", is_positive ? "" : asc_text(e, "%s > 0 && ", asc_wide(e, step)),
                    counter, asc_wide(e, loop->operands[FOR_END]));
}

static void write_for(struct emitter *e, const struct tile_op *op) {
    const struct tile_value *counter = op->blocks[0]->arguments[0], *step = op->operands[FOR_STEP];
    const char *type = asc_value_type(e, counter->type.element), *i = name_of(e, counter);
    const char *advance = tile_equals(step, 1)
                              ? asc_text(e, "%s++", i)
                              : asc_text(e, "advance<%s>(%s, %s, %s)", type, i, asc_scalar(e, step),
                                         asc_scalar(e, op->operands[FOR_END]));
    comment(e, op);
    asc_line(e, "for (%s %s = %s; %s; %s) {", type, i, asc_scalar(e, op->operands[FOR_FIRST]),
             asc_goes_on(e, op, asc_wide(e, counter)), advance);
    asc_block(e, op->blocks[0]);
    asc_line(e, "}");
}

static void write_if(struct emitter *e, const struct tile_op *op) {
    asc_line(e, "if (%s) {", asc_bare(e, asc_scalar(e, op->operands[0])));
    asc_block(e, op->blocks[0]);
    if (op->blocks[1]->first != op->blocks[1]->last) {
        asc_line(e, "} else {");
        asc_block(e, op->blocks[1]);
    }
    asc_line(e, "}");
}

static void write_while(struct emitter *e, const struct tile_op *op) {
    comment(e, op);
    asc_line(e, "for (;;) {");
    asc_block(e, op->blocks[0]);
    asc_line(e, "if (!%s)", asc_scalar(e, op->blocks[0]->last->operands[0]));
    asc_line(e, "    break;");
    asc_block(e, op->blocks[1]);
    asc_line(e, "}");
}

static void write_instruction(struct emitter *e, const struct tile_op *op) {
    comment(e, op);
    if (op->opcode == TILE_FENCE)
        return;
    if (op->pipe != PIPE_S && e->is_on_cube)
        asc_cube_instruction(e, op);
    else if (op->pipe != PIPE_S && op->pipe != PIPE_V &&
             (op->opcode == TILE_COPY || tile_is_block_access(op)))
        asc_vector_copy(e, op);
    else if (op->pipe != PIPE_V || !(e->is_950 ? asc_by_registers : asc_by_vector_calls)(e, op))
        asc_by_elements(e, op);
}

static void write_op(struct emitter *e, const struct tile_op *op) {
    switch (op->opcode) {
    case TILE_LAUNCH:
        if (op->attributes[0] >= TILE_GRID)
            e->texts[op->results[0]->id] = launch_value(op->attributes[0]);
        else
            define(e, op, launch_value(op->attributes[0]));
        break;
    case TILE_SUB_CORE:
        define(e, op, e->is_on_cube ? "0" : e->sub_core);
        break;
    case TILE_VARIABLE:
    case TILE_GET:
        define(e, op, asc_scalar(e, op->operands[0]));
        break;
    case TILE_PUT:
        asc_line(e, "%s = %s;", e->texts[op->operands[0]->id],
                 asc_bare(e, asc_scalar(e, op->operands[1])));
        break;
    case TILE_FOR:
        write_for(e, op);
        break;
    case TILE_IF:
        write_if(e, op);
        break;
    case TILE_WHILE:
        write_while(e, op);
        break;
    case TILE_SET_FLAG:
    case TILE_WAIT_FLAG:
        asc_flag(e, op);
        break;
    case TILE_BARRIER:
        asc_barrier(e, (enum tile_pipe)op->attributes[0]);
        break;
    case TILE_TEST_FLAG:
    case TILE_IDLE:
        asc_refuse(asc_try(e, FIX_THE_SCHEDULE), op,
                   "no call looks at a flag without waiting, as --pipeline dynamic does");
    default: /* constants and windows are written where they are used */
        if (tile_is_elementwise(op))
            compute(e, op);
    }
}

void asc_block(struct emitter *e, const struct tile_block *block) {
    for (const struct tile_op *op = block->first; op != block->last; op = op->next) {
        e->op = op;
        (op->pipe ? write_instruction : write_op)(e, op);
    }
}
