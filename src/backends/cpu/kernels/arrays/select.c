/* Selection: each part counts what passes, the counts are scanned, and each part writes
 * its share. */
#include "backends/cpu/kernels/arrays/parts.h"

enum {
    RUN = 64,   /* elements whose verdicts fill a word */
    SPARSE = 48 /* if fewer than one in so many pass, they are moved one by one */
};

/* Every comparison asks whether a key lies in a range, or outside it. */
struct test {
    const int8_t *mask; /* or, if that is NULL: */
    int32_t lowest, highest;
    unsigned outside; /* all lanes or none */
};

/* The first key from `low` to `high` whose value is above the pivot, or with `or_equal` not below.
 * If there is none, high + 1. */
static int64_t first_key_past(enum dtype type, int64_t low, int64_t high, double pivot,
                              bool or_equal) {
    for (high++; low < high;) {
        int64_t middle = low + (high - low) / 2;
        double value = element_value(type, element_key(type, (int32_t)middle));
        if (value > pivot || (or_equal && value == pivot))
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static struct test make_test(const struct op *op) {
    isotile_comparison comparison = op->params.array.comparison;
    if (comparison == ISOTILE_BY_MASK)
        return (struct test){op->in[SELECT_MASK].data};
    enum dtype type = op->in[ARRAY_X].type;
    double pivot = select_pivot(op);
    int64_t high = type == DTYPE_F32 ? F32_INFINITY_BITS : type == DTYPE_F16 ? 0x7c00 : INT32_MAX;
    int64_t low = ~high;
    int64_t first_equal = first_key_past(type, low, high, pivot, true);
    int64_t first_greater = first_key_past(type, low, high, pivot, false);
    if (comparison != ISOTILE_LESS && comparison != ISOTILE_LESS_EQUAL)
        low = comparison == ISOTILE_GREATER ? first_greater : first_equal;
    if (comparison != ISOTILE_GREATER && comparison != ISOTILE_GREATER_EQUAL)
        high = (comparison == ISOTILE_LESS ? first_equal : first_greater) - 1;
    if (isnan(pivot) || low > high) {
        low = 1;
        high = 0;
    }
    return (struct test){NULL, (int32_t)low, (int32_t)high,
                         comparison == ISOTILE_NOT_EQUAL ? 0xffff : 0};
}

ALWAYS_INLINE unsigned passing_lanes(enum dtype type, struct test test, const void *x, size_t at,
                                     size_t n) {
    union lanes_array spare;
    if (test.mask)
        return vec_nonzero_bytes(lanes_source(DTYPE_I8, test.mask, at, n, &spare));
    vec_i32 keys = lanes_load_keys(type, x, at, n);
    unsigned outside = lanes_less(keys, vec_i32_splat(test.lowest)) |
                       lanes_less(vec_i32_splat(test.highest), keys);
    return (~outside ^ test.outside) & lanes_below(n);
}

struct select_job {
    const struct op *op;
    struct parts parts;
    struct test test;
    size_t n_before[MAX_PARTS + 1]; /* that pass, before each part */
};

ALWAYS_INLINE uint64_t passing_run(enum dtype type, struct test test, const void *x, size_t at) {
    uint64_t lanes = 0;
    UNROLL
    for (size_t i = 0; i < RUN; i += VEC_LANES) {
        lanes |= (uint64_t)passing_lanes(type, test, x, at + i, VEC_LANES) << i;
    }
    return lanes;
}

ALWAYS_INLINE void count(enum dtype type, struct select_job *job, size_t part) {
    const void *x = job->op->in[ARRAY_X].data;
    struct test test = job->test;
    size_t n_passed = 0, end = part_end(&job->parts, part), at = part_first(&job->parts, part);
    for (; at + RUN <= end; at += RUN)
        n_passed += (size_t)__builtin_popcountll(passing_run(type, test, x, at));
    for (; at < end; at += VEC_LANES)
        n_passed += (size_t)__builtin_popcount(passing_lanes(type, test, x, at, end - at));
    job->n_before[part + 1] = n_passed;
}

static void count_part(void *context, size_t part, size_t thread UNUSED) {
    struct select_job *job = context;
    FOR_KEY_TYPE(job->op->in[ARRAY_X].type, count, job, part)
}

/* A whole vector may be stored only where it cannot reach into the next part's share. */
ALWAYS_INLINE void append(enum dtype type, void *out, size_t to, size_t room, vec_i32 bits,
                          unsigned lanes) {
    int32_t spare[VEC_LANES];
    bool has_room = __builtin_expect(room >= VEC_LANES, 1);
    vec_store_chosen(has_room ? element_at(type, out, to) : spare, bits, lanes,
                     element_bytes(type));
    if (!has_room)
        memcpy(element_at(type, out, to), spare,
               (size_t)__builtin_popcount(lanes) * element_bytes(type));
}

struct arrays {
    const void *x;
    const int32_t *indices;
    void *out;
    int32_t *positions;
};

ALWAYS_INLINE void keep_one(enum dtype type, struct arrays a, size_t at, size_t to) {
    if (a.out)
        element_set_bits(type, a.out, to, element_bits(type, a.x, at));
    if (a.positions)
        a.positions[to] = a.indices ? a.indices[at] : (int32_t)at;
}

/* Returns how many it has kept. */
ALWAYS_INLINE size_t keep_lanes(enum dtype type, struct arrays a, size_t at, size_t n, size_t to,
                                size_t room, unsigned lanes) {
    if (a.out)
        append(type, a.out, to, room, lanes_load_bits(type, a.x, at, n), lanes);
    if (a.positions)
        append(DTYPE_I32, a.positions, to, room,
               a.indices ? lanes_load_bits(DTYPE_I32, a.indices, at, n)
                         : vec_i32_add(vec_lane_numbers(), vec_i32_splat((int32_t)at)),
               lanes);
    return (size_t)__builtin_popcount(lanes);
}

/* Fills the outputs from `to` up to `to_end` with the part's elements that pass, or that fail. */
ALWAYS_INLINE void keep(enum dtype type, const struct select_job *job, size_t part, bool passing,
                        size_t to, size_t to_end) {
    const struct op *op = job->op;
    struct arrays a = {op->in[ARRAY_X].data, op->in[SELECT_INDICES].data, op->out[ARRAY_OUT].data,
                       op->out[ARRAY_POSITIONS].data};
    struct test test = job->test;
    size_t at = part_first(&job->parts, part), end = part_end(&job->parts, part);
    uint64_t flip = passing ? 0 : UINT64_MAX;
    bool is_sparse = (to_end - to) * SPARSE < end - at;
    for (; is_sparse && at + RUN <= end; at += RUN)
        for (uint64_t run = passing_run(type, test, a.x, at) ^ flip; run; run &= run - 1)
            keep_one(type, a, at + (size_t)__builtin_ctzll(run), to++);
    for (; to + RUN <= to_end && at + RUN <= end; at += RUN) {
        UNROLL
        for (size_t turn = 0; turn < RUN / VEC_LANES; turn++) {
            size_t i = at + turn * VEC_LANES;
            unsigned lanes = (uint16_t)(passing_lanes(type, test, a.x, i, VEC_LANES) ^ flip);
            to += keep_lanes(type, a, i, VEC_LANES, to, VEC_LANES, lanes);
        }
    }
    for (; to < to_end && at < end; at += VEC_LANES) {
        unsigned lanes = passing_lanes(type, test, a.x, at, end - at) ^ (unsigned)flip;
        to += keep_lanes(type, a, at, end - at, to, to_end - to, lanes & lanes_below(end - at));
    }
}

static void keep_part(void *context, size_t part, size_t thread UNUSED) {
    const struct select_job *job = context;
    size_t to = job->n_before[part], to_end = job->n_before[part + 1];
    for (size_t pass = 0; pass <= array_has(job->op, ARRAY_SPLITS); pass++) {
        FOR_KEY_TYPE(job->op->in[ARRAY_X].type, keep, job, part, pass == 0, to, to_end)
        to = job->n_before[job->parts.count] + part_first(&job->parts, part) - to;
        to_end = job->n_before[job->parts.count] + part_end(&job->parts, part) - to_end;
    }
}

void kernel_select(const struct op *op, struct pool *pool, void *workspace UNUSED) {
    struct select_job job;
    job.op = op;
    job.parts = parts_of(pool, array_length(&op->in[ARRAY_X]), 32 << 10, 4);
    job.test = make_test(op);
    job.n_before[0] = 0;
    pool_run(pool, job.parts.count, count_part, &job);
    for (size_t part = 0; part < job.parts.count; part++)
        job.n_before[part + 1] += job.n_before[part];
    size_t n_passed = job.n_before[job.parts.count];
    array_report(op, n_passed);
    if ((op->out[ARRAY_OUT].data || op->out[ARRAY_POSITIONS].data) && select_fits(op, n_passed))
        pool_run(pool, job.parts.count, keep_part, &job);
}
