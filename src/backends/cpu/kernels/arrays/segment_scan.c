/* The segmented scan. A segment is one chain, so the speed comes from working on several at once:
 * each part of the array is cut at flags into ranges, which advance side by side. */
#include "backends/cpu/kernels/arrays/parts.h"

enum {
    N_RANGES = 4
};

/* Where the first segment from `at` on begins, or `end`. */
static size_t next_start(const int8_t *starts, size_t at, size_t end) {
    if (at == 0)
        return 0;
    while (at + VEC_LANES <= end && !vec_nonzero_bytes(starts + at))
        at += VEC_LANES;
    while (at < end && !starts[at])
        at++;
    return at;
}

/* Without a branch, which flags at random would mislead. */
ALWAYS_INLINE struct wide step(enum dtype type, const void *x, const int8_t *starts, size_t i,
                               struct wide sum, void *out) {
    struct wide value = lane_load(type, x, i);
    sum = wide_add(sum, value);
    uint32_t goes_on = (uint32_t)(starts[i] != 0) - 1;
    sum.real = f32_from_bits((f32_bits(sum.real) & goes_on) | (f32_bits(value.real) & ~goes_on));
    sum.whole = (sum.whole & goes_on) | (value.whole & ~goes_on);
    wide_store(element_sum_type(type), out, i, sum);
    return sum;
}

ALWAYS_INLINE void scan_ranges(enum dtype type, const struct op *op, const size_t *cuts) {
    const void *x = op->in[ARRAY_X].data;
    const int8_t *starts = op->in[SEGMENT_STARTS].data;
    void *out = op->out[ARRAY_OUT].data;
    struct wide sums[N_RANGES];
    size_t n_together = SIZE_MAX;
    for (size_t r = 0; r < N_RANGES; r++) {
        sums[r] = (struct wide){-0.0f, 0}; /* adding it changes nothing, not even a zero's sign */
        n_together = min_size(n_together, cuts[r + 1] - cuts[r]);
    }
    for (size_t i = 0; i < n_together; i++) {
        UNROLL
        for (size_t r = 0; r < N_RANGES; r++) {
            sums[r] = step(type, x, starts, cuts[r] + i, sums[r], out);
        }
    }
    UNROLL
    for (size_t r = 0; r < N_RANGES; r++) {
        /* What is left over is short, or has so few flags that a branch is cheapest. */
        for (size_t i = cuts[r] + n_together; i < cuts[r + 1]; i++) {
            struct wide value = lane_load(type, x, i);
            sums[r] = __builtin_expect(starts[i], 0) ? value : wide_add(sums[r], value);
            wide_store(element_sum_type(type), out, i, sums[r]);
        }
    }
}

static void run_part(void *context, size_t part, size_t thread UNUSED) {
    const struct parts_job *job = context;
    const int8_t *starts = job->op->in[SEGMENT_STARTS].data;
    size_t end = part_end(&job->parts, part), cuts[N_RANGES + 1];
    cuts[0] = next_start(starts, part_first(&job->parts, part), end);
    if (cuts[0] == end)
        return;
    /* A length that is no multiple of a page keeps the ranges out of each other's cache sets. */
    size_t length = (end - cuts[0]) / N_RANGES;
    length -= length >= 1024 && length % 1024 < 64 ? 80 : 0;
    cuts[N_RANGES] = next_start(starts, end, job->parts.n);
    for (size_t r = 1; r < N_RANGES; r++)
        cuts[r] = next_start(starts, max_size(cuts[r - 1], cuts[0] + r * length), cuts[N_RANGES]);
    FOR_ANY_TYPE(job->op->in[ARRAY_X].type, scan_ranges, job->op, cuts)
}

void kernel_segment_scan(const struct op *op, struct pool *pool, void *workspace UNUSED) {
    struct parts_job job = {op, parts_of(pool, array_length(&op->in[ARRAY_X]), 16 << 10, 4)};
    pool_run(pool, job.parts.count, run_part, &job);
}
