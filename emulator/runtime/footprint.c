#include "footprint.h"

enum {
    MAX_STEPS = 1 << 20
};

/* Above every address, and low enough that sums of a few such numbers cannot overflow. */
static const int64_t limit_bits = INT64_C(1) << 59;

static bool multiply(int64_t a, int64_t b, int64_t *product) {
    return a >= 0 && b >= 0 && !__builtin_mul_overflow(a, b, product) && *product < limit_bits;
}

static void insert_axis(struct footprint_axis *axes, size_t *n_axes, struct footprint_axis axis) {
    size_t i = (*n_axes)++;
    for (; i > 0 && axes[i - 1].stride > axis.stride; i--)
        axes[i] = axes[i - 1];
    axes[i] = axis;
}

/* Folds axes that only lengthen the run, or that continue the axis below them. */
static void merge_axes(struct footprint *footprint) {
    size_t n_kept = 0;
    for (size_t i = 0; i < footprint->rank; i++) {
        struct footprint_axis axis = footprint->axes[i];
        struct footprint_axis *below = n_kept ? &footprint->axes[n_kept - 1] : NULL;
        if (!below && axis.stride <= footprint->run)
            footprint->run += (axis.count - 1) * axis.stride;
        else if (below && axis.stride == below->count * below->stride)
            below->count *= axis.count;
        else
            footprint->axes[n_kept++] = axis;
    }
    footprint->rank = n_kept;
}

bool footprint_of_access(struct footprint *footprint, const struct npu_access *access) {
    footprint->start = footprint->end = footprint->run = 0;
    footprint->rank = 0;
    if (access->rank > NPU_MAX_RANK)
        return false;
    for (size_t i = 0; i < access->rank; i++)
        if (access->shape[i] <= 0)
            return access->shape[i] == 0;
    int64_t bits = access->element_bits, base, offset;
    if (!multiply((int64_t)(uintptr_t)access->address, 8, &base) ||
        !multiply(access->offset, bits, &offset))
        return false;
    footprint->start = base + offset;
    footprint->run = bits;
    footprint->end = footprint->start + bits;
    for (size_t i = 0; i < access->rank; i++) {
        struct footprint_axis axis = {.count = access->shape[i]};
        int64_t reach;
        if (axis.count == 1 || access->strides[i] == 0)
            continue;
        if (!multiply(access->strides[i], bits, &axis.stride) ||
            !multiply(axis.count - 1, axis.stride, &reach))
            return false;
        footprint->end += reach;
        insert_axis(footprint->axes, &footprint->rank, axis);
    }
    merge_axes(footprint);
    return footprint->end < limit_bits;
}

bool footprint_of_bytes(struct footprint *footprint, const void *address, size_t n_bytes) {
    footprint->rank = 0;
    if (!multiply((int64_t)(uintptr_t)address, 8, &footprint->start) ||
        !multiply((int64_t)n_bytes, 8, &footprint->run))
        return false;
    footprint->end = footprint->start + footprint->run;
    return true;
}

/* The sums of index * stride over some axes, by rising stride. */
struct lattice {
    struct footprint_axis axes[2 * NPU_MAX_RANK];
    int64_t reach[2 * NPU_MAX_RANK + 1];   /* [n]: the greatest sum over the first n axes */
    int64_t divisor[2 * NPU_MAX_RANK + 1]; /* [n]: what divides all those sums */
    size_t n_steps;
};

static int64_t common_divisor(int64_t a, int64_t b) {
    while (b) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* Whether a sum over the first `n` axes lies from `low` to `high`. */
static bool has_sum(struct lattice *lattice, size_t n, int64_t low, int64_t high) {
    if (high < 0 || low > lattice->reach[n])
        return false;
    if (low <= 0 || high >= lattice->reach[n])
        return true;
    if (high - high % lattice->divisor[n] < low)
        return false;
    struct footprint_axis axis = lattice->axes[n - 1];
    int64_t shortfall = low - lattice->reach[n - 1];
    int64_t index = shortfall > 0 ? (shortfall + axis.stride - 1) / axis.stride : 0;
    for (; index < axis.count && index * axis.stride <= high; index++) {
        if (++lattice->n_steps > MAX_STEPS)
            return false;
        if (has_sum(lattice, n - 1, low - index * axis.stride, high - index * axis.stride))
            return true;
    }
    return false;
}

/* Counting b's indices backwards from its last run turns the difference of two positions into one
 * sum over the axes of both. */
bool footprint_runs_meet(const struct footprint *a, const struct footprint *b) {
    struct footprint_axis axes[2 * NPU_MAX_RANK];
    size_t n_axes = 0, n = 0;
    for (size_t i = 0; i < a->rank; i++)
        insert_axis(axes, &n_axes, a->axes[i]);
    for (size_t i = 0; i < b->rank; i++)
        insert_axis(axes, &n_axes, b->axes[i]);

    struct lattice lattice = {0};
    for (size_t i = 0; i < n_axes; i++) {
        if (n == 0 || lattice.axes[n - 1].stride != axes[i].stride) {
            lattice.axes[n] = (struct footprint_axis){1, axes[i].stride};
            lattice.reach[n + 1] = lattice.reach[n];
            lattice.divisor[n + 1] = common_divisor(axes[i].stride, lattice.divisor[n]);
            n++;
        }
        lattice.axes[n - 1].count += axes[i].count - 1;
        lattice.reach[n] += (axes[i].count - 1) * axes[i].stride;
    }
    int64_t distance = b->end - b->run - a->start;
    return has_sum(&lattice, n, distance - a->run + 1, distance + b->run - 1);
}
