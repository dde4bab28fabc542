/* op_types: the table of operator types.
 *
 * A row lists a type's parameters. An operator's arguments are gathered and checked by that list,
 * so the row's `plan` need not know whether one came from an input or from an attribute. */
#pragma once

#include "aclnn/aclnn_base.h"
#include "op_compiler/objects.h"

enum {
    OP_MAX_PARAMETERS = 10,
    OP_MAX_OUTPUTS = 3,
    OP_MAX_INTEGERS = 2 * NPU_MAX_RANK,
    OP_MAX_STEPS = NPU_MAX_RANK
};

enum parameter_kind {
    PARAMETER_NONE,
    PARAMETER_TENSOR,
    PARAMETER_TENSORS, /* all the inputs */
    PARAMETER_INTEGERS,
    PARAMETER_INTEGER,
    PARAMETER_SCALAR,
    PARAMETER_FIXED /* an attribute of which only the default is supported */
};

struct parameter {
    enum parameter_kind kind;
    const char *attribute; /* NULL: it is the next input */
    bool is_optional;
    double default_number;
    const char *default_text;
};

/* Only the members of the parameter's kind are set, and none for an absent tensor. */
struct argument {
    aclTensor *tensor;
    struct description description;
    void *address;
    aclTensorList *tensors;
    aclIntArray *array;
    int64_t integers[OP_MAX_INTEGERS], integer;
    size_t n_integers;
    aclScalar *scalar;
    double number;
};

typedef aclnnStatus second_phase(void *, uint64_t, aclOpExecutor *, aclrtStream);

/* One call. All steps are planned before any is launched, so one that is refused harms nothing. */
struct op {
    const char *type;
    aclrtStream stream;
    struct argument in[OP_MAX_PARAMETERS], out[OP_MAX_OUTPUTS];
    struct step {
        second_phase *launch;
        aclOpExecutor *executor;
    } steps[OP_MAX_STEPS];
    size_t n_steps;
    aclError error; /* the first */
    struct arena arena;
    struct owned *owned;
};

struct op_type {
    const char *name;
    void (*plan)(struct op *op, const struct argument *in, aclTensor *out);
    struct parameter parameters[OP_MAX_PARAMETERS];
    int n_more_outputs;
};

extern const struct op_type op_types[];
extern const size_t n_op_types;
