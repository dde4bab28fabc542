#include "opapi/heavy/products.h"

#include <stdalign.h>

struct job {
    const struct products *products;
    const struct heavy_kernels *kernels;
    size_t n_row_tiles, n_panels, span, first_item;
    char *scratch;
    size_t scratch_bytes; /* for each thread */
};

/* Each thread packs the rows for itself, which is no slower than waiting for another to. */
struct scratch {
    size_t packed_tile; /* counted from 1 */
    alignas(CACHE_LINE) float floats[];
};

static struct scratch *scratch_of(const struct job *job, size_t thread) {
    return (struct scratch *)(job->scratch + thread * job->scratch_bytes);
}

static void multiply_panel(void *context, size_t item, size_t thread) {
    const struct job *job = context;
    item += job->first_item;
    const struct products *all = job->products;
    size_t tile = item / job->n_panels, batch = tile / job->n_row_tiles;
    size_t first_row = tile % job->n_row_tiles * TILE_ROWS;

    struct product product = all->product;
    product.n_rows = min_size(TILE_ROWS, product.n_rows - first_row);
    product.span = job->span;
    product.bias = grid_from(product.bias, 0, first_row);
    product.out = grid_from(product.out, 0, first_row);
    struct grid x = grid_from(all->x, 0, first_row);
    for (size_t i = all->rank, rest = batch; i-- > 0; rest /= all->axes[i].length) {
        const struct batch_axis *axis = &all->axes[i];
        int64_t index = (int64_t)(rest % axis->length);
        x.offset += index * axis->x;
        product.weight.offset += index * axis->weight;
        product.bias.offset += index * axis->bias;
        product.out.offset += index * axis->out;
    }

    struct scratch *scratch = scratch_of(job, thread);
    if (scratch->packed_tile != tile + 1) {
        scratch->packed_tile = tile + 1;
        if (all->gather)
            all->gather(all->context, batch, first_row, product.n_rows, scratch->floats);
        else
            job->kernels->pack_rows(&product, &x, scratch->floats);
    }
    job->kernels->multiply(&product, scratch->floats, item % job->n_panels * PANEL_COLUMNS,
                           scratch->floats + product.depth * TILE_ROWS);
}

void products_run(struct task *task, const struct products *products) {
    const struct product *product = &products->product;
    size_t n_batches = 1;
    for (size_t i = 0; i < products->rank; i++)
        n_batches *= products->axes[i].length;
    const size_t shape[] = {n_batches, product->n_rows, product->n_columns};
    struct job job = {
        .products = products,
        .kernels = heavy_kernels(),
        .n_row_tiles = div_up(product->n_rows, TILE_ROWS),
        .n_panels = div_up(product->n_columns, PANEL_COLUMNS),
        .span = heavy_span(product->depth, shape, COUNT_OF(shape)),
    };
    size_t n_groups = product->scale.data ? div_up(product->depth, product->group) : 0;
    size_t n_floats = product->depth * TILE_ROWS + 2 * PANEL_COLUMNS * n_groups;
    struct pool *pool = npu_pool();
    job.scratch_bytes = sizeof(struct scratch) + n_floats * sizeof(float);
    job.scratch = task_array(task, pool_size(pool), job.scratch_bytes);
    if (!job.scratch)
        return;
    for (size_t thread = 0; thread < pool_size(pool); thread++)
        scratch_of(&job, thread)->packed_tile = 0;

    size_t n_items = n_batches * job.n_row_tiles * job.n_panels;
    for (; job.first_item < n_items; job.first_item += INT32_MAX)
        pool_run(pool, min_size(n_items - job.first_item, INT32_MAX), multiply_panel, &job);
}
