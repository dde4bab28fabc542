/* The product of two tiles. A patch of outputs stays in registers for the whole of k. */
#include "backends/cpu/kernels/names.h"
#include "backends/cpu/kernels/vec.h"

enum {
    MOST_VECTORS = VEC_ACCUMULATORS >= 24 ? 4 : 1, /* across a patch */
    MOST_ROWS = 8
};

struct product {
    size_t m, n, k;
    const char *a;
    ptrdiff_t a_stride;
    const float *b, *from;
    float start;
    float *out;
};

/* `width` is that of the last vector. */
ALWAYS_INLINE void patch(const struct product *p, size_t row, size_t column, size_t n_rows,
                         size_t n_vectors, size_t width) {
    vec_f32 sums[MOST_ROWS][MOST_VECTORS];
    const size_t n = p->n, corner = row * n + column;
    UNROLL
    for (size_t r = 0; r < n_rows; r++) {
        UNROLL
        for (size_t v = 0; v < n_vectors; v++) {
            sums[r][v] = p->from ? vec_load_up_to(p->from + corner + r * n + v * VEC_LANES, width)
                                 : vec_splat(p->start);
        }
    }
    const ptrdiff_t a_stride = p->a_stride;
    const char *a = p->a + (ptrdiff_t)row * a_stride;
    const float *b = p->b + column;
    for (size_t i = p->k; i > 0; i--, a += sizeof(float), b += n) {
        vec_f32 across[MOST_VECTORS];
        UNROLL
        for (size_t v = 0; v < n_vectors; v++) {
            across[v] = vec_load_up_to(b + v * VEC_LANES, width);
        }
        UNROLL
        for (size_t r = 0; r < n_rows; r++) {
            float factor;
            memcpy(&factor, a + (ptrdiff_t)r * a_stride, sizeof factor);
            UNROLL
            for (size_t v = 0; v < n_vectors; v++) {
                sums[r][v] = vec_fma(vec_splat(factor), across[v], sums[r][v]);
            }
        }
    }
    float *out = p->out + corner;
    UNROLL
    for (size_t r = 0; r < n_rows; r++) {
        UNROLL
        for (size_t v = 0; v < n_vectors; v++) {
            vec_store_up_to(out + r * n + v * VEC_LANES, sums[r][v], width);
        }
    }
}

/* `a` may be the caller's tensor, and far away. */
ALWAYS_INLINE void prefetch_rows(const struct product *p, size_t first, size_t end) {
    for (size_t row = first; row < min_size(end, p->m); row++)
        for (size_t at = 0; at < min_size(p->k * sizeof(float), 8 * CACHE_LINE); at += CACHE_LINE)
            __builtin_prefetch(p->a + (ptrdiff_t)row * p->a_stride + at, 0, 2);
}

ALWAYS_INLINE void strips(const struct product *p, size_t n_vectors, size_t width) {
    const size_t n_rows = min_size(MOST_ROWS, VEC_ACCUMULATORS / n_vectors);
    for (size_t column = 0; column < p->n; column += n_vectors * VEC_LANES) {
        size_t row = 0;
        /* Eight rows go better as two fours than as a six and a two. */
        for (; row + n_rows <= p->m && row + n_rows + 2 != p->m; row += n_rows) {
            if (column == 0)
                prefetch_rows(p, row + n_rows, row + 2 * n_rows);
            patch(p, row, column, n_rows, n_vectors, width);
        }
        for (; row + 4 <= p->m; row += 4)
            patch(p, row, column, 4, n_vectors, width);
        for (; row < p->m; row++)
            patch(p, row, column, 1, n_vectors, width);
    }
}

void kernel_block_dot(size_t m, size_t n, size_t k, const char *a, ptrdiff_t a_stride,
                      const char *b, const char *from, float start, char *out) {
    const struct product p = {
        m, n, k, a, a_stride, (const float *)b, (const float *)from, start, (float *)out};
    if (n % (MOST_VECTORS * VEC_LANES) == 0)
        strips(&p, MOST_VECTORS, VEC_LANES);
    else if (MOST_VECTORS > 2 && n % (2 * VEC_LANES) == 0)
        strips(&p, min_size(2, MOST_VECTORS), VEC_LANES);
    else if (n % VEC_LANES == 0)
        strips(&p, 1, VEC_LANES);
    else if (n < VEC_LANES)
        strips(&p, 1, n);
    else
        block_dot(m, n, k, a, a_stride, b, from, start, out);
}
