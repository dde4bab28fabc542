/* choose: which files of a repository make up the model that a name means.
 * A listing is a JSON object whose keys are the repository's files. Nothing here does any I/O. */
#pragma once

#include "base/json.h"
#include "hub/name.h"

#define SHARD_INDEX "model.safetensors.index.json"

/* A zeroed struct is an empty choice. */
struct hub_choice {
    /* Those that no model can do without come last. So even without a listing, a download that was
     * interrupted does not look complete. */
    char **files;
    size_t n_files, capacity;
    bool is_gguf;    /* the model is files[0] and not the folder */
    bool is_sharded; /* the shards that SHARD_INDEX names are yet to be added */
};

isotile_status choose_files(const struct hub_name *name, json_t *listing, bool skip_weights,
                            struct hub_choice *choice, isotile_error *err);

isotile_status choose_adapter(const struct hub_name *name, json_t *listing,
                              struct hub_choice *choice, isotile_error *err);

/* Adds the shards that the index at `path` names. */
isotile_status choose_shards(const char *path, struct hub_choice *choice, isotile_error *err);

void hub_choice_free(struct hub_choice *choice);

/* Walks the names that decide what is chosen from a folder, and gives NULL past their end. */
const char *choose_candidate(size_t index);
