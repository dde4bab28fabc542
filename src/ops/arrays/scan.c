/* The definitions of the scan and of its two phases. */
#include "ops/arrays/arrays.h"
#include "ops/definitions.h"

/* Returns the last output. `sums` may be NULL. */
static struct wide scan_row(enum dtype type, const void *x, size_t n, struct wide earlier_blocks,
                            void *sums) {
    struct wide earlier_groups = {0}, last = earlier_blocks;
    for (size_t at = 0; at < n; at += SCAN_GROUP) {
        size_t n_here = min_size(SCAN_GROUP, n - at);
        struct wide group[SCAN_GROUP] = {0};
        for (size_t j = 0; j < n_here; j++)
            group[j] = wide_load(type, x, at + j);
        for (size_t half = 1; half < SCAN_GROUP;
             half *= 2) /* right halves add their left's total */
            for (size_t j = 0; j < SCAN_GROUP; j++)
                if (j & half)
                    group[j] = wide_add(group[j], group[(j & ~(half - 1)) - 1]);
        for (size_t j = 0; j < n_here; j++) {
            last = wide_add(earlier_blocks, wide_add(earlier_groups, group[j]));
            if (sums)
                wide_store(element_sum_type(type), sums, at + j, last);
        }
        earlier_groups = wide_add(earlier_groups, group[SCAN_GROUP - 1]);
        if ((at + SCAN_GROUP) % SCAN_BLOCK == 0) {
            earlier_blocks = wide_add(earlier_blocks, earlier_groups);
            earlier_groups = (struct wide){0};
        }
    }
    return last;
}

void scan_floats(const float *x, size_t n, float *sums) {
    scan_row(DTYPE_F32, x, n, (struct wide){0}, sums);
}

void define_scan(const struct op *op, size_t first UNUSED, size_t end UNUSED,
                 void *scratch UNUSED) {
    const struct tensor *x = &op->in[ARRAY_X], *out = &op->out[ARRAY_OUT];
    size_t n = array_length(x), row_length = op->params.array.row_length;
    for (size_t at = 0; at < n; at += row_length)
        scan_row(x->type, element_at(x->type, x->data, at), min_size(row_length, n - at),
                 wide_from(x->type, op->params.array.start), element_at(out->type, out->data, at));
}

void define_block_sum(const struct op *op, size_t first UNUSED, size_t end UNUSED,
                      void *scratch UNUSED) {
    const struct tensor *x = &op->in[ARRAY_X], *out = &op->out[ARRAY_OUT];
    size_t n = array_length(x), block_length = op->params.array.block_length;
    for (size_t block = 0; block < array_length(out); block++) {
        size_t at = min_size(n, block * block_length);
        wide_store(out->type, out->data, block,
                   scan_row(x->type, element_at(x->type, x->data, at),
                            min_size(block_length, n - at), (struct wide){0}, NULL));
    }
}

void define_add_carry(const struct op *op, size_t first UNUSED, size_t end UNUSED,
                      void *scratch UNUSED) {
    const struct tensor *x = &op->in[ARRAY_X];
    const struct array_params *params = &op->params.array;
    struct wide earlier_blocks = {0}, carry = {0};
    for (size_t i = 0; i < array_length(x); i++) {
        size_t place = i % params->block_length;
        if (place == 0) {
            carry = earlier_blocks;
            earlier_blocks = wide_add(earlier_blocks, wide_load(x->type, op->in[CARRY_SUMS].data,
                                                                i / params->block_length));
        }
        struct wide sum = wide_add(wide_load(x->type, x->data, i), carry);
        wide_store(x->type, op->out[ARRAY_OUT].data, i, sum);
        if ((place + 1) % params->row_length == 0)
            carry = sum;
    }
}
