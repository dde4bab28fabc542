/* parse: turns a command's arguments into options. Every error means wrong usage. */
#pragma once

#include "cli/command.h"

/* `arguments` follow the command's name and end with NULL. Call options_free whatever the result.
 */
isotile_status options_parse(const struct command *command, char **arguments,
                             struct options *options, isotile_error *err);
void options_free(struct options *options);

/* The name that a mistyped word most likely meant. Start with only the first two set. */
struct suggestion {
    const char *word;
    size_t n_bytes;
    const char *best;  /* NULL if no name is close */
    const char *rival; /* another that is as close, or NULL */
    size_t distance;
};

void suggestion_offer(struct suggestion *suggestion, const char *name);
