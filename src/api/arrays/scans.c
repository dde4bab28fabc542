/* The public scans and their phases. */
#include "api/arrays/call.h"

static void check_blocks(struct call *call, size_t n, size_t n_blocks, size_t block_length) {
    call_require(call, n == 0 || (block_length > 0 && n_blocks > (n - 1) / block_length),
                 ISOTILE_ERR_INVALID, "%zu blocks of length %zu do not cover the %zu elements of x",
                 n_blocks, block_length, n);
    call->op.params.array.block_length = call_length(block_length);
}

isotile_status isotile_scan(isotile_ops *ops, const isotile_scan_args *given, isotile_error *err) {
    struct call call;
    isotile_scan_args args;
    call_begin(&call, ops, OP_SCAN, &args, sizeof args, given, err);
    call_input(&call, ARRAY_X, "x", args.x, NUMBER_TYPES, ANY_LENGTH);
    call_output(&call, ARRAY_OUT, "out", args.out, call_sum_type(args.x.type), args.x.length);
    call_check_scalar(&call, "start", args.start);
    call.op.params.array.start = args.start;
    call.op.params.array.row_length =
        call_length(min_size(args.x.length, call_length(args.row_length)));
    return call_run(&call, 1u << ARRAY_X);
}

isotile_status isotile_block_sum(isotile_ops *ops, const isotile_block_sum_args *given,
                                 isotile_error *err) {
    struct call call;
    isotile_block_sum_args args;
    call_begin(&call, ops, OP_BLOCK_SUM, &args, sizeof args, given, err);
    call_input(&call, ARRAY_X, "x", args.x, NUMBER_TYPES, ANY_LENGTH);
    call_output(&call, ARRAY_OUT, "out", args.out, call_sum_type(args.x.type), ANY_LENGTH);
    check_blocks(&call, args.x.length, args.out.length, args.block_length);
    return call_run(&call, 0);
}

isotile_status isotile_add_carry(isotile_ops *ops, const isotile_add_carry_args *given,
                                 isotile_error *err) {
    struct call call;
    isotile_add_carry_args args;
    call_begin(&call, ops, OP_ADD_CARRY, &args, sizeof args, given, err);
    call_input(&call, ARRAY_X, "x", args.x, TYPE_BIT(ISOTILE_F32) | TYPE_BIT(ISOTILE_I32),
               ANY_LENGTH);
    call_input(&call, CARRY_SUMS, "sums", args.sums, call_same_type(args.x.type), ANY_LENGTH);
    call_output(&call, ARRAY_OUT, "out", args.out, call_same_type(args.x.type), args.x.length);
    check_blocks(&call, args.x.length, args.sums.length, args.block_length);
    call.op.params.array.row_length = call_length(args.row_length);
    return call_run(&call, 1u << ARRAY_X);
}

isotile_status isotile_segmented_scan(isotile_ops *ops, const isotile_segmented_scan_args *given,
                                      isotile_error *err) {
    struct call call;
    isotile_segmented_scan_args args;
    call_begin(&call, ops, OP_SEGMENT_SCAN, &args, sizeof args, given, err);
    call_input(&call, ARRAY_X, "x", args.x, NUMBER_TYPES, ANY_LENGTH);
    call_input(&call, SEGMENT_STARTS, "starts", args.starts, MASK_TYPES, args.x.length);
    call_output(&call, ARRAY_OUT, "out", args.out, call_sum_type(args.x.type), args.x.length);
    return call_run(&call, 0);
}
