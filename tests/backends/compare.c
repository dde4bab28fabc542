#include "backends/compare.h"

#include "backends/cpu/cpu.h"

#include <stdio.h>

struct kernel_set {
    const char *name;
    const struct cpu_kernels *kernels;
};

static size_t list_sets(struct kernel_set sets[4]) {
    size_t n = 0;
#if defined(__x86_64__)
    if (cpu_isa_name(1))
        sets[n++] = (struct kernel_set){"avx2", &cpu_kernels_avx2};
#if defined(HAS_SIMDE)
    extern const struct cpu_kernels cpu_kernels_simde;
    if (cpu_isa_name(1))
        sets[n++] = (struct kernel_set){"avx512 over SIMDe", &cpu_kernels_simde};
#endif
    if (cpu_isa_name(2) && !__builtin_cpu_supports("avx512vnni"))
        sets[n++] = (struct kernel_set){"avx512", &cpu_kernels_avx512};
    if (cpu_isa_name(2) && __builtin_cpu_supports("avx512vnni"))
        sets[n++] = (struct kernel_set){"avx512 with VNNI", &cpu_kernels_avx512_vnni};
    if (cpu_isa_name(2) && __builtin_cpu_supports("avx512bf16"))
        sets[n++] = (struct kernel_set){"avx512 with BF16", &cpu_kernels_avx512_bf16};
#endif
    return n;
}

void rig_compare_kernels(size_t n_trials, void (*trial)(struct rig *rig, size_t index)) {
    struct kernel_set sets[4];
    size_t n_sets = list_sets(sets);
    if (n_sets == 0) {
        printf("# skipped: this processor runs no vector kernels\n");
        skip();
    }
    for (size_t index = 0; index < n_trials; index++) {
        struct rig expected = rig_open(NULL, 1, index);
        trial(&expected, index);
        for (size_t s = 0; s < n_sets; s++) {
            static const size_t thread_counts[] = {1, 2, 3, 4, 5, 2, 19};
            size_t n_threads = thread_counts[(index + s) % COUNT_OF(thread_counts)];
            struct rig rig = rig_open(sets[s].kernels, n_threads, index);
            trial(&rig, index);
            isotile_error err;
            if (rig_compare(&expected, &rig, &err) != ISOTILE_OK)
                fail_msg("trial %zu, %s, %zu threads: %s", index, sets[s].name, n_threads,
                         err.message);
            rig_close(&rig);
        }
        rig_close(&expected);
    }
}
