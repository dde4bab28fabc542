#include "tile/ir/text.h"

#include "tile/ir/walk.h"
#include "tile/run/evaluate.h"

#include <inttypes.h>

struct printer {
    struct buf *out;
    const char *file; /* of the last location */
};

static void put_string(struct buf *out, const char *text) {
    buf_putc(out, '"');
    for (const uint8_t *c = (const uint8_t *)text; *c; c++)
        buf_printf(out, *c < ' ' || *c > '~' || *c == '"' || *c == '\\' ? "\\%02X" : "%c", *c);
    buf_putc(out, '"');
}

static void put_definitions(struct buf *out, struct tile_value *const *values, size_t n) {
    for (size_t i = 0; i < n; i++) {
        const struct tile_shape *shape = values[i]->type.shape;
        buf_printf(out, "%s%%%zu: %s", i ? ", " : "", values[i]->id,
                   tile_elements[values[i]->type.element].name);
        for (size_t axis = 0; axis < shape->rank; axis++)
            buf_printf(out, "%s%" PRId64, axis ? ", " : "[", shape->dims[axis]);
        buf_puts(out, shape->rank ? "]" : "");
        if (values[i]->name) {
            buf_putc(out, ' ');
            put_string(out, values[i]->name);
        }
    }
}

static void put_block(struct printer *p, const struct tile_block *block, int indent);

static void put_op(struct printer *p, const struct tile_op *op, int indent) {
    struct buf *out = p->out;
    bool is_float = op->opcode == TILE_CONSTANT && tile_is_float(op->results[0]->type.element);
    buf_printf(out, "%*s", indent, "");
    put_definitions(out, op->results, op->n_results);
    buf_printf(out, "%s%s", op->n_results ? " = " : "", tile_opcodes[op->opcode].name);
    for (size_t i = 0; i < op->n_operands; i++)
        buf_printf(out, "%s %%%zu", i ? "," : "", op->operands[i]->id);
    for (size_t i = 0; i < op->n_attributes; i++)
        buf_printf(out, "%s%" PRId64 "%s", i ? ", " : " <", op->attributes[i],
                   i + 1 == op->n_attributes ? ">" : "");
    if (op->text) {
        buf_putc(out, ' ');
        put_string(out, op->text);
    }
    if (op->location.file) {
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

void tile_print(struct tile_program *program, struct buf *out) {
    tile_renumber(program);
    buf_printf(out, "tile %d\nkernel ", TILE_TEXT_VERSION);
    put_string(out, program->name);
    put_block(&(struct printer){out}, program->body, 0);
    buf_putc(out, '\n');
}
