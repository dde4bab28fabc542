#include "tile/kernel.h"

#include "backends/cpu/cpu.h"
#include "backends/cpu/kernels.h"
#include "base/fpenv.h"
#include "tile/ascend/search.h"
#include "tile/ascend_c/ascend_c.h"
#include "tile/pipe/file.h"
#include "tile/run/execute.h"
#include "tile/sim/simulate.h"

static bool interprets(const isotile_kernel_options *options) {
    return options->target && strcmp(options->target, "interpreter") == 0;
}

const struct chip *tile_target_chip(const char *target) {
    return target ? chip_find(target, strlen(target)) : NULL;
}

static isotile_status choose_target(const isotile_kernel_options *options, isotile_kernel *kernel,
                                    isotile_error *err) {
    const struct cpu_kernels *kernels = NULL;
    if (options->target && strcmp(options->target, "cpu") != 0 && !interprets(options) &&
        !tile_target_chip(options->target))
        return error_set(err, ISOTILE_ERR_UNSUPPORTED,
                         "there is no target \"%s\"; choose from: cpu, interpreter, " CHIP_NAMES,
                         options->target);
    if (options->flags &
        ~(uint64_t)(ISOTILE_CHECK_BOUNDS | ISOTILE_REASSOCIATE | ISOTILE_DISJOINT_TENSORS))
        return error_set(err, ISOTILE_ERR_UNSUPPORTED, "the kernel's options have an unknown flag");
    TRY(cpu_find_kernels(options->isa, &kernels, err));
    kernel->routines = kernels && !interprets(options) ? &kernels->blocks : &block_definitions;
    kernel->source.n_lanes = kernels ? kernels->register_lanes : 1;
    return ISOTILE_OK;
}

static struct tile_request request_of(struct slice text, const isotile_kernel_options *options) {
    const char *last_pass = interprets(options) ? tile_pass(FOR_CPU, 0)->name : NULL;
    return (struct tile_request){
        text, options->source_name ? options->source_name : "kernel", options->disable,
        options->last_pass ? options->last_pass : last_pass, options->flags & ISOTILE_CHECK_BOUNDS};
}

static void read_if_pipe_program(struct tile_program *program, void *request) {
    struct scanner s = tile_scan_request(program, request);
    if (pipe_is_file(&s))
        pipe_read(&s);
    program->reading.file = NULL;
}

static void print(struct tile_program *program, void *out) {
    tile_print(program, out);
}

static void print_pipe_program(struct tile_program *program, void *out) {
    pipe_write(program, NULL, out);
}

/* Fills `kernel->program`, unless the target is a chip. The kernel's source gets the result as text
 * in any case but the interpreter's, where that takes `wants_text`. */
static isotile_status translate(struct tile_request *request, const isotile_kernel_options *options,
                                bool wants_text, isotile_kernel *kernel, isotile_error *err) {
    const struct chip *chip = tile_target_chip(options->target);
    struct buf *text = &kernel->source.text;
    TRY(choose_target(options, kernel, err));
    struct tile_program *program = kernel->program = tile_program_create();
    if (!program)
        return error_no_memory(err);
    TRY(tile_try(program, read_if_pipe_program, request, err));
    if (program->chip && options->target && program->chip != chip)
        return error_set(err, ISOTILE_ERR_INVALID, "%s is a pipe program for %s, and not for %s",
                         request->source_name, program->chip->name, options->target);
    if (program->chip)
        return wants_text ? tile_try(program, print_pipe_program, text, err) : ISOTILE_OK;
    if (chip)
        return ascend_compile(request, chip, options, text, err);
    TRY(tile_try(program, tile_compile, request, err));
    if (!request->last_pass)
        return tile_try(program, tile_emit, &kernel->source, err);
    return wants_text ? tile_try(program, print, text, err) : ISOTILE_OK;
}

/* A chip runs what the file would hold, so that findings can name its lines. */
static isotile_status read_compiled(isotile_kernel *kernel, isotile_error *err) {
    const struct buf *text = &kernel->source.text;
    if (text->failed)
        return error_no_memory(err);
    return tile_try(kernel->program, read_if_pipe_program,
                    &(struct tile_request){{text->data, text->size}, "pipe program"}, err);
}

/* There is a remedy only for what was compiled here. */
static isotile_status emit_once(struct tile_request *request, const isotile_kernel_options *options,
                                isotile_kernel *kernel, enum ascend_c_remedy *remedy,
                                isotile_error *err) {
    enum ascend_c_remedy unused;
    *remedy = NO_REMEDY;
    tile_kernel_release(kernel);
    *kernel = (isotile_kernel){0};
    TRY(translate(request, options, false, kernel, err));
    if (kernel->program->chip)
        return ascend_c_emit(kernel->program, &kernel->source.text, &unused, err);
    if (!tile_target_chip(options->target))
        return error_set(err, ISOTILE_ERR_INVALID,
                         "%s is no pipe program, so Ascend C needs one of the targets " CHIP_NAMES,
                         request->source_name);
    TRY(read_compiled(kernel, err));
    buf_free(&kernel->source.text);
    return ascend_c_emit(kernel->program, &kernel->source.text, remedy, err);
}

static isotile_status translate_to_ascend_c(struct tile_request *request,
                                            const isotile_kernel_options *options,
                                            isotile_kernel *kernel, isotile_error *err) {
    isotile_kernel_options chosen = *options;
    if (strcmp(options->emit, "ascend-c") != 0)
        return error_set(err, ISOTILE_ERR_INVALID,
                         "cannot emit \"%s\"; the only choice is ascend-c", options->emit);
    if (options->last_pass)
        return error_set(err, ISOTILE_ERR_INVALID, "Ascend C needs all passes, and no last one");
    struct buf disabled = {0};
    enum ascend_c_remedy remedy;
    isotile_status status;
    do {
        request->disable = chosen.disable;
        status = emit_once(request, &chosen, kernel, &remedy, err);
    } while (ascend_c_choose_again(remedy, &chosen, &disabled));
    buf_free(&disabled);
    return status;
}

isotile_status tile_kernel_translate(struct slice text, const isotile_kernel_options *options,
                                     char **translated, isotile_error *err) {
    isotile_kernel kernel = {0};
    struct tile_request request = request_of(text, options);
    fpenv callers = fpenv_enter(); /* for the constants that are folded */
    isotile_status status = options->emit ? translate_to_ascend_c(&request, options, &kernel, err)
                                          : translate(&request, options, true, &kernel, err);
    fpenv_leave(callers);
    if (status == ISOTILE_OK && !(*translated = buf_take(&kernel.source.text)))
        status = error_no_memory(err);
    tile_kernel_release(&kernel);
    return status;
}

static void note_habits(struct tile_op *op, void *context) {
    isotile_kernel *kernel = context;
    kernel->prints |= op->opcode == TILE_PRINT;
    kernel->may_wait |= op->opcode == TILE_ATOMIC || op->opcode == TILE_FENCE;
}

static void describe(struct tile_program *program, void *context) {
    isotile_kernel *kernel = context;
    const struct tile_block *body = program->body;
    kernel->parameter_types = TILE_NEW(program, const char *, body->n_arguments);
    kernel->parameter_names = TILE_NEW(program, const char *, body->n_arguments);
    for (size_t i = 0; i < body->n_arguments; i++) {
        kernel->parameter_types[i] = tile_elements[body->arguments[i]->type.element].name;
        kernel->parameter_names[i] = body->arguments[i]->name;
    }
    kernel->target = program->chip          ? program->chip->name
                     : kernel->object.entry ? "cpu"
                                            : "interpreter";
    if (program->chip) {
        sim_prepare(program, NULL);
        return;
    }
    tile_visit_block(program->body, note_habits, kernel);
    kernel->is_blockified = tile_is_blockified(program);
    size_t n_bytes =
        kernel->object.entry ? kernel->source.scratch_bytes : tile_interpreter_prepare(program);
    kernel->scratch_bytes = round_up(max_size(1, n_bytes), CACHE_LINE);
}

static isotile_status load(struct tile_request *request, const isotile_kernel_options *options,
                           isotile_kernel *kernel, isotile_error *err) {
    const struct buf *text = &kernel->source.text;
    TRY(translate(request, options, false, kernel, err));
    if (text->failed)
        return error_no_memory(err);
    if (kernel->program->chip || interprets(options))
        return ISOTILE_OK;
    if (tile_target_chip(options->target))
        return read_compiled(kernel, err);
    struct toolchain_job job = {text, kernel->source.n_lanes, options->compiler,
                                options->cache_folder};
    return toolchain_load(&job, &kernel->object, err);
}

isotile_status tile_kernel_compile(struct slice text, const isotile_kernel_options *options,
                                   isotile_kernel *kernel, isotile_error *err) {
    if (options->emit)
        return error_set(err, ISOTILE_ERR_INVALID, "only isotile_kernel_translate can emit text");
    if (options->last_pass && !interprets(options))
        return error_set(err, ISOTILE_ERR_INVALID,
                         "only the interpreter can run after a last pass");
    struct tile_request request = request_of(text, options);
    fpenv callers = fpenv_enter();
    isotile_status status = load(&request, options, kernel, err);
    fpenv_leave(callers);
    TRY(status);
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
