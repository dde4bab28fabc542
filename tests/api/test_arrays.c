/* The array operators as a C program meets them. Their results at large are tested from Python. */
#include "support/unit.h"

#include "base/util.h"

#include <pthread.h>

#define VIEW(array, type)                                                                          \
    { array, COUNT_OF(array), ISOTILE_##type }
#define ARGS(kind, ...) (&(isotile_##kind##_args){sizeof(isotile_##kind##_args), __VA_ARGS__})

static isotile_ops *ops;
static const float x[] = {3, 1, 4, 1, 5, 9, 2, 6};
static const int8_t marks[] = {0, 0, 1, 0, 0, -1, 0, 0};

TEST(the_operators_give_what_the_header_says) {
    isotile_error err;
    float out[8], two[2];
    int32_t positions[8];
    require_ok(isotile_scan(ops, ARGS(scan, VIEW(x, F32), VIEW(out, F32), 4, 10), &err));
    assert_memory_equal(out, ((float[]){13, 14, 18, 19, 15, 24, 26, 32}), sizeof out);
    require_ok(isotile_segmented_scan(
        ops, ARGS(segmented_scan, VIEW(x, F32), VIEW(marks, I8), VIEW(out, F32)), &err));
    assert_memory_equal(out, ((float[]){3, 4, 4, 5, 10, 9, 11, 17}), sizeof out);
    require_ok(isotile_segmented_sum(
        ops, ARGS(segmented_sum, VIEW(x, F32), .ends = VIEW(marks, I8), VIEW(two, F32)), &err));
    assert_memory_equal(two, ((float[]){8, 15}), sizeof two);
    require_ok(isotile_sort(ops, ARGS(order, VIEW(x, F32), {0}, VIEW(positions, I32)), &err));
    assert_memory_equal(positions, ((int32_t[]){1, 3, 6, 0, 2, 4, 7, 5}), sizeof positions);
    require_ok(isotile_top_k(ops, ARGS(order, VIEW(x, F32), VIEW(two, F32), .k = 2), &err));
    assert_memory_equal(two, ((float[]){9, 6}), sizeof two);
}

TEST(a_short_output_learns_the_count_and_stays_untouched) {
    isotile_error err;
    float two[2] = {-1, -1};
    size_t n;
    isotile_select_args *args = ARGS(select, VIEW(x, F32), .out = VIEW(two, F32), .pivot = 5,
                                     .comparison = ISOTILE_GREATER_EQUAL);
    require_error(isotile_select(ops, args, &n, &err), ISOTILE_ERR_INVALID, "too short for the 3");
    require(n == 3 && two[0] == -1 && two[1] == -1);
}

TEST(bad_arrays_are_named) {
    isotile_error err;
    float out[8], seven[7];
    require_error(isotile_scan(ops, NULL, &err), ISOTILE_ERR_INVALID, "args is NULL");
    require_error(isotile_scan(ops, ARGS(scan, {0}, VIEW(out, F32)), &err), ISOTILE_ERR_TYPE,
                  "x is absent");
    require_error(isotile_scan(ops, ARGS(scan, VIEW(x, F32), VIEW(out, I32)), &err),
                  ISOTILE_ERR_TYPE, "out is i32; it must be f32");
    require_error(isotile_scan(ops, ARGS(scan, VIEW(x, F32), VIEW(seven, F32)), &err),
                  ISOTILE_ERR_INVALID, "out has 7 elements; it must have 8");
    require_error(isotile_scan(ops, ARGS(scan, {NULL, 8, ISOTILE_F32}, VIEW(out, F32)), &err),
                  ISOTILE_ERR_INVALID, "data is NULL");
    require_error(isotile_scan(ops,
                               ARGS(scan, {(const char *)x + 1, 7, ISOTILE_F32}, VIEW(seven, F32)),
                               &err),
                  ISOTILE_ERR_INVALID, "not aligned");
    require_error(
        isotile_scan(ops, ARGS(scan, {out, 7, ISOTILE_F32}, {out + 1, 7, ISOTILE_F32}), &err),
        ISOTILE_ERR_INVALID, "out overlaps x");
    require_error(isotile_sort(ops, ARGS(order, VIEW(x, F32), VIEW(out, F32), .flags = 64), &err),
                  ISOTILE_ERR_UNSUPPORTED, "0x40");
}

TEST(a_bad_index_is_found_wherever_it_stands) {
    enum {
        N = 100003
    };
    static int32_t columns[N];
    static float values[N], out[N];
    static const int32_t bad[] = {-1, 8, INT32_MIN, INT32_MAX};
    static const size_t places[] = {0, 15, 50000, N - 1};
    const int32_t indptr[] = {0, 7, N};
    isotile_error err;
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        float y[2] = {7, 7};
        columns[places[i]] = bad[i];
        isotile_spmv_args *product = ARGS(spmv, VIEW(values, F32), VIEW(indptr, I32),
                                          VIEW(columns, I32), VIEW(x, F32), VIEW(y, F32));
        require_error(isotile_spmv(ops, product, &err), ISOTILE_ERR_INDEX, "columns[");
        y[0] = y[1] = 7;
        product->flags = ISOTILE_SCALED;
        require_error(isotile_spmv(ops, product, &err), ISOTILE_ERR_INDEX, "below 8");
        require(y[0] == 7 && y[1] == 7);
        require_error(
            isotile_gather(
                ops, ARGS(gather, VIEW(x, F32), VIEW(columns, I32), .out = VIEW(out, F32)), &err),
            ISOTILE_ERR_INDEX, "indices[");
        columns[places[i]] = 0;
    }
}

static void *sort_often(void *n_wrong) {
    enum {
        N = 40000
    };
    int32_t *keys = calloc(N, 2 * sizeof *keys), *sorted = keys + N;
    for (int32_t i = 0; keys && i < N; i++)
        keys[i] = i * 7919 % N;
    isotile_order_args *args = ARGS(order, {keys, N, ISOTILE_I32}, {sorted, N, ISOTILE_I32});
    for (size_t round = 0; round < 10; round++) {
        bool is_sorted = keys && isotile_sort(ops, args, NULL) == ISOTILE_OK;
        for (int32_t i = 0; is_sorted && i < N; i++)
            is_sorted = sorted[i] == i;
        *(size_t *)n_wrong += !is_sorted;
    }
    free(keys);
    return NULL;
}

TEST(threads_share_one_handle) {
    pthread_t other;
    size_t n_wrong[2] = {0};
    require(pthread_create(&other, NULL, sort_often, &n_wrong[1]) == 0);
    sort_often(&n_wrong[0]);
    pthread_join(other, NULL);
    require(n_wrong[0] == 0 && n_wrong[1] == 0);
}

static int open_ops(void **state UNUSED) {
    isotile_ops_options options = {sizeof options, .n_threads = 3};
    return isotile_ops_open(&options, &ops, NULL) != ISOTILE_OK;
}

static int close_ops(void **state UNUSED) {
    isotile_ops_close(ops);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_operators_give_what_the_header_says),
        cmocka_unit_test(a_short_output_learns_the_count_and_stays_untouched),
        cmocka_unit_test(bad_arrays_are_named),
        cmocka_unit_test(a_bad_index_is_found_wherever_it_stands),
        cmocka_unit_test(threads_share_one_handle),
    };
    return cmocka_run_group_tests(tests, open_ops, close_ops);
}
