#include "opapi/heavy/products.h"

#include <stdalign.h>

enum {
    STRIP_SUMS = 4096 /* so many stay in the first cache */
};

struct job {
    const struct products *products;
    const struct heavy_kernels *kernels;
    size_t n_row_tiles, n_panels, span, first_item;
    size_t strip_columns; /* of a panel, or 0 if the weight cannot go by strips */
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
    size_t panel = item % job->n_panels, first = panel * job->strip_columns;
    float *rest = scratch->floats + product.depth * TILE_ROWS;
    if (job->strip_columns)
        job->kernels->multiply_strip(&product, scratch->floats, first,
                                     min_size(job->strip_columns, product.n_columns - first), rest);
    else
        job->kernels->multiply(&product, scratch->floats, panel * PANEL_COLUMNS, rest);
}

/* Strips are of one width, and so many that each thread gets the same number. */
static size_t strip_columns(const struct product *product, size_t n_tiles, size_t n_threads) {
    const struct grid *weight = &product->weight;
    if (weight->type != ACL_FLOAT || weight->strides[1] != 1 || product->rounds_to_half ||
        (uintptr_t)weight->data % sizeof(float) || n_tiles == 0)
        return 0;
    size_t n_strips = div_up(product->n_columns * min_size(product->n_rows, TILE_ROWS), STRIP_SUMS);
    if (n_tiles < n_threads)
        n_strips = round_up(n_strips, n_threads);
    return round_up(div_up(product->n_columns, max_size(1, n_strips)), TILE_ROWS);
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
        .span = heavy_span(product->depth, shape, COUNT_OF(shape)),
    };
    size_t n_groups = product->scale.data ? div_up(product->depth, product->group) : 0;
    size_t n_floats = product->depth * TILE_ROWS + 2 * PANEL_COLUMNS * n_groups;
    struct pool *pool = npu_pool();
    job.strip_columns = strip_columns(product, n_batches * job.n_row_tiles, pool_size(pool));
    job.n_panels =
        div_up(product->n_columns, job.strip_columns ? job.strip_columns : PANEL_COLUMNS);
    n_floats += 2 * min_size(product->n_rows, TILE_ROWS) * job.strip_columns;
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
