/* What a kernel says to its user: printed lines, failed assertions and stray accesses. */
#include "tile/run/evaluate.h"
#include "tile/run/execute.h"

#include "base/buf.h"

#include <inttypes.h>
#include <stdio.h>

static int64_t program_id(void *const *operands, size_t axis) {
    return tile_get(TILE_I32, operands[axis], 0);
}

static void put_program(struct buf *text, void *const *operands) {
    buf_printf(text, "(%" PRId64 ", %" PRId64 ", %" PRId64 ")", program_id(operands, 0),
               program_id(operands, 1), program_id(operands, 2));
}

static void put_index(struct buf *text, const struct tile_shape *shape, size_t i, bool is_padded) {
    buf_putc(text, '(');
    for (size_t axis = 0; axis < shape->rank; axis++) {
        int64_t stride = shape->strides[axis];
        buf_printf(text, "%s%*" PRId64, axis ? ", " : "",
                   is_padded ? snprintf(NULL, 0, "%" PRId64, shape->dims[axis] - 1) : 0,
                   stride ? (int64_t)i / stride % shape->dims[axis] : 0);
    }
    buf_putc(text, ')');
}

/* An attribute of a print is 'd', 'u' or 'x'. */
static void put_element(struct buf *text, enum tile_element element, int64_t bits, int64_t style) {
    unsigned width = tile_elements[element].n_bits;
    uint64_t size = tile_without_sign(element, bits);
    if (style == 'x' || element == TILE_PTR)
        buf_printf(text, "0x%0*" PRIx64, (int)width / 4, size);
    else if (tile_is_float(element))
        buf_printf(text, "%f", tile_to_double(element, bits));
    else if (style == 'u' || element == TILE_I1)
        buf_printf(text, "%" PRIu64, size);
    else
        buf_printf(text, "%" PRId64, bits);
}

/* The lines are as Triton's on a GPU. */
static void print(struct tile_run *run, const struct tile_op *op, void *const *operands) {
    size_t n_values = op->n_operands - SPEAKER_VALUES;
    struct buf line = {0};
    for (size_t v = 0; v < max_size(1, n_values) && run->args->print; v++) {
        const struct tile_value *value = n_values ? op->operands[SPEAKER_VALUES + v] : NULL;
        for (size_t i = 0; i < (value ? value->type.shape->count : 1); i++) {
            buf_truncate(&line, 0);
            buf_puts(&line, "pid ");
            put_program(&line, operands);
            if (value) {
                buf_puts(&line, " idx ");
                put_index(&line, value->type.shape, i, true);
            }
            buf_puts(&line, op->text);
            if (n_values > 1)
                buf_printf(&line, "(operand %zu) ", v);
            if (value)
                put_element(&line, value->type.element,
                            tile_element_of(value, operands[SPEAKER_VALUES + v], i),
                            op->attributes[v]);
            if (!line.failed)
                run->args->print(run->args->print_context, line.data);
        }
    }
    buf_free(&line);
}

/* Ends `text` with the place of element i, and keeps it if no earlier program has failed. */
static bool fail(struct tile_run *run, const struct tile_op *op, void *const *operands, size_t i,
                 isotile_status status, struct buf *text) {
    const struct tile_shape *shape = op->operands[SPEAKER_VALUES]->type.shape;
    const uint32_t *grid = run->args->grid;
    int64_t number = (program_id(operands, 2) * grid[1] + program_id(operands, 1)) * grid[0] +
                     program_id(operands, 0);
    buf_printf(text, ", in kernel %s, program ", run->program->name);
    put_program(text, operands);
    if (shape->rank > 0) {
        buf_puts(text, ", tile index ");
        put_index(text, shape, i, false);
    }
    pthread_mutex_lock(&run->lock);
    if (number < atomic_load(&run->failed_program)) {
        atomic_store(&run->failed_program, number);
        error_write(&run->error, status, "%s", text->failed ? op->text : text->data);
        if (op->location.file)
            error_prefix(&run->error, "%s:%zu:%zu", op->location.file, op->location.line,
                         op->location.column);
    }
    pthread_mutex_unlock(&run->lock);
    buf_free(text);
    return false;
}

static bool holds(struct tile_run *run, const struct tile_op *op, void *const *operands) {
    const struct tile_value *condition = op->operands[SPEAKER_VALUES];
    for (size_t i = 0; i < condition->type.shape->count; i++) {
        if (tile_element_of(condition, operands[SPEAKER_VALUES], i))
            continue;
        struct buf text = {0};
        buf_printf(&text, "assertion failed%s%s", op->text[0] ? ": " : "", op->text);
        return fail(run, op, operands, i, ISOTILE_ERR_ASSERTION, &text);
    }
    return true;
}

/* How far an access lies outside an extent. */
static uint64_t distance(isotile_extent extent, uint64_t address, uint64_t n_bytes) {
    if (!extent.begin && !extent.end)
        return 0;
    if (address < extent.begin)
        return extent.begin - address;
    return address >= extent.end || extent.end - address < n_bytes ? address - extent.end + n_bytes
                                                                   : 0;
}

/* The attributes are the element's size, and the parameters that the pointers may come from. */
static bool stays_inside(struct tile_run *run, const struct tile_op *op, void *const *operands) {
    const struct tile_value *pointers = op->operands[SPEAKER_VALUES];
    const int64_t n_bytes = op->attributes[0];
    for (size_t i = 0; run->args->extents && i < pointers->type.shape->count; i++) {
        if (!tile_element_of(op->operands[SPEAKER_VALUES + 1], operands[SPEAKER_VALUES + 1], i))
            continue;
        uint64_t address = (uint64_t)tile_get(TILE_I64, operands[SPEAKER_VALUES], i);
        uint64_t least = UINT64_MAX;
        size_t nearest = (size_t)op->attributes[1];
        for (size_t a = 1; a < op->n_attributes; a++) {
            uint64_t gap =
                distance(run->args->extents[op->attributes[a]], address, (uint64_t)n_bytes);
            nearest = gap < least ? (size_t)op->attributes[a] : nearest;
            least = gap < least ? gap : least;
        }
        if (least == 0)
            continue;
        isotile_extent extent = run->args->extents[nearest];
        const char *name = run->program->body->arguments[nearest]->name;
        struct buf text = {0};
        buf_printf(&text, "%s is out of bounds: element %" PRId64 " of ", op->text,
                   (int64_t)(address - extent.begin) / n_bytes);
        if (name)
            buf_puts(&text, name);
        else
            buf_printf(&text, "parameter %zu", nearest);
        buf_printf(&text, ", which has %" PRIu64, (extent.end - extent.begin) / (uint64_t)n_bytes);
        return fail(run, op, operands, i, ISOTILE_ERR_INDEX, &text);
    }
    return true;
}

bool tile_speak(struct tile_run *run, const struct tile_op *op, void *const *operands) {
    if (op->opcode == TILE_PRINT)
        print(run, op, operands);
    return op->opcode == TILE_PRINT ||
           (op->opcode == TILE_ASSERT ? holds : stays_inside)(run, op, operands);
}
