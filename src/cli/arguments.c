#include "cli/arguments.h"

#include "cli/print.h"
#include "cli/scalars.h"

#include <stdlib.h>
#include <string.h>

enum {
    OFFSET_BITS = 44 /* parameter i points to the address (i + 1) << OFFSET_BITS */
};

const char *argument_value(const char *assignment) {
    const char *sign = strchr(assignment, '=');
    return sign && sign > assignment && sign[1] ? sign + 1 : NULL;
}

static void add_name(const isotile_kernel_info *kernel, size_t index, struct buf *out) {
    if (kernel->parameter_names[index])
        buf_puts(out, kernel->parameter_names[index]);
    else
        buf_printf(out, "%zu", index);
}

/* NAME is a parameter's name, or else its position. */
static isotile_status find_parameter(const isotile_kernel_info *kernel, const char *assignment,
                                     size_t *index, isotile_error *err) {
    size_t length = strcspn(assignment, "=");
    for (*index = 0; *index < kernel->n_parameters; ++*index) {
        const char *name = kernel->parameter_names[*index];
        if (name && strncmp(name, assignment, length) == 0 && !name[length])
            return ISOTILE_OK;
    }
    *index = strtoull(assignment, NULL, 10);
    if (strspn(assignment, "0123456789") == length && *index < kernel->n_parameters)
        return ISOTILE_OK;
    struct buf names = {0};
    for (size_t i = 0; i < kernel->n_parameters; i++) {
        buf_puts(&names, i ? ", " : "");
        add_name(kernel, i, &names);
    }
    error_write(err, ISOTILE_ERR_INVALID, "the kernel has no parameter \"%.*s\"; it has %s",
                (int)length, assignment, names.data ? names.data : "none");
    buf_free(&names);
    return ISOTILE_ERR_INVALID;
}

/* NULL for a pointer. */
static const struct scalar_type *type_of(const isotile_kernel_info *kernel, size_t index) {
    return scalar_find_type(kernel->parameter_types[index], strlen(kernel->parameter_types[index]));
}

/* `text` is NULL for the default. */
static isotile_status set(struct arguments *arguments, size_t index, const char *text,
                          size_t most_bytes, isotile_error *err) {
    const struct scalar_type *type = type_of(&arguments->kernel, index);
    struct cli_tensor *tensor = &arguments->tensors[index];
    if (type)
        return scalar_parse(type, text ? text : type->default_text, &arguments->bits[index], err);
    TRY(text ? cli_tensor_create(text, tensor, err)
             : cli_tensor_create_growing(most_bytes, tensor, err));
    uint64_t address = arguments->bits[index] = (uint64_t)(index + 1) << OFFSET_BITS;
    arguments->extents[index] = (isotile_extent){address, address + tensor->size_bytes};
    return ISOTILE_OK;
}

/* As with any flag, the last value counts. */
static isotile_status match(const isotile_kernel_info *kernel, const struct options *options,
                            const char **assignments, isotile_error *err) {
    size_t index;
    for (size_t i = 0; i < options->arguments.n_items; i++) {
        TRY(find_parameter(kernel, options->arguments.items[i], &index, err));
        assignments[index] = options->arguments.items[i];
    }
    for (size_t i = 0; i < options->saves.n_items; i++) {
        TRY(find_parameter(kernel, options->saves.items[i], &index, err));
        if (type_of(kernel, index))
            return error_set(err, ISOTILE_ERR_INVALID, "--save %s names an %s, and not a pointer",
                             options->saves.items[i], kernel->parameter_types[index]);
    }
    return ISOTILE_OK;
}

static void note_defaults(const isotile_kernel_info *kernel, const char *const *assignments) {
    struct buf defaults = {0};
    for (size_t i = 0; i < kernel->n_parameters; i++) {
        const struct scalar_type *type = type_of(kernel, i);
        if (!type || assignments[i])
            continue;
        buf_puts(&defaults, defaults.size ? ", " : "");
        add_name(kernel, i, &defaults);
        buf_printf(&defaults, "=%s", type->default_text);
    }
    if (defaults.size)
        print_note("Without an --arg: %s", defaults.data);
    buf_free(&defaults);
}

static isotile_status set_all(struct arguments *arguments, const struct options *options,
                              const char **assignments, isotile_error *err) {
    TRY(match(&arguments->kernel, options, assignments, err));
    for (size_t i = 0; i < arguments->kernel.n_parameters; i++) {
        const char *text = assignments[i] ? argument_value(assignments[i]) : NULL;
        isotile_status status = set(arguments, i, text, options->max_tensor_bytes, err);
        if (status != ISOTILE_OK && text)
            error_prefix(err, "--arg %.*s", (int)(text - assignments[i] - 1), assignments[i]);
        TRY(status);
    }
    note_defaults(&arguments->kernel, assignments);
    return ISOTILE_OK;
}

isotile_status arguments_create(const isotile_kernel *kernel, const struct options *options,
                                struct arguments *arguments, isotile_error *err) {
    *arguments = (struct arguments){{sizeof arguments->kernel}};
    isotile_kernel_get_info(kernel, &arguments->kernel);
    size_t n_items = arguments->kernel.n_parameters + 1;
    const char **assignments = calloc(n_items, sizeof *assignments);
    arguments->bits = calloc(n_items, sizeof *arguments->bits);
    arguments->extents = calloc(n_items, sizeof *arguments->extents);
    arguments->tensors = calloc(n_items, sizeof *arguments->tensors);
    isotile_status status =
        assignments && arguments->bits && arguments->extents && arguments->tensors
            ? set_all(arguments, options, assignments, err)
            : error_no_memory(err);
    free(assignments);
    return status;
}

void *arguments_reach(void *context, uint64_t address, size_t n_bytes) {
    struct arguments *arguments = context;
    uint64_t index = (address >> OFFSET_BITS) - 1;
    if (index >= arguments->kernel.n_parameters)
        return NULL;
    return cli_tensor_reach(&arguments->tensors[index], address - ((index + 1) << OFFSET_BITS),
                            n_bytes);
}

isotile_status arguments_save(const struct arguments *arguments, const struct options *options,
                              isotile_error *err) {
    for (size_t i = 0, index; i < options->saves.n_items; i++) {
        const char *assignment = options->saves.items[i];
        TRY(find_parameter(&arguments->kernel, assignment, &index, err));
        TRY(cli_tensor_save(&arguments->tensors[index], argument_value(assignment), err));
    }
    return ISOTILE_OK;
}

void arguments_close(struct arguments *arguments) {
    for (size_t i = 0; arguments->tensors && i < arguments->kernel.n_parameters; i++)
        cli_tensor_close(&arguments->tensors[i]);
    free(arguments->bits);
    free(arguments->extents);
    free(arguments->tensors);
}
