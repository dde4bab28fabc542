/* The histogram. A long array of 16-bit elements is first reduced to a count for each pattern. */
#include "backends/cpu/kernels/arrays/parts.h"

enum {
    N_PATTERNS = 1 << 16,
    SHORTEST_PART = 32 << 10
};

struct histogram_job {
    const struct op *op;
    struct parts parts;
    int32_t lowest[MAX_PARTS], highest[MAX_PARTS]; /* keys */
    size_t n_bins, n_slots;                        /* a slot is a bin or a pattern */
    double scale;
    double *edges;    /* the lower one of each bin */
    uint32_t *counts; /* [parts][slots] */
};

static bool counts_patterns(const struct tensor *x) {
    return element_bytes(x->type) == 2 && array_length(x) >= N_PATTERNS;
}

static size_t slot_count(const struct op *op) {
    return counts_patterns(&op->in[ARRAY_X]) ? N_PATTERNS
                                             : round_up(array_length(&op->out[ARRAY_OUT]), 16);
}

/* A part has more elements than counters. */
static size_t most_parts(const struct op *op, size_t n_threads) {
    size_t n = array_length(&op->in[ARRAY_X]);
    return max_size(1, min_size(n_threads, n / max_size(SHORTEST_PART, slot_count(op))));
}

size_t kernel_histogram_workspace(const struct op *op, size_t n_threads) {
    return most_parts(op, n_threads) * slot_count(op) * sizeof(uint32_t) +
           array_length(&op->out[ARRAY_OUT]) * sizeof(double);
}

ALWAYS_INLINE void find_range(enum dtype type, struct histogram_job *job, size_t part) {
    const void *x = job->op->in[ARRAY_X].data;
    size_t at = part_first(&job->parts, part), end = part_end(&job->parts, part);
    int32_t lowest = at < end ? element_key(type, element_bits(type, x, at)) : 0, highest = lowest;
    vec_i32 lows = vec_i32_splat(lowest), highs = lows;
    for (; at + VEC_LANES <= end; at += VEC_LANES) {
        vec_i32 keys = lanes_load_keys(type, x, at, VEC_LANES);
        lows = vec_i32_min(lows, keys);
        highs = vec_i32_max(highs, keys);
    }
    union lanes_array low = {lows}, high = {highs};
    for (size_t lane = 0; lane < VEC_LANES; lane++) {
        int32_t key =
            at + lane < end ? element_key(type, element_bits(type, x, at + lane)) : lowest;
        lowest = min_i32(lowest, min_i32(key, low.i32[lane]));
        highest = max_i32(highest, max_i32(key, high.i32[lane]));
    }
    job->lowest[part] = lowest;
    job->highest[part] = highest;
}

static void range_part(void *context, size_t part, size_t thread UNUSED) {
    struct histogram_job *job = context;
    FOR_KEY_TYPE(job->op->in[ARRAY_X].type, find_range, job, part)
}

/* A product guesses the bin, and the edges have the last word. */
ALWAYS_INLINE size_t find_bin(const double *edges, size_t n_bins, double scale, double value) {
    double guess = (value - edges[0]) * scale; /* NaN if all values are equal */
    size_t bin =
        guess >= 0 && guess < (double)(int64_t)n_bins ? (size_t)(int64_t)guess : n_bins - 1;
    while (bin > 0 && value < edges[bin])
        bin--;
    while (bin + 1 < n_bins && value >= edges[bin + 1])
        bin++;
    return bin;
}

ALWAYS_INLINE void count(enum dtype type, const struct histogram_job *job, size_t part) {
    const void *x = job->op->in[ARRAY_X].data;
    uint32_t *counts = memset(job->counts + part * job->n_slots, 0, job->n_slots * sizeof *counts);
    size_t at = part_first(&job->parts, part), end = part_end(&job->parts, part);
    if (counts_patterns(&job->op->in[ARRAY_X])) {
        for (; at < end; at++)
            counts[((const uint16_t *)x)[at]]++;
        return;
    }
    for (; at < end; at++) {
        struct wide value = lane_load(type, x, at);
        counts[find_bin(job->edges, job->n_bins, job->scale,
                        element_is_float(type) ? (double)value.real : (int32_t)value.whole)]++;
    }
}

static void count_part(void *context, size_t part, size_t thread UNUSED) {
    const struct histogram_job *job = context;
    FOR_KEY_TYPE(job->op->in[ARRAY_X].type, count, job, part)
}

static void merge_counts(const struct histogram_job *job) {
    const struct tensor *x = &job->op->in[ARRAY_X];
    uint32_t *bins = memset(job->op->out[ARRAY_OUT].data, 0, job->n_bins * sizeof *bins);
    for (size_t part = 1; part < job->parts.count; part++)
        for (size_t slot = 0; slot < job->n_slots; slot += VEC_LANES)
            vec_i32_store(job->counts + slot,
                          vec_i32_add(vec_i32_load(job->counts + slot),
                                      vec_i32_load(job->counts + part * job->n_slots + slot)));
    if (!counts_patterns(x)) {
        memcpy(bins, job->counts, job->n_bins * sizeof *bins);
        return;
    }
    for (size_t pattern = 0; pattern < N_PATTERNS; pattern++)
        if (job->counts[pattern])
            bins[find_bin(job->edges, job->n_bins, job->scale,
                          element_value(x->type, (int16_t)pattern))] += job->counts[pattern];
}

void kernel_histogram(const struct op *op, struct pool *pool, void *workspace) {
    const struct tensor *x = &op->in[ARRAY_X];
    struct histogram_job job = {op, .n_bins = array_length(&op->out[ARRAY_OUT]),
                                .n_slots = slot_count(op), .counts = workspace};
    job.parts = parts_of(pool, array_length(x), max_size(SHORTEST_PART, job.n_slots), 1);
    job.edges = (double *)(job.counts + job.parts.count * job.n_slots);
    pool_run(pool, job.parts.count, range_part, &job);
    for (size_t part = 1; part < job.parts.count; part++) {
        job.lowest[0] = min_i32(job.lowest[0], job.lowest[part]);
        job.highest[0] = max_i32(job.highest[0], job.highest[part]);
    }
    int32_t ends[2] = {element_key(x->type, job.lowest[0]), element_key(x->type, job.highest[0])};
    element_set_bits(x->type, op->out[HISTOGRAM_RANGE].data, 0, ends[0]);
    element_set_bits(x->type, op->out[HISTOGRAM_RANGE].data, 1, ends[1]);
    double lowest = element_value(x->type, ends[0]), highest = element_value(x->type, ends[1]);
    if (!isfinite(lowest) || !isfinite(highest))
        return;
    for (size_t bin = 0; bin < job.n_bins; bin++)
        job.edges[bin] = histogram_edge(lowest, highest, bin, job.n_bins);
    job.scale = (double)job.n_bins / (highest - lowest);
    pool_run(pool, job.parts.count, count_part, &job);
    merge_counts(&job);
}
