#include "cli/tensor.h"

#include "base/file.h"
#include "cli/output.h"
#include "cli/scalars.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static isotile_status reserve(struct cli_tensor *tensor, isotile_error *err) {
    void *bytes = mmap(NULL, max_size(tensor->size_bytes, 1), PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (bytes == MAP_FAILED)
        return error_set(err, ISOTILE_ERR_MEMORY, "there is no room for a tensor of %s%s",
                         human_size(tensor->size_bytes).text,
                         tensor->grows ? "; lower --max-tensor" : "");
    tensor->bytes = bytes;
    return ISOTILE_OK;
}

static isotile_status load(const char *path, struct cli_tensor *tensor, isotile_error *err) {
    struct buf file = {0};
    isotile_status status = file_read_all(path, &file, err);
    if (status == ISOTILE_OK)
        status = npy_header_read(&file, path, &tensor->header, &tensor->size_bytes, err);
    if (status == ISOTILE_OK)
        status = reserve(tensor, err);
    if (status == ISOTILE_OK)
        memcpy(tensor->bytes, file.data + file.size - tensor->size_bytes, tensor->size_bytes);
    buf_free(&file);
    return status;
}

static bool parse_zeros(const char *text, struct npy_header *header) {
    char *at = strchr(text, '[');
    const struct scalar_type *type = at ? scalar_find_type(text, (size_t)(at - text)) : NULL;
    if (!type)
        return false;
    snprintf(header->type, sizeof header->type, "%s", type->npy_type);
    do {
        if (!isdigit((uint8_t)at[1]) || header->rank == NPY_MOST_RANK)
            return false;
        header->shape[header->rank++] = strtoull(at + 1, &at, 10);
    } while (*at == 'x' || *at == ',');
    return strcmp(at, "]") == 0;
}

isotile_status cli_tensor_create(const char *text, struct cli_tensor *tensor, isotile_error *err) {
    *tensor = (struct cli_tensor){0};
    if (str_ends_with(text, ".npy") || strchr(text, '/') || path_is_file(text))
        return load(text, tensor, err);
    if (!parse_zeros(text, &tensor->header))
        return error_set(err, ISOTILE_ERR_INVALID,
                         "a pointer takes a .npy file or zeros such as f32[4x256], not \"%.100s\"; "
                         "there are up to %d axes, and the types are " SCALAR_TYPE_NAMES,
                         text, NPY_MOST_RANK);
    if (!npy_header_count_bytes(&tensor->header, &tensor->size_bytes))
        return error_set(err, ISOTILE_ERR_INVALID, "%s is too large", text);
    return reserve(tensor, err);
}

isotile_status cli_tensor_create_growing(size_t most_bytes, struct cli_tensor *tensor,
                                         isotile_error *err) {
    *tensor = (struct cli_tensor){NULL, most_bytes, {"|u1", 1}, true};
    return reserve(tensor, err);
}

void *cli_tensor_reach(struct cli_tensor *tensor, size_t offset, size_t n_bytes) {
    if (!tensor->bytes || offset > tensor->size_bytes || n_bytes > tensor->size_bytes - offset)
        return NULL;
    if (tensor->grows)
        tensor->header.shape[0] = max_size(tensor->header.shape[0], offset + n_bytes);
    return tensor->bytes + offset;
}

isotile_status cli_tensor_save(const struct cli_tensor *tensor, const char *path,
                               isotile_error *err) {
    struct buf file = {0};
    npy_header_write(&tensor->header, &file);
    buf_append(&file, tensor->bytes, tensor->grows ? tensor->header.shape[0] : tensor->size_bytes);
    isotile_status status =
        file.failed ? error_no_memory(err) : output_write(path, file.data, file.size, err);
    buf_free(&file);
    return status;
}

void cli_tensor_close(struct cli_tensor *tensor) {
    if (tensor->bytes)
        munmap(tensor->bytes, max_size(tensor->size_bytes, 1));
    *tensor = (struct cli_tensor){0};
}
