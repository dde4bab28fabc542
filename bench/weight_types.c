/* Times the CPU's matmul for each type of weights: `bench_weight_types [ISA [THREADS]]`.
 *
 * A pass multiplies by matrices of 4,096 by 4,096 that together outgrow the caches. The types take
 * turns, and a figure is the best of its passes, in milliseconds for one matrix. */
#include "backends/cpu/cpu.h"
#include "base/clock.h"
#include "ops/convert.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    SIZE = 4096,
    MOST_ROWS = 128,
    PASS_BYTES = 256 << 20,
    N_PASSES = 15
};

static const enum dtype types[] = {DTYPE_F16,  DTYPE_BF16, DTYPE_FP8,    DTYPE_FP8_SEPARATE,
                                   DTYPE_Q8_0, DTYPE_Q4_0, DTYPE_MXFP4,  DTYPE_Q4_K,
                                   DTYPE_Q3_K, DTYPE_Q2_K, DTYPE_IQ4_NL, DTYPE_IQ4_XS};
static const size_t row_counts[] = {1, 4, MOST_ROWS};

static isotile_error err;
static struct device *device;
static struct stream *stream;

static void check(isotile_status status) {
    if (status == ISOTILE_OK)
        return;
    fprintf(stderr, "%s\n", err.message);
    exit(1);
}

static void *allocate(size_t n_bytes) {
    void *memory = device->calls->memory_create(device, n_bytes);
    check(memory ? ISOTILE_OK : error_no_memory(&err));
    return memory;
}

struct matrices {
    char *data;
    size_t n, n_bytes; /* of each */
};

static struct matrices make_matrices(enum dtype type, const float *values, char *rows) {
    size_t n_values = (size_t)WEIGHT_ROW_GROUP * SIZE;
    if (convert_can_encode(type))
        convert_from_f32(type, values, n_values, rows);
    else /* as codes and as exponents, these are ordinary */
        memset(rows, 0x75, dtype_row_bytes(type, n_values));
    struct tensor weight = tensor_matrix(NULL, type, SIZE, SIZE);
    size_t n_bytes = device->calls->weight_bytes(device, &weight), n = PASS_BYTES / n_bytes;
    struct matrices matrices = {allocate(n * n_bytes), n, n_bytes};
    for (size_t i = 0; i < n; i++) {
        weight.data = matrices.data + i * n_bytes;
        for (size_t row = 0; row < SIZE; row += WEIGHT_ROW_GROUP)
            check(device->calls->weight_write(device, &weight, row, WEIGHT_ROW_GROUP, rows, &err));
    }
    return matrices;
}

static double time_pass(struct op *op, const struct matrices *matrices, void *workspace) {
    size_t n = op->in[MATMUL_X].shape[0] == MOST_ROWS ? 3 : matrices->n;
    double start = clock_seconds();
    for (size_t i = 0; i < n; i++) {
        op->in[MATMUL_WEIGHT].data = matrices->data + i * matrices->n_bytes;
        check(device->calls->launch(stream, op, workspace, &err));
    }
    check(stream_synchronize(stream, &err));
    return (clock_seconds() - start) * 1e3 / (double)n;
}

int main(int argc, char **argv) {
    check(cpu_open(argc > 1 ? argv[1] : NULL, argc > 2 ? strtoul(argv[2], NULL, 10) : 0, &device,
                   &err));
    check(device->calls->stream_create(device, &stream, &err));
    size_t n_values = max_size(MOST_ROWS, WEIGHT_ROW_GROUP) * SIZE,
           n_bytes = n_values * sizeof(float);
    float *x = allocate(n_bytes), *y = allocate(n_bytes);
    void *workspace = allocate(n_bytes);
    for (size_t i = 0; i < n_values; i++)
        x[i] = (float)(i * 7919 % 2003) / 1001.0f - 1.0f;
    struct matrices matrices[COUNT_OF(types)];
    printf("rows");
    for (size_t t = 0; t < COUNT_OF(types); t++) {
        matrices[t] = make_matrices(types[t], x, workspace);
        printf("%13s", dtype_name(types[t]));
    }
    for (size_t r = 0; r < COUNT_OF(row_counts); r++) {
        double best[COUNT_OF(types)];
        for (size_t pass = 0; pass < N_PASSES; pass++)
            for (size_t t = 0; t < COUNT_OF(types); t++) {
                struct op op = {.kind = OP_MATMUL};
                op.in[MATMUL_X] = tensor_matrix(x, DTYPE_F32, row_counts[r], SIZE);
                op.in[MATMUL_WEIGHT] = tensor_matrix(NULL, types[t], SIZE, SIZE);
                op.out[0] = tensor_matrix(y, DTYPE_F32, row_counts[r], SIZE);
                best[t] = fmin(pass ? best[t] : INFINITY, time_pass(&op, &matrices[t], workspace));
            }
        printf("\n%4zu", row_counts[r]);
        for (size_t t = 0; t < COUNT_OF(types); t++)
            printf("%13.3f", best[t]);
    }
    printf("\n");
    return 0;
}
