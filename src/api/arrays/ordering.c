/* The public operators that compare elements. */
#include "api/arrays/call.h"

isotile_status isotile_select(isotile_ops *ops, const isotile_select_args *given, size_t *n_passed,
                              isotile_error *err) {
    struct call call;
    isotile_select_args args;
    call_begin(&call, ops, OP_SELECT, &args, sizeof args, given, err);
    bool has_mask = args.comparison == ISOTILE_BY_MASK;
    bool has_x = args.x.type || args.out.type || !has_mask;
    size_t n = has_x ? args.x.length : args.mask.length;
    call_require(&call, (unsigned)args.comparison <= ISOTILE_NOT_EQUAL, ISOTILE_ERR_INVALID,
                 "there is no comparison %d", (int)args.comparison);
    call_require(&call, has_mask || !args.mask.type, ISOTILE_ERR_INVALID,
                 "give a mask or a comparison, not both");
    if (has_x)
        call_input(&call, ARRAY_X, "x", args.x, KEY_TYPES, ANY_LENGTH);
    if (has_mask)
        call_input(&call, SELECT_MASK, "mask", args.mask, MASK_TYPES, n);
    if (!has_x) /* only its length is used */
        call.op.in[ARRAY_X] = call.op.in[SELECT_MASK];
    if (args.indices.type)
        call_input(&call, SELECT_INDICES, "indices", args.indices, INDEX_TYPES, n);
    if (args.out.type)
        call_output(&call, ARRAY_OUT, "out", args.out, call_same_type(args.x.type), ANY_LENGTH);
    if (args.out_indices.type)
        call_output(&call, ARRAY_POSITIONS, "out_indices", args.out_indices, INDEX_TYPES,
                    ANY_LENGTH);
    call_check_flags(&call, args.flags, ISOTILE_SPLIT);
    call.op.params.array =
        (struct array_params){args.flags ? ARRAY_SPLITS : 0, args.comparison, .pivot = args.pivot};
    call_run(&call, 0);
    if (n_passed)
        *n_passed = (size_t)call.report;
    call_require(&call, select_fits(&call.op, (size_t)call.report), ISOTILE_ERR_INVALID,
                 "an output is too short for the %zu elements that it must hold",
                 args.flags ? n : (size_t)call.report);
    return call.status;
}

static isotile_status order(isotile_ops *ops, enum op_kind kind, const isotile_order_args *given,
                            isotile_error *err) {
    struct call call;
    isotile_order_args args;
    call_begin(&call, ops, kind, &args, sizeof args, given, err);
    call_input(&call, ARRAY_X, "x", args.x, KEY_TYPES, ANY_LENGTH);
    size_t n = args.row_length ? args.row_length : args.x.length;
    size_t n_rows = args.row_length ? args.x.length / n : 1, k = kind == OP_SORT ? n : args.k;
    call_require(&call, n_rows * n == args.x.length, ISOTILE_ERR_INVALID,
                 "x has %zu elements, which is no multiple of the row length %zu", args.x.length,
                 n);
    call_require(&call, k <= n, ISOTILE_ERR_INVALID,
                 "k is %zu, but there are only %zu elements to choose from", k, n);
    if (args.out.type)
        call_output(&call, ARRAY_OUT, "out", args.out, call_same_type(args.x.type), n_rows * k);
    if (args.positions.type)
        call_output(&call, ARRAY_POSITIONS, "positions", args.positions, TYPE_BIT(ISOTILE_I32),
                    n_rows * k);
    call_check_flags(&call, args.flags, ISOTILE_REVERSED);
    if (args.x.length == 0)
        return call.status;
    call_make_rows(&call.op.in[ARRAY_X], n_rows, n);
    call_make_rows(&call.op.out[ARRAY_OUT], n_rows, k);
    call_make_rows(&call.op.out[ARRAY_POSITIONS], n_rows, k);
    call.op.params.array.flags = (kind == OP_TOP_K) == !args.flags ? ARRAY_DESCENDS : 0;
    return call_run(&call, 0);
}

isotile_status isotile_sort(isotile_ops *ops, const isotile_order_args *args, isotile_error *err) {
    return order(ops, OP_SORT, args, err);
}

isotile_status isotile_top_k(isotile_ops *ops, const isotile_order_args *args, isotile_error *err) {
    return order(ops, OP_TOP_K, args, err);
}

isotile_status isotile_histogram(isotile_ops *ops, const isotile_histogram_args *given,
                                 isotile_error *err) {
    struct call call;
    isotile_histogram_args args;
    int32_t own_range[2];
    call_begin(&call, ops, OP_HISTOGRAM, &args, sizeof args, given, err);
    if (!args.range.type)
        args.range = (isotile_span){own_range, 2, args.x.type};
    call_input(&call, ARRAY_X, "x", args.x, KEY_TYPES, ANY_LENGTH);
    call_output(&call, ARRAY_OUT, "counts", args.counts, TYPE_BIT(ISOTILE_I32), ANY_LENGTH);
    call_output(&call, HISTOGRAM_RANGE, "range", args.range, call_same_type(args.x.type), 2);
    call_require(&call, args.counts.length > 0, ISOTILE_ERR_INVALID,
                 "a histogram needs at least one bin");
    call_run(&call, 0);
    enum dtype type = call.op.in[ARRAY_X].type;
    for (size_t i = 0; i < 2 && call.status == ISOTILE_OK; i++) {
        double end = element_value(type, element_bits(type, args.range.data, i));
        call_require(&call, isfinite(end), ISOTILE_ERR_INVALID,
                     "x has %s; a histogram needs finite values",
                     isnan(end) ? "a NaN" : "an infinity");
    }
    return call.status;
}

isotile_status isotile_search_sorted(isotile_ops *ops, const isotile_search_args *given,
                                     isotile_error *err) {
    struct call call;
    isotile_search_args args;
    call_begin(&call, ops, OP_SEARCH, &args, sizeof args, given, err);
    call_input(&call, ARRAY_X, "sorted", args.sorted, KEY_TYPES, ANY_LENGTH);
    call_input(&call, SEARCH_VALUES, "values", args.values, call_same_type(args.sorted.type),
               ANY_LENGTH);
    call_output(&call, ARRAY_OUT, "out", args.out, TYPE_BIT(ISOTILE_I32), args.values.length);
    call_check_flags(&call, args.flags, ISOTILE_AFTER_EQUALS);
    call.op.params.array.flags = args.flags ? ARRAY_AFTER_EQUALS : 0;
    return call_run(&call, 0);
}
