/* settings: what the environment says about the hub and its cache, read as huggingface_hub reads
 * it. An empty variable counts as unset. */
#pragma once

#include "base/error.h"

struct hub_settings {
    char *cache_root;
    char *endpoint;              /* an http or https URL without a final slash */
    char *token;                 /* NULL if there is none */
    isotile_error token_problem; /* why its file gave none */
    const char *ca_bundle;       /* NULL: the system's certificates */
    bool is_offline;
    double query_seconds;    /* how long the hub may stay silent when asked about a file */
    double download_seconds; /* and while it sends one */
};

/* Call settings_free afterwards, whatever the result. */
isotile_status settings_read(struct hub_settings *settings, isotile_error *err);
void settings_free(struct hub_settings *settings);
