#include "op_compiler/op.h"

#include "aclnnop/aclnn_rotary_position_embedding.h"
#include "aclnnop/isotile_operators.h"

#include <assert.h>
#include <string.h>

/* Plans an ACLNN operator as the next step of `op`. */
#define STEP(name, ...)                                                                            \
    do {                                                                                           \
        assert(op->n_steps < OP_MAX_STEPS);                                                        \
        struct step *step = &op->steps[op->n_steps];                                               \
        step->launch = aclnn##name;                                                                \
        if (!op->error)                                                                            \
            op->error =                                                                            \
                aclnn##name##GetWorkspaceSize(__VA_ARGS__, &(uint64_t){0}, &step->executor);       \
        op->n_steps += step->executor != NULL;                                                     \
    } while (0)

#define PLAN(name)                                                                                 \
    static void plan_##name(struct op *op, UNUSED const struct argument *in, aclTensor *out)

/* A type that is one ACLNN operator. */
#define DIRECT(name, ...)                                                                          \
    PLAN(name) {                                                                                   \
        STEP(name, __VA_ARGS__);                                                                   \
    }

#define X in[0].tensor
#define Y in[1].tensor
#define OUT_TYPE op->out[0].description.type

static aclScalar *whole_number(struct op *op, int64_t value) {
    return op_scalar(op, &value, ACL_INT64);
}

/* ---- Elementwise ---- */

/* clang-format off */
DIRECT(Abs, X, out)
DIRECT(Neg, X, out)
DIRECT(Sign, X, out)
DIRECT(Relu, X, out)
DIRECT(Sqrt, X, out)
DIRECT(Exp, X, out)
DIRECT(Log, X, out)
DIRECT(Log1p, X, out)
DIRECT(Sin, X, out)
DIRECT(Cos, X, out)
DIRECT(Tanh, X, out)
DIRECT(Sigmoid, X, out)
DIRECT(Silu, X, out)
DIRECT(Hardsigmoid, X, out)
DIRECT(Hardswish, X, out)
DIRECT(Gelu, X, out)
DIRECT(LeakyRelu, X, in[1].scalar, out)
DIRECT(Elu, X, in[1].scalar, in[2].scalar, in[3].scalar, out)
DIRECT(Softplus, X, in[1].scalar, in[2].scalar, out)
DIRECT(Add, X, Y, in[2].scalar ? in[2].scalar : whole_number(op, 1), out)
DIRECT(Sub, X, Y, whole_number(op, 1), out)
DIRECT(Mul, X, in[1].tensor ? Y : X, out)
DIRECT(Muls, X, in[1].scalar, out)
DIRECT(Div, X, Y, out)
DIRECT(Clamp, X, in[1].scalar, in[2].scalar, out)
DIRECT(EqTensor, X, Y, out)
DIRECT(GtTensor, X, Y, out)
DIRECT(SWhere, X, Y, in[2].tensor, out)
DIRECT(BitwiseXorTensor, X, Y, out)
DIRECT(RightShift, X, Y, out)
DIRECT(SwiGlu, X, in[1].integer, out)
DIRECT(RotaryPositionEmbedding, X, Y, in[2].tensor, 0, out)
/* clang-format on */

PLAN(Less) {
    STEP(GtTensor, Y, X, out);
}

PLAN(Adds) {
    STEP(Cast, X, OUT_TYPE, out);
    STEP(InplaceAdds, out, in[1].scalar, whole_number(op, 1));
}

PLAN(Threshold) {
    STEP(Cast, X, OUT_TYPE, out);
    STEP(InplaceThreshold, out, in[1].scalar, in[2].scalar);
}

/* For a type whose first step writes the output, and whose second still reads `input`. */
static void keep_apart(struct op *op, const struct argument *input) {
    if (input->address && input->address == op->out[0].address)
        op_refuse(op, ACL_ERROR_OP_OUTPUT_NOT_MATCH, "the output cannot be its last input");
}

PLAN(Pow) {
    keep_apart(op, &in[1]);
    STEP(InplaceCopy, out, X);
    STEP(InplacePowTensorTensor, out, Y);
}

PLAN(MaskedFill) {
    keep_apart(op, &in[1]);
    STEP(InplaceCopy, out, X);
    STEP(InplaceMaskedFillScalar, out, Y, in[2].scalar);
}

/* ---- Copies and fills ---- */

/* clang-format off */
DIRECT(Cast, X, (aclDataType)in[1].integer, out)
DIRECT(Arange, in[0].scalar, in[1].scalar, in[2].scalar, out)
DIRECT(Cat, in[0].tensors, in[1].integer, out)
DIRECT(Permute, X, in[1].array, out)
DIRECT(Repeat, X, in[1].array, out)
DIRECT(Roll, X, in[1].array, in[2].array, out)
DIRECT(Tril, X, in[1].integer, out)
DIRECT(Triu, X, in[1].integer, out)
DIRECT(GatherV2, X, in[2].integer, Y, out)
/* clang-format on */

static void require_output_shape(struct op *op, size_t rank, const int64_t *shape) {
    const struct description *d = &op->out[0].description;
    if (rank != (size_t)d->rank || memcmp(shape, d->shape, rank * sizeof *shape) != 0)
        op_refuse(op, ACL_ERROR_OP_OUTPUT_NOT_MATCH,
                  "the output does not have the shape that the inputs give");
}

PLAN(Identity) {
    STEP(Cast, X, in[0].description.type, out);
}

PLAN(BroadcastTo) {
    require_output_shape(op, in[1].n_integers, in[1].integers);
    STEP(InplaceCopy, out, X);
}

PLAN(Fill) {
    require_output_shape(op, in[0].n_integers, in[0].integers);
    STEP(InplaceFillScalar, out, in[1].scalar);
}

PLAN(ZerosLike) {
    require_output_shape(op, (size_t)in[0].description.rank, in[0].description.shape);
    STEP(InplaceZero, out);
}

PLAN(OnesLike) {
    require_output_shape(op, (size_t)in[0].description.rank, in[0].description.shape);
    STEP(InplaceFillScalar, out, whole_number(op, 1));
}

static void contiguous_strides(const struct description *d, int64_t *strides) {
    int64_t stride = 1;
    for (int axis = d->rank - 1; axis >= 0; stride *= d->shape[axis--])
        strides[axis] = stride;
}

/* A size of -1 means the rest of the axis. */
PLAN(Slice) {
    const struct description *d = &in[0].description;
    int64_t shape[NPU_MAX_RANK], strides[NPU_MAX_RANK], offset = 0;
    contiguous_strides(d, strides);
    bool fits = in[1].n_integers == (size_t)d->rank && in[2].n_integers == (size_t)d->rank;
    for (int axis = 0; fits && axis < d->rank; axis++) {
        int64_t start = in[1].integers[axis], size = in[2].integers[axis];
        fits =
            start >= 0 && start <= d->shape[axis] && size >= -1 && size <= d->shape[axis] - start;
        shape[axis] = fits && size < 0 ? d->shape[axis] - start : size;
        offset += fits ? start * strides[axis] : 0;
    }
    if (!fits)
        op_refuse(op, ACL_ERROR_OP_INPUT_NOT_MATCH, "the offsets and sizes do not fit the input");
    STEP(Cast, op_view(op, &in[0], d->rank, shape, strides, offset), d->type, out);
}

/* Pairs run from the first axis here, and from the last in ACLNN. */
PLAN(Pad) {
    size_t n = in[1].n_integers;
    int64_t pairs[OP_MAX_INTEGERS];
    if (n != 2 * (size_t)in[0].description.rank)
        op_refuse(op, ACL_ERROR_OP_INPUT_NOT_MATCH, "it needs two paddings for each axis");
    for (size_t i = 0; !op->error && i < n; i++)
        pairs[i] = in[1].integers[(n - 1 - i) ^ 1];
    STEP(ConstantPadNd, X, op_array(op, pairs, n),
         in[2].scalar ? in[2].scalar : whole_number(op, 0), out);
}

/* ---- Reductions ---- */

/* clang-format off */
DIRECT(ReduceSum, X, in[1].array, in[2].integer, OUT_TYPE, out)
DIRECT(Mean, X, in[1].array, in[2].integer, OUT_TYPE, out)
DIRECT(Norm, X, in[1].scalar, in[2].array, in[3].integer, out)
DIRECT(Cumsum, X, in[1].integer, OUT_TYPE, out)
DIRECT(Softmax, X, in[1].integer, out)
DIRECT(LogSoftmax, X, in[1].integer, out)
DIRECT(ArgMax, X, in[1].integer, in[2].integer, out)
DIRECT(RmsNorm, X, Y, in[2].number, out, op->out[1].tensor)
DIRECT(AddRmsNorm, X, Y, in[2].tensor, in[3].number, out, op->out[1].tensor, op->out[2].tensor)
DIRECT(Topk, X, in[1].integer, in[2].integer, in[3].integer, in[4].integer, out, op->out[1].tensor)
DIRECT(SoftmaxCrossEntropyWithLogits, X, Y, out, op->out[1].tensor)
/* clang-format on */

PLAN(Sort) {
    const struct description *d = &in[0].description;
    int64_t axis = in[1].integer < 0 ? in[1].integer + d->rank : in[1].integer;
    int64_t length = axis >= 0 && axis < d->rank ? d->shape[axis] : 1;
    STEP(Topk, X, length, in[1].integer, in[2].integer, true, out, op->out[1].tensor);
}

/* ---- Matrices and windows ---- */

static aclTensor *matrix(struct op *op, const struct argument *of, bool is_transposed) {
    struct description d = of->description;
    if (!is_transposed || d.rank < 2)
        return of->tensor;
    int64_t strides[NPU_MAX_RANK], *shape = d.shape + d.rank - 2, n_rows = shape[0];
    contiguous_strides(&d, strides);
    shape[0] = strides[d.rank - 1] = shape[1];
    shape[1] = n_rows;
    strides[d.rank - 2] = 1;
    return op_view(op, of, d.rank, d.shape, strides, 0);
}

static void add_bias(struct op *op, const struct argument *bias) {
    keep_apart(op, bias);
    if (bias->tensor)
        STEP(InplaceAdd, op->out[0].tensor, bias->tensor, whole_number(op, 1));
}

PLAN(MatMul) {
    STEP(Mm, matrix(op, &in[0], in[3].integer), matrix(op, &in[1], in[4].integer), out, 0);
    add_bias(op, &in[2]);
}

PLAN(BatchMatMul) {
    STEP(Matmul, matrix(op, &in[0], in[3].integer), matrix(op, &in[1], in[4].integer), out, 0);
    add_bias(op, &in[2]);
}

/* The height and width of a list with a value for each axis of NCHW. */
static aclIntArray *spatial(struct op *op, const struct argument *list) {
    if (list->n_integers == 1) /* a default */
        return op_array(op, (int64_t[]){list->integer, list->integer}, 2);
    if (list->n_integers != 4 || list->integers[0] != 1 || list->integers[1] != 1)
        op_refuse(op, ACL_ERROR_OP_ATTR_NOT_MATCH, "sizes and strides must be [1, 1, H, W]");
    return op_array(op, list->integers + 2, 2);
}

/* From top, bottom, left and right. */
static aclIntArray *even_padding(struct op *op, const struct argument *pads) {
    const int64_t *p = pads->integers;
    if (pads->n_integers != 4 || p[0] != p[1] || p[2] != p[3])
        op_refuse(op, ACL_ERROR_OP_ATTR_NOT_MATCH, "the four pads must be equal on opposite sides");
    if (op->in[0].description.format == ACL_FORMAT_NHWC)
        op_refuse(op, ACL_ERROR_OP_INPUT_NOT_MATCH, "only NCHW is supported");
    return op_array(op, (int64_t[]){p[0], p[2]}, 2);
}

PLAN(Conv2D) {
    aclIntArray *strides = spatial(op, &in[3]), *pads = even_padding(op, &in[4]);
    aclIntArray *dilations = spatial(op, &in[5]), *none = op_array(op, (int64_t[]){0, 0}, 2);
    STEP(Convolution, X, Y, in[2].tensor, strides, pads, dilations, false, none, in[6].integer, out,
         0);
}

PLAN(AvgPool) {
    aclIntArray *size = spatial(op, &in[1]), *strides = spatial(op, &in[2]);
    aclIntArray *pads = even_padding(op, &in[3]);
    STEP(AvgPool2d, X, size, strides, pads, in[4].integer, !in[5].integer, 0, 0, out);
}

PLAN(MaxPool) {
    aclIntArray *size = spatial(op, &in[1]), *strides = spatial(op, &in[2]);
    aclIntArray *pads = even_padding(op, &in[3]), *dense = op_array(op, (int64_t[]){1, 1}, 2);
    STEP(MaxPool, X, size, strides, 0, pads, dense, in[4].integer, out);
}

/* clang-format off */
DIRECT(UpsampleNearest2d, X, in[1].array, out)

/* ---- The table ---- */

#define TENSOR {PARAMETER_TENSOR}
#define INPUT(kind) {PARAMETER_##kind}
#define OPTIONAL_INPUT(kind) {PARAMETER_##kind, NULL, true}
#define ATTR(kind, name) {PARAMETER_##kind, name}
#define OPTION(kind, name, default) {PARAMETER_##kind, name, true, default}
#define FIXED(name, default) {PARAMETER_FIXED, name, true, default}
#define FIXED_TEXT(name, default) {PARAMETER_FIXED, name, true, 0, default}

#define NATURAL_BASE FIXED("base", -1), FIXED("scale", 1), FIXED("shift", 0)
#define KEEP_DIMS OPTION(INTEGER, "keep_dims", false)
#define FORWARDS FIXED("exclusive", false), FIXED("reverse", false)
#define PRODUCT(flag) TENSOR, TENSOR, OPTIONAL_INPUT(TENSOR), \
    OPTION(INTEGER, flag "_x1", false), OPTION(INTEGER, flag "_x2", false), FIXED("offset_x", 0)
#define WINDOW TENSOR, ATTR(INTEGERS, "ksize"), ATTR(INTEGERS, "strides"), \
    ATTR(INTEGERS, "pads"), OPTION(INTEGER, "ceil_mode", false)
#define PLAIN_WINDOW FIXED_TEXT("padding_mode", "CALCULATED"), FIXED_TEXT("data_format", "NCHW"), \
    FIXED("global_pooling", false)

const struct op_type op_types[] = {
    {"Abs", plan_Abs, {TENSOR}},
    {"Neg", plan_Neg, {TENSOR}},
    {"Sign", plan_Sign, {TENSOR}},
    {"Square", plan_Mul, {TENSOR}},
    {"Sqrt", plan_Sqrt, {TENSOR}},
    {"Exp", plan_Exp, {TENSOR, NATURAL_BASE}},
    {"Log", plan_Log, {TENSOR, NATURAL_BASE}},
    {"Log1p", plan_Log1p, {TENSOR}},
    {"Sin", plan_Sin, {TENSOR}},
    {"Cos", plan_Cos, {TENSOR}},
    {"Tanh", plan_Tanh, {TENSOR}},
    {"Relu", plan_Relu, {TENSOR}},
    {"Sigmoid", plan_Sigmoid, {TENSOR}},
    {"Swish", plan_Silu, {TENSOR, FIXED("scale", 1)}},
    {"HardSigmoid", plan_Hardsigmoid, {TENSOR}},
    {"HardSwish", plan_Hardswish, {TENSOR}},
    {"Gelu", plan_Gelu, {TENSOR}},
    {"LeakyRelu", plan_LeakyRelu, {TENSOR, OPTION(SCALAR, "negative_slope", 0)}},
    {"Elu", plan_Elu, {TENSOR, OPTION(SCALAR, "alpha", 1), OPTION(SCALAR, "scale", 1),
                       OPTION(SCALAR, "input_scale", 1)}},
    {"SoftplusV2", plan_Softplus,
     {TENSOR, OPTION(SCALAR, "beta", 1), OPTION(SCALAR, "threshold", 20)}},
    {"ThresholdV2D", plan_Threshold, {TENSOR, ATTR(SCALAR, "threshold"), ATTR(SCALAR, "value")}},
    {"ClipByValue", plan_Clamp, {TENSOR, INPUT(SCALAR), INPUT(SCALAR)}},
    {"ClipByValueV2", plan_Clamp, {TENSOR, INPUT(SCALAR), INPUT(SCALAR)}},
    {"SwiGlu", plan_SwiGlu, {TENSOR, OPTION(INTEGER, "dim", -1)}},
    {"RotaryMul", plan_RotaryPositionEmbedding, {TENSOR, TENSOR, TENSOR}},

    {"Add", plan_Add, {TENSOR, TENSOR}},
    {"AddV2", plan_Add, {TENSOR, TENSOR}},
    {"Axpy", plan_Add, {TENSOR, TENSOR, ATTR(SCALAR, "alpha")}},
    {"AxpyV2", plan_Add, {TENSOR, TENSOR, INPUT(SCALAR)}},
    {"Adds", plan_Adds, {TENSOR, ATTR(SCALAR, "value")}},
    {"Sub", plan_Sub, {TENSOR, TENSOR}},
    {"Mul", plan_Mul, {TENSOR, TENSOR}},
    {"Muls", plan_Muls, {TENSOR, ATTR(SCALAR, "value")}},
    {"RealDiv", plan_Div, {TENSOR, TENSOR}},
    {"Pow", plan_Pow, {TENSOR, TENSOR}},
    {"Equal", plan_EqTensor, {TENSOR, TENSOR}},
    {"Greater", plan_GtTensor, {TENSOR, TENSOR}},
    {"Less", plan_Less, {TENSOR, TENSOR}},
    {"BitwiseXor", plan_BitwiseXorTensor, {TENSOR, TENSOR}},
    {"RightShift", plan_RightShift, {TENSOR, TENSOR}},
    {"SelectV2", plan_SWhere, {TENSOR, TENSOR, TENSOR}},
    {"MaskedFill", plan_MaskedFill, {TENSOR, TENSOR, INPUT(SCALAR)}},

    {"Cast", plan_Cast, {TENSOR, ATTR(INTEGER, "dst_type")}},
    {"Identity", plan_Identity, {TENSOR}},
    {"BroadcastTo", plan_BroadcastTo, {TENSOR, INPUT(INTEGERS)}},
    {"Fill", plan_Fill, {INPUT(INTEGERS), INPUT(SCALAR)}},
    {"ZerosLike", plan_ZerosLike, {TENSOR}},
    {"OnesLike", plan_OnesLike, {TENSOR}},
    {"Range", plan_Arange, {INPUT(SCALAR), INPUT(SCALAR), INPUT(SCALAR)}},
    {"ConcatD", plan_Cat, {INPUT(TENSORS), ATTR(INTEGER, "concat_dim"), OPTION(INTEGER, "N", 0)}},
    {"Transpose", plan_Permute, {TENSOR, INPUT(INTEGERS)}},
    {"TransposeD", plan_Permute, {TENSOR, ATTR(INTEGERS, "perm")}},
    {"Tile", plan_Repeat, {TENSOR, INPUT(INTEGERS)}},
    {"TileD", plan_Repeat, {TENSOR, ATTR(INTEGERS, "multiples")}},
    {"Slice", plan_Slice, {TENSOR, INPUT(INTEGERS), INPUT(INTEGERS)}},
    {"SliceD", plan_Slice, {TENSOR, ATTR(INTEGERS, "offsets"), ATTR(INTEGERS, "size")}},
    {"PadV3", plan_Pad, {TENSOR, INPUT(INTEGERS), OPTIONAL_INPUT(SCALAR),
                         FIXED_TEXT("mode", "constant"), FIXED("paddings_contiguous", true)}},
    {"Roll", plan_Roll, {TENSOR, ATTR(INTEGERS, "shifts"), ATTR(INTEGERS, "dims")}},
    {"Tril", plan_Tril, {TENSOR, OPTION(INTEGER, "diagonal", 0)}},
    {"Triu", plan_Triu, {TENSOR, OPTION(INTEGER, "diagonal", 0)}},
    {"GatherV2", plan_GatherV2, {TENSOR, TENSOR, INPUT(INTEGER), FIXED("batch_dims", 0)}},
    {"GatherV2D", plan_GatherV2, {TENSOR, TENSOR, ATTR(INTEGER, "axis")}},

    {"ReduceSum", plan_ReduceSum, {TENSOR, INPUT(INTEGERS), KEEP_DIMS}},
    {"ReduceSumD", plan_ReduceSum, {TENSOR, ATTR(INTEGERS, "axes"), KEEP_DIMS}},
    {"ReduceMean", plan_Mean, {TENSOR, INPUT(INTEGERS), KEEP_DIMS}},
    {"ReduceMeanD", plan_Mean, {TENSOR, ATTR(INTEGERS, "axes"), KEEP_DIMS}},
    {"LpNorm", plan_Norm, {TENSOR, OPTION(SCALAR, "p", 2), ATTR(INTEGERS, "axes"),
                           OPTION(INTEGER, "keepdim", false), FIXED("epsilon", 0)}},
    {"Cumsum", plan_Cumsum, {TENSOR, INPUT(INTEGER), FORWARDS}},
    {"CumsumD", plan_Cumsum, {TENSOR, ATTR(INTEGER, "axis"), FORWARDS}},
    {"SoftmaxV2", plan_Softmax, {TENSOR, OPTION(INTEGER, "axes", -1)}},
    {"LogSoftmaxV2", plan_LogSoftmax, {TENSOR, OPTION(INTEGER, "axes", -1)}},
    {"ArgMaxV2", plan_ArgMax, {TENSOR, INPUT(INTEGER), KEEP_DIMS, OPTION(INTEGER, "dtype", 0)}},
    {"Sort", plan_Sort, {TENSOR, OPTION(INTEGER, "axis", -1), OPTION(INTEGER, "descending", false),
                         OPTION(INTEGER, "stable", false)}, 1},
    {"TopKV2", plan_Topk, {TENSOR, INPUT(INTEGER), OPTION(INTEGER, "dim", -1),
                           OPTION(INTEGER, "largest", true), OPTION(INTEGER, "sorted", true)}, 1},
    {"RmsNorm", plan_RmsNorm, {TENSOR, TENSOR, OPTION(SCALAR, "epsilon", 1e-6)}, 1},
    {"AddRmsNorm", plan_AddRmsNorm, {TENSOR, TENSOR, TENSOR, OPTION(SCALAR, "epsilon", 1e-6)}, 2},
    {"SoftmaxCrossEntropyWithLogits", plan_SoftmaxCrossEntropyWithLogits, {TENSOR, TENSOR}, 1},

    {"MatMul", plan_MatMul, {PRODUCT("transpose")}},
    {"MatMulV2", plan_MatMul, {PRODUCT("transpose")}},
    {"BatchMatMul", plan_BatchMatMul, {PRODUCT("adj")}},
    {"BatchMatMulV2", plan_BatchMatMul, {PRODUCT("adj")}},
    {"Conv2D", plan_Conv2D, {TENSOR, TENSOR, OPTIONAL_INPUT(TENSOR), ATTR(INTEGERS, "strides"),
                             ATTR(INTEGERS, "pads"), OPTION(INTEGERS, "dilations", 1),
                             OPTION(INTEGER, "groups", 1), FIXED_TEXT("data_format", "NCHW")}},
    {"AvgPoolV2", plan_AvgPool, {WINDOW, OPTION(INTEGER, "exclusive", true), PLAIN_WINDOW}},
    {"MaxPoolV3", plan_MaxPool, {WINDOW, PLAIN_WINDOW}},
    {"ResizeNearestNeighborV2", plan_UpsampleNearest2d,
     {TENSOR, INPUT(INTEGERS), FIXED("align_corners", false), FIXED("half_pixel_centers", false)}},
};
/* clang-format on */

const size_t n_op_types = COUNT_OF(op_types);
