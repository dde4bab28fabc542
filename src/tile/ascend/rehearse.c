/* Makes a kernel that takes a typical course whatever its arguments are, so that ways to compile it
 * can be timed before any launch. Its results mean nothing. */
#include "tile/ascend/tiles.h"

enum {
    TYPICAL_TRIPS = 8
};

static void count_op(struct tile_op *op UNUSED, void *count) {
    ++*(size_t *)count;
}

static size_t size_of(struct tile_block *block) {
    size_t count = 0;
    tile_visit_block(block, count_op, &count);
    return count;
}

static void open_box(struct tile_builder *b, struct tile_op *op) {
    const struct tile_shape *shape = tile_accessed(op)->type.shape;
    int64_t stride = tile_elements[tile_accessed(op)->type.element].n_bytes;
    op->operands[ACCESS_MASK] = tile_constant(b, TILE_I1, 1);
    for (size_t axis = shape->rank; axis-- > 0; stride *= shape->dims[axis]) {
        op->operands[tile_block_operand(op, TILE_STRIDE, axis)] =
            tile_constant(b, TILE_I64, stride);
        op->operands[tile_block_operand(op, TILE_BEGIN, axis)] = tile_constant(b, TILE_I64, 0);
        op->operands[tile_block_operand(op, TILE_END, axis)] =
            tile_constant(b, TILE_I64, shape->dims[axis]);
    }
}

static void fix_trips(struct tile_builder *b, struct tile_op *op, int64_t n_trips) {
    enum tile_element element = op->operands[FOR_FIRST]->type.element;
    op->operands[FOR_FIRST] = tile_constant(b, element, 0);
    op->operands[FOR_END] = tile_constant(b, element, n_trips);
    op->operands[FOR_STEP] = tile_constant(b, element, 1);
}

/* Returns how deep the loops in the block are nested. Only the two innermost levels repeat. */
static size_t rehearse_block(struct tile_program *program, struct tile_block *block) {
    size_t height = 0;
    for (struct tile_op *op = block->first, *next; op; op = next) {
        struct tile_builder b = tile_builder_before(program, op);
        size_t inner = 0;
        next = op->next;
        for (size_t i = 0; i < op->n_blocks; i++)
            inner = max_size(inner, rehearse_block(program, op->blocks[i]));
        if (tile_is_block_access(op))
            open_box(&b, op);
        else if (op->opcode == TILE_FOR && block->owner)
            fix_trips(&b, op, inner++ < 2 ? TYPICAL_TRIPS : 1);
        else if (op->opcode == TILE_WHILE)
            op->blocks[0]->last->operands[0] = tile_constant(&b, TILE_I1, 0);
        else if (op->opcode == TILE_IF)
            op->operands[0] =
                tile_constant(&b, TILE_I1, size_of(op->blocks[0]) >= size_of(op->blocks[1]));
        height = max_size(height, inner);
    }
    return height;
}

void ascend_rehearse(struct tile_program *program) {
    rehearse_block(program, program->body);
}
