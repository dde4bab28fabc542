/* catalog: a checkpoint's tensors by our spelling of their names, which has no root, and which of
 * them have been asked for. Private to this layer. */
#pragma once

#include "base/arena.h"
#include "formats/checkpoint.h"
#include "model/config.h"

enum {
    CATALOG_NAME_BYTES = 256 /* a longer name is none of ours, and may be cut */
};

struct catalog {
    const struct tensor_names *names;
    struct catalog_entry *entries;
    size_t n_entries;
    uint64_t renamings; /* a bit for each that some name needed */
    bool has_root;
    struct arena arena;
};

/* Takes a zeroed struct, which must be freed whether or not this succeeds. */
isotile_status catalog_init(struct catalog *catalog, const struct checkpoint *checkpoint,
                            const struct tensor_names *names, isotile_error *err);
void catalog_free(struct catalog *catalog);

/* The tensor whose name is the two parts, or NULL. */
const struct stored_tensor *catalog_take(struct catalog *catalog, const char *stem,
                                         const char *suffix);

/* Turns a name of ours into the spelling of the checkpoint's other tensors, for a message. */
void catalog_respell(const struct catalog *catalog, char name[CATALOG_NAME_BYTES], bool is_in_root);

/* A weight that we would ignore means that the model is not quite what we take it for. */
isotile_status catalog_refuse_unused(const struct catalog *catalog,
                                     const struct model_config *config, bool has_only_ours,
                                     isotile_error *err);
