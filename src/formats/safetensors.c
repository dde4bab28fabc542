#include "formats/safetensors.h"

#include "base/arena.h"
#include "base/json.h"
#include "formats/directory.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    LENGTH_BYTES = 8,            /* the file begins with the length of its JSON header */
    MAX_HEADER_BYTES = 100000000 /* the format's own limit */
};

struct safetensors {
    struct file file;
    struct arena arena;
    struct stored_tensor *tensors;
    size_t n_tensors;
};

static bool read_size(const json_t *number, size_t *size) {
    *size = (size_t)json_integer_value(number);
    return json_is_integer(number) && json_integer_value(number) >= 0;
}

static bool read_shape(const json_t *shape, struct stored_tensor *tensor) {
    tensor->n_dims = json_array_size(shape);
    bool ok = json_is_array(shape) && tensor->n_dims <= STORED_MAX_DIMS;
    for (size_t i = 0; ok && i < tensor->n_dims; i++)
        ok = read_size(json_array_get(shape, i), &tensor->shape[i]);
    return ok;
}

static isotile_status read_tensor(struct safetensors *safetensors, const char *name,
                                  const json_t *entry, uint64_t data_start, isotile_error *err) {
    const struct file *file = &safetensors->file;
    struct stored_tensor *tensor = &safetensors->tensors[safetensors->n_tensors++];
    const char *type_name = json_string_value(json_member(entry, "dtype"));
    const json_t *offsets = json_member(entry, "data_offsets");
    size_t begin, end;
    if (!type_name)
        return error_damaged(err, file, "tensor %s has no type", name);
    if (!read_shape(json_member(entry, "shape"), tensor))
        return error_damaged(err, file,
                             "tensor %s has an impossible shape: it must be at most %d sizes", name,
                             STORED_MAX_DIMS);
    if (json_array_size(offsets) != 2 || !read_size(json_array_get(offsets, 0), &begin) ||
        !read_size(json_array_get(offsets, 1), &end) || end < begin)
        return error_damaged(err, file, "tensor %s has an impossible offset", name);

    tensor->name = arena_copy(&safetensors->arena, name, strlen(name));
    tensor->type_name = arena_copy(&safetensors->arena, type_name, strlen(type_name));
    if (!tensor->name || !tensor->type_name)
        return error_no_memory(err);
    tensor->file = file;
    tensor->offset = data_start + begin;
    tensor->n_bytes = end - begin;
    tensor->is_supported =
        dtype_parse(type_name, &tensor->type) && !dtype_is_quantised(tensor->type);

    uint64_t n_bytes;
    size_t value_bytes = tensor->is_supported ? dtype_row_bytes(tensor->type, 1) : 1;
    if (!directory_tensor_bytes(tensor, 1, value_bytes, &n_bytes))
        return error_damaged(err, file, "tensor %s has an impossible shape: its size overflows",
                             name);
    if (tensor->is_supported && n_bytes != tensor->n_bytes)
        return error_damaged(err, file,
                             "tensor %s has %" PRIu64 " bytes but its shape needs %" PRIu64, name,
                             tensor->n_bytes, n_bytes);
    return ISOTILE_OK;
}

static isotile_status read_tensors(struct safetensors *safetensors, json_t *header,
                                   uint64_t data_start, isotile_error *err) {
    safetensors->tensors =
        arena_array(&safetensors->arena, json_object_size(header), sizeof *safetensors->tensors);
    if (!safetensors->tensors)
        return error_no_memory(err);
    for (void *it = json_object_iter(header); it; it = json_object_iter_next(header, it)) {
        const char *name = json_object_iter_key(it);
        if (strcmp(name, "__metadata__") != 0)
            TRY(read_tensor(safetensors, name, json_object_iter_value(it), data_start, err));
    }
    TRY(directory_check_extents(safetensors->tensors, safetensors->n_tensors, err));
    return directory_sort(safetensors->tensors, safetensors->n_tensors, err);
}

static isotile_status read_header_length(const struct file *file, uint64_t *n_bytes,
                                         isotile_error *err) {
    if (file->size_bytes == 0)
        return error_set(err, ISOTILE_ERR_FORMAT, "%s is empty; download it again", file->path);
    char start[LENGTH_BYTES + 1] = {0};
    TRY(file_read_at(file, 0, start, min_size(sizeof start, file->size_bytes), err));
    memcpy(n_bytes, start, sizeof *n_bytes);
    if (*n_bytes > MAX_HEADER_BYTES ||
        (file->size_bytes > LENGTH_BYTES && start[LENGTH_BYTES] != '{'))
        return error_set(err, ISOTILE_ERR_FORMAT,
                         "%s is not a safetensors file, or its start is damaged: it must have a "
                         "header of at most %d bytes of JSON; download it again",
                         file->path, MAX_HEADER_BYTES);
    if (LENGTH_BYTES + *n_bytes > file->size_bytes)
        return error_set(err, ISOTILE_ERR_FORMAT,
                         "%s is cut short: its header alone should have %" PRIu64
                         " bytes but the file has %" PRIu64 "; download it again",
                         file->path, LENGTH_BYTES + *n_bytes, file->size_bytes);
    return ISOTILE_OK;
}

static isotile_status read_header(struct safetensors *safetensors, isotile_error *err) {
    const struct file *file = &safetensors->file;
    uint64_t n_bytes;
    TRY(read_header_length(file, &n_bytes, err));
    char *text = malloc(n_bytes + 1);
    if (!text)
        return error_no_memory(err);
    isotile_status status = file_read_at(file, LENGTH_BYTES, text, n_bytes, err);
    if (status == ISOTILE_OK) {
        /* A repeated key would hide a tensor. */
        struct json_problem problem;
        json_t *header = json_tree_build(
            text, n_bytes, (struct json_rules){.refuses_repeated_keys = true}, &problem);
        if (header)
            status = read_tensors(safetensors, header, LENGTH_BYTES + n_bytes, err);
        else if (problem.flaw == JSON_NO_MEMORY)
            status = error_no_memory(err);
        else
            status = error_damaged(err, file, "its header is not valid JSON (%s)", problem.cause);
        json_decref(header);
    }
    free(text);
    return status;
}

/* Takes over the file. */
static isotile_status open_file(struct file file, struct safetensors **safetensors,
                                isotile_error *err) {
    struct safetensors *opened = *safetensors = calloc(1, sizeof *opened);
    if (!opened) {
        file_close(&file);
        return error_no_memory(err);
    }
    opened->file = file;
    isotile_status status = read_header(opened, err);
    if (status != ISOTILE_OK) {
        safetensors_close(opened);
        *safetensors = NULL;
    }
    return status;
}

isotile_status safetensors_open(const char *path, struct safetensors **safetensors,
                                isotile_error *err) {
    *safetensors = NULL;
    struct file file;
    TRY(file_open(path, &file, err));
    return open_file(file, safetensors, err);
}

isotile_status safetensors_open_memory(const char *name, const void *bytes, size_t n_bytes,
                                       struct safetensors **safetensors, isotile_error *err) {
    return open_file(file_in_memory(name, bytes, n_bytes), safetensors, err);
}

void safetensors_close(struct safetensors *safetensors) {
    if (!safetensors)
        return;
    file_close(&safetensors->file);
    arena_free(&safetensors->arena);
    free(safetensors);
}

const struct stored_tensor *safetensors_tensors(const struct safetensors *safetensors,
                                                size_t *n_tensors) {
    *n_tensors = safetensors->n_tensors;
    return safetensors->tensors;
}
