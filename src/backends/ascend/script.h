/* script: a run of operators written down as calls of ACLNN, before any is made.
 *
 * All that changes from step to step, such as tokens, page tables and seeds, is staged: gathered
 * into one buffer that is copied to the device ahead of the calls. So the calls of one decoding
 * step equal those of the last, byte for byte, and that is how a captured graph is known to fit.
 *
 * Running out of memory sets `has_failed`, and the rest is then ignored. One thread at a time. */
#pragma once

#include "backends/ascend/library.h"
#include "base/buf.h"
#include "base/interner.h"
#include "ops/tensor.h"

enum {
    ROW_TILE = 16, /* every operator that sums gets this many rows, whatever the step has */
    VIEW_RANK = 4,
    DEVICE_ALIGNMENT = 512
};

/* It has no padding, so that it can be compared as bytes. */
struct argument {
    enum {
        ARGUMENT_ABSENT,
        ARGUMENT_TENSOR,
        ARGUMENT_LIST, /* of one tensor */
        ARGUMENT_SCALAR,
        ARGUMENT_ARRAY, /* `shape[0]` times `integer` */
        ARGUMENT_NUMBER,
        ARGUMENT_CALL /* of the operator `integer`, with the `rank` arguments that follow */
    } kind;
    aclDataType type;
    uint32_t rank, is_staged;
    union {
        uint64_t address; /* if staged, within that buffer */
        int64_t integer;
        double real;
    };
    uint32_t shape[VIEW_RANK], stride[VIEW_RANK];
};

typedef struct argument view;

/* A zeroed struct is empty. */
struct script {
    struct argument *arguments;
    size_t n_arguments, capacity, n_calls;
    struct buf staged;
    struct interner staged_keys;
    size_t *staged_offsets, offset_capacity;
    uint64_t scratch;
    size_t scratch_bytes, most_scratch_bytes;
    bool has_failed;
};

/* `scratch` is device memory that any one operator may use. */
void script_begin(struct script *script, void *scratch);
void script_free(struct script *script);

void script_add(struct script *script, enum aclnn_operator which, const struct argument *arguments,
                size_t n_arguments);
#define CALL(script, name, ...)                                                                    \
    script_add((script), ACLNN_##name, (struct argument[]){__VA_ARGS__},                           \
               sizeof((struct argument[]){__VA_ARGS__}) / sizeof(struct argument))

/* ---- Arguments ---- */

#define DIMS(...) (size_t[]){__VA_ARGS__}, sizeof((size_t[]){__VA_ARGS__}) / sizeof(size_t)

/* Contiguous. */
view view_at(const void *address, aclDataType type, const size_t *shape, size_t rank);

/* The same memory, which is contiguous, in another shape. */
view view_reshaped(view whole, const size_t *shape, size_t rank);

/* The last axis, which is contiguous, cut into runs. */
view view_split(view whole, size_t run);

view view_slice(view whole, size_t axis, size_t first, size_t count);

/* Without that axis. */
view view_select(view whole, size_t axis, size_t index);

/* With a new axis that repeats the view. */
view view_repeated(view whole, size_t axis, size_t count);
view view_transposed(view matrix);

static inline view view_tile(view whole, size_t first_row) {
    return view_slice(whole, 0, first_row, ROW_TILE);
}

static inline struct argument arg_real(double value) {
    return (struct argument){ARGUMENT_NUMBER, .real = value};
}

static inline struct argument arg_integer(size_t value) {
    return (struct argument){ARGUMENT_NUMBER, .integer = (int64_t)value};
}

static inline struct argument arg_f32(double value) {
    return (struct argument){ARGUMENT_SCALAR, ACL_FLOAT, .real = value};
}

static inline struct argument arg_i32(uint32_t bits) {
    return (struct argument){ARGUMENT_SCALAR, ACL_INT32, .integer = (int32_t)bits};
}

static inline struct argument arg_array(size_t count, size_t value) {
    return (struct argument){ARGUMENT_ARRAY, .integer = (int64_t)value, .shape = {(uint32_t)count}};
}

static inline struct argument arg_list(view tensor) {
    tensor.kind = ARGUMENT_LIST;
    return tensor;
}

/* ---- Memory ---- */

/* It lasts until script_end_operator. */
view script_scratch(struct script *script, aclDataType type, const size_t *shape, size_t rank);
void script_end_operator(struct script *script);

/* Zeroed staged memory. `*content` is where to write it, until more is staged; or NULL. */
view script_stage(struct script *script, aclDataType type, const size_t *shape, size_t rank,
                  void *content);

/* The same, but only once for one key in a script: `*content` is NULL if it is there already. */
struct stage_key {
    const void *source; /* a control value */
    uint32_t purpose, details[5];
};
view script_stage_once(struct script *script, struct stage_key key, aclDataType type,
                       const size_t *shape, size_t rank, void *content);

/* A copy of some values of four bytes. */
view script_stage_values(struct script *script, aclDataType type, const void *values,
                         size_t n_values);

/* ---- The graph's tensors ---- */

/* A matrix with its rows padded to whole tiles. A control value is staged, with zeros
 * as padding. */
view script_rows(struct script *script, const struct tensor *matrix);

/* The first row of F32 as a vector. */
view view_of_vector(const struct tensor *row);

/* Writes `from` to `to`, in that one's type. */
void script_convert(struct script *script, view from, view to);

/* `x`, or a copy of it in this type. */
view script_as(struct script *script, view x, aclDataType type);
