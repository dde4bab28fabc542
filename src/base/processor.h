/* processor: what only the processor or the operating system can say or do about the cores. */
#pragma once

#include <stdbool.h>

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

/* Idles for a moment in a busy wait. Arm's `yield` takes no time on most cores, and `isb` does. */
static inline void processor_pause(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

static inline bool processor_has_arm_dotprod(void) {
#if defined(__aarch64__) && defined(__APPLE__)
    return true; /* since the first of Apple's processors for the Mac */
#elif defined(__aarch64__) && defined(__linux__)
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
#else
    return false;
#endif
}
