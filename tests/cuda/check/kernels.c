/* Every kernel against its definition, bit for bit. */
#include "backends/trials/trials.h"
#include "base/clock.h"
#include "cuda/check/check.h"

#include <stdio.h>

static void compare(struct device *gpu, const struct trials *trials, size_t index) {
    isotile_error err;
    struct rig expected = rig_open(NULL, gpu->n_threads, index), rig = rig_on(gpu, index);
    expected.coarse_types = rig.coarse_types = ((1u << N_WEIGHT_TYPES) - 1) & ~gpu->portable_types;
    trials->run(&expected, index);
    trials->run(&rig, index);
    if (rig_compare(&expected, &rig, &err) != ISOTILE_OK) {
        error_prefix(&err, "%s, trial %zu", trials->name, index);
        unit_fail(__FILE__, __LINE__, err.message);
    }
    rig_close(&rig);
    rig_close(&expected);
}

void check_kernels(struct device *gpu, struct share share) {
    static const struct trials *const tables[] = {ALL_TRIALS};
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        for (const struct trials *trials = tables[i]; trials->name; trials++) {
            size_t n_run = 0;
            double start = clock_seconds();
            for (size_t index = share.index; !trials->is_cpu_only && index < trials->count;
                 index += share.count, n_run++)
                compare(gpu, trials, index);
            if (n_run > 0)
                printf("ok  %s: %zu trials, %.1f s\n", trials->name, n_run,
                       clock_seconds() - start);
        }
    }
}
