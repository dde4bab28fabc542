/* Every vector kernel against its definition, bit for bit. An argument N takes every Nth trial. */
#include "backends/compare.h"
#include "backends/trials/trials.h"

#include <stdlib.h>

static size_t stride = 1;
static const struct trials *current;

static void run_trial(struct rig *rig, size_t index) {
    current->run(rig, index * stride);
}

static void compare(void **state) {
    current = *state;
    rig_compare_kernels(div_up(current->count, stride), run_trial);
}

int main(int argc, char **argv) {
    stride = argc > 1 ? max_size(1, strtoul(argv[1], NULL, 10)) : 1;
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
