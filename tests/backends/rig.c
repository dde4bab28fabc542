#include "backends/rig.h"

#include "backends/cpu/cpu.h"
#include "ops/fp8.h"
#include "ops/quant.h"

/* So much of a workspace begins as NaNs, for whoever trusts its content. */
enum {
    POISONED_BYTES = 1 << 18
};

struct rig rig_on(struct device *device, uint64_t seed) {
    isotile_error err;
    struct rig rig = {.device = device, .seed = seed, .stages_indices = seed % 4 != 3};
    require_ok(device->calls->stream_create(device, &rig.stream, &err));
    require_ok(allocator_create(device, &rig.allocator, &err));
    return rig;
}

struct rig rig_open(const struct cpu_kernels *kernels, size_t n_threads, uint64_t seed) {
    isotile_error err;
    struct device *device;
    require_ok(cpu_open_with(kernels, n_threads, &device, &err));
    struct rig rig = rig_on(device, seed);
    rig.kernels = kernels;
    return rig;
}

void rig_close(struct rig *rig) {
    const struct device_calls *calls = rig->device->calls;
    allocator_destroy(rig->allocator);
    calls->stream_destroy(rig->stream);
    for (struct rig_buffer *buffer = rig->buffers; buffer < rig->buffers + rig->n_buffers;
         buffer++) {
        if (buffer->on_device)
            calls->memory_destroy(rig->device, buffer->on_device, buffer->n_bytes);
        free(buffer->data);
    }
    if (!rig->device->host)
        calls->destroy(rig->device);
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

/* Whole numbers, and for FP8 a scale that is a power of two. */
static void fill_coarse_block(struct rig *rig, enum dtype type, uint8_t *block) {
    float scale = (float)(1 << random_below(&rig->seed, 3)) / 8;
    uint16_t half = bf16_from_f32((float)random_below(&rig->seed, 15) - 7);
    memcpy(block, type == DTYPE_BF16 ? (void *)&half : &scale,
           type == DTYPE_BF16 ? sizeof half : sizeof scale);
    for (size_t i = sizeof scale; i < dtype_table[type].block_bytes; i++)
        block[i] = fp8_from_f32((float)(block[i] % 15 - 7));
}

/* Random bytes are a block of any type. Clearing the top exponent bit of every 16-bit word that is
 * a float, or the upper half of one, keeps the values finite, and leaves tiny ones in. */
static void fill_block(struct rig *rig, enum dtype type, uint8_t *block) {
    size_t n_bytes = dtype_table[type].block_bytes;
    size_t extreme = random_below(&rig->seed, 16);
    for (size_t i = 0; i < n_bytes; i++)
        block[i] = (uint8_t)random_u64(&rig->seed);
    if (rig->coarse_types >> type & 1) {
        fill_coarse_block(rig, type, block);
        return;
    }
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
    size_t n_factor_bytes = quant_formats[type].has_minimum ? 4 : 2;
    size_t factors = quant_formats[type].n_scales == 2 ? n_bytes - n_factor_bytes : 0;
    for (size_t i = 0; i < n_bytes; i++) {
        if (i >= factors && i < factors + n_factor_bytes)
            block[i] &= i % 2 ? 0xa7 : 0xff;
        else if (extreme < 2) /* the largest codes, which would overflow a narrow sum */
            block[i] = extreme ? 0xff : 0x80;
    }
}

struct tensor rig_weight_of(struct rig *rig, enum dtype type, size_t n_outputs, size_t n_inputs,
                            const void *rows) {
    isotile_error err;
    const struct device_calls *calls = rig->device->calls;
    struct tensor weight = tensor_matrix(NULL, type, n_outputs, n_inputs);
    size_t n_bytes = calls->weight_bytes(rig->device, &weight);
    if (rig->device->host) {
        rig_memory(rig, 0, false);
        require(weight.data = rig->buffers[rig->n_buffers - 1].on_device =
                    calls->memory_create(rig->device, n_bytes));
    } else {
        weight.data = memset(rig_memory(rig, n_bytes, false), 0xff, n_bytes);
    }
    for (size_t row = 0; row < n_outputs; row += WEIGHT_ROW_GROUP)
        require_ok(calls->weight_write(
            rig->device, &weight, row, min_size(WEIGHT_ROW_GROUP, n_outputs - row),
            (const char *)rows + row * dtype_row_bytes(type, n_inputs), &err));
    return weight;
}

struct tensor rig_weight(struct rig *rig, enum dtype type, size_t n_outputs, size_t n_inputs) {
    size_t n_bytes = n_outputs * dtype_row_bytes(type, n_inputs);
    uint8_t *rows = rig_memory(rig, n_bytes, false);
    for (size_t at = 0; at < n_bytes; at += dtype_table[type].block_bytes)
        fill_block(rig, type, rows + at);
    return rig_weight_of(rig, type, n_outputs, n_inputs, rows);
}

/* ---- Running ---- */

static bool is_product(const struct op *op) {
    return op->kind == OP_MATMUL || op->kind == OP_GROUPED_MATMUL;
}

static void coarsen_rows(struct rig *rig, const struct tensor *x) {
    for (size_t row = 0; row < x->shape[0]; row++)
        for (size_t i = 0; i < x->shape[1]; i++)
            tensor_floats(x, row)[i] = ((float)random_below(&rig->seed, 17) - 8) / 64;
}

static void run_in_place(struct rig *rig, const struct op *op) {
    isotile_error err;
    const struct device_calls *calls = rig->device->calls;
    void *workspace;
    size_t n_bytes = calls->workspace_bytes(rig->device, op);
    require(posix_memalign(&workspace, CACHE_LINE, max_size(1, n_bytes)) == 0);
    memset(workspace, 0xff, min_size(n_bytes, POISONED_BYTES));
    require_ok(calls->launch(rig->stream, op, workspace, &err));
    require_ok(stream_synchronize(rig->stream, &err));
    free(workspace);
}

/* Points a tensor to a copy of its buffer on the device, and marks that to be fetched back. */
static void mirror(struct rig *rig, struct tensor *tensor, bool *is_mirrored) {
    isotile_error err;
    for (size_t b = 0; tensor->data && b < rig->n_buffers; b++) {
        struct rig_buffer *buffer = &rig->buffers[b];
        size_t offset = (uintptr_t)tensor->data - (uintptr_t)buffer->data;
        if (offset >= max_size(1, buffer->n_bytes))
            continue;
        if (!buffer->on_device)
            require(buffer->on_device =
                        rig->device->calls->memory_create(rig->device, buffer->n_bytes));
        require_ok(stream_copy(rig->stream, buffer->on_device, buffer->data, buffer->n_bytes,
                               COPY_TO_DEVICE, &err));
        tensor->data = (char *)buffer->on_device + offset;
        is_mirrored[b] = true;
        return;
    }
}

/* As a graph's control values. */
static bool can_be_staged(const struct op *op, const struct tensor *input) {
    bool is_array_operator = op->kind >= OP_SCAN && op->kind <= OP_PAIRWISE;
    return tensor_exists(input) && !is_array_operator &&
           (input->type == DTYPE_I32 || input->type == DTYPE_U8);
}

static void run_mirrored(struct rig *rig, struct op op) {
    static char poison[POISONED_BYTES];
    isotile_error err;
    const struct device_calls *calls = rig->device->calls;
    bool is_mirrored[RIG_MAX_BUFFERS] = {false};
    for (size_t i = 0; i < OP_MAX_INPUTS; i++)
        if (!(op.in[i].is_on_host = rig->stages_indices && can_be_staged(&op, &op.in[i])))
            mirror(rig, &op.in[i], is_mirrored);
    for (size_t i = 0; i < OP_MAX_OUTPUTS; i++)
        mirror(rig, &op.out[i], is_mirrored);
    size_t n_bytes = calls->workspace_bytes(rig->device, &op);
    void *workspace = calls->memory_create(rig->device, n_bytes);
    require(workspace);
    memset(poison, 0xff, min_size(n_bytes, sizeof poison));
    require_ok(stream_copy(rig->stream, workspace, poison, min_size(n_bytes, sizeof poison),
                           COPY_TO_DEVICE, &err));
    require_ok(calls->launch(rig->stream, &op, workspace, &err));
    for (size_t b = 0; b < rig->n_buffers; b++)
        if (is_mirrored[b])
            require_ok(stream_copy(rig->stream, rig->buffers[b].data, rig->buffers[b].on_device,
                                   rig->buffers[b].n_bytes, COPY_TO_HOST, &err));
    require_ok(stream_synchronize(rig->stream, &err));
    calls->memory_destroy(rig->device, workspace, n_bytes);
}

void rig_run(struct rig *rig, const struct op *op) {
    for (size_t i = 0; op->kind != OP_SAMPLE && i < COUNT_OF(op->out); i++)
        for (struct rig_buffer *b = rig->buffers; b < rig->buffers + rig->n_buffers; b++)
            b->has_integers |= op->out[i].type >= N_WEIGHT_TYPES && op->out[i].data == b->data;
    if (is_product(op) && rig->coarse_types >> op->in[MATMUL_WEIGHT].type & 1)
        coarsen_rows(rig, &op->in[MATMUL_X]);
    if (rig->device->host)
        run_mirrored(rig, *op);
    else
        run_in_place(rig, op);
}

/* The first word in which two buffers differ, or SIZE_MAX. */
static size_t first_difference(const struct rig_buffer *a, const struct rig_buffer *b) {
    const uint32_t *left = a->data, *right = b->data;
    size_t n_words = a->n_bytes / sizeof *left;
    if (!a->is_compared)
        return SIZE_MAX;
    for (size_t i = 0; i < n_words; i++)
        if (left[i] != right[i] &&
            (a->has_integers || !isnan(f32_from_bits(left[i])) || !isnan(f32_from_bits(right[i]))))
            return i;
    bool tails_differ = memcmp(left + n_words, right + n_words, a->n_bytes % sizeof *left) != 0;
    return tails_differ ? n_words : SIZE_MAX;
}

isotile_status rig_compare(const struct rig *expected, const struct rig *rig, isotile_error *err) {
    require(rig->n_buffers == expected->n_buffers);
    for (size_t b = 0; b < rig->n_buffers; b++) {
        size_t word = first_difference(&expected->buffers[b], &rig->buffers[b]);
        if (word != SIZE_MAX)
            return error_set(err, ISOTILE_ERR_NUMERIC, "buffer %zu differs in word %zu", b, word);
    }
    return ISOTILE_OK;
}
