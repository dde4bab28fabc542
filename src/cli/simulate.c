/* isotile simulate: runs a pipe program on the model of its chip, and reports on it. */
#include "base/digits.h"
#include "base/file.h"
#include "cli/arguments.h"
#include "cli/cli_kernel.h"
#include "cli/output.h"
#include "cli/print.h"

#include <stdlib.h>
#include <string.h>

static isotile_status parse_grid(const char *text, uint32_t grid[3], isotile_error *err) {
    grid[0] = grid[1] = grid[2] = 1;
    if (!text)
        return ISOTILE_OK;
    const char *at = text;
    for (size_t axis = 0; axis < 3; axis++) {
        uint64_t count;
        const char *end = digits_read(at, &count);
        if (!end || count > INT32_MAX || (*end && *end != ',' && *end != 'x'))
            break;
        grid[axis] = (uint32_t)count;
        if (!*end)
            return ISOTILE_OK;
        at = end + 1 + strspn(end + 1, " ");
    }
    return error_set(err, ISOTILE_ERR_INVALID,
                     "--grid takes one to three whole numbers below 2^31, such as 8,4, not \"%s\"",
                     text);
}

/* A pipe program is past the compiler's flags, and TTIR needs a chip. */
static isotile_status check_source(const struct options *options, const struct cli_kernel *source,
                                   isotile_error *err) {
    char *text;
    const char *name = source->settings.source_name;
    const char *flag = cli_kernel_given_flag(options, FLAGS_PASSES | FLAGS_ASCEND);
    isotile_kernel_options settings = {sizeof settings, name, .last_pass = "parse"};
    TRY(isotile_kernel_translate(source->text.data, source->text.size, &settings, &text, err));
    bool is_compiled = str_starts_with(text, "pipe ");
    isotile_free(text);
    if (is_compiled && flag)
        return error_set(err, ISOTILE_ERR_INVALID,
                         "%s is a pipe program, and --%s applies only to compiling one", name,
                         flag);
    if (!is_compiled && !source->settings.target)
        return error_set(err, ISOTILE_ERR_INVALID,
                         "%s is no pipe program; to compile it, add a --target such as ascend-950",
                         name);
    return ISOTILE_OK;
}

static isotile_status load(const struct options *options, isotile_kernel **kernel,
                           isotile_error *err) {
    struct cli_kernel source;
    isotile_status status = cli_kernel_read(options, &source, err);
    if (status == ISOTILE_OK)
        status = check_source(options, &source, err);
    if (status == ISOTILE_OK)
        status = isotile_kernel_compile(source.text.data, source.text.size, &source.settings,
                                        kernel, err);
    cli_kernel_close(&source);
    return status;
}

static void print_line(void *is_aside, const char *line) {
    if (*(bool *)is_aside)
        print_note("%s", line);
    else if (print_untrusted(line, strlen(line), NULL) == ISOTILE_OK)
        print_bytes("\n", 1, NULL); /* if this fails, so will the report */
}

/* `path` may be NULL. */
static isotile_status write_report(const isotile_simulation *simulation, const char *format,
                                   const char *path, isotile_error *err) {
    char *text;
    if (!path)
        return ISOTILE_OK;
    TRY(isotile_simulation_render(simulation, format, &text, err));
    isotile_status status = output_write(path, text, strlen(text), err);
    isotile_free(text);
    return status;
}

static isotile_status write_reports(const isotile_simulation *simulation,
                                    const struct options *options, isotile_error *err) {
    TRY(write_report(simulation, "trace", options->trace_path, err));
    TRY(write_report(simulation, "html", options->report_path, err));
    return write_report(simulation, options->json ? "json" : "text", "-", err);
}

static isotile_status simulate(const isotile_kernel *kernel, struct arguments *arguments,
                               const struct options *options, isotile_error *err) {
    bool prints_aside = options->json;
    isotile_launch_args args = {sizeof args,
                                .arguments = arguments->bits,
                                .n_arguments = arguments->kernel.n_parameters,
                                .extents = arguments->extents,
                                .print = print_line,
                                .print_context = &prints_aside};
    isotile_simulate_options settings = options->simulation;
    settings.size = sizeof settings;
    settings.flags = (options->timing_only ? ISOTILE_TIMING_ONLY : 0) |
                     (options->trace_path || options->report_path ? ISOTILE_KEEP_TIMELINE : 0);
    settings.reach = arguments_reach;
    settings.reach_context = arguments;
    TRY(parse_grid(options->grid, args.grid, err));
    isotile_simulation *simulation;
    isotile_status status = isotile_kernel_simulate(kernel, &args, &settings, &simulation, err);
    isotile_status written = simulation ? write_reports(simulation, options, err) : ISOTILE_OK;
    isotile_simulation_close(simulation);
    TRY(written);
    TRY(status);
    return arguments_save(arguments, options, err);
}

static isotile_status run(const struct options *options, isotile_error *err) {
    isotile_kernel *kernel;
    struct arguments arguments;
    TRY(load(options, &kernel, err));
    isotile_status status = arguments_create(kernel, options, &arguments, err);
    if (status == ISOTILE_OK)
        status = simulate(kernel, &arguments, options, err);
    arguments_close(&arguments);
    isotile_kernel_close(kernel);
    return status;
}

static isotile_status check_assignments(const char *flag, const struct text_list *list,
                                        const char *form, isotile_error *err) {
    for (size_t i = 0; i < list->n_items; i++)
        if (!argument_value(list->items[i]))
            return error_set(err, ISOTILE_ERR_INVALID, "--%s takes %s, not \"%s\"", flag, form,
                             list->items[i]);
    return ISOTILE_OK;
}

/* The trace, the page, and then the saved tensors. Either of the first two may be NULL. */
static const char *output_path(const struct options *options, size_t index) {
    if (index < 2)
        return index ? options->report_path : options->trace_path;
    return argument_value(options->saves.items[index - 2]);
}

static isotile_status check_output(const struct options *options, size_t index,
                                   isotile_error *err) {
    const char *path = output_path(options, index);
    if (!path)
        return ISOTILE_OK;
    if (!*path || strcmp(path, "-") == 0)
        return error_set(err, ISOTILE_ERR_INVALID,
                         "standard output gets the figures; give a file in place of \"%s\"", path);
    bool is_input = path_is_same_file(path, options->model);
    for (size_t i = 0; i < options->arguments.n_items; i++)
        is_input |= path_is_same_file(path, argument_value(options->arguments.items[i]));
    if (is_input)
        return error_set(err, ISOTILE_ERR_INVALID, "an output would replace the input %s", path);
    for (size_t i = 0; i < index; i++) {
        const char *other = output_path(options, i);
        if (other && (strcmp(path, other) == 0 || path_is_same_file(path, other)))
            return error_set(err, ISOTILE_ERR_INVALID, "two outputs would go to %s", path);
    }
    return ISOTILE_OK;
}

static isotile_status check(const struct options *options, isotile_error *err) {
    TRY(parse_grid(options->grid, (uint32_t[3]){0}, err));
    TRY(check_assignments("arg", &options->arguments, "NAME=VALUE", err));
    TRY(check_assignments("save", &options->saves, "NAME=FILE.npy", err));
    for (size_t i = 0; i < 2 + options->saves.n_items; i++)
        TRY(check_output(options, i, err));
    return cli_kernel_check_passes(options, err);
}

const struct command simulate_command = {
    .name = "simulate",
    .operands = "PROGRAM",
    .summary = "run and check a kernel on a model of an Ascend chip",
    .details = "Looks for races, deadlocks and other faults, and prints the modelled time and what "
               "limits\n"
               "it. PROGRAM is a pipe program, or TTIR with --target, and - is standard input.\n\n"
               "An --arg names a parameter, or gives its position from 0. A pointer takes a .npy "
               "file, or\n"
               "zeros such as f32[4x256]. Without one, an integer is 256, a float is 1, and a "
               "pointer has\n"
               "as many zeros as the kernel reaches. A finding makes the exit status 1.\n",
    .examples = "  isotile simulate exp.pipe --arg n_tiles=8 --report exp.html\n"
                "  isotile simulate exp.pipe --arg x=x.npy --arg n_tiles=8 --save x=exp.npy\n"
                "  isotile simulate matmul.ttir --target ascend-950 --grid 8,4 --trace t.json\n",
    .groups = FLAGS_SIMULATE | FLAGS_PASSES | FLAGS_ASCEND | FLAGS_JSON | FLAGS_HELP,
    .check = check,
    .run = run,
    .finds_wrong_usage = true,
};
