#include "backends/rig.h"

#include "backends/cpu/cpu.h"
#include "ops/fp8.h"
#include "ops/quant.h"

#include <stdio.h>

struct rig rig_open(const struct cpu_kernels *kernels, size_t n_threads, uint64_t seed) {
    isotile_error err;
    struct rig rig = {.kernels = kernels, .seed = seed};
    require_ok(cpu_open_with(kernels, n_threads, &rig.device, &err));
    require_ok(rig.device->calls->stream_create(rig.device, &rig.stream, &err));
    require_ok(allocator_create(rig.device, &rig.allocator, &err));
    return rig;
}

void rig_close(struct rig *rig) {
    allocator_destroy(rig->allocator);
    rig->device->calls->stream_destroy(rig->stream);
    rig->device->calls->destroy(rig->device);
    for (size_t i = 0; i < rig->n_buffers; i++)
        free(rig->buffers[i].data);
}

void *rig_memory(struct rig *rig, size_t n_bytes, bool is_compared) {
    void *data;
    require(rig->n_buffers < RIG_MAX_BUFFERS);
    require(posix_memalign(&data, CACHE_LINE, max_size(1, n_bytes)) == 0);
    rig->buffers[rig->n_buffers++] = (struct rig_buffer){data, n_bytes, is_compared};
    return memset(data, 0, n_bytes);
}

struct tensor rig_floats(struct rig *rig, size_t n_rows, size_t n_columns) {
    size_t stride = n_columns + 3, n = n_rows ? (n_rows - 1) * stride + n_columns : 0;
    float *values = rig_memory(rig, n * sizeof *values, true);
    for (size_t i = 0; i < n; i++)
        values[i] = random_float(&rig->seed);
    return (struct tensor){values, DTYPE_F32, 2, false, {n_rows, n_columns}, {stride, 1}};
}

struct tensor rig_indices(struct rig *rig, size_t n_rows, size_t bound) {
    int32_t *values = rig_memory(rig, n_rows * sizeof *values, true);
    for (size_t i = 0; i < n_rows; i++)
        values[i] = (int32_t)random_below(&rig->seed, bound);
    return tensor_matrix(values, DTYPE_I32, n_rows, 1);
}

/* Random bytes are a block of any type. Clearing the top exponent bit of every 16-bit word that is
 * a float, or the upper half of one, keeps the values finite, and leaves tiny ones in. */
static void fill_block(struct rig *rig, enum dtype type, uint8_t *block) {
    size_t n_bytes = dtype_table[type].block_bytes;
    size_t extreme = random_below(&rig->seed, 16);
    for (size_t i = 0; i < n_bytes; i++)
        block[i] = (uint8_t)random_u64(&rig->seed);
    if (!dtype_is_quantised(type)) {
        block[n_bytes - 1] = (block[n_bytes - 1] & 0xbf) | (extreme > 0 ? 0x3c : 0);
        return;
    }
    if (dtype_is_fp8(type)) {
        float scale = random_float(&rig->seed) / FP8_MAX;
        memcpy(block, &scale, sizeof scale);
        for (size_t i = sizeof scale; i < n_bytes; i++)
            block[i] -= fp8_is_nan(block[i]);
        return;
    }
    if (type == DTYPE_MXFP4) {
        if (extreme < 2)
            memset(block + 1, extreme ? 0xff : 0x77, n_bytes - 1);
        block[0] = 118 + block[0] % 8;
        return;
    }
    size_t factors = type == DTYPE_Q6_K ? n_bytes - 2 : 0;
    size_t n_factor_bytes = quant_formats[type].has_minimum ? 4 : 2;
    for (size_t i = 0; i < n_bytes; i++) {
        if (i >= factors && i < factors + n_factor_bytes)
            block[i] &= i % 2 ? 0xa7 : 0xff;
        else if (extreme < 2) /* the largest codes, which would overflow a narrow sum */
            block[i] = extreme ? 0xff : 0x80;
    }
}

struct tensor rig_weight(struct rig *rig, enum dtype type, size_t n_outputs, size_t n_inputs) {
    isotile_error err;
    const struct device_calls *calls = rig->device->calls;
    struct tensor weight = tensor_matrix(NULL, type, n_outputs, n_inputs);
    weight.data = rig_memory(rig, calls->weight_bytes(rig->device, &weight), false);
    size_t row_bytes = dtype_row_bytes(type, n_inputs);
    uint8_t *rows = rig_memory(rig, n_outputs * row_bytes, false);
    for (size_t at = 0; at < n_outputs * row_bytes; at += dtype_table[type].block_bytes)
        fill_block(rig, type, rows + at);
    for (size_t row = 0; row < n_outputs; row += WEIGHT_ROW_GROUP)
        require_ok(calls->weight_write(rig->device, &weight, row,
                                       min_size(WEIGHT_ROW_GROUP, n_outputs - row),
                                       rows + row * row_bytes, &err));
    return weight;
}

void rig_run(struct rig *rig, const struct op *op) {
    isotile_error err;
    const struct device_calls *calls = rig->device->calls;
    void *workspace;
    size_t n_bytes = calls->workspace_bytes(rig->device, op);
    require(posix_memalign(&workspace, CACHE_LINE, max_size(1, n_bytes)) == 0);
    memset(workspace, 0xff, min_size(n_bytes, 1 << 18)); /* NaNs, for whoever trusts its content */
    require_ok(calls->launch(rig->stream, op, workspace, &err));
    require_ok(stream_synchronize(rig->stream, &err));
    free(workspace);
}

/* The first word in which two buffers differ, or SIZE_MAX. */
static size_t first_difference(const struct rig_buffer *a, const struct rig_buffer *b) {
    const uint32_t *left = a->data, *right = b->data;
    for (size_t i = 0; a->is_compared && i < a->n_bytes / sizeof *left; i++)
        if (left[i] != right[i] &&
            !(isnan(f32_from_bits(left[i])) && isnan(f32_from_bits(right[i]))))
            return i;
    size_t n_words = a->n_bytes / sizeof *left;
    bool tails_differ = memcmp(left + n_words, right + n_words, a->n_bytes % sizeof *left) != 0;
    return a->is_compared && tails_differ ? n_words : SIZE_MAX;
}

struct kernel_set {
    const char *name;
    const struct cpu_kernels *kernels;
};

static size_t list_sets(struct kernel_set sets[4]) {
    size_t n = 0;
#if defined(__x86_64__)
    extern const struct cpu_kernels cpu_kernels_simde;
    if (cpu_isa_name(1)) {
        sets[n++] = (struct kernel_set){"avx2", &cpu_kernels_avx2};
        sets[n++] = (struct kernel_set){"avx512 over SIMDe", &cpu_kernels_simde};
    }
    if (cpu_isa_name(2) && !__builtin_cpu_supports("avx512vnni"))
        sets[n++] = (struct kernel_set){"avx512", &cpu_kernels_avx512};
    if (cpu_isa_name(2) && __builtin_cpu_supports("avx512vnni"))
        sets[n++] = (struct kernel_set){"avx512 with VNNI", &cpu_kernels_avx512_vnni};
    if (cpu_isa_name(2) && __builtin_cpu_supports("avx512bf16"))
        sets[n++] = (struct kernel_set){"avx512 with BF16", &cpu_kernels_avx512_bf16};
#endif
    return n;
}

void rig_compare_kernels(size_t n_trials, void (*trial)(struct rig *rig, size_t index)) {
    struct kernel_set sets[4];
    size_t n_sets = list_sets(sets);
    if (n_sets == 0) {
        printf("# skipped: this processor runs no vector kernels\n");
        skip();
    }
    for (size_t index = 0; index < n_trials; index++) {
        struct rig expected = rig_open(NULL, 1, index);
        trial(&expected, index);
        for (size_t s = 0; s < n_sets; s++) {
            size_t n_threads = 1 + (index + s) % 5;
            struct rig rig = rig_open(sets[s].kernels, n_threads, index);
            trial(&rig, index);
            require(rig.n_buffers == expected.n_buffers);
            for (size_t b = 0; b < rig.n_buffers; b++) {
                size_t word = first_difference(&expected.buffers[b], &rig.buffers[b]);
                if (word != SIZE_MAX)
                    fail_msg("trial %zu, %s, %zu threads: buffer %zu differs in word %zu", index,
                             sets[s].name, n_threads, b, word);
            }
            rig_close(&rig);
        }
        rig_close(&expected);
    }
}
