#include "ops/scan.h"

#include "base/util.h"

#include <string.h>

enum {
    GROUP = 16,
    BLOCK = 1024
};

void scan_f32(const float *x, size_t n, float *sums) {
    float earlier_blocks = 0.0f, earlier_groups = 0.0f;
    for (size_t at = 0; at < n; at += GROUP) {
        size_t n_here = min_size(GROUP, n - at);
        float group[GROUP] = {0};
        memcpy(group, x + at, n_here * sizeof *x);
        for (size_t half = 1; half < GROUP; half *= 2) /* right halves add their left's total */
            for (size_t j = 0; j < GROUP; j++)
                if (j & half)
                    group[j] += group[(j & ~(half - 1)) - 1];
        for (size_t j = 0; j < n_here; j++)
            sums[at + j] = earlier_blocks + (earlier_groups + group[j]);
        earlier_groups += group[GROUP - 1];
        if ((at + GROUP) % BLOCK == 0) {
            earlier_blocks += earlier_groups;
            earlier_groups = 0.0f;
        }
    }
}
