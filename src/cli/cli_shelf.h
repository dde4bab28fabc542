/* cli_shelf: the models that `serve` is given, and how they share the memory.
 *
 * Each loaded model is charged its weights, its working memory and the whole budget of its KV
 * cache, touched or not. Its context does not depend on which others are loaded. */
#pragma once

#include "cli/cli_service.h"
#include "serve/shelf.h"

#include <stdatomic.h>

/* A zeroed struct is closed. */
struct cli_shelf {
    const struct options *options;
    struct shelf *shelf;
    struct named_model *models;
    const char **names;
    size_t n_models;
    struct buf template_source; /* read once, so that every load has the same */
    char settings[2 * SERVICE_FINGERPRINT_BYTES + 1];
    uint64_t all_bytes, charged_bytes;
    uint64_t least_free_bytes; /* of the host, below which idle models go */
    isotile_hub_options hub;
    atomic_bool is_closing;
};

/* Refuses operands and flags that do not go together. */
isotile_status cli_shelf_check(const struct options *options, isotile_error *err);

/* Loads the model if there is only one and it is to stay. Close the shelf whatever the result. */
isotile_status cli_shelf_open(const struct options *options, struct cli_shelf *shelf,
                              isotile_error *err);
void cli_shelf_close(struct cli_shelf *shelf);

/* As cli_model_follow. */
isotile_status cli_shelf_follow(const struct options *options, isotile_error *err);

/* Logs when a loaded model's KV store fails, and when it is back. From one thread. */
void cli_shelf_watch_stores(struct cli_shelf *shelf);
