/* isotile compile: a Triton kernel as C, as machine code, or as the IR after some pass. */
#include "base/file.h"
#include "cli/command.h"
#include "cli/print.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static isotile_status build_object(const struct buf *source, const isotile_kernel_options *settings,
                                   struct buf *object, isotile_error *err) {
    isotile_kernel *kernel;
    isotile_kernel_info info = {sizeof info};
    TRY(isotile_kernel_compile(source->data, source->size, settings, &kernel, err));
    isotile_kernel_describe(kernel, &info);
    isotile_status status = file_read_all(info.object_path, object, err);
    isotile_kernel_close(kernel);
    return status;
}

static isotile_status translate(const struct buf *source, const isotile_kernel_options *settings,
                                struct buf *result, isotile_error *err) {
    char *text;
    TRY(isotile_kernel_translate(source->data, source->size, settings, &text, err));
    buf_puts(result, text);
    isotile_free(text);
    return result->failed ? error_no_memory(err) : ISOTILE_OK;
}

/* A device, pipe or link is written to, since a rename would put a plain file in its place. */
static isotile_status write_output(const char *path, const struct buf *result, isotile_error *err) {
    struct stat info;
    if (lstat(path, &info) != 0 || S_ISREG(info.st_mode))
        return file_write_atomic(path, result->data, result->size, err);
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    int failure = fd < 0 ? errno : write_all(fd, result->data, result->size);
    if (fd >= 0 && close(fd) != 0 && !failure)
        failure = errno;
    return failure ? file_error(err, "write", path, failure) : ISOTILE_OK;
}

static bool wants_object(const struct options *options) {
    return options->output_path && str_ends_with(options->output_path, ".so");
}

static isotile_status run(const struct options *options, isotile_error *err) {
    struct buf source = {0}, disabled = {0}, result = {0};
    const char *path = input_path(options->model);
    const char *output = options->output_path ? input_path(options->output_path) : NULL;
    isotile_kernel_options settings = options->kernel;
    for (size_t i = 0; i < options->disabled.n_items; i++)
        buf_printf(&disabled, "%s,", options->disabled.items[i]);
    settings.size = sizeof settings;
    settings.source_name = path ? path : "standard input";
    settings.disable = disabled.data;
    settings.flags = options->check_bounds ? ISOTILE_CHECK_BOUNDS : 0;
    isotile_status status =
        disabled.failed ? error_no_memory(err) : file_read_lines(path, &source, err);
    if (status == ISOTILE_OK)
        status =
            (wants_object(options) ? build_object : translate)(&source, &settings, &result, err);
    if (status == ISOTILE_OK)
        status = output ? write_output(output, &result, err)
                        : print_bytes(result.data, result.size, err);
    buf_free(&source);
    buf_free(&disabled);
    buf_free(&result);
    return status;
}

/* An empty text is refused only after the names of the passes have been accepted. */
static isotile_status check_passes(isotile_kernel_options settings, isotile_error *err) {
    char *text;
    settings.size = sizeof settings;
    isotile_status status = isotile_kernel_translate("", 0, &settings, &text, err);
    return status == ISOTILE_ERR_INVALID ? status : ISOTILE_OK;
}

static isotile_status check(const struct options *options, isotile_error *err) {
    if (wants_object(options) && options->kernel.last_pass)
        return error_set(err, ISOTILE_ERR_INVALID, "--dump-after gives text, and not a .so file");
    if (path_is_same_file(options->model, options->output_path))
        return error_set(err, ISOTILE_ERR_INVALID, "the output would replace %s", options->model);
    for (size_t i = 0; i < options->disabled.n_items; i++)
        TRY(check_passes((isotile_kernel_options){.disable = options->disabled.items[i]}, err));
    return check_passes((isotile_kernel_options){.last_pass = options->kernel.last_pass}, err);
}

const struct command compile_command = {
    .name = "compile",
    .operands = "FILE",
    .summary = "compile a Triton kernel from its TTIR",
    .details =
        "Prints the kernel as C, or with --dump-after as the tile IR. An output whose name ends\n"
        "in .so gets the machine code. FILE is TTIR or the tile IR, and - is standard input.\n",
    .examples = "  isotile compile softmax.ttir --target cpu -o softmax.c\n"
                "  isotile compile softmax.ttir --dump-after fuse --disable hoist\n",
    .groups = FLAGS_COMPILE | FLAGS_HELP,
    .check = check,
    .run = run,
};
