/* The public operators that read through indices. */
#include "api/arrays/call.h"

#include <inttypes.h>
#include <stdlib.h>

static int64_t index_at(isotile_view indices, size_t i) {
    return indices.type == ISOTILE_U32 ? (int64_t)((const uint32_t *)indices.data)[i]
                                       : ((const int32_t *)indices.data)[i];
}

/* The first i at which indptr[i + 1] is less, or n_rows. */
static size_t first_fall(isotile_view indptr, size_t n_rows) {
    const uint32_t *all = indptr.data;
    size_t at = 0;
    for (uint32_t any = 0; at + CACHE_LINE <= n_rows; at += CACHE_LINE) {
        for (size_t i = 0; i < CACHE_LINE; i++) /* without a branch, so that it is vectorised */
            any |= (all[at + i + 1] - all[at + i]) | all[at + i + 1];
        if (any > INT32_MAX)
            break;
    }
    while (at < n_rows && index_at(indptr, at + 1) >= index_at(indptr, at))
        at++;
    return at;
}

/* Returns the number of rows. */
static size_t take_indptr(struct call *call, isotile_view indptr, size_t n_entries) {
    call_input(call, SEGMENT_INDPTR, "indptr", indptr, INDEX_TYPES, ANY_LENGTH);
    call_require(call, indptr.length > 0, ISOTILE_ERR_INVALID,
                 "indptr is empty; it has one element more than there are rows");
    call_require(call, index_at(indptr, 0) == 0, ISOTILE_ERR_INVALID,
                 "indptr begins with %" PRId64 "; it must begin with 0", index_at(indptr, 0));
    if (call->status != ISOTILE_OK)
        return 0;
    size_t n_rows = indptr.length - 1, fall = first_fall(indptr, n_rows);
    call_require(call, fall == n_rows, ISOTILE_ERR_INVALID,
                 "indptr falls from %" PRId64 " to %" PRId64 " at position %zu; it must never fall",
                 index_at(indptr, fall), index_at(indptr, fall + 1), fall + 1);
    call_require(call, index_at(indptr, n_rows) == (int64_t)n_entries, ISOTILE_ERR_INVALID,
                 "indptr ends with %" PRId64 "; it must end with the number of values, %zu",
                 index_at(indptr, n_rows), n_entries);
    return n_rows;
}

/* The positions of the flags, each moved on by one, are an indptr without its leading zero. */
static isotile_status sum_to_ends(struct call *call, size_t n_segments) {
    int32_t *indptr = calloc(n_segments + 1, sizeof *indptr);
    if (!indptr)
        return error_no_memory(call->err);
    struct op select = {OP_SELECT, .in = {call->op.in[ARRAY_X], call->op.in[SEGMENT_INDPTR]}};
    select.out[ARRAY_POSITIONS] = tensor_matrix(indptr + 1, DTYPE_I32, 1, n_segments);
    select.out[ARRAY_REPORT] = call->op.out[ARRAY_REPORT];
    call->status = call_launch(call->ops, &select, call->err);
    call_require(call, (size_t)call->report == n_segments, ISOTILE_ERR_INVALID,
                 "out has %zu elements; it must have one for each of the %" PRId32 " flags",
                 n_segments, call->report);
    for (size_t i = 1; i <= n_segments; i++)
        indptr[i]++;
    call->op.in[SEGMENT_INDPTR] = tensor_matrix(indptr, DTYPE_I32, 1, n_segments + 1);
    call_run(call, 0);
    free(indptr);
    return call->status;
}

isotile_status isotile_segmented_sum(isotile_ops *ops, const isotile_segmented_sum_args *given,
                                     isotile_error *err) {
    struct call call;
    isotile_segmented_sum_args args;
    call_begin(&call, ops, OP_SEGMENT_DOT, &args, sizeof args, given, err);
    call_input(&call, ARRAY_X, "x", args.x, NUMBER_TYPES, ANY_LENGTH);
    call_require(&call, !args.indptr.type != !args.ends.type, ISOTILE_ERR_INVALID,
                 "give either indptr or ends");
    size_t n_segments = ANY_LENGTH;
    if (args.ends.type)
        call_input(&call, SEGMENT_INDPTR, "ends", args.ends, MASK_TYPES, args.x.length);
    else
        n_segments = take_indptr(&call, args.indptr, args.x.length);
    call_output(&call, ARRAY_OUT, "out", args.out, call_sum_type(args.x.type), n_segments);
    call_check_overlaps(&call, 0);
    return args.ends.type && call.status == ISOTILE_OK ? sum_to_ends(&call, args.out.length)
                                                       : call_run(&call, 0);
}

isotile_status isotile_spmv(isotile_ops *ops, const isotile_spmv_args *given, isotile_error *err) {
    struct call call;
    isotile_spmv_args args;
    call_begin(&call, ops, OP_SEGMENT_DOT, &args, sizeof args, given, err);
    call_input(&call, ARRAY_X, "values", args.values, NUMBER_TYPES, ANY_LENGTH);
    call_input(&call, SEGMENT_COLUMNS, "columns", args.columns, INDEX_TYPES, args.values.length);
    call_input(&call, SEGMENT_VECTOR, "x", args.x, call_same_type(args.values.type), ANY_LENGTH);
    size_t n_rows = take_indptr(&call, args.indptr, args.values.length);
    call_output(&call, ARRAY_OUT, "y", args.y, call_sum_type(args.values.type), n_rows);
    call_check_flags(&call, args.flags, ISOTILE_SCALED);
    if (args.flags & ISOTILE_SCALED) {
        call_check_scalar(&call, "alpha", args.alpha);
        call_check_scalar(&call, "beta", args.beta);
        call_check_indices(&call, "columns", args.columns, args.x.length);
        call.op.params.array =
            (struct array_params){ARRAY_SCALES, .alpha = args.alpha, .beta = args.beta};
    }
    if (call_run(&call, 0) == ISOTILE_OK && call.report)
        call_check_indices(&call, "columns", args.columns, args.x.length);
    return call.status;
}

isotile_status isotile_gather(isotile_ops *ops, const isotile_gather_args *given,
                              isotile_error *err) {
    struct call call;
    isotile_gather_args args;
    call_begin(&call, ops, OP_TAKE, &args, sizeof args, given, err);
    unsigned type = call_same_type(args.x.type);
    size_t n = args.indices.length, base = args.flags & ISOTILE_ONE_BASED ? 1 : 0;
    call_input(&call, ARRAY_X, "x", args.x, KEY_TYPES, ANY_LENGTH);
    call_input(&call, TAKE_INDICES, "indices", args.indices, INDEX_TYPES, ANY_LENGTH);
    call_require(&call, !args.factors.type || !args.minuends.type, ISOTILE_ERR_INVALID,
                 "give factors or minuends, not both");
    if (args.factors.type)
        call_input(&call, TAKE_OPERANDS, "factors", args.factors, type, n);
    if (args.minuends.type)
        call_input(&call, TAKE_OPERANDS, "minuends", args.minuends, type, n);
    call_output(&call, ARRAY_OUT, "out", args.out, type, n);
    call_check_flags(&call, args.flags, ISOTILE_ONE_BASED);
    call.op.params.array.flags =
        (base ? ARRAY_ONE_BASED : 0) | (args.minuends.type ? ARRAY_SUBTRACTS : 0);
    if (call_run(&call, 0) == ISOTILE_OK && call.report)
        call_check_indices(&call, "indices", args.indices, args.x.length + base);
    return call.status;
}
