/* The definition of the histogram. */
#include "ops/arrays/arrays.h"
#include "ops/definitions.h"

/* The edges never fall, so they can be bisected. */
static size_t find_bin(double value, double lowest, double highest, size_t n_bins) {
    size_t bin = 0, too_high = n_bins;
    while (too_high - bin > 1) {
        size_t middle = (bin + too_high) / 2;
        *(histogram_edge(lowest, highest, middle, n_bins) <= value ? &bin : &too_high) = middle;
    }
    return bin;
}

void define_histogram(const struct op *op, size_t first UNUSED, size_t end UNUSED,
                      void *scratch UNUSED) {
    const struct tensor *x = &op->in[ARRAY_X];
    size_t n = array_length(x), n_bins = array_length(&op->out[ARRAY_OUT]);
    int32_t keys[2] = {0, 0}, *counts = op->out[ARRAY_OUT].data;
    for (size_t i = 0; i < n; i++) {
        int32_t key = element_key(x->type, element_bits(x->type, x->data, i));
        keys[0] = i == 0 || key < keys[0] ? key : keys[0];
        keys[1] = i == 0 || key > keys[1] ? key : keys[1];
    }
    double range[2];
    for (size_t i = 0; i < 2; i++) {
        element_set_bits(x->type, op->out[HISTOGRAM_RANGE].data, i, element_key(x->type, keys[i]));
        range[i] = element_value(x->type, element_key(x->type, keys[i]));
    }
    if (!isfinite(range[0]) || !isfinite(range[1]))
        return;
    memset(counts, 0, n_bins * sizeof *counts);
    for (size_t i = 0; i < n; i++)
        counts[find_bin(element_value(x->type, element_bits(x->type, x->data, i)), range[0],
                        range[1], n_bins)]++;
}
