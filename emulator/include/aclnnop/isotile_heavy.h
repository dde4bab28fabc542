/* The operators that multiply matrices, attend, slide a window or solve. Clients reach this file
 * through the headers that are named for each operator. */
#ifndef ISOTILE_ACLNNOP_HEAVY_H
#define ISOTILE_ACLNNOP_HEAVY_H

#include "aclnn/aclnn_base.h"

/* cubeMathType is 0 keep, 1 allow lower precision, 2 use FLOAT16 or 3 use HF32. */
ISOTILE_ACLNN_OPERATOR(Mm, const aclTensor *self, const aclTensor *mat2, aclTensor *out,
                       int8_t cubeMathType);

/* beta self + alpha mat1 mat2. With beta 0, self is not read. */
ISOTILE_ACLNN_OPERATOR(Addmm, const aclTensor *self, const aclTensor *mat1, const aclTensor *mat2,
                       const aclScalar *beta, const aclScalar *alpha, aclTensor *out,
                       int8_t cubeMathType);

ISOTILE_ACLNN_OPERATOR(BatchMatMul, const aclTensor *self, const aclTensor *mat2, aclTensor *out,
                       int8_t cubeMathType);

ISOTILE_ACLNN_OPERATOR(Matmul, const aclTensor *self, const aclTensor *mat2, aclTensor *out,
                       int8_t cubeMathType);

ISOTILE_ACLNN_OPERATOR(Mv, const aclTensor *self, const aclTensor *vec, aclTensor *out,
                       int8_t cubeMathType);

/* y = x ((weight + antiquantOffset) antiquantScale) + bias */
ISOTILE_ACLNN_OPERATOR(WeightQuantBatchMatmulV2, const aclTensor *x, const aclTensor *weight,
                       const aclTensor *antiquantScale, const aclTensor *antiquantOffset,
                       const aclTensor *quantScale, const aclTensor *quantOffset,
                       const aclTensor *bias, int antiquantGroupSize, const aclTensor *y);

/* Converts a weight to FRACTAL_NZ in place. */
ISOTILE_ACLNN_OPERATOR(TransMatmulWeight, aclTensor *weight);

ISOTILE_ACLNN_OPERATOR(FusedInferAttentionScoreV2, const aclTensor *query, const aclTensorList *key,
                       const aclTensorList *value, const aclTensor *pseShift,
                       const aclTensor *attenMask, const aclIntArray *actualSeqLengths,
                       const aclIntArray *actualSeqLengthsKv, const aclTensor *deqScale1,
                       const aclTensor *quantScale1, const aclTensor *deqScale2,
                       const aclTensor *quantScale2, const aclTensor *quantOffset2,
                       const aclTensor *antiquantScale, const aclTensor *antiquantOffset,
                       const aclTensor *blockTable, const aclTensor *queryPaddingSize,
                       const aclTensor *kvPaddingSize, const aclTensor *keyAntiquantScale,
                       const aclTensor *keyAntiquantOffset, const aclTensor *valueAntiquantScale,
                       const aclTensor *valueAntiquantOffset, const aclTensor *keySharedPrefix,
                       const aclTensor *valueSharedPrefix, const aclIntArray *actualSharedPrefixLen,
                       int64_t numHeads, double scaleValue, int64_t preTokens, int64_t nextTokens,
                       char *inputLayout, int64_t numKeyValueHeads, int64_t sparseMode,
                       int64_t innerPrecise, int64_t blockSize, int64_t antiquantMode,
                       bool softmaxLseFlag, int64_t keyAntiquantMode, int64_t valueAntiquantMode,
                       const aclTensor *attentionOut, const aclTensor *softmaxLse);

ISOTILE_ACLNN_OPERATOR(Convolution, const aclTensor *input, const aclTensor *weight,
                       const aclTensor *bias, const aclIntArray *stride, const aclIntArray *padding,
                       const aclIntArray *dilation, bool transposed,
                       const aclIntArray *outputPadding, int64_t groups, aclTensor *output,
                       int8_t cubeMathType);

ISOTILE_ACLNN_OPERATOR(Im2col, const aclTensor *self, const aclIntArray *kernelSize,
                       const aclIntArray *dilation, const aclIntArray *padding,
                       const aclIntArray *stride, const aclTensor *out);

ISOTILE_ACLNN_OPERATOR(AvgPool2d, const aclTensor *self, const aclIntArray *kernelSize,
                       const aclIntArray *strides, const aclIntArray *padding, bool ceilMode,
                       bool countIncludePad, int64_t divisorOverride, int8_t cubeMathType,
                       aclTensor *out);

ISOTILE_ACLNN_OPERATOR(MaxPool, const aclTensor *self, const aclIntArray *kernelShape,
                       const aclIntArray *strides, int64_t autoPad, const aclIntArray *pads,
                       const aclIntArray *dilations, int64_t ceilMode, aclTensor *out);

ISOTILE_ACLNN_OPERATOR(UpsampleNearest2d, const aclTensor *self, const aclIntArray *outputSize,
                       aclTensor *out);

/* Solves a xOut = self, and copies a to mOut. */
ISOTILE_ACLNN_OPERATOR(TriangularSolve, const aclTensor *self, const aclTensor *a, bool upper,
                       bool transpose, bool unitriangular, aclTensor *xOut, aclTensor *mOut);

ISOTILE_ACLNN_OPERATOR(SoftmaxCrossEntropyWithLogits, const aclTensor *features,
                       const aclTensor *labels, aclTensor *loss, aclTensor *backprop);

ISOTILE_ACLNN_OPERATOR(GroupNorm, const aclTensor *self, const aclTensor *gamma,
                       const aclTensor *beta, int64_t N, int64_t C, int64_t HxW, int64_t group,
                       double eps, aclTensor *out, aclTensor *meanOut, aclTensor *rstdOut);

/* The number of elements, not bytes, that a weight of this shape takes as FRACTAL_NZ. */
ISOTILE_ACLNN_API aclnnStatus aclnnCalculateMatmulWeightSizeV2(const aclIntArray *tensorShape,
                                                               aclDataType dataType,
                                                               uint64_t *weightTensorSize);

#endif
