#include "formats/directory.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void directory_write_damage(isotile_error *err, const struct file *file, const char *format, ...) {
    char cause[400];
    va_list args;
    va_start(args, format);
    vsnprintf(cause, sizeof cause, format, args);
    va_end(args);
    error_write(err, ISOTILE_ERR_FORMAT, "%s is damaged: %s; download it again", file->path, cause);
}

isotile_status directory_cut_short(isotile_error *err, const struct file *file,
                                   uint64_t expected_bytes) {
    return error_set(err, ISOTILE_ERR_FORMAT,
                     "%s is cut short: it should have %" PRIu64 " bytes but has %" PRIu64
                     "; download it again",
                     file->path, expected_bytes, file->size_bytes);
}

bool directory_tensor_bytes(const struct stored_tensor *tensor, size_t block_values,
                            size_t block_bytes, uint64_t *n_bytes) {
    /* Zeros are left out of the product, so that no part of a shape overflows in a caller. */
    size_t n_values = 1, size;
    bool is_empty = false;
    for (size_t i = 0; i < tensor->n_dims; i++) {
        is_empty |= tensor->shape[i] == 0;
        if (!checked_mul(n_values, max_size(tensor->shape[i], 1), &n_values))
            return false;
    }
    if (!checked_mul(n_values / block_values, block_bytes, &size) || size > INT64_MAX)
        return false;
    *n_bytes = is_empty ? 0 : size;
    return true;
}

static int compare_offsets(const void *left, const void *right) {
    const struct stored_tensor *a = left, *b = right;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

isotile_status directory_check_extents(struct stored_tensor *tensors, size_t n_tensors,
                                       isotile_error *err) {
    if (n_tensors == 0)
        return ISOTILE_OK;
    qsort(tensors, n_tensors, sizeof *tensors, compare_offsets);
    const struct file *file = tensors->file;
    const char *previous = NULL;
    uint64_t previous_end = 0, file_end = 0;
    for (const struct stored_tensor *tensor = tensors; tensor < tensors + n_tensors; tensor++) {
        uint64_t end;
        if (__builtin_add_overflow(tensor->offset, tensor->n_bytes, &end))
            return error_damaged(err, file, "tensor %s has an impossible offset", tensor->name);
        file_end = end > file_end ? end : file_end;
        if (tensor->n_bytes == 0)
            continue;
        if (tensor->offset < previous_end)
            return error_damaged(err, file, "tensors %s and %s overlap", previous, tensor->name);
        previous = tensor->name;
        previous_end = end;
    }
    return file_end > file->size_bytes ? directory_cut_short(err, file, file_end) : ISOTILE_OK;
}

static int compare_names(const void *left, const void *right) {
    const struct stored_tensor *a = left, *b = right;
    return strcmp(a->name, b->name);
}

isotile_status directory_sort(struct stored_tensor *tensors, size_t n_tensors, isotile_error *err) {
    if (n_tensors)
        qsort(tensors, n_tensors, sizeof *tensors, compare_names);
    for (size_t i = 1; i < n_tensors; i++) {
        const struct stored_tensor *a = &tensors[i - 1], *b = &tensors[i];
        if (compare_names(a, b) != 0)
            continue;
        if (strcmp(a->file->path, b->file->path) == 0)
            return error_damaged(err, a->file, "it has two tensors called %s", a->name);
        return error_set(err, ISOTILE_ERR_FORMAT,
                         "tensor %s is in both %s and %s; download the model again", a->name,
                         a->file->path, b->file->path);
    }
    return ISOTILE_OK;
}

const struct stored_tensor *directory_find(const struct stored_tensor *tensors, size_t n_tensors,
                                           const char *name) {
    struct stored_tensor key = {.name = name};
    return n_tensors ? bsearch(&key, tensors, n_tensors, sizeof *tensors, compare_names) : NULL;
}
