#include "backends/compare.h"

#include "backends/cpu/cpu.h"

#include <stdio.h>

struct kernel_set {
    const char *name;
    const struct cpu_kernels *kernels;
};

enum {
    MAX_SETS = 8
};

static size_t list_sets(struct kernel_set sets[MAX_SETS]) {
    size_t n = 0;
    for (const char *isa; (isa = cpu_isa_name(n + 1)); n++) {
        sets[n].name = isa;
        assert_int_equal(cpu_find_kernels(isa, &sets[n].kernels, NULL), ISOTILE_OK);
    }
#if defined(__x86_64__)
    if (n && sets[n - 1].kernels == &cpu_kernels_avx512_bf16)
        sets[n++] = (struct kernel_set){"avx512 without BF16", &cpu_kernels_avx512_vnni};
#if defined(HAS_SIMDE)
    extern const struct cpu_kernels cpu_kernels_simde;
    if (n)
        sets[n++] = (struct kernel_set){"avx512 over SIMDe", &cpu_kernels_simde};
#endif
#endif
    return n;
}

void rig_compare_kernels(size_t n_trials, void (*trial)(struct rig *rig, size_t index)) {
    struct kernel_set sets[MAX_SETS];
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
