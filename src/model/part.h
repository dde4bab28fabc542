/* part: new tensors for some of a model's weights, by their Hugging Face names whatever the model
 * was read from. They are bound as a model that lacks the rest. Private to this layer. */
#pragma once

#include "model/model.h"

/* A zeroed struct is an empty part. */
struct part_of_model {
    struct model *model;
    /* For each weight of the whole, the one that stands for it, or NULL. If the whole's head is its
     * embedding, a further entry has what was given as the head. */
    const struct weight **matches;
};

/* Refuses a name, shape or type that the whole cannot have. The part borrows the tensors' names and
 * files. Close it whether or not this succeeds. */
isotile_status part_open(const struct model *whole, struct tensor_set set,
                         struct part_of_model *part, isotile_error *err);

/* The same for another model, which must have all the weights of the whole and compute alike. */
isotile_status part_open_whole(const struct model *whole, const char *path,
                               struct part_of_model *part, isotile_error *err);
void part_close(struct part_of_model *part);

/* Refuses Hugging Face's tensors where a GGUF file has other values, and not only other names. */
isotile_status part_check_form(const struct part_of_model *part, isotile_error *err);

/* Whether the part gives a tied head and its embedding different values. */
isotile_status part_compare_head(const struct model *whole, const struct part_of_model *part,
                                 bool *differs, isotile_error *err);

/* A name without what torch.compile and distributed wrappers put before it. */
const char *part_bare_name(const char *name);

/* Whether a bare name is of the parts of a model that see, hear, or predict further tokens. */
bool part_is_foreign(const char *name);

/* Refuses a NaN or an infinity in a float tensor. */
isotile_status part_check_finite(const struct stored_tensor *stored, isotile_error *err);

static inline size_t model_embedding_index(const struct model *model) {
    return (size_t)(model->roles[0][ROLE_EMBEDDING].weight - model->weights);
}
