/* A host program's floating-point mode reaches neither our arithmetic nor the pool's workers. */
#include "base/fpenv.h"
#include "base/pool.h"
#include "support/unit.h"

#include <fenv.h>
#include <string.h>

/* Rounding up, and all else that the processor can do differently. */
static void set_strange_mode(void) {
    fesetround(FE_UPWARD);
#if defined(__x86_64__)
    _mm_setcsr(_mm_getcsr() | 0x8040);
#elif defined(__aarch64__)
    __asm__ volatile("msr fpcr, %0" ::"r"((uint64_t)0x7400000)); /* AHP, DN, FZ, upward */
#endif
}

static uint32_t product_bits(uint32_t bits, float factor) {
    float value;
    memcpy(&value, &bits, sizeof value);
    volatile float operand = value, other = factor, product = operand * other;
    value = product;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static bool is_usual_mode(void) {
    return product_bits(5, 0.5f) == 2 && product_bits(0x7fc01234, 2) == 0x7fc01234;
}

static void note_mode(void *context, size_t item, size_t thread UNUSED) {
    ((bool *)context)[item] = is_usual_mode();
}

static void callers_mode_is_set_aside_and_restored(void **state UNUSED) {
    static bool is_usual[1 << 16];
    struct pool *pool;
    fpenv first = fpenv_enter();
    set_strange_mode();
    assert_false(is_usual_mode());
    assert_int_equal(pool_create(3, &pool, NULL), ISOTILE_OK); /* its threads inherit the mode */
    fpenv strange = fpenv_enter();
    pool_run(pool, COUNT_OF(is_usual), note_mode, is_usual);
    fpenv_leave(strange);
    pool_destroy(pool);
    assert_null(memchr(is_usual, false, sizeof is_usual));
    assert_false(is_usual_mode());
    fpenv_enter();
    fesetround(FE_TONEAREST);
    fpenv_leave(first);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(callers_mode_is_set_aside_and_restored)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
