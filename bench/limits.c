/* Measures what no kernel can beat on this machine: how fast its threads read memory, and how fast
 * they issue the multiply-add instructions of each weight type. Prints a JSON object.
 * Usage: bench_limits THREADS [avx2] */
#include "base/clock.h"
#include "base/pool.h"
#include "base/system.h"

#include <immintrin.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    PART_BYTES = 16 << 20,
    N_PARTS = 64,
    N_STREAMS = 4,
    N_CHAINS = 12,
    N_STEPS = 1 << 20,
    N_ROUNDS = 15
};

static void fill_part(void *memory, size_t part, size_t thread UNUSED) {
    memset((char *)memory + part * PART_BYTES, 1, PART_BYTES);
}

/* One word of each line is enough to bring it in. Several streams keep more reads in flight. */
static void read_part(void *memory, size_t part, size_t thread UNUSED) {
    const char *start = (const char *)memory + part * PART_BYTES;
    for (size_t at = 0; at < PART_BYTES / N_STREAMS; at += CACHE_LINE) {
        UNROLL
        for (size_t stream = 0; stream < N_STREAMS; stream++) {
            const char *line = start + stream * (PART_BYTES / N_STREAMS) + at;
            __builtin_prefetch(line + 2048, 0, 2);
            (void)*(const volatile uint64_t *)line;
        }
    }
}

/* Independent chains of one step. The empty asm keeps the compiler from simplifying them. */
#define ARITHMETIC(name, features, type, step)                                                     \
    __attribute__((target(features))) static void name(void *unused UNUSED, size_t item UNUSED,    \
                                                       size_t thread UNUSED) {                     \
        type x = {0}, sums[N_CHAINS] = {0};                                                        \
        for (size_t i = 0; i < N_STEPS; i++) {                                                     \
            UNROLL                                                                                 \
            for (size_t c = 0; c < N_CHAINS; c++) {                                                \
                type sum = sums[c];                                                                \
                __asm__ volatile("" : "+v"(x), "+v"(sum));                                         \
                sums[c] = (step);                                                                  \
            }                                                                                      \
        }                                                                                          \
    }

ARITHMETIC(vnni_512, "avx512f,avx512vnni", __m512i, _mm512_dpbusd_epi32(sum, x, x))
ARITHMETIC(bf16_512, "avx512f,avx512bf16", __m512, _mm512_dpbf16_ps(sum, (__m512bh)x, (__m512bh)x))
ARITHMETIC(fma_512, "avx512f", __m512, _mm512_fmadd_ps(x, x, sum))
ARITHMETIC(bytes_256, "avx2", __m256i, _mm256_add_epi16(sum, _mm256_maddubs_epi16(x, x)))
ARITHMETIC(fma_256, "avx2,fma", __m256, _mm256_fmadd_ps(x, x, sum))

/* The best of some rounds, in items a second. */
static double best_rate(struct pool *pool, size_t n_items, pool_fn *fn, void *context) {
    double best = 0;
    for (size_t round = 0; round < N_ROUNDS; round++) {
        double start = clock_seconds();
        pool_run(pool, n_items, fn, context);
        best = fmax(best, (double)n_items / (clock_seconds() - start));
    }
    return best;
}

static double multiply_adds(struct pool *pool, pool_fn *fn, double per_step) {
    return best_rate(pool, 4 * pool_size(pool), fn, NULL) * N_STEPS * N_CHAINS * per_step;
}

int main(int argc, char **argv) {
    isotile_error err = {.message = "usage: bench_limits THREADS [avx2], on a CPU with AVX2"};
    struct pool *pool;
    void *memory = system_map_pages((size_t)N_PARTS * PART_BYTES + HUGE_PAGE_BYTES);
    if (argc < 2 || !memory || !__builtin_cpu_supports("avx2") ||
        pool_create(strtoul(argv[1], NULL, 10), &pool, &err) != ISOTILE_OK) {
        fprintf(stderr, "%s\n", err.message);
        return 1;
    }
    pool_run(pool, N_PARTS, fill_part, memory);
    double read_rate = best_rate(pool, N_PARTS, read_part, memory) * PART_BYTES;

    bool is_wide =
        __builtin_cpu_supports("avx512vnni") && (argc < 3 || strcmp(argv[2], "avx2") != 0);
    double int8 = is_wide ? multiply_adds(pool, vnni_512, 64) : multiply_adds(pool, bytes_256, 32);
    double bf16 = is_wide ? multiply_adds(pool, fma_512, 16) : multiply_adds(pool, fma_256, 8);
    if (is_wide && __builtin_cpu_supports("avx512bf16"))
        bf16 = fmax(bf16, multiply_adds(pool, bf16_512, 32));
    printf("{\"bytes\": %.4g, \"int8_multiply_adds\": %.4g, \"bf16_multiply_adds\": %.4g}\n",
           read_rate, int8, bf16);
    pool_destroy(pool);
    return 0;
}
