/* The definition of sort and top-k. */
#include "ops/arrays/arrays.h"
#include "ops/definitions.h"

#include <stdlib.h>

struct ordering ordering_of_row(const struct op *op, size_t row) {
    const struct tensor *x = &op->in[ARRAY_X];
    const struct tensor *values = &op->out[ARRAY_OUT], *positions = &op->out[ARRAY_POSITIONS];
    return (struct ordering){.type = x->type,
                             .x = tensor_row(x, row),
                             .n = array_length(x),
                             .k = max_size(array_length(values), array_length(positions)),
                             .descends = array_has(op, ARRAY_DESCENDS),
                             .values = values->data ? tensor_row(values, row) : NULL,
                             .positions = positions->data ? tensor_row(positions, row) : NULL};
}

size_t ordering_scratch_bytes(size_t n) {
    return round_up(2 * n * sizeof(uint64_t), CACHE_LINE);
}

size_t order_scratch_bytes(const struct op *op) {
    return ordering_scratch_bytes(array_length(&op->in[ARRAY_X]));
}

struct ranked {
    int32_t key, position;
};

static int compare_ranked(const void *first, const void *second) {
    const struct ranked *a = first, *b = second;
    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

void order_row(const struct ordering *ordering, void *scratch) {
    if (ordering->k == 0)
        return;
    enum dtype type = ordering->type;
    struct ranked *all = scratch;
    for (size_t i = 0; i < ordering->n; i++) {
        int32_t key = element_key(type, element_bits(type, ordering->x, i));
        all[i] = (struct ranked){ordering->descends ? ~key : key, (int32_t)i};
    }
    qsort(all, ordering->n, sizeof *all, compare_ranked);
    for (size_t i = 0; i < ordering->k; i++) {
        if (ordering->values)
            element_set_bits(type, ordering->values, i,
                             element_bits(type, ordering->x, (size_t)all[i].position));
        if (ordering->positions)
            ordering->positions[i] = all[i].position;
    }
}

void define_order(const struct op *op, size_t first, size_t end, void *scratch) {
    for (size_t row = first; row < end; row++) {
        struct ordering ordering = ordering_of_row(op, row);
        order_row(&ordering, scratch);
    }
}
