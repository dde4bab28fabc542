/* view: a strided tensor in the emulator's own mapping of device memory.
 *
 * Views come from plan.h, which has checked that no count or position in them overflows. Their data
 * may be touched only while a job runs. Positions and strides count elements from the view's first.
 * The functions that derive one view from another do not check their arguments. */
#pragma once

#include "nnopbase/types.h"
#include "runtime/services.h"

struct view {
    void *data;
    int64_t offset; /* of the first element, from `data` */
    aclDataType type;
    aclFormat format;
    bool is_given; /* false for an optional tensor that is NULL */
    int rank;
    int64_t shape[NPU_MAX_RANK], strides[NPU_MAX_RANK];
};

/* A contiguous view of host memory. */
struct view view_dense(void *data, aclDataType type, int rank, const int64_t *shape);

/* The product of the lengths of the axes from `first` to before `end`. */
static inline int64_t view_count_axes(const struct view *view, int first, int end) {
    int64_t count = 1;
    for (int i = first; i < end; i++)
        count *= view->shape[i];
    return count;
}

static inline int64_t view_count(const struct view *view) {
    return view_count_axes(view, 0, view->rank);
}

/* Not for INT4. */
static inline void *view_address(const struct view *view, int64_t at) {
    return (char *)view->data + (view->offset + at) * (int64_t)type_bytes(view->type);
}

/* The position of item `index`, in row-major order, of the first `n_axes` axes. */
static inline int64_t view_position(const struct view *view, int n_axes, int64_t index) {
    int64_t at = 0;
    for (int i = n_axes - 1; i > 0; i--)
        if (view->shape[i] > 1) {
            at += index % view->shape[i] * view->strides[i];
            index /= view->shape[i];
        }
    return n_axes > 0 ? at + index * view->strides[0] : 0;
}

bool view_has_shape(const struct view *view, int rank, const int64_t *shape);

/* Whether the axes from `first` on lie in memory as one contiguous run. */
bool view_is_dense_from(const struct view *view, int first);

/* Whether the two spans of memory meet. Views that interleave meet, though no elements do. */
bool view_meets(const struct view *a, const struct view *b);

/* Whether the two name the same bytes, element for element. */
bool view_coincides(const struct view *a, const struct view *b);

/* Whether two of its elements might be the same memory, so that threads cannot share writing it. */
bool view_may_repeat(const struct view *view);

/* Stretches the view to a shape by NumPy's rule. Returns false, changing nothing, if it cannot. */
bool view_broadcast(struct view *view, int rank, const int64_t *shape);

void view_narrow(struct view *view, int axis, int64_t start, int64_t length);
void view_move_axis(struct view *view, int from, int to);
void view_insert_axis(struct view *view, int axis, int64_t length, int64_t stride);
void view_remove_axis(struct view *view, int axis);

/* ---- Typed runs ----
 * These move n elements, `stride` apart from position `at`, to or from a contiguous array of
 * `type`. That is FLOAT, DOUBLE, INT32, INT64 or the view's own type. INT4 can only be loaded.
 * Integers wrap. A real becomes an integer by truncation, saturating at the limits of INT32 or of
 * INT64 first, and NaN becomes 0. */

void view_load(const struct view *view, int64_t at, int64_t stride, size_t n, aclDataType type,
               void *to);
void view_store(const struct view *view, int64_t at, int64_t stride, size_t n, aclDataType type,
                const void *from);

/* These two move all elements of the axes from `first` on, at item `row` of the axes before. */
void view_load_row(const struct view *view, int first, int64_t row, aclDataType type, void *to);
void view_store_row(const struct view *view, int first, int64_t row, aclDataType type,
                    const void *from);

/* Where that row lies, if it is already a contiguous array of `type`; else NULL. */
void *view_row_in_place(const struct view *view, int first, int64_t row, aclDataType type);
