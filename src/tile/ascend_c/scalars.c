/* Types, literals, and the elementwise operations as expressions. Integers narrower than 32 bits,
 * and narrow floats, are widened for an operation and narrowed after it. */
#include "base/c_locale.h"
#include "tile/ascend_c/emitter.h"

#include "tile/run/evaluate.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

static const struct {
    const char *in_variable, *in_buffer;
} types[TILE_ELEMENT_COUNT] = {
    [TILE_I1] = {"bool", "uint8_t"},
    [TILE_I8] = {"uint8_t", "int8_t"},
    [TILE_I16] = {"uint16_t", "int16_t"},
    [TILE_I32] = {"uint32_t", "int32_t"},
    [TILE_I64] = {"uint64_t", "int64_t"},
    [TILE_PTR] = {"uint64_t", "int64_t"},
    [TILE_F8E4] = {"float8_e4m3_t", "float8_e4m3_t"},
    [TILE_F8E5] = {"float8_e5m2_t", "float8_e5m2_t"},
    [TILE_F16] = {"half", "half"},
    [TILE_BF16] = {"bfloat16_t", "bfloat16_t"},
    [TILE_F32] = {"float", "float"},
};

const char *asc_value_type(struct emitter *e, enum tile_element element) {
    if (element == TILE_F64 || (!e->is_950 && (element == TILE_F8E4 || element == TILE_F8E5)))
        asc_refuse(e, NULL, "the chip has no type for %s", tile_elements[element].name);
    return types[element].in_variable;
}

const char *asc_stored_type(struct emitter *e, enum tile_element element) {
    asc_value_type(e, element);
    return types[element].in_buffer;
}

static const char *narrowed(struct emitter *e, enum tile_element element, const char *number) {
    if (element == TILE_F32)
        return number;
    return asc_text(e, "%s(%s)", element == TILE_BF16 ? "to_bfloat16" : asc_value_type(e, element),
                    asc_bare(e, number));
}

static const char *widened(struct emitter *e, enum tile_element element, const char *number) {
    if (element == TILE_F32)
        return number;
    return asc_text(e, "%s(%s)", element == TILE_BF16 ? "from_bfloat16" : "float", number);
}

static const char *float_literal(struct emitter *e, double number) {
    if (isinf(number))
        return number < 0 ? "(-__builtin_inff())" : "__builtin_inff()";
    char digits[32];
    locale_t callers = c_locale_enter();
    snprintf(digits, sizeof digits, "%.9g", number);
    c_locale_leave(callers);
    return asc_text(e, signbit(number) ? "(%s%sf)" : "%s%sf", digits,
                    strpbrk(digits, ".e") ? "" : ".0");
}

static const char *signed_literal(struct emitter *e, int64_t number) {
    return number == INT64_MIN ? "INT64_MIN" : asc_text(e, "%" PRId64, number);
}

const char *asc_literal(struct emitter *e, enum tile_element element, int64_t bits) {
    const char *type = asc_value_type(e, element);
    if (element == TILE_I1)
        return bits ? "true" : "false";
    if (!tile_is_float(element))
        return bits >= 0 ? signed_literal(e, bits)
                         : asc_text(e, "%s(%s)", type, signed_literal(e, bits));
    double number = tile_to_double(element, bits);
    if (isnan(number) || tile_elements[element].n_bits == 8)
        return asc_text(e, "as<%s>(uint%u_t(%#" PRIx64 "))", type, tile_elements[element].n_bits,
                        tile_without_sign(element, bits));
    return narrowed(e, element, float_literal(e, number));
}

const char *asc_scalar(struct emitter *e, const struct tile_value *value) {
    int64_t bits;
    if (tile_is_constant(value, &bits))
        return asc_literal(e, value->type.element, bits);
    return asc_pass(e, asc_value_type(e, value->type.element), asc_text(e, "v%zu", value->id),
                    e->texts[value->id]);
}

const char *asc_signed(struct emitter *e, const struct tile_value *value, const char *text) {
    int64_t bits;
    if (tile_is_constant(value, &bits))
        return signed_literal(e, bits);
    if (value->type.element == TILE_I1)
        return asc_text(e, "(-int32_t(%s))", asc_bare(e, text));
    return asc_text(e, "%s(%s)", asc_stored_type(e, value->type.element), asc_bare(e, text));
}

const char *asc_wide(struct emitter *e, const struct tile_value *value) {
    return asc_signed(e, value, asc_scalar(e, value));
}

const char *asc_as_stored(struct emitter *e, const struct tile_value *value) {
    enum tile_element element = value->type.element;
    const char *text = asc_bare(e, asc_scalar(e, value));
    return tile_is_float(element) ? text : asc_text(e, "%s(%s)", asc_stored_type(e, element), text);
}

const char *asc_define(struct emitter *e, enum tile_element element, const char *expression) {
    const char *name = asc_new_name(e, "t");
    asc_line(e, "const %s %s = %s;", asc_value_type(e, element), name, asc_bare(e, expression));
    return name;
}

/* A sign, or else a helper. */
static const struct form {
    const char *sign, *helper;
} forms[TILE_CONSTANT] = {
    [TILE_ADD] = {"+"},
    [TILE_SUB] = {"-"},
    [TILE_MUL] = {"*"},
    [TILE_DIV] = {"/", "quotient"},
    [TILE_UDIV] = {"/", "quotient"},
    [TILE_REM] = {"%", "modulo"},
    [TILE_UREM] = {"%", "modulo"},
    [TILE_MIN] = {NULL, "smaller"},
    [TILE_UMIN] = {NULL, "smaller"},
    [TILE_MAX] = {NULL, "larger"},
    [TILE_UMAX] = {NULL, "larger"},
    [TILE_MINIMUM] = {NULL, "smaller_or_nan"},
    [TILE_MAXIMUM] = {NULL, "larger_or_nan"},
    [TILE_MULHI] = {NULL, "high_product"},
    [TILE_AND] = {"&"},
    [TILE_OR] = {"|"},
    [TILE_XOR] = {"^"},
    [TILE_SHL] = {"<<", "shifted_left"},
    [TILE_SHR] = {">>", "shifted_right"},
    [TILE_USHR] = {">>", "shifted_right"},
    [TILE_POPCOUNT] = {NULL, "count_ones"},
    [TILE_ABS] = {NULL, "magnitude"},
    [TILE_FLOOR] = {NULL, "rounded_down"},
    [TILE_CEIL] = {NULL, "rounded_up"},
    [TILE_FMA] = {NULL, "__builtin_fmaf"},
    [TILE_EQ] = {"=="},
    [TILE_NE] = {"!="},
    [TILE_LT] = {"<"},
    [TILE_LE] = {"<="},
    [TILE_ULT] = {"<"},
    [TILE_ULE] = {"<="},
};

static const char *apply(struct emitter *e, const char *function, size_t n, const char *const *in) {
    const char *text = asc_text(e, "%s(", function);
    for (size_t i = 0; i < n; i++)
        text = asc_text(e, "%s%s%s", text, asc_bare(e, in[i]), i + 1 < n ? ", " : ")");
    return text;
}

static const char *on_floats(struct emitter *e, const struct tile_op *op,
                             const char *const *texts) {
    enum tile_element element = op->operands[0]->type.element;
    const struct form *form = &forms[op->opcode];
    const char *in[3] = {"", "", ""}, *result;
    for (size_t i = 0; i < op->n_operands; i++)
        in[i] = widened(e, element, texts[i]);
    if (op->opcode == TILE_NEG)
        result = asc_text(e, "(-%s)", in[0]);
    else if (op->opcode == TILE_SQRT)
        result = apply(e, e->function ? "sqrtf" : "__builtin_sqrtf", 1, in);
    else if (op->opcode == TILE_MATH)
        result = asc_math(e, op, in);
    else if (op->opcode == TILE_REM)
        result = apply(e, "float_modulo", 2, in);
    else if (form->sign)
        result = asc_text(e, "(%s %s %s)", in[0], form->sign, in[1]);
    else
        result = apply(e, form->helper, op->n_operands, in);
    return tile_opcodes[op->opcode].traits & TILE_COMPARES ? result : narrowed(e, element, result);
}

/* Whether C++ gives the sign the operation's meaning. */
static bool sign_suffices(const struct tile_op *op, unsigned n_bits) {
    int64_t right;
    if (!forms[op->opcode].sign || !forms[op->opcode].helper)
        return forms[op->opcode].sign;
    return tile_is_constant(op->operands[1], &right) && right > 0 &&
           (op->opcode < TILE_SHL || right < n_bits);
}

static const char *on_integers(struct emitter *e, const struct tile_op *op,
                               const char *const *texts) {
    enum tile_opcode opcode = op->opcode;
    enum tile_element element = op->operands[0]->type.element;
    unsigned n_bits = tile_elements[element].n_bits, width = n_bits > 32 ? 64 : 32;
    bool compares = tile_opcodes[opcode].traits & TILE_COMPARES;
    bool is_signed = (opcode >= TILE_DIV && opcode <= TILE_MAX) || opcode == TILE_SHR ||
                     opcode == TILE_ABS || opcode == TILE_LT || opcode == TILE_LE;
    const char *type = asc_text(e, "%sint%u_t", is_signed ? "" : "u", width), *in[2] = {"", ""};
    for (size_t i = 0; i < op->n_operands; i++)
        in[i] = is_signed ? asc_signed(e, op->operands[i], texts[i]) : texts[i];
    if (element == TILE_I1 && opcode >= TILE_AND && opcode <= TILE_XOR)
        return asc_text(e, "(%s %s %s)", in[0],
                        opcode == TILE_AND  ? "&&"
                        : opcode == TILE_OR ? "||"
                                            : "!=",
                        in[1]);
    bool has_type = n_bits == width &&
                    (!tile_defined_by(op->operands[0], TILE_CONSTANT) ||
                     (opcode < TILE_SHL && !tile_defined_by(op->operands[1], TILE_CONSTANT)));
    const char *result;
    if (opcode == TILE_MULHI && n_bits < 32)
        result = asc_text(e, "(uint32_t(%s) * %s >> %u)", in[0], in[1], n_bits);
    else if (sign_suffices(op, n_bits))
        result = asc_text(e, "(%s %s %s)", has_type || compares ? in[0] : apply(e, type, 1, in),
                          forms[opcode].sign, in[1]);
    else
        result = apply(e, asc_text(e, "%s<%s>", forms[opcode].helper, type), op->n_operands, in);
    if (compares || (n_bits == width && !is_signed))
        return result;
    return element == TILE_I1 ? asc_text(e, "bool(%s & 1)", result)
                              : apply(e, asc_value_type(e, element), 1, &result);
}

static const char *convert(struct emitter *e, const struct tile_op *op, const char *text) {
    enum tile_element from = op->operands[0]->type.element, to = op->results[0]->type.element;
    bool is_unsigned = op->opcode == TILE_UCONVERT;
    if (from == to)
        return text;
    if (tile_is_float(from))
        text = widened(e, from, text);
    else if (!is_unsigned && (tile_is_float(to) || to > from))
        text = asc_signed(e, op->operands[0], text);
    if (tile_is_float(to))
        return narrowed(e, to, tile_is_float(from) ? text : apply(e, "float", 1, &text));
    if (tile_is_float(from))
        text = apply(
            e,
            asc_text(e, "to_integer<%sint%d_t>", is_unsigned ? "u" : "", to == TILE_I64 ? 64 : 32),
            1, &text);
    return to == TILE_I1 ? asc_text(e, "bool(%s & 1)", text)
                         : apply(e, asc_value_type(e, to), 1, &text);
}

const char *asc_compute(struct emitter *e, const struct tile_op *op, const char *const *in) {
    enum tile_element from = op->operands[0]->type.element;
    const char *type = asc_value_type(e, op->results[0]->type.element), *offset;
    switch (op->opcode) {
    case TILE_SELECT:
        return asc_text(e, "%s(%s ? %s : %s)",
                        tile_is_float(op->results[0]->type.element) ? "" : type, in[0], in[1],
                        in[2]);
    case TILE_CONVERT:
    case TILE_UCONVERT:
        return convert(e, op, in[0]);
    case TILE_BITCAST:
        if (tile_defined_by(op->operands[0], TILE_CONSTANT))
            return asc_text(e, "as<%s>(%s(%s))", type, asc_value_type(e, from), in[0]);
        return strcmp(type, asc_value_type(e, from)) == 0
                   ? in[0]
                   : apply(e, asc_text(e, "as<%s>", type), 1, in);
    case TILE_ADDPTR:
        offset = op->operands[1]->type.element == TILE_I64 &&
                         !tile_defined_by(op->operands[1], TILE_CONSTANT)
                     ? in[1]
                     : asc_text(e, "uint64_t(%s)", asc_signed(e, op->operands[1], in[1]));
        return asc_text(e, op->attributes[0] == 1 ? "(%s + %s)" : "(%s + %s * %" PRId64 ")", in[0],
                        offset, op->attributes[0]);
    default:
        return (tile_is_float(from) ? on_floats : on_integers)(e, op, in);
    }
}
