#include "ops/definitions.h"
#include "ops/experts.h"

struct op grouped_member(const struct op *op, size_t slot) {
    const size_t *shape = op->in[MATMUL_WEIGHT].shape;
    size_t n_pairs = op->in[MATMUL_X].shape[0] * grouped_pairs_per_row(op);
    struct op member = {OP_MATMUL, op->params};
    member.in[MATMUL_X] = tensor_matrix(op->in[MATMUL_X].data, DTYPE_F32,
                                        n_pairs / grouped_pairs_per_input(op), shape[1]);
    member.out[0] = tensor_matrix(op->out[0].data, DTYPE_F32, n_pairs, shape[0]);
    for (size_t i = MATMUL_WEIGHT; i < MATMUL_SLOTS; i++)
        member.in[i] = tensor_of_stack(&op->in[i], slot);
    return member;
}

void define_grouped_matmul(const struct op *op, size_t first, size_t end, void *scratch) {
    size_t k = grouped_pairs_per_row(op);
    for (size_t pair = first * k; pair < end * k; pair++) {
        struct op one = grouped_member(op, grouped_slot(op, pair));
        one.in[MATMUL_X].data = tensor_row(&one.in[MATMUL_X], pair / grouped_pairs_per_input(op));
        one.out[0].data = tensor_row(&one.out[0], pair);
        one.in[MATMUL_X].shape[0] = one.out[0].shape[0] = 1;
        define_matmul(&one, 0, one.out[0].shape[1], scratch);
    }
}

size_t grouped_scratch_bytes(const struct op *op) {
    struct op member = grouped_member(op, 0);
    return matmul_scratch_bytes(&member);
}
