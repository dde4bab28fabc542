/* The public functions of the tile compiler. */
#include "tile/kernel.h"
#include "api/arrays/call.h"
#include "tile/pipe/chip.h"

#include <stdlib.h>

bool isotile_chip_get_info(size_t index, isotile_chip_info *info) {
    if (index >= n_chips)
        return false;
    const struct chip *chip = &chips[index];
    isotile_chip_info ours = {sizeof ours,
                              chip->name,
                              chip->n_groups,
                              chip->n_groups * CHIP_VECTOR_CORES,
                              chip->capacity_bytes[TILE_UB],
                              chip->capacity_bytes[TILE_L1]};
    api_write_struct(info, &ours, sizeof ours);
    return true;
}

const char *isotile_pass_name(const char *target, size_t index, bool *is_optional) {
    const struct tile_pass *pass =
        tile_pass(tile_target_chip(target) ? FOR_ASCEND : FOR_CPU, index);
    if (is_optional)
        *is_optional = pass && pass->is_optional;
    return pass ? pass->name : NULL;
}

static struct slice text_of(const char *source, size_t n_bytes) {
    return source ? (struct slice){source, n_bytes} : (struct slice){"", 0};
}

isotile_status isotile_kernel_translate(const char *source, size_t n_bytes,
                                        const isotile_kernel_options *given, char **translated,
                                        isotile_error *err) {
    isotile_kernel_options options = {0};
    *translated = NULL;
    TRY(api_read_struct(&options, sizeof options, given, err));
    return tile_kernel_translate(text_of(source, n_bytes), &options, translated, err);
}

isotile_status isotile_kernel_compile(const char *source, size_t n_bytes,
                                      const isotile_kernel_options *given, isotile_kernel **out,
                                      isotile_error *err) {
    isotile_kernel_options options = {0};
    *out = NULL;
    TRY(api_read_struct(&options, sizeof options, given, err));
    isotile_kernel *kernel = calloc(1, sizeof *kernel);
    if (!kernel)
        return error_no_memory(err);
    isotile_status status = tile_kernel_compile(text_of(source, n_bytes), &options, kernel, err);
    if (status == ISOTILE_OK)
        *out = kernel;
    else
        isotile_kernel_close(kernel);
    return status;
}

void isotile_kernel_close(isotile_kernel *kernel) {
    if (kernel)
        tile_kernel_release(kernel);
    free(kernel);
}

void isotile_kernel_get_info(const isotile_kernel *kernel, isotile_kernel_info *info) {
    isotile_kernel_info ours = {sizeof ours,
                                kernel->program->name,
                                kernel->program->body->n_arguments,
                                kernel->parameter_types,
                                kernel->scratch_bytes,
                                kernel->object.path,
                                kernel->target,
                                kernel->parameter_names};
    api_write_struct(info, &ours, sizeof ours);
}

isotile_status isotile_kernel_launch(isotile_ops *ops, const isotile_kernel *kernel,
                                     const isotile_launch_args *given, isotile_error *err) {
    isotile_launch_args args = {0};
    fpenv callers;
    if (!ops || !kernel || !given)
        return error_set(err, ISOTILE_ERR_INVALID, "%s is NULL",
                         !ops    ? "ops"
                         : given ? "kernel"
                                 : "args");
    if (kernel->program->chip)
        return isotile_kernel_simulate(kernel, given, NULL, NULL, err);
    TRY(api_read_struct(&args, sizeof args, given, err));
    TRY(ops_begin_turn(ops, kernel->scratch_bytes * pool_size(ops->pool), &callers, err));
    isotile_status status = tile_kernel_launch(kernel, &args, ops->pool, ops->workspace, err);
    ops_end_turn(ops, callers);
    return status;
}
