/* checkpoint: all tensors of a model by name, whatever files hold them: a folder of safetensors
 * (one file, or shards with an index) or a GGUF file (whole, or any one part of a split).
 * The handle keeps the files open and owns all that it returns. Any thread may read it. */
#pragma once

#include "formats/gguf.h"

struct checkpoint;

isotile_status checkpoint_open(const char *path, struct checkpoint **checkpoint,
                               isotile_error *err);
/* Of tensors whose names and files the caller keeps. */
isotile_status checkpoint_create(struct tensor_set set, struct checkpoint **checkpoint,
                                 isotile_error *err);
void checkpoint_close(struct checkpoint *checkpoint);

/* The GGUF file that has the metadata, or NULL for safetensors. */
const struct gguf *checkpoint_gguf(const struct checkpoint *checkpoint);

/* Sorted by name. */
const struct stored_tensor *checkpoint_tensors(const struct checkpoint *checkpoint,
                                               size_t *n_tensors);

/* NULL if there is no such tensor. */
const struct stored_tensor *checkpoint_find(const struct checkpoint *checkpoint, const char *name);
