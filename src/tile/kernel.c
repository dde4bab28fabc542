#include "tile/kernel.h"

#include "backends/cpu/cpu.h"
#include "backends/cpu/kernels.h"
#include "base/fpenv.h"
#include "tile/ir/text.h"
#include "tile/run/execute.h"

#include <stdlib.h>

static bool interprets(const isotile_kernel_options *options) {
    return options->target && strcmp(options->target, "interpreter") == 0;
}

static isotile_status choose_target(const isotile_kernel_options *options, isotile_kernel *kernel,
                                    isotile_error *err) {
    const struct cpu_kernels *kernels = NULL;
    if (options->target && strcmp(options->target, "cpu") != 0 && !interprets(options))
        return error_set(err, ISOTILE_ERR_UNSUPPORTED,
                         "there is no target \"%s\"; choose from: cpu, interpreter",
                         options->target);
    if (options->flags & ~(uint64_t)ISOTILE_CHECK_BOUNDS)
        return error_set(err, ISOTILE_ERR_UNSUPPORTED, "the kernel's options have an unknown flag");
    TRY(cpu_find_kernels(options->isa, &kernels, err));
    kernel->routines = kernels && !interprets(options) ? &kernels->blocks : &block_definitions;
    kernel->source.n_lanes = !kernels ? 1 : strcmp(kernels->isa, "avx2") == 0 ? 8 : 16;
    return ISOTILE_OK;
}

/* With `last_pass` NULL, it emits C as well. */
static isotile_status translate(struct slice text, const isotile_kernel_options *options,
                                const char *last_pass, isotile_kernel *kernel, isotile_error *err) {
    struct tile_request request = {text, options->source_name ? options->source_name : "kernel",
                                   options->disable, last_pass,
                                   options->flags & ISOTILE_CHECK_BOUNDS};
    TRY(choose_target(options, kernel, err));
    kernel->program = tile_program_create();
    if (!kernel->program)
        return error_no_memory(err);
    fpenv callers = fpenv_enter(); /* for the constants that are folded */
    isotile_status status = tile_try(kernel->program, tile_compile, &request, err);
    fpenv_leave(callers);
    if (status != ISOTILE_OK || last_pass)
        return status;
    return tile_try(kernel->program, tile_emit, &kernel->source, err);
}

static const char *last_pass_of(const isotile_kernel_options *options) {
    return options->last_pass    ? options->last_pass
           : interprets(options) ? tile_passes[0].name
                                 : NULL;
}

static void print(struct tile_program *program, void *out) {
    tile_print(program, out);
}

isotile_status tile_kernel_translate(struct slice text, const isotile_kernel_options *options,
                                     char **translated, isotile_error *err) {
    isotile_kernel kernel = {0};
    isotile_status status = translate(text, options, last_pass_of(options), &kernel, err);
    if (status == ISOTILE_OK && last_pass_of(options))
        status = tile_try(kernel.program, print, &kernel.source.text, err);
    if (status == ISOTILE_OK && !(*translated = buf_take(&kernel.source.text)))
        status = error_no_memory(err);
    tile_kernel_release(&kernel);
    return status;
}

static void find_print(struct tile_op *op, void *prints) {
    *(bool *)prints |= op->opcode == TILE_PRINT;
}

static void describe(struct tile_program *program, void *context) {
    isotile_kernel *kernel = context;
    const struct tile_block *body = program->body;
    kernel->parameter_types = TILE_NEW(program, const char *, body->n_arguments);
    for (size_t i = 0; i < body->n_arguments; i++)
        kernel->parameter_types[i] = tile_elements[body->arguments[i]->type.element].name;
    tile_visit_block(program->body, find_print, &kernel->prints);
    kernel->is_blockified = tile_is_blockified(program);
    size_t n_bytes =
        kernel->object.entry ? kernel->source.scratch_bytes : tile_interpreter_prepare(program);
    kernel->scratch_bytes = round_up(max_size(1, n_bytes), CACHE_LINE);
}

isotile_status tile_kernel_compile(struct slice text, const isotile_kernel_options *options,
                                   isotile_kernel *kernel, isotile_error *err) {
    if (options->last_pass && !interprets(options))
        return error_set(err, ISOTILE_ERR_INVALID,
                         "only the interpreter can run after a last pass");
    TRY(translate(text, options, last_pass_of(options), kernel, err));
    struct toolchain_job job = {&kernel->source.text, kernel->source.n_lanes, options->compiler,
                                options->cache_folder};
    if (!interprets(options))
        TRY(toolchain_load(&job, &kernel->object, err));
    buf_free(&kernel->source.text);
    buf_free(&kernel->source.body);
    return tile_try(kernel->program, describe, kernel, err);
}

void tile_kernel_release(isotile_kernel *kernel) {
    toolchain_unload(&kernel->object);
    buf_free(&kernel->source.text);
    buf_free(&kernel->source.body);
    tile_program_destroy(kernel->program);
}
