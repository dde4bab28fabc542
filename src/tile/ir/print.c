#include "tile/ir/text.h"

#include "base/json_out.h"
#include "tile/ir/walk.h"
#include "tile/run/evaluate.h"

#include <inttypes.h>
#include <math.h>

struct printer {
    struct buf *out;
    const char *file; /* of the last location */
    bool is_brief;    /* constants and slots stand where they are used, and what is implied goes */
};

static void put_string(struct buf *out, const char *text) {
    buf_putc(out, '"');
    for (const uint8_t *c = (const uint8_t *)text; *c; c++)
        buf_printf(out, *c < ' ' || *c > '~' || *c == '"' || *c == '\\' ? "\\%02X" : "%c", *c);
    buf_putc(out, '"');
}

void tile_print_type(struct buf *out, struct tile_type type) {
    buf_puts(out, tile_elements[type.element].name);
    for (size_t axis = 0; axis < type.shape->rank; axis++)
        buf_printf(out, "%s%" PRId64, axis ? ", " : "[", type.shape->dims[axis]);
    buf_puts(out, type.shape->rank ? "]" : "");
}

static void put_definitions(struct buf *out, struct tile_value *const *values, size_t n) {
    for (size_t i = 0; i < n; i++) {
        buf_printf(out, "%s%%%zu: ", i ? ", " : "", values[i]->id);
        tile_print_type(out, values[i]->type);
        if (values[i]->space)
            buf_printf(out, " in %s", tile_space_names[values[i]->space]);
        if (values[i]->name) {
            buf_putc(out, ' ');
            put_string(out, values[i]->name);
        }
    }
}

static void put_block(struct printer *p, const struct tile_block *block, int indent);

static void put_literal(struct buf *out, enum tile_element element, int64_t bits) {
    double number = tile_to_double(element, bits);
    struct buf digits = {0};
    if (element == TILE_I1) {
        buf_puts(out, bits ? "true" : "false");
        return;
    }
    buf_printf(out, "%s ", tile_elements[element].name);
    if (!tile_is_float(element)) {
        buf_printf(out, "%" PRId64, bits);
    } else if (isnan(number) || (number == 0 && bits)) {
        buf_printf(out, "0x%" PRIx64, tile_without_sign(element, bits));
    } else if (isinf(number)) {
        buf_puts(out, number < 0 ? "-inf" : "inf");
    } else {
        json_out_real(&digits, NULL, number);
        buf_append(out, digits.data, digits.size);
        out->failed |= digits.failed;
        buf_free(&digits);
    }
}

static void put_use(struct printer *p, const struct tile_value *value) {
    const struct tile_op *op = p->is_brief ? value->op : NULL;
    if (op && op->opcode == TILE_CONSTANT) {
        put_literal(p->out, value->type.element, op->attributes[0]);
    } else if (op && op->opcode == TILE_SLOT) {
        put_use(p, op->operands[0]);
        buf_putc(p->out, '[');
        put_use(p, op->operands[1]);
        buf_putc(p->out, ']');
    } else {
        buf_printf(p->out, "%%%zu", value->id);
    }
}

static void put_uses(struct printer *p, struct tile_value *const *values, size_t n) {
    for (size_t i = 0; i < n; i++) {
        buf_puts(p->out, i ? ", " : "");
        put_use(p, values[i]);
    }
}

static void put_attributes(struct printer *p, const struct tile_op *op) {
    if (p->is_brief && tile_is_block_access(op))
        return;
    for (size_t i = 0; i < op->n_attributes; i++) {
        const char *name = tile_attribute_name(op->opcode, i, op->attributes[i]);
        buf_puts(p->out, i ? ", " : " <");
        if (name)
            buf_puts(p->out, name);
        else
            buf_printf(p->out, "%" PRId64, op->attributes[i]);
    }
    buf_puts(p->out, op->n_attributes ? ">" : "");
}

static void put_head(struct printer *p, const struct tile_op *op) {
    if (op->stage)
        buf_printf(p->out, "stage %zu ", op->stage);
    if (op->pipe)
        buf_printf(p->out, "%s%s ",
                   op->core == CORE_CUBE && (op->pipe == PIPE_S || op->pipe == PIPE_MTE2) ? "cube."
                                                                                          : "",
                   tile_pipe_names[op->pipe]);
    if (op->targets)
        put_uses(p, op->targets, op->n_results);
    else
        put_definitions(p->out, op->results, op->n_results);
    buf_printf(p->out, "%s%s%s",
               !op->n_results ? ""
               : op->targets  ? " <- "
                              : " = ",
               tile_opcodes[op->opcode].name, op->n_operands ? " " : "");
}

static void put_op(struct printer *p, const struct tile_op *op, int indent) {
    struct buf *out = p->out;
    bool is_float = op->opcode == TILE_CONSTANT && tile_is_float(op->results[0]->type.element);
    bool is_arithmetic = !op->pipe && (tile_is_elementwise(op) || op->opcode == TILE_GET ||
                                       op->opcode == TILE_PUT || op->opcode == TILE_YIELD);
    if (p->is_brief && (op->opcode == TILE_CONSTANT || op->opcode == TILE_SLOT ||
                        (op->opcode == TILE_YIELD && !op->n_operands)))
        return;
    buf_printf(out, "%*s", indent, "");
    put_head(p, op);
    put_uses(p, op->operands, op->n_operands);
    put_attributes(p, op);
    if (op->text) {
        buf_putc(out, ' ');
        put_string(out, op->text);
    }
    /* A function keeps its place, since Ascend C may have no call for it. */
    if (op->location.file && !(p->is_brief && is_arithmetic && op->opcode != TILE_MATH)) {
        buf_puts(out, " @");
        if (!p->file || strcmp(p->file, op->location.file) != 0)
            put_string(out, p->file = op->location.file);
        buf_printf(out, "%zu:%zu", op->location.line, op->location.column);
    }
    for (size_t i = 0; i < op->n_blocks; i++)
        put_block(p, op->blocks[i], indent);
    if (is_float)
        buf_printf(out, " // %g", tile_to_double(op->results[0]->type.element, op->attributes[0]));
    buf_putc(out, '\n');
}

static void put_block(struct printer *p, const struct tile_block *block, int indent) {
    if (block->n_arguments) {
        buf_puts(p->out, " (");
        put_definitions(p->out, block->arguments, block->n_arguments);
        buf_putc(p->out, ')');
    }
    buf_puts(p->out, " {\n");
    TILE_EACH_OP (op, block)
        put_op(p, op, indent + 2);
    buf_printf(p->out, "%*s}", indent, "");
}

void tile_print_kernel(struct tile_program *program, struct buf *out) {
    tile_renumber(program);
    buf_puts(out, "kernel ");
    put_string(out, program->name);
    put_block(&(struct printer){out, NULL, program->has_buffers}, program->body, 0);
    buf_putc(out, '\n');
}

void tile_print(struct tile_program *program, struct buf *out) {
    buf_printf(out, "tile %d\n", TILE_TEXT_VERSION);
    tile_print_kernel(program, out);
}
