/* hub: turns a model argument into a local path, downloading into the Hugging Face cache if need
 * be. Several threads or processes may fetch the same model at once. */
#pragma once

#include "base/error.h"

struct hub_request {
    const char *model; /* owner/name[@revision][:quantisation], a folder or a .gguf file */
    bool skip_weights; /* the tokenizer, template and configuration are enough */
    bool refresh;      /* ask the hub even if the cache has the model */
    isotile_progress_fn progress;
    void *progress_user;
    bool is_adapter; /* a PEFT adapter is wanted, and no model */
};

/* Gives a folder in Hugging Face layout, or a GGUF file (the first part of a split one).
 * The caller frees `*path`. */
isotile_status hub_resolve(const struct hub_request *request, char **path, isotile_error *err);
