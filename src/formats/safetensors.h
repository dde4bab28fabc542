/* safetensors: the tensor directory of one safetensors file.
 * Opening checks every shape and offset against the file's size and reads no tensor data.
 * The handle owns all that it returns, and any thread may read it. */
#pragma once

#include "formats/stored_tensor.h"

struct safetensors;

isotile_status safetensors_open(const char *path, struct safetensors **safetensors,
                                isotile_error *err);
/* The same for a file's bytes, which it borrows, as it does the name for messages. */
isotile_status safetensors_open_memory(const char *name, const void *bytes, size_t n_bytes,
                                       struct safetensors **safetensors, isotile_error *err);
void safetensors_close(struct safetensors *safetensors);

/* Sorted by name. */
const struct stored_tensor *safetensors_tensors(const struct safetensors *safetensors,
                                                size_t *n_tensors);
