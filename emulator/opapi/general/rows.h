/* rows: runs a function on each row of a tensor, for the operators that reduce, scan or sort.
 *
 * The planner moves the axes that make up a row to the end of each view. The function sees
 * contiguous arrays, whatever the views' strides and types, and however they overlap. */
#pragma once

#include "opapi/general/operator.h"

struct rows;

/* `x` has n elements. `out` may be exactly `x`. `second` is for the second output, if
 * it is given. */
typedef void row_fn(const struct rows *job, const void *x, size_t n, void *out, void *second,
                    void *scratch);

#define ROW_FUNCTION(name)                                                                         \
    static void name(UNUSED const struct rows *job, const void *x, size_t n, void *out,            \
                     UNUSED void *second, UNUSED void *scratch)

struct rows {
    row_fn *fn;
    struct view x, outs[2];
    aclDataType x_type, out_types[2]; /* of the function's arrays; as for view_load */
    int first;                        /* the first axis of a row, in every view */
    size_t scratch_per_element;       /* in bytes */
    size_t n_lanes;                   /* for sum.h */

    /* The operators' own parameters */
    double p;
    size_t k;
    bool is_descending;
};

/* A task_fn, whose job is a struct rows. */
void rows_run(const void *job, struct task *task);

/* The set of axes that `dims` names, which is all if it is empty. */
unsigned rows_plan_axes(struct plan *plan, const aclIntArray *dims, int rank);

/* Makes the axes in the set a row of x, in their order, and takes `out`, which has one element for
 * each row. Its shape is x's with those axes left out, or with length 1 if it keeps them. */
void rows_plan_reduction(struct plan *plan, struct rows *job, unsigned axis_set, bool keeps_axes,
                         const aclTensor *out, type_set out_types);

/* Makes one axis a row of x and of the outputs, which have x's rank. */
void rows_along(struct rows *job, int axis);

/* The row where it lies, if it is an array of that type; else loaded into `buffer`. */
const void *rows_fetch(const struct view *view, int first, int64_t row, aclDataType type,
                       void *buffer);
