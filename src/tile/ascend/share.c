/* share: where the cube core needs a scalar that only a vector core has, such as a branch's
 * condition from a reduction or an atomic, passes it through a cell of the workspace. */
#include "tile/ascend/buffers.h"

struct sharer {
    const bool *is_needed;
    bool has_shared;
};

static struct tile_value *new_cell(struct tile_builder *b, enum tile_element element) {
    struct buffer_list buffers = list_buffers(b->program);
    size_t end = 0;
    for (size_t i = 0; i < buffers.count; i++)
        if (buffer_space(buffers.declarations[i]) == TILE_GM)
            end = max_size(end, (size_t)buffers.declarations[i]->attributes[BUFFER_ADDRESS] +
                                    buffer_bytes(buffers.declarations[i]));
    struct tile_type type = {element, tile_shape(b->program, 1, (int64_t[]){1})};
    struct tile_value *cell = declare_buffer(b, type, TILE_GM);
    cell->op->attributes[BUFFER_ADDRESS] = (int64_t)end;
    return cell;
}

static void share(struct tile_builder *b, struct tile_op *op, void *context) {
    struct sharer *s = context;
    if (core_kind(op) != CORE_VECTOR || op->targets || !op->n_results || !s->is_needed[op->id])
        return;
    struct tile_value *scalar = tile_insert(b, tile_clone(b, op, &(struct tile_map){0}));
    struct tile_value *cell = new_cell(b, scalar->type.element);
    make_transfer(b, b->program->plan->is_split ? CORE_VECTOR0 : CORE_VECTOR, PIPE_S, cell, scalar);
    make_meeting(b);
    struct tile_op *read = tile_new_op(b, TILE_COPY, 1, &cell);
    tile_add_result(b->program, read, scalar->type);
    scalar = make_instruction(b, read, PIPE_NONE, PIPE_S, NULL);
    make_meeting(b);
    tile_replace(op, &scalar);
    s->has_shared = true;
}

/* A meeting brings the cube core into its control flow, which may need more scalars. */
void ascend_share(struct tile_program *program) {
    for (struct sharer s = {.has_shared = program->plan->is_mixed}; s.has_shared;) {
        s = (struct sharer){find_needed(program, CORE_CUBE)};
        tile_rewrite(program, program->body, share, &s);
    }
}
