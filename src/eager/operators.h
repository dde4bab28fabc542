/* operators: the ACLNN operators that the client may launch, and a call of one. */
#pragma once

#include "eager/state.h"

/* Each with the arguments of its first phase: D is a descriptor, I an integer and R a real number,
 * by their places among a call's operands. ALL(n) is n descriptors. An elementwise operator's
 * output may be exactly one of its inputs. */
/* clang-format off */
#define ELEMENTWISE_OPERATORS(X)                                                                   \
    X(Abs, ALL(2)) X(Neg, ALL(2)) X(Relu, ALL(2)) X(Floor, ALL(2)) X(Ceil, ALL(2))                 \
    X(Sqrt, ALL(2)) X(Rsqrt, ALL(2)) X(Reciprocal, ALL(2)) X(Exp, ALL(2)) X(Log, ALL(2))           \
    X(Log1p, ALL(2)) X(Sin, ALL(2)) X(Cos, ALL(2)) X(Tanh, ALL(2)) X(Erf, ALL(2))                  \
    X(Sigmoid, ALL(2)) X(Silu, ALL(2)) X(Hardsigmoid, ALL(2)) X(Hardswish, ALL(2))                 \
    X(GeluV2, D(0), I(1), D(2)) X(LeakyRelu, ALL(3)) X(Softplus, ALL(4)) X(Elu, ALL(5))            \
    X(Add, ALL(4)) X(Adds, ALL(4)) X(Sub, ALL(4)) X(Subs, ALL(4)) X(Mul, ALL(3)) X(Muls, ALL(3))   \
    X(Div, ALL(3)) X(Divs, ALL(3)) X(PowTensorTensor, ALL(3)) X(PowTensorScalar, ALL(3))           \
    X(Addcmul, ALL(5)) X(Addcdiv, ALL(5)) X(Lerps, ALL(4))                                         \
    X(Maximum, ALL(3)) X(Minimum, ALL(3)) X(Clamp, ALL(4)) X(SWhere, ALL(4))                       \
    X(EqTensor, ALL(3)) X(NeTensor, ALL(3)) X(LtTensor, ALL(3)) X(LeTensor, ALL(3))                \
    X(GtTensor, ALL(3)) X(GeTensor, ALL(3)) X(EqScalar, ALL(3)) X(NeScalar, ALL(3))                \
    X(LtScalar, ALL(3)) X(LeScalar, ALL(3)) X(GtScalar, ALL(3)) X(GeScalar, ALL(3))                \
    X(LogicalAnd, ALL(3)) X(LogicalOr, ALL(3)) X(LogicalNot, ALL(2)) X(BitwiseNot, ALL(2))         \
    X(BitwiseAndTensor, ALL(3)) X(BitwiseOrTensor, ALL(3)) X(BitwiseXorTensor, ALL(3))             \
    X(TanhBackward, ALL(3)) X(SigmoidBackward, ALL(3)) X(SiluBackward, ALL(3))                     \
    X(ThresholdBackward, ALL(4)) X(InplaceCopy, ALL(2))

#define REDUCING D(0), D(1), I(2)
#define PICKING D(0), I(1), D(2), D(3)
#define OTHER_OPERATORS(X)                                                                         \
    X(InplaceFillScalar, ALL(2)) X(InplaceMaskedFillScalar, ALL(3)) X(Arange, ALL(4))              \
    X(Cat, D(0), I(1), D(2)) X(Tril, D(0), I(1), D(2)) X(Triu, D(0), I(1), D(2))                   \
    X(IndexSelect, PICKING) X(InplaceIndexCopy, PICKING) X(Gather, PICKING)                        \
    X(Scatter, PICKING, 0, D(4)) X(ScatterAdd, PICKING, D(4)) X(IndexAdd, PICKING, D(4), D(5))     \
    X(ReduceSum, REDUCING, TYPE(3), D(4)) X(Mean, REDUCING, TYPE(3), D(4))                         \
    X(Amax, REDUCING, D(3)) X(Amin, REDUCING, D(3)) X(Any, REDUCING, D(3)) X(All, REDUCING, D(3))  \
    X(Norm, ALL(3), I(3), D(4)) X(ArgMax, D(0), I(1), I(2), D(3))                                  \
    X(Cumsum, D(0), I(1), TYPE(2), D(3)) X(Topk, D(0), I(1), I(2), I(3), true, D(4), D(5))         \
    X(Softmax, D(0), I(1), D(2)) X(LogSoftmax, D(0), I(1), D(2))                                   \
    X(LayerNorm, ALL(4), R(4), D(5), D(6), D(7)) X(RmsNorm, ALL(2), R(2), D(3), D(4))              \
    X(AddLayerNorm, ALL(4), NULL, R(4), true, D(5), D(6), D(7), D(8))                              \
    X(AddRmsNorm, ALL(3), R(3), D(4), D(5), D(6)) X(RotaryPositionEmbedding, ALL(3), 0, D(3))      \
    X(Mm, ALL(3), 0) X(BatchMatMul, ALL(3), 0) X(Addmm, ALL(5), D(5), 0)

#define EAGER_OPERATORS(X) ELEMENTWISE_OPERATORS(X) OTHER_OPERATORS(X)
/* clang-format on */

enum operator_id {
#define X(name, ...) OPERATOR_##name,
    EAGER_OPERATORS(X)
#undef X
    N_OPERATORS,
    LAST_ELEMENTWISE = OPERATOR_InplaceCopy
};

/* One allocation. */
struct call {
    const char *name;
    enum operator_id which;
    size_t n_operands;
    struct eager_operand operands[];
};

/* Finds what this release of CANN has. */
void operators_load(void);
bool operator_is_present(enum operator_id which);
const char *operator_name(enum operator_id which);

/* NULL if there is no memory. */
struct call *call_create(const char *name, enum operator_id which,
                         const struct eager_operand *operands, size_t n_operands);

/* From within a task. */
isotile_status call_launch(const struct task_context *context, const struct call *call,
                           isotile_error *err);
