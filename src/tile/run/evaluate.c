#include "tile/run/evaluate.h"

#include "ops/half.h"

#include <math.h>

#define LANES 1
#include "tile/math/lanes.h"

int64_t tile_get(enum tile_element element, const void *tile, size_t i) {
    const char *bytes = tile;
    switch (tile_elements[element].n_bytes) {
    case 1:
        return load_i8_1(bytes + i);
    case 2:
        return load_i16_1(bytes + 2 * i);
    case 4:
        return load_i32_1(bytes + 4 * i);
    default:
        return load_i64_1(bytes + 8 * i);
    }
}

void tile_set(enum tile_element element, void *tile, size_t i, int64_t bits) {
    char *bytes = tile;
    switch (tile_elements[element].n_bytes) {
    case 1:
        store_i8_1(bytes + i, (int8_t)bits);
        break;
    case 2:
        store_i16_1(bytes + 2 * i, (int16_t)bits);
        break;
    case 4:
        store_i32_1(bytes + 4 * i, (int32_t)bits);
        break;
    default:
        store_i64_1(bytes + 8 * i, bits);
    }
}

double tile_to_double(enum tile_element element, int64_t bits) {
    switch (element) {
    case TILE_F8E4:
        return convert_f8e4_f32_1((int8_t)bits);
    case TILE_F8E5:
        return convert_f8e5_f32_1((int8_t)bits);
    case TILE_F16:
        return f16_to_f32((uint16_t)bits);
    case TILE_BF16:
        return bf16_to_f32((uint16_t)bits);
    case TILE_F32:
        return f32_from_bits((uint32_t)bits);
    case TILE_F64:
        return AS(f64, bits);
    default:
        return (double)bits;
    }
}

/* Saturates at 32 or 64 bits. Narrower types then keep the low bits. */
static int64_t to_integer(enum tile_element element, double number, bool is_unsigned) {
    double limit = ldexp(1, (element == TILE_I64 ? 63 : 31) + is_unsigned);
    uint64_t highest = (element == TILE_I64 ? UINT64_MAX : UINT32_MAX) >> !is_unsigned;
    uint64_t bits = number >= limit                ? highest
                    : number > 0                   ? (uint64_t)number
                    : is_unsigned || isnan(number) ? 0
                    : number <= -limit             ? ~highest
                                                   : (uint64_t)(int64_t)number;
    return tile_wrap(element, bits);
}

int64_t tile_from_double(enum tile_element element, double number) {
    switch (element) {
    case TILE_F8E4:
        return convert_f32_f8e4_1((float)number);
    case TILE_F8E5:
        return convert_f32_f8e5_1((float)number);
    case TILE_F16:
        return (int16_t)f16_from_f32((float)number);
    case TILE_BF16:
        return (int16_t)bf16_from_f32((float)number);
    case TILE_F32:
        return (int32_t)f32_bits((float)number);
    case TILE_F64:
        return AS(i64, number);
    default:
        return to_integer(element, number, false);
    }
}

static int64_t convert(const struct tile_evaluation *e, int64_t bits) {
    bool is_unsigned = e->opcode == TILE_UCONVERT;
    uint64_t size = tile_without_sign(e->from, bits);
    if (e->from == e->to)
        return bits;
    if (tile_is_float(e->from))
        return tile_is_float(e->to) ? tile_from_double(e->to, tile_to_double(e->from, bits))
                                    : to_integer(e->to, tile_to_double(e->from, bits), is_unsigned);
    if (e->to == TILE_F64)
        return tile_from_double(e->to, is_unsigned ? (double)size : (double)bits);
    if (tile_is_float(e->to))
        return tile_from_double(e->to, is_unsigned ? (float)size : (float)bits);
    return tile_wrap(e->to, is_unsigned ? size : (uint64_t)bits);
}

static uint64_t on_integers(const struct tile_evaluation *e, int64_t a, int64_t b) {
    uint64_t ua = tile_without_sign(e->from, a), ub = tile_without_sign(e->from, b);
    unsigned width = tile_elements[e->from].n_bits;
    switch (e->opcode) {
    case TILE_ADD:
        return ua + ub;
    case TILE_SUB:
        return ua - ub;
    case TILE_MUL:
        return ua * ub;
    case TILE_DIV:
        return b == 0 ? ua : b == -1 ? 0 - ua : (uint64_t)(a / b);
    case TILE_REM:
        return b == 0 || b == -1 ? 0 : (uint64_t)(a % b);
    case TILE_UDIV:
        return ub ? ua / ub : ua;
    case TILE_UREM:
        return ub ? ua % ub : 0;
    case TILE_MIN:
        return a < b ? ua : ub;
    case TILE_MAX:
        return a > b ? ua : ub;
    case TILE_UMIN:
        return ua < ub ? ua : ub;
    case TILE_UMAX:
        return ua > ub ? ua : ub;
    case TILE_MULHI:
        return (uint64_t)((__uint128_t)ua * ub >> width);
    case TILE_AND:
        return ua & ub;
    case TILE_OR:
        return ua | ub;
    case TILE_XOR:
        return ua ^ ub;
    case TILE_SHL:
        return ub < width ? ua << ub : 0;
    case TILE_SHR:
        return (uint64_t)(a >> (ub < width ? ub : 63));
    case TILE_USHR:
        return ub < width ? ua >> ub : 0;
    case TILE_POPCOUNT:
        return (uint64_t)__builtin_popcountll(ua);
    case TILE_ABS:
        return a < 0 ? 0 - ua : ua;
    case TILE_EQ:
        return a == b;
    case TILE_NE:
        return a != b;
    case TILE_LT:
        return a < b;
    case TILE_LE:
        return a <= b;
    case TILE_ULT:
        return ua < ub;
    default:
        return ua <= ub;
    }
}

/* A double has so many more digits than a float that rounding its sum, product, quotient or root
 * gives the float's own. That does not hold for an FMA. */
static double on_floats(const struct tile_evaluation *e, double a, double b, int64_t third) {
    switch (e->opcode) {
    case TILE_ADD:
        return a + b;
    case TILE_SUB:
        return a - b;
    case TILE_MUL:
        return a * b;
    case TILE_DIV:
        return a / b;
    case TILE_REM:
        return fmod(a, b);
    case TILE_MIN:
        return isnan(b) || a < b ? a : b;
    case TILE_MAX:
        return isnan(b) || a > b ? a : b;
    case TILE_MINIMUM:
        return isnan(a) || a < b ? a : b;
    case TILE_MAXIMUM:
        return isnan(a) || a > b ? a : b;
    case TILE_ABS:
        return fabs(a);
    case TILE_NEG:
        return -a;
    case TILE_FMA:
        return e->from == TILE_F64
                   ? fma(a, b, tile_to_double(e->from, third))
                   : fmaf((float)a, (float)b, (float)tile_to_double(e->from, third));
    case TILE_SQRT:
        return sqrt(a);
    case TILE_FLOOR:
        return floor(a);
    case TILE_CEIL:
        return ceil(a);
    case TILE_MATH:
        return e->from != TILE_F64 && e->function->narrow ? e->function->narrow((float)a)
                                                          : e->function->wide(a, b);
    case TILE_EQ:
        return a == b;
    case TILE_NE:
        return a != b;
    case TILE_LT:
        return a < b;
    default:
        return a <= b;
    }
}

struct tile_evaluation tile_evaluation(const struct tile_op *op) {
    return (struct tile_evaluation){op->opcode, op->operands[op->n_operands - 1]->type.element,
                                    op->results[0]->type.element,
                                    op->opcode == TILE_ADDPTR ? op->attributes[0] : 0,
                                    op->opcode == TILE_MATH ? tile_find_function(op->text) : NULL};
}

int64_t tile_evaluate(const struct tile_evaluation *e, const int64_t in[3]) {
    switch (e->opcode) {
    case TILE_SELECT:
        return in[0] ? in[1] : in[2];
    case TILE_CONVERT:
    case TILE_UCONVERT:
        return convert(e, in[0]);
    case TILE_BITCAST:
        return in[0];
    case TILE_ADDPTR:
        return (int64_t)((uint64_t)in[0] + (uint64_t)in[1] * (uint64_t)e->scale);
    default:
        break;
    }
    if (!tile_is_float(e->from))
        return tile_wrap(e->to, on_integers(e, in[0], in[1]));
    return tile_from_double(
        e->to, on_floats(e, tile_to_double(e->from, in[0]), tile_to_double(e->from, in[1]), in[2]));
}
