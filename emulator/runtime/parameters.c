#include "parameters.h"

#include "base/buf.h"
#include "tile/ir/walk.h"
#include "tile/pipe/program.h"

#include <stdio.h>
#include <string.h>

/* The checker's records outlive a binary, so their names are kept, each once. */
static const char *keep_name(const char *name) {
    static char **names;
    static size_t n_names, capacity;
    for (size_t i = 0; i < n_names; i++)
        if (strcmp(names[i], name) == 0)
            return names[i];
    if (!ARRAY_RESERVE(names, capacity, n_names + 1) || !(names[n_names] = strdup(name)))
        return NULL;
    return names[n_names++];
}

/* Follows one pointer into the values, variables and buffers that are computed from it. */
struct trail {
    bool *is_derived; /* by a value's id */
    bool has_grown, is_written;
};

static void derive(struct trail *trail, const struct tile_value *value) {
    if (value->type.element != TILE_PTR && value->type.element != TILE_I64)
        return;
    trail->has_grown |= !trail->is_derived[value->id];
    trail->is_derived[value->id] = true;
}

static void derive_results(struct trail *trail, const struct tile_op *op) {
    for (size_t i = 0; i < op->n_results; i++) {
        const struct tile_value *target = op->targets ? op->targets[i] : NULL;
        derive(trail, target ? pipe_window_part(target, TILE_BUFFER)->results[0] : op->results[i]);
    }
}

static bool stores(const struct tile_op *op) {
    if (op->opcode == TILE_ATOMIC)
        return op->attributes[0] != TILE_ATOMIC_LOAD && op->attributes[0] != TILE_ATOMIC_POLL;
    return op->opcode == TILE_STORE || op->opcode == TILE_STORE_BLOCK;
}

static void follow(struct tile_op *op, void *context) {
    struct trail *trail = context;
    bool has_derived = false;
    if (stores(op))
        trail->is_written |= trail->is_derived[op->operands[ACCESS_POINTER]->id];
    for (size_t i = 0; i < op->n_operands; i++)
        has_derived |= trail->is_derived[op->operands[i]->id];
    if (!has_derived || tile_opcodes[op->opcode].traits & (TILE_READS | TILE_WRITES))
        return;
    if (op->opcode == TILE_PUT)
        derive(trail, op->operands[0]);
    else if (op->opcode == TILE_YIELD && op->parent->owner)
        derive_results(trail, op->parent->owner);
    else
        derive_results(trail, op);
    for (size_t i = 0; i < op->n_blocks; i++)
        for (size_t k = 0; k < op->blocks[i]->n_arguments; k++)
            derive(trail, op->blocks[i]->arguments[k]);
}

static bool is_written(struct tile_program *program, const struct tile_value *pointer,
                       bool *scratch) {
    struct trail trail = {memset(scratch, 0, program->n_values)};
    for (derive(&trail, pointer); trail.has_grown && !trail.is_written;) {
        trail.has_grown = false;
        tile_visit_block(program->body, follow, &trail);
    }
    return trail.is_written;
}

void parameters_describe(struct tile_program *program, struct binary *binary) {
    bool *scratch = TILE_NEW(program, bool, program->n_values);
    binary->n_parameters = program->body->n_arguments;
    binary->parameters = TILE_NEW(program, struct parameter, binary->n_parameters);
    for (size_t i = 0; i < binary->n_parameters; i++) {
        const struct tile_value *value = program->body->arguments[i];
        struct parameter *parameter = &binary->parameters[i];
        parameter->n_bytes = stored_element_bytes(value->type.element);
        parameter->offset = round_up(binary->n_argument_bytes, parameter->n_bytes);
        binary->n_argument_bytes = parameter->offset + parameter->n_bytes;
        if (value->type.element != TILE_PTR)
            continue;
        char name[96];
        if (value->name)
            snprintf(name, sizeof name, "%.50s.%.40s", program->name, value->name);
        else
            snprintf(name, sizeof name, "%.50s.%zu", program->name, i);
        if (!(parameter->name = keep_name(name)))
            tile_fail(program, program->reading, ISOTILE_ERR_MEMORY, "out of memory");
        parameter->is_written = is_written(program, value, scratch);
    }
}
