#include "tile/sim/machine.h"

void footprint_normalise(struct tile_footprint *f) {
    size_t n = 0, n_merged = 0;
    for (size_t i = 0; i < f->rank; i++) {
        struct tile_stride axis = f->axes[i];
        if (axis.extent == 1 || axis.stride == 0)
            continue;
        if (axis.stride < 0) {
            f->address += (uint64_t)axis.stride * (uint64_t)(axis.extent - 1);
            axis.stride = axis.stride == INT64_MIN ? INT64_MAX : -axis.stride;
        }
        size_t at = n++;
        for (; at && f->axes[at - 1].stride > axis.stride; at--)
            f->axes[at] = f->axes[at - 1];
        f->axes[at] = axis;
    }
    for (; n_merged < n && (size_t)f->axes[n_merged].stride <= f->n_bytes; n_merged++)
        f->n_bytes += (size_t)(f->axes[n_merged].stride * (f->axes[n_merged].extent - 1));
    f->rank = n - n_merged;
    memmove(f->axes, f->axes + n_merged, f->rank * sizeof *f->axes);
}

size_t footprint_count_runs(const struct tile_footprint *f) {
    size_t n_runs = 1;
    for (size_t i = 0; i < f->rank; i++)
        n_runs *= (size_t)f->axes[i].extent;
    return n_runs;
}

size_t footprint_span(const struct tile_footprint *f) {
    size_t span = f->n_bytes, reach;
    for (size_t i = 0; i < f->rank; i++)
        if (!checked_mul((size_t)f->axes[i].stride, (size_t)f->axes[i].extent - 1, &reach) ||
            !checked_add(span, reach, &span))
            return SIZE_MAX;
    return span;
}

static void visit_from(const struct tile_footprint *f, size_t rank, uint64_t address, run_fn *visit,
                       void *context) {
    if (rank == 0) {
        visit(context, address, f->n_bytes);
        return;
    }
    for (int64_t i = 0; i < f->axes[rank - 1].extent; i++)
        visit_from(f, rank - 1, address + (uint64_t)i * (uint64_t)f->axes[rank - 1].stride, visit,
                   context);
}

void footprint_visit(const struct tile_footprint *f, run_fn *visit, void *context) {
    visit_from(f, f->rank, f->address, visit, context);
}
