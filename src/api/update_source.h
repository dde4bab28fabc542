/* update_source: opens what an isotile_update names. Private to this layer. */
#pragma once

#include "formats/safetensors.h"
#include "model/revision.h"

/* A zeroed struct is empty. It borrows from the update, and must not move. */
struct update_source {
    struct revision_source revision;
    struct adapter_source adapter;
    char *path, *adapter_path;
    struct checkpoint *shards;
    struct safetensors *file;
    struct arena arena;
};

/* Close it whether or not this succeeds. */
isotile_status update_source_open(const isotile_update *update, struct update_source *source,
                                  isotile_error *err);
void update_source_close(struct update_source *source);
