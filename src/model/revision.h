/* revision: new values for some or all weights of a loaded model, written over the old ones.
 *
 * Preparing one reads and checks all that is new, and changes nothing. Writing it needs no second
 * copy on the device, and each weight keeps its type and its place, so no graph is built again.
 *
 * The model then keeps the revision, which knows where each weight came from. An adapter is merged
 * into those origins, so it takes the place of an earlier one. Tensors that were only lent are not
 * kept. One thread at a time, while no other hashes the model. */
#pragma once

#include "model/adapter.h"

/* All is borrowed until the revision has been written or closed. */
struct revision_source {
    const char *path;          /* a whole model, or NULL */
    struct tensor_set tensors; /* in its place; it has no name if there are none */
    const struct adapter_source *adapter;
    bool drops_adapter;
};

struct revision;

isotile_status revision_prepare(const struct model *model, const struct revision_source *source,
                                struct revision **revision, isotile_error *err);
void revision_close(struct revision *revision);

/* Takes over the revision. Nothing may run on the stream meanwhile. A drafter's network, which may
 * be NULL, gets the rows that it has copied from the head. A failure halfway leaves the model
 * torn: of no use until a revision has replaced all its weights. */
isotile_status revision_write(struct revision *revision, struct model *model,
                              const struct model *drafter, struct stream *stream,
                              isotile_error *err);
bool model_is_torn(const struct model *model);

/* For the hash: the model's weights with their present origins, and the digest of those. */
struct weight_list revision_weights(const struct revision *revision);
struct digest revision_content(const struct revision *revision);
