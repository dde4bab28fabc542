/* An NPU as the runtime's device: its context, its memory and its weights. */
#include "backends/ascend/ascend.h"
#include "backends/ascend/hccl.h"
#include "backends/ascend/lower.h"
#include "backends/ascend/npu.h"
#include "backends/ascend/weights.h"
#include "backends/cpu/cpu.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static void destroy_context(struct npu *npu) {
    NPU_ENTER(npu);
    npu->cann.aclrtDestroyContext(npu->context);
    npu->context = NULL;
}

static void destroy(struct device *device) {
    struct npu *npu = as_npu(device);
    allocator_destroy(npu->allocator);
    if (npu->context)
        destroy_context(npu);
    device_close(device->host);
    free(npu);
}

static uint64_t available_memory(struct device *device) {
    struct npu *npu = as_npu(device);
    size_t free_bytes = 0, total_bytes;
    NPU_ENTER(npu);
    npu->cann.aclrtGetMemInfo(ACL_HBM_MEM, &free_bytes, &total_bytes);
    return free_bytes;
}

static void *memory_create(struct device *device, size_t n_bytes) {
    struct npu *npu = as_npu(device);
    void *memory = NULL;
    NPU_ENTER(npu);
    if (npu->cann.aclrtMalloc(&memory, n_bytes, ACL_MEM_MALLOC_HUGE_FIRST) != ACL_SUCCESS)
        return NULL;
    if (npu->cann.aclrtMemset(memory, n_bytes, 0, n_bytes) == ACL_SUCCESS)
        return memory;
    npu->cann.aclrtFree(memory);
    return NULL;
}

static void memory_destroy(struct device *device, void *memory, size_t n_bytes UNUSED) {
    NPU_ENTER(as_npu(device));
    as_npu(device)->cann.aclrtFree(memory);
}

static size_t weight_bytes(struct device *device UNUSED, const struct tensor *weight) {
    return weight_views_of(weight).n_bytes;
}

static size_t rows_bytes(view matrix, size_t n_rows) {
    return n_rows * matrix.stride[0] * acl_type_bits(matrix.type) / 8;
}

static isotile_status write_rows(struct npu *npu, const struct tensor *weight, view matrix,
                                 size_t first_row, size_t n_rows, const void *rows,
                                 isotile_error *err) {
    size_t offset = matrix.address - (uintptr_t)weight->data + rows_bytes(matrix, first_row);
    size_t n_bytes = rows_bytes(matrix, n_rows);
    return CANN_CALL(&npu->cann, err, aclrtMemcpy, (char *)weight->data + offset, n_bytes, rows,
                     n_bytes, ACL_MEMCPY_HOST_TO_DEVICE);
}

static isotile_status weight_write(struct device *device, const struct tensor *weight,
                                   size_t first_row, size_t n_rows, const void *rows,
                                   isotile_error *err) {
    struct npu *npu = as_npu(device);
    struct weight_views views = weight_views_of(weight);
    NPU_ENTER(npu);
    if (!dtype_is_quantised(weight->type))
        return write_rows(npu, weight, views.values, first_row, n_rows, rows, err);
    size_t n_value_bytes = rows_bytes(views.values, n_rows);
    char *values = malloc(n_value_bytes + rows_bytes(views.scales, n_rows));
    if (!values)
        return error_no_memory(err);
    weight_convert(weight, rows, n_rows, values, (uint16_t *)(values + n_value_bytes));
    isotile_status status = write_rows(npu, weight, views.values, first_row, n_rows, values, err);
    if (status == ISOTILE_OK && views.scales.kind)
        status =
            write_rows(npu, weight, views.scales, first_row, n_rows, values + n_value_bytes, err);
    free(values);
    return status;
}

static bool can_run(struct device *device, const struct op *op) {
    return lower_is_possible(op, as_npu(device)->cann.operators);
}

/* For the values between an operator's calls. What those calls ask for is the player's affair.
 * The rows have no real positions yet, so they do not form a drafter's blocks. */
static size_t workspace_bytes(struct device *device UNUSED, const struct op *op) {
    struct script script = {0};
    struct op unblocked = *op;
    unblocked.params.block_rows = 0;
    unblocked.params.is_two_way = false;
    lower(&script, &unblocked);
    script_free(&script);
    return script.most_scratch_bytes;
}

/* Scratch has a product's operands once more, and the sampler's vectors. Nearly all that is staged
 * is masks: a byte for each row and position, for two windows, and in a tile of decoding rows for
 * each length. While the player's buffer grows, the old one is still there. */
static size_t own_bytes(struct device *device UNUSED, const struct step_limits *most) {
    size_t scratch = 10 * round_up(most->n_rows, ROW_TILE) * most->row_width +
                     (2 * round_up(most->n_logit_rows, ROW_TILE) + 64) * most->n_vocab;
    size_t n_masks = 2 * round_up(most->n_rows + most->n_streams, ROW_TILE);
    size_t staged =
        n_masks * lower_attention_length(most->context) + most->n_streams * most->n_vocab;
    return scratch + 5 * staged / 2;
}

static isotile_status count_devices(struct cann *cann, uint32_t *count, isotile_error *err) {
    TRY(cann_load(cann, err));
    return CANN_CALL(cann, err, aclrtGetDeviceCount, count);
}

size_t ascend_count(void) {
    uint32_t count;
    return count_devices(&(struct cann){0}, &count, NULL) == ISOTILE_OK ? count : 0;
}

static isotile_status start(struct npu *npu, size_t index, const struct device_options *options,
                            isotile_error *err) {
    uint32_t count;
    TRY(count_devices(&npu->cann, &count, err));
    if (index >= count)
        return error_set(
            err, ISOTILE_ERR_NOT_FOUND,
            "there is no device ascend:%zu, but only %u of them; the emulator's number is "
            "ISOTILE_NPU_COUNT",
            index, count);
    TRY(cpu_open(options->isa, options->n_threads, &npu->base.host, err));
    NPU_ENTER(npu); /* a new context becomes the current one */
    TRY(CANN_CALL(&npu->cann, err, aclrtCreateContext, &npu->context, (int32_t)index));
    const char *chip = npu->cann.aclrtGetSocName();
    snprintf(npu->chip, sizeof npu->chip, "%s", chip ? chip : "Ascend");
    snprintf(npu->kind, sizeof npu->kind, "%s %" PRIu64, npu->chip, npu->cann.release);
    npu->base.isa = npu->chip;
    npu->base.kind = npu->kind;
    npu->base.missing = npu->cann.missing;
    npu->base.n_threads = npu->base.host->n_threads;
    return allocator_create(&npu->base, &npu->allocator, err);
}

isotile_status ascend_open(size_t index, const struct device_options *options, struct device **out,
                           isotile_error *err) {
    struct npu *npu = calloc(1, sizeof *npu);
    if (!npu)
        return error_no_memory(err);
    npu->base = (struct device){&npu->calls, .row_tile = ROW_TILE, .has_vendor_cache = true};
    npu->calls = (struct device_calls){.destroy = destroy,
                                       .available_memory = available_memory,
                                       .memory_create = memory_create,
                                       .memory_destroy = memory_destroy,
                                       .weight_bytes = weight_bytes,
                                       .weight_write = weight_write,
                                       .workspace_bytes = workspace_bytes,
                                       .own_bytes = own_bytes,
                                       .can_run = can_run,
                                       .collectives_open = hccl_open};
    npu_add_stream_calls(&npu->calls);
    isotile_status status = start(npu, index, options, err);
    if (status == ISOTILE_OK)
        *out = &npu->base;
    else
        destroy(&npu->base);
    return status;
}
