/* fpenv: the floating-point mode that the same-bits contract assumes: round to nearest, subnormals
 * kept, no traps. A host program may have set another, so each way into our arithmetic enters this
 * mode and then restores the caller's. */
#pragma once

#if defined(__x86_64__)
#include <xmmintrin.h>

typedef unsigned fpenv;

static inline fpenv fpenv_enter(void) {
    fpenv callers = _mm_getcsr();
    _mm_setcsr(0x1f80);
    return callers;
}

static inline void fpenv_leave(fpenv callers) {
    _mm_setcsr(callers);
}
#elif defined(__aarch64__)
#include <stdint.h>

/* fesetenv would leave the bits for default NaNs, the other F16 format and flushed inputs. */
typedef struct {
    uint64_t control, status;
} fpenv;

static inline fpenv fpenv_enter(void) {
    fpenv callers;
    __asm__ volatile("mrs %0, fpcr\nmrs %1, fpsr" : "=r"(callers.control), "=r"(callers.status));
    if (callers.control) /* a write drains the pipeline */
        __asm__ volatile("msr fpcr, xzr" ::: "memory");
    return callers;
}

static inline void fpenv_leave(fpenv callers) {
    if (callers.control)
        __asm__ volatile("msr fpcr, %0" ::"r"(callers.control) : "memory");
    __asm__ volatile("msr fpsr, %0" ::"r"(callers.status) : "memory");
}
#else
#include <fenv.h>

typedef fenv_t fpenv;

static inline fpenv fpenv_enter(void) {
    fpenv callers;
    fegetenv(&callers);
    fesetenv(FE_DFL_ENV);
    return callers;
}

static inline void fpenv_leave(fpenv callers) {
    fesetenv(&callers);
}
#endif
