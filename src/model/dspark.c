#include "model/dspark.h"

#include "model/bind.h"

#include <stdlib.h>

/* The tensor d2t has each id less its index. */
static isotile_status read_token_ids(struct dspark *dspark, isotile_error *err) {
    const struct model *model = dspark->backbone;
    const struct stored_tensor *stored = checkpoint_find(model->checkpoint, "d2t");
    size_t n = dspark->n_draft_vocab;
    if (n == model->config.n_vocab)
        return ISOTILE_OK;
    if (!stored || strcmp(stored->type_name, "I64") != 0 || stored->n_bytes != n * sizeof(int64_t))
        return error_set(err, ISOTILE_ERR_FORMAT,
                         "%s has a draft vocabulary of %zu, but no tensor d2t of as many I64",
                         model->path, n);
    uint64_t *offsets = malloc(n * sizeof *offsets);
    int32_t *ids = dspark->token_ids = calloc(n + DSPARK_ID_PADDING, sizeof *ids);
    isotile_status status =
        offsets && ids ? file_read_at(stored->file, stored->offset, offsets, stored->n_bytes, err)
                       : error_no_memory(err);
    for (size_t i = 0; status == ISOTILE_OK && i < n; i++) {
        ids[i] = (int32_t)(i + offsets[i]);
        if (i + offsets[i] >= model->config.n_vocab || (i > 0 && ids[i] <= ids[i - 1]))
            status = error_set(err, ISOTILE_ERR_FORMAT,
                               "%s: the ids that d2t gives must ascend within the target's "
                               "vocabulary, and number %zu does not",
                               model->path, i);
    }
    free(offsets);
    return status;
}

/* With a vocabulary of its own, it gets those rows of the target's head. */
static struct weight_pair borrowed_head(struct dspark *dspark, const struct model *target,
                                        enum dtype type) {
    struct weight_pair head = target->roles[0][ROLE_HEAD];
    if (!dspark->token_ids)
        return head;
    struct weight *own = &dspark->backbone->weights[dspark->backbone->n_weights++];
    *own = *head.weight;
    own->tensor = tensor_matrix(NULL, type, dspark->n_draft_vocab, target->config.width);
    own->picked_outputs = dspark->token_ids;
    return (struct weight_pair){own};
}

static isotile_status bind(struct dspark *d, const struct model *target, enum dtype type,
                           isotile_error *err) {
    size_t width = target->config.width, n_vocab = target->config.n_vocab, rank = d->markov_rank;
    enum presence markov = rank ? REQUIRED : ABSENT;
    enum presence confidence = d->has_confidence ? REQUIRED : ABSENT;
    const struct named_weight others[] = {
        {"embed_tokens.weight", n_vocab, width, IF_STORED, false, &d->embedding.weight},
        {"lm_head.weight", d->n_draft_vocab, width, IF_STORED, false, &d->head.weight},
        {"fc.weight", width, d->n_taps * width, REQUIRED, false, &d->fusion.weight},
        {"hidden_norm.weight", width, 0, REQUIRED, false, &d->context_norm.weight},
        {"markov_head.markov_w1.weight", n_vocab, rank, markov, false, &d->markov_in.weight},
        {"markov_head.markov_w2.weight", d->n_draft_vocab, rank, markov, false,
         &d->markov_out.weight},
        {"confidence_head.proj.weight", 1, width + rank * d->has_markov_confidence, confidence,
         true, &d->confidence.weight},
        {"confidence_head.proj.bias", 1, 0, confidence, true, &d->confidence.bias},
    };
    TRY(model_bind_backbone(d->backbone, type, others, COUNT_OF(others), err));
    if (!d->embedding.weight)
        d->embedding = target->roles[0][ROLE_EMBEDDING];
    if (!d->head.weight)
        d->head = borrowed_head(d, target, type);
    return ISOTILE_OK;
}

static isotile_status read_headers(struct dspark *dspark, const char *folder,
                                   const struct model *target, enum dtype type,
                                   isotile_error *err) {
    struct model *model = dspark->backbone = calloc(1, sizeof *model);
    if (!model || !(model->path = strdup(folder)))
        return error_no_memory(err);
    TRY(dspark_read_config(folder, target, dspark, err));
    TRY(checkpoint_open(folder, &model->checkpoint, err));
    TRY(read_token_ids(dspark, err));
    return bind(dspark, target, type, err);
}

isotile_status dspark_open(const char *folder, const struct model *target, enum dtype type,
                           struct dspark **out, isotile_error *err) {
    struct dspark *dspark = calloc(1, sizeof *dspark);
    isotile_status status =
        dspark ? read_headers(dspark, folder, target, type, err) : error_no_memory(err);
    *out = status == ISOTILE_OK ? dspark : NULL;
    if (!*out)
        dspark_close(dspark);
    return status;
}

void dspark_close(struct dspark *dspark) {
    if (!dspark)
        return;
    model_close(dspark->backbone);
    free(dspark->token_ids);
    free(dspark);
}
