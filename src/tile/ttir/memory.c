/* Operations that reach outside the program: to memory, the grid or the user. */
#include "tile/ttir/import.h"

/* What the first operand points to. In memory, an i1 is a byte. */
static enum tile_element pointee(struct import *i) {
    enum tile_element element = TILE_ELEMENT_COUNT;
    if (i->op->n_types)
        ttir_type(i->program, i->op->types[0], &element);
    if (element == TILE_ELEMENT_COUNT || i->in[0]->type.element != TILE_PTR)
        tile_malformed(i->program, "%s needs a pointer", i->rule->name);
    return element;
}

static void add_to_pointer(struct import *i) {
    import_give(i, tile_addptr(i->b, i->in[0], i->in[1],
                               (int64_t)div_up(tile_elements[pointee(i)].n_bits, 8)));
}

static struct tile_value *optional(struct import *i, size_t index, enum tile_element element,
                                   int64_t bits) {
    if (index < i->n_in && i->in[index]->type.element != element)
        tile_malformed(i->program, "an operand of %s must be %s", i->rule->name,
                       tile_elements[element].name);
    return index < i->n_in ? tile_unsplat(i->in[index]) : tile_constant(i->b, element, bits);
}

/* `mask` and `value` are numbers of operands, which may be absent. */
static struct tile_op *new_access(struct import *i, enum tile_opcode opcode, size_t mask,
                                  size_t value) {
    struct tile_value *operands[] = {i->in[0], optional(i, mask, TILE_I1, 1), NULL};
    operands[ACCESS_VALUE] = optional(i, value, pointee(i), 0);
    if (pointee(i) == TILE_I1)
        operands[ACCESS_VALUE] = tile_cast(i->b, TILE_UCONVERT, operands[ACCESS_VALUE], TILE_I8);
    return tile_new_op(i->b, opcode, COUNT_OF(operands), operands);
}

static struct tile_value *insert_with_result(struct import *i, struct tile_op *op) {
    tile_add_result(
        i->program, op,
        (struct tile_type){op->operands[ACCESS_VALUE]->type.element, i->in[0]->type.shape});
    struct tile_value *result = tile_insert(i->b, op);
    return pointee(i) == TILE_I1 ? tile_immediate(i->b, TILE_NE, result, 0) : result;
}

static void store(struct import *i) {
    tile_insert(i->b, new_access(i, TILE_STORE, 2, 1));
}

/* All are sequentially consistent, whatever they ask for. */
static struct tile_value *atomic(struct import *i, int64_t kind, size_t mask, size_t value) {
    struct tile_op *op = new_access(i, TILE_ATOMIC, mask, value);
    tile_add_operand(i->program, op,
                     kind == TILE_ATOMIC_COMPARE ? i->in[1]
                     : kind == TILE_ATOMIC_POLL  ? optional(i, 2, TILE_I64, -1)
                                                 : op->operands[ACCESS_VALUE]);
    tile_add_attribute(i->program, op, kind);
    return insert_with_result(i, op);
}

/* A volatile load of a few elements watches a flag, so what follows must see what was stored before
 * that flag was raised. */
static void load(struct import *i) {
    bool is_volatile = ttir_is_set(i->op, "isVolatile");
    if (is_volatile && i->in[0]->type.shape->count <= TILE_MOST_ORDERING_ELEMENTS) {
        struct tile_value *seen = atomic(i, TILE_ATOMIC_LOAD, 1, SIZE_MAX);
        import_give(
            i, tile_select(i->b, optional(i, 1, TILE_I1, 1), seen, optional(i, 2, pointee(i), 0)));
        return;
    }
    if (is_volatile)
        tile_insert(i->b, tile_new_op(i->b, TILE_FENCE, 0, NULL));
    import_give(i, insert_with_result(i, new_access(i, TILE_LOAD, 1, 2)));
}

static void atomic_update(struct import *i) {
    static const int64_t kinds[] = {-1,
                                    TILE_AND,
                                    TILE_OR,
                                    TILE_XOR,
                                    TILE_ADD,
                                    TILE_ADD,
                                    TILE_MAX,
                                    TILE_MIN,
                                    TILE_UMAX,
                                    TILE_UMIN,
                                    TILE_ATOMIC_EXCHANGE};
    size_t kind = ttir_choice(
        i->program, i->op, "atomic_rmw_op",
        TTIR_NAMES("", "and", "or", "xor", "add", "fadd", "max", "min", "umax", "umin", "exch"));
    import_give(i, atomic(i, kinds[kind], 2, 1));
}

static void atomic_compare(struct import *i) {
    import_give(i, atomic(i, TILE_ATOMIC_COMPARE, SIZE_MAX, 2));
}

static void load_atomically(struct import *i) {
    import_give(i, atomic(i, TILE_ATOMIC_LOAD, 1, SIZE_MAX));
}

static void store_atomically(struct import *i) {
    atomic(i, TILE_ATOMIC_EXCHANGE, 2, 1);
}

static void poll(struct import *i) {
    import_give(i, tile_binary(i->b, TILE_EQ, atomic(i, TILE_ATOMIC_POLL, SIZE_MAX, 1), i->in[1]));
}

/* A program is one thread here. */
static void barrier(struct import *i UNUSED) {
}

static void ask_grid(struct import *i) {
    size_t axis = ttir_choice(i->program, i->op, "axis", TTIR_NAMES("x", "y", "z"));
    import_give(
        i, tile_launch_value(i->b, (enum tile_launch_value)((size_t)i->rule->parameter + axis)));
}

static void print(struct import *i) {
    struct tile_op *op =
        tile_new_speaker(i->b, TILE_PRINT, ttir_string(i->program, i->op, "prefix"));
    int64_t *is_signed;
    size_t n_given = ttir_integers(i->program, i->op, "isSigned", &is_signed);
    for (size_t n = 0; n < i->n_in; n++) {
        tile_add_operand(i->program, op, i->in[n]);
        tile_add_attribute(i->program, op,
                           ttir_is_set(i->op, "hex")      ? 'x'
                           : n < n_given && !is_signed[n] ? 'u'
                                                          : 'd');
    }
    tile_insert(i->b, op);
}

static void assertion(struct import *i) {
    struct tile_op *op =
        tile_new_speaker(i->b, TILE_ASSERT, ttir_string(i->program, i->op, "message"));
    tile_add_operand(i->program, op, i->in[0]);
    tile_insert(i->b, op);
}

const struct import_rule memory_rules[] = {
    {"tt.addptr", add_to_pointer, 2, 2},
    {"tt.load", load, 1, 3},
    {"tt.store", store, 2, 3},
    {"tt.atomic_rmw", atomic_update, 2, 3},
    {"tt.atomic_cas", atomic_compare, 3, 3},
    {"tt.atomic_load", load_atomically, 1, 2},
    {"tt.atomic_store", store_atomically, 2, 3},
    {"tt.atomic_poll", poll, 2, 3},
    {"gpu.barrier", barrier},
    {"ttg.barrier", barrier},
    {"tt.get_program_id", ask_grid, 0, 0, TILE_PROGRAM_ID},
    {"tt.get_num_programs", ask_grid, 0, 0, TILE_GRID},
    {"tt.print", print, 0, ANY_NUMBER},
    {"tt.assert", assertion, 1, 1},
    {0},
};
