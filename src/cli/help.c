#include "cli/help.h"

#include "cli/flags.h"

#include <stdio.h>
#include <string.h>

enum {
    NAME_COLUMNS = 26
};

static const char model_help[] =
    "MODEL is a Hugging Face name (owner/name[@revision], or owner/name:Q4_K_M for a\n"
    "repository of GGUF files), a folder in Hugging Face layout, or a .gguf file.\n";

static const struct {
    unsigned groups;
    const char *title;
} sections[] = {
    {~(unsigned)(FLAGS_FORM | FLAGS_SAMPLING | FLAGS_ENGINE | FLAGS_RANKS | FLAGS_ASCEND),
     "Options"},
    {FLAGS_ASCEND, "Compiling for Ascend"},
    {FLAGS_FORM, "The form of the reply (at most one of these)"},
    {FLAGS_SAMPLING, "Sampling (what is not given keeps the model's own default)"},
    {FLAGS_ENGINE, "Engine"},
    {FLAGS_RANKS, "Under mpirun"},
};

void help_overview(struct buf *out, const struct command *const *commands, size_t n_commands) {
    buf_puts(out, "Run language models, with the same bits for the same seed.\n\n"
                  "Usage: isotile COMMAND [ARGUMENTS] [OPTIONS]\n"
                  "       isotile COMMAND --help\n"
                  "       isotile --version\n\nCommands:\n");
    for (size_t i = 0; i < n_commands; i++) {
        char usage[64];
        snprintf(usage, sizeof usage, "%s %s", commands[i]->name, commands[i]->operands);
        buf_printf(out, "  %-*s%s\n", NAME_COLUMNS, usage, commands[i]->summary);
    }
    buf_printf(out,
               "\n%s\nExamples:\n"
               "  isotile run " EXAMPLE_MODEL " \"Why is the sky blue?\"\n"
               "  isotile chat " EXAMPLE_MODEL "\n",
               model_help);
}

static void describe_flag(struct buf *out, const struct flag *flag) {
    char usage[64];
    const char letter[] = {'-', flag->letter, ',', ' ', '\0'};
    snprintf(usage, sizeof usage, "%s--%s %s", flag->letter ? letter : "", flag->name,
             flag->value ? flag->value : "");
    buf_printf(out, "  %-*s%s\n", NAME_COLUMNS, usage, flag->help);
    if (!flag->choices)
        return;
    buf_printf(out, "  %*sone of: ", NAME_COLUMNS, "");
    for (const char *const *choice = flag->choices; *choice; choice++)
        buf_printf(out, "%s%s", *choice, choice[1] ? ", " : "\n");
}

void help_command(struct buf *out, const struct command *command) {
    buf_printf(out, "Usage: isotile %s %s%s[OPTIONS]\n\n%s", command->name, command->operands,
               command->operands[0] ? " " : "", command->details);
    if (strstr(command->operands, "MODEL"))
        buf_printf(out, "\n%s", model_help);
    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        unsigned groups = sections[i].groups & command->groups;
        if (groups)
            buf_printf(out, "\n%s:\n", sections[i].title);
        for (const struct flag *flag = flags; flag < flags + n_flags; flag++) {
            if (flag->group & groups)
                describe_flag(out, flag);
        }
    }
    buf_printf(out, "\nExamples:\n%s", command->examples);
}
