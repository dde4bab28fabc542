/* Constants and elementwise operations. */
#include "tile/ttir/import.h"

#include "base/c_locale.h"

#include <stdlib.h>

static double read_real(struct import *i, struct slice text) {
    char *copy = tile_copy_text(i->program, text.data, text.size), *end = copy;
    locale_t callers = c_locale_enter();
    double number = strtod(copy, &end);
    c_locale_leave(callers);
    if (*end)
        tile_malformed(i->program, "`%.*s` is not a number", SLICE(text));
    return number;
}

static void constant(struct import *i) {
    const struct ttir_attribute *named = ttir_find(i->op, "value");
    if (!named && i->op->n_attributes == 0)
        tile_malformed(i->program, "arith.constant lacks its value");
    struct scanner s = scanner_of_slice(i->program, named ? named->value : i->op->attributes->key);
    struct tile_type type =
        i->op->n_types ? import_last_type(i) : (struct tile_type){TILE_I1, i->program->scalar};
    if (scanner_take(&s, "dense<") && (scanner_sees(&s, "[") || scanner_sees(&s, "\"")))
        import_refuse(i, "with elements that differ");
    struct tile_value *scalar;
    bool is_true = scanner_take(&s, "true");
    if (is_true || scanner_take(&s, "false"))
        scalar = tile_constant(i->b, type.element, is_true);
    else if (tile_is_float(type.element) && !scanner_sees(&s, "0x"))
        scalar = tile_number(i->b, type.element, read_real(i, scanner_atom(&s)));
    else
        scalar = tile_constant(i->b, type.element, scanner_integer(&s));
    if (scanner_peek(&s) && !scanner_sees(&s, ">") && !scanner_sees(&s, ":"))
        scanner_fail(&s, "the end of the constant");
    import_give(i, tile_broadcast(i->b, scalar, type.shape));
}

static void poison(struct import *i) {
    struct tile_type type = import_last_type(i);
    import_give(i, tile_broadcast(i->b, tile_constant(i->b, type.element, 0), type.shape));
}

static void plain(struct import *i) {
    struct tile_op *op = tile_new_op(i->b, (enum tile_opcode)i->rule->parameter, i->n_in, i->in);
    import_give(i, tile_finish(i->b, op, i->in[i->n_in - 1]->type.element));
}

static void compare_integers(struct import *i) {
    static const enum tile_opcode opcodes[] = {TILE_EQ, TILE_NE,  TILE_LT,  TILE_LE,  TILE_LT,
                                               TILE_LE, TILE_ULT, TILE_ULE, TILE_ULT, TILE_ULE};
    size_t kind =
        ttir_choice(i->program, i->op, "predicate",
                    TTIR_NAMES("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"));
    bool is_greater = kind >= 4 && kind % 4 < 2;
    import_give(i, tile_binary(i->b, opcodes[kind], i->in[is_greater], i->in[!is_greater]));
}

static struct tile_value *compare_ordered(struct tile_builder *b, size_t kind, struct tile_value *x,
                                          struct tile_value *y) {
    static const enum tile_opcode opcodes[] = {TILE_LT, TILE_EQ, TILE_LT, TILE_LE,
                                               TILE_LT, TILE_LE, TILE_LT, TILE_LE};
    bool is_greater = kind == 2 || kind == 3;
    struct tile_value *one = tile_binary(b, opcodes[kind], is_greater ? y : x, is_greater ? x : y);
    if (kind == 0)
        return tile_immediate(b, TILE_AND, one, 0);
    return kind < 6 ? one : tile_binary(b, TILE_OR, one, tile_binary(b, TILE_LT, y, x));
}

/* Each unordered comparison denies an ordered one. */
static void compare_floats(struct import *i) {
    static const size_t denied[] = {6, 5, 4, 3, 2, 1, 7, 0};
    size_t kind = ttir_choice(i->program, i->op, "predicate",
                              TTIR_NAMES("false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord",
                                         "ueq", "ugt", "uge", "ult", "ule", "une", "uno", "true"));
    struct tile_value *ordered =
        compare_ordered(i->b, kind < 8 ? kind : denied[kind - 8], i->in[0], i->in[1]);
    import_give(i, kind < 8 ? ordered : tile_immediate(i->b, TILE_XOR, ordered, -1));
}

static void cast(struct import *i) {
    import_give(i, tile_cast(i->b, (enum tile_opcode)i->rule->parameter, i->in[0],
                             import_last_type(i).element));
}

/* Rounding towards zero takes one step back wherever rounding to the nearest went away from it. */
static void cast_float(struct import *i) {
    struct tile_builder *b = i->b;
    enum tile_element to = import_last_type(i).element;
    struct tile_value *x = i->in[0], *result = tile_cast(b, TILE_CONVERT, x, to);
    if (ttir_find(i->op, "rounding") &&
        ttir_choice(i->program, i->op, "rounding", TTIR_NAMES("rtz", "rtne")) == 0) {
        struct tile_value *back = tile_cast(b, TILE_CONVERT, result, x->type.element);
        struct tile_value *size = tile_unary(b, TILE_ABS, x);
        struct tile_value *grew = tile_binary(b, TILE_LT, size, tile_unary(b, TILE_ABS, back));
        struct tile_value *bits = tile_cast(b, TILE_BITCAST, result, tile_bits_element(to));
        bits = tile_binary(b, TILE_ADD, bits, tile_cast(b, TILE_CONVERT, grew, bits->type.element));
        result = tile_cast(b, TILE_BITCAST, bits, to);
    }
    import_give(i, result);
}

static void clamp(struct import *i) {
    const struct ttir_attribute *nan = ttir_find(i->op, "propagateNan");
    bool propagates = nan && nan->value.size && !strchr("0n", nan->value.data[0]);
    struct tile_value *raised =
        tile_binary(i->b, propagates ? TILE_MAXIMUM : TILE_MAX, i->in[0], i->in[1]);
    import_give(i, tile_binary(i->b, propagates ? TILE_MINIMUM : TILE_MIN, raised, i->in[2]));
}

struct tile_value *import_math(struct tile_builder *b, const char *name, size_t n_arguments,
                               struct tile_value **arguments) {
    struct tile_op *op = tile_new_op(b, TILE_MATH, n_arguments, arguments);
    op->text = name;
    return tile_finish(b, op, arguments[0]->type.element);
}

static void math(struct import *i) {
    import_give(i, import_math(i->b, strchr(i->rule->name, '.') + 1, 1, i->in));
}

static void reciprocal_root(struct import *i) {
    struct tile_value *one = tile_number(i->b, i->in[0]->type.element, 1);
    import_give(i, tile_binary(i->b, TILE_DIV, one, tile_unary(i->b, TILE_SQRT, i->in[0])));
}

static void nothing(struct import *i UNUSED) {
}

#define INTEGERS(name, n, opcode)                                                                  \
    { name, plain, n, n, opcode, TILE_ON_INTEGERS }
#define FLOATS(name, n, opcode)                                                                    \
    { name, plain, n, n, opcode, TILE_ON_FLOATS }
#define MATH(name)                                                                                 \
    { name, math, 1, 1, 0, TILE_ON_FLOATS }

const struct import_rule arithmetic_rules[] = {
    {"arith.constant", constant},
    {"ub.poison", poison},
    {"llvm.intr.assume", nothing, 1, ANY_NUMBER},
    INTEGERS("arith.addi", 2, TILE_ADD),
    INTEGERS("arith.subi", 2, TILE_SUB),
    INTEGERS("arith.muli", 2, TILE_MUL),
    INTEGERS("arith.divsi", 2, TILE_DIV),
    INTEGERS("arith.divui", 2, TILE_UDIV),
    INTEGERS("arith.remsi", 2, TILE_REM),
    INTEGERS("arith.remui", 2, TILE_UREM),
    INTEGERS("arith.minsi", 2, TILE_MIN),
    INTEGERS("arith.maxsi", 2, TILE_MAX),
    INTEGERS("arith.minui", 2, TILE_UMIN),
    INTEGERS("arith.maxui", 2, TILE_UMAX),
    INTEGERS("arith.andi", 2, TILE_AND),
    INTEGERS("arith.ori", 2, TILE_OR),
    INTEGERS("arith.xori", 2, TILE_XOR),
    INTEGERS("arith.shli", 2, TILE_SHL),
    INTEGERS("arith.shrsi", 2, TILE_SHR),
    INTEGERS("arith.shrui", 2, TILE_USHR),
    INTEGERS("tt.mulhiui", 2, TILE_MULHI),
    INTEGERS("math.absi", 1, TILE_ABS),
    FLOATS("arith.addf", 2, TILE_ADD),
    FLOATS("arith.subf", 2, TILE_SUB),
    FLOATS("arith.mulf", 2, TILE_MUL),
    FLOATS("arith.divf", 2, TILE_DIV),
    FLOATS("tt.precise_divf", 2, TILE_DIV),
    FLOATS("tt.approx_divf", 2, TILE_DIV),
    FLOATS("arith.remf", 2, TILE_REM),
    FLOATS("arith.minnumf", 2, TILE_MIN),
    FLOATS("arith.maxnumf", 2, TILE_MAX),
    FLOATS("arith.minimumf", 2, TILE_MINIMUM),
    FLOATS("arith.maximumf", 2, TILE_MAXIMUM),
    FLOATS("arith.negf", 1, TILE_NEG),
    FLOATS("math.absf", 1, TILE_ABS),
    FLOATS("math.sqrt", 1, TILE_SQRT),
    FLOATS("tt.precise_sqrt", 1, TILE_SQRT),
    FLOATS("math.floor", 1, TILE_FLOOR),
    FLOATS("math.ceil", 1, TILE_CEIL),
    FLOATS("math.fma", 3, TILE_FMA),
    MATH("math.exp"),
    MATH("math.exp2"),
    MATH("math.log"),
    MATH("math.log2"),
    MATH("math.sin"),
    MATH("math.cos"),
    MATH("math.erf"),
    MATH("math.tanh"),
    {"math.rsqrt", reciprocal_root, 1, 1, 0, TILE_ON_FLOATS},
    {"tt.clampf", clamp, 3, 3, 0, TILE_ON_FLOATS},
    {"arith.cmpi", compare_integers, 2, 2, 0, TILE_ON_INTEGERS},
    {"arith.cmpf", compare_floats, 2, 2, 0, TILE_ON_FLOATS},
    {"arith.select", plain, 3, 3, TILE_SELECT},
    {"arith.extsi", cast, 1, 1, TILE_CONVERT, TILE_ON_INTEGERS},
    {"arith.extui", cast, 1, 1, TILE_UCONVERT, TILE_ON_INTEGERS},
    {"arith.trunci", cast, 1, 1, TILE_CONVERT, TILE_ON_INTEGERS},
    {"arith.sitofp", cast, 1, 1, TILE_CONVERT, TILE_ON_INTEGERS},
    {"arith.uitofp", cast, 1, 1, TILE_UCONVERT, TILE_ON_INTEGERS},
    {"arith.extf", cast, 1, 1, TILE_CONVERT, TILE_ON_FLOATS},
    {"arith.truncf", cast, 1, 1, TILE_CONVERT, TILE_ON_FLOATS},
    {"arith.fptosi", cast, 1, 1, TILE_CONVERT, TILE_ON_FLOATS},
    {"arith.fptoui", cast, 1, 1, TILE_UCONVERT, TILE_ON_FLOATS},
    {"tt.fp_to_fp", cast_float, 1, 1, 0, TILE_ON_FLOATS},
    {"arith.bitcast", cast, 1, 1, TILE_BITCAST},
    {"tt.bitcast", cast, 1, 1, TILE_BITCAST},
    {"tt.int_to_ptr", cast, 1, 1, TILE_BITCAST},
    {"tt.ptr_to_int", cast, 1, 1, TILE_BITCAST},
    {"tt.extern_elementwise", import_library_call, 1, 4},
    {0},
};
