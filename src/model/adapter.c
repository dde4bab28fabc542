#include "model/adapter.h"

#include "base/saved_text.h"
#include "formats/safetensors.h"
#include "model/adapter_tensors.h"
#include "model/digest.h"
#include "model/merge.h"
#include "model/part.h"
#include "model/product.h"
#include "ops/convert.h"

#include <stdlib.h>

#define ADAPTER_CONFIG_FILE "adapter_config.json"
#define TENSORS_FILE "adapter_model.safetensors"

struct adapter {
    struct arena arena;
    struct adapter_config config;
    struct safetensors *file; /* NULL unless it is from a folder */
    struct part_of_model parts[N_ADAPTER_USES];
    struct patch *patches; /* as a part's matches */
    bool unties;
};

bool adapter_is_in(const char *path) {
    return path_is_folder(path) && folder_has(path, ADAPTER_CONFIG_FILE) &&
           !folder_has(path, "model.safetensors") &&
           !folder_has(path, "model.safetensors.index.json");
}

static const char *path_in(struct adapter *adapter, const char *folder, const char *name) {
    char *path = str_format("%s/%s", folder, name);
    const char *kept = path ? arena_copy(&adapter->arena, path, strlen(path)) : NULL;
    free(path);
    return kept;
}

static isotile_status read_folder(struct adapter *adapter, const char *folder,
                                  struct tensor_set *set, isotile_error *err) {
    if (!folder_has(folder, ADAPTER_CONFIG_FILE))
        return error_set(err, ISOTILE_ERR_NOT_FOUND,
                         "%s has no " ADAPTER_CONFIG_FILE "; give the folder that PEFT's "
                         "save_pretrained() wrote",
                         folder);
    adapter->config.where = path_in(adapter, folder, ADAPTER_CONFIG_FILE);
    set->name = path_in(adapter, folder, TENSORS_FILE);
    if (!adapter->config.where || !set->name)
        return error_no_memory(err);
    TRY(json_read_object(adapter->config.where, &adapter->config.json, err));
    TRY(adapter_config_read(&adapter->config, err));
    if (!folder_has(folder, TENSORS_FILE) && folder_has(folder, "adapter_model.bin"))
        return error_set(err, ISOTILE_ERR_UNSUPPORTED,
                         "%s has only adapter_model.bin, and PyTorch pickles cannot be read; save "
                         "it again with safe_serialization=True",
                         folder);
    TRY(safetensors_open(set->name, &adapter->file, err));
    set->tensors = safetensors_tensors(adapter->file, &set->n_tensors);
    return ISOTILE_OK;
}

static isotile_status read_config_text(struct adapter_config *config, const char *text,
                                       isotile_error *err) {
    config->where = "the adapter's configuration";
    text = saved_text_skip_mark(text);
    TRY(json_parse(text, strlen(text), config->where, &config->json, err));
    if (!json_is_object(config->json))
        return error_set(err, ISOTILE_ERR_INVALID, "%s must be a JSON object", config->where);
    return adapter_config_read(config, err);
}

static bool does_anything(const struct patch *patch) {
    return patch->replacement || patch->terms[0].delta || patch->terms[1].delta;
}

/* As PEFT merges: a trained copy of only one of the two parts them, and deltas do not. But where it
 * ties the deltas too, they are one, and count once. */
static isotile_status settle_head(struct adapter *adapter, const struct model *model,
                                  bool saves_base, isotile_error *err) {
    struct patch *embedding = &adapter->patches[model_embedding_index(model)];
    struct patch *head = &adapter->patches[model->n_weights];
    if (model->roles[0][ROLE_HEAD].weight != model->roles[0][ROLE_EMBEDDING].weight)
        return ISOTILE_OK;
    TRY(part_compare_head(model, &adapter->parts[ADAPTER_REPLACES], &adapter->unties, err));
    adapter->unties |= !embedding->replacement != !head->replacement && !saves_base;
    if (adapter->unties)
        return ISOTILE_OK;
    if (!embedding->replacement)
        embedding->replacement = head->replacement;
    if (!embedding->terms[0].delta || !adapter->config.ties_head)
        embedding->terms[1] = head->terms[0];
    *head = (struct patch){0};
    return ISOTILE_OK;
}

static void hash_products(const struct weight *weight, struct hasher *hasher) {
    hasher_add_u64(hasher, weight ? weight->n_origins : 0);
    for (size_t i = 0; weight && i < weight->n_origins; i++) {
        const struct stored_tensor *values = weight->origins[i].values;
        struct digest digest = values ? product_digest(values) : (struct digest){0};
        hasher_add(hasher, &digest, sizeof digest);
    }
}

static isotile_status digest_patch(struct patch *patch, isotile_error *err) {
    struct hasher hasher;
    hasher_init(&hasher);
    for (size_t i = 0; i < COUNT_OF(patch->terms); i++) {
        hash_products(patch->terms[i].delta, &hasher);
        hash_products(patch->terms[i].magnitudes, &hasher);
    }
    if (patch->replacement)
        TRY(digest_add_weight(patch->replacement, &hasher, err));
    patch->digest = hasher_finish(&hasher);
    return ISOTILE_OK;
}

static isotile_status make_patches(struct adapter *adapter, const struct model *model,
                                   struct tensor_set set, isotile_error *err) {
    struct adapter_tensors sorted;
    TRY(adapter_sort_tensors(set, &adapter->config, &model->config, &adapter->arena, &sorted, err));
    struct part_of_model *parts = adapter->parts;
    for (enum adapter_use use = 0; use < N_ADAPTER_USES; use++)
        TRY(part_open(model, sorted.sets[use], &parts[use], err));
    TRY(part_check_form(&parts[ADAPTER_REPLACES], err));
    size_t n = model->n_weights + 1, n_used = 0;
    if (!(adapter->patches = arena_array(&adapter->arena, n, sizeof *adapter->patches)))
        return error_no_memory(err);
    for (size_t i = 0; i < n; i++) {
        const struct weight *magnitudes = parts[ADAPTER_RESCALES].matches[i];
        adapter->patches[i] = (struct patch){parts[ADAPTER_REPLACES].matches[i],
                                             {{parts[ADAPTER_ADDS].matches[i], magnitudes}}};
        n_used += does_anything(&adapter->patches[i]);
        if (magnitudes && magnitudes->is_transposed && magnitudes->n_members > 1)
            return error_set(err, ISOTILE_ERR_UNSUPPORTED,
                             "%s: DoRA (\"use_dora\") is not supported for %s", set.name,
                             magnitudes->origins->values->name);
    }
    if (n_used == 0)
        return error_set(err, ISOTILE_ERR_FORMAT, "%s changes none of the model's weights",
                         set.name);
    TRY(settle_head(adapter, model, sorted.saves_base, err));
    for (size_t i = 0; i < n; i++)
        TRY(digest_patch(&adapter->patches[i], err));
    return ISOTILE_OK;
}

isotile_status adapter_open(const struct adapter_source *source, const struct model *model,
                            struct adapter **out, isotile_error *err) {
    struct adapter *adapter = *out = calloc(1, sizeof *adapter);
    if (!adapter)
        return error_no_memory(err);
    struct tensor_set set = source->tensors;
    isotile_status status = source->folder
                                ? read_folder(adapter, source->folder, &set, err)
                                : read_config_text(&adapter->config, source->config_json, err);
    if (status == ISOTILE_OK)
        status = make_patches(adapter, model, set, err);
    if (status != ISOTILE_OK) {
        adapter_close(adapter);
        *out = NULL;
    }
    return status;
}

void adapter_close(struct adapter *adapter) {
    if (!adapter)
        return;
    for (enum adapter_use use = 0; use < N_ADAPTER_USES; use++)
        part_close(&adapter->parts[use]);
    safetensors_close(adapter->file);
    json_decref(adapter->config.json);
    arena_free(&adapter->arena);
    free(adapter);
}

bool adapter_unties(const struct adapter *adapter) {
    return adapter->unties;
}

const struct patch *adapter_patch(const struct adapter *adapter, size_t index) {
    return does_anything(&adapter->patches[index]) ? &adapter->patches[index] : NULL;
}

bool adapter_can_round(const struct model *model, enum dtype type) {
    return model->converts ? convert_can_encode(type) : !dtype_is_quantised(type);
}

void adapter_attach(const struct adapter *adapter, struct model *model) {
    if (adapter->unties) {
        model->weights[model->n_weights] = *model->roles[0][ROLE_EMBEDDING].weight;
        model->roles[0][ROLE_HEAD].weight = &model->weights[model->n_weights++];
    }
    for (size_t i = 0; i < model->n_weights; i++) {
        struct weight *weight = &model->weights[i];
        weight->patch = adapter_patch(adapter, i);
        if (weight->patch && !adapter_can_round(model, weight->tensor.type))
            weight->tensor.type = DTYPE_F16;
    }
}
