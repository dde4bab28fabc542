/* records: scoring cached records against many heads at once. The lanes run across the heads, so
 * the records can be any entries of the cache, and both products are plain tiles. */
#pragma once

#include "backends/cpu/kernels/names.h"
#include "backends/cpu/kernels/vec.h"
#include "ops/convert.h"
#include "ops/latent.h"
#include "ops/quant.h"

enum {
    RECORD_RUN = 24 /* records that are widened at a time, and stay in the first-level cache */
};

ALWAYS_INLINE void widen_record(enum dtype type, const char *record, size_t n, float *values) {
    size_t d = 0;
    for (; type == DTYPE_F16 && d + VEC_LANES <= n; d += VEC_LANES)
        vec_store(values + d, vec_load_f16(record + d * sizeof(uint16_t)));
    for (; type == DTYPE_Q8_0 && d + QUANT_BLOCK <= n; d += QUANT_BLOCK) {
        const char *block = record + dtype_row_bytes(type, d);
        uint16_t factor;
        memcpy(&factor, block, sizeof factor);
        for (size_t i = 0; i < QUANT_BLOCK; i += VEC_LANES) {
            vec_f32 codes = vec_from_i32(vec_load_i8(block + sizeof factor + i));
            vec_store(values + d + i,
                      vec_add(vec_mul(vec_splat(f16_to_f32(factor)), codes), vec_zero()));
        }
    }
    if (d < n)
        convert_to_f32(type, record + dtype_row_bytes(type, d), n - d, values + d);
}

/* The first n elements of `count` entries, in rows of `stride`. */
static inline void widen_records(const struct entries *entries, size_t first, size_t count,
                                 size_t n, size_t stride, float *rows) {
    for (size_t i = first; i < first + count; i++, rows += stride)
        widen_record(entries->cache->type, entries_record(entries, i), n, rows);
}

/* Turns n queries into [size][n_lanes], with zeros in the further lanes. */
static inline void turn_queries(const float *queries, size_t n, size_t size, size_t n_lanes,
                                float *turned) {
    const ptrdiff_t bytes = sizeof(float);
    if (n < n_lanes)
        memset(turned, 0, size * n_lanes * sizeof *turned);
    kernel_block_copy((char *)turned, (ptrdiff_t)n_lanes * bytes, bytes, (const char *)queries,
                      bytes, (ptrdiff_t)size * bytes, size, n, sizeof(float));
}

/* Gives dots[entry][n_lanes]. `wide` has room for RECORD_RUN records. */
static inline void dot_records(const struct entries *entries, const float *turned, size_t n_lanes,
                               float *wide, float *dots) {
    size_t size = entries->cache->shape[2];
    for (size_t i = entries->first; i < entries->end; i += RECORD_RUN) {
        size_t count = min_size(RECORD_RUN, entries->end - i);
        widen_records(entries, i, count, size, size, wide);
        kernel_block_dot(count, n_lanes, size, (const char *)wide,
                         (ptrdiff_t)(size * sizeof(float)), (const char *)turned, NULL, 0.0f,
                         (char *)(dots + (i - entries->first) * n_lanes));
    }
}
