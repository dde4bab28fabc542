/* The operators that order a row. Ties go to the lower index, and NaN is the largest value. */
#include "opapi/general/keys.h"
#include "opapi/general/rows.h"
#include "opapi/wide.h"

enum {
    RADIX_BITS = 11,
    RADIX = 1 << RADIX_BITS,
    N_PASSES = 3,
    FEW_ENTRIES = 96, /* which insertion sorts faster */
    SHORTEST_STRETCH = 16,
    SEARCH_BLOCK = 512
};

/* An entry has 32 bits of a key above an index. */
#define ENTRY(key, index) ((uint64_t)(key) << 32 | (index))

static bool is_narrow(aclDataType type) {
    return type == ACL_FLOAT || type == ACL_INT32;
}

/* Orders as the element does. That of a narrow type lies in the upper half. */
static uint64_t long_key(aclDataType type, const void *x, size_t i) {
    const uint64_t top = (uint64_t)1 << 63;
    if (type == ACL_FLOAT)
        return ENTRY(key_of_float(((const float *)x)[i]), 0);
    if (type == ACL_INT32)
        return ENTRY(((const uint32_t *)x)[i], 0) ^ top;
    if (type == ACL_INT64)
        return ((const uint64_t *)x)[i] ^ top;
    double value = ((const double *)x)[i] + 0.0;
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return value != value ? UINT64_MAX : bits & top ? ~bits : bits | top;
}

/* ---- The first maximum ---- */

WIDE_FUNCTION(find_largest_float, (const float *x, size_t n, int64_t *found), (x, n, found)) {
    uint32_t largest = 0;
    size_t at = 0;
    for (size_t first = 0; first < n; first += SEARCH_BLOCK) {
        uint32_t key = key_of_largest(x + first, min_size(SEARCH_BLOCK, n - first));
        at = key > largest ? first : at;
        largest = key > largest ? key : largest;
    }
    while (key_of_float(x[at]) != largest)
        at++;
    *found = (int64_t)at;
}

WIDE_FUNCTION(find_largest_int, (const int32_t *x, size_t n, int64_t *found), (x, n, found)) {
    int32_t largest = INT32_MIN;
    size_t at = 0;
    for (size_t first = 0; first < n; first += SEARCH_BLOCK) {
        int32_t top = INT32_MIN;
        size_t end = min_size(first + SEARCH_BLOCK, n);
#pragma omp simd reduction(max : top)
        for (size_t i = first; i < end; i++)
            top = x[i] > top ? x[i] : top;
        at = top > largest ? first : at;
        largest = top > largest ? top : largest;
    }
    while (x[at] != largest)
        at++;
    *found = (int64_t)at;
}

static void arg_max_row(const struct rows *job, const void *x, size_t n, void *out,
                        UNUSED void *second, UNUSED void *scratch) {
    if (is_narrow(job->x_type)) {
        if (job->x_type == ACL_FLOAT)
            find_largest_float(x, n, out);
        else
            find_largest_int(x, n, out);
        return;
    }
    size_t at = 0;
    for (size_t i = 1; i < n; i++)
        at = long_key(job->x_type, x, i) > long_key(job->x_type, x, at) ? i : at;
    *(int64_t *)out = (int64_t)at;
}

/* ---- Sorting ---- */

static void insertion_sort(uint64_t *entries, size_t n) {
    for (size_t i = 1; i < n; i++) {
        uint64_t entry = entries[i];
        size_t at = i;
        for (; at > 0 && entries[at - 1] >> 32 > entry >> 32; at--)
            entries[at] = entries[at - 1];
        entries[at] = entry;
    }
}

static size_t digit(uint64_t entry, int pass) {
    return entry >> (32 + pass * RADIX_BITS) & (RADIX - 1);
}

/* A stable sort by key. The arrays may change places. */
static void sort_entries(uint64_t **entries, uint64_t **spare, size_t n) {
    if (n <= FEW_ENTRIES) {
        insertion_sort(*entries, n);
        return;
    }
    uint32_t starts[N_PASSES][RADIX] = {0};
    for (size_t i = 0; i < n; i++) {
        UNROLL
        for (int pass = 0; pass < N_PASSES; pass++)
            starts[pass][digit((*entries)[i], pass)]++;
    }
    for (int pass = 0; pass < N_PASSES; pass++) {
        uint64_t *from = *entries, *to = *spare;
        if (starts[pass][digit(from[0], pass)] == n)
            continue;
        for (uint32_t i = 0, start = 0; i < RADIX; i++) {
            uint32_t count = starts[pass][i];
            starts[pass][i] = start;
            start += count;
        }
        for (size_t i = 0; i < n; i++)
            to[starts[pass][digit(from[i], pass)]++] = from[i];
        *entries = to;
        *spare = from;
    }
}

WIDE_FUNCTION(make_upper_keys,
              (uint32_t * keys, aclDataType type, const void *x, size_t n, uint32_t flip),
              (keys, type, x, n, flip)) {
    if (type == ACL_FLOAT)
        EACH_ELEMENT (i, n)
            keys[i] = key_of_float(((const float *)x)[i]) ^ flip;
    else
        for (size_t i = 0; i < n; i++)
            keys[i] = (uint32_t)(long_key(type, x, i) >> 32) ^ flip;
}

/* Cut into k stretches, a row has k keys that are no larger than the largest of their minima. */
WIDE_FUNCTION(bound_smallest, (const uint32_t *keys, size_t n, size_t k, uint32_t *bound),
              (keys, n, k, bound)) {
    size_t stretch = n / k;
    *bound = stretch < SHORTEST_STRETCH ? UINT32_MAX : 0;
    for (size_t j = 0; j < k && *bound < UINT32_MAX; j++, keys += stretch) {
        uint32_t least = UINT32_MAX;
#pragma omp simd reduction(min : least)
        for (size_t i = 0; i < stretch; i++)
            least = keys[i] < least ? keys[i] : least;
        *bound = least > *bound ? least : *bound;
    }
}

/* Returns entries whose first k have the indices in order. `scratch` has room for 2n entries. */
static const uint64_t *order_row(const struct rows *job, const void *x, size_t n, void *scratch) {
    uint64_t *entries = scratch, *spare = entries + n;
    uint32_t flip = job->is_descending ? UINT32_MAX : 0, *keys = (void *)spare, bound;
    make_upper_keys(keys, job->x_type, x, n, flip);
    bound_smallest(keys, n, job->k, &bound);
    size_t n_kept = 0;
    for (size_t i = 0; i < n; i++)
        if (keys[i] <= bound)
            entries[n_kept++] = ENTRY(keys[i], i);
    if (is_narrow(job->x_type)) {
        sort_entries(&entries, &spare, n_kept);
        return entries;
    }
    for (int shift = 0; shift <= 32; shift += 32) {
        for (size_t i = 0; i < n_kept; i++) {
            uint32_t index = (uint32_t)entries[i];
            entries[i] = ENTRY((uint32_t)(long_key(job->x_type, x, index) >> shift) ^ flip, index);
        }
        sort_entries(&entries, &spare, n_kept);
    }
    return entries;
}

/* The values are written first, because the indices may replace the row. */
static void sort_row(const struct rows *job, const void *x, size_t n, void *indices, void *values,
                     void *scratch) {
    const uint64_t *entries = order_row(job, x, n, scratch);
    for (size_t i = 0; values && i < job->k; i++) {
        size_t index = (uint32_t)entries[i];
        if (is_narrow(job->x_type))
            memcpy((uint32_t *)values + i, (const uint32_t *)x + index, sizeof(uint32_t));
        else
            memcpy((uint64_t *)values + i, (const uint64_t *)x + index, sizeof(uint64_t));
    }
    for (size_t i = 0; i < job->k; i++)
        if (job->out_types[0] == ACL_INT32)
            ((uint32_t *)indices)[i] = (uint32_t)entries[i];
        else
            ((int64_t *)indices)[i] = (uint32_t)entries[i];
}

/* ---- Planning ---- */

/* Returns the axis, and sets k to its length. */
static int plan_ordered(struct plan *plan, struct rows *job, const aclTensor *self, int64_t dim) {
    job->x = plan_input(plan, "self", self, TYPES_COMPUTED);
    job->x_type = map_domain(job->x.type);
    int axis = plan_axis(plan, "dim", dim, job->x.rank);
    job->k = job->x.rank ? (size_t)job->x.shape[axis] : 1;
    PLAN_CHECK(plan, job->k <= INT32_MAX, "shape",
               "self has shape %s, but axis %d must be shorter than 2^31", VIEW_TEXT(&job->x),
               axis);
    return axis;
}

static void plan_indices(struct plan *plan, struct rows *job, const char *name,
                         const aclTensor *indices, const struct view *shape, int axis) {
    job->fn = sort_row;
    job->scratch_per_element = 2 * sizeof(uint64_t);
    job->outs[0] = operator_output(plan, name, indices, TYPES_INDEX, shape);
    job->out_types[0] = job->outs[0].type;
    rows_along(job, axis);
}

OPERATOR(ArgMax, const aclTensor *self, int64_t dim, bool keepDim, aclTensor *out) {
    struct plan plan;
    plan_begin(&plan, __func__);
    struct rows job = {arg_max_row, .out_types = {ACL_INT64}};
    int axis = plan_ordered(&plan, &job, self, dim);
    PLAN_CHECK(&plan, job.k > 0, "shape", "self has shape %s, so axis %d has no maximum",
               VIEW_TEXT(&job.x), axis);
    rows_plan_reduction(&plan, &job, 1u << axis, keepDim, out, TYPES_INDEX);
    return FINISH(PHASE, rows_run, job);
}

OPERATOR(Argsort, const aclTensor *self, int64_t dim, bool descending, aclTensor *out) {
    struct plan plan;
    plan_begin(&plan, __func__);
    struct rows job = {.is_descending = descending};
    int axis = plan_ordered(&plan, &job, self, dim);
    plan_indices(&plan, &job, "out", out, &job.x, axis);
    return FINISH(PHASE, rows_run, job);
}

/* The result is sorted even if it need not be. */
OPERATOR(Topk, const aclTensor *self, int64_t k, int64_t dim, bool largest, UNUSED bool sorted,
         aclTensor *values, aclTensor *indices) {
    struct plan plan;
    plan_begin(&plan, __func__);
    struct rows job = {.is_descending = largest};
    int axis = plan_ordered(&plan, &job, self, dim);
    PLAN_CHECK(&plan, k >= 0 && (size_t)k <= job.k, "parameter",
               "k is %" PRId64 ", but must be from 0 to the axis's length of %zu", k, job.k);
    job.k = (size_t)k;
    struct view shape = job.x;
    shape.shape[axis] = k;
    PLAN_CHECK(&plan, job.x.rank || k, "parameter", "k is 0, but must be 1 for a tensor of rank 0");
    job.outs[1] = operator_output(&plan, "values", values, operator_type_of(&job.x), &shape);
    job.out_types[1] = job.x_type;
    plan_indices(&plan, &job, "indices", indices, &shape, axis);
    return FINISH(PHASE, rows_run, job);
}
