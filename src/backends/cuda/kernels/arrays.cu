/* The primitives of block.h as operators. One block has a row, which suits a step's short rows. */
#include "backends/cuda/kernels/block.h"

KERNEL(scan, MOST_THREADS) {
    const struct tensor *x = &args->op.in[ARRAY_X];
    const struct array_params *params = &args->op.params.array;
    size_t first = (size_t)block_x() * params->row_length;
    block_scan(x->type, element_at(x->type, x->data, first),
               min_size(params->row_length, array_length(x) - first),
               sum_bits(x->type, wide_from(x->type, params->start)),
               (uint32_t *)args->op.out[ARRAY_OUT].data + first);
}

/* The pivot has been rounded. */
KERNEL(select, MOST_THREADS) {
    const struct op *op = &args->op;
    size_t n = array_length(&op->in[ARRAY_X]);
    uint32_t n_own = 0, n_before = 0;
    EACH_OWN (i, n)
        n_own += select_passes(op, op->params.array.pivot, i);
    uint32_t n_passed = block_count(n_own);
    if (thread_index() == 0)
        array_report(op, n_passed);
    if (!select_fits(op, n_passed))
        return;
    EACH_OWN (i, round_up(n, thread_count())) {
        bool passes = i < n && select_passes(op, op->params.array.pivot, i);
        uint32_t place = block_place(passes, &n_before);
        if (passes || (i < n && array_has(op, ARRAY_SPLITS)))
            select_keep(op, i, passes ? place : n_passed + i - place);
    }
}

KERNEL(order, MOST_THREADS) {
    const struct tensor *x = &args->op.in[ARRAY_X];
    const struct tensor *values = &args->op.out[ARRAY_OUT],
                        *positions = &args->op.out[ARRAY_POSITIONS];
    uint64_t *ranks = own_ranks(&args->ranking);
    size_t r = args->ranking.first_row + block_x();
    struct ordering row = {x->type, element_at(x->type, x->data, r * x->stride[0]), array_length(x),
                           max_size(array_length(values), array_length(positions)),
                           array_has(&args->op, ARRAY_DESCENDS)};
    block_choose(&row, ranks);
    block_sort(ranks, row.k);
    EACH_OWN (i, row.k) {
        uint32_t position = rank_position(ranks[i]);
        if (values->data)
            element_set_bits(x->type, values->data, r * values->stride[0] + i,
                             element_bits(x->type, row.x, position));
        if (positions->data)
            tensor_ints(positions, r)[i] = (int32_t)position;
    }
}
