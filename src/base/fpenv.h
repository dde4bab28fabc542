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
