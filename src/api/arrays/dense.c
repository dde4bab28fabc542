/* The public operators of dense linear algebra. */
#include "api/arrays/call.h"
#include "backends/cpu/packed.h"
#include "base/fpenv.h"
#include "ops/convert.h"

#include <stdlib.h>

isotile_status isotile_tri_inverse(isotile_ops *ops, const isotile_tri_inverse_args *given,
                                   isotile_error *err) {
    struct call call;
    isotile_tri_inverse_args args;
    call_begin(&call, ops, OP_TRI_INVERSE, &args, sizeof args, given, err);
    size_t n = args.x.length, area = 0;
    call_input(&call, ARRAY_X, "x", args.x, FLOAT_TYPES, ANY_LENGTH);
    call_output(&call, ARRAY_OUT, "out", args.out,
                call_same_type(args.x.type) | TYPE_BIT(ISOTILE_F32), n);
    call_require(&call,
                 n == 0 || (checked_mul(args.order, args.order, &area) && area && n % area == 0),
                 ISOTILE_ERR_INVALID, "the %zu elements of x are not whole matrices of order %zu",
                 n, args.order);
    call_check_flags(&call, args.flags, ISOTILE_UPPER | ISOTILE_COLUMN_MAJOR);
    if (call.status != ISOTILE_OK || area == 0)
        return call.status;
    call_make_rows(&call.op.in[ARRAY_X], n / area, area);
    call_make_rows(&call.op.out[ARRAY_OUT], n / area, area);
    call.op.params.array.row_length = call_length(args.order);
    call.op.params.array.flags = (args.flags & ISOTILE_UPPER ? ARRAY_UPPER : 0) |
                                 (args.flags & ISOTILE_COLUMN_MAJOR ? ARRAY_COLUMN_MAJOR : 0);
    return call_run(&call, 0);
}

isotile_status isotile_add(isotile_ops *ops, const isotile_add_args *given, isotile_error *err) {
    struct call call;
    isotile_add_args args;
    call_begin(&call, ops, OP_PAIRWISE, &args, sizeof args, given, err);
    call_input(&call, ARRAY_X, "a", args.a, KEY_TYPES, ANY_LENGTH);
    call_input(&call, PAIR_SECOND, "b", args.b, call_same_type(args.a.type), args.a.length);
    call_output(&call, ARRAY_OUT, "out", args.out, call_same_type(args.a.type), args.a.length);
    call_check_flags(&call, args.flags, ISOTILE_SUBTRACT);
    call.op.params.array.flags = args.flags ? ARRAY_SUBTRACTS : 0;
    return call_run(&call, 1u << ARRAY_X | 1u << PAIR_SECOND);
}

enum {
    BAND_ROWS = 512 /* of a and out, which are held in F32 */
};

/* The engine's matmul, with b as its weights. */
static isotile_status multiply(isotile_ops *ops, enum dtype type, const isotile_matmul_args *args,
                               isotile_error *err) {
    struct op op = {OP_MATMUL};
    struct tensor *weight = &op.in[MATMUL_WEIGHT];
    *weight = tensor_matrix((void *)args->b.data, type, args->n, args->k);
    size_t band_rows = min_size(BAND_ROWS, args->m);
    size_t weight_bytes = ops->kernels ? packed_bytes(weight) : 0;
    size_t n_bytes = weight_bytes + band_rows * (args->k + args->n) * sizeof(float);
    char *memory = aligned_alloc(CACHE_LINE, round_up(n_bytes, CACHE_LINE));
    if (!memory)
        return error_no_memory(err);
    if (ops->kernels) {
        weight->data = memory;
        packed_write(weight, 0, args->n, args->b.data);
    }
    float *a = (float *)(memory + weight_bytes), *out = a + band_rows * args->k;
    isotile_status status = ISOTILE_OK;
    for (size_t row = 0; row < args->m && status == ISOTILE_OK; row += band_rows) {
        size_t n_rows = min_size(band_rows, args->m - row);
        convert_to_f32(type, element_at(type, args->a.data, row * args->k), n_rows * args->k, a);
        op.in[MATMUL_X] = tensor_matrix(a, DTYPE_F32, n_rows, args->k);
        op.out[0] = tensor_matrix(out, DTYPE_F32, n_rows, args->n);
        status = call_launch(ops, &op, err);
        if (status == ISOTILE_OK)
            convert_from_f32(type, out, n_rows * args->n,
                             element_at(type, args->out.data, row * args->n));
    }
    free(memory);
    return status;
}

isotile_status isotile_matmul(isotile_ops *ops, const isotile_matmul_args *given,
                              isotile_error *err) {
    struct call call;
    isotile_matmul_args args;
    call_begin(&call, ops, OP_MATMUL, &args, sizeof args, given, err);
    call_require(&call, (args.m | args.n | args.k) <= INT32_MAX, ISOTILE_ERR_INVALID,
                 "m, n and k must be below 2^31");
    call_input(&call, 0, "a", args.a, FLOAT_TYPES, args.m * args.k);
    call_input(&call, 1, "b", args.b, call_same_type(args.a.type), args.n * args.k);
    call_output(&call, 0, "out", args.out, call_same_type(args.a.type), args.m * args.n);
    call_check_overlaps(&call, 0);
    if (call.status != ISOTILE_OK || args.out.length == 0)
        return call.status;
    enum dtype type = call.op.in[0].type;
    if (args.k == 0) {
        memset(args.out.data, 0, args.out.length * element_bytes(type));
        return ISOTILE_OK;
    }
    fpenv callers = fpenv_enter();
    call.status = multiply(ops, type, &args, err);
    fpenv_leave(callers);
    return call.status;
}
