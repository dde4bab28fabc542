#include "opapi/view.h"

#include <assert.h>

struct view view_dense(void *data, aclDataType type, int rank, const int64_t *shape) {
    struct view view = {data, 0, type, ACL_FORMAT_ND, true, rank};
    int64_t stride = 1;
    for (int i = rank - 1; i >= 0; i--) {
        view.shape[i] = shape[i];
        view.strides[i] = stride;
        stride *= shape[i];
    }
    return view;
}

bool view_has_shape(const struct view *view, int rank, const int64_t *shape) {
    bool is_same = view->rank == rank;
    for (int i = 0; is_same && i < rank; i++)
        is_same = view->shape[i] == shape[i];
    return is_same;
}

bool view_is_dense_from(const struct view *view, int first) {
    int64_t stride = 1;
    for (int i = view->rank - 1; i >= first; i--) {
        if (view->shape[i] > 1 && view->strides[i] != stride)
            return false;
        stride *= view->shape[i];
    }
    return true;
}

static uintptr_t first_byte(const struct view *view) {
    return (uintptr_t)view->data + (uintptr_t)view->offset * type_bits(view->type) / 8;
}

static uintptr_t end_byte(const struct view *view) {
    int64_t end = view->offset + 1;
    for (int i = 0; i < view->rank; i++)
        end += (view->shape[i] - 1) * view->strides[i];
    return (uintptr_t)view->data + div_up((size_t)end * type_bits(view->type), 8);
}

bool view_meets(const struct view *a, const struct view *b) {
    return first_byte(a) < end_byte(b) && first_byte(b) < end_byte(a) && view_count(a) &&
           view_count(b);
}

bool view_coincides(const struct view *a, const struct view *b) {
    bool is_same = first_byte(a) == first_byte(b) && type_bits(a->type) == type_bits(b->type) &&
                   view_has_shape(a, b->rank, b->shape);
    for (int i = 0; is_same && i < a->rank; i++)
        is_same = a->shape[i] == 1 || a->strides[i] == b->strides[i];
    return is_same;
}

/* No element repeats if each axis steps over all that the finer axes reach. */
bool view_may_repeat(const struct view *view) {
    for (int i = 0; i < view->rank; i++) {
        if (view->shape[i] <= 1)
            continue;
        int64_t reach = 0;
        for (int j = 0; j < view->rank; j++)
            if (j != i && view->strides[j] <= view->strides[i])
                reach += (view->shape[j] - 1) * view->strides[j];
        if (view->strides[i] <= reach)
            return true;
    }
    return false;
}

bool view_broadcast(struct view *view, int rank, const int64_t *shape) {
    int n_new = rank - view->rank;
    if (n_new < 0)
        return false;
    for (int i = 0; i < view->rank; i++)
        if (view->shape[i] != 1 && view->shape[i] != shape[n_new + i])
            return false;
    for (int i = rank - 1; i >= 0; i--) {
        view->strides[i] = i < n_new || view->shape[i - n_new] == 1 ? 0 : view->strides[i - n_new];
        view->shape[i] = shape[i];
    }
    view->rank = rank;
    return true;
}

void view_narrow(struct view *view, int axis, int64_t start, int64_t length) {
    view->offset += start * view->strides[axis];
    view->shape[axis] = length;
}

void view_insert_axis(struct view *view, int axis, int64_t length, int64_t stride) {
    assert(view->rank < NPU_MAX_RANK);
    for (int i = view->rank++; i > axis; i--) {
        view->shape[i] = view->shape[i - 1];
        view->strides[i] = view->strides[i - 1];
    }
    view->shape[axis] = length;
    view->strides[axis] = stride;
}

void view_remove_axis(struct view *view, int axis) {
    view->rank--;
    for (int i = axis; i < view->rank; i++) {
        view->shape[i] = view->shape[i + 1];
        view->strides[i] = view->strides[i + 1];
    }
}

void view_move_axis(struct view *view, int from, int to) {
    if (from == to)
        return;
    int64_t length = view->shape[from], stride = view->strides[from];
    view_remove_axis(view, from);
    view_insert_axis(view, to, length, stride);
}

void *view_row_in_place(const struct view *view, int first, int64_t row, aclDataType type) {
    if (view->type != type || !view_is_dense_from(view, first) || !view_count(view))
        return NULL;
    return view_address(view, view_position(view, first, row));
}

/* A row as runs of equal length: one if it is contiguous, else one for each line of the
 * last axis. */
struct runs {
    int n_outer_axes;
    int64_t count, length, stride;
};

static struct runs runs_of_row(const struct view *view, int first) {
    int last = view->rank - 1;
    int64_t n = view_count_axes(view, first, view->rank);
    if (!n || view_is_dense_from(view, first))
        return (struct runs){first, n > 0, n, 1};
    return (struct runs){last, n / view->shape[last], view->shape[last], view->strides[last]};
}

void view_load_row(const struct view *view, int first, int64_t row, aclDataType type, void *to) {
    struct runs runs = runs_of_row(view, first);
    for (int64_t i = 0; i < runs.count; i++)
        view_load(view, view_position(view, runs.n_outer_axes, row * runs.count + i), runs.stride,
                  (size_t)runs.length, type, (char *)to + i * runs.length * type_bytes(type));
}

void view_store_row(const struct view *view, int first, int64_t row, aclDataType type,
                    const void *from) {
    struct runs runs = runs_of_row(view, first);
    for (int64_t i = 0; i < runs.count; i++)
        view_store(view, view_position(view, runs.n_outer_axes, row * runs.count + i), runs.stride,
                   (size_t)runs.length, type,
                   (const char *)from + i * runs.length * type_bytes(type));
}
