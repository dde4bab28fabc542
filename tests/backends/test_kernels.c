/* Every vector kernel against its definition, bit for bit. */
#include "backends/compare.h"
#include "backends/trials/trials.h"

static void compare(void **state) {
    const struct trials *trials = *state;
    rig_compare_kernels(trials->count, trials->run);
}

int main(void) {
    static const struct trials *const tables[] = {ALL_TRIALS};
    struct CMUnitTest tests[64];
    size_t n_tests = 0;
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (const struct trials *trials = tables[i]; trials->name && n_tests < COUNT_OF(tests);
             trials++)
            tests[n_tests++] =
                (struct CMUnitTest){trials->name, compare, .initial_state = (void *)trials};
    return n_tests < COUNT_OF(tests)
               ? _cmocka_run_group_tests("kernels", tests, n_tests, NULL, NULL)
               : 1;
}
