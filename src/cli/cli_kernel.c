#include "cli/cli_kernel.h"

#include "base/file.h"
#include "cli/flags.h"

isotile_status cli_kernel_read(const struct options *options, struct cli_kernel *kernel,
                               isotile_error *err) {
    const char *path = input_path(options->model);
    *kernel = (struct cli_kernel){.settings = options->kernel};
    for (size_t i = 0; i < options->disabled.n_items; i++)
        buf_printf(&kernel->disabled, "%s,", options->disabled.items[i]);
    kernel->settings.size = sizeof kernel->settings;
    kernel->settings.source_name = path ? path : "standard input";
    kernel->settings.disable = kernel->disabled.data;
    kernel->settings.flags = (options->check_bounds ? ISOTILE_CHECK_BOUNDS : 0) |
                             (options->reassociate ? ISOTILE_REASSOCIATE : 0) |
                             (options->disjoint_tensors ? ISOTILE_DISJOINT_TENSORS : 0);
    TRY(kernel->disabled.failed ? error_no_memory(err) : file_read_lines(path, &kernel->text, err));
    return kernel->text.size
               ? ISOTILE_OK
               : error_set(err, ISOTILE_ERR_FORMAT, "%s is empty", kernel->settings.source_name);
}

void cli_kernel_close(struct cli_kernel *kernel) {
    buf_free(&kernel->text);
    buf_free(&kernel->disabled);
}

/* An empty text is refused only after the names of the passes have been accepted. */
static isotile_status check_passes(const char *target, const char *disable, const char *last_pass,
                                   isotile_error *err) {
    char *text;
    isotile_kernel_options settings = {sizeof settings, .target = target, .disable = disable,
                                       .last_pass = last_pass};
    isotile_status status = isotile_kernel_translate("", 0, &settings, &text, err);
    return status == ISOTILE_ERR_INVALID ? status : ISOTILE_OK;
}

isotile_status cli_kernel_check_passes(const struct options *options, isotile_error *err) {
    for (size_t i = 0; i < options->disabled.n_items; i++)
        TRY(check_passes(options->kernel.target, options->disabled.items[i], NULL, err));
    return check_passes(options->kernel.target, NULL, options->kernel.last_pass, err);
}

const char *cli_kernel_given_flag(const struct options *options, unsigned groups) {
    for (const struct flag *flag = flags; flag < flags + n_flags; flag++)
        if ((flag->group & groups) && flag_is_given(options, flag))
            return flag->name;
    return NULL;
}
