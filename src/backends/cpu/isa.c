/* Chooses the kernels for the processor that we are running on. */
#include "backends/cpu/cpu.h"

#include "backends/cpu/kernels.h"
#include "base/buf.h"

#include <string.h>

enum {
    MAX_ISAS = 3
};

#if defined(__x86_64__)
#include <cpuid.h>

static bool has_f16c(void) {
    unsigned a, b, c, d;
    return __get_cpuid(1, &a, &b, &c, &d) && (c & bit_F16C);
}
#endif

/* From the slowest. NULL stands for the scalar definitions. */
static size_t usable_kernels(const struct cpu_kernels *usable[MAX_ISAS]) {
    size_t n = 0;
    usable[n++] = NULL;
#if defined(__x86_64__)
    /* These tests include the operating system's support for the registers. */
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !has_f16c())
        return n;
    usable[n++] = &cpu_kernels_avx2;
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
        usable[n++] = !__builtin_cpu_supports("avx512vnni")  ? &cpu_kernels_avx512
                      : __builtin_cpu_supports("avx512bf16") ? &cpu_kernels_avx512_bf16
                                                             : &cpu_kernels_avx512_vnni;
#endif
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
