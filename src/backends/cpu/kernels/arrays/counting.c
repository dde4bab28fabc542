/* The sort of a long row of 16-bit elements. With a counter for each pattern, one pass puts the
 * positions in their places, and the values are runs. */
#include "backends/cpu/kernels/arrays/radix.h"

enum {
    N_PATTERNS = 1 << 16,
    AHEAD = 32 /* elements whose places are being fetched */
};

struct counting_job {
    const struct ordering *ordering;
    struct parts parts;
    uint32_t (*counters)[N_PATTERNS]; /* for each part */
};

static void count_part(void *context, size_t part, size_t thread UNUSED) {
    const struct counting_job *job = context;
    const uint16_t *x = job->ordering->x;
    uint32_t *counters = memset(job->counters[part], 0, sizeof *job->counters);
    for (size_t i = part_first(&job->parts, part), end = part_end(&job->parts, part); i < end; i++)
        counters[x[i]]++;
}

/* Turns the counts into places, and writes the values. */
static void place_patterns(const struct counting_job *job) {
    const struct ordering ordering = *job->ordering;
    uint32_t place = 0, flip = radix_rank_flip(DTYPE_I16, ordering.descends);
    for (uint32_t rank = 0; rank < N_PATTERNS; rank++) {
        int32_t bits = element_key(ordering.type, (int16_t)(rank ^ flip));
        size_t at = place;
        for (size_t part = 0; part < job->parts.count; part++) {
            uint32_t count = job->counters[part][(uint16_t)bits];
            job->counters[part][(uint16_t)bits] = place;
            place += count;
        }
        if (!ordering.values)
            continue;
        do { /* Later runs overwrite the surplus, which saves most branches. */
            lanes_store_wide(DTYPE_I16, ordering.values, at, ordering.n - at, vec_i32_splat(bits));
            at = min_size(ordering.n, at + VEC_LANES);
            lanes_store_wide(DTYPE_I16, ordering.values, at, ordering.n - at, vec_i32_splat(bits));
            at += VEC_LANES;
        } while (at < place);
    }
}

static void place_part(void *context, size_t part, size_t thread UNUSED) {
    const struct counting_job *job = context;
    const uint16_t *x = job->ordering->x;
    int32_t *positions = job->ordering->positions;
    uint32_t *places = job->counters[part];
    size_t i = part_first(&job->parts, part), end = part_end(&job->parts, part);
    for (; i + AHEAD < end; i++) {
        __builtin_prefetch(&positions[places[x[i + AHEAD]]], 1);
        positions[places[x[i]]++] = (int32_t)i;
    }
    for (; i < end; i++)
        positions[places[x[i]]++] = (int32_t)i;
}

void radix_sort_by_counting(const struct ordering *ordering, void *scratch, struct pool *pool) {
    struct counting_job job = {ordering, parts_of(pool, ordering->n, 2 * N_PATTERNS, 1), scratch};
    pool_run(pool, job.parts.count, count_part, &job);
    place_patterns(&job);
    if (ordering->positions)
        pool_run(pool, job.parts.count, place_part, &job);
}
