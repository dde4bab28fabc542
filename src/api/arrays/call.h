/* call: the steps that the public array operators share. Private to this layer. */
#pragma once

#include "api/handles.h"
#include "base/fpenv.h"
#include "base/pool.h"
#include "ops/arrays/arrays.h"

struct isotile_ops {
    const struct cpu_kernels *kernels;
    struct pool *pool;
    pthread_mutex_t turn; /* held while the workspace is in use */
    void *workspace;
    size_t workspace_bytes;
};

/* Between these two, the threads and a workspace of at least so many bytes are the caller's. */
isotile_status ops_begin_turn(isotile_ops *ops, size_t n_bytes, fpenv *callers, isotile_error *err);
void ops_end_turn(isotile_ops *ops, fpenv callers);

/* Sets of element types. */
#define TYPE_BIT(type) (1u << (type))
enum {
    FLOAT_TYPES = TYPE_BIT(ISOTILE_F32) | TYPE_BIT(ISOTILE_F16),
    KEY_TYPES = FLOAT_TYPES | TYPE_BIT(ISOTILE_I32) | TYPE_BIT(ISOTILE_I16),
    NUMBER_TYPES = KEY_TYPES | TYPE_BIT(ISOTILE_I8),
    INDEX_TYPES = TYPE_BIT(ISOTILE_I32) | TYPE_BIT(ISOTILE_U32),
    MASK_TYPES = TYPE_BIT(ISOTILE_I8)
};

#define ANY_LENGTH SIZE_MAX

/* One call, from its checks to its run. The first failure is kept, and turns later steps into
 * nothing, so a function lists its steps and looks at the status only where it reads the data. */
struct call {
    isotile_ops *ops;
    isotile_error *err;
    isotile_status status;
    struct op op;
    const char *names[OP_MAX_INPUTS + OP_MAX_OUTPUTS];
    int32_t report;
};

/* Copies the caller's arguments over `args`. */
void call_begin(struct call *call, isotile_ops *ops, enum op_kind kind, void *args,
                size_t args_size, const void *given, isotile_error *err);

#define call_require(call, condition, failure, ...)                                                \
    ((call)->status == ISOTILE_OK && !(condition)                                                  \
         ? (void)((call)->status = error_set((call)->err, failure, __VA_ARGS__))                   \
         : (void)0)

/* These make an array an operand, if it has one of the types and the length. */
void call_input(struct call *call, size_t slot, const char *name, isotile_view view, unsigned types,
                size_t length);
void call_output(struct call *call, size_t slot, const char *name, isotile_span span,
                 unsigned types, size_t length);

/* The set of a type that a caller gave, which may be none at all, and the set of its sum type. */
unsigned call_same_type(isotile_type type);
static inline unsigned call_sum_type(isotile_type type) {
    return TYPE_BIT(call_same_type(type) & FLOAT_TYPES ? ISOTILE_F32 : ISOTILE_I32);
}

void call_check_flags(struct call *call, uint64_t flags, uint64_t known);

/* If the first input has integers, `value` must be one. */
void call_check_scalar(struct call *call, const char *name, double value);

/* Fails with the first of the indices that is not below `bound`, if there is one. */
void call_check_indices(struct call *call, const char *name, isotile_view indices, size_t bound);

/* A length for struct array_params. All that exceed an array's mean the same. */
static inline uint32_t call_length(size_t length) {
    return length == 0 || length > INT32_MAX ? INT32_MAX : (uint32_t)length;
}

/* Sees an operand, which may be absent, as a matrix. */
static inline void call_make_rows(struct tensor *array, size_t n_rows, size_t row_length) {
    if (tensor_exists(array))
        *array = tensor_matrix(array->data, array->type, n_rows, row_length);
}

/* An output may be exactly one of the inputs in `replaceable`, a set of slots, and overlaps nothing
 * else. */
void call_check_overlaps(struct call *call, unsigned replaceable);

/* Runs an operator that is known to be sound. */
isotile_status call_launch(isotile_ops *ops, const struct op *op, isotile_error *err);

/* Checks the overlaps and runs the operator. Returns the status. */
isotile_status call_run(struct call *call, unsigned replaceable);
