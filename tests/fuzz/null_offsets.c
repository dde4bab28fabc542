/* Our loops over empty lists add 0 to NULL. C2y defines that, as C++ always has, and neither gcc
 * nor later versions of clang report it. Any other overflow of a pointer stays fatal. */
#include <stdint.h>

void __ubsan_handle_pointer_overflow_abort(void *place, uintptr_t base, uintptr_t result);
void __wrap___ubsan_handle_pointer_overflow(void *place, uintptr_t base, uintptr_t result);

void __wrap___ubsan_handle_pointer_overflow(void *place, uintptr_t base, uintptr_t result) {
    if (base || result)
        __ubsan_handle_pointer_overflow_abort(place, base, result);
}
