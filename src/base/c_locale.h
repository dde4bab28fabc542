/* c_locale: printf, strtod and strftime obey the locale, and a host program may have set one with
 * a decimal comma. Code that reads or writes numbers puts its thread into the C locale meanwhile.
 * Jansson follows the locale by itself, so call it outside. */
#pragma once

#include "base/platform.h"
#ifdef __APPLE__
#include <xlocale.h>
#endif

/* Returns the caller's locale. glibc and musl allocate nothing for this, so it cannot fail. */
static inline locale_t c_locale_enter(void) {
    locale_t neutral = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    return neutral ? uselocale(neutral) : (locale_t)0;
}

static inline void c_locale_leave(locale_t callers) {
    if (callers)
        freelocale(uselocale(callers));
}
