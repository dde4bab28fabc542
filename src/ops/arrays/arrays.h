/* arrays: the operators that scan, select, order and multiply sparsely. include/isotile.h says what
 * each one means; this header says where its operands are. An array is a matrix of one row.
 *
 * A float scan has one fixed order, which vectors and threads can keep. The input is cut into
 * groups of 16 and blocks of 1024. A group is scanned as a tree, the group totals of a block are
 * chained, and so are the block totals. An output is
 * (earlier blocks) + ((earlier groups) + (its place in the group)). It never depends on later
 * input, and non-negative input gives non-decreasing output.
 *
 * The caller vouches for types, lengths and `indptr`. Indices are checked as they are used: an
 * operator that meets a bad one reads nothing through it, sets the I32 in its output ARRAY_REPORT
 * to 1, and leaves its other outputs unspecified. Otherwise it sets that to 0. */
#pragma once

#include "ops/arrays/element.h"
#include "ops/op.h"

enum {
    SCAN_GROUP = 16,
    SCAN_BLOCK = 1024
};

/* Inputs. The first is always the data. */
enum {
    ARRAY_X,
    CARRY_SUMS = 1,      /* OP_ADD_CARRY */
    SEGMENT_STARTS = 1,  /* OP_SEGMENT_SCAN */
    SEGMENT_INDPTR = 1,  /* OP_SEGMENT_DOT, which without the next two sums ARRAY_X */
    SEGMENT_COLUMNS = 2, /* OP_SEGMENT_DOT */
    SEGMENT_VECTOR = 3,  /* OP_SEGMENT_DOT */
    TAKE_INDICES = 1,    /* OP_TAKE */
    TAKE_OPERANDS = 2,   /* OP_TAKE: factors, or with ARRAY_SUBTRACTS minuends; may be absent */
    SELECT_MASK = 1,     /* OP_SELECT, unless it compares */
    SELECT_INDICES = 2,  /* OP_SELECT; may be absent */
    SEARCH_VALUES = 1,   /* OP_SEARCH */
    PAIR_SECOND = 1      /* OP_PAIRWISE */
};

/* Outputs. */
enum {
    ARRAY_OUT,
    ARRAY_POSITIONS = 1, /* OP_SELECT, OP_SORT, OP_TOP_K; this or ARRAY_OUT may be absent */
    HISTOGRAM_RANGE = 1, /* counting happens only if both ends are finite */
    ARRAY_REPORT = 2     /* of OP_SELECT the number that pass. If they do not fit, none is kept. */
};

enum {
    ARRAY_DESCENDS = 1,      /* OP_SORT, OP_TOP_K */
    ARRAY_SPLITS = 2,        /* OP_SELECT */
    ARRAY_SCALES = 4,        /* OP_SEGMENT_DOT */
    ARRAY_ONE_BASED = 8,     /* OP_TAKE */
    ARRAY_SUBTRACTS = 16,    /* OP_TAKE, OP_PAIRWISE */
    ARRAY_AFTER_EQUALS = 32, /* OP_SEARCH */
    ARRAY_UPPER = 64,        /* OP_TRI_INVERSE, which has a row for each matrix */
    ARRAY_COLUMN_MAJOR = 128
};

HOST_DEVICE static inline size_t array_length(const struct tensor *array) {
    return array->shape[1];
}

HOST_DEVICE static inline bool array_has(const struct op *op, uint32_t flag) {
    return op->params.array.flags & flag;
}

HOST_DEVICE static inline void array_report(const struct op *op, size_t value) {
    *(int32_t *)op->out[ARRAY_REPORT].data = (int32_t)value;
}

/* `sums` may be `x`. */
typedef void scan_floats_fn(const float *x, size_t n, float *sums);
scan_floats_fn scan_floats;

/* The first k of one row in order, equal elements by position. A sort is this with k = n. */
struct ordering {
    enum dtype type;
    const void *x;
    size_t n, k;
    bool descends;
    void *values;       /* may be NULL */
    int32_t *positions; /* may be NULL */
};

struct ordering ordering_of_row(const struct op *op, size_t row);

/* Enough for the definition, and for any kernel on one thread. */
size_t ordering_scratch_bytes(size_t n);

typedef void order_fn(const struct ordering *ordering, void *scratch);
order_fn order_row;

/* The number of elements before the first that is not below `value`. */
size_t search_sorted(enum dtype type, const void *sorted, size_t n, double value,
                     bool is_after_equals);

/* The pivot of an OP_SELECT, rounded as the comparison sees it. */
double select_pivot(const struct op *op);

/* Whether the outputs of an OP_SELECT have room when so many pass. */
HOST_DEVICE static inline bool select_fits(const struct op *op, size_t n_passed) {
    size_t n_kept = array_has(op, ARRAY_SPLITS) ? array_length(&op->in[ARRAY_X]) : n_passed;
    for (size_t i = ARRAY_OUT; i <= ARRAY_POSITIONS; i++)
        if (tensor_exists(&op->out[i]) && array_length(&op->out[i]) < n_kept)
            return false;
    return true;
}

HOST_DEVICE static inline bool select_passes(const struct op *op, double pivot, size_t i) {
    const struct tensor *x = &op->in[ARRAY_X];
    if (op->params.array.comparison == ISOTILE_BY_MASK)
        return ((const int8_t *)op->in[SELECT_MASK].data)[i];
    double value = element_value(x->type, element_bits(x->type, x->data, i));
    switch (op->params.array.comparison) {
    case ISOTILE_LESS:
        return value < pivot;
    case ISOTILE_GREATER:
        return value > pivot;
    case ISOTILE_EQUAL:
        return value == pivot;
    case ISOTILE_LESS_EQUAL:
        return value <= pivot;
    case ISOTILE_GREATER_EQUAL:
        return value >= pivot;
    default:
        return value != pivot;
    }
}

/* Writes element `from` to place `to` of the outputs. */
HOST_DEVICE static inline void select_keep(const struct op *op, size_t from, size_t to) {
    const struct tensor *x = &op->in[ARRAY_X];
    const int32_t *indices = (const int32_t *)op->in[SELECT_INDICES].data;
    int32_t *positions = (int32_t *)op->out[ARRAY_POSITIONS].data;
    if (op->out[ARRAY_OUT].data)
        element_set_bits(x->type, op->out[ARRAY_OUT].data, to,
                         element_bits(x->type, x->data, from));
    if (positions)
        positions[to] = indices ? indices[from] : (int32_t)from;
}

/* y, after `product` has been scaled and added to it as the operator asks. */
ALWAYS_INLINE void segment_finish(enum dtype sum_type, const struct op *op, size_t row,
                                  struct wide product) {
    const struct array_params *params = &op->params.array;
    void *y = op->out[ARRAY_OUT].data;
    if (params->flags & ARRAY_SCALES) {
        struct wide kept = {0};
        if (params->beta != 0)
            kept = wide_multiply(wide_from(sum_type, params->beta), wide_load(sum_type, y, row));
        product = wide_fma(wide_from(sum_type, params->alpha), product, kept);
    }
    wide_store(sum_type, y, row, product);
}

/* The lower edge of a bin. */
static inline double histogram_edge(double lowest, double highest, size_t bin, size_t n_bins) {
    return lowest + (double)bin * (highest - lowest) / (double)n_bins;
}

/* How an OP_TRI_INVERSE finds [row][column] of a matrix, in elements from its beginning. The upper
 * triangle is the lower one of the matrix mirrored in both directions. */
struct tri_layout {
    ptrdiff_t first, row_step, column_step;
};
struct tri_layout tri_layout(size_t order, bool is_upper, bool is_column_major);

static inline size_t tri_index(struct tri_layout layout, size_t row, size_t column) {
    return (size_t)(layout.first + (ptrdiff_t)row * layout.row_step +
                    (ptrdiff_t)column * layout.column_step);
}
