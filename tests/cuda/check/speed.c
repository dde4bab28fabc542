/* Products beside cuBLAS, and decoding beside the memory's limit, in the shapes of an 8B model. */
#include "base/clock.h"
#include "cuda/check/check.h"
#include "cuda/check/cublas.h"
#include "cuda/check/network.h"

#include <stdio.h>

#define TARGET "the target is 70%%"

struct sizes {
    struct network_shape shape;
    size_t n_repeats, copied_bytes;
};

static const struct sizes large = {
    {0, 12, 4096, 32, 8, 128, 14336, 32768, 0, 512, 1024}, 50, 1 << 29};
static const struct sizes small = {{0, 1, 64, 2, 1, 32, 128, 64, 0, 40, 64}, 2, 1 << 20};
static const enum dtype types[] = {DTYPE_Q8_0, DTYPE_Q4_0, DTYPE_BF16, DTYPE_FP8};

static void *acquire(struct rig *rig, size_t n_bytes, struct block **block) {
    isotile_error err;
    require_ok(allocator_acquire(rig->allocator, rig->stream, n_bytes, block, &err));
    return block_data(*block);
}

/* Call it before each of twice so many repeats, and after the last. The first half warms up. */
static double lap(struct rig *rig, size_t index, size_t n_repeats, double start) {
    isotile_error err;
    if (index % n_repeats != 0)
        return start;
    require_ok(stream_synchronize(rig->stream, &err));
    return index <= n_repeats ? clock_seconds() : (clock_seconds() - start) / (double)n_repeats;
}

/* What a copy reads and writes in a second. */
static double memory_limit(struct rig *rig, const struct sizes *sizes) {
    isotile_error err;
    struct block *block;
    size_t n_bytes = sizes->copied_bytes, n = sizes->n_repeats;
    char *memory = acquire(rig, 2 * n_bytes, &block);
    double start = 0;
    for (size_t i = 0; i < 2 * n; i++) {
        start = lap(rig, i, n, start);
        require_ok(
            stream_copy(rig->stream, memory + n_bytes, memory, n_bytes, COPY_ON_DEVICE, &err));
    }
    double seconds = lap(rig, 2 * n, n, start);
    block_release(block);
    allocator_trim(rig->allocator);
    return 2 * (double)n_bytes / seconds;
}

/* It includes rounding the activations, which cuBLAS gets in BF16. */
static double product_seconds(struct rig *rig, struct tensor x, struct tensor shape, size_t n) {
    isotile_error err;
    const struct device_calls *calls = rig->device->calls;
    struct block *blocks[3];
    struct op op = {OP_MATMUL, .in = {[MATMUL_X] = x}};
    op.in[MATMUL_WEIGHT] = network_matrix(rig->allocator, rig->stream, shape, 1, &blocks[0]);
    op.out[0] = tensor_matrix(acquire(rig, x.shape[0] * shape.shape[0] * sizeof(float), &blocks[1]),
                              DTYPE_F32, x.shape[0], shape.shape[0]);
    void *workspace = acquire(rig, calls->workspace_bytes(rig->device, &op), &blocks[2]);
    double start = 0;
    for (size_t i = 0; i < 2 * n; i++) {
        start = lap(rig, i, n, start);
        require_ok(calls->launch(rig->stream, &op, workspace, &err));
    }
    double seconds = lap(rig, 2 * n, n, start);
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        block_release(blocks[i]);
    return seconds;
}

static void measure_products(struct rig *rig, int gpu_index, const struct sizes *sizes,
                             size_t n_outputs, size_t n_inputs) {
    isotile_error err;
    struct block *block;
    size_t n_rows = sizes->shape.most_rows, n_bytes = n_rows * n_inputs * sizeof(float);
    struct tensor x = tensor_matrix(acquire(rig, n_bytes, &block), DTYPE_F32, n_rows, n_inputs);
    require_ok(stream_copy(rig->stream, x.data, rig_floats(rig, 1, n_rows * n_inputs).data, n_bytes,
                           COPY_TO_DEVICE, &err));
    const char *reason = "the sizes are too small";
    double peer = sizes == &large ? cublas_seconds(gpu_index, n_rows, n_outputs, n_inputs,
                                                   sizes->n_repeats, &reason)
                                  : 0;
    double teraops = 2e-12 * (double)(n_rows * n_outputs * n_inputs);
    printf("%zu rows times %zu by %zu weights; ", n_rows, n_outputs, n_inputs);
    if (peer > 0)
        printf("cuBLAS in bf16 has %.0f Top/s, and " TARGET "\n", teraops / peer);
    else
        printf("cuBLAS is skipped: %s\n", reason);
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        double seconds = product_seconds(rig, x, tensor_matrix(NULL, types[i], n_outputs, n_inputs),
                                         sizes->n_repeats);
        printf("    %-5s %8.3g Top/s", dtype_name(types[i]), teraops / seconds);
        printf(peer > 0 ? ", %.0f%%\n" : "\n", 100 * peer / seconds);
    }
    block_release(block);
}

/* Whole steps after a prompt, each waited for, with attention and sampling. */
static void measure_decoding(struct rig *rig, const struct sizes *sizes, enum dtype type,
                             double limit) {
    struct network_shape shape = sizes->shape;
    shape.type = type;
    struct network *network = network_create(rig->device, &shape);
    const int32_t *prompt = rig_indices(rig, shape.most_rows, shape.n_vocab).data;
    size_t n = sizes->n_repeats;
    network_step(network, prompt, shape.most_rows, 0, NULL);
    double start = clock_seconds();
    int32_t token = network_step(network, prompt, shape.most_rows, 0, NULL).token;
    double prefill_seconds = clock_seconds() - start;
    for (size_t i = 0; i < 2 * n; i++) {
        start = lap(rig, i, n, start);
        token = network_step(network, &token, 1, shape.most_rows + i, NULL).token;
    }
    double seconds = lap(rig, 2 * n, n, start),
           rate = (double)network_step_bytes(network) / seconds;
    printf("    %-5s %8.3g GB/s, %.0f%%; %.0f tokens/s, and %.0f in prefill\n", dtype_name(type),
           rate / 1e9, 100 * rate / limit, 1 / seconds, (double)shape.most_rows / prefill_seconds);
    network_destroy(network);
}

void measure_speed(struct device *gpu, int gpu_index, bool is_small) {
    const struct sizes *sizes = is_small ? &small : &large;
    struct rig rig = rig_on(gpu, 0);
    measure_products(&rig, gpu_index, sizes, sizes->shape.mlp_width, sizes->shape.width);
    measure_products(&rig, gpu_index, sizes, sizes->shape.width, sizes->shape.mlp_width);
    double limit = memory_limit(&rig, sizes);
    printf("Decoding %zu layers of width %zu; a copy moves %.3g GB/s, and " TARGET "\n",
           sizes->shape.n_layers, sizes->shape.width, limit / 1e9);
    for (size_t i = 0; i < COUNT_OF(types); i++)
        measure_decoding(&rig, sizes, types[i], limit);
    rig_close(&rig);
}
