/* stored_tensor: where a tensor lies in a model file. */
#pragma once

#include "base/dtype.h"
#include "base/file.h"

enum {
    STORED_MAX_DIMS = 8
};

struct stored_tensor {
    const char *name;
    const char *type_name; /* as the format spells it, for messages */
    bool is_supported;     /* false: `type` and `n_bytes` mean nothing */
    enum dtype type;
    size_t n_dims;
    size_t shape[STORED_MAX_DIMS]; /* outermost first, as in PyTorch; rows are contiguous */
    const struct file *file;
    uint64_t offset; /* from the start of the file; offset + n_bytes lies within it */
    uint64_t n_bytes;
};

/* Tensors that belong together, all borrowed. */
struct tensor_set {
    const char *name; /* for messages */
    const struct stored_tensor *tensors;
    size_t n_tensors;
};
