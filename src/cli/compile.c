/* isotile compile: a Triton kernel as C, as machine code, as a pipe program, as Ascend C, or as the
 * IR after some pass. */
#include "base/file.h"
#include "cli/cli_kernel.h"
#include "cli/output.h"

#include <string.h>

static isotile_status build_object(const struct cli_kernel *source, struct buf *object,
                                   isotile_error *err) {
    isotile_kernel *kernel;
    isotile_kernel_info info = {sizeof info};
    TRY(isotile_kernel_compile(source->text.data, source->text.size, &source->settings, &kernel,
                               err));
    isotile_kernel_get_info(kernel, &info);
    isotile_status status =
        info.object_path
            ? file_read_all(info.object_path, object, err)
            : error_set(err, ISOTILE_ERR_INVALID, "%s is a pipe program, which has no machine code",
                        source->settings.source_name);
    isotile_kernel_close(kernel);
    return status;
}

static isotile_status translate(const struct cli_kernel *source, struct buf *result,
                                isotile_error *err) {
    char *text;
    TRY(isotile_kernel_translate(source->text.data, source->text.size, &source->settings, &text,
                                 err));
    buf_puts(result, text);
    isotile_free(text);
    return result->failed ? error_no_memory(err) : ISOTILE_OK;
}

static bool wants_object(const struct options *options) {
    return options->output_path && str_ends_with(options->output_path, ".so");
}

static isotile_status run(const struct options *options, isotile_error *err) {
    struct cli_kernel source;
    struct buf result = {0};
    isotile_status status = cli_kernel_read(options, &source, err);
    if (status == ISOTILE_OK)
        status = (wants_object(options) ? build_object : translate)(&source, &result, err);
    if (status == ISOTILE_OK)
        status = output_write(options->output_path ? options->output_path : "-", result.data,
                              result.size, err);
    cli_kernel_close(&source);
    buf_free(&result);
    return status;
}

static isotile_status check(const struct options *options, isotile_error *err) {
    bool is_for_cpu = !options->kernel.target || strcmp(options->kernel.target, "cpu") == 0;
    const char *ascends = cli_kernel_given_flag(options, FLAGS_ASCEND);
    if (is_for_cpu && ascends)
        return error_set(err, ISOTILE_ERR_INVALID,
                         "--%s needs an Ascend target, such as --target ascend-950", ascends);
    if (options->kernel.emit && strcmp(options->kernel.emit, "ascend-c") != 0)
        return error_set(err, ISOTILE_ERR_INVALID, "--emit takes ascend-c, not \"%s\"",
                         options->kernel.emit);
    if (options->kernel.emit && (options->kernel.last_pass || wants_object(options)))
        return error_set(err, ISOTILE_ERR_INVALID, "--emit ascend-c gives source text, and not %s",
                         options->kernel.last_pass ? "the IR of --dump-after" : "a .so file");
    if (options->kernel.emit && options->kernel.target &&
        !str_starts_with(options->kernel.target, "ascend"))
        return error_set(err, ISOTILE_ERR_INVALID,
                         "--emit ascend-c needs an Ascend target, such as --target ascend-950");
    if (wants_object(options) && (options->kernel.last_pass || !is_for_cpu))
        return error_set(err, ISOTILE_ERR_INVALID, "%s gives text, and not a .so file",
                         is_for_cpu ? "--dump-after" : "an Ascend target");
    if (path_is_same_file(options->model, options->output_path))
        return error_set(err, ISOTILE_ERR_INVALID, "the output would replace %s", options->model);
    return cli_kernel_check_passes(options, err);
}

const struct command compile_command = {
    .name = "compile",
    .operands = "FILE",
    .summary = "compile a Triton kernel from its TTIR",
    .details =
        "Prints the kernel as C, for Ascend as a pipe program, or with --dump-after as the tile\n"
        "IR. For the CPU, an output whose name ends in .so gets the machine code. FILE is TTIR\n"
        "or the tile IR, and - is standard input. With --emit it may also be a pipe program.\n",
    .examples = "  isotile compile softmax.ttir --target cpu -o softmax.c\n"
                "  isotile compile softmax.ttir --dump-after fuse --disable hoist\n"
                "  isotile compile attention.ttir --target ascend-950 -o attention.pipe\n"
                "  isotile compile matmul.ttir --target ascend-950 --emit ascend-c -o matmul.cpp\n",
    .groups = FLAGS_COMPILE | FLAGS_PASSES | FLAGS_ASCEND | FLAGS_HELP,
    .check = check,
    .run = run,
};
