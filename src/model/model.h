/* model: a model's config, and where each of its weights lies in its files and on the device.
 *
 * Opening reads the headers and checks every tensor's name, shape and type, so that nothing large
 * is allocated for a model that cannot run. Loading then reads the weights. A loaded model does not
 * change. Close it before the allocator that it was loaded with. */
#pragma once

#include "base/hash.h"
#include "formats/checkpoint.h"
#include "model/config.h"
#include "runtime/allocator.h"

struct weight {
    struct tensor tensor; /* a matrix in the device's layout, or a vector as one F32 row */
    bool is_matrix;

    const struct stored_tensor *stored;
    size_t first_output; /* within a tensor that holds several weights */
    bool is_transposed;
    const int32_t *picked_outputs; /* if not NULL, the stored output of each of its own */
    size_t paired_head; /* if not 0, the size of heads whose RoPE pairs lie side by side */
};

struct weight_pair {
    const struct weight *weight, *bias; /* NULL if absent */
};

struct model {
    char *path;
    struct model_config config;
    struct checkpoint *checkpoint;

    struct weight *weights; /* in the order of their use */
    size_t n_weights;
    struct weight_pair (*roles)[ROLE_COUNT]; /* by layer; layer 0 also has the model's own */

    float frequencies[MAX_HEAD_SIZE / 2]; /* of RoPE */
    struct tensor device_frequencies;
    struct block *memory;
};

/* `convert_to` names the type that the matrices get, or is NULL to keep them as stored. */
isotile_status model_open(const char *path, const char *convert_to, struct model **model,
                          isotile_error *err);
void model_close(struct model *model);

/* The device memory that loading takes. */
size_t model_device_bytes(const struct model *model, struct device *device);

isotile_status model_load(struct model *model, struct allocator *allocator, struct stream *stream,
                          isotile_error *err);

/* Adds the config, the weights' types and their content. The content's digest is cached on disk by
 * the identity of the files. */
isotile_status model_hash(const struct model *model, struct hasher *hasher, isotile_error *err);
