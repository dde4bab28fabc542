/* Which buffers can get one of the kernel's own infinities, such as a mask's. Data from GM is taken
 * to be finite, and so is what a function or a product makes of anything. */
#include "tile/ascend_c/emitter.h"

#include "tile/run/evaluate.h"

#include <math.h>

struct spread {
    bool *is_marked; /* by the id of a value, and for a window by its buffer's */
    bool has_grown;
};

static bool *mark_of(const struct spread *s, const struct tile_value *value) {
    const struct tile_op *buffer =
        tile_is_scalar(value) ? NULL : pipe_window_part(value, TILE_BUFFER);
    return &s->is_marked[(buffer ? buffer->results[0] : value)->id];
}

static void mark(struct spread *s, const struct tile_value *value, bool is_infinite) {
    bool *is_marked = mark_of(s, value);
    is_infinite &= tile_is_float(value->type.element);
    s->has_grown |= is_infinite && !*is_marked;
    *is_marked |= is_infinite;
}

static bool passes_on(const struct tile_op *op, size_t operand) {
    return op->opcode != TILE_MATH && !(op->opcode == TILE_DOT && operand < 2) &&
           !(op->opcode == TILE_DIV && operand == 1);
}

static void follow(struct tile_op *op, void *context) {
    struct spread *s = context;
    bool is_infinite = op->opcode == TILE_CONSTANT &&
                       !isfinite(tile_to_double(op->results[0]->type.element, op->attributes[0]));
    for (size_t i = 0; i < op->n_operands; i++)
        is_infinite |= passes_on(op, i) && *mark_of(s, op->operands[i]);
    if (op->opcode == TILE_PUT)
        mark(s, op->operands[0], is_infinite);
    for (size_t i = 0; i < op->n_results; i++)
        mark(s, (op->targets ? op->targets : op->results)[i],
             op->opcode == TILE_GROUP ? *mark_of(s, op->blocks[0]->last->operands[i])
                                      : is_infinite);
}

bool asc_may_be_infinite(struct emitter *e, const struct tile_value *window) {
    struct spread s = {e->are_infinite, !e->are_infinite};
    if (!s.is_marked)
        s.is_marked = e->are_infinite = TILE_NEW(e->program, bool, e->program->n_values);
    while (s.has_grown) {
        s.has_grown = false;
        tile_visit_block(e->program->body, follow, &s);
    }
    return *mark_of(&s, window);
}
