/* From an element's number to its position, and tiles as rows for the vector unit. */
#include "tile/ascend_c/emitter.h"

const char *asc_position(struct emitter *e, const char *index, size_t rank, const int64_t *dims,
                         const int64_t *strides) {
    const char *sum = "0";
    size_t count = 1, inner = 1;
    bool may_be_negative = false;
    for (size_t axis = 0; axis < rank; axis++)
        count *= (size_t)dims[axis];
    if (strcmp(index, "0") == 0)
        return index;
    for (size_t axis = rank; axis > 0;) {
        int64_t extent = dims[--axis], stride = strides[axis];
        if (extent == 1)
            continue;
        while (axis > 0 && (dims[axis - 1] == 1 || strides[axis - 1] == stride * extent))
            extent *= dims[--axis];
        const char *term = inner > 1 ? asc_text(e, "%s / %zu", index, inner) : index;
        inner *= (size_t)extent;
        term = inner < count ? asc_text(e, "%s %% %zu", term, (size_t)extent) : term;
        may_be_negative |= stride < 0;
        sum = asc_sum(e, asc_scaled(e, term, stride), sum);
    }
    return may_be_negative ? asc_text(e, "int32_t(%s)", sum) : sum;
}

struct rows asc_whole_row(const struct tile_shape *shape) {
    return (struct rows){shape, 0, 1, shape->count};
}

bool asc_is_constant_in_row(const struct rows *rows, const int64_t *strides) {
    for (size_t axis = rows->rank; axis < rows->shape->rank; axis++)
        if (rows->shape->dims[axis] > 1 && strides[axis])
            return false;
    return true;
}

static bool is_contiguous_in_row(const struct rows *rows, const int64_t *strides) {
    for (size_t axis = rows->rank; axis < rows->shape->rank; axis++)
        if (rows->shape->dims[axis] > 1 && strides[axis] != rows->shape->strides[axis])
            return false;
    return true;
}

void asc_fit_rows(struct rows *rows, const int64_t *strides) {
    while (!asc_is_constant_in_row(rows, strides) && !is_contiguous_in_row(rows, strides)) {
        rows->n_rows *= (size_t)rows->shape->dims[rows->rank];
        rows->length /= (size_t)rows->shape->dims[rows->rank++];
    }
}

bool asc_has_aligned_rows(const struct rows *rows, const struct place *place) {
    int64_t size = (int64_t)stored_element_bytes(place->type.element);
    for (size_t axis = 0; axis < rows->rank; axis++)
        if (place->strides[axis] * size % UB_BLOCK)
            return false;
    return place->alignment == UB_BLOCK && is_contiguous_in_row(rows, place->strides);
}

const char *asc_row_start(struct emitter *e, const struct rows *rows, const int64_t *strides,
                          const char *row) {
    return asc_position(e, row, rows->rank, rows->shape->dims, strides);
}
