/* The rules of each operation. Later stages rely on them and check nothing. */
#include "tile/ir/view.h"
#include "tile/ir/walk.h"
#include "tile/math/functions.h"

#include "ops/fmath.h"

struct subject {
    struct tile_program *program;
    const struct tile_op *op;
};

void tile_refuse(struct tile_program *program, const struct tile_op *op, const char *rule) {
    tile_fail(program, op->location, ISOTILE_ERR_FORMAT, "%s: %s", tile_opcodes[op->opcode].name,
              rule);
}

#define DEMAND(condition, rule) ((condition) ? (void)0 : tile_refuse(s.program, s.op, rule))
#define TYPES_DIFFER "the types of its operands and results do not agree"

static void demand_counts(struct subject s, size_t n_results, size_t n_attributes,
                          size_t n_blocks) {
    DEMAND(s.op->n_results == n_results, "wrong number of results");
    DEMAND(s.op->n_attributes == n_attributes, "wrong number of attributes");
    DEMAND(s.op->n_blocks == n_blocks, "wrong number of blocks");
}

/* A scalar, or with that shape a tile. */
static bool fits(const struct tile_value *value, enum tile_element element,
                 const struct tile_shape *shape) {
    return value->type.element == element && (tile_is_scalar(value) || value->type.shape == shape);
}

static void demand_same(struct subject s, struct tile_value *const *a, size_t n_a,
                        struct tile_value *const *b, size_t n_b, size_t skipped_a,
                        size_t skipped_b) {
    DEMAND(n_a >= skipped_a && n_b >= skipped_b && n_a - skipped_a == n_b - skipped_b,
           "a block takes or yields the wrong number of values");
    for (size_t i = 0; i < n_a - skipped_a; i++)
        DEMAND(tile_same_type(a[skipped_a + i]->type, b[skipped_b + i]->type),
               "a block takes or yields a value of the wrong type");
}

static void demand_results_from(struct subject s, const struct tile_block *block, size_t skipped) {
    demand_same(s, block->last->operands, block->last->n_operands, s.op->results, s.op->n_results,
                skipped, 0);
}

static void verify_elementwise(struct subject s) {
    const struct tile_op *op = s.op;
    unsigned traits = tile_opcodes[op->opcode].traits;
    demand_counts(s, 1, op->opcode == TILE_ADDPTR, 0);
    if (op->opcode == TILE_MATH) {
        const struct tile_function *function = op->text ? tile_find_function(op->text) : NULL;
        DEMAND(function && function->n_arguments == op->n_operands, "there is no such function");
    }
    struct tile_type result = op->results[0]->type;
    enum tile_element last = op->operands[op->n_operands - 1]->type.element;
    bool has_shape = result.shape->rank == 0;
    for (size_t i = 0; i < op->n_operands; i++) {
        enum tile_element first = op->opcode == TILE_SELECT   ? TILE_I1
                                  : op->opcode == TILE_ADDPTR ? TILE_PTR
                                                              : last;
        DEMAND(fits(op->operands[i], i == 0 ? first : last, result.shape), TYPES_DIFFER);
        has_shape |= op->operands[i]->type.shape == result.shape;
    }
    DEMAND(has_shape, TYPES_DIFFER);
    if (op->opcode == TILE_BITCAST) {
        DEMAND(tile_elements[last].n_bits == tile_elements[result.element].n_bits, TYPES_DIFFER);
    } else if (op->opcode == TILE_CONVERT || op->opcode == TILE_UCONVERT) {
        DEMAND(last != TILE_PTR && result.element != TILE_PTR, TYPES_DIFFER);
    } else if (op->opcode == TILE_ADDPTR) {
        DEMAND(tile_is_integer(last) && result.element == TILE_PTR, TYPES_DIFFER);
    } else {
        DEMAND(result.element == (traits & TILE_COMPARES ? TILE_I1 : last), TYPES_DIFFER);
        DEMAND(op->opcode == TILE_SELECT || (tile_is_float(last) && traits & TILE_ON_FLOATS) ||
                   (tile_is_integer(last) && traits & TILE_ON_INTEGERS),
               "it does not work on this type");
        DEMAND(op->opcode != TILE_MULHI || last >= TILE_I32, "it does not work on this type");
    }
}

void tile_verify_layout(struct tile_program *program, const struct tile_op *op,
                        const struct tile_shape *shape, const struct tile_shape *source) {
    struct subject s = {program, op};
    for (size_t i = 0; i < op->n_attributes; i++)
        DEMAND(op->attributes[i] == (int32_t)op->attributes[i], "a stride is too large");
    int64_t lowest = op->attributes[0], highest = lowest;
    for (size_t axis = 0; axis < shape->rank; axis++) {
        int64_t stride = op->attributes[1 + axis];
        DEMAND(stride == 0 || shape->dims[axis] > 1, "an axis of extent 1 has a stride");
        *(stride < 0 ? &lowest : &highest) += stride * (shape->dims[axis] - 1);
    }
    DEMAND(!source || (lowest >= 0 && (size_t)highest < source->count),
           "it reaches outside its source");
}

static void verify_layout(struct subject s) {
    const struct tile_op *op = s.op;
    DEMAND(op->n_results == 1, "wrong number of results");
    struct tile_type result = op->results[0]->type;
    demand_counts(s, 1, 1 + result.shape->rank, 0);
    if (op->opcode == TILE_IOTA) {
        tile_verify_layout(s.program, op, result.shape, NULL);
        DEMAND(result.element == TILE_I32 && result.shape->rank > 0, TYPES_DIFFER);
        return;
    }
    DEMAND(op->n_operands == 1 || (op->n_operands == 2 && fits(op->operands[1], TILE_I32, NULL)),
           "wrong operands");
    DEMAND(op->operands[0]->type.element == result.element, TYPES_DIFFER);
    tile_verify_layout(s.program, op, result.shape, op->operands[0]->type.shape);
}

static void verify_dot(struct subject s) {
    demand_counts(s, 1, 0, 0);
    struct tile_type a = s.op->operands[0]->type, b = s.op->operands[1]->type;
    struct tile_type c = s.op->results[0]->type;
    size_t rank = c.shape->rank;
    DEMAND(rank >= 2 && rank <= 3 && a.shape->rank == rank && b.shape->rank == rank,
           "its operands must all have two axes, or all three");
    DEMAND(a.shape->dims[rank - 1] == b.shape->dims[rank - 2] &&
               a.shape->dims[rank - 2] == c.shape->dims[rank - 2] &&
               b.shape->dims[rank - 1] == c.shape->dims[rank - 1] &&
               (rank == 2 ||
                (a.shape->dims[0] == c.shape->dims[0] && b.shape->dims[0] == c.shape->dims[0])),
           "the shapes of its operands do not agree");
    bool are_floats =
        tile_is_float(a.element) && tile_is_float(b.element) && tile_is_float(c.element);
    bool are_bytes = a.element == TILE_I8 && b.element == TILE_I8 && c.element == TILE_I32;
    DEMAND(fits(s.op->operands[2], c.element, c.shape) && (are_floats || are_bytes), TYPES_DIFFER);
}

static void verify_fold(struct subject s) {
    const struct tile_op *op = s.op;
    size_t n = op->n_operands;
    bool is_partial = op->opcode == TILE_REDUCE && op->n_attributes == 2;
    demand_counts(s, n, (op->opcode == TILE_REDUCE) + is_partial, 1);
    DEMAND(n > 0 && !tile_is_scalar(op->operands[0]), "it needs a tile");
    const struct tile_shape *shape = op->operands[0]->type.shape, *result = shape;
    if (op->opcode == TILE_REDUCE) {
        DEMAND((uint64_t)op->attributes[0] < shape->rank, "there is no such axis");
        DEMAND(!is_partial ||
                   (op->attributes[1] == SUM_LANES && shape->dims[op->attributes[0]] >= SUM_LANES),
               "it can keep 16 partial results, of an axis that has so many");
        result =
            tile_resized(s.program, shape, (size_t)op->attributes[0], is_partial ? SUM_LANES : 0);
    }
    const struct tile_block *combiner = op->blocks[0];
    DEMAND(combiner->n_arguments == 2 * n && combiner->last->n_operands == n,
           "its block must take two values and yield one for each operand");
    for (size_t i = 0; i < n; i++) {
        enum tile_element element = op->operands[i]->type.element;
        DEMAND(op->operands[i]->type.shape == shape &&
                   tile_same_type(op->results[i]->type, (struct tile_type){element, result}) &&
                   fits(combiner->arguments[i], element, NULL) &&
                   fits(combiner->arguments[n + i], element, NULL) &&
                   fits(combiner->last->operands[i], element, NULL),
               TYPES_DIFFER);
    }
    for (const struct tile_op *inner = combiner->first; inner->next; inner = inner->next)
        DEMAND((tile_is_elementwise(inner) || inner->opcode == TILE_CONSTANT) &&
                   tile_is_scalar(inner->results[0]),
               "its block may only have arithmetic on scalars");
}

static void verify_access(struct subject s) {
    const struct tile_op *op = s.op;
    demand_counts(s, op->opcode != TILE_STORE, op->opcode == TILE_ATOMIC, 0);
    struct tile_type pointer = op->operands[ACCESS_POINTER]->type;
    enum tile_element element = op->operands[ACCESS_VALUE]->type.element;
    DEMAND(pointer.element == TILE_PTR || pointer.element == TILE_I64, "it needs a pointer");
    DEMAND(fits(op->operands[ACCESS_MASK], TILE_I1, pointer.shape) && element != TILE_I1,
           TYPES_DIFFER);
    bool polls = op->opcode == TILE_ATOMIC && op->attributes[0] == TILE_ATOMIC_POLL;
    for (size_t i = ACCESS_VALUE; i < op->n_operands; i++)
        DEMAND(
            fits(op->operands[i], polls && i == ATOMIC_TIMEOUT ? TILE_I64 : element, pointer.shape),
            TYPES_DIFFER);
    DEMAND(!op->n_results ||
               tile_same_type(op->results[0]->type, (struct tile_type){element, pointer.shape}),
           TYPES_DIFFER);
    if (op->opcode == TILE_ATOMIC) {
        int64_t kind = op->attributes[0];
        unsigned needed = tile_is_float(element) ? TILE_ON_FLOATS : TILE_ON_INTEGERS;
        DEMAND((kind >= TILE_ATOMIC_LOAD && kind <= TILE_ATOMIC_COMPARE) ||
                   (kind >= TILE_ADD && kind <= TILE_XOR && tile_opcodes[kind].traits & needed),
               "it cannot do that to this type");
    }
}

static void verify_block_access(struct subject s) {
    const struct tile_op *op = s.op;
    demand_counts(s, op->opcode == TILE_LOAD_BLOCK, 1, op->n_blocks > 0);
    DEMAND(op->n_operands > BLOCK_STRIDES, "wrong number of operands");
    struct tile_type type = tile_accessed(op)->type;
    DEMAND(op->n_operands == BLOCK_STRIDES + 3 * type.shape->rank, "wrong number of operands");
    DEMAND((uint64_t)op->attributes[0] <= TILE_BORROWS_FRONT, "wrong attribute");
    bool has_pointer = s.program->has_buffers && fits(op->operands[ACCESS_POINTER], TILE_PTR, NULL);
    for (size_t i = has_pointer; i < op->n_operands; i++)
        DEMAND(i == ACCESS_VALUE
                   ? !op->n_results || fits(op->operands[i], type.element, NULL)
                   : fits(op->operands[i], i == ACCESS_MASK ? TILE_I1 : TILE_I64, NULL),
               TYPES_DIFFER);
    DEMAND(op->n_blocks || tile_equals(op->operands[ACCESS_MASK], -1), "its guard needs a block");
    if (op->n_blocks)
        demand_results_from(s, op->blocks[0], 0);
}

static void verify_speaker(struct subject s) {
    const struct tile_op *op = s.op;
    DEMAND(op->n_operands >= SPEAKER_VALUES && op->text, "it needs the program's ids and a text");
    for (size_t i = 0; i < SPEAKER_VALUES; i++)
        DEMAND(fits(op->operands[i], TILE_I32, NULL), TYPES_DIFFER);
    struct tile_value *const *values = op->operands + SPEAKER_VALUES;
    size_t n = op->n_operands - SPEAKER_VALUES;
    if (op->opcode == TILE_PRINT) {
        demand_counts(s, 0, n, 0);
    } else if (op->opcode == TILE_ASSERT) {
        demand_counts(s, 0, 0, 0);
        DEMAND(values[0]->type.element == TILE_I1, TYPES_DIFFER);
    } else {
        demand_counts(s, 0, max_size(2, op->n_attributes), 0);
        DEMAND(values[0]->type.element == TILE_I64 &&
                   fits(values[1], TILE_I1, values[0]->type.shape),
               TYPES_DIFFER);
        DEMAND(op->attributes[0] > 0 && op->attributes[0] <= 8, "wrong size");
        for (size_t i = 1; i < op->n_attributes; i++)
            DEMAND((uint64_t)op->attributes[i] < s.program->body->n_arguments,
                   "there is no such parameter");
    }
}

static void verify_loop(struct subject s) {
    const struct tile_op *op = s.op;
    bool is_for = op->opcode == TILE_FOR;
    demand_counts(s, op->n_results, 0, is_for ? 1 : 2);
    const struct tile_block *head = op->blocks[0], *body = op->blocks[!is_for];
    demand_same(s, op->operands, op->n_operands, head->arguments, head->n_arguments,
                is_for ? FOR_CARRIED : 0, is_for);
    demand_same(s, body->last->operands, body->last->n_operands, head->arguments, head->n_arguments,
                0, is_for);
    demand_results_from(s, head, !is_for);
    if (!is_for) {
        DEMAND(fits(head->last->operands[0], TILE_I1, NULL), "its condition must be an i1");
        demand_same(s, body->arguments, body->n_arguments, op->results, op->n_results, 0, 0);
        return;
    }
    struct tile_type counter = body->arguments[0]->type;
    for (size_t i = 0; i < FOR_CARRIED; i++)
        DEMAND(tile_is_integer(counter.element) && counter.shape->rank == 0 &&
                   tile_same_type(op->operands[i]->type, counter),
               "its bounds and step must be integers of one type");
}

static void verify_unique(struct subject s) {
    const struct tile_op *op = s.op;
    demand_counts(s, 1, op->n_operands == 0, 0);
    struct tile_type result = op->results[0]->type;
    struct tile_value *const *in = op->operands;
    if (op->opcode == TILE_CONSTANT)
        DEMAND(result.shape->rank == 0 &&
                   op->attributes[0] == tile_wrap(result.element, (uint64_t)op->attributes[0]),
               TYPES_DIFFER);
    else if (op->opcode == TILE_LAUNCH)
        DEMAND((uint64_t)op->attributes[0] < TILE_LAUNCH_VALUE_COUNT &&
                   fits(op->results[0],
                        op->attributes[0] < TILE_FIRST_PROGRAM ? TILE_I32 : TILE_I64, NULL),
               TYPES_DIFFER);
    else if (op->opcode == TILE_TAKE)
        DEMAND(result.shape->rank > 0 && !tile_is_scalar(in[0]) &&
                   in[0]->type.element == result.element &&
                   tile_same_type(in[1]->type, (struct tile_type){TILE_I32, result.shape}),
               TYPES_DIFFER);
    else if (op->opcode == TILE_PREFIX_SUM)
        DEMAND(result.element == TILE_F32 && result.shape->rank > 0 &&
                   tile_same_type(in[0]->type, result),
               TYPES_DIFFER);
    else
        DEMAND(result.element == TILE_I32 && result.shape->rank == 1 &&
                   tile_is_integer(in[0]->type.element) && fits(in[1], TILE_I1, in[0]->type.shape),
               TYPES_DIFFER);
}

static void verify_if_or_group(struct subject s) {
    const struct tile_op *op = s.op;
    bool is_if = op->opcode == TILE_IF;
    demand_counts(s, op->n_results, is_if ? 0 : op->n_attributes, is_if ? 2 : 1);
    if (op->n_attributes)
        tile_verify_group_mode(s.program, op);
    DEMAND(!is_if || fits(op->operands[0], TILE_I1, NULL), "its condition must be an i1");
    for (size_t i = 0; i < op->n_blocks; i++)
        demand_results_from(s, op->blocks[i], 0);
}

static void verify_bare(struct subject s) {
    demand_counts(s, 0, 0, 0);
}

/* For all but the elementwise operations and Ascend's. */
static void (*const verifiers[TILE_OPCODE_COUNT])(struct subject s) = {
    [TILE_CONSTANT] = verify_unique,
    [TILE_LAUNCH] = verify_unique,
    [TILE_TAKE] = verify_unique,
    [TILE_PREFIX_SUM] = verify_unique,
    [TILE_HISTOGRAM] = verify_unique,
    [TILE_IOTA] = verify_layout,
    [TILE_VIEW] = verify_layout,
    [TILE_DOT] = verify_dot,
    [TILE_REDUCE] = verify_fold,
    [TILE_SCAN] = verify_fold,
    [TILE_LOAD] = verify_access,
    [TILE_STORE] = verify_access,
    [TILE_ATOMIC] = verify_access,
    [TILE_LOAD_BLOCK] = verify_block_access,
    [TILE_STORE_BLOCK] = verify_block_access,
    [TILE_PRINT] = verify_speaker,
    [TILE_ASSERT] = verify_speaker,
    [TILE_CHECK] = verify_speaker,
    [TILE_IF] = verify_if_or_group,
    [TILE_GROUP] = verify_if_or_group,
    [TILE_FOR] = verify_loop,
    [TILE_WHILE] = verify_loop,
    [TILE_FENCE] = verify_bare,
    [TILE_YIELD] = verify_bare,
};

void tile_verify_op(struct tile_program *program, const struct tile_op *op) {
    struct subject s = {program, op};
    int n_operands = tile_opcodes[op->opcode].n_operands;
    DEMAND(n_operands < 0 || op->n_operands == (size_t)n_operands, "wrong number of operands");
    for (size_t i = 0; i < op->n_blocks; i++) {
        DEMAND(op->blocks[i]->last && op->blocks[i]->last->opcode == TILE_YIELD,
               "a block does not end with a yield");
        DEMAND(op->blocks[i]->n_arguments == 0 || op->opcode == TILE_REDUCE ||
                   op->opcode == TILE_SCAN || op->opcode == TILE_FOR || op->opcode == TILE_WHILE,
               "its blocks take no arguments");
    }
    if (tile_is_elementwise(op))
        verify_elementwise(s);
    else if (verifiers[op->opcode])
        verifiers[op->opcode](s);
    else
        tile_verify_ascend_op(program, op);
}

static void mark(struct tile_value **values, size_t n, void *note) {
    for (size_t i = 0; i < n; i++)
        values[i]->note = note;
}

/* A value has a note while it is visible. */
static bool is_visible(struct tile_op *op, const struct tile_value *value) {
    return value->note && tile_enclosing(op, tile_home(value)) && !value->replacement;
}

static void verify_block(struct tile_program *program, struct tile_block *block) {
    mark(block->arguments, block->n_arguments, block);
    TILE_EACH_OP (op, block) {
        struct subject s = {program, op};
        DEMAND((op->opcode == TILE_YIELD) == (op == block->last),
               "a block ends with its one yield");
        for (size_t i = 0; i < op->n_operands; i++) {
            DEMAND(is_visible(op, op->operands[i]), "an operand is not defined here");
            DEMAND(!tile_defined_by(op->operands[i], TILE_VARIABLE) ||
                       (i == 0 && (op->opcode == TILE_GET || op->opcode == TILE_PUT)),
                   "a variable is read with `get`");
        }
        for (size_t i = 0; op->targets && i < op->n_results; i++)
            DEMAND(is_visible(op, op->targets[i]) &&
                       tile_same_type(op->targets[i]->type, op->results[i]->type),
                   "a target is not defined here, or has the wrong type");
        tile_verify_op(program, op);
        for (size_t i = 0; i < op->n_blocks; i++)
            verify_block(program, op->blocks[i]);
        mark(op->results, op->n_results, block);
    }
}

void tile_verify(struct tile_program *program) {
    struct tile_block *body = program->body;
    if (!body->last || body->last->opcode != TILE_YIELD)
        tile_fail(program, (struct tile_location){0}, ISOTILE_ERR_FORMAT,
                  "a kernel's block must end with `yield`");
    bool is_sound = body->last->n_operands == 0;
    for (size_t i = 0; i < body->n_arguments; i++)
        is_sound &= tile_is_scalar(body->arguments[i]);
    if (!is_sound)
        tile_fail(program, (struct tile_location){0}, ISOTILE_ERR_FORMAT,
                  "a kernel takes only scalars and pointers, and returns nothing");
    program->reading.file = NULL;
    tile_renumber(program);
    verify_block(program, body);
    tile_renumber(program);
}
