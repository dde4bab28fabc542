/* The functions of CUDA's libdevice, by their symbols. The fast and the precise form of one are the
 * same here, and arithmetic that rounds in a direction is refused. */
#include "tile/ttir/import.h"

#include "base/buf.h"
#include "tile/math/functions.h"

#include <math.h>

typedef struct tile_value *library_fn(struct tile_builder *b, struct tile_value **in,
                                      int parameter);

static struct tile_value *unary(struct tile_builder *b, struct tile_value **in, int opcode) {
    return tile_unary(b, (enum tile_opcode)opcode, in[0]);
}

static struct tile_value *binary(struct tile_builder *b, struct tile_value **in, int opcode) {
    return tile_binary(b, (enum tile_opcode)opcode, in[0], in[1]);
}

static struct tile_value *fused(struct tile_builder *b, struct tile_value **in, int opcode) {
    return tile_finish(b, tile_new_op(b, (enum tile_opcode)opcode, 3, in), in[0]->type.element);
}

static struct tile_value *reciprocal(struct tile_builder *b, struct tile_value **in, int of_root) {
    struct tile_value *one = tile_number(b, in[0]->type.element, 1);
    return tile_binary(b, TILE_DIV, one, of_root ? tile_unary(b, TILE_SQRT, in[0]) : in[0]);
}

static struct tile_value *saturate(struct tile_builder *b, struct tile_value **in, int highest) {
    struct tile_value *raised = tile_immediate(b, TILE_MAX, in[0], 0);
    return tile_binary(b, TILE_MIN, raised, tile_number(b, in[0]->type.element, highest));
}

static struct tile_value *compare_size(struct tile_builder *b, struct tile_value **in, int opcode) {
    struct tile_value *size = tile_unary(b, TILE_ABS, in[0]);
    return tile_binary(b, (enum tile_opcode)opcode, size,
                       tile_number(b, size->type.element, INFINITY));
}

static struct tile_value *is_nan(struct tile_builder *b, struct tile_value **in, int opcode) {
    return tile_binary(b, (enum tile_opcode)opcode, in[0], in[0]);
}

static struct tile_value *bits_of(struct tile_builder *b, struct tile_value *x) {
    return tile_cast(b, TILE_BITCAST, x, tile_bits_element(x->type.element));
}

static struct tile_value *sign_bit(struct tile_builder *b, struct tile_value **in, int which) {
    return tile_immediate(b, TILE_LT, bits_of(b, in[which]), 0);
}

static struct tile_value *copy_sign(struct tile_builder *b, struct tile_value **in, int which) {
    struct tile_value *size = tile_unary(b, TILE_ABS, in[0]), *is_negative = sign_bit(b, in, which);
    return tile_select(b, is_negative, tile_unary(b, TILE_NEG, size), size);
}

static struct tile_value *leading_zeros(struct tile_builder *b, struct tile_value **in, int flip) {
    struct tile_value *x = in[0];
    for (unsigned shift = 1; shift < tile_elements[x->type.element].n_bits; shift *= 2)
        x = tile_binary(b, TILE_OR, x, tile_immediate(b, TILE_USHR, x, shift));
    return tile_unary(b, TILE_POPCOUNT, tile_immediate(b, TILE_XOR, x, flip));
}

static struct tile_value *first_set(struct tile_builder *b, struct tile_value **in, int step) {
    struct tile_value *run =
        tile_binary(b, TILE_XOR, in[0], tile_immediate(b, TILE_SUB, in[0], step));
    struct tile_value *is_zero = tile_immediate(b, TILE_EQ, in[0], 0);
    return tile_select(b, is_zero, in[0], tile_unary(b, TILE_POPCOUNT, run));
}

/* The unsigned one, less each factor if the other is negative. */
static struct tile_value *signed_high(struct tile_builder *b, struct tile_value **in, int opcode) {
    struct tile_value *high = binary(b, in, opcode);
    for (size_t side = 0; side < 2; side++) {
        struct tile_value *sign = tile_immediate(b, TILE_SHR, in[side], 63);
        high = tile_binary(b, TILE_SUB, high, tile_binary(b, TILE_AND, sign, in[!side]));
    }
    return high;
}

static struct tile_value *reversed(struct tile_builder *b, struct tile_value **in, int first_run) {
    struct tile_value *x = in[0];
    for (int64_t run = first_run; run < tile_elements[x->type.element].n_bits; run *= 2) {
        int64_t lower = (int64_t)(UINT64_MAX / (((uint64_t)1 << run) + 1));
        struct tile_value *up =
            tile_immediate(b, TILE_SHL, tile_immediate(b, TILE_AND, x, lower), run);
        x = tile_immediate(b, TILE_AND, tile_immediate(b, TILE_USHR, x, run), lower);
        x = tile_binary(b, TILE_OR, x, up);
    }
    return x;
}

/* One step in the bits, which is away from zero if y lies that way. */
static struct tile_value *next_after(struct tile_builder *b, struct tile_value **in, int step) {
    struct tile_value *x = in[0], *y = in[1], *is_zero = tile_immediate(b, TILE_EQ, x, 0);
    struct tile_value *start = bits_of(b, tile_select(b, is_zero, copy_sign(b, in, 1), x));
    struct tile_value *rises = tile_binary(b, TILE_LT, x, y);
    struct tile_value *grows =
        tile_binary(b, TILE_XOR, rises, tile_immediate(b, TILE_LT, start, 0));
    struct tile_value *up = tile_immediate(b, TILE_ADD, start, step);
    struct tile_value *next = tile_select(b, grows, up, tile_immediate(b, TILE_SUB, start, step));
    struct tile_value *differ = tile_binary(b, TILE_OR, rises, tile_binary(b, TILE_LT, y, x));
    struct tile_value *stays = tile_binary(b, TILE_MAXIMUM, x, y);
    return tile_select(b, differ, tile_cast(b, TILE_BITCAST, next, x->type.element), stays);
}

static const struct {
    const char *names; /* each between spaces */
    size_t n_arguments;
    library_fn *build;
    int parameter;
} composed[] = {
    {" abs llabs fabs fabsf ", 1, unary, TILE_ABS},
    {" floor floorf ", 1, unary, TILE_FLOOR},
    {" ceil ceilf ", 1, unary, TILE_CEIL},
    {" sqrt sqrtf fsqrt_rn dsqrt_rn ", 1, unary, TILE_SQRT},
    {" popc popcll ", 1, unary, TILE_POPCOUNT},
    {" fadd_rn dadd_rn ", 2, binary, TILE_ADD},
    {" fsub_rn dsub_rn ", 2, binary, TILE_SUB},
    {" fmul_rn dmul_rn ", 2, binary, TILE_MUL},
    {" fdiv_rn ddiv_rn fast_fdividef ", 2, binary, TILE_DIV},
    {" fmod fmodf ", 2, binary, TILE_REM},
    {" fmin fminf ", 2, binary, TILE_MIN},
    {" fmax fmaxf ", 2, binary, TILE_MAX},
    {" umulhi umul64hi ", 2, binary, TILE_MULHI},
    {" mulhi mul64hi ", 2, signed_high, TILE_MULHI},
    {" brev brevll ", 1, reversed, 1},
    {" nextafter nextafterf ", 2, next_after, 1},
    {" fma fmaf fma_rn fmaf_rn ", 3, fused, TILE_FMA},
    {" frcp_rn drcp_rn ", 1, reciprocal, false},
    {" rsqrt rsqrtf frsqrt_rn ", 1, reciprocal, true},
    {" saturatef ", 1, saturate, 1},
    {" isinff isinfd ", 1, compare_size, TILE_EQ},
    {" finitef isfinited ", 1, compare_size, TILE_LT},
    {" isnanf isnand ", 1, is_nan, TILE_NE},
    {" signbitf signbitd ", 1, sign_bit, 0},
    {" copysign copysignf ", 2, copy_sign, 1},
    {" clz clzll ", 1, leading_zeros, -1},
    {" ffs ffsll ", 1, first_set, 1},
};

static bool is_listed(const char *names, const char *name) {
    size_t n = strlen(name);
    for (const char *at = strstr(names, name); at && n; at = strstr(at + 1, name))
        if (at > names && at[-1] == ' ' && at[n] == ' ')
            return true;
    return false;
}

/* Such as float2uint_rd, ll2double_rn and int_as_float. */
static struct tile_value *conversion(struct import *i, const char *name, enum tile_element to) {
    struct tile_value *x = i->in[0];
    bool is_unsigned = strstr(name, "uint") || strstr(name, "ull");
    if (strstr(name, "_as_"))
        return tile_cast(i->b, TILE_BITCAST, x, to);
    if (!strchr(name, '2') || !strstr(name, "_r"))
        return NULL;
    if (tile_is_float(to) && !str_ends_with(name, "_rn"))
        return NULL;
    if (!tile_is_float(to) && str_ends_with(name, "_rn"))
        x = import_math(i->b, "rint", 1, &x);
    else if (!tile_is_float(to) && !str_ends_with(name, "_rz"))
        x = tile_unary(i->b, str_ends_with(name, "_rd") ? TILE_FLOOR : TILE_CEIL, x);
    return tile_cast(i->b, is_unsigned ? TILE_UCONVERT : TILE_CONVERT, x, to);
}

static struct tile_value *elementary(struct import *i, char *name) {
    name += str_starts_with(name, "fast_") ? strlen("fast_") : 0;
    name += str_starts_with(name, "llr") ? strlen("ll") : 0;
    if (i->in[0]->type.element == TILE_F32 && str_ends_with(name, "f"))
        name[strlen(name) - 1] = 0;
    const struct tile_function *function = tile_find_function(strcmp(name, "powi") ? name : "pow");
    if (!function || function->n_arguments != i->n_in)
        return NULL;
    struct tile_value *last = i->in[i->n_in - 1];
    last = tile_cast(i->b, TILE_CONVERT, last, i->in[0]->type.element);
    return import_math(i->b, function->name, i->n_in, TILE_VALUES(i->in[0], last));
}

void import_library_call(struct import *i) {
    const char *symbol = ttir_string(i->program, i->op, "symbol");
    const char *name = str_starts_with(symbol, "__nv_") ? symbol + strlen("__nv_") : "";
    enum tile_element to = import_last_type(i).element;
    struct tile_value *result = i->n_in == 1 ? conversion(i, name, to) : NULL;
    for (size_t row = 0; !result && row < COUNT_OF(composed); row++)
        if (composed[row].n_arguments == i->n_in && is_listed(composed[row].names, name))
            result = composed[row].build(i->b, i->in, composed[row].parameter);
    result = result ? result : elementary(i, tile_copy_text(i->program, name, strlen(name)));
    if (!result)
        tile_fail(i->program, i->b->location, ISOTILE_ERR_UNSUPPORTED,
                  "the library function %s (tt.extern_elementwise) is not supported", symbol);
    import_give(i, tile_cast(i->b, result->type.element == TILE_I1 ? TILE_UCONVERT : TILE_CONVERT,
                             result, to));
}
