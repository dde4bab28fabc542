#include "api/update_source.h"

#include "api/handles.h"
#include "formats/directory.h"

#include <stdlib.h>

#define GIVEN_NAME "the update"

/* The types that are not floats are checked where they are bound, as in a file. */
static isotile_status describe_tensor(const isotile_tensor *given, struct file *file,
                                      struct stored_tensor *tensor, isotile_error *err) {
    if (!given->name || !given->type || (given->n_dims && !given->shape) ||
        (given->n_bytes && !given->data) || given->n_dims > STORED_MAX_DIMS)
        return error_set(err, ISOTILE_ERR_INVALID,
                         "a tensor needs a name, a type, its data and up to %d dimensions",
                         STORED_MAX_DIMS);
    *file = file_in_memory(GIVEN_NAME, given->data, given->n_bytes);
    *tensor = (struct stored_tensor){given->name, given->type, .n_dims = given->n_dims,
                                     .file = file, .n_bytes = given->n_bytes};
    for (size_t i = 0; i < given->n_dims; i++)
        tensor->shape[i] = given->shape[i];
    tensor->is_supported =
        dtype_parse(given->type, &tensor->type) && !dtype_is_quantised(tensor->type);
    uint64_t n_bytes;
    if (tensor->is_supported &&
        !(directory_tensor_bytes(tensor, 1, dtype_row_bytes(tensor->type, 1), &n_bytes) &&
          n_bytes == given->n_bytes))
        return error_set(err, ISOTILE_ERR_INVALID,
                         "the tensor %s has %zu bytes, which is not what its shape needs",
                         given->name, given->n_bytes);
    return ISOTILE_OK;
}

static isotile_status open_tensors(const isotile_update *update, struct update_source *source,
                                   isotile_error *err) {
    size_t n = update->n_tensors;
    struct stored_tensor *tensors = arena_array(&source->arena, max_size(1, n), sizeof *tensors);
    struct file *files = arena_array(&source->arena, max_size(1, n), sizeof *files);
    if (!tensors || !files)
        return error_no_memory(err);
    for (size_t i = 0; i < n; i++)
        TRY(describe_tensor(&update->tensors[i], &files[i], &tensors[i], err));
    source->revision.tensors = (struct tensor_set){GIVEN_NAME, tensors, n};
    return ISOTILE_OK;
}

static isotile_status open_path(const isotile_update *update, struct update_source *source,
                                isotile_error *err) {
    TRY(api_locate(update->model, update->hub, true, &source->path, err));
    const char *path = source->path;
    struct tensor_set *set = &source->revision.tensors;
    if (adapter_is_in(path)) {
        if (update->lora)
            return error_set(err, ISOTILE_ERR_INVALID, "%s is an adapter, and so is `lora`", path);
        source->adapter.folder = path;
    } else if (path_is_folder(path) && !folder_has(path, "config.json")) {
        TRY(checkpoint_open(path, &source->shards, err));
        set->name = path;
        set->tensors = checkpoint_tensors(source->shards, &set->n_tensors);
    } else if (path_is_file(path) && str_ends_with(path, ".safetensors")) {
        set->name = path;
        return safetensors_open(path, &source->file, err);
    } else {
        source->revision.path = path;
    }
    return ISOTILE_OK;
}

static isotile_status open_adapter(const isotile_update *update, struct update_source *source,
                                   isotile_error *err) {
    struct revision_source *revision = &source->revision;
    if (update->lora_config) {
        if (update->lora || !revision->tensors.name)
            return error_set(err, ISOTILE_ERR_INVALID,
                             "`lora_config` goes with the adapter's tensors, and not with `lora`");
        source->adapter = (struct adapter_source){NULL, update->lora_config, revision->tensors};
        revision->tensors = (struct tensor_set){0};
    }
    revision->drops_adapter = update->lora && strcmp(update->lora, "none") == 0;
    if (update->lora && !revision->drops_adapter) {
        TRY(api_locate_adapter(update->lora, update->hub, &source->adapter_path, err));
        source->adapter.folder = source->adapter_path;
    }
    if (source->adapter.folder || source->adapter.config_json)
        revision->adapter = &source->adapter;
    for (size_t i = 0; i < revision->tensors.n_tensors; i++)
        if (str_starts_with(revision->tensors.tensors[i].name, "base_model.model."))
            return error_set(err, ISOTILE_ERR_INVALID,
                             "%s is a name in a PEFT model; give the adapter's folder, or its "
                             "tensors with `lora_config`, or those of the merged model",
                             revision->tensors.tensors[i].name);
    return ISOTILE_OK;
}

isotile_status update_source_open(const isotile_update *update, struct update_source *source,
                                  isotile_error *err) {
    int n_sources = !!update->model + !!update->tensors + !!update->safetensors;
    if (n_sources > 1 || (n_sources == 0 && !update->lora))
        return error_set(err, ISOTILE_ERR_INVALID,
                         "an update needs one source of weights, or an adapter, or both");
    if (update->model)
        TRY(open_path(update, source, err));
    if (update->tensors)
        TRY(open_tensors(update, source, err));
    struct tensor_set *set = &source->revision.tensors;
    if (update->safetensors) {
        set->name = GIVEN_NAME;
        TRY(safetensors_open_memory(GIVEN_NAME, update->safetensors, update->safetensors_bytes,
                                    &source->file, err));
    }
    if (source->file)
        set->tensors = safetensors_tensors(source->file, &set->n_tensors);
    return open_adapter(update, source, err);
}

void update_source_close(struct update_source *source) {
    safetensors_close(source->file);
    checkpoint_close(source->shards);
    arena_free(&source->arena);
    free(source->adapter_path);
    free(source->path);
}
