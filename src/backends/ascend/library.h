/* library: the functions of CANN that the back end calls. The headers give only their types. */
#pragma once

#include "acl/acl.h"
#include "aclnnop/aclnn_rotary_position_embedding.h"
#include "aclnnop/isotile_operators.h"
#include "base/error.h"

/* clang-format off */
#define CANN_FUNCTIONS(X)                                                                          \
    X(aclInit) X(aclGetRecentErrMsg) X(aclrtGetSocName) X(aclrtGetDeviceCount)                     \
    X(aclrtCreateContext) X(aclrtDestroyContext) X(aclrtGetCurrentContext)                         \
    X(aclrtSetCurrentContext) X(aclrtGetMemInfo)                                                   \
    X(aclrtMalloc) X(aclrtFree) X(aclrtMallocHost) X(aclrtFreeHost) X(aclrtMemset) X(aclrtMemcpy)  \
    X(aclrtMemcpyAsync) X(aclrtCreateStream) X(aclrtDestroyStream) X(aclrtSynchronizeStream)       \
    X(aclrtCreateEventExWithFlag) X(aclrtDestroyEvent) X(aclrtRecordEvent) X(aclrtStreamWaitEvent) \
    X(aclrtSynchronizeEvent) X(aclrtQueryEventStatus) X(aclrtEventElapsedTime) X(aclrtStreamQuery) \
    X(aclCreateTensor) X(aclCreateScalar) X(aclCreateIntArray) X(aclCreateTensorList)              \
    X(aclDestroyTensor) X(aclDestroyScalar) X(aclDestroyIntArray) X(aclDestroyTensorList)

/* Older releases lack these, and then nothing is replayed. */
#define CANN_GRAPH_FUNCTIONS(X)                                                                    \
    X(aclmdlRICaptureBegin) X(aclmdlRICaptureEnd) X(aclmdlRIExecuteAsync) X(aclmdlRIDestroy)

/* Each operator with the arguments of its first phase: D is a descriptor, I an integer and R a real
 * number, by their places in a call of the script. */
#define ACLNN_OPERATORS(X)                                                                         \
    X(Add, D(0), D(1), D(2), D(3))                                                                 \
    X(Arange, D(0), D(1), D(2), D(3))                                                              \
    X(ArgMax, D(0), 0, true, D(1))                                                                 \
    X(BitwiseAndScalar, D(0), D(1), D(2))                                                          \
    X(BitwiseXorTensor, D(0), D(1), D(2))                                                          \
    X(Cast, D(0), (aclDataType)I(1), D(2))                                                         \
    X(ClampMin, D(0), D(1), D(2))                                                                  \
    X(Cos, D(0), D(1))                                                                             \
    X(Cumsum, D(0), 0, ACL_FLOAT, D(1))                                                            \
    X(Div, D(0), D(1), D(2))                                                                       \
    X(EqTensor, D(0), D(1), D(2))                                                                  \
    X(FusedInferAttentionScoreV2, D(0), D(1), D(2), NULL, D(3), NULL, D(4), NULL, NULL, NULL,      \
      NULL, NULL, NULL, NULL, D(5), NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, I(6),    \
      R(7), INT32_MAX, INT32_MAX, (char[]){"BSH"}, I(8), 0, 0, I(9), 0, false, 0, 0, D(10), NULL)  \
    X(GatherV2, D(0), 0, D(1), D(2))                                                               \
    X(GeluV2, D(0), I(1), D(2))                                                                    \
    X(GtScalar, D(0), D(1), D(2))                                                                  \
    X(GtTensor, D(0), D(1), D(2))                                                                  \
    X(InplaceClampMax, D(0), D(1))                                                                 \
    X(InplaceAdds, D(0), D(1), D(2))                                                               \
    X(InplaceCopy, D(0), D(1))                                                                     \
    X(InplaceIndexCopy, D(0), 0, D(1), D(2))                                                       \
    X(InplaceMaskedFillScalar, D(0), D(1), D(2))                                                   \
    X(InplaceThreshold, D(0), D(1), D(2))                                                          \
    X(LayerNorm, D(0), D(1), D(2), D(3), R(4), D(5), D(6), D(7))                                   \
    X(Log, D(0), D(1))                                                                             \
    X(Log1p, D(0), D(1))                                                                           \
    X(LogSoftmax, D(0), 0, D(1))                                                                   \
    X(Mm, D(0), D(1), D(2), 0)                                                                     \
    X(Mul, D(0), D(1), D(2))                                                                       \
    X(Muls, D(0), D(1), D(2))                                                                      \
    X(ReduceSum, D(0), D(1), true, ACL_INT32, D(2))                                                \
    X(Relu, D(0), D(1))                                                                            \
    X(RightShift, D(0), D(1), D(2))                                                                \
    X(RmsNorm, D(0), D(1), R(2), D(3), D(4))                                                       \
    X(RotaryPositionEmbedding, D(0), D(1), D(2), 0, D(3))                                          \
    X(SWhere, D(0), D(1), D(2), D(3))                                                              \
    X(Sigmoid, D(0), D(1))                                                                         \
    X(Silu, D(0), D(1))                                                                            \
    X(Sin, D(0), D(1))                                                                             \
    X(Softmax, D(0), 0, D(1))                                                                      \
    X(Topk, D(0), I(1), 0, true, true, D(2), D(3))                                                 \
    X(WeightQuantBatchMatmulV2, D(0), D(1), D(2), NULL, NULL, NULL, NULL, (int)I(3), D(4))
/* clang-format on */

enum aclnn_operator {
#define X(name, ...) ACLNN_##name,
    ACLNN_OPERATORS(X)
#undef X
    N_ACLNN_OPERATORS
};

/* A set of operators. */
#define NEEDS(name) ((uint64_t)1 << ACLNN_##name)

union aclnn_operand {
    void *descriptor;
    int64_t integer;
    double real;
};

struct cann {
#define X(name) __typeof__(name) *(name);
    CANN_FUNCTIONS(X)
    CANN_GRAPH_FUNCTIONS(X)
#undef X
    void *libraries[3];
    bool has_graphs;
    uint64_t release;   /* tells releases apart, and the emulator from them; it has no order */
    uint64_t operators; /* those that this release has */
    char missing[160];  /* the names of the others, as far as they fit */
    void *first_phases[N_ACLNN_OPERATORS], *second_phases[N_ACLNN_OPERATORS];
};

/* Also initialises ACL. The libraries stay loaded, since other parts of the process
 * may use them. */
isotile_status cann_load(struct cann *cann, isotile_error *err);

/* Any function of those libraries, or NULL. */
void *cann_find(const struct cann *cann, const char *name);

/* Both phases of an operator such as "aclnnAdd". Returns whether this release has them. */
bool cann_find_operator(const struct cann *cann, const char *name, void **first_phase,
                        void **second_phase);

/* A function of HCCL, which is loaded on the first call. */
isotile_status cann_find_hccl(const struct cann *cann, const char *name, void *function_pointer,
                              isotile_error *err);

/* Turns a code of ACL's into an error with its message. */
isotile_status cann_check(const struct cann *cann, aclError code, const char *call,
                          isotile_error *err);
#define CANN_CALL(cann, err, function, ...)                                                        \
    cann_check((cann), (cann)->function(__VA_ARGS__), #function, (err))

size_t acl_type_bits(aclDataType type);

/* A descriptor of the view whose first element is at `address`. NULL on failure. */
aclTensor *cann_describe(const struct cann *cann, uintptr_t address, aclDataType type, size_t rank,
                         const int64_t *shape, const int64_t *strides);

isotile_status cann_plan(const struct cann *cann, enum aclnn_operator which,
                         const union aclnn_operand *operands, uint64_t *workspace_bytes,
                         aclOpExecutor **executor, isotile_error *err);
isotile_status cann_launch(const struct cann *cann, enum aclnn_operator which, void *workspace,
                           uint64_t workspace_bytes, aclOpExecutor *executor, aclrtStream stream,
                           isotile_error *err);
