/* model: a model's config, and where each of its weights lies in its files and on the device.
 *
 * Opening reads the headers and checks every tensor's name, shape and type, so that nothing large
 * is allocated for a model that cannot run. Loading then reads the weights. A loaded model does not
 * change, but for revisions (revision.h) and experts that move between ranks. Close it before the
 * allocator that it was loaded with. */
#pragma once

#include "base/arena.h"
#include "base/hash.h"
#include "formats/checkpoint.h"
#include "model/config.h"
#include "model/origin.h"
#include "model/pooling.h"
#include "runtime/allocator.h"

/* Where a weight's outputs lie among the stored ones: from `first` on, and if there is a run, in
 * runs of so many that begin `stride` apart. */
struct output_map {
    size_t first, run, stride;
    bool is_paired; /* a run is stored with its RoPE pairs side by side, and we have its halves */
};

struct weight {
    struct tensor tensor; /* a matrix in the device's layout, or F32 rows; or a stack of either */
    bool is_matrix;
    bool is_expert; /* a stack that holds only this rank's slots */
    bool adds_one;

    const struct origin *origins; /* one, or one for each member */
    size_t n_origins, n_members;
    size_t member_rows; /* from one member to the next, within one tensor */
    struct output_map map;
    bool is_transposed;
    const int32_t *picked_outputs; /* if not NULL, the stored output of each of its own */
    size_t index_limit;            /* if not 0, its values are whole numbers below this */
    const struct patch *patch;     /* an adapter's, or NULL */
};

static inline const struct origin *weight_origin(const struct weight *weight, size_t member) {
    return weight->origins + (weight->n_origins > 1 ? member : 0);
}

/* A loaded model's weights have all. Those that replace them may have some, or none. */
static inline bool weight_has_member(const struct weight *weight, size_t member) {
    return weight->patch || (weight->origins && weight_origin(weight, member)->values);
}

struct weight_list {
    const struct weight *weights;
    size_t n_weights;
};

struct weight_pair {
    const struct weight *weight, *bias; /* NULL if absent */
};

struct model {
    char *path;
    struct model_config config;
    struct pooling pooling;
    struct checkpoint *checkpoint;

    struct arena arena;
    struct weight *weights; /* in the order of their use */
    size_t n_weights;
    struct weight_pair (*roles)[ROLE_COUNT]; /* by layer; layer 0 also has the model's own */
    size_t first_slot; /* this rank's among those of all ranks, for the experts */

    size_t context; /* as in its options */
    float frequencies[N_ROPES][MAX_HEAD_SIZE / 2];
    struct tensor device_frequencies[N_ROPES]; /* absent if no layer has that RoPE */
    struct block *memory;

    bool is_part;              /* any weight may be absent: see part.h */
    bool converts;             /* a type was asked for */
    struct adapter *adapter;   /* that it was loaded with, or NULL */
    struct revision *revision; /* the latest, or NULL */
};

struct model_options {
    const char *weights;    /* names the type that the matrices get; NULL keeps them as stored */
    const char *fp8_scales; /* "co-located" or "separate"; NULL is the first */
    const char *adapter;    /* the folder of one to merge in, or NULL */
    size_t context; /* that the user asked for, which picks LongRoPE's factors; 0: the stated one */
};

isotile_status model_open(const char *path, struct model_options options, struct model **model,
                          isotile_error *err);
void model_close(struct model *model);

/* Without one, as an embedding model may be, it gives hidden states and no logits. */
static inline bool model_has_head(const struct model *model) {
    return model->roles[0][ROLE_HEAD].weight;
}

/* The longest context for which LongRoPE takes its short factors; 0 without LongRoPE. */
static inline size_t model_short_context(const struct model *model) {
    const struct rope_config *rope = &model->config.ropes[MAIN_ROPE];
    return rope->scaling == ROPE_LONG ? rope->original_context : 0;
}

/* Before loading: of each layer's experts, the model is to hold only `n_slots`, from `first_slot`
 * on. Slot s begins with expert s modulo their number. */
void model_keep_slots(struct model *model, size_t first_slot, size_t n_slots);

/* The device memory that loading takes, and the part of it that is experts. */
size_t model_device_bytes(const struct model *model, struct device *device);
size_t model_expert_bytes(const struct model *model, struct device *device);

/* Whether the device gives it the CPU's bits. */
bool model_is_portable(const struct model *model, const struct device *device);

isotile_status model_load(struct model *model, struct allocator *allocator, struct stream *stream,
                          isotile_error *err);

/* Reads weights into the places on the device that their tensors have. */
isotile_status model_write(const struct model *model, struct weight_list list,
                           struct stream *stream, isotile_error *err);

/* Adds the config, the weights' types, their content and any adapter. The content's digest is
 * cached on disk by the identity of the files. */
isotile_status model_hash(const struct model *model, struct hasher *hasher, isotile_error *err);
