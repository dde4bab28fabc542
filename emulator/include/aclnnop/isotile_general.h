/* The general operators. All take strided views, and an output may be exactly an input. A negative
 * `dim` counts from the last axis. */
#ifndef ISOTILE_GENERAL_H
#define ISOTILE_GENERAL_H

#include "aclnn/aclnn_base.h"

/* ---- Elementwise ----
 *
 * Inputs broadcast and promote as in PyTorch, and the result is cast to `out`. */

ISOTILE_ACLNN_OPERATOR(Abs, const aclTensor *self, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(Neg, const aclTensor *self, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(Sign, const aclTensor *self, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(Relu, const aclTensor *self, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(Sqrt, const aclTensor *self, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(Rsqrt, const aclTensor *self, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(Reciprocal, const aclTensor *self, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(Floor, const aclTensor *self, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(Ceil, const aclTensor *self, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(Erf, const aclTensor *self, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(Exp, const aclTensor *self, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(Log, const aclTensor *self, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(Log1p, const aclTensor *self, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(Sin, const aclTensor *self, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(Cos, const aclTensor *self, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(Tanh, const aclTensor *self, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(Sigmoid, const aclTensor *self, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(Silu, const aclTensor *self, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(Hardsigmoid, const aclTensor *self, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(Hardswish, const aclTensor *self, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(InplaceExp, aclTensor *self);
ISOTILE_ACLNN_OPERATOR(InplaceSin, aclTensor *self);
ISOTILE_ACLNN_OPERATOR(InplaceCos, aclTensor *self);

/* Gelu is the tanh approximation. `approximate` is 0 for erf and 1 for tanh. */
ISOTILE_ACLNN_OPERATOR(Gelu, const aclTensor *self, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(GeluV2, const aclTensor *self, int64_t approximate, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(LeakyRelu, const aclTensor *self, const aclScalar *negativeSlope,
                       aclTensor *out);
ISOTILE_ACLNN_OPERATOR(Elu, const aclTensor *self, const aclScalar *alpha, const aclScalar *scale,
                       const aclScalar *inputScale, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(Softplus, const aclTensor *self, const aclScalar *beta,
                       const aclScalar *threshold, aclTensor *out);

/* self + alpha * other, and self - alpha * other. */
ISOTILE_ACLNN_OPERATOR(Add, const aclTensor *self, const aclTensor *other, const aclScalar *alpha,
                       aclTensor *out);
ISOTILE_ACLNN_OPERATOR(Sub, const aclTensor *self, const aclTensor *other, const aclScalar *alpha,
                       aclTensor *out);
ISOTILE_ACLNN_OPERATOR(Adds, const aclTensor *self, const aclScalar *other, const aclScalar *alpha,
                       aclTensor *out);
ISOTILE_ACLNN_OPERATOR(Subs, const aclTensor *self, const aclScalar *other, const aclScalar *alpha,
                       aclTensor *out);
ISOTILE_ACLNN_OPERATOR(InplaceAdd, aclTensor *self, const aclTensor *other, const aclScalar *alpha);
ISOTILE_ACLNN_OPERATOR(InplaceSub, aclTensor *self, const aclTensor *other, const aclScalar *alpha);
ISOTILE_ACLNN_OPERATOR(InplaceAdds, aclTensor *self, const aclScalar *other,
                       const aclScalar *alpha);
ISOTILE_ACLNN_OPERATOR(InplaceSubs, aclTensor *self, const aclScalar *other,
                       const aclScalar *alpha);

ISOTILE_ACLNN_OPERATOR(Mul, const aclTensor *self, const aclTensor *other, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(Div, const aclTensor *self, const aclTensor *other, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(Muls, const aclTensor *self, const aclScalar *other, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(Divs, const aclTensor *self, const aclScalar *other, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(InplaceMul, aclTensor *self, const aclTensor *other);
ISOTILE_ACLNN_OPERATOR(InplaceDiv, aclTensor *self, const aclTensor *other);
ISOTILE_ACLNN_OPERATOR(InplaceMuls, aclTensor *self, const aclScalar *other);
ISOTILE_ACLNN_OPERATOR(InplaceDivs, aclTensor *self, const aclScalar *other);
ISOTILE_ACLNN_OPERATOR(InplacePowTensorTensor, aclTensor *self, const aclTensor *exponent);
ISOTILE_ACLNN_OPERATOR(PowTensorTensor, const aclTensor *self, const aclTensor *other,
                       aclTensor *out);
ISOTILE_ACLNN_OPERATOR(PowTensorScalar, const aclTensor *self, const aclScalar *exponent,
                       aclTensor *out);
ISOTILE_ACLNN_OPERATOR(PowScalarTensor, const aclScalar *self, const aclTensor *exponent,
                       aclTensor *out);

/* self + value * tensor1 * tensor2, the same with a division, and self + weight * (end - self). */
ISOTILE_ACLNN_OPERATOR(Addcmul, const aclTensor *self, const aclTensor *tensor1,
                       const aclTensor *tensor2, const aclScalar *value, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(Addcdiv, const aclTensor *self, const aclTensor *tensor1,
                       const aclTensor *tensor2, const aclScalar *value, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(Lerps, const aclTensor *self, const aclTensor *end, const aclScalar *weight,
                       aclTensor *out);

/* The gradient of an input, from that of the output. */
ISOTILE_ACLNN_OPERATOR(TanhBackward, const aclTensor *gradOutput, const aclTensor *output,
                       aclTensor *out);
ISOTILE_ACLNN_OPERATOR(SigmoidBackward, const aclTensor *gradOutput, const aclTensor *output,
                       aclTensor *out);
ISOTILE_ACLNN_OPERATOR(SiluBackward, const aclTensor *gradOutput, const aclTensor *self,
                       aclTensor *out);
ISOTILE_ACLNN_OPERATOR(ThresholdBackward, const aclTensor *gradOutput, const aclTensor *self,
                       const aclScalar *threshold, aclTensor *out);

/* One of Clamp's limits may be NULL. Threshold puts `value` where self <= threshold. */
ISOTILE_ACLNN_OPERATOR(Clamp, const aclTensor *self, const aclScalar *min, const aclScalar *max,
                       aclTensor *out);
ISOTILE_ACLNN_OPERATOR(ClampMin, const aclTensor *self, const aclScalar *min, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(Maximum, const aclTensor *self, const aclTensor *other, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(Minimum, const aclTensor *self, const aclTensor *other, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(InplaceClampMax, aclTensor *self, const aclScalar *max);
ISOTILE_ACLNN_OPERATOR(InplaceThreshold, aclTensor *self, const aclScalar *threshold,
                       const aclScalar *value);

ISOTILE_ACLNN_OPERATOR(EqTensor, const aclTensor *self, const aclTensor *other, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(NeTensor, const aclTensor *self, const aclTensor *other, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(LtTensor, const aclTensor *self, const aclTensor *other, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(LeTensor, const aclTensor *self, const aclTensor *other, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(GeTensor, const aclTensor *self, const aclTensor *other, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(GtTensor, const aclTensor *self, const aclTensor *other, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(EqScalar, const aclTensor *self, const aclScalar *other, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(NeScalar, const aclTensor *self, const aclScalar *other, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(LtScalar, const aclTensor *self, const aclScalar *other, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(LeScalar, const aclTensor *self, const aclScalar *other, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(GeScalar, const aclTensor *self, const aclScalar *other, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(GtScalar, const aclTensor *self, const aclScalar *other, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(LogicalAnd, const aclTensor *self, const aclTensor *other, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(LogicalOr, const aclTensor *self, const aclTensor *other, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(LogicalNot, const aclTensor *self, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(SWhere, const aclTensor *condition, const aclTensor *self,
                       const aclTensor *other, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(InplaceMaskedFillScalar, aclTensor *self, const aclTensor *mask,
                       const aclScalar *value);

/* The shift is arithmetic. */
ISOTILE_ACLNN_OPERATOR(BitwiseNot, const aclTensor *self, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(BitwiseAndTensor, const aclTensor *self, const aclTensor *other,
                       aclTensor *out);
ISOTILE_ACLNN_OPERATOR(BitwiseOrTensor, const aclTensor *self, const aclTensor *other,
                       aclTensor *out);
ISOTILE_ACLNN_OPERATOR(BitwiseXorTensor, const aclTensor *self, const aclTensor *other,
                       aclTensor *out);
ISOTILE_ACLNN_OPERATOR(RightShift, const aclTensor *self, const aclTensor *other, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(BitwiseAndScalar, const aclTensor *self, const aclScalar *other,
                       aclTensor *out);

/* ---- Gates, which multiply one half of an axis by an activation of the other ---- */

ISOTILE_ACLNN_OPERATOR(SwiGlu, const aclTensor *x, int64_t dim, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(GeGluV3, const aclTensor *self, int64_t dim, int64_t approximate,
                       bool activateLeft, aclTensor *out, aclTensor *outGelu);

/* ---- Copies and fills ---- */

ISOTILE_ACLNN_OPERATOR(Cast, const aclTensor *self, aclDataType dtype, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(InplaceCopy, aclTensor *self, const aclTensor *src);
ISOTILE_ACLNN_OPERATOR(InplaceFillScalar, aclTensor *self, const aclScalar *value);
ISOTILE_ACLNN_OPERATOR(InplaceZero, aclTensor *self);
ISOTILE_ACLNN_OPERATOR(Arange, const aclScalar *start, const aclScalar *end, const aclScalar *step,
                       aclTensor *out);
ISOTILE_ACLNN_OPERATOR(Cat, const aclTensorList *tensors, int64_t dim, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(Permute, const aclTensor *self, const aclIntArray *dims, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(Slice, const aclTensor *self, int64_t dim, int64_t start, int64_t end,
                       int64_t step, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(Repeat, const aclTensor *self, const aclIntArray *repeats, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(RepeatInterleaveIntWithDim, const aclTensor *self, int64_t repeats,
                       int64_t dim, int64_t outputSize, aclTensor *out);

/* With no dims, the one shift rolls the flattened tensor. */
ISOTILE_ACLNN_OPERATOR(Roll, const aclTensor *self, const aclIntArray *shifts,
                       const aclIntArray *dims, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(Tril, const aclTensor *self, int64_t diagonal, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(Triu, const aclTensor *self, int64_t diagonal, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(InplaceTriu, aclTensor *self, int64_t diagonal);

/* Padding comes in pairs, before and after, from the last axis outwards. */
ISOTILE_ACLNN_OPERATOR(ConstantPadNd, const aclTensor *self, const aclIntArray *pad,
                       const aclScalar *value, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(ReflectionPad1d, const aclTensor *self, const aclIntArray *padding,
                       aclTensor *out);

/* ---- Indexing. Indices are INT32 or INT64, from 0 to below the length of the axis. ---- */

ISOTILE_ACLNN_OPERATOR(GatherV2, const aclTensor *self, int64_t dim, const aclTensor *index,
                       aclTensor *out);
ISOTILE_ACLNN_OPERATOR(IndexSelect, const aclTensor *self, int64_t dim, const aclTensor *index,
                       aclTensor *out);
ISOTILE_ACLNN_OPERATOR(InplaceIndexCopy, aclTensor *self, int64_t dim, const aclTensor *index,
                       const aclTensor *source);
ISOTILE_ACLNN_OPERATOR(IndexAdd, const aclTensor *self, int64_t dim, const aclTensor *index,
                       const aclTensor *source, const aclScalar *alpha, aclTensor *out);

/* These have an index for each element. `reduce` is 0 to replace and 1 to add. */
ISOTILE_ACLNN_OPERATOR(Gather, const aclTensor *self, int64_t dim, const aclTensor *index,
                       aclTensor *out);
ISOTILE_ACLNN_OPERATOR(Scatter, const aclTensor *self, int64_t dim, const aclTensor *index,
                       const aclTensor *src, int64_t reduce, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(ScatterAdd, const aclTensor *self, int64_t dim, const aclTensor *index,
                       const aclTensor *src, aclTensor *out);

/* These indices may be negative, and then count from the end. */
ISOTILE_ACLNN_OPERATOR(InplaceIndexFillTensor, aclTensor *self, int64_t dim,
                       const aclIntArray *index, const aclScalar *value);

/* ---- Reductions. An empty `dims` means every axis. ---- */

ISOTILE_ACLNN_OPERATOR(ReduceSum, const aclTensor *self, const aclIntArray *dims, bool keepDims,
                       aclDataType dtype, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(Mean, const aclTensor *self, const aclIntArray *dims, bool keepDims,
                       aclDataType dtype, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(Norm, const aclTensor *self, const aclScalar *p, const aclIntArray *dims,
                       bool keepDims, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(Amax, const aclTensor *self, const aclIntArray *dims, bool keepDims,
                       aclTensor *out);
ISOTILE_ACLNN_OPERATOR(Amin, const aclTensor *self, const aclIntArray *dims, bool keepDims,
                       aclTensor *out);
ISOTILE_ACLNN_OPERATOR(Any, const aclTensor *self, const aclIntArray *dims, bool keepDims,
                       aclTensor *out);
ISOTILE_ACLNN_OPERATOR(All, const aclTensor *self, const aclIntArray *dims, bool keepDims,
                       aclTensor *out);
ISOTILE_ACLNN_OPERATOR(Cumsum, const aclTensor *self, int64_t dim, aclDataType dtype,
                       aclTensor *out);
ISOTILE_ACLNN_OPERATOR(Softmax, const aclTensor *self, int64_t dim, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(LogSoftmax, const aclTensor *self, int64_t dim, aclTensor *out);

/* The statistics may leave out their trailing axes of length 1. */
ISOTILE_ACLNN_OPERATOR(RmsNorm, const aclTensor *x, const aclTensor *gamma, double epsilon,
                       aclTensor *y, aclTensor *rstd);
ISOTILE_ACLNN_OPERATOR(AddRmsNorm, const aclTensor *x1, const aclTensor *x2, const aclTensor *gamma,
                       double epsilon, aclTensor *y, aclTensor *rstd, aclTensor *sum);

/* `bias` must be NULL. */
ISOTILE_ACLNN_OPERATOR(AddLayerNorm, const aclTensor *x1, const aclTensor *x2,
                       const aclTensor *gamma, const aclTensor *beta, const aclTensor *bias,
                       double epsilon, bool additionalOutput, aclTensor *y, aclTensor *mean,
                       aclTensor *rstd, aclTensor *sum);

/* weight, bias, mean and rstd may be NULL. */
ISOTILE_ACLNN_OPERATOR(LayerNorm, const aclTensor *input, const aclIntArray *normalizedShape,
                       const aclTensor *weight, const aclTensor *bias, double epsilon,
                       aclTensor *out, aclTensor *mean, aclTensor *rstd);

/* ---- Order. Ties go to the lower index, and NaN is the largest value. ---- */

ISOTILE_ACLNN_OPERATOR(ArgMax, const aclTensor *self, int64_t dim, bool keepDim, aclTensor *out);
ISOTILE_ACLNN_OPERATOR(Argsort, const aclTensor *self, int64_t dim, bool descending,
                       aclTensor *out);
ISOTILE_ACLNN_OPERATOR(Topk, const aclTensor *self, int64_t k, int64_t dim, bool largest,
                       bool sorted, aclTensor *values, aclTensor *indices);

#endif
