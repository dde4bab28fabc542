#include "model/model.h"

#include "model/bind.h"
#include "model/revision.h"
#include "ops/convert.h"

#include <stdlib.h>

static isotile_status parse_weight_type(const char *name, enum dtype *type, isotile_error *err) {
    *type = DTYPE_COUNT;
    if (!name ||
        (dtype_parse(name, type) && convert_can_encode(*type) && *type != DTYPE_FP8_SEPARATE))
        return ISOTILE_OK;
    return error_set(err, ISOTILE_ERR_INVALID,
                     "--weights cannot be \"%.60s\"; choose f32, f16, bf16, fp8, q8_0 or q4_0",
                     name);
}

static isotile_status read_headers(struct model *model, enum dtype type, isotile_error *err) {
    if (adapter_is_in(model->path))
        return error_set(err, ISOTILE_ERR_INVALID,
                         "%s is an adapter; name its base as the model, and give it to --lora",
                         model->path);
    /* A folder's config comes first, since an unknown architecture explains everything else. */
    bool has_config = path_is_folder(model->path) && folder_has(model->path, "config.json");
    if (has_config)
        TRY(config_from_folder(model->path, &model->config, err));
    TRY(checkpoint_open(model->path, &model->checkpoint, err));
    const struct gguf *gguf = checkpoint_gguf(model->checkpoint);
    if (gguf)
        TRY(config_from_gguf(gguf, &model->config, err));
    else if (!has_config)
        return error_set(err, ISOTILE_ERR_NOT_FOUND,
                         "%s has no config.json; give a whole folder in Hugging Face layout",
                         model->path);
    TRY(gguf ? pooling_from_gguf(gguf, &model->pooling, err)
             : pooling_from_folder(model->path, &model->pooling, err));
    return model_bind(model, type, err);
}

static void separate_scales(struct model *model) {
    for (struct weight *w = model->weights; w < model->weights + model->n_weights; w++)
        w->tensor.type = w->tensor.type == DTYPE_FP8 ? DTYPE_FP8_SEPARATE : w->tensor.type;
}

isotile_status model_open(const char *path, struct model_options options, struct model **out,
                          isotile_error *err) {
    *out = NULL;
    enum dtype type;
    TRY(parse_weight_type(options.weights, &type, err));
    bool is_separate = options.fp8_scales && strcmp(options.fp8_scales, "co-located") != 0;
    if (is_separate && strcmp(options.fp8_scales, "separate") != 0)
        return error_set(err, ISOTILE_ERR_INVALID,
                         "--fp8-scales cannot be \"%.60s\"; choose co-located or separate",
                         options.fp8_scales);
    struct model *model = calloc(1, sizeof *model);
    if (!model)
        return error_no_memory(err);
    model->path = strdup(path);
    model->context = options.context;
    isotile_status status = model->path ? read_headers(model, type, err) : error_no_memory(err);
    model->converts = type != DTYPE_COUNT;
    if (status == ISOTILE_OK && options.adapter)
        status =
            adapter_open(&(struct adapter_source){options.adapter}, model, &model->adapter, err);
    if (model->adapter)
        adapter_attach(model->adapter, model);
    if (status == ISOTILE_OK && is_separate)
        separate_scales(model);
    if (status == ISOTILE_OK)
        *out = model;
    else
        model_close(model);
    return status;
}

void model_close(struct model *model) {
    if (!model)
        return;
    block_release(model->memory);
    revision_close(model->revision);
    adapter_close(model->adapter);
    checkpoint_close(model->checkpoint);
    arena_free(&model->arena);
    free(model->path);
    free(model);
}

void model_keep_slots(struct model *model, size_t first_slot, size_t n_slots) {
    model->first_slot = first_slot;
    for (struct weight *w = model->weights; w < model->weights + model->n_weights; w++)
        w->tensor.shape[2] = w->is_expert ? n_slots : w->tensor.shape[2];
}
