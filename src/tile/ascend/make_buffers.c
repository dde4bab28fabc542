/* buffers: gives each tile a buffer, and each scalar that control flow carries a variable. An edge
 * of control flow becomes a copy, and so does what a dot or an insertion overwrites. The next pass
 * removes nearly all of those. A `while` becomes one block that ends with its condition. */
#include "tile/ascend/buffers.h"

/* The note of what an edge leads to is its buffer or its variable. */
static void give_place(struct tile_builder *b, struct tile_value *target,
                       struct tile_value *first) {
    struct tile_value *twin = edge_twin(target), *holders[] = {target, twin};
    struct tile_value *place =
        !tile_is_scalar(target)
            ? declare_buffer(b, target->type, space_of(target))
            : make_variable(b, first ? first : tile_constant(b, target->type.element, 0));
    target->note = place;
    for (size_t i = 0; i < 2 && holders[i]; i++) {
        struct tile_builder after = builder_after(b->program, holders[i]);
        holders[i]->replacement = tile_is_scalar(target) ? make_get(&after, place) : place;
    }
}

static void give_places(struct tile_op *op, void *program) {
    struct tile_builder b = tile_builder_before(program, op);
    for (size_t i = 0; is_control(op) && i < op->n_operands; i++)
        if (edge_target(op, i))
            give_place(&b, edge_target(op, i), op->operands[i]);
    for (size_t i = 0; i < op->n_results && op->opcode != TILE_FOR; i++) {
        struct tile_value *result = op->results[i];
        if (is_control(op))
            give_place(&b, result, NULL);
        else if (!tile_is_scalar(result) && !is_inner(op) && op->opcode != TILE_VIEW &&
                 op->opcode != TILE_BUFFER)
            result->replacement = declare_buffer(&b, result->type, space_of(result));
    }
}

/* Within L0C or the workspace no pipe can do this, and the next pass finds a way round. */
static void copy_within(struct tile_builder *b, struct tile_value *target,
                        struct tile_value *source) {
    bool is_cubes = pipe_space_of(target) == TILE_L0C;
    if (target != source)
        make_transfer(b, is_cubes ? CORE_CUBE : CORE_VECTOR, is_cubes ? PIPE_FIX : PIPE_V, target,
                      source);
}

static void lower_edges(struct tile_builder *b, struct tile_op *op) {
    const struct tile_op *owner = op->parent->owner;
    bool goes_back = op->opcode == TILE_YIELD && op->parent == owner->blocks[owner->n_blocks - 1] &&
                     owner->opcode != TILE_IF;
    size_t n_kept = 0;
    /* The old content of one place may be due in another. */
    for (size_t i = 0; goes_back && i < op->n_operands; i++) {
        struct tile_value *source = op->operands[i];
        if (tile_is_scalar(source) || source == edge_target(op, i)->note)
            continue;
        op->operands[i] = declare_buffer(b, source->type, pipe_space_of(source));
        copy_within(b, op->operands[i], source);
    }
    for (size_t i = 0; i < op->n_operands; i++) {
        struct tile_value *target = edge_target(op, i);
        if (!target)
            n_kept++;
        else if (!tile_is_scalar(target))
            copy_within(b, target->note, op->operands[i]);
        else if (op->opcode == TILE_YIELD)
            make_put(b, target->note, op->operands[i]);
    }
    op->n_operands = n_kept;
}

static void merge_while(struct tile_program *program, struct tile_op *op) {
    struct tile_block *head = op->blocks[0], *body = op->blocks[1];
    struct tile_builder b = tile_builder_before(program, head->last), branches[2];
    struct tile_op *choice = tile_new_if(&b, head->last->operands[0], branches);
    while (body->first != body->last)
        tile_move(body->first, branches[0].block, NULL);
    tile_yield(&branches[0], 0, NULL);
    tile_yield(&branches[1], 0, NULL);
    tile_insert(&b, choice);
}

static void lower_control(struct tile_builder *b, struct tile_op *op) {
    if (op->opcode != TILE_IF)
        lower_edges(b, op);
    op->n_results = 0;
    for (size_t i = 0; i < op->n_blocks; i++)
        op->blocks[i]->n_arguments = op->opcode == TILE_FOR;
    if (op->opcode == TILE_WHILE)
        merge_while(b->program, op);
}

static void lower(struct tile_builder *b, struct tile_op *op, void *context UNUSED) {
    struct tile_value *target = op->n_results ? op->results[0]->replacement : NULL;
    if (is_inner(op))
        return;
    if (is_control(op)) {
        lower_control(b, op);
    } else if (op->opcode == TILE_YIELD && op->parent->owner) {
        lower_edges(b, op);
    } else if (op->opcode == TILE_INSERT) {
        copy_within(b, target, op->operands[0]);
        target = make_window(b, target, op->operands[1]->type.shape, tile_layout_of(op),
                             op->operands[2]);
        make_transfer(b, op->core, op->pipe, target, op->operands[1]);
        tile_remove(op);
    } else if (target) {
        op->targets = TILE_NEW(b->program, struct tile_value *, op->n_results);
        for (size_t i = 0; i < op->n_results; i++)
            op->targets[i] = op->results[i]->replacement;
        if (op->opcode == TILE_DOT && !tile_is_scalar(op->operands[2])) {
            copy_within(b, target, op->operands[2]);
            op->operands[2] = target;
        }
    }
    for (size_t i = 0; i < op->n_results; i++)
        op->results[i]->space = TILE_UNPLACED;
}

static void find_cores(struct tile_op *op, void *cores) {
    *(unsigned *)cores |= 1U << core_kind(op);
}

void ascend_make_buffers(struct tile_program *program) {
    const unsigned both = 1U << CORE_CUBE | 1U << CORE_VECTOR;
    unsigned cores = 0;
    find_tensors(program);
    tile_visit_block(program->body, give_places, program);
    tile_rewrite(program, program->body, lower, NULL);
    program->has_buffers = true;
    prune(program, PIPE_NONE);
    tile_visit_block(program->body, find_cores, &cores);
    program->plan->has_cube = cores & 1U << CORE_CUBE;
    program->plan->is_mixed = program->plan->is_split || (cores & both) == both;
}
