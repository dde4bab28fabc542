#include "tile/ir/walk.h"

#include <assert.h>

void tile_visit(struct tile_op *op, tile_visit_fn *visit, void *context) {
    visit(op, context);
    for (size_t i = 0; i < op->n_blocks; i++)
        tile_visit_block(op->blocks[i], visit, context);
}

void tile_visit_block(struct tile_block *block, tile_visit_fn *visit, void *context) {
    TILE_EACH_OP (op, block)
        tile_visit(op, visit, context);
}

void tile_rewrite(struct tile_program *program, struct tile_block *block, tile_rewrite_fn *rewrite,
                  void *context) {
    for (struct tile_op *op = block->first, *next; op; op = next) {
        next = op->next;
        for (size_t i = 0; i < op->n_operands; i++)
            while (op->operands[i]->replacement)
                op->operands[i] = op->operands[i]->replacement;
        for (size_t i = 0; op->targets && i < op->n_results; i++)
            while (op->targets[i]->replacement)
                op->targets[i] = op->targets[i]->replacement;
        for (size_t i = 0; i < op->n_blocks; i++)
            tile_rewrite(program, op->blocks[i], rewrite, context);
        struct tile_builder b = tile_builder_before(program, op);
        if (rewrite)
            rewrite(&b, op, context);
    }
}

void tile_replace(struct tile_op *op, struct tile_value *const *values) {
    for (size_t i = 0; i < op->n_results; i++)
        op->results[i]->replacement = values[i];
    tile_remove(op);
}

static struct tile_op *new_like(struct tile_builder *b, const struct tile_op *op,
                                struct tile_value *const *operands) {
    struct tile_op *copy = tile_new_op(b, op->opcode, op->n_operands, operands);
    assert(op->n_blocks == 0);
    copy->text = op->text;
    copy->location = op->location;
    for (size_t i = 0; i < op->n_attributes; i++)
        tile_add_attribute(b->program, copy, op->attributes[i]);
    return copy;
}

struct tile_value *tile_repeat(struct tile_builder *b, const struct tile_op *op,
                               struct tile_value *const *operands) {
    struct tile_op *copy = new_like(b, op, operands);
    for (size_t i = 0; i < op->n_results; i++)
        tile_add_result(b->program, copy, op->results[i]->type);
    return tile_insert(b, copy);
}

struct tile_value **tile_image(struct tile_program *program, struct tile_map *images,
                               struct tile_value *value) {
    struct tile_value **image =
        (struct tile_value **)tile_map_slot(program, images, &value, sizeof value);
    *image = *image ? *image : value;
    return image;
}

static void clone_block(struct tile_builder b, const struct tile_block *block,
                        struct tile_map *images) {
    for (size_t i = 0; i < block->n_arguments; i++)
        *tile_image(b.program, images, block->arguments[i]) =
            tile_add_argument(b.program, b.block, block->arguments[i]->type);
    TILE_EACH_OP (op, block)
        tile_insert(&b, tile_clone(&b, op, images));
}

struct tile_op *tile_clone(struct tile_builder *b, const struct tile_op *op,
                           struct tile_map *images) {
    struct tile_program *program = b->program;
    struct tile_op *copy = TILE_NEW(program, struct tile_op, 1);
    *copy = *op;
    copy->id = program->n_ops++;
    copy->n_operands = copy->n_results = copy->n_attributes = copy->n_blocks = 0;
    copy->note = NULL;
    copy->targets = op->targets ? TILE_NEW(program, struct tile_value *, op->n_results) : NULL;
    for (size_t i = 0; i < op->n_operands; i++)
        tile_add_operand(program, copy, *tile_image(program, images, op->operands[i]));
    for (size_t i = 0; i < op->n_attributes; i++)
        tile_add_attribute(program, copy, op->attributes[i]);
    for (size_t i = 0; i < op->n_blocks; i++)
        clone_block(tile_add_block(b, copy), op->blocks[i], images);
    for (size_t i = 0; i < op->n_results; i++) {
        struct tile_value *result = tile_add_result(program, copy, op->results[i]->type);
        result->space = op->results[i]->space;
        *tile_image(program, images, op->results[i]) = result;
        if (op->targets)
            copy->targets[i] = *tile_image(program, images, op->targets[i]);
    }
    return copy;
}

static struct tile_value *counterpart(const struct tile_block *block, struct tile_value *value) {
    return tile_home(value) == block ? value->note : value;
}

void tile_apply(struct tile_builder *b, struct tile_block *block,
                struct tile_value *const *arguments, struct tile_value **yielded) {
    for (size_t i = 0; i < block->n_arguments; i++)
        block->arguments[i]->note = arguments[i];
    for (struct tile_op *op = block->first; op != block->last; op = op->next) {
        struct tile_value *operands[3];
        for (size_t i = 0; i < op->n_operands; i++)
            operands[i] = counterpart(block, op->operands[i]);
        op->results[0]->note = tile_is_elementwise(op) ? tile_finish(b, new_like(b, op, operands),
                                                                     op->results[0]->type.element)
                                                       : tile_repeat(b, op, operands);
    }
    for (size_t i = 0; i < block->last->n_operands; i++)
        yielded[i] = counterpart(block, block->last->operands[i]);
}

static void add_traits(struct tile_op *op, void *traits) {
    *(unsigned *)traits |= tile_opcodes[op->opcode].traits;
}

unsigned tile_traits(struct tile_op *op) {
    unsigned traits = 0;
    tile_visit(op, add_traits, &traits);
    return traits;
}

struct tile_op *tile_enclosing(struct tile_op *op, const struct tile_block *block) {
    while (op && op->parent != block)
        op = op->parent->owner;
    return op;
}

static void number_values(struct tile_program *program, struct tile_value **values, size_t n) {
    for (size_t i = 0; i < n; i++) {
        values[i]->id = program->n_values++;
        values[i]->note = NULL;
    }
}

static void number_block(struct tile_program *program, struct tile_block *block) {
    number_values(program, block->arguments, block->n_arguments);
    TILE_EACH_OP (op, block) {
        op->id = program->n_ops++;
        op->note = NULL;
        number_values(program, op->results, op->n_results);
        for (size_t i = 0; i < op->n_blocks; i++)
            number_block(program, op->blocks[i]);
    }
}

void tile_renumber(struct tile_program *program) {
    program->n_values = program->n_ops = 0;
    number_block(program, program->body);
}

static void sweep_block(struct tile_block *block, bool *is_used) {
    for (struct tile_op *op = block->last; op; op = op->previous) {
        bool is_needed = op == block->last || op->opcode == TILE_WHILE;
        for (size_t i = 0; i < op->n_results; i++)
            is_needed |= is_used[op->results[i]->id];
        if (!is_needed && !(tile_traits(op) & (TILE_WRITES | TILE_SPEAKS))) {
            tile_remove(op);
            continue;
        }
        for (size_t i = 0; i < op->n_operands; i++)
            is_used[op->operands[i]->id] = true;
        for (size_t i = 0; i < op->n_blocks; i++)
            sweep_block(op->blocks[i], is_used);
    }
}

void tile_sweep(struct tile_program *program) {
    sweep_block(program->body, TILE_NEW(program, bool, program->n_values));
}

struct search {
    struct tile_program *program;
    struct tile_uses *uses;
};

static void note_uses(struct tile_op *op, void *context) {
    struct search *search = context;
    for (size_t i = 0; i < op->n_operands; i++) {
        struct tile_uses *uses = &search->uses[op->operands[i]->id];
        *TILE_APPEND(search->program, uses->users, uses->count) = op;
    }
}

struct tile_uses *tile_find_uses(struct tile_program *program) {
    tile_renumber(program);
    struct search search = {program, TILE_NEW(program, struct tile_uses, program->n_values)};
    tile_visit_block(program->body, note_uses, &search);
    return search.uses;
}
