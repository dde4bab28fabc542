/* Opens the drafter that an engine's options name, and makes sure that it suits the model. */
#include "api/handles.h"

#include "model/dspark.h"

#include <stdlib.h>

static bool are_spelled_alike(const struct tokenizer *a, const struct tokenizer *b, int32_t id) {
    size_t n_a, n_b;
    const char *in_a = tokenizer_bytes(a, id, &n_a), *in_b = tokenizer_bytes(b, id, &n_b);
    return n_a == n_b && (n_a == 0 || memcmp(in_a, in_b, n_a) == 0);
}

/* Models of one family may pad their vocabularies differently, and name control tokens
 * otherwise. */
static isotile_status compare_vocabularies(const struct engine_parts *parts,
                                           const struct model *small, const struct tokenizer *own,
                                           isotile_error *err) {
    const struct tokenizer *theirs = parts->tokenizer->text;
    size_t n_own = min_size(small->config.n_vocab, tokenizer_size(own));
    size_t n_theirs = min_size(parts->model->config.n_vocab, tokenizer_size(theirs));
    if (n_own != n_theirs)
        return error_set(
            err, ISOTILE_ERR_INVALID,
            "the draft model %s has a vocabulary of %zu tokens, but %s has one of %zu; "
            "choose a model with the same tokenizer",
            small->path, n_own, parts->model->path, n_theirs);
    for (int32_t id = 0; (size_t)id < n_own; id++)
        if (!are_spelled_alike(own, theirs, id) &&
            !(tokenizer_is_control(own, id) && tokenizer_is_control(theirs, id)))
            return error_set(err, ISOTILE_ERR_INVALID,
                             "the draft model %s has another vocabulary than %s: they differ at "
                             "token %d; choose a model with the same tokenizer",
                             small->path, parts->model->path, (int)id);
    return ISOTILE_OK;
}

static isotile_status open_small_model(struct engine_parts *parts, const char *path,
                                       isotile_error *err) {
    struct model *small;
    isotile_tokenizer *tokenizer = NULL;
    TRY(model_open(path, api_model_options(&parts->options), &small, err));
    TRY(model_drafter_create(small, &parts->drafter, err));
    if (state_recurrent_layers(&small->config) && !state_recurrent_layers(&parts->model->config))
        return error_set(err, ISOTILE_ERR_UNSUPPORTED,
                         "the draft model %s has recurrent layers, but %s has none; choose a model "
                         "of the same family",
                         small->path, parts->model->path);
    if (!model_has_head(small))
        return error_set(err, ISOTILE_ERR_INVALID,
                         "%s is an embedding model, which cannot draft; choose a language model",
                         path);
    TRY(api_load_tokenizer(checkpoint_gguf(small->checkpoint), small->path, &tokenizer, err));
    isotile_status status = compare_vocabularies(parts, small, tokenizer->text, err);
    isotile_tokenizer_close(tokenizer);
    return status;
}

/* Eight bits cost a drafter next to nothing in accepted drafts. */
static isotile_status open_dspark(struct engine_parts *parts, const char *path,
                                  isotile_error *err) {
    struct dspark *dspark;
    enum dtype type = DTYPE_Q8_0;
    if (parts->options.weights && dtype_parse(parts->options.weights, &type) && type != DTYPE_F32 &&
        type != DTYPE_Q4_0)
        type = DTYPE_Q8_0;
    TRY(dspark_open(path, parts->model, type, &dspark, err));
    return dspark_drafter_create(dspark, &parts->drafter, err);
}

static isotile_status open_model(struct engine_parts *parts, const char *path, isotile_error *err) {
    bool is_dspark;
    TRY(dspark_is_in(path, &is_dspark, err));
    return (is_dspark ? open_dspark : open_small_model)(parts, path, err);
}

isotile_status api_open_drafter(struct engine_parts *parts, isotile_error *err) {
    /* Only on the CPU has the n-gram drafter been measured never to lose. */
    const char *name = parts->options.draft  ? parts->options.draft
                       : parts->device->host ? "none"
                                             : "ngram";
    char *path = NULL;
    bool is_dspark;
    TRY(dspark_is_in(parts->model->path, &is_dspark, err));
    if (is_dspark) /* DeepSpec's layout passes for a model */
        return error_set(err, ISOTILE_ERR_INVALID,
                         "%s is a drafter, which cannot run alone; name its target as the model, "
                         "and give it to --draft",
                         parts->model->path);
    if (strcmp(name, "none") == 0 || !model_has_head(parts->model))
        return ISOTILE_OK;
    if (strcmp(name, "ngram") == 0)
        return ngram_drafter_create(&parts->drafter, err);
    isotile_status status = api_locate(name, parts->options.hub, true, &path, err);
    if (status == ISOTILE_OK)
        status = open_model(parts, path, err);
    else
        error_prefix(err, "--draft takes none, ngram or a model");
    free(path);
    return status;
}
