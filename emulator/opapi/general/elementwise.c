/* The elementwise operators: each row names a function, and the parts that the arguments play. */
#include "opapi/general/functions.h"
#include "opapi/general/operator.h"

enum role {
    ROLE_TENSOR = 1,
    ROLE_SELF,      /* a tensor that is also the output */
    ROLE_CONDITION, /* a tensor of flags */
    ROLE_SCALAR,    /* promotes the type only from a lower kind: BOOL, integer, real */
    ROLE_ALPHA,     /* a scalar that must be whole if the type is an integer */
    ROLE_VALUE      /* a scalar that is converted to the type */
};

struct argument {
    enum role role;
    const char *name;
    const void *handle;
};

static int kind_of(aclDataType type) {
    return type == ACL_BOOL ? 0 : type_is(type, TYPES_REAL) ? 2 : 1;
}

/* PyTorch's rule, for two tensors. */
static aclDataType promote(aclDataType a, aclDataType b) {
    if (a == b || kind_of(a) != kind_of(b))
        return kind_of(a) > kind_of(b) ? a : b;
    aclDataType wide = type_bits(a) > type_bits(b) ? a : b, narrow = wide == a ? b : a;
    if (kind_of(a) == 2)
        return type_bits(a) == type_bits(b) ? ACL_FLOAT : wide;
    type_set unsigned_types = TYPE(UINT8) | TYPE(UINT16) | TYPE(UINT32);
    bool holds_both = type_bits(a) != type_bits(b) &&
                      (!type_is(wide, unsigned_types) || type_is(narrow, unsigned_types));
    if (holds_both)
        return wide;
    return type_bits(wide) == 8 ? ACL_INT16 : type_bits(wide) == 16 ? ACL_INT32 : ACL_INT64;
}

static aclDataType promoted_type(const struct map *map, const struct function *function,
                                 const struct argument *arguments) {
    aclDataType type = ACL_BOOL;
    for (int i = 0; i < map->n_inputs; i++)
        if (arguments[i].role == ROLE_TENSOR || arguments[i].role == ROLE_SELF)
            type = promote(type, map->in[i].view.type);
    for (int i = 0; i < map->n_inputs; i++) {
        const struct scalar *scalar = &map->in[i].constant;
        if (arguments[i].role != ROLE_SCALAR)
            continue;
        if (kind_of(scalar->type) > kind_of(type))
            type = kind_of(scalar->type) == 2 ? ACL_FLOAT : ACL_INT64;
        if (function->orders && kind_of(type) == 1 && scalar->whole != (int32_t)scalar->whole)
            type = ACL_INT64;
    }
    return kind_of(type) < 2 && !function->i32 ? ACL_FLOAT : type;
}

static void choose_types(struct plan *plan, struct map *map, const struct function *function,
                         const struct argument *arguments) {
    aclDataType type = promoted_type(map, function, arguments), domain = map_domain(type);
    map->loop = function_loop(function, domain);
    map->loop_type = function->gives_bool ? ACL_BOOL : domain;
    map->result_type = function->gives_bool ? ACL_BOOL : type;
    for (int i = 0; i < map->n_inputs; i++) {
        struct map_input *in = &map->in[i];
        in->type = arguments[i].role == ROLE_CONDITION ? in->view.type : domain;
        if (arguments[i].role == ROLE_SCALAR && !function->f32)
            plan_type(plan, arguments[i].name, in->constant.type, TYPES_STORED & ~TYPES_REAL);
        if (arguments[i].role == ROLE_ALPHA && kind_of(type) < 2 && kind_of(in->constant.type) == 2)
            PLAN_CHECK(plan, in->constant.real == (double)in->constant.whole, "type",
                       "%s is %g, but must be whole for %s tensors", arguments[i].name,
                       in->constant.real, type_name(type));
    }
}

/* The inputs must broadcast to the output's shape, and to no smaller one. */
static void broadcast_inputs(struct plan *plan, struct map *map, const char *out_name,
                             const struct argument *arguments) {
    int64_t shape[NPU_MAX_RANK] = {1, 1, 1, 1, 1, 1, 1, 1}, *end = shape + NPU_MAX_RANK;
    int rank = 0;
    for (int i = 0; i < map->n_inputs; i++) {
        const struct view *view = &map->in[i].view;
        for (int j = 1; j <= view->rank; j++) {
            int64_t length = view->shape[view->rank - j];
            PLAN_CHECK(plan, length == 1 || end[-j] == 1 || length == end[-j], "shape",
                       "%s has shape %s, which does not broadcast with %s", arguments[i].name,
                       VIEW_TEXT(view), SHAPE_TEXT(rank, end - rank));
            end[-j] = length == 1 ? end[-j] : length;
        }
        rank = view->rank > rank ? view->rank : rank;
    }
    plan_shape(plan, out_name, &map->out, rank, end - rank);
    for (int i = 0; i < map->n_inputs; i++)
        if (map->in[i].view.is_given)
            view_broadcast(&map->in[i].view, rank, end - rank);
}

/* `arguments` has MAP_MAX_INPUTS entries, of which the unused are zero. */
static void plan_elementwise(struct plan *plan, struct map *map, const struct function *function,
                             const struct argument *arguments, const aclTensor *out) {
    type_set types = function->f32 ? TYPES_COMPUTED : TYPES_INTEGER | TYPE(BOOL);
    const char *out_name = NULL;
    for (; map->n_inputs < MAP_MAX_INPUTS && arguments[map->n_inputs].role; map->n_inputs++) {
        const struct argument *argument = &arguments[map->n_inputs];
        struct map_input *in = &map->in[map->n_inputs];
        if (argument->role == ROLE_SELF) {
            out_name = argument->name;
            in->view = map->out = plan_output(plan, out_name, argument->handle, types);
        } else if (argument->role == ROLE_TENSOR || argument->role == ROLE_CONDITION) {
            in->view = plan_input(plan, argument->name, argument->handle,
                                  argument->role == ROLE_TENSOR ? types : TYPE(BOOL) | TYPE(UINT8));
        } else {
            in->constant = plan_scalar(plan, argument->name, argument->handle);
        }
    }
    if (!out_name) {
        out_name = "out";
        map->out = plan_output(plan, out_name, out, TYPES_COMPUTED);
    }
    broadcast_inputs(plan, map, out_name, arguments);
    choose_types(plan, map, function, arguments);
}

static aclnnStatus elementwise(struct phase phase, const struct function *function,
                               const struct argument *arguments, const aclTensor *out) {
    struct plan plan;
    plan_begin(&plan, phase.call);
    struct map map = {0};
    plan_elementwise(&plan, &map, function, arguments, out);
    return FINISH(phase, map_run, map);
}

#define AS(role, name) ((struct argument){ROLE_##role, #name, name})
#define ARGUMENTS(...) ((const struct argument[MAP_MAX_INPUTS]){__VA_ARGS__})
#define UNWRAP(...) __VA_ARGS__

/* The arguments come in the order of the function's inputs. */
#define ROW(name, function, parameters, ...)                                                       \
    OPERATOR(name, UNWRAP parameters, aclTensor *out) {                                            \
        return elementwise(PHASE, &function_##function, ARGUMENTS(__VA_ARGS__), out);              \
    }

#define INPLACE_ROW(name, function, parameters, ...)                                               \
    OPERATOR(Inplace##name, UNWRAP parameters) {                                                   \
        return elementwise(PHASE, &function_##function, ARGUMENTS(__VA_ARGS__), NULL);             \
    }

typedef const aclTensor *tensor;
typedef const aclScalar *scalar;

#define UNARY(name, function) ROW(name, function, (tensor self), AS(TENSOR, self))
#define BINARY(name, function)                                                                     \
    ROW(name, function, (tensor self, tensor other), AS(TENSOR, self), AS(TENSOR, other))
#define WITH_SCALAR(name, function, other)                                                         \
    ROW(name, function, (tensor self, scalar other), AS(TENSOR, self), AS(SCALAR, other))
#define WITH_ALPHA(name, function)                                                                 \
    ROW(name, function, (tensor self, tensor other, scalar alpha), AS(TENSOR, self),               \
        AS(TENSOR, other), AS(ALPHA, alpha))
#define INPLACE_UNARY(name, function)                                                              \
    INPLACE_ROW(name, function, (aclTensor * self), AS(SELF, self))
#define INPLACE_BINARY(name, function, Other, role, other)                                         \
    INPLACE_ROW(name, function, (aclTensor * self, Other other), AS(SELF, self), AS(role, other))
#define INPLACE_WITH_ALPHA(name, function, Other, role)                                            \
    INPLACE_ROW(name, function, (aclTensor * self, Other other, scalar alpha), AS(SELF, self),     \
                AS(role, other), AS(ALPHA, alpha))

/* clang-format off */
UNARY(Abs, abs)
UNARY(Neg, neg)
UNARY(Sign, sign)
UNARY(Relu, relu)
UNARY(Sqrt, sqrt)
UNARY(Rsqrt, rsqrt)
UNARY(Reciprocal, reciprocal)
UNARY(Floor, floor)
UNARY(Ceil, ceil)
UNARY(Erf, erf)
UNARY(LogicalNot, is_zero)
UNARY(Exp, exp)
UNARY(Log, log)
UNARY(Log1p, log1p)
UNARY(Sin, sin)
UNARY(Cos, cos)
UNARY(Tanh, tanh)
UNARY(Sigmoid, sigmoid)
UNARY(Silu, silu)
UNARY(Hardsigmoid, hardsigmoid)
UNARY(Hardswish, hardswish)
UNARY(Gelu, gelu_tanh)
INPLACE_UNARY(Exp, exp)
INPLACE_UNARY(Sin, sin)
INPLACE_UNARY(Cos, cos)

BINARY(Mul, mul)
BINARY(Div, div)
BINARY(EqTensor, equal)
BINARY(NeTensor, unequal)
BINARY(GtTensor, greater)
BINARY(GeTensor, not_less)
BINARY(LtTensor, less)
BINARY(LeTensor, not_greater)
BINARY(LogicalAnd, both)
BINARY(LogicalOr, either)
BINARY(Maximum, at_least)
BINARY(Minimum, at_most)
BINARY(PowTensorTensor, pow)
BINARY(BitwiseAndTensor, and)
BINARY(BitwiseOrTensor, or)
BINARY(BitwiseXorTensor, xor)
BINARY(RightShift, right_shift)
WITH_SCALAR(Muls, mul, other)
WITH_SCALAR(Divs, div, other)
WITH_SCALAR(EqScalar, equal, other)
WITH_SCALAR(NeScalar, unequal, other)
WITH_SCALAR(GtScalar, greater, other)
WITH_SCALAR(GeScalar, not_less, other)
WITH_SCALAR(LtScalar, less, other)
WITH_SCALAR(LeScalar, not_greater, other)
WITH_SCALAR(BitwiseAndScalar, and, other)
WITH_SCALAR(ClampMin, at_least, min)
WITH_SCALAR(LeakyRelu, leaky_relu, negativeSlope)
INPLACE_BINARY(Mul, mul, tensor, TENSOR, other)
INPLACE_BINARY(Div, div, tensor, TENSOR, other)
INPLACE_BINARY(PowTensorTensor, pow, tensor, TENSOR, exponent)
INPLACE_BINARY(Muls, mul, scalar, SCALAR, other)
INPLACE_BINARY(Divs, div, scalar, SCALAR, other)
INPLACE_BINARY(ClampMax, at_most, scalar, SCALAR, max)

WITH_ALPHA(Add, add)
WITH_ALPHA(Sub, sub)
INPLACE_WITH_ALPHA(Add, add, tensor, TENSOR)
INPLACE_WITH_ALPHA(Sub, sub, tensor, TENSOR)
INPLACE_WITH_ALPHA(Adds, add, scalar, SCALAR)
INPLACE_WITH_ALPHA(Subs, sub, scalar, SCALAR)

ROW(Adds, add, (tensor self, scalar other, scalar alpha),
    AS(TENSOR, self), AS(SCALAR, other), AS(ALPHA, alpha))
ROW(Subs, sub, (tensor self, scalar other, scalar alpha),
    AS(TENSOR, self), AS(SCALAR, other), AS(ALPHA, alpha))
ROW(Addcmul, add_product, (tensor self, tensor tensor1, tensor tensor2, scalar value),
    AS(TENSOR, self), AS(TENSOR, tensor1), AS(TENSOR, tensor2), AS(ALPHA, value))
ROW(Addcdiv, add_quotient, (tensor self, tensor tensor1, tensor tensor2, scalar value),
    AS(TENSOR, self), AS(TENSOR, tensor1), AS(TENSOR, tensor2), AS(VALUE, value))
ROW(Lerps, lerp, (tensor self, tensor end, scalar weight),
    AS(TENSOR, self), AS(TENSOR, end), AS(VALUE, weight))
ROW(TanhBackward, tanh_slope, (tensor gradOutput, tensor output),
    AS(TENSOR, gradOutput), AS(TENSOR, output))
ROW(SigmoidBackward, sigmoid_slope, (tensor gradOutput, tensor output),
    AS(TENSOR, gradOutput), AS(TENSOR, output))
ROW(SiluBackward, silu_slope, (tensor gradOutput, tensor self),
    AS(TENSOR, gradOutput), AS(TENSOR, self))
ROW(ThresholdBackward, threshold_slope, (tensor gradOutput, tensor self, scalar threshold),
    AS(TENSOR, gradOutput), AS(TENSOR, self), AS(VALUE, threshold))
ROW(PowScalarTensor, pow, (scalar self, tensor exponent), AS(SCALAR, self), AS(TENSOR, exponent))
ROW(Softplus, softplus, (tensor self, scalar beta, scalar threshold),
    AS(TENSOR, self), AS(VALUE, beta), AS(VALUE, threshold))
ROW(Elu, elu, (tensor self, scalar alpha, scalar scale, scalar inputScale),
    AS(TENSOR, self), AS(VALUE, alpha), AS(VALUE, scale), AS(VALUE, inputScale))
ROW(SWhere, where, (tensor condition, tensor self, tensor other),
    AS(TENSOR, self), AS(TENSOR, other), AS(CONDITION, condition))
INPLACE_ROW(MaskedFillScalar, where, (aclTensor *self, tensor mask, scalar value),
            AS(VALUE, value), AS(SELF, self), AS(CONDITION, mask))
INPLACE_ROW(Threshold, threshold, (aclTensor *self, scalar threshold, scalar value),
            AS(SELF, self), AS(VALUE, threshold), AS(VALUE, value))
/* clang-format on */

OPERATOR(Clamp, tensor self, scalar min, scalar max, aclTensor *out) {
    if (!max)
        return elementwise(PHASE, &function_at_least, ARGUMENTS(AS(TENSOR, self), AS(SCALAR, min)),
                           out);
    if (!min)
        return elementwise(PHASE, &function_at_most, ARGUMENTS(AS(TENSOR, self), AS(SCALAR, max)),
                           out);
    return elementwise(PHASE, &function_clamp,
                       ARGUMENTS(AS(TENSOR, self), AS(SCALAR, min), AS(SCALAR, max)), out);
}

/* Squares and cubes are products, as in PyTorch. */
OPERATOR(PowTensorScalar, tensor self, scalar exponent, aclTensor *out) {
    struct plan plan;
    plan_begin(&plan, __func__);
    struct map map = {0};
    double power = plan_scalar(&plan, "exponent", exponent).real;
    const struct function *function = power == 2   ? &function_square
                                      : power == 3 ? &function_cube
                                                   : &function_pow;
    plan_elementwise(&plan, &map, function, ARGUMENTS(AS(TENSOR, self), AS(SCALAR, exponent)), out);
    return FINISH(PHASE, map_run, map);
}

OPERATOR(BitwiseNot, tensor self, aclTensor *out) {
    struct plan plan;
    plan_begin(&plan, __func__);
    struct map map = {0};
    plan_elementwise(&plan, &map, &function_not, ARGUMENTS(AS(TENSOR, self)), out);
    if (map.result_type == ACL_BOOL)
        choose_types(&plan, &map, &function_is_zero, ARGUMENTS(AS(TENSOR, self)));
    return FINISH(PHASE, map_run, map);
}

OPERATOR(GeluV2, tensor self, int64_t approximate, aclTensor *out) {
    struct plan plan;
    plan_begin(&plan, __func__);
    struct map map = {0};
    operator_check_approximate(&plan, approximate);
    plan_elementwise(&plan, &map, approximate ? &function_gelu_tanh : &function_gelu_erf,
                     ARGUMENTS(AS(TENSOR, self)), out);
    return FINISH(PHASE, map_run, map);
}
