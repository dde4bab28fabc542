/* products: spreads a batch of matrix products over the emulator's threads, whose number never
 * changes a result. The output must not meet an input or repeat an element. */
#pragma once

#include "opapi/heavy/compute.h"

struct batch_axis {
    size_t length;
    int64_t x, weight, bias, out; /* strides */
};

struct products {
    struct product product; /* the first of the batch, with all its rows and no span */
    struct grid x;          /* [n_rows, depth] */
    size_t rank;
    struct batch_axis axes[NPU_MAX_RANK];

    /* Stands in for x if set: writes some rows of one product as pack_rows would. */
    void (*gather)(const void *context, size_t batch, size_t first_row, size_t n_rows,
                   float *packed);
    const void *context;
};

void products_run(struct task *task, const struct products *products);
