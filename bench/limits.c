/* Measures what no kernel can beat on this machine: how fast its threads read memory, and how fast
 * they issue the multiply-add instructions of each weight type. Prints a JSON object for each line
 * of standard input. Usage: bench_limits THREADS [ISA] */
#include "backends/cpu/cpu.h"
#include "backends/cpu/kernels.h"
#include "base/clock.h"
#include "base/pool.h"
#include "base/system.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    PART_BYTES = 16 << 20,
    N_PARTS = 48,
    N_CHAINS = 12,
    N_STEPS = 1 << 20,
    N_ROUNDS = 3
};

typedef uint64_t words __attribute__((vector_size(16)));

static void fill_part(void *memory, size_t part, size_t thread UNUSED) {
    uint64_t *start = (uint64_t *)((char *)memory + part * PART_BYTES);
    for (size_t i = 0; i < PART_BYTES / sizeof *start; i++)
        start[i] = part + i;
}

ALWAYS_INLINE void read_part(const char *start, size_t n_streams) {
    for (size_t at = 0; at < PART_BYTES / n_streams; at += CACHE_LINE) {
        UNROLL
        for (size_t stream = 0; stream < n_streams; stream++) {
            const char *line = start + stream * (PART_BYTES / n_streams) + at;
            __builtin_prefetch(line + 2048, 0, 3);
            (void)*(const volatile words *)line; /* which brings in all of the line */
        }
    }
}

/* Processors differ in how many streams at once suit them. */
static void read_one_stream(void *memory, size_t part, size_t thread UNUSED) {
    read_part((const char *)memory + part * PART_BYTES, 1);
}

static void read_four_streams(void *memory, size_t part, size_t thread UNUSED) {
    read_part((const char *)memory + part * PART_BYTES, 4);
}

static int compare_doubles(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Of some rounds, in items a second. Rank 0 is the slowest. */
static double ranked_rate(size_t rank, struct pool *pool, size_t n_items, pool_fn *fn,
                          void *context) {
    double rates[N_ROUNDS];
    for (size_t round = 0; round < N_ROUNDS; round++) {
        double start = clock_seconds();
        pool_run(pool, n_items, fn, context);
        rates[round] = (double)n_items / (clock_seconds() - start);
    }
    qsort(rates, N_ROUNDS, sizeof *rates, compare_doubles);
    return rates[rank];
}

/* The median round, since other machines share the memory and a model reads it for far longer. */
static double read_bytes(struct pool *pool, pool_fn *fn, void *memory) {
    return ranked_rate(N_ROUNDS / 2, pool, N_PARTS, fn, memory) * PART_BYTES;
}

static double multiply_adds(struct pool *pool, pool_fn *fn, double per_step) {
    return ranked_rate(N_ROUNDS - 1, pool, 4 * pool_size(pool), fn, NULL) * N_STEPS * N_CHAINS *
           per_step;
}

struct arithmetic {
    double int8, bf16;
};

/* Independent chains of one step. The empty asm keeps the compiler from simplifying them. */
#define ARITHMETIC(name, features, type, step)                                                     \
    __attribute__((target(features))) static void name(void *unused UNUSED, size_t item UNUSED,    \
                                                       size_t thread UNUSED) {                     \
        type x = {0}, sums[N_CHAINS] = {0};                                                        \
        for (size_t i = 0; i < N_STEPS; i++) {                                                     \
            UNROLL                                                                                 \
            for (size_t c = 0; c < N_CHAINS; c++) {                                                \
                type sum = sums[c];                                                                \
                __asm__ volatile("" : VECTOR(x), VECTOR(sum));                                     \
                sums[c] = (step);                                                                  \
            }                                                                                      \
        }                                                                                          \
    }

#if defined(__x86_64__)
#include <immintrin.h>
#define VECTOR "+v"

ARITHMETIC(vnni_512, "avx512f,avx512vnni", __m512i, _mm512_dpbusd_epi32(sum, x, x))
ARITHMETIC(bf16_512, "avx512f,avx512bf16", __m512, _mm512_dpbf16_ps(sum, (__m512bh)x, (__m512bh)x))
ARITHMETIC(fma_512, "avx512f", __m512, _mm512_fmadd_ps(x, x, sum))
ARITHMETIC(vnni_256, "avx2,avxvnni", __m256i, _mm256_dpbusd_avx_epi32(sum, x, x))
ARITHMETIC(bytes_256, "avx2", __m256i, _mm256_add_epi16(sum, _mm256_maddubs_epi16(x, x)))
ARITHMETIC(fma_256, "avx2,fma", __m256, _mm256_fmadd_ps(x, x, sum))

static struct arithmetic measure_arithmetic(struct pool *pool, const char *isa) {
    if (strcmp(isa, "avx512") == 0 && __builtin_cpu_supports("avx512vnni")) {
        double bf16 = __builtin_cpu_supports("avx512bf16") ? multiply_adds(pool, bf16_512, 32) : 0;
        return (struct arithmetic){multiply_adds(pool, vnni_512, 64),
                                   fmax(bf16, multiply_adds(pool, fma_512, 16))};
    }
    return (struct arithmetic){multiply_adds(pool, strstr(isa, "vnni") ? vnni_256 : bytes_256, 32),
                               multiply_adds(pool, fma_256, 8)};
}
#else
#include <arm_neon.h>
#define VECTOR "+w"

ARITHMETIC(dot_128, "arch=armv8.2-a+dotprod", int32x4_t, vdotq_s32(sum, (int8x16_t)x, (int8x16_t)x))
ARITHMETIC(bytes_128, "arch=armv8-a", int16x8_t,
           vmlal_s8(sum, vget_low_s8((int8x16_t)x), vget_low_s8((int8x16_t)x)))
ARITHMETIC(fma_128, "arch=armv8-a", float32x4_t, vfmaq_f32(sum, x, x))

static struct arithmetic measure_arithmetic(struct pool *pool, const char *isa) {
    return (struct arithmetic){strstr(isa, "dot") ? multiply_adds(pool, dot_128, 16)
                                                  : multiply_adds(pool, bytes_128, 8),
                               multiply_adds(pool, fma_128, 4)};
}
#endif

int main(int argc, char **argv) {
    isotile_error err = {.message = "usage: bench_limits THREADS [ISA], with vector kernels"};
    const struct cpu_kernels *kernels = NULL;
    struct pool *pool;
    void *memory = system_map_pages((size_t)N_PARTS * PART_BYTES + HUGE_PAGE_BYTES);
    if (argc < 2 || !memory || cpu_find_kernels(argv[2], &kernels, &err) != ISOTILE_OK ||
        !kernels || pool_create(strtoul(argv[1], NULL, 10), &pool, &err) != ISOTILE_OK) {
        fprintf(stderr, "%s\n", err.message);
        return 1;
    }
    pool_run(pool, N_PARTS, fill_part, memory);
    for (char line[16]; fgets(line, sizeof line, stdin);) {
        double bytes = fmax(read_bytes(pool, read_one_stream, memory),
                            read_bytes(pool, read_four_streams, memory));
        struct arithmetic rates = measure_arithmetic(pool, kernels->isa);
        printf("{\"bytes\": %.4g, \"int8_multiply_adds\": %.4g, \"bf16_multiply_adds\": %.4g}\n",
               bytes, rates.int8, rates.bf16);
        fflush(stdout);
    }
    pool_destroy(pool);
    return 0;
}
