/* Chooses the kernels for the processor that we are running on. */
#include "backends/cpu/cpu.h"

#include "backends/cpu/kernels.h"
#include "base/buf.h"
#include "base/processor.h"

#include <string.h>

#if defined(__x86_64__)
#include <cpuid.h>

enum {
    AVX2 = 1,
    AVX_VNNI = 2,
    AVX512 = 4,
    AVX512_VNNI = 8,
    AVX512_BF16 = 16
};

/* The builtin's tests include the operating system's support for the registers. */
static unsigned find_features(void) {
    unsigned a, b, c, d;
    bool has_f16c = __get_cpuid(1, &a, &b, &c, &d) && (c & bit_F16C);
    if (!has_f16c || !__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
        return 0;
    bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    bool has_avx_vnni = __get_cpuid_count(7, 1, &a, &b, &c, &d) && (a & 1 << 4);
    return AVX2 | (has_avx_vnni ? AVX_VNNI : 0) | (has_avx512 ? AVX512 : 0) |
           (__builtin_cpu_supports("avx512vnni") ? AVX512_VNNI : 0) |
           (__builtin_cpu_supports("avx512bf16") ? AVX512_BF16 : 0);
}
#else
enum {
    DOTPROD = 1
};

static unsigned find_features(void) {
    return processor_has_arm_dotprod() ? DOTPROD : 0;
}
#endif

/* From the slowest. Of the usable sets that share a name, the last is the one that it names. */
static const struct kernel_set {
    const struct cpu_kernels *kernels;
    unsigned needs;
} sets[] = {
    {NULL},
#if defined(__x86_64__)
    {&cpu_kernels_avx2, AVX2},
#if defined(HAS_AVX_VNNI_KERNELS)
    {&cpu_kernels_avx_vnni, AVX_VNNI},
#endif
    {&cpu_kernels_avx512, AVX512},
    {&cpu_kernels_avx512_vnni, AVX512 | AVX512_VNNI},
    {&cpu_kernels_avx512_bf16, AVX512 | AVX512_VNNI | AVX512_BF16},
#elif defined(__aarch64__)
    {&cpu_kernels_neon},
    {&cpu_kernels_neon_dotprod, DOTPROD},
#endif
};

enum {
    MAX_ISAS = COUNT_OF(sets)
};

/* NULL stands for the scalar definitions. */
static size_t usable_kernels(const struct cpu_kernels *usable[MAX_ISAS]) {
    unsigned features = find_features();
    size_t n = 0;
    for (const struct kernel_set *set = sets; set < sets + MAX_ISAS; set++) {
        if (set->needs & ~features)
            continue;
        n -= n > 1 && strcmp(set->kernels->isa, usable[n - 1]->isa) == 0;
        usable[n++] = set->kernels;
    }
    return n;
}

const char *cpu_isa_name(size_t index) {
    const struct cpu_kernels *usable[MAX_ISAS];
    if (index >= usable_kernels(usable))
        return NULL;
    return usable[index] ? usable[index]->isa : "scalar";
}

isotile_status cpu_find_kernels(const char *isa, const struct cpu_kernels **kernels,
                                isotile_error *err) {
    const struct cpu_kernels *usable[MAX_ISAS];
    size_t n_usable = usable_kernels(usable);
    for (size_t i = n_usable; i-- > 0;) {
        *kernels = usable[i];
        if (!isa || strcmp(isa, cpu_isa_name(i)) == 0)
            return ISOTILE_OK;
    }

    struct buf names = {0};
    for (size_t i = 0; i < n_usable; i++)
        buf_printf(&names, "%s%s", i ? ", " : "", cpu_isa_name(i));
    error_write(err, ISOTILE_ERR_UNSUPPORTED, "this processor cannot run --isa %s; choose from: %s",
                isa, names.failed ? "scalar" : names.data);
    buf_free(&names);
    return ISOTILE_ERR_UNSUPPORTED;
}

isotile_status cpu_open(const char *isa, size_t n_threads, struct device **device,
                        isotile_error *err) {
    const struct cpu_kernels *kernels = NULL;
    TRY(cpu_find_kernels(isa, &kernels, err));
    return cpu_open_with(kernels, n_threads, device, err);
}
