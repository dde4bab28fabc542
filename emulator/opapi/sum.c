#include "opapi/sum.h"

#include "opapi/wide.h"

size_t sum_lanes(const struct view *view) {
    enum {
        PRIME = SUM_MAX_LANES - 1
    };
    if (!npu_settings()->sums_by_shape)
        return SUM_ASCENDING;
    size_t hash = 0;
    for (int i = 0; i < view->rank; i++)
        hash = (hash * 17 + (size_t)view->shape[i]) % PRIME;
    return 2 + hash;
}

WIDE_FUNCTION(add_to_lanes, (float *lanes, size_t n_lanes, const float *x, size_t n),
              (lanes, n_lanes, x, n)) {
    for (size_t first = 0; first < n; first += n_lanes) {
        size_t count = min_size(n_lanes, n - first);
        EACH_ELEMENT (i, count)
            lanes[i] += x[first + i];
    }
}

float sum_floats(const float *x, size_t n, size_t n_lanes) {
    float sum = 0.0f;
    if (n_lanes == SUM_ASCENDING) {
        for (size_t i = 0; i < n; i++)
            sum += x[i];
        return sum;
    }
    float lanes[SUM_MAX_LANES] = {0};
    add_to_lanes(lanes, n_lanes, x, n);
    for (size_t i = n_lanes; i-- > 0;)
        sum += lanes[i];
    return sum;
}

/* An ascending sum waits for each addition, so the processor has time for other rows. */
void sum_rows(float *sums, const float *x, size_t n_rows, size_t n, size_t n_lanes) {
    enum {
        CHAINS = 8
    };
    size_t row = 0;
    for (; n_lanes == SUM_ASCENDING && row + CHAINS <= n_rows; row += CHAINS) {
        float chains[CHAINS] = {0};
        for (size_t i = 0; i < n; i++) {
            UNROLL
            for (size_t j = 0; j < CHAINS; j++)
                chains[j] += x[(row + j) * n + i];
        }
        for (size_t j = 0; j < CHAINS; j++)
            sums[row + j] = chains[j];
    }
    for (; row < n_rows; row++)
        sums[row] = sum_floats(x + row * n, n, n_lanes);
}

void sum_running(float *to, const float *x, size_t n, size_t n_lanes) {
    size_t block = n_lanes == SUM_ASCENDING ? n : n_lanes;
    for (size_t first = 0; first < n; first += block) {
        float before = first ? to[first - 1] : 0.0f, sum = 0.0f;
        for (size_t i = first; i < min_size(first + block, n); i++) {
            sum += x[i];
            to[i] = before + sum;
        }
    }
}
