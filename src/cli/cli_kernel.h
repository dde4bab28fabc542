/* cli_kernel: the kernel that the command line names, with the options that its flags give. */
#pragma once

#include "base/buf.h"
#include "cli/command.h"

struct cli_kernel {
    struct buf text;
    struct buf disabled;
    isotile_kernel_options settings;
};

/* Close `kernel` whatever the result. */
isotile_status cli_kernel_read(const struct options *options, struct cli_kernel *kernel,
                               isotile_error *err);
void cli_kernel_close(struct cli_kernel *kernel);

/* Refuses passes that the target lacks. */
isotile_status cli_kernel_check_passes(const struct options *options, isotile_error *err);

/* The name of a flag of these groups that was given, or NULL. */
const char *cli_kernel_given_flag(const struct options *options, unsigned groups);
