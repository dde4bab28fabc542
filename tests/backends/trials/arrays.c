/* The array operators. */
#include "backends/trials/trials.h"

#include "ops/arrays/arrays.h"

static const enum dtype number_types[] = {DTYPE_F32, DTYPE_F16, DTYPE_I32, DTYPE_I16, DTYPE_I8};

static size_t below(struct rig *rig, size_t bound) {
    return random_below(&rig->seed, bound);
}

static enum dtype number_type(struct rig *rig) {
    return RIG_PICK(rig, number_types);
}

static enum dtype key_type(struct rig *rig) {
    return number_types[below(rig, 4)];
}

/* Every eighth is long enough for threads. */
static size_t awkward_length(struct rig *rig, size_t trial) {
    static const size_t small[] = {0, 1, 2, 15, 16, 17, 40, 41, 63, 65, 1023, 1024, 1025, 5000};
    static const size_t large[] = {65537, 131072, 140001, 270003};
    return trial % 8 == 7 ? RIG_PICK(rig, large) : RIG_PICK(rig, small);
}

static struct tensor zeros(struct rig *rig, enum dtype type, size_t n) {
    return tensor_matrix(rig_memory(rig, n * element_bytes(type), true), type, 1, n);
}

static void set_number(struct tensor *x, size_t i, float real, uint32_t whole) {
    if (x->type == DTYPE_I8)
        ((uint8_t *)x->data)[i] = (uint8_t)whole;
    else
        wide_store(x->type, x->data, i, (struct wide){real, whole});
}

static struct tensor numbers(struct rig *rig, enum dtype type, size_t n) {
    struct tensor x = zeros(rig, type, n);
    for (size_t i = 0; i < n; i++)
        set_number(&x, i, random_float(&rig->seed), (uint32_t)random_u64(&rig->seed));
    return x;
}

/* Random, full of ties, rising or falling, and perhaps with values that are not finite. */
static struct tensor keys(struct rig *rig, enum dtype type, size_t n, bool is_finite) {
    static const float oddities[] = {0.0f, -0.0f, 1e-7f, INFINITY, -INFINITY, NAN, -NAN};
    struct tensor x = numbers(rig, type, n);
    size_t pattern = below(rig, 6), n_values = 1 + below(rig, 5);
    for (size_t i = 0; pattern < 3 && i < n; i++) {
        int32_t value = (int32_t)(pattern == 0 ? below(rig, n_values) : pattern == 1 ? i : n - i);
        set_number(&x, i, (float)(value - 2) / 16, (uint32_t)(value - 2));
    }
    for (size_t i = below(rig, 2) * min_size(n, 9); i > 0; i--) {
        size_t at = below(rig, n);
        set_number(&x, at, oddities[below(rig, is_finite ? 3 : COUNT_OF(oddities))],
                   (type == DTYPE_I16 ? INT16_MAX : INT32_MAX) + (uint32_t)i % 2);
    }
    return x;
}

static struct tensor flags(struct rig *rig, size_t n) {
    static const size_t odds[] = {0, 1, 100, 5000, 9900, 10000};
    struct tensor mask = zeros(rig, DTYPE_I8, n);
    for (size_t i = 0, chance = RIG_PICK(rig, odds); i < n; i++)
        set_number(&mask, i, 0, below(rig, 10000) < chance ? 1 + (uint32_t)(i * 127 % 255) : 0);
    return mask;
}

static struct tensor indices(struct rig *rig, size_t n, size_t bound) {
    return tensor_matrix(rig_indices(rig, n, bound).data, DTYPE_I32, 1, n);
}

static uint32_t some_flags(struct rig *rig, uint32_t choices) {
    return (uint32_t)random_u64(&rig->seed) & choices;
}

static uint32_t piece_length(struct rig *rig, size_t n) {
    static const uint32_t lengths[] = {1, 7, 16, 128, 1000, 1024, 16384, 131073};
    return below(rig, 2) ? RIG_PICK(rig, lengths) : (uint32_t)max_size(1, n);
}

static void run(struct rig *rig, struct op *op) {
    op->out[ARRAY_REPORT] = zeros(rig, DTYPE_I32, 1);
    rig_run(rig, op);
}

static void sum_up(struct rig *rig, size_t trial, enum op_kind kind) {
    size_t n = awkward_length(rig, trial);
    struct op op = {kind};
    enum dtype type = number_type(rig), sum_type = element_sum_type(type);
    op.in[ARRAY_X] = trial % 5 ? numbers(rig, type, n) : keys(rig, type, n, false);
    op.params.array.row_length = op.params.array.block_length = piece_length(rig, n);
    if (op.kind == OP_BLOCK_SUM) {
        op.out[ARRAY_OUT] = zeros(rig, sum_type, div_up(n, op.params.array.block_length) + 2);
    } else {
        op.params.array.start = (double)below(rig, 3) - 1;
        op.out[ARRAY_OUT] =
            type == sum_type && below(rig, 2) ? op.in[ARRAY_X] : zeros(rig, sum_type, n);
    }
    run(rig, &op);
}

static void scan(struct rig *rig, size_t trial) {
    sum_up(rig, trial, OP_SCAN);
}

static void block_sum(struct rig *rig, size_t trial) {
    sum_up(rig, trial, OP_BLOCK_SUM);
}

static void streamed_scan(struct rig *rig, size_t trial UNUSED) {
    size_t n = (6 << 20) + 21;
    struct op op = {OP_SCAN, {.array = {.row_length = (uint32_t)n}}};
    op.in[ARRAY_X] = zeros(rig, DTYPE_I8, n);
    for (size_t i = 0; i < n; i += 13)
        set_number(&op.in[ARRAY_X], i, 0, (uint32_t)i);
    op.out[ARRAY_OUT] = zeros(rig, DTYPE_I32, n);
    run(rig, &op);
}

static void add_carry(struct rig *rig, size_t trial) {
    size_t n = awkward_length(rig, trial);
    enum dtype type = trial % 3 ? DTYPE_F32 : DTYPE_I32;
    struct op op = {OP_ADD_CARRY};
    op.params.array.block_length = piece_length(rig, n);
    op.params.array.row_length = piece_length(rig, n);
    op.in[ARRAY_X] = numbers(rig, type, n);
    op.in[CARRY_SUMS] = numbers(rig, type, div_up(n, op.params.array.block_length));
    op.out[ARRAY_OUT] = below(rig, 2) ? op.in[ARRAY_X] : zeros(rig, type, n);
    run(rig, &op);
}

static void segment_scan(struct rig *rig, size_t trial) {
    size_t n = awkward_length(rig, trial);
    enum dtype type = number_type(rig);
    struct op op = {OP_SEGMENT_SCAN};
    op.in[ARRAY_X] = keys(rig, type, n, false);
    op.in[SEGMENT_STARTS] = flags(rig, n);
    op.out[ARRAY_OUT] = zeros(rig, element_sum_type(type), n);
    run(rig, &op);
}

static void segment_dot(struct rig *rig, size_t trial) {
    static const size_t longest_rows[] = {1, 3, 20, 100, 3000};
    size_t longest = RIG_PICK(rig, longest_rows), n_rows = awkward_length(rig, trial) / longest;
    enum dtype type = number_type(rig);
    struct op op = {OP_SEGMENT_DOT};
    op.in[SEGMENT_INDPTR] = zeros(rig, DTYPE_I32, n_rows + 1);
    uint32_t *indptr = op.in[SEGMENT_INDPTR].data;
    for (size_t row = 0; row < n_rows; row++)
        indptr[row + 1] = indptr[row] + (uint32_t)below(rig, longest + 1);
    op.in[ARRAY_X] = numbers(rig, type, indptr[n_rows]);
    if (trial % 3) {
        size_t n_columns = 1 + below(rig, 300);
        op.in[SEGMENT_COLUMNS] = indices(rig, indptr[n_rows], n_columns);
        op.in[SEGMENT_VECTOR] = numbers(rig, type, n_columns);
        op.params.array = (struct array_params){some_flags(rig, ARRAY_SCALES), .alpha = 3};
        op.params.array.beta = (double)below(rig, 3) - 1;
    }
    op.out[ARRAY_OUT] = numbers(rig, element_sum_type(type), n_rows);
    run(rig, &op);
}

static void pointwise(struct rig *rig, size_t trial) {
    size_t n = awkward_length(rig, trial);
    enum dtype type = key_type(rig);
    struct op op = {trial % 3 ? OP_TAKE : OP_PAIRWISE};
    op.params.array.flags = some_flags(rig, ARRAY_SUBTRACTS | ARRAY_ONE_BASED);
    op.in[ARRAY_X] = numbers(rig, type, op.kind == OP_TAKE ? 77 : n);
    op.in[1] = op.kind == OP_TAKE ? indices(rig, n, 77 + array_has(&op, ARRAY_ONE_BASED))
                                  : numbers(rig, type, n);
    if (op.kind == OP_TAKE && (array_has(&op, ARRAY_SUBTRACTS) || below(rig, 2)))
        op.in[TAKE_OPERANDS] = numbers(rig, type, n);
    op.out[ARRAY_OUT] = zeros(rig, type, n);
    run(rig, &op);
}

static void select_some(struct rig *rig, size_t trial) {
    static const double pivots[] = {0, -0.0, 0.0625, 0.3, -1, 1e10, INFINITY, -INFINITY, NAN};
    size_t n = awkward_length(rig, trial), outputs = below(rig, 6);
    enum dtype type = key_type(rig);
    struct op op = {OP_SELECT, {.array = {some_flags(rig, ARRAY_SPLITS)}}};
    op.in[ARRAY_X] = keys(rig, type, n, false);
    if (below(rig, 2)) {
        op.in[SELECT_MASK] = flags(rig, n);
    } else {
        op.params.array.comparison = (isotile_comparison)(1 + below(rig, 6));
        op.params.array.pivot = RIG_PICK(rig, pivots);
    }
    if (below(rig, 3) == 0)
        op.in[SELECT_INDICES] = indices(rig, n, 1000);
    size_t room = below(rig, 6) ? n : n / 2;
    if (outputs > 1)
        op.out[ARRAY_OUT] = zeros(rig, type, room);
    if (outputs % 2)
        op.out[ARRAY_POSITIONS] = zeros(rig, DTYPE_I32, room);
    run(rig, &op);
}

static void order(struct rig *rig, size_t trial) {
    static const size_t counts[] = {0, 1, 5, 16, 17, 100, 3000, SIZE_MAX};
    size_t n = max_size(1, awkward_length(rig, trial)), n_rows = n < 6000 ? 1 + below(rig, 4) : 1;
    enum dtype type = key_type(rig);
    struct op op = {trial % 3 ? OP_TOP_K : OP_SORT, {.array = {some_flags(rig, ARRAY_DESCENDS)}}};
    size_t k = op.kind == OP_SORT ? n : min_size(n, RIG_PICK(rig, counts)), outputs = below(rig, 5);
    op.in[ARRAY_X] = tensor_matrix(keys(rig, type, n_rows * n, false).data, type, n_rows, n);
    if (outputs != 0)
        op.out[ARRAY_OUT] = tensor_matrix(zeros(rig, type, n_rows * k).data, type, n_rows, k);
    if (outputs != 1)
        op.out[ARRAY_POSITIONS] =
            tensor_matrix(zeros(rig, DTYPE_I32, n_rows * k).data, DTYPE_I32, n_rows, k);
    run(rig, &op);
}

static void histogram(struct rig *rig, size_t trial) {
    static const size_t bin_counts[] = {1, 2, 10, 17, 256};
    enum dtype type = key_type(rig);
    struct op op = {OP_HISTOGRAM};
    op.in[ARRAY_X] = keys(rig, type, awkward_length(rig, trial), trial % 7 != 0);
    op.out[ARRAY_OUT] = zeros(rig, DTYPE_I32, RIG_PICK(rig, bin_counts));
    op.out[HISTOGRAM_RANGE] = zeros(rig, type, 2);
    run(rig, &op);
}

static void search(struct rig *rig, size_t trial) {
    size_t n = awkward_length(rig, 0), n_values = awkward_length(rig, trial) / 4;
    enum dtype type = key_type(rig);
    struct op op = {OP_SEARCH, {.array = {some_flags(rig, ARRAY_AFTER_EQUALS)}}};
    op.in[ARRAY_X] = zeros(rig, type, n);
    order_row(&(struct ordering){type, keys(rig, type, n, true).data, n, n, false, op.in[0].data},
              rig_memory(rig, ordering_scratch_bytes(n), false));
    op.in[SEARCH_VALUES] = keys(rig, type, n_values, false);
    op.out[ARRAY_OUT] = zeros(rig, DTYPE_I32, n_values);
    run(rig, &op);
}

static void tri_inverse(struct rig *rig, size_t trial) {
    static const uint32_t orders[] = {1, 2, 15, 16, 17, 33, 50};
    size_t m = RIG_PICK(rig, orders), n = 1 + below(rig, trial % 8 ? 3 : 20);
    enum dtype type = trial % 3 ? DTYPE_F16 : DTYPE_F32,
               out_type = trial % 3 > 1 ? type : DTYPE_F32;
    struct op op = {OP_TRI_INVERSE, {.array = {.row_length = (uint32_t)m}}};
    op.params.array.flags = some_flags(rig, ARRAY_UPPER | ARRAY_COLUMN_MAJOR);
    struct tensor x = numbers(rig, type, n * m * m);
    if (out_type == DTYPE_F32 && below(rig, 3) == 0)
        set_number(&x, below(rig, n * m * m), INFINITY, 0);
    op.in[ARRAY_X] = tensor_matrix(x.data, type, n, m * m);
    op.out[ARRAY_OUT] = tensor_matrix(zeros(rig, out_type, n * m * m).data, out_type, n, m * m);
    run(rig, &op);
}

const struct trials array_trials[] = {
    {"scans", 112, scan},
    {"block_sums", 56, block_sum, .is_cpu_only = true},
    {"a_scan_larger_than_the_caches", 1, streamed_scan, .is_cpu_only = true},
    {"carries_into_rows_and_blocks", 80, add_carry, .is_cpu_only = true},
    {"segmented_scans", 96, segment_scan, .is_cpu_only = true},
    {"segment_sums_and_sparse_products", 160, segment_dot, .is_cpu_only = true},
    {"gathers_sums_and_differences", 96, pointwise, .is_cpu_only = true},
    {"selection_by_masks_and_comparisons", 240, select_some},
    {"sort_and_top_k", 144, order},
    {"histograms", 80, histogram, .is_cpu_only = true},
    {"searches", 80, search, .is_cpu_only = true},
    {"triangular_inverses", 60, tri_inverse, .is_cpu_only = true},
    {NULL},
};
